"""Real nodes accept Assay's blocks, and each block pays the expected addresses."""

import hashlib
import os
import time

import pytest

from harness import chain, nodes
from harness.assay import FAST_KERNEL_BUILD_ENV, KERNEL_BUILD_TIMEOUT_SECONDS, make_listener, write_coin_profile
from harness.miner import ErrorCode
from harness.mock_node import EASY_NBITS
from harness.process import wait_until

SCRIPT_TYPES = ("legacy", "p2sh", "bech32")
TEST_DEVICE = os.environ.get("TEST_DEVICE", "opencl:0")


def assert_block_pays(node, address, txids, reward):
    block = node.get_block(node.height)
    assert block.get_amount_paid(node.scripts[address]) == reward
    assert sum(output.amount for output in block.coinbase.outputs) == reward
    assert block.coinbase.inputs[0].script.startswith(chain.encode_height(node.height))
    assert (block.coinbase.lock_time, block.coinbase.inputs[0].sequence) == (node.height - 1, 0xFFFFFFFE)  # BIP54
    assert set(txids) <= set(node.call_rpc("getblock", node.tip)["tx"])


def mine_block_per_script_type(assay, connect_miner, node, send_transactions, script_types=SCRIPT_TYPES):
    for script_type in script_types:
        txids, address = send_transactions(), node.create_address(script_type)
        template = node.wait_for_template(txids)
        pool = assay.start_pool(node)
        share = connect_miner(pool, f"{address}.rig").mine_block()
        assert node.tip == share.block_id
        assert_block_pays(node, address, txids, template["coinbasevalue"])
        wait_until(lambda: pool.get_status()["proof"]["state"] == "proven")
        assert "error" not in pool.log
        pool.stop()
        node.generate_blocks()
        node.generate_blocks()  # the first block ends the long poll, after which bcoin caches a template


@pytest.mark.parametrize("node_fixture", ["litecoind", "bitcoind", "bcoin"])
def test_block_includes_transactions_and_pays_miner_address(request, assay, connect_miner, node_fixture):
    node = request.getfixturevalue(node_fixture)
    if node_fixture == "bcoin":
        node.next_coinbase_height = 300
    script_types = SCRIPT_TYPES + ("taproot",) * (node_fixture == "bitcoind")
    mine_block_per_script_type(assay, connect_miner, node, lambda: [node.send_transaction() for _ in range(2)],
                               script_types)


def test_block_includes_mweb_data(assay, connect_miner, litecoind_mweb):
    def send_transactions():
        litecoind_mweb.send_peg_in()
        return [litecoind_mweb.send_transaction()]

    mine_block_per_script_type(assay, connect_miner, litecoind_mweb, send_transactions)


@pytest.mark.threads
@pytest.mark.parametrize("node_fixture", ["litecoind", "litecoind_mweb", "bitcoind", "bcoin"])
def test_local_workers_mine_exactly_requested_block_count(request, assay, node_fixture):
    node = request.getfixturevalue(node_fixture)
    if node_fixture == "bcoin":
        node.next_coinbase_height = 300
    for script_type in SCRIPT_TYPES:
        txid, address, height = node.send_transaction(), node.create_address(script_type), node.height
        assay.mine_blocks(node, address, 4)
        assert node.height == height + 4
        for block in map(node.get_block, range(height + 1, height + 5)):
            assert block.get_amount_paid(node.scripts[address]) == block.coinbase.outputs[0].amount > 0
        assert txid not in node.call_rpc("getrawmempool")
    assert len(node.call_rpc("getchaintips")) == 1


def test_device_validates_shares_while_mining(assay, connect_miner, litecoind_mweb):
    node = litecoind_mweb
    height, txid = node.height, node.send_transaction()
    assay.env |= FAST_KERNEL_BUILD_ENV
    pool = assay.start_pool(node, validator={"device": TEST_DEVICE},
                            workers={"device": TEST_DEVICE, "rest_seconds": 0.2})
    miner = connect_miner(pool, "rig")

    def submit_share_and_get_device():
        assert miner.submit(miner.find_share()) in (None, ErrorCode.STALE)
        return pool.get_status()["devices"][1]

    wait_until(lambda: submit_share_and_get_device()["validated"] >= 20 and node.height >= height + 3,
               "20 validated shares and 3 blocks", KERNEL_BUILD_TIMEOUT_SECONDS)
    assert submit_share_and_get_device()["hardware_errors"] == 0 and txid not in node.call_rpc("getrawmempool")
    assert not pool.get_status()["devices"][0]["mines"]
    assert node.get_block(height + 1).get_amount_paid(node.scripts[pool.address]) > 0
    assert {worker["name"] for worker in pool.fetch_api("workers") if worker["accepted"]} == {"local", "rig"}


