"""A loopback HTTP proxy that records requests and forwards none."""

import socketserver
import threading
from contextlib import contextmanager

import pytest


@contextmanager
def start_recording_proxy():
    """Points every proxy variable at the listener. Yields the request lines that it receives."""
    request_lines = []

    class RecordingHandler(socketserver.StreamRequestHandler):
        def handle(self):
            request_lines.append(self.rfile.readline().decode().strip())

    with (
        socketserver.TCPServer(("127.0.0.1", 0), RecordingHandler) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in ("grpc_proxy", "https_proxy", "http_proxy"):
            patch.setenv(name, f"http://127.0.0.1:{server.server_address[1]}")
        for name in ("no_grpc_proxy", "no_proxy", "NO_PROXY"):
            patch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield request_lines
        finally:
            server.shutdown()
