"""`assay admin`: bans, and changes to money."""

import collections
import contextlib
import json
import sqlite3
import stat

import pytest

from harness import chain
from harness.aux_node import MockAuxNode, find_aux_block, has_aux_commitment, make_aux_settings
from harness.mock_node import EASY_NBITS, SUBSIDY
from harness.pplns_pool import start_pool_with_members
from harness.process import wait_until


def run_admin(pool, *arguments):
    return json.loads(pool.run("admin", *arguments, "--json").stdout)


def get_admin_error(pool, *arguments, expected_status=1):
    return pool.run("admin", *arguments, expected_status=expected_status).stderr


def get_login_error(connect_miner, pool, user, **options):
    miner = connect_miner(pool, **options)
    miner.subscribe()
    return json.dumps(miner.call("mining.authorize", user, "x")["error"])


def get_amounts(node, miner):
    addresses = {script: address for address, script in node.scripts.items()}
    return {addresses[output.script]: output.amount for output in miner.get_coinbase().outputs if output.amount}


def get_balances(pool):
    """Return the nonzero balances, after checking that they sum to 0 and that two reports agree on them."""
    balances = {row["address"]: row["owed"] for row in pool.get_report("payouts") if row["owed"]}
    carried = collections.Counter()
    for row in pool.get_report("payments"):
        carried[row["address"]] += row["carried"]
    assert balances == {address: amount for address, amount in carried.items() if amount}
    assert sum(balances.values()) == 0
    return balances


@pytest.fixture
def indebted_pool(assay, start_mock_node, connect_miner):
    """A pool after a block whose coinbase omitted members, with its node, the block's id, and a member that is owed."""
    node = start_mock_node(nbits=EASY_NBITS, transaction_count=0)
    pool, addresses = start_pool_with_members(assay, node, connect_miner, 6)
    block_id = connect_miner(pool, addresses[0], user_agent="NerdMinerV2").mine_block().block_id
    pool.wait_for_block(block_id)
    return pool, node, block_id, max(get_balances(pool).items(), key=lambda item: item[1])[0]


def test_bans_disconnect_refuse_and_survive_a_crash_and_a_read_error(assay, mock_node, connect_miner, system_faults):
    pool = assay.create_pool(mock_node)
    assert "no pool is running" in get_admin_error(pool, "bans", expected_status=2)
    pool.start()
    assert stat.filemode((pool.data_directory / "control.sock").stat().st_mode) == "srw-------"
    address = mock_node.create_address()
    banned = [connect_miner(pool, "rig1"), connect_miner(pool, f"{address}.rig"),
              connect_miner(pool, "rig2", source="127.0.3.7")]
    bystander = connect_miner(pool, "rig10")
    for miner, subject in zip(banned, ["rig1", address.upper(), "127.0.3.0/24"]):
        assert run_admin(pool, "ban", subject, "--note", "größe")["connections"] == 1
        miner.wait_for_close()
    bystander.mine_share()
    pool.kill()
    for name in "bans.json", "alerts.json":
        rule = system_faults.fail_calls("open stat", pool.data_directory / name)
        stderr = pool.run("serve", expected_status=2, env=system_faults.env).stderr
        assert f"cannot read {pool.data_directory / name}: Input/output error" in stderr
        rule.remove()
    (pool.data_directory / "alerts.json").write_text("{")
    pool.start().wait_for_log("alerts.json is corrupt")
    assert [(ban["subject"], ban["note"]) for ban in run_admin(pool, "bans")["bans"]] == \
        [("rig1", "größe"), (address.upper(), "größe"), ("127.0.3.0/24", "größe")]
    assert "banned" in get_login_error(connect_miner, pool, "rig1")
    assert "banned" in get_login_error(connect_miner, pool, f"{address}_other")
    assert "banned" in get_login_error(connect_miner, pool, "rig3", source="127.0.3.8")
    run_admin(pool, "unban", address)
    connect_miner(pool, address).mine_share()
    assert "no ban" in get_admin_error(pool, "unban", address)


