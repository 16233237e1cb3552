"""Stratum V2 miners: blocks, shares, logins and difficulty, on both kinds of channel."""

import functools
import math
import struct
import types

import pytest

from harness import chain
from harness.assay import make_listener, write_coin_profile
from harness.miner import DIFFICULTY_1_TARGET
from harness.mock_node import EASY_NBITS
from harness.process import require_env_path, wait_until
from harness.v2_miner import connect_v2_miner, get_logged_key, get_logged_url, make_v2_listener

KINDS = "Extended", "Standard"
BIP323_MASK = 0x1FFFFFE0
SUBSIDY = 5_000_000_000


@pytest.fixture
def connect(cleanup):
    return functools.partial(connect_v2_miner, cleanup)


def get_workers(pool):
    return {worker["name"]: worker for worker in pool.fetch_api("workers")}


def get_difficulty(job):
    return pytest.approx(DIFFICULTY_1_TARGET / job.target, rel=1e-12)


@pytest.mark.threads
def test_blocks_from_both_channel_kinds_pay_v1_and_v2_members_by_work(assay, litecoind, connect, connect_miner):
    pool = assay.start_pool(litecoind, stratum=[make_listener(), make_v2_listener()],
                            payout={"mode": "pplns", "window": 1e6})
    addresses = [litecoind.create_address() for _ in range(4)]
    shared_connection = connect(pool)
    miners = [connect_miner(pool, addresses[0]), shared_connection.open_channel(addresses[1] + ".a"),
              shared_connection.open_channel(addresses[2], "Standard"), connect(pool).open_channel(addresses[3])]
    share_counts = [1, 2, 3, 4]
    for miner, share_count in zip(miners, share_counts):
        for _ in range(share_count):
            miner.mine_share()
    for finder_index, rolled_bits in (1, 0x00002000), (2, BIP323_MASK), (3, 0):
        finder = miners[finder_index]
        finder.wait_for_tip(litecoind.generate_blocks()[0])
        share = finder.mine_block(version=finder.job.version ^ rolled_bits)
        block = litecoind.get_block(litecoind.height)
        assert litecoind.tip == share.block_id and block.header_bytes == share.header
        paid = [block.get_amount_paid(litecoind.scripts[address]) for address in addresses]
        assert sum(paid) == SUBSIDY
        assert all(abs(amount - SUBSIDY * count / sum(share_counts)) < 1 for amount, count in zip(paid, share_counts))
        share_counts[finder_index] += 1
    wait_until(lambda: pool.get_share_stats()["accepted"] == sum(share_counts))
    assert pool.get_share_stats()["rejected"] == 0 and pool.get_status()["stratum"]["connections"] == 3


def test_solo_blocks_pay_each_channel_and_commit_to_its_difficulty(assay, start_mock_node, connect):
    node = start_mock_node(nbits=EASY_NBITS, transaction_count=9)
    pool = assay.start_pool(node, stratum=[make_v2_listener(1e-10)])
    miner, addresses = connect(pool), [node.create_address() for _ in range(70)]
    channels = [miner.open_channel(address, KINDS[index > 0]) for index, address in enumerate(addresses)]
    tag_offset = len(channels[0].job.coinbase_prefix) - 1
    assert (len(channels[0].prefix), channels[0].extranonce_size) == (4, 8)
    for index in 0, 1, 69:  # the roots of standard channels are computed in batches of 64
        channels[index].wait_for_tip(node.tip)
        share = channels[index].mine_block()
        block, script = node.submissions[-1].block, node.scripts[addresses[index]]
        assert block.get_amount_paid(script) == node.submissions[-1].template["coinbasevalue"]
        coinbase = bytes.fromhex(node.submitted_blocks[share.block_id])[81:]
        coinb1 = (coinbase[:4] + coinbase[6:])[:tag_offset]  # without the witness marker
        commitment = chain.sha256d(coinb1 + script + struct.pack("<d", 1e-10))[:8]
        extranonce = channels[index].prefix + (share.extranonce2 or bytes(8))
        assert extranonce + commitment in block.coinbase.inputs[0].script
    assert len({channel.wait_for_tip(node.tip).merkle_root for channel in channels[1:]}) == 69


