"""The supply changes after each site's snapshot, retained until a later one includes them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import sqlalchemy as sa

from canship.core.quantity import format_quantity
from canship.core.store import Transaction
from canship.core.store.snapshots import SiteName
from canship.core.store.supply_schema import movement_log as _log
from canship.core.tables import TAG_COLUMNS


@dataclass(frozen=True)
class SupplyChange:
    """Adds the signed `amount`, in base units or minutes, to `key`: an SKU or a work center."""

    table_name: str
    key: str
    amount: Decimal
    site: SiteName = None
    day: date | None = None  # For stock, the `expires_on` of the batch.
    reference: str | None = None
    promise_id: str | None = None
    supply_order_id: str | None = None
    customer_id: str | None = None  # This and `priority` apply only to a new row of `demand`.
    priority: int | None = None


_ATTRIBUTE_NAMES = (*TAG_COLUMNS, "customer_id", "priority")


def append_changes(
    transaction: Transaction, occurred_at: datetime, changes: Iterable[SupplyChange]
) -> None:
    rows = [
        {
            "occurred_at": _format_sortable_instant(occurred_at),
            "table_name": change.table_name,
            "key": change.key,
            "amount": format_quantity(change.amount),
            "site": change.site,
            "day": change.day and change.day.isoformat(),
            **{name: getattr(change, name) for name in _ATTRIBUTE_NAMES},
        }
        for change in changes
    ]
    if rows:
        transaction.connection.execute(_log.insert(), rows)


def read_changes(
    transaction: Transaction, sites: Collection[SiteName]
) -> list[tuple[datetime, SupplyChange]]:
    """Return the (occurred_at, change) pairs of `sites`, in order of `occurred_at`."""
    select = _log.select().where(_match_sites(sites)).order_by(_log.c.row_id)
    entries = []
    for row in transaction.connection.execute(select):
        amount, day = Decimal(row.amount), row.day and date.fromisoformat(row.day)
        attributes = {name: getattr(row, name) for name in _ATTRIBUTE_NAMES}
        change = SupplyChange(row.table_name, row.key, amount, row.site, day, **attributes)
        entries.append((datetime.fromisoformat(row.occurred_at), change))
    return sorted(entries, key=lambda entry: entry[0])


def delete_changes(transaction: Transaction, sites: Collection[SiteName], until: datetime) -> None:
    is_included = _log.c.occurred_at <= _format_sortable_instant(until)
    transaction.connection.execute(_log.delete().where(_match_sites(sites), is_included))


def _match_sites(sites: Collection[SiteName]) -> sa.ColumnElement[bool]:
    return sa.func.coalesce(_log.c.site, "").in_([site or "" for site in sites])


def _format_sortable_instant(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat(timespec="microseconds")
