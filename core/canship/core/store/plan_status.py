"""How far the stored plan has followed the store's changes."""

from datetime import datetime
from typing import NamedTuple

from canship.core.dates import format_instant
from canship.core.store import Revision, Transaction
from canship.core.store.promise_schema import plan_status

PLAN_TOPIC = plan_status.name
# The change log's topics for supply that an order has stopped using, or uses on other days.
REPLAN_TOPICS = {"sku": "replan_skus", "work_center": "replan_work_centers"}


class PlanStatus(NamedTuple):
    revision: Revision  # The plan reflects all supply, demand and master data up to this entry.
    planned_at: datetime
    settings: str  # The values of the settings on which the plan depends.


def read_plan_status(transaction: Transaction) -> PlanStatus | None:
    """Return None if nothing was ever planned."""
    if not (row := transaction.connection.execute(plan_status.select()).first()):
        return None
    revision = Revision(row.revision, row.nonce)
    return PlanStatus(revision, datetime.fromisoformat(row.planned_at), row.settings)


def save_plan_status(transaction: Transaction, planned_at: datetime, settings: str) -> PlanStatus:
    """Record that the plan reflects every change so far."""
    revision = transaction.record_change(PLAN_TOPIC)
    row = {"revision": revision.number, "nonce": revision.nonce, "settings": settings}
    transaction.connection.execute(plan_status.delete())
    transaction.connection.execute(
        plan_status.insert(), row | {"planned_at": format_instant(planned_at)}
    )
    return PlanStatus(revision, planned_at, settings)
