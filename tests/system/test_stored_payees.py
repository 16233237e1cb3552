"""What an earlier release or profile stored: an address that is now unsafe, and a block for submitauxblock."""

import json

from harness import chain
from harness.assay import write_coin_profile
from harness.aux_node import MockAuxNode, find_aux_block, has_aux_commitment, make_aux_settings
from harness.mock_node import EASY_NBITS, SUBSIDY
from harness.process import wait_until

PPLNS = {"mode": "pplns", "window": 100}


def get_amounts(node, miner):
    addresses = {script: address for address, script in node.scripts.items()}
    return {addresses[output.script]: output.amount for output in miner.get_coinbase().outputs if output.amount}


def test_unsafe_member_is_carried_until_it_is_moved(assay, connect_miner, start_mock_node, tmp_path):
    node = start_mock_node(nbits=EASY_NBITS, transaction_count=0)
    pool = assay.start_pool(node, coin=write_coin_profile(tmp_path, "sha256d"), payout=PPLNS)
    unsafe, other, new = node.create_address("p2sh"), node.create_address(), node.create_address()
    connect_miner(pool, unsafe).mine_share()
    pool.stop()
    write_coin_profile(tmp_path, "sha256d", unsafe_address_types=["legacy-script-hash"])
    omitted = json.loads(pool.run("check", "--json").stdout)["coinbases"][-1]["omitted"]
    assert [(item["address"], item["reason"]) for item in omitted] == [(unsafe, "unsafe_address")]

    miner = connect_miner(pool.start(), other)
    assert get_amounts(node, miner) == {pool.address: SUBSIDY}
    block_id = miner.mine_block().block_id
    pool.wait_for_block(block_id)
    assert {row["address"]: row["owed"] for row in pool.get_report("payouts") if row["owed"]} == {
        unsafe: SUBSIDY, pool.address: -SUBSIDY}
    assay.run("audit", "-", input=pool.run("report", "audit", "--block", block_id).stdout)

    assert "anyone could spend" in pool.run("admin", "move", other, unsafe, expected_status=1).stderr
    pool.run("admin", "move", unsafe, new)
    miner.wait_for_job(lambda job: node.scripts[new] in job.coinb2)
    assert get_amounts(node, miner) == {new: SUBSIDY}
    assert not any(node.scripts[unsafe] in job.coinb2 for job in miner.jobs)


def test_confirmed_auxiliary_address_is_not_paid_once_it_is_unsafe(assay, cleanup, connect_miner, mock_node, tmp_path):
    def write_profile(**fields):
        return write_coin_profile(tmp_path, "sha256d", auxpow_version_bit="100", auxpow={"chain_id": 1}, **fields)

    node = MockAuxNode(1, chain.sha256d, profile=write_profile())
    cleanup.callback(node.close)
    auxiliary, member = make_aux_settings("test", node), mock_node.create_address()
    pool = assay.start_pool(mock_node, auxiliary=[auxiliary], payout=PPLNS)
    wait_until(lambda: pool.get_status()["auxiliary"][0]["node"]["height"])
    miner = connect_miner(pool, member, f"test={node.create_address()}")
    assert miner.submit(miner.find_candidate(lambda share: share.hash_value >= 2**255)) is None
    pool.wait_for_log(f"the test address of {member} is now")
    write_profile(unsafe_address_types=["segwit"])
    for block_count, mode in enumerate(("pplns", "solo"), 1):
        pool.stop()
        pool.settings["payout"]["mode"] = mode
        pool.start()
        wait_until(lambda: pool.get_status()["auxiliary"][0]["node"]["height"])
        miner = connect_miner(pool, member)
        miner.wait_for_job(has_aux_commitment)
        assert miner.submit(find_aux_block(miner)) is None
        wait_until(lambda: node.paid_addresses == [auxiliary["address"]] * block_count)
        pool.wait_for_block(node.tip)


def test_block_file_for_submitauxblock_is_submitted_and_tracked(assay, cleanup, mock_node):
    node = MockAuxNode(1, chain.sha256d)
    cleanup.callback(node.close)
    auxiliary = make_aux_settings("namecoin", node)
    block = node.rpc_createauxblock(auxiliary["address"])
    node.rpc_submitauxblock = lambda block_id, _auxpow: bool(node.append_header(node.built_blocks[block_id][0]))
    pool = assay.create_pool(mock_node, auxiliary=[auxiliary])
    payment = {"address": auxiliary["address"], "script": "", "amount": 50, "carried": 0, "work": 0.0, "owed": 0}
    metadata = {"format": 1, "chain": "namecoin", "id": block["hash"], "previous": node.tip, "height": block["height"],
                "time": 1.8e9, "worker": "rig", "payments": [payment], "window": [0, 0.0]}
    path = pool.data_directory / "blocks" / f"{block['hash']}.block"
    path.parent.mkdir(parents=True)
    path.write_text(f'{json.dumps(metadata)}\n["{block["hash"]}","00ff"]\n')
    pool.start().wait_for_block(block["hash"])
    assert [block["hash"], "00ff"] in node.calls["submitauxblock"]
