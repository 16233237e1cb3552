"""A mock auxiliary node that validates blocks and their AuxPoW, and helpers for merged mining tests."""

import collections
import io
import struct

from . import chain
from .mock_node import EASY_NBITS, MockNode
from .nodes import RpcError

MERGED_MINING_MAGIC = b"\xfa\xbemm"
AUXPOW_VERSION_BIT = 0x100


def read_merkle_proof(leaf, reader):
    """Read a merkle branch and index from `reader`; return the root above `leaf`, the index and the depth."""
    branch = [reader.read_exact(32) for _ in range(reader.read_compact_size())]
    index = reader.read_uint(4)
    for depth, sibling in enumerate(branch):
        leaf = chain.sha256d(sibling + leaf if index >> depth & 1 else leaf + sibling)
    return leaf, index, len(branch)


def verify_auxpow(reader, block_hash, chain_id):
    """Read an AuxPoW and assert every rule except proof of work. Return the parent header."""
    coinbase = reader.read_transaction()
    reader.seek(32, io.SEEK_CUR)
    parent_root, coinbase_index, _ = read_merkle_proof(coinbase.hash, reader)
    root, index, depth = read_merkle_proof(block_hash, reader)
    parent = reader.read_exact(80)
    assert coinbase_index == 0 and parent[36:68] == parent_root
    _, commitment = coinbase.inputs[0].script.split(MERGED_MINING_MAGIC)
    size, nonce = struct.unpack_from("<II", commitment, 32)
    assert commitment[:32] == root[::-1] and size == 1 << depth
    assert index == ((nonce * 1103515245 + 12345 + chain_id) * 1103515245 + 12345) % size
    return parent


def parse_aux_block(data, chain_id):
    """Return a merged block without its AuxPoW, which is verified, and the parent's header."""
    reader = chain.Reader(data)
    header = reader.read_exact(80)
    parent = verify_auxpow(reader, chain.sha256d(header), chain_id)
    return chain.Block(header + reader.read()), parent


def get_payments(block, node):
    """Return the amount that `block` pays to each of `node`'s addresses, in the order of its outputs."""
    addresses, payments = {script: address for address, script in node.scripts.items()}, collections.Counter()
    for output in block.coinbase.outputs:
        if output.amount:
            payments[addresses[output.script]] += output.amount
    return payments


class MockAuxNode(MockNode):
    """`payments` has an item from get_payments for each merged block that it accepted.

    Without `has_segwit` its templates are like Dogecoin's. `profile` is the chain's "coin" setting, if it needs one.
    """

    def __init__(self, chain_id, parent_hash, has_segwit=True, profile=None, **options):
        self.chain_id, self.profile, self.payments, self.built_blocks = chain_id, profile, [], {}
        legacy_fields = {} if has_segwit else {"rules": [], "default_witness_commitment": None, "weightlimit": None}
        super().__init__(nbits=EASY_NBITS, pow_hash=parent_hash, fields={"version": chain_id << 16 | 4} | legacy_fields,
                         **options)

    @property
    def paid_addresses(self):
        return [next(iter(payments)) for payments in self.payments]

    def find_block_error(self, block):
        template = self.get_template()
        transactions = [bytes.fromhex(item["data"]) for item in template["transactions"]][:block.transaction_count - 1]
        hashes = list(map(chain.sha256d, transactions))
        omitted_fees = sum(item["fee"] for item in template["transactions"][len(transactions):])
        has_commitment = block.coinbase.outputs[-1].script == chain.build_witness_commitment(hashes)
        checks = {
            "inconclusive-not-best-prevblk": chain.hash_to_id(block.header.prevhash) == self.tip,
            "bad-diffbits": block.header.nbits == self.nbits,
            "bad-txnmrklroot": block.remaining_bytes == b"".join(transactions) and
            block.header.merkle_root == chain.compute_merkle_root([block.coinbase.hash, *hashes]),
            "bad-cb-height": block.coinbase.inputs[0].script.startswith(chain.encode_height(self.height + 1)),
            "bad-cb-amount": sum(output.amount for output in block.coinbase.outputs) ==
            template["coinbasevalue"] - omitted_fees,
            "bad-witness-merkle-match": has_commitment == ("default_witness_commitment" in template),
        }
        return next((reason for reason, has_passed in checks.items() if not has_passed), None)

    def rpc_proposal(self, request):
        block = chain.Block(bytes.fromhex(request["data"]))
        if block.header.version & AUXPOW_VERSION_BIT:
            raise RpcError(-22, "Block decode failed")
        return self.find_block_error(block)

    def has_enough_work(self, parent):
        return chain.hash_to_int(self.pow_hash(parent)) <= chain.decode_target(self.nbits)

    def rpc_submitblock(self, data, _options=None):
        try:
            block, parent = parse_aux_block(bytes.fromhex(data), self.chain_id)
        except (AssertionError, ValueError):
            return "bad-auxpow"
        if chain.hash_to_id(chain.sha256d(block.header_bytes)) in self.headers:
            return "duplicate"
        if block.header.version != self.chain_id << 16 | AUXPOW_VERSION_BIT | 4 or not self.has_enough_work(parent):
            return "high-hash"
        if not (reason := self.find_block_error(block)):
            self.payments.append(get_payments(block, self))
            self.submitted_blocks[self.append_header(block.header_bytes)] = data
        return reason

    def rpc_createauxblock(self, address):
        if address not in self.scripts:
            raise RpcError(-8, "Invalid coinbase payout address")  # Dogecoin's code; Namecoin's is -5
        header = chain.HEADER.pack(self.chain_id << 16 | AUXPOW_VERSION_BIT | 4, chain.id_to_hash(self.tip),
                                   chain.sha256d(address.encode()), 0, self.nbits, 0)
        block_id, reward = chain.hash_to_id(chain.sha256d(header)), self.get_template()["coinbasevalue"]
        self.built_blocks[block_id] = header, {address: reward}
        return {"hash": block_id, "chainid": self.chain_id, "previousblockhash": self.tip, "coinbasevalue": reward,
                "bits": f"{self.nbits:08x}", "height": self.height + 1}

    def rpc_submitauxblock(self, block_id, auxpow):
        header, payments = self.built_blocks[block_id]
        reader = chain.Reader(bytes.fromhex(auxpow))
        assert self.has_enough_work(verify_auxpow(reader, chain.id_to_hash(block_id), self.chain_id))
        assert not reader.read()
        self.payments.append(payments)
        return bool(self.append_header(header))


def make_aux_settings(name, node):
    profile = {"coin": node.profile} if getattr(node, "profile", None) else {}
    return {"name": name, "node": node.settings, "address": node.create_address("legacy"), **profile}


def has_aux_commitment(job):
    _, magic, commitment = job.coinb2.partition(MERGED_MINING_MAGIC)
    return bool(magic) and commitment[:32] != bytes(32)


def find_aux_block(miner):
    return miner.find_candidate(lambda share: share.hash_value <= chain.decode_target(EASY_NBITS))
