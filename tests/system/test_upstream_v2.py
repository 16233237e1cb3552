"""Remote rigs, proxy mode and fallback over Stratum V2.

The upstream is another Assay, or ckolivas/ckpool 1.9 configured with --enable-sv2:

CKPOOL_V2           the path of its binary. Its lowest difficulty is 1, so its test takes minutes of one core.
CKPOOL_V2_REGTEST   the same without the two lines of stratifier.c that raise the network's difficulty to 1"""

import contextlib
import json

import pytest

from harness.assay import make_listener
from harness.ckpool import PeerPoolNode
from harness.process import HOST, require_env_path, reserve_port, wait_until
from harness.v2_miner import connect_v2_miner, get_logged_url

OTHER_KEY = "9bXiEd8boQVhq7WddEcERUL5tyyJVFYdU8th3HfbNXK3Yw6GRXh"


def start_v2_pool(assay, *nodes, difficulty=1e-10, **settings):
    """Return a pool whose first listener is V2 and whose second is V1, and the URL of the first."""
    pool = assay.start_pool(*nodes, stratum=[make_listener(difficulty, protocol="v2"), make_listener()], **settings)
    return pool, get_logged_url(pool)[0]


def start_proxy(assay, *urls, user="proxy", **settings):
    return assay.start_pool(coin="bitcoin", upstream=[{"url": url, "user": user} for url in urls], **settings)


def get_upstreams(proxy):
    return proxy.get_status()["upstreams"]


@pytest.mark.threads
def test_rig_mines_real_blocks_for_a_v2_pool_after_a_wrong_key(assay, litecoind):
    pool, url = start_v2_pool(assay, litecoind, difficulty={}, access={"password": "hunter2"})
    address, height = litecoind.create_address(), litecoind.height
    rig = assay.start_rig("scrypt", f"{address}.rig,hunter2", url[:-len(OTHER_KEY)] + OTHER_KEY, url + "/")
    litecoind.wait_for_height(height + 3)
    assert rig.stop() == 0 and litecoind.get_block(height + 2).get_amount_paid(litecoind.scripts[address]) > 0
    assert "not signed by the authority key" in rig.log and "hunter2" not in rig.log + pool.log


def test_v1_miner_reaches_a_v2_pool_through_two_proxies(assay, connect_miner, mock_node, cleanup):
    """The first proxy has only 4 bytes of extranonce2 to give, so the second must ask for less than it prefers."""
    pool, pool_url = start_v2_pool(assay, mock_node)
    middle, middle_url = start_v2_pool(assay, coin="bitcoin", upstream=[{"url": pool_url, "user": "middle"}])
    proxy = start_proxy(assay, middle_url)
    miner = connect_miner(proxy)
    miner.configure()
    miner.log_in("rig")
    for tip_count in range(1, 4):
        miner.wait_for_tip(mock_node.generate_blocks()[0])
        for request_id in [miner.send_share(miner.find_share(version_bits=0x2000 * index)) for index in range(20)]:
            assert miner.wait_for_reply(request_id)["result"]
        wait_until(lambda: pool.get_share_stats()["accepted"] == get_upstreams(proxy)[0]["accepted"] == 20 * tip_count)
    assert pool.get_share_stats()["rejected"] == get_upstreams(proxy)[0]["rejected"] == 0

    connect_v2_miner(cleanup, middle).open_channel("rig").mine_share(version=0x3FFFFFE0)  # the bits of BIP323
    pool.wait_for_accepted_shares(61)


def test_check_gives_the_reason_for_each_unusable_v2_upstream(assay, mock_node, system_faults):
    pool, url = start_v2_pool(assay, mock_node, access={"password": "hunter2"})
    upstreams = {"gives work": (url, "rig,hunter2"), "refused the login": (url, "rig"),
                 "not signed by the authority key": (url[:-len(OTHER_KEY)] + OTHER_KEY, "rig")}
    proxy = assay.create_pool(coin="bitcoin", upstream=[{"url": url, "user": user} for url, user in upstreams.values()])
    report = proxy.run("check", expected_status=1).stdout
    assert [reason for reason in upstreams if reason not in report] == [] and "hunter2" not in report
    for days, reason in (2, "certificate expired at"), (-2, "certificate is not valid before"):
        system_faults.shift_clock(days * 86400)
        report = proxy.run("check", expected_status=1, env=system_faults.env).stdout
        assert report.count(reason) == 2, report  # a wrong key is reported before the dates


