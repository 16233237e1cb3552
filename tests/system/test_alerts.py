"""Webhook alerts, sent to a receiver on loopback."""

import base64
import json
import re
import ssl
import time

import pytest

from harness.assay import make_listener
from harness.certificates import make_certificate
from harness.mock_node import EASY_NBITS
from harness.mock_server import RpcResult
from harness.process import HOST, reserve_port, wait_until
from harness.webhook import Response, WebhookReceiver

RETRY_AFTER_SECONDS = 2


@pytest.fixture
def receiver(cleanup):
    return WebhookReceiver().start(cleanup)


def test_each_format_has_its_payload_and_escapes_worker_name(assay, start_mock_node, connect_miner, receiver):
    formats = ["json", "ntfy", "discord", "slack", "telegram"]
    alerts = [{"url": f"{receiver.url}/{name}", "format": name} for name in formats]
    alerts[1]["token"], alerts[4]["chat_id"] = "secret", "-100"
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), alerts=alerts)
    block = connect_miner(pool, "rig_1 @everyone \" <!here> *a* _b_ `c` [d](http://e) ~f~ ||g|| :h: &i; 🙂").mine_block()
    wait_until(lambda: len(receiver.posts) == len(formats))

    posts = {post.path[1:]: post for post in receiver.posts}
    text = posts["ntfy"].text
    assert block.block_id in text and '"rig_1 ＠everyone' in text and text.count('"') == 2
    assert not re.search(r"[@<>*`\[\]~|&]|_b|://|:h", text)
    assert posts["ntfy"].headers["Authorization"] == "Bearer secret"
    generic, discord, slack, telegram = (json.loads(posts[name].text) for name in formats if name != "ntfy")
    assert (generic["event"], generic["subject"], generic["text"]) == ("block_found", block.block_id, text)
    assert (discord["content"], discord["allowed_mentions"]) == (text, {"parse": []})
    assert slack["blocks"][0]["text"] == {"type": "plain_text", "text": text, "emoji": False}
    assert telegram == {"chat_id": "-100", "text": text,
                        "entities": [{"type": "code", "offset": 0, "length": len(text.encode("utf-16-le")) // 2}]}


def test_retired_device_and_rejected_block_send_alerts(assay, start_mock_node, connect_miner, receiver, faulty_devices):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.create_pool(node, validator={"device": "opencl:0"},
                             alerts=[{"url": receiver.url}]).start(env=faulty_devices.env)
    pool.wait_for_device_state("ready")
    faulty_devices.inject_fault("fail")
    node.inject_fault(RpcResult("bad-cb-amount"), "submitblock")
    miner = connect_miner(pool, "rig")
    assert miner.submit(miner.find_block()) is None
    assert receiver.wait_for_event("device_retired")[0]["subject"] == "opencl:0"
    assert "bad-cb-amount" in receiver.wait_for_event("block_rejected")[0]["text"]


def test_block_node_and_proposal_state_changes_send_alerts(assay, start_mock_node, connect_miner, receiver):
    node = start_mock_node(nbits=EASY_NBITS)
    miner = connect_miner(assay.start_pool(node, alerts=[{"url": receiver.url}]), "rig")
    orphan = miner.mine_block()
    miner.wait_for_tip(node.reorganize_chain()[-1])
    assert receiver.wait_for_event("block_orphaned")[0]["subject"] == orphan.block_id
    matured = miner.mine_block()
    node.generate_blocks(101)
    assert receiver.wait_for_event("block_matured")[0]["subject"] == matured.block_id
    node.stop()
    assert node.url in receiver.wait_for_event("node_lost")[0]["text"]
    node.start()
    receiver.wait_for_event("node_back")
    node.inject_fault(RpcResult("bad-cb-amount"), "proposal")
    node.generate_blocks()
    assert "bad-cb-amount" in receiver.wait_for_event("proposal_failed")[0]["text"]


def test_failed_alert_is_retried_and_url_is_not_logged(assay, start_mock_node, connect_miner, receiver):
    receiver.responses = [Response(429, {"Retry-After": RETRY_AFTER_SECONDS}, "no /secret here")]
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), alerts=[{"url": f"{receiver.url}/secret?key=secret"}])
    miner, start_time = connect_miner(pool, "rig"), time.monotonic()
    miner.mine_block()
    assert len(receiver.wait_for_event("block_found")) == 1
    assert time.monotonic() - start_time > RETRY_AFTER_SECONDS - 0.1
    assert pool.wait_for_log(r"alert.* 429\b.* no /\*+ here") and "secret" not in pool.log


@pytest.mark.parametrize("offset_days", [30, -30])
def test_clock_jump_drops_no_waiting_alert(assay, start_mock_node, connect_miner, receiver, system_faults,
                                           offset_days):
    receiver.default_response = Response(503)
    pool = assay.create_pool(start_mock_node(nbits=EASY_NBITS), alerts=[{"url": receiver.url}])
    pool.start(env=system_faults.env)
    block = connect_miner(pool, "rig").mine_block()
    pool.wait_for_log(r"alert.* 503\b")
    system_faults.shift_clock(offset_days * 86400)
    pool.wait_for_log(r"alert.* 503\b", pool.log.count("status 503") + 1)
    receiver.default_response = Response(204)
    assert [alert["subject"] for alert in receiver.wait_for_event("block_found")] == [block.block_id]


def test_undelivered_alert_is_sent_after_url_is_corrected(assay, start_mock_node, connect_miner, receiver):
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), alerts=[{"url": f"http://{HOST}:{reserve_port()}"}])
    connect_miner(pool, "rig").mine_block()
    pool.wait_for_log("warning: .*alert")
    pool.settings["alerts"] = [{"url": receiver.url}]
    pool.reload()
    assert len(receiver.wait_for_event("block_found")) == 1


