"""Demand rows that vanish, predate their promise, or carry unexpected values."""

from datetime import timedelta

import pytest

from tests.support.plant import format_test_day
from tests.support.supply_feeds import build_table_rows

ORDERS = "sku,quantity,due_on,reference"


def confirm_order(plant, line="A=10", **terms):
    return plant.confirm_promise(line, reference="SO1", requested_date=format_test_day(5), **terms)


@pytest.mark.parametrize("due_day", [5, 7])
def test_line_that_vanishes_and_returns_is_monitored(create_plant, due_day):
    plant = create_plant(stock="sku,on_hand; A,10")
    promise_id = confirm_order(plant)
    plant.put_supply(stock="sku,on_hand; A,10", demand=f"{ORDERS}; A,10,@5,SO1")
    plant.put_supply(stock="sku,on_hand; A,10")
    plant.put_supply(demand=f"{ORDERS}; A,10,@{due_day},SO1")
    assert plant.list_risks() == {promise_id: ["SHORTAGE"]}


def test_line_that_moves_to_another_site_is_monitored(create_plant):
    stock = "site,sku,on_hand; N,A,10; S,A,0"
    plant = create_plant(
        sites="site,cutoff,workdays; N,14:00,Mon-Sun; S,14:00,Mon-Sun", stock=stock
    )
    promise_id = confirm_order(plant)
    for site, expected in (("N", {}), ("S", {promise_id: ["SHORTAGE"]}), ("N", {})):
        plant.put_supply(stock=stock, demand=f"site,{ORDERS}; {site},A,10,@5,SO1")
        assert plant.list_risks() == expected


def test_export_from_before_the_hold_does_not_acknowledge_it(create_plant):
    plant = create_plant(stock="sku,on_hand; A,20")
    as_of = plant.now + timedelta(minutes=1)
    plant.advance_clock(hours=1)
    confirm_order(plant)
    row = {"sku": "A", "quantity": "10", "due_on": format_test_day(3), "reference": "SO1"}
    tables = {"stock": [{"sku": "A", "on_hand": "20"}], "demand": [row]}
    tables = [build_table_rows(*table) for table in tables.items()]
    plant.call_rpc("PutSnapshot", as_of=as_of.isoformat(), tables=tables)
    assert plant.get_atp("A") == [0]
    for rows in ("A,10,@3,SO1", "A,10,@3,SO1; A,10,@5,SO1"):
        plant.put_supply(stock="sku,on_hand; A,20", demand=f"{ORDERS}; {rows}")
        assert (plant.get_atp("A"), plant.list_risks()) == ([0], {})


def test_component_row_with_a_customer_belongs_to_its_work_order(create_plant):
    plant = create_plant(stock="sku,on_hand; PUMP,10")
    promise_id = confirm_order(plant, "PUMP=10", customer_id="C1")
    header = f"{ORDERS},supply_order_id,customer_id"
    for on_hand, expected in ((10, []), (0, [promise_id])):
        plant.put_supply(
            stock=f"sku,on_hand; MOTOR,{on_hand}",
            receipts="sku,quantity,due_on,supply_order_id; PUMP,10,@4,MO1",
            demand=f"{header}; MOTOR,10,@3,SO1,MO1,C1; PUMP,10,@5,SO1,MO1,C1",
        )
        assert list(plant.list_risks()) == expected


def test_line_postponed_to_the_last_date_is_listed(create_plant):
    plant = create_plant(
        customers="customer_id,region; C1,DE",
        lanes="site,region,transit_days; MAIN,DE,2",
        stock="sku,on_hand; A,10",
    )
    confirm_order(plant, customer_id="C1")
    for due_on in ("@3", "9999-12-31"):
        plant.put_supply(stock="sku,on_hand; A,10", demand=f"{ORDERS}; A,10,{due_on},SO1")
    (promise,) = plant.list_all_pages("List", "promises")
    assert promise.lines[0].schedule[0].ship_date == "9999-12-31"


def test_receipt_on_the_last_date_is_a_risk(create_plant):
    plant = create_plant(sites="site,cutoff,handling_days; MAIN,14:00,1", stock="sku,on_hand; A,10")
    promise_id = confirm_order(plant)
    plant.put_supply(receipts=f"{ORDERS}; A,10,9999-12-31,SO1")
    assert plant.list_risks() == {promise_id: ["SHORTAGE"]}


def test_row_of_another_customer_does_not_acknowledge(create_plant):
    plant = create_plant(stock="sku,on_hand; A,25")
    confirm_order(plant, customer_id="C1")
    for rows in ("A,10,@5,SO1,C2", "A,10,@5,SO1,C2; A,10,@5,SO1,C1"):
        plant.put_supply(stock="sku,on_hand; A,25", demand=f"{ORDERS},customer_id; {rows}")
        assert plant.get_atp("A") == [5]


def test_new_reference_keeps_the_demand_tagged_with_the_promise_id(create_plant):
    plant = create_plant(stock="sku,on_hand; A,20; B,10")
    promise_id = confirm_order(plant)
    demand = f"sku,quantity,due_on,promise_id; B,10,@3,{promise_id}"
    plant.put_supply(stock="sku,on_hand; A,20; B,10", demand=demand)
    plant.call_rpc("Confirm", promise_id=promise_id, reference="SO2")
    confirm_order(plant)
    assert plant.get_atp("B") == [0]
