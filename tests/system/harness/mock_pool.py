"""An upstream Stratum V1 pool that validates shares independently of Assay, and whose responses a test can replace."""

import collections
import contextlib
import fractions
import itertools
import json
import os
import socket
import struct
import threading

from . import chain
from .miner import DIFFICULTY_1_TARGET
from .process import HOST, wait_until

PoolJob = collections.namedtuple("PoolJob", "id coinb1 prevhash nbits ntime difficulty")
PoolShare = collections.namedtuple("PoolShare", "job_id header is_valid")

ACCEPTED = {"result": True, "error": None}
COINB2, VERSION, NTIME = b"\xc2", 0x20000000, 0x65000000


def make_rejection(code, reason):
    return {"result": None, "error": [code, reason, None]}


class MockPool:
    """Serves each connection on a thread, and sends notifications to the latest.

    `shares` has every mining.submit. `make_share_response(share)` returns the members of its response, or None to send
    none. `responses` replaces the members of the response to another method. Hold `lock` to delay all responses.
    """

    def __init__(self, port=0, extranonce2_size=8, difficulty=1e-10, nbits=0x1D00FFFF):
        self.server = socket.create_server((HOST, port))
        self.url = f"stratum+tcp://{HOST}:{self.server.getsockname()[1]}"
        self.settings = {"url": self.url, "user": "proxy"}
        self.extranonce1, self.extranonce2_size, self.difficulty = os.urandom(4), extranonce2_size, difficulty
        self.job = PoolJob("first", os.urandom(8), os.urandom(32), nbits, NTIME, difficulty)
        self.valid_jobs, self.shares, self.streams, self.subscriptions, self.responses = {}, [], [], [], {}
        self.lock = threading.RLock()
        threading.Thread(target=self.accept_connections, daemon=True).start()

    def close(self):
        with contextlib.suppress(OSError):
            self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()
        self.close_connections()

    def close_connections(self):
        for stream in self.streams:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    def accept_connections(self):
        with contextlib.suppress(OSError):
            while True:
                self.streams.append(self.server.accept()[0])
                threading.Thread(target=self.serve_connection, args=[self.streams[-1]], daemon=True).start()

    def serve_connection(self, stream):
        with contextlib.suppress(OSError), stream, stream.makefile("rb") as reader:
            for request in map(json.loads, reader):
                with self.lock:
                    self.handle_request(request)

    def encode_message(self, message):
        return json.dumps(message).encode() + b"\n"

    def send(self, message):
        with self.lock:
            self.streams[-1].sendall(self.encode_message(message))

    def send_notification(self, method, *params):
        self.send({"id": None, "method": method, "params": params})

    def set_difficulty(self, difficulty):
        """Announce the difficulty of later jobs."""
        self.difficulty = difficulty
        self.send_notification("mining.set_difficulty", difficulty)

    def send_job(self, clean_jobs=True, **changes):
        """Send the latest job again, with `changes` to its PoolJob fields. A clean job invalidates every other id."""
        with self.lock:
            self.job = job = self.job._replace(difficulty=self.difficulty, **changes)
            self.valid_jobs = ({} if clean_jobs else self.valid_jobs) | {job.id: job}
            swapped_prevhash = struct.pack(">8I", *struct.unpack("<8I", job.prevhash))
            self.send_notification("mining.notify", job.id, swapped_prevhash.hex(), job.coinb1.hex(), COINB2.hex(), [],
                                   f"{VERSION:08x}", f"{job.nbits:08x}", f"{job.ntime:08x}", clean_jobs)

    def send_first_job(self):
        self.set_difficulty(self.difficulty)
        self.send_job()

    def make_share_response(self, share):
        return ACCEPTED if share.is_valid else make_rejection(23, "Low difficulty share")

    def validate_share(self, _user, job_id, extranonce2, ntime, nonce, version_bits="0"):
        job = self.valid_jobs.get(job_id)
        if not job or len(extranonce2) != 2 * self.extranonce2_size:
            return PoolShare(job_id, None, False)
        root = chain.sha256d(job.coinb1 + self.extranonce1 + bytes.fromhex(extranonce2) + COINB2)
        header = chain.HEADER.pack(VERSION | int(version_bits, 16), job.prevhash, root, int(ntime, 16), job.nbits,
                                   int(nonce, 16))
        target = DIFFICULTY_1_TARGET / fractions.Fraction(job.difficulty)
        return PoolShare(job_id, header,
                         int(ntime, 16) >= job.ntime and chain.hash_to_int(chain.sha256d(header)) <= target)

    def handle_request(self, request):
        method, response = request.get("method"), ACCEPTED
        if method == "mining.submit":
            share = self.validate_share(*request["params"])
            response = self.make_share_response(share)
            self.shares.append(share)
        elif method == "mining.configure":
            response = {"result": {"version-rolling": True, "version-rolling.mask": "1fffe000"}, "error": None}
        elif method == "mining.subscribe":
            self.subscriptions.append(request["params"])
            response = {"result": [[["mining.notify", "session"]], self.extranonce1.hex(), self.extranonce2_size],
                        "error": None}
        if method and (response := self.responses.get(method, response)):
            self.send({"id": request["id"]} | response)
        if method == "mining.authorize":
            self.send_first_job()

    def wait_for_round_trip(self, process, counter=itertools.count()):
        """Return once `process` has handled every message sent so far. It logs at most ten in a burst."""
        marker = f"marker-{next(counter)}-"
        self.send_notification("client.show_message", marker)
        process.wait_for_log(marker)

    def wait_for_share(self, share):
        """Wait for the harness.miner.Share `share`, and return its PoolShare."""
        return wait_until(lambda: [received for received in self.shares if received.header == share.header],
                          "the upstream to receive the share")[0]

    def is_source_of(self, job):
        """Return whether the harness.miner.Job `job` derives from this pool's latest job."""
        return job.coinb1.startswith(self.job.coinb1)
