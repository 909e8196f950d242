"""Applies a snapshot: the supply tables of some sites at one instant."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from canship.core.errors import NotFoundError
from canship.core.store import Transaction, movement_log, snapshots, supply_history
from canship.core.supply.closing import close_promises_by_snapshot
from canship.core.supply.handover import reconcile_promises
from canship.core.supply.row_changes import LAYOUTS, apply_changes
from canship.core.supply.snapshot_diff import SnapshotDiff, SnapshotRequest, compare_snapshot


@dataclass(frozen=True)
class SnapshotResult:
    sites: list[str]  # Empty while the only site has no name.
    replayed_changes: int
    as_of: datetime
    is_backdated: bool  # `as_of` is that of an earlier import of the same rows.


class SnapshotUpdate:
    """An optimistic update: a comparison takes seconds, which the write lock should not include.

    `build_request` is called for each comparison, with that comparison's transaction.
    """

    def __init__(self, build_request: Callable[[Transaction], SnapshotRequest]) -> None:
        self._build_request = build_request
        self._diff: SnapshotDiff | None = None

    def prepare_diff(self, transaction: Transaction, now: datetime) -> SnapshotDiff:
        """Compare with the stored supply, unless the previous comparison is still current."""
        if self._diff is None or not self._diff.is_current(transaction):
            self._diff = compare_snapshot(transaction, self._build_request(transaction), now)
        return self._diff

    def apply_diff(self, transaction: Transaction, now: datetime) -> SnapshotResult:
        """Write the snapshot. If this raises, `transaction` must be rolled back."""
        diff = self.prepare_diff(transaction, now)
        _write_diff(transaction, diff)
        close_promises_by_snapshot(
            transaction, diff.closed_promises, diff.as_of, diff.metadata, now
        )
        if diff.replayed_changes:
            # The snapshot's demand is acknowledged even if a later movement has shipped it.
            reconcile_promises(transaction, now, None, diff.as_of, only_unacknowledged=True)
            apply_changes(transaction, diff.replayed_changes, now)
        reconcile_promises(transaction, now, None, diff.as_of)
        sites = sorted(filter(None, diff.scope))
        return SnapshotResult(sites, len(diff.replayed_changes), diff.as_of, diff.is_backdated)


def drop_supply(transaction: Transaction, site: str, now: datetime) -> None:
    """Delete the snapshot metadata and the supply of a closed or mistyped `site`."""
    metadata = snapshots.read_snapshot_metadata(transaction)
    if metadata.pop(site, None) is None:
        raise NotFoundError(
            f"There is no snapshot of site {site!r}. `canship supply` lists the sites."
        )
    snapshots.delete_site_supply(transaction, site)
    snapshots.save_snapshot_metadata(transaction, metadata)
    reconcile_promises(transaction, now)


def _write_diff(transaction: Transaction, diff: SnapshotDiff) -> None:
    if diff.new_site_name:
        snapshots.fill_null_sites(transaction, diff.new_site_name)
    for name, table_diff in diff.table_diffs.items():
        table, key_filter = LAYOUTS[name].table, (LAYOUTS[name].key, table_diff.keys)
        transaction.delete_rows(table, None if table_diff.is_full_table else key_filter)
        transaction.insert_rows(table, table_diff.rows)
        transaction.record_change(name, table_diff.keys)
    for site, day, stock, load in diff.history_updates:
        supply_history.save_stock(transaction, site, day, stock)
        supply_history.save_work_center_load(transaction, site, day, load)
    movement_log.delete_changes(transaction, {None, *diff.scope}, diff.as_of)
    snapshots.save_snapshot_metadata(transaction, diff.metadata)
    snapshots.save_digests(transaction, diff.digests, diff.as_of)