@pytest.mark.parametrize("kind", KINDS)
def test_each_rejection_has_its_code_and_acceptances_are_batched_in_order(assay, mock_node, connect, kind):
    pool = assay.start_pool(mock_node, stratum=[make_v2_listener(2**-30)])
    miner = connect(pool)
    channel = miner.open_channel("rig", kind)
    assert [message.name for message in miner.messages][2:] == [channel.job.name, "SetNewPrevHash"]
    job, share, stale_share = channel.job, channel.find_share(), channel.find_share()
    unknown_job = types.SimpleNamespace(job_id=job.job_id ^ 1 << 30)
    expected = [(share, None), (channel.find_share(version=job.version | BIP323_MASK), None),
                (share, "duplicate-share"),
                (channel.find_candidate(lambda candidate: not candidate.is_share), "difficulty-too-low"),
                (channel.find_share(ntime=job.ntime + 1), None),
                (channel.find_share(ntime=job.ntime + 7300), "invalid-timestamp"),
                (channel.find_share(version=job.version | 0x10), "invalid-non-rollable-version-bit"),
                (channel.find_share(version=0x2000), "invalid-non-rollable-version-bit"),
                (share._replace(job=unknown_job), "invalid-job-id")]
    if kind == "Extended":
        expected += [(share._replace(extranonce2=value), "bad-extranonce-size")
                     for value in (bytes(7), bytes(32), None)]
    assert channel.submit_all([share for share, _ in expected]) == [code for _, code in expected]
    channel.wait_for_tip(mock_node.generate_blocks()[0])
    assert channel.submit(stale_share) == "stale-share"
    assert get_workers(pool)["rig"]["accepted"] == 3

    miner.send("SubmitSharesStandard", channel_id=9, sequence=7, job_id=0, nonce=0, ntime=0, version=0)
    assert vars(miner.receive()).items() >= {"channel_id": 9, "sequence": 7, "code": "invalid-channel-id"}.items()


def test_user_name_carries_the_password_and_options_and_neither_is_shown(assay, mock_node, connect):
    password, address = "correct,horse", mock_node.create_address()
    pool = assay.start_pool(mock_node, access={"password": password},
                            stratum=[make_v2_listener({"start": 4, "min": 1, "max": 1000})])
    miner = connect(pool, vendor="acme", hardware="X1", firmware="2.0")
    for user in f"{address}.a", f"{address}.a,wrong", f"{address}.a:{password}":
        assert "follows the user name and a comma" in miner.request_channel(user).code
    assert miner.request_channel(f"{address[:-1]}.a,{password}").code.startswith("unknown-user: ")
    assert miner.request_channel(f"a\0b,{password}").code.startswith("invalid-user-identity: ")
    for user, difficulty in (".a,%s", 4), (".b,%s,d=64", 64), (".c+32,%s", 32):
        channel = miner.open_channel(address + user % password)
        assert difficulty == get_difficulty(channel.job)
        assert channel.get_coinbase().outputs[0].script == mock_node.scripts[address]
    worker = get_workers(pool)[f"{address}.b"]
    assert (worker["agent"], worker["connections"]) == ("acme/X1/2.0", 1)
    assert "horse" not in pool.log + pool.fetch_text("/api/v1/workers")
    assert "correct" not in pool.log + pool.fetch_text("/api/v1/workers")

    pool.settings["access"]["password"] = "changed"
    pool.reload()
    miner.wait_for_close()
    assert [channel.close_code for channel in miner.channels.values()] == 3 * ["closed-by-pool"]


def test_proxy_shows_no_password_from_an_upstream_user_name(assay, mock_node):
    pool = assay.start_pool(mock_node, access={"password": "hunter2"}, stratum=[make_listener(), make_v2_listener()])
    proxy = assay.start_pool(coin="bitcoin", upstream=[{"url": url, "user": "rig,hunter2"}
                                                       for url in (pool.stratum_url, get_logged_url(pool)[0])])
    wait_until(lambda: proxy.get_status()["upstreams"][1]["connected"])
    assert [upstream["user"] for upstream in proxy.get_status()["upstreams"]] == ["rig", "rig"]
    for server in pool, proxy:
        assert "hunter2" not in server.log + "".join(map(server.fetch_text, ["/api/v1/status", "/metrics"]))


def test_difficulty_follows_hashrate_max_target_and_vardiff(assay, mock_node, connect):
    pool = assay.start_pool(mock_node, stratum=[make_v2_listener({"start": 1e-10, "min": 1e-10, "max": 1e6})])
    miner, max_target = connect(pool), DIFFICULTY_1_TARGET // 3000
    assert miner.open_channel("a", hashrate=2**40).job.target == pytest.approx(2**256 / 2**40 / 10)
    assert max_target * (1 - 1e-12) < miner.open_channel("b", max_target=max_target).job.target <= max_target
    for options, code in [({"max_target": 0}, "max-target-out-of-range"),
                          ({"hashrate": math.nan}, "invalid-nominal-hashrate"),
                          ({"min_extranonce_size": 9}, "min-extranonce-size-too-large")]:
        assert miner.request_channel("c", **options).code.startswith(code)

    channel = miner.open_channel("d", "Standard")
    first_job = channel.job
    while channel.job is first_job:
        channel.submit_all([channel.find_share() for _ in range(8)])
    assert channel.job.target < first_job.target and channel.job.merkle_root != first_job.merkle_root
    assert channel.submit(channel.find_share(job=first_job)) is None

    miner.send("UpdateChannel", channel_id=channel.id, hashrate=1, max_target=max_target)
    channel.wait_for_job(lambda job: job.target <= max_target)
    for channel_id, code in (channel.id, "max-target-out-of-range"), (99, "invalid-channel-id"):
        miner.send("UpdateChannel", channel_id=channel_id, hashrate=1, max_target=1)
        assert miner.wait_for_message(lambda message: message.name == "UpdateChannel.Error").code == code


