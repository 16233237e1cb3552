"""Bad input on a Stratum V2 port, and miners on the port of the other protocol."""

import random
import socket

import pytest

from harness import noise
from harness.assay import make_listener
from harness.mock_node import EASY_NBITS
from harness.process import HOST, TIMEOUT_SECONDS, reserve_port, wait_until
from harness.v2_miner import connect_v2_miner, make_v2_listener


def exchange_bytes(address, data):
    """Send `data`, and return what arrives until the pool closes the connection."""
    with socket.create_connection(address, TIMEOUT_SECONDS) as connection:
        connection.sendall(data)
        return connection.makefile("rb").read()


def flip_bit(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1:]


def test_bad_frame_closes_only_its_connection_and_loses_no_block(assay, start_mock_node, cleanup):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, stratum=[make_v2_listener()])
    honest = connect_v2_miner(cleanup, pool).open_channel("honest")
    for make_frame, reason in [
            (lambda miner: flip_bit(miner.seal_frame(0, 0x16, bytes(40)), 0), "does not decrypt"),
            (lambda miner: flip_bit(miner.seal_frame(0, 0x16, bytes(40)), 77), "does not decrypt"),
            (lambda miner: miner.seal_header(0, 0x13, 2**24 - 1), "has 16777215 bytes; the limit is 4096"),
            (lambda miner: miner.seal_frame(0, 0x1B, bytes(24) + b"\x21" + bytes(33)), "field 7 of SubmitSharesExt"),
            (lambda miner: miner.seal_frame(0, 0x10, b""), "field 1 of OpenStandardMiningChannel"),
            (lambda miner: miner.seal_frame(0, 0x00, bytes(16)), "SetupConnection after SetupConnection")]:
        miner = connect_v2_miner(cleanup, pool)
        channel = miner.open_channel("faulty", "Standard")
        block = channel.find_candidate(lambda share: share.is_block)
        miner.send_raw(channel.seal_share(block) + make_frame(miner))
        miner.wait_for_close()
        pool.wait_for_log(reason)
        assert channel.verdicts == {0: None}
        honest.wait_for_tip(block.block_id)
        honest.mine_share()


def test_split_frames_and_unknown_messages_are_read_behind_a_proxy(assay, mock_node, cleanup):
    pool = assay.start_pool(mock_node, stratum=[make_v2_listener(proxies=[HOST])])
    miner = connect_v2_miner(cleanup, pool, preamble=b"PROXY TCP4 10.1.2.3 10.0.0.1 5 6\r\n")
    channel = miner.open_channel("rig")
    frames = miner.seal_frame(1, 0x00, b"\1\0\2\0") + miner.seal_frame(0, 0x7F, b"") + \
        miner.seal_frame(0x4001, 0x1B, bytes(300)) + channel.seal_share(channel.find_share())
    for byte in frames:
        miner.send_raw(bytes([byte]))
    assert channel.submit(channel.find_share()) is None and channel.verdicts[0] is None
    assert "10.1.2.3" in pool.fetch_api("workers")[0].values()


@pytest.mark.threads
def test_abandoned_and_stalled_handshakes_leave_no_connection(assay, mock_node, cleanup):
    pool = assay.start_pool(mock_node, stratum=[make_v2_listener()], limits={"login_seconds": 2})
    rng = random.Random(19)
    for _ in range(50):
        with socket.create_connection(pool.listeners[0]) as connection:
            connection.sendall(rng.randbytes(rng.choice([1, 63, 64, 64, 64, 65])))
    assert len(exchange_bytes(pool.listeners[0], rng.randbytes(64))) == noise.RESPONSE_SIZE
    pool.wait_for_log("did not log in within")
    wait_until(lambda: pool.get_status()["stratum"]["connections"] == 0)


def test_miner_on_the_other_protocols_port_is_identified(assay, mock_node, connect_miner):
    ports = reserve_port(), reserve_port()
    pool = assay.start_pool(mock_node, stratum=[make_listener(port=ports[0]), make_v2_listener(port=ports[1])])

    def assert_reported(version, correct_port):
        message = pool.wait_for_log(f"the miner speaks Stratum V{version}, .* port {correct_port}")[0]
        assert message in pool.fetch_text("/api/v1/workers")

    v1_miner = connect_miner(pool, listener_index=1)
    v1_miner.send("mining.subscribe")
    v1_miner.wait_for_close()
    assert "Stratum V2" in v1_miner.messages[0]["error"][1]
    assert_reported(1, ports[0])
    for first_bytes in b"{\n", b"\xfe\xfe":
        assert exchange_bytes(pool.listeners[0], first_bytes + noise.get_ephemeral_key()[1][2:]) == b""
    assert_reported(2, ports[1])
