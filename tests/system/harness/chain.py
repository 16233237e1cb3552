"""Blocks, transactions and addresses, implemented from the BIPs independently of Assay.

A hash is bytes in header byte order. A name that ends in `id` is the byte-reversed hex that RPC calls use."""

import collections
import hashlib
import io
import struct

Header = collections.namedtuple("Header", "version prevhash merkle_root ntime nbits nonce")
Input = collections.namedtuple("Input", "outpoint script sequence")
Output = collections.namedtuple("Output", "amount script")
Transaction = collections.namedtuple("Transaction", "version inputs outputs witness lock_time payload hash")

HEADER = struct.Struct("<I32s32sIII")
WITNESS_COMMITMENT_PREFIX = bytes.fromhex("6a24aa21a9ed")


def sha256d(data):
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


def scrypt(header):
    return hashlib.scrypt(header, salt=header, n=1024, r=1, p=1, dklen=32)


def hash_to_id(digest):
    return digest[::-1].hex()


def id_to_hash(text):
    return bytes.fromhex(text)[::-1]


def hash_to_int(digest):
    return int.from_bytes(digest, "little")


def decode_target(nbits):
    return (nbits & 0x7FFFFF) << 8 * (nbits >> 24) >> 24


def compute_merkle_root(hashes):
    while len(hashes) > 1:
        hashes = hashes + hashes[-1:] * (len(hashes) % 2)
        hashes = [sha256d(a + b) for a, b in zip(hashes[::2], hashes[1::2])]
    return hashes[0]


def build_witness_commitment(wtxids):
    """Return the BIP141 commitment script. `wtxids` are the witness hashes of all transactions but the coinbase."""
    return WITNESS_COMMITMENT_PREFIX + sha256d(compute_merkle_root([bytes(32), *wtxids]) + bytes(32))


def encode_height(height):
    """Return the BIP34 prefix of a coinbase script at `height`."""
    if height <= 16:
        return bytes([0x50 + height])
    size = height.bit_length() // 8 + 1
    return bytes([size]) + height.to_bytes(size, "little")


class Reader(io.BytesIO):
    def read_exact(self, size):
        data = self.read(size)
        if len(data) != size:
            raise ValueError(f"truncated input: expected {size} bytes, read {len(data)}")
        return data

    def read_uint(self, size):
        return int.from_bytes(self.read_exact(size), "little")

    def read_compact_size(self):
        first_byte = self.read_uint(1)
        return first_byte if first_byte < 0xFD else self.read_uint(1 << first_byte - 0xFC)

    def read_var_bytes(self):
        return self.read_exact(self.read_compact_size())

    def read_witness_stack(self):
        return [self.read_var_bytes() for _ in range(self.read_compact_size())]

    def read_transaction(self):
        data, start = self.getvalue(), self.tell()
        version = self.read_uint(4)
        has_witness = data[start + 4:start + 6] == b"\0\1"
        body_start = self.seek(2 * has_witness, io.SEEK_CUR)
        inputs = [Input(self.read_exact(36), self.read_var_bytes(), self.read_uint(4))
                  for _ in range(self.read_compact_size())]
        outputs = [Output(self.read_uint(8), self.read_var_bytes()) for _ in range(self.read_compact_size())]
        body = data[body_start:self.tell()]
        witness = [self.read_witness_stack() for _ in inputs] if has_witness else None
        lock_time_start = self.tell()
        lock_time = self.read_uint(4)
        payload = self.read_var_bytes() if version >> 16 else None  # Dash's special transactions
        digest = sha256d(data[start:start + 4] + body + data[lock_time_start:self.tell()])
        return Transaction(version, inputs, outputs, witness, lock_time, payload, digest)

    def skip_auxpow(self):
        self.read_transaction()  # the parent's coinbase
        self.read_exact(32)
        for _ in range(2):  # the coinbase's merkle branch and the chain's, each with an index
            self.read_exact(32 * self.read_compact_size() + 4)
        self.read_exact(HEADER.size)


class Block:
    """A block parsed up to its coinbase. `remaining_bytes` holds the rest, unparsed.

    If its version has `auxpow_version_bit`, the AuxPoW record that follows the header is skipped.
    """

    def __init__(self, data, auxpow_version_bit=0):
        reader = Reader(data)
        self.header_bytes = reader.read_exact(HEADER.size)
        self.header = Header(*HEADER.unpack(self.header_bytes))
        if self.header.version & auxpow_version_bit:
            reader.skip_auxpow()
        self.transaction_count = reader.read_compact_size()
        self.coinbase = reader.read_transaction()
        self.remaining_bytes = reader.read()

    def get_amount_paid(self, script):
        return sum(output.amount for output in self.coinbase.outputs if output.script == script)


def encode_base58_address(version, key):
    alphabet = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
    data = bytes([version]) + key
    number, text = int.from_bytes(data + sha256d(data)[:4], "big"), ""
    while number:
        number, digit = divmod(number, 58)
        text = alphabet[digit] + text
    return "1" * (len(data) - len(data.lstrip(b"\0"))) + text


def encode_bech32_address(prefix, program, version=0):
    bits = "".join(f"{byte:08b}" for byte in program)
    words = [version] + [int(bits[i:i + 5].ljust(5, "0"), 2) for i in range(0, len(bits), 5)]
    checksum = 1
    for word in [ord(c) >> 5 for c in prefix] + [0] + [ord(c) & 31 for c in prefix] + words + [0] * 6:
        top, checksum = checksum >> 25, (checksum & 0x1FFFFFF) << 5 ^ word
        for i, generator in enumerate((0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)):
            checksum ^= generator * (top >> i & 1)
    checksum ^= 0x2BC830A3 if version else 1
    words += [checksum >> 5 * i & 31 for i in reversed(range(6))]
    return prefix + "1" + "".join("qpzry9x8gf2tvdw0s3jn54khce6mua7l"[word] for word in words)


class AddressBook:
    """Creates addresses with no known private key. `scripts` maps each address to its output script."""

    bech32_prefix, key_version, script_version = "bcrt", 111, 196

    def __init__(self):
        self.scripts = {}

    def create_address(self, script_type="bech32"):
        """Return an unused address. `script_type` is legacy, p2sh, bech32 or taproot."""
        point = sha256d(b"address %d" % len(self.scripts))
        key = point[:20]
        address, script = {
            "legacy": (encode_base58_address(self.key_version, key), b"\x76\xa9\x14" + key + b"\x88\xac"),
            "p2sh": (encode_base58_address(self.script_version, key), b"\xa9\x14" + key + b"\x87"),
            "bech32": (encode_bech32_address(self.bech32_prefix, key), b"\x00\x14" + key),
            "taproot": (encode_bech32_address(self.bech32_prefix, point, 1), b"\x51\x20" + point),
        }[script_type]
        self.scripts[address] = script
        return address
