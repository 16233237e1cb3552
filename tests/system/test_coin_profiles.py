"""Each built-in profile, against its own node on regtest and against a recording of that node.

A test of a real node is skipped unless the variable that harness/nodes.py names has the node's path. With
RECORD_TEMPLATES=1, each test of a block from local workers rewrites its coin's recording in templates/."""

import json
import os
import time

import pytest

from harness import chain, nodes
from harness.assay import ROOT, write_coin_profile
from harness.pplns_pool import start_pool_with_members
from harness.recorded_node import RecordedNode, read_recording, write_recording

# Each node, with a height from which it enforces its current rules.
INITIAL_HEIGHTS = {
    nodes.Bellsd: 120,
    nodes.Bitcoind: 120,
    nodes.BitcoinAbc: 120,
    nodes.BitcoinCashNode: 120,
    nodes.Dashd: nodes.Dashd.MASTERNODE_HEIGHT + 5,
    nodes.DigiByteScrypt: 660,
    nodes.DigiByteSha256d: 660,
    nodes.Dogecoind: 120,
    nodes.Fractald: 120,
    nodes.GlobalBoostd: 120,
    nodes.Litecoind: nodes.Litecoind.BIP34_HEIGHT,
    nodes.Namecoind: 500,
    nodes.Peercoind: 120,
    nodes.Pepecoind: 120,
    nodes.Sugarchaind: 120,
}
NODE_CLASSES = {node_class.coin: node_class for node_class in (*INITIAL_HEIGHTS, nodes.Dynamod)}
PROFILE_DIRECTORY = ROOT / "conf" / "coins"
BUILT_IN_COINS = sorted(path.stem for path in PROFILE_DIRECTORY.glob("*.json"))
IS_RECORDING = bool(os.environ.get("RECORD_TEMPLATES"))
FEE_PERCENT = 2

for_each_node = pytest.mark.parametrize("node_class", INITIAL_HEIGHTS, ids=lambda node_class: node_class.coin)


def make_hash_functions(assay, node_class):
    """Return the functions that map a header to its proof-of-work hash and to its id."""
    pow_hash = getattr(chain, node_class.algorithm, None) or assay.make_pow_hash(node_class.algorithm)
    return pow_hash, pow_hash if node_class.id_is_work_hash else chain.sha256d


def prepare_template(node):
    """Return a template that has a transaction, and that transaction's id."""
    txid = node.send_transaction()
    return node.wait_for_template([txid]), txid


def assert_block_is_active(node, template, txid, member_outputs):
    """Check the node's tip. `member_outputs` are the outputs with an amount that `template` does not require."""
    block = node.call_rpc("getblock", node.tip)
    assert (block["height"], block["confirmations"]) == (template["height"], 1)
    assert txid in block["tx"]
    outputs = [output for output in node.get_block(node.height).coinbase.outputs if output.amount]
    assert sorted(outputs) == sorted(member_outputs + node.get_required_outputs(template))
    assert sum(output.amount for output in outputs) == template["coinbasevalue"]


def get_reward(node, template):
    return template["coinbasevalue"] - sum(output.amount for output in node.get_required_outputs(template))


@for_each_node
def test_node_accepts_block_from_local_workers(assay, start_node, node_class):
    node = start_node(node_class, INITIAL_HEIGHTS[node_class])
    address, (template, txid) = node.create_address(), prepare_template(node)
    assay.mine_blocks(node, address, 1, "--threads", 1)
    assert_block_is_active(node, template, txid, [(get_reward(node, template), node.scripts[address])])
    if IS_RECORDING:
        write_recording(node, template, address)


