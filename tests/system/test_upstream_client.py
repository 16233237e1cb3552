"""The Stratum client of `assay mine --pool`, against a scripted upstream pool and against Assay."""

import contextlib
import functools
import hashlib
import json
import socket
import ssl
import struct

import pytest

from harness import chain
from harness.assay import make_listener
from harness.certificates import make_certificate
from harness.miner import DIFFICULTY_1_TARGET
from harness.pplns_pool import start_pool_with_members
from harness.process import HOST, TIMEOUT_SECONDS, reserve_port

DIFFICULTY = 2 ** -14
VERSION, NBITS, NTIME = 0x20000000, 0x1D00FFFF, 0x65000000
PREVHASH, MERKLE_SIBLING = bytes(range(32)), chain.sha256d(b"branch")


class MockUpstream:
    def __init__(self, cleanup, port=0):
        self.cleanup = cleanup
        self.server = cleanup.enter_context(socket.create_server((HOST, port)))
        self.server.settimeout(TIMEOUT_SECONDS)
        self.port = self.server.getsockname()[1]
        self.url = f"stratum+tcp://{HOST}:{self.port}"

    def accept(self):
        self.stream = self.cleanup.enter_context(self.server.accept()[0])
        self.stream.settimeout(TIMEOUT_SECONDS)
        self.reader = self.cleanup.enter_context(self.stream.makefile("rb"))

    def close_connection(self):
        self.stream.shutdown(socket.SHUT_RDWR)

    def send(self, **message):
        self.stream.sendall(json.dumps(message).encode() + b"\n")

    def send_notification(self, method, *params):
        self.send(id=None, method=method, params=params)

    def wait_for_message(self, predicate):
        return next(filter(predicate, map(json.loads, self.reader)))

    def answer_request(self, method, result, error=None):
        request = self.wait_for_message(lambda message: message.get("method") == method)
        self.send(id=request["id"], result=result, error=error)
        return request["params"]

    def send_job(self, job_id):
        swapped_prevhash = struct.pack(">8I", *struct.unpack("<8I", PREVHASH))
        self.send_notification("mining.notify", job_id, swapped_prevhash.hex(), "c1", "c2", [MERKLE_SIBLING.hex()],
                               f"{VERSION:08x}", f"{NBITS:08x}", f"{NTIME:08x}", True)

    def complete_handshake(self, extranonce2_size=4):
        """Accept a client and, like ckpool, send the first job before the reply to mining.authorize."""
        self.accept()
        self.answer_request("mining.configure", {"version-rolling": True, "version-rolling.mask": "00ffe000"})
        self.answer_request("mining.subscribe", [[], "e1", extranonce2_size])
        self.send_notification("mining.set_difficulty", DIFFICULTY)
        self.send_job("first")
        assert self.answer_request("mining.authorize", True) == ["me.rig", "hunter2"]

    def accept_and_verify_share(self, job_id="first", extranonce1="e1", extranonce2_size=4, difficulty=DIFFICULTY):
        while (params := self.answer_request("mining.submit", True))[1] != job_id:
            pass
        user, _, extranonce2, ntime, nonce, version_bits = params
        root = chain.sha256d(chain.sha256d(bytes.fromhex(f"c1{extranonce1}{extranonce2}c2")) + MERKLE_SIBLING)
        header = chain.HEADER.pack(VERSION | int(version_bits, 16), PREVHASH, root, int(ntime, 16), NBITS,
                                   int(nonce, 16))
        assert (user, len(extranonce2), int(version_bits, 16) & ~0xFFE000) == ("me.rig", 2 * extranonce2_size, 0)
        assert chain.hash_to_int(chain.sha256d(header)) <= DIFFICULTY_1_TARGET / difficulty

    def wait_for_close(self):
        with contextlib.suppress(ConnectionError):
            self.reader.read()


@pytest.fixture
def upstream(cleanup):
    return MockUpstream(cleanup)


@pytest.fixture
def start_rig(assay):
    return functools.partial(assay.start_rig, "sha256d", "me.rig", password="hunter2")


def test_client_applies_difficulty_and_extranonce_changes(start_rig, upstream):
    process = start_rig(upstream.url)
    upstream.complete_handshake()
    upstream.accept_and_verify_share()
    upstream.send_notification("mining.set_difficulty", str(DIFFICULTY * 8))
    upstream.send_notification("mining.set_extranonce", "beef", 20)
    upstream.send_job("se\"cond")
    for _ in range(3):
        upstream.accept_and_verify_share("se\"cond", "beef", 20, DIFFICULTY * 8)
    upstream.send(id=7, method="client.get_version", params=[])
    assert upstream.wait_for_message(lambda message: "result" in message)["result"].startswith("assay/")
    upstream.answer_request("mining.submit", None, [23, "Above\ntarget", None])
    process.wait_for_log(r"share.*Above\\x0atarget")
    assert process.stop() == 0 and "hunter2" not in process.log


def test_proxy_gets_default_coinbase_and_rig_gets_the_largest(assay, mock_node, connect_miner, start_rig, upstream):
    start_rig(upstream.url)
    upstream.accept()
    rig_user_agent, = upstream.answer_request("mining.subscribe", [[], "e1", 4])
    pool, _ = start_pool_with_members(assay, mock_node, connect_miner, 20)
    proxy = assay.start_pool(coin="bitcoin", upstream=[{"url": pool.stratum_url, "user": "proxy"}])
    proxy_job, rig_job = connect_miner(proxy, "asic").job, connect_miner(pool, "rig", user_agent=rig_user_agent).job
    proxy_size, rig_size = (len(job.coinb1 + job.extranonce1 + job.coinb2) + job.extranonce2_size
                            for job in (proxy_job, rig_job))
    assert proxy_size <= 750 < rig_size


