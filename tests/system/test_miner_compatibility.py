"""Miner compatibility: each client's message order, request ids and limits, from its source code or recorded traffic.

The pool uses its default difficulties, which a test cannot meet unless the client suggests a lower one. A block is
accepted at any difficulty."""

import json

import pytest

from harness.assay import make_listener
from harness.miner import ErrorCode, encode_request, get_error_code, start_cpuminer
from harness.mock_node import EASY_NBITS
from harness.process import require_env_path

BIP320_VERSION_MASK = 0x1FFFE000
VERSION_ROLLING_PARAMS = [["version-rolling"], {"version-rolling.mask": "ffffffff"}]


def encode_reordered_request(request_id, method, params):
    """Encode with "params" first, an order of keys that Miner.send does not exercise."""
    return json.dumps({"params": params, "id": request_id, "method": method}).encode() + b"\n"


def apply_subscription(miner, reply):
    subscriptions, extranonce1, miner.extranonce2_size = reply["result"]
    miner.extranonce1 = bytes.fromhex(extranonce1)
    assert "mining.notify" in dict(subscriptions) and len(miner.extranonce1) == 4


def list_methods_and_ids(miner):
    return [message.get("method", message["id"]) for message in miner.messages]


def get_coinbase_size(job):
    return len(job.coinb1 + job.extranonce1 + job.coinb2) + job.extranonce2_size


@pytest.fixture
def node(start_mock_node):
    return start_mock_node(transaction_count=2500)


@pytest.fixture
def pool(assay, node):
    return assay.start_pool(node, stratum=[make_listener({})])


@pytest.fixture
def easy_target_pool(assay, start_mock_node):
    return assay.start_pool(start_mock_node(nbits=EASY_NBITS), stratum=[make_listener({})])


def test_default_job_fits_all_firmware_limits(pool, node, connect_miner):
    miner = connect_miner(pool, node.create_address() + ".rig")
    job = miner.job
    assert list_methods_and_ids(miner) == [1, 2, "mining.set_difficulty", "mining.notify"]
    assert job.extranonce2_size == 8  # 2, 4 or 8 for NerdMiner; 3 to 8 for Avalon; 7 or more for Braiins Hashpower
    assert get_coinbase_size(job) <= 255 and len(job.merkle_branch) == 12
    assert len(job.id) <= 8 and job.clean_jobs is True
    assert len(json.dumps(miner.messages[-1])) < 4096
    assert isinstance(job.difficulty, int) and job.difficulty > 42 and job.version & BIP320_VERSION_MASK == 0


def test_bitaxe_pipelined_handshake_and_late_suggestion_are_handled(pool, connect_miner):
    miner = connect_miner(pool)
    miner.send_raw(
        encode_reordered_request(1, "mining.configure", VERSION_ROLLING_PARAMS) +
        encode_reordered_request(2, "mining.subscribe", ["bitaxe/BM1370/v2.5.0"]) +
        encode_reordered_request(3, "mining.authorize", [pool.address + ".axe", "x"]))
    first = miner.wait_for_job()
    assert list_methods_and_ids(miner) == [1, 2, 3, "mining.set_difficulty", "mining.notify"]
    assert miner.replies[1]["result"] == {"version-rolling": True, "version-rolling.mask": "1fffe000"}
    miner.send_raw(
        encode_reordered_request(4, "mining.suggest_difficulty", [1000.5]) +
        encode_reordered_request(5, "mining.extranonce.subscribe", []))
    second = miner.wait_for_job(lambda job: job.difficulty == 1000)
    assert second.id != first.id and second.clean_jobs is False  # Bitaxe ignores a repeated job id
    assert miner.wait_for_reply(5)["result"] is True
    miner.send_raw(encode_reordered_request(6, "mining.suggest_difficulty", [0.5]))
    miner.wait_for_job(lambda job: job.difficulty == 1)


def test_nerdminer_difficulty_and_unpadded_nonce_are_accepted(pool, connect_miner):
    miner = connect_miner(pool)
    miner.send("mining.subscribe", "NerdMinerV2/V1.7.0")
    apply_subscription(miner, miner.receive())
    miner.authorize(pool.address)
    miner.wait_for_job()
    miner.send("mining.suggest_difficulty", 0.00015)
    miner.wait_for_job(lambda job: job.difficulty == 0.00015)
    assert miner.call("mining.suggest_difficulty", 0.00015)["result"] is True
    miner.call("mining.ping")
    assert len(miner.jobs) == 2

    miner.send("mining.suggest_difficulty", 0.000004)
    miner.wait_for_job(lambda job: job.difficulty == 0.000004)
    share = miner.find_share()
    reply = miner.call("mining.submit", *share.get_params(miner.user)[:4], f"{share.nonce:x}")
    assert (reply["result"], reply["error"]) == (True, None)


