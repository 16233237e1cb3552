"""Reloading listeners, nodes, upstreams and auxiliary chains while miners stay connected."""

import contextlib
import json
import socket

from harness import chain
from harness.assay import make_listener
from harness.aux_node import MockAuxNode, find_aux_block, has_aux_commitment, make_aux_settings
from harness.mock_node import EASY_NBITS
from harness.mock_pool import MockPool
from harness.process import HOST, is_port_open, reserve_port, wait_until
from harness.web import MEMBER_SETTINGS


def reload_settings(pool, expected_status=0, **settings):
    """Return the changes that were not applied."""
    pool.settings |= settings
    pool.write_settings()
    return json.loads(pool.run("reload", "--json", expected_status=expected_status).stdout)["unapplied"]


def forward_share(miner, upstream):
    share = miner.find_share()
    assert miner.submit(share) is None
    upstream.wait_for_share(share)


def test_listeners_are_added_and_removed_and_failures_are_named(assay, mock_node, connect_miner, cleanup):
    first, second, occupied = ports = [reserve_port() for _ in range(3)]
    cleanup.enter_context(socket.create_server((HOST, occupied)))
    pool = assay.start_pool(mock_node, stratum=[make_listener(port=first)], **MEMBER_SETTINGS)
    pool.listeners = [(HOST, port) for port in ports]
    miner = connect_miner(pool, "rig", password="secret")
    assert not reload_settings(pool, access={"password": "secret"},
                               stratum=[make_listener(2e-10, second), make_listener(port=first)])
    assert connect_miner(pool, "rig2", password="secret", listener_index=1).job.difficulty == 2e-10
    stranger = connect_miner(pool)
    stranger.subscribe()
    assert stranger.call("mining.authorize", "rig3", "x")["error"]

    unapplied = "\n".join(reload_settings(
        pool, 1, payout=pool.settings["payout"] | {"tag": "/renamed/", "mode": "pplns"},
        stratum=[make_listener(port=second, tls_certificate="missing.crt", tls_key="missing.key"),
                 make_listener(port=occupied)]))
    assert all(text in unapplied for text in ["payout.mode", "missing.crt", f":{occupied}", f":{first} stays open"])
    miner.wait_for_job(lambda job: b"/renamed/" in job.coinb1)
    assert connect_miner(pool, "rig2", password="secret", listener_index=1).job.difficulty == 2e-10

    pool.settings["payout"]["mode"] = "solo"
    for _ in range(3):
        assert not reload_settings(pool, stratum=[make_listener(port=second)])
    assert not is_port_open(first)
    miner.mine_share()


def test_pending_block_reaches_the_node_that_replaces_a_dead_one(assay, start_mock_node, connect_miner, tmp_path):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node)
    miner = connect_miner(pool, "rig")
    node.stop()
    block = miner.find_block()
    assert miner.submit(block) is None
    node.port = reserve_port()
    node.url = f"http://{HOST}:{node.port}"
    node.start()
    (tmp_path / "cookie").write_text("user:password")
    assert not reload_settings(pool, nodes=[{"url": node.url, "cookie": str(tmp_path / "cookie")}])
    pool.wait_for_block(block.block_id)
    miner.wait_for_tip(block.block_id)

    backup = start_mock_node()
    assert not reload_settings(pool, nodes=[*pool.settings["nodes"], backup.settings])
    assert [status["url"] for status in pool.get_status()["nodes"]] == [node.url, backup.url]
    pool.wait_for_block(miner.mine_block().block_id)


def test_upstreams_are_added_kept_and_replaced(assay, mock_node, connect_miner, cleanup):
    first, second = (cleanup.enter_context(contextlib.closing(MockPool())) for _ in range(2))
    pool = assay.start_pool(coin="bitcoin", upstream=[first.settings])
    miner = connect_miner(pool, "rig")
    assert not reload_settings(pool, upstream=[first.settings, second.settings])
    forward_share(miner, first)
    assert len(first.subscriptions) == 1
    assert not reload_settings(pool, upstream=[second.settings])
    miner.wait_for_job(second.is_source_of)
    forward_share(miner, second)
    assert "nodes" in reload_settings(pool, 1, nodes=[mock_node.settings], payout={"address": "a"})[-1]

    pool = assay.start_pool(mock_node)
    assert not reload_settings(pool, upstream=[first.settings])
    mock_node.stop()
    pool.wait_for_log("mining for the upstream pool")
    forward_share(connect_miner(pool, "rig"), first)


def test_auxiliary_chain_is_added_changed_and_removed(assay, mock_node, connect_miner, cleanup):
    aux_node = cleanup.enter_context(contextlib.closing(MockAuxNode(7, chain.sha256d)))
    settings = make_aux_settings("child", aux_node)
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    naming_miner = connect_miner(pool, mock_node.create_address(), password=f"DOGE={aux_node.create_address()}")
    for block_count in (1, 2):
        settings["address"] = aux_node.create_address("legacy")
        assert not reload_settings(pool, auxiliary=[settings])
        wait_until(lambda: pool.get_status()["auxiliary"][0]["node"]["height"] == aux_node.height + 1)
        miner.wait_for_tip(mock_node.generate_blocks()[0])
        miner.wait_for_job(has_aux_commitment)
        assert not has_aux_commitment(naming_miner.wait_for_tip(mock_node.tip))  # or the operator would get its reward
        assert miner.submit(find_aux_block(miner)) is None
        wait_until(lambda: len(aux_node.payments) == block_count)
        assert aux_node.paid_addresses[-1] == settings["address"]
    pool.wait_for_block(aux_node.tip)
    assert not reload_settings(pool, auxiliary=[settings | {"maturity": 3}])
    block_id = aux_node.tip
    aux_node.generate_blocks(3)
    pool.wait_for_block(block_id, "mature")
    assert not reload_settings(pool, auxiliary=[])
    miner.wait_for_job(lambda job: not has_aux_commitment(job))
    miner.mine_share()
    assert pool.get_status()["auxiliary"] == []
