"""Stratum access: the allowlist, the password, IPv6, TLS, the PROXY protocol, socket activation and reloads."""

import socket
import ssl
import struct
import types

import pytest

from harness.assay import make_listener
from harness.certificates import make_certificate
from harness.miner import ErrorCode, get_error_code
from harness.process import HOST, reserve_port

PROXY_ADDRESS = "127.0.0.2"


def encode_proxy_v1(client_address):
    return f"PROXY TCP4 {client_address} 10.0.0.1 50000 3333\r\n".encode()


def encode_proxy_v2(client_address):
    addresses = struct.pack(">H4s4sHH", 12, socket.inet_aton(client_address), bytes(4), 1, 2)
    return b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + addresses


def assert_connection_rejected(miner):
    with pytest.raises(ConnectionError):
        miner.subscribe()


@pytest.fixture
def tls(tmp_path):
    """A listener's TLS `settings`, and a client `context` that trusts its certificate."""
    certificate, key = make_certificate(tmp_path / "pool")
    return types.SimpleNamespace(settings={"tls_certificate": str(certificate), "tls_key": str(key)},
                                 context=ssl.create_default_context(cafile=certificate))


@pytest.mark.parametrize("encode_header", [encode_proxy_v1, encode_proxy_v2])
def test_only_private_networks_are_allowed_by_default(assay, mock_node, connect_miner, encode_header):
    pool = assay.start_pool(mock_node, stratum=[make_listener(proxies=[PROXY_ADDRESS])])
    public_miner, private_miner = connect_miner(pool, source=PROXY_ADDRESS), connect_miner(pool, source=PROXY_ADDRESS)
    public_miner.send_raw(encode_header("203.0.113.9"))
    assert_connection_rejected(public_miner)
    pool.wait_for_log(r"warning: .*203\.0\.113\.9.*(private|access\.allow)")
    for byte in encode_header("192.168.1.9"):
        private_miner.send_raw(bytes([byte]))
    private_miner.log_in("rig")
    private_miner.mine_share()


def test_proxy_header_is_required_from_listed_proxies_and_ignored_from_others(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, stratum=[make_listener(proxies=[PROXY_ADDRESS])],
                            access={"allow": ["10.0.0.0/8"]})
    untrusted_proxy = connect_miner(pool)
    untrusted_proxy.send_raw(encode_proxy_v1("10.0.0.5"))
    assert_connection_rejected(untrusted_proxy)
    assert_connection_rejected(connect_miner(pool, source=PROXY_ADDRESS))
    pool.wait_for_log("warning: .*PROXY")


def test_password_must_match_exactly_before_options(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, stratum=[make_listener({})], access={"password": "open sesame"})
    miner = connect_miner(pool)
    miner.subscribe()
    for password in "", "x", "open", "open sesame!", "Open sesame", "x,open sesame":
        assert get_error_code(miner.authorize("rig", password)) == ErrorCode.UNAUTHORIZED
    assert not miner.jobs
    assert connect_miner(pool, "rig", "open sesame,d=77").job.difficulty == 77
    pool.wait_for_log(r"warning: .*rig.*password")
    assert "sesame" not in pool.log
    with pytest.raises(ConnectionError):
        for password in range(20):
            miner.authorize("rig", str(password))


def test_ipv6_listener_accepts_shares(assay, mock_node, connect_miner):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    connect_miner(assay.start_pool(mock_node, stratum=[make_listener(listen="[::1]:0")]), "rig").mine_share()


def test_tls_listener_handles_burst_and_logs_plaintext_client(assay, mock_node, connect_miner, tls):
    pool = assay.start_pool(mock_node, stratum=[make_listener(**tls.settings)])
    miner = connect_miner(pool, "rig", tls=tls.context)
    request_ids = [miner.send_share(share) for share, _ in zip(miner.generate_candidates(), range(500))]
    assert all(miner.wait_for_reply(request_id)["result"] for request_id in request_ids)
    assert_connection_rejected(connect_miner(pool))
    pool.wait_for_log(r"warning: .*127\.0\.0\.1.*TLS")


