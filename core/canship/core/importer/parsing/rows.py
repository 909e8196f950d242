"""Parses the rows below a header into the canonical text that validation accepts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from canship.core.importer.formats.formulas import unescape_formulas
from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing import bom_structure, evaluation, layout, shifts, tokens, totals
from canship.core.importer.parsing.cells import ERROR, ROW, Rule, SkipConditions, apply_rules
from canship.core.importer.parsing.continuation import (
    DOCUMENT_ROW,
    fill_document_cells,
    fill_order_cells,
)
from canship.core.importer.parsing.dates import ORDER_NAMES, normalize_dates
from canship.core.importer.parsing.guards import check_unread_columns
from canship.core.importer.parsing.headers import DATE_TYPES, NUMBER_TYPES, Header
from canship.core.importer.parsing.numbers import MARK_NAMES, normalize_numbers
from canship.core.importer.parsing.table_rules import find_unusable_rows, negate_returns
from canship.core.importer.profiles.expressions import ValueType
from canship.core.tables import BOM, ORDERS, Column, ColumnType

_EXACT_DIGITS = 15  # Precision of a spreadsheet number.
_SPREADSHEET_ERROR = r"^#(N/A|NV|[A-Z/0]+[!?])$"
_IS_MALFORMED = "_is_malformed"  # The row's cells may be shifted, so no condition can judge it.


@dataclass
class ParsedSheet:
    sheet: Sheet
    header: Header
    cells: pl.DataFrame  # ROW, ERROR and the table columns present in the sheet.
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    # The rows that `--where` or the profile left out, with their mapped columns unparsed.
    left_out: list[pl.DataFrame] = field(default_factory=list)
    returned_orders: pl.Series | None = None  # Their ids, if the sheet has order headers.

    def skip_rows(self, reasons: SkipConditions) -> None:
        for reason, condition in reasons.items():
            kept = self.cells.remove(condition)
            if len(kept) < len(self.cells):
                self.skipped[reason] += len(self.cells) - len(kept)
                self.cells = kept


def parse_sheet(
    sheet: Sheet,
    header: Header,
    decimal: str | None,
    dates: str | None,
    policy: totals.TotalRowPolicy,
) -> ParsedSheet:
    """Parse the data rows. `decimal` (the mark) and `dates` (the order) are inferred if None."""
    positions = {**header.positions, **{o.key: str(o.position) for o in header.operands}}
    parsed = ParsedSheet(sheet, header, _select_cells(sheet, header, positions), list(sheet.notes))
    if header.index:
        parsed.skipped["above the header"] = header.index
    parsed.skip_rows(layout.find_non_data_rows(sheet, header, parsed.cells))
    candidates = totals.find_candidates(sheet, header, parsed.cells, policy)
    parsed.skip_rows(totals.select_incomplete_rows(candidates))
    parsed.cells = shifts.flag_split_rows(sheet, header, parsed.cells)
    parsed.cells = parsed.cells.with_columns(pl.col(ERROR).is_not_null().alias(_IS_MALFORMED))
    parsed.cells = fill_document_cells(sheet, header, parsed.cells, positions)
    parsed.cells = tokens.normalize_tokens(header, parsed.cells)
    columns = [header.table.get_column(name) for name in header.positions]
    parsed.cells = apply_rules(parsed.cells, _build_corruption_rules(parsed, columns))

    numbers = [*header.number_columns, *_list_operand_keys(header, ValueType.NUMBER)]
    is_number = {name: _get_number_mask(parsed, positions[name]) for name in numbers}
    is_own_export = _is_own_export(parsed)
    decimal = decimal or ("." if is_own_export else None)
    parsed.cells, decimal = normalize_numbers(sheet.source, parsed.cells, is_number, decimal)
    parsed.cells, reasons = totals.classify_candidates(header, parsed.cells, candidates, policy)
    parsed.skip_rows(reasons)
    parsed.skip_rows(totals.find_unlabelled_total(header, parsed.cells))
    if header.table.name == ORDERS.name:
        parsed.cells = fill_order_cells(header, parsed.cells)
    date_keys = _list_operand_keys(header, ValueType.DATE, ValueType.TIMESTAMP)
    date_columns = [column for column in columns if column.type in DATE_TYPES]
    date_columns += [Column(key, ColumnType.TIMESTAMP) for key in date_keys]
    parsed.cells, dates = normalize_dates(sheet.source, parsed.cells, date_columns, dates)

    _filter_rows(parsed)
    _compute_columns(parsed, decimal, dates)
    if header.table is BOM and not is_own_export:
        _reduce_bom(parsed)
    parsed.skip_rows(find_unusable_rows(header.table))
    parsed.cells = evaluation.flag_unknown_values(header, parsed.cells)
    check_unread_columns(sheet, header, parsed.cells)
    if header.table is BOM:
        parsed.cells = bom_structure.flag_alternative_boms(parsed.cells)

    if decimal:
        parsed.notes.append(f"decimal {MARK_NAMES[decimal]}")
    if dates:
        parsed.notes.append(f"dates with the {ORDER_NAMES[dates]}")
    parsed.cells = parsed.cells.select(ROW, ERROR, *header.columns)
    return parsed


def parse_query_rows(sheet: Sheet, header: Header, cells: pl.DataFrame) -> ParsedSheet:
    """Apply the profile to `cells`, which have no layout, and canonical numbers and dates."""
    operands = {operand.key: pl.col(operand.title) for operand in header.operands}
    cells = cells.with_columns(pl.lit(False).alias(_IS_MALFORMED), **operands)
    parsed = ParsedSheet(sheet, header, tokens.normalize_tokens(header, cells))
    _filter_rows(parsed)
    _compute_columns(parsed, ".", None)
    parsed.skip_rows(find_unusable_rows(header.table))
    parsed.cells = parsed.cells.select(ROW, ERROR, *header.columns)
    return parsed


def _select_cells(sheet: Sheet, header: Header, positions: Mapping[str, str]) -> pl.DataFrame:
    body = sheet.grid.slice(header.index + 1)
    text = body.select(pl.col(key).str.strip_chars().alias(name) for name, key in positions.items())
    return (
        unescape_formulas(text)
        .select(pl.when(pl.all() != "").then(pl.all()))
        .with_row_index(ROW, sheet.first_row + header.index + 1)
        .with_columns(shifts.find_extra_cells(sheet, header).alias(ERROR))
    )


def _list_operand_keys(header: Header, *types: ValueType) -> list[str]:
    return list(dict.fromkeys(o.key for o in header.operands if o.type in types))


def _filter_rows(parsed: ParsedSheet) -> None:
    """Apply the user's conditions, then the profile's. Each sees the rows that remain."""
    filters = [(f"where not {b.expression.text}", b, False) for b in parsed.header.where]
    filters += [(reason, bound, True) for reason, bound in parsed.header.leave_out.items()]
    for reason, bound, dropped_result in filters:
        result = evaluation.evaluate_condition(parsed.sheet.source, parsed.cells, bound)
        is_left_out = (result == dropped_result).fill_null(False) & ~parsed.cells[_IS_MALFORMED]
        if is_left_out.any():
            parsed.left_out.append(parsed.cells.filter(is_left_out))
            parsed.skip_rows({reason: pl.lit(is_left_out)})


def _compute_columns(parsed: ParsedSheet, decimal: str | None, dates: str | None) -> None:
    source, table = parsed.sheet.source, parsed.header.table
    results = {
        name: evaluation.evaluate_mapping(source, parsed.cells, bound)
        for name, bound in parsed.header.computed.items()
    }
    cells = parsed.cells.with_columns(
        evaluation.format_result(result).alias(name) for name, result in results.items()
    )
    # A number or date that an expression cuts from text still has the file's format.
    texts = [table.get_column(name) for name in results if results[name].dtype == pl.String]
    if numbers := [column.name for column in texts if column.type in NUMBER_TYPES]:
        cells, _ = normalize_numbers(source, cells, dict.fromkeys(numbers), decimal)
    cells, _ = normalize_dates(source, cells, [c for c in texts if c.type in DATE_TYPES], dates)
    parsed.cells = tokens.normalize_mapped_values(parsed.header, cells)
    if returns := parsed.header.returns:
        is_return = evaluation.evaluate_condition(parsed.sheet.source, parsed.cells, returns)
        if "quantity" in cells:
            parsed.cells = parsed.cells.with_columns(negate_returns(pl.lit(is_return)))
        elif "order_id" in cells:
            parsed.returned_orders = cells["order_id"].filter(is_return)


def _reduce_bom(parsed: ParsedSheet) -> None:
    parsed.cells, reasons = bom_structure.resolve_levels(parsed.sheet, parsed.header, parsed.cells)
    parsed.skip_rows(reasons)
    parsed.cells, reasons = bom_structure.find_repeated_subassemblies(parsed.cells)
    parsed.skip_rows(reasons)


def _build_corruption_rules(parsed: ParsedSheet, columns: list[Column]) -> list[Rule]:
    rules = []
    remedy = "export the column again as text, and do not save the file from a spreadsheet"
    for column in columns:
        name, value = column.name, pl.col(column.name)
        if parsed.cells.lazy().select(value.str.starts_with("#").any()).collect().item():
            is_error = value.str.contains(_SPREADSHEET_ERROR)
            rules.append(Rule(name, is_error, "spreadsheet error", "correct the cell's formula"))
        if column.type is ColumnType.ID:
            is_rounded = value.str.contains(r"^[0-9]([.,][0-9]+)?[Ee]\+[0-9]{2}$")
            if (
                is_number := _get_number_mask(parsed, parsed.header.positions[name])
            ) is not None and is_number.any():
                parsed.notes.append(f"{name} holds numbers, which keep no leading zeros")
                if parsed.sheet.tab is not None:
                    is_rounded |= is_number & (value.str.len_bytes() > _EXACT_DIGITS)
            rules.append(Rule(name, is_rounded, "id rounded by a spreadsheet to", remedy))
    return rules


def _get_number_mask(parsed: ParsedSheet, position: str) -> pl.Series | None:
    mask = parsed.sheet.is_number.get(position)
    is_shared = DOCUMENT_ROW in parsed.cells and position in parsed.header.document_positions
    indexes = parsed.cells[DOCUMENT_ROW if is_shared else ROW] - parsed.sheet.first_row
    return None if mask is None else mask.gather(indexes)


def _is_own_export(parsed: ParsedSheet) -> bool:
    """Match `export`'s format: all columns in order, commas, and no trailing decimal zeros."""
    header = parsed.header
    if parsed.sheet.separator != "," or list(header.titles.values()) != list(header.table.schema):
        return False
    return all(
        parsed.cells[name].unique().str.contains(r"^-?[0-9]+(\.[0-9]*[1-9])?$").all()
        for name in header.number_columns
    )
