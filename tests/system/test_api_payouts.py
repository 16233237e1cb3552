"""What the API says about members: who is omitted and why, what is owed, and look-ups by address."""

from harness.mock_server import HANG
from harness.process import wait_until
from harness.pplns_pool import start_pool_in_solo_mode_with_balances, start_pool_with_members


def list_paid_addresses(node, miner):
    scripts = {script for _, script in miner.get_coinbase().outputs}
    return {address for address, script in node.scripts.items() if script in scripts}


def test_omitted_members_are_those_missing_from_each_firmware_coinbase(assay, mock_node, connect_miner):
    pool, addresses = start_pool_with_members(assay, mock_node, connect_miner, 30)
    coinbases = pool.fetch_api("omitted")
    default = next(coinbase for coinbase in coinbases if coinbase["default"])
    for coinbase, user_agent in (coinbases[0], "NerdMinerV2"), (default, "unknown/1"), (coinbases[-1], "assay/0"):
        miner = connect_miner(pool, addresses[0], user_agent=user_agent)
        expected = set(addresses) - list_paid_addresses(mock_node, miner)
        assert {payment["address"] for payment in coinbase["payments"]} == expected
        assert (coinbase["omitted_addresses"], coinbase["paid_addresses"]) == (len(expected), 30 - len(expected))
    assert coinbases[0]["omitted_addresses"] > default["omitted_addresses"] > coinbases[-1]["omitted_addresses"] == 0

    reward = pool.get_status()["work"]["reward"]
    for payment in default["payments"]:
        assert (payment["omission"], payment["amount"], payment["owed"]) == ("coinbase_size", 0, 0)
        assert payment["reason"] and abs(payment["carried"] - reward / 30) < 1
    assert [payment for payment in pool.fetch_api("window")["payments"] if payment["omission"]] == default["payments"]
    assert pool.fetch_api("omitted?offset=2&limit=3")[0]["payments"] == coinbases[0]["payments"][2:5]
    member = default["payments"][0]
    rows = [coinbase["payments"] for coinbase in pool.fetch_api(f"omitted?address={member['address']}")]
    assert rows[coinbases.index(default)] == [member] and rows[-1] == []


def test_solo_mode_reports_outstanding_balances(assay, start_mock_node, connect_miner):
    pool, omitted = start_pool_in_solo_mode_with_balances(assay, start_mock_node, connect_miner)
    payout = pool.get_status()["payout"]
    assert (payout["mode"], payout["owed_addresses"]) == ("solo", len(omitted))
    assert payout["owed"] == sum(payment["carried"] for payment in omitted) > 0
    pool.wait_for_work()
    assert f"warning: solo mode does not pay the {payout['owed'] / 1e8:.8f} BTC" in pool.fetch_text("/healthz")


def test_every_spelling_of_an_address_finds_the_member(assay, litecoind, connect_miner):
    pool, (address, _) = start_pool_with_members(assay, litecoind, connect_miner, 2, "bech32")
    miner = connect_miner(pool, f"{address.upper()}.capitals")
    pool.wait_for_block(miner.mine_block().block_id)
    pool.stop()  # rolls up the history
    pool.start().wait_for_work()
    for spelling in address, address.upper(), f"litecoin:{address}", f"{address}.rig":
        assert pool.fetch_api(f"address?address={spelling}")["script"] == litecoind.scripts[address].hex()
        assert len(pool.fetch_api(f"workers?address={spelling}")) == 2
        assert len(pool.fetch_api(f"window?address={spelling}")["payments"]) == 1
        assert [block["paid"] for block in pool.fetch_api(f"blocks?address={spelling}")] == [2_500_000_000]
        assert any(pool.fetch_api(f"history?address={spelling}")["hashrates"])


def test_invalid_or_excluded_address_has_a_problem_and_no_coinbase(assay, mock_node):
    allowed, excluded = mock_node.create_address(), mock_node.create_address()
    pool = assay.start_pool(mock_node, access={"addresses": [allowed]})
    pool.wait_for_work()
    for address, is_payable in (allowed, True), (excluded, False), ("notanaddress", False):
        assert bool(pool.fetch_api(f"address?address={address}")["problem"]) != is_payable
        assert bool(pool.fetch_api(f"coinbase?address={address}")) == is_payable


def test_look_up_matches_literally_while_node_does_not_answer(assay, mock_node):
    pool = assay.start_pool(mock_node)
    pool.wait_for_work()
    mock_node.inject_fault(HANG, "validateaddress")
    address = mock_node.create_address()
    assert pool.fetch_api(f"address?address={address}") == \
        {"address": address, "script": "", "status": "unverified", "active": False, "problem": ""}
    mock_node.clear_faults()
    wait_until(lambda: pool.fetch_api(f"address?address={address}")["script"])
