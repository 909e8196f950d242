"""Requests that both transports reject before any handler."""

import asyncio
from collections import Counter

import grpc
import httpx
import pytest
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from canship.core.errors import InvalidInputError
from canship.core.settings import Settings
from canship.core.store import Store
from canship.server.serve import run_gateway
from canship.server.transport.dispatch import LARGE_BYTES, MAX_REQUEST_BYTES
from canship.server.transport.methods import METHODS
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread, serve_with_endpoints
from tests.support.homes import NOW, import_tables
from tests.support.processes import wait_until

RECOMMEND = METHODS["Recommend"].path


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"), now=NOW, max_in_flight=2)
    import_tables(settings, items="sku,name\nA,Düse", stock="sku,on_hand\nA,1000")
    return settings


@pytest.fixture(scope="module")
def endpoints(settings):
    with serve_with_endpoints(settings) as endpoints:
        yield endpoints


@pytest.fixture
def http(endpoints):
    with httpx.Client(base_url=endpoints.http, trust_env=False) as client:
        yield client


def test_json_uses_proto_field_names(http):
    reply = http.post(RECOMMEND, json={"customer_id": "C1", "k": 1}).json()
    assert reply["model_version"] == 0
    assert reply["items"][0]["name"] == "Düse"
    assert reply["items"][0]["promise"]["schedule"][0]["ship_date"] == "2026-03-02"


@pytest.mark.parametrize(
    "body",
    [
        '{"customer": "C1"}',
        '{"k": "ten"}',
        '{"k": 0}',
        "{",
        b"\xff",
        "[" * 100_000,
        '{"site": "\\u0000"}',
        '{"\\ud800": "\\ud800"}',
        '{"site": "' + "x" * LARGE_BYTES + '\\u0000"}',
        '{"k": "' + "x" * LARGE_BYTES + '"}',
        "null",
        '{"k": 1e999}',
    ],
    ids=range(12),
)
def test_malformed_json_is_invalid_argument(http, body):
    reply = http.post(RECOMMEND, content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["code"]) == (400, "invalid_argument")


def test_cross_origin_request_is_rejected(http, endpoints):
    def get_http_status(**headers):
        return http.post(RECOMMEND, json={}, headers=headers).status_code

    assert get_http_status(origin=endpoints.http) == 200
    assert get_http_status(origin="http://shop.example") == get_http_status(origin="null") == 403
    assert get_http_status(origin="http://shop.example", host="shop.example") == 403
    assert (
        http.post(RECOMMEND, content="{}", headers={"content-type": "text/plain"}).status_code
        == 415
    )
    assert http.get(RECOMMEND, params={"encoding": "json", "message": "{}"}).status_code == 405


def test_malformed_and_oversized_grpc_requests_are_rejected(endpoints):
    with RpcStubs(endpoints.grpc) as api:
        raw = api.channel.unary_unary(RECOMMEND)
        assert get_status_code(raw, request=b"\xff\xff") == StatusCode.INVALID_ARGUMENT
        assert (
            get_status_code(raw, request=b"x" * (MAX_REQUEST_BYTES + 1))
            == StatusCode.RESOURCE_EXHAUSTED
        )
        assert get_status_code(api.ListSimilarItems, sku="ü" * 100_000) == StatusCode.NOT_FOUND
        with pytest.raises(grpc.RpcError, match=r"lines\.sku contains a NUL"):
            api.Check(lines=[{"sku": "A\0", "quantity": "1"}])


def test_reflection_lists_services(endpoints):
    with grpc.insecure_channel(endpoints.grpc) as channel:
        listed = ProtoReflectionDescriptorDatabase(channel).get_services()
    assert {method.service for method in METHODS.values()} < set(listed)


def test_calls_above_max_in_flight_are_shed(settings, endpoints, http):
    hold = METHODS["Hold"]
    with Store(settings) as store, RpcStubs(endpoints.grpc) as api:
        stub = api.channel.unary_unary(hold.path, hold.request.SerializeToString)
        with store.begin_write():
            lines = [{"sku": "A", "quantity": "1"}]
            calls = [stub.future(hold.request(request_id=f"r{n}", lines=lines)) for n in range(5)]
            wait_until(lambda: sum(call.done() for call in calls) == 3)
        codes = sorted(call.code().name for call in calls)
    assert codes == ["OK"] * 2 + ["RESOURCE_EXHAUSTED"] * 3
    assert (
        'canship_call_seconds_count{call="Hold",status="RESOURCE_EXHAUSTED"}'
        in http.get("/metrics").text
    )


def test_burst_queued_in_grpc_is_shed(endpoints):
    check = METHODS["Check"]
    request = check.request(lines=[{"sku": "A", "quantity": "1"}] * 20)
    with RpcStubs(endpoints.grpc) as api:
        stub = api.channel.unary_unary(check.path, check.request.SerializeToString)
        codes = Counter(call.code().name for call in [stub.future(request) for _ in range(600)])
        assert codes.keys() == {"OK", "RESOURCE_EXHAUSTED"}
        wait_until(lambda: get_status_code(stub, request=request) == StatusCode.OK)


def test_health_watches_do_not_count_as_load(tmp_path):
    with (
        serve_in_thread(Settings(home=tmp_path, max_in_flight=8)) as address,
        RpcStubs(address) as api,
    ):
        watches = [HealthStub(api.channel).Watch(HealthCheckRequest()) for _ in range(20)]
        assert {next(watch).status for watch in watches} == {HealthCheckResponse.SERVING}
        assert {get_status_code(api.Recommend) for _ in range(300)} == {StatusCode.OK}


def test_expired_deadline_is_counted_as_cancelled(settings, endpoints, http):
    hold = METHODS["Hold"]
    with Store(settings) as store, RpcStubs(endpoints.grpc) as api, store.begin_write():
        stub = api.channel.unary_unary(hold.path, hold.request.SerializeToString)

        def is_counted():
            request = hold.request(request_id="late", lines=[{"sku": "A", "quantity": "1"}])
            assert (
                get_status_code(stub, request=request, timeout=0.2) == StatusCode.DEADLINE_EXCEEDED
            )
            return 'call="Hold",status="CANCELLED"' in http.get("/metrics").text

        wait_until(is_counted)


def test_large_json_round_trips(http):
    path = METHODS["BatchRecommend"].path
    reply = http.post(path, json={"requests": [{"customer_id": "ü" * 400}] * 100})
    assert [result["customer_id"] for result in reply.json()["results"]] == ["ü" * 400] * 100


@pytest.mark.parametrize("listen", ["in_use", "50051", "localhost:port"])
def test_unusable_listen_address_is_reported(settings, endpoints, listen):
    listen = endpoints.grpc if listen == "in_use" else listen

    async def start_gateway():
        async with run_gateway(settings.model_copy(update={"listen": listen})):
            pass

    with pytest.raises(InvalidInputError, match=listen):
        asyncio.run(start_gateway())
