"""Data-quality checks: valid stored data that would degrade recommendations or promises."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from canship.core import tables
from canship.core.dates import format_instant
from canship.core.importer.parsing.cells import format_count
from canship.core.importer.validation.consistency import find_unknown_units
from canship.core.promising.planning_data import ItemRow
from canship.core.store import Transaction
from canship.core.store.snapshots import read_snapshot_times
from canship.core.store.summaries import read_distinct_values
from canship.core.supply.site_clocks import read_site_clocks
from canship.core.tables import TABLES, Table

STALE_HOURS = 36  # A nightly snapshot has been missed.
_MAX_EXAMPLES = 20

# For each kind of id: its master table, its display name, and the columns that reference it.
_IDS = (
    (tables.ITEMS, "SKU", ("sku", "parent_sku", "component_sku", "substitute_sku")),
    (tables.CUSTOMERS, "customer", ("customer_id",)),
    (tables.SITES, "site", ("site", "from_site")),
    (tables.WORK_CENTERS, "work center", ("work_center",)),
)
# The history tables are derived from past snapshots, so users cannot correct them.
_IMPORTED = [t for t in TABLES.values() if t not in (tables.STOCK_HISTORY, tables.LOAD_HISTORY)]
_CHARGE = (
    r"(?:postage|freight|shipping|carriage|handling|delivery|fees?|charges?|surcharge|discount"
    r"|commission|porto|fracht|versand(?:kosten)?|rabatt)"
)
_CHARGE_SKU = rf"(?i)^post$|[^f]fee$|(?:^|[^a-z]){_CHARGE}(?:$|[^a-z])"
_CHARGE_NAME = rf"(?i)(?:^|\s){_CHARGE}(?: costs?)?$|^(?:postage|freight)\b"
_PLACEHOLDER = r"(?i)^(?:null|none|nan|n/a|\\N|-)$"


@dataclass(frozen=True)
class Finding:
    problem: str
    examples: list[str]
    remedy: str

    def format_lines(self) -> list[str]:
        ellipsis = ", …" if len(self.examples) > _MAX_EXAMPLES else ""
        examples = ", ".join(self.examples[:_MAX_EXAMPLES])
        return [f"{self.problem}: {examples}{ellipsis}", f"  {self.remedy}"]


def find_problems(transaction: Transaction, now: datetime, max_age_hours: float) -> list[Finding]:
    """Return all findings. Supply is stale after `STALE_HOURS`, or `max_age_hours` if less."""
    findings = [
        *_check_ids(transaction),
        _check_order_units(transaction),
        _check_order_customers(transaction),
        *_check_replenishment(transaction),
        _check_safety_stock(transaction),
        *_check_unusable_stock(transaction, now),
        *_check_supply(transaction, now, max_age_hours),
    ]
    return [finding for finding in findings if finding.examples]


def create_finding(noun: str, problem: str, examples: Iterable[str], remedy: str) -> Finding:
    listed = sorted(examples)
    return Finding(f"{format_count(len(listed), noun)} {problem}", listed, remedy)


def _check_ids(transaction: Transaction) -> Iterator[Finding]:
    for master, noun, columns in _IDS:
        used = {table.name: _read_ids(transaction, table, columns) for table in _IMPORTED}
        listed = set(_read_ids(transaction, master, columns[:1]))
        # Master tables are optional, except that a routing requires its work center.
        if listed or master is tables.WORK_CENTERS:
            missing = {name: set(ids) - listed for name, ids in used.items()}
            table_names = ", ".join(name for name, ids in missing.items() if ids)
            problem = f"of {table_names} missing from {master.name}"
            remedy = f"Add them to {master.name}, or correct their spelling in {table_names}."
            yield create_finding(noun, problem, set().union(*missing.values()), remedy)
        all_ids = pl.concat(used.values()).unique()
        yield _find_similar_ids(noun, all_ids)
        remedy = "Export an empty cell where there is no value."
        placeholders = all_ids.filter(all_ids.str.contains(_PLACEHOLDER))
        yield create_finding(noun, "named like no value", placeholders, remedy)
        if master is tables.ITEMS:
            yield _find_charge_skus(transaction, used[tables.ORDERS.name])
    for name in ("segment", "region", "unit"):
        ids = pl.concat(_read_ids(transaction, table, [name]) for table in _IMPORTED)
        yield _find_similar_ids(name, ids.unique())


def _check_order_units(transaction: Transaction) -> Finding:
    sold = read_distinct_values(transaction, tables.ORDERS, ["sku", "unit"])
    has_base = transaction.read_rows(tables.ITEMS, columns=["sku", "unit"]).drop_nulls()["sku"]
    needs_conversion = pl.col("sku").is_in(has_base.implode()) | pl.col("sku").is_duplicated()
    unknown = find_unknown_units(transaction, sold.filter(needs_conversion))
    return create_finding(
        "unit",
        "of orders with no conversion to a base unit",
        (f"{unit} of {sku}" for sku, unit in unknown.iter_rows()),
        "Give the item's unit in items and the others in units, or suggested quantities mix them.",
    )


def _check_order_customers(transaction: Transaction) -> Finding:
    pairs = read_distinct_values(transaction, tables.ORDERS, ["order_id", "customer_id"])
    order_ids = pairs.drop_nulls()["order_id"]
    return create_finding(
        "order",
        "with several customers",
        order_ids.filter(order_ids.is_duplicated()).unique(),
        "Imports reused an order_id, and may have overwritten lines. Make it unique and use "
        "--replace.",
    )


def _read_ids(transaction: Transaction, table: Table, columns: Iterable[str]) -> pl.Series:
    names = [name for name in columns if name in table.schema]
    parts = (read_distinct_values(transaction, table, [name])[name] for name in names)
    return pl.concat([pl.Series(dtype=pl.String), *parts])


def _find_similar_ids(noun: str, ids: pl.Series) -> Finding:
    key = pl.col("id").str.normalize("NFKC").str.to_lowercase().str.strip_chars_start("0")
    groups = ids.to_frame("id").group_by(key=key.str.strip_suffix(".0")).agg(pl.col("id").sort())
    return create_finding(
        "group",
        f"of {noun} ids that differ only in case, leading zeros, a final .0 or Unicode form",
        groups.filter(pl.col("id").list.len() > 1)["id"].list.join(" / "),
        "They count as different ids. If they are one, use one spelling and use --replace.",
    )


def _find_charge_skus(transaction: Transaction, ordered: pl.Series) -> Finding:
    rows = ordered.to_frame("sku").join(transaction.read_rows(tables.ITEMS), on="sku", how="left")
    has_digit = pl.col("sku").str.contains("[0-9]")
    is_charge = (
        pl.col("sku").str.contains(_CHARGE_SKU)
        | pl.col("name").str.contains(_CHARGE_NAME)
        # If nearly all SKUs have digits, an unnamed SKU without any is rarely a product.
        | (~has_digit & (has_digit.mean() > 0.98) & pl.col("name").is_null())
    )
    is_product = pl.col("sellable").fill_null(True) & pl.col("stocked").fill_null(True)
    return create_finding(
        "SKU",
        "of orders that may be postage or fees, not products",
        rows.filter(is_charge & is_product)["sku"],
        "Set stocked to false in items, so that they are not recommended and need no stock.",
    )


def _check_replenishment(transaction: Transaction) -> Iterator[Finding]:
    names = ["sku", "procurement", "lead_time_days", "from_site"]
    items = transaction.read_rows(tables.ITEMS, columns=names)
    overrides = transaction.read_rows(tables.ITEM_SITES).join(items, "sku", "left", suffix="_item")
    at_sites = overrides.select("sku", *(pl.coalesce(n, f"{n}_item") for n in names[1:]))
    # An item_sites row overrides the item's values, and inherits those that it omits.
    plans = pl.concat([items.join(at_sites, "sku", "anti"), at_sites])
    parents = read_distinct_values(transaction, tables.BOM, ["parent_sku"])["parent_sku"]
    has_no_bom = ~pl.col("sku").is_in(parents.implode())
    has_no_lead_time = pl.col("lead_time_days").is_null()
    requirements = (
        ("make", "made item", "BOM", has_no_bom),
        ("buy", "bought item", "lead_time_days", has_no_lead_time),
        ("transfer", "transferred item", "from_site", pl.col("from_site").is_null()),
        ("subcontract", "subcontracted item", "BOM", has_no_bom),
        ("subcontract", "subcontracted item", "lead_time_days", has_no_lead_time),
    )
    for procurement, noun, requirement, is_missing in requirements:
        skus = plans.filter(is_missing, procurement=procurement)["sku"].unique()
        remedy = f"Only their stock and receipts can be promised. Import their {requirement}."
        yield create_finding(noun, f"with no {requirement}", skus, remedy)
    # ERPs default to purchasing, with a lead time of 0. An item may be made at only some sites.
    bought = plans.filter(procurement="buy")
    uses_bom = plans.filter(pl.col("procurement").is_in(["make", "subcontract"]))
    skus = bought.filter(~has_no_bom).join(uses_bom, "sku", "anti")["sku"].unique()
    remedy = "Their components and capacity are not checked. If they are made, set procurement."
    yield create_finding("bought item", "with a BOM", skus, remedy)
    skus = bought.filter(lead_time_days=0)["sku"].unique()
    remedy = "Any quantity is promised at once. Set lead_time_days to the supplier's lead time."
    yield create_finding("bought item", "with a lead time of 0", skus, remedy)


def _check_safety_stock(transaction: Transaction) -> Finding:
    stock = transaction.read_rows(tables.STOCK, columns=["sku", "site", "safety_stock"])
    amount = pl.col("safety_stock")
    is_repeated = ((pl.len() > 1) & (amount.n_unique() == 1)).over("sku", "site") & (amount != "0")
    return create_finding(
        "SKU",
        "with the same safety stock on every bin",
        stock.filter(is_repeated)["sku"].unique(),
        "The rows add up. If it is the item's total, give it on one row, or in items.",
    )


def _check_unusable_stock(transaction: Transaction, now: datetime) -> Iterator[Finding]:
    stock = transaction.read_rows(tables.STOCK).filter(pl.col("on_hand") != "0")
    receipts = transaction.read_rows(tables.RECEIPTS, columns=["sku", "quantity"])
    supply = pl.concat([stock.select("sku", quantity="on_hand"), receipts])
    items = transaction.read_rows(tables.ITEMS, columns=["sku", "stocked", "unit", "divisible"])
    parents = read_distinct_values(transaction, tables.BOM, ["parent_sku"])["parent_sku"]
    kits = items.filter(~pl.col("stocked"), pl.col("sku").is_in(parents.implode()))
    yield create_finding(
        "kit",
        "with stock or receipts, which are ignored",
        kits.join(supply, "sku", "semi")["sku"],
        "Report them as their components or, if the item is stored whole, set stocked to true.",
    )
    today = read_site_clocks(transaction, now).get_local_date(pl.col("site"))
    expired = stock.filter(pl.col("expires_on") < today)["sku"].unique()
    remedy = "It is not promised. Scrap it in the ERP, or correct its expires_on."
    yield create_finding("SKU", "with expired stock", expired, remedy)
    is_fraction = pl.col("on_hand").str.contains(".", literal=True) & pl.col("unit").is_null()
    fractional = items.join(stock.filter(is_fraction), "sku", "semi").to_dicts()
    yield create_finding(
        "SKU",
        "promised in whole units, with fractional stock",
        (
            row["sku"]
            for row in fractional
            if ItemRow(unit=row["unit"], divisible=row["divisible"]).is_divisible is False
        ),
        "The fraction is not promised. If it can be, set divisible to true in items.",
    )


def _check_supply(transaction: Transaction, now: datetime, max_hours: float) -> Iterator[Finding]:
    stale_after = timedelta(hours=min(STALE_HOURS, max_hours))
    stale = [
        f"{site or 'the snapshot'} is from {format_instant(as_of.replace(microsecond=0))}, "
        f"{(now - as_of) // timedelta(hours=1):,} hours ago"
        for site, as_of in read_snapshot_times(transaction).items()
        if now - as_of > stale_after
    ]
    yield Finding("The stock is stale", stale, "Import a new snapshot. Holds fail on an old one.")
    today = read_site_clocks(transaction, now).get_local_date(pl.col("site"))
    overdue = transaction.read_rows(tables.RECEIPTS).filter(pl.col("due_on") < today)["sku"]
    remedy = "By default they are not promised. Give them their new dates in the ERP."
    yield create_finding("SKU", "with overdue receipts", overdue.unique(), remedy)
    stock = transaction.read_rows(tables.STOCK).filter(pl.col("on_hand").str.starts_with("-"))
    remedy = "The deficit is covered before anything is promised. Post the missing receipts."
    yield create_finding("SKU", "with negative stock", stock["sku"].unique(), remedy)
