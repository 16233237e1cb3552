"""Node errors, new-tip detection and failover between nodes."""

import base64
import socket
import time

import pytest

from harness import chain, nodes
from harness.mock_server import DROP_REQUEST, HANG, HttpResponse, RpcResult
from harness.nodes import RpcError
from harness.process import HOST, reserve_port, wait_until


def make_litecoin_command(url, address, *options):
    return "mine", "--coin", "litecoin", "--node", url, "--address", address, "--device", "cpu", *options


def get_error_line(result):
    """Assert that stderr has one error and no warning, and return its last line."""
    assert result.stderr.count("error:") == 1 and "warning:" not in result.stderr, result.stderr
    return result.stderr.splitlines()[-1]


def test_solo_mining_reports_startup_failure_in_one_line(assay, litecoind):
    address, cookie = litecoind.create_address(), ("--cookie", litecoind.cookie)
    result = assay.run(*make_litecoin_command(litecoind.url.replace("//", "//me:hunter2@"), address), expected_status=2)
    assert "refused the user name or password" in get_error_line(result) and "hunter2" not in result.stderr
    for command, expected_error in [
        (make_litecoin_command(f"http://{HOST}:{reserve_port()}", address, *cookie), "cannot reach the node"),
        (make_litecoin_command(litecoind.url, address, "--cookie", "missing"), "missing cannot be read"),
        (make_litecoin_command(litecoind.url, address + "x", *cookie), "not a valid litecoin address"),
        (("mine", "--coin", "litecoin"), "give --coin and --address"),
        (("mine", "--blockz", "1"), "--blockz"),
        (make_litecoin_command(litecoind.url, address, "--blocks", "0"), "--blocks must be"),
    ]:
        assert expected_error in get_error_line(assay.run(*command, expected_status=2))


def test_node_hostname_is_resolved(assay, litecoind):
    url = f"http://localhost:{litecoind.port}"
    assay.run(*make_litecoin_command(url, litecoind.create_address(), "--cookie", litecoind.cookie, "--blocks", 1))


@pytest.mark.threads
def test_pool_waits_for_node_and_rereads_cookie(assay, connect_miner, litecoind):
    litecoind.stop()
    pool = assay.start_pool(litecoind)
    pool.wait_for_log("cannot reach the node")
    litecoind.start()
    miner = connect_miner(pool, "rig")
    litecoind.stop()
    litecoind.start()
    miner.wait_for_tip(litecoind.generate_blocks()[0])
    miner.mine_block()


def test_wrong_password_is_reported_but_never_disclosed(assay, connect_miner, mock_node):
    mock_node.authorization = "Basic " + base64.b64encode(b"user:other").decode()
    pool = assay.start_pool(mock_node, nodes=[{**mock_node.settings, "password": "hunter2"}])
    pool.wait_for_log("refused the user name or password")
    mock_node.authorization = None
    connect_miner(pool, "rig")
    assert "hunter2" not in pool.log + pool.fetch_text("/api/v1/status") + pool.fetch_text("/metrics")


@pytest.mark.parametrize("fault, expected_log", [
    (RpcError(-28, "Loading block index"), "warming up"),
    (RpcError(-10, "Initial sync"), "still syncing"),
    (RpcError(-9, "Not connected"), "no peers"),
    (HttpResponse(503, "Work queue depth exceeded"), "too busy"),
    (HttpResponse(500, "Work queue depth exceeded"), "rpcworkqueue"),
    (HttpResponse(200, '{"result": tru}'), "cannot parse the reply.*invalid token"),
    (HttpResponse(403), "rpcallowip"),
    (HttpResponse(200, "<html>"), "no JSON-RPC reply"),
    (DROP_REQUEST, "cannot reach"),
    (RpcResult({"height": "tall"}), "missing or malformed"),
], ids=lambda value: value if isinstance(value, str) else "")
@pytest.mark.parametrize("json_rpc_2", [False, True])
def test_node_error_is_logged_and_retried(assay, connect_miner, mock_node, fault, expected_log, json_rpc_2):
    mock_node.json_rpc_2 = json_rpc_2
    mock_node.inject_fault(fault, "getblocktemplate")
    pool = assay.start_pool(mock_node)
    pool.wait_for_log(expected_log)
    mock_node.clear_faults()
    miner = connect_miner(pool, "rig")
    miner.wait_for_tip(mock_node.generate_blocks()[0])


def test_long_poll_detects_new_tip(assay, connect_miner, mock_node):
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    wait_until(lambda: any("longpollid" in call[0] for call in mock_node.calls["getblocktemplate"]))
    mock_node.inject_fault(HANG, "getbestblockhash")
    miner.socket.settimeout(5)
    miner.wait_for_tip(mock_node.generate_blocks()[0])


def test_polling_detects_new_tip_and_reorg(assay, connect_miner, start_mock_node):
    mock_node = start_mock_node(fields={"longpollid": None})
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    miner.socket.settimeout(5)
    miner.wait_for_tip(mock_node.generate_blocks()[0])
    mock_node.drop_connections()
    assert miner.wait_for_tip(mock_node.reorganize_chain(3)[-1]).clean_jobs