@for_each_node
def test_node_accepts_block_that_pays_three_members_and_fee(assay, start_node, connect_miner, node_class):
    node = start_node(node_class, INITIAL_HEIGHTS[node_class])
    pow_hash, id_hash = make_hash_functions(assay, node_class)
    pool = assay.start_pool(node, payout={"mode": "pplns", "window": 100, "fee_percent": FEE_PERCENT})
    share_counts = {node.create_address(): 1, node.create_address("legacy"): 2, node.create_address("p2sh"): 4}
    for address, share_count in share_counts.items():
        miner = connect_miner(pool, address, pow_hash=pow_hash)
        for _ in range(share_count):
            miner.mine_share()
    pool.stop()  # so that the next job has both the transaction and every share
    template, txid = prepare_template(node)
    assert json.loads(pool.run("check", "--json").stdout)["proposal"] == "proven"

    miner = connect_miner(pool.start(), pow_hash=pow_hash)
    version_mask = miner.configure()
    miner.log_in("rig")
    share = miner.mine_block(version_bits=version_mask or None)
    assert version_mask == node.version_mask
    assert node.tip == chain.hash_to_id(id_hash(share.header))

    reward, block = get_reward(node, template), node.get_block(node.height)
    fee = reward * FEE_PERCENT // 100
    paid = {address: block.get_amount_paid(node.scripts[address]) for address in share_counts}
    for address, share_count in share_counts.items():
        assert paid[address] - (reward - fee) * share_count // sum(share_counts.values()) in (0, 1)
    paid[pool.address] = fee
    assert_block_is_active(node, template, txid, [(amount, node.scripts[address]) for address, amount in paid.items()])
    pool.wait_for_block(node.tip)
    assert "error" not in pool.log


def test_dynamo_node_accepts_block_from_local_workers(assay, start_node, tmp_path):
    node = start_node(nodes.Dynamod, height=0)
    profile = json.loads((PROFILE_DIRECTORY / "dynamo.json").read_text())
    del profile["checkpoints"]  # the node reports mainnet, but is a private fork
    address = node.create_address()
    for _ in range(2):
        template = node.get_template()
        assay.run("mine", "--coin", write_coin_profile(tmp_path, **profile), *node.cli_options, "--address", address,
                  "--device", "cpu", "--blocks", 1)
    assert node.height == 2
    assert [output.amount for output in node.get_block(2).coinbase.outputs] == [100_000_000, 5_000_000, 5_000_000, 0]
    assert node.get_block(2).get_amount_paid(node.scripts[address]) == 100_000_000
    if IS_RECORDING:
        write_recording(node, template, address)


def test_ecash_node_with_simplegbt_accepts_block(assay, start_node):
    node = start_node(nodes.BitcoinAbc, options=["-simplegbt"])
    address, (template, txid) = node.create_address(), prepare_template(node)
    assay.mine_blocks(node, address, 1, "--threads", 1)
    assert_block_is_active(node, template, txid, [(get_reward(node, template), node.scripts[address])])


def test_block_that_ecash_node_parks_is_not_reported_accepted(assay, start_node, connect_miner, tmp_path):
    node = start_node(nodes.BitcoinAbc, options=["-simplegbt"])
    pool = assay.start_pool(node, coin=write_coin_profile(tmp_path, "sha256d", rules=[], known_fields=["minerfund"]))
    miner = connect_miner(pool, "rig")
    share = miner.find_block()
    assert miner.submit(share) is None
    pool.wait_for_block(share.block_id, "orphaned")
    assert {tip["hash"]: tip["status"] for tip in node.call_rpc("getchaintips")}[share.block_id] == "parked"


def test_ecash_block_is_submitted_once_real_time_target_has_eased(assay, start_node, connect_miner):
    node, now = start_node(nodes.BitcoinAbc, 0), int(time.time())
    for age_seconds in range(20 * 600 + 50, 0, -600):  # the target depends on when the last 17 blocks arrived
        node.call_rpc("setmocktime", now - age_seconds)
        node.generate_blocks()
    node.call_rpc("setmocktime", now)
    real_time_target = chain.decode_target(int(node.get_template()["rtt"]["nexttarget"], 16))
    pool = assay.start_pool(node)
    miner = connect_miner(pool, "rig")
    share = miner.find_candidate(lambda share: share.is_block and share.hash_value > real_time_target)
    assert miner.submit(share) is None
    pool.wait_for_block(share.block_id, "pending")
    pool.run("check")  # by now a submission would have arrived
    assert share.block_id not in {tip["hash"] for tip in node.call_rpc("getchaintips")}
    node.call_rpc("setmocktime", now + 600)
    pool.wait_for_block(share.block_id)
    assert node.tip == share.block_id


