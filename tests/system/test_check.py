"""`assay check` fails wherever `assay serve` would not start, and with the same message."""

import ctypes
import ctypes.util
import json
import os
import socket
import subprocess

import pytest

from harness.assay import make_listener
from harness.certificates import make_certificate
from harness.process import HOST, reserve_port


def run_check(pool, expected_status=0):
    pool.write_settings()
    return json.loads(pool.run("check", "--json", expected_status=expected_status).stdout)


def get_texts(report, result, part=None):
    return [check["text"] for check in report["checks"] if check["result"] == result and part in (None, check["part"])]


def assert_check_and_serve_fail_alike(pool, expected_error):
    report = run_check(pool, expected_status=1)
    message, = get_texts(report, "failed")
    assert not report["ok"] and expected_error in message
    assert message in pool.run("serve", expected_status=2).stderr


@pytest.mark.parametrize("certificate, key, expected_error", [
    ("missing.crt", "a.key", "missing.crt: No such file"),
    ("text", "a.key", "certificate"),
    ("a.crt", "b.key", "b.key"),
])
def test_unusable_certificate_fails(assay, mock_node, tmp_path, certificate, key, expected_error):
    make_certificate(tmp_path / "a")
    make_certificate(tmp_path / "b")
    (tmp_path / "text").write_text("not PEM")
    pool = assay.create_pool(mock_node, stratum=[make_listener(tls_certificate=certificate, tls_key=key)])
    assert_check_and_serve_fail_alike(pool, expected_error)


def test_expired_certificate_is_reported_by_check_and_serve(assay, mock_node, tmp_path):
    certificate, key = make_certificate(tmp_path / "a")
    pool = assay.create_pool(mock_node, stratum=[make_listener(tls_certificate="a.crt", tls_key="a.key")])
    assert get_texts(run_check(pool), "ok", "tls")
    subprocess.run(["openssl", "x509", "-in", certificate, "-signkey", key, "-days", "-1", "-out", "old.crt"],
                   cwd=tmp_path, check=True, capture_output=True)
    pool.settings["stratum"][0]["tls_certificate"] = "old.crt"
    message, = get_texts(run_check(pool), "warning", "tls")
    assert "old.crt expired at" in message
    pool.start().wait_for_log("old.crt expired at")


@pytest.mark.parametrize("conflict", ["stratum in use", "http in use", "two listeners", "stratum and http"])
def test_port_conflict_fails(assay, mock_node, cleanup, conflict):
    port = reserve_port()
    if "in use" in conflict:
        cleanup.enter_context(socket.create_server((HOST, port)))
    listeners = [make_listener(port=port)] * {"http in use": 0, "two listeners": 2}.get(conflict, 1)
    pool = assay.create_pool(mock_node, stratum=listeners, http="http" in conflict and {"listen": f"{HOST}:{port}"})
    assert_check_and_serve_fail_alike(pool, f"{HOST}:{port}")


def test_check_beside_pool_excuses_only_its_own_ports(assay, mock_node, cleanup):
    port, other_port = reserve_port(), reserve_port()
    pool = assay.start_pool(mock_node, stratum=[make_listener(port=port)], http={"listen": f"{HOST}:{reserve_port()}"})
    assert len(get_texts(run_check(pool), "ok", "port")) == 2
    cleanup.enter_context(socket.create_server((HOST, other_port)))
    for added_port in port, other_port:
        pool.settings["stratum"][1:] = [make_listener(port=added_port)]
        assert f"{HOST}:{added_port}" in get_texts(run_check(pool, expected_status=1), "failed", "port")[0]
    second_pool = assay.create_pool(mock_node, data_dir=pool.settings["data_dir"])
    assert "in use by another Assay" in get_texts(run_check(second_pool, expected_status=1), "failed", "data_dir")[0]


def test_check_beside_pool_fails_for_foreign_address_on_its_own_port(assay, mock_node):
    port, http_port = reserve_port(), reserve_port()
    pool = assay.start_pool(mock_node, stratum=[make_listener(port=port)], http={"listen": f"{HOST}:{http_port}"})
    pool.settings |= {"stratum": [{"listen": f"192.0.2.1:{port}"}],
                      "http": {"listen": f"192.0.2.1:{http_port}", "password": "secret"}}
    stratum_error, http_error = get_texts(run_check(pool, expected_status=1), "failed", "port")
    assert f"192.0.2.1:{port}" in stratum_error and f"192.0.2.1:{http_port}" in http_error


@pytest.mark.parametrize("read_only_name, data_directory", [("", ""), ("", "new/child"), ("ledger.db", ""),
                                                            ("blocks", "")])
def test_unwritable_data_directory_fails(assay, mock_node, read_only_name, data_directory):
    pool = assay.start_pool(mock_node)
    pool.stop()
    (pool.data_directory / read_only_name).chmod(0o500)
    pool.settings["data_dir"] = str(pool.data_directory / data_directory)
    pool.write_settings()
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    check, serve = (assay.start(command, "-c", pool.settings_path, prefix=prefix) for command in ("check", "serve"))
    assert (check.wait(), serve.wait()) == (1, 2)
    message = serve.log.split("error: ")[1].strip()
    assert "Permission denied" in message and message in check.log


