"""The demo's Stratum miner. On regtest half of all hashes are blocks, so it submits one block every SECONDS.

Usage: paced_miner.py PORT USER SECONDS"""

import sys
import time

from harness.miner import Miner
from harness.process import HOST


def mine_blocks(port, user, interval_seconds):
    miner = Miner((HOST, port), "scrypt")
    miner.log_in(user)
    time.sleep(interval_seconds / 2)
    while True:
        miner.call("mining.ping")  # reads any pending mining.notify, which precedes the reply
        miner.submit(miner.find_block())
        time.sleep(interval_seconds)


if __name__ == "__main__":
    mine_blocks(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
