"""Merged mining, against a mock node that validates each block and its AuxPoW, and against real nodes if available."""

import contextlib
import json
import pathlib
import shutil

import pytest

from harness import chain, nodes
from harness.aux_node import (MockAuxNode, find_aux_block, get_payments, has_aux_commitment, make_aux_settings,
                              parse_aux_block, verify_auxpow)
from harness.mock_server import HANG, METHOD_NOT_FOUND, RpcResult
from harness.nodes import RpcError
from harness.process import require_env_path, wait_until

PPLNS = {"mode": "pplns", "window": 1000, "fee_percent": 2}


@pytest.fixture
def start_aux_node(cleanup):
    def start(chain_id=1, parent_hash=chain.sha256d, **options):
        return cleanup.enter_context(contextlib.closing(MockAuxNode(chain_id, parent_hash, **options)))
    return start


@pytest.fixture
def get_refusal(connect_miner):
    return lambda pool, user, password: connect_miner(pool).authorize(user, password)["error"][1]


def mine_shares(miner, count):
    """Submit `count` shares that are blocks on no chain."""
    for _ in range(count):
        assert miner.submit(miner.find_candidate(lambda share: share.hash_value >= 2**255)) is None


def get_checked_chain(pool, **options):
    """Return the first auxiliary chain in the output of `assay check`, and the text of all its findings."""
    result = json.loads(pool.run("check", "--json", **options).stdout)
    return result["auxiliary"][0], "\n".join(check["text"] for check in result["checks"])


def connect_at_current_block(connect_miner, pool, aux_node, user, password="x"):
    """Return a miner whose job commits to a block that was built after this call began."""
    aux_node.generate_blocks()
    wait_until(lambda: pool.get_status()["auxiliary"][0]["node"]["height"] == aux_node.height + 1)
    miner = connect_miner(pool, user, password)
    miner.wait_for_job(has_aux_commitment)
    return miner


def mine_aux_block(connect_miner, pool, aux_node, user, password="x"):
    """Return the payments of a block that the mock `aux_node` accepts. Its share enters the window afterwards."""
    miner = connect_at_current_block(connect_miner, pool, aux_node, user, password)
    block_count = len(aux_node.payments)
    assert miner.submit(find_aux_block(miner)) is None
    wait_until(lambda: len(aux_node.payments) > block_count)
    pool.wait_for_block(aux_node.tip)
    return aux_node.payments[-1]


def get_balances(pool, chain_name):
    balances = {}
    for row in pool.get_report("payments"):
        if row["chain"] == chain_name:
            balances[row["address"]] = balances.get(row["address"], 0) + row["carried"]
    return {address: balance for address, balance in balances.items() if balance}


@pytest.mark.parametrize("name", ["dogecoin-371337.hex", "dogecoin-2264125.hex"])
def test_auxpow_verifier_accepts_real_dogecoin_blocks(name):
    reader = chain.Reader(bytes.fromhex(pathlib.Path(require_env_path("CHAIN_VECTORS"), name).read_text()))
    header = reader.read_exact(80)
    parent = verify_auxpow(reader, chain.sha256d(header), 0x62)
    assert chain.hash_to_int(chain.scrypt(parent)) <= chain.decode_target(chain.HEADER.unpack(header)[4])


@pytest.mark.parametrize("parent_class, aux_class", [
    (nodes.Litecoind, nodes.Dogecoind), (nodes.Litecoind, nodes.Pepecoind), (nodes.Litecoind, nodes.Bellsd),
    (nodes.Bitcoind, nodes.Namecoind), (nodes.Bitcoind, nodes.Fractald)])
