"""Plans an order without reserving supply: Check, and the first step of Hold and Amend."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from msgspec import Struct, structs

from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.promising.ctp.line_planner import LinePlanner
from canship.core.promising.ctp.order_planner import OrderPlan, plan_order
from canship.core.promising.impact import PlanImpact
from canship.core.promising.promise import ZERO, DeliveryPolicy, Promise
from canship.core.promising.replanning.retention import find_order_fault
from canship.core.promising.reservation import Reservation
from canship.core.promising.schedule_comparison import describe_amendment_regression
from canship.core.quantity import format_quantity
from canship.server.promises.order_parsing import OrderLineInput, parse_order_lines, validate_region
from canship.server.promises.planning_cache import PlanningCache, SupplyAge


class OrderInput(Struct, gc=False):
    lines: Sequence[OrderLineInput]
    site: str
    requested_date: str
    policy: DeliveryPolicy | None  # None means "partial", or an amended promise's own.
    region: str = ""  # Empty means the customer's, or an amended promise's own.
    split_sites: bool | None = None  # None means False, or an amended promise's own.

    def inherit_terms(self, amended: Promise) -> "OrderInput":
        """Return the order with each term that it omits taken from `amended`."""
        return structs.replace(
            self,
            policy=self.policy or amended.policy,
            region=self.region or amended.region,
            split_sites=amended.split_sites if self.split_sites is None else self.split_sites,
        )

    def get_terms(self) -> dict[str, Any]:
        """Return the fields that a `Promise` stores."""
        policy, split_sites = self.policy or "partial", bool(self.split_sites)
        return {"policy": policy, "region": self.region, "split_sites": split_sites}


class OrderResult(Struct, gc=False):
    plan: OrderPlan
    supply_age: SupplyAge | None
    promise: Promise | None = None
    is_customer_unknown: bool = False
    is_worse_than_accepted: bool = False
    impact: PlanImpact | None = None  # Of preemption, or of a change of priority.

    @classmethod
    def from_promise(cls, cache: PlanningCache, promise: Promise) -> "OrderResult":
        plan = OrderPlan(promise.lines, promise.planned_orders, {})
        return cls(plan, cache.get_supply_age(_get_sites(plan)), promise)


def check_order(
    cache: PlanningCache, order: OrderInput, customer_id: str, amended: Promise | None = None
) -> OrderResult:
    """Plan `order` for `customer_id`. It may use the supply that `amended` reserves."""
    if not (lines := parse_order_lines(cache, order.lines, order.site, order.requested_date)):
        raise InvalidInputError("The order has no lines. Send at least one.")
    if order.region and not (amended and amended.region == order.region):
        validate_region(cache, order.region)
    with cache.exclude_promise(amended) if amended else nullcontext():
        planner = cache.create_planner(
            customer_id, order.region, bool(order.split_sites), not amended
        )
        plan = plan_order(planner, lines, order.policy or "partial")
        if amended and describe_amendment_regression(amended.lines, plan.lines):
            planner = cache.create_planner(customer_id, order.region, planner.split_sites, False)
            _keep_planned_orders(planner, amended)
            plan = plan_order(planner, lines, order.policy or "partial")
        if amended:
            _validate_lot_surplus(planner, amended)
    supply_age = cache.get_supply_age(_get_sites(plan))
    return OrderResult(plan, supply_age, is_customer_unknown=not planner.customer.is_known)


def _keep_planned_orders(planner: LinePlanner, amended: Promise) -> None:
    """Reserve the planned orders of `amended` again. New ones may be later, as after a cut-off."""
    for order in amended.current_orders:
        is_shared = order.is_new_supply and not order.customized
        if is_shared and not find_order_fault(planner.master_data, order):
            supply = planner.tentative_plan.get_supply(planner.state.sites[order.site], order.sku)
            planner.solver.keep_order(supply, order)


def _validate_lot_surplus(planner: LinePlanner, amended: Promise) -> None:
    """Refuse an amendment that leaves no supply for the orders that use its old lots' surplus."""
    for sku, flows in Reservation(amended).surplus.items():
        for site in {planner.state.sites[name] for name, _, _ in flows}:
            supply, covered = planner.tentative_plan.get_supply(site, sku), ZERO
            for day, deficit in supply.position.compute_excess().items():
                if deficit > covered:
                    if not planner.solver.cover_requirement(supply, deficit - covered, day):
                        raise FailedPreconditionError(
                            f"Promise {amended.promise_id} is unchanged. Other orders have "
                            f"{format_quantity(deficit)} of its lot of SKU {sku!r}."
                        )
                    covered = deficit


def _get_sites(plan: OrderPlan) -> Iterator[str]:
    yield from (line.site for line in plan.lines if line.site)
    yield from (s.requirement.site for line in plan.lines for s in line.shipments[1:])
    yield from (each.site for order in plan.planned_orders for each in order.requirements)
