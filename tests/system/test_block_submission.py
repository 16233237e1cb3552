"""A found block is submitted despite node failures and restarts, and is tracked until it matures or is orphaned."""

import re

import pytest

from harness import nodes
from harness.assay import make_mine_command
from harness.mock_node import EASY_NBITS
from harness.mock_server import DROP_REPLY, DROP_REQUEST, HANG, HttpResponse, RpcResult
from harness.nodes import RpcError
from harness.process import wait_until


def list_spool_files(pool):
    return sorted(path.name for path in (pool.data_directory / "blocks").iterdir())


def submit_block(miner):
    """Submit a block and return its id, without waiting for a node to accept it."""
    share = miner.find_block()
    assert miner.submit(share) is None
    return share.block_id


@pytest.mark.threads
@pytest.mark.parametrize("stop_method", ["kill", "stop"])
def test_block_found_while_node_is_down_is_submitted_after_both_restart(assay, connect_miner, litecoind, stop_method):
    pool, address = assay.start_pool(litecoind), litecoind.create_address()
    miner = connect_miner(pool, address)
    litecoind.stop()
    block_id = submit_block(miner)
    getattr(pool, stop_method)()
    pool.start()
    pool.wait_for_block(block_id, "pending")
    litecoind.start()
    pool.wait_for_block(block_id)
    assert litecoind.tip == block_id and len(pool.fetch_api("blocks")) == 1
    assert litecoind.get_block(litecoind.height).get_amount_paid(litecoind.scripts[address]) > 0


