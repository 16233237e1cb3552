"""`assay mine` compared with `assay bench`. BENCH_DEVICE and BENCH_ALGORITHMS select what is measured."""

import contextlib
import json
import os
import pathlib
import subprocess
import tempfile
import time

from bench_node import BenchNode
from harness import chain
from harness.assay import BINARY, Assay, make_listener, write_coin_profile
from harness.ckpool import Ckpool, PeerPoolNode
from harness.miner import get_difficulty_scale
from harness.process import ProcessManager, wait_until
from load_generator import LoadGenerator
from servers import AssayServer, run_server

DEVICE = os.environ.get("BENCH_DEVICE", "cpu")
ALGORITHMS = os.environ.get("BENCH_ALGORITHMS", "sha256d scrypt").split()
SI_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}
SHARES_PER_SECOND = 40


def measure_bench_hashrate(algorithm, seconds, *options, env=None):
    mode = "rolling" if algorithm == "sha256d" else "search"
    command = [BINARY, "bench", f"--algo={algorithm}", f"--mode={mode}", f"--seconds={seconds}", "--json", *options]
    result = subprocess.run(command, capture_output=True, check=True, timeout=200, env=os.environ | (env or {}))
    return json.loads(result.stdout)["hashes_per_second"]


def write_bench_coin(directory, algorithm):
    return write_coin_profile(directory, algorithm, version_mask="1fffe000")


def measure_miner(miner):
    """Return the first hashrate that `miner` logs, and the fraction of a core that it used after a warm-up."""
    time.sleep(4)
    start_time, start_cpu_seconds = time.monotonic(), miner.cpu_seconds
    number, prefix = miner.wait_for_log(r"mining at ([\d.]+) (\w?)H/s").groups()
    core_fraction = (miner.cpu_seconds - start_cpu_seconds) / (time.monotonic() - start_time)
    assert miner.stop() == 0
    return float(number) * SI_PREFIXES[prefix], core_fraction


def generate_scenarios(assay, node, algorithm, hashrate):
    """Yield a label, the arguments of `assay mine`, and a function that formats the pool's share counts."""
    coin = write_bench_coin(assay.directory, algorithm)
    yield "Solo", ["--coin", coin, *node.cli_options, "--address", node.create_address()], lambda: ""

    # ckpool sends a rounded difficulty but enforces the exact one, so use one significant digit.
    difficulty = float(f"{hashrate / SHARES_PER_SECOND / 2**32 * get_difficulty_scale(algorithm):.0e}")
    rig_arguments = ["--algo", algorithm, "--user", node.create_address(), "--pool"]
    pool = assay.start_pool(node, coin=coin, stratum=[make_listener(difficulty)])
    yield "For Assay", [*rig_arguments, pool.stratum_url], lambda: format_share_counts(**pool.get_share_stats())

    if algorithm == "sha256d" and os.environ.get("CKPOOL"):
        ckpool = Ckpool(assay.processes, node, difficulty)

        def format_ckpool_counts():
            results = [share["result"] for share in ckpool.read_share_log()]
            return format_share_counts(results.count(True), results.count(False))
        yield "For ckpool", [*rig_arguments, ckpool.url], format_ckpool_counts


def format_share_counts(accepted, rejected, **_other_stats):
    return f"{accepted} / {rejected}"


def benchmark_mining(_node):
    """`assay mine` as a percentage of `assay bench` on the same device, and the host's CPU time while it mines"""
    yield "Algorithm", "Mining", "Rate, %", "Of a core, %", "Shares accepted / rejected"
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        processes = ProcessManager(pathlib.Path(directory))
        stack.callback(processes.kill_all)
        assay = Assay(processes, processes.directory, processes.directory)
        node = stack.enter_context(contextlib.closing(PeerPoolNode(height=0, pow_hash=chain.sha256d)))
        for algorithm in ALGORITHMS:
            bench_hashrate = measure_bench_hashrate(algorithm, 8, f"--device={DEVICE}", env=assay.env)
            for label, arguments, format_counts in generate_scenarios(assay, node, algorithm, bench_hashrate):
                hashrate, core_fraction = measure_miner(assay.start("mine", "--device", DEVICE, *arguments))
                yield (algorithm, label, f"{100 * hashrate / bench_hashrate:.1f}", f"{100 * core_fraction:.1f}",
                       format_counts())


def are_devices_active(devices):
    return all(device["state"] == "ready" and (device["hashrate"] or not device["mines"]) for device in devices)


def measure_reply_times(algorithm, **settings):
    with tempfile.TemporaryDirectory() as directory, contextlib.closing(BenchNode(height=0)) as node:
        coin = write_bench_coin(pathlib.Path(directory), algorithm)
        with run_server(AssayServer, node, coin=coin, **settings) as server, \
                LoadGenerator(server, ["rig"] * 10) as load:
            wait_until(lambda: are_devices_active(server.pool.get_status()["devices"]), "the device to start", 120)
            stats = load.send_shares(5, rate=20)
    return [f"{stats[key] / 1000:.1f}" for key in ("p50_us", "p99_us")]


def benchmark_device_sharing(_node):
    """Reply time in milliseconds, at 20 shares per second, when the device that validates them is also mining"""
    yield "Algorithm", "p50, alone", "p99", "p50, while mining", "p99"
    device = {"device": DEVICE}
    for algorithm in ALGORITHMS:
        yield algorithm, *measure_reply_times(algorithm, validator=device), \
            *measure_reply_times(algorithm, validator=device, workers=device)