def test_device_finds_valid_blocks_after_new_tips_interrupt_slow_hash(assay, start_mock_node, tmp_path):
    coin = write_coin_profile(tmp_path, "scrypt:32768")
    node = start_mock_node(coin=coin, nbits=EASY_NBITS, height=0,
                           pow_hash=lambda header: hashlib.scrypt(header, salt=header, n=32768, r=1, p=1, dklen=32))
    pool = assay.start_pool(node, workers={"device": TEST_DEVICE})

    def get_device():
        return pool.get_status()["devices"][1]

    wait_until(lambda: get_device()["state"] == "ready", "the device to start", KERNEL_BUILD_TIMEOUT_SECONDS)
    for _ in range(10):
        node.generate_blocks()
        time.sleep(0.04)
    height = node.height
    wait_until(lambda: node.height >= height + 2, "two blocks")
    assert (get_device()["state"], get_device()["hardware_errors"]) == ("ready", 0)


def test_local_workers_mine_first_mweb_block(assay, start_node):
    node = start_node(nodes.Litecoind, nodes.Litecoind.MWEB_HEIGHT - 1)
    node.send_peg_in()
    assay.mine_blocks(node, node.create_address(), 2)
    assert "mweb" in node.call_rpc("getblock", node.call_rpc("getblockhash", node.MWEB_HEIGHT))


def test_bitcoin_core_accepts_coinbase_heights_from_1(assay, start_node):
    node = start_node(nodes.Bitcoind, 0)
    assay.mine_blocks(node, node.create_address(), 18)
    assert node.height == 18


@pytest.mark.threads
def test_local_workers_mine_while_pool_serves_miners(assay, connect_miner, litecoind):
    height = litecoind.height
    pool = assay.start_pool(litecoind, workers={"device": "cpu", "threads": 1, "rest_seconds": 0.2})
    miner = connect_miner(pool, "rig")
    wait_until(lambda: miner.wait_for_job(lambda job, last_job=miner.job: job is not last_job) and
               miner.submit(miner.find_share()) is None)
    litecoind.wait_for_height(height + 3)
    assert litecoind.get_block(height + 2).get_amount_paid(litecoind.scripts[pool.address]) > 0
    assert {worker["name"] for worker in pool.fetch_api("workers") if worker["accepted"]} == {"local", "rig"}


def test_at_most_four_blocks_per_height_are_submitted(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    job = miner.job
    for request_id in [miner.send_share(miner.find_block(job=job)) for _ in range(100)]:
        miner.wait_for_reply(request_id)
    wait_until(lambda: all(block["status"] != "pending" for block in pool.fetch_api("blocks")))
    assert sorted(block["status"] for block in pool.fetch_api("blocks")) == ["accepted"] + ["orphaned"] * 3
    assert len(litecoind.call_rpc("getchaintips")) == 4


def test_block_below_share_difficulty_is_submitted(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind, stratum=[make_listener(1e6)])
    share = connect_miner(pool, "rig").mine_block()
    assert not share.is_share and litecoind.tip == share.block_id
    assay.run("verify", "--algo", "scrypt", input=pool.run("report", "shares").stdout)


def test_block_from_unauthorized_worker_is_submitted_despite_error(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    share = miner.find_block()
    assert miner.submit(share, user="unauthorized") == ErrorCode.UNAUTHORIZED
    pool.wait_for_block(share.block_id)


def test_stale_block_is_submitted_and_preferred_to_competing_block(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    share = miner.find_block()
    miner.wait_for_tip(litecoind.generate_blocks()[0])
    assert miner.submit(share) == ErrorCode.STALE
    pool.wait_for_block(share.block_id)
    assert litecoind.tip == share.block_id


def test_fee_and_finder_outputs_split_reward_exactly(assay, connect_miner, litecoind):
    fee_address, finder = litecoind.create_address("p2sh"), litecoind.create_address("legacy")
    litecoind.send_transaction(fee=12_347)
    reward = litecoind.get_template()["coinbasevalue"]
    pool = assay.start_pool(litecoind, payout={"fee_percent": 1.5, "fee_address": fee_address})
    connect_miner(pool, finder).mine_block()
    block = litecoind.get_block(litecoind.height)
    assert block.get_amount_paid(litecoind.scripts[fee_address]) == reward * 15 // 1000
    assert block.get_amount_paid(litecoind.scripts[finder]) == reward - reward * 15 // 1000
