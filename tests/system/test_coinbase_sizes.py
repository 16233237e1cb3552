"""Each miner's coinbase is as large as its firmware accepts, and follows the payout window."""

import struct

import pytest

from harness import chain, nodes
from harness.assay import make_listener
from harness.aux_node import MockAuxNode
from harness.mock_node import EASY_NBITS
from harness.process import wait_until

BITAXE, NERDMINER, UNKNOWN = "bitaxe/BM1370/v2.10.0", "NerdMinerV2/V1.7.0", "test-miner/1"


def get_coinbase_size(job):
    return len(job.coinb1 + job.extranonce1 + job.coinb2) + job.extranonce2_size


def get_payments(miner, node, addresses, job=None):
    """Return the amounts that the job's coinbase pays to `addresses`, in order; 0 for an omitted one."""
    amounts = {output.script: output.amount for output in miner.get_coinbase(job).outputs}
    return [amounts.get(node.scripts[address], 0) for address in addresses]


def add_members(connect_miner, pool, node, count, script_type="taproot"):
    """Give `count` new addresses one share each, and return the addresses."""
    addresses = [node.create_address(script_type) for _ in range(count)]
    for address in addresses:
        miner = connect_miner(pool, address)
        miner.mine_share()
        miner.close()
    return addresses


def connect_at_new_tip(connect_miner, pool, node, user_agent):
    miner = connect_miner(pool, "rig", user_agent=user_agent)
    miner.wait_for_tip(node.generate_blocks()[0])
    return miner


def test_unknown_miner_pays_ten_taproot_members_with_fee_and_merged_chain(assay, connect_miner, mock_node, cleanup):
    aux_node = MockAuxNode(chain_id=98, parent_hash=mock_node.pow_hash)
    cleanup.callback(aux_node.close)
    aux_node.nbits = mock_node.nbits
    fee_address = mock_node.create_address("taproot")
    aux_chain = {"name": "aux", "node": aux_node.settings, "address": aux_node.create_address()}
    pool = assay.start_pool(mock_node, payout={"mode": "pplns", "fee_percent": 1, "fee_address": fee_address},
                            auxiliary=[aux_chain])
    members = add_members(connect_miner, pool, mock_node, 10)
    miner = connect_at_new_tip(connect_miner, pool, mock_node, UNKNOWN)
    *amounts, fee = get_payments(miner, mock_node, [*members, fee_address])
    reward = mock_node.get_template()["coinbasevalue"]
    assert b"\xfa\xbemm" in miner.job.coinb2 and get_coinbase_size(miner.job) <= 750
    assert fee == reward // 100 and sum(amounts) == reward - fee and max(amounts) - min(amounts) <= 1


def test_each_firmware_gets_its_own_proven_coinbase(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, payout={"mode": "pplns", "fee_percent": 1})
    members = add_members(connect_miner, pool, mock_node, 50)
    size_limits = {NERDMINER: 255, "NiceHash/1.0.0": 500, UNKNOWN: 750, "Antminer S21/x": 2250, BITAXE: 6500}
    miners = {user_agent: connect_miner(pool, "rig", user_agent=user_agent) for user_agent in size_limits}
    tip = mock_node.generate_blocks()[0]
    output_lists = set()
    for user_agent, miner in miners.items():
        size = get_coinbase_size(miner.wait_for_tip(tip))
        assert size <= size_limits[user_agent] and (user_agent == BITAXE or size > size_limits[user_agent] - 50)
        output_lists.add(tuple(miner.get_coinbase().outputs))
    amounts = get_payments(miners[BITAXE], mock_node, members)
    assert len(output_lists) == 5 and min(amounts) > 0 and max(amounts) - min(amounts) <= 1
    wait_until(lambda: output_lists <= {tuple(block.coinbase.outputs) for block in list_proposed_blocks(mock_node)},
               "a proposal for each coinbase")
    for miner in miners.values():
        miner.mine_share()


def list_proposed_blocks(node):
    return [chain.Block(bytes.fromhex(params[0]["data"])) for params in list(node.calls["proposal"])]


def test_job_is_withheld_if_only_its_largest_coinbase_is_invalid(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, payout={"mode": "pplns"})
    add_members(connect_miner, pool, mock_node, 20)
    mock_node.rpc_proposal = lambda request: \
        "bad-cb-outputs" if len(chain.Block(bytes.fromhex(request["data"])).coinbase.outputs) > 20 else None
    mock_node.generate_blocks()
    pool.wait_for_log("bad-cb-outputs")
    assert pool.run("check", expected_status=1)


def test_coinbase_bytes_caps_capable_firmware(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, payout={"mode": "pplns", "coinbase_bytes": 400})
    add_members(connect_miner, pool, mock_node, 12)
    assert 350 < get_coinbase_size(connect_at_new_tip(connect_miner, pool, mock_node, BITAXE).job) <= 400


