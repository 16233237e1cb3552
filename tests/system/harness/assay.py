"""Runs the binary under test with a temporary home directory."""

import json
import os
import pathlib
import signal
import subprocess
import urllib.request

from .loop_guard import add_loop_guard
from .process import HOST, SANITIZER_REPORT, TIMEOUT_SECONDS, wait_until

ROOT = pathlib.Path(__file__).resolve().parents[3]
BINARY = pathlib.Path(os.environ.get("ASSAY", ROOT / "build" / "assay")).resolve()
ACCEPT_ALL_DIFFICULTY = 1e-10  # every hash meets it
KERNEL_BUILD_TIMEOUT_SECONDS = 300
FAST_KERNEL_BUILD_ENV = {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}  # PoCL takes minutes to optimize scrypt

_proxyless_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def make_listener(difficulty=ACCEPT_ALL_DIFFICULTY, port=0, **settings):
    """Return a loopback entry for the "stratum" setting. A numeric `difficulty` sets both min and max."""
    if isinstance(difficulty, (int, float)):
        difficulty = {"min": difficulty, "max": difficulty}
    return {"listen": f"{HOST}:{port}", "difficulty": difficulty, **settings}


def write_coin_profile(directory, algorithm, **fields):
    """Write a segwit coin profile with `algorithm` and any other `fields`; return its path for the "coin" setting."""
    path = directory / "coin.json"
    path.write_text(json.dumps({"name": "test", "algorithm": algorithm, "rules": ["segwit"], **fields}))
    return str(path)


def make_mine_command(node, address, block_count):
    return ["mine", "--coin", node.coin, *node.cli_options, "--address", address, "--device", "cpu",
            "--blocks", block_count]


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Pool:
    """An `assay serve` process. Changes to `settings` take effect at the next start() or reload()."""

    def __init__(self, assay, settings, algorithm):
        self.assay, self.settings, self.algorithm = assay, settings, algorithm
        self.settings_path = assay.processes.allocate_path("settings.json")
        self.process, self.listeners, self.url = None, [], None
        self.write_settings()

    def write_settings(self):
        self.settings_path.write_text(json.dumps(self.settings, indent=2))

    def start(self, **options):
        """Start the process and return self once every listener is bound. `options` are passed to Assay.start."""
        self.write_settings()
        self.process = self.assay.start("serve", "-c", self.settings_path, **options)
        matches = [self.wait_for_log(r"stratum listening on \[?([\w.:]+)\]?:(\d+)", index + 1)
                   for index in range(len(self.settings["stratum"]))]
        self.listeners = [(match[1], int(match[2])) for match in matches]
        if self.settings["http"]:
            self.url = self.wait_for_log(r"dashboard at (http://\S+?:\d+)/")[1]
        return self

    def stop(self):
        assert self.process.stop() == 0, self.log

    def kill(self):
        self.process.kill()

    def reload(self):
        self.write_settings()
        self.process.send_signal(signal.SIGHUP)

    @property
    def log(self):
        return self.process.log

    def wait_for_log(self, pattern, count=1, timeout_seconds=TIMEOUT_SECONDS):
        return self.process.wait_for_log(pattern, count, timeout_seconds)

    @property
    def address(self):
        return self.settings["payout"]["address"]

    @property
    def stratum_url(self):
        return "stratum+tcp://%s:%d" % self.listeners[0]

    @property
    def data_directory(self):
        return pathlib.Path(self.settings["data_dir"])

    def fetch_text(self, path, headers=None):
        request = urllib.request.Request(self.url + path, headers=headers or {})
        with _proxyless_opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return response.read().decode()

    def fetch_api(self, name):
        return json.loads(self.fetch_text(f"/api/v1/{name}"))

    def get_status(self):
        return self.fetch_api("status")

    def get_share_stats(self):
        return self.get_status()["shares"]

    def get_device(self, device_id="opencl:0"):
        return next(device for device in self.get_status()["devices"] if device["id"] == device_id)

    def get_report(self, name):
        """Return the rows of `assay report NAME --json`."""
        return json.loads(self.run("report", name, "--json").stdout)

    def wait_for_device_state(self, state, device_id="opencl:0"):
        wait_until(lambda: self.get_device(device_id)["state"] == state, f"{device_id} to be {state}",
                   KERNEL_BUILD_TIMEOUT_SECONDS)

    def wait_for_accepted_shares(self, min_count):
        wait_until(lambda: self.get_share_stats()["accepted"] >= min_count, f"{min_count} accepted shares")

    def wait_for_work(self, source="node", height=None):
        """Wait until status.work has this `source`, no problem and, if given, this template `height`."""
        def has_work():
            work = self.get_status()["work"]
            return work["source"] == source and not work["problem"] and height in (None, work["height"])
        wait_until(has_work, f"work with source={source}, height={height}")

    def wait_for_block(self, block_id, status="accepted"):
        def find_blocks():
            blocks = self.fetch_api("blocks")
            return [block for block in blocks if (block["hash"], block["status"]) == (block_id, status)]
        return wait_until(find_blocks, f"block {block_id} to be {status}")[0]

    def run(self, *arguments, **options):
        """Run another command, such as check or report, with this pool's settings file."""
        return self.assay.run(*arguments, "-c", self.settings_path, **options)


