"""A node must be on the coin's chain and up to date, and no address that anyone could spend is paid."""

import json

from harness import chain, nodes
from harness.assay import parse_json_lines, write_coin_profile
from harness.miner import get_error_code
from harness.mock_node import PROFILE_DIRECTORY, read_checkpoints
from harness.process import wait_until

MAIN_HEIGHT = 900_000
READY = "Ready: a block found now would be valid"


def start_main_node(start_mock_node, coin="bitcoin", height=MAIN_HEIGHT):
    return start_mock_node(coin=coin, chain_name="main", height=height)


def test_node_of_a_fork_is_rejected_by_name_as_primary_and_as_backup(assay, connect_miner, start_mock_node):
    primary = start_main_node(start_mock_node)
    fork = start_main_node(start_mock_node, "bitcoin-cash", MAIN_HEIGHT + 5000)
    output = assay.create_pool(fork, coin="bitcoin").run("check", expected_status=1).stdout
    assert "serves the wrong coin, bitcoin-cash: its chain lacks bitcoin's checkpoint" in output
    output = assay.create_pool(primary).run("check").stdout
    assert "has bitcoin's checkpoint" in output and READY in output

    pool = assay.start_pool(primary, fork, limits={"no_work_seconds": 1})
    miner = connect_miner(pool, "rig")
    pool.wait_for_log(f"{fork.url} serves the wrong coin, bitcoin-cash")
    primary.stop()
    miner.wait_for_close()
    assert {chain.hash_to_id(job.prevhash) for job in miner.jobs} == {primary.tip}


def test_checkpoint_is_checked_without_getblockhash(assay, start_mock_node):
    node = start_main_node(start_mock_node)
    node.forbidden_methods.add("getblockhash")
    pool = assay.create_pool(node)
    assert "lacks bitcoin's checkpoint" in pool.run("check", expected_status=1).stdout
    for height, block_id in read_checkpoints("bitcoin").items():
        node.headers[block_id] = height, node.headers[node.tip][1]
    assert READY in pool.run("check").stdout


def test_node_below_the_checkpoint_is_not_used_until_it_has_it(assay, connect_miner, start_mock_node):
    result = assay.create_pool(start_main_node(start_mock_node, height=700_000), coin="namecoin").run(
        "check", expected_status=1)
    assert "serves the wrong coin, bitcoin: its chain lacks namecoin's checkpoint" in result.stdout

    [(height, block_id)] = read_checkpoints("bitcoin").items()
    node = start_main_node(start_mock_node, height=height - 1)
    pool = assay.create_pool(node).start()
    pool.wait_for_log("has not reached bitcoin's checkpoint")
    assert not pool.get_status()["nodes"][0]["healthy"] and not node.calls["getblocktemplate"]
    with node.condition:
        node.generate_blocks(2)
        node.block_ids[height] = block_id
    assert connect_miner(pool, "rig").job


def test_check_names_each_claim_that_it_did_not_prove(assay, start_mock_node, tmp_path):
    node = start_main_node(start_mock_node)
    node.tip_time, node.fields = 1_700_000_000, {"stake_weight": 7}
    result = json.loads(assay.create_pool(node).run("check", "--json").stdout)
    assert result["unproven"] == ["that the node is up to date",
                                  "that a block may ignore the template's unknown fields"]

    node.tip_time = None
    coin = write_coin_profile(tmp_path, "sha256d", known_fields=["stake_weight"])
    output = assay.create_pool(node, coin=coin).run("check").stdout
    assert "has no checkpoint" in output
    assert output.endswith("Ready, but unproven: that the node is on the coin's chain.\n")


def test_backup_on_a_longer_fork_of_the_primary_is_never_used(assay, connect_miner, start_mock_node):
    primary, backup = start_mock_node(), start_mock_node()
    backup.block_ids = dict.fromkeys(backup.block_ids, "11" * 32)
    backup.generate_blocks(30)
    pool = assay.create_pool(primary, backup, limits={"no_work_seconds": 1})
    assert f"{backup.url} is on another chain" in pool.run("check", expected_status=1).stdout
    miner = connect_miner(pool.start(), "rig")
    wait_until(lambda: "another chain" in json.dumps(pool.get_status()["nodes"][1]))
    primary.stop()
    miner.wait_for_close()
    assert {chain.hash_to_id(job.prevhash) for job in miner.jobs} == {primary.tip}


