"""Rows that ERPs export but that mean nothing in a canship table, whatever their headers."""

import polars as pl

from canship.core.importer.parsing.cells import ERROR, SkipConditions
from canship.core.importer.parsing.shifts import IS_SPLIT_ROW
from canship.core.tables import BOM, DEMAND, ORDERS, RECEIPTS, Table

UNDATED_REASON = "with no date, which supply nothing"


def negate_returns(is_return: pl.Expr) -> pl.Expr:
    """Return `quantity`, negative where `is_return`. ERPs write a return with either sign."""
    quantity = pl.col("quantity")
    negative = "-" + quantity.str.strip_prefix("-")
    return pl.when(is_return, quantity != "0").then(negative).otherwise(quantity).alias("quantity")


def find_unusable_rows(table: Table) -> SkipConditions:
    """Return conditions on cells that have plain decimals and every required column."""
    quantity, is_valid = pl.col("quantity"), pl.col(ERROR).is_null()
    has_no_quantity = (quantity.fill_null("0") == "0") & ~IS_SPLIT_ROW
    has_no_product = pl.col("sku").is_null() & has_no_quantity
    if table.name == ORDERS.name:
        return {"no product": has_no_product}
    if table is BOM:
        has_no_component = pl.col("component_sku").is_null() & quantity.is_null()
        return {
            "no component": is_valid & has_no_component,
            "by-product": is_valid & quantity.str.starts_with("-"),
        }
    if table not in (RECEIPTS, DEMAND):
        return {}
    is_undated = is_valid & pl.col("due_on").is_null()
    reasons = {
        "no product": is_valid & has_no_product,
        "nothing open": is_undated & (quantity == "0"),
    }
    if table is RECEIPTS:
        reasons[UNDATED_REASON] = is_undated & pl.col("sku").is_not_null() & quantity.is_not_null()
    return reasons
