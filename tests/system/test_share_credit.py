"""Work commits to its payee and difficulty, so no strategy earns more per hash than honest mining.

Each strategy hashes a fixed number of headers for the real daemon, and submits whatever might be credited."""

import itertools
import math
import random
import struct

import pytest

from harness import chain
from harness.assay import make_listener
from harness.aux_node import MockAuxNode
from harness.miner import DIFFICULTY_1_TARGET, ErrorCode

HASHES_PER_DIFFICULTY = 2**256 / DIFFICULTY_1_TARGET
COMMITMENT_SIZE = 8
LISTENER = make_listener({"start": 2**-30, "min": 2**-32, "max": 1, "share_seconds": 60})


def compute_commitment(job, script, difficulty):
    """`job.coinb1` ends with the one-byte extranonce tag, which the commitment does not cover."""
    return chain.sha256d(job.coinb1[:-1] + script + struct.pack("<d", difficulty))[:COMMITMENT_SIZE]


def get_credited_hashes(pool):
    return sum(row["work"] for row in pool.get_report("workers")) * HASHES_PER_DIFFICULTY


def suggest_difficulty(miner, difficulty):
    miner.call("mining.suggest_difficulty", difficulty)
    return miner.wait_for_job(lambda job: job.difficulty == pytest.approx(difficulty))


def generate_hashes(miner, job, count):
    return list(itertools.islice(miner.generate_candidates(job), count))


def test_coinbase_commits_to_payee_and_difficulty(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, payout={"mode": "pplns"}, stratum=[LISTENER])
    for address in mock_node.create_address(), mock_node.create_address("legacy"):
        miner = connect_miner(pool, address)
        for difficulty in 2**-29, 1e-9, 0.5:
            job = suggest_difficulty(miner, difficulty)
            assert job.coinb2[:COMMITMENT_SIZE] == compute_commitment(job, mock_node.scripts[address], difficulty)


def test_difficulty_chosen_after_hashing_earns_nothing(assay, connect_miner, mock_node):
    """The miner predicts its next job exactly but for the difficulty, hashes it, and then asks for the difficulty that
    its best hash meets."""
    pool = assay.start_pool(mock_node, stratum=[LISTENER])
    miner, script = connect_miner(pool, "rig"), mock_node.scripts[pool.address]
    error_codes = []
    for _ in range(16):
        job = miner.job
        predicted = job._replace(coinb1=job.coinb1[:-1] + bytes([job.coinb1[-1] + 1]))
        best = min(generate_hashes(miner, predicted, 4096), key=lambda share: share.hash_value)
        chosen = suggest_difficulty(miner, 0.99 * DIFFICULTY_1_TARGET / best.hash_value)
        assert chosen.coinb1 == predicted.coinb1 and chosen.coinb2.endswith(predicted.coinb2[COMMITMENT_SIZE:])
        assert chosen.coinb2[:COMMITMENT_SIZE] != compute_commitment(job, script, job.difficulty)
        error_codes.append(miner.submit(best._replace(job=chosen)))
    # The pool hashes another coinbase, which meets the chosen difficulty only by chance: about once in 4,096 shares.
    assert error_codes.count(ErrorCode.LOW_DIFFICULTY) >= 15


@pytest.mark.parametrize("seed", range(3))
def test_random_strategy_earns_exactly_the_honest_credit(assay, connect_miner, start_mock_node, cleanup, seed):
    """The miner changes its difficulty at random, reconnects, withholds its hashes, and submits each twice, whether
    or not it is a share, with an auxiliary chain whose target half of all hashes meet."""
    rng, node = random.Random(seed), start_mock_node()
    aux_node = MockAuxNode(chain_id=98, parent_hash=node.pow_hash)
    cleanup.callback(aux_node.close)
    aux_node.rpc_submitblock = lambda *_: "high-hash"  # its tip stays
    aux_chain = {"name": "aux", "node": aux_node.settings, "address": aux_node.create_address()}
    pool = assay.start_pool(node, stratum=[make_listener(2**-28), LISTENER], auxiliary=[aux_chain])
    honest_credit, hash_count, variance = 0, 0, 0
    for connection_index in range(4):
        miner = connect_miner(pool, "rig", listener_index=connection_index % 2)
        miner.wait_for_job(lambda job: b"\xfa\xbemm" in job.coinb2)
        withheld = []
        for _ in range(3):
            miner.call("mining.suggest_difficulty", 2**-rng.uniform(28, 32))
            miner.call("mining.ping")
            withheld += generate_hashes(miner, miner.job, 40)
        for share in withheld:
            hashes_per_share = share.job.difficulty * HASHES_PER_DIFFICULTY
            hash_count, variance = hash_count + 1, variance + hashes_per_share
            honest_credit += hashes_per_share * share.is_share
            if share.hash_value < 2**255 or share.is_share:
                for _ in range(2):
                    miner.submit(share)
    assert get_credited_hashes(pool) == pytest.approx(honest_credit, abs=1e-3)
    assert abs(honest_credit - hash_count) < 5 * math.sqrt(variance)