@pytest.mark.parametrize("agent", ["cgminer/4.11.1", "cgminer/4.11.1 avalon", "whatsminer/v1.0", "Antminer S19/2021",
                                   "Antminer S21/2024", "bosminer-plus-tuner 0.9.3"])
def test_asic_sequential_handshake_and_version_rolling_produce_block(easy_target_pool, connect_miner, agent):
    miner = connect_miner(easy_target_pool)
    miner.send_raw(encode_reordered_request(0, "mining.configure", VERSION_ROLLING_PARAMS))
    miner.version_mask = int(miner.receive()["result"]["version-rolling.mask"], 16)
    miner.send_raw(encode_reordered_request(1, "mining.subscribe", [agent, "0badcafe"]))
    apply_subscription(miner, miner.receive())
    miner.user = (easy_target_pool.address + "." + "w" * 63)[:63]
    miner.send_raw(encode_reordered_request(2, "mining.authorize", [miner.user, "x"]))
    assert miner.receive() == {"id": 2, "result": True, "error": None}
    miner.wait_for_job()
    miner.replies.clear()
    assert miner.version_mask == BIP320_VERSION_MASK
    easy_target_pool.wait_for_block(miner.mine_block(version_bits=0x1F00E000).block_id)


def test_cgminer_receives_one_difficulty_per_job(pool, connect_miner):
    miner = connect_miner(pool)
    miner.send_raw(
        encode_reordered_request(0, "mining.subscribe", []) +
        encode_reordered_request(1, "mining.suggest_difficulty", [64]) +
        encode_reordered_request(2, "mining.authorize", ["rig", "d=128"]) +
        encode_reordered_request(3, "mining.suggest_difficulty", [256]) +
        encode_reordered_request(4, "mining.suggest_difficulty", [512]))
    miner.wait_for_job(lambda job: job.difficulty == 512)
    notifications = [method for method in list_methods_and_ids(miner) if isinstance(method, str)]
    assert notifications == ["mining.set_difficulty", "mining.notify"] * len(miner.jobs)


def test_bmminer_multi_version_and_full_version_field_produce_block(easy_target_pool, connect_miner):
    miner = connect_miner(easy_target_pool)
    miner.subscribe("bmminer/2.0.0")
    miner.authorize("s9")
    assert miner.call("mining.multi_version", 4)["error"] is None
    miner.wait_for_job()
    easy_target_pool.wait_for_block(miner.mine_block(version_bits=0x20C00000).block_id)


@pytest.mark.parametrize("agent, ids", [("cpuminer/2.5.1", [4] * 4), ("cpuminer-opt-26.1", [4] * 4),
                                        ("ccminer/2.3.1", [10, 11, 12, 13]), ("sgminer/5.6.1", [3, 4, 5, 6])])
def test_software_miner_receives_one_reply_per_share_in_order(pool, connect_miner, agent, ids):
    miner = connect_miner(pool)
    miner.subscribe(agent)
    miner.authorize("rig")
    assert miner.call("mining.extranonce.subscribe")["result"] is True
    miner.send_raw(encode_reordered_request(1, "mining.suggest_difficulty", ["0.000004"]))
    miner.wait_for_job(lambda job: job.difficulty == 0.000004)
    valid = miner.find_share().get_params("rig")
    low_difficulty = miner.find_candidate(lambda share: not share.is_share).get_params("rig")
    shares = [valid, ["rig", "unknown-job", *valid[2:]], low_difficulty, valid]
    miner.send_raw(b"".join(
        encode_reordered_request(request_id, "mining.submit", share) for request_id, share in zip(ids, shares)))
    replies = [miner.receive() for _ in shares]
    expected_codes = [None, ErrorCode.STALE, ErrorCode.LOW_DIFFICULTY, ErrorCode.DUPLICATE]
    assert [(reply["id"], get_error_code(reply)) for reply in replies] == list(zip(ids, expected_codes))
    assert all(reply["result"] is False and isinstance(reply["error"][1], str) for reply in replies[1:])


def test_nicehash_receives_its_minimum_difficulty(pool, connect_miner):
    miner = connect_miner(pool)
    miner.subscribe("NiceHash/1.0.0")
    miner.authorize(pool.address)
    job = miner.wait_for_job()
    assert job.difficulty == 524288 and get_coinbase_size(job) <= 500 and len(job.coinb1) < 100


