"""Decides whether the stored plan is out of date, and what has changed since it was made."""

from datetime import timedelta

from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.replanning import PlanChanges
from canship.core.promising.reservation import Resource
from canship.core.settings.promising import PromisingSettings
from canship.core.store import ChangeSet, Transaction
from canship.core.store.plan_status import (
    PLAN_TOPIC,
    REPLAN_TOPICS,
    PlanStatus,
    read_plan_status,
    save_plan_status,
)
from canship.core.store.planning_data import SITE_TABLES
from canship.core.store.snapshots import SNAPSHOT_TOPIC, read_snapshot_times
from canship.server.promises.planning_cache import PlanningCache

MASTER_TOPICS = (*SITE_TABLES, "items", "item_sites", "units", "bom", "routings")
_SKU_TOPICS = ("stock", "receipts", REPLAN_TOPICS["sku"])
_WORK_CENTER_TOPICS = ("load", REPLAN_TOPICS["work_center"])
_INPUT_TOPICS = (SNAPSHOT_TOPIC, *MASTER_TOPICS, *_SKU_TOPICS, *_WORK_CENTER_TOPICS)
# A plan from this little ahead is another gateway's, whose clock has passed midnight first.
_MAX_CLOCK_SKEW = timedelta(minutes=5)


class PlanTracker:
    """Writers of supply and master data do not plan. The first process to notice them does.

    Attributes:
        needs_reconciliation: Whether the latest changes found alter how `demand` is read.
    """

    def __init__(self, settings: PromisingSettings) -> None:
        late_policy = (settings.late_receipt_days, settings.late_receipt_delay_days)
        self._settings = repr((settings.horizon_days, *late_policy))
        self._is_current = False  # As far as the changes passed so far are concerned.
        self._has_planned = False
        self._checked_sites: SiteRegistry | None = None
        self.needs_reconciliation = False

    def find_changes(
        self, transaction: Transaction, changes: ChangeSet, cache: PlanningCache
    ) -> PlanChanges | None:
        """Return None if the plan is current. `changes` are those since the previous call."""
        has_input_changes = changes.has_changes(PLAN_TOPIC, *_INPUT_TOPICS)
        # The cache replaces its calendars when a day begins.
        if self._is_current and not has_input_changes and cache.state.sites is self._checked_sites:
            return None
        self._checked_sites = cache.state.sites
        found = self._find_unplanned_changes(transaction, cache)
        self._is_current = found is None
        self._has_planned |= self._is_current
        return found

    def save_status(self, transaction: Transaction, cache: PlanningCache) -> PlanStatus:
        self._has_planned = True
        return save_plan_status(transaction, cache.now, self._settings)

    def _find_unplanned_changes(
        self, transaction: Transaction, cache: PlanningCache
    ) -> PlanChanges | None:
        if not (status := read_plan_status(transaction)):
            self.needs_reconciliation = bool(read_snapshot_times(transaction))
            return PlanChanges(is_global=True) if self.needs_reconciliation else None
        changes = transaction.read_changes(status.revision)
        self.needs_reconciliation = changes.has_changes("items", "units", "sites")
        skus, work_centers = changes.get_keys(*_SKU_TOPICS), changes.get_keys(*_WORK_CENTER_TOPICS)
        if (
            skus is None
            or work_centers is None
            or changes.has_changes(*MASTER_TOPICS)
            or _has_day_changed(status, cache)
            # Only at startup, or gateways with different settings would replan without end.
            or (status.settings != self._settings and not self._has_planned)
        ):
            return PlanChanges(is_global=True)
        if not changes.has_changes(*_INPUT_TOPICS):
            return None
        resources: list[Resource] = [("sku", sku) for sku in skus]
        resources += [("work_center", name) for name in work_centers]
        return PlanChanges(resources, is_exhaustive=changes.has_changes(SNAPSHOT_TOPIC))


def _has_day_changed(status: PlanStatus, cache: PlanningCache) -> bool:
    if cache.now < status.planned_at <= cache.now + _MAX_CLOCK_SKEW:
        return False
    sites = cache.state.sites.calendars
    return any(site.get_local_day(status.planned_at) != site.today for site in sites)