def test_burst_of_events_is_rate_limited(assay, start_mock_node, connect_miner, receiver):
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), alerts=[{"url": receiver.url}], quiet_seconds=1)
    miners = [connect_miner(pool, f"rig{index}") for index in range(8)]
    assert all(miner.submit(miner.find_share()) is None for miner in miners)
    assert receiver.wait_for_event("worker_quiet")[0]["subject"].startswith("rig")
    for _ in range(80):
        miners[0].mine_block()
    pool.wait_for_log("too many alerts are waiting")
    assert [event["event"] for event in receiver.get_events()].count("worker_quiet") == 1
    assert len(receiver.posts) < 16


@pytest.mark.parametrize("trusted", [True, False])
def test_alert_is_sent_only_if_certificate_is_trusted(assay, start_mock_node, connect_miner, tmp_path, cleanup,
                                                      trusted):
    certificate, key = make_certificate(tmp_path / "receiver", f"IP:{HOST}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    receiver = cleanup.enter_context(WebhookReceiver())
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    pool = assay.create_pool(start_mock_node(nbits=EASY_NBITS), alerts=[{"url": receiver.url.replace("http", "https")}])
    connect_miner(pool.start(env={"SSL_CERT_FILE": certificate} if trusted else {}), "rig").mine_block()
    receiver.handle_request()
    if not trusted:
        pool.wait_for_log("warning: .*alert.*certificate")
    assert len(receiver.posts) == trusted


def test_alerts_survive_a_crash_and_name_each_missing_worker(assay, start_mock_node, connect_miner, receiver):
    receiver.default_response = Response(503)
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), alerts=[
        {"url": f"{receiver.url}/secret-path", "token": "secret-token",
         "events": ["block_found", "worker_quiet", "worker_recovered"]}])
    connect_miner(pool, "rig1").mine_share()
    pool.stop()
    block_id = connect_miner(pool.start(), "rig2").mine_block().block_id
    state_path = pool.data_directory / "alerts.json"
    wait_until(lambda: state_path.exists() and block_id in state_path.read_text())
    pool.kill()
    assert "secret" not in state_path.read_text()
    receiver.default_response, pool.settings["quiet_seconds"] = Response(204), 1
    pool.start()
    assert [alert["subject"] for alert in receiver.wait_for_event("block_found")] == [block_id]
    [quiet] = receiver.wait_for_event("worker_quiet")
    assert sorted(quiet["subjects"]) == sorted(re.findall(r'"(\w+)"', quiet["text"])) == ["rig1", "rig2"]
    connect_miner(pool, "rig1").mine_share()
    assert receiver.wait_for_event("worker_recovered")[0]["subject"] == "rig1"


@pytest.mark.parametrize("order", ["b", "ba"])
def test_queue_follows_its_url_through_a_reload(assay, start_mock_node, connect_miner, cleanup, order):
    receivers = {name: WebhookReceiver().start(cleanup) for name in "ab"}
    receivers["b"].default_response = Response(503)
    alerts = {name: {"url": receiver.url, "events": "block_found"} for name, receiver in receivers.items()}
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), alerts=list(alerts.values()))
    block_id = connect_miner(pool, "rig").mine_block().block_id
    wait_until(lambda: receivers["a"].posts and receivers["b"].refused_posts)
    pool.settings["alerts"] = [alerts[name] for name in order]
    pool.write_settings()
    pool.run("reload")
    receivers["b"].default_response = Response(204)
    receivers["b"].wait_for_event("block_found")
    pool.stop()
    for receiver in receivers.values():
        assert [alert["subject"] for alert in receiver.get_events()] == [block_id]


