"""`canship erase-customer` leaves the id in no table or file, and the plan as it was."""

import re
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from canship.core.errors import FailedPreconditionError
from canship.core.store import erasure, schema
from canship.core.tables import CUSTOMERS, ORDERS, TABLES
from canship.server.transport.stored_replies import rewrite_reply
from tests.support.commands import invoke_canship
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.plant import PlantDriver, format_test_day, get_schedule
from tests.support.processes import wait_until

ID, NAME = "Kö-4711", "Quaxel & Zorn"
STOCK = "sku,on_hand; A,20; B,5; R,5"
DEMAND = (
    "sku,quantity,due_on,reference,customer_id; "
    f"A,3,@3,SO-1,{ID}; B,4,@3,SO-2,{ID}; B,4,@3,SO-3,C2; A,1,@4,,{ID}"
)
MASTER_DATA = {
    "customers": f"customer_id,name,segment; {ID},{NAME},oem; C2,Other,oem",
    "allocations": f"sku,from_day,to_day,quantity,customer_id; A,@1,@30,15,{ID}",
    "restrictions": f"sku,kind,customer_id,region; A,only_for,{ID},; R,blocked_for,,north",
}


def run_erasure(plant, *arguments, status=0):
    result = invoke_canship(plant.settings.home, "erase-customer", *arguments, status=status)
    return result.stdout + result.stderr


def find_tables_with(store, text):
    """Scan every cell of every table that the database has."""
    spellings = {text, text.encode("unicode_escape").decode().replace("\\x", "\\u00")}
    with store.begin_read() as transaction:
        connection, found = transaction.connection, set()
        for name in sa.inspect(connection).get_table_names():
            for row in connection.exec_driver_sql(f'SELECT * FROM "{name}"'):
                cells = (c.decode(errors="ignore") if isinstance(c, bytes) else str(c) for c in row)
                if any(spelling in cell for cell in cells for spelling in spellings):
                    found.add(name)
        return found


def read_database_files(plant):
    if not (url := plant.settings.store_url.get_secret_value()).startswith("postgres"):
        path = Path(url.removeprefix("sqlite:///"))
        return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    with plant.store.begin_read() as transaction:
        transaction.connection.exec_driver_sql("CHECKPOINT")
        files = transaction.connection.exec_driver_sql(
            "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class "
            "WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
        )
        return b"".join(files.scalars())


def send_erp_data(plant, tmp_path):
    """Send the customer through every kind of write that an ERP makes."""
    plant.put_master(**MASTER_DATA)
    plant.put_supply(stock=STOCK, demand=DEMAND)
    plant.advance_clock(seconds=1)
    line = {"sku": "A", "quantity": "1", "due_on": format_test_day(5), "reference": "SO-4"}
    plant.call_rpc(
        "PostMovement", occurred_at=plant.now.isoformat(), demand=[{**line, "customer_id": ID}]
    )
    plant.call_rpc("RecordEvents", events=[{"customer_id": ID, "sku": "A", "kind": "view"}])
    orders = [
        {"order_id": f"O-{index}", "customer_id": each, "lines": [{"sku": "A", "quantity": "2"}]}
        for index, each in enumerate((ID, "C2"))
    ]
    plant.call_rpc("RecordOrders", orders=orders)
    (path := tmp_path / "reviews.csv").write_text(
        f"sku,text,customer_id\nA,By {NAME},{ID}", "utf-8"
    )
    invoke_canship(plant.settings.home, "import", path)


def describe_plan(plant):
    """Return all that the API tells of live orders and supply, except their customers."""
    promises = plant.list_live_promises()
    for promise in promises:
        promise.status.ClearField("customer_id")
        for line in promise.lines:
            line.constraint.message = re.sub(r"customer '.*?'", "", line.constraint.message)
    risks = {key: list(value.risks) for key, value in plant.list_promises_at_risk().items()}
    orders = {each.promise_id: (each.lines, each.status) for each in promises}
    return orders, risks, plant.get_atp("A", 9), plant.get_atp("B", 9)


