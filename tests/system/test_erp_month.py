"""Weeks of orders at an ERP that makes, moves and ships physical goods.

Set EXTRA_EXAMPLES to run that many more seeds.
"""

import os
import random
from collections import Counter, defaultdict
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal
from itertools import count

import pytest

from canship.core.errors import FailedPreconditionError
from canship.v1 import promise_pb2 as api
from tests.support.checker.delivery import check_delivery_performance
from tests.support.checker.ledger import LedgerChecker, list_shipments
from tests.support.checker.plant import PlantModel
from tests.support.erp import (
    SalesLine,
    SimulatedErp,
    SupplyOrder,
    build_order_rows,
    build_sales_row,
)
from tests.support.in_process_gateway import InProcessGateway
from tests.support.supply_feeds import MONDAY

EXTRA_SEEDS = range(100, 100 + int(os.environ.get("EXTRA_EXAMPLES", "0")))
ORDER_DAYS = 19
SITES = ["PLANT", "DEPOT"]
SOLD = ["PUMP", "VALVE", "SEAL"]
MASTER_DATA = {
    "sites": [{"site": site} for site in SITES],
    "items": [
        {"sku": "PUMP", "procurement": "make", "lead_time_days": 2},
        {"sku": "VALVE", "procurement": "make", "lead_time_days": 1, "lot_multiple": 5},
        {"sku": "SEAL", "procurement": "buy", "lead_time_days": 5, "min_lot": 50},
        {"sku": "CASE", "procurement": "buy", "lead_time_days": 4},
    ],
    "item_sites": [
        {"sku": sku, "site": "DEPOT", "procurement": "transfer", "from_site": "PLANT"}
        | {"lead_time_days": 2, "min_lot": 1}
        for sku in SOLD
    ],
    "bom": [
        {"parent_sku": "PUMP", "component_sku": "CASE", "quantity": 1},
        {"parent_sku": "PUMP", "component_sku": "SEAL", "quantity": 2},
        {"parent_sku": "VALVE", "component_sku": "SEAL", "quantity": 1},
    ],
    "routings": [
        {"sku": "PUMP", "step": 1, "work_center": "MILL", "run_minutes": 20},
        {"sku": "VALVE", "step": 1, "work_center": "MILL", "run_minutes": 5},
    ],
    "work_centers": [{"work_center": "MILL", "site": "PLANT", "minutes_per_day": 240}],
}


