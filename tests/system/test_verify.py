"""`assay verify`: input formats, results and errors."""

import json
import os
import pty
import random
import re
import subprocess

import pytest

from harness import chain
from harness.assay import BINARY, ROOT, parse_json_lines
from harness.miner import DIFFICULTY_1_TARGET, get_difficulty_scale

GENESIS = next(vector for vector in json.loads((ROOT / "tests/vectors/sha256d.json").read_text())["vectors"]
               if vector["note"] == "Bitcoin genesis")["header"]
GENESIS_ID = "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f"


def run_verify(assay, text, *options, algorithm="sha256d", **run_options):
    """Run `assay verify --json` with `text` as stdin, and return its rows and its stderr."""
    result = assay.run("verify", "--algo", algorithm, "--json", *options, input=text, **run_options)
    return parse_json_lines(result.stdout), result.stderr


def make_random_headers(count):
    rng = random.Random(count)
    return [rng.randbytes(80) for _ in range(count)]


def test_header_is_checked_against_its_nbits_by_default(assay):
    rows, log = run_verify(assay, GENESIS + "\n")
    assert rows == [{"line": 1, "hash": GENESIS_ID, "difficulty": pytest.approx(2536.4263), "valid": True}]
    assert "1 header: 1 valid, 0 invalid" in log
    assert assay.run("verify", "-a", "sha256d", input=GENESIS).stdout.split()[:3] == ["1", "valid", GENESIS_ID]
    assert not run_verify(assay, GENESIS[:-1] + "0", expected_status=1)[0][0]["valid"]


def test_repeated_header_counts_once_and_quiet_prints_only_failures(assay):
    headers = make_random_headers(20000)
    text = "".join(header.hex() + "\n" for header in [*headers, *headers[::-1000]])
    rows, log = run_verify(assay, text, "--difficulty", 1e-12, "--quiet", expected_status=1)
    assert [(row["line"], row["valid"], row["duplicate"]) for row in rows] == \
        [(line, False, True) for line in range(20001, 20021)]
    assert "20020 headers: 20000 valid, 0 invalid, 20 duplicates" in log
    result = assay.run("verify", "-a", "sha256d", input=f"{GENESIS}\n" * 1000, expected_status=1)
    assert [line.split()[1] for line in result.stdout.splitlines()] == ["valid"] + ["duplicate"] * 999
    rows, _ = run_verify(assay, f"{GENESIS} 3000\n{GENESIS} 2000\n", expected_status=1)
    assert [row["valid"] for row in rows] == [False, True]


def test_input_without_headers_is_an_error(assay):
    for text in "", "\n# note\n", "header,difficulty\n", "[]\n", "sep=;\n":
        assert "no header" in run_verify(assay, text, expected_status=2)[1]
    run_verify(assay, "", "--format", "raw", expected_status=2)


def test_separator_line_is_read_and_empty_difficulty_is_an_error(assay):
    for text in f"sep=;\r\nheader;difficulty\r\n{GENESIS};2000\r\n", f'\ufeff"sep=|"\n{GENESIS}|2000\n':
        assert run_verify(assay, text)[0][0]["valid"]
    for row in f"{GENESIS},", GENESIS:
        rows, log = run_verify(assay, f"header,difficulty\n{GENESIS},1\n{row}\n{'#' * 50}\n", expected_status=1)
        assert len(rows) == 1 and "line 3: the difficulty column is empty" in log


def test_raw_headers_are_read_only_with_their_format(assay, tmp_path):
    headers = [bytes.fromhex(GENESIS), *make_random_headers(30000)]
    (tmp_path / "raw").write_bytes(b"".join(headers) + b"12345")
    rows, log = run_verify(assay, "", "raw", "--format", "raw", "--difficulty", 1e-12, expected_status=1)
    assert [row["hash"] for row in rows] == [chain.hash_to_id(chain.sha256d(header)) for header in headers]
    assert "header 30002: the last header has 5 bytes" in log
    assert "--format raw" in run_verify(assay, "", "raw", expected_status=2)[1]


