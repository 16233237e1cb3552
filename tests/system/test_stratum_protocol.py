"""The Stratum V1 server's handling of each message."""

import json

import pytest

from harness.assay import make_listener
from harness.miner import ErrorCode, encode_request, get_error_code
from harness.mock_node import EASY_NBITS

EASY_DIFFICULTY, HARD_DIFFICULTY = 2 ** -30, 2 ** -24  # 4 and 256 hashes per share


@pytest.fixture
def pool(assay, mock_node):
    return assay.start_pool(mock_node, stratum=[make_listener({"start": EASY_DIFFICULTY, "min": 1e-12})])


def change_difficulty(miner, difficulty):
    miner.send("mining.suggest_difficulty", difficulty)
    return miner.wait_for_job(lambda job: job.difficulty == pytest.approx(difficulty))


def test_requests_are_answered_in_order_with_matching_ids(pool, connect_miner):
    miner = connect_miner(pool, "rig")
    requests = [(0, "mining.ping", [], "pong"), ("7", "mining.submit", miner.find_share().get_params("rig"), True),
                ("é\"", "mining.get_transactions", ["1"], []), (-1, "mining.capabilities", [{}], True),
                (2 ** 53, "mining.unknown", [], False), (None, "mining.extranonce.subscribe", None, True),
                (8, "mining.submit", [], False), (9, "mining.authorize", [], False), (10, None, [], False)]
    miner.send_raw("".join(json.dumps({"id": request_id, "method": method, "params": params}) + "\r\n\n"
                           for request_id, method, params, _ in requests).encode())
    replies = [miner.receive() for _ in requests]
    assert [(reply["id"], reply["result"]) for reply in replies] == [(request[0], request[3]) for request in requests]


def test_message_split_into_single_bytes_is_parsed(pool, connect_miner):
    miner, other_miner = connect_miner(pool, "rig"), connect_miner(pool, "other")
    for byte in encode_request(9, "mining.submit", miner.find_share().get_params("rig")):
        miner.send_raw(bytes([byte]))
        other_miner.call("mining.ping")
    assert miner.wait_for_reply(9)["result"] is True


@pytest.mark.parametrize("malformed_line",
                         [b"hello", b"[1]", b'{"id":1,', b'{"a":\xff}', b'{"a":' + b"[" * 5000, b"\0{}"])
def test_malformed_line_gets_error_and_connection_stays_open(pool, connect_miner, malformed_line):
    miner = connect_miner(pool, "rig")
    miner.send_raw(malformed_line + b"\n")
    assert get_error_code(miner.wait_for_reply(None)) == ErrorCode.OTHER
    miner.mine_share()


def test_submit_requires_subscribe_and_authorize_in_either_order(pool, connect_miner):
    miner, share = connect_miner(pool), ["rig", "1", "00" * 8, "0", "0"]
    assert get_error_code(miner.call("mining.submit", *share)) == ErrorCode.NOT_SUBSCRIBED
    assert miner.authorize("rig")["result"] is True and not miner.jobs
    miner.subscribe()
    miner.wait_for_job()
    miner.mine_share()
    unauthorized = connect_miner(pool)
    unauthorized.subscribe()
    assert get_error_code(unauthorized.call("mining.submit", *share)) == ErrorCode.UNAUTHORIZED


def test_share_fields_are_validated_and_deduplicated_as_bytes(pool, connect_miner):
    miner = connect_miner(pool, "rig")
    candidate = miner.find_candidate(lambda share: share.is_share and share.nonce > 9)
    user, job, extranonce2, ntime, nonce = candidate.get_params("rig")
    for invalid in [extranonce2[2:], ntime, nonce], [extranonce2, ntime, nonce + "0"], [extranonce2, ntime, "0x12"], \
            [extranonce2, "", nonce], ["zz" + extranonce2[2:], ntime, nonce], [extranonce2, ntime, nonce, "g"]:
        assert get_error_code(miner.call("mining.submit", user, job, *invalid)) == ErrorCode.OTHER
    assert get_error_code(miner.call("mining.submit", user, job, extranonce2, ntime, nonce)) is None
    reformatted = ntime.upper(), nonce.lstrip("0").upper()
    assert get_error_code(miner.call("mining.submit", user, job, extranonce2, *reformatted)) == ErrorCode.DUPLICATE


