"""Expiry, packs and allocations, which the solver does not know together."""

import pytest

from canship.v1 import promise_pb2 as api
from tests.support.plant import get_planned_orders, get_schedule

WHOLE = {"delivery": api.DELIVERY_POLICY_LINE}
ITEMS = "sku,procurement,lead_time_days"
STOCK = "sku,on_hand,expires_on"
ALLOCATIONS = "sku,from_day,to_day,quantity,customer_id"


def test_stock_that_expires_before_next_working_day_is_replaced(create_plant):
    plant = create_plant(
        sites="site,cutoff,workdays; MAIN,14:00,Mon-Fri",
        items=f"{ITEMS}; V,buy,5",
        stock=f"{STOCK}; V,10,@7",
    )
    reply = plant.check_order("V=20", **WHOLE)
    assert (get_schedule(reply.lines[0]), get_planned_orders(reply)) == ({8: 20}, [("V", 20)])


def test_loose_units_that_expire_complete_no_pack(create_plant):
    plant = create_plant(items=f"{ITEMS},pack_size; V,buy,10,8", stock=f"{STOCK}; V,12,@5")
    assert get_schedule(plant.check_line("V=24")) == {1: 8, 11: 16}


@pytest.mark.parametrize(("options", "expected"), [({}, {1: 5, 11: 15}), (WHOLE, {11: 20})])
def test_quantity_beyond_allocation_is_bought_if_stock_expires(create_plant, options, expected):
    plant = create_plant(
        items=f"{ITEMS}; V,buy,3",
        customers="customer_id; C",
        allocations=f"{ALLOCATIONS}; V,@1,@10,5,C",
        stock=f"{STOCK}; V,20,@5",
    )
    assert get_schedule(plant.check_line("V=20", customer_id="C", **options)) == expected


def test_production_waits_for_end_of_allocation(create_plant):
    plant = create_plant(
        items=f"{ITEMS}; A,make,1",
        bom="parent_sku,component_sku,quantity; A,BAR,1",
        customers="customer_id; C",
        allocations=f"{ALLOCATIONS}; A,@1,@31,0,C",
        stock="sku,on_hand; BAR,9",
    )
    (shipment,) = plant.check_line("A=9", customer_id="C").schedule
    ready_date = shipment.sources[0].planned_order.ready_date
    assert (shipment.ship_date, ready_date) == ("2027-04-01", "2027-03-30")
