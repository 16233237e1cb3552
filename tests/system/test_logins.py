"""Logins: which address each form pays, access.addresses, address look-ups, and workers' names."""

import contextlib
import json

import pytest

from harness import chain
from harness.assay import make_listener, write_coin_profile
from harness.aux_node import MockAuxNode, find_aux_block, has_aux_commitment, make_aux_settings
from harness.miner import ErrorCode, get_error_code
from harness.mock_node import EASY_NBITS
from harness.mock_server import HANG, RpcResult
from harness.nodes import RpcError
from harness.process import wait_until

INTERNAL_ERROR = RpcError(-32603, "internal error")
LOOKUP_BATCH_MAX, OFFLINE_WORKERS_MAX, WORKERS_PER_CONNECTION = 256, 10_000, 250


class DogecoinNode(MockAuxNode):
    key_version = 30


@pytest.fixture
def dogecoin_node(cleanup, tmp_path):
    """Dogecoin with the algorithm of `mock_node`."""
    profile = write_coin_profile(tmp_path, "sha256d", auxpow_version_bit="00000100", auxpow={"chain_id": 0x62})
    return cleanup.enter_context(contextlib.closing(DogecoinNode(0x62, chain.sha256d, profile=profile)))


@pytest.fixture
def get_refusal(connect_miner):
    def log_in(pool, user, password="x"):
        miner = connect_miner(pool)
        reply = miner.authorize(user, password)
        assert get_error_code(reply) == ErrorCode.UNAUTHORIZED, (user, password)
        miner.close()
        return reply["error"][1]
    return log_in


def get_worker_names(pool):
    return {worker["name"] for worker in pool.fetch_api("workers")}


def get_payee_script(miner):
    return miner.get_coinbase().outputs[0].script


def add_second_spelling(node, address):
    """Return another address with the same script, as CashAddr and the legacy format are."""
    spelling = node.create_address("legacy")
    node.scripts[spelling] = node.scripts[address]
    return spelling


def log_in_workers(miner, users):
    request_ids = [miner.send("mining.authorize", user, "x") for user in users]
    assert all(miner.wait_for_reply(request_id)["result"] for request_id in request_ids)


def test_each_login_form_is_paid_by_real_node(assay, connect_miner, litecoind):
    pool = assay.start_pool(litecoind)
    for script_type, user, password, label in [
        ("legacy", "{}_rig", "x", ".rig"),
        ("p2sh", "{}+1024", "x", ""),
        ("bech32", "{}/1024", "x", ""),
        ("bech32", "litecoin:{}.rig", "x", ".rig"),
        ("bech32", "LITECOIN:{capitals}", "x", ""),
        ("bech32", "{capitals}.Rig", "x", ".Rig"),
        ("legacy", "{},rig", "c=LTC", ".rig"),
        ("legacy", "rig", "{}", ".rig"),
    ]:
        address = litecoind.create_address(script_type)
        miner = connect_miner(pool, user.format(address, capitals=address.upper()), password.format(address))
        miner.wait_for_tip(litecoind.tip)
        miner.mine_block()
        coinbase = litecoind.get_block(litecoind.height).coinbase
        assert {output.script for output in coinbase.outputs if output.amount} == {litecoind.scripts[address]}, user
        assert address + label in get_worker_names(pool)


def test_real_node_matches_access_list_in_any_spelling(assay, connect_miner, get_refusal, litecoind):
    member, segwit_member, stranger = (litecoind.create_address(kind) for kind in ("p2sh", "bech32", "p2sh"))
    other_spelling = chain.encode_base58_address(58, litecoind.scripts[member][2:22])  # Litecoin's second P2SH version
    pool = assay.start_pool(litecoind, access={"addresses": [member, segwit_member.upper()]})
    for user, address in (other_spelling, member), (segwit_member, segwit_member), (pool.address.upper(), pool.address):
        assert get_payee_script(connect_miner(pool, user)) == litecoind.scripts[address]
    assert "not on this pool's list" in get_refusal(pool, stranger)
    assert "not on this pool's list" in get_refusal(pool, "rig", stranger)


