"""The HTTP client behind RPC calls and alerts, against servers that send unusual responses."""

import contextlib
import email.utils
import http.server
import io
import threading
import time

import pytest

from harness.mock_node import EASY_NBITS
from harness.mock_server import RpcHandler
from harness.process import HOST, wait_until

EARLY_HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
RETRY_AFTER_SECONDS = 3


class ScriptedHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((time.time(), self.rfile.read(int(self.headers["Content-Length"]))))
        parts = self.server.make_first_response() if len(self.server.requests) == 1 else [b"HTTP/1.1 204 OK\r\n\r\n"]
        with contextlib.suppress(ConnectionError):
            for part in parts:
                self.wfile.write(part)
                time.sleep(0.1)  # so that each part is read separately


@pytest.fixture
def post_two_alerts(assay, start_mock_node, connect_miner):
    """A function that finds two blocks, and returns the (time, body) of each webhook request, and the pool's log."""
    def post(make_first_response):
        server.requests, server.make_first_response = [], make_first_response
        pool = assay.start_pool(start_mock_node(nbits=EASY_NBITS),
                                alerts=[{"url": f"http://{HOST}:{server.server_port}"}])
        miner = connect_miner(pool, "rig")
        for _ in range(2):
            block_id = miner.mine_block().block_id
            wait_until(lambda: any(block_id.encode() in body for _, body in server.requests), "the block's alert")
            miner.wait_for_tip(block_id)
        return server.requests, pool.log

    with http.server.HTTPServer((HOST, 0), ScriptedHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield post
        server.shutdown()


@pytest.mark.parametrize("parts", [
    [EARLY_HINTS * 2 + b"HTTP/1.1 204 OK\r\n\r\n"],
    [EARLY_HINTS, b"HTTP/1.1 204 OK\r\n\r\n"],
    [EARLY_HINTS[:30], EARLY_HINTS[30:], b"HTTP/1.1 204 OK\r\n\r\n"],
    [b"HTTP/1.1 200 OK\r\nContent-Length: 70000\r\n\r\n" + b"x" * 70000],
    [b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 70000],
], ids=["interim", "interim-then-final", "split-interim",  "oversized", "oversized-without-length"])
def test_alert_with_unusual_success_response_is_delivered_once(post_two_alerts, parts):
    requests, log = post_two_alerts(lambda: parts)
    assert len(requests) == 2 and "an alert" not in log


def test_alert_is_not_retried_before_retry_after_date(post_two_alerts):
    def make_response():
        date = email.utils.formatdate(time.time() + RETRY_AFTER_SECONDS + 1, usegmt=True)
        return [f"HTTP/1.1 429 Busy\r\nRetry-After: {date}\r\n\r\n".encode()]

    requests, _ = post_two_alerts(make_response)
    (first_time, first_body), (retry_time, retry_body), _ = requests
    assert retry_body == first_body and retry_time - first_time > RETRY_AFTER_SECONDS - 0.1


@pytest.mark.parametrize("headers, body", [
    (b"Content-Length: 100000", b'{"result":null,"error":null}' + b" " * 50000),
    (b"Transfer-Encoding: chunked", b'1c\r\n{"result":null,"error":null}\r\n')], ids=["length", "chunked"])
def test_block_is_resubmitted_after_incomplete_reply(assay, start_mock_node, connect_miner, monkeypatch, headers, body):
    def send_incomplete_reply_once(handler):
        request = handler.rfile.read(int(handler.headers["Content-Length"]))
        if b'"submitblock"' in request and not lost_requests:
            lost_requests.append(request)
            handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + headers + b"\r\n\r\n" + body)
            handler.close_connection = True
        else:
            with handler.rfile:
                handler.rfile, handler.close_connection = io.BytesIO(request), True
                handle_post(handler)

    node, lost_requests, handle_post = start_mock_node(nbits=EASY_NBITS), [], RpcHandler.do_POST
    pool = assay.start_pool(node)
    miner = connect_miner(pool, "rig")
    monkeypatch.setattr(RpcHandler, "do_POST", send_incomplete_reply_once)
    block_id = miner.mine_block().block_id
    pool.wait_for_log("will be resubmitted")
    pool.wait_for_block(block_id)
    assert node.tip == block_id
