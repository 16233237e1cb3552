"""A Stratum V1 miner, implemented from the protocol description independently of Assay.

It has no thread: it reads from its socket only while a method waits for a message."""

import collections
import enum
import fractions
import itertools
import json
import socket

from . import chain
from .process import TIMEOUT_SECONDS

DIFFICULTY_1_TARGET = 0xFFFF << 208

Job = collections.namedtuple("Job", "id prevhash coinb1 coinb2 merkle_branch version nbits ntime clean_jobs "
                                    "difficulty extranonce1 extranonce2_size")


class ErrorCode(enum.IntEnum):
    """The codes in Stratum error replies."""

    OTHER = 20
    STALE = 21
    DUPLICATE = 22
    LOW_DIFFICULTY = 23
    UNAUTHORIZED = 24
    NOT_SUBSCRIBED = 25


class Share(collections.namedtuple("Share", "job extranonce2 ntime nonce version_bits header hash_value share_target")):
    @property
    def is_share(self):
        return self.hash_value <= self.share_target

    @property
    def is_block(self):
        return self.hash_value <= chain.decode_target(self.job.nbits)

    @property
    def block_id(self):
        return chain.hash_to_id(chain.sha256d(self.header))

    def get_params(self, user):
        optional_version = [] if self.version_bits is None else [f"{self.version_bits:08x}"]
        return [user, self.job.id, self.extranonce2.hex(), f"{self.ntime:08x}", f"{self.nonce:08x}", *optional_version]


def get_difficulty_scale(algorithm):
    """Return the factor by which `algorithm`'s difficulty-1 target exceeds DIFFICULTY_1_TARGET."""
    return 1 if algorithm.startswith(("sha256d", "x1")) else 65536


def encode_request(request_id, method, params):
    return json.dumps({"id": request_id, "method": method, "params": params}).encode() + b"\n"


def get_error_code(reply):
    """Return the error code in `reply`, or None if the request succeeded."""
    return None if reply["result"] is True and not reply.get("error") else reply["error"][0]


def start_cpuminer(processes, program, algorithm, pool_url, *options, user="rig"):
    """Start cpuminer or cpuminer-opt, whose path is `program`, on one thread."""
    return processes.start([program, "-a", algorithm, "-t", 1, "-o", pool_url, "-u", user, "-p", "x", *options])


