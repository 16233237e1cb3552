"""A Stratum V2 miner, implemented from the specification independently of Assay.

It has no thread: it reads from its socket only while a method waits for a message."""

import collections
import itertools
import socket
import struct
import time
import types

from . import chain, noise
from .assay import make_listener
from .miner import Share
from .process import TIMEOUT_SECONDS

MAX_TARGET = 2**256 - 1
CHANNEL_BIT = 0x8000
NUMBER_SIZES = {"u8": 1, "u16": 2, "u32": 4, "u64": 8, "u256": 32}

# The type number and the fields of each message. A field is a u32 unless it names a type.
MESSAGES = {
    "SetupConnection": (0x00, "protocol:u8 min_version:u16 max_version:u16 flags host:str port:u16 vendor:str "
                              "hardware:str firmware:str device_id:str"),
    "SetupConnection.Success": (0x01, "version:u16 flags"),
    "SetupConnection.Error": (0x02, "flags code:str"),
    "OpenStandardMiningChannel": (0x10, "request_id user:str hashrate:f32 max_target:u256"),
    "OpenStandardMiningChannel.Success": (0x11, "request_id channel_id target:u256 prefix:b32 group_id"),
    "OpenMiningChannel.Error": (0x12, "request_id code:str"),
    "OpenExtendedMiningChannel": (0x13, "request_id user:str hashrate:f32 max_target:u256 min_extranonce_size:u16"),
    "OpenExtendedMiningChannel.Success": (0x14, "request_id channel_id target:u256 extranonce_size:u16 prefix:b32 "
                                                "group_id"),
    "NewMiningJob": (0x15, "channel_id job_id ntime:option version merkle_root:u256"),
    "UpdateChannel": (0x16, "channel_id hashrate:f32 max_target:u256"),
    "UpdateChannel.Error": (0x17, "channel_id code:str"),
    "CloseChannel": (0x18, "channel_id code:str"),
    "SubmitSharesStandard": (0x1A, "channel_id sequence job_id nonce ntime version"),
    "SubmitSharesExtended": (0x1B, "channel_id sequence job_id nonce ntime version extranonce:b32"),
    "SubmitShares.Success": (0x1C, "channel_id sequence accepted_count difficulty_sum:u64"),
    "SubmitShares.Error": (0x1D, "channel_id sequence code:str"),
    "NewExtendedMiningJob": (0x1F, "channel_id job_id ntime:option version allows_rolling:u8 merkle_path:path "
                                   "coinbase_prefix:b64k coinbase_suffix:b64k"),
    "SetNewPrevHash": (0x20, "channel_id job_id prevhash:u256 ntime nbits"),
    "SetTarget": (0x21, "channel_id target:u256"),
}
MESSAGE_NAMES = {number: name for name, (number, _) in MESSAGES.items()}


def make_v2_listener(*arguments, **settings):
    return make_listener(*arguments, protocol="v2", **settings)


def list_fields(name):
    return [(field + ":u32").split(":")[:2] for field in MESSAGES[name][1].split()]


def get_extension(name):
    return CHANNEL_BIT if list_fields(name)[0][0] == "channel_id" else 0


def encode_field(kind, value):
    if kind in NUMBER_SIZES:
        return value.to_bytes(NUMBER_SIZES[kind], "little")
    if kind == "f32":
        return struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return bytes([len(data)]) + data


def read_field(reader, kind):
    if kind in NUMBER_SIZES:
        return reader.read_uint(NUMBER_SIZES[kind])
    count = reader.read_uint(2 if kind == "b64k" else 1)
    if kind == "option":
        return reader.read_uint(4) if count else None
    if kind == "path":
        return [reader.read_exact(32) for _ in range(count)]
    return reader.read_exact(count).decode("ascii") if kind == "str" else reader.read_exact(count)


