"""The promises and the planned orders as tables of text, for `canship export`."""

from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl

from canship.core.dates import format_day, format_instant
from canship.core.promising.delivery import ClosingResult
from canship.core.promising.promise import Promise, Risk
from canship.core.promising.risk import assess_risks
from canship.core.quantity import format_quantity
from canship.core.store.closings import read_closing_results
from canship.core.store.promise_search import iterate_listed_promises
from canship.server.promises.ledger import Ledger

_BATCH_ROW_COUNT = 20_000
_PROMISE_COLUMNS = (
    *("promise_id", "origin", "state", "customer_id", "reference", "priority", "created_at"),
    *("outcome", "shipped_on", "line_id", "sku", "site", "first_promised_date"),
    *("quantity", "ship_date", "arrive_date", "risk", "projected_date"),
)
_PLANNED_ORDER_COLUMNS = (
    *("kind", "sku", "site", "quantity", "needed_quantity", "start_date", "ready_date"),
    *("origin", "promise_id", "reference", "customer_id"),
)

_Row = tuple[str, ...]


def export_promises(ledger: Ledger) -> pl.DataFrame:
    """Return a row for each shipment and each unmet quantity, the oldest promise first."""
    with ledger.begin_read() as cache:
        now, risks = cache.now, dict(assess_risks(cache.state, cache.master_data))
    with ledger.store.begin_read() as transaction:
        results = read_closing_results(transaction)
        rows = (
            row
            for promise in iterate_listed_promises(transaction)
            for row in _list_promise_rows(
                promise.expire_if_due(now),
                results.find_result(promise),
                risks.get(promise.promise_id, []),
            )
        )
        return _build_frame(rows, _PROMISE_COLUMNS)


def export_planned_orders(ledger: Ledger) -> pl.DataFrame:
    """Return the orders that ListPlannedOrders lists by default, by start date."""
    with ledger.begin_read() as cache:
        reservations = sorted(cache.state.reservations.values(), key=lambda each: each.rank)
    rows = (
        (
            *(order.kind, order.sku, order.site, format_quantity(order.quantity)),
            *(format_quantity(used), format_day(order.start_day), format_day(order.ready_day)),
            "canship" if promise.origin == "canship" else "erp",
            "" if promise.origin == "backlog" else promise.promise_id,
            *(promise.reference or promise.supply_order_id, promise.customer_id),
        )
        for reservation in reservations
        if (promise := reservation.promise).state != "held"
        for index, used in sorted(reservation.planned_quantities.items())
        if (order := promise.current_orders[index]).is_new_supply
    )
    return _build_frame(rows, _PLANNED_ORDER_COLUMNS).sort("start_date", maintain_order=True)


def _list_promise_rows(
    promise: Promise, result: ClosingResult, risks: list[Risk]
) -> Iterator[_Row]:
    header = (
        *(promise.promise_id, promise.origin, promise.state, promise.customer_id),
        *(promise.reference, str(promise.priority), format_instant(promise.created_at)),
        *(result.outcome, _format_optional_day(result.shipped_day)),
    )
    first_days = {days.sku: days.first_day for days in promise.get_promised_days()}
    risks_by_shipment = {(r.sku, r.promised_day): r for r in reversed(risks)}
    for line in promise.lines:
        sku = line.requested.sku
        first_date = _format_optional_day(first_days.get(sku))
        prefix = (*header, line.requested.line_id, sku, line.site, first_date)
        for shipment in line.shipments:
            risk = risks_by_shipment.get((sku, shipment.ship_day))
            yield (
                *prefix,
                format_quantity(shipment.requirement.quantity),
                *map(_format_optional_day, (shipment.ship_day, shipment.arrive_day)),
                risk.cause.kind if risk else "",
                _format_optional_day(risk.projected_day if risk else None),
            )
        if line.unmet:
            kinds = (risk.cause.kind for risk in risks if line.backorder and risk.sku == sku)
            yield (*prefix, format_quantity(line.unmet), "", "", next(kinds, ""), "")


def _format_optional_day(day: int | None) -> str:
    return format_day(day) if day else ""


def _build_frame(rows: Iterable[_Row], columns: tuple[str, ...]) -> pl.DataFrame:
    schema, iterator = dict.fromkeys(columns, pl.String), iter(rows)
    frames = [pl.DataFrame(schema=schema)]
    while batch := list(islice(iterator, _BATCH_ROW_COUNT)):
        frames.append(pl.DataFrame(batch, schema, orient="row"))
    return pl.concat(frames).with_columns(pl.all().replace("", None))
