"""`assay report audit` and `assay audit`, with honest and dishonest operators."""

import copy
import hashlib
import itertools
import json
import shutil

import pytest

from harness import chain
from harness.assay import ROOT, make_listener, parse_json_lines
from harness.aux_node import MockAuxNode, has_aux_commitment, make_aux_settings
from harness.mock_node import EASY_NBITS


def export_audit(pool, *options):
    return parse_json_lines(pool.run("report", "audit", *options).stdout)


def run_audit(assay, lines, expected_status=0):
    text = "".join(json.dumps(line) + "\n" for line in lines)
    return json.loads(assay.run("audit", "--json", "-", input=text, expected_status=expected_status).stdout)


def select_lines(lines, line_type, **fields):
    return [line for line in lines if line["type"] == line_type and fields.items() <= line.items()]


def get_members(result):
    return {member["address"]: member for member in result["members"]}


def recount_shares(lines):
    """Make the last line agree with an edited file, as a careful forger would."""
    lines[-1]["share_count"] = len(select_lines(lines, "share"))
    return lines


def transfer_credit(lines, source, target, work):
    select_lines(lines, "member", address=source)[0]["work"] -= work
    select_lines(lines, "member", address=target)[0]["work"] += work


def test_block_of_a_real_node_passes_and_each_alteration_fails(assay, litecoind, connect_miner):
    difficulties = [1e-8, 2.3e-8, 3.1e-6]  # the last overflows the window, which truncates a slice
    pool = assay.start_pool(litecoind, payout={"mode": "pplns", "fee_percent": 1.5, "coinbase_bytes": 280},
                            stratum=[make_listener(difficulty) for difficulty in difficulties])
    addresses = [litecoind.create_address(script_type) for script_type in ("bech32", "legacy", "p2sh")]
    miners = [connect_miner(pool, user, listener_index=index % 3) for index, user in enumerate([*addresses, "rig"])]
    for share_counts in (40, 40, 10, 9), (30, 20, 10, 5):
        for miner, share_count in zip(miners, share_counts):
            miner.wait_for_tip(litecoind.tip)
            for _ in range(share_count):
                miner.mine_share()
        miners[0].wait_for_tip(litecoind.generate_blocks()[0])
        block_id = miners[0].mine_block().block_id
        pool.wait_for_block(block_id)
    miners[0].mine_share()
    pool.kill()

    honest = export_audit(pool, "--block", block_id)
    result, block = run_audit(assay, honest), litecoind.get_block(litecoind.height)
    members = get_members(result)
    assert result["ok"] and (result["mode"], result["fee_percent"], result["window"]) == ("pplns", 1.5, 2)
    assert honest[0]["first_slice_fraction"] < 1 and any(member["owed_before"] for member in members.values())
    assert members.keys() == {*addresses, pool.address} and result["block"]["hash"] == block_id
    for address, member in members.items():
        assert member["proven_work"] == pytest.approx(member["credited_work"], rel=1e-9)
        assert not member["margin_percent"]
        fee = result["block"]["fee"] if address == pool.address else 0
        assert member["paid"] + fee == block.get_amount_paid(litecoind.scripts[address])
    assert run_audit(assay, export_audit(pool))["block"] is None
    text = assay.run("audit", "-", input=pool.run("report", "audit", "--block", block_id).stdout).stdout
    assert all(address in text for address in addresses) and "The audit passed" in text

    def assert_fails(alter, expected_failure):
        lines = copy.deepcopy(honest)
        alter(lines)
        failures = run_audit(assay, lines, expected_status=1)["failures"]
        assert any(expected_failure in failure for failure in failures), failures

    def get_share(lines):
        return select_lines(lines, "share", address=addresses[1])[-1]

    def get_member(lines, index):
        return select_lines(lines, "member", address=addresses[index])[0]

    def swap_labels(lines):
        first, second = get_member(lines, 0), get_member(lines, 1)
        first["address"], second["address"] = second["address"], first["address"]

    def move_earnings(lines):
        get_member(lines, 0)["earned"] -= 5
        get_member(lines, 2)["earned"] += 5

    def shift_commitment(lines):
        select_lines(lines, "job")[0]["extranonce_size"] -= 1

    assert_fails(lambda lines: get_share(lines).update(address=addresses[0]), "does not commit")
    assert_fails(lambda lines: get_share(lines).update(difficulty=difficulties[0]), "does not commit")
    assert_fails(lambda lines: get_share(lines).update(number=10**6), "outside the window")
    assert_fails(lambda lines: lines.insert(lines.index(get_share(lines)), get_share(lines)), "repeats")
    assert_fails(lambda lines: (lines.remove(get_share(lines)), recount_shares(lines)), "its shares prove")
    assert_fails(lambda lines: transfer_credit(lines, *addresses[:2], 1e-8), "its shares prove")
    assert_fails(lambda lines: lines.remove(get_member(lines, 1)), "its shares prove")
    assert_fails(lambda lines: lines.pop(), "truncated")
    assert_fails(lambda lines: lines[0].update(fee_percent=1), "earns")
    assert_fails(lambda lines: lines[0].update(window=3), "window size")
    assert_fails(lambda lines: lines[0].update(mode="solo"), "mode")
    assert_fails(lambda lines: lines[1].update(coinbase=lines[1]["coinbase"][:-2] + "01"), "merkle root")
    assert_fails(lambda lines: lines[1].update(hash="00" * 32), "hash")
    assert_fails(lambda lines: lines[1].update(height=7), "height")
    assert_fails(lambda lines: lines[1].update(output_bytes=5000), "output")
    assert_fails(lambda lines: get_member(lines, 0).update(balance=1), "balances")
    assert_fails(swap_labels, "does not encode")
    assert_fails(move_earnings, "earns")
    assert_fails(shift_commitment, "share commitment")
    for text in "", "header,difficulty\n":
        assay.run("audit", "-", input=text, expected_status=2)
    assert "no block" in pool.run("report", "audit", "--block", "00" * 32, expected_status=2).stderr


