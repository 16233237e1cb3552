"""`assay bench` and `assay devices`: device selection, the kernel and tuning caches, and the tuner."""

import os
import pathlib

import pytest

from harness.assay import FAST_KERNEL_BUILD_ENV, parse_json_lines

SHORT_RUN_OPTIONS = ["--algo", "sha256d", "--seconds", 0.05]


@pytest.fixture
def no_platform_env(tmp_path):
    (tmp_path / "vendors").mkdir()
    return {"OCL_ICD_VENDORS": str(tmp_path / "vendors"), "OCL_ICD_FILENAMES": ""}


def run_json_command(assay, *arguments, **options):
    """Run a command with --json, and return its rows and its stderr."""
    result = assay.run(*arguments, "--json", timeout_seconds=300, **options)
    return parse_json_lines(result.stdout), result.stderr


def test_devices_lists_cpu_then_opencl(assay, no_platform_env):
    rows, _ = run_json_command(assay, "devices")
    assert [row["device"] for row in rows[:2]] == ["cpu", "opencl:0"]
    assert "portable" in rows[0]["paths"] and rows[1]["memory_bytes"] > 0
    assert rows[1]["name"] in assay.run("devices").stdout
    rows, log = run_json_command(assay, "devices", env=no_platform_env)
    assert len(rows) == 1 and "no OpenCL platform" in log


@pytest.mark.parametrize("device", ["cpu", "opencl:0"])
def test_bench_reports_rates_and_hit_counts(assay, device):
    (fixed, rolling, validate), log = run_json_command(assay, "bench", *SHORT_RUN_OPTIONS, "--device", device)
    assert (fixed["versions"], rolling["versions"], validate["mode"]) == ("fixed", "rolling", "validate")
    for row in fixed, rolling:
        assert (row["algo"], row["device"], row["mode"], row["sound"]) == ("sha256d", device, "search", True)
        assert row["hashes_per_second"] > 0 and 0.1 < row["hits_found"] / row["hits_expected"] < 4
    assert validate["hashes_per_second"] >= max(batch["hashes_per_second"] for batch in validate["batches"]) > 0
    assert "tuning" not in log


def test_auto_does_not_load_cpu_opencl_driver(assay, mock_node):
    pool = assay.start_pool(mock_node, validator={"device": "auto"})
    assert [device["id"] for device in pool.get_status()["devices"]] == ["cpu"]
    assert "pocl" not in pathlib.Path(f"/proc/{pool.process.pid}/maps").read_text()


def test_missing_platform_warns_once_for_auto_and_fails_for_gpu(assay, no_platform_env):
    rows, log = run_json_command(assay, "bench", *SHORT_RUN_OPTIONS, env=no_platform_env)
    assert {row["device"] for row in rows} == {"cpu"} and log.count("no OpenCL platform") == 1
    assert "no OpenCL GPU" in assay.run("bench", "--device", "gpu", env=no_platform_env, expected_status=2).stderr


def test_auto_selects_every_gpu(assay, faulty_devices):
    rows, _ = run_json_command(assay, "bench", *SHORT_RUN_OPTIONS, "--mode", "validate", "--threads", 1,
                               env={**faulty_devices.gpu_env, "POCL_DEVICES": "pthread pthread"})
    assert [row["device"] for row in rows] == ["cpu", "opencl:0", "opencl:1", "auto"]


@pytest.mark.parametrize("fault, mode", [("garbage", "search"), ("zeros", "search"), ("bit_flip", "validate")])
def test_faulty_device_reports_no_rate(assay, faulty_devices, fault, mode):
    faulty_devices.inject_fault(fault)
    rows, log = run_json_command(assay, "bench", *SHORT_RUN_OPTIONS, "--device", "opencl:0", "--mode", mode,
                                 env=faulty_devices.env, expected_status=2)
    assert not rows and f"error: sha256d {mode} on opencl:0" in log


def test_cached_kernel_skips_compiler_and_failed_build_prints_log(assay, faulty_devices, tmp_path):
    cache = tmp_path / "cache"
    build_command = ["bench", *SHORT_RUN_OPTIONS, "--device", "gpu", "--mode", "validate", "--build-only"]
    env = {**faulty_devices.gpu_env, "CACHE_DIRECTORY": str(cache)}
    assay.run(*build_command, env=env, timeout_seconds=300)
    faulty_devices.inject_fault("miscompile")
    assay.run(*build_command, env=env)
    cache_file, = cache.iterdir()
    os.truncate(cache_file, cache_file.stat().st_size // 2)
    log = assay.run(*build_command, env=env, expected_status=2).stderr
    assert "opencl:0: error: " in log and "injected compile error" in log


def test_tuning_keeps_pinned_params_and_is_cached(assay, tmp_path):
    search_command = ["bench", *SHORT_RUN_OPTIONS, "--device", "opencl:0", "--mode", "search"]
    env = {"CACHE_DIRECTORY": str(tmp_path / "cache")}
    (first,), _ = run_json_command(assay, *search_command, env=env)
    pinned_params = ",".join(f"{name}={value}" for name, value in first["tuning"].items() if name != "waves")
    (tuned,), log = run_json_command(assay, *search_command, "--retune", "--tune", pinned_params, env=env)
    assert "default values" in log and {**tuned["tuning"], "waves": 0} == {**first["tuning"], "waves": 0}
    (cached,), log = run_json_command(assay, *search_command, "--tune", pinned_params, env=env)
    assert "tuning" not in log and len(list((tmp_path / "cache").glob("*.tuning"))) == 1
    assert run_json_command(assay, *search_command, "--tune", "waves=3")[0][0]["tuning"]["waves"] == 3


def test_memory_limit_bounds_launch_size(assay):
    search_command = ["bench", "--seconds", 0.05, "--device", "opencl:0", "--mode", "search", "--memory", 1]
    (row,), _ = run_json_command(assay, *search_command, "--algo", "scrypt:16", "--tune", "waves=1000",
                                 env=FAST_KERNEL_BUILD_ENV)
    assert row["launch_nonces"] * 128 * 16 <= 1 << 20
    assert "more than the 1 MB" in assay.run(*search_command, "--algo", "yescrypt", expected_status=2).stderr


def test_invalid_option_error_lists_valid_values(assay):
    for options, expected_hint in [(["--mode", "x"], "validate"), (["--algo", "x"], "yespower"),
                                   (["--tune", "a=1"], "--algo"), ([*SHORT_RUN_OPTIONS, "--tune", "a=1"], "waves"),
                                   ([*SHORT_RUN_OPTIONS, "--tune", "waves"], "such as"),
                                   ([*SHORT_RUN_OPTIONS, "--kernel", "x"], "nvidia")]:
        assert expected_hint in assay.run("bench", *options, expected_status=2).stderr
