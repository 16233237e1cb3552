"""The API's response times on a large, old pool, and their effect on shares."""

import contextlib
import pathlib
import random
import socket
import sqlite3
import statistics
import tempfile
import time
import urllib.parse

from harness.assay import ROOT
from harness.miner import Miner
from harness.process import HOST, wait_until
from harness.web import MEMBER_SETTINGS, get_member_url, send_request
from logins import log_in, read_loop_cpu_seconds
from servers import AssayServer, run_server

MEMBER_COUNT, WORKERS_PER_MEMBER, BLOCK_COUNT, REQUEST_COUNT = 200, 50, 12 * 365, 15
HISTORY_PERIODS = {60: 60, 900: 96, 14400: 180}  # seconds: count


def write_old_ledger(directory, node, addresses):
    """Write a year of blocks that each pay every member. It has version 1, so that the pool adds real checksums."""
    fixture_url = (ROOT / "tests/system/ledgers/version-1/ledger.db").as_uri() + "?immutable=1"
    now, rng = int(time.time()), random.Random(1)
    scripts = [node.scripts[address] for address in addresses]
    with contextlib.closing(sqlite3.connect(fixture_url, uri=True)) as fixture, \
            contextlib.closing(sqlite3.connect(directory / "ledger.db")) as database, database:
        for [definition] in fixture.execute("SELECT sql FROM sqlite_schema WHERE sql NOTNULL"):
            database.execute(definition)
        for name in "application_id", "user_version":
            database.execute(f"PRAGMA {name} = {fixture.execute(f'PRAGMA {name}').fetchone()[0]}")
        database.execute("INSERT INTO pool (coin) VALUES (?)", [node.coin])
        for number in range(1, BLOCK_COUNT + 1):
            database.execute("INSERT INTO block VALUES (?, ?, ?, ?, ?, 'rig', 312500000, 'mature', '', 101, 0, 1)",
                             [number, rng.randbytes(32), node.coin, number, now - 7200 * (BLOCK_COUNT - number)])
            database.executemany("INSERT INTO payment VALUES (?, ?, ?, ?, 0, 1, 0)",
                                 [(number, *member, 312500000 // MEMBER_COUNT) for member in zip(addresses, scripts)])
        database.executemany("INSERT INTO history VALUES (?, ?, ?, 1)",
                             [(period, (now // period - index) * period, address) for address in ["", *addresses]
                              for period, count in HISTORY_PERIODS.items() for index in range(count)])


def connect_workers(stack, pool, addresses):
    for address in addresses:
        miner = stack.enter_context(contextlib.closing(Miner(pool.listeners[0])))
        miner.log_in(f"{address}.rig0")
        names = [f"{address}.rig{index}" for index in range(WORKERS_PER_MEMBER)]
        log_in((miner, name) for name in names)
        for request_id in [miner.send_share(miner.find_share(), name) for name in names]:
            assert miner.wait_for_reply(request_id)["result"]
    return miner


def time_call(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def fetch_path(url, path):
    assert send_request(url, path).status == 200


def measure_share_delay(url, path, miner):
    """Return the seconds for the result of a share that is sent just after a request."""
    share = miner.find_share()
    with socket.create_connection((HOST, urllib.parse.urlsplit(url).port)) as client:
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        time.sleep(0.0005)
        delay_seconds = time_call(miner.submit, share)
        while client.recv(1 << 20):
            pass
    return delay_seconds


def read_cpu_seconds(pool):
    return pool.process.cpu_seconds, read_loop_cpu_seconds(pool)


def measure_path(pool, url, path, miner):
    start_cpu_seconds = read_cpu_seconds(pool)
    durations = [time_call(fetch_path, url, path) for _ in range(REQUEST_COUNT)]
    cpu_seconds = [(end - start) / REQUEST_COUNT for start, end in zip(start_cpu_seconds, read_cpu_seconds(pool))]
    share_delay = max(measure_share_delay(url, path, miner) for _ in range(5))
    return [f"{1000 * seconds:.1f}"
            for seconds in (statistics.median(durations), max(durations), *cpu_seconds, share_delay)]


def benchmark_api(node):
    """Whole responses with 10,000 connected workers of 200 members, and a year of 4,380 blocks, in milliseconds"""
    yield "Request", "Median", "Slowest", "CPU time", "Of that, the event loop's", "Slowest share"
    addresses = [node.create_address() for _ in range(MEMBER_COUNT)]
    operator_paths = ["/", "/healthz", "/metrics", *(f"/api/v1/{resource}" for resource in (
        "status", "workers?sort=hashrate&limit=15", "workers?state=failing&limit=15", "workers?label=rig7&limit=15",
        "workers", "blocks?limit=10", f"blocks?offset={BLOCK_COUNT - 10}&limit=10", "blocks", "chains",
        "history?span=month", "coinbase", "window?limit=10", "omitted?limit=10"))]
    member_paths = ["/ADDRESS", *(f"/api/v1/{resource}address=ADDRESS" for resource in (
        "address?", "status?", "workers?limit=15&", "blocks?limit=10&", "chains?", "history?span=month&"))]
    with contextlib.ExitStack() as stack:
        directory = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_old_ledger(directory, node, addresses)
        pool = stack.enter_context(run_server(AssayServer, node, data_dir=str(directory), payout={"mode": "pplns"},
                                              limits={"connections_per_source": 1000}, **MEMBER_SETTINGS)).pool
        miner = connect_workers(stack, pool, addresses)
        node.generate_blocks()
        miner.wait_for_tip(node.tip)
        wait_until(lambda: pool.get_status()["workers"]["accepted"] == MEMBER_COUNT * WORKERS_PER_MEMBER)
        for url, paths in (pool.url, operator_paths), (get_member_url(pool), member_paths):
            for path in paths:
                yield f"`{path}`", *measure_path(pool, url, path.replace("ADDRESS", addresses[0]), miner)
