import asyncio
from datetime import datetime

import pytest

from canship.core.errors import ConflictError, FailedPreconditionError, InvalidInputError
from canship.core.settings import Settings
from canship.core.store import acceptance
from canship.core.tables import TABLES
from canship.server.services.ingest import IngestService
from canship.v1 import ingest_pb2 as api
from tests.support.supply_feeds import build_table_rows, make_instant, read_stored_rows

VIEW = {"customer_id": "C", "sku": "X", "kind": "view"}
STOCK = build_table_rows("stock", "sku,on_hand\nX,5")


class IngestDriver:
    """Calls IngestService as a transport does."""

    def __init__(self, store, **options):
        self.store = store
        self.commit_count = 0
        settings = Settings(now=make_instant(12), **options)
        self.service = IngestService(store, settings, settings.clock, self._count_commit)

    def _count_commit(self):
        self.commit_count += 1

    def call_unary(self, name, request_id="r", **fields):
        request = getattr(api, f"{name}Request")(request_id=request_id, **fields)
        return asyncio.run(getattr(self.service, name)(request))

    def call_concurrently(self, name, requests):
        async def gather_calls():
            calls = map(getattr(self.service, name), requests)
            return await asyncio.gather(*calls, return_exceptions=True)

        return asyncio.run(gather_calls())

    def call_stream(self, name, *messages):
        async def generate_messages():
            for fields in messages:
                yield getattr(api, f"{name}Request")(**fields)

        return asyncio.run(getattr(self.service, name)(generate_messages()))

    def read_all_tables(self):
        return {name: read_stored_rows(self.store, name) for name in TABLES}


@pytest.fixture
def ingest(store):
    return IngestDriver(store)


def build_order(quantity, order_id="SO1"):
    lines = [{"sku": "X", "quantity": quantity}]
    return {"order_id": order_id, "customer_id": "C", "lines": lines}


def test_retry_after_restart_stores_no_duplicate(any_store):
    assert IngestDriver(any_store).call_unary("RecordEvents", events=[VIEW]).events == 1
    restarted = IngestService(any_store, Settings(), lambda: make_instant(13), lambda: None)
    retry = api.RecordEventsRequest(request_id="r", events=[VIEW])
    assert asyncio.run(restarted.RecordEvents(retry)).events == 1
    assert read_stored_rows(any_store, "events", "occurred_at") == [(datetime(2027, 3, 1, 12),)]
    with pytest.raises(ConflictError):
        IngestDriver(any_store).call_unary("RecordEvents", events=[VIEW | {"sku": "Y"}])


def test_concurrent_requests_share_commit_and_fail_independently(ingest):
    events = [VIEW | {"sku": f"S{number}"} for number in range(20)]
    events[7] = VIEW | {"kind": "stare"}
    ids = [*range(18), 0, 1]
    events[18] = events[0]
    requests = [
        api.RecordEventsRequest(request_id=str(number), events=[event])
        for number, event in zip(ids, events, strict=True)
    ]
    replies = ingest.call_concurrently("RecordEvents", requests)
    failures = {n: type(reply) for n, reply in enumerate(replies) if isinstance(reply, Exception)}
    assert failures == {7: InvalidInputError, 19: ConflictError}
    assert "row 1, column kind" in str(replies[7])
    assert (len(read_stored_rows(ingest.store, "events")), ingest.commit_count) == (17, 1)


def test_retry_committed_by_other_gateway_is_stored_once(ingest, monkeypatch):
    def begin_write_after_other_gateway():
        monkeypatch.undo()
        IngestDriver(ingest.store).call_unary(
            "PostMovement", occurred_at=make_instant(2).isoformat(), stock=changes
        )
        return ingest.store.begin_write()

    changes = [{"sku": "X", "quantity": "1"}]
    ingest.call_unary("PutSnapshot", "snapshot", as_of=make_instant(1).isoformat(), tables=[STOCK])
    monkeypatch.setattr(ingest.store, "begin_write", begin_write_after_other_gateway)
    ingest.call_unary("PostMovement", occurred_at=make_instant(2).isoformat(), stock=changes)
    assert read_stored_rows(ingest.store, "stock", "on_hand") == [("6",)]


