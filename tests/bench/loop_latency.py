"""The event loop's latency under faults and loads that could block it."""

import contextlib
import pathlib
import tempfile
import time

from harness.assay import Assay, make_listener
from harness.loop_load import (LogPipe, TlsClients, get_metric, limit_memory_growth, lock_ledger, log_in_workers,
                               make_rsa_listener, start_api_request)
from harness.miner import Miner
from harness.mock_node import EASY_NBITS, MockNode
from harness.mock_server import HttpResponse
from harness.process import TIMEOUT_SECONDS, ProcessManager, wait_until

LIMIT_SECONDS = 0.1


class TimedNode(MockNode):
    def rpc_submitblock(self, *arguments):
        self.submit_time = time.monotonic()
        return super().rpc_submitblock(*arguments)


# Each case starts `pool`, applies its fault, and yields while blocks are being found.

def apply_nothing(pool, _node, _cleanup):
    pool.start()
    yield


def apply_ledger_lock(pool, _node, _cleanup):
    with lock_ledger(pool.start()):
        yield
        time.sleep(12)  # longer than the database's busy timeout


def apply_full_log_pipe(pool, _node, _cleanup):
    with LogPipe(pool).fill():
        yield


def apply_excluding_reload(pool, node, cleanup):
    addresses = [node.create_address() for _ in range(400)]
    log_in_workers(pool.start(), cleanup, [f"{address}.{index}" for address in addresses for index in range(250)])
    pool.settings["access"] = {"addresses": [node.create_address()]}
    pool.reload()
    pool.wait_for_log("reloaded")
    yield
    wait_until(lambda: pool.get_status()["stratum"]["connections"] <= 1)


def apply_tls_handshakes(pool, _node, cleanup):
    pool.settings["stratum"] = [make_listener(), make_rsa_listener(pool.assay.directory, 4096)]
    clients = cleanup.enter_context(contextlib.closing(TlsClients(pool.start().listeners[1], 2000)))
    clients.send_hellos()
    yield
    assert clients.count_answered() < len(clients.sockets), "the handshakes ended before the blocks"
    wait_until(lambda: clients.count_answered() == len(clients.sockets))


def apply_oversized_reply(pool, node, _cleanup):
    pool.start().wait_for_work()
    node.inject_fault(HttpResponse(200, '{"result":[' + "{}," * (10 << 20) + "{}]}"), "getbestblockhash", count=2)
    wait_until(lambda: not node.has_fault("getbestblockhash"))
    time.sleep(1)
    pool.wait_for_work()
    yield


def apply_unread_worker_lists(pool, _node, cleanup):
    log_in_workers(pool.start(), cleanup, [f"rig{index}" for index in range(100_000)])
    with limit_memory_growth(pool, 64 << 20):
        clients = [cleanup.enter_context(start_api_request(pool, "workers")) for _ in range(31)]
        yield
        assert all(client.recv(1) for client in clients)
        assert len(pool.fetch_api("workers")) == 100_001


CASES = {
    "No fault": apply_nothing,
    "Another program holds the ledger's write lock": apply_ledger_lock,
    "The log pipe is full": apply_full_log_pipe,
    "A reload excludes 100,000 workers": apply_excluding_reload,
    "2,000 TLS handshakes, RSA-4096": apply_tls_handshakes,
    "An RPC reply of 30 MiB": apply_oversized_reply,
    "31 unread lists of 100,000 workers, in 64 MiB": apply_unread_worker_lists,
}


def time_block(miner, node):
    block = miner.find_block()
    start_time = time.monotonic()
    miner.send_share(block)
    miner.wait_for_tip(block.block_id)
    return node.submit_time - start_time


def measure_case(apply_fault):
    with contextlib.ExitStack() as cleanup:
        node = cleanup.enter_context(contextlib.closing(TimedNode(nbits=EASY_NBITS)))
        processes = ProcessManager(pathlib.Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        cleanup.callback(processes.kill_all)
        pool = Assay(processes, processes.directory, processes.directory).create_pool(
            node, limits={"workers": 200_000, "login_seconds": TIMEOUT_SECONDS})
        with contextlib.contextmanager(apply_fault)(pool, node, cleanup):
            miner = cleanup.enter_context(contextlib.closing(Miner(pool.listeners[0])))
            miner.log_in("finder")
            block_seconds = max(time_block(miner, node) for _ in range(5))
        return get_metric(pool, "event_loop_latency_max_seconds"), block_seconds


def benchmark_loop_latency(_node):
    """The event loop's worst latency, and the slowest of 5 blocks from a plain miner to the node"""
    yield "Case", "Loop latency, ms", "Block to node, ms"
    slow_cases = []
    for name, apply_fault in CASES.items():
        results = measure_case(apply_fault)
        yield name, *(f"{1000 * seconds:.0f}" for seconds in results)
        slow_cases += [name] * (max(results) > LIMIT_SECONDS)
    assert not slow_cases, f"over {LIMIT_SECONDS} s: {slow_cases}"
