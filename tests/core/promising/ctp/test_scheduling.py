"""When production runs, and in which lots."""

import pytest

from canship.core.errors import FailedPreconditionError
from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day, get_planned_orders, get_schedule, parse_test_day

WHOLE = {"delivery": api.DELIVERY_POLICY_LINE}
BOM = "parent_sku,component_sku,quantity"
ROUTINGS = "sku,step,work_center,run_minutes"
LATHE = {
    "items": "sku,procurement; A,make; B,make",
    "bom": f"{BOM}; A,BAR,1; B,BAR,1",
    "stock": "sku,on_hand; BAR,5000",
    "work_centers": "work_center,minutes_per_day; L1,100; L2,100",
    "routings": f"{ROUTINGS}; A,1,L1,10; B,1,L1,10",
}
BOUGHT_BAR = "sku,procurement,lead_time_days; A,make,; B,make,; BAR,buy,20"


def list_booked_days(plant, work_center="L1", days=100):
    free_minutes = plant.get_free_minutes(work_center, days)
    return [day for day, free in enumerate(free_minutes, 1) if free < 100]


@pytest.mark.parametrize(
    ("buffer_days", "requested_day", "booked_days"),
    [(2, 60, [56, 57, 58]), (0, 60, [58, 59, 60]), (2, 4, [1, 2, 3]), (2, 2, [1, 2, 3])],
)
def test_production_ends_one_buffer_before_requested_day_or_else_starts_today(
    create_plant, buffer_days, requested_day, booked_days
):
    plant = create_plant({"schedule_buffer_days": buffer_days}, **LATHE)
    (line,) = plant.hold_order("A=30", requested_date=format_test_day(requested_day)).lines
    assert (get_schedule(line), list_booked_days(plant)) == (
        {max(requested_day, 3): 30},
        booked_days,
    )


def test_subassembly_waits_for_critical_path(create_plant):
    items = "sku,procurement,lead_time_days; TOP,make,; A,make,; MOTOR,buy,89"
    plant = create_plant(**LATHE | {"items": items, "bom": f"{BOM}; TOP,A,1; TOP,MOTOR,1; A,BAR,1"})
    assert get_schedule(plant.hold_order("TOP=20").lines[0]) == {90: 20}
    assert list_booked_days(plant) == [89, 90]


def test_line_waits_for_order_s_last_line(create_plant):
    plant = create_plant(
        **LATHE
        | {
            "items": "sku,procurement,lead_time_days; A,make,; B,make,; MOTOR,buy,19",
            "bom": f"{BOM}; A,BAR,1; B,MOTOR,1",
        }
    )
    lines = plant.hold_order("A=50", "B=10", delivery=api.DELIVERY_POLICY_ORDER).lines
    assert [get_schedule(line) for line in lines] == [{20: 50}, {20: 10}]
    assert list_booked_days(plant) == [15, 16, 17, 18, 19, 20]


@pytest.mark.parametrize("rows", ["TOP,QUICK,1; TOP,SLOW,1", "TOP,SLOW,1; TOP,QUICK,1"])
@pytest.mark.parametrize("steel", ["STEEL,buy,28", "STEEL,make,0"])
def test_scarce_stock_goes_to_longest_branch(create_plant, rows, steel):
    plant = create_plant(
        items=f"sku,procurement,lead_time_days; TOP,make,0; QUICK,make,1; SLOW,make,20; {steel}; "
        "ORE,buy,28",
        bom=f"{BOM}; {rows}; QUICK,STEEL,1; SLOW,STEEL,1; STEEL,ORE,1",
        stock="sku,on_hand; " + ("STEEL,10" if "buy" in steel else "ORE,10"),
    )
    assert get_schedule(plant.check_line("TOP=10", **WHOLE)) == {30: 10}


def test_lots_follow_arrival_of_components(create_plant):
    plant = create_plant(
        items=f"{BOUGHT_BAR}; TOP,make,",
        bom=f"{BOM}; TOP,A,1; A,BAR,2",
        stock="sku,on_hand; BAR,20; A,5",
        receipts="sku,quantity,due_on; BAR,60,@8",
    )
    assert get_schedule(plant.check_line("TOP=100")) == {1: 15, 8: 30, 21: 55}


def test_whole_line_starts_with_components_at_hand(create_plant):
    plant = create_plant(**LATHE | {"items": BOUGHT_BAR, "stock": "sku,on_hand; BAR,90"})
    reply = plant.check_order("A=100", **WHOLE)
    assert get_schedule(reply.lines[0]) == {21: 100}  # One lot would end on day 30.
    assert get_planned_orders(reply) == [("A", 10), ("A", 90), ("BAR", 10)]


def test_stock_at_source_site_is_transferred_first(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,buy,20",
        sites="site,workdays; DEPOT,Mon-Sun; MAIN,Mon-Sun",
        item_sites="sku,site,procurement,from_site,lead_time_days; A,DEPOT,transfer,MAIN,3",
        stock="sku,site,on_hand; A,MAIN,7; A,DEPOT,0",
    )
    assert get_schedule(plant.check_line("A=10", site="DEPOT")) == {4: 7, 24: 3}