def test_node_behind_its_peers_is_unhealthy_until_it_catches_up(assay, connect_miner, mock_node):
    pool = assay.create_pool(mock_node)
    mock_node.unfetched_header_count = 1  # a block in transit
    assert READY in pool.run("check").stdout
    mock_node.tip_time = 1_700_000_000
    result = pool.run("check", expected_status=None)
    assert result.returncode != 0 and "is behind" in result.stdout and "Not ready" in result.stdout

    mock_node.tip_time, mock_node.unfetched_header_count = None, 500
    pool.start().wait_for_log("is behind")
    assert not pool.get_status()["nodes"][0]["healthy"]
    mock_node.unfetched_header_count = 0
    assert connect_miner(pool, "rig").job


def test_script_hash_is_paid_on_bitcoin_cash_only_as_cashaddr(assay, connect_miner, start_mock_node):
    node = start_mock_node(coin="bitcoin-cash", fields={"rules": None, "default_witness_commitment": None})
    legacy, key_hash = node.create_address("p2sh"), node.create_address("legacy")
    cashaddr = "bchreg:pr6m7j9njldwwzlg9v7v53unlr4jkmx6eyvwc0uz5t"
    node.scripts[cashaddr] = node.scripts[legacy]
    output = assay.create_pool(node, payout={"address": legacy}).run("check", expected_status=1).stdout
    assert "anyone could spend on bitcoin-cash" in output

    pool = assay.start_pool(node, payout={"address": key_hash})
    assert connect_miner(pool, cashaddr).get_coinbase().outputs[0].script == node.scripts[legacy]
    miner = connect_miner(pool)
    miner.subscribe()
    reply = miner.authorize(legacy)
    assert get_error_code(reply) and "CashAddr" in reply["error"][1]


def test_profile_overrides_the_rules_that_make_an_address_safe(assay, start_mock_node, tmp_path):
    node = start_mock_node()
    payout = {"address": node.create_address("taproot")}
    coin = write_coin_profile(tmp_path, "sha256d", unsafe_address_types=["taproot"])
    assert "anyone could" in assay.create_pool(node, coin=coin, payout=payout).run("check", expected_status=1).stdout
    node.fields = {"rules": ["!segwit"]}
    coin = write_coin_profile(tmp_path, "sha256d", active_rules=["taproot"])
    assert READY in assay.create_pool(node, coin=coin, payout=payout).run("check").stdout


def test_wrong_chain_id_is_detected_from_merged_headers(assay, mock_node, tmp_path):
    with mock_node.condition:
        mock_node.append_header(chain.HEADER.pack(0x00620104, chain.id_to_hash(mock_node.tip), bytes(32), 0, 0, 0))

    def run_check(chain_id, expected_status):
        coin = write_coin_profile(tmp_path, "sha256d", auxpow_version_bit="100", auxpow={"chain_id": chain_id})
        return assay.create_pool(mock_node, coin=coin).run("check", expected_status=expected_status).stdout
    assert "its merged blocks have the chain id 98" in run_check(63, 1)
    assert READY in run_check(98, 0)


def test_coins_lists_every_built_in_profile(assay):
    profiles = {path.stem: json.loads(path.read_text()) for path in PROFILE_DIRECTORY.glob("*.json")}
    rows = parse_json_lines(assay.run("coins", "--json").stdout)
    assert {row["name"]: (row["algorithm"], row["decimals"], row["auxiliary"]) for row in rows} == {
        name: (profile["algorithm"], profile.get("decimals", 8), "auxpow" in profile)
        for name, profile in profiles.items()}
    assert {line.split()[0] for line in assay.run("coins").stdout.splitlines()[1:]} == profiles.keys()


def test_real_nodes_are_checked_for_checkpoint_lag_and_fork(assay, start_node, tmp_path):
    primary, backup = start_node(nodes.Litecoind), start_node(nodes.Litecoind)
    block_ids = backup.generate_blocks(8)
    coin = write_coin_profile(tmp_path, "scrypt", rules=["mweb", "segwit"], checkpoints=[
        {"height": backup.height - 7, "hash": block_ids[0], "network": "regtest"}])
    assert "has test's checkpoint" in assay.create_pool(backup, coin=coin).run("check").stdout
    primary.call_rpc("generatetoaddress", 7, primary.create_address("legacy"))
    assert "lacks test's checkpoint" in assay.create_pool(primary, coin=coin).run("check", expected_status=1).stdout
    output = assay.create_pool(primary, backup).run("check", expected_status=1).stdout
    assert f"{backup.url} is on another chain" in output

    for block_id in block_ids + backup.generate_blocks(2):
        primary.call_rpc("submitheader", backup.call_rpc("getblockheader", block_id, False))
    assert "is behind" in assay.create_pool(primary).run("check", expected_status=None).stdout