def test_check_creates_no_data_directory(assay, mock_node):
    pool = assay.create_pool(mock_node)
    assert run_check(pool)["ok"] and not pool.data_directory.exists()


def test_probed_methods_are_listed_and_refusals_are_named(assay, mock_node):
    pool = assay.create_pool(mock_node)
    assert "submitblock" in get_texts(run_check(pool), "ok", "rpc")[0]
    mock_node.forbidden_methods = {"preciousblock"}
    assert "refuses preciousblock" in get_texts(run_check(pool), "warning", "rpc")[0]
    mock_node.forbidden_methods = {"submitblock"}
    assert "submitblock" in get_texts(run_check(pool, expected_status=1), "failed")[0]


def test_each_upstream_is_checked(assay, mock_node):
    urls = [assay.start_pool(mock_node).stratum_url, f"stratum+tcp://{HOST}:{reserve_port()}"]
    report = run_check(assay.create_pool(coin="bitcoin", upstream=[{"url": url, "user": "rig"} for url in urls]), 1)
    assert urls[0] in get_texts(report, "ok", "upstream")[0] and urls[1] in get_texts(report, "failed", "upstream")[0]


def test_omitted_members_and_solo_balances_are_listed(assay, litecoind, connect_miner):
    pool = assay.start_pool(litecoind, payout={"mode": "pplns"}, stratum=[make_listener(1e-7)])
    addresses = [litecoind.create_address() for _ in range(8)]
    for address in addresses:
        miner = connect_miner(pool, f"{address}.rig")
        miner.mine_share()
    report = run_check(pool)
    small, default = report["coinbases"]
    assert small["proven"] and small["size"] <= 255 and small["paid"] + len(small["omitted"]) == 8
    assert default["proven"] and default["default"] and (default["paid"], default["omitted"]) == (8, [])
    assert {(member["reason"], member["balance"], member["balance_after"]) for member in small["omitted"]} == \
        {("coinbase_size", 0, 5_000_000_000 // 8)}
    text = pool.run("check").stdout
    assert f"{small['size']} bytes, proven" in text and f"{default['size']} bytes, proven" in text
    assert all(f"6.25000000 LTC  {member['address']}: {member['text']}" in text for member in small["omitted"])

    pool.settings["payout"]["coinbase_bytes"] = 255
    pool.write_settings()
    pool.run("reload")
    miner.wait_for_tip(litecoind.generate_blocks()[0])
    pool.wait_for_block(miner.mine_block().block_id)
    pool.stop()
    pool.settings["payout"]["mode"] = "solo"
    count = len(small["omitted"])
    expected_warning = f"{6.25 * count:.8f} LTC is owed to {count} addresses"
    assert expected_warning in get_texts(run_check(pool), "warning", "balances")[0]


def bind_zmq_publisher(cleanup, *addresses):
    if not ctypes.util.find_library("zmq"):
        pytest.skip("libzmq is not installed")
    library, zmq_pub = ctypes.CDLL("libzmq.so.5"), 1
    library.zmq_ctx_new.restype = library.zmq_socket.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.zmq_ctx_new())
    cleanup.callback(library.zmq_ctx_term, context)
    publisher = ctypes.c_void_p(library.zmq_socket(context, zmq_pub))
    cleanup.callback(library.zmq_close, publisher)
    for address in addresses:
        assert library.zmq_bind(publisher, address.encode()) == 0


def test_zmq_address_is_probed(assay, mock_node, cleanup):
    port, name = reserve_port(), f"assay-test-zmq-{reserve_port()}"
    bind_zmq_publisher(cleanup, f"tcp://{HOST}:{port}", f"ipc://@{name}")
    pool = assay.create_pool(mock_node)
    for address, expected_result in [(f"tcp://*:{port}", "ok"), (f"unix:@{name}", "ok"), ("unix:/missing", "warning"),
                                     (f"tcp://{HOST}:{reserve_port()}", "warning")]:
        pool.settings["nodes"][0]["zmq"] = address
        assert get_texts(run_check(pool), expected_result, "zmq"), address


@pytest.mark.parametrize("fault", ["node", "settings", "ledger"])
def test_json_is_one_object_after_any_error(assay, mock_node, fault):
    pool = assay.create_pool(mock_node)
    if fault == "node":
        pool.settings["nodes"] = [f"http://a:b@{HOST}:{reserve_port()}"]
    elif fault == "settings":
        pool.settings["payuot"] = {}
    else:
        pool.data_directory.mkdir()
        (pool.data_directory / "ledger.db").write_text("not a database" * 100)
    report = run_check(pool, expected_status=2)
    assert report["ok"] is False and report["outputs"] == []
    assert {"node": HOST, "settings": "payuot", "ledger": "ledger.db"}[fault] in report["error"]