def test_share_with_a_true_commitment_and_no_work_fails(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, stratum=[make_listener(2.0**-24)])
    miner = connect_miner(pool, mock_node.create_address())
    miner.mine_share()
    lines = export_audit(pool)
    assert run_audit(assay, lines)["shares"] == 1
    forged = miner.find_candidate(lambda share: not share.is_share)
    [share] = select_lines(lines, "share")
    share.update(header=forged.header.hex(), extranonce=share["extranonce"][:-16] + forged.extranonce2.hex())
    assert "does not meet its difficulty" in run_audit(assay, lines, expected_status=1)["failures"][0]


def test_merge_mined_share_passes_only_with_its_auxiliary_commitment(assay, mock_node, connect_miner, cleanup):
    aux_node = MockAuxNode(1, chain.sha256d)
    cleanup.callback(aux_node.close)
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("namecoin", aux_node)])
    miner = connect_miner(pool, mock_node.create_address())
    miner.wait_for_job(has_aux_commitment)
    assert miner.submit(miner.find_candidate(lambda share: share.hash_value >= 2**255)) is None
    lines = export_audit(pool)
    assert run_audit(assay, lines)["shares"] == 1
    [share] = select_lines(lines, "share")
    share["aux_commitment"] = "00" + share["aux_commitment"][2:]
    assert "AuxPoW" in run_audit(assay, lines, expected_status=1)["failures"][0]


def test_dynamo_share_is_hashed_with_the_program_of_its_job(assay, start_mock_node):
    def compute_pow_hash(header):
        return chain.sha256d(hashlib.sha256(header[:4] + header[4:36][::-1] + header[36:]).digest())[::-1]

    node = start_mock_node(coin="dynamo", algorithm="dynamo", pow_hash=compute_pow_hash, id_hash=compute_pow_hash)
    node.rpc_gethashfunction = lambda: [{"start_time": 1, "program": "SHA2\nSHA2\n"}]
    pool = assay.start_pool(node, stratum=[make_listener(4)])
    rig = assay.start_rig("dynamo", "rig", pool.stratum_url)
    pool.wait_for_accepted_shares(2)
    rig.stop()
    lines = export_audit(pool)
    assert run_audit(assay, lines)["shares"] >= 2
    select_lines(lines, "job")[0]["program"] = "SHA2\n"
    assert "does not meet" in run_audit(assay, lines, expected_status=1)["failures"][0]


