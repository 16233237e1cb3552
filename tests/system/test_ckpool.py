"""ckpool as the upstream pool, checked against its share log. CKPOOL is the path of its binary."""

import contextlib
import signal
import socket
import threading

import pytest

from harness.assay import make_listener
from harness.ckpool import Ckpool, PeerPoolNode
from harness.miner import start_cpuminer
from harness.process import HOST, require_env_path, wait_until

DIFFICULTY = 2 ** -20
EASY_NBITS = 0x1F00FFFF  # one share in 16 is a block


@pytest.fixture
def mock_node():
    with contextlib.closing(PeerPoolNode()) as node:
        yield node


def start_proxy(assay, node, *urls, **settings):
    return assay.start_pool(coin="bitcoin", upstream=[{"url": url, "user": node.create_address()} for url in urls],
                            **({"stratum": [make_listener({})]} | settings))


def forward_share(miner, ckpool, **options):
    share = miner.find_share(**options)
    assert miner.submit(share) is None
    wait_until(lambda: ckpool.has_accepted(share), "ckpool to accept the share")


def start_relay(cleanup, port):
    """Relay TCP connections to `port`. Return the relay's URL, and the list of its sockets."""
    server, streams = cleanup.enter_context(socket.create_server((HOST, 0))), []

    def copy_stream(source, destination):
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                destination.sendall(data)
            destination.shutdown(socket.SHUT_RDWR)

    def accept_connections():
        with contextlib.suppress(OSError):
            while True:
                pair = server.accept()[0], socket.create_connection((HOST, port))
                streams.extend(pair)
                for arguments in pair, pair[::-1]:
                    threading.Thread(target=copy_stream, args=arguments, daemon=True).start()

    threading.Thread(target=accept_connections, daemon=True).start()
    cleanup.callback(server.shutdown, socket.SHUT_RDWR)
    return f"stratum+tcp://{HOST}:{server.getsockname()[1]}", streams


def test_ckpool_accepts_rig_shares(assay, processes, mock_node):
    ckpool = Ckpool(processes, mock_node, 1e-5)
    rig = assay.start_rig("sha256d", mock_node.create_address(), ckpool.url)
    wait_until(lambda: len(ckpool.read_share_log()) >= 50)
    assert rig.stop() == 0
    assert all(share["result"] for share in ckpool.read_share_log())


def test_proxy_forwards_cpuminer_shares_to_ckpool(assay, processes, mock_node):
    ckpool = Ckpool(processes, mock_node, 1e-4)
    proxy = assay.start_pool(coin="bitcoin", stratum=[make_listener(1e-5)],
                             upstream=[{"url": ckpool.url, "user": mock_node.create_address()}])
    start_cpuminer(processes, require_env_path("CPUMINER_OPT"), "sha256d", proxy.stratum_url)
    wait_until(lambda: len(ckpool.read_share_log()) >= 10)
    assert all(share["result"] for share in ckpool.read_share_log())
    assert proxy.get_share_stats()["accepted"] > 3 * len(ckpool.read_share_log())


@pytest.mark.parametrize("extranonce2_size", [3, 4, 8])
def test_ckpool_credits_all_work_despite_the_listener_minimum(assay, processes, mock_node, connect_miner,
                                                              extranonce2_size):
    ckpool = Ckpool(processes, mock_node, DIFFICULTY, nonce2length=extranonce2_size)
    proxy = start_proxy(assay, mock_node, ckpool.url, stratum=[make_listener(64 * DIFFICULTY)])
    work = 0
    for index in range(4):
        miner = connect_miner(proxy)
        miner.configure()
        miner.log_in(f"rig{index}")
        forward_share(miner, ckpool, version_bits=0x2000 * index)
        work += miner.job.difficulty
    assert sum(share["diff"] for share in ckpool.read_share_log()) == pytest.approx(work, rel=1e-3)


def test_block_survives_a_lost_connection_to_ckpool(assay, processes, connect_miner, cleanup):
    node = cleanup.enter_context(contextlib.closing(PeerPoolNode(nbits=EASY_NBITS)))
    ckpool = Ckpool(processes, node, DIFFICULTY, allow_low_diff=True)
    url, streams = start_relay(cleanup, ckpool.port)
    proxy = start_proxy(assay, node, url)
    miner = connect_miner(proxy, "rig")
    block, failure_count = miner.find_block(), proxy.log.count("no work from")
    streams[-2].shutdown(socket.SHUT_RDWR)
    proxy.wait_for_log("no work from", failure_count + 1)
    miner.submit(block)
    wait_until(lambda: node.tip == block.block_id, "the node to accept the block")


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_proxy_fails_over_between_two_ckpools(assay, processes, mock_node, connect_miner, signal_number):
    preferred, backup = Ckpool(processes, mock_node, DIFFICULTY), Ckpool(processes, mock_node, DIFFICULTY / 2)
    backup_limit = 0.75 * DIFFICULTY  # ckpool rounds its difficulty
    proxy = start_proxy(assay, mock_node, preferred.url, backup.url)
    miner = connect_miner(proxy, "rig")
    wait_until(lambda: miner.call("mining.ping") and miner.job.difficulty > backup_limit)
    forward_share(miner, preferred)
    preferred.process.send_signal(signal_number)
    for _ in range(2):
        miner.submit(miner.find_share())
    wait_until(lambda: miner.call("mining.ping") and miner.job.difficulty < backup_limit, "the backup's job", 30)
    forward_share(miner, backup)
    if signal_number == signal.SIGKILL:
        preferred = Ckpool(processes, mock_node, DIFFICULTY, preferred.port)
        miner.wait_for_job(lambda job: job.difficulty > backup_limit)
        forward_share(miner, preferred)