def test_node_output_is_read_as_blocks_and_as_json(assay, litecoind):
    def verify(text, **options):
        rows, log = run_verify(assay, text, algorithm="scrypt", **options)
        return [(row["hash"], row["valid"]) for row in rows], log

    block_ids = [litecoind.call_rpc("getblockhash", height) for height in (0, 1, litecoind.height)]
    blocks = [litecoind.call_rpc("getblock", block_id, 0) for block_id in block_ids]
    headers = [litecoind.call_rpc("getblockheader", block_id) for block_id in block_ids]
    expected = [(chain.hash_to_id(chain.scrypt(bytes.fromhex(block[:160]))), True) for block in blocks]
    for text in ["\n".join(blocks), "\n".join(block + "00" * 1200000 for block in blocks), json.dumps(headers),
                 "\n".join(json.dumps(header, indent=2) for header in headers),
                 "\n".join(json.dumps({"result": result, "id": 1}) for result in [blocks[0], *headers[1:]]),
                 json.dumps([litecoind.call_rpc("getblock", block_id, 2) for block_id in block_ids], indent=1)]:
        assert verify(text)[0] == expected
    altered = "\n".join(json.dumps(header) for header in [headers[0], headers[1] | {"time": 5}, headers[2]])
    results, log = verify(altered, expected_status=1)
    assert results == expected[::2] and "line 2: " in log
    assert "truncated" in verify(json.dumps(headers)[:-1], expected_status=1)[1]
    assert "merge-mined" in verify(blocks[0][:160] + blocks[0][162:], expected_status=1)[1]


def test_line_difficulty_overrides_option(assay):
    rows, _ = run_verify(assay, f"{GENESIS} 2536\n{GENESIS}\n{GENESIS} 2537\n", "--difficulty", 3000, expected_status=1)
    assert [row["valid"] for row in rows] == [True, False, False]


@pytest.mark.parametrize("algorithm, count, options", [
    ("sha256d", 40000, []), ("sha256d", 9000, ["--threads", 1]), ("scrypt", 300, []),
    ("sha256d", 40000, ["--device", "opencl:0"])])
def test_long_input_is_answered_in_order(assay, algorithm, count, options):
    headers, scale = make_random_headers(count), get_difficulty_scale(algorithm)
    text = "".join(f"{header.hex()} {2.0**-30 * scale}\n" for header in headers)
    rows, log = run_verify(assay, text, *options, algorithm=algorithm, expected_status=1, timeout_seconds=180)
    assert len(rows) == count and "warning" not in log
    for line, (row, header) in enumerate(zip(rows, headers), 1):
        value = chain.hash_to_int(getattr(chain, algorithm)(header))
        assert (row["line"], int(row["hash"], 16), row["valid"]) == (line, value, value <= 0xFFFF << 238)
        assert abs(row["difficulty"] * value / DIFFICULTY_1_TARGET / scale - 1) < 2e-9


@pytest.mark.parametrize("input_template", [
    "\ufeff{h} 2000\r\n{h} 3000\r\n", "{H}\t2000\r{H}\t3000", "\n  0x{h} ,2e3  \n\n# note\n0X{H}; 3000.0;\n,,\n",
    '"{h}","2000"\n"{h}","3000"\n', "header,difficulty\n{h},2000\n{h},3000\n", "Header Difficulty\n{h} 2000\n{h} 3000",
    'Worker;Block header;Share difficulty\n"a;""b";{h};2000\nrig 2;{h};3000\n',
    "Block headers, exported Monday\n{h},2000\n{h},3000\n",
    "header_hash,header,network_difficulty,difficulty\n0,{h},1,2000\n0,{h},1,3000\n",
    "header,difficulty,worker,hash_difficulty\n{h},2000,a b,1\n{h},3000,,1\n"])
def test_common_text_and_csv_formats_are_accepted(assay, input_template):
    rows, log = run_verify(assay, input_template.format(h=GENESIS, H=GENESIS.upper()), expected_status=1)
    assert [(row["hash"], row["valid"]) for row in rows] == [(GENESIS_ID, True), (GENESIS_ID, False)]
    assert "error" not in log


