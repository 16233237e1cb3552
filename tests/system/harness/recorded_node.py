"""Recordings of real nodes, so that a coin's profile can be tested where its node is not installed.

A recording has a template, the headers below it, the node's replies to validateaddress, and the block that Assay built
from that template and that the node accepted."""

import json
import pathlib
import time

from .chain import HEADER
from .mock_node import EASY_NBITS, MockNode

RECORDING_DIRECTORY = pathlib.Path(__file__).parents[1] / "templates"
HEADER_COUNT = 4


def write_recording(node, template, payout_address):
    """Record `node`, which has accepted a block that was built from `template` and pays `payout_address`."""
    height = template["height"]
    block_ids = [node.call_rpc("getblockhash", index) for index in range(max(height - HEADER_COUNT, 0), height)]
    fund_addresses = template.get("coinbasetxn", {}).get("minerfund", {}).get("addresses", [])
    recording = {
        "node": node.call_rpc("getnetworkinfo")["subversion"],
        "headers": {block_id: node.call_rpc("getblockheader", block_id, False) for block_id in block_ids},
        "payout_address": payout_address,
        "addresses": {address: node.call_rpc("validateaddress", address)
                      for address in (payout_address, *fund_addresses)},
        "template": template,
        "accepted_block": node.call_rpc("getblock", node.call_rpc("getblockhash", height), False),
    }
    if node.algorithm == "dynamo":
        recording["hash_programs"] = node.call_rpc("gethashfunction")
    (RECORDING_DIRECTORY / f"{node.coin}.json").write_text(json.dumps(recording, indent=1) + "\n")


def read_recording(coin):
    return json.loads((RECORDING_DIRECTORY / f"{coin}.json").read_text())


class RecordedNode(MockNode):
    """Serves `recording`. The template gets the current time and tip, and an easy target."""

    def __init__(self, recording, **options):
        self.recording = recording
        super().__init__(height=recording["template"]["height"] - 1, **options)

    def generate_blocks(self, count=1):
        """Load the recorded headers. MockNode's constructor calls this."""
        headers = self.recording["headers"]
        for self.height, block_id in enumerate(headers, self.recording["template"]["height"] - len(headers)):
            self.block_ids[self.height] = block_id
            self.headers[block_id] = self.height, bytes.fromhex(headers[block_id])[:HEADER.size]

    def get_template(self):
        now = int(time.time())
        return self.recording["template"] | {"curtime": now, "mintime": now, "height": self.height + 1,
                                             "previousblockhash": self.tip, "longpollid": self.tip,
                                             "bits": f"{EASY_NBITS:08x}"}

    def rpc_getblocktemplate(self, request=None, *_template_arguments):
        return super().rpc_getblocktemplate(request)

    def rpc_getblockheader(self, block_id, verbose=True):
        """A recorded header may have an AuxPoW record."""
        recorded_header = None if verbose else self.recording["headers"].get(block_id)
        return recorded_header or super().rpc_getblockheader(block_id, verbose)

    def rpc_gethashfunction(self):
        return self.recording["hash_programs"]

    def rpc_validateaddress(self, address):
        return self.recording["addresses"].get(address, {"isvalid": False})
