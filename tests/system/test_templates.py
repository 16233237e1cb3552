"""What a template and a profile require of a block: outputs, fields, ntime, version and the real-time target."""

import json
import time

import pytest

from harness import chain
from harness.assay import write_coin_profile
from harness.miner import ErrorCode
from harness.mock_node import EASY_NBITS, HARD_NBITS
from harness.mock_server import RpcResult
from harness.process import wait_until

BIP320_MASK = 0x1FFFE000


def test_coinbasetxn_payees_are_paid_out_of_coinbasevalue(assay, start_mock_node, tmp_path):
    node = start_mock_node()
    fund_address, staker_script = node.create_address("p2sh"), node.scripts[node.create_address("legacy")]
    node.fields = {"coinbasevalue": 312_500_000, "coinbasetxn": {
        "minerfund": {"addresses": [fund_address], "minimumvalue": 100_000_000},
        "stakingrewards": {"payoutscript": {"hex": staker_script.hex()}, "minimumvalue": 31_250_000}}}
    pool = assay.create_pool(node, coin=write_coin_profile(tmp_path, "sha256d", decimals=2, ticker="XEC"))
    assert " 1812500.00 XEC  finder" in pool.run("check").stdout
    outputs = chain.Block(bytes.fromhex(node.calls["proposal"][0][0]["data"])).coinbase.outputs
    assert {output.script: output.amount for output in outputs[:-1]} == {
        node.scripts[pool.address]: 181_250_000, node.scripts[fund_address]: 100_000_000, staker_script: 31_250_000}

    del node.scripts[fund_address]
    assert fund_address in pool.run("check", expected_status=1).stdout


def test_unknown_payment_field_stops_the_job_and_is_named(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, limits={"no_work_seconds": 1})
    miner, first_tip = connect_miner(pool, "rig"), mock_node.tip
    mock_node.fields = {"treasury": [{"script": "51", "amount": 1000}]}
    mock_node.generate_blocks()
    pool.wait_for_log('the template has the field "treasury"')
    miner.wait_for_close()
    assert {chain.hash_to_id(job.prevhash) for job in miner.jobs} == {first_tip}


def test_unknown_number_stops_the_job_only_if_no_proposal_can_prove_it_harmless(assay, start_mock_node):
    node = start_mock_node(fields={"epoch": 7})
    pool = assay.create_pool(node)
    assert 'does not know "epoch"' in pool.run("check").stdout
    node.rpc_proposal = lambda _request: node.get_template()
    assert 'the template has the field "epoch"' in pool.run("check", expected_status=1).stdout


def test_staker_that_the_node_selects_after_the_tip_is_paid(assay, connect_miner, start_mock_node):
    node = start_mock_node(fields={"coinbasetxn": {"minerfund": {"addresses": [], "minimumvalue": 0}}})
    miner, script = connect_miner(assay.start_pool(node), "rig"), node.scripts[node.create_address("legacy")]
    node.fields = {"coinbasetxn": {"stakingrewards": {"payoutscript": {"hex": script.hex()}, "minimumvalue": 1000}}}
    miner.socket.settimeout(20)  # less than the interval at which every template is refreshed
    miner.wait_for_job(lambda job: script in job.coinb2)


def test_profile_sets_template_arguments_version_and_block_layout(assay, connect_miner, start_mock_node, tmp_path):
    node = start_mock_node(fields={"version": 0x20800202})
    coin = write_coin_profile(tmp_path, "sha256d", template_arguments=["sha256d"], version_mask="1fffe000",
                              algorithm_version={"mask": "f00", "bits": "200"}, cleared_version_bits="00800000",
                              max_future_seconds=60, coinbase_version=3, block_suffix="abcd")
    node.rpc_proposal = lambda _request: None
    pool = assay.start_pool(node, coin=coin)
    miner = connect_miner(pool, "rig")
    assert (miner.job.version, miner.job.coinb1[:4], miner.configure()) == (0x20000202, b"\3\0\0\0", BIP320_MASK)
    assert node.calls["getblocktemplate"][0][1:] == ["sha256d"]
    assert node.calls["proposal"][0][0]["data"].endswith("abcd")
    assert [miner.submit(miner.find_share(ntime=miner.job.ntime + seconds)) for seconds in (60, 61)] == [
        None, ErrorCode.OTHER]

    node.fields = {"version": 0x20000002}
    assert "another algorithm" in pool.run("check", expected_status=1).stdout


