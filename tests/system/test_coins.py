"""Single coins' consensus rules, and custom profiles. On a mock node, the block is checked field by field."""

import hashlib
import json
import pathlib

import pytest

from harness import chain, nodes
from harness.mock_node import EASY_NBITS, FEE, SUBSIDY
from harness.process import require_env_path, wait_until

NO_SEGWIT_FIELDS = {"rules": None, "default_witness_commitment": None, "weightlimit": None}


def mine_mock_block(assay, node, address):
    """Return the block that the mock node accepted, and the template that it was built from."""
    assay.mine_blocks(node, address, 1, "--threads", 1)
    [(block, template, result)] = node.submissions
    assert result is None
    return block, template


def assert_common_rules(block, template, transactions):
    txids = [chain.id_to_hash(entry.get("txid") or entry["hash"]) for entry in transactions]
    assert chain.hash_to_id(block.header.prevhash) == template["previousblockhash"]
    assert block.header.nbits == int(template["bits"], 16)
    assert block.header.ntime >= template["mintime"]
    assert block.header.merkle_root == chain.compute_merkle_root([block.coinbase.hash, *txids])
    assert block.transaction_count == 1 + len(transactions)
    assert block.remaining_bytes.hex() == "".join(entry["data"] for entry in transactions)
    [coinbase_input] = block.coinbase.inputs
    assert coinbase_input.outpoint == bytes(32) + b"\xff" * 4
    assert coinbase_input.script.startswith(chain.encode_height(template["height"]))
    assert 2 <= len(coinbase_input.script) <= 100
    assert block.coinbase.lock_time < template["height"]


def test_cashaddr_is_paid_with_or_without_prefix(assay, start_node, connect_miner):
    node = start_node(nodes.BitcoinCashNode)
    pool = assay.start_pool(node)
    for address, prefix_length in (node.create_address(), 0), (node.create_address("p2sh"), len("bchreg:")):
        miner = connect_miner(pool, f"{address[prefix_length:]}.rig")
        miner.wait_for_tip(node.tip)
        pool.wait_for_block(miner.mine_block().block_id)
        assert node.get_block(node.height).get_amount_paid(node.scripts[address]) == 50 * 10**8
    assert json.loads(pool.run("check", "--json").stdout)["proposal"] == "proven"


def test_bcoin_accepts_blocks(assay, bcoin):
    node = bcoin
    address, height, txid = node.create_address(), node.height, node.send_transaction()
    reward = node.get_template()["coinbasevalue"]
    assay.mine_blocks(node, address, 2, "--threads", 1)
    assert node.height == height + 2
    assert node.get_block(height + 1).get_amount_paid(node.scripts[address]) == reward
    assert txid in node.call_rpc("getblock", node.call_rpc("getblockhash", height + 1))["tx"]


def test_bitcoin_cash_block_has_no_witness_and_keeps_transaction_order(assay, start_mock_node):
    node = start_mock_node(coin="bitcoin-cash", nbits=EASY_NBITS, transaction_count=9, fields=NO_SEGWIT_FIELDS)
    address = node.create_address("legacy")
    block, template = mine_mock_block(assay, node, address)
    assert_common_rules(block, template, template["transactions"])
    assert block.coinbase.version in (1, 2) and block.coinbase.witness is None
    assert block.coinbase.outputs == [(template["coinbasevalue"], node.scripts[address])]
    assert 60 + len(block.coinbase.inputs[0].script) + len(node.scripts[address]) >= 65  # the minimum transaction size


def test_dogecoin_block_keeps_chain_id(assay, start_mock_node, connect_miner):
    node = start_mock_node(coin="dogecoin", algorithm="scrypt", nbits=EASY_NBITS,
                           fields={**NO_SEGWIT_FIELDS, "version": 0x00620104})
    pool = assay.start_pool(node, payout={"address": node.create_address("legacy")})
    miner = connect_miner(pool)
    assert miner.configure() == 0
    miner.log_in("rig")
    share = miner.mine_block()
    [(block, template, result)] = node.submissions
    assert result is None
    assert_common_rules(block, template, template["transactions"])
    assert block.header.version == 0x00620004  # the AuxPoW flag, 0x100, is cleared
    assert block.coinbase.witness is None
    assert block.coinbase.outputs == [(template["coinbasevalue"], node.scripts[pool.address])]
    pool.wait_for_block(share.block_id)


def assert_dash_block_is_valid(assay, start_mock_node, fields, height):
    compute_x11 = assay.make_pow_hash("x11")
    node = start_mock_node(coin="dash", algorithm="x11", nbits=EASY_NBITS, height=height - 1, pow_hash=compute_x11,
                           id_hash=compute_x11, fields={**NO_SEGWIT_FIELDS, **fields})
    address = node.create_address("legacy")
    block, template = mine_mock_block(assay, node, address)
    payees = fields["masternode"] + fields["superblock"]
    required_outputs = [(payee["amount"], bytes.fromhex(payee["script"])) for payee in payees]
    miner_amount = template["coinbasevalue"] - sum(amount for amount, _ in required_outputs)
    assert_common_rules(block, template, template["transactions"])
    assert block.header.version == template["version"]
    assert block.coinbase.version == 5 << 16 | 3 and block.coinbase.witness is None
    assert block.coinbase.payload.hex() == template["coinbase_payload"]
    assert sorted(block.coinbase.outputs) == sorted([(miner_amount, node.scripts[address]), *required_outputs])


