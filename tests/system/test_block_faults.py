"""A found block survives a full or blocked disk, a descriptor shortage and a damaged file, and its balances follow the
chain."""

import contextlib
import errno
import itertools
import json
import os
import resource
import signal
import socket

import pytest

from harness import chain
from harness.assay import make_mine_command, parse_json_lines
from harness.mock_node import EASY_NBITS, HARD_NBITS
from harness.mock_server import DROP_REQUEST, HANG, RpcResult
from harness.nodes import RpcError
from harness.process import HOST, wait_until
from harness.system_faults import FILE_CALLS


@pytest.fixture
def node(start_mock_node):
    return start_mock_node(nbits=EASY_NBITS, transaction_count=0, fields={"coinbasevalue": 10_000})


class DustPool:
    """A PPLNS pool in which `small_miner` earns about 300 satoshis a block. That is dust, so a job pays it only if an
    earlier block's balance counts."""

    def __init__(self, assay, connect_miner, node, **start_options):
        self.pool = assay.create_pool(node, payout={"mode": "pplns", "window": 50}).start(**start_options)
        self.node, self.small_address = node, node.create_address("legacy")
        self.miner = connect_miner(self.pool, node.create_address("legacy"))
        small_miner = connect_miner(self.pool, self.small_address)
        for miner in [self.miner] * 32 + [small_miner]:
            miner.mine_share()
        assert not self.has_balance(self.miner.wait_for_tip(node.generate_blocks()[0]))

    def has_balance(self, job):
        return any(output.script == self.node.scripts[self.small_address]
                   for output in self.miner.get_coinbase(job).outputs)

    def get_first_job(self, tip):
        self.miner.wait_for_tip(tip)
        return next(job for job in self.miner.jobs if chain.hash_to_id(job.prevhash) == tip)


def test_first_job_after_reorganization_omits_balances_of_orphan(assay, connect_miner, node):
    dust = DustPool(assay, connect_miner, node)
    block_id = dust.miner.mine_block().block_id
    assert dust.has_balance(dust.get_first_job(block_id))
    assert dust.has_balance(dust.get_first_job(node.generate_blocks()[0]))
    assert not dust.has_balance(dust.get_first_job(node.reorganize_chain(2)[-1]))
    dust.pool.wait_for_block(block_id, "orphaned")


@pytest.mark.parametrize("fault, expected_status",
                         [(RpcResult("time-too-new"), "rejected"), (DROP_REQUEST, "orphaned")], ids=str)
def test_undelivered_block_loses_balances_when_chain_advances(assay, connect_miner, node, fault, expected_status):
    dust = DustPool(assay, connect_miner, node)
    node.inject_fault(fault, "submitblock")
    share = dust.miner.find_block()
    dust.miner.submit(share)
    wait_until(lambda: len(node.calls["submitblock"]) > 1)
    assert not dust.has_balance(dust.get_first_job(node.generate_blocks(7)[-1]))
    dust.pool.wait_for_block(share.block_id, expected_status)


def test_hung_query_does_not_withhold_new_job(assay, connect_miner, node):
    dust = DustPool(assay, connect_miner, node)
    dust.pool.wait_for_block(dust.miner.mine_block().block_id)
    node.inject_fault(HANG, "getblockheader")
    dust.miner.socket.settimeout(8)  # less than the RPC timeout
    assert dust.has_balance(dust.get_first_job(node.generate_blocks()[0]))


@pytest.mark.parametrize("fault", [RpcError(-32603, "Internal error"), RpcResult({})], ids=str)
def test_failed_query_does_not_orphan_block(assay, connect_miner, node, fault):
    pool = assay.start_pool(node)
    block_id = connect_miner(pool, "rig").mine_block().block_id
    node.generate_blocks(7)
    wait_until(lambda: not any((pool.data_directory / "blocks").iterdir()))
    node.inject_fault(fault, "getblockheader", count=1)
    node.generate_blocks()
    wait_until(lambda: pool.wait_for_block(block_id)["confirmations"] == 9)
    assert not node.has_fault("getblockheader") and "orphaned" not in pool.log


