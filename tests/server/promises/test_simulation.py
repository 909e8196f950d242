import pytest

from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.store.schema import metadata
from tests.support.plant import format_test_day
from tests.support.supply_feeds import build_table_rows

RECEIPTS = "sku,quantity,due_on,supply_order_id,reference; A,5,@5,PO1,; B,5,@5,,PO2"


def read_all_tables(plant):
    with plant.store.begin_read() as transaction:
        tables = metadata.tables.values()
        return [transaction.connection.execute(table.select()).all() for table in tables]


def list_changes(impact):
    return [(o.status.reference, o.delayed, o.old_days_late, o.days_late) for o in impact.orders]


@pytest.fixture
def plant(create_plant):
    plant = create_plant(stock="sku,on_hand", receipts=RECEIPTS)
    plant.confirm_promise("A=5", reference="SO1")
    plant.confirm_promise("B=5", reference="SO2")
    return plant


def test_delay_names_the_receipt_and_stores_nothing(create_plant, store_url):
    plant = create_plant({"store_url": store_url}, stock="sku,on_hand", receipts=RECEIPTS)
    plant.confirm_promise("A=5", reference="SO1")
    plant.confirm_promise("B=5", reference="SO2")
    stored = read_all_tables(plant)
    delays = [{"supply_order_id": "PO1", "days": 14}, {"supply_order_id": " PO2", "days": 2}]
    impact = plant.call_rpc("SimulateChanges", delays=delays).impact
    assert list_changes(impact) == [("SO1", True, 0, 14), ("SO2", True, 0, 2)]
    (risk,) = impact.orders[0].risks
    assert (risk.supply_order, risk.projected_date) == ("PO1", format_test_day(19))
    assert (impact.delayed_count, impact.old_at_risk_count, impact.at_risk_count) == (2, 0, 2)
    assert read_all_tables(plant) == stored
    assert plant.list_risks() == {}


def test_parts_apply_together_and_list_delayed_orders_first(plant):
    plant.put_supply(stock="sku,on_hand", receipts=RECEIPTS.replace("A,5,@5", "A,5,@9"))
    items = build_table_rows("items", "sku,procurement,lead_time_days\nA,buy,6")
    impact = plant.call_rpc(
        "SimulateChanges",
        master_data={"tables": [items]},
        movement={"receipts": [{"sku": "B", "quantity": "-2", "reference": "PO2"}]},
    ).impact
    assert list_changes(impact) == [("SO2", True, 0, 0), ("SO1", False, 4, 2)]
    assert (impact.delayed_count, impact.improved_count) == (1, 1)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({}, InvalidInputError),
        ({"delays": [{"supply_order_id": "PO9", "days": 1}]}, NotFoundError),
        ({"delays": [{"supply_order_id": "PO1", "days": 9_999}]}, InvalidInputError),
        ({"delays": [{"supply_order_id": "PO1", "days": 1}] * 2}, InvalidInputError),
        ({"movement": {"stock": [{"sku": "A", "quantity": "many"}]}}, InvalidInputError),
    ],
)
def test_invalid_scenario_is_refused(plant, fields, error):
    with pytest.raises(error):
        plant.call_rpc("SimulateChanges", **fields)
