"""Departed members, spellings of an address, plain names, and changes in the window's size."""

import collections
import contextlib
import sqlite3

import pytest

from harness import chain
from harness.assay import ACCEPT_ALL_DIFFICULTY
from harness.miner import encode_request
from harness.mock_node import EASY_NBITS, HARD_NBITS, SUBSIDY
from harness.mock_server import RpcResult

HARDER_NBITS, EASIER_NBITS = 0x17011D02, 0x18023A04  # 2 and 1/256 times the difficulty of HARD_NBITS
BATCH_SIZE = 500  # shares that a miner sends before it reads the replies


@pytest.fixture
def node(start_mock_node):
    """A mock node whose blocks are worth SUBSIDY."""
    return start_mock_node(transaction_count=0)


def make_pplns_settings(node, window_share_count, **settings):
    """Return the "payout" setting for a window of `window_share_count` shares at the node's current difficulty."""
    network_difficulty = chain.decode_target(0x1D00FFFF) / chain.decode_target(node.nbits)
    return {"mode": "pplns", "window": window_share_count * ACCEPT_ALL_DIFFICULTY / network_difficulty, **settings}


def submit_shares(miner, share_count):
    """Pipeline shares without hashing them: every hash meets the share target, and none is a block."""
    params = next(miner.generate_candidates()).get_params(miner.user)
    request = encode_request(0, "mining.submit", [*params[:-1], "%08x"])
    for start in range(0, share_count, BATCH_SIZE):
        nonces = range(start, min(start + BATCH_SIZE, share_count))
        miner.send_raw(b"".join(request % nonce for nonce in nonces))
        for _ in nonces:
            while b'"method"' in (line := miner.reader.readline()):
                continue
            assert b"true" in line, line


def get_next_outputs(node, miner):
    """Return (script, amount) for each paying output of the job for a new tip."""
    miner.wait_for_tip(node.generate_blocks()[0])
    return sorted((output.script, output.amount) for output in miner.get_coinbase().outputs if output.amount)


def get_expected_outputs(node, amounts):
    return sorted((node.scripts[address], amount) for address, amount in amounts.items())


def test_departed_member_is_paid_in_full_within_the_bound(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS, transaction_count=0)
    pool = assay.start_pool(node, payout=make_pplns_settings(node, 610, coinbase_bytes=255))
    addresses = [node.create_address() for _ in range(5)]
    miners = [connect_miner(pool, address) for address in addresses]
    departed, amounts = addresses[-1], []
    for block_index in range(12):
        for miner, share_count in zip(miners[:4] if block_index else miners, [100, 80, 60, 50, 15]):
            miner.wait_for_tip(node.tip)
            for _ in range(share_count):
                miner.mine_share()
        miners[0].wait_for_tip(node.generate_blocks()[0])
        pool.wait_for_block(miners[0].mine_block().block_id)
        amounts.append(node.submissions[-1].block.get_amount_paid(node.scripts[departed]))
        if block_index == 0:
            credits = {row["address"]: row["owed"] for row in pool.get_report("payouts") if row["owed"] > 0}

    assert amounts[0] == 0 and credits[departed] == pytest.approx(SUBSIDY * 15 / 305, abs=1)
    assert max(amounts[1:1 + len(credits)]) >= credits[departed]
    payments = [row for row in pool.get_report("payments") if row["address"] == departed]
    assert sum(amounts) == sum(row["amount"] + row["carried"] for row in payments)
    assert [row["owed"] for row in pool.get_report("payouts") if row["address"] == departed] == [0]


def test_rejected_block_loses_its_balances_without_new_tip(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS, transaction_count=0, fields={"coinbasevalue": 10_000})
    pool, small_member = assay.start_pool(node, payout=make_pplns_settings(node, 1000)), node.create_address()
    miner = connect_miner(pool, node.create_address())
    for share_miner in [miner] * 32 + [connect_miner(pool, small_member)]:
        share_miner.mine_share()

    def pays_small_member(job):
        """Its 300 satoshis are dust, so only a balance gives it an output."""
        return any(output.script == node.scripts[small_member] for output in miner.get_coinbase(job).outputs)

    assert not pays_small_member(miner.wait_for_tip(node.generate_blocks()[0]))
    node.inject_fault(RpcResult("time-too-new"), "submitblock")  # the block stays pending
    share = miner.find_block()
    miner.submit(share)
    miner.socket.settimeout(15)  # half of the 30 s after which a new template renews any job
    miner.wait_for_job(pays_small_member)
    node.inject_fault(RpcResult("bad-txnmrklroot"), "submitblock")
    pool.wait_for_block(share.block_id, "rejected")
    assert miner.wait_for_job(lambda job: not pays_small_member(job)).prevhash == share.job.prevhash


