"""The HTTP API, the Prometheus metrics and their access control."""

import json
import socket
import subprocess
import urllib.parse

import pytest

from harness.mock_server import HttpResponse
from harness.process import HOST, wait_until
from harness.web import encode_basic_auth, send_request


def get_http_port(pool):
    return urllib.parse.urlsplit(pool.url).port


def authorize_workers(pool, connect_miner, count):
    for first_index in range(0, count, 10):
        miner = connect_miner(pool, f"rig{first_index}")
        request_ids = [miner.send("mining.authorize", f"rig{first_index + offset}", "x") for offset in range(1, 10)]
        for request_id in request_ids:
            assert miner.wait_for_reply(request_id)["result"] is True


def test_api_reports_proven_coinbase_and_block_payment(assay, litecoind, connect_miner):
    pool = assay.start_pool(litecoind, payout={"fee_percent": 2})
    address = litecoind.create_address()
    miner = connect_miner(pool, f"{address}.rig")
    wait_until(lambda: pool.get_status()["proof"]["state"] == "proven")
    outputs = pool.fetch_api(f"coinbase?address={address}")
    assert [(output["amount"], bytes.fromhex(output["script"])) for output in outputs] == miner.get_coinbase().outputs
    assert [(output["role"], output["address"]) for output in outputs[:2]] == \
        [("finder", address), ("fee", pool.address)]

    share = miner.mine_block()
    assert pool.wait_for_block(share.block_id)["height"] == litecoind.height
    assert miner.submit(share) is not None
    assert [block["paid"] for block in pool.fetch_api(f"blocks?address={address}")] == [4_900_000_000]
    assert pool.fetch_api(f"blocks?address={litecoind.create_address()}") == []
    status, (worker,) = pool.get_status(), pool.fetch_api("workers")
    assert (status["shares"]["accepted"], status["shares"]["rejected"], status["blocks"]["accepted"]) == (1, 1, 1)
    assert (worker["name"], worker["accepted"], worker["rejected"]) == (miner.user, 1, 1) and worker["refusal"]


def test_api_reports_pplns_coinbase_for_disconnected_member(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node, payout={"mode": "pplns"})
    miner = connect_miner(pool, mock_node.create_address())
    miner.mine_share()
    pool.stop()
    pool.start()
    assert wait_until(lambda: pool.fetch_api(f"coinbase?address={miner.user}"))[0]["address"] == miner.user


def test_hashrate_history_survives_sigkill(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, "rig")
    miner.mine_share()
    pool.kill()
    pool.start()
    for span, seconds in (("hour", 3600), ("day", 86400), ("month", 30 * 86400)):
        history = pool.fetch_api(f"history?span={span}&address={pool.address}")
        assert len(history["hashrates"]) * history["period"] == seconds and sum(history["hashrates"][-2:]) > 0
    assert not any(pool.fetch_api("history?address=nobody")["hashrates"])


@pytest.mark.threads
def test_workers_api_supports_search_sort_and_pagination(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    authorize_workers(pool, connect_miner, 300)
    assert [worker["name"] for worker in pool.fetch_api("workers")] == [f"rig{index}" for index in range(300)]
    page = send_request(pool.url, "/api/v1/workers?search=RIG29&offset=1&limit=2")
    assert [worker["name"] for worker in json.loads(page.text)] == ["rig290", "rig291"]
    assert page.headers["X-Total-Count"] == "11"
    miner = connect_miner(pool, "rig77")
    miner.mine_share()
    assert pool.fetch_api("workers?sort=last_share&limit=1")[0]["name"] == "rig77"


def test_metrics_pass_promtool_and_series_count_is_constant(assay, mock_node, connect_miner):
    pool = assay.start_pool(mock_node)
    miner = connect_miner(pool, 'odd"name')
    initial_metrics = pool.fetch_text("/metrics")
    miner.mine_share()
    authorize_workers(pool, connect_miner, 20)
    metrics = pool.fetch_text("/metrics")
    assert 'assay_shares_total{verdict="accepted"} 1\n' in metrics
    assert metrics.count("\n") == initial_metrics.count("\n")
    promtool = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True, text=True)
    assert (promtool.returncode, promtool.stdout + promtool.stderr) == (0, "")


