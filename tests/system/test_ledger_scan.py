"""A ledger that is behind the chain: its detection, the withholding of its balances, and assay balances."""

import contextlib
import errno
import json
import shutil
import sqlite3
import struct

import pytest

from harness.assay import make_listener
from harness.process import wait_until


class BalancePool:
    """A PPLNS pool whose first block leaves a balance to a member who then stops. The second block pays it."""

    def __init__(self, assay, node, connect_miner):
        self.node, self.connect_miner = node, connect_miner
        self.pool = assay.start_pool(node, payout={"mode": "pplns", "coinbase_bytes": 200},
                                     stratum=[make_listener(1e-6)])
        self.addresses = [node.create_address() for _ in range(3)]
        for address, share_count in zip(self.addresses, (20, 15, 10)):
            miner = connect_miner(self.pool, address)
            for _ in range(share_count):
                miner.mine_share()
        self.mine_blocks(1)
        self.balances = self.get_balances()
        assert self.balances[self.addresses[-1]] > 0

    def mine_blocks(self, block_count):
        miner = self.connect_miner(self.pool, self.addresses[0])
        miner.wait_for_tip(self.node.generate_blocks()[0])
        for _ in range(block_count):
            self.pool.wait_for_block(miner.mine_block().block_id)

    def get_balances(self):
        return {row["address"]: row["owed"] for row in self.pool.get_report("payouts") if row["owed"]}

    def get_job_balances(self):
        """Return the balances that the current job takes into account."""
        self.pool.wait_for_work()
        return {row["address"]: row["owed"] for row in self.pool.fetch_api("window")["payments"] if row["owed"]}

    def wait_for_scan(self, state):
        wait_until(lambda: self.pool.get_status()["ledger_scan"]["state"] == state, f"the scan to be {state}")
        return self.pool.get_status()["ledger_scan"]

    def run_ledger_check(self, expected_status):
        checks = json.loads(self.pool.run("check", "--json", expected_status=expected_status).stdout)["checks"]
        [check] = [check for check in checks if check["part"] == "balances"]
        return check


@pytest.fixture
def scenario(assay, litecoind, connect_miner):
    return BalancePool(assay, litecoind, connect_miner)


def restore_old_backup(scenario, path):
    scenario.pool.run("backup", path)
    scenario.mine_blocks(7)
    scenario.pool.stop()
    shutil.rmtree(scenario.pool.data_directory)
    scenario.pool.run("restore", path)


def restore_old_copy(scenario, path):
    scenario.pool.stop()
    shutil.copytree(scenario.pool.data_directory, path)
    scenario.pool.start()
    scenario.mine_blocks(7)
    scenario.pool.stop()
    shutil.rmtree(scenario.pool.data_directory)
    path.rename(scenario.pool.data_directory)


@pytest.mark.parametrize("restore, action", [(restore_old_backup, "discard"), (restore_old_copy, "confirm")])
def test_old_ledger_pays_no_balance_until_operator_decides(scenario, tmp_path, restore, action):
    pool = scenario.pool
    restore(scenario, tmp_path / "old")
    check = scenario.run_ledger_check(expected_status=1)
    assert check["result"] == "failed" and "lacks 7 of this pool's blocks" in check["text"]
    for _ in range(2):
        pool.start()
        assert scenario.get_job_balances() == {}
        scan = scenario.wait_for_scan("behind")
        assert (scan["missing_blocks"], scan["balances_withheld"]) == (7, True)
        pool.wait_for_log("assay balances discard")
        scenario.mine_blocks(1)
        assert "in use" in pool.run("balances", action, expected_status=2).stderr
        pool.stop()
    assert {payment["owed_before"] for payment in pool.get_report("payments")} == {0}

    total_balances = scenario.get_balances()
    new_balances = {address: amount - scenario.balances.get(address, 0) for address, amount in total_balances.items()}
    listed_balances = json.loads(pool.run("balances", action, "--json").stdout)["balances"]
    assert listed_balances == (scenario.balances if action == "discard" else total_balances)
    pool.start()
    assert scenario.get_job_balances() == (new_balances if action == "discard" else total_balances) != {}
    assert not pool.get_status()["ledger_scan"]["balances_withheld"]