def test_user_name_sets_difficulty(assay, connect_miner, mock_node):
    pool, address = assay.start_pool(mock_node, stratum=[make_listener({})]), mock_node.create_address()
    for user in f"{address}+1024", f"{address}/1024", f"{address}.rig+1024", "rig+1024":
        assert connect_miner(pool, user).job.difficulty == 1024


@pytest.mark.parametrize("mode", ["solo", "pplns"])
def test_workers_on_one_connection_must_have_one_script(assay, connect_miner, mock_node, mode):
    pool, address = assay.start_pool(mock_node, payout={"mode": mode}), mock_node.create_address()
    miner = connect_miner(pool, f"{address}.a")
    assert miner.authorize(f"{add_second_spelling(mock_node, address)}.b")["result"] is True
    for user in mock_node.create_address(), "plain":
        assert "already pays another address" in miner.authorize(user)["error"][1]
    assert connect_miner(pool, "plain").authorize(pool.address)["result"] is True


@pytest.mark.parametrize("user, password", [("{ltc}", "DOGE={doge}"), ("{ltc}", "{doge}"), ("{ltc}.{doge}.rig", "x")])
def test_aux_block_pays_address_in_login(assay, connect_miner, mock_node, dogecoin_node, user, password):
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("dogecoin", dogecoin_node)])
    addresses = {"ltc": mock_node.create_address(), "doge": dogecoin_node.create_address("legacy")}
    miner = connect_miner(pool, user.format(**addresses), password.format(**addresses))
    miner.wait_for_job(has_aux_commitment)
    assert get_payee_script(miner) == mock_node.scripts[addresses["ltc"]]
    assert miner.submit(find_aux_block(miner)) is None
    assert wait_until(lambda: dogecoin_node.paid_addresses) == [addresses["doge"]]


def test_address_for_coin_that_is_not_mined_is_ignored(assay, connect_miner, mock_node, dogecoin_node):
    pool, address = assay.start_pool(mock_node), dogecoin_node.create_address("legacy")
    for password in f"DOGE={address}", f"x,dogecoin={address}":
        assert get_payee_script(connect_miner(pool, "rig", password)) == mock_node.scripts[pool.address]
    assert mock_node.calls["validateaddress"] == [[pool.address]]


def test_ticker_reaches_aux_chain_with_another_name(assay, connect_miner, mock_node, dogecoin_node):
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("second", dogecoin_node)])
    address = dogecoin_node.create_address("legacy")
    miner = connect_miner(pool, "rig", f"DOGE={address}")
    miner.wait_for_job(has_aux_commitment)
    assert miner.submit(find_aux_block(miner)) is None
    assert wait_until(lambda: dogecoin_node.paid_addresses) == [address]


def test_bare_aux_address_is_paid_after_aux_node_outage(assay, connect_miner, mock_node, dogecoin_node):
    dogecoin_node.stop()
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("dogecoin", dogecoin_node)])
    address = dogecoin_node.create_address("legacy")
    miner = connect_miner(pool, "rig", address)
    dogecoin_node.start()
    miner.wait_for_job(has_aux_commitment)
    assert miner.submit(find_aux_block(miner)) is None
    assert wait_until(lambda: dogecoin_node.paid_addresses) == [address]


def test_unpayable_aux_login_is_refused_with_its_cause(assay, get_refusal, mock_node, dogecoin_node):
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("dogecoin", dogecoin_node)])
    address, aux_address = mock_node.create_address(), dogecoin_node.create_address("legacy")
    mistyped = aux_address[:-1] + "0"
    assert "not a valid dogecoin address" in get_refusal(pool, address, mistyped)
    assert "dogecoin address in the password is not valid" in get_refusal(pool, address, f"DOGE={mistyped}")
    assert mistyped not in pool.log + pool.fetch_text("/api/v1/workers")
    assert "not a valid dogecoin address" in get_refusal(pool, f"{address}.{mistyped}.rig")
    assert "start the user name with a bitcoin address" in get_refusal(pool, f"{aux_address}.rig")


