"""The ledger under corruption, I/O errors, lost files, missing permissions and clock jumps."""

import contextlib
import json
import os
import shutil
import sqlite3
import struct
import urllib.error

import pytest

from harness.process import wait_until

SECONDS_PER_DAY = 86400


def get_health(pool):
    """Return the HTTP status and body of /healthz."""
    try:
        return 200, pool.fetch_text("/healthz")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def wait_for_health(pool, status, text=""):
    wait_until(lambda: (health := get_health(pool))[0] == status and text in health[1], f"/healthz {status} {text}")


def mine_shares(miner, count):
    """Return the headers of `count` acknowledged shares."""
    shares = [miner.find_share() for _ in range(count)]
    assert [miner.submit(share) for share in shares] == [None] * count
    return [share.header.hex() for share in shares]


def get_stored_headers(pool):
    return [share["header"] for share in pool.get_report("shares")]


def get_stored_count(pool):
    with contextlib.closing(sqlite3.connect(pool.data_directory / "ledger.db")) as database:
        return database.execute("SELECT accepted FROM pool").fetchone()[0]


def flip_bit(path, offset):
    contents = bytearray(path.read_bytes())
    contents[offset] ^= 1
    path.write_bytes(contents)
    return contents


@pytest.fixture
def pool(assay, mock_node, system_faults):
    return assay.create_pool(mock_node, payout={"mode": "pplns"}).start(env=system_faults.env)


def test_bit_flip_in_journal_loses_nothing_and_is_reported(pool, connect_miner):
    headers = mine_shares(connect_miner(pool, "rig"), 200)
    pool.kill()
    path = max(pool.data_directory.glob("ledger.journal-?"), key=lambda path: path.stat().st_size)
    damaged = flip_bit(path, 100)
    pool.start().wait_for_log(f"error: .*{path.name} is corrupt")
    assert get_stored_headers(pool) == headers
    assert [path.read_bytes() for path in pool.data_directory.glob("*.damaged-*")] == [damaged]


def test_bit_flip_in_stored_script_is_repaired_before_any_job(pool, mock_node, connect_miner):
    address = mock_node.create_address()
    script = mock_node.scripts[address]
    mine_shares(connect_miner(pool, address), 1)
    pool.stop()
    path = pool.data_directory / "ledger.db"
    while (offset := path.read_bytes().find(script)) >= 0:
        flip_bit(path, offset + len(script) - 1)
    pool.start().wait_for_log(r"error: .*a page does not match its checksum.* rows dropped: 0")
    outputs = connect_miner(pool, "rig").get_coinbase().outputs
    assert [output.script for output in outputs if output.amount] == [script]
    assert len(list(pool.data_directory.glob("ledger.db.damaged-*"))) == 1


def test_check_fails_for_row_beyond_repair(pool, mock_node, connect_miner):
    address = mock_node.create_address()
    script = mock_node.scripts[address]
    mine_shares(connect_miner(pool, address), 1)
    pool.stop()
    path = pool.data_directory / "ledger.db"
    path.write_bytes(path.read_bytes().replace(script, script[::-1]))
    assert "2 rows of the ledger are corrupt beyond repair" in pool.run("check", expected_status=1).stdout


@pytest.mark.threads
def test_failed_syncs_put_every_share_in_the_database_file(pool, system_faults, connect_miner):
    """Afterwards the power loss is total for the files whose sync failed."""
    miner = connect_miner(pool, "rig")
    wait_for_health(pool, 200)
    journal_rule = system_faults.block_calls("sync", "*/ledger.journal-?")
    system_faults.fail_calls("sync", "*/ledger.journal-?", count=1)
    headers = mine_shares(miner, 200)
    wal_rule = system_faults.fail_calls("sync", "*/ledger.db-wal", count=1000)  # the rollup is not its only writer
    journal_rule.remove()
    pool.wait_for_log(r"error: cannot sync .*ledger.journal-.*EIO")
    pool.wait_for_log(r"error: cannot roll up .*EIO")
    wal_rule.remove()
    pool.wait_for_log("the ledger rollup has recovered")
    wait_for_health(pool, 200)
    pool.kill()
    for name in "ledger.db-wal", "ledger.journal-0", "ledger.journal-1":
        (pool.data_directory / name).write_bytes(b"")
    assert get_stored_headers(pool) == headers


