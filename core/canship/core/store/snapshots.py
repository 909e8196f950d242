"""The state of supply snapshots: metadata by site, content digests and deferred closings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from canship.core.dates import format_instant
from canship.core.store import Transaction
from canship.core.store.schema import SQL_TABLES
from canship.core.store.supply_schema import cuts, movement_log, snapshot_digests, waiting_closings
from canship.core.tables import DEMAND, LOAD, LOAD_HISTORY, RECEIPTS, STOCK, STOCK_HISTORY

SNAPSHOT_TOPIC = "cuts"  # The change log topic of snapshot metadata.

SiteName = str | None  # None is the single site of a store that names no site.
SiteDigest = tuple[SiteName, str]  # The content digest of one table at one site.
ErpTags = tuple[str | None, str | None]  # (reference, promise_id)

_SUPPLY_TABLES = [SQL_TABLES[table.name] for table in (STOCK, RECEIPTS, DEMAND, LOAD)]


@dataclass(frozen=True)
class SnapshotMetadata:
    as_of: datetime
    as_of_by_table: Mapping[str, datetime]  # Of the last snapshot that contained each table.

    def includes_change(self, table_name: str, occurred_at: datetime) -> bool:
        return table_name in self.as_of_by_table and occurred_at <= self.as_of_by_table[table_name]


def read_snapshot_times(transaction: Transaction) -> dict[SiteName, datetime]:
    """Return each site's `as_of` in UTC. An empty result means that supply is unknown."""
    return {site: metadata.as_of for site, metadata in read_snapshot_metadata(transaction).items()}


def read_snapshot_metadata(transaction: Transaction) -> dict[SiteName, SnapshotMetadata]:
    return {
        row.site: SnapshotMetadata(
            datetime.fromisoformat(row.as_of),
            {name: datetime.fromisoformat(text) for name, text in row.replaced.items()},
        )
        for row in transaction.connection.execute(cuts.select().order_by(cuts.c.row_id))
    }


def save_snapshot_metadata(
    transaction: Transaction, metadata_by_site: Mapping[SiteName, SnapshotMetadata]
) -> None:
    transaction.connection.execute(cuts.delete())
    for site, metadata in metadata_by_site.items():
        replaced = {name: format_instant(as_of) for name, as_of in metadata.as_of_by_table.items()}
        row = {"site": site, "as_of": format_instant(metadata.as_of), "replaced": replaced}
        transaction.connection.execute(cuts.insert(), row)
    transaction.record_change(SNAPSHOT_TOPIC)


def find_previous_as_of(
    transaction: Transaction, digests: Collection[SiteDigest]
) -> datetime | None:
    """Return the `as_of` of the last import that contained all of `digests`."""
    columns = snapshot_digests.c
    times = [
        set(transaction.connection.scalars(sa.select(columns.as_of).where(_match_digest(digest))))
        for digest in digests
    ]
    common_times = set.intersection(*times) if times else ()
    return max(map(datetime.fromisoformat, common_times), default=None)


def save_digests(
    transaction: Transaction, digests: Collection[SiteDigest], as_of: datetime
) -> None:
    for site, digest in digests:
        row = {"digest": digest, "site": site, "as_of": format_instant(as_of)}
        is_duplicate = _match_digest((site, digest)) & (snapshot_digests.c.as_of == row["as_of"])
        transaction.connection.execute(snapshot_digests.delete().where(is_duplicate))
        transaction.connection.execute(snapshot_digests.insert(), row)


def read_deferred_closings(transaction: Transaction) -> dict[ErpTags, datetime]:
    rows = transaction.connection.execute(waiting_closings.select())
    return {(row.reference, row.promise_id): datetime.fromisoformat(row.as_of) for row in rows}


def save_deferred_closings(transaction: Transaction, closings: Mapping[ErpTags, datetime]) -> None:
    transaction.connection.execute(waiting_closings.delete())
    for (reference, promise_id), as_of in closings.items():
        row = {"reference": reference, "promise_id": promise_id, "as_of": format_instant(as_of)}
        transaction.connection.execute(waiting_closings.insert(), row)


def delete_site_supply(transaction: Transaction, site: str) -> None:
    for table in (movement_log, *_SUPPLY_TABLES):
        transaction.connection.execute(table.delete().where(table.c.site == site))
    for table in _SUPPLY_TABLES:
        transaction.record_change(table.name)


def fill_null_sites(transaction: Transaction, site: str) -> None:
    """Assign `site` to the supply, history, digest and movement log rows that have none."""
    history_tables = (SQL_TABLES[STOCK_HISTORY.name], SQL_TABLES[LOAD_HISTORY.name])
    for table in (movement_log, snapshot_digests, *_SUPPLY_TABLES, *history_tables):
        transaction.connection.execute(table.update().where(table.c.site.is_(None)), {"site": site})
    for table in _SUPPLY_TABLES:
        transaction.record_change(table.name)


def _match_digest(site_digest: SiteDigest) -> sa.ColumnElement[bool]:
    (site, digest), columns = site_digest, snapshot_digests.c
    return (columns.digest == digest) & (columns.site.is_(None) | (columns.site == site))