def test_two_spellings_are_one_member(assay, node, connect_miner):
    pool = assay.start_pool(node, payout=make_pplns_settings(node, 1000))
    bech32, legacy = node.create_address(), node.create_address("legacy")
    cashaddr = "bchreg:" + "q" * 42
    node.scripts |= {bech32.upper(): node.scripts[bech32], cashaddr: node.scripts[legacy]}
    for address, share_count in {bech32: 1, bech32.upper(): 2, legacy: 3, cashaddr: 4}.items():
        submit_shares(connect_miner(pool, f"{address}.rig"), share_count)
    for _ in range(2):
        assert get_next_outputs(node, connect_miner(pool, bech32)) == \
            get_expected_outputs(node, {bech32: SUBSIDY * 3 // 10, legacy: SUBSIDY * 7 // 10})
        assert [(node.scripts[row["address"]], round(row["window_percent"])) for row in pool.get_report("payouts")] == \
            [(node.scripts[legacy], 70), (node.scripts[bech32], 30)]
        pool.stop()
        pool.start()


@pytest.mark.parametrize("end_process", ["stop", "kill"])
def test_plain_work_follows_payout_address(assay, node, connect_miner, end_process):
    pool = assay.start_pool(node, payout=make_pplns_settings(node, 1000))
    old_address, new_address, member = pool.address, node.create_address(), node.create_address()
    for user, share_count in {"rig1": 60, member: 30, old_address: 10}.items():
        submit_shares(connect_miner(pool, user), share_count)

    def assert_percentages(percentages):
        assert get_next_outputs(node, connect_miner(pool, member)) == \
            get_expected_outputs(node, {address: SUBSIDY * percent // 100 for address, percent in percentages.items()})
        assert {row["address"]: round(row["window_percent"]) for row in pool.get_report("payouts")} == percentages

    assert_percentages({old_address: 70, member: 30})
    getattr(pool, end_process)()
    pool.settings["payout"]["address"] = new_address
    pool.start()
    assert_percentages({new_address: 60, old_address: 10, member: 30})
    assert collections.Counter(row["payee"] for row in pool.get_report("shares")) == {"default": 60, "address": 40}


def test_plain_balance_follows_payout_address(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS, transaction_count=0, fields={"coinbasevalue": 10_000})
    pool = assay.start_pool(node, payout=make_pplns_settings(node, 1000))
    old_address, new_address, member = pool.address, node.create_address(), node.create_address()
    for user, share_count in {"rig1": 3, old_address: 1, member: 96}.items():
        miner = connect_miner(pool, user)
        for _ in range(share_count):
            miner.mine_share()
    miner.wait_for_tip(node.generate_blocks()[0])
    pool.wait_for_block(miner.mine_block().block_id)
    assert {row["address"]: row["owed"] for row in pool.get_report("payouts")} == {old_address: 400, member: -400}

    pool.stop()
    pool.settings["payout"]["address"] = new_address
    node.fields["coinbasevalue"] = 101_000  # the window has 101 shares, with the block
    pool.start()
    assert {row["address"]: row["owed"] for row in pool.get_report("payouts")} == \
        {new_address: 300, old_address: 100, member: -400}
    assert get_next_outputs(node, connect_miner(pool, member)) == \
        get_expected_outputs(node, {new_address: 3000 + 300, old_address: 1000 + 100, member: 97_000 - 400})


@pytest.mark.parametrize("cause", ["difficulty", "setting"])
def test_temporary_drop_in_window_size_deletes_no_work(assay, node, connect_miner, cause):
    pool = assay.start_pool(node, payout=make_pplns_settings(node, 200_000))
    first, second, window = node.create_address(), node.create_address(), pool.settings["payout"]["window"]
    submit_shares(connect_miner(pool, first), 100_000)

    def restart_pool(nbits, window):
        pool.stop()
        node.nbits, pool.settings["payout"]["window"] = nbits, window
        pool.start()

    restart_pool(*((EASIER_NBITS, window) if cause == "difficulty" else (HARD_NBITS, window / 100)))
    miner = connect_miner(pool, second)
    submit_shares(miner, 5000)
    assert get_next_outputs(node, miner) == get_expected_outputs(node, {second: SUBSIDY})
    restart_pool(HARD_NBITS, window)
    assert get_next_outputs(node, connect_miner(pool, second)) == \
        get_expected_outputs(node, {first: 297_619_048, second: 14_880_952})


def test_window_of_200_members_grows_after_difficulty_rise(assay, node, connect_miner):
    slices_per_group, share_units = 600, int(ACCEPT_ALL_DIFFICULTY * 2**64).to_bytes(16, "little")
    pool = assay.start_pool(node, payout=make_pplns_settings(node, 200 * slices_per_group))
    groups = [[node.create_address() for _ in range(200)] for _ in range(2)]
    pool.wait_for_work()
    pool.stop()
    # The rows are inserted, because 240,000 strictly interleaved shares take too long to submit.
    with contextlib.closing(sqlite3.connect(pool.data_directory / "ledger.db")) as database, database:
        database.executemany("INSERT INTO slice (number, address, script, units) VALUES (?, ?, ?, ?)",
                             ((index + 1, address, node.scripts[address], share_units)
                              for index in range(2 * slices_per_group)
                              for address in groups[index // slices_per_group]))
    miner = connect_miner(pool.start(), groups[1][0])
    submit_shares(miner, 1)  # opens a slice, which is when old ones are evicted
    node.nbits = HARDER_NBITS
    miner.wait_for_tip(node.generate_blocks()[0])
    window = pool.fetch_api("window?limit=400")
    first_group_work = sum(row["work"] for row in window["payments"] if row["address"] in groups[0])
    assert first_group_work / window["work"] == pytest.approx(0.5, abs=1e-4)
