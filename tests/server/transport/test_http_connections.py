"""HTTP clients that stall in their headers or their body."""

import json
import select
import socket
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import httpx
import pytest

from canship.core.roles import Role
from canship.core.settings import Settings
from canship.core.store import credentials
from canship.server.transport.admission import MAX_CONCURRENT_UPLOADS
from canship.server.transport.http_protocol import MAX_HEADER_BYTES
from canship.server.transport.methods import METHODS
from tests.support.gateway import serve_with_endpoints
from tests.support.processes import wait_until
from tests.support.supply_feeds import read_stored_rows

READY_REQUEST = b"GET /ready HTTP/1.1\r\nhost: localhost\r\n\r\n"


def build_headers(method_name, content_length, extra=""):
    return (
        f"POST {METHODS[method_name].path} HTTP/1.1\r\nhost: localhost\r\n{extra}"
        f"content-type: application/json\r\ncontent-length: {content_length}\r\n\r\n"
    ).encode()


def build_items_body(sku):
    table = {"table": "items", "columns": ["sku"], "rows": [{"cells": [sku]}]}
    return json.dumps({"request_id": sku, "tables": [table]}).encode()


STALLED_REQUESTS = [
    b"",
    READY_REQUEST[:20],
    READY_REQUEST,
    READY_REQUEST + READY_REQUEST[:20],
    build_headers("Check", 100) + b"{",
    build_headers("PutSnapshot", 100) + b"{",
]


@pytest.fixture
def connection_factory():
    with ExitStack() as stack:

        def open_connection(endpoints, data):
            address = ("127.0.0.1", httpx.URL(endpoints.http).port)
            connection = stack.enter_context(socket.create_connection(address, timeout=60))
            connection.sendall(data)
            return connection

        yield open_connection


def is_closed(connection):
    try:
        while select.select([connection], [], [], 0)[0]:
            if not connection.recv(2**16):
                return True
    except ConnectionError:
        return True
    return False


def read_status(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        response.read()
        return response.status


def test_stalled_connections_time_out(tmp_path, connection_factory, caplog):
    with serve_with_endpoints(Settings(home=tmp_path, http_idle_timeout_seconds=0.5)) as endpoints:
        connections = [connection_factory(endpoints, data) for data in STALLED_REQUESTS]
        wait_until(lambda: all(map(is_closed, connections)))
    assert not any(record.exc_info for record in caplog.records)


@pytest.mark.parametrize("prefix", [READY_REQUEST[:-2] + b"x: ", build_headers("Check", 10**6)])
def test_single_bytes_do_not_restart_timeout(tmp_path, connection_factory, prefix):
    with serve_with_endpoints(Settings(home=tmp_path, http_idle_timeout_seconds=0.5)) as endpoints:
        connection = connection_factory(endpoints, prefix)

        def send_byte_unless_closed():
            with suppress(ConnectionError):
                connection.sendall(b" ")
            return is_closed(connection)

        wait_until(send_byte_unless_closed)


def test_server_side_delay_is_not_idle_time(tmp_path, store, connection_factory):
    """More uploads than slots wait for the write lock, so one body is left unread."""
    with serve_with_endpoints(Settings(home=tmp_path, http_idle_timeout_seconds=1)) as endpoints:
        with store.begin_write():
            bodies = [
                build_items_body(f"SKU-{index}") + b" " * 100_000
                for index in range(MAX_CONCURRENT_UPLOADS + 1)
            ]
            connections = [
                connection_factory(endpoints, build_headers("PutMasterData", len(body)) + body)
                for body in bodies
            ]
            time.sleep(1.5)
        assert {read_status(connection) for connection in connections} == {200}


def test_oldest_idle_connections_are_evicted_above_limit(tmp_path, connection_factory):
    with serve_with_endpoints(Settings(home=tmp_path, max_idle_http_connections=4)) as endpoints:
        connections = []
        for data in STALLED_REQUESTS * 2:
            connections.append(connection_factory(endpoints, data))
            assert httpx.get(f"{endpoints.http}/ready", trust_env=False).status_code == 200
        # The probe's own connection was the fourth.
        wait_until(lambda: list(map(is_closed, connections)) == [True] * 9 + [False] * 3)
        for connection in connections:
            connection.close()


def test_oversized_headers_are_rejected(tmp_path, connection_factory):
    with serve_with_endpoints(Settings(home=tmp_path)) as endpoints:
        data = READY_REQUEST[:-2] + b"x: " + b"x" * MAX_HEADER_BYTES
        assert read_status(connection_factory(endpoints, data[: MAX_HEADER_BYTES + 1])) == 400


def test_token_revoked_before_body_stores_nothing(tmp_path, store, connection_factory):
    with store.begin_write() as transaction:
        credentials.grant_access(transaction, "erp", [Role.ADMIN], "token")
    body = build_items_body("X")
    extra_headers = "authorization: Bearer token\r\nexpect: 100-continue\r\n"
    with serve_with_endpoints(Settings(home=tmp_path)) as endpoints:
        headers = build_headers("PutMasterData", len(body), extra_headers)
        connection = connection_factory(endpoints, headers)
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        with store.begin_write() as transaction:
            credentials.revoke_access(transaction, "erp")
        with httpx.Client(headers={"authorization": "Bearer token"}, trust_env=False) as client:
            wait_until(lambda: client.get(f"{endpoints.http}/metrics").status_code == 401)
        connection.sendall(body)
        assert read_status(connection) == 401
    assert read_stored_rows(store, "items") == []
