"""Selects open promises by what they ship and by what their plan uses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from canship.core.promising.promise import Promise, Requirement, Risk
from canship.core.promising.reservation import Reservation


class PlanFilter(NamedTuple):
    """An empty field selects every promise."""

    sku: str = ""
    work_center: str = ""
    supply_order_id: str = ""
    ship_days: range | None = None
    risk_kind: str = ""

    @property
    def is_empty(self) -> bool:
        return self == PlanFilter()

    def is_match(self, reservation: Reservation, risks: Sequence[Risk]) -> bool:
        """A promise also matches a resource that it lacks, which is the cause of its `risks`."""
        sku, work_center, order_id, ship_days, risk_kind = self
        if risk_kind and all(risk.cause.kind != risk_kind for risk in risks):
            return False
        promise, lines = reservation.promise, reservation.promise.lines
        if sku:
            ordered = tuple([line for line in lines if line.requested.sku == sku])
            is_used = ordered or sku in reservation.flows
            if not (is_used or (risks and any(risk.cause.sku == sku for risk in risks))):
                return False
            lines = ordered or lines
        is_loaded = not work_center or work_center in reservation.minutes
        if not (is_loaded or any(risk.cause.work_center == work_center for risk in risks)):
            return False
        if ship_days and all(s.ship_day not in ship_days for each in lines for s in each.shipments):
            return False
        return (
            not order_id
            or any(p.reference == order_id for r in _list_requirements(promise) for p in r.peggings)
            or any(risk.cause.supply_order == order_id for risk in risks)
        )


def _list_requirements(promise: Promise) -> Iterator[Requirement]:
    for plan in promise.get_line_plans():
        yield from plan.requirements
    for order in promise.current_orders:
        yield from order.requirements
