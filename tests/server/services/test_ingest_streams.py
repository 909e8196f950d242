"""Streams through a real gateway."""

import queue

import grpc
import pytest

from canship.core.settings import Settings
from canship.v1 import ingest_pb2 as api
from canship.v1.ingest_pb2_grpc import IngestServiceStub
from tests.support.gateway import serve_in_thread
from tests.support.processes import wait_until
from tests.support.supply_feeds import build_table_rows, make_instant, read_stored_rows


@pytest.fixture
def ingest(tmp_path, store):
    with (
        serve_in_thread(Settings(home=tmp_path, now=make_instant(12))) as address,
        grpc.insecure_channel(address) as channel,
    ):
        yield IngestServiceStub(channel)


def test_events_are_stored_before_stream_ends(ingest, store):
    feed = queue.Queue()
    call = ingest.StreamEvents.future(iter(feed.get, None))
    for sku in "XYX":
        event = {"customer_id": "C", "sku": sku, "kind": "view"}
        feed.put(api.StreamEventsRequest(request_id=sku, events=[event]))
    wait_until(lambda: read_stored_rows(store, "events", "sku") == [("X",), ("Y",)])
    feed.put(None)
    assert call.result().events == 3


def test_aborted_snapshot_stream_stores_nothing(ingest, store):
    def generate_chunks(sku, should_fail):
        rows = build_table_rows("stock", f"sku,on_hand\n{sku},5")
        first_chunk = {"request_id": "r", "as_of": make_instant(1).isoformat(), "tables": [rows]}
        yield api.StreamSnapshotRequest(chunk=first_chunk)
        if should_fail:
            raise OSError("The export was interrupted.")
        yield api.StreamSnapshotRequest(last=True)

    with pytest.raises(grpc.RpcError):
        ingest.StreamSnapshot(generate_chunks("X", should_fail=True))
    assert ingest.StreamSnapshot(generate_chunks("Y", should_fail=False)).snapshot.rows == 1
    assert read_stored_rows(store, "stock", "sku") == [("Y",)]