def test_only_cart_events_count_as_accepted_lines(ingest):
    id_field = {"recommendation_id": acceptance.create_recommendation_id(3, ["X", "Y"])}
    ingest.call_unary(
        "RecordEvents", events=[VIEW | id_field, VIEW | id_field | {"sku": "Y", "kind": "cart"}]
    )
    with ingest.store.begin_read() as transaction:
        assert acceptance.count_accepted_lines(transaction) == {3: 1}


def test_later_order_in_same_commit_replaces_earlier(ingest):
    requests = [api.RecordOrdersRequest(request_id=n, orders=[build_order(n)]) for n in "35"]
    ingest.call_concurrently("RecordOrders", requests)
    assert read_stored_rows(ingest.store, "orders", "order_id", "quantity") == [("SO1", "5")]


def test_failed_stream_can_be_retried(ingest):
    messages = [{"request_id": str(n), "orders": [build_order("1", f"SO{n}")]} for n in range(300)]
    with pytest.raises(InvalidInputError, match=r"Message 'bad'.*quantity"):
        ingest.call_stream(
            "StreamOrders", *messages[:9], {"request_id": "bad", "orders": [build_order("x")]}
        )
    assert ingest.call_stream("StreamOrders", *messages).lines == 300
    assert len(read_stored_rows(ingest.store, "orders")) == 300
    assert ingest.commit_count < 30


def test_master_data_keeps_absent_columns_and_clears_empty_cells(ingest):
    ingest.call_unary(
        "PutMasterData", tables=[build_table_rows("items", "sku,name,price\nX,Seal,2\nY,Pump,9")]
    )
    ingest.call_unary("PutMasterData", "r2", tables=[build_table_rows("items", "sku,price\nX,")])
    expected = [("X", "Seal", None), ("Y", "Pump", "9")]
    assert read_stored_rows(ingest.store, "items", "sku", "name", "price") == expected
    ingest.call_unary(
        "PutMasterData", "r3", tables=[build_table_rows("items", "sku\nZ")], replace=True
    )
    assert read_stored_rows(ingest.store, "items", "sku") == [("Z",)]


def test_snapshot_idempotency_ignores_chunk_boundaries(any_store):
    ingest = IngestDriver(any_store)
    options = {"request_id": "r", "as_of": "2027-03-01T10:00:00+01:00", "sites": ["A"]}
    chunks = [
        {"chunk": options | {"tables": [STOCK, {"table": "receipts"}]}},
        {"chunk": {"tables": [build_table_rows("stock", "sku,on_hand\nY,6")]}, "last": True},
    ]
    first = ingest.call_stream("StreamSnapshot", *chunks).snapshot
    assert (first.rows, first.sites) == (2, ["A"])
    ingest.call_unary("PutSnapshot", "r2", as_of="2027-03-01T10:00:00Z", tables=[STOCK])
    all_tables = [build_table_rows("stock", "sku,on_hand\nX,5\nY,6"), {"table": "receipts"}]
    assert ingest.call_unary("PutSnapshot", **options, tables=all_tables) == first
    assert read_stored_rows(any_store, "stock", "sku") == [("X",)]
    with pytest.raises(FailedPreconditionError, match="older"):
        ingest.call_unary("PutSnapshot", **options | {"request_id": "r3"}, tables=all_tables)


FIRST_CHUNK = {"chunk": {"request_id": "r", "as_of": "2027-03-01T10:00:00Z", "tables": [STOCK]}}


