"""Ship dates, site selection, delivery policies, substitutes and customer eligibility."""

import pytest

from canship.v1 import promise_pb2 as api
from tests.support.plant import format_test_day, get_schedule

TWO_SITES = {
    "sites": "site,workdays; EAST,Mon-Sun; WEST,Mon-Sun",
    "lanes": "site,region,transit_days; EAST,R,3; WEST,R,1",
    "customers": "customer_id,region; C1,R",
}
CUSTOMERS = "customer_id,segment,region; C1,OEM,EU; C2,OEM,US; C3,SHOP,EU"


@pytest.mark.parametrize(("requested", "ship_day"), [(8, 4), (7, 3), (2, 1), (-9, 1)])
def test_ship_day_is_latest_that_meets_requested_date(create_plant, requested, ship_day):
    plant = create_plant(
        sites="site; MAIN",
        lanes="site,region,transit_days; MAIN,EU,2",
        customers=CUSTOMERS,
        stock="sku,on_hand; A,5",
    )
    line = plant.check_line("A=1", customer_id="C1", requested_date=format_test_day(requested))
    assert get_schedule(line) == {ship_day: 1}


@pytest.mark.parametrize(
    ("customer", "quantity", "site"), [("C1", 5, "WEST"), ("C1", 6, "EAST"), ("", 5, "EAST")]
)
def test_line_selects_best_site(create_plant, customer, quantity, site):
    plant = create_plant(**TWO_SITES, stock="sku,site,on_hand; A,EAST,9; A,WEST,5")
    assert plant.hold_order(f"A={quantity}", customer_id=customer).lines[0].site == site
    assert plant.get_atp("A", site="EAST")[0] + plant.get_atp("A", site="WEST")[0] == 14 - quantity


def test_order_policy_ships_all_lines_together_or_none(create_plant):
    plant = create_plant(
        items="sku,stocked; FREIGHT,false",
        stock="sku,on_hand; A,5",
        receipts="sku,quantity,due_on; B,5,@4",
    )
    options = {"delivery": api.DELIVERY_POLICY_ORDER}
    lines = plant.check_order("A=5", "B=5", "FREIGHT=1", **options).lines
    assert [get_schedule(line) for line in lines] == [{4: 5}, {4: 5}, {4: 1}]
    held = plant.hold_order("A=5", "B=6", **options)
    assert (held.promise_id, [line.unmet_quantity for line in held.lines]) == ("", ["5", "6"])
    assert held.lines[0].constraint.kind == api.CONSTRAINT_KIND_OTHER_LINE
    assert "only 5" in held.lines[1].constraint.message


def test_order_policy_meets_requested_date_across_sites(create_plant):
    plant = create_plant(**TWO_SITES, stock="sku,site,on_hand; A,EAST,1; B,WEST,1")
    options = {"customer_id": "C1", "requested_date": format_test_day(10)}
    lines = plant.check_order("A=1", "B=1", delivery=api.DELIVERY_POLICY_ORDER, **options).lines
    assert [get_schedule(line) for line in lines] == [{7: 1}, {7: 1}]


def test_unmet_line_lists_promisable_substitutes(create_plant):
    plant = create_plant(
        items="sku,sellable; UNSELLABLE,false",
        substitutes="sku,substitute_sku,kind; A,NEW,supersedes; A,ALT,alternative; "
        "A,NONE,alternative; A,UNSELLABLE,alternative",
        stock="sku,on_hand; A,1; NEW,9; ALT,3; UNSELLABLE,9",
    )
    substitutes = plant.check_order("A=5", "ALT=1").lines[0].substitutes
    assert [(s.sku, s.supersedes, get_schedule(s)) for s in substitutes] == [
        ("NEW", True, {1: 4}),
        ("ALT", False, {1: 2}),
    ]


@pytest.mark.parametrize(
    ("customer", "allowed"),
    [("C1", "OEM"), ("C2", "NOT_EU OEM"), ("C3", ""), ("NEW", ""), ("", "")],
)
def test_restrictions_filter_skus_by_customer(create_plant, customer, allowed):
    plant = create_plant(
        customers=CUSTOMERS,
        items="sku,sellable; RAW,false",
        restrictions="sku,kind,segment,region; NOT_EU,blocked_for,,EU; OEM,only_for,OEM,",
        stock="sku,on_hand; NOT_EU,1; OEM,1; RAW,1",
    )
    lines = plant.hold_order("NOT_EU=1", "OEM=1", "RAW=1", customer_id=customer).lines
    assert [line.sku for line in lines if line.schedule] == allowed.split()


def test_allocation_limits_by_ship_date_and_counts_closed_promises(create_plant):
    stock = "sku,on_hand; A,100"
    plant = create_plant(
        customers=CUSTOMERS,
        allocations="sku,from_day,to_day,quantity,segment; A,@1,@9,10,OEM; A,@10,@400,3,OEM",
        stock=stock,
    )
    plant.confirm_promise("A=4", customer_id="C1", reference="SO1")
    plant.put_supply(stock=stock, closed_promises="reference; SO1")
    plant.call_rpc("Release", promise_id=plant.hold_order("A=5", customer_id="C1").promise_id)
    for _ in ("running", "restarted"):
        first, second = plant.check_order("A=5", "A=9", customer_id="C2").lines
        assert (get_schedule(first), get_schedule(second)) == ({1: 5}, {1: 1, 10: 3})
        assert second.constraint.kind == api.CONSTRAINT_KIND_ALLOCATION
        plant.restart()
    assert get_schedule(plant.check_line("A=100", customer_id="C3")) == {1: 100}
    assert plant.check_line("A=1").unmet_quantity == "1"


def test_schedule_advances_after_cutoff_and_midnight(create_plant):
    plant = create_plant(stock="sku,on_hand; A,1", receipts="sku,quantity,due_on; A,5,@1")
    assert get_schedule(plant.check_line("A=6")) == {1: 6}
    plant.advance_clock(hours=6)
    assert get_schedule(plant.check_line("A=6")) == {2: 6}
    plant.advance_clock(hours=10)
    assert get_schedule(plant.check_line("A=6")) == {2: 1}
