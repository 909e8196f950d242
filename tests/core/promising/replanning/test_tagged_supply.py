"""A tagged receipt serves its own orders once, and a customized line keeps its received goods."""

import pytest

from tests.support.plant import format_test_day

ORDERS = "sku,quantity,due_on,reference"
SALES = f"{ORDERS},customer_id"
CUSTOMIZED_LINE = {"sku": "PUMP", "quantity": "5", "components": [{"sku": "PART", "quantity": "1"}]}
SALES_LINE = f"{ORDERS}; PUMP,5,@5,SO1"


def test_promises_with_one_reference_share_its_receipt(create_plant):
    plant = create_plant(receipts=f"{ORDERS}; A,20,@5,PO1")
    _, second = (plant.confirm_promise("A=10", reference="SO1") for _ in range(2))
    for quantity, expected in ((20, []), (14, [second]), (20, [])):
        receipts = f"{ORDERS}; A,{quantity},@5,SO1"
        plant.put_supply(receipts=receipts, demand=f"{ORDERS}; A,20,@5,SO1")
        assert list(plant.list_risks()) == expected


def test_extension_does_not_reuse_the_promises_receipt(create_plant):
    plant = create_plant(receipts=f"{ORDERS}; A,10,@5,PO1")
    promise_id = plant.confirm_promise("A=10", reference="SO1", customer_id="C1")
    plant.put_supply(receipts=f"{ORDERS}; A,10,@5,SO1", demand=f"{SALES}; A,18,@5,SO1,C1")
    (extension_id,) = plant.list_risks()
    assert extension_id != promise_id
    assert plant.call_rpc("Get", promise_id=extension_id).risks[0].quantity == "8"


def test_order_combines_tagged_receipt_and_stock(create_plant):
    plant = create_plant(stock="sku,on_hand; A,15")
    plant.confirm_promise("A=15", reference="SO1", requested_date=format_test_day(5))
    for day in (3, 4):
        plant.put_supply(stock="sku,on_hand; A,5", receipts=f"{ORDERS}; A,10,@{day},SO1")
        assert not plant.list_risks()


def create_customized_order(create_plant, standard_stock=0):
    plant = create_plant(items="sku,procurement; PUMP,make", stock="sku,on_hand; PART,5")
    promise_id = plant.confirm_promise(
        CUSTOMIZED_LINE, reference="SO1", requested_date=format_test_day(5)
    )
    plant.put_supply(
        stock=f"sku,on_hand; PUMP,{standard_stock}",
        receipts=f"{ORDERS}; PUMP,5,@3,SO1",
        demand=SALES_LINE,
    )
    assert not plant.list_risks()
    return plant, promise_id


@pytest.mark.parametrize("elapsed_days", [0, 2, 3])
def test_customized_line_keeps_received_goods(create_plant, elapsed_days):
    plant, promise_id = create_customized_order(create_plant, standard_stock=2)
    for days in (elapsed_days, 1):
        plant.advance_clock(days=days)
        plant.put_supply(stock="sku,on_hand; PUMP,7", demand=SALES_LINE)
        assert (plant.list_risks(), plant.get_atp("PUMP")) == ({}, [2])
    plant.put_supply(stock="sku,on_hand; PUMP,4", demand=SALES_LINE)
    assert plant.list_risks() == {promise_id: ["SHORTAGE"]}


def test_standard_stock_does_not_replace_a_cancelled_customized_receipt(create_plant):
    plant, promise_id = create_customized_order(create_plant, standard_stock=9)
    plant.put_supply(stock="sku,on_hand; PUMP,9", demand=SALES_LINE)
    assert (list(plant.list_risks()), plant.get_atp("PUMP")) == ([promise_id], [9])