def test_blocked_fsync_delays_neither_shares_nor_second_block(assay, connect_miner, node, system_faults):
    pool = assay.create_pool(node).start(env=system_faults.env)
    miner = connect_miner(pool, "rig")
    rule = system_faults.block_calls("sync", "*.partial", count=1)
    first_id = miner.mine_block().block_id
    for _ in range(3):
        miner.mine_share()
    second_id = miner.mine_block().block_id
    assert node.tip == second_id
    wait_until((pool.data_directory / "blocks" / f"{second_id}.block").exists)
    pool.wait_for_block(first_id)
    assert rule.hit_count == 1 and not (pool.data_directory / "blocks" / f"{first_id}.block").exists()
    pool.stop()
    pool.start()
    assert (pool.data_directory / "blocks" / f"{first_id}.block").exists()


def test_block_has_balances_after_failed_syncs_and_kill(assay, connect_miner, node, system_faults):
    dust = DustPool(assay, connect_miner, node, env=system_faults.env)
    pool, share = dust.pool, dust.miner.find_block()
    rule = system_faults.fail_calls("sync", f"{pool.data_directory}/*", errno.EIO, 1000)
    dust.miner.submit(share)
    pool.wait_for_log("the block is submitted regardless")
    wait_until(lambda: node.tip == share.block_id)
    assert [path.name for path in (pool.data_directory / "blocks").iterdir()] == [f"{share.block_id}.partial"]
    pool.kill()
    rule.remove()
    pool.start()
    pool.wait_for_block(share.block_id)
    assert any(row["owed"] for row in pool.get_report("payouts"))


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_block_on_full_disk_has_balances_after_restart(assay, connect_miner, node, system_faults, stop_signal):
    dust = DustPool(assay, connect_miner, node, env=system_faults.env)
    pool, share = dust.pool, dust.miner.find_block()
    system_faults.fill_disk(pool.data_directory)
    system_faults.fail_calls("write", "*/ledger*", errno.ENOSPC)  # even where the ledger would overwrite
    dust.miner.submit(share)
    wait_until((pool.data_directory / "blocks" / f"{share.block_id}.block").exists)
    wait_until(lambda: node.tip == share.block_id)
    pool.process.send_signal(stop_signal)
    pool.process.wait()
    pool.start().wait_for_block(share.block_id)
    assert dust.has_balance(connect_miner(pool, "rig").job)


def test_small_blocks_leave_reserved_space_for_large_one(assay, connect_miner, node, system_faults):
    pool = assay.create_pool(node).start(env=system_faults.env)
    miner = connect_miner(pool, "rig")
    system_faults.fill_disk(pool.data_directory)
    for transaction_count in 0, 0, 1000:
        node.transaction_count = transaction_count
        miner.wait_for_tip(node.generate_blocks()[0])
        share = miner.find_block()
        miner.submit(share)
        path = pool.data_directory / "blocks" / f"{share.block_id}.block"
        wait_until(lambda: path.exists() and node.tip == share.block_id)
        assert json.loads(path.read_text().splitlines()[1]) == [node.submitted_blocks[share.block_id]]
    pool.kill()


def test_block_is_submitted_and_stored_with_no_free_descriptor(assay, connect_miner, node, cleanup):
    def get_lowest_free_descriptor():
        in_use = set(map(int, os.listdir(f"/proc/{pid}/fd")))
        return next(number for number in itertools.count() if number not in in_use)

    def has_shortage():
        limit = min(get_lowest_free_descriptor(), resource.prlimit(pid, resource.RLIMIT_NOFILE)[0])
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, initial_limits[1]))
        return "cannot reach the node" in pool.log

    node.fields["longpollid"] = None  # the end of a long poll would free a descriptor
    webhook = cleanup.enter_context(socket.create_server((HOST, 0)))  # its name is first resolved for an alert
    pool = assay.start_pool(node, alerts=[{"url": f"http://localhost:{webhook.getsockname()[1]}/"}])
    miner, pid = connect_miner(pool, "rig"), pool.process.pid
    initial_limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.prlimit, pid, resource.RLIMIT_NOFILE, initial_limits)
        wait_until(has_shortage)
        share = miner.find_block()
        miner.submit(share)
        wait_until(lambda: node.tip == share.block_id)
        wait_until((pool.data_directory / "blocks" / f"{share.block_id}.block").exists)
        pool.wait_for_log("cannot send an alert")


