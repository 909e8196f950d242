"""A webhook receiver on loopback, which checks signatures by the specification's formula."""

import base64
import hmac
import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Attempt(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int | None  # None if the receiver hung.
    received_at: float

    @property
    def event(self):
        return json.loads(self.body)["data"]

    def has_valid_signature(self, secret):
        key = base64.b64decode(secret.removeprefix("whsec_"))
        prefix = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}."
        digest = hmac.digest(key, prefix.encode() + self.body, "sha256")
        return self.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        status = self.server.choose_status(body)
        attempt = Attempt(self.path, dict(self.headers), body, status, time.perf_counter())
        self.server.attempts.append(attempt)
        if status is None:
            self.close_connection = True
            self.rfile.read()  # Until the sender gives up.
            return
        self.send_response(status)
        self.send_header("location", "/redirected")
        self.send_header("content-length", "0")
        self.end_headers()

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class WebhookReceiver(ThreadingHTTPServer):
    """Set `choose_status` to a function from a body to a status, or to None for a hang."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.attempts = []
        self.choose_status = lambda _: 200

    def list_accepted_events(self):
        """Return each accepted event once, in the order of first acceptance."""
        accepted = (each for each in list(self.attempts) if each.status == 200)
        return list({each.headers["webhook-id"]: each.event for each in accepted}.values())


@contextmanager
def start_receiver():
    with WebhookReceiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
