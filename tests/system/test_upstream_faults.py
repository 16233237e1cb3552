"""Proxy mode against upstream pools that are faulty or nonconforming."""

import concurrent.futures
import contextlib
import json
import math
import os
import random

import pytest

from harness.assay import make_listener
from harness.mock_pool import ACCEPTED, MockPool, make_rejection
from harness.process import HOST, reserve_port, wait_until

FAILOVER_SECONDS = 30
EASY_NBITS = 0x1F3FFFFF  # one hash in 1,024 is a block


@pytest.fixture
def start_upstream(cleanup):
    return lambda **options: cleanup.enter_context(contextlib.closing(MockPool(**options)))


@pytest.fixture
def start_proxy(assay):
    def start(*upstreams, **settings):
        return assay.start_pool(coin="bitcoin", upstream=[upstream.settings for upstream in upstreams], **settings)
    return start


def get_upstreams(proxy):
    return proxy.get_status()["upstreams"]


def forward_share(miner, upstream, **options):
    """Submit a share, and assert that it reaches `upstream` and is valid there."""
    share = miner.find_share(**options)
    assert miner.submit(share) is None and upstream.wait_for_share(share).is_valid


def read_pending_messages(miner):
    miner.call("mining.ping")


def get_work(job):
    return job.prevhash, job.coinb1, job.extranonce1, job.coinb2, job.ntime


def test_proxy_leaves_only_upstreams_that_accept_no_share(start_upstream, start_proxy, connect_miner):
    """The scenarios run concurrently, because each lasts for the acceptance timeout."""
    def ignore_share(_upstream):
        return None

    def reject_as_stale(_upstream):
        return make_rejection(21, "Stale")

    def reject_after_new_block(upstream):
        if not upstream.shares:
            upstream.send_job(id="next", prevhash=os.urandom(32))
        return reject_as_stale(upstream)

    faults = [ignore_share, reject_as_stale, MockPool.close_connections,
              lambda upstream: upstream.send_job(False, coinb1=os.urandom(8)),
              lambda upstream: make_rejection(23, "Above target")]

    def start_scenario(fault):
        preferred, backup = start_upstream(), start_upstream()
        preferred.make_share_response = lambda share: fault(preferred)
        proxy = start_proxy(preferred, backup)
        return preferred, backup, proxy, connect_miner(proxy, "rig")

    def check_failover(preferred, backup, proxy, miner, share_count_max):
        def is_demoted():
            if len(preferred.shares) < share_count_max:
                share = miner.find_share()
                if miner.submit(share) is None and share_count_max == 1:
                    preferred.wait_for_share(share)
            return "accepted none" in proxy.log
        wait_until(is_demoted, "the demotion", FAILOVER_SECONDS)
        wait_until(lambda: get_upstreams(proxy)[1]["selected"])
        read_pending_messages(miner)
        miner.wait_for_job(backup.is_source_of)
        forward_share(miner, backup)
        with contextlib.suppress(OSError):
            preferred.send_job(coinb1=b"new")
        forward_share(miner, backup)
        wait_until(lambda: get_upstreams(proxy)[1]["accepted"])
        first, second = get_upstreams(proxy)
        assert (first["selected"], first["accepted"], second["selected"], second["rejected"]) == (False, 0, True, 0)
        assert first["problem"] and (first["sent"] > 1) == (share_count_max > 1) and not second["problem"]

    healthy_scenarios = [start_scenario(fault) for fault in (reject_after_new_block, reject_as_stale)]
    healthy_scenarios[0][-1].mine_share()
    sole_upstream = start_upstream()
    sole_upstream.make_share_response = lambda share: make_rejection(24, "Unauthorized worker")
    sole_proxy = start_proxy(sole_upstream)
    sole_miner = connect_miner(sole_proxy, "rig")
    for _ in range(2):
        sole_miner.mine_share()

    scenarios = [(*start_scenario(fault), math.inf) for fault in faults]
    scenarios += [(*start_scenario(fault), 1) for fault in (ignore_share, reject_as_stale)]
    with concurrent.futures.ThreadPoolExecutor(len(scenarios)) as executor:
        list(executor.map(lambda scenario: check_failover(*scenario), scenarios))

    for preferred, backup, proxy, _ in healthy_scenarios:
        assert (len(preferred.streams), len(backup.streams), get_upstreams(proxy)[0]["problem"]) == (1, 0, "")
    wait_until(lambda: "Unauthorized worker" in get_upstreams(sole_proxy)[0]["problem"])
    del sole_upstream.make_share_response
    forward_share(sole_miner, sole_upstream)
    wait_until(lambda: not get_upstreams(sole_proxy)[0]["problem"])


