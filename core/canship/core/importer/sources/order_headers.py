"""Joins order lines to the customers and dates in a file of order headers."""

from dataclasses import replace

import polars as pl

from canship.core.importer.parsing.cells import ERROR, ROW, Rule, SkipConditions, apply_rules
from canship.core.importer.parsing.rows import ParsedSheet
from canship.core.importer.parsing.table_rules import negate_returns
from canship.core.importer.validation.batches import validate_rows
from canship.core.importer.validation.values import CANCELLED
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import ORDERS

_NAMES = ("order_id", "customer_id", "ordered_at", "status", "site")
_COLUMNS = tuple(map(ORDERS.get_column, _NAMES))
ORDER_HEADERS = replace(ORDERS, name="order_headers", columns=_COLUMNS)
# A line may supply a value that its header lacks, so header cells are nullable.
_NULLABLE = replace(ORDER_HEADERS, columns=tuple(replace(c, nullable=True) for c in _COLUMNS))


def find_left_out_orders(parsed: ParsedSheet) -> SkipConditions:
    """Match the lines of the orders whose headers a condition left out."""
    kept = parsed.cells["order_id"]
    left_out = pl.concat(
        [kept.clear(), *(r["order_id"] for r in parsed.left_out if "order_id" in r)]
    )
    is_left_out = pl.col("order_id").is_in(
        left_out.filter(~left_out.is_in(kept.implode())).implode()
    )
    return {"with a header that was left out": is_left_out}


def join_order_headers(
    lines: pl.DataFrame, parsed: ParsedSheet, clocks: SiteClocks
) -> pl.DataFrame:
    """The header's customer and date take precedence, as do the line's own site and status."""
    source = parsed.sheet.source
    names = parsed.header.columns
    headers = parsed.cells.unique(names, keep="first", maintain_order=True)
    headers = headers.with_columns(validate_rows(_NULLABLE, headers, clocks)[ERROR])
    is_duplicate = pl.col("order_id").is_duplicated()
    rule = Rule("order_id", is_duplicate, "conflicting headers for order", "keep one row")
    headers = apply_rules(headers, [rule])
    header_error = pl.concat_str(pl.lit(f"order header {source}, row "), ROW, pl.lit(", "), ERROR)
    headers = headers.unique("order_id").with_columns(header_error.alias(ERROR))
    absent = [pl.lit(None, pl.String).alias(name) for name in names if name not in lines]
    rows = lines.with_columns(absent).join(
        headers, on="order_id", how="left", suffix="_header", maintain_order="left"
    )
    merged = [pl.coalesce(f"{n}_header", n).alias(n) for n in ("customer_id", "ordered_at")]
    if "site" in names:
        merged.append(pl.coalesce("site", "site_header"))
    if "status" in names:
        is_cancelled = pl.col("status_header").str.to_lowercase().is_in(CANCELLED)
        line_status = pl.coalesce("status", "status_header")
        status = pl.when(is_cancelled).then("status_header").otherwise(line_status)
        merged.append(status.alias("status"))
    if parsed.returned_orders is not None:
        merged.append(negate_returns(pl.col("order_id").is_in(parsed.returned_orders.implode())))
    rows = rows.with_columns(*merged, pl.coalesce(ERROR, f"{ERROR}_header"))
    is_orphan = pl.col(f"{ROW}_header").is_null() & pl.col("order_id").is_not_null()
    rule = Rule("order_id", is_orphan, "no header for order", f"add it to {source}")
    return apply_rules(rows, [rule]).drop("^.*_header$")
