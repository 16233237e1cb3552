"""Acknowledged shares and blocks survive SIGKILL and a full disk. Set KILLS=200 for a longer run."""

import collections
import contextlib
import os
import pathlib
import random
import resource
import subprocess
import threading
import time

import pytest

from harness.miner import get_error_code
from harness.process import wait_until

KILL_COUNT = int(os.environ.get("KILLS", 10))


def get_stored_headers(pool):
    return [bytes.fromhex(line.split()[0]) for line in pool.run("report", "shares").stdout.splitlines()]


def mine_until_disconnected(miners, rng, sent_headers, acknowledged):
    with contextlib.suppress(ConnectionError):
        while True:
            in_flight = []
            for miner in miners:
                shares = [miner.find_block() if rng.random() < 0.01 else miner.find_share() for _ in range(8)]
                sent_headers.update(share.header for share in shares)
                in_flight += [(miner, miner.send_share(share), share) for share in shares]
            for miner, request_id, share in in_flight:
                if get_error_code(miner.wait_for_reply(request_id)) is None:
                    acknowledged.append(share)


def test_sigkill_under_load_neither_loses_nor_duplicates_shares_or_blocks(assay, litecoind_mweb, connect_miner):
    litecoind = litecoind_mweb  # a shorter chain would stall at MWEB_HEIGHT
    pool = assay.create_pool(litecoind, payout={"mode": "pplns"})
    users = [f"{litecoind.create_address()}.rig{index}" for index in range(3)]
    rng, sent_headers, acknowledged = random.Random(1), set(), []
    for _ in range(KILL_COUNT):
        if rng.random() < 0.25:  # an extra kill, during recovery from the previous one
            recovering_process = assay.start("serve", "-c", pool.settings_path)
            time.sleep(rng.uniform(0, 0.04))
            recovering_process.kill()
        pool.start()
        miners = [connect_miner(pool, user) for user in users]
        if not acknowledged:  # on a busy machine, every kill could come before the first block
            acknowledged.append(miners[0].mine_block())
            sent_headers.add(acknowledged[0].header)
        kill_timer = threading.Timer(rng.uniform(0, 0.3), pool.process.popen.kill)
        kill_timer.start()
        mine_until_disconnected(miners, rng, sent_headers, acknowledged)
        kill_timer.join()
        pool.process.wait()
        for miner in miners:
            miner.close()

    stored_before_restart = get_stored_headers(pool)
    pool.start()
    stored = get_stored_headers(pool)
    assert stored == stored_before_restart and len(stored) == len(set(stored))
    assert {share.header for share in acknowledged} <= set(stored) <= sent_headers
    assert pool.get_share_stats()["accepted"] == len(stored)
    shares = pool.get_report("shares")
    assert {worker["name"]: worker["accepted"] for worker in pool.fetch_api("workers")} == \
        collections.Counter(share["worker"] for share in shares)

    wait_until(lambda: not pool.get_status()["blocks"]["pending"], "no block to be pending")
    blocks = pool.get_report("blocks")
    found_block_ids = {share.block_id for share in acknowledged if share.is_block}
    assert found_block_ids and found_block_ids <= {block["hash"] for block in blocks}
    for block in blocks:
        assert litecoind.call_rpc("getblockheader", block["hash"])["height"] == block["height"]
    print(f"{KILL_COUNT} kills: {len(acknowledged)} shares acknowledged, {len(stored)} stored, {len(blocks)} blocks")


class FileSizeLimit:
    """Simulates a full disk with RLIMIT_FSIZE=0, which also fails writes to the log."""

    def __init__(self, pool):
        self.pid = pool.start().process.pid

    def fill_disk(self):
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    def free_space(self):
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


class SmallFileSystem:
    """A 4 MB tmpfs on the data directory, in the pool's own mount namespace."""

    def __init__(self, pool):
        data_directory = pool.data_directory
        data_directory.mkdir()
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c",
                  'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"', data_directory]
        if subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("this user cannot create a mount namespace")
        self.filler_path = pathlib.Path(f"/proc/{pool.start(prefix=prefix).process.pid}/root{data_directory}/filler")

    def fill_disk(self):
        with pytest.raises(OSError, match="No space"):
            self.filler_path.write_bytes(bytes(5 << 20))

    def free_space(self):
        self.filler_path.unlink()


@pytest.mark.threads
@pytest.mark.parametrize("disk_class", [FileSizeLimit, SmallFileSystem])
def test_full_disk_rejects_shares_but_submits_block_and_recovers(assay, litecoind, connect_miner, disk_class):
    pool = assay.create_pool(litecoind)
    disk = disk_class(pool)
    miner = connect_miner(pool, "rig")
    miner.mine_share()
    disk.fill_disk()
    accepted_count = 1
    while miner.submit(miner.find_share()) is None:  # the journal's last page has free space
        accepted_count += 1
        assert accepted_count < 200
    assert "cannot write" in pool.get_status()["problem"]

    height, block = litecoind.height, miner.find_block()
    is_accepted = miner.submit(block) is None
    assert not is_accepted or disk_class is SmallFileSystem  # the block's file may free some of its reserved space
    accepted_count += is_accepted
    litecoind.wait_for_height(height + 1)
    assert litecoind.tip == block.block_id
    assert pool.get_share_stats()["accepted"] == accepted_count

    disk.free_space()
    miner.wait_for_tip(block.block_id)
    miner.mine_share()
    pool.wait_for_block(block.block_id)
    assert pool.fetch_text("/healthz") == "ok\n"
    if disk_class is FileSizeLimit:
        pool.kill()
        assert len(get_stored_headers(pool)) == accepted_count + 1