class Channel:
    """`jobs` has those that have started, each with the target, prevhash and nbits that apply to it."""

    def __init__(self, miner, reply):
        self.miner, self.id, self.target, self.prefix = miner, reply.channel_id, reply.target, reply.prefix
        self.extranonce_size = getattr(reply, "extranonce_size", None)  # None on a standard channel
        self.jobs, self.future_jobs, self.tip, self.close_code = [], {}, None, None
        self.sequence_numbers, self.work_counter = itertools.count(), itertools.count()
        self.unanswered, self.verdicts = collections.deque(), {}

    def handle_message(self, message):
        if message.name == "SetTarget":
            self.target = message.target
        elif message.name in ("NewMiningJob", "NewExtendedMiningJob"):
            assert (message.name == "NewMiningJob") == (self.extranonce_size is None)
            message.target = self.target
            if message.ntime is None:
                self.future_jobs[message.job_id] = message
            else:
                self.start_job(message, message.ntime)
        elif message.name == "SetNewPrevHash":
            self.tip = message
            self.start_job(self.future_jobs.pop(message.job_id), message.ntime)
        elif message.name == "SubmitShares.Success":
            accepted = [self.unanswered.popleft() for _ in range(message.accepted_count)]
            assert accepted[-1] == message.sequence
            self.verdicts.update(dict.fromkeys(accepted))
        elif message.name == "SubmitShares.Error":
            assert self.unanswered.popleft() == message.sequence
            self.verdicts[message.sequence] = message.code
        elif message.name == "CloseChannel":
            self.close_code = message.code

    def start_job(self, message, ntime):
        self.jobs.append(types.SimpleNamespace(**vars(message) | {
            "ntime": ntime, "prevhash": self.tip.prevhash.to_bytes(32, "little"), "nbits": self.tip.nbits}))

    @property
    def job(self):
        return self.jobs[-1]

    def wait_for_job(self, predicate=lambda job: True):
        while not (self.jobs and predicate(self.job)):
            self.miner.receive()
        return self.job

    def wait_for_tip(self, block_id):
        return self.wait_for_job(lambda job: chain.hash_to_id(job.prevhash) == block_id)

    def serialize_coinbase(self, job, extranonce):
        return job.coinbase_prefix + self.prefix + extranonce + job.coinbase_suffix

    def get_coinbase(self):
        return chain.Reader(self.serialize_coinbase(self.job, bytes(self.extranonce_size))).read_transaction()

    def generate_candidates(self, job=None, ntime=None, version=None):
        """Yield a Share for each nonce of unused work, whether or not it meets the share target."""
        job, work_index, extranonce = job or self.job, next(self.work_counter), None
        ntime, version = ntime or job.ntime, version or job.version
        if self.extranonce_size is None:
            root = job.merkle_root.to_bytes(32, "little")
        else:
            extranonce = work_index.to_bytes(self.extranonce_size, "big")
            root = chain.sha256d(self.serialize_coinbase(job, extranonce))
            for sibling in job.merkle_path:
                root = chain.sha256d(root + sibling)
        for nonce in itertools.count(work_index << 20):
            header = chain.HEADER.pack(version, job.prevhash, root, ntime, job.nbits, nonce)
            yield Share(job, extranonce, ntime, nonce, version, header, chain.hash_to_int(self.miner.pow_hash(header)),
                        job.target)

    def find_candidate(self, predicate, **options):
        return next(filter(predicate, self.generate_candidates(**options)))

    def find_share(self, **options):
        """Return a share that meets the share target but not the block target."""
        return self.find_candidate(lambda share: share.is_share and not share.is_block, **options)

    def seal_share(self, share):
        """Return the frame, which the caller must send next."""
        self.unanswered.append(next(self.sequence_numbers))
        return self.miner.seal_message(
            "SubmitSharesStandard" if share.extranonce2 is None else "SubmitSharesExtended", channel_id=self.id,
            sequence=self.unanswered[-1], job_id=share.job.job_id, nonce=share.nonce, ntime=share.ntime,
            version=share.version_bits, extranonce=share.extranonce2)

    def submit_all(self, shares):
        """Submit `shares` with one write. Return, for each, None if it is accepted, or the error code."""
        self.miner.send_raw(b"".join(map(self.seal_share, shares)))
        sequence_numbers = list(self.unanswered)
        while self.unanswered:
            self.miner.receive()
        return [self.verdicts[sequence] for sequence in sequence_numbers]

    def submit(self, share):
        return self.submit_all([share])[-1]

    def mine_share(self, **options):
        assert self.submit(self.find_share(**options)) is None

    def mine_block(self, **options):
        """Find and submit a block, wait for a job on top of it, and return the block's share."""
        share = self.find_candidate(lambda share: share.is_block, **options)
        assert self.submit(share) is None
        self.wait_for_tip(share.block_id)
        return share


