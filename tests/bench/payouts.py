"""The payout work of a new tip, measured by payout_split.c."""

import json
import subprocess

from servers import TOOLS_DIRECTORY


def benchmark_payout_split(_node):
    """Median CPU time of a job's split and of its six coinbase variants, and the memory that the job keeps for them"""
    yield "Members", "Blocks found", "Split, ms", "Variants, ms", "KiB per job"
    for member_count, block_count in [(2000, 1), (2000, 500), (30_000, 0), (30_000, 1), (30_000, 50)]:
        argv = [TOOLS_DIRECTORY / "payout_split", str(member_count), str(block_count)]
        result = json.loads(subprocess.run(argv, check=True, capture_output=True).stdout)
        yield (member_count, block_count, f"{result['split_microseconds'] / 1000:.2f}",
               f"{result['variants_microseconds'] / 1000:.2f}", result["retained_bytes"] // 1024)