@pytest.mark.parametrize("user_agent", [BITAXE, NERDMINER])
def test_real_node_accepts_block_of_fifty_members_and_ledger_records_its_variant(assay, connect_miner, litecoind,
                                                                                 user_agent):
    node = litecoind
    pool = assay.start_pool(node, payout={"mode": "pplns", "fee_percent": 1, "window": 1000})
    members = add_members(connect_miner, pool, node, 50, "bech32")
    miner = connect_at_new_tip(connect_miner, pool, node, user_agent)
    share = miner.mine_block()
    block = node.get_block(node.height)
    paid = {address: block.get_amount_paid(node.scripts[address]) for address in members}
    assert node.tip == share.block_id
    if user_agent == BITAXE:
        assert min(paid.values()) > 0 and max(paid.values()) - min(paid.values()) <= 1
    else:
        assert 0 < sum(amount > 0 for amount in paid.values()) < 5
    pool.wait_for_block(share.block_id)
    payments = wait_until(lambda: pool.get_report("payments"), "the block's payments")
    assert {row["address"]: row["amount"] for row in payments if row["address"] in paid} == paid
    assert sum(row["carried"] for row in payments) == 0


def send_padded_transaction(node, padding_size, fee):
    """Spend the next coinbase into the mempool, with an OP_RETURN output of `padding_size` bytes, at least 253."""
    coinbase = node.get_block(node.next_coinbase_height).coinbase
    node.next_coinbase_height += 1
    raw = node.build_transaction(coinbase.hash + bytes(4), coinbase.outputs[0].amount - fee)
    padding = struct.pack("<QBH", 0, 0xFD, padding_size) + b"\x6a" + bytes(padding_size - 1)
    output_count_offset = 48
    node.call_rpc("sendrawtransaction",
                  (raw[:output_count_offset] + b"\2" + padding + raw[output_count_offset + 1:]).hex(), 0)


def test_full_block_omits_its_cheapest_transactions_to_pay_fifty_taproot_members(assay, connect_miner, start_node):
    node = start_node(nodes.Litecoind, 150, ["-acceptnonstdtxn=1"])
    pool = assay.start_pool(node, payout={"mode": "pplns", "fee_percent": 1, "window": 1000})
    members = add_members(connect_miner, pool, node, 50)
    pool.stop()
    for padding_size, fee in [(62_000, 10**7)] * 16 + [(400, 10**4)] * 12:
        send_padded_transaction(node, padding_size, fee)
    template = wait_until(lambda: len((latest := node.get_template())["transactions"]) > 16 and latest)
    free_bytes = (template["weightlimit"] - sum(row["weight"] for row in template["transactions"])) // 4
    assert free_bytes < 2300  # the size of a coinbase that pays them all

    share = connect_miner(pool.start(), "rig", user_agent=BITAXE).mine_block()
    block = node.call_rpc("getblock", node.tip)
    assert node.tip == share.block_id and "proven" in pool.log
    assert 16 < len(block["tx"]) - 1 < len(template["transactions"])
    coinbase = node.get_block(node.height).coinbase
    amounts = {output.script: output.amount for output in coinbase.outputs}
    paid = [amounts[node.scripts[address]] for address in members]
    kept_fees = sum(row["fee"] for row in template["transactions"] if row["txid"] in block["tx"])
    assert max(paid) - min(paid) <= 1 and sum(amounts.values()) == 25 * 10**8 + kept_fees


def test_split_follows_window_without_new_tip(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, payout={"mode": "pplns"})
    first, second = mock_node.create_address(), mock_node.create_address()
    connect_miner(pool, first).mine_share()
    miner = connect_miner(pool, second)
    miner.wait_for_tip(mock_node.generate_blocks()[0])
    job_count = len(miner.jobs)
    for _ in range(500):
        miner.mine_share()
    reward = mock_node.get_template()["coinbasevalue"]
    miner.socket.settimeout(15)  # half of the 30 s after which a new template renews any job
    miner.wait_for_job(lambda job: get_payments(miner, mock_node, [second], job)[0] > 0.9 * reward)
    assert not any(job.clean_jobs for job in miner.jobs[job_count:])


def test_solo_mode_warns_of_outstanding_balances(assay, connect_miner, start_mock_node):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, payout={"mode": "pplns", "coinbase_bytes": 200, "window": 1000},
                            stratum=[make_listener()])
    add_members(connect_miner, pool, node, 4)
    pool.wait_for_block(connect_at_new_tip(connect_miner, pool, node, UNKNOWN).mine_block().block_id)
    pool.stop()
    owed = [row["owed"] for row in pool.get_report("payouts") if row["owed"] > 0]
    pool.settings["payout"]["mode"] = "solo"
    assert len(owed) == 3
    pool.start().wait_for_log(rf"warning: .*solo.* {sum(owed) / 1e8:.8f} BTC .* 3 addresses")
