"""Detects a report's non-data rows."""

import polars as pl

from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ROW, SkipConditions
from canship.core.importer.parsing.headers import Header

_TAIL_ROWS = 100
_TEXT_DATE = r"^(\p{L}+, )?([0-9]{1,2}\.? \p{L}+\.?|\p{L}+\.? [0-9]{1,2}),? [0-9]{2,4}$"


def find_non_data_rows(sheet: Sheet, header: Header, cells: pl.DataFrame) -> SkipConditions:
    """Return skip conditions for empty rows, repeated headers, ruled lines and footers."""
    table, names = header.table, list(header.positions)
    required = [n for n in names if n in table.required and not table.get_column(n).nullable]
    is_empty = pl.all_horizontal(pl.col(names).is_null())
    is_partial = pl.col(required).is_null() if required else is_empty
    is_header = pl.all_horizontal(pl.col(n) == header.titles[header.positions[n]] for n in names)
    is_rule = pl.col(names[0]).str.starts_with("--")
    in_tail = pl.int_range(pl.len()) >= len(cells) - _TAIL_ROWS
    # Only the few candidate rows are examined across all grid columns.
    candidates = cells.with_columns(
        is_partial=pl.any_horizontal(is_partial), in_tail=in_tail, is_header=is_header
    )
    candidates = candidates.filter(pl.any_horizontal("is_partial", "in_tail", "is_header", is_rule))
    grid_rows = sheet.get_rows(candidates[ROW]).select(pl.all().str.strip_chars().replace("", None))
    candidates = candidates.hstack(
        grid_rows.select(
            first=pl.coalesce(pl.all()),
            filled=pl.sum_horizontal(pl.all().is_not_null()),
            joined=pl.concat_str(pl.all(), ignore_nulls=True),
        )
    )
    first, filled, partial = pl.col("first"), pl.col("filled"), pl.col("is_partial")
    wide_rows_after = (filled > 1).cum_sum(reverse=True)
    is_footer = pl.col("in_tail") & (wide_rows_after == 0) & (len(header.titles) > 1)
    follows_gap = (is_footer & (filled == 0)).cum_max()
    if "day" in required:  # A date alone is a complete holiday, even if it contains spaces.
        follows_gap &= ~first.str.contains(_TEXT_DATE)
    reasons = {
        "empty": filled == 0,
        "repeated header": pl.col("is_header"),
        "ruled line": pl.col("joined").str.contains(r"^[-=_+|` ]{3,}$"),
        "note": is_empty | (is_footer & (partial | follows_gap) & first.str.contains(r": | .* ")),
    }
    matches = candidates.select(ROW, **reasons)
    return {
        reason: pl.col(ROW).is_in(matches.filter(reason)[ROW].implode())
        for reason in reasons
        if matches[reason].any()
    }
