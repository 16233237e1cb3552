"""Assay's latency under abusive clients, and its resource use over a long run."""

import contextlib
import itertools
import multiprocessing
import socket
import time

from bench_node import BenchNode
from harness import chain
from harness.assay import make_listener
from harness.miner import Miner, encode_request
from harness.process import HOST
from load_generator import LoadGenerator
from servers import AssayServer, run_server


def hold_idle_connections(address):
    with contextlib.ExitStack() as stack:
        for _ in range(5000):
            stack.enter_context(socket.create_connection(address))
        time.sleep(3600)


def submit_without_reading(address):
    miner = Miner(address)
    miner.log_in("stalled")
    miner.socket.settimeout(None)
    while True:
        miner.send("mining.submit", "stalled", "unknown-job", "", "0", "0")


def send_long_lines(address):
    while True:
        with contextlib.suppress(ConnectionError), socket.create_connection(address) as stream:
            stream.sendall(b"x" * 10_000_000)
        time.sleep(0.5)


def flood_invalid_shares(address):
    """Submit as fast as the pool reads, and reconnect with a new user name after each ban."""
    for index in itertools.count():
        with contextlib.suppress(OSError), contextlib.closing(Miner(address, "yescrypt")) as miner:
            miner.log_in(f"flood{index}")
            for share in miner.generate_candidates():
                miner.send_raw(encode_request(4, "mining.submit", share.get_params(miner.user)))


def benchmark_abuse(_node):
    """A normal miner's reply time in microseconds at 40 yescrypt shares per second, all of which must be accepted.
    The abusive clients share its source address: one never reads, one sends 10 MB lines, 5,000 idle, one floods"""
    yield "", "p50", "p99", "Shares rejected", "Resident MB"
    node = BenchNode(coin="globalboost", algorithm="yescrypt", pow_hash=chain.sha256d, height=0, chain_name="regtest")
    listeners = [make_listener(), make_listener(1e6)]
    with contextlib.closing(node), run_server(AssayServer, node, stratum=listeners) as server, \
            LoadGenerator(server, ["normal"]) as load:
        abusers = [multiprocessing.Process(target=abuser, args=[server.pool.listeners[1]], daemon=True)
                   for abuser in (hold_idle_connections, submit_without_reading, send_long_lines, flood_invalid_shares)]
        for label, active_abusers in ("Alone", []), ("Beside the abusers", abusers):
            for abuser in active_abusers:
                abuser.start()
            stats = load.send_shares(10, in_flight=16, rate=40)
            assert all(abuser.is_alive() for abuser in active_abusers)
            yield (label, stats["p50_us"], stats["p99_us"], server.pool.get_share_stats()["rejected"],
                   f"{server.resident_kb / 1024:.1f}")
        for abuser in abusers:
            abuser.kill()


def submit_and_disconnect(server, users):
    with LoadGenerator(server, users) as load:
        load.send_command("start 1 0")
        assert load.send_command("stop")["unanswered"] == 0
        stats = load.send_command("stats")
        assert stats["accepted"] == stats["replies"] >= len(users), stats


def benchmark_soak(_node):
    """Memory and file descriptors over 10,000 jobs, while miners connect under new names, submit and disconnect"""
    yield "Jobs", "Connections", "Resident MB", "Descriptors"
    with contextlib.closing(BenchNode(transaction_count=20)) as node, run_server(AssayServer, node) as server, \
            contextlib.closing(Miner((HOST, server.port))) as persistent_miner:
        persistent_miner.log_in("persistent")
        for job_count in range(1, 10_001):
            if job_count % 25 == 0:
                addresses = [node.create_address() for _ in range(20)]
                submit_and_disconnect(server, [f"{addresses[index % 20]}.{index}" for index in range(1000)])
            persistent_miner.wait_for_tip(node.generate_blocks()[0])
            persistent_miner.mine_share()
            if job_count % 1000 == 0:
                yield job_count, 40 * job_count, f"{server.resident_kb / 1024:.1f}", server.process.descriptor_count