def test_unanswered_share_does_not_stop_forwarding(start_upstream, start_proxy, connect_miner):
    upstream = start_upstream(nbits=EASY_NBITS)
    upstream.make_share_response = lambda share: ACCEPTED if upstream.shares else None
    proxy = start_proxy(upstream)
    miner = connect_miner(proxy, "rig")
    shares = [miner.find_share() for _ in range(6000)] + [miner.find_block()]
    for start in range(0, len(shares), 500):
        miner.wait_for_reply([miner.send_share(share) for share in shares[start:start + 500]][-1])
    wait_until(lambda: get_upstreams(proxy)[0]["accepted"] == 6000)
    assert {share.header for share in upstream.shares} == {share.header for share in shares}
    assert (get_upstreams(proxy)[0]["sent"], get_upstreams(proxy)[0]["dropped"]) == (6001, 0)


def test_block_reaches_the_backup_after_the_preferred_upstream_returns(start_upstream, assay, connect_miner):
    port, backup = reserve_port(), start_upstream(nbits=EASY_NBITS)
    proxy = assay.start_pool(coin="bitcoin",
                             upstream=[{"url": f"stratum+tcp://{HOST}:{port}", "user": "proxy"}, backup.settings])
    miner = connect_miner(proxy, "rig")
    block = miner.find_block()
    miner.wait_for_job(start_upstream(port=port).is_source_of)
    miner.submit(block)
    assert backup.wait_for_share(block).is_valid


@pytest.mark.parametrize("is_sent_before_disconnection", [False, True])
def test_block_is_sent_on_the_resumed_session(start_upstream, start_proxy, connect_miner, is_sent_before_disconnection):
    upstream = start_upstream(nbits=EASY_NBITS)
    proxy = start_proxy(upstream)
    miner = connect_miner(proxy, "rig")
    block = miner.find_block()
    with upstream.lock:
        if is_sent_before_disconnection:
            upstream.make_share_response = lambda share: ACCEPTED if len(upstream.subscriptions) > 1 else None
            miner.submit(block)
        upstream.close_connections()
        proxy.wait_for_log("no work from")
        miner.submit(block)
    proxy.wait_for_log("has accepted a block")
    assert upstream.wait_for_share(block).is_valid and upstream.subscriptions[1][1] == "session"


def test_unanswered_block_is_resent_and_its_first_response_is_logged(start_upstream, start_proxy, connect_miner):
    """The scenarios run concurrently, because each lasts for the resend interval."""
    def start_scenario(responses):
        upstream = start_upstream(nbits=EASY_NBITS)
        upstream.make_share_response = lambda share: responses[len(upstream.shares)]
        proxy = start_proxy(upstream)
        miner = connect_miner(proxy, "rig")
        upstream.lock.acquire()
        miner.submit(miner.find_block())
        return upstream, proxy

    scenarios = [start_scenario([None, ACCEPTED]), start_scenario([ACCEPTED, make_rejection(22, "Duplicate share")])]
    for upstream, proxy in scenarios:
        wait_until(lambda: get_upstreams(proxy)[0]["sent"] == 2, "the second request")
        upstream.lock.release()
    for upstream, proxy in scenarios:
        assert proxy.wait_for_log("has (accepted|refused) a block")[1] == "accepted"
        wait_until(lambda: len(upstream.shares) == 2)
        assert upstream.shares[0] == upstream.shares[1] and upstream.shares[0].is_valid


def test_shutdown_waits_for_the_response_to_a_block(start_upstream, start_proxy, connect_miner):
    upstream = start_upstream(nbits=EASY_NBITS)
    proxy = start_proxy(upstream)
    miner = connect_miner(proxy, "rig")
    block = miner.find_block()
    upstream.close_connections()
    miner.submit(block)
    proxy.stop()
    assert upstream.wait_for_share(block).is_valid


def test_block_is_forwarded_whatever_its_local_result(start_upstream, start_proxy, connect_miner):
    upstream = start_upstream(nbits=EASY_NBITS)
    miner = connect_miner(start_proxy(upstream), "rig")
    block = miner.find_block(ntime=miner.job.ntime + 5000)  # ckpool allows 7,000
    assert miner.submit(block) is not None
    assert upstream.wait_for_share(block).is_valid


@pytest.mark.parametrize("extranonce2_size", [3, 4, 6, 8, 12, 20])
def test_miners_get_different_work(start_upstream, start_proxy, connect_miner, extranonce2_size):
    upstream = start_upstream(extranonce2_size=extranonce2_size)
    proxy = start_proxy(upstream)
    for miner in [connect_miner(proxy, f"rig{index}") for index in range(2)]:
        forward_share(miner, upstream)
    assert len({share.header for share in upstream.shares}) == 2


