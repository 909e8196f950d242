"""Detects delimited rows that missing quotes have widened or split across lines."""

import polars as pl

from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ERROR, ROW
from canship.core.importer.parsing.headers import Header
from canship.core.tables import ColumnType

_STRING_TYPES = (ColumnType.ID, ColumnType.TEXT)
_SPLIT_ROW_MESSAGE = (
    ": row appears to be split by an unquoted line break; quote the cell that contains it or, if "
    "the row is complete, append a separator for each empty cell"
)

IS_SPLIT_ROW = pl.col(ERROR).str.ends_with(_SPLIT_ROW_MESSAGE).fill_null(False)


def find_extra_cells(sheet: Sheet, header: Header) -> pl.Expr:
    """Return an error for each row with more cells than the header, whose values may be shifted."""
    if sheet.field_counts is None or not header.titles:
        return pl.lit(None, pl.String)
    width, titled_width = sheet.field_counts[header.index], _get_titled_width(header)
    if titled_width == sheet.grid.width:
        return pl.lit(None, pl.String)
    body, counts = sheet.grid.slice(header.index + 1), sheet.field_counts.slice(header.index + 1)
    is_split = _has_split_number(sheet, header, body)
    # Some programs end every row but the header with a separator.
    has_trailer = ((counts > width) & ~is_split).sum() > (counts == width).sum()
    # If the header ends in a separator, an extra cell may be a remark in an untitled column.
    is_remark = ~is_split & ((counts >= width).sum() > (counts == titled_width).sum())
    has_more, is_row = _has_cells(body, titled_width), counts > 1
    is_remark |= has_more.filter(is_row).all() and _is_uniform(counts.filter(is_row))
    is_wide = _has_cells(body, width) | (has_more & ~is_remark) | (counts > width + has_trailer)
    message = (
        f"after column {list(header.titles.values())[-1]}: more cells than the header; quote any "
        f"cell that contains {sheet.separator!r}"
    )
    return pl.when(is_wide).then(pl.lit(message))


def flag_split_rows(sheet: Sheet, header: Header, cells: pl.DataFrame) -> pl.DataFrame:
    """Set ERROR on consecutive short rows that form one row with a line break in a cell."""
    if sheet.field_counts is None or not header.titles:
        return cells
    if sheet.field_counts.min() == sheet.grid.width:  # No row is short.
        return cells
    indexes = cells[ROW] - sheet.first_row
    counts = sheet.field_counts.gather(indexes)
    # The header or the rows may end in a separator.
    full_counts = counts.filter(counts >= _get_titled_width(header))
    width = max(full_counts.extend_constant(sheet.field_counts[header.index], 1).mode())
    is_short = counts < width
    if not is_short.any() or _is_uniform(counts):
        return cells
    is_fragment = _find_fragments(sheet.field_counts, sheet.grid, header, width).gather(indexes)
    # If the exporter omits trailing empty cells, short rows can also add up by coincidence.
    ends_empty = ~is_short & sheet.grid[:, width - 1].gather(indexes).is_null()
    if (is_short & ~is_fragment).any() and not ends_empty.any():
        return cells
    if is_fragment.any():
        is_fragment = _exclude_complete_rows(is_fragment, sheet.grid[:, 0].gather(indexes))
    error = pl.concat_str(pl.lit("after cell "), pl.lit(counts), pl.lit(_SPLIT_ROW_MESSAGE))
    return cells.with_columns(pl.when(is_fragment).then(error).otherwise(ERROR).alias(ERROR))


def _find_fragments(counts: pl.Series, grid: pl.DataFrame, header: Header, width: int) -> pl.Series:
    """Return a mask of the grid rows that are fragments of a row of `width` cells."""
    last, splittable = width - 1, _get_splittable_columns(header)
    separators = pl.col("count")
    before, is_short = separators.cum_sum() - separators, separators < last
    # The fragments' separator counts sum to that of a complete row.
    starts = (
        is_short
        & separators.is_in(splittable)
        & (before + last).is_in(separators.cum_sum().implode())
    )
    is_inside = is_short & (before < pl.when(starts).then(before + last).forward_fill())
    # A break in the last cell yields a complete row, then one without separators. In orders the
    # latter may be a heading, and skipping it loses no data unless the last column is mapped.
    is_harmless = header.table.name == "orders" and str(last) not in header.positions.values()
    can_continue = (separators == last) & pl.lit(grid[:, last].is_not_null())
    can_continue &= pl.int_range(pl.len()) > header.index
    can_continue &= last in splittable and not is_harmless
    is_remainder = (separators == 0) & pl.when(separators > 0).then(can_continue).forward_fill()
    is_fragment = (is_inside | is_remainder).fill_null(False)
    return (counts - 1).to_frame("count").select(is_fragment).to_series()


def _exclude_complete_rows(is_fragment: pl.Series, first_cells: pl.Series) -> pl.Series:
    """Unmask rows whose first cell matches a complete row's except in digits: C17 after C16."""
    patterns = first_cells.str.strip_chars().str.replace_all("[0-9]", "9")
    known_patterns = patterns.filter(~is_fragment).append(patterns.head(1))
    is_complete = patterns.str.contains("9") & patterns.is_in(known_patterns.implode())
    is_continuation = is_fragment & ~is_complete.fill_null(False)
    return is_continuation | (is_fragment & is_continuation.shift(-1).fill_null(False))


def _get_splittable_columns(header: Header) -> list[int]:
    """Return the column indexes where a line break would not cause a parse error."""
    table = header.table
    only_strings = all(table.get_column(name).type in _STRING_TYPES for name in table.required)
    excluded = {
        index
        for name, index in header.positions.items()
        if (column_type := table.get_column(name).type) is not ColumnType.TEXT
        # A single id in the first column may be a complete row.
        if not (column_type is ColumnType.ID and only_strings and index != "0")
    }
    return [int(index) for index in header.titles if index not in excluded]


def _is_uniform(counts: pl.Series) -> bool:
    """Return whether all `counts` are equal, and too numerous for that to be coincidence."""
    return len(counts) > 2 and counts.n_unique() == 1


def _get_titled_width(header: Header) -> int:
    return max(map(int, header.titles)) + 1


def _has_cells(body: pl.DataFrame, start: int) -> pl.Series:
    filled = (column.str.strip_chars().ne("").fill_null(False) for column in body[:, start:])
    return body.select(pl.any_horizontal(pl.repeat(False, pl.len()), *filled)).to_series()


def _has_split_number(sheet: Sheet, header: Header, body: pl.DataFrame) -> pl.Series:
    """Mask rows where a number and the next cell may be 1,200 or, at the row's end, 1,5."""
    conditions = []
    for name in header.number_columns if sheet.separator == "," else ():
        index = int(header.positions[name])
        digits = "{3}" if str(index + 1) in header.titles else "+"
        conditions.append(
            pl.nth(index).str.contains(r"^ *[-(]?\p{Sc}?[0-9]+(\.[0-9]{3})*$")
            & pl.nth(index + 1).str.contains(rf"^[0-9]{digits}(\.[0-9]+)?[-)]? *$")
        )
    is_split = pl.any_horizontal(pl.repeat(False, pl.len()), *conditions).fill_null(False)
    return body.select(is_split).to_series()
