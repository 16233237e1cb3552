"""`assay report`, and the ledger's locking, backup and compatibility."""

import csv
import io
import json
import os
import pathlib
import re
import shutil
import sqlite3
import subprocess
import time

import pytest

from harness.assay import BINARY, make_listener
from harness.mock_node import EASY_NBITS
from harness.system_faults import SystemFaults

LEDGER_FIXTURES = pathlib.Path(__file__).parent / "ledgers"
REPORT_NAMES = ["blocks", "workers", "payouts", "payments", "shares"]


def get_csv_report(pool, name):
    return list(csv.DictReader(io.StringIO(pool.run("report", name, "--csv").stdout)))


def test_share_report_of_running_pool_passes_verify(assay, mock_node, connect_miner):
    difficulty = 1e-8 / 3
    pool = assay.start_pool(mock_node, stratum=[make_listener(difficulty)])
    miner = connect_miner(pool, "rig")
    shares = [miner.find_share() for _ in range(20)]
    assert [miner.submit(share) for share in shares] == [None] * 20

    lines = pool.run("report", "shares").stdout
    assert [(header, float(index)) for header, index in map(str.split, lines.splitlines())] == \
        [(share.header.hex(), difficulty) for share in shares]
    csv_text = pool.run("report", "shares", "--csv").stdout
    assert csv_text.startswith("header,difficulty,")
    for text in (lines, csv_text):
        results = assay.run("verify", "--algo", "sha256d", "--json", input=text).stdout.splitlines()
        assert [json.loads(result)["valid"] for result in results] == [True] * 20