def test_client_without_user_agent_receives_password_difficulty(pool, connect_miner):
    miner = connect_miner(pool)
    apply_subscription(miner, miner.call("mining.subscribe"))
    miner.authorize(pool.address + ".rental", "x,d=76000")
    assert miner.wait_for_job().difficulty == 76000


def test_coinbase_over_firmware_limit_is_logged(assay, start_mock_node, connect_miner):
    payee = {"script": "6a4c50" + "00" * 80, "amount": 1}
    compute_x11 = assay.make_pow_hash("x11")
    node = start_mock_node(coin="dash", algorithm="x11", pow_hash=compute_x11, id_hash=compute_x11, height=1,
                           fields={"masternode": [payee] * 3, "rules": []})
    pool = assay.start_pool(node, payout={"address": node.create_address("legacy")})
    miner = connect_miner(pool)
    miner.subscribe("NerdMinerV2/V1.7.0")
    miner.authorize("nerd")
    pool.wait_for_log(rf"coinbase.* {get_coinbase_size(miner.wait_for_job())} bytes.*NerdMiner.* 255")


@pytest.mark.parametrize("program, algorithm", [("CPUMINER", "sha256d"), ("CPUMINER", "scrypt"),
                                                ("CPUMINER_OPT", "sha256d"), ("CPUMINER_OPT", "scrypt")])
def test_cpuminer_shares_are_accepted_across_vardiff_changes(assay, start_mock_node, processes, program, algorithm):
    path = require_env_path(program)
    coin, start_difficulty = {"sha256d": ("bitcoin", 1e-6), "scrypt": ("litecoin", 1e-4)}[algorithm]
    node = start_mock_node(coin=coin, algorithm=algorithm)
    pool = assay.start_pool(node, stratum=[make_listener({"start": start_difficulty, "share_seconds": 0.05})])
    flags = ["--api-bind=0"] if program == "CPUMINER_OPT" else ["--debug"]
    miner = start_cpuminer(processes, path, algorithm, pool.stratum_url, *flags, user=pool.address)
    miner.wait_for_log("Stratum [Dd]iff", 2)
    pool.wait_for_accepted_shares(pool.get_share_stats()["accepted"] + 20)
    assert pool.get_share_stats()["rejected"] == 0


def test_version_bits_without_configure_are_accepted_once_within_coin_mask(assay, mock_node, connect_miner):
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    share = miner.find_share(version_bits=0x00A46000)
    assert [miner.submit(share), miner.submit(share)] == [None, ErrorCode.DUPLICATE]
    assert miner.submit(miner.find_share(version_bits=0x40000000)) == ErrorCode.OTHER


def test_block_with_space_padded_fields_is_submitted_and_counted_once(assay, start_mock_node, connect_miner):
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS))
    miner = connect_miner(pool, "rig")
    block = miner.find_block()
    user, job_id, extranonce2, ntime, _ = block.get_params("rig")
    reply = miner.call("mining.submit", user, job_id, f"{int(extranonce2, 16):16x}", ntime, f"{block.nonce:8x}")
    assert reply["result"] is True and miner.submit(block) in (ErrorCode.DUPLICATE, ErrorCode.STALE)
    pool.wait_for_block(block.block_id)
    assert pool.get_share_stats()["accepted"] == 1


@pytest.mark.parametrize("raw_name, expected_name",
                         [(b"k\xfcche", "k\u00fcche"), (b"k\xc3\xbcche\xc3", "k\u00fcche\u00c3")],
                         ids=["latin-1", "truncated"])
def test_worker_name_that_is_not_utf8_logs_in_and_mines(assay, mock_node, connect_miner, raw_name, expected_name):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool)
    miner.subscribe()
    miner.send_raw(encode_request(70, "mining.authorize", ["NAME", "x"]).replace(b"NAME", raw_name))
    assert miner.wait_for_reply(70)["result"] is True
    miner.wait_for_job()
    submit_request = encode_request(71, "mining.submit", miner.find_share().get_params("NAME"))
    miner.send_raw(submit_request.replace(b"NAME", raw_name))
    assert miner.wait_for_reply(71)["result"] is True
    assert [(worker["name"], worker["accepted"]) for worker in pool.fetch_api("workers")] == [(expected_name, 1)]


def test_unparsable_request_is_logged_without_its_text(pool, connect_miner):
    miner = connect_miner(pool)
    miner.send_raw(b'{"id":1,"method":"mining.authorize","params":["rig",secretword]}\n')
    assert miner.wait_for_reply(None)["result"] is False
    pool.wait_for_log("refused a request from 127.0.0.1: the message is not a JSON object")
    assert "secretword" not in pool.log
