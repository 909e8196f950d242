"""The stock movements and machine minutes that one live promise adds to the plan."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

from canship.core.promising.promise import ZERO, Promise, Rank, Requirement

Flow = tuple[str, int, Decimal]  # Site name, day and quantity. An outflow is negative.
Resource = tuple[Literal["sku", "work_center"], str]  # At any site.


class Reservation:
    """Derived from a promise, and immutable.

    Attributes:
        flows: By SKU. Planned supply counts on the day on which its own promise requires it.
        pinned: By SKU, the quantities taken from receipts that are tagged for the promise. No
            other order can take them, whatever its rank.
        surplus: By SKU, the unused output of planned orders. A mere hold shares none.
        minutes: By work center. Load is positive.
        planned_quantities: The used output of each planned order, by its index.
        due_days: The last day on which each is required.
    """

    __slots__ = (
        "_rank",
        "due_days",
        "flows",
        "minutes",
        "pinned",
        "planned_quantities",
        "promise",
        "surplus",
    )

    def __init__(self, promise: Promise) -> None:
        self.promise = promise
        self.flows: dict[str, list[Flow]] = {}
        self.pinned: dict[str, list[Flow]] = {}
        self.surplus: dict[str, list[Flow]] = {}
        self.minutes: dict[str, list[Flow]] = {}
        self.planned_quantities: dict[int, Decimal] = {}
        self.due_days: dict[int, int] = {}
        self._rank: Rank | None = None
        if promise.plan is None:
            for line in promise.lines:
                self._add_requirements([shipment.requirement for shipment in line.shipments])
        else:
            for line_plan in promise.plan.lines:
                self._add_requirements(line_plan.requirements)
            self._add_requirements(promise.plan.spare_components)
        # A line that has lost all its supply is still demand for its SKU.
        for demand_line in promise.get_demand() if promise.plan else promise.demand or ():
            self.flows.setdefault(demand_line.sku, [])
        if promise.current_orders:
            self._add_planned_orders()

    @property
    def rank(self) -> Rank:
        if self._rank is None:
            self._rank = self.promise.rank
        return self._rank

    @property
    def resources(self) -> list[Resource]:
        resources: list[Resource] = [("sku", sku) for sku in self.flows]
        return resources + [("work_center", name) for name in self.minutes]

    def _add_planned_orders(self) -> None:
        orders = self.promise.current_orders
        for index in reversed(range(len(orders))):  # Parents first, so their use is known.
            order = orders[index]
            if order.kind == "receipt":
                self.flows.setdefault(order.sku, [])
                flow = (order.site, order.ready_day, -order.requirements[0].quantity)
                self.pinned.setdefault(order.sku, []).append(flow)
            elif used := self.planned_quantities.get(index):
                self._add_requirements(order.requirements)
                for operation in order.operations:
                    flow = (order.site, operation.day, operation.minutes)
                    self.minutes.setdefault(operation.work_center, []).append(flow)
                is_shared = self.promise.is_firm and order.is_new_supply and not order.customized
                if is_shared and order.quantity > used:
                    flow = (order.site, order.ready_day, order.quantity - used)
                    self.flows[order.sku].append(flow)
                    self.surplus.setdefault(order.sku, []).append(flow)

    def _add_requirements(self, requirements: Iterable[Requirement]) -> None:
        for requirement in requirements:
            if not requirement.peggings:
                continue
            site, day = requirement.site, requirement.day
            flows = self.flows.setdefault(requirement.sku, [])
            flows.append((site, day, -requirement.quantity))
            for pegging in requirement.peggings:
                if (index := pegging.order_index) >= 0:
                    flows.append((site, due_day := max(pegging.day, day), pegging.quantity))
                    self.due_days[index] = max(due_day, self.due_days.get(index, 0))
                    used = self.planned_quantities.get(index, ZERO)
                    self.planned_quantities[index] = used + pegging.quantity