class Assay:
    """Runs commands in `directory`. All tests share the kernel cache in `shared_directory`.

    With `guards_loop`, a file or database call on a command's event loop fails the test.
    """

    def __init__(self, processes, directory, shared_directory, guards_loop=False):
        self.shared_directory, self.guards_loop = shared_directory, guards_loop
        self.processes, self.directory = processes, directory
        self.home = directory / "home"
        self.home.mkdir()
        self.pools = []
        self.env = {"HOME": str(self.home), "XDG_STATE_HOME": "", "STATE_DIRECTORY": "",
                    "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(shared_directory / "cache")}

    def build_env(self, overrides):
        env = {**self.env, **(overrides or {})}
        return add_loop_guard(env, self.shared_directory) if self.guards_loop else env

    def run(self, *arguments, expected_status=0, input="", env=None, timeout_seconds=TIMEOUT_SECONDS):
        """Run a command to completion and check its exit status, unless `expected_status` is None."""
        result = subprocess.run([BINARY, *map(str, arguments)], input=input, capture_output=True, text=True,
                                env={**os.environ, **self.build_env(env)}, cwd=self.directory,
                                timeout=timeout_seconds)
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert expected_status in (None, result.returncode), result.stdout + result.stderr
        return result

    def start(self, *arguments, env=None, prefix=(), **options):
        """Start a command in the background. `prefix` is a wrapper such as ["prlimit", "--nofile=64"]."""
        return self.processes.start([*prefix, BINARY, *arguments], env=self.build_env(env), **options)

    def mine_blocks(self, node, address, block_count, *options):
        """Run `assay mine` on the CPU until `node` has accepted `block_count` blocks that pay `address`."""
        return self.run(*make_mine_command(node, address, block_count), *options)

    def start_rig(self, algorithm, user, *pool_urls, password=None, **options):
        """Start `assay mine --pool` on one CPU thread. `pool_urls` are in order of preference."""
        return self.start("mine", "--algo", algorithm, "--user", user, "--device", "cpu", "--threads", 1,
                          *(("--password", password) if password else ()),
                          *(argument for url in pool_urls for argument in ("--pool", url)), **options)

    def create_pool(self, *nodes, algorithm=None, **settings):
        """Return an unstarted Pool. By default it listens on loopback, validates on the CPU and accepts every hash."""
        default_settings = {"stratum": [make_listener()], "http": {"listen": f"{HOST}:0"},
                            "validator": {"device": "cpu"}, "data_dir": str(self.processes.allocate_path("data"))}
        if nodes:
            default_settings |= {"coin": nodes[0].coin, "nodes": [node.settings for node in nodes]}
            settings["payout"] = {"address": nodes[0].create_address(), **settings.get("payout", {})}
        pool = Pool(self, default_settings | settings, algorithm or (nodes[0].algorithm if nodes else "sha256d"))
        self.pools.append(pool)
        return pool

    def start_pool(self, *nodes, **settings):
        return self.create_pool(*nodes, **settings).start()

    def make_pow_hash(self, algorithm, *options):
        """Return a function that hashes a header with `assay verify`, for an `algorithm` that hashlib lacks."""
        def compute_pow_hash(header):
            result = self.run("verify", "--algo", algorithm, "--device", "cpu", "--json", "--difficulty", "1e-12",
                              *options, input=header.hex() + "\n")
            return bytes.fromhex(json.loads(result.stdout)["hash"])[::-1]
        return compute_pow_hash

    def close(self):
        """Check that each pool exits with status 0, which includes the leak check, and that none has crashed."""
        for process in filter(None, (pool.process for pool in self.pools)):
            if process.is_running:
                assert process.stop() == 0, process.log
            assert process.popen.returncode >= 0 or process.popen.returncode == -signal.SIGKILL, process.log