@pytest.mark.threads
def test_every_tls_and_plaintext_miner_receives_new_job(assay, mock_node, connect_miner, tls):
    pool = assay.start_pool(mock_node, stratum=[make_listener(), make_listener(**tls.settings)])
    miners = [
        connect_miner(pool, f"rig{index}", listener_index=index % 2, tls=tls.context if index % 2 else None)
        for index in range(80)]
    for _ in range(3):
        miners.pop(5).close()
        tip = mock_node.generate_blocks()[0]
        for miner in miners:
            assert miner.wait_for_tip(tip).clean_jobs
    assert all(miner.submit(miner.find_share()) is None for miner in miners)


def test_tls_handshake_succeeds_after_proxy_header(assay, mock_node, connect_miner, tls):
    pool = assay.start_pool(mock_node, stratum=[make_listener(proxies=[PROXY_ADDRESS], **tls.settings)])
    with socket.create_connection(pool.listeners[0], source_address=(PROXY_ADDRESS, 0)) as plain:
        plain.sendall(encode_proxy_v2("10.1.2.3"))
        with tls.context.wrap_socket(plain, server_hostname="localhost") as stream:
            stream.sendall(b'{"id":1,"method":"mining.ping"}\n')
            assert b"pong" in stream.recv(100)


def test_mismatched_tls_key_and_port_in_use_are_reported(assay, mock_node, tls, tmp_path):
    other_key = make_certificate(tmp_path / "other")[1]
    mismatched = assay.create_pool(mock_node, stratum=[make_listener(**tls.settings | {"tls_key": str(other_key)})])
    assert str(other_key) in mismatched.run("serve", expected_status=2).stderr
    with socket.create_server((HOST, 0)) as bound_socket:
        conflicting = assay.create_pool(mock_node, stratum=[make_listener(port=bound_socket.getsockname()[1])])
        assert "Address already in use" in conflicting.run("serve", expected_status=2).stderr


def test_socket_activation_queues_connections_during_restart(assay, mock_node, connect_miner):
    with socket.create_server((HOST, reserve_port())) as listen_socket:
        pool = assay.create_pool(mock_node, stratum=[make_listener(port=listen_socket.getsockname()[1])])
        activation_prefix = [
            "bash", "-c", f'exec 3<&{listen_socket.fileno()}; LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"', "-"]
        pool.start(prefix=activation_prefix, pass_fds=[listen_socket.fileno()]).stop()
        miner = connect_miner(pool)
        pool.start(prefix=activation_prefix, pass_fds=[listen_socket.fileno()])
        miner.log_in("rig")
        miner.mine_share()


def test_reload_disconnects_only_disallowed_miners(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    allowed_miner = connect_miner(pool, "a", "secret")
    wrong_source = connect_miner(pool, "b", "secret", source="127.0.0.9")
    wrong_password = connect_miner(pool, "c")
    pool.settings |= {"access": {"allow": [HOST], "password": "secret"}, "stratum": [make_listener(1e-9)]}
    pool.reload()
    wrong_source.wait_for_close()
    wrong_password.wait_for_close()
    allowed_miner.wait_for_job(lambda job: job.difficulty == 1e-9)
    allowed_miner.mine_share()


def test_reload_applies_valid_certificate_and_ignores_invalid_one(assay, mock_node, connect_miner, tls, tmp_path):
    pool = assay.start_pool(mock_node, stratum=[make_listener(**tls.settings)])
    existing_miner = connect_miner(pool, "old", tls=tls.context)
    (tmp_path / "pool.crt").write_text("not a certificate")
    pool.reload()
    pool.wait_for_log(r"(error|warning): .*pool\.crt")
    connect_miner(pool, "still", tls=tls.context).mine_share()
    certificate, _ = make_certificate(tmp_path / "pool")
    pool.settings["stratum"] = [make_listener(1e-9, **tls.settings)]
    pool.reload()
    existing_miner.wait_for_job(lambda job: job.difficulty == 1e-9)
    connect_miner(pool, "new", tls=ssl.create_default_context(cafile=certificate)).mine_share()
