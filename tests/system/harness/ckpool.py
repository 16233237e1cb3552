"""ckpool (Z3r0XG/ckpool-lhr) in solo mode, on loopback, at a fixed difficulty."""

import json

from . import chain
from .mock_node import MockNode
from .mock_server import HttpResponse
from .process import HOST, is_port_open, require_env_path, reserve_port, wait_until


class PeerPoolNode(MockNode):
    """A MockNode with the extra RPC calls, fields and trailing newline that third-party pools require."""

    def build_response(self, *arguments):
        code, body = super().build_response(*arguments)
        return HttpResponse(code, body + "\n")

    def rpc_validateaddress(self, address):
        return {"isscript": False, "iswitness": True, "witness_version": 0} | super().rpc_validateaddress(address)

    def rpc_decoderawtransaction(self, data):
        return {"txid": chain.hash_to_id(chain.sha256d(bytes.fromhex(data)))}


class Ckpool:
    def __init__(self, processes, node, difficulty, port=None, log_shares=True, **settings):
        """`settings` are added to ckpool's configuration file."""
        self.port = port or reserve_port()
        self.url = f"stratum+tcp://{HOST}:{self.port}"
        self.socket_directory, self.log_directory = processes.allocate_path("sockets"), processes.allocate_path("logs")
        path = processes.allocate_path("ckpool.json")
        path.write_text(json.dumps({
            "btcd": [{"url": f"{HOST}:{node.port}", "auth": "user", "pass": "password", "notify": True}],
            "btcaddress": node.create_address(), "serverurl": [f"{HOST}:{self.port}"],
            "logdir": str(self.log_directory), "zmqblock": f"ipc://{processes.allocate_path('unused')}",
            **dict.fromkeys(["mindiff", "startdiff", "maxdiff", "highdiff"], difficulty), **settings}))
        self.process = processes.start([require_env_path("CKPOOL"), "--btcsolo", "--quiet", "-c", path,
                                        "-s", self.socket_directory, *["--log-shares"] * log_shares])
        wait_until(lambda: is_port_open(self.port), "ckpool to listen")

    def has_accepted(self, share):
        """Return whether the log has the harness.miner.Share `share` as accepted."""
        return any(logged["result"] and logged["hash"] == share.block_id for logged in self.read_share_log())

    def read_share_log(self):
        """Return the logged shares as dictionaries that include `result` and `diff`."""
        lines = [line for path in self.log_directory.rglob("*.sharelog")
                 for line in path.read_text().splitlines(keepends=True)]
        return [json.loads(line) for line in lines if line.endswith("\n")]
