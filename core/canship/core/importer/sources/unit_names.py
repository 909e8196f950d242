"""Resolves the spellings under which different exports name one unit."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from canship.core.importer.validation.batches import ValidatedBatch
from canship.core.importer.validation.consistency import SKU_COLUMNS
from canship.core.store import Transaction
from canship.core.tables import ITEMS, UNITS

_SINGLE_PIECE = r"(?i)^(pcs?|pce|pieces?|ea|each|nos|units?|unit\(s\)|st|stk|stück)\.?$"


def resolve_unit_names(
    transaction: Transaction, batches: Sequence[ValidatedBatch]
) -> list[ValidatedBatch]:
    """Replace an unknown unit by the known one that differs only in case.

    Otherwise, a single piece is the base unit, unless the item has another kind of base unit.
    """
    if not any(map(_has_units, batches)):
        return list(batches)
    base, others = (
        pl.concat(
            [
                transaction.read_rows(table, columns=["sku", "unit"]),
                *(
                    b.frame["sku", "unit"]
                    for b in batches
                    if b.table is table and "unit" in b.frame
                ),
            ]
        )
        for table in (ITEMS, UNITS)
    )
    base = base.unique("sku", keep="last").drop_nulls()
    known = pl.concat([base, others]).group_by("sku", key=pl.col("unit").str.to_lowercase())
    spellings = known.agg(pl.col("unit").unique())
    measured_skus = base.filter(~pl.col("unit").str.contains(_SINGLE_PIECE))["sku"]

    def resolve_batch(batch: ValidatedBatch) -> ValidatedBatch:
        unit, matches = pl.col("unit"), pl.col("unit_right")
        rows = batch.frame.select(
            unit, sku=SKU_COLUMNS[batch.table.name], key=unit.str.to_lowercase()
        )
        is_base = unit.str.contains(_SINGLE_PIECE) & ~pl.col("sku").is_in(measured_skus.implode())
        resolved = rows.join(spellings, ["sku", "key"], "left", maintain_order="left").select(
            unit=pl.when(matches.list.len() == 1)
            .then(matches.list.first())
            .when(matches.is_not_null() | ~is_base)
            .then(unit)
        )
        return replace(batch, frame=batch.frame.with_columns(resolved["unit"]))

    return [resolve_batch(batch) if _has_units(batch) else batch for batch in batches]


def _has_units(batch: ValidatedBatch) -> bool:
    has_column = batch.table.name in SKU_COLUMNS and "unit" in batch.frame
    return has_column and batch.frame["unit"].count() > 0
