"""On small cases, the promised date is the earliest that trying every day finds."""

import random
from datetime import timedelta
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canship.v1 import promise_pb2 as api
from tests.support.checker.replies import sum_scheduled_quantity
from tests.support.exact_dates import generate_small_plant, quote_ship_day, solve_ship_day
from tests.support.in_process_gateway import InProcessGateway
from tests.support.supply_feeds import MONDAY

DAYS = [MONDAY.date() + timedelta(days=number) for number in range(60)]
SITES = [{"site": "A", "cutoff": "23:00", "workdays": "Mon Tue Wed Thu Fri Sat Sun"}]
BY_DAY = st.lists(st.integers(0, 12), min_size=1, max_size=8)
ORDERS = st.lists(st.integers(1, 15), min_size=1, max_size=4)


def build_daily_rows(values, day, amount, **row):
    return [{day: DAYS[n], amount: value, **row} for n, value in enumerate(values) if value]


def hold_complete_line(gateway, quantity):
    """Return the index in DAYS of the ship date, or None."""
    lines = [{"sku": "X", "quantity": str(quantity)}]
    (line,) = gateway.call_rpc("Hold", lines=lines, delivery=api.DELIVERY_POLICY_LINE).lines
    return next((list(map(str, DAYS)).index(each.ship_date) for each in line.schedule), None)


@settings(max_examples=25)
@given(st.integers(0, 20), BY_DAY, BY_DAY, ORDERS)
def test_stock_promise_date_matches_exhaustive_search(on_hand, receipts, demand, orders):
    flows = [on_hand] + [0] * 9
    for sign, quantities in ((1, receipts), (-1, demand)):
        for number, quantity in enumerate(quantities):
            flows[number] += sign * quantity

    def is_feasible(quantity, number):
        return all(balance >= quantity for balance in list(accumulate(flows))[number:])

    with InProcessGateway(MONDAY) as gateway:
        gateway.put_master_data({"sites": SITES, "items": [{"sku": "X"}]})
        supply = {
            "stock": [{"sku": "X", "on_hand": on_hand}],
            "receipts": build_daily_rows(receipts, "due_on", "quantity", sku="X"),
            "demand": build_daily_rows(demand, "due_on", "quantity", sku="X"),
        }
        gateway.put_snapshot(supply, MONDAY)
        for quantity in orders:
            (split,) = gateway.call_rpc(
                "Check", lines=[{"sku": "X", "quantity": str(quantity)}]
            ).lines
            for number in range(10):
                maximum = max(
                    (part for part in range(quantity + 1) if is_feasible(part, number)), default=0
                )
                assert sum_scheduled_quantity(split, str(DAYS[number])) == maximum
            earliest = next((number for number in range(10) if is_feasible(quantity, number)), None)
            assert hold_complete_line(gateway, quantity) == earliest
            if earliest is not None:
                flows[earliest] -= quantity


@settings(max_examples=25)
@given(BY_DAY, st.integers(1, 4), st.integers(0, 5), st.integers(0, 4), ORDERS)
def test_production_promise_date_matches_exhaustive_search(
    load, run_minutes, setup_minutes, parts_day, orders
):
    free = [12 - minutes for minutes in load] + [12] * (len(DAYS) - len(load))
    step = {
        "step": 1,
        "work_center": "M",
        "run_minutes": run_minutes,
        "setup_minutes": setup_minutes,
    }
    tables = {
        "sites": SITES,
        "items": [{"sku": "X", "procurement": "make"}, {"sku": "PART"}],
        "bom": [{"parent_sku": "X", "component_sku": "PART", "quantity": 1}],
        "routings": [{"sku": "X", **step}],
        "work_centers": [{"work_center": "M", "minutes_per_day": 12}],
        "receipts": [{"sku": "PART", "quantity": 99, "due_on": DAYS[parts_day]}],
        "load": build_daily_rows(load, "day", "minutes", work_center="M"),
    }
    with InProcessGateway(MONDAY) as gateway:
        gateway.put_master_data(tables)
        gateway.put_snapshot(tables, MONDAY)
        for quantity in orders:
            minutes = setup_minutes + run_minutes * quantity
            number = next(n for n in range(len(DAYS)) if sum(free[parts_day : n + 1]) >= minutes)
            promised = hold_complete_line(gateway, quantity)
            # Behind a backlog, each earlier order's gap may keep up to half a day.
            assert number <= promised <= number + (2 if number >= 14 else 0)
            for _ in range(minutes):  # Its production is as late as that day allows.
                while not free[promised]:
                    promised -= 1
                free[promised] -= 1


def test_exact_solver_overlaps_lots_unless_single_lot():
    """Each step takes two days of 120 minutes. Half of the units can move on after the first."""
    step = {"sku": "TOP", "run_minutes": 12}
    tables = {
        "items": [
            {"sku": "TOP", "procurement": "make", "lead_time_days": 0},
            {"sku": "BAR", "procurement": "buy", "lead_time_days": 3},
        ],
        "bom": [{"parent_sku": "TOP", "component_sku": "BAR", "quantity": 1}],
        "routings": [
            step | {"step": 1, "work_center": "MILL", "queue_days": 0},
            step | {"step": 2, "work_center": "LATHE", "queue_days": 1},
        ],
    }
    assert solve_ship_day(tables, 20, 9) == 5
    assert solve_ship_day(tables, 20, 9, is_single_lot=True) == 6
    assert solve_ship_day(tables, 20, 4) is None


@pytest.mark.parametrize("seed", range(5))
def test_multi_level_promise_date_is_feasible_for_exact_solver(seed):
    tables, quantity = generate_small_plant(random.Random(seed))
    assert solve_ship_day(tables, quantity, quote_ship_day(tables, quantity)) is not None