def test_ordinary_password_and_long_rig_name_reach_no_node(assay, connect_miner, mock_node, dogecoin_node):
    secret = dogecoin_node.create_address("legacy")[::-1]  # it has an address's shape
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("dogecoin", dogecoin_node)],
                            access={"password": secret})
    for options in "", ",CorrectHorseBatteryStaple-Monkey12", ",d41d8cd98f00b204e9800998ecf8427e":
        miner = connect_miner(pool, "AntminerS19jProGarageShelf2", secret + options)
        assert get_payee_script(miner) == mock_node.scripts[pool.address]
    assert mock_node.calls["validateaddress"] == [[pool.address]]
    assert wait_until(lambda: dogecoin_node.calls["validateaddress"]) == [[pool.settings["auxiliary"][0]["address"]]]


@pytest.mark.parametrize("secret", ["open sesame", "k7Qw9ZpX2vLm4Rt8YbN3cHs6DfG1"])
def test_password_in_user_name_is_redacted(assay, connect_miner, start_mock_node, secret):
    node = start_mock_node(nbits=EASY_NBITS)
    pool, address = assay.start_pool(node, access={"password": secret}), node.create_address()
    for user, password in (secret, f"{address}.rig"), (f"{secret},d=8", "x"), (secret, secret):
        connect_miner(pool).authorize(user, password)
    miner = connect_miner(pool, f"{address}.{secret}", secret)
    pool.wait_for_block(miner.mine_block().block_id)
    miner.send_raw(b"x" * 100_000)
    miner.wait_for_close()
    assert {"[redacted]", f"{address}.[redacted]"} <= get_worker_names(pool)
    published = [pool.fetch_text(path) for path in ("/api/v1/workers", "/api/v1/blocks", "/metrics")]
    pool.stop()
    stored = [path.read_bytes().decode("latin-1") for path in pool.data_directory.rglob("*")
              if path.is_file()]
    assert any("[redacted]" in text for text in stored)
    assert not any(secret in text for text in (pool.log, json.dumps(node.calls), *published, *stored))


@pytest.mark.parametrize("coin, scheme", [("bitcoin", "bitcoin"), ("bitcoin-cash", "bitcoincash")])
def test_address_scheme_may_contain_pool_password(assay, connect_miner, start_mock_node, coin, scheme):
    node = start_mock_node(coin=coin, fields={"rules": None, "default_witness_commitment": None})
    address = node.create_address("legacy")
    pool = assay.start_pool(node, access={"password": "bitcoin"}, payout={"address": node.create_address("legacy")})
    assert get_payee_script(connect_miner(pool, f"{scheme}:{address}.rig", "bitcoin")) == node.scripts[address]


def test_names_that_differ_only_late_are_two_workers(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    for suffix in "ab":
        connect_miner(pool, "\x01" * 60 + suffix).mine_share()
    assert [worker["connections"] for worker in pool.fetch_api("workers")] == [1, 1]


@pytest.mark.parametrize("label", [b"k\xfcche", b"caf\xc3"])
def test_name_that_is_not_utf8_is_sanitized_and_paid(assay, connect_miner, mock_node, label):
    pool, address = assay.start_pool(mock_node), mock_node.create_address()
    miner = connect_miner(pool)
    miner.subscribe()
    miner.send_raw(b'{"id":99,"method":"mining.authorize","params":["%s.%s","x"]}\n' % (address.encode(), label))
    assert miner.wait_for_reply(99)["result"] is True
    miner.wait_for_job()
    assert get_payee_script(miner) == mock_node.scripts[address]
    [name] = get_worker_names(pool)
    assert name.startswith(f"{address}.{label[:1].decode()}")


@pytest.mark.parametrize("fault", [INTERNAL_ERROR, RpcResult(None)])
def test_one_failed_lookup_is_retried(assay, connect_miner, mock_node, fault):
    pool, address = assay.start_pool(mock_node), mock_node.create_address()
    pool.wait_for_work()
    mock_node.inject_fault(fault, "validateaddress", count=1)
    assert get_payee_script(connect_miner(pool, address)) == mock_node.scripts[address]
    assert mock_node.calls["validateaddress"].count([address]) == 2


def test_persistent_lookup_error_is_the_reason_and_is_not_cached(assay, connect_miner, get_refusal, mock_node):
    pool, address = assay.start_pool(mock_node), mock_node.create_address()
    pool.wait_for_work()
    mock_node.inject_fault(INTERNAL_ERROR, "validateaddress")
    assert "validateaddress fails (internal error)" in get_refusal(pool, address)
    mock_node.clear_faults()
    assert get_payee_script(connect_miner(pool, address)) == mock_node.scripts[address]


def test_one_failed_aux_call_does_not_invalidate_address(assay, connect_miner, mock_node, dogecoin_node):
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("dogecoin", dogecoin_node)])
    address = dogecoin_node.create_address("legacy")
    connect_miner(pool, "first").wait_for_job(has_aux_commitment)
    dogecoin_node.inject_fault(INTERNAL_ERROR, "validateaddress", count=1)
    miner = connect_miner(pool, "rig", address)
    miner.wait_for_job(has_aux_commitment)
    assert miner.submit(find_aux_block(miner)) is None
    assert wait_until(lambda: dogecoin_node.paid_addresses) == [address]
    assert dogecoin_node.calls["validateaddress"].count([address]) == 2


