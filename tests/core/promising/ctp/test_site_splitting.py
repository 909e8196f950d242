"""Lines that ship from several sites."""

import pytest

from canship.v1 import promise_pb2 as api
from tests.support.plant import parse_test_day

SITES = "site,workdays,handling_days; EAST,Mon-Sun,0; NORTH,Mon-Sun,0; SOUTH,Mon-Sun,2"
STOCK = "sku,site,on_hand; V,NORTH,10; V,SOUTH,15; W,EAST,1"


def list_shipments(line):
    return [(s.site, parse_test_day(s.ship_date), int(s.quantity)) for s in line.schedule]


@pytest.fixture
def plant(create_plant):
    return create_plant(sites=SITES, stock=STOCK)


def test_shortage_names_other_sites(plant):
    line = plant.check_line("V=20")
    assert list_shipments(line) == [("SOUTH", 3, 15)]
    assert line.constraint.message.endswith("Other sites have 10 at 'NORTH'.")


def test_unmet_whole_line_is_explained_at_site_that_has_most(plant):
    line = plant.check_line("V=20", delivery=api.DELIVERY_POLICY_LINE)
    assert (line.site, line.constraint.available_quantity) == ("SOUTH", "15")


@pytest.mark.parametrize(
    ("delivery", "north_day"),
    [
        (api.DELIVERY_POLICY_PARTIAL, 1),
        (api.DELIVERY_POLICY_LINE, 3),
        (api.DELIVERY_POLICY_ORDER, 3),
    ],
)
def test_line_is_split_on_request(plant, delivery, north_day):
    line, _ = plant.hold_order("V=20", "W=1", split_sites=True, delivery=delivery).lines
    assert sorted(each[:2] for each in list_shipments(line)) == [("NORTH", north_day), ("SOUTH", 3)]
    assert plant.get_atp("V", site="NORTH")[0] + plant.get_atp("V", site="SOUTH")[0] == 5


def test_line_that_one_site_can_ship_as_early_is_not_split(plant):
    assert list_shipments(plant.check_line("V=10", split_sites=True)) == [("NORTH", 1, 10)]


def test_split_line_is_handed_over_and_repromised_by_site(plant):
    promise_id = plant.confirm_promise("V=20", reference="SO1", split_sites=True)
    plant.put_supply(
        stock="sku,site,on_hand; V,NORTH,0; V,SOUTH,15; W,EAST,1",
        receipts="sku,site,quantity,due_on; V,NORTH,10,@9",
        demand="sku,site,quantity,due_on,reference; V,NORTH,10,@1,SO1; V,SOUTH,10,@3,SO1",
    )
    assert plant.get_atp("V", site="SOUTH") == [5]
    plant.call_rpc("Repromise", apply=True)
    (line,) = plant.call_rpc("Get", promise_id=promise_id).lines
    assert list_shipments(line) == [("SOUTH", 3, 10), ("NORTH", 9, 10)]


def test_whole_line_leaves_in_time_for_its_longest_lane(create_plant):
    lanes = "site,region,transit_days; NORTH,EU,1; SOUTH,EU,5"
    line = create_plant(sites=SITES, stock=STOCK, lanes=lanes).check_line(
        "V=20",
        split_sites=True,
        region="EU",
        requested_date="2027-03-20",
        delivery=api.DELIVERY_POLICY_LINE,
    )
    assert sorted(each[:2] for each in list_shipments(line)) == [("NORTH", 15), ("SOUTH", 15)]


def test_whole_order_changes_site_if_stock_expires_while_it_waits(create_plant):
    plant = create_plant(
        sites=SITES,
        items="sku,procurement,lead_time_days; M,buy,20",
        stock="sku,site,on_hand,expires_on; V,NORTH,10,@5; V,SOUTH,10,",
    )
    line, _ = plant.check_order("V=10", "M=1", delivery=api.DELIVERY_POLICY_ORDER).lines
    assert list_shipments(line) == [("SOUTH", 21, 10)]