def test_dash_block_pays_masternodes_and_superblock(assay, start_mock_node):
    def make_payee(index):
        return {"payee": "", "script": "76a914" + f"{index:02x}" * 20 + "88ac", "amount": 1_000_000 + index}
    assert_dash_block_is_valid(assay, start_mock_node, height=1001, fields={
        "masternode": [{"payee": "", "script": "6a", "amount": 70_000_000}, make_payee(1)],
        "superblock": [make_payee(index) for index in range(2, 32)], "coinbase_payload": bytes(range(175)).hex()})


def test_dash_block_from_real_template_is_valid(assay, start_mock_node):
    path = pathlib.Path(require_env_path("CHAIN_VECTORS"), "dash-testnet-917411-template.json")
    real_template = json.loads(path.read_text())
    mock_keys = "previousblockhash", "longpollid", "bits", "target", "curtime", "mintime"
    fields = {key: value for key, value in real_template.items() if key not in mock_keys}
    assert_dash_block_is_valid(assay, start_mock_node, fields, real_template["height"])


def test_dynamo_coinbase_has_exactly_four_outputs(assay, start_mock_node):
    def compute_pow_hash(header):
        state = hashlib.sha256(header[:4] + header[4:36][::-1] + header[36:]).digest()
        return chain.sha256d(bytes(byte ^ 0x5A for byte in state))[::-1]

    node = start_mock_node(coin="dynamo", algorithm="dynamo", nbits=EASY_NBITS, pow_hash=compute_pow_hash,
                           id_hash=compute_pow_hash)
    node.rpc_gethashfunction = lambda: [{"start_time": 1, "program": f"XOR {'5A' * 32}\nSHA2 2\n"}]
    address = node.create_address()
    block, template = mine_mock_block(assay, node, address)
    assert_common_rules(block, template, [])
    assert template["coinbasevalue"] == SUBSIDY + 3 * FEE
    assert block.header.version == 0x40
    assert block.coinbase.outputs == [
        (SUBSIDY, node.scripts[address]),
        (5_000_000, bytes.fromhex("0014130d12247cc03aa9ae0e3e7cd2099ae69bf5614e")),
        (5_000_000, bytes.fromhex("00149ae2895b291645ed92a2db8c573cd08e152c1ad0")),
        (0, chain.build_witness_commitment([])),
    ]


def test_custom_coin_profile_sets_algorithm_rules_and_outputs(assay, start_mock_node, tmp_path):
    def compute_scrypt_2048(header):
        return hashlib.scrypt(header, salt=header, n=2048, r=1, p=1, dklen=32)

    treasury, founders = "a914" + "11" * 20 + "87", "a914" + "22" * 20 + "87"
    (tmp_path / "example.json").write_text(json.dumps({
        "name": "example", "algorithm": "scrypt:2048", "rules": ["segwit"], "known_rules": ["treasury"],
        "payee_lists": ["treasury"], "fixed_outputs": [{"script": "0x" + founders.upper(), "amount": 700}]}))
    node = start_mock_node(
        coin="example.json", nbits=EASY_NBITS, pow_hash=compute_scrypt_2048,
        fields={"rules": ["!segwit", "!treasury"], "treasury": [{"script": treasury, "amount": 9000}]})
    address = node.create_address()
    block, template = mine_mock_block(assay, node, address)
    assert_common_rules(block, template, template["transactions"])
    assert block.get_amount_paid(node.scripts[address]) == template["coinbasevalue"] - 9000
    assert block.get_amount_paid(bytes.fromhex(treasury)) == 9000
    assert block.get_amount_paid(bytes.fromhex(founders)) == 700
    assert all(request["rules"] == ["segwit"] for [request] in node.calls["getblocktemplate"])


def test_unknown_required_rule_is_rejected_by_name(assay, start_mock_node, connect_miner):
    node = start_mock_node(fields={"rules": ["csv", "!segwit", "!drivechain"]})
    pool = assay.create_pool(node)
    result = pool.run("check", expected_status=None)
    assert result.returncode != 0 and "drivechain" in result.stdout + result.stderr
    pool.start().wait_for_log("drivechain")
    assert not node.calls["proposal"]

    node.fields = {"rules": ["csv", "!segwit", "drivechain"]}  # without "!", a client may ignore the rule (BIP9)
    node.generate_blocks()
    wait_until(lambda: node.calls["proposal"], "a job")
    assert chain.hash_to_id(connect_miner(pool, "rig").job.prevhash) == node.tip


@pytest.mark.parametrize("coin", ["bitcoin", "globalboost"])
def test_check_names_coin_that_does_not_match_node(assay, litecoind, coin):
    result = assay.create_pool(litecoind, coin=coin).run("check", expected_status=None)
    assert result.returncode != 0 and coin in result.stdout + result.stderr
