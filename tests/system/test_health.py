"""The pool's health, the workers' states and the hashrates, as the API reports them."""

import contextlib
import signal
import time
import urllib.parse

from harness.assay import make_listener
from harness.loop_load import log_in_workers
from harness.miner import ErrorCode
from harness.mock_pool import MockPool, make_rejection
from harness.process import wait_until
from harness.web import send_request

HALF_OF_HASHES_DIFFICULTY = 2 / 2**32


def wait_for_health(pool, severity, topic, query=""):
    def get_matching_health():
        health = pool.fetch_api(f"status{query}")["health"]
        return (health["severity"], health["topic"]) == (severity, topic) and health
    return wait_until(get_matching_health, f"the health to be {severity} for {topic}")


def get_worker(pool, name):
    return next(worker for worker in pool.fetch_api(f"workers?search={urllib.parse.quote(name)}")
                if worker["name"] == name)


def list_labels(pool, query):
    return [worker["label"] for worker in pool.fetch_api(f"workers?{query}")]


def submit_low_difficulty_share(miner):
    assert miner.submit(miner.find_candidate(lambda share: not share.is_share)) == ErrorCode.LOW_DIFFICULTY


def test_suspended_node_is_an_error_before_its_requests_time_out(assay, litecoind):
    pool = assay.start_pool(litecoind)
    pool.wait_for_work()
    wait_for_health(pool, "idle", "workers")
    litecoind.process.send_signal(signal.SIGSTOP)
    health = wait_for_health(pool, "error", "nodes")
    assert "the node at http://127.0.0.1" in health["detail"] and "running" in health["advice"]
    assert send_request(pool.url, "/healthz").status == 503
    assert {"assay_healthy 0", 'assay_health{topic="nodes"} 3'} <= set(pool.fetch_text("/metrics").splitlines())
    litecoind.process.send_signal(signal.SIGCONT)
    wait_for_health(pool, "idle", "workers")
    litecoind.kill()
    wait_for_health(pool, "error", "nodes")


def test_health_follows_the_recent_shares_of_each_member(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, stratum=[make_listener(HALF_OF_HASHES_DIFFICULTY)])
    address, other_address = mock_node.create_address(), mock_node.create_address()
    miner = connect_miner(pool, f"{address}.rig")
    assert "vardiff is converging" in wait_for_health(pool, "idle", "workers")["advice"]
    for _ in range(3):
        miner.mine_share()
    submit_low_difficulty_share(miner)
    wait_for_health(pool, "ok", "workers")
    assert send_request(pool.url, "/healthz")[::2] == (200, "ok\n")

    submit_low_difficulty_share(miner)
    assert f'"{address}.rig": low difficulty' in wait_for_health(pool, "warning", "workers")["detail"]
    assert "\nwarning: the recent shares of 1 worker were rejected" in send_request(pool.url, "/healthz").text

    connect_miner(pool, other_address).mine_share()
    miner.close()
    wait_for_health(pool, "ok", "workers")
    assert wait_for_health(pool, "warning", "workers", f"?address={address}")["summary"] == "disconnected"
    own, other = (pool.fetch_api(f"status?address={member}")["workers"] for member in (address, other_address))
    assert (own["hashrate"], own["accepted"], own["rejected"]) == (0, 3, 2)
    assert (other["accepted"], other["rejected"]) == (1, 0) and other["hashrate"] > 0


def test_worker_is_quiet_when_the_log_says_so_and_then_recovers(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, quiet_seconds=0.2)
    miner = connect_miner(pool, "rig")
    miner.mine_share()
    pool.wait_for_log('worker "rig" has gone quiet')
    assert get_worker(pool, "rig")["state"] == "quiet"
    assert "stopped sending shares" in wait_for_health(pool, "warning", "workers")["summary"]
    miner.mine_share()
    pool.wait_for_log('worker "rig" is mining again')


def test_proxy_reports_upstream_refusals_with_their_reasons(assay, connect_miner, cleanup):
    upstream = cleanup.enter_context(contextlib.closing(MockPool()))
    upstream.responses["mining.authorize"] = make_rejection(24, "No such account")
    proxy = assay.start_pool(coin="bitcoin", upstream=[upstream.settings])
    assert "No such account" in wait_for_health(proxy, "error", "upstream")["detail"]
    assert "No such account" in send_request(proxy.url, "/healthz").text

    upstream.responses.clear()
    upstream.make_share_response = lambda _share: make_rejection(23, "Above target")
    proxy.wait_for_work("upstream")
    miner = connect_miner(proxy, "rig")
    for _ in range(3):
        miner.mine_share()
    assert "Above target" in wait_for_health(proxy, "error", "upstream")["detail"]
    assert send_request(proxy.url, "/healthz").status == 503
    assert proxy.get_status()["upstreams"][0]["user"] == "proxy"


