"""Shares one planning cache between threads, and synchronizes it with the store."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import chain
from threading import RLock

from canship.core.dates import Clock
from canship.core.errors import UnavailableError
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.replanning import PlanChanges, replan_orders
from canship.core.promising.reservation import Reservation
from canship.core.promising.risk import assess_risks
from canship.core.settings.promising import PromisingSettings
from canship.core.store import ChangeSet, Revision, Store, Transaction, erased_customers
from canship.core.store.planning_data import HistoricalSkuReader
from canship.core.store.promises import save_promises
from canship.core.store.snapshots import SNAPSHOT_TOPIC
from canship.core.supply.handover import reconcile_promises
from canship.server.promises.plan_tracking import MASTER_TOPICS, PlanTracker
from canship.server.promises.planning_cache import CacheGuard, PlanningCache
from canship.server.promises.planning_update import read_planning_update
from canship.server.promises.risk_events import RiskEventTracker
from canship.server.promises.trial import PlanTrial
from canship.server.promises.unit_of_work import PromiseUnitOfWork


class Ledger:
    """The thread-safe entry point to promises and supply, and the owner of the locking rules.

    Callers use two contexts, and never take a lock or invalidate a cached value themselves:

    - `read()` yields the planning cache. The event loop waits for it, so keep the block short and
      do not await in it.
    - `write()` yields a unit of work, which commits when the block ends and is rolled back, in the
      store and in the cache, if the block raises. Reads may be nested in it.

    Readers only ever see supply together with the plan for it. A small change, such as a goods
    movement, is applied and planned in place. For a snapshot, master data or a new day, a private
    copy of the cache is built and planned, and then published.

    Locks are acquired in this order. The last two are reentrant.

    1. The store's write lock serializes units of work, and planning, across processes.
    2. The update lock freezes the cache's content, except that holds expire. A refresh and a unit
       of work hold it throughout, so do not start one inside `read()`.
    3. The cache lock protects each access to the published cache. It is not held while a refresh
       reads the store or a transaction commits, so `read()` waits for neither.
    """

    def __init__(
        self, store: Store, settings: PromisingSettings, clock: Clock, is_preview: bool = False
    ) -> None:
        """If `is_preview`, a refresh stores nothing that it plans, and only the first has effect.

        That is for a command with a pinned clock, whose reads must not expire real holds.
        """
        self._is_preview = is_preview
        self._has_unstored_plan = False
        self.store = store
        self._guard = CacheGuard(PlanningCache(settings, clock, PlanningData()))
        self._latest = self._guard  # Or a private copy, which is at `_revision`.
        self._revision: Revision | None = None
        self._update_lock = RLock()
        self._sku_reader = HistoricalSkuReader()
        self._tracker = PlanTracker(settings)
        self._risk_events = RiskEventTracker(self._guard)
        self._erased_customers = erased_customers.ErasedCustomers()
        try:
            self.refresh_from_store()
        except UnavailableError:  # Such as a read-only standby, which can still answer Check.
            self._preview_plan()

    def begin_read(self) -> AbstractContextManager[PlanningCache, None]:
        """Return a context that yields the cache, advanced to the current time."""
        return self._guard

    @contextmanager
    def begin_write(self) -> Iterator[PromiseUnitOfWork]:
        """Yield a unit of work that sees every commit, while no other process can commit."""
        with self._update_lock:
            pass  # Wait for a long reload here, not while holding the store's write lock.
        unit, is_locked, is_planned = None, False, False
        try:
            with self.store.begin_write() as transaction:
                is_locked, self._has_unstored_plan = self._update_lock.acquire(), False
                changes = transaction.read_changes(self._revision)
                plan_changes = self._find_plan_changes(transaction, changes)
                is_planned = plan_changes is not None
                revision = self._synchronize_cache(transaction, changes, plan_changes)
                unit = PromiseUnitOfWork(self._guard, transaction, revision)
                unit.erased_customers = self._erased_customers
                unit.update_plan()
                yield unit
                # The cache must end at the revision of its own write: at an earlier one, it could
                # not detect that a failover has lost that write.
                revision = unit.flush_promises()
                if is_planned or unit.may_change_risks or self._risk_events.is_stale:
                    revision = self._risk_events.record_events(transaction) or revision
            self._revision = revision
            unit.evict_expired_holds()
        except BaseException:
            if is_planned or (unit and unit.has_changes):
                self._revision = None
            if unit:
                unit.roll_back_cache()
                self._risk_events.reset_state()
            raise
        finally:
            if is_locked:
                self._update_lock.release()

    def refresh_from_store(self) -> None:
        """Apply the commits of all processes, and update the plan if none of them has.

        Meanwhile, reads see the previous state.
        """
        if self._is_preview and self._has_unstored_plan:
            return
        with self._update_lock, self.store.begin_read() as transaction:
            changes = transaction.read_changes(self._revision)
            if is_large_change_set(
                changes
            ):  # Not under the write lock, which planning may need next.
                self._rebuild_cache(transaction, changes)
            if not self._find_plan_changes(transaction, changes):
                pending = ChangeSet(changes.revision) if is_large_change_set(changes) else changes
                self._synchronize_cache(transaction, pending, None)
                with self._guard as cache:
                    if not cache.has_unplanned_expiries:
                        return
        if self._is_preview and not self._tracker.needs_reconciliation:
            self._preview_plan()
        else:
            with self.begin_write():
                pass

    def store_pending_events(self) -> None:
        """Store the events that no write of promises causes: of the clock, and of master data."""
        if self._is_preview:
            return
        with self._update_lock:
            with self._guard as cache:
                is_pending = bool(cache.expired_holds)
            if self._risk_events.is_stale and not is_pending:
                with self.store.begin_read() as transaction:
                    is_pending = self._risk_events.has_unrecorded_changes(transaction)
        if is_pending:
            with self.begin_write():
                pass

    def copy_cache(self) -> tuple[PlanningCache, Revision | None]:
        """Return a private copy of the current cache, and its revision if its plan is stored."""
        self.refresh_from_store()
        with self._update_lock:
            return self._latest.copy_cache(), self._revision

    @contextmanager
    def begin_exclusive_read(self) -> Iterator[PlanningCache]:
        """Yield the current cache for a change that the block undoes. No copy is made meanwhile."""
        self.refresh_from_store()
        with self._update_lock, self._guard as cache:
            yield cache

    def begin_trial(self) -> PlanTrial:
        return PlanTrial(self.copy_cache()[0])

    def count_promises_at_risk(self) -> int:
        with self._guard as cache:
            return len(assess_risks(cache.state, cache.master_data))

    def get_supply_age_seconds(self) -> float | None:
        """Return the age of the oldest snapshot, or None if supply is unknown."""
        with self._guard as cache:
            supply_age = cache.get_supply_age()
            return (cache.now - supply_age.as_of).total_seconds() if supply_age else None

    def _preview_plan(self) -> None:
        """Plan in memory only. The next write or refresh starts again from the stored plan."""
        with self._update_lock, self.store.begin_read() as transaction:
            changes = transaction.read_changes(self._revision)
            plan_changes = self._find_plan_changes(transaction, changes) or PlanChanges()
            self._rebuild_cache(transaction, changes)
            with self._latest as cache:
                expired = (Reservation(hold).resources for hold in cache.expired_holds.values())
                resources = {*plan_changes.resources, *chain.from_iterable(expired)}
                replan_orders(
                    cache.state, cache.master_data, replace(plan_changes, resources=resources)
                )
            self._publish_cache()
            self._revision, self._has_unstored_plan = None, True

    def _find_plan_changes(
        self, transaction: Transaction, changes: ChangeSet
    ) -> PlanChanges | None:
        self._risk_events.observe_changes(changes)
        if changes.has_changes(erased_customers.TOPIC):
            self._erased_customers = erased_customers.read_erased_customers(transaction)
        with self._latest as cache:
            pass  # Only its time is advanced, since the tracker reads the store.
        return self._tracker.find_changes(transaction, changes, cache)

    def _synchronize_cache(
        self, transaction: Transaction, changes: ChangeSet, plan_changes: PlanChanges | None
    ) -> Revision:
        """Apply `changes`, plan `plan_changes` if there are any, and publish the result."""
        is_published = self._latest is self._guard
        if not (plan_changes or changes.is_full_reload or changes.keys_by_topic) and is_published:
            return changes.revision
        if plan_changes and self._tracker.needs_reconciliation:
            reconcile_promises(transaction, self._latest.cache.now)
            changes = transaction.read_changes(self._revision)
        if is_large_change_set(changes) or (
            is_published and plan_changes and plan_changes.is_global
        ):
            self._rebuild_cache(transaction, changes)
            changes = ChangeSet(changes.revision)
        data = self._latest.cache.state.data
        update = read_planning_update(transaction, changes, data, self._sku_reader)
        with self._latest as cache:
            cache.apply_update(update)
            if plan_changes:
                planned = replan_orders(cache.state, cache.master_data, plan_changes)
            cache.state.refresh_supply()
        self._revision = changes.revision
        if plan_changes:
            save_promises(transaction, planned)
            self._revision = self._tracker.save_status(transaction, cache).revision
        self._publish_cache()
        return self._revision

    def _publish_cache(self) -> None:
        if self._latest is not self._guard:
            cache = self._latest.cache
            assess_risks(cache.state, cache.master_data)  # Now, while no reader waits for it.
            with self._guard.lock:
                self._guard.cache, self._latest = cache, self._guard

    def _rebuild_cache(self, transaction: Transaction, changes: ChangeSet) -> None:
        cache = self._latest.cache
        update = read_planning_update(transaction, changes, cache.state.data, self._sku_reader)
        self._latest = CacheGuard(cache.create_rebuilt_cache(update, changes.is_full_reload))
        self._revision = changes.revision


def is_large_change_set(changes: ChangeSet) -> bool:
    """Whether applying `changes` in place would keep readers waiting."""
    return (
        changes.has_changes(SNAPSHOT_TOPIC, *MASTER_TOPICS)
        or changes.get_keys("stock", "receipts", "load", "promises") is None
    )