def test_each_service_response_is_followed(assay, start_mock_node, connect_miner, cleanup):
    moved, limited, exhausted, verbose = receivers = [WebhookReceiver().start(cleanup) for _ in range(4)]
    moved.responses = [Response(400, body='{"ok": false, "parameters": {"migrate_to_chat_id": -1001234567890123}}')]
    limited.responses = [Response(429, body='{"ok": false, "parameters": {"retry_after": 2}}')]
    exhausted.responses = [Response(204, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset-After": 2.5})]
    verbose.default_response = Response(200, body="x" * 70_000)
    formats = [{"format": "telegram", "chat_id": "-1"}] * 2 + [{"format": "discord"}, {}]
    alerts = [{"url": receiver.url, "events": "block_found", **keys} for receiver, keys in zip(receivers, formats)]
    alerts[3]["url"] = verbose.url.replace("//", "//user:p%40ss@")
    pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS), alerts=alerts)
    miner = connect_miner(pool, "rig")
    for _ in range(2):
        miner.mine_block()
    wait_until(lambda: all(len(receiver.posts) >= 2 for receiver in receivers))
    assert [message["chat_id"] for message in moved.get_events()] == ["-1001234567890123"] * 2
    assert re.search("chat_id.* -1001234567890123", pool.log)
    assert limited.posts[0].time - limited.refused_posts[0].time > 1.9
    assert exhausted.posts[1].time - exhausted.posts[0].time > 2.4
    assert [post.headers["Authorization"] for post in verbose.posts] == \
        ["Basic " + base64.b64encode(b"user:p@ss").decode()] * 2


def test_daily_limit_keeps_its_last_posts_for_blocks(assay, start_mock_node, connect_miner, receiver):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, alerts=[
        {"url": receiver.url, "daily_limit": 5, "events": ["block_found", "proposal_failed"]}])
    miner = connect_miner(pool, "rig")
    for _ in range(4):
        miner.mine_block()
    wait_until(lambda: len(receiver.posts) == 4)
    wait_until(lambda: "block_found" not in (pool.data_directory / "alerts.json").read_text())
    pool.stop()
    pool.start().wait_for_work()
    node.inject_fault(RpcResult("bad-cb-amount"), "proposal")
    node.generate_blocks()
    pool.wait_for_log("a proposal_failed alert waits for the daily_limit")
    node.clear_faults()
    node.generate_blocks()
    pool.wait_for_work(height=node.height + 1)
    miner = connect_miner(pool, "rig")
    miner.wait_for_tip(node.tip)
    miner.mine_block()
    wait_until(lambda: len(receiver.posts) == 5)
    miner.mine_block()
    pool.wait_for_log("a block_found alert waits for the daily_limit")
    assert [alert["event"] for alert in receiver.get_events()] == ["block_found"] * 5


def test_best_share_certificate_and_summary_send_alerts(assay, mock_node, connect_miner, receiver, system_faults,
                                                        tmp_path):
    certificate, key = make_certificate(tmp_path / "pool")
    pool = assay.create_pool(mock_node, alerts=[{"url": receiver.url}], stratum=[
        make_listener(), make_listener(tls_certificate=str(certificate), tls_key=str(key))])
    miner = connect_miner(pool.start(env=system_faults.env), "rig")
    first = miner.find_candidate(lambda share: share.hash_value > 1 << 255)
    assert miner.submit(first) is None
    assert "expires in" in receiver.wait_for_event("certificate_expiring")[0]["text"]
    pool.stop()
    miner = connect_miner(pool.start(env=system_faults.env), "rig")
    assert miner.submit(miner.find_candidate(lambda share: share.hash_value < 1 << 250)) is None
    assert receiver.wait_for_event("best_share")[0]["subject"] == "rig"
    assert len(receiver.wait_for_event("certificate_expiring")) == 1
    system_faults.shift_clock(86400)
    assert re.search(r"[12] shares accepted and 0 rejected", receiver.wait_for_event("daily_summary")[-1]["text"])


def test_command_sends_a_test_alert_without_a_pool(assay, mock_node, receiver):
    receiver.responses = [Response(204), Response(404, body='{"message": "Unknown Webhook"}')]
    pool = assay.create_pool(mock_node, alerts=[{"url": f"{receiver.url}/{name}"} for name in ("a", "secret")])
    output = pool.run("alerts", "test", "--json", expected_status=1).stdout
    assert [json.loads(line)["ok"] for line in output.splitlines()] == [True, False]
    assert "Unknown Webhook" in output and "secret" not in output
    assert [alert["event"] for alert in receiver.get_events()] == ["test"]
    pool.run("alerts", "test")
