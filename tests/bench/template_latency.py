"""The time that Assay takes to turn a node's reply into a job, compared with only downloading that reply."""

import contextlib
import json
import multiprocessing
import random
import socket
import statistics
import time

from bench_node import BenchNode
from harness import chain
from harness.miner import Miner
from harness.mock_server import RpcResult
from harness.process import HOST, wait_until
from servers import AssayServer, run_server

BLOCK_BYTES, ROUND_COUNT = 3_980_000, 9
IDLE_SECONDS = 0.6  # between tips, so that the previous job's proposal has ended


class TimedNode(BenchNode):
    """A node with a 4 MB template that records when it starts to send each reply. Its transactions are random bytes."""

    def __init__(self, transaction_count):
        super().__init__(transaction_count=0, fields={"weightlimit": None})
        rng = random.Random(transaction_count)
        raw_transactions = [rng.randbytes(BLOCK_BYTES // transaction_count) for _ in range(transaction_count)]
        ids = [chain.hash_to_id(chain.sha256d(raw)) for raw in raw_transactions]
        self.transactions_json = json.dumps(
            [{"data": raw.hex(), "txid": txid, "hash": txid, "depends": [], "fee": 1000, "sigops": 1,
              "weight": len(raw)} for raw, txid in zip(raw_transactions, ids)], separators=(",", ":"))
        self.inject_fault(RpcResult(None), "proposal")
        self.reply_times = []

    def record_reply(self, body):
        if len(body) > BLOCK_BYTES:
            self.reply_times.append(time.monotonic())

    def get_long_poll_count(self):
        return sum(params[0].get("longpollid") == self.tip for params in self.calls["getblocktemplate"] if params)


def download_template(port):
    """Return the time at which a template has been read into one buffer, without being parsed."""
    request = json.dumps({"method": "getblocktemplate"})
    with socket.create_connection((HOST, port)) as connection, connection.makefile("rb") as reader:
        connection.sendall(f"POST / HTTP/1.1\r\nContent-Length: {len(request)}\r\n\r\n{request}".encode())
        while not (line := reader.readline()).startswith(b"Content-Length"):
            pass
        reader.readline()
        reader.read(int(line.split()[1]))
        return time.monotonic()


def run_clients(pipe, node_port, pool_port):
    """Send the end times of a download and of the next tip's first job, for each message. This runs in its own process,
    so that it never waits for the mock node's interpreter lock."""
    with contextlib.closing(Miner((HOST, pool_port))) as miner:
        miner.log_in("rig")
        while pipe.recv():
            pipe.send(download_template(node_port))
            miner.wait_for_job(lambda job, prevhash=miner.job.prevhash: job.prevhash != prevhash)
            pipe.send(time.monotonic())


def measure_latencies(node):
    """Return the median seconds from the start of a reply to the end of its download, and to the first job."""
    download_seconds, job_seconds = [], []
    pipe, client_pipe = multiprocessing.Pipe()
    with run_server(AssayServer, node, 1) as server:
        clients = multiprocessing.get_context("fork").Process(target=run_clients, daemon=True,
                                                              args=(client_pipe, node.port, server.port))
        clients.start()
        client_pipe.close()
        time.sleep(IDLE_SECONDS)
        for _ in range(ROUND_COUNT):
            wait_until(node.get_long_poll_count, "a long poll")
            pipe.send(True)
            download_seconds.append(pipe.recv() - node.reply_times[-1])
            node.inject_fault(RpcResult(node.tip), "getbestblockhash", count=1)  # only the long poll sees the tip
            node.reply_times.clear()
            node.generate_blocks()
            job_seconds.append(pipe.recv() - node.reply_times[0])
            node.inject_fault(None, "getbestblockhash", count=0)
            time.sleep(IDLE_SECONDS)
        pipe.send(False)
        clients.join()
    return statistics.median(download_seconds), statistics.median(job_seconds)


def benchmark_template_latency(_node):
    """Milliseconds from the first byte of a 4 MB block's template to its last byte, and to the first job (medians)"""
    yield "Transactions", "Plain download", "First job", "Ratio"
    for transaction_count in 1000, 4000, 16_000:
        with contextlib.closing(TimedNode(transaction_count)) as node:
            download_seconds, job_seconds = measure_latencies(node)
        yield (transaction_count, f"{download_seconds * 1000:.1f}", f"{job_seconds * 1000:.1f}",
               f"{job_seconds / download_seconds:.1f}")
