"""Throughput, latency and memory of Assay, compared with the do-nothing server and third-party pools."""

import contextlib
import os
import resource
import statistics
import time

from bench_node import BenchNode
from load_generator import LoadGenerator
from servers import AssayServer, NullPool, list_server_classes, run_server

DURATION_SECONDS, ROUND_COUNT = int(os.environ.get("BENCH_SECONDS", 3)), int(os.environ.get("BENCH_ROUNDS", 3))
DEFAULT_MINER_COUNT, LARGE_MINER_COUNT = 100, 10_000
SERVER_CLASSES = list_server_classes()
DEFAULT_LEDGER_MB = int(os.environ.get("BENCH_LEDGER_MB", 1024))


def make_user_names(node, user_count):
    address = node.create_address()
    return [f"{address}.{index}" for index in range(user_count)]


def measure_load(server_class, node, miner_count=DEFAULT_MINER_COUNT, **load_options):
    users = make_user_names(node, miner_count)
    with run_server(server_class, node, miner_count) as server, LoadGenerator(server, users) as load:
        return load.send_shares(DURATION_SECONDS, **load_options)


def measure_share_rates(node, server_classes, **load_options):
    """Return each server's thousands of shares per CPU-second. Rounds are interleaved, so noise affects all alike."""
    rounds = [[measure_load(server_class, node, **load_options) for server_class in server_classes]
              for _ in range(ROUND_COUNT)]
    return [statistics.median(stats["replies"] / stats["cpu_seconds"] / 1000 for stats in server_rounds)
            for server_rounds in zip(*rounds)]


def benchmark_share_rate(node, server_classes=SERVER_CLASSES):
    """Thousands of shares per second of the server's CPU time, from 100 connections"""
    yield "In flight", *(server_class.name for server_class in server_classes)
    for in_flight in 1, 16:
        rates = measure_share_rates(node, server_classes, in_flight=in_flight)
        yield in_flight, *(f"{rate:.0f}" for rate in rates)


def benchmark_latency(node):
    """Reply time in microseconds, at 1,000 shares per second from 100 connections"""
    yield "Server", "p50", "p99"
    for server_class in SERVER_CLASSES:
        stats = measure_load(server_class, node, rate=1000)
        yield server_class.name, stats["p50_us"], stats["p99_us"]


def benchmark_memory(node, server_classes=SERVER_CLASSES):
    """Resident memory, idle with an empty and a full template, and for each of 10,000 named miners"""
    yield "Server", "Empty, MB", "Full, MB", "Per connection, kB"
    for server_class in server_classes:
        with contextlib.closing(BenchNode(transaction_count=0)) as empty_node, \
                run_server(server_class, empty_node, LARGE_MINER_COUNT) as server:
            empty_kb = server.resident_kb
        with run_server(server_class, node, LARGE_MINER_COUNT) as server:
            idle_kb = server.resident_kb
            with LoadGenerator(server, make_user_names(node, LARGE_MINER_COUNT)) as load:
                load.send_shares(1, rate=LARGE_MINER_COUNT / 2)
                connection_kb = (server.resident_kb - idle_kb) / LARGE_MINER_COUNT
                yield server_class.name, f"{empty_kb / 1024:.1f}", f"{idle_kb / 1024:.1f}", f"{connection_kb:.2f}"


def measure_median_tip_latency(load):
    """Return the median over 7 blocks of each value of LoadGenerator.measure_tip_latency()."""
    samples = []
    for _ in range(7):
        time.sleep(1.3)
        samples.append(load.measure_tip_latency())
    return [statistics.median(column) for column in zip(*samples)]


def benchmark_tip_latency(node, server_classes=SERVER_CLASSES):
    """Milliseconds from a new block to a full job, for 10,000 miners with addresses of their own (median of 7)"""
    yield "Server", "First miner", "Last miner", "Server's CPU time"
    addresses = [node.create_address() for _ in range(LARGE_MINER_COUNT)]
    for server_class in filter(lambda server_class: server_class.has_node, server_classes):
        with run_server(server_class, node, LARGE_MINER_COUNT) as server, LoadGenerator(server, addresses) as load:
            medians = measure_median_tip_latency(load)
        yield server_class.name, *(f"{seconds * 1000:.0f}" for seconds in medians)


def measure_idle_cpu(node, miner_count):
    """Return the fraction of a core that Assay uses to send idle miners a new job every 30 seconds."""
    users = make_user_names(node, miner_count)
    with run_server(AssayServer, node, miner_count) as server, LoadGenerator(server, users):
        start_cpu_seconds = server.process.cpu_seconds
        time.sleep(60)
        return (server.process.cpu_seconds - start_cpu_seconds) / 60


def benchmark_connection_scaling(node):
    """Thousands of shares per CPU-second as the connections grow, up to the limit on open files; one in flight"""
    max_connections = resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 200
    yield "Connections", AssayServer.name, NullPool.name, "Assay with no shares, % of a core"
    for miner_count in sorted({min(limit, max_connections) for limit in (100, 1000, 10_000, 100_000)}):
        rates = measure_share_rates(node, [AssayServer, NullPool], miner_count=miner_count)
        yield miner_count, *(f"{rate:.1f}" for rate in rates), f"{100 * measure_idle_cpu(node, miner_count):.1f}"


def benchmark_ledger_growth(node):
    """Under PPLNS, with every share in the window, as the ledger grows to ten times its default limit; 16 in flight"""
    yield "Ledger, MB", "Shares stored", "Thousands per CPU-second", "A new tip to the last of 100, ms"
    settings = {"payout": {"mode": "pplns"}, "ledger": {"keep_mb": 10 * DEFAULT_LEDGER_MB}}
    with run_server(AssayServer, node, **settings) as server, \
            LoadGenerator(server, [node.create_address() for _ in range(DEFAULT_MINER_COUNT)]) as load:
        database_path = server.pool.data_directory / "ledger.db"
        for megabytes in 0, DEFAULT_LEDGER_MB, 10 * DEFAULT_LEDGER_MB:
            while database_path.stat().st_size < megabytes << 20:
                load.send_shares(DURATION_SECONDS, in_flight=16)
                load.measure_tip_latency()
            size_mb, share_count = database_path.stat().st_size >> 20, server.pool.get_share_stats()["accepted"]
            stats = load.send_shares(5 * DURATION_SECONDS, in_flight=16)  # long enough for several roll-ups
            tip_seconds = measure_median_tip_latency(load)[1]
            share_rate = stats["replies"] / stats["cpu_seconds"]
            yield size_mb, f"{share_count:,}", f"{share_rate / 1000:.0f}", f"{tip_seconds * 1000:.1f}"