def build_last_chunk(**chunk):
    return {"chunk": chunk, "last": True}


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([], "ended before a chunk marked last"),
        ([FIRST_CHUNK], "ended before a chunk marked last"),
        ([FIRST_CHUNK, build_last_chunk(), build_last_chunk()], "follows the one marked last"),
        ([FIRST_CHUNK, build_last_chunk(force=True)], "Only a snapshot's first chunk"),
        (
            [
                FIRST_CHUNK,
                build_last_chunk(tables=[build_table_rows("stock", "sku,on_hand\nY,lots")]),
            ],
            "stock, row 2, col",
        ),
        (
            [FIRST_CHUNK, build_last_chunk(tables=[build_table_rows("stock", "sku,on_hand\nY")])],
            "row 2: it has 1 cells",
        ),
        (
            [FIRST_CHUNK, build_last_chunk(tables=[build_table_rows("stock", "on_hand,sku\n1,Y")])],
            "the same columns",
        ),
        (
            [FIRST_CHUNK, build_last_chunk(tables=[build_table_rows("load", "day,day")])],
            "each of its columns once",
        ),
        (
            [FIRST_CHUNK, build_last_chunk(tables=[build_table_rows("load", "hours\n1")])],
            "no column 'hours'",
        ),
        (
            [FIRST_CHUNK, build_last_chunk(tables=[{"table": "load", "rows": [{}]}])],
            "rows but no columns",
        ),
        (
            [FIRST_CHUNK, build_last_chunk(tables=[build_table_rows("items", "sku\nX")])],
            "takes no table 'items'",
        ),
        (
            [
                FIRST_CHUNK,
                build_last_chunk(
                    tables=[build_table_rows("stock", "sku,on_hand\nY," + "9" * 2**20)]
                ),
            ],
            "1 MiB",
        ),
        (
            [build_last_chunk(**FIRST_CHUNK["chunk"] | {"as_of": "2027-03-01T10:00"})],
            "not a time with a zone",
        ),
        (
            [build_last_chunk(**FIRST_CHUNK["chunk"] | {"as_of": "0001-01-01T00:00+05:00"})],
            "not a time with a zone",
        ),
        ([build_last_chunk(**FIRST_CHUNK["chunk"] | {"sites": [""]})], "sites, row 1"),
        ([build_last_chunk(**FIRST_CHUNK["chunk"] | {"tables": []})], "has no tables"),
        ([build_last_chunk(**FIRST_CHUNK["chunk"] | {"request_id": ""})], "request_id must be"),
        (
            [
                build_last_chunk(
                    **FIRST_CHUNK["chunk"]
                    | {"tables": [build_table_rows("stock", "sku,on_hand,unit\nX,1,keg")]}
                )
            ],
            "no unit 'keg'",
        ),
    ],
)
def test_invalid_snapshot_reports_cause_and_stores_nothing(store, chunks, cause):
    ingest = IngestDriver(store, max_snapshot_mib=1)
    with pytest.raises(InvalidInputError, match=cause):
        ingest.call_stream("StreamSnapshot", *chunks)
    assert not any(ingest.read_all_tables().values())


@pytest.fixture
def ingest_with_supply(ingest):
    units = build_table_rows("units", "sku,unit,base_quantity\nX,box,12")
    ingest.call_unary("PutMasterData", "master", tables=[units])
    receipts = build_table_rows("receipts", "sku,quantity,due_on,reference\nX,40,2027-03-01,PO1")
    ingest.call_unary(
        "PutSnapshot", "snapshot", as_of="2027-03-01T10:00:00Z", tables=[STOCK, receipts]
    )
    return ingest


GOODS_RECEIPT = {
    "occurred_at": "2027-03-01T11:00:00Z",
    "stock": [{"sku": "X", "quantity": "2", "unit": "box"}],
    "receipts": [{"sku": "X", "quantity": "-24", "reference": "PO1"}],
}


