"""Background processes, port reservation and polling."""

import ctypes
import itertools
import os
import random
import re
import signal
import socket
import subprocess
import time
import unittest

HOST = "127.0.0.1"
TIMEOUT_SECONDS = float(os.environ.get("TEST_TIMEOUT_SECONDS", 60))  # only a failing test waits this long
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")

_port_locks = []


def wait_until(condition, description="the condition", timeout_seconds=TIMEOUT_SECONDS):
    """Poll `condition` and return its first truthy result; fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    interval_seconds = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds:g} s waiting for {description}"
        time.sleep(interval_seconds)
        interval_seconds = min(interval_seconds * 1.3, 0.1)
    return value


def reserve_port():
    """Return a TCP port that stays reserved while its server restarts.

    The port is below the kernel's ephemeral range, and an abstract Unix socket locks it against other test processes.
    """
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        lock = socket.socket(socket.AF_UNIX)
        try:
            lock.bind(f"\0assay-test-port-{port}")
            socket.create_server((HOST, port)).close()
        except OSError:
            lock.close()
        else:
            _port_locks.append(lock)
            return port


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def require_env_path(variable_name):
    """Return os.environ[variable_name]; raise SkipTest if it is unset or empty."""
    if not os.environ.get(variable_name):
        raise unittest.SkipTest(f"{variable_name} is not set")
    return os.environ[variable_name]


class Process:
    """A child process whose stdout and stderr go to `log_path`. It gets SIGKILL if the thread that started it exits."""

    def __init__(self, argv, log_path, env=None, **options):
        self.name = os.path.basename(argv[0])
        self.log_path = log_path
        assignments = [f"{name}={value}" for name, value in (env or {}).items()]
        with open(log_path, "wb") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": log_path.parent, **options}
            self.popen = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", "env", *assignments, *map(str, argv)],
                                          **options)
        self.pid = self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def is_running(self):
        return self.popen.poll() is None

    @property
    def cpu_seconds(self):
        """The user and system CPU time of all its threads."""
        clock_id = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock_id)) == 0, f"{self.name} has exited"
        return time.clock_gettime(clock_id.value)

    @property
    def descriptor_count(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def wait_for_log(self, pattern, count=1, timeout_seconds=TIMEOUT_SECONDS):
        """Wait until the regular expression `pattern` has `count` matches in the log, and return the last of them."""
        def find_match():
            was_running = self.is_running
            matches = list(re.finditer(pattern, self.log))
            assert was_running or len(matches) >= count, f"{self.name} exited without logging {pattern!r}"
            return matches[count - 1:count]
        return wait_until(find_match, f"{self.name} to log {pattern!r}", timeout_seconds)[0]

    def send_signal(self, signal_number):
        self.popen.send_signal(signal_number)

    def wait(self, timeout_seconds=TIMEOUT_SECONDS):
        return self.popen.wait(timeout_seconds)

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        return self.wait()

    def kill(self):
        self.popen.kill()
        self.wait()


class ProcessManager:
    """Owns one test's processes, whose logs it keeps in `directory`."""

    def __init__(self, directory):
        self.directory = directory
        self.started = []
        self.path_counter = itertools.count()

    def allocate_path(self, name):
        return self.directory / f"{next(self.path_counter)}-{name}"

    def start(self, argv, **options):
        process = Process(argv, self.allocate_path(os.path.basename(argv[0]) + ".log"), **options)
        self.started.append(process)
        return process

    def kill_all(self):
        for process in self.started:
            process.kill()

    def close(self):
        """Kill every process, print the ends of the latest logs, and fail if any log has a sanitizer report."""
        self.kill_all()
        for process in self.started[-6:]:
            print(f"--- {process.log_path}\n{process.log[-6000:]}")
        for process in self.started:
            assert not SANITIZER_REPORT.search(process.log), process.log[-20000:]
