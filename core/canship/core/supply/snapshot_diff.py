"""Validates a snapshot and compares it with the stored supply. Needs only a read transaction."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

import polars as pl

from canship.core.errors import FailedPreconditionError
from canship.core.store import Revision, Transaction, movement_log, snapshots
from canship.core.store.erased_customers import erase_incoming_rows
from canship.core.store.movement_log import SupplyChange
from canship.core.store.snapshots import SNAPSHOT_TOPIC, SiteDigest, SiteName, SnapshotMetadata
from canship.core.supply import snapshot_validation as validation
from canship.core.supply.digests import compute_digests
from canship.core.supply.history import SiteHistoryUpdate, aggregate_load, aggregate_stock
from canship.core.supply.row_changes import LAYOUTS
from canship.core.supply.site_clocks import SiteClocks, read_site_clocks
from canship.core.supply.sites import match_sites, read_known_sites, resolve_snapshot_sites
from canship.core.tables import CLOSED_PROMISES, SITES, TABLES, UNITS

_PARTITION_ROW_COUNT = 100_000


@dataclass(frozen=True)
class SnapshotRequest:
    """Replaces the supply of `sites`, or of every site if that is empty. It can be sent again.

    `frames` holds validated rows by table name; an empty frame empties its table. `keep` names the
    tables that stay unchanged, and `force` accepts a table that loses most of its rows. For
    "undated_files", `as_of` is an upper bound: rows imported before keep their earlier `as_of`.
    """

    frames: Mapping[str, pl.DataFrame]
    as_of: datetime
    keep: Collection[str] = ()
    sites: Collection[str] = ()
    force: bool = False
    source: Literal["rpc", "dated_files", "undated_files"] = "rpc"


@dataclass(frozen=True)
class TableDiff:
    keys: list[str]  # The keys whose rows differ. Read models reload only these.
    rows: pl.DataFrame
    is_full_table: bool  # If False, `rows` has only the rows of `keys`.


@dataclass(frozen=True)
class SnapshotDiff:
    """The changes that a snapshot makes to the store as of `revision`."""

    revision: Revision
    as_of: datetime
    scope: set[SiteName]
    new_site_name: SiteName  # Set if the snapshot names the previously unnamed only site.
    metadata: dict[SiteName, SnapshotMetadata]
    table_diffs: dict[str, TableDiff]
    history_updates: list[SiteHistoryUpdate]
    closed_promises: pl.DataFrame
    replayed_changes: list[SupplyChange]  # Those that occurred after `as_of`.
    digests: set[SiteDigest]  # Empty unless the rows came from files.
    is_backdated: bool  # `as_of` is that of an earlier import of the same rows.

    def is_current(self, transaction: Transaction) -> bool:
        changes = transaction.read_changes(self.revision)
        return not changes.has_changes(*LAYOUTS, SNAPSHOT_TOPIC, SITES.name, UNITS.name)


def compare_snapshot(
    transaction: Transaction, request: SnapshotRequest, now: datetime
) -> SnapshotDiff:
    as_of, keep = request.as_of, request.keep
    validation.validate_keep(request.frames, keep)
    validation.reject_future_instant(as_of, now, "as_of")
    frames = {
        name: pl.concat([TABLES[name].create_empty_frame(), rows], how="diagonal")
        for name, rows in request.frames.items()
    }
    frames = {name: erase_incoming_rows(transaction, TABLES[name], frames[name]) for name in frames}
    closed_promises = frames.pop(CLOSED_PROMISES.name, CLOSED_PROMISES.create_empty_frame())
    metadata = snapshots.read_snapshot_metadata(transaction)
    known_sites = read_known_sites(transaction, metadata)
    scope, frames = resolve_snapshot_sites(frames, request.sites, known_sites, metadata)
    stored = {name: transaction.read_rows(layout.table) for name, layout in LAYOUTS.items()}
    log = movement_log.read_changes(transaction, {None, *scope})
    if new_site_name := next(iter(scope)) if None in metadata and len(scope) == 1 else None:
        site_column = pl.col("site").fill_null(pl.lit(new_site_name))
        metadata = {new_site_name: metadata[None]}
        stored = {name: rows.with_columns(site_column) for name, rows in stored.items()}
        log = [(occurred_at, replace(change, site=new_site_name)) for occurred_at, change in log]

    is_in_scope = match_sites({None, *scope})
    old_frames = {name: rows.filter(is_in_scope) for name, rows in stored.items()}
    changed_keys = {
        name: _find_changed_keys(old_frames[name], rows, LAYOUTS[name].key).to_list()
        for name, rows in frames.items()
    }
    digests = set() if request.source == "rpc" else compute_digests(frames, scope)
    previous_as_of, is_unchanged = None, False
    if request.source == "undated_files":
        # Rows that equal the stored ones after a movement were exported after that movement.
        has_movements = any(change.table_name in frames for _, change in log)
        is_unchanged = scope <= metadata.keys() and not (
            has_movements or any(changed_keys.values())
        )
        if is_unchanged:
            previous_as_of = min((metadata[site].as_of for site in scope), default=None)
        else:
            previous_as_of = snapshots.find_previous_as_of(transaction, digests)
    as_of = min(as_of, previous_as_of or as_of)
    is_backdated = as_of < request.as_of
    advanced_sites = set() if is_unchanged and is_backdated else {None, *scope}
    validation.reject_older_snapshot(as_of, metadata, advanced_sites, is_backdated)
    later_changes = [change for occurred_at, change in log if occurred_at > as_of]
    has_kept_rows = any(len(old_frames.get(name, ())) for name in keep)
    if None in metadata and len(scope) > 1 and (later_changes or has_kept_rows):
        raise FailedPreconditionError(
            "The stored rows and movements name no site, and now there are several, so none of "
            "them can be kept. Send a snapshot of every table, taken after the last movement."
        )
    validation.validate_no_omissions(old_frames, {*frames, *keep})
    table_diffs = {}
    for name, rows in frames.items():
        key = LAYOUTS[name].key
        if not request.force:
            validation.validate_row_counts(name, old_frames[name].filter(match_sites(scope)), rows)
        if keys := changed_keys[name]:
            is_full_table = len(keys) > len(stored[name]) // 2
            all_rows = pl.concat([stored[name].filter(~is_in_scope), rows])
            new_rows = all_rows if is_full_table else all_rows.filter(pl.col(key).is_in(keys))
            table_diffs[name] = TableDiff(keys, new_rows, is_full_table)

    stock_changes = [change for _, change in log if change.table_name == "stock"]
    clocks, new_frames = read_site_clocks(transaction, as_of), old_frames | frames
    history_updates = [
        _build_history_update(transaction, site, clocks, old_frames, new_frames, stock_changes)
        for site in {*scope, *metadata.keys() & {None}}
    ]
    for site in scope & advanced_sites:
        as_of_by_table = metadata[site].as_of_by_table if site in metadata else {}
        metadata[site] = SnapshotMetadata(as_of, {**as_of_by_table, **dict.fromkeys(frames, as_of)})
    return SnapshotDiff(
        revision=transaction.read_changes(None).revision,
        as_of=as_of,
        scope=scope,
        new_site_name=new_site_name,
        metadata={site: metadata[site] for site in metadata if site or site in scope},
        table_diffs=table_diffs,
        history_updates=history_updates,
        closed_promises=closed_promises,
        replayed_changes=[change for change in later_changes if change.table_name in frames],
        digests=digests,
        is_backdated=is_backdated,
    )


def _build_history_update(
    transaction: Transaction,
    site: SiteName,
    clocks: SiteClocks,
    old_frames: Mapping[str, pl.DataFrame],
    new_frames: Mapping[str, pl.DataFrame],
    stock_changes: list[SupplyChange],
) -> SiteHistoryUpdate:
    is_at_site = match_sites([site])
    stock = new_frames["stock"].filter(is_at_site)
    # Movements update `stock` in place and write no history, so their SKUs count as changed.
    skus = pl.Series(values=[c.key for c in stock_changes if c.site == site], dtype=pl.String)
    skus.append(_find_changed_keys(old_frames["stock"].filter(is_at_site), stock, "sku"))
    day = pl.select(clocks.get_local_date(pl.lit(site, pl.String))).item()
    load = aggregate_load(new_frames["load"].filter(is_at_site), day)
    return SiteHistoryUpdate(site, day, aggregate_stock(transaction, stock, skus), load)


def _find_changed_keys(old_rows: pl.DataFrame, new_rows: pl.DataFrame, key: str) -> pl.Series:
    rows = pl.concat([old_rows.with_columns(sign=-1), new_rows.with_columns(sign=1)])
    columns = [name for name in old_rows.columns if name == key or rows[name].count()]
    # Grouping takes about 400 bytes a row, so it is done in partitions of whole keys.
    partition_count = len(rows) // _PARTITION_ROW_COUNT + 1
    partition_indexes = rows[key].hash() % partition_count
    rows, keys = rows.select(*columns, "sign"), []
    for index in range(partition_count):
        balance = rows.filter(partition_indexes == index).group_by(columns).agg(pl.sum("sign"))
        keys.append(balance.filter(pl.col("sign") != 0)[key].unique())
    return pl.concat(keys)
