"""An ERP with physical goods and machines. It knows order numbers, and no promise ids."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal

from tests.support.checker.plant import ONE_DAY, parse_date


@dataclass(eq=False)
class SalesLine:
    reference: str
    key: tuple  # Site and SKU.
    quantity: Decimal  # Still open.
    due: date
    customer_id: str = ""
    priority: int = 0
    is_backlog: bool = False
    first_due: date | None = None

    def __post_init__(self):
        self.first_due = self.first_due or self.due


@dataclass(eq=False)
class SupplyOrder:
    """A purchase, work or transfer order. It starts once all of its components are there."""

    order_id: str
    key: tuple
    quantity: Decimal
    start: date
    due: date
    components: dict = field(default_factory=dict)  # Quantity by key; empty once issued.
    load: tuple = ()  # (Day, work center, remaining minutes).
    is_firm: bool = True  # False for a planned order, whose components rank below the backlog.

    @classmethod
    def from_planned_order(cls, order_id, planned, is_firm=True):
        return cls(
            order_id,
            (planned.site, planned.sku),
            Decimal(planned.quantity),
            parse_date(planned.start_date),
            parse_date(planned.ready_date),
            {(part.site, part.sku): Decimal(part.quantity) for part in planned.components},
            tuple(
                (parse_date(s.date), s.work_center, Decimal(s.minutes)) for s in planned.operations
            ),
            is_firm,
        )


def build_change(key, quantity, **tags):
    return {"site": key[0], "sku": key[1], "quantity": quantity, **tags}


def build_sales_row(line, quantity):
    tags = {"reference": line.reference, "customer_id": line.customer_id, "priority": line.priority}
    return build_change(line.key, quantity, due_on=line.due, **tags)


def build_order_rows(orders):
    """Return the rows of the supply `orders`, by table."""
    rows = {"receipts": [], "demand": [], "load": []}
    for order in orders:
        tag = {"supply_order_id": order.order_id}
        rows["receipts"].append(build_change(order.key, order.quantity, due_on=order.due, **tag))
        for key, quantity in order.components.items():
            rows["demand"].append(build_change(key, quantity, due_on=order.start, **tag))
        for day, center, minutes in order.load:
            row = {"site": order.key[0], "work_center": center, "day": day, "minutes": minutes}
            rows["load"].append(row | tag)
    return rows


class SimulatedErp:
    """Each step yields its goods movements, as rows by field of PostMovementRequest."""

    def __init__(self, plant, stock):
        self.plant, self.stock = plant, Counter(stock)
        self.sales, self.orders, self.closed = [], [], []  # Each list is oldest first.
        self.ended_lines = defaultdict(list)  # Shipped or cancelled, by reference.
        self.ship_dates = {}  # Of the latest shipment, by reference.
        self.planned_orders = []  # Listed by canship, and not yet placed.
        self.at_risk = set()  # (Reference, key) of the sales lines that take only free stock.

    def run_production(self, day):
        """Receive, start and work on supply orders until nothing more can happen on `day`."""
        worked = Counter()
        while True:
            self._work_off_load(day, worked)
            if not (movements := [*self._receive_orders(day), *self.start_orders(day)]):
                return
            yield from movements

    def start_orders(self, day):
        due_orders = [order for order in self.orders if order.components and order.start <= day]
        allocation = RankedAllocation(self, day)
        for order in due_orders:
            if self.plant.is_working_day(order.key[0], day) and all(
                allocation.get_stock_quantity(key, order) == quantity
                for key, quantity in order.components.items()
            ):
                yield self._issue_components(order)

    def ship_orders(self, day, share=1):
        due_lines = [line for line in self.sales if line.due <= day]
        allocation = RankedAllocation(self, day)
        for line in (line for line in due_lines if self.plant.is_working_day(line.key[0], day)):
            if quantity := allocation.get_stock_quantity(line.key, line) * share // 1:
                self.stock[line.key] -= quantity
                line.quantity -= quantity
                self.ship_dates[line.reference] = day
                yield {
                    "stock": [build_change(line.key, -quantity)],
                    "demand": [build_sales_row(line, -quantity)],
                    "closed_promises": self.close_completed_order(line.reference),
                }

    def close_completed_order(self, reference, outcome="shipped"):
        for line in self.sales:
            if not line.quantity:
                self.ended_lines[line.reference].append(line)
        self.sales = [line for line in self.sales if line.quantity]
        if any(line.reference == reference for line in self.sales):
            return []
        shipped_on = self.ship_dates.get(reference, "")
        self.closed.append({"reference": reference, "outcome": outcome, "shipped_on": shipped_on})
        return self.closed[-1:]

    def cancel_order(self, reference):
        for line in self.sales:
            if line.reference == reference:
                line.quantity = 0
        self.close_completed_order(reference, "cancelled")

    def roll_over_orders(self, day):
        """Move what `day` left undone by one working day. Later delays stay out of the dates."""
        for order in self.orders:
            site = order.key[0]
            tomorrow = self.plant.add_working_days(site, day, 1)
            if order.components and order.start <= day:
                order.start, order.due = tomorrow, self.plant.add_working_days(site, order.due, 1)
                order.load = tuple(
                    (self.plant.add_working_days(site, due, 1), *rest) for due, *rest in order.load
                )
            elif order.load:
                order.load = tuple((max(due, tomorrow), *rest) for due, *rest in order.load)
                order.due = max(order.due, tomorrow)

    def find_late_lines(self, today):
        """Return the sales lines that are not at risk, yet ship late if nothing else changes.

        A copy of the ERP places `planned_orders` at the end of `today`, and runs day by day.
        """
        future = SimulatedErp(self.plant, self.stock)
        future.sales = [replace(line) for line in self.sales if not self.is_at_risk(line)]
        future.orders = [replace(order) for order in self.orders + self.planned_orders]
        list(future.start_orders(today))
        # A line that is due today has had its chance: it is past its date only tomorrow.
        lines = [line for line in future.sales if not line.is_backlog and line.due != today]
        day = today
        while lines := [line for line in lines if line.quantity]:
            if late_lines := [line for line in lines if line.due <= day]:
                return late_lines
            future.roll_over_orders(day)
            day += ONE_DAY
            list(future.run_production(day))
            list(future.ship_orders(day))
        return []

    def is_at_risk(self, line):
        return (line.reference, line.key) in self.at_risk

    def export_snapshot(self):
        rows = build_order_rows(self.orders)
        return rows | {
            "stock": [{"site": s, "sku": sku, "on_hand": n} for (s, sku), n in self.stock.items()],
            "demand": [build_sales_row(line, line.quantity) for line in self.sales]
            + rows["demand"],
            "closed_promises": list(self.closed),
        }

    def _receive_orders(self, day):
        for order in [o for o in self.orders if not o.components and not o.load and o.due <= day]:
            self.orders.remove(order)
            self.stock[order.key] += order.quantity
            tag = {"supply_order_id": order.order_id}
            yield {
                "stock": [build_change(order.key, order.quantity)],
                "receipts": [build_change(order.key, -order.quantity, **tag)],
            }

    def _issue_components(self, order):
        components, order.components = order.components, {}
        self.stock.subtract(components)
        tag = {"supply_order_id": order.order_id}
        return {
            "stock": [build_change(key, -quantity) for key, quantity in components.items()],
            "demand": [build_change(key, -quantity, **tag) for key, quantity in components.items()],
        }

    def _work_off_load(self, day, worked):
        """Work on started orders, first in, first out. `worked` has the minutes used on `day`."""
        for order in sorted(self.orders, key=lambda order: order.start):
            remaining = []
            for due, center, minutes in order.load:
                if due <= day and not order.components:
                    key = (order.key[0], center)
                    done = min(minutes, self.plant.get_capacity(*key, day) - worked[key])
                    worked[key] += done
                    minutes -= done
                if minutes:
                    remaining.append((due, center, minutes))
            order.load = tuple(remaining)


class RankedAllocation:
    """Each demand in rank order takes the latest supply that is in time, then the earliest."""

    def __init__(self, erp, today):
        self._erp, self._today = erp, today
        self._allocations = {}

    def get_stock_quantity(self, key, consumer):
        """Return the stock on hand that is allocated to the SalesLine or SupplyOrder `consumer`."""
        return self._allocate_supply(key)[consumer][date.min]

    def _allocate_supply(self, key):
        """Return, by consumer and then by supply day, the allocated quantity of `key`."""
        if key in self._allocations:
            return self._allocations[key]
        erp, supply = self._erp, Counter({date.min: self._erp.stock[key]})
        orders = erp.orders + erp.planned_orders
        for order in (order for order in orders if order.key == key):
            supply[self._project_due_day(order)] += order.quantity
        demands = [
            ((not order.is_firm, False, 0), order.start, order.components[key], order)
            for order in orders
            if key in order.components
        ] + [
            (
                (not line.is_backlog, erp.is_at_risk(line), -line.priority),
                line.due,
                line.quantity,
                line,
            )
            for line in erp.sales
            if line.key == key
        ]
        allocations = self._allocations[key] = defaultdict(Counter)
        days = sorted(supply)
        for _, due, quantity, consumer in sorted(demands, key=lambda demand: demand[0]):
            timely = [day for day in days if day <= due and not date.min < day <= self._today]
            for day in [*reversed(timely), *(day for day in days if day not in timely)]:
                if taken := min(quantity, supply[day]):
                    allocations[consumer][day] += taken
                    supply[day] -= taken
                    quantity -= taken
            if quantity:
                allocations[consumer][date.max] = quantity
        return allocations

    def _project_due_day(self, order):
        site, plant = order.key[0], self._erp.plant
        days = [day for key in order.components for day in self._allocate_supply(key)[order]]
        if (start := max(days, default=order.start)) == date.max:
            return date.max
        delay = plant.count_working_days(site, order.start, start)
        return plant.add_working_days(site, order.due, delay)
