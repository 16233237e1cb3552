"""Stratum V2 beside V1, on one build of Assay in one run, and its handshake under load."""

import contextlib
import multiprocessing
import os
import socket
import statistics
import struct
import time

import throughput
from harness.process import HOST
from load_generator import LoadGenerator
from servers import AssayServer, AssayV2Extended, AssayV2Standard, run_server

SERVER_CLASSES = [AssayServer, AssayV2Extended, AssayV2Standard]
REQUEST_SIZE, RESPONSE_SIZE = 64, 234
FLOOD_CONNECTION_COUNT = 64


def benchmark_share_rate(node):
    """Thousands of shares per second of Assay's CPU time, from 100 connections"""
    return throughput.benchmark_share_rate(node, SERVER_CLASSES)


def benchmark_memory(node):
    """Assay's resident memory, idle with an empty and a full template, and for each of 10,000 named miners"""
    return throughput.benchmark_memory(node, SERVER_CLASSES)


def benchmark_tip_latency(node):
    """Milliseconds from a new block to a job, for 10,000 miners with addresses of their own (median of 7)"""
    return throughput.benchmark_tip_latency(node, SERVER_CLASSES)


def flood_handshakes(port, completed_count):
    """Any 64 bytes are a valid request, so this costs the client almost nothing and the server the full price."""
    def send_request():
        stream = socket.create_connection((HOST, port))
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        stream.sendall(os.urandom(REQUEST_SIZE))
        return stream

    streams = [send_request() for _ in range(FLOOD_CONNECTION_COUNT)]
    while True:
        with streams.pop(0) as stream:
            assert len(stream.recv(RESPONSE_SIZE, socket.MSG_WAITALL)) == RESPONSE_SIZE
        completed_count.value += 1
        streams.append(send_request())


@contextlib.contextmanager
def run_flood(server):
    """Yield the shared count of completed handshakes."""
    completed_count = multiprocessing.RawValue("q")
    process = multiprocessing.Process(target=flood_handshakes, args=[server.port, completed_count], daemon=True)
    process.start()
    try:
        yield completed_count
        assert process.is_alive(), "the flood has stopped"
    finally:
        process.kill()
        process.join()


def benchmark_handshake_rate(node):
    """Stratum V2 handshakes, with all of Assay's threads on one core and the clients on the others"""
    yield "", "Per second", "Per CPU-second"
    cores = sorted(os.sched_getaffinity(0))
    with run_server(AssayV2Extended, node) as server, contextlib.ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, cores[1:] or cores)
        for thread_id in os.listdir(f"/proc/{server.process.pid}/task"):
            os.sched_setaffinity(int(thread_id), cores[:1])

        def read_clocks():
            return time.monotonic(), server.process.cpu_seconds

        def format_rates(count, start_times):
            return (f"{count / (end - start):.0f}" for start, end in zip(start_times, read_clocks()))

        start_times = read_clocks()
        with run_flood(server) as completed_count:
            time.sleep(throughput.DURATION_SECONDS)
            yield "Accept, handshake and close", *format_rates(completed_count.value, start_times)
        users, start_times = throughput.make_user_names(node, throughput.LARGE_MINER_COUNT), read_clocks()
        with LoadGenerator(server, users):
            yield "Accept, handshake, login and first job", *format_rates(len(users), start_times)


def benchmark_handshake_flood(node):
    """Reply time in microseconds at 1,000 shares per second from 100 V2 miners, while one client on the same port keeps
    64 handshakes pending (median of the rounds)"""
    yield "", "p50", "p99", "Handshakes per second"
    users = throughput.make_user_names(node, throughput.DEFAULT_MINER_COUNT)
    samples = {"Alone": [], "Beside the flood": []}
    with run_server(AssayV2Extended, node) as server, LoadGenerator(server, users) as load:
        for _ in range(throughput.ROUND_COUNT):
            for rows, context in zip(samples.values(), [contextlib.nullcontext(), run_flood(server)]):
                start_time = time.monotonic()
                with context as completed_count:
                    stats = load.send_shares(throughput.DURATION_SECONDS, rate=1000)
                    rate = completed_count.value / (time.monotonic() - start_time) if completed_count is not None else 0
                rows.append((stats["p50_us"], stats["p99_us"], rate))
    for label, rows in samples.items():
        yield label, *(f"{statistics.median(column):.0f}" for column in zip(*rows))