def test_upstream_that_answers_no_share_is_an_error(assay, connect_miner, cleanup):
    upstream = cleanup.enter_context(contextlib.closing(MockPool()))
    upstream.make_share_response = lambda _share: None
    proxy = assay.start_pool(coin="bitcoin", upstream=[upstream.settings])
    connect_miner(proxy, "rig").mine_share()
    wait_until(lambda: "it answered none" in send_request(proxy.url, "/healthz").text)
    wait_for_health(proxy, "error", "upstream")


def test_worker_row_has_escaped_text_and_exact_numbers(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, stratum=[make_listener(HALF_OF_HASHES_DIFFICULTY)])
    name = 'a"b\\c größe'
    connect_miner(pool, name, user_agent="x\x01y").mine_share()
    worker = get_worker(pool, name)
    assert (worker["agent"], worker["refusal"], worker["refusal_time"]) == (r"x\x01y", "", None)
    assert worker["work"] == worker["difficulty"] == HALF_OF_HASHES_DIFFICULTY
    assert (repr(worker["accepted"]), repr(worker["upstream_work"])) == ("1", "0.0")


def test_hashrate_and_every_chart_count_only_the_time_since_the_login(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, stratum=[make_listener(HALF_OF_HASHES_DIFFICULTY)])
    time.sleep(1)  # which must not lower the rate
    login_time, miner = time.time(), connect_miner(pool, "rig")
    for _ in range(50):
        miner.mine_share()
    hashrate = wait_until(lambda: pool.get_status()["hashrate"])
    assert 0.99 * 100 / max(time.time() - login_time, 1) < hashrate < 101

    pool.stop()
    pool.start()
    for span in "hour", "day", "month":
        history = pool.fetch_api(f"history?span={span}")
        assert history["since"] >= int(login_time)
        assert 99 / (time.time() - login_time + 1) < history["average"] <= max(history["hashrates"]) * 1.01 < 103


def test_failing_workers_are_found_and_survive_a_restart(assay, mock_node, connect_miner, cleanup):
    pool = assay.start_pool(mock_node, stratum=[make_listener(HALF_OF_HASHES_DIFFICULTY)])
    address = mock_node.create_address()
    log_in_workers(pool, cleanup, [f"idle{index}" for index in range(4997)])
    connect_miner(pool, f"{address}.b7").mine_share()
    pool.settings["access"] = {"password": "letmein-please"}
    pool.reload()
    wait_until(lambda: "password" in get_worker(pool, f"{address}.b7")["refusal"], "the reload's reason")

    for name in "a1", "c9":
        miner = connect_miner(pool)
        miner.subscribe()
        assert not miner.authorize(f"{address}.{name}", "wrong")["result"]
    submit_low_difficulty_share(connect_miner(pool, f"{address}.c9", "letmein-please"))
    member = f"address={address}&sort=label"
    assert list_labels(pool, member) == list_labels(pool, f"{member}&state=failing") == ["a1", "b7", "c9"]
    assert list_labels(pool, f"{member}&state=rejected") == list_labels(pool, f"{member}&label=+9+") == ["c9"]
    assert list_labels(pool, f"{member}&order=descending") == ["c9", "b7", "a1"]
    assert list_labels(pool, "sort=rejected")[0] == list_labels(pool, "sort=rejected&order=ascending")[-1] == "c9"

    def get_reasons():
        return {worker["name"]: (worker["refusal"], worker["refusal_time"], worker["rejected"], worker["source"])
                for worker in pool.fetch_api("workers")}
    reasons = get_reasons()
    assert "password" in reasons[f"{address}.a1"][0] and "low difficulty" in reasons[f"{address}.c9"][0]
    pool.stop()
    pool.settings["access"]["allow"] = ["127.0.0.1"]
    pool.start()
    assert len(reasons) == 5000 and get_reasons() == reasons
    assert list_labels(pool, f"{member}&state=refused") == ["a1", "b7"]

    connect_miner(pool, source="127.0.0.9").wait_for_close()
    assert "access.allow" in get_worker(pool, "unknown miner at 127.0.0.9")["refusal"]
