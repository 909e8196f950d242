import pytest

from canship.server.promises.findings import find_plan_problems

STOCK = "sku,on_hand;X,100"
DEMAND = "sku,quantity,due_on,reference,customer_id,supply_order_id;"


def get_examples(plant, problem):
    plant.ledger.refresh_from_store()
    findings = find_plan_problems(plant.ledger)
    return [example for f in findings if problem in f.problem for example in f.examples]


def test_reported_and_supplied_promise_has_no_findings(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days;X,buy,5", stock=STOCK)
    plant.confirm_promise("X=150", reference="SO1", delivery="DELIVERY_POLICY_LINE")
    plant.put_supply(stock=STOCK, demand=DEMAND + "X,150,@6,SO1,,;X,900,@30,SO2,C2,")
    assert get_examples(plant, "") == []


def test_negative_balance_is_named_with_its_first_day(create_plant):
    plant = create_plant(
        stock="sku,on_hand,safety_stock;X,10,;SAFE,10,5",
        receipts="sku,quantity,due_on;X,50,@9",
        demand="sku,quantity,due_on;X,8,@2;X,5,@4;X,5,@5;SAFE,10,@2",
    )
    assert get_examples(plant, "negative") == ["X at site 'MAIN' (-3 on 2027-03-04)"]


@pytest.mark.parametrize(("late_receipt_days", "expected_count"), [(0, 1), (5, 0)])
def test_overdue_receipt_is_named_if_an_order_waits(
    create_plant, late_receipt_days, expected_count
):
    receipts = "sku,quantity,due_on,supply_order_id;PART,5,@2,PO1;IDLE,5,@2,PO2"
    plant = create_plant(
        {"late_receipt_days": late_receipt_days},
        items="sku,procurement;X,make",
        bom="parent_sku,component_sku,quantity;X,PART,1",
        stock="sku,on_hand;IDLE,1",
        receipts=receipts,
    )
    plant.confirm_promise("X=5", "IDLE=1", requested_date="2027-03-20")
    assert get_examples(plant, "overdue") == []
    plant.advance_clock(days=2)
    expected = ["PO1 of PART at site 'MAIN' (due 2027-03-02)"]
    assert get_examples(plant, "overdue") == expected[:expected_count]


def test_unreported_promise_is_named_after_a_whole_working_day(create_plant):
    plant = create_plant(sites="site,workdays;MAIN,Mon Thu Fri", stock=STOCK)
    fields = {"requested_date": "2027-03-25"}
    unreported = plant.confirm_promise("X=1", reference="SO1", **fields)
    plant.confirm_promise("X=2", reference="SO2", **fields)
    plant.hold_order("X=3", hold_seconds=10**6, **fields)
    tables = {"stock": STOCK, "demand": DEMAND + "X,2,@25,SO2,,"}
    plant.advance_clock(days=3)
    plant.put_supply(**tables)
    plant.advance_clock(days=1)
    assert get_examples(plant, "missing") == []
    plant.put_supply(**tables)
    assert get_examples(plant, "missing") == [f"{unreported} / SO1"]


@pytest.mark.parametrize(
    ("row", "expected_count"),
    [
        ("X,30,@10,,,", 1),
        ("X,30,@17,SO7,C1,", 1),
        ("X,30,@10,,,;X,30,@10,,,;X,4,@10,,,", 2),
        ("X,30,@18,,,", 0),
        ("X,31,@10,,,", 0),
        ("Y,30,@10,,,", 0),
        ("X,30,@10,SO7,C2,", 0),
        ("X,30,@10,,,WO1", 0),
        ("X,30,@10,SO1,C1,", 0),
    ],
)
def test_row_that_resembles_a_promise_is_named_once(create_plant, row, expected_count):
    older_order = DEMAND + "X,30,@10,SO0,C1,"
    plant = create_plant(stock="sku,on_hand;X,900", demand=older_order)
    for reference in ("SO1", ""):
        fields = {"customer_id": "C1", "requested_date": "2027-03-10"}
        plant.confirm_promise("X=30", reference=reference, **fields)
    plant.put_supply(stock="sku,on_hand;X,900", demand=f"{older_order};{row}")
    assert len(get_examples(plant, "untagged copy")) == expected_count
