"""Customer interactions: purchases in base units, and events."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self

import polars as pl

from canship.core.features.returns import restore_purchases, subtract_returns
from canship.core.store import Transaction
from canship.core.tables import EVENTS, ORDERS, UNITS
from canship.core.units import convert_history_to_base_units, list_skus_with_units

_FUTURE_TOLERANCE = timedelta(2)  # A site's date may be UTC's plus 1, and imports allow 1 more.
_ORDER_COLUMNS = (
    "order_id",
    "customer_id",
    "sku",
    "quantity",
    "ordered_at",
    "status",
    "unit",
    "unit_price",
)


@dataclass(frozen=True)
class Interactions:
    # order_id, customer_id (may be null), sku, quantity (net), day, unit_price (of a base unit, or
    # null). `from_tables` sorts them by time.
    purchases: pl.DataFrame
    events: pl.DataFrame  # customer_id, sku, kind, value, day
    deductions: pl.DataFrame | None = None  # What `subtract_returns` subtracted from `purchases`.

    @classmethod
    def from_tables(cls, orders: pl.DataFrame, events: pl.DataFrame, units: pl.DataFrame) -> Self:
        """Convert stored tables. An order line with a negative quantity becomes a return event.

        Purchases are net of returns. A fully returned line remains an interaction only as its
        return event.
        """
        active_orders = orders.filter(pl.col("status").ne_missing("cancelled"))
        active_orders = active_orders.sort("ordered_at", maintain_order=True).with_columns(factor=1)
        lines = convert_history_to_base_units(active_orders, "factor", units).select(
            "order_id",
            "customer_id",
            "sku",
            quantity=pl.col("quantity").cast(pl.Float64) * pl.col("factor"),
            day=pl.col("ordered_at").dt.date(),
            unit_price=pl.col("unit_price").cast(pl.Float64) / pl.col("factor"),
            timestamp="ordered_at",
        )
        returns = lines.filter(pl.col("quantity") < 0, pl.col("customer_id").is_not_null())
        # A cart event with `value` 0 removes the line from the cart.
        is_removal = (pl.col("kind") == "cart") & pl.col("value").cast(pl.Float64).eq_missing(0)
        kept_events = events.filter(~is_removal).select(
            "customer_id",
            "sku",
            "kind",
            pl.col("value").cast(pl.Float64),
            day=pl.col("occurred_at").dt.date(),
        )
        line_returns = returns.select("customer_id", "sku", "day", kind=pl.lit("return"))
        return_events = events.filter(kind="return").select(
            "customer_id",
            "sku",
            quantity=pl.col("value").cast(pl.Float64),
            day=pl.col("occurred_at").dt.date(),
            timestamp=pl.col("occurred_at").cast(lines.schema["timestamp"]),
        )
        purchases, deductions = subtract_returns(lines, return_events)
        return cls(purchases, pl.concat([kept_events, line_returns], how="diagonal"), deductions)

    @property
    def last_order_date(self) -> date | None:
        newest: date | None = self.purchases.select(pl.col("day").max()).item()
        return newest

    def filter_before(self, day: date) -> Self:
        """Return the interactions as known before `day`: later returns are not subtracted."""
        past = self.filter_rows(pl.col("day") < day)
        if past.deductions is None:
            return past
        is_later = pl.col("returned_on") >= day
        purchases = restore_purchases(past.purchases, past.deductions.filter(is_later))
        return type(self)(purchases, past.events, past.deductions.filter(~is_later))

    def drop_future_events(self, today: date) -> Self:
        """Drop events dated after `today`, which would distort every recency feature.

        Imports reject such events, but release 0.1.0 stored them.
        """
        last_day = max(today, self.last_order_date or today) + _FUTURE_TOLERANCE
        return replace(self, events=self.events.filter(pl.col("day") <= last_day))

    def filter_rows(self, condition: pl.Expr) -> Self:
        deductions = None if self.deductions is None else self.deductions.filter(condition)
        purchases, events = self.purchases.filter(condition), self.events.filter(condition)
        return type(self)(purchases, events, deductions)


def read_interactions(
    transaction: Transaction, customers: Collection[str] | None = None
) -> Interactions:
    key_filter = None if customers is None else ("customer_id", customers)
    orders = transaction.read_rows(ORDERS, key_filter, _ORDER_COLUMNS)
    events = transaction.read_rows(EVENTS, key_filter)
    return Interactions.from_tables(orders, events, read_units(transaction, orders))


def read_units(transaction: Transaction, rows: pl.DataFrame) -> pl.DataFrame:
    """Read the unit conversions for the SKUs of `rows`."""
    return transaction.read_rows(UNITS, ("sku", list_skus_with_units(rows)))