def test_peercoin_node_accepts_block_with_more_members_than_fit_1000_bytes(assay, start_node, connect_miner):
    node = start_node(nodes.Peercoind)
    pool, _ = start_pool_with_members(assay, node, connect_miner, 40, "legacy")
    share = connect_miner(pool, "rig", user_agent="assay/1").mine_block()
    assert node.tip == share.block_id
    [coinbase] = node.call_rpc("getblock", node.tip, 2)["tx"]
    assert 850 < coinbase["size"] <= 1000  # Assay reserves space for the longest input script


@pytest.mark.parametrize(("node_class", "max_future_seconds"), [(nodes.Peercoind, 900), (nodes.Sugarchaind, 60)])
def test_node_accepts_latest_ntime_that_pool_accepts(assay, start_node, connect_miner, node_class, max_future_seconds):
    node = start_node(node_class)
    miner = connect_miner(assay.start_pool(node), "rig", pow_hash=make_hash_functions(assay, node_class)[0])
    assert miner.submit(miner.find_share(ntime=int(time.time()) + max_future_seconds + 60)) is not None
    share = miner.mine_block(ntime=int(time.time()) + max_future_seconds - 5)
    assert node.tip == share.block_id


@pytest.mark.parametrize(("node_class", "script_type"), [
    (nodes.BitcoinAbc, "p2sh"), (nodes.BitcoinCashNode, "p2sh"), (nodes.Namecoind, "taproot")])
def test_unsafe_address_that_node_calls_valid_is_refused(assay, start_node, connect_miner, node_class, script_type):
    node = start_node(node_class, INITIAL_HEIGHTS[node_class])
    address = chain.AddressBook.create_address(node, script_type)  # never a CashAddr
    assert node.call_rpc("validateaddress", address)["isvalid"]
    miner = connect_miner(assay.start_pool(node))
    miner.subscribe()
    assert "spend" in miner.authorize(address)["error"][1]


def get_consensus_fields(block, version_mask):
    """Return the fields of `block` that depend on neither the time, the target nor the miner."""
    header, coinbase = block.header, block.coinbase
    return (header.version & ~version_mask, header.prevhash,
            coinbase._replace(inputs=None, outputs=sorted(coinbase.outputs), hash=None),
            block.transaction_count, block.remaining_bytes)


@pytest.mark.parametrize("coin", BUILT_IN_COINS)
def test_block_from_recorded_template_matches_block_that_node_accepted(assay, cleanup, coin):
    node_class, recording = NODE_CLASSES[coin], read_recording(coin)
    pow_hash, id_hash = make_hash_functions(assay, node_class)
    node = RecordedNode(recording, coin=coin, pow_hash=pow_hash, id_hash=id_hash)
    cleanup.callback(node.close)
    assay.mine_blocks(node, recording["payout_address"], 1, "--threads", 1)
    [(block, template, result)] = node.submissions
    assert result is None
    accepted_block, version_mask = chain.Block(bytes.fromhex(recording["accepted_block"])), node_class.version_mask
    assert get_consensus_fields(block, version_mask) == get_consensus_fields(accepted_block, version_mask)
    assert block.coinbase.inputs[0].script.startswith(chain.encode_height(template["height"]))
    assert block.header.nbits == int(template["bits"], 16)
    txids = [chain.id_to_hash(entry.get("txid") or entry["hash"]) for entry in template["transactions"]]
    assert block.header.merkle_root == chain.compute_merkle_root([block.coinbase.hash, *txids])
    assert {tuple(params[1:]) for params in node.calls["getblocktemplate"]} == {tuple(node_class.template_arguments)}