def test_blocked_sync_fails_health_and_loses_nothing(pool, system_faults, connect_miner):
    miner = connect_miner(pool, "rig")
    rule = system_faults.block_calls("sync", "*/ledger.journal-?")
    headers = mine_shares(miner, 5)
    wait_for_health(pool, 503, "fdatasync has been blocked")
    pool.wait_for_log("warning: the ledger is unhealthy")
    headers += mine_shares(miner, 5)
    rule.remove()
    wait_for_health(pool, 200)
    pool.kill()
    assert get_stored_headers(pool) == headers


def test_failed_read_is_an_error_and_not_an_absent_row(pool, system_faults, connect_miner):
    mine_shares(connect_miner(pool, "rig"), 1)
    pool.stop()
    with contextlib.closing(sqlite3.connect(pool.data_directory / "ledger.db")) as database, database:
        database.execute("UPDATE account SET last_share = 1, checksum = NULL")  # too old to be loaded at start
        database.execute("DELETE FROM worker")
    rule = system_faults.fail_calls("read", "*/ledger.db")
    result = pool.run("serve", env=system_faults.env, expected_status=2)
    assert "EIO" in result.stderr and "corrupt" not in result.stderr
    rule.remove()

    pool.start(env=system_faults.env).wait_for_work()
    with contextlib.closing(sqlite3.connect(pool.data_directory / "ledger.db", timeout=60)) as database, database:
        database.execute("UPDATE pool SET checksum = NULL")  # any commit empties the other connections' page caches
    rule = system_faults.fail_calls("read", "*/ledger.db")
    miner = connect_miner(pool)
    miner.subscribe()
    assert miner.authorize("rig")["result"] is not True
    pool.wait_for_log("cannot read .*EIO")
    with pytest.raises(urllib.error.HTTPError, match="503"):
        pool.fetch_api("blocks")
    rule.remove()
    mine_shares(connect_miner(pool, "rig"), 1)
    assert [worker["accepted"] for worker in pool.get_report("workers")] == [2]


@pytest.mark.parametrize("pattern", ["ledger.db", "*"])
def test_deleted_ledger_is_reported_and_loses_no_share(pool, connect_miner, pattern):
    headers = mine_shares(connect_miner(pool, "rig"), 20)
    pool.stop()
    miner = connect_miner(pool.start(), "rig")
    headers += mine_shares(miner, 20)
    if pattern == "*":
        shutil.rmtree(pool.data_directory)
    else:
        (pool.data_directory / pattern).unlink()
        headers += mine_shares(miner, 20)
    wait_for_health(pool, 503)
    pool.wait_for_log("error: .*ledger.db was deleted.* its contents were saved")
    wait_until(lambda: any(path.stat().st_size for path in pool.data_directory.glob("ledger.journal-?")))
    pool.kill()
    wait_for_health(pool.start(), 200)
    assert get_stored_headers(pool) == headers


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 0)], ids=["deleted", "truncated"])
def test_lost_journal_is_replaced_without_a_restart(pool, connect_miner, damage):
    miner = connect_miner(pool, "rig")
    headers = mine_shares(miner, 20)
    damage(pool.data_directory / "ledger.journal-1")
    pool.wait_for_log(r"error: .*ledger.journal-1 was \w+ while in use")
    headers += mine_shares(miner, 20)
    wait_until(lambda: get_stored_count(pool) >= 20)
    wait_for_health(pool, 200)
    pool.kill()
    assert get_stored_headers(pool) == headers


def test_database_truncated_while_running_is_reported_and_the_journal_is_kept(pool, connect_miner):
    pool.stop()
    path = pool.data_directory / "ledger.db"
    backup = path.read_bytes()
    miner = connect_miner(pool.start(), "rig")
    headers = mine_shares(miner, 20)
    os.truncate(path, 0)
    wait_for_health(pool, 503, "was truncated")
    headers += mine_shares(miner, 20)
    pool.stop()
    assert "truncated" in pool.run("serve", expected_status=2).stderr
    path.write_bytes(backup)
    (pool.data_directory / "ledger.db-wal").unlink(missing_ok=True)
    assert get_stored_headers(pool) == headers


