#!/usr/bin/env python3
"""Check `assay verify` against files of known answers, on each of the given devices and CPU paths.

    tests/vectors/check.py build/assay tests/vectors --on cpu opencl:0
"""
import argparse
import concurrent.futures
import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


@dataclasses.dataclass
class Batch:
    """The vectors of one file that a single run of `assay verify` can check."""
    path: Path
    algorithm: str
    program: str | None
    expected_hashes: list[tuple[str, str]]  # (header, hash as `assay verify` prints it)


def read_batches(path: Path) -> list[Batch]:
    document = json.loads(path.read_text())
    batches: dict[tuple[str, str | None], Batch] = {}
    for vector in document.get("vectors", []):
        if "hash" not in vector or path.stem.endswith("stages"):  # intermediate values, which verify does not print
            continue
        algorithm = f"scrypt:{vector['n']}" if "n" in vector else document["algorithm"]
        program = None if "start_time" in vector else vector.get("program")
        # `assay verify` prints the most significant digit first, which is the order that Dynamo's files use.
        expected_hash = vector["hash"] if algorithm == "dynamo" else bytes.fromhex(vector["hash"])[::-1].hex()
        batch = batches.setdefault((algorithm, program), Batch(path, algorithm, program, []))
        batch.expected_hashes.append((vector["header"], expected_hash))
    return list(batches.values())


def is_device(backend: str) -> bool:
    """Return whether `backend` is a value of --device rather than a CPU path."""
    return re.fullmatch(r"auto|gpu|opencl:\d+", backend) is not None


def find_fallback_error(devices: list[dict[str, Any]], backend: str, header_count: int) -> str | None:
    """The CPU replaces a failed device and the hashes stay correct, so only the device counters show a failure."""
    opencl_devices = [device for device in devices if device["id"] != "cpu"]
    for device in opencl_devices:
        if device["retired"] or device["hardware_errors"]:
            return f"{device['id']} failed: {device}"
    validated_count = sum(device["validated"] for device in opencl_devices)
    if is_device(backend) and backend != "auto" and validated_count < header_count:
        return f"{backend} validated {validated_count} headers; expected {header_count}"
    return None


def check_batch(command: list[str], backend: str, batch: Batch) -> str | None:
    """Return an error message, or None if `backend` computed every hash of `batch` correctly."""
    with tempfile.NamedTemporaryFile("w") as program_file:
        program_file.write(batch.program or "")
        program_file.flush()
        result = subprocess.run(
            [*command, "--algo", batch.algorithm, "--device", backend if is_device(backend) else "cpu",
             *(["--program", program_file.name] if batch.program is not None else [])],
            input="".join(f"{header} 1e-12\n" for header, _ in batch.expected_hashes), text=True, capture_output=True,
            env=None if is_device(backend) else {**os.environ, "ASSAY_CPU": backend})
    if result.returncode != 0:
        return f"exit status {result.returncode}\n{result.stderr}"
    *results, statistics = map(json.loads, result.stdout.splitlines())
    if len(results) != len(batch.expected_hashes):
        return f"{len(results)} results; expected {len(batch.expected_hashes)}"
    for (header, expected_hash), actual in zip(batch.expected_hashes, results):
        if actual["hash"] != expected_hash:
            return f"header {header} has hash {actual['hash']}; expected {expected_hash}"
    error_message = find_fallback_error(statistics["devices"], backend, len(results))
    return error_message and f"{error_message}\n{result.stderr}"


def expand_backends(assay: str, names: list[str]) -> Iterator[str]:
    """Yield `names`, with "cpu" replaced by every CPU path that this machine supports."""
    listing = subprocess.run([assay, "devices", "--json"], capture_output=True, text=True, check=True).stdout
    cpu_paths = json.loads(listing.splitlines()[0])["paths"]
    for name in names:
        if name != "cpu" and name not in cpu_paths and not is_device(name):
            sys.exit(f"--on {name}: expected cpu, auto, gpu, opencl:N or a supported CPU path: {', '.join(cpu_paths)}")
        yield from cpu_paths if name == "cpu" else [name]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("assay")
    parser.add_argument("vectors", nargs="+", type=Path, help="files, or directories of them")
    parser.add_argument("--on", nargs="+", default=["cpu"], help="cpu (every path), one path, gpu or opencl:N")
    parser.add_argument("--algo", default=".*", help="only the algorithms that match this pattern in full")
    parser.add_argument("--tune", help="as for assay verify")
    parser.add_argument("--jobs", type=int, default=1, help="number of concurrent runs")
    options = parser.parse_args()
    command = [options.assay, "verify", "--json", "--stats", *(["--tune", options.tune] if options.tune else [])]
    paths = [file for path in options.vectors for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
    batches = [batch for path in paths for batch in read_batches(path) if re.fullmatch(options.algo, batch.algorithm)]

    def run_check(backend: str, batch: Batch) -> bool:
        start_time = time.monotonic()
        error_message = check_batch(command, backend, batch)
        print(f"{'FAIL' if error_message else 'ok  '} {backend:12} {batch.algorithm:13} {len(batch.expected_hashes):5}"
              f" of {batch.path.name:22} {time.monotonic() - start_time:5.1f} s {error_message or ''}\n",
              end="", flush=True)
        return not error_message

    with concurrent.futures.ThreadPoolExecutor(options.jobs) as executor:
        futures = [executor.submit(run_check, backend, batch)
                   for backend in expand_backends(options.assay, options.on) for batch in batches]
    passed_count = sum(future.result() for future in futures)
    print(f"{passed_count} of {len(futures)} runs passed")
    return 0 if futures and passed_count == len(futures) else 1


if __name__ == "__main__":
    sys.exit(main())
