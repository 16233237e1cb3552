"""The servers under test. Each listens on loopback, accepts every hash as a share, and connects only to the mock node.

CKPOOL   the path of ckpool (Z3r0XG/ckpool-lhr)
DATUM    the path of datum_gateway (OCEAN-xyz/datum_gateway), patched to ignore the result of its three comparisons
         of a hash with the share target, because it has no setting for a difficulty below 1"""

import contextlib
import json
import os
import pathlib
import re
import signal
import socket
import struct
import tempfile
import time

from harness import ckpool
from harness.assay import ACCEPT_ALL_DIFFICULTY, Assay, make_listener
from harness.process import HOST, ProcessManager, is_port_open, reserve_port, wait_until

TOOLS_DIRECTORY = pathlib.Path(os.environ.get("BENCH_TOOLS", "build/tests/bench")).resolve()


class Server:
    may_drop_connections = False
    has_node, max_concurrent_logins = True, 128
    protocol_arguments = ()  # for the load generator

    def __init__(self, processes, node):
        self.processes, self.node, self.port = processes, node, reserve_port()

    def is_listening(self):
        assert self.process.is_running, self.process.log
        return is_port_open(self.port)

    def notify_new_block(self):
        """Do what the node's -blocknotify command would, for a server that does not long-poll."""

    @property
    def resident_kb(self):
        return int(re.search(r"VmRSS:\s*(\d+)", pathlib.Path(f"/proc/{self.process.pid}/status").read_text())[1])


class AssayServer(Server):
    name = "Assay"

    def __init__(self, processes, node, _miner_count, **settings):
        super().__init__(processes, node)
        self.pool = Assay(processes, processes.directory, processes.directory).start_pool(node, **settings)
        self.process, self.port = self.pool.process, self.pool.listeners[0][1]


class AssayV2Extended(AssayServer):
    name, channel_type = "Assay, V2 extended", "extended"

    def __init__(self, processes, node, miner_count):
        super().__init__(processes, node, miner_count, stratum=[make_listener(protocol="v2")])
        self.protocol_arguments = self.channel_type, self.pool.get_status()["authority_key"]


class AssayV2Standard(AssayV2Extended):
    name, channel_type = "Assay, V2 standard", "standard"


class NullPool(Server):
    name, has_node = "do-nothing", False

    def __init__(self, processes, node, _miner_count):
        super().__init__(processes, node)
        self.process = processes.start([TOOLS_DIRECTORY / "null_pool", self.port])


class Ckpool(Server):
    name = "ckpool"

    def __init__(self, processes, node, _miner_count):
        super().__init__(processes, node)
        pool = ckpool.Ckpool(processes, node, ACCEPT_ALL_DIFFICULTY, self.port, log_shares=False)
        self.process, self.socket_directory = pool.process, pool.socket_directory

    def notify_new_block(self):
        with socket.socket(socket.AF_UNIX) as stratifier:
            stratifier.connect(str(self.socket_directory / "stratifier"))
            stratifier.sendall(struct.pack("<I", 6) + b"update")


class Datum(Server):
    """Unused client slots cost it time and memory, so it gets its default count or just enough for `miner_count`."""

    name, max_concurrent_logins = "DATUM", 10  # its listen backlog
    may_drop_connections = True  # under full load it sometimes closes every connection; earlier replies count

    def __init__(self, processes, node, miner_count):
        super().__init__(processes, node)
        thread_count, slots_per_thread = 8, max(128, miner_count // 8 + 8)
        path = processes.allocate_path("datum.json")
        path.write_text(json.dumps({
            "bitcoind": {"rpcurl": node.url, "rpcuser": "user", "rpcpassword": "password"},
            "stratum": {"listen_addr": HOST, "listen_port": self.port, "max_clients_per_thread": slots_per_thread,
                        "max_threads": thread_count, "max_clients": thread_count * slots_per_thread},
            "mining": {"pool_address": node.create_address()}, "api": {"listen_port": 0},
            "datum": {"pool_host": "", "pooled_mining_only": False}}))
        self.process = processes.start([os.environ["DATUM"], "-c", path], env={"no_proxy": HOST})

    def notify_new_block(self):
        self.process.send_signal(signal.SIGUSR1)


def list_server_classes():
    return [AssayServer, NullPool, *(peer for peer in (Ckpool, Datum) if os.environ.get(peer.name.upper()))]


@contextlib.contextmanager
def run_server(server_class, node, miner_count=1, **settings):
    with tempfile.TemporaryDirectory() as directory:
        processes = ProcessManager(pathlib.Path(directory))
        try:
            server = server_class(processes, node, miner_count, **settings)
            wait_until(server.is_listening, f"{server_class.name} to listen")
            time.sleep(1)
            yield server
        finally:
            processes.kill_all()