def test_lots_of_max_lot_overlap_across_steps(create_plant):
    tables = LATHE | {"routings": f"{ROUTINGS}; A,1,L1,10; A,2,L2,10"}
    plant = create_plant(**tables | {"items": "sku,procurement,max_lot; A,make,20"})
    assert get_schedule(plant.check_line("A=50")) == {4: 20, 6: 20, 7: 10}
    assert get_schedule(plant.check_line("A=50", **WHOLE)) == {7: 50}
    assert get_schedule(create_plant(**tables).check_line("A=50")) == {10: 50}


def test_number_of_lots_is_limited(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days,max_lot; A,buy,1,1", stock="sku,on_hand; A,0"
    )
    line = plant.check_line("A=999999999")
    assert (get_schedule(line), "1,000 lots" in line.constraint.message) == ({2: 1000}, True)


@pytest.mark.parametrize(("queue_days", "day"), [(",,", 3), ("0,0,0", 1), ("1,3,", 6)])
def test_step_waits_its_queue_days(create_plant, queue_days, day):
    steps = zip(["A,1,L1,5", "A,2,L2,5", "A,3,L1,5"], queue_days.split(","), strict=True)
    routings = ";".join([f"{ROUTINGS},queue_days", *map(",".join, steps)])
    plant = create_plant(**LATHE | {"routings": routings})
    assert get_schedule(plant.check_line("A=1")) == {day: 1}


@pytest.mark.parametrize(("load_minutes", "work_center"), [(0, "L2"), (300, "L1")])
def test_step_takes_earliest_alternative_and_else_the_first(
    create_plant, load_minutes, work_center
):
    plant = create_plant(
        **LATHE | {"routings": f"{ROUTINGS}; A,1,L2,10; A,1,L1,10"},
        load=f"work_center,day,minutes; L2,@1,{load_minutes}",
    )
    assert get_schedule(plant.hold_order("A=20").lines[0]) == {2: 20}
    assert list_booked_days(plant, work_center) == [1, 2]


def test_long_operation_leaves_gap_in_backlog_unless_its_day_is_requested(create_plant):
    plant = create_plant(**LATHE)
    plant.hold_order("A=193")  # It leaves 70 minutes on day 1, and ends on day 20.
    on_request = plant.check_line("A=17", requested_date=format_test_day(21))
    (long_line,) = plant.hold_order("A=17").lines
    assert (get_schedule(on_request), get_schedule(long_line)) == ({21: 17}, {22: 17})
    assert get_schedule(plant.check_line("B=5")) == {1: 5}


def test_lines_share_one_order_of_common_subassembly(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,make,; B,make,; SUB,make,1; BAR,buy,5",
        bom=f"{BOM}; A,SUB,1; B,SUB,2; SUB,BAR,1",
        stock="sku,on_hand; BAR,0",
    )
    reply = plant.check_order("A=3", "B=4")
    assert get_planned_orders(reply) == [("A", 3), ("B", 4), ("BAR", 11), ("SUB", 11)]


def test_distant_line_does_not_join_near_lot(create_plant):
    plant = create_plant(**LATHE)
    distant = {"sku": "A", "quantity": "10", "requested_date": format_test_day(90)}
    plant.hold_order("A=10", distant)
    assert list_booked_days(plant) == [1, 88]


def test_subcontractor_starts_when_components_are_there(create_plant):
    plant = create_plant(
        items="sku,procurement,lead_time_days; COATED,subcontract,4; RAW,buy,21",
        bom=f"{BOM}; COATED,RAW,1",
        stock="sku,on_hand; RAW,0",
    )
    order = plant.check_line("COATED=5").schedule[0].sources[0].planned_order
    days = [*map(parse_test_day, (order.start_date, order.ready_date))]
    assert (order.kind, days) == (api.SOURCE_KIND_SUBCONTRACT, [22, 26])


def test_line_that_can_meet_requested_day_is_not_split(create_plant):
    plant = create_plant(**LATHE | {"items": BOUGHT_BAR, "stock": "sku,on_hand; BAR,20"})
    assert get_schedule(plant.check_line("A=60", requested_date=format_test_day(24))) == {24: 60}
    late = plant.check_line("A=60", requested_date=format_test_day(23))
    assert get_schedule(late) == {23: 50, 24: 10}


def test_max_lot_of_subassembly_gives_partial_shipments(create_plant):
    tables = {
        "items": "sku,procurement,max_lot; TOP,make,; A,make,20",
        "bom": f"{BOM}; TOP,A,2; A,BAR,1",
    }
    assert get_schedule(create_plant(**LATHE | tables).check_line("TOP=25")) == {2: 10, 4: 10, 5: 5}


@pytest.mark.parametrize(
    ("rows", "expires_on"), [("A,OLD,1,,", "@10"), ("A,OLD,1,,@10; A,NEW,1,@11,", "")]
)
def test_subassembly_goes_early_if_component_or_bom_expires(create_plant, rows, expires_on):
    plant = create_plant(
        items="sku,procurement,lead_time_days; TOP,make,0; A,make,1; M,buy,30; NEW,buy,90",
        bom=f"{BOM},valid_from,valid_to; TOP,A,1,,; TOP,M,1,,; {rows}",
        stock=f"sku,on_hand,expires_on; OLD,10,{expires_on}",
    )
    assert get_schedule(plant.check_line("TOP=10")) == {31: 10}


