"""A mock node, for fault injection and for coins whose real node is unavailable.

It checks only a block's proof of work and prevhash, and records each submission for the test to inspect. Only a real
node can prove that a block is valid."""

import collections
import itertools
import json
import pathlib
import random
import struct
import time

from . import chain
from .mock_server import RpcServer
from .nodes import RpcError

EASY_NBITS = 0x207FFFFF  # half of all hashes meet this target
HARD_NBITS = 0x17023A04  # a mainnet target, which no test meets
SUBSIDY, FEE = 312_500_000, 1_000
HISTORY_DEPTH = 16  # headers with valid proof of work below the initial tip

PROFILE_DIRECTORY = pathlib.Path(__file__).resolve().parents[3] / "conf" / "coins"

Submission = collections.namedtuple("Submission", "block template result")


def read_checkpoints(coin, chain_name="main"):
    """Return a built-in profile's checkpoints on one network, as a mapping from height to block id."""
    path = PROFILE_DIRECTORY / f"{coin}.json"
    checkpoints = json.loads(path.read_text()).get("checkpoints", []) if path.is_file() else []
    return {item["height"]: item["hash"] for item in checkpoints if item.get("network", "main") == chain_name}


def make_transaction(rng):
    """Return a well-formed transaction that spends a random outpoint."""
    tx_input = rng.randbytes(32) + bytes(4) + b"\x48" + rng.randbytes(72) + b"\xff" * 4
    output = struct.pack("<Q", 10_000) + b"\x19\x76\xa9\x14" + rng.randbytes(20) + b"\x88\xac"
    return struct.pack("<I", 2) + b"\1" + tx_input + b"\1" + output + bytes(4)


