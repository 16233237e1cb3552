"""Share validation and worker authorization."""

import pytest

from harness import chain
from harness.assay import make_listener
from harness.miner import ErrorCode, get_error_code


@pytest.mark.threads
@pytest.mark.parametrize("device", ["cpu", "auto", "opencl:0"])
@pytest.mark.parametrize("coin, algorithm, difficulty", [("bitcoin", "sha256d", 1e-9), ("litecoin", "scrypt", 1e-4)])
def test_pipelined_shares_are_answered_in_order(assay, connect_miner, start_mock_node, device, coin, algorithm,
                                                difficulty):
    pool = assay.start_pool(start_mock_node(coin=coin, algorithm=algorithm, transaction_count=9),
                            stratum=[make_listener(difficulty)], validator={"device": device})
    miner = connect_miner(pool, "rig")
    valid = [miner.find_share() for _ in range(20)]
    low_difficulty = [miner.find_candidate(lambda share: share.hash_value > 2 * share.share_target) for _ in range(5)]
    shares = valid[:10] + low_difficulty + valid[10:] + valid[:3]
    request_ids = [miner.send_share(share) for share in shares]
    expected = [None] * 10 + [ErrorCode.LOW_DIFFICULTY] * 5 + [None] * 10 + [ErrorCode.DUPLICATE] * 3
    assert [get_error_code(miner.wait_for_reply(request_id)) for request_id in request_ids] == expected
    assert [message["id"] for message in miner.messages if message["id"] in request_ids] == request_ids
    assert pool.get_share_stats()["accepted"] == 20


def test_share_is_stale_only_after_new_tip(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    first_job = miner.job
    pool.reload()
    assert not miner.wait_for_job(lambda job: job is not first_job).clean_jobs
    miner.mine_share(job=first_job)
    assert miner.wait_for_tip(mock_node.generate_blocks()[0]).clean_jobs
    assert miner.submit(miner.find_share(job=first_job)) == ErrorCode.STALE


def test_coinbase_is_unique_per_job_and_miner(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    miner, other_miner = connect_miner(pool, "rig"), connect_miner(pool, "rig")
    first_job = miner.job
    pool.reload()
    miner.wait_for_job(lambda job: job is not first_job)
    assert len({miner.get_coinbase(first_job).hash, miner.get_coinbase().hash, other_miner.get_coinbase().hash}) == 3


def test_ntime_outside_chain_limits_is_rejected(assay, connect_miner, mock_node):
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    error_codes = [miner.submit(miner.find_share(ntime=miner.job.ntime + offset_seconds))
                   for offset_seconds in (-3100, -2900, 7100, 7300)]
    assert error_codes == [ErrorCode.OTHER, None, None, ErrorCode.OTHER]


def test_timewarp_ntime_is_rejected_at_retarget(assay, connect_miner, start_mock_node):
    miner = connect_miner(assay.start_pool(start_mock_node(height=2015)), "rig")
    assert miner.submit(miner.find_share(ntime=miner.job.ntime - 700)) == ErrorCode.OTHER


def test_version_mask_excludes_bits_set_by_template(assay, connect_miner, start_mock_node):
    miner = connect_miner(assay.start_pool(start_mock_node(fields={"version": 0x20002004})))
    miner.configure()
    miner.log_in("rig")
    assert miner.version_mask == 0x1FFFC000
    miner.mine_share(version_bits=0x4000)


def get_login_error(connect_miner, pool, user):
    miner = connect_miner(pool)
    miner.subscribe()
    reply = miner.authorize(user)
    assert get_error_code(reply) == ErrorCode.UNAUTHORIZED, user
    return reply["error"][1]


def test_invalid_address_like_user_is_rejected(assay, connect_miner, litecoind_mweb):
    node = litecoind_mweb
    pool, valid = assay.start_pool(node), node.create_address()
    mistyped = valid[:-1] + ("q" if valid[-1] != "q" else "p")
    mainnet = chain.encode_bech32_address("ltc", bytes(20))
    message = get_login_error(connect_miner, pool, f"{mistyped}.rig")
    assert "not a valid litecoin address on the regtest network" in message
    assert "not a valid litecoin address" in get_login_error(connect_miner, pool, mainnet)
    assert "not a valid litecoin address" in get_login_error(connect_miner, pool, valid[:20])
    assert "MWEB" in get_login_error(connect_miner, pool, node.create_mweb_address())
    witness_v2 = chain.encode_bech32_address("rltc", bytes(32), 2)
    assert "anyone could spend" in get_login_error(connect_miner, pool, witness_v2)
    for name in (f"rig.{valid}", f"{valid[:20]} {valid[20:]}"):
        assert "ADDRESS.worker" in get_login_error(connect_miner, pool, name)
    assert any(mistyped in worker["name"] and "not a valid" in str(worker) for worker in pool.fetch_api("workers"))


def test_plain_user_pays_pool_and_whitespace_is_trimmed(assay, connect_miner, mock_node):
    pool, miner_address = assay.start_pool(mock_node), mock_node.create_address("legacy")
    for user, address in [
        ("rig1", pool.address),
        ("", pool.address),
        ("garage.bitaxe-gamma-601-upstairs", pool.address),
        (f" {miner_address}.rig ", miner_address),
        (f"{miner_address}.a.b", miner_address),
    ]:
        assert connect_miner(pool, user).get_coinbase().outputs[0].script == mock_node.scripts[address]
    assert sorted(mock_node.calls["validateaddress"]) == sorted([[pool.address], [miner_address]])


def test_segwit_address_is_rejected_without_segwit(assay, connect_miner, start_mock_node):
    mock_node = start_mock_node(fields={"rules": ["csv"], "default_witness_commitment": None})
    pool = assay.start_pool(mock_node, payout={"address": mock_node.create_address("legacy")})
    assert "anyone could spend" in get_login_error(connect_miner, pool, mock_node.create_address("bech32"))
    assert "anyone could spend" in get_login_error(connect_miner, pool, mock_node.create_address("taproot"))


def test_second_payout_address_on_connection_is_rejected(assay, connect_miner, mock_node):
    address = mock_node.create_address()
    miner = connect_miner(assay.start_pool(mock_node), f"{address}.a")
    assert get_error_code(miner.authorize(f"{address}.b")) is None
    assert "another address" in miner.authorize(mock_node.create_address())["error"][1]


def test_address_allowlist_is_enforced_after_reload(assay, connect_miner, mock_node):
    allowed_address, other_address = mock_node.create_address(), mock_node.create_address()
    pool = assay.start_pool(mock_node, access={"addresses": [allowed_address]})
    member, plain_name_miner = connect_miner(pool, allowed_address), connect_miner(pool, "rig")
    assert "not on this pool's list" in get_login_error(connect_miner, pool, other_address)
    pool.settings["access"]["addresses"] = [other_address]
    pool.reload()
    member.wait_for_close()
    plain_name_miner.mine_share()
    assert connect_miner(pool, other_address).job


def test_worker_limit_evicts_only_disconnected_workers(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node, limits={"workers": 2})
    connected_miner, disconnected_miner = connect_miner(pool, "connected"), connect_miner(pool, "disconnected")
    assert "limit" in get_login_error(connect_miner, pool, "third")
    disconnected_miner.close()
    connected_miner.mine_share()
    assert connect_miner(pool, "third").job