def test_repeated_work_is_not_reissued_and_its_shares_use_the_latest_id(start_upstream, start_proxy, connect_miner):
    upstream = start_upstream()
    proxy = start_proxy(upstream)
    miner = connect_miner(proxy, "rig")
    first_job = miner.job
    for job_id in "first", "second", 3:
        upstream.send_job(id=job_id)
        upstream.wait_for_round_trip(proxy)
        forward_share(miner, upstream)
    assert miner.jobs == [first_job]
    upstream.send_job(False, id="other", coinb1=b"other")
    miner.wait_for_job(upstream.is_source_of)
    forward_share(miner, upstream, job=first_job)
    assert [share.job_id for share in upstream.shares] == ["first", "second", 3, 3]


@pytest.mark.parametrize("extranonce2_size", [4, 8])
def test_no_sequence_of_jobs_repeats_work(start_upstream, start_proxy, connect_miner, extranonce2_size):
    rng, upstream = random.Random(extranonce2_size), start_upstream(extranonce2_size=extranonce2_size)
    proxy = start_proxy(upstream, stratum=[make_listener({"start": 1e-9, "min": 1e-12})])
    miner = connect_miner(proxy, "rig")
    for step in range(60):
        with upstream.lock:
            upstream.set_difficulty(rng.choice([1e-11, 1e-10, 1e-9]))
            upstream.send_job(rng.random() < 0.5, id=str(step), coinb1=rng.choice([b"a", b"b"]),
                              ntime=upstream.job.ntime + rng.choice([0, 0, 1]))
        miner.send("mining.suggest_difficulty", rng.choice([1e-12, 1e-9]))
        wait_until(lambda: get_upstreams(proxy)[0]["difficulty"] == upstream.difficulty)
        read_pending_messages(miner)
    assert len({get_work(job) for job in miner.jobs}) == len(miner.jobs) > 20


def test_work_is_not_repeated_after_many_other_jobs(start_upstream, start_proxy, connect_miner):
    upstream = start_upstream()
    proxy = start_proxy(upstream)
    miner = connect_miner(proxy, "rig")
    first_job, first_coinb1 = miner.job, upstream.job.coinb1
    for index in range(200):
        upstream.send_job(id=str(index), coinb1=b"other%d" % index)
    miner.wait_for_job(upstream.is_source_of)
    upstream.send_job(id="again", coinb1=first_coinb1)
    assert miner.wait_for_job(upstream.is_source_of).ntime > first_job.ntime
    forward_share(miner, upstream)


def test_upstream_difficulty_overrides_the_listener_minimum(start_upstream, start_proxy, connect_miner):
    upstream = start_upstream(difficulty=2 ** -28)
    proxy = start_proxy(upstream, stratum=[make_listener({"min": 2 ** -22, "start": 2 ** -22})])
    miner = connect_miner(proxy, "rig", password="d=1")
    for difficulty in 2 ** -28, 2 ** -30:
        upstream.set_difficulty(difficulty)
        upstream.send_job()
        miner.wait_for_job(lambda job: job.difficulty == pytest.approx(difficulty, rel=1e-9, abs=0))
        forward_share(miner, upstream)
    wait_until(lambda: get_upstreams(proxy)[0]["accepted_work"] == pytest.approx(2 ** -28 + 2 ** -30))


@pytest.mark.parametrize("user_agent, difficulty", [("bitaxe/BM1370/v2.9", 0.5), ("NiceHash/1.0.0", 1024)])
def test_miner_that_cannot_reach_the_upstream_difficulty_is_refused(start_upstream, start_proxy, connect_miner,
                                                                    user_agent, difficulty):
    proxy = start_proxy(start_upstream(difficulty=difficulty))
    miner = connect_miner(proxy)
    miner.subscribe(user_agent)
    miner.send("mining.authorize", "rig", "x")
    miner.wait_for_close()
    proxy.wait_for_log(f"at {difficulty}, would not credit all of its work")
    assert miner.jobs == []


def test_difficulty_applies_at_once_if_the_upstream_enforces_it(start_upstream, start_proxy, connect_miner):
    upstream = start_upstream()
    proxy = start_proxy(upstream, stratum=[make_listener(1)])
    miner = connect_miner(proxy, "rig")
    upstream.set_difficulty(1e-8)
    upstream.make_share_response = lambda share: make_rejection(23, "low difficulty share")
    miner.mine_share()
    assert miner.wait_for_job(lambda job: job.difficulty == 1e-8)