def test_ntime_and_version_bits_outside_limits_are_rejected(pool, connect_miner):
    miner = connect_miner(pool, "rig")
    miner.mine_share(ntime=miner.job.ntime + 600)
    assert miner.submit(miner.find_share(ntime=miner.job.ntime + 7300)) == ErrorCode.OTHER
    assert miner.submit(miner.find_share(ntime=miner.job.ntime - 3100)) == ErrorCode.OTHER
    assert miner.submit(miner.find_share(version_bits=0x1000)) == ErrorCode.OTHER
    assert miner.configure(0x00FF_FF00) == 0x00FF_E000
    miner.mine_share(version_bits=0x2000)
    assert miner.submit(miner.find_share(version_bits=0x0100_0000)) == ErrorCode.OTHER
    assert miner.submit(miner.find_share(version_bits=0x8000_0000)) == ErrorCode.OTHER


def test_configure_reports_result_per_extension(pool, connect_miner):
    miner = connect_miner(pool)
    result = miner.call("mining.configure", ["minimum-difficulty", "subscribe-extranonce", "info", "other", 5],
                        {"minimum-difficulty.value": 2048, "info.hw-id": "x"})["result"]
    assert result == {"minimum-difficulty": True, "subscribe-extranonce": True, "info": True, "other": False}
    assert miner.log_in("rig").difficulty == 2048
    assert miner.configure(0xFF) == 0


def test_version_mask_change_is_notified(pool, mock_node, connect_miner):
    miner = connect_miner(pool, "rig")
    assert miner.configure() == 0x1FFF_E000
    mock_node.fields = {"version": 0x2000_4000}
    miner.wait_for_tip(mock_node.generate_blocks()[0])
    assert miner.version_mask == 0x1FFF_A000
    miner.mine_share(version_bits=0x8000)


@pytest.mark.parametrize("method, params, difficulty", [
    ("mining.suggest_difficulty", [1000], 1000), ("mining.suggest_difficulty", 0.25, 0.25),
    ("mining.suggest_difficulty", ["0.500000"], 0.5), ("mining.suggest_difficulty", [1e-20], 1e-12),
    ("mining.suggest_target", ["00000000" + "3fffc" + "0" * 51], 4),
    ("mining.suggest_target", ["0x7FFF8" + "0" * 51], 2)])
def test_suggested_difficulty_is_accepted_in_every_format(pool, connect_miner, method, params, difficulty):
    miner = connect_miner(pool, "rig")
    miner.send_raw(encode_request(9, method, params))
    assert miner.wait_for_job(lambda job: job is not miner.jobs[0]).difficulty == difficulty
    for invalid in 0, -1, "nan", "inf", "", None:
        assert get_error_code(miner.call(method, invalid)) == ErrorCode.OTHER


def test_difficulty_change_keeps_in_progress_shares_valid(pool, connect_miner):
    miner = connect_miner(pool, "rig")
    easy_job, hard_job = miner.job, change_difficulty(miner, HARD_DIFFICULTY)
    target = next(miner.generate_candidates(hard_job)).share_target

    def submit_easy_share(job):
        """Submit a share under `job`'s id that meets EASY_DIFFICULTY but not HARD_DIFFICULTY."""
        job = job._replace(difficulty=EASY_DIFFICULTY)
        return miner.submit(miner.find_candidate(lambda share: share.is_share and share.hash_value > target, job=job))

    assert submit_easy_share(easy_job) is None
    assert submit_easy_share(hard_job) == ErrorCode.LOW_DIFFICULTY
    change_difficulty(miner, EASY_DIFFICULTY)
    assert submit_easy_share(hard_job) is None  # some miners apply a new difficulty to their current job


