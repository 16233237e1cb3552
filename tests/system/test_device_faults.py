"""A device that returns wrong results, hangs or fails causes no valid share or block to be lost."""

import time

import pytest

from harness.assay import FAST_KERNEL_BUILD_ENV, KERNEL_BUILD_TIMEOUT_SECONDS, make_listener
from harness.miner import ErrorCode
from harness.mock_node import EASY_NBITS
from harness.process import wait_until

HALF_OF_HASHES_DIFFICULTY = 2 * 65536 / 2**32  # a scrypt difficulty that half of all hashes meet


def start_pool_on_device(assay, node, faulty_devices, **settings):
    pool = assay.create_pool(node, validator={"device": "opencl:0"}, **settings).start(env=faulty_devices.env)
    pool.wait_for_device_state("ready")
    return pool


@pytest.mark.parametrize("fault", ["garbage", "zeros", "bit_flip", "fail", "device_lost", "hang"])
def test_device_fault_loses_no_share_or_block(assay, litecoind, connect_miner, faulty_devices, fault):
    assay.env |= FAST_KERNEL_BUILD_ENV
    pool = start_pool_on_device(assay, litecoind, faulty_devices, stratum=[make_listener(HALF_OF_HASHES_DIFFICULTY)])
    miner = connect_miner(pool, "rig")
    miner.mine_block()
    assert pool.get_device()["batches"] == 1

    faulty_devices.inject_fault(fault)
    for _ in range(4):
        block = miner.mine_block()
        assert litecoind.tip == block.block_id
    assert pool.get_share_stats() == {**pool.get_share_stats(), "accepted": 5, "rejected": 0}
    assert pool.get_device()["state"] != "ready" and pool.get_device()["problem"]
    assert pool.get_device()["batches"] == 1
    assert pool.get_device()["hardware_errors"] == (3 if fault in ("garbage", "zeros", "bit_flip") else 0)


def test_low_difficulty_share_is_rejected_without_hardware_error(assay, mock_node, connect_miner, faulty_devices):
    pool = start_pool_on_device(assay, mock_node, faulty_devices, stratum=[make_listener(2 / 2**32)])
    miner = connect_miner(pool, "rig")
    assert miner.submit(miner.find_candidate(lambda share: not share.is_share)) == ErrorCode.LOW_DIFFICULTY
    miner.mine_share()
    assert (pool.get_device()["batches"], pool.get_device()["hardware_errors"]) == (2, 0)


@pytest.mark.threads
def test_retired_device_returns_to_service_after_fault_clears(assay, mock_node, connect_miner, faulty_devices):
    pool = start_pool_on_device(assay, mock_node, faulty_devices)
    miner = connect_miner(pool, "rig")
    faulty_devices.inject_fault("fail")
    miner.mine_share()
    pool.wait_for_device_state("retired")
    faulty_devices.clear_faults()
    pool.wait_for_device_state("ready")
    miner.mine_share()
    assert pool.get_device()["batches"] == 1


@pytest.mark.parametrize("fault", ["hang", "stall"])
def test_hung_device_blocks_neither_shutdown_nor_block_submission(assay, start_mock_node, connect_miner, faulty_devices,
                                                                  fault):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = start_pool_on_device(assay, node, faulty_devices)
    miner = connect_miner(pool, "rig")
    faulty_devices.inject_fault(fault)
    block = miner.find_block()
    miner.send_share(block)
    time.sleep(0.3)
    pool.stop()
    assert node.tip == block.block_id


@pytest.mark.parametrize("fault", ["garbage", "zeros", "stall"])
def test_cpu_mines_after_device_is_retired(assay, mock_node, faulty_devices, fault):
    pool = assay.create_pool(mock_node, workers={"device": "opencl:0", "threads": 1}).start(env=faulty_devices.env)
    wait_until(lambda: pool.get_device()["hashrate"], "the device to mine", KERNEL_BUILD_TIMEOUT_SECONDS)
    assert not pool.get_device("cpu")["mines"]
    faulty_devices.inject_fault(fault)
    pool.wait_for_log("opencl:0.* retired")
    wait_until(lambda: pool.get_device("cpu")["hashrate"], "the CPU to mine")
    assert pool.get_share_stats()["rejected"] == 0


def test_device_that_fails_self_test_is_never_used(assay, mock_node, connect_miner, faulty_devices):
    faulty_devices.inject_fault("bit_flip")
    pool = assay.create_pool(mock_node, validator={"device": "opencl:0"}).start(env=faulty_devices.env)
    pool.wait_for_device_state("retired")
    miner = connect_miner(pool, "rig")
    miner.mine_share()
    assert pool.get_device()["batches"] == 0
    assert "wrong sha256d hash" in pool.run("check", env=faulty_devices.env, expected_status=1).stdout