def test_worker_name_is_escaped_in_every_format(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    names = ["=1*1", "@sum", "-2", 'a,"b";c', "größe", "\x1b[2Jrig"]
    for name in names:
        miner = connect_miner(pool, name)
        miner.mine_share()
    assert {row["name"] for row in pool.get_report("workers")} == {*names[:-1], r"\x1b[2Jrig"}
    assert {row["name"] for row in get_csv_report(pool, "workers")} == \
        {"'=1*1", "'@sum", "'-2", 'a,"b";c', "größe", r"\x1b[2Jrig"}
    heading, *rows = pool.run("report", "workers").stdout.splitlines()
    assert {row.index(pool.address) for row in rows} == {heading.index("address")}


def test_block_appears_in_each_report(assay, litecoind, connect_miner):
    pool = assay.start_pool(litecoind)
    assert [pool.get_report(name) for name in REPORT_NAMES] == [[]] * len(REPORT_NAMES)
    address = litecoind.create_address()
    block_id = connect_miner(pool, f"{address}.rig").mine_block().block_id
    pool.wait_for_block(block_id)
    assert [(row["hash"], row["reward"]) for row in get_csv_report(pool, "blocks")] == [(block_id, "50.00000000")]
    assert [(row["address"], row["amount"]) for row in pool.get_report("payments")] == [(address, 5_000_000_000)]
    assert [(row["paid"], row["immature"]) for row in pool.get_report("payouts")] == [(0, 5_000_000_000)]
    litecoind.generate_blocks(101)
    pool.wait_for_block(block_id, "mature")
    assert [(row["paid"], row["immature"]) for row in pool.get_report("payouts")] == [(5_000_000_000, 0)]


@pytest.mark.parametrize("arguments, expected_error", [
    (["blocks"], "assay serve"),
    (["block"], "blocks, workers, payouts"),
    (["blocks", "--csv", "--json"], "--csv and --json"),
])
def test_report_failure_names_cause(assay, mock_node, arguments, expected_error):
    pool = assay.create_pool(mock_node)
    result = pool.run("report", *arguments, expected_status=2)
    assert expected_error in result.stderr and not result.stdout
    assert not pool.data_directory.exists()


def test_ledger_rejects_second_process_and_other_network(assay, mock_node, start_mock_node):
    pool = assay.start_pool(mock_node)
    assert "in use by another Assay" in pool.run("serve", expected_status=2).stderr
    pool.wait_for_work()
    pool.stop()
    other = assay.create_pool(start_mock_node(chain_name="main", height=900_000), data_dir=pool.settings["data_dir"])
    assert re.search(r'error: .*"main".*ledger\.db', other.run("serve", expected_status=2).stderr)


def test_backup_of_running_pool_is_restorable(assay, mock_node, connect_miner, tmp_path):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    miner.mine_share()
    pool.stop()
    pool.start()
    (tmp_path / "restored").mkdir()
    database = sqlite3.connect(pool.data_directory / "ledger.db")
    database.execute("VACUUM INTO ?", [str(tmp_path / "restored" / "ledger.db")])
    database.close()
    assert assay.start_pool(mock_node, data_dir=str(tmp_path / "restored")).get_share_stats()["accepted"] == 1


@pytest.mark.parametrize("fixture_directory", sorted(LEDGER_FIXTURES.glob("version-*")), ids=lambda path: path.name)
def test_ledger_from_every_release_opens_without_loss(assay, litecoind, fixture_directory):
    """Each fixture was left by SIGKILL, with shares in both the database and the journal. Never regenerate one."""
    pool = assay.create_pool(litecoind, ledger={"keep_days": 36500})
    shutil.copytree(fixture_directory, pool.settings["data_dir"])
    litecoind.stop()  # its chain lacks the fixture's blocks, so its replies would change their rows
    pool.start().stop()
    for name, expected in json.loads((fixture_directory / "reports.json").read_text()).items():
        rows = pool.get_report(name)
        assert len(rows) == len(expected) > 0
        assert [{key: row[key] for key in expected_row} for row, expected_row in zip(rows, expected)] == expected


def test_balances_of_first_release_are_paid_after_migration(assay, litecoind, connect_miner):
    fixture_directory = LEDGER_FIXTURES / "version-1-balances"
    expected = {row["address"]: row for row in json.loads((fixture_directory / "reports.json").read_text())["payouts"]}
    pool = assay.create_pool(litecoind, payout={"mode": "pplns"})
    shutil.copytree(fixture_directory, pool.settings["data_dir"])
    connect_miner(pool.start(), "rig")
    payments = pool.fetch_api("window")["payments"]
    assert {row["address"]: row["owed"] for row in payments} == {key: row["owed"] for key, row in expected.items()}
    creditors = [row for row in payments if row["owed"] > 0]
    assert creditors and all(row["amount"] >= row["owed"] for row in creditors)


def test_payment_amounts_sum_to_the_chain_without_orphans(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS, transaction_count=0)
    pool = assay.start_pool(node)
    miner = connect_miner(pool, "rig")
    block_ids = [pool.wait_for_block(miner.mine_block().block_id)["hash"] for _ in range(3)]
    node.reorganize_chain()
    pool.wait_for_block(block_ids[-1], "orphaned")
    assert [(row["status"], row["amount"], row["coinbase_amount"]) for row in get_csv_report(pool, "payments")] == \
        [("orphaned", "0.00000000", "3.12500000")] + [("accepted", "3.12500000", "3.12500000")] * 2


def test_block_report_of_stopped_pool_gives_its_height_and_time(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node)
    pool.wait_for_block(connect_miner(pool, "rig").mine_block().block_id)
    pool.stop()
    stop_height, stop_time = node.height, time.time()
    node.generate_blocks(110)
    [block] = pool.get_report("blocks")
    assert (block["confirmations"], block["as_of_height"]) == (1, stop_height)
    assert block["time"] <= block["as_of_time"] <= stop_time


def test_share_with_clock_500_days_behind_leaves_reports_whole(assay, mock_node, connect_miner, tmp_path):
    faults = SystemFaults(tmp_path)
    pool = assay.create_pool(mock_node).start(env=faults.env)
    miners = [connect_miner(pool, f"rig{index}") for index in range(3)]
    for miner, offset_days in zip(miners, [0, -500, 0]):
        faults.shift_clock(offset_days * 86400)
        miner.mine_share()
    for _ in range(2):
        pool.stop()
        assert [row["worker"] for row in pool.get_report("shares")] == ["rig0", "rig1", "rig2"]
        assert sorted(row["name"] for row in pool.get_report("workers")) == ["rig0", "rig1", "rig2"]
        pool.start()


@pytest.mark.parametrize("end_process", ["stop", "kill"])
def test_report_reads_read_only_ledger_of_stopped_pool(assay, mock_node, connect_miner, end_process):
    pool = assay.start_pool(mock_node)
    connect_miner(pool, "rig").mine_share()
    expected = [pool.get_report(name) for name in REPORT_NAMES]
    getattr(pool, end_process)()
    files = {path: path.read_bytes() for path in pool.data_directory.iterdir() if path.is_file()}
    for path in files:
        path.chmod(0o444)
    pool.data_directory.chmod(0o555)
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # or root could write
    reports = [subprocess.run([*prefix, BINARY, "report", name, "--json", "-c", pool.settings_path], text=True,
                              capture_output=True) for name in REPORT_NAMES]
    pool.data_directory.chmod(0o755)
    assert [(report.returncode, report.stderr) for report in reports] == [(0, "")] * len(REPORT_NAMES)
    assert [json.loads(report.stdout) for report in reports] == expected
    assert {path: path.read_bytes() for path in pool.data_directory.iterdir() if path.is_file()} == files
