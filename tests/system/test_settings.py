"""Settings files, end to end. tests/unit/test_settings.c tests the individual rules."""

import base64
import json
import shutil

import pytest

from harness.assay import ROOT


def get_check_error(assay, path):
    result = assay.run("check", "-c", path, expected_status=2)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1
    return result.stderr


def test_file_with_bom_and_crlf_is_accepted(assay, mock_node):
    pool = assay.create_pool(mock_node, coin=" Bitcoin ")
    pool.settings_path.write_bytes(b"\xef\xbb\xbf" + pool.settings_path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert pool.address in pool.run("check").stdout


@pytest.mark.parametrize("content, expected_error", [
    (b'{"coin": "bitcoin",\n "payuot": {}}', '"payuot" is not a setting; did you mean "payout"?'),
    (b'{"coin": "bitcoin",\n}', "line 2, column 1: JSON allows no comma"),
    (b'{"coin": "bitcoin" # mine\n}', "no comments"),
    ('{"coin": "bitcoin"}'.encode("utf-16"), "save the file as UTF-8"),
    (b'{"coin": "missing.json"}', "missing.json: cannot read the file"),
    (b"[" * 100_000, "line 1"),
    (b" " * 2_000_000, "over 1 MB"),
], ids=["misspelt", "comma", "comment", "utf-16", "profile", "deep", "large"])
def test_settings_error_names_file_and_cause(assay, tmp_path, content, expected_error):
    (tmp_path / "pool.json").write_bytes(content)
    message = get_check_error(assay, "pool.json")
    assert "pool.json: " in message and expected_error in message


def test_unreadable_settings_path_is_named(assay):
    assert "none.json: cannot read the file: No such file" in get_check_error(assay, "none.json")
    assert "home: cannot read the file: Is a directory" in get_check_error(assay, "home")


def test_paths_resolve_from_settings_directory_or_home(assay, mock_node, tmp_path, connect_miner):
    mock_node.authorization = "Basic YTpi"
    directory = tmp_path / "etc"
    directory.mkdir()
    (assay.home / "cookie").write_text("a:b")
    shutil.copy(ROOT / "conf" / "coins" / "bitcoin.json", directory / "mine.json")
    pool = assay.create_pool(mock_node, coin="mine.json", data_dir="ledger")
    pool.settings["nodes"] = [{"url": mock_node.url, "cookie": "~/cookie"}]
    pool.settings_path = directory / "pool.json"
    connect_miner(pool.start(), "rig")
    assert any((directory / "ledger").iterdir())


@pytest.mark.parametrize("variable_name, directory", [
    (None, "home/.local/state/assay/bitcoin"), ("XDG_STATE_HOME", "given/assay/bitcoin"), ("STATE_DIRECTORY", "given")])
def test_cookie_and_data_directory_have_default_paths(assay, mock_node, tmp_path, connect_miner, variable_name,
                                                      directory):
    mock_node.authorization = "Basic YTpi"
    (assay.home / ".bitcoin").mkdir()
    (assay.home / ".bitcoin" / ".cookie").write_text("a:b")
    (assay.home / ".bitcoin" / "bitcoin.conf").write_text(f"rpcport={mock_node.port}")
    pool = assay.create_pool(mock_node, data_dir=None)
    pool.settings["nodes"] = [{"url": mock_node.url}]
    connect_miner(pool.start(env={variable_name: tmp_path / "given"} if variable_name else {}), "rig")
    assert any((tmp_path / directory).iterdir())


def test_passwords_come_from_file_or_environment(assay, mock_node, tmp_path, connect_miner):
    mock_node.authorization = "Basic " + base64.b64encode(b"me: two words").decode()
    (tmp_path / "password").write_bytes(b" two words\r\n")
    pool = assay.create_pool(mock_node, access={"password": {"env": "MINER_PASSWORD"}})
    pool.settings["nodes"] = [{"url": mock_node.url, "user": "me", "password": {"file": "password"}}]
    pool.start(env={"MINER_PASSWORD": "secret"})
    connect_miner(pool, "rig", "secret").mine_share()
    assert connect_miner(pool).call("mining.authorize", "rig", "x")["result"] is not True


def test_secrets_never_reach_log_or_api(assay, mock_node):
    mock_node.authorization = "Basic something else"
    pool = assay.create_pool(mock_node, access={"password": "SECRET"})
    pool.settings["nodes"] = [{"url": mock_node.url.replace("//", "//me:SECRET@") + "/SECRET?SECRET"}]
    check_result = pool.run("check", expected_status=None)
    pool.start().wait_for_log("password")
    assert "SECRET" not in check_result.stdout + check_result.stderr + pool.log + json.dumps(pool.get_status())
