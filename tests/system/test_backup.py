"""assay backup and assay restore."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import random
import shutil
import signal
import sqlite3
import struct

import pytest

from harness.assay import ROOT, write_coin_profile
from harness.process import wait_until
from harness.system_faults import SystemFaults

FIRST_LINE = b"Assay backup 1\n"
ENTRY_HEADER = struct.Struct("<IIQ")


def encode_archive(files, first_line=FIRST_LINE):
    content = first_line + b"".join(ENTRY_HEADER.pack(len(name), 0o644, len(data)) + name.encode() + data
                                    for name, data in files.items()) + bytes(ENTRY_HEADER.size)
    return content + hashlib.sha256(content).digest()


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def backup_path(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "pool.backup"


@pytest.fixture
def stopped_pool(assay, mock_node, connect_miner):
    """A pool that has stopped after 3 shares."""
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    for _ in range(3):
        miner.mine_share()
    pool.stop()
    return pool


@pytest.fixture
def new_pool(assay, mock_node, tmp_path):
    """A pool whose data_dir does not exist, nor does its parent, tmp_path/new."""
    return assay.create_pool(mock_node, data_dir=str(tmp_path / "new" / "data"))


def test_backup_of_running_pool_has_every_share_and_block_file(assay, litecoind, connect_miner, backup_path):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    for _ in range(50):
        miner.mine_share()
    litecoind.process.send_signal(signal.SIGSTOP)
    block = miner.find_block()
    assert miner.submit(block) is None
    wait_until(lambda: list(pool.data_directory.glob("blocks/*.block")) and pool.get_report("blocks"))
    (pool.data_directory / "authority.key").write_text("secret")
    (pool.data_directory / "authority.key").chmod(0o600)

    summary = json.loads(pool.run("backup", "--json", backup_path).stdout)
    assert (summary["shares"], summary["blocks"], summary["bytes"]) == (51, 1, backup_path.stat().st_size)
    assert backup_path.stat().st_mode & 0o777 == 0o600 and list(backup_path.parent.iterdir()) == [backup_path]
    pool.kill()
    litecoind.kill()
    litecoind.start()
    assert litecoind.tip != block.block_id

    restored = assay.create_pool(litecoind, payout=pool.settings["payout"])
    assert json.loads(restored.run("restore", "--json", backup_path).stdout)["shares"] == 51
    assert restored.get_report("shares") == pool.get_report("shares")
    key_path = restored.data_directory / "authority.key"
    assert (key_path.read_text(), key_path.stat().st_mode & 0o777) == ("secret", 0o600)
    restored.start().wait_for_block(block.block_id)
    assert litecoind.tip == block.block_id


def test_backup_during_rollups_has_every_earlier_share(assay, mock_node, connect_miner, backup_path):
    pool = assay.start_pool(mock_node, ledger={"keep_mb": 1})  # a journal generation is then 256 kB
    miner, acknowledged_count = connect_miner(pool, "rig"), 0
    while acknowledged_count < 15_000:
        min_share_count, backup = acknowledged_count, assay.start("backup", "--json", "-c", pool.settings_path,
                                                                  backup_path)
        while backup.is_running:
            for request_id in [miner.send_share(miner.find_share()) for _ in range(50)]:
                acknowledged_count += miner.wait_for_reply(request_id)["result"] is True
        assert backup.wait() == 0 and min_share_count <= json.loads(backup.log)["shares"] <= acknowledged_count


def test_backup_of_version_1_ledger_includes_its_journal(assay, mock_node, tmp_path, backup_path):
    fixture_directory = ROOT / "tests" / "system" / "ledgers" / "version-1"
    old_pool, pool = (assay.create_pool(mock_node, coin="litecoin", ledger={"keep_days": 36500}) for _ in "12")
    shutil.copytree(fixture_directory, old_pool.data_directory)
    old_pool.run("backup", backup_path)
    pool.run("restore", backup_path)
    expected_shares = json.loads((fixture_directory / "reports.json").read_text())["shares"]
    assert [share["header"] for share in pool.get_report("shares")] == [share["header"] for share in expected_shares]
    assert (old_pool.data_directory / "ledger.db").read_bytes() == (fixture_directory / "ledger.db").read_bytes()


def test_backup_omits_uncounted_shares_and_changes_nothing(stopped_pool, new_pool, backup_path):
    # A rollup stores the shares first, and then the totals that count them.
    with contextlib.closing(sqlite3.connect(stopped_pool.data_directory / "ledger.db")) as connection, connection:
        connection.execute("INSERT INTO run (first, time, position, shares) SELECT 4, time, 1000, shares FROM run")
    files = read_files(stopped_pool.data_directory)
    stopped_pool.run("backup", backup_path)
    assert read_files(stopped_pool.data_directory) == files
    new_pool.run("restore", backup_path)
    with contextlib.closing(sqlite3.connect(new_pool.data_directory / "ledger.db")) as connection:
        assert connection.execute("SELECT first FROM run").fetchall() == [(1,)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_restore_by_root_gives_files_to_directory_owner(stopped_pool, new_pool, backup_path):
    (stopped_pool.data_directory / "blocks" / "1.rejected").write_text("block")
    stopped_pool.run("backup", backup_path)
    new_pool.data_directory.mkdir(parents=True)
    os.chown(new_pool.data_directory, 12345, 23456)
    new_pool.run("restore", backup_path)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in new_pool.data_directory.rglob("*")} == {(12345, 23456)}


def test_bit_flip_in_any_page_header_of_restored_ledger_is_repaired(stopped_pool, new_pool, backup_path):
    stopped_pool.run("backup", backup_path)
    new_pool.run("restore", backup_path)
    expected, path = new_pool.get_report("shares"), new_pool.data_directory / "ledger.db"
    content = bytearray(path.read_bytes())
    for offset in range(0, len(content), 8192):
        content[offset] ^= 1
    path.write_bytes(content)
    new_pool.start().wait_for_log("a page does not match its checksum.* rows dropped: 0")
    assert new_pool.get_report("shares") == expected != []


def test_backup_without_ledger_fails_and_writes_nothing(new_pool, backup_path):
    assert "there is no ledger" in new_pool.run("backup", backup_path, expected_status=2).stderr
    new_pool.data_directory.mkdir(parents=True)
    (new_pool.data_directory / "ledger.db").touch()
    assert json.loads(new_pool.run("backup", "--json", backup_path, expected_status=2).stdout)["ok"] is False
    assert not list(backup_path.parent.iterdir())


def test_backup_replaces_only_a_backup(stopped_pool):
    directory = stopped_pool.data_directory
    files = read_files(directory)
    for target in directory / "ledger.db", directory / "ledger.journal-0", directory, stopped_pool.settings_path:
        assert "is not a backup file" in stopped_pool.run("backup", target, expected_status=2).stderr
    assert read_files(directory) == files
    first, second = (json.loads(stopped_pool.run("backup", "--json", directory / "pool.backup").stdout) for _ in "12")
    assert second["files"] == first["files"]


def test_failed_backup_keeps_previous_backup(stopped_pool, tmp_path, backup_path):
    stopped_pool.run("backup", backup_path)
    previous_files, faults = read_files(backup_path.parent), SystemFaults(tmp_path)
    for calls, pattern, error_number in [("write", "*/backup", errno.ENOSPC), ("sync", "*/backup", errno.EIO),
                                         ("read", "*/backup", errno.EIO), ("rename", backup_path, errno.EIO),
                                         ("open", stopped_pool.data_directory / "*journal-0", errno.EACCES)]:
        rule = faults.fail_calls(calls, pattern, error_number)
        result = stopped_pool.run("backup", backup_path, env=faults.env, expected_status=2)
        rule.remove()
        assert os.strerror(error_number) in result.stderr
        assert list(backup_path.parent.iterdir()) == [backup_path] and read_files(backup_path.parent) == previous_files


def test_backup_of_corrupt_ledger_keeps_previous_backup(stopped_pool, backup_path):
    stopped_pool.run("backup", backup_path)
    previous_files = read_files(backup_path.parent)
    with contextlib.closing(sqlite3.connect(stopped_pool.data_directory / "ledger.db")) as connection, connection:
        connection.execute("UPDATE account SET accepted = 77, work = 3, name = 'other'")
    assert "the earlier backup is kept" in stopped_pool.run("backup", backup_path, expected_status=2).stderr
    assert list(backup_path.parent.iterdir()) == [backup_path] and read_files(backup_path.parent) == previous_files
    assert "rows dropped: 1" in stopped_pool.run("backup", backup_path.with_name("new.backup")).stderr
    stopped_pool.start().stop()  # repairs it
    stopped_pool.run("backup", backup_path)


def test_interrupted_backup_leaves_nothing(assay, stopped_pool, tmp_path, backup_path):
    faults = SystemFaults(tmp_path)
    rule = faults.block_calls("sync", "*/backup")
    backup = assay.start("backup", "-c", stopped_pool.settings_path, backup_path, env=faults.env)
    rule.wait_for_hit()
    backup.send_signal(signal.SIGTERM)
    rule.remove()
    assert backup.wait() == 2 and not list(backup_path.parent.iterdir())


def test_restore_rejects_damaged_backup(stopped_pool, new_pool, tmp_path, backup_path):
    stopped_pool.run("backup", backup_path)
    content, rng = backup_path.read_bytes(), random.Random(1)
    offsets = [0, 13, 15, 18, 19, 23, 30, 31, len(content) - 48, len(content) - 1, *rng.sample(range(len(content)), 10)]
    flipped = [content[:offset] + bytes([content[offset] ^ 1 << rng.randrange(8)]) + content[offset + 1:]
               for offset in offsets]
    for damaged in *flipped, *(content[:offset] for offset in offsets), content + b"\n":
        backup_path.write_bytes(damaged)
        assert str(backup_path) in new_pool.run("restore", backup_path, expected_status=1).stderr
        assert not (tmp_path / "new").exists()


def test_restore_rejects_empty_foreign_and_newer_backups(assay, mock_node, stopped_pool, new_pool, tmp_path,
                                                         backup_path):
    ledger_path = stopped_pool.data_directory / "ledger.db"
    ledger = ledger_path.read_bytes()
    stopped_pool.run("backup", backup_path)
    other_pool = assay.create_pool(mock_node, coin=write_coin_profile(tmp_path, "sha256d"))
    assert 'its coin is "bitcoin"' in other_pool.run("restore", backup_path, expected_status=1).stderr
    assert not other_pool.data_directory.exists()
    with contextlib.closing(sqlite3.connect(ledger_path)) as connection:
        connection.execute("PRAGMA user_version = 1000")
    for content, expected_message in [
        (b"", "is empty"),
        (ledger, "not a file that assay backup wrote"),
        (encode_archive({}), "has no ledger"),
        (encode_archive({"ledger.db": b""}), "0 bytes"),
        (encode_archive({"ledger.db": ledger}, b"Assay backup 2\n"), "newer Assay"),
        (encode_archive({"ledger.db": ledger_path.read_bytes()}), "newer Assay"),
        *((encode_archive({"ledger.db": ledger, name: b"x"}), "outside data_dir")
          for name in ("../outside", "blocks/../../../outside", str(tmp_path / "outside"))),
    ]:
        backup_path.write_bytes(content)
        assert expected_message in json.loads(new_pool.run("restore", "--json", backup_path,
                                                           expected_status=1).stdout)["error"]
        assert not (tmp_path / "new").exists() and not list(tmp_path.rglob("outside"))
    backup_path.write_bytes(encode_archive({"ledger.db": ledger}))
    new_pool.run("restore", backup_path)
    assert len(new_pool.get_report("shares")) == 3


def test_restore_requires_empty_unlocked_data_directory(stopped_pool, new_pool, backup_path, cleanup):
    stopped_pool.run("backup", backup_path)
    files = read_files(stopped_pool.data_directory)
    assert "is not empty" in stopped_pool.run("restore", backup_path, expected_status=2).stderr
    assert read_files(stopped_pool.data_directory) == files
    assert "No such file" in new_pool.run("restore", "absent", expected_status=2).stderr
    new_pool.data_directory.mkdir(parents=True)
    descriptor = os.open(new_pool.data_directory, os.O_RDONLY)
    cleanup.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "in use" in new_pool.run("restore", backup_path, expected_status=2).stderr
    assert not list(new_pool.data_directory.iterdir())


def test_failed_or_killed_restore_can_be_repeated(assay, stopped_pool, new_pool, tmp_path, backup_path):
    stopped_pool.run("backup", backup_path)
    faults = SystemFaults(tmp_path)
    for calls, pattern in ("write", "*/ledger.db"), ("sync", "*/ledger.db"), ("rename", "*/data/ledger.db"):
        rule = faults.fail_calls(calls, pattern)
        assert "Input/output error" in new_pool.run("restore", backup_path, env=faults.env, expected_status=2).stderr
        assert not (tmp_path / "new").exists()
        rule.remove()
    rule = faults.block_calls("sync", "*/ledger.db")
    restore = assay.start("restore", "-c", new_pool.settings_path, backup_path, env=faults.env)
    rule.wait_for_hit()
    restore.kill()
    new_pool.run("restore", backup_path)
    assert len(new_pool.get_report("shares")) == 3 and not list(new_pool.data_directory.glob(".assay*"))


def test_memory_use_is_independent_of_file_size(assay, stopped_pool, new_pool, backup_path):
    file_size = 200 << 20
    with open(stopped_pool.data_directory / "large", "wb") as file:
        file.truncate(file_size)
    for command, pool in ("backup", stopped_pool), ("restore", new_pool):
        process = assay.start(command, "-c", pool.settings_path, backup_path, prefix=["/usr/bin/time", "-f", "%M"])
        assert process.wait() == 0 and int(process.log.split()[-1]) * 1024 < file_size / 2
    assert (new_pool.data_directory / "large").stat().st_size == file_size