def test_real_node_accepts_block_for_three_members_and_one_found_while_it_was_down(assay, connect_miner, start_node,
                                                                                   parent_class, aux_class):
    aux_node, parent = start_node(aux_class), start_node(parent_class)
    auxiliary = make_aux_settings(aux_node.coin, aux_node)
    pool = assay.start_pool(parent, auxiliary=[auxiliary], payout=PPLNS)
    wait_until(lambda: pool.get_status()["auxiliary"][0]["node"]["height"])
    members = {parent.create_address(): aux_node.create_address("legacy") for _ in range(3)}
    for share_count, (address, aux_address) in zip((5, 3, 2), members.items()):
        mine_shares(connect_miner(pool, f"{address}.{aux_address}.rig"), share_count)
    first_member, chain_id = next(iter(members)), aux_node.call_rpc("createauxblock", auxiliary["address"])["chainid"]

    def get_tip_block():
        with_auxpow = [True] if aux_class is nodes.Fractald else []
        block_hex = aux_node.call_rpc("getblock", aux_node.tip, False, *with_auxpow)
        return parse_aux_block(bytes.fromhex(block_hex), chain_id)

    def mine_block_on_both_chains(miner):
        share = miner.find_candidate(lambda share: share.hash_value < 2**250)  # Bellscoin's regtest target is 2**251.9
        assert miner.submit(share) is None
        miner.wait_for_tip(share.block_id)
        return share

    def check_payments(block, share_counts):
        payments = get_payments(block, aux_node)
        reward, fee = sum(payments.values()), payments.pop(auxiliary["address"])
        assert fee == reward * 2 // 100 and list(payments) == list(members.values())
        for amount, share_count in zip(payments.values(), share_counts):
            assert abs(amount - (reward - fee) * share_count // sum(share_counts)) <= 1

    pool.stop()  # an old Dogecoin node adds a transaction to its template only at a new tip, or after 5 s
    aux_node.send_transaction()
    wait_until(lambda: aux_node.get_template()["transactions"])
    miner, height = connect_miner(pool.start(), first_member), aux_node.height
    miner.wait_for_job(has_aux_commitment)
    assert get_checked_chain(pool)[0]["proposal"] == "proven"
    share = mine_block_on_both_chains(miner)
    aux_node.wait_for_height(height + 1)
    block, parent_header = get_tip_block()
    assert parent.tip == share.block_id and parent_header == share.header and block.transaction_count == 2
    check_payments(block, (5, 3, 2))
    pool.wait_for_block(aux_node.tip)
    if aux_class is nodes.Fractald:
        pytest.skip("the first block passed; Fractal's node does not finish stopping while the pool is connected")

    miner = connect_at_current_block(connect_miner, pool, aux_node, first_member)
    aux_node.stop()
    wait_until(lambda: not pool.get_status()["auxiliary"][0]["node"]["healthy"])
    miner.wait_for_tip(parent.generate_blocks()[0])
    mine_block_on_both_chains(miner)
    pool.kill()
    aux_node.start()
    pool.start()
    aux_node.wait_for_height(height + 3)
    check_payments(get_tip_block()[0], (6, 3, 2))
    pool.wait_for_block(aux_node.tip)


def test_local_workers_mine_namecoin_blocks(assay, mock_node, namecoind):
    height = namecoind.height
    assay.start_pool(mock_node, auxiliary=[make_aux_settings("namecoin", namecoind)],
                     workers={"device": "cpu", "threads": 1})
    namecoind.wait_for_height(height + 5)


def test_one_share_produces_blocks_on_several_aux_chains(assay, connect_miner, litecoind_mweb, start_aux_node):
    aux_nodes = {"dogecoin": start_aux_node(0x62, chain.scrypt, has_segwit=False),
                 "unlisted": start_aux_node(0x02, chain.scrypt), "bellscoin": start_aux_node(0x10, chain.scrypt)}
    pool = assay.start_pool(litecoind_mweb, auxiliary=[make_aux_settings(*item) for item in aux_nodes.items()])
    wait_until(lambda: all(item["node"]["height"] for item in pool.get_status()["auxiliary"]))
    miner = connect_miner(pool, "rig")
    assert len(miner.job.coinb1 + miner.job.coinb2) + 12 <= 255
    miner.mine_block()
    wait_until(lambda: [block["status"] for block in pool.fetch_api("blocks")] == ["accepted"] * 4)
    assert [node.paid_addresses for node in aux_nodes.values()] == [[item["address"]]
                                                                    for item in pool.settings["auxiliary"]]
    assert not aux_nodes["dogecoin"].calls["createauxblock"] and aux_nodes["dogecoin"].calls["proposal"]


def test_split_pays_confirmed_addresses_and_carries_the_rest(assay, connect_miner, get_refusal, mock_node,
                                                             start_aux_node):
    node = start_aux_node(transaction_count=0)
    node.fields["coinbasevalue"] = 1_000_000
    auxiliary = make_aux_settings("namecoin", node) | {"fee_address": node.create_address("legacy")}
    pool = assay.start_pool(mock_node, auxiliary=[auxiliary], payout=PPLNS)
    first, second, third = (mock_node.create_address() for _ in range(3))
    first_aux, second_aux, third_aux, stranger_aux = (node.create_address("legacy") for _ in range(4))
    mine_shares(connect_at_current_block(connect_miner, pool, node, first, f"NMC={first_aux}"), 3)
    mine_shares(connect_miner(pool, f"{second}.{second_aux}"), 3)
    mine_shares(connect_miner(pool, third), 3)

    # A stranger can neither replace an address, nor claim a member that has none with less work than the member's.
    assert f"is already {first_aux}" in get_refusal(pool, first, stranger_aux)
    stranger = connect_miner(pool, third, stranger_aux)
    mine_shares(stranger, 1)
    pool.wait_for_log(f"earnings of {third} are carried, because most of its work has not named {stranger_aux}")
    assert "address of your own" in get_refusal(pool, "rig", stranger_aux)
    pool.stop()
    checked, text = get_checked_chain(pool)
    assert [(item["address"], item["reason"]) for item in checked["omitted"]] == [(third, "no_address")]
    assert f"too little of its work has named {stranger_aux}" in text

    # The addresses survive a restart with nobody connected. The third member's 40% is carried.
    payments = mine_aux_block(connect_miner, pool.start(), node, first)
    assert payments == {first_aux: 490_000, second_aux: 490_000, auxiliary["fee_address"]: 20_000}
    assert {item["address"]: item["amount"] for item in checked["outputs"] if item["amount"]} == payments
    assert get_balances(pool, "namecoin") == {first: -196_000, second: -196_000, third: 392_000}

    stranger = connect_miner(pool, third, stranger_aux)
    mine_shares(connect_miner(pool, third, third_aux), 9)
    stranger.wait_for_close()
    payments = mine_aux_block(connect_miner, pool, node, first)  # the work is 4, 3 and 13
    assert payments[third_aux] == 980_000
    assert get_balances(pool, "namecoin") == {second: -49_000, third: 49_000}
    assert not get_balances(pool, "bitcoin")


def test_operator_sets_an_address_at_once_and_durably(assay, connect_miner, mock_node, start_aux_node):
    node = start_aux_node()
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("namecoin", node)], payout={"mode": "pplns"})
    member, old_address, new_address = mock_node.create_address(), node.create_address(), node.create_address()
    miner = connect_at_current_block(connect_miner, pool, node, member, f"namecoin={old_address}")
    mine_shares(miner, 1)
    for operands, reason in [((member, "Nmistyped"), "is not a namecoin address"),
                             ((member, node.create_address("taproot")), "anyone could spend"),
                             ((pool.address, new_address), "that is payout.address"),
                             ((member, new_address, "--chain", "dogecoin"), "expected --chain")]:
        assert reason in pool.run("admin", "set-address", *operands, expected_status=1).stderr
    pool.run("admin", "set-address", member, new_address)
    miner.wait_for_close()
    pool.kill()
    assert list(mine_aux_block(connect_miner, pool.start(), node, member)) == [new_address]


