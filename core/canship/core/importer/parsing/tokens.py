"""Replaces the ways in which ERPs write a value with canship's, before numbers are parsed."""

import re
from collections.abc import Iterator

import polars as pl

from canship.core.importer.parsing.cells import NULL_TOKENS, map_distinct
from canship.core.importer.parsing.evaluation import classify_flags
from canship.core.importer.parsing.headers import Header
from canship.core.importer.profiles.expressions import ValueType
from canship.core.tables import ColumnType

_DURATION = re.compile(r"\+?\s*([0-9]{1,4})\s*([^\W\d]+)\s*")
_DISPLAY_NAME = r"(?s)^\[([^\]]+)\](?: .*)?$"  # Odoo writes a product as "[CODE] name".
_ZERO_IS_NULL = ("pack_size", "lot_multiple", "max_lot")


def normalize_tokens(header: Header, cells: pl.DataFrame) -> pl.DataFrame:
    """Normalize null, flag and duration tokens, except in ids and text: NA is also a region."""
    return cells.with_columns(*_normalize_columns(header, cells), *_normalize_operands(header))


def normalize_mapped_values(header: Header, cells: pl.DataFrame) -> pl.DataFrame:
    """Normalize the columns that parsing and mappings have produced."""
    expressions = [pl.col(n).replace("0", None) for n in _ZERO_IS_NULL if n in header.columns]
    for name in header.columns:
        is_own_title = header.titles.get(header.positions.get(name, "")) == name
        if name.endswith("sku") and not is_own_title and cells[name].str.starts_with("[").any():
            expressions.append(pl.col(name).str.replace(_DISPLAY_NAME, "$1"))
    if header.table.name in ("receipts", "demand") and "quantity" in header.computed:
        # More was received or shipped than ordered, so nothing is open.
        expressions.append(pl.col("quantity").str.replace(r"^-[0-9.]+$", "0"))
    return cells.with_columns(expressions)


def _normalize_columns(header: Header, cells: pl.DataFrame) -> Iterator[pl.Expr | pl.Series]:
    for column in map(header.table.get_column, header.positions):
        name, value = column.name, pl.col(column.name)
        if name == "cutoff":  # Spreadsheets store a time of day on their epoch date.
            yield value.str.replace(r"^(1899-12-3[01]|190[04]-01-01) ", "")
        elif column.type is ColumnType.BOOLEAN:
            yield classify_flags(cells[name], header.profile.get_classes("flag")).alias(name)
        elif column.type not in (ColumnType.ID, ColumnType.TEXT):
            if name == "scrap_rate":
                value = value.str.replace(r"\s?%$", "e-2")
            elif name.endswith("_days"):
                value = pl.lit(_convert_durations(header, cells[name]))
            is_receipt_date = (header.table.name, name) == ("receipts", "due_on")
            if column.optional or is_receipt_date or name in header.computed:
                value = pl.when(~value.is_in(NULL_TOKENS)).then(value)
            yield value.alias(name)


def _normalize_operands(header: Header) -> Iterator[pl.Expr]:
    types = (ValueType.NUMBER, ValueType.DATE, ValueType.TIMESTAMP)
    for key in {operand.key for operand in header.operands if operand.type in types}:
        yield pl.when(~pl.col(key).is_in(NULL_TOKENS)).then(pl.col(key).str.replace(r"\s?%$", ""))


def _convert_durations(header: Header, values: pl.Series) -> pl.Series:
    """Convert durations such as 2W, <1W+2D> and 3 days to days."""
    days_by_unit = header.profile.get_classes("duration_days")

    def convert_duration(text: str | None) -> str | None:
        formula = (text or "").strip("<>")
        terms = [(int(n), days_by_unit.get(u.casefold())) for n, u in _DURATION.findall(formula)]
        if not terms or _DURATION.sub("", formula) or not all(days for _, days in terms):
            return text
        return str(sum(count * int(days or 0) for count, days in terms))

    return map_distinct(
        values, lambda d: pl.Series(list(map(convert_duration, d)), dtype=pl.String)
    )