@pytest.mark.parametrize("path, options, expected_reason", [
    ("", [], "no authority key"), ("/" + OTHER_KEY[:-1], [], "has 50 characters"),
    ("/" + OTHER_KEY.replace("X", "Y"), [], "checksum"), ("/" + OTHER_KEY, ["--password", "hunter2"], "USER,PASSWORD")])
def test_unusable_v2_url_is_rejected_at_startup(assay, path, options, expected_reason):
    result = assay.run("mine", "--algo", "sha256d", "--user", "rig", *options,
                       "--pool", f"stratum2+tcp://{HOST}:{reserve_port()}{path}", expected_status=2)
    assert expected_reason in result.stderr and "hunter2" not in result.stderr


def test_miners_fall_back_from_a_node_to_a_v2_pool_and_then_to_a_v1_pool(assay, connect_miner, start_mock_node):
    nodes = [start_mock_node() for _ in range(3)]
    for block_count, node in enumerate(nodes):
        node.generate_blocks(10 * block_count)  # so that their tips differ
    (v2_pool, v2_url), v1_pool = start_v2_pool(assay, nodes[1]), assay.start_pool(nodes[2])
    pool = assay.start_pool(nodes[0], upstream=[{"url": url, "user": "proxy"} for url in (v2_url, v1_pool.stratum_url)])
    miner = connect_miner(pool, nodes[0].create_address())
    for stop_source, upstream, node in (nodes[0].close, v2_pool, nodes[1]), (v2_pool.stop, v1_pool, nodes[2]):
        stop_source()
        miner.wait_for_tip(node.tip)
        miner.mine_share()
        upstream.wait_for_accepted_shares(1)


class CkpoolV2:
    """ckpool in solo mode on loopback, at its lowest difficulty, which is 1."""

    def __init__(self, processes, path_variable, node, user="user", password="password"):
        port, path = reserve_port(), processes.allocate_path("ckpool.json")
        path.write_text(json.dumps({
            "btcd": [{"url": f"{HOST}:{node.port}", "auth": user, "pass": password}],
            "serverurl": [f"{HOST}:{reserve_port()}"], "sv2url": [f"{HOST}:{port}"],
            "logdir": str(processes.allocate_path("logs")), "zmqblock": f"ipc://{processes.allocate_path('unused')}",
            "btcaddress": node.create_address(), **dict.fromkeys(["mindiff", "startdiff", "maxdiff", "highdiff"], 1)}))
        self.process = processes.start([require_env_path(path_variable), "--btcsolo", "-c", path,
                                        "-s", processes.allocate_path("sockets")])
        self.url = f"stratum2+tcp://{HOST}:{port}/" + self.process.wait_for_log(r"<port>/(\w+)")[1]


def test_unmodified_ckpool_accepts_a_share_and_submits_its_block(assay, processes, cleanup):
    node = cleanup.enter_context(contextlib.closing(PeerPoolNode()))
    node.nbits = 0x1D00FFFF  # difficulty 1
    rig = assay.start_rig("sha256d", node.create_address(), CkpoolV2(processes, "CKPOOL_V2", node).url)
    assert rig.wait_for_log("has (accepted|refused) a block", timeout_seconds=3600)[1] == "accepted"
    assert wait_until(lambda: node.submissions)[0].result is None


def test_rig_and_proxy_mine_real_blocks_for_ckpool(assay, processes, bitcoind, connect_miner):
    ckpool = CkpoolV2(processes, "CKPOOL_V2_REGTEST", bitcoind, *bitcoind.cookie.read_text().split(":"))
    height = bitcoind.height
    rig_address, proxy_address = bitcoind.create_address(), bitcoind.create_address()
    rig = assay.start_rig("sha256d", rig_address, ckpool.url)
    bitcoind.wait_for_height(height + 3)
    assert rig.stop() == 0 and bitcoind.get_block(height + 2).get_amount_paid(bitcoind.scripts[rig_address]) > 0

    miner = connect_miner(start_proxy(assay, ckpool.url, user=proxy_address))
    miner.configure()
    miner.log_in("rig")
    miner.wait_for_tip(bitcoind.generate_blocks()[0])
    block = miner.find_block(version_bits=0x2000)
    miner.submit(block)
    wait_until(lambda: bitcoind.tip == block.block_id, "the node to accept the block")
    assert bitcoind.get_block(bitcoind.height).get_amount_paid(bitcoind.scripts[proxy_address]) > 0
