"""Unmodified third-party miners, on every algorithm that both they and Assay support."""

import pathlib

import pytest

from harness import nodes
from harness.assay import make_listener, write_coin_profile
from harness.miner import start_cpuminer
from harness.process import require_env_path, wait_until

SHARE_COUNT = 12


def assert_shares_are_accepted(pool, miner):
    def get_final_stats():
        assert miner.is_running, miner.log
        shares = pool.get_share_stats()
        return shares["accepted"] + shares["rejected"] >= SHARE_COUNT and shares
    assert wait_until(get_final_stats, f"{SHARE_COUNT} shares")["rejected"] == 0


def assert_miner_is_compatible(assay, start_mock_node, processes, tmp_path, program, algorithm, difficulty):
    """At most 1 hash in 16 meets `difficulty`, so mismatched hash functions cannot pass by chance."""
    node = start_mock_node(algorithm=algorithm, height=2, pow_hash=assay.make_pow_hash(algorithm))
    pool = assay.start_pool(node, coin=write_coin_profile(tmp_path, algorithm), stratum=[make_listener(difficulty)])
    miner = start_cpuminer(processes, program, algorithm, pool.stratum_url)
    assert_shares_are_accepted(pool, miner)


@pytest.mark.parametrize("algorithm, difficulty", [
    ("sha256d", 1e-4), ("scrypt", 0.01), ("x11", 1e-6), ("yescrypt", 5e-4), ("yescryptr8", 5e-4),
    ("yescryptr16", 2.5e-4), ("yescryptr32", 2.5e-4), ("yespower", 2.5e-4), ("yespowerr16", 2.5e-4), ("x13", 1e-6),
    ("x15", 1e-6)])
def test_cpuminer_opt_shares_are_accepted(assay, start_mock_node, processes, tmp_path, algorithm, difficulty):
    assert_miner_is_compatible(assay, start_mock_node, processes, tmp_path, require_env_path("CPUMINER_OPT"), algorithm,
                               difficulty)


@pytest.mark.parametrize("algorithm, difficulty", [("sha256d", 1e-4), ("scrypt", 0.01)])
def test_pooler_cpuminer_shares_are_accepted(assay, start_mock_node, processes, tmp_path, algorithm, difficulty):
    assert_miner_is_compatible(assay, start_mock_node, processes, tmp_path, require_env_path("CPUMINER"), algorithm,
                               difficulty)


def test_dynminer2_blocks_are_accepted_by_dynamo_node(assay, start_node, processes, tmp_path):
    program, node = require_env_path("DYNMINER"), start_node(nodes.Dynamod, height=0)
    pool = assay.start_pool(node, stratum=[make_listener(1)])
    host, port = pool.listeners[0]
    address = node.create_address()
    no_platform_env = {"OCL_ICD_VENDORS": str(tmp_path)}  # DynMiner2 sometimes crashes on a platform that has no GPU
    processes.start([program, "-mode", "stratum", "-server", host, "-port", port, "-user", address, "-pass", "x",
                     "-miner", "CPU,1"], env=no_platform_env)
    node.wait_for_height(1)
    assert node.get_block(1).get_amount_paid(node.scripts[address]) == 100_000_000
    assert wait_until(lambda: pool.get_share_stats()["accepted"], "the share") >= 1


def list_sockets(process):
    """Return the inode names, "socket:[N]", of the sockets that `process` has open."""
    targets = {str(path.readlink()) for path in pathlib.Path(f"/proc/{process.pid}/fd").iterdir()}
    return {target for target in targets if target.startswith("socket:")}


def test_cpuminer_opt_is_not_banned_when_every_share_is_a_block(assay, litecoind, processes, connect_miner):
    pool, height = assay.start_pool(litecoind, stratum=[make_listener({})]), litecoind.height
    miner = start_cpuminer(processes, require_env_path("CPUMINER_OPT"), "scrypt", pool.stratum_url, "--api-bind=0")
    litecoind.wait_for_height(height + 1)
    sockets = list_sockets(miner)
    litecoind.wait_for_height(height + 20)
    # A ban closes the connection and rejects later logins with the same name and source address.
    assert sockets and list_sockets(miner) == sockets
    assert connect_miner(pool, "rig").job
    assert "error" not in pool.log
