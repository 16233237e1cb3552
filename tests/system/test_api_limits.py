"""The API's memory and work are bounded, whatever the pool's size and whatever clients do."""

import contextlib
import json
import os
import pathlib
import socket
import sqlite3
import struct
import urllib.error
import urllib.parse

import pytest

from harness.loop_load import limit_memory_growth, log_in_workers, start_api_request
from harness.process import TIMEOUT_SECONDS, wait_until

TCP_LISTEN = "0A"


def read_json_until_close(client):
    with client, client.makefile("rb") as reader:
        return json.loads(reader.read().partition(b"\r\n\r\n")[2])


def request_and_disconnect(pool, resource_names, count):
    """Half of the connections end with a reset."""
    for index in range(count):
        with start_api_request(pool, resource_names[index // 2 % len(resource_names)]) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", index % 2, 0))


def count_http_connections(pool):
    """Count the pool's accepted HTTP sockets, and any that were reset, which the kernel's tables do not list."""
    ports = {f"socket:[{row.split()[6]}]": None for row in pathlib.Path("/proc/net/unix").read_text().splitlines()}
    for row in map(str.split, pathlib.Path("/proc/net/tcp").read_text().splitlines()[1:]):
        ports[f"socket:[{row[9]}]"] = None if row[3] == TCP_LISTEN else int(row[1].partition(":")[2], 16)
    http_port, connection_count = urllib.parse.urlsplit(pool.url).port, 0
    for path in pathlib.Path(f"/proc/{pool.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            target = os.readlink(path)
            connection_count += target.startswith("socket:") and ports.get(target, http_port) == http_port
    return connection_count


def try_fetch_api(pool, resource_name):
    """Return a list that holds the document, or None if the request is refused or its connection evicted."""
    with contextlib.suppress(urllib.error.URLError, ConnectionError):
        return [pool.fetch_api(resource_name)]


def test_unread_worker_lists_fit_in_memory_cap(assay, mock_node, cleanup):
    """Buffering these 31 responses would take 190 MB. `make bench ONLY=stalls` repeats this with 100,000 workers."""
    names = [f"rig{index}" for index in range(20_000)]
    sanitizer_options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=8"
    pool = assay.create_pool(mock_node).start(env={"ASAN_OPTIONS": sanitizer_options})
    log_in_workers(pool, cleanup, names)
    with limit_memory_growth(pool, 64 << 20):
        for client in [cleanup.enter_context(start_api_request(pool, "workers")) for _ in range(31)]:
            assert client.recv(12) == b"HTTP/1.1 200"
        assert [worker["name"] for worker in pool.fetch_api("workers")] == names
    pool.stop()  # with responses in progress


def test_http_1_0_client_gets_long_list_and_half_closed_client_short_one(assay, mock_node, cleanup):
    pool = assay.start_pool(mock_node)
    log_in_workers(pool, cleanup, [f"rig{index}" for index in range(500)])
    client = start_api_request(pool, "workers", "1.0", "Connection: keep-alive\r\n")
    assert len(read_json_until_close(client)) == 500
    client = start_api_request(pool, "workers?limit=3", "1.0")
    client.shutdown(socket.SHUT_WR)
    assert len(read_json_until_close(client)) == 3


def test_worker_evicted_during_response_is_omitted_and_no_other(assay, mock_node, cleanup):
    kept_names, evicted_names = ([f"{prefix}{index}" for index in range(3000)] for prefix in ("kept", "old"))
    pool = assay.start_pool(mock_node, limits={"workers": 6000})
    with contextlib.ExitStack() as old_connections:
        log_in_workers(pool, old_connections, evicted_names)
        log_in_workers(pool, cleanup, kept_names)
    wait_until(lambda: pool.get_status()["stratum"]["connections"] == 12)
    client = start_api_request(pool, "workers", "1.0")
    client.recv(1, socket.MSG_PEEK)
    log_in_workers(pool, cleanup, [f"new{index}" for index in range(3000)])
    assert [worker["name"] for worker in read_json_until_close(client)] == kept_names


@pytest.mark.threads
def test_disconnected_clients_leave_no_request_pending(assay, mock_node, cleanup):
    pool = assay.create_pool(mock_node).start(env={"MALLOC_PERTURB_": "165"})
    log_in_workers(pool, cleanup, [f"rig{index}" for index in range(1000)])
    resource_names = ["blocks", "history", "workers", "status", f"window?address={mock_node.create_address()}"]
    request_and_disconnect(pool, resource_names, 400)
    assert wait_until(lambda: try_fetch_api(pool, "blocks")) == [[]]
    wait_until(lambda: count_http_connections(pool) == 0)
    request_and_disconnect(pool, resource_names, 30)
    pool.stop()


def test_requests_behind_blocked_query_are_dropped_when_clients_disconnect(assay, mock_node, system_faults, cleanup):
    pool = assay.create_pool(mock_node).start(env=system_faults.env)
    pool.wait_for_work()
    rule = system_faults.block_calls("read", "*/ledger.db*")
    blocked_client = start_api_request(pool, "history", "1.0")
    rule.wait_for_hit()
    request_and_disconnect(pool, ["blocks"], 20)
    assert pool.fetch_api("workers") == []
    wait_until(lambda: count_http_connections(pool) == 1)
    rule.remove()
    assert not any(read_json_until_close(blocked_client)["hashrates"])


def test_failed_query_is_503_and_other_resources_still_work(assay, mock_node, cleanup):
    pool = assay.start_pool(mock_node)
    database = sqlite3.connect(pool.data_directory / "ledger.db", timeout=TIMEOUT_SECONDS, isolation_level=None)
    cleanup.callback(database.close)
    for table, resource_name in (("block", "blocks"), ("history", "history")):
        expected = pool.fetch_api(resource_name)
        database.execute(f"ALTER TABLE {table} RENAME TO renamed")
        with pytest.raises(urllib.error.HTTPError, match="503"):
            pool.fetch_api(resource_name)
        assert pool.get_status()["version"]
        database.execute(f"ALTER TABLE renamed RENAME TO {table}")
        assert len(pool.fetch_api(resource_name)) == len(expected)