def test_block_is_submitted_after_ledger_is_deleted(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    litecoind.stop()
    block_id = submit_block(miner)
    pool.kill()
    for path in pool.data_directory.glob("*"):
        if path.is_file():
            path.unlink()
    litecoind.start()
    pool.start().wait_for_block(block_id)


def test_block_lost_in_node_crash_is_resubmitted(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    block_id = connect_miner(pool, "rig").mine_block().block_id
    pool.wait_for_block(block_id)
    litecoind.kill()
    litecoind.start()
    wait_until(lambda: litecoind.tip == block_id)
    pool.wait_for_log("being sent again")


def test_block_is_submitted_to_every_node(assay, connect_miner, start_node):
    first, second, delayed = (start_node(nodes.Litecoind) for _ in range(3))
    pool = assay.start_pool(first, second, delayed)
    miner = connect_miner(pool, "rig")
    delayed.stop()
    block_id = submit_block(miner)
    delayed.start()
    wait_until(lambda: all(node.tip == block_id for node in (first, second, delayed)))


def test_block_is_tracked_to_maturity_across_restart(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    block_id = connect_miner(pool, "rig").mine_block().block_id
    assert list_spool_files(pool) == [f"{block_id}.block"]
    litecoind.generate_blocks(98)
    wait_until(lambda: not list_spool_files(pool))
    pool.stop()
    pool.start().wait_for_block(block_id)
    litecoind.generate_blocks(2)
    pool.wait_for_block(block_id, "mature")


def test_reorg_orphans_block_and_second_reorg_restores_it(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    block_id = miner.mine_block().block_id
    litecoind.call_rpc("invalidateblock", block_id)
    competing_block, tip = litecoind.generate_blocks(2)
    miner.wait_for_tip(tip)
    pool.wait_for_block(block_id, "orphaned")
    litecoind.call_rpc("reconsiderblock", block_id)
    litecoind.call_rpc("invalidateblock", competing_block)
    miner.wait_for_tip(block_id)
    pool.wait_for_block(block_id, "accepted")


@pytest.mark.parametrize("fault", [
    DROP_REQUEST, DROP_REPLY, HttpResponse(503, "Work queue depth exceeded"), HttpResponse(401),
    HttpResponse(502, "<html>"), RpcError(-28, "Loading"), RpcError(-1, "Unknown error"),
    RpcResult("prev-blk-not-found"), RpcResult("bad-prevblk")], ids=str)
def test_inconclusive_submission_is_retried(assay, connect_miner, start_mock_node, fault):
    mock_node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(mock_node)
    mock_node.inject_fault(fault, "submitblock", count=2)
    block_id = submit_block(connect_miner(pool, "rig"))
    pool.wait_for_block(block_id)
    assert mock_node.tip == block_id


def test_hung_node_delays_neither_other_nodes_nor_share_reply(assay, connect_miner, start_mock_node):
    hung_node, healthy_node = start_mock_node(nbits=EASY_NBITS), start_mock_node(nbits=EASY_NBITS)
    healthy_node.scripts = hung_node.scripts
    miner = connect_miner(assay.start_pool(hung_node, healthy_node), "rig")
    hung_node.inject_fault(HANG)
    block_id = submit_block(miner)
    wait_until(lambda: healthy_node.tip == block_id, timeout_seconds=8)
    hung_node.clear_faults()


@pytest.mark.parametrize("fault, reason", [
    (RpcResult("duplicate-invalid"), "duplicate-invalid"), (RpcError(-22, "Block decode failed"), "decode")])
def test_rejected_block_is_logged_and_its_spool_file_renamed(assay, connect_miner, start_mock_node, fault, reason):
    mock_node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(mock_node)
    mock_node.inject_fault(fault, "submitblock")
    block_id = submit_block(connect_miner(pool, "rig"))
    assert reason in str(pool.wait_for_block(block_id, "rejected"))
    pool.wait_for_log(f"error: .*{block_id}.*{reason}")
    wait_until(lambda: list_spool_files(pool) == [f"{block_id}.rejected"])
    assert len(mock_node.calls["submitblock"]) == 1


def test_block_is_submitted_when_spool_write_fails(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    directory = pool.data_directory / "blocks"
    directory.rmdir()
    directory.touch()
    block_id = connect_miner(pool, "rig").mine_block().block_id
    pool.wait_for_log(f"error: .*{re.escape(str(directory))}")
    assert litecoind.tip == block_id
    directory.unlink()  # the pool recreates the directory
    wait_until(directory.is_dir)
    wait_until(lambda: list_spool_files(pool) == [f"{block_id}.block"])


def test_corrupt_spool_file_is_logged_and_kept(assay, mock_node):
    pool = assay.create_pool(mock_node)
    directory = pool.data_directory / "blocks"
    directory.mkdir(parents=True)
    (directory / "new.block").write_text('{"format": 2}\n[]\n')
    (directory / "torn.partial").write_text('{"format": 1, "cha')
    pool.start().wait_for_log(r"error: .*new\.block")
    assert list_spool_files(pool) == ["new.block"]


def test_spool_file_format_1_is_read(assay, mock_node):
    pool = assay.create_pool(mock_node)
    directory = pool.data_directory / "blocks"
    directory.mkdir(parents=True)
    (directory / f"{'ab' * 32}.block").write_text(
        f'{{"format":1,"chain":"bitcoin","id":"{"ab" * 32}","previous":"{"cd" * 32}","height":1001,"time":1.8e9,'
        '"worker":"rig","payments":[{"address":"a","script":"51","amount":50,"carried":0,"work":0.0,"owed":0}],'
        '"window":[0,0.0]}\n["00ff"]\n'
    )
    pool.start()
    assert wait_until(lambda: mock_node.calls["submitblock"]) == [["00ff"]]


@pytest.mark.parametrize("block_count", [1, 3])
def test_solo_mining_finds_no_extra_block_while_replies_are_lost(assay, start_mock_node, block_count):
    mock_node = start_mock_node(nbits=EASY_NBITS)
    mock_node.inject_fault(DROP_REPLY, "submitblock", count=20)
    initial_count = len(mock_node.headers)
    assay.mine_blocks(mock_node, mock_node.create_address(), block_count)
    assert len(mock_node.headers) == initial_count + block_count


def test_solo_mining_submits_spooled_block_at_next_start(assay, start_mock_node):
    mock_node = start_mock_node(nbits=EASY_NBITS)
    command = make_mine_command(mock_node, mock_node.create_address(), 1)
    mock_node.inject_fault(DROP_REQUEST, "submitblock")
    first = assay.start(*command)
    block_id = first.wait_for_log(r"block \d+ (\w{64}) found")[1]
    assert first.stop() == 0 and "will be submitted at the next start" in first.log
    mock_node.clear_faults()
    assay.run(*command)
    assert block_id in mock_node.headers


def test_rejection_is_final_after_new_tip_despite_unreachable_backup(assay, connect_miner, start_mock_node):
    mock_node, backup = start_mock_node(nbits=EASY_NBITS), start_mock_node(nbits=EASY_NBITS)
    backup.stop()
    pool = assay.start_pool(mock_node, backup)
    mock_node.inject_fault(RpcResult("bad-cb-amount"), "submitblock")
    block_id = submit_block(connect_miner(pool, "rig"))
    pool.wait_for_log("(warning|error): .*bad-cb-amount")
    mock_node.generate_blocks()
    pool.wait_for_block(block_id, "rejected")


def test_spooled_block_is_submitted_when_ledger_cannot_be_opened(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    miner = connect_miner(pool, "rig")
    litecoind.stop()
    block_id = submit_block(miner)
    pool.kill()
    litecoind.start()
    assert assay.start("serve", "-c", pool.settings_path, prefix=["prlimit", "--fsize=2000"]).wait() == 2
    assert litecoind.tip == block_id and list_spool_files(pool) == [f"{block_id}.block"]
