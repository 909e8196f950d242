"""Row validation shared by file imports and RPCs."""

from dataclasses import dataclass

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.ids import normalize_id_column
from canship.core.importer.parsing.cells import ERROR, ROW, Rule, apply_rules, format_errors
from canship.core.importer.validation import values
from canship.core.importer.validation.row_rules import build_row_rules
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import ColumnType, Table


@dataclass(frozen=True)
class ValidatedBatch:
    """Validated rows from one source."""

    table: Table
    source: str
    frame: pl.DataFrame  # Typed, with only the columns that the source has.
    row_numbers: pl.Series

    def to_full_frame(self) -> pl.DataFrame:
        """Return `frame` with all of the table's columns. Absent columns are null."""
        return pl.concat([self.table.create_empty_frame(), self.frame], how="diagonal")


def validate_cells(
    table: Table,
    cells: pl.DataFrame,
    clocks: SiteClocks,
    source: str,
    is_skipped: pl.Expr | None = None,
) -> ValidatedBatch:
    """Parse and validate String `cells` of `table`. Errors name `source` and a 1-based row."""
    if unknown := [name for name in cells.columns if name not in table.schema]:
        raise InvalidInputError(
            f"{source}: {table.name} has no column {unknown[0]!r}; expected one of "
            f"{', '.join(table.schema)}"
        )
    absent = [name for name in table.required if name not in cells]
    if absent and len(cells):
        raise InvalidInputError(f"{source}: {table.name} requires the column {absent[0]}")
    absent_columns = pl.DataFrame(schema=dict.fromkeys(absent, pl.String))
    cells = pl.concat([absent_columns, cells], how="diagonal")
    cells = cells.select(pl.all().cast(pl.String).replace("", None)).with_row_index(ROW, 1)
    cells = cells.with_columns(pl.lit(None, pl.String).alias(ERROR))
    if is_skipped is not None:
        cells = cells.remove(is_skipped)
    return validate_batch(table, source, cells, clocks)


def validate_batch(
    table: Table, source: str, cells: pl.DataFrame, clocks: SiteClocks
) -> ValidatedBatch:
    """Return `cells` (with ROW and ERROR) as a batch, or raise if any row is invalid."""
    rows = validate_rows(table, cells, clocks)
    if rows[ERROR].count():
        raise InvalidInputError(format_errors(source, rows))
    return create_batch(table, source, rows)


def validate_rows(table: Table, cells: pl.DataFrame, clocks: SiteClocks) -> pl.DataFrame:
    """Convert `cells` (with ROW and ERROR) to typed rows, and set ERROR on the invalid ones."""
    columns = [column for column in table.columns if column.name in cells]
    id_names = [column.name for column in columns if column.type is ColumnType.ID]
    cells = cells.with_columns(map(normalize_id_column, id_names))
    typed = [values.parse_column(column, cells, clocks).alias(column.name) for column in columns]
    rules = []
    for column, series in zip(columns, typed, strict=True):
        name = column.name
        if cells[name].has_nulls() and not column.nullable:
            rules.append(Rule(name, pl.col(name).is_null(), "missing value", "a value is required"))
        if series.null_count() > cells[name].null_count():
            is_invalid = pl.col(name).is_not_null() & series.is_null()
            rules.append(Rule(name, is_invalid, *values.describe_invalid_value(column)))
    rows = apply_rules(cells, rules).select(ROW, ERROR, *typed)
    return apply_rules(rows, list(build_row_rules(table, rows, clocks)))


def create_batch(table: Table, source: str, rows: pl.DataFrame) -> ValidatedBatch:
    """Return the rows from `validate_rows` that have no error."""
    valid = rows.filter(pl.col(ERROR).is_null()) if rows[ERROR].count() else rows
    return ValidatedBatch(table, source, valid.drop(ROW, ERROR), valid[ROW])