class V2Miner:
    """A connection whose handshake is complete. It asserts that `authority_key` signed a certificate valid now."""

    def __init__(self, address, authority_key, algorithm="sha256d", preamble=b""):
        self.socket = socket.create_connection(address, TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader, self.pow_hash = self.socket.makefile("rb"), getattr(chain, algorithm)
        self.request_ids, self.messages, self.channels = itertools.count(1), [], {}
        self.send_raw(preamble + noise.get_ephemeral_key()[1])
        self.sending, self.receiving, certificate = noise.complete_handshake(self.read_exact(noise.RESPONSE_SIZE))
        assert certificate.version == 0 and certificate.valid_from < time.time() < certificate.not_valid_after
        assert noise.is_signed_by(certificate, noise.parse_authority_key(authority_key))

    def close(self):
        self.reader.close()
        self.socket.close()

    def send_raw(self, data):
        self.socket.sendall(data)

    def read_exact(self, size):
        data = self.reader.read(size)
        if len(data) < size:
            raise ConnectionError("the pool closed the connection")
        return data

    def seal_header(self, extension, number, payload_size):
        return self.sending.seal(struct.pack("<HI", extension, number | payload_size << 8))

    def seal_frame(self, extension, number, payload):
        return self.seal_header(extension, number, len(payload)) + (self.sending.seal(payload) if payload else b"")

    def seal_message(self, name, **values):
        payload = b"".join(encode_field(kind, values[field]) for field, kind in list_fields(name))
        return self.seal_frame(get_extension(name), MESSAGES[name][0], payload)

    def send(self, name, **values):
        self.send_raw(self.seal_message(name, **values))

    def receive(self):
        """Read, handle and return the next message. Raise ConnectionError if the pool has closed the connection."""
        extension, word = struct.unpack("<HI", self.receiving.open(self.read_exact(6 + noise.TAG_SIZE)))
        name, size = MESSAGE_NAMES[word & 0xFF], word >> 8
        reader = chain.Reader(self.receiving.open(self.read_exact(size + noise.TAG_SIZE)))
        message = types.SimpleNamespace(name=name, size=size,
                                        **{field: read_field(reader, kind) for field, kind in list_fields(name)})
        assert extension == get_extension(name) and not reader.read(), message
        self.messages.append(message)
        if name.endswith("MiningChannel.Success"):
            assert message.channel_id not in (message.group_id, *self.channels)
            self.channels[message.channel_id] = Channel(self, message)
        elif extension and message.channel_id in self.channels:
            self.channels[message.channel_id].handle_message(message)
        return message

    def wait_for_message(self, predicate):
        return next(filter(predicate, iter(self.receive, None)))

    def wait_for_close(self):
        try:
            while True:
                self.receive()
        except ConnectionError:
            pass

    def set_up(self, **values):
        """Send SetupConnection, and return the next message."""
        self.send("SetupConnection", **{"protocol": 0, "min_version": 2, "max_version": 2, "flags": 0, "host": "",
                                        "port": 0, "vendor": "test-miner", "hardware": "", "firmware": "1",
                                        "device_id": ""} | values)
        return self.receive()

    def request_channel(self, user, kind="Extended", hashrate=0, max_target=MAX_TARGET, min_extranonce_size=4):
        """Return the pool's reply. `kind` is Extended or Standard."""
        request_id = next(self.request_ids)
        self.send(f"Open{kind}MiningChannel", request_id=request_id, user=user, hashrate=hashrate,
                  max_target=max_target, min_extranonce_size=min_extranonce_size)
        return self.wait_for_message(lambda message: getattr(message, "request_id", None) == request_id)

    def open_channel(self, user, kind="Extended", **options):
        """Return a Channel with its first job."""
        reply = self.request_channel(user, kind, **options)
        assert reply.name == f"Open{kind}MiningChannel.Success", reply
        self.channels[reply.channel_id].wait_for_job()
        return self.channels[reply.channel_id]


def get_logged_url(pool):
    """Return the match of the first V2 URL in the log of `pool`. Its groups are the host, the port and the key."""
    return pool.wait_for_log(r"stratum2\+tcp://([\d.]+):(\d+)/(\w+)")


def get_logged_key(pool):
    return get_logged_url(pool)[3]


def connect_v2_miner(cleanup, pool, sends_setup=True, preamble=b"", **setup_values):
    """Connect to the first V2 listener of `pool`, with the authority key that it logged."""
    match = get_logged_url(pool)
    miner = V2Miner((match[1], int(match[2])), match[3], pool.algorithm, preamble)
    cleanup.callback(miner.close)
    assert not sends_setup or miner.set_up(**setup_values).name == "SetupConnection.Success"
    return miner
