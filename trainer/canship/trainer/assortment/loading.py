"""Reads the orders that a warehouse would serve, and its current stock, from the store."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from canship.core.dates import to_ordinal_days
from canship.core.errors import InvalidInputError, NotFoundError
from canship.core.features.interactions import read_units
from canship.core.promising.planning_data import SubstituteRow
from canship.core.promising.supersession import resolve_final_successors
from canship.core.store import Transaction
from canship.core.supply.sites import format_names
from canship.core.tables import CUSTOMERS, ITEMS, ORDERS, SITES, STOCK, SUBSTITUTES
from canship.core.units import convert_history_to_base_units

_ORDER_COLUMNS = ("order_id", "customer_id", "sku", "quantity", "ordered_at", "status", "site")


@dataclass(frozen=True)
class AssortmentConfig:
    size: int  # The number of SKUs to select.
    regions: Sequence[str] = ()
    site: str | None = None
    include: Collection[str] = ()
    exclude: Collection[str] = ()
    method: str | None = None  # None selects the method by backtest.
    until: date | None = None  # Use only the orders before this day.
    requires_stock: bool = False  # Raise if there is no current stock to compare with.
    seed: int = 0


@dataclass(frozen=True)
class AssortmentData:
    lines: pl.DataFrame  # order_id, customer_id, sku, day. Only lines of stocked items.
    items: pl.DataFrame  # The columns of `items`, is_offered, and line_count over all regions.
    stocked_skus: pl.Series | None  # None if there is no stock, or the site is ambiguous.


def read_assortment_data(
    transaction: Transaction, config: AssortmentConfig, today: date
) -> AssortmentData:
    """Read the order lines of `config.regions`, or else of `config.site`, before `config.until`.

    SKUs that are superseded as of `config.until`, or else `today`, count as their successor.
    """
    regions, site, until = config.regions, config.site, config.until
    item_master, stock = transaction.read_rows(ITEMS), transaction.read_rows(STOCK)
    non_stocked = item_master.filter(pl.col("stocked").eq(False))
    successors = _read_successors(transaction, until or today, config.include)
    sku = pl.col("sku")
    lines = (
        transaction.read_rows(ORDERS, columns=_ORDER_COLUMNS)
        .lazy()
        .filter(pl.col("status").ne_missing("cancelled"), pl.col("quantity").cast(pl.Float64) > 0)
        .select("order_id", "customer_id", "sku", "site", day=pl.col("ordered_at").dt.date())
        .filter(pl.col("day") < (until or date.max))
        .with_columns(sku.replace(successors))
        .join(non_stocked.lazy(), on="sku", how="anti")
        .collect()
    )
    if lines.is_empty():
        if until:
            raise InvalidInputError(f"There are no orders before {until}.", field="until")
        raise InvalidInputError("The store contains no orders. Load them with `canship import`.")
    superseded = pl.DataFrame({"sku": list(successors)}, {"sku": pl.String})
    items = (
        item_master.join(superseded, on="sku", how="full", coalesce=True)
        .join(non_stocked, on="sku", how="anti")
        .join(lines.group_by("sku").len("line_count"), on="sku", how="full", coalesce=True)
        .with_columns(
            pl.col("line_count").fill_null(0),
            is_offered=pl.col("sellable").ne_missing(False) & ~sku.is_in(list(successors)),
        )
        .sort("sku")
    )
    site_tables = (transaction.read_rows(SITES), stock, lines)
    sites = {name for rows in site_tables for name in rows["site"].unique()} - {None}
    if site is not None and site not in sites:
        hint = f"The sites are {format_names(sites)}." if sites else "No table references a site."
        raise NotFoundError(f"Unknown site {site!r}. {hint}", field="site")
    if regions:
        lines = _filter_lines_by_regions(lines, transaction.read_rows(CUSTOMERS), regions)
    elif site is not None and len(sites) > 1:
        lines = _filter_lines_by_site(lines, site)
    stocked_skus = _find_stocked_skus(transaction, stock, site, len(sites))
    if stocked_skus is not None:
        # Components that are stocked only for production are outside the assortment: never drop.
        components = items.filter(pl.col("sellable").eq(False), pl.col("line_count") == 0)
        components = components.join(superseded, on="sku", how="anti")
        ignored_skus = pl.concat([components["sku"], non_stocked["sku"]])
        stocked_skus = stocked_skus.filter(~stocked_skus.is_in(ignored_skus.implode()))
    return AssortmentData(lines, items, stocked_skus)


def _read_successors(transaction: Transaction, day: date, keep: Collection[str]) -> dict[str, str]:
    """Map each SKU that is superseded on `day`, except those in `keep`, to its final successor."""
    rows = transaction.read_rows(SUBSTITUTES).filter(~pl.col("sku").is_in(list(keep)))
    rows = rows.select("sku", "substitute_sku", "kind", to_ordinal_days(pl.col("valid_from")))
    pairs = ((sku, SubstituteRow(*values)) for sku, *values in rows.iter_rows())
    return resolve_final_successors(pairs, day.toordinal())


def _filter_lines_by_regions(
    lines: pl.DataFrame, customers: pl.DataFrame, regions: Sequence[str]
) -> pl.DataFrame:
    customers = customers.join(lines, on="customer_id", how="semi").drop_nulls("region")
    known = set(customers["region"])
    if unknown := set(regions) - known:
        hint = "Import a `customers` table with a region column first."
        hint = f"There are orders from {format_names(known)}." if known else hint
        raise NotFoundError(f"No customer in {format_names(unknown)} has orders. {hint}", "region")
    return lines.join(customers.filter(pl.col("region").is_in(regions)), "customer_id", how="semi")


def _filter_lines_by_site(lines: pl.DataFrame, site: str) -> pl.DataFrame:
    """Keep complete orders: a line that `site` could not supply may be entered at another site."""
    site_lines = lines.filter(pl.col("site") == site)
    if site_lines.is_empty():
        message = f"No order references site {site!r}. Specify the regions that it serves."
        raise InvalidInputError(message, field="region")
    return lines.join(site_lines, on="order_id", how="semi")


def _find_stocked_skus(
    transaction: Transaction, stock: pl.DataFrame, site: str | None, site_count: int
) -> pl.Series | None:
    if stock.is_empty() or (site is None and stock["site"].n_unique() > 1):
        return None
    if site is not None and site_count > 1:
        stock = stock.filter(pl.col("site") == site)
    on_hand = convert_history_to_base_units(stock, "on_hand", read_units(transaction, stock))
    return on_hand.filter(pl.col("on_hand").sum().over("sku") > 0)["sku"].unique()
