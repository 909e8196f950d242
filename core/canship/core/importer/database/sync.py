"""One sync: reads a source in one transaction, and stores it in one transaction."""

import hashlib
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import polars as pl

from canship.core.dates import format_instant
from canship.core.errors import CanshipError, InvalidInputError
from canship.core.ids import normalize_id
from canship.core.importer.database import diff
from canship.core.importer.database.queries import SINCE, SourceQueries, resolve_queries
from canship.core.importer.database.results import QueryResult, validate_result
from canship.core.importer.parsing.cells import format_count
from canship.core.importer.profiles.catalog import ProfileCatalog
from canship.core.importer.validation.batches import ValidatedBatch
from canship.core.importer.validation.consistency import check_stored_units
from canship.core.importer.writer import store_batches
from canship.core.settings import Settings
from canship.core.settings.sources import SourceConfig
from canship.core.store import Store, Transaction
from canship.core.store.erased_customers import erase_incoming_rows
from canship.core.store.source_database import Query, SourceDatabase, SourceSnapshot
from canship.core.store.sync_state import (
    TableState,
    acquire_sync_lock,
    read_table_states,
    save_table_states,
)
from canship.core.supply.site_clocks import read_site_clocks
from canship.core.supply.snapshot_diff import SnapshotRequest
from canship.core.supply.snapshot_validation import MAX_CLOCK_SKEW
from canship.core.supply.snapshots import SnapshotUpdate
from canship.core.tables import SITES, TABLES, UNITS, TableGroup

BEGINNING = datetime(1900, 1, 1)  # The value of SINCE that reads all rows.

WriteObserver = Callable[[Transaction], AbstractContextManager[object]]


@dataclass(frozen=True)
class SyncOptions:
    dry_run: bool = False
    full: bool = False  # Ignore the watermarks.
    force: bool = False  # Accept a large table that loses most of its rows.


@dataclass
class TableReport:
    row_count: int
    skipped: dict[str, int]  # Row counts by reason.
    errors: list[str]
    since: datetime | None  # In UTC. None if all rows were read.
    changed_count: int | None = None  # None if the rows were not compared.
    removed_count: int = 0  # Of keys.

    def format_summary(self) -> str:
        since = f" since {self.since:%Y-%m-%d %H:%M} UTC" if self.since else ""
        parts = [f"{format_count(self.row_count, 'row')}{since}"]
        if self.changed_count is not None:
            parts.append(f"{self.changed_count:,} new or changed")
        if self.removed_count:
            parts.append(f"{self.removed_count:,} removed")
        parts += [f"{count:,} left out ({reason})" for reason, count in self.skipped.items()]
        return ", ".join(parts)


@dataclass
class SyncReport:
    source: str
    tables: dict[str, TableReport] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def format_lines(self) -> list[str]:
        lines = [f"Source {self.source}:"]
        for name, table in self.tables.items():
            lines.append(f"  {name}: {table.format_summary()}")
            lines += [f"    {error}" for error in table.errors]
        return lines + self.remarks


def sync_source(
    store: Store,
    settings: Settings,
    name: str,
    options: SyncOptions,
    observe_writes: WriteObserver = nullcontext,
) -> SyncReport:
    """Sync the source `name` of `settings`. On any error, the store is unchanged.

    The context of `observe_writes` encloses the writes, and ends before a dry run's rollback.
    """
    try:
        with acquire_sync_lock(store, name):
            return _Sync(store, settings, name, options).read_and_store(observe_writes)
    except CanshipError as error:
        # Other fields, such as `keep` and `sites`, are keys of the source and not options.
        option = error.field if error.field == "force" else None
        message = f"Source {name} was not synced: {str(error).removesuffix('.')}."
        raise type(error)(message, option) from None


