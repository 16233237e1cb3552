"""What auxiliary chains add to the latency of a new tip."""

import contextlib
import pathlib
import statistics
import time

from harness import chain
from harness.aux_node import MERGED_MINING_MAGIC, MockAuxNode, make_aux_settings
from harness.miner import Miner
from harness.mock_node import HARD_NBITS
from harness.process import HOST, wait_until
from load_generator import LoadGenerator
from servers import AssayServer, run_server

CHAIN_COUNT, ROUND_COUNT = 4, 15
CASES = [("pplns", 10), ("pplns", 255), ("pplns", 5000), ("solo", 5000)]  # payout.mode, and the member count
IDLE_SECONDS = 0.2  # between tips, so that the previous job has been sent and proposed


def get_commitment(job):
    return job.coinb2.partition(MERGED_MINING_MAGIC)[2][:32]


def measure_tip_seconds(load):
    """Return the seconds from a block until the first and the last miner's job, and the event loop's CPU time."""
    path = pathlib.Path("/proc/{0}/task/{0}/schedstat".format(load.server.process.pid))
    start_nanoseconds = int(path.read_text().split()[0])
    first, last, _ = load.measure_tip_latency()
    return first, last, (int(path.read_text().split()[0]) - start_nanoseconds) / 1e9


def measure_aux_tip_seconds(server, aux_node):
    """Return the seconds from a block of `aux_node` until a new miner's job has another commitment."""
    with contextlib.closing(Miner((HOST, server.port))) as miner:
        commitment, start_time = get_commitment(miner.log_in("rig")), time.monotonic()
        aux_node.generate_blocks()
        miner.wait_for_job(lambda job: get_commitment(job) != commitment)
        return time.monotonic() - start_time


def measure_medians(measure):
    """Return the median of each value that `measure` returns, in milliseconds."""
    rounds = []
    for _ in range(ROUND_COUNT):
        time.sleep(IDLE_SECONDS)
        rounds.append(measure())
    return [statistics.median(values) * 1000 for values in zip(*rounds)]


def measure_pool(node, aux_nodes, mode, users):
    """Return the medians of measure_tip_seconds and, with `aux_nodes`, of measure_aux_tip_seconds."""
    auxiliary = [make_aux_settings(f"aux{index}", aux_node) for index, aux_node in enumerate(aux_nodes)]
    with run_server(AssayServer, node, len(users), payout={"mode": mode}, auxiliary=auxiliary) as server:
        wait_until(lambda: all(item["node"]["height"] for item in server.pool.get_status()["auxiliary"]))
        with LoadGenerator(server, users) as load:
            load.send_shares(1)
            time.sleep(3)  # every member's address is confirmed, and the blocks follow the window
            assert not aux_nodes or server.pool.log.count(" address of ") == len(users) * len(aux_nodes)
            medians = measure_medians(lambda: measure_tip_seconds(load))
            aux_tip = aux_nodes and measure_medians(lambda: [measure_aux_tip_seconds(server, aux_nodes[0])])
            return medians + aux_tip


def benchmark_auxiliary_chains(node):
    """Milliseconds from a new block to a job, with no auxiliary chain and with four. Each member is connected, and has
    an auxiliary address of its own (medians of 15)"""
    yield ("Mode", "Members", "First miner: none", "four", "Last miner: none", "four",
           "Event loop's CPU time: none", "four", "After an auxiliary tip")
    with contextlib.ExitStack() as stack:
        aux_nodes = [stack.enter_context(contextlib.closing(MockAuxNode(index + 2, chain.sha256d, chain_name="main")))
                     for index in range(CHAIN_COUNT)]
        for aux_node in aux_nodes:
            aux_node.nbits, aux_node.scripts = HARD_NBITS, aux_nodes[0].scripts  # one address serves all four
        for mode, member_count in CASES:
            addresses = [node.create_address() for _ in range(member_count)]
            alone = measure_pool(node, [], mode, addresses)
            *merged, aux_tip = measure_pool(
                node, aux_nodes, mode, [f"{address}.{aux_nodes[0].create_address('legacy')}" for address in addresses])
            values = [value for pair in zip(alone, merged) for value in pair] + [aux_tip]
            yield mode, member_count, *(f"{value:.1f}" for value in values)
