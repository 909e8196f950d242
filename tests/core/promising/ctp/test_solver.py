"""Planning of purchase, production and transfer orders."""

from itertools import pairwise

import pytest

from canship.core.errors import FailedPreconditionError
from canship.core.promising.ctp.recipe import MAX_LEVELS
from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day, get_planned_orders, get_schedule, parse_test_day

SINGLE_LEVEL_BOM = {
    "items": "sku,procurement; A,make",
    "bom": "parent_sku,component_sku,quantity; A,C,1",
}
TWO_WORK_CENTERS = "work_center,minutes_per_day; SAW,100; MILL,100"


@pytest.mark.parametrize(("due", "orders"), [(5, []), (6, []), (7, [("A", 10)])])
def test_new_supply_is_planned_only_if_earlier_than_receipt(create_plant, due, orders):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,buy,5",
        receipts=f"sku,quantity,due_on; A,10,@{due}",
    )
    reply = plant.check_order("A=10")
    assert (get_schedule(reply.lines[0]), get_planned_orders(reply)) == ({min(due, 6): 10}, orders)


def test_purchase_is_scheduled_just_in_time(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days; A,buy,5", stock="sku,on_hand; A,0")
    (shipment,) = plant.check_line("A=1", requested_date=format_test_day(40)).schedule
    order = shipment.sources[0].planned_order
    dates = (order.start_date, order.ready_date, shipment.ship_date)
    assert [*map(parse_test_day, dates)] == [35, 40, 40]


@pytest.mark.parametrize(
    ("item", "kind"),
    [
        ("A,,5,", api.CONSTRAINT_KIND_SUPPLY),
        ("A,buy,,", api.CONSTRAINT_KIND_SUPPLY),
        ("A,make,5,", api.CONSTRAINT_KIND_SUPPLY),
        ("A,buy,366,", api.CONSTRAINT_KIND_HORIZON),
        ("A,buy,1,9999-12-31", api.CONSTRAINT_KIND_HORIZON),
    ],
)
def test_unusable_policy_leaves_shortfall_unmet(create_plant, item, kind):
    items = f"sku,procurement,lead_time_days,no_supply_before; {item}"
    line = create_plant(items=items, stock="sku,on_hand; A,1").check_line("A=3")
    assert (get_schedule(line), line.unmet_quantity, line.constraint.kind) == ({1: 1}, "2", kind)


def test_supply_constraint_names_sku_site_and_cause(create_plant):
    items = "sku,procurement; A,make; C,buy"
    plant = create_plant(**SINGLE_LEVEL_BOM | {"items": items}, stock="sku,on_hand; C,0")
    assert plant.check_line("A=1").constraint.message == (
        "Insufficient supply of SKU 'C' at site 'MAIN', required by SKU 'A': "
        "procurement is 'buy' but lead_time_days is not set."
    )


def test_unknown_work_center_prevents_production(create_plant):
    routings = "sku,step,work_center,run_minutes; A,1,UNKNOWN,1"
    line = create_plant(**SINGLE_LEVEL_BOM, routings=routings, stock="sku,on_hand; C,9").check_line(
        "A=1"
    )
    assert line.unmet_quantity == "1"
    assert "UNKNOWN" in line.constraint.message


def test_largest_feasible_lot_precedes_late_receipt(create_plant):
    plant = create_plant(
        **SINGLE_LEVEL_BOM, stock="sku,on_hand; C,4", receipts="sku,quantity,due_on; A,10,@30"
    )
    assert get_schedule(plant.check_line("A=10")) == {1: 4, 30: 6}


@pytest.mark.parametrize(("cutoff", "ready"), [("14:00", 3), ("", 4), ("08:00", 4)])
def test_routing_steps_run_in_sequence_from_first_work_day(create_plant, cutoff, ready):
    plant = create_plant(
        **SINGLE_LEVEL_BOM,
        sites=f"site,cutoff,workdays; MAIN,{cutoff},Mon-Sun",
        work_centers=TWO_WORK_CENTERS,
        routings="sku,step,work_center,run_minutes,setup_minutes; A,1,SAW,9,20; A,2,SAW,1,; "
        "A,3,MILL,1,",
        stock="sku,on_hand; C,10",
    )
    assert get_schedule(plant.check_line("A=10")) == {ready: 10}


def test_holds_reserve_minutes_and_overload_carries_over(create_plant):
    plant = create_plant(
        {"horizon_days": 5},
        **SINGLE_LEVEL_BOM,
        work_centers=TWO_WORK_CENTERS,
        routings="sku,step,work_center,run_minutes; A,1,SAW,10",
        stock="sku,on_hand; C,1000",
        load="work_center,day,minutes; SAW,@-3,150",
    )
    assert get_schedule(plant.hold_order("A=10").lines[0]) == {3: 10}
    assert plant.get_free_minutes("SAW", 4) == [0, 50, 0, 100]
    line = plant.check_line("A=40")
    assert (get_schedule(line), line.constraint.work_center) == ({6: 35}, "SAW")


def test_components_follow_scrap_rate_and_validity_dates(create_plant):
    plant = create_plant(
        items="sku,procurement; A,make",
        bom="parent_sku,component_sku,quantity,scrap_rate,valid_from,valid_to; "
        "A,OLD,2,0.1,,@9; A,NEW,1,,@10,",
        stock="sku,on_hand; OLD,22; NEW,50",
    )
    assert get_schedule(plant.hold_order("A=10").lines[0]) == {1: 10}
    assert (plant.get_atp("OLD"), get_schedule(plant.check_line("A=10"))) == ([0], {10: 10})


@pytest.mark.parametrize("procurement", ["buy", "make"])
def test_component_received_before_start_is_not_planned(create_plant, procurement):
    plant = create_plant(
        items=f"sku,procurement,lead_time_days; A,make,; C,{procurement},2; SLOW,buy,20",
        bom="parent_sku,component_sku,quantity; A,C,1; A,SLOW,1; C,RAW,1",
        stock="sku,on_hand; RAW,5",
        receipts="sku,quantity,due_on; C,5,@10",
    )
    reply = plant.check_order("A=5")
    assert get_planned_orders(reply) == [("A", 5), ("SLOW", 5)]
    assert reply.lines[0].schedule[0].sources[0].planned_order.waits_for_sku == "SLOW"


def test_customized_line_uses_own_components(create_plant):
    plant = create_plant(**SINGLE_LEVEL_BOM, stock="sku,on_hand; A,9; C,9; RED,6")
    line = {"sku": "A", "quantity": "5", "components": [{"sku": "RED", "quantity": "2"}]}
    held = plant.hold_order(line).lines[0]
    assert (get_schedule(held), held.unmet_quantity, held.constraint.sku) == ({1: 3}, "2", "RED")
    assert [plant.get_atp(sku) for sku in ("A", "C", "RED")] == [[9], [9], [0]]


def test_transfer_reserves_source_site_stock(create_plant):
    plant = create_plant(
        sites="site,workdays,handling_days; DEPOT,Mon-Sun,0; MAIN,Mon-Sun,1",
        item_sites="sku,site,procurement,from_site,lead_time_days; "
        "A,DEPOT,transfer,MAIN,3; A,MAIN,transfer,DEPOT,3",
        stock="sku,site,on_hand; A,MAIN,5; A,DEPOT,1",
    )
    held = plant.hold_order("A=9", site="DEPOT").lines[0]
    assert (get_schedule(held), held.unmet_quantity) == ({1: 1, 5: 5}, "3")
    assert plant.get_atp("A", site="MAIN") == [0]


def test_transfer_from_earlier_time_zone_is_not_overdue(create_plant):
    plant = create_plant(
        sites="site,workdays,timezone; DEPOT,Mon-Sun,UTC; MAIN,Mon-Sun,Pacific/Honolulu",
        item_sites="sku,site,procurement,from_site,lead_time_days; A,DEPOT,transfer,MAIN,3",
        stock="sku,site,on_hand; A,MAIN,5; A,DEPOT,0",
    )
    assert get_schedule(plant.hold_order("A=5", site="DEPOT").lines[0]) == {4: 5}
    assert not plant.list_risks()


def test_pegging_never_reuses_stock_or_receipt(create_plant):
    plant = create_plant(
        stock="sku,on_hand; A,4", receipts="sku,quantity,due_on,reference; A,5,@2,PO1; A,5,@3,PO2"
    )
    lines = plant.check_order("A=5", "A=8", requested_date=format_test_day(5)).lines
    peggings = [[(s.reference, s.quantity) for s in line.schedule[0].sources] for line in lines]
    assert peggings == [[("", "4"), ("PO1", "1")], [("PO1", "4"), ("PO2", "4")]]
    assert parse_test_day(lines[1].schedule[0].sources[1].date) == 3


def test_maximum_quantity_is_planned_without_overflow(create_plant):
    maximum = "9" * 15
    plant = create_plant(
        items="sku,procurement,lead_time_days,lot_multiple; A,make,,; C,buy,1,0.000000001",
        bom=f"parent_sku,component_sku,quantity; A,C,{maximum}",
        stock="sku,on_hand; C,0",
    )
    line = plant.hold_order(f"A={maximum}").lines[0]
    assert (get_schedule(line), line.constraint.sku) == ({2: 1}, "C")


def test_explanation_parses_up_to_max_levels(create_plant):
    def create_transfer_chain(length):
        names = [f"S{number:02}" for number in range(length + 1)]
        links = [f"A,{site},transfer,{source}" for site, source in pairwise(names)]
        return create_plant(
            sites=";".join(["site", *names]),
            item_sites=";".join(["sku,site,procurement,from_site", *links]),
            stock=";".join(["sku,site,on_hand", *(f"A,{n},{int(n == names[-1])}" for n in names)]),
        )

    reply = create_transfer_chain(MAX_LEVELS).check_order("A=1", site="S00")
    parsed = api.CheckResponse.FromString(reply.SerializeToString())
    assert len(get_planned_orders(parsed)) == MAX_LEVELS
    with pytest.raises(FailedPreconditionError, match="levels"):
        create_transfer_chain(MAX_LEVELS + 1).check_order("A=1", site="S00")


def test_shared_subassembly_is_planned_once(create_plant):
    levels = range(22)
    links = [f"{p}{n},{c}{n + 1},1" for n in levels for p in "AB" for c in "AB"]
    made = [f"{letter}{n},make," for n in levels for letter in "AB"]
    plant = create_plant(
        items=";".join(["sku,procurement,lead_time_days", *made]),
        bom=";".join(["parent_sku,component_sku,quantity", *links]),
        stock="sku,on_hand; A22,100000000; B22,100000000",
    )
    expected = [(f"{letter}{n}", 2.0 ** (n - 1)) for n in levels[1:] for letter in "AB"]
    assert get_planned_orders(plant.check_order("A0=1")) == sorted([("A0", 1), *expected])


@pytest.mark.parametrize(
    ("item_sites", "site", "schedule"),
    [("A,DEPOT,", "PLANT", {4: 3}), ("A,DEPOT,make", "DEPOT", {1: 3})],
)
def test_site_specific_routing_gives_no_capacity_elsewhere(
    create_plant, item_sites, site, schedule
):
    line = create_plant(
        **SINGLE_LEVEL_BOM,
        sites="site; PLANT; DEPOT",
        item_sites=f"sku,site,procurement; {item_sites}",
        routings="sku,step,work_center,run_minutes,site; A,1,SAW,100,PLANT",
        work_centers=TWO_WORK_CENTERS,
        stock="sku,site,on_hand; C,PLANT,9; C,DEPOT,9",
    ).check_line("A=3")
    assert (line.site, get_schedule(line)) == (site, schedule)


def test_site_named_only_in_master_data_is_default_site(create_plant):
    plant = create_plant(
        sites="site",
        item_sites="sku,site,procurement; A,P1,make",
        bom="parent_sku,component_sku,quantity,site; A,C,1,P1",
        routings="sku,step,work_center,run_minutes,site; A,1,SAW,100,P1",
        holidays="day,site; @2,P1",
        work_centers=TWO_WORK_CENTERS,
        stock="sku,on_hand; C,9",
    )
    assert get_schedule(plant.check_line("A=2")) == {4: 2}


@pytest.mark.parametrize("procurement", ["", "make", "buy"])
def test_phantom_is_replaced_by_its_components(create_plant, procurement):
    plant = create_plant(
        items=f"sku,procurement,stocked; A,make,; KIT,{procurement},false; GLUE,,false",
        bom="parent_sku,component_sku,quantity; A,KIT,1; A,GLUE,1; KIT,C,1",
        stock="sku,on_hand; C,1; KIT,9",
    )
    (shipment,) = plant.check_line("A=2").schedule
    components = shipment.sources[0].planned_order.components
    assert (shipment.quantity, [(each.sku, each.quantity) for each in components]) == (
        "1",
        [("C", "1")],
    )