class _Sync:
    def __init__(self, store: Store, settings: Settings, name: str, options: SyncOptions) -> None:
        self._store, self._settings, self._name, self._options = store, settings, name, options
        self._source = settings.sources[name]
        self._database = SourceDatabase(
            self._source.url.get_secret_value(),
            _read_password(self._source),
            self._source.timeout_seconds,
            settings.import_max_megabytes,
        )
        self._queries = resolve_queries(settings, self._source, self._database.dialect_name)
        self._report = SyncReport(name, remarks=list(self._queries.remarks))
        with store.begin_read() as transaction:
            self._old_states = read_table_states(transaction, name)
        self._new_states: dict[str, TableState] = {}
        self._batches: list[ValidatedBatch] = []
        self._removed_keys: dict[str, pl.DataFrame] = {}

    def read_and_store(self, observe_writes: WriteObserver) -> SyncReport:
        snapshot = self._read_source(self._queries)
        with self._store.begin_read() as transaction:
            results = self._validate_results(transaction, snapshot)
            for result in results.values():
                self._compare_result(transaction, result, snapshot.read_at)
            update = self._create_snapshot_update(results, snapshot.read_at)
            changed = {batch.table.name for batch in self._batches} | self._removed_keys.keys()
            # Compare outside the write lock, which blocks holds, unless sites or units change.
            if update and not changed & {SITES.name, UNITS.name}:
                update.prepare_diff(transaction, self._settings.clock())
        begin = self._store.begin_dry_run if self._options.dry_run else self._store.begin_write
        with begin() as transaction, observe_writes(transaction):
            self._write_changes(transaction, update)
        if self._options.dry_run:
            self._report.remarks.append("This was a dry run: nothing was stored.")
        return self._report

    def _read_source(self, queries: SourceQueries) -> SourceSnapshot:
        bound = dict(queries.tables)
        for name in queries.incremental_tables:
            text, parameters = bound[name]
            bound[name] = Query(text, {**parameters, SINCE: self._get_since(name) or BEGINNING})
        started_at = datetime.now(UTC)
        snapshot = self._database.read_snapshot(queries.checks, bound)
        if not started_at - MAX_CLOCK_SKEW < snapshot.read_at < datetime.now(UTC) + MAX_CLOCK_SKEW:
            raise InvalidInputError(
                f"the database's clock showed {format_instant(snapshot.read_at)} at "
                f"{format_instant(started_at)}. Synchronize the clocks of both machines"
            )
        return snapshot

    def _get_since(self, table_name: str) -> datetime | None:
        """Return the naive UTC time from which to read, or None to read all rows."""
        state = self._old_states.get(table_name)
        if self._options.full or table_name not in self._queries.incremental_tables:
            return None
        if state is None or state.query_digest != self._compute_digest(table_name):
            return None
        return state.watermark.replace(tzinfo=None) - timedelta(hours=self._source.overlap_hours)

    def _compute_digest(self, table_name: str) -> str:
        """A watermark is valid only for the same database, query and parameters."""
        identity = (self._database.location, *self._queries.tables[table_name])
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def _validate_results(
        self, transaction: Transaction, snapshot: SourceSnapshot
    ) -> dict[str, QueryResult]:
        clocks, results = read_site_clocks(transaction, self._settings.clock()), {}
        catalog = ProfileCatalog(self._settings.home)
        # Validate sites first: other tables' timestamps are converted to their time zones.
        for name in sorted(snapshot.results, key=lambda name: name != SITES.name):
            is_partial = self._get_since(name) is not None
            values = snapshot.results.pop(name)
            results[name] = validate_result(TABLES[name], values, catalog, clocks, is_partial)
            if name == SITES.name:
                clocks = clocks.merge_sites(results[name].batch.frame)
        return results

    def _compare_result(
        self, transaction: Transaction, result: QueryResult, read_at: datetime
    ) -> None:
        batch, name = result.batch, result.batch.table.name
        report = TableReport(len(batch.frame), result.skipped, result.errors, self._get_since(name))
        self._report.tables[name] = report
        if batch.table.group is not TableGroup.SUPPLY:  # An erased id must not return as a key.
            rows = erase_incoming_rows(transaction, batch.table, batch.frame)
            batch = replace(batch, frame=rows, row_numbers=batch.row_numbers.head(len(rows)))
        state, old_state = (
            TableState(self._compute_digest(name), read_at),
            self._old_states.get(name),
        )
        is_master = batch.table.group is TableGroup.MASTER
        if is_master:
            old_keys = old_state.keys if old_state else None
            keys, removed = diff.find_removed_keys(batch, old_keys, self._options.force)
            if (new_keys := keys.to_dict(as_series=False)) != old_keys:
                self._new_states[name] = state._replace(keys=new_keys)
            if len(removed):
                self._removed_keys[name], report.removed_count = removed, len(removed)
        elif name in self._queries.incremental_tables:
            if result.errors:
                self._report.remarks.append(
                    f"Each sync reads these rows of {name} again, until the invalid ones are "
                    "corrected or the query omits them."
                )
            else:
                self._new_states[name] = state
        if is_master or (report.since and batch.table.group is TableGroup.HISTORY):
            batch = diff.select_changed_rows(transaction, batch)
            report.changed_count = len(batch.frame)
        if len(batch.frame) or batch.table.group is TableGroup.SUPPLY:
            self._batches.append(batch)

    def _create_snapshot_update(
        self, results: dict[str, QueryResult], read_at: datetime
    ) -> SnapshotUpdate | None:
        frames = {
            name: result.batch.to_full_frame()
            for name, result in results.items()
            if TABLES[name].group is TableGroup.SUPPLY
        }
        sites = [normalize_id(site) for site in self._source.sites]
        if not sites and SITES.name in results:  # So a site with no rows is emptied, not refused.
            sites = results[SITES.name].batch.frame["site"].to_list()
        as_of = self._settings.now or read_at
        request = SnapshotRequest(frames, as_of, self._source.keep, sites, self._options.force)
        return SnapshotUpdate(lambda _: request) if frames else None

    def _write_changes(self, transaction: Transaction, update: SnapshotUpdate | None) -> None:
        now = self._settings.clock()
        for name, keys in self._removed_keys.items():
            diff.delete_keys(transaction, TABLES[name], keys)
        store_batches(transaction, self._batches, now)
        if update:
            result = update.apply_diff(transaction, now)
            sites = f", for {', '.join(result.sites)}" if result.sites else ""
            as_of = format_instant(result.as_of.replace(microsecond=0))
            self._report.remarks.append(f"The supply snapshot is as of {as_of}{sites}.")
        if update or self._removed_keys:
            check_stored_units(transaction)
        save_table_states(transaction, self._name, self._new_states)


def _read_password(source: SourceConfig) -> str | None:
    if source.password_env and source.password_env not in os.environ:
        raise InvalidInputError(
            f"the variable {source.password_env}, which `password_env` names, is not set"
        )
    return os.environ[source.password_env] if source.password_env else None