@pytest.mark.parametrize(("expires_on", "expected"), [("@3", {}), ("@11", {11: 10})])
def test_no_batch_is_transferred_that_expires_on_the_way(create_plant, expires_on, expected):
    plant = create_plant(
        sites="site,workdays; N,Mon-Sun; S,Mon-Sun",
        item_sites="sku,site,procurement,from_site,lead_time_days; V,S,transfer,N,10",
        stock=f"site,sku,on_hand,expires_on; N,V,10,{expires_on}; S,X,1,",
    )
    assert get_schedule(plant.check_line("V=10", site="S")) == expected


def test_smaller_order_keeps_its_purchase_after_cutoff(create_plant):
    plant = create_plant(items="sku,procurement,lead_time_days; A,buy,5", stock="sku,on_hand; A,0")
    promise_id = plant.confirm_promise("A=100", reference="SO1")
    plant.advance_clock(hours=7)
    assert get_schedule(plant.amend_promise(promise_id, "A=90").lines[0]) == {6: 90}
    plant.put_supply(stock="sku,on_hand; A,10", demand="sku,quantity,due_on,reference; A,90,@6,SO1")
    assert (plant.list_risks(), plant.list_planned_orders()) == ({}, [("A", 80)])


@pytest.mark.parametrize(
    ("stock", "expected"),
    [("S,15,; C,30,", {1: 15, 26: 85}), ("S,100,; C,20,@5", {1: 10, 21: 90})],
)
def test_first_lot_takes_component_that_is_shared_or_expires(create_plant, stock, expected):
    plant = create_plant(
        items="sku,procurement,lead_time_days; A,make,0; S,make,5; C,buy,20",
        bom=f"{BOM}; A,S,1; A,C,2; S,C,3",
        stock=f"sku,on_hand,expires_on; {stock}",
    )
    assert get_schedule(plant.check_line("A=100")) == expected


@pytest.mark.parametrize("lines", [("QUICK=10", "SLOW=10"), ("SLOW=10", "QUICK=10")])
def test_scarce_stock_goes_to_longest_line_of_whole_order(create_plant, lines):
    plant = create_plant(
        items="sku,procurement,lead_time_days; QUICK,make,1; SLOW,make,20; STEEL,buy,28",
        bom=f"{BOM}; QUICK,STEEL,1; SLOW,STEEL,1",
        stock="sku,on_hand; STEEL,10",
    )
    reply = plant.check_order(*lines, delivery=api.DELIVERY_POLICY_ORDER)
    assert [get_schedule(line) for line in reply.lines] == [{30: 10}] * 2


def test_earlier_line_leaves_minutes_that_later_line_depends_on(create_plant):
    tables = {"items": "sku,procurement,lead_time_days; A,make,; B,make,; X,buy,10"}
    plant = create_plant(**LATHE | tables | {"bom": f"{BOM}; A,X,1; B,BAR,1"})
    reply = plant.check_order("B=100", "A=50", requested_date=format_test_day(18))
    assert [get_schedule(line) for line in reply.lines] == [{18: 100}, {18: 50}]


def test_item_with_alternative_leaves_work_center_to_its_sibling(create_plant):
    tables = {
        "items": "sku,procurement; TOP,make; A,make; B,make",
        "bom": f"{BOM}; TOP,A,1; TOP,B,1; A,BAR,1; B,BAR,1",
    }
    for flexible, fixed in ("AB", "BA"):
        routings = f"{ROUTINGS}; {flexible},1,L1,10; {flexible},1,L2,10; {fixed},1,L1,10"
        plant = create_plant(**LATHE | tables | {"routings": routings})
        assert get_schedule(plant.check_line("TOP=100")) == {10: 100}


class TestLotSurplus:
    @pytest.fixture
    def plant(self, create_plant):
        return create_plant(
            items="sku,procurement,min_lot; A,make,100",
            bom=f"{BOM}; A,BAR,1",
            stock="sku,on_hand; BAR,100",
        )

    def test_serves_later_orders_once_confirmed(self, plant):
        first_id = plant.hold_order("A=5").promise_id
        assert plant.get_atp("A") == [0]
        plant.call_rpc("Confirm", promise_id=first_id)
        plant.confirm_promise("A=5")
        plant.call_rpc("Release", promise_id=first_id)
        assert (plant.list_risks(), plant.get_atp("A")) == ({}, [95])
        assert plant.list_planned_orders() == [("A", 5)]

    def test_is_not_amended_away(self, plant):
        first_id = plant.confirm_promise("A=5")
        plant.confirm_promise("A=30")
        with pytest.raises(FailedPreconditionError, match="Other orders have 30"):
            plant.amend_promise(first_id, "A=71")
        plant.amend_promise(first_id, "A=70")
        assert (plant.list_risks(), plant.get_atp("A")) == ({}, [0])
