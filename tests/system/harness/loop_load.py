"""Loads and faults that could stall the event loop. The system tests and the benchmarks share them."""

import contextlib
import os
import pathlib
import re
import resource
import select
import signal
import socket
import sqlite3
import ssl
import subprocess

from .assay import make_listener
from .miner import encode_request
from .process import HOST, TIMEOUT_SECONDS

WORKERS_PER_CONNECTION = 250


def get_metric(pool, name):
    return float(re.search(rf"^assay_{name} (\S+)$", pool.fetch_text("/metrics"), re.MULTILINE)[1])


def connect_http(pool):
    return socket.create_connection((HOST, int(pool.url.rpartition(":")[2])), TIMEOUT_SECONDS)


def start_api_request(pool, resource_name, version="1.1", headers=""):
    """Send a request, and return its socket with the response unread."""
    client = connect_http(pool)
    client.sendall(f"GET /api/v1/{resource_name} HTTP/{version}\r\nHost: localhost\r\n{headers}\r\n".encode())
    return client


@contextlib.contextmanager
def lock_ledger(pool):
    """Hold the database's write lock, as another program can."""
    database = sqlite3.connect(pool.data_directory / "ledger.db", timeout=TIMEOUT_SECONDS, isolation_level=None)
    with contextlib.closing(database):
        database.execute("BEGIN IMMEDIATE")
        yield


@contextlib.contextmanager
def limit_memory_growth(pool, max_bytes):
    """Make the pool's allocations fail beyond `max_bytes` more than it has now. RLIMIT_AS would break sanitizers."""
    pid = pool.process.pid
    data_kb = int(re.search(r"VmData:\s*(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[1])
    previous_limits = resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (1024 * data_kb + max_bytes, previous_limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_DATA, previous_limits)


class LogPipe:
    """Starts `pool` with its standard error on a pipe. The process `reader` has the log."""

    def __init__(self, pool, **options):
        read_fd, write_fd = os.pipe()
        self.pool, self.reader = pool, pool.assay.processes.start(["cat"], stdin=read_fd)
        pool.wait_for_log = self.reader.wait_for_log
        pool.start(stderr=write_fd, **options)
        os.close(read_fd)
        os.close(write_fd)

    @contextlib.contextmanager
    def fill(self):
        """Suspend the reader and fill the pipe with newlines."""
        self.reader.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.reader.pid, os.WSTOPPED)
        fd = os.open(f"/proc/{self.reader.pid}/fd/0", os.O_WRONLY | os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(fd, b"\n" * select.PIPE_BUF)
        os.close(fd)
        try:
            yield
        finally:
            self.reader.send_signal(signal.SIGCONT)


def make_rsa_listener(directory, key_bits):
    """Return a TLS entry for the "stratum" setting. An RSA signature makes each handshake cost milliseconds."""
    certificate, key = directory / "rsa.crt", directory / "rsa.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", f"rsa:{key_bits}", "-nodes", "-subj", "/CN=test",
                    "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return make_listener(tls_certificate=str(certificate), tls_key=str(key))


def make_unverified_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class TlsClients:
    """Connections to `address` that get no further than a ClientHello."""

    def __init__(self, address, count):
        self.sockets = [socket.create_connection(address, TIMEOUT_SECONDS) for _ in range(count)]

    def send_hellos(self):
        output = ssl.MemoryBIO()
        with contextlib.suppress(ssl.SSLWantReadError):
            make_unverified_context().wrap_bio(ssl.MemoryBIO(), output).do_handshake()
        client_hello = output.read()
        for client in self.sockets:
            client.sendall(client_hello)

    def count_answered(self):
        poller = select.poll()
        for client in self.sockets:
            poller.register(client, select.POLLIN)
        return len(poller.poll(0))

    def close(self):
        for client in self.sockets:
            client.close()


def log_in_workers(pool, cleanup, names):
    """Log in each of `names`, on as few connections as possible. The ExitStack `cleanup` closes them."""
    batches = [names[start:start + WORKERS_PER_CONNECTION] for start in range(0, len(names), WORKERS_PER_CONNECTION)]
    clients = [cleanup.enter_context(socket.create_connection(pool.listeners[0], TIMEOUT_SECONDS)) for _ in batches]
    for client, batch in zip(clients, batches):
        client.sendall(b"".join(encode_request(1, "mining.authorize", [name, "x"]) for name in batch))
    for client, batch in zip(clients, batches):
        with client.makefile("rb") as reader:
            replies = (line for line in reader if b'"result"' in line)
            assert all(b"true" in next(replies) for _ in batch)
