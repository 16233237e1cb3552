"""PPLNS pools in known states, for the API's and the dashboard's tests."""

from .mock_node import EASY_NBITS


def start_pool_with_members(assay, node, connect_miner, member_count, script_type="taproot"):
    """Return a pool whose latest job splits the reward equally among its members, and their addresses."""
    pool = assay.start_pool(node, payout={"mode": "pplns", "window": 100})
    addresses = [node.create_address(script_type) for _ in range(member_count)]
    for address in addresses:
        connect_miner(pool, address).mine_share()
    node.generate_blocks()
    pool.wait_for_work(height=node.height + 1)
    connect_miner(pool, "observer").wait_for_tip(node.tip)
    return pool, addresses


def start_pool_in_solo_mode_with_balances(assay, start_mock_node, connect_miner):
    """Return a pool that found a PPLNS block before it changed to solo mode, and the block's omitted payments."""
    pool, addresses = start_pool_with_members(assay, start_mock_node(nbits=EASY_NBITS), connect_miner, 6)
    omitted = pool.fetch_api("omitted")[0]["payments"]
    pool.wait_for_block(connect_miner(pool, addresses[0], user_agent="NerdMinerV2").mine_block().block_id)
    pool.stop()
    pool.settings["payout"]["mode"] = "solo"
    return pool.start(), omitted
