"""The RPC client: permissions, reply limits, the cookie and name resolution."""

import base64
import contextlib
import hashlib
import hmac
import http.client
import json
import os
import pathlib
import re
import subprocess
import time

import pytest

from harness import chain, nodes
from harness.assay import ROOT
from harness.mock_node import EASY_NBITS
from harness.mock_server import HttpResponse
from harness.nodes import RpcError
from harness.process import HOST, wait_until

REQUIRED_METHODS = ["getblockchaininfo", "getblockheader", "getblocktemplate", "getbestblockhash", "validateaddress",
                    "submitblock"]


def get_node_error(pool):
    return pool.get_status()["nodes"][0]["problem"]


def test_documented_whitelist_suffices_and_each_required_method_is_named(assay, connect_miner, start_node):
    def make_user_options(user, methods):
        password_hmac = hmac.new(b"salt", b"secret", hashlib.sha256).hexdigest()
        return [f"-rpcauth={user}:salt${password_hmac}", f"-rpcwhitelist={user}:{','.join(methods)}"]

    def create_pool(user):
        return assay.create_pool(node, nodes=[{"url": node.url, "user": user, "password": "secret"}])

    manual = (ROOT / "docs" / "blocks.md").read_text()
    allowed_methods = re.search(r"^rpcwhitelist=assay:(\S+)$", manual, re.MULTILINE)[1].split(",")
    options = ["-" + re.search(r"^rpcwhitelistdefault=\S+$", manual, re.MULTILINE)[0],
               *make_user_options("assay", allowed_methods)]
    for index, method in enumerate(REQUIRED_METHODS):
        options += make_user_options(f"user{index}", set(allowed_methods) - {method})
    node = start_node(nodes.Litecoind, options=options)
    for index, method in enumerate(REQUIRED_METHODS):
        result = create_pool(f"user{index}").run("check", expected_status=None)
        assert result.returncode != 0 and f"forbids {method}" in result.stdout + result.stderr
    pool = create_pool("assay")
    pool.run("check")
    miner = connect_miner(pool.start(), "rig")
    stale_share = miner.find_block()
    miner.wait_for_tip(node.generate_blocks()[0])
    miner.submit(stale_share)
    pool.wait_for_block(stale_share.block_id)
    node.generate_blocks(100)
    pool.wait_for_block(stale_share.block_id, "mature")
    assert "forbids" not in pool.log


def test_node_is_unhealthy_while_it_forbids_submitblock(assay, connect_miner, mock_node):
    mock_node.forbidden_methods = {"submitblock"}
    pool = assay.start_pool(mock_node)
    wait_until(lambda: "submitblock" in (get_node_error(pool) or ""))
    assert not pool.get_status()["nodes"][0]["healthy"] and not mock_node.calls["getblocktemplate"]
    mock_node.forbidden_methods = set()
    connect_miner(pool, "rig")
    mock_node.stop()
    pool.wait_for_log("cannot reach")
    mock_node.forbidden_methods = {"submitblock"}
    mock_node.start()
    wait_until(lambda: "submitblock" in (get_node_error(pool) or ""))


def test_optional_methods_may_be_forbidden(assay, connect_miner, start_mock_node):
    mock_node = start_mock_node(nbits=EASY_NBITS)
    mock_node.forbidden_methods = {"getrpcinfo", "preciousblock", "getblock"}
    pool = assay.start_pool(mock_node)
    pool.wait_for_block(connect_miner(pool, "rig").mine_block().block_id)


def test_failed_header_request_does_not_pass_chain_check(assay, start_mock_node):
    scrypt_node = start_mock_node(algorithm="scrypt")
    scrypt_node.inject_fault(RpcError(-32603, "Internal error"), "getblockheader", count=1)
    assay.start_pool(scrypt_node).wait_for_log("serves the wrong coin")


