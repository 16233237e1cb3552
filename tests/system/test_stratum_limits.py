"""Resource limits and bans: a misbehaving client does not affect other clients."""

import contextlib
import itertools
import re
import resource
import socket
import time

import pytest

from harness.assay import make_listener
from harness.miner import ErrorCode, encode_request, get_error_code
from harness.process import wait_until

PING = b'{"id":1,"method":"mining.ping"}\n'


def encode_share_burst(miner, count):
    """Return `count` mining.submit lines for unchecked shares, with ids from -count to -1."""
    return b"".join(encode_request(request_id, "mining.submit", share.get_params(miner.user))
                    for share, request_id in zip(miner.generate_candidates(), range(-count, 0)))


def test_oversized_line_closes_connection(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    normal_miner, oversized_sender = connect_miner(pool, "normal"), connect_miner(pool, "oversized")
    with pytest.raises(ConnectionError):
        oversized_sender.send_raw(b"x" * 100_000_000)
    pool.wait_for_log("oversized at 127.0.0.1: .*(too long|exceeds)")
    normal_miner.mine_share()


def test_backpressure_pauses_stalled_reader_without_losing_replies(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    normal_miner, stalled_reader = connect_miner(pool, "normal"), connect_miner(pool, "stalled")
    stalled_reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    stalled_reader.socket.settimeout(0.5)
    share = stalled_reader.find_share()
    lines = (encode_request("i" * 60, "mining.submit", share._replace(nonce=nonce).get_params(stalled_reader.user))
             for nonce in itertools.count())
    line = unsent = next(lines)
    sent_bytes = 0
    with pytest.raises(TimeoutError):
        while sent_bytes < 50_000_000:
            unsent = unsent or b"".join(itertools.islice(lines, 100))
            count = stalled_reader.socket.send(unsent)
            sent_bytes, unsent = sent_bytes + count, unsent[count:]
    jobs = [normal_miner.wait_for_tip(mock_node.generate_blocks()[0]) for _ in range(5)]
    normal_miner.mine_share()

    stalled_reader.socket.settimeout(normal_miner.socket.gettimeout())
    assert stalled_reader.wait_for_job(lambda job: job.prevhash == jobs[-1].prevhash).clean_jobs
    while len(stalled_reader.messages) < 3 + len(stalled_reader.jobs) + sent_bytes // len(line):
        stalled_reader.receive()


def test_non_share_requests_are_throttled_and_answered(assay, mock_node, connect_miner):
    miner, start = connect_miner(assay.start_pool(mock_node), "rig"), time.monotonic()
    miner.send_raw(PING * 2800)
    miner.mine_share()
    assert time.monotonic() - start > 0.9 and len(miner.messages) > 2800


def test_stale_backlog_is_tolerated_once_but_replay_disconnects(assay, mock_node, connect_miner):
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    miner.mine_share()
    backlog = encode_share_burst(miner, 3000)
    miner.wait_for_tip(mock_node.generate_blocks()[0])
    miner.send_raw(backlog)
    miner.mine_share()
    with contextlib.suppress(ConnectionError):
        miner.send_raw(backlog)
    miner.wait_for_close()


def test_share_burst_is_fully_answered_after_half_close(assay, mock_node, connect_miner):
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    miner.send_raw(encode_share_burst(miner, 1000))
    miner.socket.shutdown(socket.SHUT_WR)
    miner.wait_for_close()
    results = [(reply["id"], reply["result"]) for reply in miner.messages[4:] if "result" in reply]
    assert results == [(index, True) for index in range(-1000, 0)]


def test_login_and_idle_timeouts_close_connections(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, limits={"login_seconds": 0.3, "idle_seconds": 2})
    unauthorized, idle = connect_miner(pool), connect_miner(pool, "idle")
    unauthorized.wait_for_close()
    idle.wait_for_close()
    pool.wait_for_log(r"did not log in|limits\.login_seconds")
    pool.wait_for_log(r"idle at 127.0.0.1: .*(silent|limits\.idle_seconds)")


def test_total_and_per_source_connection_limits_are_enforced(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, limits={"connections": 3, "connections_per_source": 2})
    first, _ = connect_miner(pool, "a"), connect_miner(pool, "b")
    connect_miner(pool).wait_for_close()
    pool.wait_for_log("limits.connections_per_source")
    connect_miner(pool, "c", source="127.0.0.2")
    connect_miner(pool, source="127.0.0.3").wait_for_close()
    pool.wait_for_log(r"127\.0\.0\.3.*(full|limits\.connections\b)")
    first.socket.shutdown(socket.SHUT_WR)
    first.wait_for_close()
    connect_miner(pool, "d").mine_share()


def test_name_length_and_workers_per_connection_are_limited(assay, mock_node, connect_miner):
    miner = connect_miner(assay.start_pool(mock_node), "rig")
    assert "longer than 191" in miner.authorize("é" * 100)["error"][1]
    assert all(miner.authorize(f"rig{index}")["result"] for index in range(255))
    assert "only 256 workers" in miner.authorize("one-more")["error"][1]


def test_invalid_share_flood_bans_only_its_user(assay, start_mock_node, connect_miner):
    node = start_mock_node(coin="globalboost", algorithm="yescrypt", pow_hash=assay.make_pow_hash("yescrypt"), height=1)
    pool = assay.start_pool(node, stratum=[make_listener(), make_listener(1e6)])
    same_source_miner, flooder = connect_miner(pool, "same-source"), connect_miner(pool, "flood", listener_index=1)
    with contextlib.suppress(ConnectionError):
        flooder.send_raw(encode_share_burst(flooder, 1000))
    flooder.wait_for_close()
    pool.wait_for_log("flood at 127.0.0.1: .*banned")
    assert 64 <= pool.get_share_stats()["rejected"] < 100

    reconnected = connect_miner(pool, listener_index=1)
    reconnected.subscribe()
    reply = reconnected.authorize("flood")
    assert get_error_code(reply) == ErrorCode.UNAUTHORIZED and "banned" in reply["error"][1]
    for miner in same_source_miner, connect_miner(pool, "new"):
        assert miner.submit(next(miner.generate_candidates())) is None


def test_distributed_flood_does_not_starve_new_miner(assay, start_mock_node, connect_miner):
    node = start_mock_node(coin="globalboost", algorithm="yescrypt", pow_hash=assay.make_pow_hash("yescrypt"), height=1)
    pool = assay.start_pool(node, stratum=[make_listener(), make_listener(1e6)])
    for flooder in [connect_miner(pool, f"flood{index}", listener_index=1) for index in range(8)]:
        flooder.send_raw(encode_share_burst(flooder, 200))
    wait_until(lambda: pool.get_share_stats()["rejected"] >= 96)
    new_miner = connect_miner(pool, "new")
    assert new_miner.submit(next(new_miner.generate_candidates())) is None
    assert pool.get_share_stats()["rejected"] < 200


def test_rejected_logins_close_connection_without_ban(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    for _ in range(16):
        miner.send("mining.authorize", mock_node.create_address(), "x")
    miner.wait_for_close()
    connect_miner(pool, "rig").mine_share()


def test_file_descriptors_are_reserved_for_node_connections(assay, mock_node, connect_miner):
    pool = assay.create_pool(mock_node).start(prefix=["prlimit", "--nofile=32:100"])
    normal_miner = connect_miner(pool, "normal")
    for _ in range(120):
        connect_miner(pool)
    pool.wait_for_log("no more files may be open")
    mock_node.drop_connections()
    normal_miner.wait_for_tip(mock_node.generate_blocks()[0])
    normal_miner.mine_share()
    assert 0 < len(re.findall(r"warning: .*127\.0\.0\.1(?!:\d)", pool.log)) <= 11


def test_file_descriptor_exhaustion_does_not_busy_loop(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    normal_miner = connect_miner(pool, "normal")
    soft_limit, hard_limit = resource.prlimit(pool.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pool.process.pid, resource.RLIMIT_NOFILE, (3, hard_limit))  # below every free descriptor
    queued_miners = [connect_miner(pool) for _ in range(10)]
    pool.wait_for_log("cannot accept miners for now")
    start_cpu_seconds = pool.process.cpu_seconds
    time.sleep(1)
    assert pool.process.cpu_seconds - start_cpu_seconds < 0.2
    normal_miner.mine_share()
    resource.prlimit(pool.process.pid, resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
    assert wait_until(lambda: queued_miners[-1].log_in("queued"))


def test_control_characters_in_name_are_escaped_in_log(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, access={"password": "secret"})
    connect_miner(pool).authorize("rig\nblock found\x1b[2J")
    pool.wait_for_log(r"rig\\x0ablock found\\x1b")
