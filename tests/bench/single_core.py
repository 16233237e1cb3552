"""Single-core hashrate, compared with the cpuminer-opt binary in CPUMINER_OPT. ASSAY_CPU selects Assay's code path."""

import os
import re
import statistics
import subprocess

from mining import SI_PREFIXES, measure_bench_hashrate
from throughput import ROUND_COUNT

ALGORITHMS = os.environ.get("BENCH_ALGORITHMS", "sha256d scrypt x11 yescrypt yescryptr16 yespower").split()
DURATION_SECONDS = 6


def measure_assay_hashrate(algorithm):
    return measure_bench_hashrate(algorithm, DURATION_SECONDS, "--device=cpu", "--threads=1")


def measure_cpuminer_hashrate(algorithm):
    """Return the rate of its fastest scan. Its "Total" lines divide by whole seconds, which overstates a short run."""
    command = [os.environ["CPUMINER_OPT"], f"--algo={algorithm}", "--benchmark", "--threads=1", "--hash-meter",
               f"--time-limit={DURATION_SECONDS}", "--no-color", "--api-bind=0"]
    log = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10 * DURATION_SECONDS).stdout
    return max(float(number) * SI_PREFIXES[prefix] for number, prefix in re.findall(r"CPU \d+: ([\d.]+) (\w?)h/s", log))


def benchmark_single_core(_node):
    """Hashes per second of nonce search on one core"""
    measure_functions = [measure_assay_hashrate]
    if os.environ.get("CPUMINER_OPT"):
        measure_functions.append(measure_cpuminer_hashrate)
    yield ("Algorithm", "Assay", "cpuminer-opt", "Ratio")[:2 * len(measure_functions)]
    for algorithm in ALGORITHMS:
        rounds = [[measure(algorithm) for measure in measure_functions] for _ in range(ROUND_COUNT)]
        assay_rate, *peer_rates = map(statistics.median, zip(*rounds))
        ratios = [f"{assay_rate / peer_rate:.2f}" for peer_rate in peer_rates]
        yield algorithm, *(f"{rate:,.0f}" for rate in (assay_rate, *peer_rates)), *ratios