def test_movement_stores_supply_order_customer_and_priority(ingest_with_supply):
    line = {"sku": "X", "quantity": "1", "due_on": "2027-03-02"}
    ingest_with_supply.call_unary(
        "PostMovement",
        occurred_at=GOODS_RECEIPT["occurred_at"],
        demand=[line | {"customer_id": " C1 ", "priority": -2}, line | {"supply_order_id": "WO1 "}],
        load=[{"work_center": "M", "minutes": "1", "day": "2027-03-02", "supply_order_id": "WO1"}],
    )
    store = ingest_with_supply.store
    demand = read_stored_rows(store, "demand", "customer_id", "priority", "supply_order_id")
    assert demand == [("C1", -2, None), (None, None, "WO1")]
    assert read_stored_rows(store, "load", "supply_order_id") == [("WO1",)]


def test_movement_changes_every_table_once(ingest_with_supply):
    changes = {
        "demand": [{"sku": "X", "quantity": "-1"}],
        "load": [{"work_center": "M", "minutes": "30", "day": "2027-03-02"}],
        "closed_promises": [{"reference": "SO1"}],
    }
    for _ in range(2):
        assert ingest_with_supply.call_unary(
            "PostMovement", **GOODS_RECEIPT, **changes
        ).unmatched == ["demand[0]"]
    assert read_stored_rows(ingest_with_supply.store, "stock", "on_hand") == [("29",)]
    assert read_stored_rows(ingest_with_supply.store, "receipts", "quantity") == [("16",)]
    assert read_stored_rows(ingest_with_supply.store, "load", "work_center", "minutes") == [
        ("M", "30")
    ]
    assert read_stored_rows(ingest_with_supply.store, "closed_promises") == [
        ("SO1", None, None, None)
    ]
    early = ingest_with_supply.call_unary(
        "PostMovement", "r2", **GOODS_RECEIPT | {"occurred_at": "2027-03-01T10:00:00Z"}
    )
    assert early.already_counted == ["stock[0]", "receipts[0]"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"occurred_at": ""}, "occurred_at: '' is not a time"),
        ({"occurred_at": "2027-03-01T13:00:00Z"}, "in the future"),
        ({"stock": [], "receipts": []}, "has 0 changes"),
        ({"demand": [{"sku": "X", "quantity": "NaN"}]}, r"demand\[0\].quantity: 'NaN'"),
        ({"demand": [{"sku": "X", "quantity": "0"}]}, "is 0"),
        ({"demand": [{"sku": "X", "quantity": "1"}]}, "needs its due_on"),
        ({"demand": [{"sku": "X", "quantity": "1", "due_on": "soon"}]}, "column due_on"),
        ({"demand": [{"sku": "X", "quantity": "-1", "unit": "keg"}]}, "no unit 'keg'"),
        ({"demand": [{"quantity": "-1"}]}, "column sku"),
        ({"receipts": [{"sku": "X", "quantity": "-1", "priority": 2}]}, "only demand has a"),
        ({"closed_promises": [{}]}, "expected promise_id or reference"),
    ],
)
def test_invalid_movement_reports_cause_and_stores_nothing(ingest_with_supply, fields, cause):
    before = ingest_with_supply.read_all_tables()
    with pytest.raises(InvalidInputError, match=cause):
        ingest_with_supply.call_unary("PostMovement", **GOODS_RECEIPT | fields)
    assert ingest_with_supply.read_all_tables() == before


def test_snapshot_omitting_site_requires_sites(ingest):
    both_sites = build_table_rows("stock", "sku,on_hand,site\nX,5,A\nX,3,B")
    ingest.call_unary(
        "PutSnapshot", "first", as_of=make_instant(1).isoformat(), tables=[both_sites]
    )
    fields = {
        "as_of": make_instant(2).isoformat(),
        "tables": [build_table_rows("stock", "sku,on_hand,site\nX,4,A")],
    }
    with pytest.raises(FailedPreconditionError, match="no rows for B"):
        ingest.call_unary("PutSnapshot", **fields)
    ingest.call_unary("PutSnapshot", **fields, sites=["A", "B"])
    assert read_stored_rows(ingest.store, "stock", "site", "on_hand") == [("A", "4")]