def test_kicked_worker_can_be_forgotten_and_can_return(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    miners = [connect_miner(pool, name) for name in ("rig1", "rig2")]
    for miner in miners:
        miner.mine_share()
    assert "is connected" in get_admin_error(pool, "forget", "rig1")
    assert "no connection" in get_admin_error(pool, "kick", "rig")
    assert "OLD_ADDRESS NEW_ADDRESS" in get_admin_error(pool, "move", "rig1", expected_status=2)
    run_admin(pool, "kick", "rig1")
    miners[0].wait_for_close()
    wait_until(lambda: pool.run("admin", "forget", "rig1", expected_status=None).returncode == 0)
    pool.stop()
    assert "rig1" not in pool.start().fetch_text("/api/v1/workers") and "rig2" in pool.fetch_text("/api/v1/workers")
    assert sorted(row["name"] for row in pool.get_report("workers")) == ["rig1", "rig2"]
    connect_miner(pool, "rig1").mine_share()


def test_move_reassigns_only_earlier_work_and_survives_a_crash(assay, start_mock_node, connect_miner):
    node = start_mock_node(transaction_count=0)
    pool = assay.start_pool(node, payout={"mode": "pplns"})
    old, other, new = (node.create_address() for _ in range(3))
    miner = connect_miner(pool, old)
    for address in (old, old.upper(), other):
        connect_miner(pool, address).mine_share()
    for arguments, expected in [((old, "oops"), "oops"), ((old, old.upper()), "same member"), ((new, old), "no work"),
                                ((old, f"{new}.rig"), "without a worker")]:
        assert expected in get_admin_error(pool, "move", *arguments)
    run_admin(pool, "move", old.upper(), new)
    miner.wait_for_job(lambda job: node.scripts[new] in job.coinb2)
    assert get_amounts(node, miner).keys() == {new, other}
    miner.mine_share()
    expected = {new: SUBSIDY // 2, other: SUBSIDY // 4, old: SUBSIDY // 4}
    miner.wait_for_tip(node.generate_blocks()[0])
    assert get_amounts(node, miner) == expected
    pool.kill()
    assert {row["address"]: round(row["window_percent"]) for row in pool.get_report("payouts")} == \
        {new: 50, other: 25, old: 25}
    assert get_amounts(node, connect_miner(pool.start(), "rig")) == expected


def test_balance_that_is_moved_twice_is_recorded_and_follows_an_orphaned_block(indebted_pool):
    pool, node, block_id, creditor = indebted_pool
    balances, new = get_balances(pool), node.create_address()
    balances[new] = balances.pop(creditor)
    assert run_admin(pool, "move", creditor, new, "--note", "=lost key")["balances"] == {"bitcoin": balances[new]}
    assert get_balances(pool) == balances
    [row] = pool.get_report("adjustments")
    assert (row["kind"], row["from"], row["to"], row["amount"], row["note"]) == \
        ("move", creditor, new, balances[new], "=lost key")
    run_admin(pool, "move", new, node.create_address())
    node.reorganize_chain()
    pool.wait_for_block(block_id, "orphaned")
    pool.wait_for_log("admin move: moved", 3)
    assert get_balances(pool) == {}


def test_auxiliary_balance_is_moved_and_settled_and_follows_an_orphaned_block(assay, mock_node, connect_miner, cleanup):
    aux_node = cleanup.enter_context(contextlib.closing(MockAuxNode(1, chain.sha256d)))
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("namecoin", aux_node)])
    old, new, reward = mock_node.create_address(), mock_node.create_address(), aux_node.get_template()["coinbasevalue"]

    def get_aux_balances():
        return [pool.fetch_api(f"chains?address={address}")[1]["member"]["balance"]
                for address in (old, new, pool.address)]
    miner = connect_miner(pool, old)
    miner.wait_for_job(has_aux_commitment)
    assert miner.submit(find_aux_block(miner)) is None
    wait_until(lambda: aux_node.payments)
    block_id = aux_node.tip
    pool.wait_for_block(block_id)
    miner.close()
    assert get_aux_balances() == [reward, 0, -reward]
    assert run_admin(pool, "move", old, new)["balances"] == {"bitcoin": 0, "namecoin": reward}
    assert "owed nothing on bitcoin" in get_admin_error(pool, "settle", new)
    assert run_admin(pool, "settle", new, "0.00000123", "--chain", "namecoin")["balances"] == {"namecoin": 123}
    pool.kill()
    pool.start().wait_for_work()
    assert get_aux_balances() == [0, reward - 123, 123 - reward]
    aux_node.reorganize_chain()
    pool.wait_for_block(block_id, "orphaned")
    pool.wait_for_log("admin move: moved .* a balance of -")
    assert get_aux_balances() == [0, -123, 123]


def test_settled_balance_is_paid_to_the_operator_instead(indebted_pool, connect_miner):
    pool, node, _, creditor = indebted_pool
    balances = get_balances(pool)
    debtor, balance = min(balances, key=balances.get), balances[creditor]
    for arguments, expected in [((debtor,), "owed nothing"), ((creditor, "21"), "at most the balance"),
                                ((creditor, "0,1"), "decimal point"), ((creditor, "--chain", "x"), "--chain")]:
        assert expected in get_admin_error(pool, "settle", *arguments)
    assert run_admin(pool, "settle", creditor, "0.00000123")["balances"] == {"bitcoin": 123}
    assert run_admin(pool, "settle", creditor)["balances"] == {"bitcoin": balance - 123}
    pool.kill()
    balances[pool.address] = balances.pop(creditor)
    assert get_balances(pool) == balances
    assert [row["settled"] for row in pool.get_report("payouts") if row["address"] == creditor] == [balance]
    assert sum(row["amount"] for row in pool.get_report("payments")) == SUBSIDY
    miner = connect_miner(pool.start(), "rig")
    miner.wait_for_job(lambda job: node.scripts[pool.address] in job.coinb2)
    assert get_amounts(node, miner)[pool.address] >= balance


def test_settlement_takes_no_effect_before_it_is_stored(assay, indebted_pool, connect_miner, cleanup):
    pool, node, _, creditor = indebted_pool
    database = sqlite3.connect(pool.data_directory / "ledger.db", isolation_level=None, timeout=60)
    cleanup.callback(database.close)
    database.execute("BEGIN IMMEDIATE")
    commands = [assay.start("admin", "-c", pool.settings_path, "settle", creditor) for _ in range(2)]
    miner = connect_miner(pool, "rig")
    miner.wait_for_tip(node.generate_blocks()[0])
    assert pool.address not in get_amounts(node, miner) and "settled" not in pool.log
    database.execute("ROLLBACK")
    assert sorted(command.wait() for command in commands) == [0, 1]
    assert len(pool.get_report("adjustments")) == 1