class MonthSimulation:
    """After each nightly snapshot, the orders that are not at risk must be able to ship on time.

    Without `is_disrupted`, the ERP has only its backlog, and cuts, cancels and postpones orders.
    """

    def __init__(self, gateway, seed, is_disrupted):
        self.gateway, self.rng, self.is_disrupted = gateway, random.Random(seed), is_disrupted
        self.master_data = deepcopy(MASTER_DATA)
        stock = {(site, sku): 20 for site in SITES for sku in [*SOLD, "CASE"]}
        self.erp = SimulatedErp(PlantModel(self.master_data), stock)
        self.numbers = count(1)
        self.flagged, self.late = set(), set()  # References.
        self.event_counts = Counter()
        self.delayed_snapshot = None  # The last snapshot's tables and as_of, until it is sent.

    @property
    def today(self):
        return self.gateway.now.date()

    def simulate_month(self):
        self.gateway.put_master_data(self.master_data)
        self.erp.sales = [self.draw_sales_line(-3, 12, is_backlog=True) for _ in range(5)]
        self.export_snapshot()
        for number in range(90):
            if number >= ORDER_DAYS and not self.erp.sales and not self.erp.orders:
                self.send_snapshot()
                check_delivery_performance(self.gateway, self.erp)
                return self.assert_nothing_is_reserved()
            self.gateway.now = MONDAY + timedelta(days=number, hours=6)
            self.simulate_day(is_taking_orders=number < ORDER_DAYS)
        raise AssertionError(f"Orders are still open: {self.erp.sales}")

    def simulate_day(self, is_taking_orders):
        is_selling = is_taking_orders and self.today.weekday() < 5
        if self.today == MONDAY.date():
            self.send_snapshot()
        self.post_movements(self.erp.run_production(self.today))
        self.send_snapshot()
        if is_selling:
            self.post_movements(self.erp.ship_orders(self.today, share=Decimal("0.5")))
            self.modify_order()
            for _ in range(self.rng.randint(2, 4)):
                self.enter_order()
            self.read_planned_orders()
        self.post_movements(self.erp.ship_orders(self.today))
        for line in self.erp.sales:
            if line.due <= self.today and not line.is_backlog:
                assert self.erp.is_at_risk(line), f"{line} is late on {self.today}, unannounced"
                self.late.add(line.reference)
        self.gateway.now = self.gateway.now.replace(hour=22)
        is_snapshot_delayed = not self.is_disrupted and self.rng.random() < 0.5
        if (placed := self.place_planned_orders()) and is_snapshot_delayed:
            self.post_movements([build_order_rows(placed)])
            self.post_movements(self.erp.start_orders(self.today))
        if self.is_disrupted and is_selling:
            self.disrupt_supply()
        self.export_snapshot()
        if not is_snapshot_delayed:
            self.check_plan()
            for round_number in count():
                if not (placed := self.place_planned_orders()):
                    break
                assert round_number < 6, f"placing planned orders does not converge: {placed}"
                self.export_snapshot()
                self.check_plan()

    def enter_order(self):
        lines = [
            {"sku": sku, "quantity": str(self.rng.randint(2, 14))}
            for sku in self.rng.sample(SOLD, self.rng.randint(1, 2))
        ]
        order = {"site": self.rng.choice(["", *SITES])}
        if self.rng.random() < 0.4:
            order["requested_date"] = str(self.today + timedelta(days=self.rng.randint(2, 12)))
        priority = self.rng.randint(0, 1)
        reply = self.gateway.call_rpc(
            "Hold", lines=lines, customer_id="C1", priority=priority, **order
        )
        draw, promise_id = self.rng.random(), reply.promise_id
        if draw < 0.1:
            return  # The hold expires.
        reference = f"SO{next(self.numbers):03}"
        self.gateway.call_rpc("Confirm", promise_id=promise_id, reference=reference)
        if draw < 0.2:
            self.gateway.call_rpc("Release", promise_id=promise_id)
            return
        if draw < 0.35:
            lines[0]["quantity"] = str(self.rng.randint(2, 14))
            with suppress(FailedPreconditionError):
                reply = self.gateway.call_rpc("Amend", promise_id=promise_id, lines=lines, **order)
                self.event_counts["amended"] += 1
        entered = [
            SalesLine(reference, key, quantity, day, "C1", priority)
            for key, day, quantity in list_shipments(reply.lines)
        ]
        self.erp.sales += entered
        self.event_counts["orders"] += 1
        due_today = [line for line in entered if line.due == self.today]
        if len(reply.lines) == len(due_today) == 1 and self.rng.random() < 0.6:
            # No movement reports this shipment: the snapshot has only the rest, or the closure.
            (line,) = due_today
            self.erp.stock[line.key] -= line.quantity
            assert self.erp.stock[line.key] >= 0
            line.quantity, self.erp.ship_dates[reference] = 0, self.today
            self.erp.close_completed_order(reference)
            self.event_counts["shipped unreported"] += 1
        elif due_today:
            self.post_movements([{"demand": [build_sales_row(s, s.quantity) for s in entered]}])

    def modify_order(self):
        """Change a reported order in the ERP only; the nightly snapshot has the change."""
        if later := [s for s in self.erp.sales if s.due > self.today and s.quantity > 1]:
            line, event = self.rng.choice(later), self.rng.choice(["cancelled", "cut", "postponed"])
            if event == "cancelled":
                self.erp.cancel_order(line.reference)
            elif event == "cut":
                line.quantity //= 2
            else:
                line.due += timedelta(days=7)
            self.event_counts[event] += 1

    def disrupt_supply(self):
        rng, erp = self.rng, self.erp
        purchases = [o for o in erp.orders if o.order_id.startswith("PURCHASE")]
        later = [line for line in erp.sales if line.due > self.today]
        event = rng.choice(["entered", "extended", "delayed", "dropped", "master data"])
        if event == "entered":
            erp.sales.append(
                self.draw_sales_line(1, 8, customer_id="C2", priority=rng.randint(0, 2))
            )
        elif event == "extended" and later:
            rng.choice(later).quantity += rng.randint(3, 15)
        elif event == "delayed" and purchases:
            rng.choice(purchases).due += timedelta(days=rng.randint(2, 9))
        elif event == "dropped" and purchases:
            erp.orders.remove(rng.choice(purchases))
        elif event == "master data":
            table, column, step = rng.choice(
                [
                    ("items", "lead_time_days", 3),
                    ("item_sites", "lead_time_days", 2),
                    ("bom", "quantity", 1),
                    ("routings", "run_minutes", 10),
                    ("work_centers", "minutes_per_day", -40),
                ]
            )
            rng.choice(self.master_data[table])[column] += step
            self.gateway.put_master_data({table: self.master_data[table]})
            erp.plant = PlantModel(self.master_data)
        else:
            return
        self.event_counts[event] += 1

    def draw_sales_line(self, first_day, last_day, **fields):
        key = (self.rng.choice(SITES), self.rng.choice(SOLD))
        day = self.today + timedelta(days=self.rng.randint(first_day, last_day))
        due = self.erp.plant.add_working_days(key[0], day - timedelta(days=1), 1)
        quantity = Decimal(self.rng.randint(5, 30))
        return SalesLine(f"SO{next(self.numbers):03}", key, quantity, due, **fields)

    def place_planned_orders(self):
        """Place the listed orders that start by tomorrow, and return them."""
        tomorrow = str(self.today + timedelta(days=1))
        listed = self.read_planned_orders()
        self.erp.planned_orders = [o for o in self.erp.planned_orders if str(o.start) > tomorrow]
        due_entries = [entry for entry in listed if entry.order.start_date <= tomorrow]
        orders = []
        for entry in due_entries:
            kind = api.SourceKind.Name(entry.order.kind).removeprefix("SOURCE_KIND_")
            order_id = f"{kind}-{next(self.numbers):03}"
            orders.append(SupplyOrder.from_planned_order(order_id, entry.order))
            self.event_counts.update([kind, api.PromiseOrigin.Name(entry.origin)])
        self.erp.orders += orders
        return orders

    def read_planned_orders(self):
        listed = self.gateway.list_all_pages("ListPlannedOrders", "orders")
        self.erp.planned_orders = [
            SupplyOrder.from_planned_order("", entry.order, is_firm=False) for entry in listed
        ]
        return listed

    def export_snapshot(self):
        self.gateway.now += timedelta(seconds=1)
        if self.gateway.now.hour == 22:
            list(self.erp.start_orders(self.today))
            self.erp.roll_over_orders(self.today)
        self.delayed_snapshot = (self.erp.export_snapshot(), self.gateway.now)

    def send_snapshot(self):
        if self.delayed_snapshot:
            reply = self.gateway.put_snapshot(*self.delayed_snapshot)
            self.event_counts["replayed"] += reply.replayed_changes
            self.delayed_snapshot = None
        self.read_planned_orders()
        at_risk = self.gateway.list_promises_at_risk().values()
        assert self.is_disrupted or not at_risk, f"false alarm on {self.today}"
        self.erp.at_risk = {(p.status.reference, (r.site, r.sku)) for p in at_risk for r in p.risks}
        self.flagged |= {promise.status.reference for promise in at_risk}

    def check_plan(self):
        plant = PlantModel(self.master_data | self.delayed_snapshot[0])
        self.send_snapshot()
        records = self.gateway.list_live_promises()
        for record in records:
            record.unacknowledged = []
        assert LedgerChecker(plant, self.gateway.now, records).find_violations() == []
        assert self.erp.find_late_lines(self.today) == []

    def post_movements(self, movements):
        """Post all of `movements` in one request."""
        fields = defaultdict(list)
        for name, rows in (entry for movement in movements for entry in movement.items()):
            fields[name] += map(format_cells, rows)
        if fields:
            self.gateway.now += timedelta(seconds=30)
            self.gateway.call_rpc(
                "PostMovement", occurred_at=self.gateway.now.isoformat(), **fields
            )

    def assert_nothing_is_reserved(self):
        assert self.gateway.list_live_promises() == []
        assert self.gateway.list_all_pages("ListPlannedOrders", "orders", include_held=True) == []
        for sku in [*SOLD, "CASE"]:
            for site in self.gateway.call_rpc("GetAvailability", sku=sku).sites:
                available = {Decimal(day.available) for day in site.days}
                assert available == {self.erp.stock[site.site, sku]}
        (mill,) = self.gateway.list_all_pages("ListWorkCenterLoad", "work_centers")
        assert {(day.erp_minutes, day.promised_minutes) for day in mill.days} == {("0", "0")}


