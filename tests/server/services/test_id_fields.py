"""Whitespace around ids, in every request field and on every interface."""

import hashlib
import json
import sys

import httpx
import polars as pl
import pytest
import sqlalchemy as sa

from canship.core.ids import WHITESPACE, normalize_id, normalize_id_column
from canship.core.settings import Settings
from canship.core.store import schema
from canship.core.tables import TABLES, ColumnType
from canship.server.services.id_fields import normalize_request
from canship.server.transport.dispatch import LARGE_BYTES
from canship.server.transport.methods import METHODS, READ_ROLES
from canship.v1 import ingest_pb2, promise_pb2
from tests.support.commands import invoke_canship
from tests.support.gateway import RpcStubs, serve_with_endpoints
from tests.support.supply_feeds import (
    apply_snapshot,
    build_table_rows,
    make_instant,
    read_stored_rows,
)
from tests.support.tables import put_tables

# Every other string field of a request must be normalized. `cells` are normalized by their column.
NON_ID_FIELD_NAMES = {
    *("request_id", "page_token", "query", "categories", "kind", "status", "message"),
    *("table", "columns", "cells", "keep", "cursor", "name", "url"),
    *("quantity", "unmet_quantity", "backorder_quantity", "minutes", "value", "unit_price"),
    *("date", "day", "due_on", "requested_date", "ship_date", "arrive_date", "start_date"),
    *("ready_date", "as_of", "occurred_at", "ordered_at", "available_quantity", "search"),
    *("expires_on", "from_date", "to_date", "from_ship_date", "to_ship_date", "shipped_on"),
    "outcome",
}


def list_string_paths(descriptor, path=()):
    """Follows a recursive field once."""
    for field in descriptor.fields:
        if field.type == field.TYPE_STRING:
            yield (*path, field)
        elif field.message_type and field not in path:
            yield from list_string_paths(field.message_type, (*path, field))


def build_request(method, path, value):
    for field in reversed(path):
        value = {field.name: [value] if field.is_repeated else value}
    return method.request(**value)


@pytest.mark.parametrize("method", METHODS.values(), ids=list(METHODS))
def test_only_id_fields_are_normalized(method):
    for path in list_string_paths(method.request.DESCRIPTOR):
        padded = "\xa0 A 1\t"
        request = build_request(method, path, padded)
        expected = build_request(
            method, path, padded if path[-1].name in NON_ID_FIELD_NAMES else "A 1"
        )
        assert normalize_request(request) == expected, [field.name for field in path]
        assert request == build_request(method, path, padded)
        assert normalize_request(expected) is expected


def test_only_read_calls_are_normalized_before_handler():
    for method in METHODS.values():
        if method.roles == READ_ROLES:
            assert "request_id" not in method.request.DESCRIPTOR.fields_by_name


def test_strings_and_columns_normalize_identically():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    normalized = pl.DataFrame({"id": characters}).with_columns(normalized=normalize_id_column("id"))
    assert "".join(normalized.filter(pl.col("normalized").is_null())["id"]) == WHITESPACE
    assert normalize_id(f"{WHITESPACE}A 1{WHITESPACE}") == "A 1"
    assert WHITESPACE.strip() == ""


@pytest.fixture
def settings(store, tmp_path):
    put_tables(
        store,
        items="sku\nV",
        customers="customer_id,region\nC1,south\nC2,north",
        restrictions="sku,kind,customer_id\nV,blocked_for,C1",
    )
    apply_snapshot(store, make_instant(8), stock="sku,site,on_hand\nV,MAIN,100")
    return Settings(home=tmp_path, now=make_instant(9))


@pytest.fixture
def endpoints(settings):
    with serve_with_endpoints(settings) as endpoints:
        yield endpoints


@pytest.fixture
def api(endpoints):
    with RpcStubs(endpoints.grpc) as api:
        yield api


@pytest.mark.parametrize(("customer_id", "unmet"), [(" C1 ", "1"), (" C2 ", "0")])
def test_padded_customer_id_gets_customer_restrictions(
    api, endpoints, tmp_path, customer_id, unmet
):
    order = {"customer_id": customer_id, "site": "MAIN ", "lines": [{"sku": " V", "quantity": "1"}]}
    assert api.Check(**order).lines[0].unmet_quantity == unmet
    assert api.Hold(**order).lines[0].unmet_quantity == unmet
    assert len(api.Recommend(customer_id=customer_id, candidate_skus=["V "]).items) == (
        unmet == "0"
    )
    with httpx.Client(base_url=endpoints.http, trust_env=False) as client:
        http_reply = client.post(METHODS["Check"].path, json=order).json()
    assert http_reply["lines"][0]["unmet_quantity"] == unmet
    output = invoke_canship(tmp_path, "promise", " V=1", "--customer", customer_id, "--json").stdout
    assert json.loads(output)["lines"][0]["unmet_quantity"] == unmet


