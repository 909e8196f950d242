"""Predicts which orders a change of supply or master data delays, and stores nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from canship.core.dates import Clock
from canship.core.promising.impact import PlanImpact, compare_risks
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.replanning import PlanChanges, replan_orders
from canship.core.promising.reservation import Reservation
from canship.core.promising.risk import assess_risks
from canship.core.settings.promising import PromisingSettings
from canship.core.store import ChangeSet, Revision, Store, Transaction
from canship.core.supply.handover import reconcile_promises
from canship.server.promises.ledger import is_large_change_set
from canship.server.promises.plan_tracking import PlanTracker
from canship.server.promises.planning_cache import CacheGuard, PlanningCache
from canship.server.promises.planning_update import PlanningUpdate, read_planning_update


class _PendingChanges(NamedTuple):
    changes: ChangeSet
    update: PlanningUpdate
    plan_changes: PlanChanges | None


class Simulation:
    """Reads the effect of real writes, in a transaction that its caller then rolls back.

    The write lock is held for those writes only. Both plans, with and without them, are made
    afterwards from a private cache, in the steps that `Ledger` takes after a commit.
    """

    def __init__(self, cache: PlanningCache, revision: Revision | None) -> None:
        """`cache` is private, and reflects the store up to `revision`. None means not at all."""
        self._guard = CacheGuard(cache)
        self._revision = revision
        self._pending: list[_PendingChanges] = []

    @classmethod
    def from_store(cls, store: Store, settings: PromisingSettings, clock: Clock) -> Self:
        """For a process that has no `Ledger`, which would store the plan that it repairs."""
        cache = PlanningCache(settings, clock, PlanningData())
        with store.begin_read() as transaction:
            changes = transaction.read_changes(None)
            update = read_planning_update(transaction, changes, cache.state.data, None)
        return cls(cache.create_rebuilt_cache(update, True), changes.revision)

    @contextmanager
    def observe_writes(self, transaction: Transaction) -> Iterator[None]:
        """Record the state of write transaction `transaction` before and after the block."""
        before = self._read_changes(transaction)
        yield
        self._pending = [before, self._read_changes(transaction)]

    def compute_impact(self) -> PlanImpact:
        old, new = map(self._build_plan, self._pending)
        old_risks, risks = (assess_risks(cache.state, cache.master_data) for cache in (old, new))
        return compare_risks(new.state, old_risks, risks)

    def _read_changes(self, transaction: Transaction) -> _PendingChanges:
        cache = self._guard.cache
        tracker = PlanTracker(cache.settings)
        plan_changes = tracker.find_changes(transaction, transaction.read_changes(None), cache)
        if plan_changes and tracker.needs_reconciliation:
            reconcile_promises(transaction, cache.now)
        changes = transaction.read_changes(self._revision)
        update = read_planning_update(transaction, changes, cache.state.data, None)
        return _PendingChanges(changes, update, plan_changes)

    def _build_plan(self, pending: _PendingChanges) -> PlanningCache:
        changes, update, plan_changes = pending
        if is_large_change_set(changes) or (plan_changes and plan_changes.is_global):
            cache = self._guard.cache.create_rebuilt_cache(update, changes.is_full_reload)
        else:
            cache = self._guard.copy_cache()
            cache.apply_update(update)
        if plan_changes:
            replan_orders(cache.state, cache.master_data, plan_changes)
        cache.state.refresh_supply()
        if cache.has_unplanned_expiries:
            holds = map(Reservation, cache.expired_holds.values())
            freed = {resource for hold in holds for resource in hold.resources}
            replan_orders(cache.state, cache.master_data, PlanChanges(freed))
        return cache
