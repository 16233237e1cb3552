"""One settings file has one ledger, and one ledger has one pool."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from harness.mock_node import EASY_NBITS
from harness.process import wait_until


@pytest.fixture
def shell_pool(assay, mock_node, connect_miner):
    """A stopped pool with no "data_dir" that has stored one share."""
    pool = assay.start_pool(mock_node, data_dir=None)
    connect_miner(pool, "rig").mine_share()
    pool.stop()
    return pool


@pytest.fixture
def user_directory(assay):
    return assay.home / ".local/state/assay/bitcoin"


def test_service_starts_only_after_shell_ledger_has_moved(shell_pool, user_directory, tmp_path):
    env = {"STATE_DIRECTORY": str(tmp_path / "state")}
    message = shell_pool.run("serve", env=env, expected_status=2).stderr
    assert str(user_directory) in message and env["STATE_DIRECTORY"] in message
    assert not (tmp_path / "state").exists()
    shutil.move(user_directory, tmp_path / "state")
    assert shell_pool.start(env=env).get_share_stats()["accepted"] == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="changing a file's owner requires root")
def test_service_creates_no_default_ledger_for_another_users_settings(assay, mock_node, tmp_path):
    pool = assay.create_pool(mock_node, data_dir=None)
    os.chown(pool.settings_path, 12345, -1)
    assert "from a shell" in pool.run("serve", env={"STATE_DIRECTORY": str(tmp_path)}, expected_status=2).stderr
    assert not list(tmp_path.glob("ledger*"))


@pytest.fixture
def service_prefix(tmp_path):
    """A command prefix under which tmp_path's etc and lib are /etc and /var/lib."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user cannot create a mount namespace")
    for name in "etc/assay", "lib/assay/old":
        (tmp_path / name).mkdir(parents=True)
    shutil.copy("/etc/ld.so.cache", tmp_path / "etc")
    return ["unshare", "--mount", "sh", "-c", 'mount --bind lib /var/lib && mount --bind etc /etc && exec "$@"', "-"]


def test_shell_commands_use_service_directory_for_file_in_etc(assay, mock_node, service_prefix, tmp_path):
    shutil.copy(assay.create_pool(mock_node, data_dir=None).settings_path, tmp_path / "etc/assay/old.json")
    check = assay.start("check", "-c", "/etc/assay/old.json", prefix=service_prefix)
    assert check.wait() == 0 and "/var/lib/assay/old is writable" in check.log
    assert assay.start("init", "-c", "/etc/assay/new.json", "--coin", "bitcoin", *mock_node.cli_options,
                       "--address", "a", "--no-check", prefix=service_prefix).wait() == 0
    assert json.loads((tmp_path / "etc/assay/new.json").read_text())["data_dir"] == "/var/lib/assay/new"


def test_ledgers_in_both_default_directories_are_an_error(assay, shell_pool, user_directory, service_prefix, tmp_path):
    shell_pool.settings_path.rename(tmp_path / "etc/assay/old.json")
    shutil.copytree(user_directory, tmp_path / "lib/assay/old", dirs_exist_ok=True)
    serve = assay.start("serve", "-c", "/etc/assay/old.json", prefix=service_prefix)
    assert serve.wait() == 2 and f"both /var/lib/assay/old and {user_directory} have a ledger" in serve.log


@pytest.mark.parametrize("command", ["check", "serve"])
def test_new_pool_does_not_adopt_default_ledger(assay, mock_node, shell_pool, command):
    new_pool = assay.create_pool(mock_node, data_dir=None)
    assert str(shell_pool.settings_path) in new_pool.run(command, expected_status=2).stderr
    shell_pool.settings_path.unlink()
    assert str(shell_pool.settings_path) in new_pool.run(command, expected_status=2).stderr


def test_pool_keeps_default_ledger_after_rename_and_address_change(mock_node, shell_pool, tmp_path):
    shell_pool.settings_path = shell_pool.settings_path.rename(tmp_path / "renamed.json")
    shell_pool.start().stop()
    shell_pool.settings["payout"]["address"] = mock_node.create_address()
    assert shell_pool.start().get_share_stats()["accepted"] == 1


def test_default_ledger_without_owner_record_is_continued(shell_pool, user_directory):
    (user_directory / "owner.json").unlink()
    assert shell_pool.start().get_share_stats()["accepted"] == 1


def test_default_ledger_of_another_network_is_rejected(start_mock_node, shell_pool):
    node = start_mock_node(chain_name="test")
    shell_pool.settings["nodes"] = [node.settings]
    shell_pool.settings["payout"]["address"] = node.create_address()
    shell_pool.write_settings()
    assert "one data_dir per network" in shell_pool.run("check", expected_status=1).stdout


def test_second_daemon_leaves_spool_of_running_pool_unchanged(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node)
    connect_miner(pool, "rig").mine_block()
    block_path, = wait_until(lambda: list((pool.data_directory / "blocks").glob("*.block")))
    partial_path = block_path.with_suffix(".partial")
    pool.process.send_signal(signal.SIGSTOP)
    block_path.rename(partial_path)
    assert "in use by another Assay" in pool.run("serve", expected_status=2).stderr
    assert list(block_path.parent.iterdir()) == [partial_path]