def destroy_first_payment(path):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE payment SET script = randomblob(22) WHERE rowid = 1")


def hide_first_payment(path):
    """Remove its pointer from the table's only page, and destroy that page's checksum."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        [[page_number]] = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'payment'")
    content, start = bytearray(path.read_bytes()), (page_number - 1) * 8192
    content[start + 4] -= 1
    content[start + 8:start + 28] = content[start + 10:start + 30]
    content[start + 8192 - 24:start + 8192] = bytes(24)
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [destroy_first_payment, hide_first_payment])
def test_lost_payment_row_withholds_balances_until_operator_decides(scenario, damage):
    pool = scenario.pool
    pool.stop()
    damage(pool.data_directory / "ledger.db")
    for _ in range(2):
        pool.start()
        assert scenario.get_job_balances() == {} and scenario.wait_for_scan("behind")["balances_withheld"]
        pool.wait_for_log("lost a corrupt record of a block or payment")
        pool.stop()
    pool.run("balances", "confirm")
    pool.start()
    assert scenario.get_job_balances()[scenario.addresses[-1]] == scenario.balances[scenario.addresses[-1]]


def test_failed_reads_during_new_tip_leave_balances_in_job(scenario, litecoind, system_faults):
    pool = scenario.pool
    pool.stop()
    pool.start(env=system_faults.env)
    scenario.wait_for_scan("current")
    system_faults.fail_calls("read", "*/ledger.db*")
    litecoind.generate_blocks()
    pool.wait_for_work(height=litecoind.height + 1)
    assert scenario.get_job_balances() == scenario.balances


def test_current_ledger_pays_balances_after_blocks_by_others(scenario, litecoind, tmp_path):
    pool = scenario.pool
    pool.stop()
    pool.run("backup", tmp_path / "current")
    shutil.rmtree(pool.data_directory)
    pool.run("restore", tmp_path / "current")
    litecoind.call_rpc("generatetoaddress", 20, scenario.addresses[0])
    assert scenario.run_ledger_check(expected_status=0)["result"] == "ok"
    assert "has all of this pool's blocks" in pool.run("balances", "discard", expected_status=2).stderr
    pool.start()
    assert not scenario.wait_for_scan("current")["balances_withheld"]
    wait_until(lambda: scenario.get_job_balances() == scenario.balances)


def test_block_that_replaced_checkpoint_is_detected(scenario, litecoind, tmp_path):
    pool = scenario.pool
    replaced_ids = litecoind.generate_blocks(3)
    pool.wait_for_work(height=litecoind.height + 1)
    pool.stop()
    pool.run("backup", tmp_path / "old")
    litecoind.call_rpc("invalidateblock", replaced_ids[0])
    pool.start()
    miner = scenario.connect_miner(pool, scenario.addresses[0])
    pool.wait_for_block(miner.mine_block().block_id)
    pool.stop()
    litecoind.generate_blocks(2)
    shutil.rmtree(pool.data_directory)
    pool.run("restore", tmp_path / "old")
    assert "lacks 1 of this pool's blocks" in scenario.run_ledger_check(expected_status=1)["text"]


def test_missing_block_is_detected_when_node_catches_up_after_start(scenario, litecoind, tmp_path):
    pool = scenario.pool
    pool.run("backup", tmp_path / "old")
    scenario.mine_blocks(1)
    missing_id = litecoind.tip
    pool.stop()
    litecoind.call_rpc("invalidateblock", missing_id)
    shutil.rmtree(pool.data_directory)
    pool.run("restore", tmp_path / "old")
    pool.start()
    scenario.wait_for_scan("current")
    litecoind.call_rpc("reconsiderblock", missing_id)
    for _ in range(2):
        assert scenario.wait_for_scan("behind")["balances_withheld"]
        wait_until(lambda: scenario.get_job_balances() == {})
        pool.stop()
        pool.start()


def test_blocks_found_after_start_are_not_missing(scenario):
    pool = scenario.pool
    pool.stop()
    pool.start()
    scenario.wait_for_scan("current")
    scenario.mine_blocks(5)
    wait_until(lambda: scenario.get_job_balances() == scenario.get_balances() != {})
    pool.stop()
    assert "behind the chain" not in pool.log and scenario.run_ledger_check(expected_status=0)["result"] == "ok"


def test_block_that_is_only_spooled_is_not_missing(scenario, system_faults):
    pool = scenario.pool
    pool.stop()
    pool.start(env=system_faults.env)
    miner = scenario.connect_miner(pool, scenario.addresses[0])
    share = miner.find_block()
    system_faults.fail_calls("write", "*/ledger.db*", errno.ENOSPC)
    miner.submit(share)
    wait_until((pool.data_directory / "blocks" / f"{share.block_id}.block").exists)
    wait_until(lambda: scenario.node.tip == share.block_id)
    pool.kill()
    assert share.block_id not in {block["hash"] for block in pool.get_report("blocks")}
    assert scenario.run_ledger_check(expected_status=0)["result"] == "ok"
    assert "has all of this pool's blocks" in scenario.pool.run("balances", "discard", expected_status=2).stderr


def test_balances_of_spooled_block_are_withheld_and_discarded(scenario, tmp_path):
    pool = scenario.pool
    pool.stop()
    shutil.copytree(pool.data_directory, tmp_path / "old")
    pool.start()
    scenario.mine_blocks(1)
    pool.stop()
    shutil.rmtree(pool.data_directory)
    (tmp_path / "old").rename(pool.data_directory)
    with contextlib.closing(sqlite3.connect(pool.data_directory / "ledger.db")) as database:
        database.executescript("DELETE FROM payment; DELETE FROM block")
    pool.start()
    assert scenario.wait_for_scan("behind")["balances_withheld"] and scenario.get_job_balances() == {}
    pool.stop()
    assert json.loads(pool.run("balances", "discard", "--json").stdout)["balances"] == scenario.balances


def test_balances_are_withheld_while_node_cannot_give_blocks(scenario, litecoind):
    pool = scenario.pool
    pool.stop()
    unreadable_id, _ = litecoind.generate_blocks(2)
    block = bytes.fromhex(litecoind.call_rpc("getblock", unreadable_id, 0))
    [block_path] = litecoind.directory.rglob("blk00000.dat")
    nonce_offset = block_path.read_bytes().index(block) + 76

    def write_nonce(nonce):
        with open(block_path, "r+b") as file:
            file.seek(nonce_offset)
            file.write(nonce)

    write_nonce(struct.pack("<I", 0xFFFFFFFF))  # the node then answers as it does for a pruned block
    assert scenario.run_ledger_check(expected_status=0)["result"] == "warning"
    pool.start()
    assert scenario.wait_for_scan("unverified")["balances_withheld"] and scenario.get_job_balances() == {}
    write_nonce(block[76:80])
    scenario.wait_for_scan("current")
    wait_until(lambda: scenario.get_job_balances() == scenario.balances)


def test_old_solo_ledger_is_reported_without_withholding(assay, litecoind, connect_miner, tmp_path):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    miner.mine_share()
    pool.stop()
    pool.run("backup", tmp_path / "old")
    pool.start().wait_for_block(connect_miner(pool, "rig").mine_block().block_id)
    pool.stop()
    shutil.rmtree(pool.data_directory)
    pool.run("restore", tmp_path / "old")
    pool.start().wait_for_log("lacks 1 of this pool's blocks.*it has no balances")
    assert not pool.get_status()["ledger_scan"]["balances_withheld"]
