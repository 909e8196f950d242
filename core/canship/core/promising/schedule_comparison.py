"""Compares a new delivery schedule with an earlier one."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from canship.core.dates import format_day
from canship.core.promising.atp.projected_balance import ProjectedBalance, add_daily_quantity
from canship.core.promising.promise import ZERO, PromiseLine
from canship.core.quantity import format_quantity

Schedule = Sequence[tuple[int, Decimal]]  # Day and quantity.


def find_first_shortfall(new: Schedule, old: Schedule, limit: Decimal | None = None) -> int | None:
    """Return the first day by which `new` delivers less than `old`, counted up to `limit`."""
    delivered, promised = _accumulate_schedule(new), _accumulate_schedule(old)
    for day, due in zip(promised.days, promised.balances, strict=True):
        if delivered.get_balance(day) < (due if limit is None else min(due, limit)):
            return day
    return None


def describe_amendment_regression(
    old: Sequence[PromiseLine], new: Sequence[PromiseLine]
) -> str | None:
    """Return an error message if, for any SKU, `new` has more unmet than `old` or delays it."""
    old_by_sku = _group_lines_by_sku(old)
    for sku, lines in _group_lines_by_sku(new).items():
        old_lines = old_by_sku.get(sku, [])
        unmet = sum((line.unmet or ZERO for line in lines), ZERO)
        if unmet > sum(line.unmet or ZERO for line in old_lines):
            cause = next((f" {line.constraint.message}" for line in lines if line.constraint), "")
            return f"{format_quantity(unmet)} of {sku} would be unmet.{cause}"
        # A shipment that meets a newly requested day is never a delay, so it counts on day 0.
        old_days = {line.requested.requested_day for line in old_lines}
        schedule = []
        for line in lines:
            requested_day = line.requested.requested_day
            new_day = 0 if requested_day in old_days else requested_day or 0
            for shipment in line.shipments:
                day = shipment.last_day
                schedule.append((0 if day <= new_day else day, shipment.requirement.quantity))
        retained = sum((line.requested.quantity for line in lines), ZERO)
        shipments = [shipment for line in old_lines for shipment in line.shipments]
        promised = [(shipment.last_day, shipment.requirement.quantity) for shipment in shipments]
        if delayed_day := find_first_shortfall(schedule, promised, retained):
            return (
                f"A quantity of SKU {sku!r} promised for {format_day(delayed_day)} would come "
                "later. If the customer agrees, request the later date in requested_date."
            )
    return None


def list_schedules(lines: Iterable[PromiseLine]) -> list[object]:
    """Return the SKUs, sites, quantities and days of `lines`, without their sources."""
    return [
        (
            (line.requested.sku, line.site, line.unmet),
            [(s.requirement.quantity, s.ship_day, s.arrive_day) for s in line.shipments],
        )
        for line in lines
    ]


def format_schedules(lines: Iterable[PromiseLine]) -> str:
    """Format `lines` for a promise's history: `A: 12 on 2027-03-01, 3 unmet; B: 1 unmet`."""
    return "; ".join(f"{line.requested.sku}: {', '.join(_format_parts(line))}" for line in lines)


def _format_parts(line: PromiseLine) -> Iterator[str]:
    for shipment in line.shipments:
        yield f"{format_quantity(shipment.requirement.quantity)} on {format_day(shipment.ship_day)}"
    if line.unmet:
        yield f"{format_quantity(line.unmet)} unmet"


def _accumulate_schedule(schedule: Schedule) -> ProjectedBalance:
    flows = {0: ZERO}
    for day, quantity in schedule:
        add_daily_quantity(flows, day, quantity)
    return ProjectedBalance(flows)


def _group_lines_by_sku(lines: Iterable[PromiseLine]) -> dict[str, list[PromiseLine]]:
    grouped: dict[str, list[PromiseLine]] = {}
    for line in lines:
        grouped.setdefault(line.requested.sku, []).append(line)
    return grouped