def test_client_fails_over_to_backup_and_back(start_rig, upstream, cleanup):
    port = reserve_port()
    process = start_rig(f"stratum+tcp://{HOST}:{port}", upstream.url)
    upstream.complete_handshake()
    upstream.accept_and_verify_share()
    process.wait_for_log("Connection refused")
    preferred = MockUpstream(cleanup, port)
    preferred.complete_handshake()
    preferred.accept_and_verify_share()
    upstream.wait_for_close()
    preferred.close_connection()
    upstream.complete_handshake()
    upstream.accept_and_verify_share()
    assert process.stop() == 0


def test_client_follows_reconnect_only_to_same_host(start_rig, upstream, cleanup):
    process, other = start_rig(upstream.url), MockUpstream(cleanup)
    upstream.complete_handshake()
    upstream.send_notification("client.reconnect", "127.0.0.2", other.port, 0)
    process.wait_for_log(r"warning: .*127\.0\.0\.2")
    upstream.accept_and_verify_share()
    upstream.send_notification("client.reconnect", HOST, str(other.port), 0)
    other.complete_handshake()
    other.accept_and_verify_share()
    other.close_connection()
    upstream.complete_handshake()


@pytest.mark.parametrize("message, expected_log", [
    (b"x" * 200_000, "a line of more than"),
    (b'{"method":"mining.set_difficulty","params":[0]}\n', "warning: .*difficulty"),
    (b'{"method":"mining.set_extranonce","params":["00",-1]}\n', "warning: .*extranonce"),
    (b'{"method":"mining.notify","params":["j","00"]}\n', "bad previous block")], ids=lambda value: value[:20])
def test_client_logs_invalid_message_and_reconnects(start_rig, upstream, message, expected_log):
    process = start_rig(upstream.url)
    upstream.complete_handshake()
    with contextlib.suppress(ConnectionError):
        upstream.stream.sendall(message)
    process.wait_for_log(expected_log)
    upstream.complete_handshake()
    upstream.accept_and_verify_share()
    assert process.stop() == 0


def test_client_ignores_text_that_is_not_json(start_rig, upstream):
    process = start_rig(upstream.url)
    upstream.complete_handshake()
    upstream.stream.sendall(b'<html>\n{"truncated": "\n{"method":"client.show_message","params":["caf\xe9"]}\n')
    process.wait_for_log("ignored a message .*not a JSON object", 2)
    process.wait_for_log("show_message: caf")
    upstream.send(id=None, result=None, error=[20, "slow down", None])
    process.wait_for_log("without a request id: slow down")
    upstream.send_notification("mining.set_extranonce", "beef", 4)
    upstream.send_job("second")
    upstream.accept_and_verify_share("second", "beef")


def test_client_logs_reason_for_rejected_login(start_rig, upstream):
    process = start_rig(upstream.url)
    upstream.accept()
    upstream.answer_request("mining.subscribe", [[], "e1", 4])
    upstream.answer_request("mining.authorize", False, {"code": 24, "message": "no such account"})
    process.wait_for_log("no such account.*user")


@pytest.mark.parametrize("subject_alt_names, trusted, expected_log", [
    ("DNS:localhost", True, None), ("DNS:localhost", False, "self.signed"), ("DNS:other.invalid", True, "mismatch")])
def test_client_connects_only_with_valid_certificate(assay, mock_node, start_rig, tmp_path, subject_alt_names, trusted,
                                                     expected_log):
    certificate, key = make_certificate(tmp_path / "pool", subject_alt_names)
    pool = assay.start_pool(mock_node,
                            stratum=[make_listener(DIFFICULTY, tls_certificate=str(certificate), tls_key=str(key))])
    env = {"SSL_CERT_FILE": certificate} if trusted else {}
    process = start_rig(f"stratum+ssl://localhost:{pool.listeners[0][1]}", env=env)
    if expected_log:
        process.wait_for_log(expected_log)
        assert pool.fetch_api("workers") == []
    else:
        pool.wait_for_accepted_shares(10)
        assert pool.get_share_stats()["rejected"] == 0


def test_client_accepts_only_the_pinned_certificate(assay, mock_node, tmp_path):
    certificate, key = make_certificate(tmp_path / "pool", "DNS:other.invalid")
    pool = assay.start_pool(mock_node,
                            stratum=[make_listener(DIFFICULTY, tls_certificate=str(certificate), tls_key=str(key))])
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).digest().hex(":").upper()

    def start_pinned_rig(*options):
        return assay.start("mine", "--algo", "sha256d", "--user", "rig", "--device", "cpu", "--threads", 1,
                           "--pool", f"stratum+ssl://{HOST}:{pool.listeners[0][1]}", *options)

    start_pinned_rig().wait_for_log(f"TLS failed.*{fingerprint}.*--fingerprint")
    start_pinned_rig("--fingerprint", "00" * 32).wait_for_log(f"not the pinned one.*{fingerprint}")
    assert pool.fetch_api("workers") == []
    start_pinned_rig("--fingerprint", fingerprint)
    pool.wait_for_accepted_shares(3)