def test_large_request_is_normalized(api):
    line_count = LARGE_BYTES // 200 + 1
    reply = api.Check(lines=[{"sku": "V ", "quantity": "0.1", "line_id": "x" * 200}] * line_count)
    assert [line.sku for line in reply.lines] == ["V"] * line_count


def test_padded_reference_matches_erp_rows(api):
    promise_id = api.Hold(lines=[{"sku": "V", "quantity": "30"}]).promise_id
    assert api.Confirm(promise_id=f"{promise_id}\n", reference="SO-1 ").status.reference == "SO-1"
    tables = [
        build_table_rows("stock", "sku,on_hand\nV ,100"),
        build_table_rows("demand", "sku,quantity,due_on,reference\n V,30,2027-03-01,\xa0SO-1"),
    ]
    chunk = {
        "request_id": "1",
        "as_of": make_instant(9).isoformat(),
        "sites": [" MAIN"],
        "tables": tables,
    }
    assert api.StreamSnapshot(chunk=chunk, last=True).snapshot.sites == ["MAIN"]
    assert api.GetAvailability(sku="V ").sites[0].days[0].available == "70"
    assert api.List(reference=" SO-1").promises[0].status.handed_over
    api.PostMovement(
        occurred_at=make_instant(9).isoformat(), closed_promises=[{"reference": " SO-1 "}]
    )
    assert api.Get(promise_id=promise_id).status.state == promise_pb2.PROMISE_STATE_CLOSED


def test_streamed_history_is_stored_with_normalized_ids(api, store):
    api.StreamEvents(events=[{"customer_id": " C1", "sku": "V ", "kind": "view"}])
    lines = [{"sku": "V ", "quantity": "1", "line_id": " 10", "unit": " "}]
    api.StreamOrders(orders=[{"order_id": "1 ", "customer_id": "C1 ", "lines": lines}])
    assert read_stored_rows(store, "events", "customer_id", "sku") == [("C1", "V")]
    columns = ("order_id", "customer_id", "sku", "line_id", "unit")
    assert read_stored_rows(store, "orders", *columns) == [("1", "C1", "V", "10", None)]


def test_master_data_is_stored_with_normalized_ids(api, store):
    row = {"sku": " V", "kind": "only_for", "customer_id": "C1 ", "segment": "\t", "region": " "}
    api.PutMasterData(tables=[build_table_rows("restrictions", [row])], replace=True)
    id_columns = [c.name for c in TABLES["restrictions"].columns if c.type is ColumnType.ID]
    assert read_stored_rows(store, "restrictions", *id_columns) == [("V", "C1", None, None)]


def test_digest_uses_unnormalized_request(api, store):
    hold = {"request_id": " hold", "lines": [{"sku": "V ", "quantity": "1"}]}
    events = {
        "request_id": "events",
        "events": [{"customer_id": "C1 ", "sku": "V", "kind": "view"}],
    }
    assert api.Hold(**hold) == api.Hold(**hold)
    api.RecordEvents(**events)
    payloads = {
        " hold": b"HoldRequest" + promise_pb2.HoldRequest(**hold).SerializeToString(),
        "events": b"RecordEventsResponse"
        + ingest_pb2.RecordEventsRequest(**events).SerializeToString(),
    }
    with store.begin_read() as transaction:
        select = sa.select(schema.replies.c.request_id, schema.replies.c.payload_digest)
        digests = dict(transaction.connection.execute(select).all())
    assert digests == {key: hashlib.sha256(payload).digest() for key, payload in payloads.items()}


def test_files_and_site_options_are_normalized(store, tmp_path):
    path = tmp_path / "stock.csv"
    path.write_text("sku,on_hand\n\u3000V\xa0,5\n", encoding="utf-8")
    invoke_canship(tmp_path, "import", path, "--site", " MAIN ")
    assert read_stored_rows(store, "stock", "sku", "site") == [("V", "MAIN")]
    invoke_canship(tmp_path, "drop-supply", "MAIN ")
    assert read_stored_rows(store, "stock", "sku") == []
