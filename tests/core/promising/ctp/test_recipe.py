"""Kits, base quantities and whole units."""

import pytest

from canship.v1 import promise_pb2 as api
from tests.support.plant import get_schedule

BOM = "parent_sku,component_sku,quantity"
KIT = {
    "items": "sku,stocked; SET,false",
    "bom": f"{BOM}; SET,LAMP,1; SET,BULB,2",
    "stock": "sku,on_hand; LAMP,4; BULB,20; SET,9",
}


def test_kit_reserves_its_components_and_is_no_order_to_place(create_plant):
    plant = create_plant(**KIT, receipts="sku,quantity,due_on; LAMP,3,@5")
    (line,) = plant.call_rpc("Get", promise_id=plant.confirm_promise("SET=50")).lines
    assert (get_schedule(line), line.constraint.sku) == ({1: 4, 5: 3}, "LAMP")
    assert line.schedule[0].sources[0].kind == api.SOURCE_KIND_KIT
    assert (plant.get_atp("BULB"), plant.list_planned_orders()) == ([6], [])


def test_erp_demand_for_kit_counts_once_and_follows_its_components(create_plant):
    plant = create_plant(**KIT)
    promise_id = plant.confirm_promise("SET=2", reference="SO1")
    demand = "sku,quantity,due_on,reference; SET,2,@1,SO1; SET,1,@9,"
    plant.put_supply(stock=KIT["stock"], demand=demand)
    assert (plant.get_atp("LAMP"), plant.list_risks()) == ([1], {})
    plant.put_supply(stock="sku,on_hand; LAMP,2; BULB,20", demand=demand)
    (risk,) = plant.list_promises_at_risk()[promise_id].risks
    assert (risk.quantity, "LAMP" in risk.message) == ("1", True)


@pytest.mark.parametrize("kit_row", ["", "; SET,3,@3,SO1"])
def test_erp_rows_of_kit_s_components_count_once(create_plant, kit_row):
    plant = create_plant(**KIT)
    plant.confirm_promise("SET=3", "BULB=1", reference="SO1", requested_date="2027-03-03")
    demand = f"sku,quantity,due_on,reference; LAMP,3,@3,SO1; BULB,7,@3,SO1{kit_row}"
    for _ in range(2):
        plant.put_supply(stock=KIT["stock"], demand=demand)
        assert (plant.get_atp("LAMP"), plant.get_atp("BULB"), plant.list_risks()) == ([1], [13], {})


def test_kit_is_blocked_with_its_component(create_plant):
    plant = create_plant(
        **KIT,
        customers="customer_id; C; D",
        restrictions="sku,kind,customer_id; LAMP,blocked_for,C",
    )
    blocked, allowed = (plant.check_line("SET=1", customer_id=each) for each in "CD")
    assert (blocked.constraint.kind, get_schedule(allowed)) == (
        api.CONSTRAINT_KIND_RESTRICTION,
        {1: 1},
    )


def test_kit_is_not_promised_after_its_bom_ends(create_plant):
    plant = create_plant(**KIT | {"bom": f"{BOM},valid_to; SET,LAMP,1,@10"})
    line = plant.check_line("SET=2", requested_date="2027-03-20")
    assert (line.unmet_quantity, "BOM ends on 2027-03-10" in line.constraint.message) == ("2", True)


def test_unchanged_amendment_of_kit_keeps_its_dates(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days,min_lot,stocked; K,,,,false; A,buy,5,20,",
        bom=f"{BOM}; K,A,2",
        stock="sku,on_hand; A,5",
    )
    promise_id = plant.confirm_promise("K=10")
    plant.confirm_promise("K=10", delivery=api.DELIVERY_POLICY_LINE)
    plant.confirm_promise("K=25", requested_date="2027-04-14")
    assert get_schedule(plant.amend_promise(promise_id, "K=10").lines[0]) == {1: 2, 6: 8}


def test_erp_demand_for_incomplete_kit_reserves_components_that_exist(create_plant):
    demand = "sku,quantity,due_on; SET,15,@9"
    plant = create_plant(**KIT, demand=demand)
    assert plant.get_atp("BULB") == [0]
    plant.put_supply(stock="sku,on_hand; LAMP,4; BULB,37", demand=demand)
    assert plant.get_atp("BULB") == [7]


def test_fraction_of_kit_takes_fraction_of_components(create_plant):
    plant = create_plant(**KIT)
    plant.hold_order("SET=2.5")
    assert plant.get_atp("BULB") == [15]


def test_changed_kit_takes_its_new_components(create_plant):
    plant = create_plant(**KIT)
    plant.confirm_promise("SET=2")
    plant.put_master(bom=f"{BOM}; SET,LAMP,1; SET,BULB,5")
    assert (plant.get_atp("BULB"), plant.list_risks()) == ([10], {})


@pytest.mark.parametrize(
    ("unit", "lot_size", "expected"), [("", 12, "2"), ("kg", 13, "2.166666667"), ("pc", 13, "3")]
)
def test_base_quantity_is_divided_last(create_plant, unit, lot_size, expected):
    plant = create_plant(
        items=f"sku,procurement,stocked,unit; ROD,make,,; BLANK,,false,; BAR,,,{unit}",
        bom=f"{BOM},base_quantity; ROD,BLANK,1,3; BLANK,BAR,1,2",
        stock="sku,on_hand; BAR,9",
    )
    (shipment,) = plant.check_line(f"ROD={lot_size}").schedule
    assert [each.quantity for each in shipment.sources[0].planned_order.components] == [expected]


@pytest.mark.parametrize(("unit", "expected"), [("kg", 12.5), ("pc", 12), ("", 12)])
def test_only_measured_item_is_made_in_fractions(create_plant, unit, expected):
    plant = create_plant(
        items=f"sku,procurement,unit; PAINT,make,{unit}; BASE,,kg",
        bom=f"{BOM}; PAINT,BASE,1",
        stock="sku,on_hand; BASE,12.5",
    )
    assert get_schedule(plant.check_line("PAINT=20")) == {1: expected}
