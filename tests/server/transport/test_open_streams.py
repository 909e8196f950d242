"""Streams and stalled gRPC calls: revocation, the idle timeout and max_streams."""

import time

import pytest
from grpc import RpcError, StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from canship.core.roles import Role
from canship.core.settings import Settings
from canship.core.store import credentials
from canship.server.transport.methods import METHODS
from canship.v1 import ingest_pb2 as ingest
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread
from tests.support.processes import wait_until
from tests.support.streams import OpenCall
from tests.support.supply_feeds import build_table_rows, make_instant, read_stored_rows

REFLECTION_PATH = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
STREAM_PATHS = [
    *(method.path for method in METHODS.values() if method.is_streaming),
    REFLECTION_PATH,
]
UNARY_PATHS = [
    METHODS["Check"].path,
    METHODS["PutSnapshot"].path,
    *(f"/grpc.health.v1.Health/{name}" for name in ("Check", "List", "Watch")),
]
SNAPSHOT = {
    "request_id": "snapshot",
    "as_of": make_instant(1).isoformat(),
    "tables": [build_table_rows("stock", "sku,on_hand\nX,5")],
}


def build_event_message(sku):
    event = {"customer_id": "C", "sku": sku, "kind": "view"}
    return ingest.StreamEventsRequest(request_id=sku, events=[event])


def build_order_message(sku):
    order = {"order_id": sku, "customer_id": "C", "lines": [{"sku": sku, "quantity": "1"}]}
    return ingest.StreamOrdersRequest(request_id=sku, orders=[order])


def grant_token(store):
    with store.begin_write() as transaction:
        credentials.grant_access(transaction, "erp", [Role.ADMIN], "token")


def revoke_token(store, api):
    with store.begin_write() as transaction:
        credentials.revoke_access(transaction, "erp")
    wait_until(lambda: get_status_code(api.ListVersions) == StatusCode.UNAUTHENTICATED)


@pytest.mark.parametrize(
    ("method_name", "table", "build_message"),
    [
        ("StreamEvents", "events", build_event_message),
        ("StreamOrders", "orders", build_order_message),
    ],
)
def test_revoked_token_ends_open_stream(tmp_path, store, method_name, table, build_message):
    grant_token(store)
    with serve_in_thread(Settings(home=tmp_path)) as address, RpcStubs(address, "token") as api:
        call = OpenCall(api.channel, METHODS[method_name].path, "token")
        call.send_message(build_message("BEFORE"))
        wait_until(lambda: read_stored_rows(store, table, "sku"))
        revoke_token(store, api)
        call.send_message(build_message("AFTER"))
        assert call.future.code() == StatusCode.UNAUTHENTICATED
    assert read_stored_rows(store, table, "sku") == [("BEFORE",)]


def test_revoked_token_cannot_complete_open_call(tmp_path, store):
    grant_token(store)
    with (
        serve_in_thread(Settings(home=tmp_path, now=make_instant(12))) as address,
        RpcStubs(address, "token") as api,
    ):
        stream = OpenCall(api.channel, METHODS["StreamSnapshot"].path, "token")
        stream.send_message(ingest.StreamSnapshotRequest(chunk=SNAPSHOT, last=True))
        unary = OpenCall(api.channel, METHODS["PutSnapshot"].path, "token")
        api.ListVersions()
        revoke_token(store, api)
        unary.send_message(ingest.PutSnapshotRequest(**SNAPSHOT))
        assert stream.finish_call() == unary.finish_call() == StatusCode.UNAUTHENTICATED
    assert read_stored_rows(store, "stock") == []


def test_first_grant_ends_anonymous_stream(tmp_path, store):
    with serve_in_thread(Settings(home=tmp_path)) as address, RpcStubs(address) as api:
        call = OpenCall(api.channel, METHODS["StreamEvents"].path)
        call.send_message(build_event_message("BEFORE"))
        wait_until(lambda: read_stored_rows(store, "events", "sku"))
        grant_token(store)
        wait_until(lambda: get_status_code(api.ListVersions) == StatusCode.UNAUTHENTICATED)
        call.send_message(build_event_message("AFTER"))
        assert call.finish_call() == StatusCode.UNAUTHENTICATED
    assert read_stored_rows(store, "events", "sku") == [("BEFORE",)]


def test_idle_calls_do_not_count_towards_max_in_flight(tmp_path):
    settings = Settings(home=tmp_path, now=make_instant(12), max_in_flight=4)
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        paths = (*STREAM_PATHS, METHODS["Check"].path, *UNARY_PATHS[2:])
        calls = [OpenCall(api.channel, path) for path in paths for _ in range(8)]
        api.PutSnapshot(**SNAPSHOT)
        lines = [{"sku": "X", "quantity": "1"}]
        # Enough calls for the load shedder to sample the queue.
        assert {get_status_code(api.Check, lines=lines) for _ in range(300)} == {StatusCode.OK}
        assert not any(call.future.done() for call in calls)


def test_streams_above_max_streams_are_rejected(tmp_path):
    with (
        serve_in_thread(Settings(home=tmp_path, max_streams=3)) as address,
        RpcStubs(address) as api,
    ):
        calls = [OpenCall(api.channel, METHODS["StreamEvents"].path) for _ in range(5)]
        wait_until(lambda: sum(call.future.done() for call in calls) == 2)
        assert get_status_code(api.ListVersions) == StatusCode.OK
        codes = sorted(call.finish_call().name for call in calls)
        assert codes == ["OK"] * 3 + ["RESOURCE_EXHAUSTED"] * 2
        assert OpenCall(api.channel, METHODS["StreamEvents"].path).finish_call() == StatusCode.OK


def test_health_watches_have_separate_stream_limit(tmp_path):
    with (
        serve_in_thread(Settings(home=tmp_path, max_streams=2)) as address,
        RpcStubs(address) as api,
    ):

        def open_watch():
            watches.append(HealthStub(api.channel).Watch(HealthCheckRequest(), timeout=30))
            try:
                next(watches[-1])
            except RpcError as error:
                return error.code()
            return StatusCode.OK

        watches = []
        codes = [open_watch().name for _ in range(3)]
        assert codes == ["OK", "OK", "RESOURCE_EXHAUSTED"]
        assert OpenCall(api.channel, METHODS["StreamEvents"].path).finish_call() == StatusCode.OK
        watches[0].cancel()
        wait_until(lambda: open_watch() == StatusCode.OK)
        for watch in watches:
            watch.cancel()


def test_only_idle_calls_time_out(tmp_path, store, caplog):
    settings = Settings(home=tmp_path, grpc_idle_timeout_seconds=2)
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        idle_calls = [OpenCall(api.channel, path) for path in (*STREAM_PATHS, *UNARY_PATHS)]
        active_call = OpenCall(api.channel, METHODS["StreamEvents"].path)
        for index in range(25):
            active_call.send_message(build_event_message(f"SKU-{index}"))
            time.sleep(0.1)
        assert active_call.finish_call() == StatusCode.OK
        for call in idle_calls:
            assert call.future.code() == StatusCode.DEADLINE_EXCEEDED
            assert "grpc_idle_timeout_seconds" in call.future.details()
    assert len(read_stored_rows(store, "events")) == 25
    assert not any(record.exc_info for record in caplog.records)


def test_unary_call_without_message_is_invalid(tmp_path):
    with serve_in_thread(Settings(home=tmp_path)) as address, RpcStubs(address) as api:
        codes = {OpenCall(api.channel, path).finish_call() for path in UNARY_PATHS}
    assert codes == {StatusCode.INVALID_ARGUMENT}