@pytest.mark.parametrize("version, proposal_mask, expected_mask", [
    (0x20000000, BIP320_MASK, BIP320_MASK), (0x00010004, BIP320_MASK, 0), (0x20000000, 0, 0),
], ids=["BIP9 version", "chain id", "rejected by the node"])
def test_sha256d_profile_without_mask_rolls_where_the_chain_allows(assay, connect_miner, start_mock_node, tmp_path,
                                                                   version, proposal_mask, expected_mask):
    node = start_mock_node(fields={"version": version})
    node.rpc_proposal = lambda request: (
        "bad-version" if (chain.Block(bytes.fromhex(request["data"])).header.version ^ version) & ~proposal_mask
        else None)
    miner = connect_miner(assay.start_pool(node, coin=write_coin_profile(tmp_path, "sha256d")), "rig")
    assert miner.configure() == expected_mask
    assert miner.submit(miner.find_share(version_bits=0x00A46000)) == (None if expected_mask else ErrorCode.OTHER)


def test_testnet_ntime_stays_on_the_side_of_the_boundary_that_has_its_nbits(assay, connect_miner, start_mock_node):
    node = start_mock_node(chain_name="testnet4", fields={"longpollid": None})
    boundary = node.rpc_getblockheader(node.tip)["time"] + 1200
    node.fields["curtime"] = boundary
    miner = connect_miner(assay.start_pool(node), "rig")
    assert miner.job.ntime == boundary
    assert [miner.submit(miner.find_share(ntime=boundary + step)) for step in (0, 1)] == [None, ErrorCode.OTHER]

    node.fields |= {"curtime": boundary + 1, "bits": "1d00ffff"}
    miner.socket.settimeout(20)  # less than the interval at which every template is refreshed
    job = miner.wait_for_job(lambda job: job.nbits != HARD_NBITS)
    assert [miner.submit(miner.find_share(job=job, ntime=boundary + step)) for step in (0, 1)] == [
        ErrorCode.OTHER, None]


def test_ntime_is_limited_by_the_clock_when_mintime_is_ahead_of_it(assay, connect_miner, start_mock_node):
    mintime = int(time.time()) + 6000
    miner = connect_miner(assay.start_pool(start_mock_node(fields={"curtime": mintime, "mintime": mintime})), "rig")
    assert [miner.submit(miner.find_share(ntime=mintime + seconds)) for seconds in (1000, 3000)] == [
        None, ErrorCode.OTHER]


def test_block_is_kept_until_the_real_time_target_has_eased(assay, connect_miner, start_mock_node):
    node = start_mock_node(nbits=EASY_NBITS, fields={"rtt": {"nexttarget": f"{HARD_NBITS:08x}"}})
    pool = assay.start_pool(node)
    miner = connect_miner(pool, "rig")
    share = miner.find_block()
    assert miner.submit(share) is None
    pool.wait_for_log("is kept until the real-time target")
    pool.wait_for_block(share.block_id, "pending")
    assert not node.submissions
    node.fields = {"rtt": {"nexttarget": f"{EASY_NBITS:08x}"}}
    pool.wait_for_block(share.block_id)


def test_parked_block_is_accepted_only_once_it_is_in_the_active_chain(assay, connect_miner, start_mock_node):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node)
    miner = connect_miner(pool, "rig")
    share = miner.find_block()
    with node.condition:
        node.headers[share.block_id] = node.height + 1, share.header
    node.inject_fault(RpcResult(None), "submitblock")
    assert miner.submit(share) is None
    wait_until(lambda: node.calls["getblockheader"].count([share.block_id, True]) >= 2)
    assert f"{share.block_id} accepted" not in pool.log and '"accepted"' not in json.dumps(pool.fetch_api("blocks"))
    with node.condition:
        node.append_header(share.header)
    pool.wait_for_block(share.block_id)