class MockNode(RpcServer, chain.AddressBook):
    """`fields` override each template's fields; a value of None removes the field.

    `pow_hash` and `id_hash` map a header to a hash. validateaddress accepts only addresses from create_address().
    Nodes that share the dictionary `header_times` generate the same chain, even in different seconds.
    """

    def __init__(self, coin="bitcoin", algorithm="sha256d", nbits=HARD_NBITS, height=1000, transaction_count=3,
                 fields=None, pow_hash=None, id_hash=chain.sha256d, chain_name="regtest", header_times=None):
        RpcServer.__init__(self)
        chain.AddressBook.__init__(self)
        self.coin, self.algorithm, self.nbits, self.chain_name = coin, algorithm, nbits, chain_name
        self.transaction_count, self.fields = transaction_count, fields or {}
        self.pow_hash, self.id_hash = pow_hash or getattr(chain, algorithm), id_hash
        self.height = max(height - HISTORY_DEPTH, 0)
        self.unfetched_header_count = 0  # headers above the tip whose blocks the node lacks
        self.block_ids = read_checkpoints(coin, chain_name) | {self.height: chain.hash_to_id(chain.sha256d(b"first"))}
        self.headers = {}
        self.header_times = {} if header_times is None else header_times
        self.tip_time = None  # replaces getblockchaininfo's "time"
        self.submissions = []
        self.submitted_blocks = {}  # id -> hex, for the accepted ones
        self.merkle_root_counter = itertools.count()
        self.generate_blocks(height - self.height)
        self.start()

    @property
    def settings(self):
        """This node's entry for the "nodes" setting."""
        return {"url": self.url, "user": "user", "password": "password"}

    @property
    def cli_options(self):
        """The options that select this node in `assay mine`."""
        return "--node", self.url.replace("//", "//user:password@")

    @property
    def tip(self):
        with self.condition:  # a test then sees a new tip only once its submission is recorded
            return self.block_ids[self.height]

    def generate_blocks(self, count=1):
        """Append `count` blocks, as if another pool had mined them, and return their ids."""
        with self.condition:
            return [self.append_header(self.make_easy_header()) for _ in range(count)]

    def reorganize_chain(self, depth=1):
        """Replace the last `depth` blocks with `depth` + 1 new ones, and return their ids."""
        with self.condition:
            self.height -= depth
            return self.generate_blocks(depth + 1)

    def make_easy_header(self):
        merkle_root = chain.sha256d(b"%d" % next(self.merkle_root_counter))
        ntime = self.header_times.setdefault((self.tip, merkle_root), int(time.time()))
        header_fields = 0x20000000, chain.id_to_hash(self.tip), merkle_root, ntime, EASY_NBITS
        headers = (chain.HEADER.pack(*header_fields, nonce) for nonce in itertools.count())
        return next(header for header in headers if self.meets_target(header))

    def meets_target(self, header):
        return chain.hash_to_int(self.pow_hash(header)) <= chain.decode_target(chain.HEADER.unpack(header)[4])

    def append_header(self, header):
        self.height += 1
        self.block_ids[self.height] = chain.hash_to_id(self.id_hash(header))
        self.headers[self.tip] = self.height, header
        self.condition.notify_all()
        return self.tip

    def get_template(self):
        rng = random.Random(self.height)
        raw_transactions = sorted((make_transaction(rng) for _ in range(self.transaction_count)),
                                  key=lambda raw: chain.hash_to_id(chain.sha256d(raw)))
        hashes = [chain.sha256d(raw) for raw in raw_transactions]
        now = int(time.time())
        transactions = [{"data": raw.hex(), "txid": chain.hash_to_id(digest), "hash": chain.hash_to_id(digest),
                         "fee": FEE, "depends": [], "sigops": 4, "weight": 4 * len(raw)}
                        for raw, digest in zip(raw_transactions, hashes)]
        template = {
            "capabilities": ["proposal"], "version": 0x20000000, "rules": ["csv", "!segwit", "taproot"],
            "previousblockhash": self.tip, "longpollid": self.tip, "height": self.height + 1,
            "transactions": transactions, "coinbaseaux": {}, "coinbasevalue": SUBSIDY + FEE * len(transactions),
            "default_witness_commitment": chain.build_witness_commitment(hashes).hex(),
            "bits": f"{self.nbits:08x}", "target": f"{chain.decode_target(self.nbits):064x}",
            "curtime": now, "mintime": now - 3000, "mutable": ["time", "transactions", "prevblock"],
            "noncerange": "00000000ffffffff", "sigoplimit": 80_000, "sizelimit": 4_000_000, "weightlimit": 4_000_000,
        }
        return {key: value for key, value in {**template, **self.fields}.items() if value is not None}

    def rpc_getblocktemplate(self, request=None, *_arguments):
        if request and "longpollid" in request:
            faults = dict(self.faults)
            self.condition.wait_for(lambda: self.tip != request["longpollid"] or not self.server or
                                    self.faults.keys() - faults.keys() & {"*", "getblocktemplate"})
        return self.get_template()

    def rpc_proposal(self, request):
        block = chain.Block(bytes.fromhex(request["data"]))
        return None if chain.hash_to_id(block.header.prevhash) == self.tip else "inconclusive-not-best-prevblk"

    def rpc_submitblock(self, data, _options=None):
        try:
            block = chain.Block(bytes.fromhex(data))
        except ValueError as error:
            raise RpcError(-22, "Block decode failed") from error
        template, result = self.get_template(), None
        if chain.hash_to_id(self.id_hash(block.header_bytes)) in self.headers:
            result = "duplicate"
        elif not self.meets_target(block.header_bytes):
            result = "high-hash"
        elif chain.hash_to_id(block.header.prevhash) != self.tip:
            result = "inconclusive"
        else:
            self.submitted_blocks[self.append_header(block.header_bytes)] = data
        self.submissions.append(Submission(block, template, result))
        return result

    def rpc_preciousblock(self, _block_id):
        return None

    def rpc_getbestblockhash(self):
        return self.tip

    def rpc_getblockcount(self):
        return self.height

    def rpc_getblockhash(self, height):
        if height > self.height or height < 0:
            raise RpcError(-8, "Block height out of range")
        return self.block_ids.get(height) or chain.hash_to_id(chain.sha256d(b"old %d" % height))

    def rpc_getblockheader(self, block_id, verbose=True):
        if block_id not in self.headers:
            raise RpcError(-5, "Block not found")
        height, data = self.headers[block_id]
        header = chain.Header(*chain.HEADER.unpack(data))
        on_chain = height <= self.height and self.block_ids[height] == block_id
        return data.hex() if not verbose else {
            "hash": block_id, "height": height, "confirmations": self.height - height + 1 if on_chain else -1,
            "version": header.version, "previousblockhash": chain.hash_to_id(header.prevhash), "time": header.ntime,
            "merkleroot": chain.hash_to_id(header.merkle_root), "bits": f"{header.nbits:08x}", "nonce": header.nonce}

    def rpc_getblock(self, block_id, _verbosity):
        """Return the block in hex. One that was generated has no transaction."""
        header_hex = self.rpc_getblockheader(block_id, False)
        return self.submitted_blocks.get(block_id, header_hex + "00")

    def rpc_getblockchaininfo(self):
        return {
            "chain": self.chain_name, "blocks": self.height, "bestblockhash": self.tip,
            "headers": self.height + self.unfetched_header_count, "time": self.tip_time or int(time.time()),
            "difficulty": chain.decode_target(0x1D00FFFF) / chain.decode_target(self.nbits),
            "verificationprogress": 1.0, "initialblockdownload": False}

    def rpc_validateaddress(self, address):
        if address not in self.scripts:
            return {"isvalid": False}
        return {"isvalid": True, "address": address, "scriptPubKey": self.scripts[address].hex()}
