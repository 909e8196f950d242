import pytest

from canship.core.errors import NotFoundError
from tests.support.plant import parse_test_day

TABLES = {
    "customers": "customer_id,segment,region; C1,retail,EU; C2,retail,US",
    "lanes": "site,region,transit_days; MAIN,EU,1; MAIN,US,5; MAIN,JP,9",
    "restrictions": "sku,kind,region; B,blocked_for,US; X,only_for,JP",
    "stock": "sku,on_hand; A,10; B,10; X,10",
}


def get_arrival_day(reply):
    return parse_test_day(reply.lines[0].schedule[0].arrive_date)


@pytest.mark.parametrize(
    ("customer_id", "region", "expected_skus"),
    [
        ("C1", "", "AB"),
        ("C1", "US", "A"),
        ("C1", "JP", "ABX"),
        ("C2", "EU", "A"),
        ("", "EU", "A"),
        ("NEW", "JP", "AX"),
    ],
)
def test_restrictions_follow_the_ship_to_region(create_plant, customer_id, region, expected_skus):
    plant = create_plant(**TABLES)
    reply = plant.check_order("A=1", "B=1", "X=1", customer_id=customer_id, region=region)
    assert "".join(line.sku for line in reply.lines if line.schedule) == expected_skus


def test_promise_keeps_its_region_and_split_sites(create_plant):
    plant = create_plant(**TABLES)
    hold = plant.hold_order("A=5", customer_id="C1", region="JP", split_sites=True)
    plant.restart()
    amended = plant.amend_promise(hold.promise_id, "A=4", "X=1")
    assert (get_arrival_day(hold), get_arrival_day(amended)) == (10, 10)
    assert (amended.status.region, amended.status.split_sites) == ("JP", True)
    plant.call_rpc("Confirm", promise_id=hold.promise_id)
    plant.put_supply(stock="sku,on_hand; A,0; B,1; X,10", receipts="sku,quantity,due_on; A,4,@3")
    plant.call_rpc("Repromise", apply=True)
    assert get_arrival_day(plant.call_rpc("Get", promise_id=hold.promise_id)) == 12
    plant.put_master(restrictions="sku,kind,region; A,blocked_for,JP")
    assert plant.list_risks() == {hold.promise_id: ["RESTRICTION"]}


def test_amendment_changes_the_region(create_plant):
    plant = create_plant(**TABLES)
    promise_id = plant.hold_order("A=5", region="JP", split_sites=True).promise_id
    amended = plant.amend_promise(promise_id, "A=5", region="EU", split_sites=False)
    assert (get_arrival_day(amended), amended.status.split_sites) == (2, False)


def test_misspelled_region_is_refused(create_plant):
    with pytest.raises(NotFoundError, match="There is no region 'us'"):
        create_plant(**TABLES).check_order("B=1", customer_id="C1", region="us")


@pytest.mark.parametrize("customer_id", ["", "NEW"])
def test_unknown_customer_gets_nothing_that_is_allocated_to_a_segment(create_plant, customer_id):
    allocations = "sku,from_day,to_day,quantity,segment; A,@1,@999,2,retail"
    plant = create_plant(**TABLES, allocations=allocations)
    assert plant.check_line("A=5", customer_id="C1").unmet_quantity == "3"
    line = plant.check_line("A=5", customer_id=customer_id)
    assert line.unmet_quantity == "5"
    assert "has allocations" in line.constraint.message