def test_solo_block_pays_each_finder_with_any_number_of_addresses(assay, connect_miner, mock_node, start_aux_node):
    node = start_aux_node()
    auxiliary = make_aux_settings("namecoin", node)
    pool = assay.start_pool(mock_node, auxiliary=[auxiliary])
    first_miner = connect_at_current_block(connect_miner, pool, node, "rig")
    for _ in range(257):
        miner = connect_miner(pool, "rig", f"namecoin={node.create_address('legacy')}")
        miner.wait_for_job(has_aux_commitment)
        miner.close()
    assert not node.calls["createauxblock"]
    mine_shares(first_miner, 1)

    member, other_member, aux_address = mock_node.create_address(), mock_node.create_address(), node.create_address()
    reward = node.get_template()["coinbasevalue"]
    assert mine_aux_block(connect_miner, pool, node, member, f"namecoin={aux_address}") == {aux_address: reward}
    assert mine_aux_block(connect_miner, pool, node, member) == {aux_address: reward}
    assert mine_aux_block(connect_miner, pool, node, other_member) == {auxiliary["address"]: reward}
    assert get_balances(pool, "namecoin") == {other_member: reward, pool.address: -reward}


def test_full_template_loses_its_last_transactions_to_the_auxpow(assay, connect_miner, mock_node, start_aux_node):
    node = start_aux_node(transaction_count=300)
    weight_limit = sum(item["weight"] for item in node.get_template()["transactions"]) + 1200
    node.fields["weightlimit"] = weight_limit
    mine_aux_block(connect_miner, assay.start_pool(mock_node, auxiliary=[make_aux_settings("namecoin", node)]), node,
                   "rig")
    data = bytes.fromhex(node.submitted_blocks[node.tip])
    assert 4 * len(data) <= weight_limit and 1 < parse_aux_block(data, node.chain_id)[0].transaction_count < 301


