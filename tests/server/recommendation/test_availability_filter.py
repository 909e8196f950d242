"""Offered lines are jointly promisable."""

from decimal import Decimal

import pytest

from canship.core.promising.ctp import backward_pass
from canship.server.promises import Ledger
from canship.server.recommendation.availability_filter import MAX_FAILED_PLANS, AvailabilityFilter
from canship.server.services.mappers.promise_replies import LineWriter
from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day, get_schedule


def create_ledger(plant):
    return Ledger(plant.store, plant.settings, plant.settings.clock)


def reserve_offers(ledger, quantities, *, customer="C1", lines=(), by="", k=None):
    """Return the schedule of each of the first `k` SKUs that can be reserved."""
    schedules = {}
    with ledger.begin_read() as cache:
        supply = AvailabilityFilter(
            cache, customer, [api.OrderLine(**line) for line in lines], "", by
        )
        for sku, quantity in quantities.items():
            if len(schedules) != k and (offer := supply.reserve_offer(sku, Decimal(quantity))):
                LineWriter(supply.planned_orders).fill_line(message := api.LinePromise(), offer)
                assert message.unmet_quantity in ("0", "")
                schedules[sku] = (
                    message.quantity if message.supply_unknown else get_schedule(message)
                )
    return schedules


def test_out_of_stock_skus_are_skipped(create_plant):
    rows = [f"S{rank},{0 if rank < 2 else 9}" for rank in range(10)]
    ledger = create_ledger(create_plant(stock=";".join(["sku,on_hand", *rows])))
    assert list(reserve_offers(ledger, {f"S{rank}": 1 for rank in range(10)}, k=3)) == [
        "S2",
        "S3",
        "S4",
    ]


def test_blocked_sku_is_excluded_after_refresh(create_plant):
    plant = create_plant(stock="sku,on_hand; A,9; B,9")
    ledger = create_ledger(plant)
    assert list(reserve_offers(ledger, {"A": 1, "B": 1})) == ["A", "B"]
    plant.put_master(restrictions="sku,kind,customer_id; A,blocked_for,C1")
    ledger.refresh_from_store()
    assert list(reserve_offers(ledger, {"A": 1, "B": 1})) == ["B"]


def test_last_component_is_reserved_once(create_plant):
    plant = create_plant(
        items="sku,procurement; X,make; Y,make",
        bom="parent_sku,component_sku,quantity; X,C,1; Y,C,1",
        stock="sku,on_hand; C,1",
    )
    assert reserve_offers(create_ledger(plant), {"X": 1, "Y": 1}) == {"X": {1: 1}}


def test_offers_round_to_packs_of_supply_left_by_order_lines(create_plant):
    plant = create_plant(
        items="sku,pack_size; A,4; B,4; C,4", stock="sku,on_hand; A,15; B,99; C,99"
    )
    lines = [{"sku": "A", "quantity": "4"}, {"sku": "UNKNOWN", "quantity": "1"}]
    schedules = reserve_offers(create_ledger(plant), {"A": 40, "B": 1, "C": 7}, lines=lines)
    assert schedules == {"A": {1: 8}, "B": {1: 4}, "C": {1: 8}}


def test_offer_ships_within_window(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; SLOW,buy,60; MADE,make,",
        bom="parent_sku,component_sku,quantity; MADE,C,1",
        work_centers="work_center,minutes_per_day; MILL,100",
        routings="sku,step,work_center,run_minutes; MADE,1,MILL,100",
        stock="sku,on_hand; C,999",
        receipts="sku,quantity,due_on; DUE,2,@31; DUE,9,@32",
    )
    ledger, quantities = create_ledger(plant), {"SLOW": 5, "DUE": 5, "MADE": 50}
    assert reserve_offers(ledger, quantities) == {"SLOW": {61: 5}, "DUE": {31: 2}, "MADE": {31: 31}}
    assert reserve_offers(ledger, quantities, by=format_test_day(7)) == {"MADE": {7: 7}}


def test_unknown_supply_applies_only_restrictions_and_successors(create_plant):
    plant = create_plant(
        items="sku,sellable,stocked; RAW,false,; FREIGHT,,false",
        substitutes="sku,substitute_sku,kind,valid_from; V1,V2,supersedes,; V2,V3,supersedes,@1; "
        "V3,V4,supersedes,@2",
    )
    ledger = create_ledger(plant)
    assert reserve_offers(ledger, dict.fromkeys(("RAW", "FREIGHT", "V1", "V3"), 2)) == {"V3": "2"}
    with ledger.begin_read() as cache:
        supply = AvailabilityFilter(cache, "")
        assert supply.successors["V1"] == "V3"


