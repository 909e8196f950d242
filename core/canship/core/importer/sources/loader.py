"""Loads the files of one import as validated batches, without writing to the store."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from canship.core.errors import InvalidInputError
from canship.core.importer.formats.sheet import Sheet
from canship.core.importer.parsing.cells import ERROR, ROW, Rule, apply_rules, format_errors
from canship.core.importer.parsing.headers import Header
from canship.core.importer.parsing.rows import ParsedSheet, parse_sheet
from canship.core.importer.parsing.totals import TotalRowPolicy
from canship.core.importer.sources.discovery import SourceFinder
from canship.core.importer.sources.options import ImportOptions
from canship.core.importer.sources.order_headers import (
    ORDER_HEADERS,
    find_left_out_orders,
    join_order_headers,
)
from canship.core.importer.sources.report import ImportReport, SourceReport
from canship.core.importer.validation.batches import ValidatedBatch, create_batch, validate_rows
from canship.core.importer.validation.overlaps import (
    check_duplicate_supply,
    check_master_data_conflicts,
)
from canship.core.supply.site_clocks import SiteClocks
from canship.core.tables import DEMAND, ITEMS, ORDERS, SITES, TABLES, Table, TableGroup


@dataclass
class LoadResult:
    batches: list[ValidatedBatch] = field(default_factory=list)
    supply_files: list[Path] = field(default_factory=list)
    set_aside: list[pl.DataFrame] = field(default_factory=list)
    report: ImportReport = field(default_factory=ImportReport)


def load_files(
    sources: SourceFinder, paths: Sequence[Path], clocks: SiteClocks, stored_skus: pl.Series
) -> LoadResult:
    """Parse and validate `paths`. `stored_skus` distinguishes products from total rows."""
    options = sources.options
    files = sources.list_files(paths)
    inputs = (file.resolve() for file in (*files, options.join) if file)
    if options.set_aside and options.set_aside.resolve() in inputs:
        raise InvalidInputError(f"--set-aside {options.set_aside} is an input; use another path")

    loaded = LoadResult()
    sheets = [pair for file in files for pair in sources.read_headers(file)]
    parsed_sheets = _read_sheets(sheets, options, stored_skus)
    if options.join:
        header_sheets = list(sources.read_headers(options.join, ORDER_HEADERS))
        headers = _read_sheets(header_sheets, options, stored_skus)[0]
        _join_headers(parsed_sheets, headers, clocks)
        loaded.report.sources.append(SourceReport.from_parsed(headers))
    sources.mappings.reject_unused_rules()

    if options.replace and any(parsed.header.table is SITES for parsed in parsed_sheets):
        clocks = SiteClocks(clocks.now, {})
    # Validate sites first: other tables' timestamps are converted to their time zones.
    for parsed in sorted(parsed_sheets, key=lambda parsed: parsed.header.table is not SITES):
        batch = _validate_sheet(parsed, clocks, options, loaded)
        if batch.table is SITES:
            clocks = clocks.merge_sites(batch.frame)
        if batch.table.group is TableGroup.SUPPLY:
            loaded.supply_files.append(parsed.sheet.path)
        if batch.table is DEMAND and not {"reference", "promise_id"} & set(parsed.header.columns):
            loaded.report.remarks.append(
                f"{batch.source} has no order references, so confirmed promises will count twice. "
                "Map the order numbers with --map demand.reference=HEADER."
            )
        loaded.batches.append(batch)
        loaded.report.sources.append(SourceReport.from_parsed(parsed))
    check_duplicate_supply(loaded.batches)
    discovered = {parsed.sheet.source for parsed in parsed_sheets if parsed.sheet.path not in paths}
    check_master_data_conflicts([batch for batch in loaded.batches if batch.source in discovered])
    loaded.report.remarks.extend(f"Skipped {entry}." for entry in sources.skipped)
    return loaded


def _read_sheets(
    sheets: Sequence[tuple[Sheet, Header]], options: ImportOptions, stored_skus: pl.Series
) -> list[ParsedSheet]:
    """Parse `sheets`, preserving order. `items` is parsed first, since the others need its SKUs."""

    def read_sheet(index: int, item_skus: pl.Series) -> ParsedSheet:
        policy = TotalRowPolicy(item_skus, options.total_rows)
        return parse_sheet(*sheets[index], options.decimal, options.dates, policy)

    parsed_items = {
        index: read_sheet(index, stored_skus)
        for index, (_, header) in enumerate(sheets)
        if header.table is ITEMS
    }
    kept_skus = stored_skus.clear() if options.replace and parsed_items else stored_skus
    skus = pl.concat([kept_skus, *(parsed.cells["sku"] for parsed in parsed_items.values())])
    return [parsed_items.get(index) or read_sheet(index, skus) for index in range(len(sheets))]


def _join_headers(
    parsed_sheets: list[ParsedSheet], headers: ParsedSheet, clocks: SiteClocks
) -> None:
    lines = [parsed for parsed in parsed_sheets if parsed.header.table.name == ORDERS.name]
    if not lines:
        raise InvalidInputError("--join requires a file of order lines, but none is imported")
    for parsed in lines:
        parsed.skip_rows(find_left_out_orders(headers))
        parsed.cells = join_order_headers(parsed.cells, headers, clocks)


def _validate_sheet(
    parsed: ParsedSheet, clocks: SiteClocks, options: ImportOptions, loaded: LoadResult
) -> ValidatedBatch:
    table, source = TABLES[parsed.header.table.name], parsed.sheet.source
    rows = validate_rows(table, parsed.cells, clocks)
    if error_count := rows[ERROR].count():
        hint = _get_rejection_hint(table, options, is_all_invalid=error_count == len(rows))
        if hint is not None:
            raise InvalidInputError(f"{format_errors(source, rows)}\nNothing was imported.{hint}")
        if table is ORDERS:
            rows = _flag_lines_sharing_key(rows)
        parsed.cells = parsed.cells.with_columns(rows[ERROR])
        loaded.set_aside.append(_build_set_aside_rows(parsed))
        parsed.skip_rows({f"set aside in {options.set_aside}": pl.col(ERROR).is_not_null()})
    if not table.rows_share_keys and table.key:
        key = pl.struct(name for name in table.key if name in rows)
        valid = rows.filter(pl.col(ERROR).is_null())
        repeated = valid.filter(~key.is_last_distinct())[ROW]
        parsed.skip_rows({"repeated later": pl.col(ROW).is_in(repeated.implode())})
    return create_batch(table, source, rows)


def _get_rejection_hint(table: Table, options: ImportOptions, is_all_invalid: bool) -> str | None:
    """Return the error's closing hint, or None if the invalid rows can be set aside."""
    is_history = table.group is TableGroup.HISTORY
    if not options.set_aside:
        can_set_aside = is_history and not is_all_invalid
        return " To import the other rows, add --set-aside FILE.csv." if can_set_aside else ""
    if not is_history:
        return f" Rows of {table.name} cannot be set aside: promises depend on every row."
    return " All rows are invalid, so none was set aside." if is_all_invalid else None


def _flag_lines_sharing_key(rows: pl.DataFrame) -> pl.DataFrame:
    """Flag lines that share an invalid line's key: importing it alone would replace them."""
    is_invalid = pl.col(ERROR).is_not_null()
    if "line_id" in rows:
        is_invalid &= pl.col("line_id").is_null()
    shares_key = is_invalid.any().over(ORDERS.key)
    rule = Rule("sku", shares_key, "order has an invalid line of", "import the lines together")
    return apply_rules(rows, [rule])


def _build_set_aside_rows(parsed: ParsedSheet) -> pl.DataFrame:
    """Return the invalid rows under table column names. Unparsed cells keep their raw text."""
    sheet, invalid = parsed.sheet, parsed.cells.drop_nulls(ERROR)
    original = sheet.get_rows(invalid[ROW])
    return invalid.with_columns(
        pl.col(name).fill_null(original[position])
        for name, position in parsed.header.positions.items()
    ).select(pl.exclude(ROW, ERROR), file=pl.lit(sheet.source), row=ROW, problem=ERROR)