@pytest.mark.parametrize("extranonce2_size", [3, 4, 7, 16])
def test_late_standby_disconnects_no_miner(assay, mock_node, start_upstream, connect_miner, extranonce2_size):
    port = reserve_port()
    pool = assay.start_pool(mock_node, upstream=[{"url": f"stratum+tcp://{HOST}:{port}", "user": "proxy"}])
    miner = connect_miner(pool, mock_node.create_address())
    start_upstream(port=port, extranonce2_size=extranonce2_size)
    wait_until(lambda: get_upstreams(pool)[0]["connected"])
    miner.wait_for_tip(mock_node.generate_blocks()[0])
    miner.mine_share()


def test_miners_stay_connected_when_the_backup_has_a_larger_extranonce2(start_upstream, start_proxy, connect_miner):
    preferred, backup = start_upstream(), start_upstream(extranonce2_size=12)
    miner = connect_miner(start_proxy(preferred, backup), "rig")
    preferred.close()
    miner.wait_for_job(backup.is_source_of)
    forward_share(miner, backup)


def test_share_responses_are_counted_in_every_form(start_upstream, start_proxy, connect_miner):
    accepted = [{"result": True}, {"result": "true"}, {"result": 1}, {"result": {"status": "OK"}},
                {"result": True, "method": "mining.submit"},
                *({"result": True, "error": error} for error in (False, "", 0, [], {}))]
    rejected = [{"result": False}, {"result": None, "error": None}, {"result": "false"}, {"result": 0},
                {"result": "Invalid JobID"}, {"result": False, "reject-reason": "Stale", "error": None},
                {"error": {"code": 23, "message": "low"}}, {"result": None, "error": True}, {"error": ["text"]},
                {"result": True, "error": [22, "Duplicate share"]}]
    upstream = start_upstream()
    upstream.make_share_response = lambda share: (accepted + rejected)[len(upstream.shares)]
    proxy = start_proxy(upstream)
    miner = connect_miner(proxy, "rig")
    for responses, expected_counts in (accepted, (len(accepted), 0)), (rejected, (len(accepted), len(rejected))):
        for _ in responses:
            miner.mine_share()
        wait_until(lambda: tuple(map(get_upstreams(proxy)[0].get, ["accepted", "rejected"])) == expected_counts)


def imitate_p2pool(upstream):
    """No extranonce1, a null result for a login, an error for mining.configure, and ids on its notifications."""
    upstream.extranonce1 = b""
    upstream.responses = {"mining.authorize": {"result": None, "error": None},
                          "mining.configure": {"result": None, "error": {"code": -32601, "message": "Not found"}}}
    upstream.encode_message = lambda message: json.dumps(message | {"id": message["id"] or 2}).encode() + b"\r\n"


def send_numbers_as_strings(upstream):
    upstream.responses = {"mining.subscribe": {"result": [None, upstream.extranonce1.hex(), "8"]}}
    upstream.encode_message = lambda message: json.dumps(message | {"id": str(message["id"])}).encode() + b"\n"


def omit_newlines_and_optional_responses(upstream):
    upstream.responses = {"mining.configure": None, "mining.extranonce.subscribe": None}
    upstream.encode_message = lambda message: json.dumps(message).encode()


def send_job_before_subscribe_response(upstream):
    handle_request, send_first_job = upstream.handle_request, upstream.send_first_job
    upstream.send_first_job = lambda: None

    def send_job_first(request):
        if request.get("method") == "mining.subscribe":
            send_first_job()
        handle_request(request)
    upstream.handle_request = send_job_first


def send_target_after_job(upstream):
    def send_first_job():
        upstream.send_job()
        upstream.send_notification("mining.set_target", "f" * 64)
    upstream.send_first_job = send_first_job


@pytest.mark.parametrize("configure_upstream", [
    imitate_p2pool, send_numbers_as_strings, omit_newlines_and_optional_responses, send_job_before_subscribe_response,
    send_target_after_job])
def test_proxy_works_with_nonconforming_upstream(start_upstream, start_proxy, connect_miner, configure_upstream):
    upstream = start_upstream()
    configure_upstream(upstream)
    proxy = start_proxy(upstream)
    miner = connect_miner(proxy, "rig")
    wait_until(lambda: get_upstreams(proxy)[0]["difficulty"] < 1e-9)
    read_pending_messages(miner)
    forward_share(miner, upstream)
    wait_until(lambda: get_upstreams(proxy)[0]["accepted"] == 1)
    assert len(upstream.streams) == 1
