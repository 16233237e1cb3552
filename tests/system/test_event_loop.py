"""Nothing blocks the event loop or the shutdown. `make bench` measures the latencies."""

import contextlib
import os
import re
import resource
import signal
import time

import pytest

from harness.assay import make_listener
from harness.loop_load import (LogPipe, TlsClients, connect_http, get_metric, lock_ledger, make_rsa_listener,
                               make_unverified_context)
from harness.mock_node import EASY_NBITS
from harness.process import TIMEOUT_SECONDS, wait_until

SHUTDOWN_SECONDS = 10
TIMESTAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d "


@pytest.fixture
def easy_node(start_mock_node):
    return start_mock_node(nbits=EASY_NBITS)


def start_pool_with_blocked_sync(assay, node, connect_miner, system_faults):
    pool = assay.create_pool(node).start(env=system_faults.env)
    miner = connect_miner(pool, "rig")
    rule = system_faults.block_calls("sync", f"{pool.data_directory}/*")
    miner.mine_share()
    rule.wait_for_hit()
    return pool


def test_latency_metric_reports_a_stall(assay, mock_node):
    pool = assay.start_pool(mock_node)
    stall_count = get_metric(pool, "event_loop_stalls_total")
    pool.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, pool.process.pid, os.WSTOPPED)
    time.sleep(0.5)
    pool.process.send_signal(signal.SIGCONT)
    wait_until(lambda: get_metric(pool, "event_loop_stalls_total") > stall_count)
    assert 0.48 <= get_metric(pool, "event_loop_latency_max_seconds") < TIMEOUT_SECONDS


@pytest.mark.threads
def test_full_log_pipe_delays_no_block_and_loses_no_line(assay, easy_node, connect_miner):
    pool = assay.create_pool(easy_node)
    pipe = LogPipe(pool)
    miner = connect_miner(pool, "rig")
    with pipe.fill():
        block = miner.mine_block()
        assert easy_node.tip == block.block_id
        miner.wait_for_tip(easy_node.generate_blocks()[0])
        assert block.block_id not in pipe.reader.log
    pool.stop()
    pipe.reader.wait()
    assert block.block_id in pipe.reader.log and "stopping" in pipe.reader.log


def test_log_has_timestamps_if_journal_stream_is_another_file(assay, mock_node):
    pool = assay.create_pool(mock_node).start(env={"JOURNAL_STREAM": "8:12345"})
    pool.stop()
    assert pool.log and all(re.match(TIMESTAMP, line) for line in pool.log.splitlines())


def test_log_has_priorities_if_stderr_is_the_journal(assay, mock_node):
    pool = assay.create_pool(mock_node)
    prefix = ["sh", "-c", 'JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@"', "sh"]
    pool.start(prefix=prefix).wait_for_log(r"(?m)^<6>stratum listening")
    mock_node.stop()
    pool.wait_for_log(r"(?m)^<4>warning: ")
    pool.settings["no_such_key"] = 1
    pool.reload()
    pool.wait_for_log(r"(?m)^<3>error: .*no_such_key")
    failed_start = assay.start("serve", "-c", pool.settings_path, prefix=prefix)
    assert failed_start.wait() == 2 and failed_start.log.startswith("<3>error: ")


def test_write_lock_on_ledger_delays_no_block_or_job(assay, easy_node, connect_miner):
    pool = assay.start_pool(easy_node, payout={"mode": "pplns"})
    miner = connect_miner(pool, "rig")
    miner.mine_share()
    with lock_ledger(pool):
        blocks = [miner.mine_block(), miner.mine_block()]
        miner.wait_for_tip(easy_node.generate_blocks()[0])
        connect_miner(pool, "late").mine_share()
    for block in blocks:
        pool.wait_for_block(block.block_id)


def test_block_is_submitted_before_queued_tls_handshakes(assay, easy_node, connect_miner, cleanup, tmp_path):
    client_count = 900
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    pool = assay.start_pool(easy_node, stratum=[make_listener(), make_rsa_listener(tmp_path, 3072)],
                            limits={"connections_per_source": 2 * client_count, "login_seconds": TIMEOUT_SECONDS})
    miner = connect_miner(pool, "rig")
    clients = cleanup.enter_context(contextlib.closing(TlsClients(pool.listeners[1], client_count)))
    wait_until(lambda: pool.get_status()["stratum"]["connections"] == client_count + 1)

    pool.process.send_signal(signal.SIGSTOP)  # so that every ClientHello is ahead of the block
    clients.send_hellos()
    miner.send_share(miner.find_block())
    pool.process.send_signal(signal.SIGCONT)
    wait_until(lambda: easy_node.submissions)
    assert clients.count_answered() < client_count
    connect_miner(pool, "tls", listener_index=1, tls=make_unverified_context()).mine_share()
    assert clients.count_answered() == client_count


def test_block_is_submitted_and_stored_while_clients_hold_descriptors(assay, easy_node, connect_miner, cleanup):
    pool = assay.create_pool(easy_node).start(prefix=["prlimit", "--nofile=100"])
    miner = connect_miner(pool, "rig")
    for _ in range(2):
        for _ in range(50):
            cleanup.enter_context(connect_http(pool))
        for _ in range(60):
            connect_miner(pool)
        pool.wait_for_log("no more files may be open")
    block = miner.mine_block()
    assert easy_node.tip == block.block_id
    wait_until(lambda: list(pool.data_directory.glob(f"blocks/*{block.block_id}*")))
    pool.wait_for_block(block.block_id)
    assert "Too many open files" not in pool.log


def test_shutdown_ends_within_timeout_whatever_is_blocked(assay, easy_node, connect_miner, cleanup, system_faults):
    sync_pool = start_pool_with_blocked_sync(assay, easy_node, connect_miner, system_faults)
    lookup = system_faults.block_calls("resolve", "localhost")
    lookup_pool = assay.create_pool(easy_node)
    lookup_pool.settings["nodes"][0]["url"] = f"http://localhost:{easy_node.port}"
    lookup_pool.start(env=system_faults.env)
    lookup.wait_for_hit()
    locked_pool, log_pool = assay.start_pool(easy_node), assay.create_pool(easy_node)
    blockers = cleanup.enter_context(contextlib.ExitStack())
    blockers.enter_context(LogPipe(log_pool).fill())
    miner = connect_miner(locked_pool, "rig")
    blockers.enter_context(lock_ledger(locked_pool))
    block = miner.mine_block()

    pools = sync_pool, lookup_pool, locked_pool, log_pool
    for pool in pools:
        pool.process.send_signal(signal.SIGTERM)
    wait_until(lambda: not any(pool.process.is_running for pool in pools), "every pool to exit", SHUTDOWN_SECONDS + 5)
    assert sync_pool.process.wait() == 2 and f"did not finish within {SHUTDOWN_SECONDS} s" in sync_pool.log
    assert log_pool.process.wait() == 0

    blockers.close()
    assert sync_pool.start().get_share_stats()["accepted"] == 1
    locked_pool.start().wait_for_block(block.block_id)


@pytest.mark.parametrize("second_signal", [signal.SIGTERM, signal.SIGINT])
def test_second_signal_exits_immediately(assay, mock_node, connect_miner, system_faults, second_signal):
    pool = start_pool_with_blocked_sync(assay, mock_node, connect_miner, system_faults)
    pool.process.send_signal(signal.SIGTERM)
    pool.wait_for_log("stopping")
    pool.process.send_signal(second_signal)
    assert pool.process.wait() == 2 and "second signal" in pool.log