def spool_block(pool, node, miner):
    """Find a block that the node does not get, kill the pool, and return the block's id and its file's path."""
    node.inject_fault(DROP_REQUEST, "submitblock")
    share = miner.find_block()
    miner.submit(share)
    path = pool.data_directory / "blocks" / f"{share.block_id}.block"
    wait_until(path.exists)
    pool.kill()
    node.clear_faults()
    return share.block_id, path


def flip_bit(path, marker):
    """Flip the lowest bit of the byte after `marker` in the file at `path`, and return the new contents."""
    contents = bytearray(path.read_bytes())
    contents[contents.index(marker) + len(marker)] ^= 1
    path.write_bytes(contents)
    return contents


def test_file_with_damaged_payment_is_reported_kept_and_submitted(assay, connect_miner, node):
    pool = assay.start_pool(node)
    block_id, path = spool_block(pool, node, connect_miner(pool, "rig"))
    contents = flip_bit(path, b'"amount":10')
    pool.start().wait_for_log(f"error: .*{block_id}.block has metadata that is damaged")
    wait_until(lambda: node.tip == block_id)
    pool.stop()
    assert path.read_bytes() == contents


def test_file_with_damaged_payload_is_reported_kept_and_tracked(assay, connect_miner, node):
    pool = assay.start_pool(node)
    block_id, path = spool_block(pool, node, connect_miner(pool, "rig"))
    assert node.handle_call({"method": "submitblock", "params": json.loads(path.read_text().splitlines()[1])})
    contents, submission_count = flip_bit(path, b'\n["'), len(node.submissions)
    pool.start().wait_for_log(f"error: .*{block_id}.block has a damaged block")
    node.generate_blocks(100)
    pool.wait_for_block(block_id, "mature")
    pool.stop()
    assert path.read_bytes() == contents and len(node.submissions) == submission_count


def test_second_daemon_changes_no_block_file(assay, connect_miner, node, system_faults):
    pool = assay.create_pool(node).start(env=system_faults.env)
    miner, rule = connect_miner(pool, "rig"), system_faults.block_calls("sync", "*.partial")
    block_id = miner.mine_block().block_id
    rule.wait_for_hit()
    assert "in use" in pool.run("serve", expected_status=2).stderr
    assert [path.name for path in (pool.data_directory / "blocks").iterdir()] == [f"{block_id}.partial"]
    assert len(node.calls["submitblock"]) == 1
    rule.remove()


def test_event_loop_makes_no_file_call_for_block_or_cookie(assay, connect_miner, litecoind, system_faults):
    pool = assay.create_pool(litecoind).start(env=system_faults.env)
    miner = connect_miner(pool, "rig")
    rule = system_faults.count_calls(FILE_CALLS, "*/@(blocks*|.cookie)", main_thread_only=True)
    miner.mine_block()
    litecoind.stop()
    litecoind.start()
    miner.wait_for_tip(litecoind.generate_blocks(6)[-1])
    wait_until(lambda: not any((pool.data_directory / "blocks").iterdir()))
    assert rule.hit_count == 0, rule.last_hit


def test_mine_records_block_and_resubmits_it_if_node_loses_it(assay, node):
    address = node.create_address()
    assay.mine_blocks(node, address, 1)
    block_id = node.tip
    [record_path] = assay.home.glob("**/mine/*.jsonl")
    assert [(record["hash"], record["address"], record["reward"], record["status"])
            for record in parse_json_lines(record_path.read_text())] == \
        [(block_id, address, 10_000, status) for status in ("pending", "accepted")]
    with node.condition:
        del node.headers[block_id]
        node.height -= 1
    node.nbits = HARD_NBITS
    miner = assay.start(*make_mine_command(node, address, 1), "--threads", 1)
    wait_until(lambda: node.tip == block_id)
    node.generate_blocks(5)
    wait_until(lambda: not any(assay.home.glob("**/*.block")))
    assert miner.stop() == 0
