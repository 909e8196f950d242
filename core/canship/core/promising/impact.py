"""Which orders gain or lose between two plans."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from canship.core.promising.atp.projected_balance import DailyQuantities, add_daily_quantity
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import ZERO, Promise, Risk

RisksById = Mapping[str, Sequence[Risk]]


class OrderImpact(NamedTuple):
    promise: Promise
    old_risks: Sequence[Risk]
    risks: Sequence[Risk]
    is_delayed: bool  # More of some SKU is late on some day. Otherwise the order only gains.


class PlanImpact(NamedTuple):
    orders: list[OrderImpact]  # The delayed ones first, and then by rank.
    old_at_risk_count: int
    at_risk_count: int

    def list_outcomes(self) -> list[tuple[str, list[tuple[object, ...]]]]:
        """Return each order's id and late quantities, without texts, for a digest."""
        return [
            (
                order.promise.promise_id,
                [(r.site, r.sku, r.promised_day, r.projection) for r in order.risks],
            )
            for order in self.orders
        ]


def compare_risks(state: PlanningState, old: RisksById, new: RisksById) -> PlanImpact:
    """Compare the `new` risks of `state` with `old` ones. An ended order is not listed."""
    orders = []
    for promise_id in old.keys() | new.keys():
        old_risks, risks = old.get(promise_id, ()), new.get(promise_id, ())
        if old_risks != risks and (promise := state.get_promise(promise_id)):
            differences = _subtract_late_quantities(risks, old_risks)
            if any(differences):
                orders.append(OrderImpact(promise, old_risks, risks, max(differences) > ZERO))
    orders.sort(key=lambda order: (not order.is_delayed, order.promise.rank))
    return PlanImpact(orders, len(old), len(new))


def _subtract_late_quantities(new: Sequence[Risk], old: Sequence[Risk]) -> list[Decimal]:
    """Return the change in the late quantity of each site and SKU, on each day that it changes."""
    flows: dict[tuple[str, str], DailyQuantities] = {}
    for sign, risks in ((1, new), (-1, old)):
        for risk in risks:
            daily = flows.setdefault((risk.site, risk.sku), {})
            add_daily_quantity(daily, risk.promised_day, sign * risk.quantity)
            for day, quantity in risk.projection:
                add_daily_quantity(daily, day, -sign * quantity)
    return [
        total
        for daily in flows.values()
        for total in accumulate(daily[day] for day in sorted(daily))
    ]
