"""Conversion to an item's base unit.

In supply, master data and requests, an unknown unit is an error. In history, which can predate the
`units` table, it is the base unit.
"""

from collections.abc import Mapping
from decimal import Decimal

import polars as pl

from canship.core.errors import InvalidInputError

_ONE = Decimal(1)
# Lower case, with no final period. Containers and sets are counted too.
_COUNT_UNITS = frozenset(
    {
        *("pc", "pcs", "pce", "pces", "piece", "pieces", "ea", "each", "no", "nos", "nr", "number"),
        *("unit", "units", "unit(s)", "un", "u", "item", "items", "count", "ct", "qty"),
        *("st", "stk", "stck", "stück", "stueck", "stuk", "stuks", "pièce", "pièces", "unité"),
        *("ud", "uds", "unidad", "pz", "pza", "pieza", "szt", "ks", "kpl", "h87", "c62"),
        *("set", "sets", "kit", "pair", "pairs", "pr", "paa", "box", "boxes", "bx", "case", "cs"),
        *("pack", "packs", "pk", "pkg", "pak", "pac", "carton", "ctn", "car", "kar", "bag", "can"),
        *("bottle", "btl", "roll", "rol", "sheet", "pallet", "pal", "drum"),
    }
)


def is_count_unit(unit: str) -> bool:
    """Whether `unit` counts discrete things, unlike a unit of mass, length, volume or time."""
    return unit.lower().removesuffix(".") in _COUNT_UNITS


def get_unit_factor(
    sku: str, unit: str | None, base_unit: str | None, factors: Mapping[str, str]
) -> Decimal:
    """Return the number of base units in one `unit`. An empty `unit` is the base unit.

    `factors` maps each unit of `sku` to its `base_quantity`. Raises `InvalidInputError` if `unit`
    is neither `base_unit` nor in `factors`.
    """
    if not unit or unit == base_unit:
        return _ONE
    if unit not in factors:
        raise InvalidInputError(
            f"SKU {sku!r} has no unit {unit[:40]!r}. Add it to the units table, or use the "
            "item's base unit."
        )
    return Decimal(factors[unit])


def convert_history_to_base_units(
    rows: pl.DataFrame, column: str, units: pl.DataFrame
) -> pl.DataFrame:
    """Return `rows` with `column` as Float64 base units. A unit not in `units` has factor 1."""
    rows = rows.with_columns(pl.col(column).cast(pl.Float64))
    if units.is_empty():
        return rows
    factor = pl.col("base_quantity").cast(pl.Float64).fill_null(1)
    joined = rows.join(units, on=["sku", "unit"], how="left", maintain_order="left")
    return joined.with_columns(pl.col(column) * factor)


def list_skus_with_units(rows: pl.DataFrame) -> list[str]:
    """Return the distinct SKUs of the `rows` whose `unit` is set."""
    return rows.filter(pl.col("unit").is_not_null())["sku"].unique().to_list()