def test_solo_block_passes_unless_its_fee_is_hidden(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS)
    pool, finder = assay.start_pool(node, payout={"fee_percent": 2}), node.create_address("taproot")
    block_id = connect_miner(pool, finder).mine_block().block_id
    lines = export_audit(pool, "--block", block_id)
    result = run_audit(assay, lines)
    paid = chain.Block(bytes.fromhex(node.submitted_blocks[block_id])).get_amount_paid(node.scripts[finder])
    assert result["mode"] == "solo" and get_members(result)[finder]["paid"] == paid
    lines[0]["fee_percent"], lines[1]["reward"] = 0, paid
    assert "does not require" in run_audit(assay, lines, expected_status=1)["failures"][0]


def test_expired_shares_leave_an_estimate_that_exposes_inflation(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, payout={"mode": "pplns"}, ledger={"keep_days": 0})
    share_counts = {mock_node.create_address(): share_count for share_count in (8000, 5000, 30)}
    for address, share_count in share_counts.items():
        miner = connect_miner(pool, address)
        shares = itertools.islice(miner.generate_candidates(), share_count)
        while request_ids := [miner.send_share(share) for share in itertools.islice(shares, 500)]:
            assert all(miner.wait_for_reply(request_id)["result"] for request_id in request_ids)
    pool.stop()
    pool.start().stop()
    assert pool.get_report("shares") == []

    lines, (large, medium, small) = export_audit(pool), share_counts
    members = get_members(run_audit(assay, lines))
    assert members[small]["shares"] == 30 and not members[small]["margin_percent"]
    assert members[large]["shares"] < 8000 and 0 < members[large]["margin_percent"] < 10.5
    for address, share_count in share_counts.items():
        assert members[address]["proven_work"] == pytest.approx(share_count * 1e-10, rel=0.2)

    inflated = copy.deepcopy(lines)
    transfer_credit(inflated, large, medium, 3000e-10)
    members = get_members(run_audit(assay, inflated, expected_status=1))
    assert (members[large]["result"], members[medium]["result"]) == ("undercredited", "overcredited")
    select_lines(lines, "payee", address=large)[0]["threshold"] *= 64
    assert get_members(run_audit(assay, lines, expected_status=1))[large]["result"] == "unproven"


def test_work_and_blocks_of_an_earlier_release_are_not_passed(assay, mock_node):
    pool = assay.create_pool(mock_node, coin="litecoin")
    shutil.copytree(ROOT / "tests/system/ledgers/version-1", pool.data_directory)
    result = run_audit(assay, export_audit(pool), expected_status=1)
    assert result["work_without_evidence"] == pytest.approx(result["window_work"], rel=1e-9)
    assert {member["result"] for member in result["members"]} == {"unproven"}
    assert "earlier release" in result["failures"][0]
    block_id = pool.get_report("blocks")[0]["hash"]
    assert "no evidence" in pool.run("report", "audit", "--block", block_id, expected_status=2).stderr


def test_moves_and_redirected_plain_work_are_listed(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, payout={"mode": "pplns", "window": 100})
    old, new, former_default = node.create_address(), node.create_address("legacy"), pool.address
    for user in old, old.upper(), "rig":
        connect_miner(pool, user).mine_share()
    pool.run("admin", "move", old, new)
    connect_miner(pool, old).mine_share()
    pool.stop()
    pool.settings["payout"]["address"] = node.create_address()
    block_id = connect_miner(pool.start(), "rig").mine_block().block_id
    lines = export_audit(pool, "--block", block_id)
    result = run_audit(assay, lines)
    assert {member["address"].lower(): member["shares"] for member in result["members"]} == \
        {new.lower(): 2, old: 1, pool.address: 1}
    move_note, plain_note = result["notes"]
    assert old in move_note.lower() and new in move_note and former_default in plain_note
    run_audit(assay, export_audit(pool))
    run_audit(assay, [line for line in lines if line["type"] != "move"], expected_status=1)
