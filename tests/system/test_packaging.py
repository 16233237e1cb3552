"""Packaging: make install, the man page, shell completion, the systemd units and the demo."""

import contextlib
import json
import os
import pathlib
import re
import signal
import subprocess

import pytest

from harness.assay import BINARY, ROOT, make_listener
from harness.aux_node import make_aux_settings
from harness.certificates import make_certificate
from harness.mock_node import EASY_NBITS
from harness.mock_pool import MockPool
from harness.process import HOST, reserve_port, wait_until


def run_command(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def run_make(target, destination):
    run_command("make", "-C", ROOT, target, f"BUILD={BINARY.parent}", f"--old-file={BINARY}", "PREFIX=/opt/pool",
                f"DESTDIR={destination}", env={"PATH": os.environ["PATH"]})


def get_completions(*words):
    script = '. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); ' \
             '_assay "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    return run_command("bash", "-c", script, "-", ROOT / "packaging" / "completion.bash", BINARY, *words).split()


def find_processes_with_cwd(directory):
    for process in pathlib.Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == directory:
                yield process


def test_install_honors_prefix_and_destdir(tmp_path):
    run_make("install", tmp_path / "a root")
    prefix = tmp_path / "a root" / "opt" / "pool"
    assert run_command(prefix / "bin" / "assay", "--version").startswith("assay ")
    assert "ExecStart=/opt/pool/bin/assay serve" in (prefix / "lib/systemd/system/assay@.service").read_text()
    assert "ExecReload=/opt/pool/bin/assay reload" in (prefix / "lib/systemd/system/assay@.service").read_text()
    manual = run_command("man", "--warnings", "--local-file", prefix / "share/man/man1/assay.1")
    assert "warning" not in manual and "assay verify" in manual and "--node-dir DIR" in manual
    run_make("uninstall", tmp_path / "a root")
    assert not [path for path in prefix.rglob("*") if path.is_file()]


def test_completion_lists_commands_options_and_values(assay):
    assert get_completions("se") == ["serve"]
    assert get_completions("init", "--co") == ["--config", "--coin", "--cookie"]
    assert set(get_completions("mine", "--coin", "")) == {path.stem for path in (ROOT / "conf" / "coins").iterdir()}
    algorithms = assay.run("verify", "--algo", "none", expected_status=2).stderr.split("choose from ")[1]
    assert get_completions("bench", "--algo", "") == re.findall(r"\b[a-z][\w-]+", algorithms)
    assert {"auto", "cpu", "gpu"} <= set(get_completions("mine", "--device", ""))
    assert get_completions("mine", "--device", "=", "c") == ["cpu"]
    assert get_completions("admin", "-c", "pool.json", "ba") == ["ban", "bans"]
    assert get_completions("report", "pay") == ["payouts", "payments"]
    assert get_completions("balances", "") == ["confirm", "discard"]


def test_grafana_dashboard_queries_only_published_metrics_and_labels(assay, mock_node, cleanup):
    upstream = cleanup.enter_context(contextlib.closing(MockPool()))
    pool = assay.start_pool(mock_node, upstream=[{"url": upstream.url, "user": "account"}],
                            auxiliary=[make_aux_settings("namecoin", mock_node)])
    samples = re.findall(r'^(\w+)(?:{(\w+)="(.*)"})? ', pool.fetch_text("/metrics"), re.MULTILINE)
    dashboard = json.loads((ROOT / "packaging" / "grafana-dashboard.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(targets) >= len(dashboard["panels"]) > 0
    for target in targets:
        selectors = re.findall(r"(assay_\w+){(.*?)}", target["expr"])
        assert len(selectors) == target["expr"].count("assay_") > 0
        for name, matchers in selectors:
            labels = {(label, value) for sample, label, value in samples if sample == name}
            assert labels, name
            assert name.endswith("_total") == bool(re.match(r"rate|increase", target["expr"]))
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= {label for label, _ in labels}
            for label, values in re.findall(r'(\w+)=~?"([\w|]+)"', matchers):
                assert {(label, value) for value in values.split("|")} <= labels


def test_container_settings_are_valid(assay):
    result = assay.run("reload", "-c", ROOT / "packaging/container/settings/assay.json", expected_status=2,
                       env={"DASHBOARD_PASSWORD": "x"})
    assert "no pool is running" in result.stderr


def test_systemd_unit_passes_security_analysis():
    run_command("systemd-analyze", "security", "--offline=true", "--threshold=25", ROOT / "systemd" / "assay@.service")


def expand_system_call_group(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", run_command("systemd-analyze", "syscall-filter", name), re.MULTILINE)
    return set().union(*map(expand_system_call_group, members))


def test_systemd_unit_allows_every_system_call_and_address_family(assay, start_mock_node, connect_miner, tmp_path):
    unit = (ROOT / "systemd" / "assay@.service").read_text()
    allowed_group, denied_group = re.findall(r"SystemCallFilter=~?(.*)", unit)
    node, trace_path = start_mock_node(nbits=EASY_NBITS), tmp_path / "trace"
    certificate, key = make_certificate(tmp_path / "pool")
    pool = assay.create_pool(node, stratum=[make_listener(listen="0.0.0.0:0"),
                                            make_listener(tls_certificate=str(certificate), tls_key=str(key))])
    pool.settings["nodes"][0] |= {"url": node.url.replace(HOST, "localhost"), "zmq": f"tcp://*:{reserve_port()}"}
    # LeakSanitizer cannot run under ptrace.
    pool.start(prefix=["strace", "--daemonize", "--follow-forks", "-o", trace_path],
               env={"LSAN_OPTIONS": "detect_leaks=0"})
    pool.listeners[0] = HOST, pool.listeners[0][1]
    connect_miner(pool, "rig").mine_block()
    wait_until(lambda: pool.fetch_api("blocks"))
    pool.get_status()
    pool.run("reload")
    pool.stop()
    trace = trace_path.read_text(errors="replace")
    used_calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE)) - {"fchown"}  # SQLite calls it only as root
    assert "bind" in used_calls
    assert used_calls <= expand_system_call_group(allowed_group) - expand_system_call_group(denied_group)
    allowed_families = re.search("RestrictAddressFamilies=(.*)", unit)[1].split()
    assert {"AF_NETLINK"} <= set(re.findall(r"socket\((AF_\w+)", trace)) <= set(allowed_families)


@pytest.mark.parametrize("section", ["", "nodes", "auxiliary", "upstream", "payout", "stratum", "stratum.difficulty",
                                     "access", "limits", "workers", "http", "alerts", "ledger", "profile"])
def test_every_setting_is_documented(assay, tmp_path, section):
    unknown_setting = {"?" * 20: 1}
    (tmp_path / "profile.json").write_text(json.dumps(unknown_setting))
    for key in filter(None, reversed(section.split("."))):
        unknown_setting = {key: unknown_setting}
    settings = {"coin": "profile.json"} if section == "profile" else {"coin": "bitcoin", **unknown_setting}
    (tmp_path / "pool.json").write_text(json.dumps(settings))
    keys = assay.run("check", "-c", "pool.json", expected_status=2).stderr.split("choose from ")[1].strip().split(", ")
    manual = (ROOT / "docs" / ("coins.md" if section == "profile" else "settings.md")).read_text()
    assert [key for key in keys if not re.search(f"[`.]{key}[`.]", manual)] == []


@pytest.mark.parametrize("blocks", ["2", ""], ids=["completed", "interrupted"])
def test_demo_mines_and_leaves_no_processes_or_files(assay, processes, tmp_path, blocks):
    temp_directory = tmp_path / "scratch"
    temp_directory.mkdir()
    demo = processes.start(["env", "--default-signal", ROOT / "scripts" / "demo", BINARY, blocks],
                           env={**assay.env, "TMPDIR": temp_directory})
    demo.wait_for_log("litecoind accepted block 1")
    if not blocks:
        demo.send_signal(signal.SIGINT)
    assert demo.wait() == 0
    assert not list(find_processes_with_cwd(tmp_path))
    assert not list(temp_directory.iterdir())