def test_zmq_notification_detects_new_tip(assay, connect_miner, start_mock_node, start_node):
    address = f"tcp://{HOST}:{reserve_port()}"
    publisher = start_node(nodes.Bitcoind, options=[f"-zmqpubhashblock={address}"])
    if "zmq" not in publisher.call_rpc("help"):
        pytest.skip("this node was built without ZMQ")
    mock_node = start_mock_node(fields={"longpollid": None})
    miner = connect_miner(assay.start_pool(mock_node, nodes=[{**mock_node.settings, "zmq": address}]), "rig")
    mock_node.inject_fault(RpcResult(mock_node.tip), "getbestblockhash")
    fetch_count, tip = len(mock_node.calls["getblocktemplate"]), mock_node.generate_blocks()[0]
    wait_until(lambda: publisher.generate_blocks() and len(mock_node.calls["getblocktemplate"]) > fetch_count,
               timeout_seconds=15)
    miner.wait_for_tip(tip)


def test_work_fails_over_to_backup_and_back(assay, connect_miner, start_node):
    primary, backup = start_node(nodes.Litecoind), start_node(nodes.Litecoind)
    pool = assay.start_pool(primary, backup)
    miner = connect_miner(pool, "rig")
    primary.stop()
    miner.wait_for_tip(backup.generate_blocks()[0])
    miner.mine_block()
    pool.wait_for_log(f"no work is coming from {primary.url}")
    primary.start()
    for height in range(primary.height + 1, backup.height):
        primary.call_rpc("submitblock", backup.call_rpc("getblock", backup.call_rpc("getblockhash", height), 0))
    primary.wait_for_height(backup.height)  # Assay submits the last block
    wait_until(lambda: pool.get_status()["nodes"][0]["healthy"], "the primary node to recover")
    miner.wait_for_tip(primary.generate_blocks()[0])


def test_hung_node_fails_over_to_backup(assay, connect_miner, start_mock_node):
    primary, backup = start_mock_node(), start_mock_node()
    backup.reorganize_chain()
    primary.generate_blocks()
    pool = assay.start_pool(primary, backup)
    miner = connect_miner(pool, "rig")
    assert chain.hash_to_id(miner.job.prevhash) == primary.tip != backup.tip
    primary.inject_fault(HANG)
    miner.wait_for_tip(backup.tip)
    pool.wait_for_log("did not answer")
    primary.clear_faults()
    miner.wait_for_tip(primary.tip)


def test_lagging_node_fails_over_to_backup(assay, connect_miner, start_mock_node):
    primary, backup = start_mock_node(), start_mock_node()
    backup.scripts = primary.scripts
    miner = connect_miner(assay.start_pool(primary, backup), "rig")
    miner.wait_for_tip(backup.generate_blocks(2)[-1])


def test_backup_on_another_network_is_never_used(assay, connect_miner, start_mock_node):
    primary, testnet_node = start_mock_node(), start_mock_node(chain_name="test")
    testnet_node.generate_blocks()
    pool = assay.start_pool(primary, testnet_node, limits={"no_work_seconds": 1})
    miner = connect_miner(pool, "rig")
    pool.wait_for_log(f'{testnet_node.url}.*"test"')
    primary.stop()
    miner.wait_for_close()
    assert len({job.prevhash for job in miner.jobs}) == 1


def test_miners_are_disconnected_while_there_is_no_work(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, limits={"no_work_seconds": 1})
    miner = connect_miner(pool, "rig")
    mock_node.stop()
    miner.wait_for_close()
    with socket.create_connection(pool.listeners[0], 10) as new_connection:
        assert b"mining.notify" not in new_connection.makefile("rb").read()
    mock_node.start()
    pool.wait_for_work()
    assert connect_miner(pool, "rig").job


def test_coinbase_exceeding_weight_limit_is_reported(assay, start_mock_node):
    pool = assay.start_pool(start_mock_node(fields={"weightlimit": 2400}))
    pool.wait_for_log("the coinbase needs .* make the node build smaller blocks")


def test_restarts_do_not_accumulate_long_polls(assay, connect_miner, litecoind):
    def list_long_polls():
        active_calls = litecoind.call_rpc("getrpcinfo")["active_commands"]
        return [call for call in active_calls if call["method"] == "getblocktemplate"]

    litecoind.generate_blocks()  # until its first block after startup, the node ends a long poll immediately
    pool = assay.start_pool(litecoind)
    wait_until(lambda: any(call["duration"] > 200_000 for call in list_long_polls()))
    for _ in range(5):
        pool.kill()
        connect_miner(pool.start(), "rig")
        time.sleep(0.3)
    assert len(list_long_polls()) == 1
    connect_miner(pool, "rig").mine_block()
    wait_until(list_long_polls)


def test_primary_that_returns_on_another_network_is_not_used(assay, connect_miner, start_mock_node):
    primary, backup = start_mock_node(), start_mock_node()
    pool = assay.start_pool(primary, backup)
    miner = connect_miner(pool, "rig")
    primary.stop()
    pool.wait_for_log("cannot reach")
    primary.chain_name = "test"
    primary.start()
    pool.wait_for_log(f'{primary.url}.*"test"')
    miner.wait_for_tip(backup.generate_blocks()[0])


def test_lost_node_is_reported_after_clock_jumps_back(assay, connect_miner, mock_node, system_faults):
    pool = assay.create_pool(mock_node).start(env=system_faults.env)
    connect_miner(pool, "rig")
    mock_node.stop()
    pool.wait_for_log("cannot reach")
    system_faults.shift_clock(-30 * 86400)
    pool.wait_for_log("no work is coming from")
