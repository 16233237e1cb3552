"""Dynamo's Stratum dialect, as DynMiner2 uses it, with a hash program short enough to compute in Python."""

import hashlib
import itertools
import json

import pytest

from harness import chain
from harness.assay import make_listener
from harness.mock_node import EASY_NBITS
from harness.process import wait_until


def compute_pow_hash(header):
    return chain.sha256d(hashlib.sha256(header[:4] + header[4:36][::-1] + header[36:]).digest())[::-1]


@pytest.fixture
def start_dynamo_node(start_mock_node):
    def start(**options):
        node = start_mock_node(coin="dynamo", algorithm="dynamo", pow_hash=compute_pow_hash, id_hash=compute_pow_hash,
                               **options)
        node.rpc_gethashfunction = lambda: [{"start_time": 1, "program": "SHA2\nSHA2\n"}]
        return node
    return start


def exchange_messages(miner, request_id, method, params, message_count):
    miner.send_raw(json.dumps({"params": params, "id": request_id, "method": method}).encode())
    return [json.loads(miner.reader.readline()) for _ in range(message_count)]


def test_miner_without_subscribe_or_newlines_finds_block(assay, start_dynamo_node, connect_miner):
    node = start_dynamo_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, stratum=[make_listener({})])
    miner = connect_miner(pool)
    auth_reply, difficulty, notify = exchange_messages(miner, "auth", "mining.authorize", ["rig}", "x"], 3)
    job_id, prevhash, coinb1, coinb2, merkle_branch, _, nbits, ntime, program, clean_jobs = notify["params"]
    assert (auth_reply["id"], auth_reply["result"], difficulty["params"]) == ("auth", True, [1])
    assert (prevhash, merkle_branch, program, clean_jobs) == (node.tip, [], "SHA2$SHA2$", True)
    *_, other_notify = exchange_messages(connect_miner(pool), "auth", "mining.authorize", ["rig}", "x"], 3)
    assert other_notify["params"][2] != coinb1

    merkle_root = chain.sha256d(bytes.fromhex(coinb1 + coinb2))
    header_fields = 0x40, chain.id_to_hash(prevhash), merkle_root, int(ntime, 16), int(nbits, 16)
    header = next(filter(node.meets_target, (chain.HEADER.pack(*header_fields, nonce) for nonce in itertools.count(1))))
    messages = exchange_messages(miner, "0", "mining.submit", ["rig}", job_id, "", ntime, header[76:].hex()], 2)
    assert {"id": "0", "result": True, "error": None} in messages
    wait_until(lambda: node.tip == chain.hash_to_id(compute_pow_hash(header)), "the block")


def test_rig_shares_are_accepted_in_dynamo_dialect(assay, start_dynamo_node):
    pool = assay.start_pool(start_dynamo_node(), stratum=[make_listener(1)])
    assay.start_rig("dynamo", "rig", pool.stratum_url)
    pool.wait_for_accepted_shares(10)
    assert pool.get_share_stats()["rejected"] == 0
