"""Reads the ERP's rows for a kit's components as the promised kit.

Many ERPs explode a kit when the order is confirmed, and report the components in its place or
beside it. They would otherwise be demand of their own, and count twice.
"""

from collections.abc import Iterable
from decimal import Decimal

from msgspec.structs import replace

from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.promise import ZERO, PlannedOrder, Promise
from canship.core.promising.reconciliation import ErpLine
from canship.core.quantity import QUANTUM


def fold_kit_components(
    promises: Iterable[Promise], rows: list[ErpLine], sites: SiteRegistry
) -> list[ErpLine]:
    """Return `rows` with each complete set of a promised kit's components replaced by the kit."""
    kits = [
        (promise, kit)
        for promise in promises
        if promise.origin == "canship"
        for kit in {(o.site, o.sku): o for o in promise.planned_orders if o.kind == "kit"}.values()
    ]
    if not kits:
        return rows
    rows_by_tag: dict[str, list[ErpLine]] = {}
    for row in sorted(rows, key=lambda row: row.due_day):
        rows_by_tag.setdefault(row.promise_id or row.reference, []).append(row)
    kit_rows = []
    for promise, kit in kits:
        tagged = (
            row
            for tag in {promise.promise_id, promise.reference} - {""}
            for row in rows_by_tag.get(tag, ())
        )
        at_site = [row for row in tagged if sites[row.site] is sites[kit.site]]
        kit_rows += _fold_kit(promise, kit, at_site)
    return [row for row in (*rows, *kit_rows) if row.quantity]


def _fold_kit(promise: Promise, kit: PlannedOrder, rows: list[ErpLine]) -> list[ErpLine]:
    """Reduce `rows` by the components of `kit`, and return the rows of the kit to add."""
    open_quantities: dict[str, Decimal] = {}
    for line in promise.get_demand():
        open_quantities[line.sku] = open_quantities.get(line.sku, ZERO) + line.quantity
    reported = sum((row.quantity for row in rows if row.sku == kit.sku), ZERO)
    remaining, kit_rows = reported or open_quantities.get(kit.sku, ZERO), []
    for day in dict.fromkeys(row.due_day for row in rows if kit.requirements):
        count, parts = remaining, []
        for each in kit.requirements:
            same_sku = [row for row in rows if row.sku == each.sku]
            parts.append([row for row in same_sku if row.due_day == day])
            # What the order has as lines of their own is no part of a kit.
            spare = sum(row.quantity for row in same_sku) - open_quantities.get(each.sku, ZERO)
            available = min(spare, sum((row.quantity for row in parts[-1]), ZERO))
            count = min(count, available * kit.quantity // each.quantity)
        if count <= ZERO:
            continue
        remaining -= count
        if not reported:
            kit_rows.append(replace(parts[0][0], sku=kit.sku, quantity=count))
        for each, component_rows in zip(kit.requirements, parts, strict=True):
            quantity = (count * each.quantity / kit.quantity).quantize(QUANTUM)
            for row in component_rows:
                taken = min(quantity, row.quantity)
                row.quantity, quantity = row.quantity - taken, quantity - taken
    return kit_rows