def test_healthz_reflects_node_availability(assay, mock_node):
    pool = assay.start_pool(mock_node, limits={"no_work_seconds": 1})
    wait_until(lambda: send_request(pool.url, "/healthz").status == 200)
    mock_node.inject_fault(HttpResponse(503))
    wait_until(lambda: send_request(pool.url, "/healthz").status == 503)
    assert pool.get_status()["problem"] and "assay_healthy 0\n" in pool.fetch_text("/metrics")
    mock_node.clear_faults()
    wait_until(lambda: send_request(pool.url, "/healthz").status == 200)


def test_invalid_host_method_path_and_query_are_rejected(assay, mock_node):
    pool = assay.start_pool(mock_node, http={"listen": f"{HOST}:0", "hosts": ["pool.example"]})
    pool.wait_for_work()
    for host in ("localhost", "LOCALHOST:1", "[::1]:8080", "192.0.2.1", "Pool.Example:443"):
        assert send_request(pool.url, "/", Host=host).status == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""):
        assert send_request(pool.url, "/api/v1/status", Host=host).status == 403
    for method in ("POST", "PUT", "DELETE"):
        assert send_request(pool.url, "/api/v1/status", method).status == 405
    for path in ("/nothing", "/api/v1/nothing", "/../../../conf/coins/bitcoin.json", "/%2e%2e/http.c"):
        assert send_request(pool.url, path).status == 404
    for query in ("limit=-1", "limit=", "offset=1e99", "sort=colour", "span=year", "address=" + "a" * 200, "limit",
                  "state=broken", "order=up", "block=00"):
        assert send_request(pool.url, f"/api/v1/workers?{query}").status == 400
    for path in ("//metrics", "///healthz", "//api/v1/workers?limit=1", "//"):
        assert send_request(pool.url, path).status == 200
    assert send_request(pool.url, "/api/v1/status", "HEAD")[::2] == (200, "")
    assert "default-src 'self'" in send_request(pool.url, "/").headers["Content-Security-Policy"]


def test_password_protects_every_path_and_failures_are_rate_limited(assay, mock_node):
    node = mock_node.settings | {"password": "node-secret"}
    pool = assay.create_pool(mock_node, http={"listen": f"{HOST}:0", "password": "sésame: ouvre-toi"},
                             access={"password": "miner-secret"})
    pool.settings["nodes"] = [node]
    pool.start()
    for path in ("/", "/main.js", "/healthz", "/metrics", "/api/v1/status"):
        assert send_request(pool.url, path).status == 401
        response = send_request(pool.url, path, Authorization=encode_basic_auth("sésame: ouvre-toi"))
        assert response.status != 401 and "secret" not in response.text and "ouvre" not in response.text

    pool.settings["http"]["password"] = "another password"
    pool.reload()
    wait_until(lambda: send_request(pool.url, "/", Authorization=encode_basic_auth("sésame: ouvre-toi")).status != 200)
    assert send_request(pool.url, "/", Authorization="Bearer another password").status == 200
    wrong_credentials = ["Basic", "Basic !", "Bearer ", "Digest x",
                         encode_basic_auth(""), encode_basic_auth("another passwor")] * 4
    assert {send_request(pool.url, "/", Authorization=text).status for text in wrong_credentials} == {401, 429}


@pytest.mark.threads
def test_stalled_and_disconnected_clients_block_no_other_client(assay, mock_node, connect_miner, cleanup):
    pool = assay.create_pool(mock_node).start(prefix=["prlimit", "--nofile=200"])
    authorize_workers(pool, connect_miner, 300)
    request_bytes = b"GET /api/v1/workers HTTP/1.1\r\nHost: localhost\r\n\r\n"
    for index in range(300):
        client = cleanup.enter_context(socket.create_connection((HOST, get_http_port(pool))))
        client.sendall([b"", request_bytes[:20], request_bytes * 20, request_bytes][index % 4])
        if index % 4 == 3:
            client.close()
    miner = connect_miner(pool, "late")
    miner.mine_share()
    wait_until(lambda: send_request(pool.url, "/api/v1/workers").status == 200)
