"""Constraints on typed rows that the promising engine relies on."""

from collections.abc import Iterator

import polars as pl

from canship.core import tables
from canship.core.importer.parsing.cells import Rule
from canship.core.importer.validation.values import select_site
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import Table, TableGroup

MAX_DAYS = 3_650
MAX_PRIORITY = 2**31 - 1  # The API's priorities are int32.

_POSITIVE = ("pack_size", "lot_multiple", "base_quantity", "max_lot")
_NOT_NEGATIVE = (
    *("price", "min_lot", "step", "run_minutes", "setup_minutes", "minutes_per_day"),
    *("safety_stock", "minutes", "scrap_rate"),
)
_DAY_COUNTS = ("lead_time_days", "handling_days", "transit_days", "queue_days")
_PERIODS = (("valid_from", "valid_to"), ("from_day", "to_day"))
_EXACTLY_ONE_OF = {
    tables.ALLOCATIONS.name: ("customer_id", "segment"),
    tables.RESTRICTIONS.name: ("customer_id", "segment", "region"),
}
_MUST_DIFFER = {
    tables.BOM.name: ("parent_sku", "component_sku"),
    tables.SUBSTITUTES.name: ("sku", "substitute_sku"),
    tables.ITEM_SITES.name: ("site", "from_site"),
}


def build_row_rules(table: Table, rows: pl.DataFrame, clocks: SiteClocks) -> Iterator[Rule]:
    """Yield the rules that apply to the columns of `rows`."""
    for name in table.schema:
        if name in rows:
            yield from _build_range_rules(table, name)
    for start, end in _PERIODS:
        if start in rows and end in rows:
            is_reversed = pl.col(end) < pl.col(start)
            yield Rule(end, is_reversed, "invalid date", f"must not be before {start}")
    first, second = _MUST_DIFFER.get(table.name, ("", ""))
    if second in rows:
        is_equal = pl.col(first) == pl.col(second)
        yield Rule(second, is_equal, "invalid id", f"must differ from {first}")
    if names := _EXACTLY_ONE_OF.get(table.name):
        remedy = f"expected exactly one of {', '.join(names)}"
        yield Rule(names[0], _count_non_null(rows, names) != 1, "invalid value", remedy)
    if table is tables.CLOSED_PROMISES:
        is_missing = _count_non_null(rows, ("promise_id", "reference")) == 0
        yield Rule("promise_id", is_missing, "missing value", "expected promise_id or reference")
    if table is tables.ORDERS:
        is_future = pl.col("ordered_at").dt.date() > clocks.get_local_date(select_site(rows))
        remedy = (
            f"it is now {clocks.now:%Y-%m-%d %H:%M} UTC. Give the order date, not the delivery "
            "date, and set the site's time zone in the sites table"
        )
        yield Rule("ordered_at", is_future, "future date", remedy)
        # Lines are replaced by order_id, so one customer's would overwrite the other's.
        customer = pl.col("customer_id")
        is_other = customer != customer.first(ignore_nulls=True).over("order_id")
        remedy = (
            "an earlier line has another customer_id. If order numbers repeat across years, "
            "companies or document types, include that in order_id"
        )
        is_other &= pl.col("order_id").is_not_null()
        yield Rule("order_id", is_other, "several customers for order", remedy)
    for name in ("occurred_at", "written_at"):
        if name in rows:  # One day of tolerance covers browser clock skew and rows with no site.
            tomorrow = clocks.get_local_date(select_site(rows)) + pl.duration(days=1)
            is_future = pl.col(name).dt.date() > tomorrow
            yield Rule(name, is_future, "future date", "check the year and the time zone")
    has_unique_key = table.group is TableGroup.MASTER and table.key and not table.rows_share_keys
    if has_unique_key and len(rows) > 1:
        key = [name for name in table.key if name in rows]
        values = pl.struct(name for name in table.schema if name in rows)
        is_conflict = ~pl.struct(key).is_first_distinct() & values.is_first_distinct()
        remedy = f"an earlier row has the same {' and '.join(key)} but other values; keep one"
        yield Rule(key[0], is_conflict, "duplicate key", remedy)


def _build_range_rules(table: Table, name: str) -> Iterator[Rule]:
    number, problem = pl.col(name).cast(pl.Float64), "out-of-range value"
    if name in _POSITIVE or (name == "quantity" and table is tables.BOM):
        alternative = ", or empty if there is none" if table.get_column(name).optional else ""
        yield Rule(name, number <= 0, problem, f"must be above 0{alternative}")
    elif name in _NOT_NEGATIVE or (name == "quantity" and table is not tables.ORDERS):
        yield Rule(name, number < 0, problem, "must not be negative")
    elif name in _DAY_COUNTS:
        remedy = f"must be from 0 to {MAX_DAYS:,} days"
        yield Rule(name, ~number.is_between(0, MAX_DAYS), problem, remedy)
    elif name == "priority":
        remedy = f"must be from {-MAX_PRIORITY - 1:,} to {MAX_PRIORITY:,}"
        yield Rule(name, ~number.is_between(-MAX_PRIORITY - 1, MAX_PRIORITY), problem, remedy)
    if name == "scrap_rate":
        yield Rule(name, number >= 1, problem, "must be below 1, such as 0.05 for 5 %")


def _count_non_null(rows: pl.DataFrame, names: tuple[str, ...]) -> pl.Expr:
    present = (pl.col(name).is_not_null() for name in names if name in rows)
    return pl.sum_horizontal(pl.repeat(0, pl.len()), *present)
