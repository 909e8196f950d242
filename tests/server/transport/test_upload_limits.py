"""Limits on the rows of one request, of one upload, and of concurrent uploads."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest
from grpc import StatusCode
from hypothesis import given, settings
from hypothesis import strategies as st

from canship.core.settings import Settings
from canship.server.transport.admission import MAX_CONCURRENT_UPLOADS
from canship.server.transport.methods import METHODS
from canship.server.transport.row_counts import count_binary_rows
from canship.v1 import ingest_pb2 as ingest
from tests.support.gateway import RpcStubs, get_status_code, serve_with_endpoints
from tests.support.processes import wait_until
from tests.support.streams import OpenCall
from tests.support.supply_feeds import make_instant, read_stored_rows

MAX_ROWS = 100
AS_OF = make_instant(1).isoformat()
STREAM_PATH = METHODS["StreamSnapshot"].path


def build_table(name, row_count, sku_prefix="SKU"):
    columns = {"stock": ["sku", "on_hand"], "items": ["sku", "name"]}[name]
    rows = [{"cells": [f"{sku_prefix}-{index}", "1"]} for index in range(row_count)]
    return {"table": name, "columns": columns, "rows": rows}


def build_chunk(row_count, request_id="stream", last=False):
    chunk = {"request_id": request_id, "as_of": AS_OF, "tables": [build_table("stock", row_count)]}
    return ingest.StreamSnapshotRequest(chunk=chunk, last=last)


@pytest.fixture
def endpoints(tmp_path):
    with serve_with_endpoints(
        Settings(home=tmp_path, now=make_instant(12), max_upload_rows=MAX_ROWS)
    ) as endpoints:
        yield endpoints


@pytest.fixture
def api(endpoints):
    with RpcStubs(endpoints.grpc) as api:
        yield api


def test_uploads_accept_at_most_max_upload_rows(api, store):
    def upload_tables(row_count):
        stream = OpenCall(api.channel, STREAM_PATH)
        stream.send_message(build_chunk(60))
        stream.send_message(build_chunk(row_count - 60, last=True))
        return {
            stream.finish_call(),
            get_status_code(api.PutSnapshot, as_of=AS_OF, tables=[build_table("stock", row_count)]),
            get_status_code(api.PutMasterData, tables=[build_table("items", row_count)]),
        }

    assert upload_tables(MAX_ROWS + 1) == {StatusCode.INVALID_ARGUMENT}
    assert read_stored_rows(store, "stock") == read_stored_rows(store, "items") == []
    assert upload_tables(MAX_ROWS) == {StatusCode.OK}
    assert (
        len(read_stored_rows(store, "stock")) == len(read_stored_rows(store, "items")) == MAX_ROWS
    )


def test_too_many_rows_are_rejected_before_parsing(api, endpoints):
    """Each request ends in malformed data, which the parser would report instead."""
    table = ingest.TableRows.FromString(b"\x1a\x00" * 50_000)
    requests = {
        "PutMasterData": ingest.PutMasterDataRequest(tables=[table]),
        "PutSnapshot": ingest.PutSnapshotRequest(tables=[table]),
        "StreamSnapshot": ingest.StreamSnapshotRequest(chunk={"tables": [table]}),
        "RecordEvents": ingest.RecordEventsRequest.FromString(b"\x12\x00" * 100_001),
    }
    for name, request in requests.items():
        path, body = METHODS[name].path, request.SerializeToString() + b"\xff"
        with pytest.raises(grpc.RpcError, match=r"has more than (100|100,000) rows"):
            api.channel.unary_unary(path)(body)
        if METHODS[name].is_streaming:
            continue
        for media_type, content in (("proto", body), ("json", b"[" + b"{}," * 100_001)):
            headers = {"content-type": f"application/{media_type}"}
            response = httpx.post(
                endpoints.http + path, content=content, headers=headers, trust_env=False
            )
            assert response.status_code == 400 and "has more than" in response.json()["message"]


@pytest.mark.parametrize("ending", ["commit", "cancel"])
def test_concurrent_uploads_share_max_upload_rows(api, ending):
    def upload_items():
        return get_status_code(api.PutMasterData, tables=[build_table("items", 60)])

    def open_stream():
        stream = OpenCall(api.channel, STREAM_PATH)
        stream.send_message(build_chunk(60))
        return stream

    streams = [open_stream(), open_stream()]
    rejected = wait_until(lambda: next((s for s in streams if s.future.done()), None))
    assert rejected.future.code() == upload_items() == StatusCode.RESOURCE_EXHAUSTED
    (admitted,) = set(streams) - {rejected}
    if ending == "commit":
        admitted.send_message(build_chunk(0, last=True))
        assert admitted.finish_call() == StatusCode.OK
    else:
        admitted.future.cancel()
    wait_until(lambda: upload_items() == StatusCode.OK)


def test_concurrent_large_uploads_are_serialized(tmp_path, store):
    """Each fills max_upload_rows by itself."""
    upload_count, row_count = MAX_CONCURRENT_UPLOADS + 2, 1_000
    with (
        serve_with_endpoints(Settings(home=tmp_path, max_upload_rows=row_count)) as endpoints,
        RpcStubs(endpoints.grpc) as api,
        ThreadPoolExecutor(upload_count) as threads,
    ):

        def upload_items(index):
            table = build_table("items", row_count, sku_prefix=f"{index:0100}")
            return get_status_code(api.PutMasterData, tables=[table])

        assert set(threads.map(upload_items, range(upload_count))) == {StatusCode.OK}
    assert len(read_stored_rows(store, "items")) == upload_count * row_count


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.lists(st.text(max_size=200), max_size=3), min_size=1), max_size=4))
def test_binary_row_count_equals_parsed_row_count(tables):
    request = ingest.PutSnapshotRequest(
        force=True,
        tables=[{"columns": ["a"], "rows": [{"cells": row} for row in rows]} for rows in tables],
    )
    row_count = count_binary_rows(request.SerializeToString(), request.DESCRIPTOR, limit=10**6)
    assert row_count == sum(map(len, tables))
