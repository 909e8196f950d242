"""Orders that the ERP has completed or cancelled. Closing is final, so no row is deleted."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

import polars as pl

from canship.core.store import Transaction, promises, snapshots
from canship.core.store.closings import CLOSING_TAGS, Closing, save_closings
from canship.core.store.snapshots import ErpTags, SiteName, SnapshotMetadata
from canship.core.supply.handover import close_promises
from canship.core.tables import CLOSED_PROMISES


def close_promises_by_movement(
    transaction: Transaction, closed: Collection[Closing], now: datetime
) -> None:
    save_closings(transaction, pl.DataFrame([*closed], CLOSED_PROMISES.schema, orient="row"))
    close_promises(transaction, now, [(each.reference, each.promise_id) for each in closed])


def close_promises_by_snapshot(
    transaction: Transaction,
    rows: pl.DataFrame,
    as_of: datetime,
    metadata: Mapping[SiteName, SnapshotMetadata],
    now: datetime,
) -> None:
    """Close the promises in `rows`, a `closed_promises` table as of `as_of`.

    A closing is deferred while a site of its promise has an older snapshot in `metadata`, because
    that snapshot's stock still includes the shipped quantity.
    """
    if closings := snapshots.read_deferred_closings(transaction):
        for tags in closings.keys() & rows.select(CLOSING_TAGS).iter_rows():
            closings[tags] = min(closings[tags], as_of)
    closings |= dict.fromkeys(save_closings(transaction, rows), as_of)
    sites = _find_promise_sites(transaction, closings) if len(metadata) > 1 else {}
    deferred = {
        tags: closed_at
        for tags, closed_at in closings.items()
        if any(metadata[site].as_of < closed_at for site in sites.get(tags, ()) if site in metadata)
    }
    snapshots.save_deferred_closings(transaction, deferred)
    close_promises(transaction, now, closings.keys() - deferred)


def _find_promise_sites(
    transaction: Transaction, closed: Collection[ErpTags]
) -> dict[ErpTags, set[str]]:
    sites_by_tags: dict[ErpTags, set[str]] = defaultdict(set)
    for index, column in enumerate(CLOSING_TAGS):
        sites: dict[str | None, set[str]] = defaultdict(set)
        values = {tag for tags in closed if (tag := tags[index])}
        for promise in promises.read_promises_by(transaction, column, values):
            sites[getattr(promise, column)].update(site for site, _ in promise.list_positions())
        for tags in closed:
            sites_by_tags[tags] |= sites[tags[index]]
    return sites_by_tags
