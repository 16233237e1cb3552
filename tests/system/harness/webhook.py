"""A webhook receiver on loopback."""

import collections
import http.server
import json
import threading
import time

from .process import HOST, wait_until

Post = collections.namedtuple("Post", "path headers text time")
Response = collections.namedtuple("Response", "status headers body", defaults=({}, ""))


class WebhookHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        post = Post(self.path, self.headers, text, time.monotonic())
        response = self.server.responses.pop(0) if self.server.responses else self.server.default_response
        (self.server.posts if response.status < 300 else self.server.refused_posts).append(post)
        self.send_response(response.status)
        for name, value in {**response.headers, "Content-Length": len(response.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(response.body.encode())

    def log_message(self, *_arguments):
        pass


class WebhookReceiver(http.server.HTTPServer):
    """Sends each of `responses` once, and then `default_response`. `posts` has those that it accepted."""

    def __init__(self):
        super().__init__((HOST, 0), WebhookHandler)
        self.url, self.posts, self.refused_posts = f"http://{HOST}:{self.server_port}", [], []
        self.responses, self.default_response = [], Response(204)

    def start(self, cleanup):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        cleanup.callback(self.server_close)
        cleanup.callback(self.shutdown)
        return self

    def get_events(self):
        return [json.loads(post.text) for post in self.posts]

    def wait_for_event(self, event):
        return wait_until(lambda: [alert for alert in self.get_events() if alert["event"] == event], f"a {event} alert")
