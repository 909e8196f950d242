"""Rewrites the schedule of a promise line after the dates of its open demand have changed."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from decimal import Decimal

from msgspec.structs import replace

from canship.core.promising.calendar import SiteCalendar, SiteRegistry
from canship.core.promising.promise import (
    ZERO,
    DemandLine,
    Pegging,
    PromiseLine,
    Requirement,
    Shipment,
)


def take_peggings(peggings: deque[Pegging], quantity: Decimal) -> tuple[Pegging, ...]:
    """Remove and return the first `quantity` units of `peggings`, or all if they are fewer."""
    taken = []
    while peggings and quantity > ZERO:
        pegging = peggings.popleft()
        if pegging.quantity > quantity:
            peggings.appendleft(replace(pegging, quantity=pegging.quantity - quantity))
        taken.append(replace(pegging, quantity=min(pegging.quantity, quantity)))
        quantity -= pegging.quantity
    return tuple(taken)


def rebuild_line(
    line: PromiseLine,
    line_index: int,
    demand: Iterable[DemandLine],
    sites: SiteRegistry,
    open_peggings: Sequence[Pegging] | None = None,
) -> PromiseLine:
    """Return `line` with its shipped units as they were, and its open units as in `demand`.

    `open_peggings` are the sources of the open units. By default, the line keeps its sources.
    """
    if line.shipments and not line.shipments[0].requirement.peggings and open_peggings is None:
        return line  # A non-stock item has no demand.
    open_lines = [each for each in demand if each.line_index == line_index]
    backorder = sum((each.quantity for each in open_lines if each.is_backorder), ZERO)
    promised = sum((shipment.requirement.quantity for shipment in line.shipments), line.backorder)
    shipped = max(ZERO, promised - sum(each.quantity for each in open_lines))
    if open_peggings is None:
        peggings = deque(p for each in line.shipments for p in each.requirement.peggings)
    else:
        peggings = deque([Pegging("stock", shipped)] * bool(shipped) + list(open_peggings))

    # By site, an upper bound on what has shipped from there.
    limits = dict.fromkeys(
        (sites[each.requirement.site] for each in line.shipments), line.backorder
    )
    for shipment in line.shipments:
        limits[sites[shipment.requirement.site]] += shipment.requirement.quantity
    quantities: dict[tuple[int, int | None, SiteCalendar], Decimal] = defaultdict(Decimal)
    for each in open_lines:
        site = sites[each.site]
        limits[site] = limits.get(site, ZERO) - each.quantity
        if not each.is_backorder:
            quantities[each.ship_day, each.arrive_day, site] += each.quantity
    for shipment in line.shipments:
        site = sites[shipment.requirement.site]
        if (part := min(shipped, limits[site], shipment.requirement.quantity)) > ZERO:
            quantities[shipment.ship_day, shipment.arrive_day, site] += part
            shipped, limits[site] = shipped - part, limits[site] - part
    shipments, sku = [], line.requested.sku
    for (ship_day, arrive_day, site), quantity in sorted(quantities.items(), key=lambda p: p[0][0]):
        name = line.site if site is sites[line.site] else site.name
        sources = take_peggings(peggings, quantity)
        requirement = Requirement(name, sku, site.get_ready_day(ship_day), quantity, sources)
        shipments.append(Shipment(requirement, ship_day, arrive_day))
    unmet = (line.unmet or ZERO) - line.backorder + backorder
    constraint = line.constraint if unmet else None
    return PromiseLine(line.requested, line.site, tuple(shipments), unmet, constraint, backorder)
