"""Imports files and directories atomically, in one transaction."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Final

import polars as pl

from canship.core.dates import format_instant
from canship.core.importer.formats.csv_export import write_csv
from canship.core.importer.parsing.rows import parse_sheet
from canship.core.importer.parsing.totals import TotalRowPolicy
from canship.core.importer.sources.discovery import SourceFinder
from canship.core.importer.sources.loader import LoadResult, load_files
from canship.core.importer.sources.options import ImportOptions
from canship.core.importer.sources.report import ImportReport
from canship.core.importer.sources.unit_names import resolve_unit_names
from canship.core.importer.validation.batches import validate_batch
from canship.core.importer.validation.consistency import check_stored_units
from canship.core.importer.writer import store_batches
from canship.core.settings import Settings
from canship.core.store import Store, Transaction
from canship.core.supply.site_clocks import SiteClocks, read_site_clocks
from canship.core.supply.snapshot_diff import SnapshotRequest
from canship.core.supply.snapshots import SnapshotUpdate
from canship.core.tables import ITEMS, SITES, UNITS, Table, TableGroup

_DEFAULTS = ImportOptions()


def import_paths(
    store: Store,
    settings: Settings,
    paths: Sequence[Path],
    options: ImportOptions = _DEFAULTS,
    observe_writes: Callable[[Transaction], AbstractContextManager[object]] = nullcontext,
) -> ImportReport:
    """Import the files and directories in `paths`. On any error, the store is unchanged.

    The context of `observe_writes` encloses the writes, and ends before a dry run's rollback.
    """
    with store.begin_read() as transaction:
        clocks = read_site_clocks(transaction, settings.clock())
        stored_skus = transaction.read_rows(ITEMS, columns=["sku"])["sku"]
    sources = SourceFinder(options, settings)
    loaded = load_files(sources, paths, clocks, stored_skus)
    with store.begin_read() as transaction:
        loaded.batches = resolve_unit_names(transaction, loaded.batches)
    update = SnapshotUpdate(partial(_build_snapshot_request, settings, options, loaded))
    # Compare outside the write lock, which blocks holds, unless the import changes sites or units.
    if loaded.supply_files and not any(batch.table in (SITES, UNITS) for batch in loaded.batches):
        with store.begin_read() as transaction:
            update.prepare_diff(transaction, settings.clock())
    begin_transaction = store.begin_dry_run if options.dry_run else store.begin_write
    with begin_transaction() as transaction, observe_writes(transaction):
        store_batches(transaction, loaded.batches, settings.clock(), options.replace)
        if loaded.supply_files:
            loaded.report.remarks.append(_store_snapshot(transaction, update, settings.clock()))
        if options.set_aside and loaded.set_aside:
            with options.set_aside.open("wb") as file:
                write_csv(pl.concat(loaded.set_aside, how="diagonal"), file)
        if options.dry_run:
            loaded.report.remarks.append("This was a dry run: nothing was stored.")
    return loaded.report


def read_file(settings: Settings, path: Path, table: Table) -> pl.DataFrame:
    """Return the validated rows of `path` without storing them. `table` may be the caller's own."""
    sources = SourceFinder(_DEFAULTS, settings)
    sheet, header = next(sources.read_headers(path, table))
    cells = parse_sheet(sheet, header, None, None, TotalRowPolicy(action="keep")).cells
    clocks = SiteClocks(settings.clock(), {})
    return validate_batch(table, sheet.source, cells, clocks).to_full_frame()


def _build_snapshot_request(
    settings: Settings, options: ImportOptions, loaded: LoadResult, transaction: Transaction
) -> SnapshotRequest:
    parts: dict[str, list[pl.DataFrame]] = {}
    for batch in loaded.batches:
        if batch.table.group is TableGroup.SUPPLY:
            parts.setdefault(batch.table.name, []).append(batch.to_full_frame())
    frames = {name: pl.concat(table_parts) for name, table_parts in parts.items()}
    clocks = read_site_clocks(transaction, settings.clock())
    oldest = min(file.stat().st_mtime for file in loaded.supply_files)
    as_of = options.as_of or settings.now or min(datetime.fromtimestamp(oldest, UTC), clocks.now)
    as_of = clocks.resolve_instant(as_of, options.sites, "--as-of")
    source: Final = "dated_files" if options.as_of else "undated_files"
    return SnapshotRequest(frames, as_of, options.keep, options.sites, options.force, source)


def _store_snapshot(transaction: Transaction, update: SnapshotUpdate, now: datetime) -> str:
    result = update.apply_diff(transaction, now)
    check_stored_units(transaction)  # Of the sites that the snapshot left alone.
    at_sites = f", for {', '.join(result.sites)}" if result.sites else ""
    as_of = format_instant(result.as_of.replace(microsecond=0))
    remark = f"The supply snapshot is as of {as_of}{at_sites}."
    if result.is_backdated:
        remark += " The same rows were imported before. If this is a new export, pass --as-of."
    return remark
