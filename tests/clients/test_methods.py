"""The clients' methods, with Python values in and out, against a real gateway."""

import asyncio
from datetime import UTC, date, datetime
from decimal import Decimal

import grpc
import pytest

from canship.clients import AsyncClient, Client
from canship.clients.calls import UnaryCall
from canship.clients.conversion import build_message, parse_message
from canship.core.settings import Settings
from canship.server.transport.methods import METHODS, SERVICES
from canship.v1.ingest_pb2 import PutSnapshotRequest
from canship.v1.promise_pb2 import CheckRequest, PromiseStatus
from canship.v1.recommendation_pb2 import Reason, RecommendedLine
from tests.support.gateway import serve_in_thread, serve_with_endpoints

NOW = datetime(2027, 3, 1, 8, tzinfo=UTC)
TODAY = NOW.date()


def put_stock(client):
    rows = [{"sku": "SEAL", "on_hand": 100}, {"sku": "OIL", "on_hand": Decimal("2.5")}]
    client.put_snapshot(NOW, tables={"stock": rows})


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serve_in_thread(Settings(home=tmp_path_factory.mktemp("home"), now=NOW)) as address:
        with Client(address) as client:
            put_stock(client)
        yield address


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


def test_every_unary_rpc_has_its_own_method():
    calls = [
        UnaryCall(method)
        for service in SERVICES
        for method in service.methods
        if not (method.client_streaming or method.server_streaming)
    ]
    with Client() as client:
        documented = {getattr(client, call.method_name).__doc__.split()[1] for call in calls}
    assert documented == {f"{call.descriptor.full_name}." for call in calls}
    assert len(calls) == sum(not (m.is_streaming or m.has_reply_stream) for m in METHODS.values())


def test_check_takes_and_returns_decimals_and_dates(client):
    reply = client.check({"SEAL": 4, "OIL": Decimal("3")}, requested_date=date(2027, 3, 3))
    seal, oil = reply.lines
    assert (seal.quantity, seal.constraint) == (Decimal(4), None)
    (shipment,) = seal.schedule
    assert (shipment.ship_date, shipment.arrive_date) == (date(2027, 3, 3), None)
    assert (repr(oil.unmet_quantity), oil.constraint.kind) == ("Decimal('0.5')", "supply")
    assert reply.supply.as_of == NOW
    (site,) = client.get_availability("OIL", days=1).sites
    assert {type(value) for value in vars(site.days[0]).values()} <= {date, Decimal, type(None)}
    assert site.days[0].available == Decimal("2.5")


def test_reply_is_accepted_as_input(client):
    lines = [{"sku": "SEAL", "quantity": 1, "line_id": "10"}]
    held = client.hold(lines, accepted=client.check(lines).lines, delivery="order")
    assert (held.status.state, held.status.delivery) == ("held", "order")
    assert client.amend(held.promise_id, {"SEAL": 2}).lines[0].quantity == 2
    assert client.release(held.promise_id).status.state == "released"
    assert client.get_promise(held.promise_id).history[-1].changed_at == NOW


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.1 + 0.2, "0.3"), (0.1, "0.1"), (1e-7, "0.0000001"), (Decimal("1E+3"), "1000"), ("2", "2")],
)
def test_quantity_is_sent_as_plain_decimal(value, text):
    assert build_message(CheckRequest.DESCRIPTOR, {"lines": {"A": value}}).lines[0].quantity == text


def test_table_rows_maps_and_unknown_enum_values_are_converted():
    rows = [{"sku": "A", "sellable": False}, {"sku": "B", "day": TODAY}]
    (table,) = build_message(PutSnapshotRequest.DESCRIPTOR, {"tables": {"items": rows}}).tables
    assert table.columns == ["sku", "sellable", "day"]
    assert [row.cells for row in table.rows] == [["A", "false", ""], ["B", "", "2027-03-01"]]
    assert parse_message(Reason(facts={"quantity": "x"})).facts == {"quantity": "x"}
    line = parse_message(RecommendedLine(quantity_low="2", value="9.90"))
    assert (line.quantity_low, line.value, line.probability) == (2, Decimal("9.90"), None)
    status = parse_message(PromiseStatus(state=99))
    assert (status.state, status.origin) == (99, None)


@pytest.mark.parametrize(
    ("arguments", "fields", "message"),
    [
        ([{"SEAL": 1}], {"customer": "C1"}, "no field 'customer'; expected one of customer_id"),
        ([{"SEAL": 1}], {"delivery": "whole"}, "expected one of partial, line, order"),
        ([{"SEAL": [1]}], {}, "quantity has"),
        (["SEAL"], {}, "expected a list"),
        ([["SEAL"]], {}, "expected a dict"),
        ([{"SEAL": 1}, "C1"], {}, "takes lines by position"),
        ([{"SEAL": 1}], {"lines": {}}, "each field once"),
    ],
)
def test_invalid_arguments_are_named(client, arguments, fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        client.check(*arguments, **fields)


def test_pager_iterates_over_all_pages_repeatedly(client):
    ids = [client.hold({"SEAL": 1}, customer_id="paged").promise_id for _ in range(5)]
    pager = client.list_promises(customer_id="paged", state="held", page_size=2)
    assert [promise.promise_id for promise in pager] == ids[::-1]
    assert [len(page.promises) for page in pager.iterate_pages()] == [2, 2, 1]


def test_async_client_has_same_methods(address):
    async def run_calls():
        async with AsyncClient(address) as client:
            events = await client.watch_promises(kinds=["confirmed"])
            ids = [(await client.hold({"SEAL": 1}, customer_id="a")).promise_id for _ in range(3)]
            await client.confirm(ids[0])
            event = await anext(events)
            await events.aclose()
            assert (event.kind, event.promise_id, event.occurred_at) == ("confirmed", ids[0], NOW)
            pager = client.list_promises(customer_id="a", page_size=2)
            assert [promise.promise_id async for promise in pager] == ids[::-1]

    asyncio.run(run_calls())


def test_watch_raises_at_once_for_unknown_cursor(client):
    with pytest.raises(grpc.RpcError, match="not from this store"):
        client.watch_promises("999999-0")


@pytest.mark.parametrize("client_class", [Client, AsyncClient])
def test_watch_resumes_after_gateway_restarts(tmp_path, client_class):
    def confirm_promise(address):
        with Client(address) as client:
            put_stock(client)
            return client.confirm(client.hold({"SEAL": 1}).promise_id).promise_id

    async def get_result(value):
        return await value if client_class is AsyncClient else value

    async def read_promise_id(events):
        return (await anext(events) if client_class is AsyncClient else next(events)).promise_id

    async def watch_across_restart():
        with serve_in_thread(settings) as address:
            watcher = client_class(address)
            events = await get_result(watcher.watch_promises())
            assert confirm_promise(address) == await read_promise_id(events)
        with serve_with_endpoints(settings, address):
            expected_ids = [confirm_promise(address) for _ in range(2)]
            assert [await read_promise_id(events) for _ in range(2)] == expected_ids
            await get_result(watcher.close())

    settings = Settings(home=tmp_path, now=NOW)
    asyncio.run(watch_across_restart())
