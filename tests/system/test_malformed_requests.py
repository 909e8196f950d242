"""No request causes an internal error or a hang, and no rejected request changes the store.

For a longer search, set FUZZ_SEED_COUNT to the number of runs.
"""

import logging
import os
from collections import Counter
from contextlib import closing
from itertools import product

import grpc
import httpx
import pytest
from google.protobuf import json_format

from canship.core.store import Store
from canship.core.store.schema import metadata
from canship.server.transport.methods import METHODS, READ_ROLES
from tests.support.gateway import RpcStubs, serve_in_thread, serve_with_endpoints
from tests.support.malformed_requests import MalformedRequestGenerator
from tests.support.releases import ARCHIVES, TOKEN, unpack_release

# Offers and risk events are written in the background, the latter with a change log entry.
BACKGROUND_TABLES = {"offered_lines", "reported_risks", "promise_events", "changes", "plan_status"}
ROUND_COUNT = 14
CLIENT_ERROR_CODES = {"INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "FAILED_PRECONDITION"}
TOO_LARGE = "RESOURCE_EXHAUSTED"
TIMEOUT_SECONDS = 60
AUTHORIZATION = [("authorization", f"Bearer {TOKEN}")]


def send_grpc(channel, method, data):
    try:
        if method.is_streaming:
            reply = channel.stream_unary(method.path)(iter([data]), TIMEOUT_SECONDS, AUTHORIZATION)
        elif method.has_reply_stream:
            reply = next(channel.unary_stream(method.path)(data, TIMEOUT_SECONDS, AUTHORIZATION))
        else:
            reply = channel.unary_unary(method.path)(data, TIMEOUT_SECONDS, AUTHORIZATION)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return "OK", method.reply.FromString(reply)


def send_http_request(client, method, data):
    reply = client.post(method.path, content=data)
    if reply.is_success:
        return "OK", json_format.Parse(reply.content, method.reply())
    return reply.json()["code"].upper(), reply.json()["message"]


def read_all_rows(store):
    names = sorted(metadata.tables.keys() - BACKGROUND_TABLES)
    with (
        store.begin_read() as transaction,
        closing(transaction.connection.connection.cursor()) as cursor,
    ):
        return {n: cursor.execute(f"SELECT * FROM {n} ORDER BY 1").fetchall() for n in names}


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_SEED_COUNT", 1))))
def test_malformed_requests_succeed_or_return_client_error(seed, tmp_path, store_url, caplog):
    is_sqlite = store_url.startswith("sqlite")
    settings, _ = unpack_release(ARCHIVES[-1], tmp_path, None if is_sqlite else store_url)
    generator, outcomes = MalformedRequestGenerator(2 * seed + is_sqlite), Counter()
    headers = [*AUTHORIZATION, ("content-type", "application/json")]
    with (
        serve_with_endpoints(settings) as endpoints,
        grpc.insecure_channel(endpoints.grpc, [("grpc.max_receive_message_length", -1)]) as channel,
        httpx.Client(
            base_url=endpoints.http, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
        ) as http,
        Store(settings) as store,
    ):
        with RpcStubs(endpoints.grpc, TOKEN) as api:  # A write stores the holds that have expired.
            api.Hold(lines=[{"sku": "STR-101", "quantity": "1"}])
        stored = read_all_rows(store)
        for round_index, method in product(range(ROUND_COUNT), METHODS.values()):
            request = generator.generate_request(method.request)
            if method.is_streaming or method.has_reply_stream or round_index % 2:
                status, reply = send_grpc(channel, method, data := generator.encode_binary(request))
            else:
                status, reply = send_http_request(
                    http, method, data := generator.encode_json(request)
                )
            case = f"{method.name} {data[:2_000]!r} gave {status}: {str(reply)[:500]}"
            assert status in {"OK", *CLIENT_ERROR_CODES} or (
                status == TOO_LARGE and len(data) > 2**24
            ), case
            outcomes[method.name, status == "OK"] += 1
            if method.roles != READ_ROLES:
                before, stored = stored, read_all_rows(store)
                changed = [name for name in stored if stored[name] != before[name]]
                assert status == "OK" or not changed, f"{case}, and changed {changed}"
            for name, ids in generator.known_ids.items():
                ids += {getattr(reply, name, "")} - {"", *ids}
    with serve_in_thread(settings) as address, RpcStubs(address, TOKEN) as restarted:
        restarted.Recommend(customer_id="C1001")
        restarted.List(filter="PROMISE_FILTER_AT_RISK")
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
    for is_ok in (True, False):  # Most calls get both, so the requests pass validation.
        assert sum((name, is_ok) in outcomes for name in METHODS) > 0.75 * len(METHODS)
