"""Divides one line among several sites."""

from collections.abc import Iterable
from decimal import Decimal

from canship.core.promising.calendar import NEVER
from canship.core.promising.promise import ZERO, OrderLine, PromiseLine, Shipment


def assign_site_shares(quantity: Decimal, offers: Iterable[PromiseLine]) -> dict[str, Decimal]:
    """Return each site's part of `quantity`, taking the earliest shipments of `offers` first.

    Among those of one day the largest go first, so that few sites ship.
    """
    shares: dict[str, Decimal] = {}
    shipments = [shipment for offer in offers for shipment in offer.shipments]
    for shipment in sorted(shipments, key=lambda s: (s.last_day, -s.requirement.quantity)):
        if part := min(quantity, shipment.requirement.quantity):
            site = shipment.requirement.site
            shares[site], quantity = shares.get(site, ZERO) + part, quantity - part
    return shares


def join_site_parts(line: OrderLine, parts: list[PromiseLine]) -> PromiseLine:
    """Return `line` with the shipments of all `parts`, and the constraint of the last."""
    shipments = sorted((each for part in parts for each in part.shipments), key=_get_last_day)
    unmet = line.quantity - sum(each.requirement.quantity for each in shipments)
    site = shipments[0].requirement.site if shipments else parts[-1].site
    return PromiseLine(line, site, tuple(shipments), unmet, parts[-1].constraint if unmet else None)


def compute_schedule_cost(line: PromiseLine) -> tuple[Decimal, int, Decimal]:
    """Return the unmet quantity, the last arrival day and the unit-days. Lower is better."""
    unit_days = sum((each.requirement.quantity * each.last_day for each in line.shipments), ZERO)
    return line.unmet or ZERO, max(map(_get_last_day, line.shipments), default=NEVER), unit_days


def _get_last_day(shipment: Shipment) -> int:
    return shipment.last_day
