"""Textbook cases of available and capable to promise, through the API."""

from datetime import datetime

import pytest

from canship.v1 import promise_pb2 as api
from tests.support.plant import get_planned_orders, get_schedule

COMPLETE_LINE = api.DELIVERY_POLICY_LINE


def test_atp_accounts_for_future_demand(create_plant):
    # The values are from Microsoft's Inventory Visibility manual.
    flows = {
        "demand": "sku,quantity,due_on; A,3,@1; A,15,@4",
        "receipts": "sku,quantity,due_on; A,10,@3; A,1,@5; A,3,@6",
    }
    plant = create_plant(stock="sku,on_hand; A,20", **flows)
    assert plant.get_atp("A", 7) == [12, 12, 12, 12, 13, 16, 16]
    assert get_schedule(plant.check_line("A=15")) == {1: 12, 5: 1, 6: 2}
    assert get_schedule(plant.check_line("A=15", delivery=COMPLETE_LINE)) == {6: 15}
    plant.put_supply(stock="sku,on_hand,safety_stock; A,20,5", **flows)
    assert plant.get_atp("A", 7) == [7, 7, 7, 7, 8, 11, 11]


def test_overdue_receipts_count_within_late_receipt_days(create_plant):
    # The values are from the Dynamics 365 manual.
    tables = {
        "receipts": "sku,quantity,due_on; A,200,@-2; A,100,@11",
        "demand": "sku,quantity,due_on; A,75,@0",
    }
    plant = create_plant({"late_receipt_days": 3}, **tables)
    assert plant.get_atp("A", 11) == [0, *[125] * 9, 225]
    assert get_schedule(plant.check_line("A=150", delivery=COMPLETE_LINE)) == {11: 150}
    for settings in ({}, {"late_receipt_days": 2}):
        assert create_plant(settings, **tables).get_atp("A", 12) == [*[0] * 10, 25, 25]


def test_deficits_carry_forward(create_plant):
    def build_daily_rows(*quantities):
        rows = (f"A,{quantity},@{day}" for day, quantity in enumerate(quantities, 1))
        return ";".join(("sku,quantity,due_on", *rows))

    plant = create_plant(
        receipts=build_daily_rows(6, 4, 2, 4, 8, 4, 4, 4),
        demand=build_daily_rows(6, 2, 3, 6, 6, 1, 2, 2),
    )
    assert plant.get_atp("A", 8) == [0, 0, 0, 0, 1, 4, 6, 8]


def test_bom_branches_share_components(create_plant):
    plant = create_plant(
        items="sku,procurement; A,make; S,make; C,",
        bom="parent_sku,component_sku,quantity; A,S,1; A,C,2; S,C,3",
        stock="sku,on_hand; A,2; S,4; C,30",
    )
    line = plant.check_line("A=11")
    assert (get_schedule(line), line.unmet_quantity) == ({1: 10}, "1")
    assert (line.constraint.kind, line.constraint.sku) == (api.CONSTRAINT_KIND_SUPPLY, "C")


@pytest.mark.parametrize(("quantity", "ready"), [(70, 3), (73, 3), (74, 4)])
def test_production_fills_free_minutes(create_plant, quantity, ready):
    plant = create_plant(
        sites="site,cutoff,workdays; MAIN,16:00,Mon-Sun",
        items="sku,procurement; A,make",
        bom="parent_sku,component_sku,quantity; A,C,1",
        work_centers="work_center,minutes_per_day; MILL,480",
        routings="sku,step,work_center,run_minutes; A,1,MILL,6",
        stock="sku,on_hand; C,1000",
        load="work_center,day,minutes; MILL,@1,400; MILL,@2,480; MILL,@3,120",
    )
    assert plant.get_free_minutes("MILL", 4) == [80, 0, 360, 480]
    assert get_schedule(plant.check_line(f"A={quantity}")) == {ready: quantity}


def test_lot_surplus_is_not_promised_to_other_orders(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days,min_lot,lot_multiple; A,make,2,50,20",
        bom="parent_sku,component_sku,quantity; A,C,1",
        stock="sku,on_hand; A,10; C,60",
    )
    held = plant.hold_order("A=14")
    assert (get_schedule(held.lines[0]), get_planned_orders(held)) == ({1: 10, 3: 4}, [("A", 60)])
    assert set(plant.get_atp("A", 30)) == set(plant.get_atp("C", 30)) == {0}
    assert plant.check_line("A=1").unmet_quantity == "1"


def test_order_lines_share_lot(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days,min_lot; X,make,,; Y,make,,; Z,make,,; C,buy,5,100",
        bom="parent_sku,component_sku,quantity; X,C,1; Y,C,1; Z,C,1",
        stock="sku,on_hand; C,0",
    )
    reply = plant.check_order("X=20", "Y=20", "Z=20")
    assert get_planned_orders(reply) == [("C", 100), ("X", 20), ("Y", 20), ("Z", 20)]
    assert [get_schedule(line) for line in reply.lines] == [{6: 20}] * 3


def test_shipments_round_down_to_pack_size(create_plant):
    plant = create_plant(items="sku,pack_size; A,8", stock="sku,on_hand; A,15")
    line = plant.check_line("A=16")
    assert (get_schedule(line), line.unmet_quantity) == ({1: 8}, "8")
    line = plant.check_line("A=11")
    assert (line.unmet_quantity, line.constraint.kind) == ("3", api.CONSTRAINT_KIND_PACK_SIZE)


def test_units_convert_exactly(create_plant):
    plant = create_plant(
        items="sku,unit; A,piece",
        units="sku,unit,base_quantity; A,dozen,12",
        stock="sku,on_hand,unit; A,1,dozen",
    )
    assert get_schedule(plant.hold_order("A=1:piece").lines[0]) == {1: 1}
    line = plant.check_line("A=1:dozen")
    assert (line.schedule[0].quantity, line.unmet_quantity) == ("11", "1")


@pytest.mark.parametrize("now", ["2027-03-25T13:30Z", "2027-03-26T02:30+13:00"])
def test_dates_follow_site_calendar(create_plant, now):
    plant = create_plant(
        {},
        datetime.fromisoformat(now),
        sites="site,timezone,cutoff,handling_days; BER,Europe/Berlin,14:00,1",
        holidays="day; 2027-03-26; 2027-03-29",
        lanes="site,region,transit_days; BER,DE,2",
        customers="customer_id,region; C1,DE",
        stock="sku,on_hand; A,5",
    )
    (shipment,) = plant.check_line("A=1", customer_id="C1").schedule
    assert (shipment.ship_date, shipment.arrive_date) == ("2027-03-31", "2027-04-02")


def test_lines_with_same_sku_share_stock(create_plant):
    first, second = create_plant(stock="sku,on_hand; A,5").check_order("A=3", "A=3").lines
    assert (get_schedule(first), get_schedule(second), second.unmet_quantity) == (
        {1: 3},
        {1: 2},
        "1",
    )


def test_stock_ships_if_new_supply_replaces_it_in_time(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,buy,21",
        stock="sku,on_hand; A,50",
        demand="sku,quantity,due_on; A,200,@270",
    )
    held = plant.hold_order("A=5")
    assert (get_schedule(held.lines[0]), get_planned_orders(held)) == ({1: 5}, [("A", 5)])
    assert held.lines[0].schedule[0].sources[0].replaces_stock
    assert get_schedule(plant.check_line("A=50")) == {1: 45, 22: 5}
    assert not plant.list_risks()
