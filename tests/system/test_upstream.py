"""Remote rigs and proxy mode, with another Assay as the upstream pool."""

import pytest

from harness import chain
from harness.assay import make_listener
from harness.miner import DIFFICULTY_1_TARGET, ErrorCode, get_error_code
from harness.process import HOST, reserve_port, wait_until


def make_upstream_settings(pool, user="proxy"):
    return [{"url": pool.stratum_url, "user": user, "password": "x"}]


@pytest.mark.threads
@pytest.mark.parametrize("coin, algorithm, difficulty", [("bitcoin", "sha256d", 1e-7), ("litecoin", "scrypt", 2e-4)])
def test_rig_shares_are_accepted(assay, start_mock_node, coin, algorithm, difficulty):
    pool = assay.start_pool(start_mock_node(coin=coin, algorithm=algorithm), stratum=[make_listener(difficulty)])
    rig = assay.start_rig(algorithm, "rig", pool.stratum_url)
    pool.wait_for_accepted_shares(20)
    assert rig.stop() == 0 and pool.get_share_stats()["rejected"] == 0


def test_rig_finds_blocks_for_backup_pool(assay, litecoind):
    pool = assay.start_pool(litecoind, stratum=[make_listener({})])
    address, height = litecoind.create_address(), litecoind.height
    rig = assay.start_rig("scrypt", f"{address}.rig", f"stratum+tcp://{HOST}:{reserve_port()}", pool.stratum_url)
    litecoind.wait_for_height(height + 3)
    assert rig.stop() == 0 and litecoind.get_block(height + 2).get_amount_paid(litecoind.scripts[address]) > 0


def test_proxy_forwards_only_shares_that_meet_upstream_difficulty(assay, connect_miner, mock_node):
    upstream = assay.start_pool(mock_node, stratum=[make_listener(1e-9)])
    proxy = assay.start_pool(coin="bitcoin", upstream=make_upstream_settings(upstream))
    miner = connect_miner(proxy)
    miner.configure()
    miner.log_in("any name at all")
    shares = [miner.find_share(version_bits=0x2000 * index) for index in range(60)]
    assert [miner.submit(share) for share in shares + shares[:10]] == [None] * 60 + [ErrorCode.DUPLICATE] * 10
    forwarded_count = sum(share.hash_value <= DIFFICULTY_1_TARGET * 10**9 for share in shares)
    wait_until(lambda: upstream.get_share_stats()["accepted"] == forwarded_count > 0)
    miner.wait_for_tip(mock_node.generate_blocks()[0])
    assert miner.submit(miner.find_share(job=shares[0].job)) == ErrorCode.STALE
    assert (upstream.get_share_stats()["rejected"], proxy.get_share_stats()["accepted"]) == (0, 60)


def test_proxy_gives_1000_miners_unique_work_over_one_connection(assay, connect_miner, mock_node):
    upstream = assay.start_pool(mock_node)
    proxy = assay.start_pool(coin="bitcoin", upstream=make_upstream_settings(upstream))
    miners = [connect_miner(proxy, f"rig{index}") for index in range(1000)]
    shares = [miner.find_share() for miner in miners]
    assert len({share.header for share in shares}) == 1000
    request_ids = [miner.send_share(share) for miner, share in zip(miners, shares)]
    assert {get_error_code(miner.wait_for_reply(request_id))
            for miner, request_id in zip(miners, request_ids)} == {None}
    wait_until(lambda: upstream.get_share_stats()["accepted"] == 1000)
    assert [worker["name"] for worker in upstream.fetch_api("workers")] == ["proxy"]


def test_proxy_rejects_upstream_with_small_extranonce2(assay, mock_node):
    pool = assay.start_pool(mock_node)
    for _ in range(2):  # each proxy halves extranonce2_size
        pool = assay.start_pool(coin="bitcoin", upstream=make_upstream_settings(pool))
        pool.wait_for_work("upstream")
    assay.start_pool(coin="bitcoin", upstream=make_upstream_settings(pool)).wait_for_log("extranonce2")


def test_miners_fail_over_to_upstream_and_back_without_reconnecting(assay, connect_miner, litecoind, start_mock_node):
    upstream_node = start_mock_node(coin="litecoin", algorithm="scrypt")
    upstream = assay.start_pool(upstream_node)
    pool = assay.start_pool(litecoind, upstream=make_upstream_settings(upstream),
                            payout={"mode": "pplns", "window": 1000})
    first_address, second_address = litecoind.create_address(), litecoind.create_address("legacy")
    miner = connect_miner(pool, first_address)
    miner.mine_share()
    litecoind.stop()
    miner.wait_for_tip(upstream_node.tip)
    new_miner, invalid_miner = connect_miner(pool, second_address), connect_miner(pool, second_address + "x")
    assert [sender.submit(sender.find_share()) for sender in (miner, new_miner, new_miner)] == [None] * 3
    wait_until(lambda: upstream.get_share_stats()["accepted"] == 3)
    litecoind.start()
    invalid_miner.wait_for_close()
    assert {chain.hash_to_id(job.prevhash) for job in invalid_miner.jobs} == {upstream_node.tip}
    new_miner.wait_for_tip(litecoind.tip)
    new_miner.mine_block()
    block = litecoind.get_block(litecoind.height)
    # Shares mined for the upstream pool are not in the PPLNS window.
    assert block.get_amount_paid(litecoind.scripts[first_address]) == block.coinbase.outputs[0].amount
    assert miner.wait_for_tip(litecoind.tip) and pool.get_share_stats()["accepted"] == 5