class Miner:
    """A connection to the pool at `address`.

    `source` is the loopback address to bind, and `tls` an ssl.SSLContext. `pow_hash` maps a header to its hash; if it
    is None and the chain module lacks `algorithm`, every hash is 0.
    """

    def __init__(self, address, algorithm="sha256d", source=None, tls=None, pow_hash=None):
        self.socket = socket.create_connection(address, TIMEOUT_SECONDS, source and (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.reader = self.socket.makefile("rb")
        self.pow_hash = pow_hash or getattr(chain, algorithm, lambda header: bytes(32))
        self.difficulty_scale = get_difficulty_scale(algorithm)
        self.request_ids, self.extranonce2_counter = itertools.count(1), itertools.count()
        self.messages, self.jobs, self.replies = [], [], {}
        self.user, self.difficulty, self.version_mask = None, 1, 0
        self.extranonce1, self.extranonce2_size = b"", 0

    def close(self):
        self.reader.close()
        self.socket.close()

    def send_raw(self, data):
        self.socket.sendall(data)

    def send(self, method, *params):
        """Send a request and return its id."""
        request_id = next(self.request_ids)
        self.send_raw(encode_request(request_id, method, params))
        return request_id

    def receive(self):
        """Read, handle and return the next message. Raise ConnectionError if the pool has closed the connection."""
        line = self.reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the pool closed the connection")
        message = json.loads(line)
        self.messages.append(message)
        if "method" in message:
            self.handle_notification(message["method"], message["params"])
        else:
            self.replies[message["id"]] = message
        return message

    def handle_notification(self, method, params):
        if method == "mining.set_difficulty":
            self.difficulty = params[0]
        elif method == "mining.set_version_mask":
            self.version_mask = int(params[0], 16)
        elif method == "mining.set_extranonce":
            self.extranonce1, self.extranonce2_size = bytes.fromhex(params[0]), params[1]
        elif method == "mining.notify":
            job_id, swapped_prevhash, coinb1, coinb2, merkle_branch, version, nbits, ntime, clean_jobs = params
            prevhash = b"".join(bytes.fromhex(swapped_prevhash[i:i + 8])[::-1] for i in range(0, 64, 8))
            self.jobs.append(
                Job(job_id, prevhash, bytes.fromhex(coinb1), bytes.fromhex(coinb2),
                    [bytes.fromhex(sibling) for sibling in merkle_branch], int(version, 16), int(nbits, 16),
                    int(ntime, 16), clean_jobs, self.difficulty, self.extranonce1, self.extranonce2_size))

    def wait_for_reply(self, request_id):
        while request_id not in self.replies:
            self.receive()
        return self.replies.pop(request_id)

    def call(self, method, *params):
        """Send a request and return the complete reply object."""
        return self.wait_for_reply(self.send(method, *params))

    def wait_for_close(self):
        try:
            while True:
                self.receive()
        except ConnectionError:
            pass

    def configure(self, mask=0xFFFFFFFF):
        result = self.call("mining.configure", ["version-rolling"], {"version-rolling.mask": f"{mask:08x}"})["result"]
        self.version_mask = int(result["version-rolling.mask"], 16) if result["version-rolling"] is True else 0
        return self.version_mask

    def subscribe(self, agent="test-miner/1"):
        _, extranonce1, self.extranonce2_size = self.call("mining.subscribe", agent)["result"]
        self.extranonce1 = bytes.fromhex(extranonce1)

    def authorize(self, user, password="x"):
        self.user = user
        return self.call("mining.authorize", user, password)

    def log_in(self, user, password="x", user_agent="test-miner/1"):
        self.subscribe(user_agent)
        reply = self.authorize(user, password)
        assert reply["result"] is True, reply
        return self.wait_for_job()

    @property
    def job(self):
        """The latest job received."""
        return self.jobs[-1]

    def wait_for_job(self, predicate=lambda job: True):
        """Read messages until the latest job satisfies `predicate`, and return that job."""
        while not (self.jobs and predicate(self.job)):
            self.receive()
        return self.job

    def wait_for_tip(self, block_id):
        return self.wait_for_job(lambda job: chain.hash_to_id(job.prevhash) == block_id)

    def get_coinbase(self, job=None):
        job = job or self.job
        return chain.Reader(job.coinb1 + job.extranonce1 + bytes(job.extranonce2_size) + job.coinb2).read_transaction()

    def generate_candidates(self, job=None, ntime=None, version_bits=None):
        """Yield a Share for each nonce under an unused extranonce2, whether or not it meets the share target."""
        job = job or self.job
        ntime = job.ntime if ntime is None else ntime
        extranonce2 = next(self.extranonce2_counter).to_bytes(job.extranonce2_size, "big")
        root = chain.sha256d(job.coinb1 + job.extranonce1 + extranonce2 + job.coinb2)
        for sibling in job.merkle_branch:
            root = chain.sha256d(root + sibling)
        version = job.version if version_bits is None else job.version & ~self.version_mask | version_bits
        target = int(DIFFICULTY_1_TARGET * self.difficulty_scale / fractions.Fraction(job.difficulty))
        for nonce in itertools.count():
            header = chain.HEADER.pack(version, job.prevhash, root, ntime, job.nbits, nonce)
            yield Share(job, extranonce2, ntime, nonce, version_bits, header, chain.hash_to_int(self.pow_hash(header)),
                        target)

    def find_candidate(self, predicate, **options):
        return next(filter(predicate, self.generate_candidates(**options)))

    def find_share(self, **options):
        """Return a share that meets the share target but not the block target."""
        return self.find_candidate(lambda share: share.is_share and not share.is_block, **options)

    def find_block(self, **options):
        return self.find_candidate(lambda share: share.is_block, **options)

    def send_share(self, share, user=None):
        return self.send("mining.submit", *share.get_params(user or self.user))

    def submit(self, share, user=None):
        """Submit `share`; return None if it is accepted, or the error code."""
        return get_error_code(self.wait_for_reply(self.send_share(share, user)))

    def mine_share(self, **options):
        """Find a share that is not a block, and assert that the pool accepts it."""
        assert self.submit(self.find_share(**options)) is None, self.messages[-1]

    def mine_block(self, **options):
        """Find and submit a block, wait for a job with a new prevhash, and return the block's share."""
        share = self.find_block(**options)
        assert self.submit(share) is None, self.messages[-1]
        self.wait_for_job(lambda job: job.prevhash != share.job.prevhash)
        return share