def test_aux_node_outage_spares_parent_and_stored_block_is_submitted_later(assay, connect_miner, litecoind,
                                                                           start_aux_node):
    node = start_aux_node(0x62, chain.scrypt, has_segwit=False)
    node.inject_fault(HANG)
    pool = assay.start_pool(litecoind, auxiliary=[make_aux_settings("dogecoin", node)])
    aux_address = node.create_address("legacy")
    miner = connect_miner(pool, "rig", f"dogecoin={aux_address}")
    mistyped_miner = connect_miner(pool, "rig", "dogecoin=Dmistyped")
    miner.mine_block()
    node.clear_faults()
    mistyped_miner.wait_for_close()
    assert not any(map(has_aux_commitment, mistyped_miner.jobs))
    miner.wait_for_job(has_aux_commitment)
    node.stop()
    miner.mine_block()
    pool.kill()
    node.start()
    pool.start()
    assert wait_until(lambda: node.paid_addresses) == [aux_address]


def test_unsafe_address_wrong_chain_and_rejected_proposal_are_named(assay, connect_miner, get_refusal, mock_node,
                                                                    start_aux_node):
    node = start_aux_node()
    auxiliary = make_aux_settings("namecoin", node)
    pool = assay.start_pool(mock_node, auxiliary=[auxiliary])
    miner = connect_at_current_block(connect_miner, pool, node, "rig")
    assert "anyone could spend" in get_refusal(pool, "rig", f"namecoin={node.create_address('taproot')}")
    assert "namecoin address in the password is not valid" in get_refusal(pool, "rig", "namecoin=Nmistyped")
    node.inject_fault(RpcResult("bad-cb-amount"), "proposal")
    node.generate_blocks()
    miner.wait_for_job(lambda job: not has_aux_commitment(job))
    mine_shares(miner, 1)
    pool.stop()
    assert "bad-cb-amount" in get_checked_chain(pool, expected_status=1)[1]
    node.clear_faults()

    def get_failure(**changes):
        pool.settings["auxiliary"] = [auxiliary | changes]
        pool.write_settings()
        result = pool.run("check", expected_status=None)
        assert result.returncode
        return result.stdout + result.stderr
    assert "Nmistyped is not a namecoin address" in get_failure(address="Nmistyped")
    assert "anyone could spend" in get_failure(fee_address=node.create_address("taproot"))
    assert "dogecoin uses scrypt, and bitcoin uses sha256d" in get_failure(name="dogecoin")
    assert "do not pass" in get_failure(name="unlisted", node=start_aux_node(2, chain.scrypt).settings)
    main_node = start_aux_node(2, chain_name="main")
    assert 'on the network "main"' in get_failure(**make_aux_settings("unlisted", main_node))


def test_node_without_templates_pays_operator_and_records_what_is_owed(assay, connect_miner, mock_node, start_aux_node):
    node = start_aux_node(7)
    node.inject_fault(RpcError(METHOD_NOT_FOUND, "Method not found"), "getblocktemplate")
    auxiliary, member = make_aux_settings("unlisted", node), mock_node.create_address()
    pool = assay.start_pool(mock_node, auxiliary=[auxiliary], payout=PPLNS)
    mine_shares(connect_miner(pool, member), 1)
    reward = node.get_template()["coinbasevalue"]
    assert mine_aux_block(connect_miner, pool, node, member) == {auxiliary["address"]: reward}
    owed = reward - reward * 2 // 100
    assert get_balances(pool, "unlisted") == {member: owed, pool.address: -owed}
    checked, text = get_checked_chain(pool)
    assert checked["uses_createauxblock"] and checked["proposal"] == "unproven" and "allows nothing else" in text


def test_old_ledger_withholds_aux_balances_that_a_later_block_paid(assay, connect_miner, mock_node, start_aux_node,
                                                                   tmp_path):
    node = start_aux_node()
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("namecoin", node)], payout=PPLNS)
    member, late_member = mock_node.create_address(), mock_node.create_address()
    mine_shares(connect_at_current_block(connect_miner, pool, node, member, node.create_address("legacy")), 1)
    mine_shares(connect_miner(pool, late_member), 1)
    mine_aux_block(connect_miner, pool, node, member)
    mine_shares(connect_at_current_block(connect_miner, pool, node, late_member, node.create_address("legacy")), 2)
    pool.stop()
    shutil.copytree(pool.data_directory, tmp_path / "old")
    pool.start().wait_for_log("namecoin: the ledger has all of this pool's blocks")
    mine_aux_block(connect_miner, pool, node, member)
    pool.stop()

    pool.settings["data_dir"] = str(tmp_path / "old")
    pool.write_settings()
    assert "namecoin: the ledger is behind the chain" in get_checked_chain(pool, expected_status=1)[1]
    discarded = json.loads(pool.run("balances", "discard", "--json").stdout)
    assert not discarded["balances"] and discarded["auxiliary"]["namecoin"].keys() == {member, late_member}
    assert not get_balances(pool, "namecoin")
