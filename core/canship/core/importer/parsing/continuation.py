"""Fills a document's cells into the rows that continue it, as in Odoo and ERPNext exports."""

from collections.abc import Mapping

import polars as pl

from canship.core.importer.formats.formulas import unescape_formulas
from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ROW
from canship.core.importer.parsing.headers import Header

DOCUMENT_ROW = "_document_row"  # The ROW at which the row's document starts.

_ORDER_COLUMNS = ("order_id", "customer_id", "ordered_at", "status", "site")


def read_source_column(
    sheet: Sheet, header: Header, cells: pl.DataFrame, position: str
) -> pl.Series:
    """Return the text of grid column `position` for each row of `cells`. Empty is null."""
    is_shared = DOCUMENT_ROW in cells and position in header.document_positions
    text = sheet.grid[position].gather(cells[DOCUMENT_ROW if is_shared else ROW] - sheet.first_row)
    stripped = unescape_formulas(text.to_frame().select(pl.first().str.strip_chars()))
    return stripped.select(pl.when(pl.first() != "").then(pl.first())).to_series()


def fill_document_cells(
    sheet: Sheet, header: Header, cells: pl.DataFrame, positions: Mapping[str, str]
) -> pl.DataFrame:
    """`positions` has the grid column of each column of `cells`."""
    if not header.document_positions:
        return cells
    columns = {p: read_source_column(sheet, header, cells, p) for p in header.document_positions}
    # An unread column with a value in every row, such as a row number, marks no document.
    is_filled = [
        values.is_not_null()
        for position, values in columns.items()
        if position in positions.values() or values.has_nulls()
    ]
    if not is_filled:
        return cells
    first_row = (
        pl.when(pl.any_horizontal(is_filled)).then(ROW).forward_fill().fill_null(pl.col(ROW))
    )
    cells = cells.with_columns(first_row.alias(DOCUMENT_ROW))
    return cells.with_columns(
        read_source_column(sheet, header, cells, position).alias(name)
        for name, position in positions.items()
        if position in header.document_positions
    )


def fill_order_cells(header: Header, cells: pl.DataFrame) -> pl.DataFrame:
    """Copy order-level cells to lines with no customer, no date and no new `order_id`."""
    if "order_id" not in cells or ("ordered_at" in cells and not cells["ordered_at"].has_nulls()):
        return cells
    order_id = pl.col("order_id")
    repeats_id = (order_id == order_id.forward_fill().shift()) & ("ordered_at" in cells)
    is_continuation = pl.all_horizontal(
        order_id.is_null() | repeats_id,
        *(pl.col(name).is_null() for name in ("customer_id", "ordered_at") if name in cells),
    ).fill_null(False)
    first_line = pl.when(~is_continuation).then(pl.int_range(pl.len())).forward_fill()
    continuations = cells.filter(is_continuation)
    # A column that any continuation line sets, such as status or site, is per line.
    line_positions = {header.positions.get(name) for name in ("sku", "quantity")}
    keys = [o.key for o in header.operands if o.position not in line_positions]
    shared = [n for n in (*_ORDER_COLUMNS, *keys) if n in cells and not continuations[n].count()]
    return cells.with_columns(
        pl.col(name).fill_null(pl.col(name).gather(first_line)) for name in {"order_id", *shared}
    )