@pytest.fixture
def plant(store_url, tmp_path, monkeypatch):
    with PlantDriver({"store_url": store_url}, stock=STOCK, **MASTER_DATA) as plant:
        monkeypatch.setenv("CANSHIP_STORE_URL", store_url)
        plant.first_hold = plant.build_request(
            "Hold", customer_id=ID, lines=[{"sku": sku, "quantity": "3"} for sku in "AR"]
        )
        plant.first_reply = plant.send_request("Hold", plant.first_hold)
        plant.call_rpc("Confirm", promise_id=plant.first_reply.promise_id, reference="SO-1")
        plant.hold_order("A=1", customer_id=ID)
        plant.confirm_promise("A=2", customer_id=ID, reference="SO-0")
        plant.call_rpc(
            "PostMovement",
            occurred_at=plant.now.isoformat(),
            closed_promises=[{"reference": "SO-0"}],
        )
        send_erp_data(plant, tmp_path)
        yield plant


def test_id_is_in_no_table_or_file_and_does_not_return(plant, tmp_path):
    plan = describe_plan(plant)
    assert plan[1] and ID in plant.first_reply.lines[1].constraint.message
    expected_tables = {name for name, table in TABLES.items() if "customer_id" in table.schema}
    expected_tables |= {"promises", "promise_events", "replies", "changes", "movement_log"}
    assert find_tables_with(plant.store, ID) >= {*expected_tables, "ended_shipments"}
    assert ID.encode() in read_database_files(plant)
    schedule = get_schedule(plant.check_line("A=20", customer_id=ID))
    assert schedule == {1: 9, 31: 5}  # The allocation of 15 has 9 left, and ends on day 30.

    output = run_erasure(plant, ID)
    assert "No model version holds the id" in output and "remains" not in output
    for text in (ID, NAME):
        assert find_tables_with(plant.store, text) == set()
        assert text.encode() not in read_database_files(plant)
    assert describe_plan(plant) == plan

    retry = plant.send_request("Hold", plant.first_hold)
    assert retry.promise_id == plant.first_reply.promise_id
    pseudonym = retry.status.customer_id
    assert pseudonym.startswith("erased-") and pseudonym in output
    assert get_schedule(plant.check_line("A=20", customer_id=pseudonym)) == schedule

    send_erp_data(plant, tmp_path)
    assert find_tables_with(plant.store, ID) == find_tables_with(plant.store, NAME) == set()
    orders, *rest = describe_plan(plant)
    assert rest == list(plan[1:])
    # The snapshot has closed SO-4, and the movement has entered it again.
    for promise_id, (lines, status) in plan[0].items():
        assert status.reference == "SO-4" or orders[promise_id] == (lines, status)
    with plant.store.begin_read() as transaction:
        sales = transaction.read_rows(ORDERS, columns=("customer_id", "quantity")).rows()
        names = dict(transaction.read_rows(CUSTOMERS, columns=("customer_id", "name")).rows())
    assert sales == [(None, "2"), ("C2", "2")]
    assert names == {pseudonym: None, "C2": "Other"}


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_erased_id_cannot_hold_until_readmitted(plant, tmp_path):
    plan = describe_plan(plant)
    assert "Check the id" in run_erasure(plant, "Kö-471", status=1)
    assert "is not erased" in run_erasure(plant, "Kö-471", "--readmit", status=1)
    assert run_erasure(plant, ID).split()[:8] == run_erasure(plant, f" {ID}").split()[:8]
    plant.put_supply(stock=f"{STOCK}; C,1", demand=DEMAND)
    with pytest.raises(FailedPreconditionError, match="--readmit"):
        plant.hold_order("C=1", customer_id=ID)
    run_erasure(plant, ID, "--readmit")
    assert find_tables_with(plant.store, "erased-") == set()
    send_erp_data(plant, tmp_path)
    assert describe_plan(plant)[0].keys() >= {
        promise_id for promise_id, (_, status) in plan[0].items() if status.reference != "SO-4"
    }
    assert plant.hold_order("A=1", customer_id=ID).status.customer_id == ID


