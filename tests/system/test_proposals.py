"""Block proposals (BIP23) and `assay check`."""

import json
import threading

import pytest

from harness import chain
from harness.assay import FAST_KERNEL_BUILD_ENV, KERNEL_BUILD_TIMEOUT_SECONDS
from harness.mock_server import RpcResult
from harness.nodes import RpcError
from harness.process import wait_until


def get_proposals(mock_node):
    return [chain.Block(bytes.fromhex(call[0]["data"])) for call in list(mock_node.calls["proposal"])]


def test_job_is_proposed_at_start_on_new_tip_and_per_coinbase_layout(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    [first] = get_proposals(mock_node)
    assert first.coinbase.outputs == miner.get_coinbase().outputs and first.coinbase.witness == [[bytes(32)]]
    txids = [chain.id_to_hash(transaction["txid"]) for transaction in mock_node.get_template()["transactions"]]
    assert first.header.merkle_root == chain.compute_merkle_root([first.coinbase.hash, *txids])
    tip = mock_node.generate_blocks()[0]
    wait_until(lambda: chain.hash_to_id(get_proposals(mock_node)[-1].header.prevhash) == tip)
    legacy = mock_node.create_address("legacy")
    for user in (mock_node.create_address("bech32"), legacy, mock_node.create_address("legacy")):
        connect_miner(pool, user)
    wait_until(lambda: get_proposals(mock_node)[-1].get_amount_paid(mock_node.scripts[legacy]))
    pool.settings["payout"]["fee_percent"] = 1
    pool.reload()
    wait_until(lambda: len(get_proposals(mock_node)[-1].coinbase.outputs) == 3)
    assert len(get_proposals(mock_node)) == 4


def test_invalid_job_is_withdrawn_until_proposal_succeeds(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    mock_node.inject_fault(RpcResult("bad-cb-amount"), "proposal")
    mock_node.generate_blocks()
    pool.wait_for_log("error: .*bad-cb-amount")
    miner.wait_for_close()
    mock_node.generate_blocks()
    wait_until(lambda: len(mock_node.calls["proposal"]) >= 3)
    with pytest.raises(ConnectionError):
        connect_miner(pool, "rig")
    mock_node.clear_faults()
    mock_node.generate_blocks()
    pool.wait_for_work(height=mock_node.height + 1)
    assert connect_miner(pool, "rig").job


def test_initially_invalid_job_is_never_sent(assay, connect_miner, mock_node):
    mock_node.inject_fault(RpcResult("bad-txnmrklroot"), "proposal")
    miner = connect_miner(assay.start_pool(mock_node))
    with pytest.raises(ConnectionError):
        miner.log_in("rig")
    assert not miner.jobs


def test_failed_proposal_fails_over_to_backup(assay, connect_miner, start_mock_node):
    primary, backup = start_mock_node(), start_mock_node()
    backup.reorganize_chain()
    pool = assay.start_pool(primary, backup)
    miner = connect_miner(pool, "rig")
    primary.inject_fault(RpcResult("bad-blk-sigops"), "proposal")
    primary.generate_blocks()
    miner.wait_for_tip(backup.tip)
    primary.inject_fault(RpcError(-1, "Unknown error"), "proposal")
    backup.stop()
    miner.wait_for_close()
    pool.wait_for_log("unproven")
    assert chain.hash_to_id(miner.job.prevhash) == backup.tip
    primary.clear_faults()
    primary.generate_blocks()
    pool.wait_for_work(height=primary.height + 1)
    assert chain.hash_to_id(connect_miner(pool, "rig").job.prevhash) == primary.tip


def test_rejected_script_type_disconnects_only_its_miners(assay, connect_miner, mock_node):
    pool, taproot_address = assay.start_pool(mock_node), mock_node.create_address("taproot")
    script_hex = mock_node.scripts[taproot_address].hex()
    has_logged_in = threading.Event()  # an earlier rejection would refuse the login instead
    mock_node.rpc_proposal = lambda request: (
        "bad-cb-script" if script_hex in request["data"] and has_logged_in.wait(10) else None)
    other_miner, taproot_miner = connect_miner(pool, "rig"), connect_miner(pool, taproot_address)
    has_logged_in.set()
    taproot_miner.wait_for_close()
    pool.wait_for_log("bad-cb-script")
    other_miner.mine_share()


@pytest.mark.parametrize("fault", [RpcError(-8, "Invalid mode"), RpcResult({"height": 1})], ids=["error", "template"])
def test_node_without_proposal_support_is_used_as_unproven(assay, connect_miner, mock_node, fault):
    mock_node.inject_fault(fault, "proposal")
    pool = assay.start_pool(mock_node)
    assert connect_miner(pool, "rig").job and pool.wait_for_log("unproven")
    assert "unproven" in pool.run("check").stdout


def test_check_lists_each_coinbase_output(assay, litecoind_mweb):
    node, fee_address = litecoind_mweb, litecoind_mweb.create_address("legacy")
    assay.env |= FAST_KERNEL_BUILD_ENV
    pool = assay.create_pool(node, payout={"fee_percent": 2, "fee_address": fee_address},
                             workers={"device": "opencl:0"})
    reward, height = node.get_template()["coinbasevalue"], node.height
    result = json.loads(pool.run("check", "--json", timeout_seconds=KERNEL_BUILD_TIMEOUT_SECONDS).stdout)
    assert (result["ok"], result["proposal"], result["height"]) == (True, "proven", height + 1)
    assert [(output["role"], output["address"], output["amount"]) for output in result["outputs"]] == [
        ("finder", pool.address, reward - reward // 50),
        ("fee", fee_address, reward // 50),
        ("commitment", "", 0),
    ]
    text = pool.start().run("check").stdout
    assert pool.address in text and f"{reward // 50 / 1e8:.8f} LTC" in text and "opencl:0" in text and "Ready" in text


def test_check_lists_pplns_outputs_of_running_pool(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind, payout={"mode": "pplns", "window": 1000})
    members = [litecoind.create_address(), litecoind.create_address("p2sh")]
    for miner in [connect_miner(pool, member) for member in members]:
        miner.mine_share()
    outputs = json.loads(pool.run("check", "--json").stdout)["outputs"]
    assert {output["address"] for output in outputs if output["role"] == "window"} == set(members)


@pytest.mark.parametrize("coin", ["bitcoin", "dash"])
def test_wrong_coin_is_rejected(assay, litecoind, coin):
    pool = assay.create_pool(litecoind, coin=coin)
    assert "the wrong coin" in pool.run("check", expected_status=1).stdout
    pool.start().wait_for_log("the wrong coin")


def test_check_fails_on_invalid_job_invalid_address_or_unreachable_node(assay, mock_node):
    pool = assay.create_pool(mock_node)
    mock_node.inject_fault(RpcResult("bad-cb-height"), "proposal")
    assert "bad-cb-height" in pool.run("check", expected_status=1).stdout
    mock_node.clear_faults()
    misconfigured_pool = assay.create_pool(mock_node, payout={"address": "bcrt1qnotanaddress"})
    assert "not a valid bitcoin address" in misconfigured_pool.run("check", expected_status=1).stdout
    assert "not a valid bitcoin address" in misconfigured_pool.run("serve", expected_status=2).stderr
    mock_node.stop()
    assert "cannot reach the node" in pool.run("check", expected_status=2).stderr