def test_share_withheld_until_difficulty_drop_earns_minimal_credit(pool, connect_miner):
    miner = connect_miner(pool, "rig")
    hard_job = change_difficulty(miner, 64 * HARD_DIFFICULTY)
    full_share = miner.find_share(job=hard_job)
    withheld_share = miner.find_candidate(lambda share: share.is_share and share.hash_value > full_share.share_target,
                                          job=hard_job._replace(difficulty=HARD_DIFFICULTY))
    change_difficulty(miner, HARD_DIFFICULTY)
    assert [miner.submit(full_share), miner.submit(withheld_share)] == [None, None]
    credits = [float(line.split()[1]) for line in pool.run("report", "shares").stdout.splitlines()]
    assert credits[0] == pytest.approx(64 * HARD_DIFFICULTY) and credits[1] < 2**-32


def test_password_difficulty_cannot_go_below_configured_minimum(pool, connect_miner):
    miner = connect_miner(pool)
    miner.call("mining.configure", ["minimum-difficulty"], {"minimum-difficulty.value": HARD_DIFFICULTY})
    assert miner.log_in("rig", f"d={EASY_DIFFICULTY}").difficulty == pytest.approx(HARD_DIFFICULTY)


def test_resent_job_has_different_coinbase(pool, connect_miner):
    miner = connect_miner(pool, "rig")
    first, second = miner.job, change_difficulty(miner, HARD_DIFFICULTY)
    assert first.prevhash == second.prevhash and first.coinb1 != second.coinb1


def test_variable_difficulty_is_capped_at_network_difficulty(assay, start_mock_node, connect_miner):
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), stratum=[make_listener({}), make_listener(64)])
    assert connect_miner(pool, "rig", "d=1000").job.difficulty == pytest.approx(4.6565e-10, rel=1e-4)
    assert connect_miner(pool, "rig", "d=1000", listener_index=1).job.difficulty == 64


def test_vardiff_raises_and_lowers_difficulty(assay, mock_node, connect_miner):
    listeners = [make_listener({"start": 1e-10}), make_listener({"start": 1e6, "share_seconds": 0.1})]
    pool = assay.start_pool(mock_node, stratum=listeners)
    fast, slow = connect_miner(pool, "fast"), connect_miner(pool, "slow", listener_index=1)
    while fast.job.difficulty == 1e-10:
        fast.mine_share()
    assert fast.job.difficulty > 1e-9 and not fast.job.clean_jobs
    slow.wait_for_job(lambda job: job.difficulty < 1e6)


def test_workers_on_one_connection_are_credited_separately(pool, connect_miner):
    miner = connect_miner(pool, pool.address + ".a")
    names = [f"{pool.address}.{letter}" for letter in "abc"]
    assert all(miner.authorize(name)["result"] for name in names)
    for count, name in enumerate(names, 1):
        assert all(miner.submit(miner.find_share(), name) is None for _ in range(count))
    assert miner.submit(miner.find_share(), "unauthorized") == ErrorCode.UNAUTHORIZED
    assert {worker["name"]: worker["accepted"] for worker in pool.fetch_api("workers")} == dict(zip(names, [1, 2, 3]))


@pytest.mark.parametrize("fault", ["name", "version", "old difficulty"])
def test_block_is_submitted_even_if_share_is_rejected(assay, start_mock_node, connect_miner, fault):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, stratum=[make_listener({"min": 1e-15})])
    miner = connect_miner(pool, "rig")
    block = miner.find_block(version_bits=0x1000 if fault == "version" else None)
    for step in range(20 * (fault == "old difficulty")):
        miner.call("mining.suggest_difficulty", (step + 1) * 1e-12)
    miner.submit(block, "unauthorized" if fault == "name" else None)
    miner.wait_for_tip(block.block_id)


def test_repeated_low_difficulty_shares_log_algorithm_hint(pool, connect_miner):
    miner = connect_miner(pool, "rig", algorithm="scrypt")
    change_difficulty(miner, 1)
    for share, _ in zip(miner.generate_candidates(), range(5)):
        assert miner.submit(share) == ErrorCode.LOW_DIFFICULTY
    pool.wait_for_log("warning: .*shares.*sha256d")
