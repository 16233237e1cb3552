"""The login rate for new addresses, and the event loop's latency during a reload of access.addresses."""

import contextlib
import pathlib
import signal
import threading
import time

from harness.miner import Miner
from servers import AssayServer, run_server

NODE_LATENCY_SECONDS = 0.04
NEW_ADDRESS_COUNT = 3000
LIST_SIZE = 20_000


class LookupMonitor:
    """Delays each of `node`'s validateaddress requests, and records their number and the most that overlap."""

    def __init__(self, node):
        self.request_count = self.active_count = self.max_active_count = 0
        self.lock, self.handle_request = threading.Lock(), node.handle_request
        node.handle_request = self.delay_request

    def delay_request(self, request, authorization):
        if isinstance(request, list) or request["method"] == "validateaddress":
            with self.lock:
                self.request_count += 1
                self.active_count += 1
                self.max_active_count = max(self.max_active_count, self.active_count)
            time.sleep(NODE_LATENCY_SECONDS)
            with self.lock:
                self.active_count -= 1
        return self.handle_request(request, authorization)


def open_connections(stack, server, count):
    return [stack.enter_context(contextlib.closing(Miner(server.pool.listeners[0]))) for _ in range(count)]


def log_in(logins):
    """Send every (miner, user) login, then wait for the replies."""
    requests = [(miner, miner.send("mining.authorize", user, "x")) for miner, user in logins]
    assert all(miner.wait_for_reply(request_id)["result"] for miner, request_id in requests)


def benchmark_logins(node):
    """Logins with new addresses, all at once, against a node with 40 ms latency"""
    yield "Logins", "Per second", "RPC requests", "Most concurrent"
    addresses = [node.create_address() for _ in range(NEW_ADDRESS_COUNT)]
    with run_server(AssayServer, node) as server, contextlib.ExitStack() as stack:
        miners, monitor = open_connections(stack, server, len(addresses)), LookupMonitor(node)
        start_time = time.monotonic()
        log_in(zip(miners, addresses))
        rate = len(addresses) / (time.monotonic() - start_time)
        yield len(addresses), f"{rate:.0f}", monitor.request_count, monitor.max_active_count


def read_loop_cpu_seconds(pool):
    """Return the CPU time of the event loop, which is the main thread."""
    return int(pathlib.Path(f"/proc/{pool.process.pid}/schedstat").read_text().split()[0]) / 1e9


def measure_reload(pool, observer, is_done):
    """Reload, and ping until is_done(elapsed seconds).

    Return the slowest ping and the loop's most CPU time between two pings, in milliseconds."""
    pool.write_settings()
    start_time, cpu_seconds, max_ping_seconds, max_cpu_seconds = time.monotonic(), read_loop_cpu_seconds(pool), 0, 0
    pool.process.send_signal(signal.SIGHUP)
    while not is_done(time.monotonic() - start_time):
        time.sleep(0.001)
        ping_time, previous_cpu_seconds = time.monotonic(), cpu_seconds
        observer.call("mining.ping")
        max_ping_seconds = max(max_ping_seconds, time.monotonic() - ping_time)
        cpu_seconds = read_loop_cpu_seconds(pool)
        max_cpu_seconds = max(max_cpu_seconds, cpu_seconds - previous_cpu_seconds)
    return f"{max_ping_seconds * 1000:.0f}", f"{max_cpu_seconds * 1000:.0f}"


def measure_reloads(node, connection_count, workers_per_connection):
    address, others = node.create_address(), [node.create_address() for _ in range(LIST_SIZE)]
    with run_server(AssayServer, node, limits={"connections": 20_000, "connections_per_source": 20_000}) as server, \
            contextlib.ExitStack() as stack:
        pool, [observer] = server.pool, open_connections(stack, server, 1)
        observer.log_in("observer")
        for index, miner in enumerate(open_connections(stack, server, connection_count)):
            log_in((miner, f"{address}.{index}.{number}") for number in range(workers_per_connection))
        pool.settings["access"] = {"addresses": [*others, address]}
        for name in "20,000 new addresses", "Unchanged":
            yield name, *measure_reload(pool, observer, lambda seconds: seconds > 3)
        pool.settings["access"] = {"addresses": others[:1]}
        yield "Excludes every worker", *measure_reload(pool, observer, lambda seconds: seconds > 5)
        assert pool.get_status()["stratum"]["connections"] == 1


def benchmark_access_reload(node):
    """Reloads of access.addresses, in milliseconds"""
    yield "Connections", "Workers", "List", "Slowest ping", "Most CPU time between pings"
    for connection_count, workers_per_connection in (400, 250), (15_000, 1):
        for row in measure_reloads(node, connection_count, workers_per_connection):
            yield connection_count, connection_count * workers_per_connection, *row
