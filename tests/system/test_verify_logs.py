"""`assay verify` on a miner's Stratum log and on ckpool's share log."""

import itertools
import json
import struct

from harness import chain
from harness.assay import make_listener, parse_json_lines
from harness.ckpool import Ckpool, PeerPoolNode
from harness.miner import Miner

DIFFICULTY = 2.0**-20  # one share in 4,096 hashes


def run_verify(assay, lines, *options, expected_status=1):
    result = assay.run("verify", "-a", "sha256d", "--json", *options, input="\n".join(lines),
                       expected_status=expected_status)
    return parse_json_lines(result.stdout), result.stderr


def format_submit(params):
    return "[12:00:01] > " + json.dumps({"id": 4, "method": "mining.submit", "params": params})


def find_faulty_share(miner, alter_header, **options):
    """Return an invalid share of a miner that hashes `alter_header(header)`, and that no other cause fits as well."""
    def is_submitted(share):
        return not share.is_share and \
            chain.hash_to_int(chain.sha256d(alter_header(share.header))) <= share.share_target // 32
    return miner.find_candidate(is_submitted, **options)


def test_each_invalid_share_of_a_log_has_its_cause(assay, mock_node, connect_miner):
    miner = connect_miner(assay.start_pool(mock_node, stratum=[make_listener(DIFFICULTY)]))
    miner.configure(0x00FFE000)
    miner.log_in("rig")
    valid = miner.find_share(version_bits=0x2000).get_params("rig")
    cases = [
        (valid, "duplicate"),
        (find_faulty_share(miner, lambda header: header[:76] + header[:75:-1]), "byte order: the nonce is reversed"),
        (find_faulty_share(miner, lambda header: struct.pack("<I", miner.job.version) + header[4:],
                           version_bits=0x4000), "version mask: the miner hashed the job's version"),
        (valid[:5] + ["10000000"], "outside the mask 00ffe000"),
        (["rig", "nosuchjob", *valid[2:]], "unknown job"),
        ([*valid[:2], "00", *valid[3:]], "extranonce2 has 1 bytes"),
        ([*valid[:4], "xyz"], "malformed")]
    start = ["cpuminer 2.5.1", *(f"\x1b[0m[12:00:00] < {json.dumps(message)}" for message in miner.messages)]
    submits = [format_submit(share if isinstance(share, list) else share.get_params("rig")) for share, _ in cases]

    rows, log = run_verify(assay, [*start, format_submit(valid), *submits, format_submit(valid)[:-9]], "--quiet")
    assert [row["line"] for row in rows] == list(range(len(start) + 2, len(start) + 2 + len(cases)))
    for row, (_, expected_reason) in zip(rows, cases):
        assert expected_reason in row["reason"] and not row["valid"]
    assert "8 shares: 1 valid, 6 invalid, 1 duplicate; 1 line could not be read" in log
    assert run_verify(assay, [*start, format_submit(valid)], expected_status=0)[0][0]["valid"]
    assert run_verify(assay, [format_submit(valid)])[0][0]["unproven"]
    run_verify(assay, start, expected_status=2)
    harder = json.dumps({"method": "mining.set_difficulty", "params": [256 * DIFFICULTY]})
    easy_share = miner.find_candidate(lambda share: share.is_share and share.hash_value > share.share_target // 128)
    rows, _ = run_verify(assay, [*(harder if '"method": "mining.set_diff' in line else line for line in start),
                                 format_submit(easy_share.get_params("rig"))])
    assert "difficulty multiplier" in rows[0]["reason"]

    mock_node.generate_blocks()
    miner.wait_for_tip(mock_node.tip)
    assert "stale" in run_verify(assay, [*map(json.dumps, miner.messages), format_submit(valid)])[0][0]["reason"]


def test_share_of_another_algorithm_is_named(assay, start_mock_node, connect_miner):
    pool = assay.start_pool(start_mock_node(coin="litecoin", algorithm="scrypt"), stratum=[make_listener(2.0**-4)])
    miner = connect_miner(pool, "rig", pow_hash=chain.sha256d)
    share = miner.find_candidate(lambda share: share.hash_value <= share.share_target // 32)
    text = "\n".join([*map(json.dumps, miner.messages), format_submit(share.get_params("rig"))])
    output = assay.run("verify", "-a", "scrypt", input=text, expected_status=None).stdout
    is_valid_by_chance = chain.hash_to_int(chain.scrypt(share.header)) <= share.share_target
    assert (" valid " if is_valid_by_chance else "wrong algorithm: it is a valid sha256d share") in output


def test_ckpool_record_is_valid_only_with_its_job(assay, mock_node, connect_miner):
    miner = connect_miner(assay.start_pool(mock_node, stratum=[make_listener(DIFFICULTY)]), "rig")
    notify = next(message for message in reversed(miner.messages) if message.get("method") == "mining.notify")
    keys = "prevhash", "coinbase1", "coinbase2", "merklehash", "version", "bits", "ntime"
    workinfo = {"workinfoid": 7, **dict(zip(keys, notify["params"][1:]))}
    share = miner.find_share()
    record = {"workinfoid": 7, "enonce1": miner.extranonce1.hex(), "diff": DIFFICULTY, "hash": share.block_id,
              **dict(zip(("nonce2", "ntime", "nonce"), share.get_params("rig")[2:])), "result": True}
    assert run_verify(assay, map(json.dumps, [workinfo, record]), expected_status=0)[0][0]["valid"]
    rows, log = run_verify(assay, map(json.dumps, [record, record, record | {"diff": 1e9}]))
    assert rows[0]["unproven"] and rows[1]["duplicate"] and "does not meet" in rows[2]["reason"]
    assert "0 valid, 1 invalid, 1 duplicate, 1 unproven" in log


def test_real_ckpool_log_is_read(assay, processes, cleanup):
    node = PeerPoolNode()
    cleanup.callback(node.close)
    ckpool = Ckpool(processes, node, DIFFICULTY)
    miner = Miner(("127.0.0.1", ckpool.port))
    cleanup.callback(miner.close)
    miner.log_in(node.create_address())
    shares = list(itertools.islice(filter(lambda share: share.is_share, miner.generate_candidates()), 3))
    assert [miner.submit(share) for share in shares] == [None] * 3
    rows, _ = run_verify(assay, (path.read_text() for path in ckpool.log_directory.rglob("*.sharelog")))
    assert [(row["hash"], row["unproven"]) for row in rows] == [(share.block_id, True) for share in shares]
