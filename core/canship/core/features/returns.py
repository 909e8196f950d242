"""Netting of returns against the purchases that they reverse."""

from dataclasses import dataclass
from datetime import time, timedelta

import polars as pl

from canship.core.quantity import MAX_DECIMAL_PLACES

PURCHASE_COLUMNS = ("order_id", "customer_id", "sku", "quantity", "day", "unit_price")
_PAIR = ["customer_id", "sku"]
_MATCH_WINDOW_LINES = 100  # Bounds the search for one return's purchase.
_MATCH_SCHEMA = pl.Schema(
    {"index": pl.UInt32, "quantity": pl.Float64, "remaining": pl.Float64, "returned_on": pl.Date}
)


@dataclass(slots=True)
class _OpenLine:
    """A purchase with the quantity that has not been returned."""

    index: int
    order_id: str
    quantity: float


def subtract_returns(
    lines: pl.DataFrame, events: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Subtract each return from earlier purchases of the same customer and SKU.

    `lines` has PURCHASE_COLUMNS and `timestamp`, with a negative quantity for a return. `events`
    are the return events: customer_id, sku, quantity, day, timestamp. Quantities are in base
    units, and lines with no customer count as one customer's.

    Returns the purchases that keep a positive quantity, and the deductions: PURCHASE_COLUMNS with
    the quantity subtracted from that purchase, and `returned_on`.
    """
    purchases = lines.filter(pl.col("quantity") > 0).with_row_index()
    matches = _match_returns(purchases, _merge_returns(lines, events))
    deductions = purchases[matches["index"]].with_columns(matches["quantity", "returned_on"])
    remaining = matches.unique("index", keep="last").sort("index")
    quantities = purchases["quantity"].scatter(remaining["index"], remaining["remaining"])
    return (
        purchases.with_columns(quantities).select(PURCHASE_COLUMNS).filter(pl.col("quantity") > 0),
        deductions.select(*PURCHASE_COLUMNS, "returned_on"),
    )


def restore_purchases(purchases: pl.DataFrame, deductions: pl.DataFrame) -> pl.DataFrame:
    """Add `deductions` back to `purchases`. An affected order's lines of one SKU are merged."""
    if deductions.is_empty():
        return purchases
    key = ["order_id", "customer_id", "sku", "day"]
    affected, unaffected = (
        purchases.join(deductions, on=key, how=how, nulls_equal=True, maintain_order="left")
        for how in ("semi", "anti")
    )
    parts = pl.concat([affected, deductions.select(PURCHASE_COLUMNS)])
    restored = parts.group_by(key, maintain_order=True).agg(
        pl.col("quantity").sum(), pl.col("unit_price").max()
    )
    return pl.concat([unaffected, restored.select(PURCHASE_COLUMNS)])


def _merge_returns(lines: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Return negative `lines` and return `events` as one frame, with negative quantities.

    An event is ignored on a day that has a negative line of the same customer and SKU, since both
    report the same return. A return with no time of day sorts after that day's purchases.
    """
    quantity, timestamp = pl.col("quantity"), pl.col("timestamp")
    negative_lines = lines.filter(quantity < 0)
    other_events = events.filter(quantity != 0).join(negative_lines, on=[*_PAIR, "day"], how="anti")
    end_of_day = timestamp + (timedelta(days=1) - timedelta(microseconds=1))
    return pl.concat([negative_lines, other_events], how="diagonal").with_columns(
        quantity=-quantity.abs(),
        timestamp=pl.when(timestamp.dt.time() == time.min).then(end_of_day).otherwise(timestamp),
    )


def _match_returns(purchases: pl.DataFrame, returns: pl.DataFrame) -> pl.DataFrame:
    """Return a row per deduction, oldest first: the purchase's index and remaining quantity."""
    affected = purchases.join(returns, on=_PAIR, how="semi", nulls_equal=True)
    rows = (
        pl.concat([affected, returns], how="diagonal")
        .sort(*_PAIR, "timestamp", pl.col("quantity") < 0, "order_id", "quantity")
        .select(pl.struct(_PAIR).is_first_distinct(), "index", "order_id", "quantity", "day")
    )
    matches = []
    open_lines: list[_OpenLine] = []
    for starts_pair, index, order_id, quantity, day in rows.iter_rows():
        if starts_pair:
            open_lines = []
        if quantity > 0:
            open_lines.append(_OpenLine(index, order_id, quantity))
        while quantity < 0 and open_lines:
            line_index = _select_purchase(open_lines, order_id, -quantity)
            line = open_lines[line_index]
            deducted = min(line.quantity, -quantity)
            line.quantity = round(line.quantity - deducted, MAX_DECIMAL_PLACES)
            quantity = round(quantity + deducted, MAX_DECIMAL_PLACES)
            matches.append((line.index, deducted, line.quantity, day))
            if line.quantity == 0:
                del open_lines[line_index]
    return pl.DataFrame(matches, _MATCH_SCHEMA, orient="row")


def _select_purchase(open_lines: list[_OpenLine], order_id: str | None, quantity: float) -> int:
    """Prefer the same `order_id`, then an equal `quantity`, then a larger one, then the newest."""

    def get_priority(line_index: int) -> tuple[bool, bool, bool, int]:
        line = open_lines[line_index]
        excess = round(line.quantity - quantity, MAX_DECIMAL_PLACES)
        return line.order_id == order_id, excess == 0, excess > 0, line_index

    return max(range(len(open_lines))[-_MATCH_WINDOW_LINES:], key=get_priority)