@pytest.mark.parametrize("line, expected_error", [
    (GENESIS[2:], " 158"), (GENESIS[:9] + "g" + GENESIS[10:], "character 10"),
    (GENESIS + " 0", "above 0"), (GENESIS + " nan", "above 0"), (GENESIS + ";1,5", "1024.5"),
    (GENESIS + " 1 024", "1024.5"), (GENESIS + "\0", "not text"), ("0" * 300000, "too long")], ids=range(8))
def test_invalid_line_is_reported_and_others_are_verified(assay, line, expected_error):
    rows, log = run_verify(assay, f"{GENESIS}\n{line}\n{GENESIS}\n", expected_status=1)
    assert [row["line"] for row in rows] == [1, 3]
    assert "line 2: " in log and expected_error in log and "1 line could not be read" in log


def test_ambiguous_csv_header_is_reported(assay):
    rows, log = run_verify(assay, f"header,network_difficulty,share_diff\n{GENESIS},3000,2000\n", expected_status=1)
    assert not rows and "line 1: two columns could be the difficulty" in log
    assert "names no column" in run_verify(assay, f"worker,header,target\nrig,{GENESIS},3000\n")[1]


def test_stale_digests_from_previous_launch_are_detected(assay, faulty_devices):
    headers = make_random_headers(600)
    # Otherwise PoCL recompiles the kernel for the launch that skips a work-group.
    faulty_devices.env["POCL_WORK_GROUP_SPECIALIZATION"] = "0"
    with subprocess.Popen([BINARY, "verify", "-a", "sha256d", "-d", "opencl:0", "--difficulty", "1e-12"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          env={**os.environ, **assay.env, **faulty_devices.env}) as process:
        for batch in headers[:300], headers[300:]:
            print("\n".join(header.hex() for header in batch), file=process.stdin, flush=True)
            for header in batch:
                assert chain.hash_to_id(chain.sha256d(header)) in process.stdout.readline()
            faulty_devices.inject_fault("skip_group")
        assert re.search("opencl:0.*hardware error.*(hash|digest).* CPU", process.communicate()[1])


def test_startup_error_names_cause(assay, tmp_path):
    (tmp_path / "wide").write_text(GENESIS, encoding="utf-16")
    (tmp_path / "program").write_text("SHA2\nENDLOOP\n")
    for options, expected_error in [(["absent"], "cannot read absent"), (["."], "directory"), (["wide"], "UTF-8"),
                                    (["--device", "opencl:31"], "assay devices"), (["--difficulty", "x"], "above 0"),
                                    (["--program", "program"], "runs no program")]:
        assert expected_error in run_verify(assay, "", *options, expected_status=2)[1]
    assert "line 2" in run_verify(assay, "", "--program", "program", algorithm="dynamo", expected_status=2)[1]


def test_result_is_printed_before_end_of_input():
    with subprocess.Popen([BINARY, "verify", "-a", "sha256d"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        print(GENESIS, file=process.stdin, flush=True)
        assert GENESIS_ID in process.stdout.readline()
        with open(f"/proc/{process.pid}/maps") as maps:
            assert "pocl" not in maps.read()


def test_progress_is_shown_on_terminal():
    master_fd, slave_fd = pty.openpty()
    with subprocess.Popen([BINARY, "verify", "-a", "sha256d"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=slave_fd, text=True) as process:
        os.close(slave_fd)
        os.set_blocking(master_fd, False)
        with open(master_fd, "rb", buffering=0) as terminal_output:
            while not (progress := terminal_output.read(100)):
                print(GENESIS, file=process.stdin, flush=True)
                process.stdout.readline()
            process.communicate()
    assert b" checked" in progress


def test_faulty_device_does_not_change_results(assay, faulty_devices):
    faulty_devices.inject_fault("garbage")
    rows, log = run_verify(assay, GENESIS, "--device", "opencl:0", env=faulty_devices.env, timeout_seconds=180)
    assert rows[0]["hash"] == GENESIS_ID and re.search("opencl:0.* retired", log)


@pytest.mark.parametrize("format_options", [[], ["--csv"], ["--json"]])
def test_pool_share_report_passes_verify(assay, mock_node, connect_miner, format_options):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    for _ in range(3):
        miner.mine_share()
    rows, _ = run_verify(assay, pool.run("report", "shares", *format_options).stdout)
    assert [row["valid"] for row in rows] == [True] * 3