def test_channels_close_singly_and_count_towards_the_source_limit(assay, mock_node, connect):
    pool = assay.start_pool(mock_node, stratum=[make_v2_listener()], limits={"connections_per_source": 3},
                            access={"addresses": [mock_node.create_address() for _ in range(2)]})
    miner, addresses = connect(pool), list(pool.settings["access"]["addresses"])
    kept, removed, closed = (miner.open_channel(user) for user in (*addresses, "rig"))
    assert "limits.connections_per_source" in miner.request_channel("fourth").code

    del pool.settings["access"]["addresses"][1]
    pool.reload()
    assert miner.wait_for_message(lambda message: message.name == "CloseChannel").channel_id == removed.id
    kept.mine_share()
    for channel in closed, kept:
        miner.send("CloseChannel", channel_id=channel.id, code="")
        wait_until(lambda: sum(worker["connections"] for worker in get_workers(pool).values()) == (channel is closed))
    miner.open_channel("rig", "Standard").mine_share()


def test_coinbase_size_follows_channel_kind_and_firmware(assay, start_mock_node, connect):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, stratum=[make_v2_listener()], payout={"mode": "pplns", "window": 1e6})
    miner, addresses = connect(pool), [node.create_address("taproot") for _ in range(60)]
    for address in addresses:
        channel = miner.open_channel(address, "Standard")
        channel.mine_share()
    channel.wait_for_tip(node.generate_blocks()[0])
    bitaxe = connect(pool, vendor="bitaxe", hardware="BM1370")
    assert bitaxe.open_channel("version-2.14", min_extranonce_size=6).job.size <= 2048
    assert len(bitaxe.open_channel("version-2.15", min_extranonce_size=2).get_coinbase().outputs) == 60 + 1
    channel.mine_block()
    assert all(node.submissions[-1].block.get_amount_paid(node.scripts[address]) for address in addresses)


def test_setup_is_refused_for_what_the_pool_lacks(assay, mock_node, connect, tmp_path):
    pool = assay.start_pool(mock_node, coin=write_coin_profile(tmp_path, "sha256d", version_mask="00000000"),
                            stratum=[make_v2_listener()])
    for values, flags, code in [({"protocol": 2}, 0, "unsupported-protocol"),
                                ({"min_version": 3, "max_version": 3}, 0, "protocol-version-mismatch"),
                                ({"flags": 0b1111}, 0b1110, "unsupported-feature-flags")]:
        miner = connect(pool, sends_setup=False)
        reply = miner.set_up(**values)
        assert (reply.name, reply.flags, reply.code) == ("SetupConnection.Error", flags, code)
        miner.wait_for_close()
    miner = connect(pool, flags=1)
    channel = miner.open_channel("rig")
    assert miner.messages[0].flags == 1 and not channel.job.allows_rolling
    assert channel.submit(channel.find_share(version=0x20002000)) == "invalid-non-rollable-version-bit"


def test_v2_miners_mine_through_a_proxy_for_a_v1_pool(assay, start_mock_node, connect):
    node = start_mock_node(nbits=EASY_NBITS)
    upstream, address = assay.start_pool(node), node.create_address()
    proxy = assay.start_pool(coin="bitcoin", upstream=[{"url": upstream.stratum_url, "user": address}],
                             stratum=[make_v2_listener()])
    proxy.wait_for_work("upstream")
    miner = connect(proxy)
    for kind in KINDS:
        channel = miner.open_channel("rig", kind, min_extranonce_size=2)
        assert channel.submit(channel.find_share(version=0x20000020)) == "invalid-non-rollable-version-bit"
        proxy.wait_for_log("connect it with Stratum V1")
        assert channel.mine_block(version=0x20002000).block_id == node.tip
        assert node.submissions[-1].block.get_amount_paid(node.scripts[address])


@pytest.mark.parametrize("kind", KINDS)
def test_esp_miner_blocks_are_accepted_by_litecoind(assay, litecoind, processes, kind):
    """ESP_MINER_V2 is the Bitaxe firmware's V2 task, built for this host with scrypt on the CPU in place of its ASIC.

    Its arguments are HOST PORT KEY USER extended|standard. It requires authentication, and mines three blocks."""
    program, address, height = require_env_path("ESP_MINER_V2"), litecoind.create_address(), litecoind.height
    txids = [litecoind.send_transaction() for _ in range(3)]
    pool = assay.start_pool(litecoind, stratum=[make_v2_listener()])
    miner = processes.start([program, *pool.listeners[0], get_logged_key(pool), address + ".bitaxe", kind.lower()])
    litecoind.wait_for_height(height + 3)
    miner.wait_for_log("share accepted", 3)
    blocks = [litecoind.get_block(height + offset) for offset in (1, 2, 3)]
    assert blocks[0].transaction_count == len(txids) + 1
    assert all(block.get_amount_paid(litecoind.scripts[address]) >= SUBSIDY for block in blocks)
    assert all(block.header.version & 0x1FE0 for block in blocks), "the firmware rolls the low bits of BIP323 first"
    assert pool.get_share_stats()["rejected"] == 0
