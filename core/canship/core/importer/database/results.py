"""Converts a query's result to a validated batch."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from pathlib import Path

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.binding import UserRules, bind_header
from canship.core.importer.parsing.cells import ERROR, ROW, format_count, map_distinct
from canship.core.importer.parsing.dates import clear_placeholder_dates
from canship.core.importer.parsing.rows import parse_query_rows
from canship.core.importer.profiles.catalog import ProfileCatalog
from canship.core.importer.validation.batches import ValidatedBatch, create_batch, validate_rows
from canship.core.quantity import MAX_DECIMAL_PLACES
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import DEMAND, RECEIPTS, Column, ColumnType, Table, TableGroup

_MAX_ERROR_COUNT = 5
_PLAIN_NUMBER = rf"^-?[0-9]+(\.[0-9]{{1,{MAX_DECIMAL_PLACES}}})?$"


@dataclass
class QueryResult:
    batch: ValidatedBatch
    skipped: Counter[str] = field(default_factory=Counter)  # Row counts by reason.
    errors: list[str] = field(default_factory=list)  # Of the first invalid rows.


def validate_result(
    table: Table,
    values: pl.DataFrame,
    catalog: ProfileCatalog,
    clocks: SiteClocks,
    is_partial: bool,
) -> QueryResult:
    """Validate the text `values`. `is_partial` says that they are only the recent rows.

    Invalid history rows are left out, so that a mistyped order does not make the supply stale.
    """
    source = f"the query for {table.name}"
    values = _normalize_column_names(table, source, values)
    columns = [table.get_column(name) for name in values.columns]
    cells = pl.DataFrame([_normalize_values(column, values[column.name]) for column in columns])
    cells = cells.with_row_index(ROW, 1).with_columns(pl.lit(None, pl.String).alias(ERROR))
    sheet = Sheet(Path(source), pl.DataFrame({str(i): [c.name] for i, c in enumerate(columns)}))
    parsed = parse_query_rows(sheet, bind_header(sheet, table, catalog, UserRules()), cells)
    if table in (RECEIPTS, DEMAND):  # More was received or shipped than ordered.
        parsed.skip_rows({"nothing open": pl.col("quantity").str.contains(r"^-[0-9.]+$")})
    rows, skipped = validate_rows(table, parsed.cells, clocks), parsed.skipped
    invalid = rows.drop_nulls(ERROR)
    errors = [
        f"{error} (in the row {_format_row(values, row_number)})"
        for row_number, error in invalid.select(ROW, ERROR).head(_MAX_ERROR_COUNT).iter_rows()
    ]
    can_skip = table.group is TableGroup.HISTORY and (is_partial or len(invalid) < len(rows))
    if errors and not can_skip:
        count = format_count(len(invalid), "invalid row")
        raise InvalidInputError("\n  ".join([f"{source} returns {count}:", *errors]))
    skipped["invalid"] = len(invalid)
    return QueryResult(create_batch(table, source, rows), +skipped, errors)


def _normalize_column_names(table: Table, source: str, values: pl.DataFrame) -> pl.DataFrame:
    names = [name.lower() for name in values.columns]
    if unknown := [name for name in names if name not in table.schema or names.count(name) > 1]:
        raise InvalidInputError(
            f"{source} returns the unknown or repeated column {unknown[0]!r}; name each column, "
            f"with AS, one of {', '.join(table.schema)}"
        )
    if missing := [name for name in table.required if name not in names]:
        raise InvalidInputError(f"{source} returns no column {', '.join(missing)}")
    return values.rename(str.lower)


def _normalize_values(column: Column, values: pl.Series) -> pl.Series:
    """Convert the databases' text forms to the canonical text that validation accepts."""
    match column.type:
        case ColumnType.DECIMAL | ColumnType.INTEGER:
            return map_distinct(values, _round_numbers)
        case ColumnType.DATE | ColumnType.TIMESTAMP:  # PostgreSQL writes UTC as +00.
            dates = clear_placeholder_dates(pl.first().str.replace(r"\+00$", "Z"))
            values = values.to_frame().select(dates).to_series()
    return values.str.strip_chars().replace("", None)  # CHAR columns are padded.


def _round_numbers(values: pl.Series) -> pl.Series:
    """Floats and quotients have more decimal places than a quantity, or an exponent."""
    values = values.str.strip_chars().replace("", None)
    rounded = {
        text: _round_number(text) for text in values.filter(~values.str.contains(_PLAIN_NUMBER))
    }
    values = values.replace(rounded) if rounded else values
    return values.str.replace(r"^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$", "${1}${2}")


def _round_number(text: str) -> str:
    try:
        return f"{round(Decimal(text), MAX_DECIMAL_PLACES) + 0:f}"  # Adding 0 turns -0 into 0.
    except InvalidOperation:
        return text


def _format_row(values: pl.DataFrame, row_number: int) -> str:
    """A query's row number means nothing in the ERP, so a message quotes the row."""
    row = values.row(row_number - 1, named=True)
    return ", ".join(f"{name}={value[:40]!r}" for name, value in row.items() if value)
