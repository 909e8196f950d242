"""Cross-row and cross-table constraints, checked after the imported rows are written."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter

import polars as pl

from canship.core import tables
from canship.core.errors import InvalidInputError
from canship.core.importer.validation.batches import ValidatedBatch
from canship.core.store import Transaction
from canship.core.store.summaries import read_distinct_values

MAX_BOM_DEPTH = 25  # A promise's explanation nests with the levels, and protobuf limits nesting.

_LOT_COLUMNS = ("min_lot", "lot_multiple", "max_lot")
# By table, the SKU column that `unit` refers to. Order history may use any unit.
SKU_COLUMNS = {"bom": "component_sku", "stock": "sku", "receipts": "sku", "demand": "sku"}


def check_consistency(
    transaction: Transaction, batches: Sequence[ValidatedBatch], replace: bool
) -> None:
    names = {batch.table.name for batch in batches}
    if tables.BOM.name in names:
        _check_bom(transaction)
    if names & {tables.ITEMS.name, tables.ITEM_SITES.name}:
        frames = (b.frame for b in batches if b.table in (tables.ITEMS, tables.ITEM_SITES))
        _check_lot_sizes(transaction, [f for f in frames if any(n in f for n in _LOT_COLUMNS)])
    if tables.SUBSTITUTES.name in names:
        rows = transaction.read_rows(tables.SUBSTITUTES).filter(kind="supersedes")
        _compute_depths(rows.select("sku", "substitute_sku"), "substitutes: supersessions")
    for batch in batches:
        if batch.table.name in SKU_COLUMNS and "unit" in batch.frame:
            rows = batch.frame.select(
                "unit", sku=SKU_COLUMNS[batch.table.name], row=batch.row_numbers
            )
            for row in find_unknown_units(transaction, rows).head(1).iter_rows(named=True):
                raise InvalidInputError(
                    f"{batch.source}, row {row['row']}, column unit: "
                    f"{_describe_unit(row)}. If all rows are in base units, omit the "
                    "column or map it to an empty header"
                )
    unit_batches = [b for b in batches if b.table in (tables.ITEMS, tables.UNITS)]
    if unit_batches and (replace or any("unit" in batch.frame for batch in unit_batches)):
        skus = pl.concat(batch.frame["sku"] for batch in unit_batches).to_list()
        _check_base_units(transaction, skus)
        # The supply tables of this import are about to replace the stored ones.
        check_stored_units(transaction, excluded=names - {tables.BOM.name})


def check_stored_units(transaction: Transaction, excluded: Collection[str] = ()) -> None:
    for name, sku_column in SKU_COLUMNS.items():
        if name not in excluded:
            rows = read_distinct_values(transaction, tables.TABLES[name], [sku_column, "unit"])
            unknown = find_unknown_units(transaction, rows.rename({sku_column: "sku"}))
            for row in unknown.head(1).iter_rows(named=True):
                raise InvalidInputError(
                    f"stored {name} rows use a removed unit: {_describe_unit(row)}"
                )


def find_unknown_units(transaction: Transaction, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `rows` whose `unit` is neither the base unit of their `sku` nor in `units`."""
    rows = rows.drop_nulls("unit")
    key_filter = ("sku", rows["sku"].unique().to_list())
    known = [
        transaction.read_rows(table, key_filter, ["sku", "unit"])
        for table in (tables.ITEMS, tables.UNITS)
    ]
    return rows.join(pl.concat(known), on=["sku", "unit"], how="anti", maintain_order="left")


def _describe_unit(row: dict[str, str]) -> str:
    return (
        f"SKU {row['sku']!r} has no unit {row['unit']!r}; set it as the item's unit in items, or "
        "add its base_quantity to units"
    )


def _check_base_units(transaction: Transaction, skus: Collection[str]) -> None:
    base = transaction.read_rows(tables.ITEMS, ("sku", skus), ["sku", "unit"])
    factors = transaction.read_rows(tables.UNITS, ("sku", skus)).join(base, on=["sku", "unit"])
    for sku, unit, factor in factors.filter(pl.col("base_quantity") != "1").head(1).iter_rows():
        raise InvalidInputError(
            f"units: invalid base_quantity {factor} for {unit!r}, the base unit of SKU {sku!r} in "
            "items; expected 1"
        )


def _check_lot_sizes(transaction: Transaction, frames: Sequence[pl.DataFrame]) -> None:
    """Require a valid lot size for each SKU of `frames`, with the columns that a site inherits."""
    if not frames:
        return
    key_filter = ("sku", pl.concat(frame["sku"] for frame in frames).to_list())
    items = transaction.read_rows(tables.ITEMS, key_filter, ["sku", *_LOT_COLUMNS])
    overrides = transaction.read_rows(tables.ITEM_SITES, key_filter, ["sku", "site", *_LOT_COLUMNS])
    at_sites = overrides.join(items, "sku", "left", suffix="_item").select(
        "sku", "site", *(pl.coalesce(name, f"{name}_item") for name in _LOT_COLUMNS)
    )
    for row in pl.concat([items, at_sites], how="diagonal").drop_nulls("max_lot").to_dicts():
        largest, multiple = Decimal(row["max_lot"]), Decimal(row["lot_multiple"] or 0)
        largest -= largest % multiple if multiple else 0
        if not largest or largest < Decimal(row["min_lot"] or 0):
            limits = " and ".join(f"{name} {row[name]}" for name in _LOT_COLUMNS[:2] if row[name])
            table, site = (
                ("item_sites", f" at site {row['site']!r}") if row["site"] else ("items", "")
            )
            raise InvalidInputError(
                f"{table}: SKU {row['sku']!r}{site} has no valid lot size with {limits} and "
                f"max_lot {row['max_lot']}; raise max_lot, or leave it empty"
            )


def _check_bom(transaction: Transaction) -> None:
    edges = transaction.read_rows(tables.BOM, columns=["parent_sku", "component_sku"])
    depths = _compute_depths(edges, "bom: components")
    if max(depths.values(), default=0) > MAX_BOM_DEPTH:
        sku = max(depths, key=depths.__getitem__)
        raise InvalidInputError(
            f"bom: {sku!r} has {depths[sku]:,} levels of components, and the limit is "
            f"{MAX_BOM_DEPTH}; omit the levels that are not planned"
        )


def _compute_depths(edges: pl.DataFrame, cycle_problem: str) -> dict[str, int]:
    """Return, by SKU, the length of the longest path of `edges` that starts at it."""
    children: dict[str, list[str]] = defaultdict(list)
    for parent, child in edges.unique(maintain_order=True).iter_rows():
        children[parent].append(child)
    depths: dict[str, int] = {}
    try:
        for sku in TopologicalSorter(children).static_order():
            depths[sku] = max((depths[child] + 1 for child in children.get(sku, ())), default=0)
    except CycleError as error:
        cycle = error.args[1][::-1]
        path = " > ".join(cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]])
        raise InvalidInputError(
            f"{cycle_problem} form a cycle: {path}; remove one of those rows or, if it is already "
            "stored, replace the whole table"
        ) from None
    return depths