@pytest.mark.parametrize("size, message", [(None, "missing"), (0, "truncated"), (20000, "corrupt")])
def test_missing_or_truncated_database_refuses_to_start(pool, connect_miner, size, message):
    mine_shares(connect_miner(pool, "rig"), 1)
    pool.stop()
    path = pool.data_directory / "ledger.db"
    path.unlink() if size is None else os.truncate(path, size)
    files = {path: path.read_bytes() for path in pool.data_directory.glob("ledger.*")}
    for command in ["serve"], ["report", "shares"]:
        assert message in pool.run(*command, expected_status=2).stderr
    assert {path: path.read_bytes() for path in pool.data_directory.glob("ledger.*")} == files


def format_wal_header():
    """Return the header of a write-ahead log, which is all that a kill during its first commit leaves."""
    words = [0x377F0683, 3007000, 8192, 0, 0x1234, 0x5678]
    first = second = 0
    for even, odd in zip(words[::2], words[1::2]):
        first = (first + even + second) % 2**32
        second = (second + odd + first) % 2**32
    return struct.pack(">8I", *words, first, second)


@pytest.mark.parametrize("wal_contents", [None, "after a kill", format_wal_header(), b"torn" * 100],
                         ids=["absent", "after a kill", "header only", "torn"])
def test_report_reads_a_read_only_directory_and_creates_no_file(assay, pool, connect_miner, cleanup, wal_contents):
    headers = mine_shares(connect_miner(pool, "rig"), 3)
    pool.kill() if wal_contents == "after a kill" else pool.stop()
    if isinstance(wal_contents, bytes):
        (pool.data_directory / "ledger.db-wal").write_bytes(wal_contents)
        (pool.data_directory / "ledger.db-shm").write_bytes(bytes(32768))
    paths = sorted(pool.data_directory.iterdir())
    assert get_stored_headers(pool) == headers and sorted(pool.data_directory.iterdir()) == paths

    for path in *paths, pool.data_directory:
        cleanup.callback(path.chmod, path.stat().st_mode)
        path.chmod(path.stat().st_mode & 0o555)
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    report = assay.start("report", "shares", "--json", "-c", pool.settings_path, prefix=prefix)
    assert report.wait() == 0, report.log
    assert [share["header"] for share in json.loads(report.log)] == headers
    server = assay.start("serve", "-c", pool.settings_path, prefix=prefix)
    assert server.wait() == 2 and "Permission denied" in server.log and "backup" not in server.log


def get_history_work(pool):
    with contextlib.closing(sqlite3.connect(pool.data_directory / "ledger.db")) as database:
        return dict(database.execute("SELECT period, sum(work) FROM history WHERE address = '' GROUP BY period"))


@pytest.mark.parametrize("offset_days", [30, -30, -500])
def test_clock_jump_deletes_no_share_worker_or_history(pool, system_faults, connect_miner, offset_days):
    """Each stop rolls up and prunes, and the last two runs start on the other side of a jump."""
    headers = mine_shares(connect_miner(pool, "before"), 10)
    miner = connect_miner(pool, "during")
    system_faults.shift_clock(offset_days * SECONDS_PER_DAY)
    headers += mine_shares(miner, 10)
    pool.stop()
    pool.start(env=system_faults.env).stop()
    system_faults.shift_clock(0)
    miner = connect_miner(pool.start(env=system_faults.env), "after")
    system_faults.fail_calls("sync", "*/ledger.journal-?", count=1)  # forces a rotation, which also prunes workers
    headers += mine_shares(miner, 10)
    wait_until(lambda: get_stored_count(pool) > 20)
    pool.stop()

    shares = pool.get_report("shares")
    assert [share["header"] for share in shares] == headers
    assert {worker["name"]: worker["accepted"] for worker in pool.get_report("workers")} == \
        {"before": 10, "during": 10, "after": 10}
    total_work = pytest.approx(sum(share["difficulty"] for share in shares), rel=1e-9, abs=0)
    assert get_history_work(pool) == {60: total_work, 900: total_work, 14400: total_work}
