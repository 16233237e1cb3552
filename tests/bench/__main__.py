"""The entry point of `make bench`. servers.py describes how to add third-party pools to the comparison.

A benchmark is a generator that takes a BenchNode and yields a table's column headings, then its rows. Its docstring is
the table's caption."""

import contextlib
import inspect
import resource
import sys

import auxiliary_chains
import dashboard
import fault_soak
import logins
import loop_latency
import mining
import payouts
import single_core
import soak
import stratum_v2
import template_latency
import throughput
from bench_node import BenchNode

BENCHMARKS = {
    "shares": throughput.benchmark_share_rate,
    "latency": throughput.benchmark_latency,
    "memory": throughput.benchmark_memory,
    "tip": throughput.benchmark_tip_latency,
    "v2-shares": stratum_v2.benchmark_share_rate,
    "v2-memory": stratum_v2.benchmark_memory,
    "v2-tip": stratum_v2.benchmark_tip_latency,
    "v2-handshakes": stratum_v2.benchmark_handshake_rate,
    "v2-flood": stratum_v2.benchmark_handshake_flood,
    "template": template_latency.benchmark_template_latency,
    "payouts": payouts.benchmark_payout_split,
    "auxiliary": auxiliary_chains.benchmark_auxiliary_chains,
    "logins": logins.benchmark_logins,
    "access": logins.benchmark_access_reload,
    "connections": throughput.benchmark_connection_scaling,
    "ledger": throughput.benchmark_ledger_growth,
    "stalls": loop_latency.benchmark_loop_latency,
    "api": dashboard.benchmark_api,
    "abuse": soak.benchmark_abuse,
    "soak": soak.benchmark_soak,
    "faults": fault_soak.benchmark_faults,
    "mining": mining.benchmark_mining,
    "sharing": mining.benchmark_device_sharing,
    "core": single_core.benchmark_single_core,
}
EXCLUDED_BY_DEFAULT = {"ledger", "faults"}  # the first writes 10 GB; the second takes an hour


def print_table(benchmark, node):
    print(f"\n{inspect.getdoc(benchmark)}:\n")
    for index, row in enumerate(benchmark(node)):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if index == 0:
            print("|---" * len(row) + "|")


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"unknown benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}")
    max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    for name in names or [name for name in BENCHMARKS if name not in EXCLUDED_BY_DEFAULT]:
        with contextlib.closing(BenchNode()) as node:
            print_table(BENCHMARKS[name], node)


main(sys.argv[1:])