def format_cells(row):
    return {name: cell if name == "priority" else str(cell) for name, cell in row.items()}


def run_simulation(seed, is_disrupted):
    with InProcessGateway(MONDAY) as gateway:
        simulation = MonthSimulation(gateway, seed, is_disrupted)
        simulation.simulate_month()
    return simulation


@pytest.mark.parametrize("seed", [0, *EXTRA_SEEDS])
def test_undisrupted_orders_ship_on_time_without_false_alarms(seed):
    simulation = run_simulation(seed, is_disrupted=False)
    assert simulation.late == simulation.flagged == set()
    if seed not in EXTRA_SEEDS:
        assert (+simulation.event_counts).keys() == {
            *("orders", "amended", "cut", "cancelled", "postponed", "shipped unreported"),
            *("PURCHASE", "PRODUCTION", "TRANSFER", "PROMISE_ORIGIN_CANSHIP", "PROMISE_ORIGIN_ERP"),
            "replayed",
        }


@pytest.mark.parametrize("seed", [3, *EXTRA_SEEDS])
def test_disrupted_orders_are_at_risk_once_data_shows_delay(seed):
    simulation = run_simulation(seed, is_disrupted=True)
    if seed not in EXTRA_SEEDS:
        order_count = simulation.event_counts["orders"]
        assert 0 < len(simulation.late) <= len(simulation.flagged) < order_count / 2
        disruptions = {"entered", "extended", "delayed", "dropped", "master data"}
        assert disruptions <= simulation.event_counts.keys()
