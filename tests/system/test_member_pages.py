"""The members' listener, the history of blocks and payments, and both listeners behind a reverse proxy."""

import concurrent.futures
import json
import re

from harness.mock_node import EASY_NBITS
from harness.mock_server import HttpResponse
from harness.process import HOST, wait_until
from harness.web import MEMBER_SETTINGS, encode_basic_auth, get_member_url, send_request, start_nginx

PUBLIC_RESOURCES = "status", "address", "workers", "blocks", "chains", "history", "adjustments"


def fetch_member_api(pool, resource_name, address, query=""):
    response = send_request(get_member_url(pool), f"/api/v1/{resource_name}?address={address}&{query}")
    assert response.status == 200, response.text
    return json.loads(response.text)


def test_member_sees_own_payments_and_no_other_address(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node, payout={"mode": "pplns", "window": 1000}, **MEMBER_SETTINGS)
    url, address, other_address = get_member_url(pool), node.create_address(), node.create_address()
    miner, other_miner = connect_miner(pool, f"{address}.rig"), connect_miner(pool, f"{other_address}.secret-rig")
    miner.mine_share()
    block_ids = [other_miner.mine_block().block_id for _ in range(4)]
    pool.wait_for_block(block_ids[-1])
    node.reorganize_chain()
    pool.wait_for_block(block_ids[-1], "orphaned")
    pool.wait_for_work(height=node.height + 1)

    blocks = fetch_member_api(pool, "blocks", address)
    assert [block["hash"] for block in blocks[:3]] == block_ids[:0:-1]
    assert [block["paid"] == block["amount"] > 0 for block in blocks[:3]] == [False, True, True]
    page = send_request(url, f"/api/v1/blocks?address={address}&offset=1&limit=1")
    assert json.loads(page.text) == blocks[1:2] and page.headers["X-Total-Count"] == str(len(blocks))
    [chain] = fetch_member_api(pool, "chains", address)
    [payment] = pool.fetch_api(f"window?address={address}")["payments"]
    assert (chain["immature"], chain["mature"]) == (sum(block["paid"] for block in blocks), 0)
    assert (chain["member"]["next_payment"], chain["member"]["balance"]) == (payment["amount"], payment["owed"])
    assert abs(chain["member"]["window_share"] - 1 / 5) < 1e-6
    status = pool.get_status()
    total_effort = sum(block["effort"] for block in pool.fetch_api("blocks")) + chain["effort"]
    assert abs(total_effort * status["work"]["difficulty"] / status["shares"]["work"] - 1) < 1e-6

    for query in "", f"block={block_ids[2]}":
        audit_file = send_request(url, f"/api/v1/audit?address={address}&{query}").text
        assay.run("audit", "-", input=audit_file)
        assert address in audit_file and "secret-rig" not in audit_file and HOST not in audit_file
    assert send_request(url, f"/api/v1/audit?address={address}&block={'0' * 64}").status == 404

    connect_miner(pool).authorize(f"{address}.from-{HOST}", "x")
    node.inject_fault(HttpResponse(503))
    wait_until(lambda: fetch_member_api(pool, "status", address)["health"]["topic"] == "nodes")
    documents = json.dumps([fetch_member_api(pool, name, address) for name in PUBLIC_RESOURCES])
    assert f"{address}.rig" in documents
    assert not re.search("|".join([other_address, pool.address, "secret-rig", r"127\.0", "://"]), documents)


def test_member_listener_serves_only_valid_addresses(assay, mock_node):
    address, excluded_address = mock_node.create_address(), mock_node.create_address()
    pool = assay.start_pool(mock_node, access={"addresses": [address]}, **MEMBER_SETTINGS)
    url = get_member_url(pool)
    pool.wait_for_work()
    results = [fetch_member_api(pool, "address", text) for text in (address, excluded_address, "notanaddress")]
    assert [(result["status"], result["active"]) for result in results] == \
        [("valid", False), ("not_allowed", False), ("invalid", False)]
    [chain] = fetch_member_api(pool, "chains", address)
    assert chain["member"]["pays_finder"] and chain["member"]["next_payment"] == pool.get_status()["work"]["reward"]

    expected_statuses = {
        "/": 200, f"/{address}": 200, f"/{address}/": 301, "/main.js": 200, "/notanaddress": 404, "/metrics": 404,
        "/healthz": 404, "/index.html": 404, "/api/v1/workers": 400, "/api/v1/workers?address=rig": 404,
        **{f"/api/v1/{name}?address={address}": 404 for name in ("window", "coinbase", "omitted")}}
    assert {path: send_request(url, path).status for path in expected_statuses} == expected_statuses


def test_audit_of_an_unreadable_ledger_is_not_reported_as_absent(assay, mock_node, system_faults):
    pool = assay.create_pool(mock_node).start(env=system_faults.env)
    assert send_request(pool.url, "/api/v1/audit").status == 404
    rule = system_faults.fail_calls("read", pool.data_directory / "ledger.db*")
    assert send_request(pool.url, "/api/v1/audit").status == 503
    rule.remove()


def test_each_client_behind_nginx_has_its_own_rate_limit(assay, mock_node, processes):
    password = encode_basic_auth("a-long-password")
    pool = assay.start_pool(mock_node, http={"listen": f"{HOST}:0", "password": "a-long-password", "proxies": [HOST]},
                            **MEMBER_SETTINGS)
    url = start_nginx(processes, pool=pool.url, members=get_member_url(pool))

    def get_status_code(base_url, path, source, **headers):
        return send_request(base_url, path, source=source, **headers).status

    def is_locked_out(base_url, path, source):
        forged_header = {"X-Forwarded-For": "127.0.0.3"}
        return get_status_code(base_url, path, source, Authorization="Bearer wrong", **forged_header) == 429
    assert any(is_locked_out(url, "/pool/", "127.0.0.2") for _ in range(100))
    assert any(is_locked_out(pool.url, "/", "127.0.0.4") for _ in range(100))
    assert get_status_code(url, "/pool/metrics", "127.0.0.3", Authorization=password) == 200

    member_url = get_member_url(pool)
    assert any(get_status_code(member_url, "/icon.svg", HOST, **{"X-Forwarded-For": "127.0.0.2"}) == 429
               for _ in range(5000))
    assert get_status_code(url, "/members/icon.svg", "127.0.0.3") == 200

    with concurrent.futures.ThreadPoolExecutor(8) as executor:
        status_codes = executor.map(lambda index: get_status_code(url, "/pool/api/v1/blocks", f"127.0.1.{index}",
                                                                  Authorization=password), range(1, 25))
        assert set(status_codes) == {200}