def test_aux_node_that_forbids_submission_is_unhealthy(assay, mock_node, dogecoin_node):
    dogecoin_node.forbidden_methods = {"submitblock"}
    pool = assay.start_pool(mock_node, auxiliary=[make_aux_settings("dogecoin", dogecoin_node)])
    wait_until(lambda: "submitblock" in json.dumps(pool.get_status()["auxiliary"]))
    assert not dogecoin_node.calls["proposal"] and not pool.get_status()["auxiliary"][0]["node"]["healthy"]


def test_lookups_are_batched_and_those_of_disconnected_clients_are_cancelled(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    pool.wait_for_work()
    mock_node.inject_fault(HANG, "validateaddress")
    addresses = [mock_node.create_address() for _ in range(102)]
    miners = [connect_miner(pool) for _ in addresses]
    for count, (miner, address) in enumerate(zip(miners, addresses), 1):
        miner.subscribe()
        miner.send("mining.authorize", address, "x")
        wait_until(lambda: len(mock_node.calls["validateaddress"]) == 1 + min(count, 2))
    for miner in miners[2:52]:
        miner.close()
    wait_until(lambda: pool.get_status()["stratum"]["connections"] == 52)
    mock_node.clear_faults()
    for miner in miners[:2] + miners[52:]:
        miner.wait_for_job()
    assert {address for [address] in mock_node.calls["validateaddress"][3:]} == set(addresses[52:])
    assert mock_node.batch_sizes == [50]


def test_reload_drops_only_excluded_scripts_and_reuses_unchanged_list(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    member, stranger = mock_node.create_address(), mock_node.create_address()
    kept_miner, dropped_miners = connect_miner(pool, member), [connect_miner(pool) for _ in range(4)]
    for index, miner in enumerate(dropped_miners):
        log_in_workers(miner, [f"{stranger}.{index}.{number}" for number in range(WORKERS_PER_CONNECTION)])
    listed = [mock_node.create_address() for _ in range(600)] + [add_second_spelling(mock_node, member), "mistyped"]
    pool.settings["access"] = {"addresses": listed}
    pool.reload()
    for miner in dropped_miners:
        miner.wait_for_close()
    pool.wait_for_log(r'warning: "access.addresses" has mistyped')
    assert max(mock_node.batch_sizes) <= LOOKUP_BATCH_MAX
    call_count = len(mock_node.calls["validateaddress"])
    pool.reload()
    pool.wait_for_log("reloaded", count=2)
    connect_miner(pool, member).mine_share()
    kept_miner.mine_share()
    assert len(mock_node.calls["validateaddress"]) == call_count


def test_offline_workers_are_evicted_at_disconnection(assay, connect_miner, mock_node):
    pool = assay.start_pool(mock_node)
    miners = [connect_miner(pool) for _ in range(OFFLINE_WORKERS_MAX // WORKERS_PER_CONNECTION + 2)]
    for index, miner in enumerate(miners):
        log_in_workers(miner, [f"rig{index}.{number}" for number in range(WORKERS_PER_CONNECTION)])
    for miner in miners[1:]:
        miner.close()
    wait_until(lambda: pool.get_status()["stratum"]["connections"] == 1)
    workers = pool.fetch_api("workers")
    assert sum(not worker["connections"] for worker in workers) == OFFLINE_WORKERS_MAX
    assert len(workers) == OFFLINE_WORKERS_MAX + WORKERS_PER_CONNECTION