def test_sku_and_quantity_that_equal_the_id_are_kept():
    with PlantDriver(stock="sku,on_hand; 7,20") as plant:
        lines = [{"sku": "7", "quantity": "7"}]
        requests = [plant.build_request("Hold", customer_id=c, lines=lines) for c in ("7", "C2")]
        replies = [plant.send_request("Hold", request) for request in requests]
        assert "stock.sku" in run_erasure(plant, "7").partition("The same text remains")[2]
        retries = [plant.send_request("Hold", request) for request in requests]
        assert retries[1] == replies[1] and retries[0].lines == replies[0].lines
        assert retries[0].status.customer_id.startswith("erased-")
        assert plant.get_atp("7") == [6]


def test_erased_id_does_not_return_in_reply_of_hold_that_reserves_nothing():
    restrictions = "sku,kind,segment; R,blocked_for,oem"
    with PlantDriver(stock=STOCK, restrictions=restrictions) as plant:
        plant.hold_order("A=1", customer_id=ID)
        run_erasure(plant, ID)
        assert ID in plant.check_line("R=1", customer_id=ID).constraint.message
        with pytest.raises(FailedPreconditionError, match="--readmit"):
            plant.hold_order("R=1", customer_id=ID)
        assert find_tables_with(plant.store, ID) == set()


def test_similar_ids_are_kept_and_pseudonym_cannot_be_erased():
    demand = "sku,quantity,due_on,reference,customer_id; A,1,@2,C1-7,C1; A,2,@2,C1,C10"
    with PlantDriver(stock=STOCK, demand=demand) as plant:
        output = run_erasure(plant, "C1")
        assert "promises.reference" in output.partition("The same text remains")[2]
        pseudonym = re.search(r"erased-\w+", output)[0]
        assert "is the pseudonym" in run_erasure(plant, pseudonym, status=1)
        plant.put_supply(stock=STOCK, demand=demand)
        statuses = [promise.status for promise in plant.call_rpc("List").promises]
        owners = sorted((status.reference, status.customer_id) for status in statuses)
        assert owners == [("C1", "C10"), ("C1-7", pseudonym)]
        assert plant.get_atp("A") == [17]


def test_later_table_is_covered_without_registration(store):
    columns = [sa.Column("key", sa.Text, primary_key=True), sa.Column("state", sa.JSON)]
    table = sa.Table("later", schema.metadata, *columns, sa.Column("payer_customer_id", sa.Text))
    with ExitStack() as stack:
        stack.callback(schema.metadata.remove, table)
        with store.begin_write() as transaction:
            table.create(transaction.connection)
            row = {"key": "k", "state": {"customer_id": ["C2", ID]}, "payer_customer_id": ID}
            transaction.connection.execute(table.insert(), row)
            pseudonym, row_counts = erasure.erase_customer(transaction, ID, rewrite_reply)
            assert row_counts == {"later": 1}
            assert transaction.connection.execute(table.select()).all() == [
                ("k", {"customer_id": ["C2", pseudonym]}, pseudonym)
            ]


def test_gateway_forgets_customer_and_model_version_is_named(new_trained_plant):
    settings = new_trained_plant()
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        assert api.Recommend(customer_id="C1001").fallbacks == []
        output = invoke_canship(settings.home, "erase-customer", "C1001").stdout
        assert "Model versions that still hold the id: 1." in output
        wait_until(lambda: api.Recommend(customer_id="C1001").fallbacks)
        assert not api.ListCustomers(query="C1001").customers
        assert not api.ListPurchases(customer_id="C1001").purchases
    with closing(sqlite3.connect(settings.home / "canship.db")) as connection:
        assert not [line for line in connection.iterdump() if "C1001" in line]