def test_surplus_increases_with_free_stock_and_idle_capacity(create_plant):
    plant = create_plant(
        items="sku,procurement; IDLE,make; BUSY,make",
        bom="parent_sku,component_sku,quantity; IDLE,BAR,1; BUSY,BAR,1",
        work_centers="work_center,minutes_per_day; SAW,100; MILL,100",
        routings="sku,step,work_center,run_minutes; IDLE,1,SAW,1; BUSY,1,MILL,1",
        stock="sku,on_hand; MUCH,500; SPOKEN_FOR,500",
        demand="sku,quantity,due_on; SPOKEN_FOR,450,@9",
        load="work_center,day,minutes; MILL,@1,1000",
    )
    with create_ledger(plant).begin_read() as cache:
        supply = AvailabilityFilter(cache, "")
        assert 1 >= supply.compute_surplus("MUCH") > supply.compute_surplus("SPOKEN_FOR") > 0
        assert 1 >= supply.compute_surplus("IDLE") > supply.compute_surplus("BUSY") > 0


def test_solver_depth_error_does_not_affect_next_sku(create_plant, monkeypatch):
    monkeypatch.setattr(backward_pass, "MAX_LEVELS", 2)
    levels = range(3)
    plant = create_plant(
        items="sku,procurement,lead_time_days; B,buy,1" + "".join(f"; L{n},make," for n in levels),
        bom="parent_sku,component_sku,quantity" + "".join(f"; L{n},L{n + 1},1" for n in levels),
        stock="sku,on_hand; B,0",
    )
    assert reserve_offers(create_ledger(plant), {"L0": 1, "B": 1}) == {"B": {2: 1}}


def test_stock_freed_by_late_purchase_is_offered(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,buy,21; B,buy,21",
        stock="sku,on_hand; A,50; B,50",
        demand="sku,quantity,due_on; A,200,@22; B,200,@21",
    )
    assert reserve_offers(create_ledger(plant), {"A": 5, "B": 5}, by=format_test_day(2)) == {
        "A": {2: 5}
    }


@pytest.mark.parametrize(
    ("procurement", "expected"),
    [("buy,60", ["SOON", "DUE"]), ("make,", ["DUE"])],
    ids=["late", "no BOM"],
)
def test_failed_plan_limit_ignores_skus_rejected_by_precheck(create_plant, procurement, expected):
    skus = [f"S{number}" for number in range(MAX_FAILED_PLANS)]
    rows = [f"{sku},{procurement}" for sku in skus]
    plant = create_plant(
        items=";".join(["sku,procurement,lead_time_days", "SOON,buy,1", *rows]),
        receipts="sku,quantity,due_on; DUE,1,@2",
    )
    quantities = dict.fromkeys([*skus, "SOON", "DUE"], 1)
    assert list(reserve_offers(create_ledger(plant), quantities, by=format_test_day(3))) == expected


def test_kit_and_its_component_are_offered_from_the_same_stock(create_plant):
    plant = create_plant(
        items="sku,stocked; SET,false; EMPTY,false",
        bom="parent_sku,component_sku,quantity; SET,BULB,2; EMPTY,LAMP,1",
        stock="sku,on_hand; BULB,7; EMPTY,9",
    )
    offers = reserve_offers(create_ledger(plant), {"EMPTY": 1, "SET": 5, "BULB": 5})
    assert offers == {"SET": {1: 3}, "BULB": {1: 1}}


def test_offers_respect_expiry_and_whole_units(create_plant):
    plant = create_plant(
        items="sku,unit; PUMP,pc; OIL,l",
        stock="sku,on_hand,expires_on; PUMP,9,; OIL,9,@3; OLD,9,@0",
    )
    ledger, quantities = create_ledger(plant), {"PUMP": "2.5", "OIL": "2.5", "OLD": 1}
    assert reserve_offers(ledger, quantities) == {"PUMP": {1: 3}, "OIL": {1: 2.5}}
    assert reserve_offers(ledger, quantities, by=format_test_day(5)) == {"PUMP": {5: 3}}


def test_offers_follow_the_ship_to_region_and_split_sites(create_plant):
    plant = create_plant(
        sites="site,workdays; N,Mon-Sun; S,Mon-Sun",
        customers="customer_id,region; C1,EU",
        restrictions="sku,kind,region; B,blocked_for,US",
        stock="site,sku,on_hand; N,A,2; S,A,3; N,B,5",
    )
    with create_ledger(plant).begin_read() as cache:
        default = AvailabilityFilter(cache, "C1")
        assert default.reserve_offer("A", Decimal(5)).requested.quantity == 3
        assert default.reserve_offer("B", Decimal(5))
        offers = AvailabilityFilter(cache, "C1", region="US", split_sites=True)
        assert offers.reserve_offer("A", Decimal(5)).requested.quantity == 5
        assert not offers.reserve_offer("B", Decimal(5))