@pytest.mark.parametrize("method, body_length, expected_log", [
    ("getbestblockhash", 30 << 20, "longer than 524288 bytes"),
    ("getbestblockhash", 300 << 10, "more than 20000 JSON values"),
    ("getblocktemplate", 30 << 20, "more than 250000 JSON values"),
])
def test_oversized_reply_is_refused_with_bounded_memory(assay, connect_miner, mock_node, method, body_length,
                                                        expected_log):
    def get_peak_megabytes():
        return int(re.search(r"VmHWM:\s*(\d+)", pathlib.Path(f"/proc/{pool.process.pid}/status").read_text())[1]) >> 10

    mock_node.fields["longpollid"] = None  # a failed long poll is not logged
    pool = assay.start_pool(mock_node)
    miner, initial_megabytes = connect_miner(pool, "rig"), get_peak_megabytes()
    mock_node.inject_fault(HttpResponse(200, '{"result":{"transactions":[' + "{}," * (body_length // 3) + "{}]}}"),
                           method)
    mock_node.generate_blocks()
    pool.wait_for_log(expected_log)
    assert get_peak_megabytes() < initial_megabytes + 300
    mock_node.clear_faults()
    miner.wait_for_tip(mock_node.generate_blocks()[0])


def test_unused_integer_above_int64_is_ignored(assay, connect_miner, start_mock_node):
    assert connect_miner(assay.start_pool(start_mock_node(fields={"unused": 2**64 - 1})), "rig").job


def test_block_is_submitted_with_new_cookie_on_first_try(assay, connect_miner, start_mock_node, tmp_path):
    def set_cookie(text):
        cookie_path.write_text(text)
        mock_node.authorization = "Basic " + base64.b64encode(text.encode()).decode()

    mock_node, cookie_path = start_mock_node(nbits=EASY_NBITS), tmp_path / "cookie"
    set_cookie("__cookie__:old")
    pool = assay.start_pool(mock_node, nodes=[{"url": mock_node.url, "cookie": str(cookie_path)}])
    miner = connect_miner(pool, "rig")
    set_cookie("__cookie__:new")
    pool.wait_for_block(miner.mine_block().block_id)
    assert "refused" not in pool.log and "resubmitted" not in pool.log


def test_block_follows_host_name_to_new_address(assay, connect_miner, start_mock_node, tmp_path):
    library, address_path = tmp_path / "host-address.so", tmp_path / "address"
    subprocess.run(["cc", "-std=c2x", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library,
                    ROOT / "tests" / "system" / "faults" / "host_address.c"], check=True)
    mock_node = start_mock_node(nbits=EASY_NBITS)
    address_path.write_text(mock_node.host)
    pool = assay.create_pool(mock_node, nodes=[{**mock_node.settings, "url": f"http://node.test:{mock_node.port}"}])
    pool.start(env={"LD_PRELOAD": library, "HOST_ADDRESS_FILE": address_path,
                    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"})
    miner = connect_miner(pool, "rig")
    mock_node.stop()
    mock_node.host = "127.0.0.2"
    mock_node.start()
    address_path.write_text(mock_node.host)
    miner.socket.settimeout(20)  # less than the interval between periodic lookups
    assert miner.mine_block().block_id == mock_node.tip


def test_shutdown_abandons_blocked_name_lookup(assay, mock_node, system_faults):
    rule = system_faults.block_calls("resolve", "localhost")
    pool = assay.create_pool(mock_node, nodes=[{**mock_node.settings, "url": f"http://localhost:{mock_node.port}"}])
    pool.start(env=system_faults.env)
    rule.wait_for_hit()
    start_time = time.monotonic()
    pool.stop()
    assert time.monotonic() < start_time + 9  # less than the shutdown timeout


def test_block_is_submitted_after_real_work_queue_drains(assay, connect_miner, start_node, cleanup):
    def occupy_node():
        connection = cleanup.enter_context(contextlib.closing(http.client.HTTPConnection(HOST, node.port)))
        connection.request("POST", "/", json.dumps({"method": "waitfornewblock", "params": [2000]}),
                           {"Authorization": "Basic " + base64.b64encode(node.cookie.read_bytes()).decode()})

    def has_advice():
        occupy_node()
        return "increase its rpcworkqueue" in pool.log

    node = start_node(nodes.Litecoind, options=["-rpcthreads=2", "-rpcworkqueue=2"])
    pool = assay.start_pool(node)
    miner = connect_miner(pool, "rig")
    share = miner.find_block()
    wait_until(has_advice)
    miner.submit(share)
    pool.wait_for_block(share.block_id)
    assert "RPC port" not in pool.log


def test_block_from_large_template_has_every_transaction(assay, connect_miner, start_mock_node):
    mock_node = start_mock_node(nbits=EASY_NBITS, transaction_count=8000,
                                fields={"weightlimit": None, "sigoplimit": None})
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    for _ in range(2):  # the second template reuses buffers
        miner.mine_block()
        block, template, _result = mock_node.submissions[-1]
        transactions = [bytes.fromhex(entry["data"]) for entry in template["transactions"]]
        hashes = [block.coinbase.hash, *map(chain.sha256d, transactions)]
        assert block.remaining_bytes == b"".join(transactions) and len(transactions) == 8000
        assert block.header.merkle_root == chain.compute_merkle_root(hashes)
