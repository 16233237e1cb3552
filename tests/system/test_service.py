"""The daemon as a service: signals, reloading, and systemd's notifications."""

import contextlib
import json
import os
import re
import signal
import socket

import pytest

from harness.assay import make_listener
from harness.process import HOST, reserve_port, wait_until


def test_reload_applies_reloadable_settings_and_keeps_connections(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, stratum=[make_listener(1e-10, reserve_port())])
    miner, old_address = connect_miner(pool, "rig"), pool.address
    pool.settings["stratum"][0]["difficulty"] = {"min": 2e-10, "max": 2e-10}
    pool.settings["payout"] |= {"tag": "/renamed/", "address": mock_node.create_address()}
    pool.reload()
    job = miner.wait_for_job(lambda job: b"/renamed/" in job.coinb1 and job.difficulty == 2e-10)
    assert miner.get_coinbase(job).outputs[0].script == mock_node.scripts[old_address]
    pool.wait_for_log(r"payout\.address.*restart")
    miner.mine_share()


def test_invalid_reload_keeps_previous_settings(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    pool.settings["payuot"] = {}
    pool.reload()
    pool.wait_for_log("error: .*payuot")
    miner.mine_share()


def test_reload_command_reports_whether_settings_were_applied(assay, connect_miner, mock_node):
    pool = assay.create_pool(mock_node)
    assert "no pool is running" in pool.run("reload", expected_status=2).stderr
    pool.start()
    pool.settings["payout"]["tag"] = "/renamed/"
    pool.write_settings()
    pool.run("reload")
    connect_miner(pool, "rig").wait_for_job(lambda job: b"/renamed/" in job.coinb1)
    pool.settings["stratum"][0] |= {"tls_certificate": "missing.crt", "tls_key": "missing.key"}
    pool.write_settings()
    assert "missing.crt" in pool.run("reload", expected_status=1).stderr
    pool.settings["payuot"] = {}
    pool.write_settings()
    assert "payuot" in pool.run("reload", expected_status=2).stderr
    connect_miner(pool, "rig").mine_share()


@pytest.mark.skipif(os.geteuid() != 0, reason="changing the user requires root")
def test_reload_by_another_user_is_refused(assay, mock_node):
    pool = assay.start_pool(mock_node)
    # The capability only lets the command read the settings and the binary.
    process = assay.start("reload", "-c", pool.settings_path, prefix=[
        "setpriv", "--reuid=12345", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"])
    assert process.wait() == 1 and "only its own user and root" in process.log


def test_blocked_settings_read_does_not_block_miners(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    pool.settings_path.unlink()
    os.mkfifo(pool.settings_path)
    pool.process.send_signal(signal.SIGHUP)
    with pool.settings_path.open("w") as fifo:  # returns once the pool has opened it
        connect_miner(pool, "rig").mine_share()
        fifo.write(json.dumps(pool.settings))
    pool.wait_for_log(r"reloaded \S*settings.json")


@pytest.mark.parametrize("host, is_accepted", [(HOST, True), ("127.0.0.2", False), ("0.0.0.0", False)])
def test_socket_from_systemd_must_have_configured_address(assay, connect_miner, mock_node, cleanup, host, is_accepted):
    port = reserve_port()
    passed_socket = cleanup.enter_context(socket.create_server((HOST, port)))
    pool = assay.create_pool(mock_node, stratum=[make_listener(listen=f"{host}:{port}")])
    options = {"prefix": ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0', "-"], "stdin": passed_socket}
    if is_accepted:
        connect_miner(pool.start(**options), "rig").mine_share()
    else:
        process = assay.start("serve", "-c", pool.settings_path, **options)
        assert process.wait() == 2 and f"systemd passed a socket on {HOST}:{port}" in process.log


def test_shares_acknowledged_during_shutdown_are_stored(assay, connect_miner, start_mock_node):
    pool = assay.start_pool(start_mock_node(coin="litecoin", algorithm="scrypt"))
    miner = connect_miner(pool, "rig")
    for share in [miner.find_share() for _ in range(300)]:
        miner.send_share(share)
    miner.receive()
    pool.stop()
    miner.wait_for_close()
    accepted = sum(reply["result"] is True for reply in miner.replies.values())
    assert 0 < accepted <= len(pool.run("report", "shares").stdout.splitlines())


def test_systemd_receives_ready_watchdog_and_stopping(assay, mock_node, cleanup):
    name = f"assay-test-notify-{reserve_port()}"
    systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(f"\0{name}")
    systemd.settimeout(30)
    pool = assay.create_pool(mock_node).start(env={"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": 900_000})
    assert [systemd.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    pool.settings["payuot"] = {}
    pool.reload()
    wait_until(lambda: systemd.recv(100).startswith(b"STATUS=The last reload failed"))
    pool.stop()
    assert b"STOPPING=1" in iter(lambda: systemd.recv(100), None)


def test_fee_change_with_new_fee_address_requires_restart(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    pool.settings["payout"] |= {"fee_percent": 1, "fee_address": mock_node.create_address()}
    pool.reload()
    pool.wait_for_log("reloaded")
    assert len(connect_miner(pool, "rig").get_coinbase().outputs) == 2
    assert re.search(r"payout\.fee_percent.*restart", pool.log)


def test_http_port_in_use_is_fatal_only_if_configured(assay, mock_node, cleanup):
    with contextlib.suppress(OSError):  # the port is already in use
        cleanup.enter_context(socket.create_server(("127.0.0.1", 8080)))
    pool = assay.create_pool(mock_node, http={"listen": "127.0.0.1:8080"})
    assert "http.listen" in pool.run("serve", expected_status=2).stderr
    del pool.settings["http"]
    pool.write_settings()
    process = assay.start("serve", "-c", pool.settings_path)
    process.wait_for_log("(?s)warning: [^\n]*127.0.0.1:8080.*working on block")
    assert process.stop() == 0
