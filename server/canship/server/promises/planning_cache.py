"""The planning state at the current time, and the invalidation of what it has computed."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from threading import RLock

from msgspec import Struct

from canship.core.dates import Clock
from canship.core.promising.atp.firm_supply import LateReceiptPolicy
from canship.core.promising.calendar import SiteRegistry
from canship.core.promising.ctp.eligibility import get_customer
from canship.core.promising.ctp.line_planner import LinePlanner
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.planning_data import PlanningData
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import Promise
from canship.core.promising.reservation import Resource
from canship.core.settings.promising import PromisingSettings
from canship.server.promises.planning_update import PlanningUpdate

_SUPPLY_TABLES = {"stock", "receipts", "load", "ended_shipments"}


class SupplyAge(Struct, frozen=True, gc=False):
    as_of: datetime
    age_seconds: int  # Zero if `as_of` is in the future.
    is_stale: bool  # Older than the setting `max_supply_age_hours`.


class PlanningCache:
    """Not thread-safe: obtain it from `Ledger.begin_read()`."""

    def __init__(self, settings: PromisingSettings, clock: Clock, data: PlanningData) -> None:
        self.settings = settings
        self.now = clock()
        policy = LateReceiptPolicy(settings.late_receipt_days, settings.late_receipt_delay_days)
        self.state = PlanningState(data, self.now, policy)
        self.master_data = self._build_master_data()
        self.expired_holds: dict[str, Promise] = {}  # Expired here, and still held in the store.
        self._clock = clock
        self._historical_skus: set[str] = set()
        self._expiry_heap: list[tuple[datetime, str]] = []
        self._minute, self._next_minute = _get_minute_bounds(self.now)

    @property
    def has_unplanned_expiries(self) -> bool:
        """Whether an expired hold frees supply that an order waits for, or leaves ERP demand."""
        holds = self.expired_holds.values()
        return bool(holds and self.state.index.waiting) or any(p.is_handed_over for p in holds)

    def advance_time(self) -> None:
        """Read the clock, expire holds, and rebuild the calendars after a cut-off or midnight."""
        now = self.now = self._clock()
        heap, state = self._expiry_heap, self.state
        while heap and heap[0][0] <= now:
            expires_at, promise_id = heapq.heappop(heap)
            if (promise := state.get_promise(promise_id)) and promise.expires_at == expires_at:
                self.put_promise(promise)
        if not self._minute <= now < self._next_minute:
            self._minute, self._next_minute = _get_minute_bounds(now)
            if SiteRegistry(state.data, now).get_clock_state() != state.sites.get_clock_state():
                state.invalidate_all(now)
                self.master_data = self._build_master_data()
            state.sites.set_time(now)

    def put_promise(self, promise: Promise) -> None:
        promise_id = promise.promise_id
        self.expired_holds.pop(promise_id, None)
        if promise.is_past_expiry(self.now):
            self.expired_holds[promise_id] = promise
            self.state.remove_promise(promise_id)
            return
        if promise.state == "held" and promise.expires_at:
            heapq.heappush(self._expiry_heap, (promise.expires_at, promise_id))
        self.state.put_promise(promise)

    @contextmanager
    def exclude_promise(self, promise: Promise) -> Iterator[None]:
        """Make the supply that `promise` reserves available within the block."""
        self.state.remove_promise(promise.promise_id)
        try:
            yield
        finally:
            self.state.put_promise(promise)

    def apply_update(self, update: PlanningUpdate) -> None:
        """Apply an `update` that changes no site, and of supply only some keys."""
        state, tables = self.state, update.tables
        update.apply_to_data(state.data)
        if not update.historical_skus <= self._historical_skus:  # Copies share the set.
            self._historical_skus = self._historical_skus | update.historical_skus
        if tables.keys() - _SUPPLY_TABLES:
            state.invalidate_risks()
            if tables.keys() - _SUPPLY_TABLES - {"customers"}:
                self.master_data = self._build_master_data()
        if "ended_shipments" in tables:
            state.invalidate_shipped_quantities(tables["ended_shipments"][0])
        changed: list[Resource] = [
            ("work_center", key) if name == "load" else ("sku", key)
            for name in tables.keys() & {"stock", "receipts", "load"}
            for key in tables[name][0] or ()
        ]
        state.mark_supply_changed(changed)
        for promise_id in set(update.promise_ids or ()) - {p.promise_id for p in update.promises}:
            state.remove_promise(promise_id)
        for promise in update.promises:
            self.put_promise(promise)

    def create_rebuilt_cache(self, update: PlanningUpdate, is_full_reload: bool) -> "PlanningCache":
        """Return a new cache with any `update` applied. This one stays readable meanwhile."""
        data = _copy_data(self.state.data)
        update.apply_to_data(data)
        cache = PlanningCache(self.settings, self._clock, data)
        cache._historical_skus = update.historical_skus
        if not is_full_reload:
            cache._historical_skus |= self._historical_skus
        promises: dict[str, Promise] = {}
        if update.promise_ids is not None:
            # In this order, since a reader may meanwhile move a hold from one to the other.
            promises = {id_: each.promise for id_, each in dict(self.state.reservations).items()}
            promises |= self.expired_holds
            for promise_id in update.promise_ids:
                promises.pop(promise_id, None)
        for promise in (*promises.values(), *update.promises):
            cache.put_promise(promise)
        return cache

    def create_planner(
        self,
        customer_id: str,
        region: str = "",
        split_sites: bool = False,
        is_new_order: bool = True,
    ) -> LinePlanner:
        customer = get_customer(self.state.data, customer_id, region)
        return LinePlanner(self.state, self.master_data, customer, split_sites, is_new_order)

    def has_sku(self, sku: str) -> bool:
        return (
            self.master_data.has_sku(sku)
            or sku in self._historical_skus
            or ("sku", sku) in self.state.index.users
        )

    def get_supply_age(self, sites: Iterable[str] = ()) -> SupplyAge | None:
        """Return the age of the oldest snapshot of `sites` (default: all), or None if unknown."""
        if not (times := self.state.data.snapshot_times):
            return None
        as_of = oldest = min(times.values())
        if len(times) > 1 and oldest != max(times.values()):
            as_of = min((times.get(site, oldest) for site in set(sites)), default=oldest)
        age = (self.now - as_of).total_seconds()
        return SupplyAge(as_of, max(0, int(age)), age > self.settings.max_supply_age_hours * 3600)

    def _build_master_data(self) -> MasterData:
        days = (self.settings.horizon_days, self.settings.schedule_buffer_days)
        return MasterData(self.state.data, self.state.sites, *days)


class CacheGuard:
    """A context that locks the cache and advances its time. `Ledger` documents the rules."""

    def __init__(self, cache: PlanningCache) -> None:
        self.cache = cache
        self.lock = RLock()

    def copy_cache(self) -> PlanningCache:
        """Return a private copy with a stopped clock. Its supply is indexed outside the lock."""
        with self as cache:
            data, now = _copy_data(cache.state.data), cache.now
            expired_holds, historical_skus = dict(cache.expired_holds), cache._historical_skus
            promises = PlanningCache(cache.settings, lambda: now, PlanningData()).state
            promises.copy_promises(cache.state)
        copy = PlanningCache(cache.settings, lambda: now, data)
        copy.state.copy_promises(promises)
        copy.expired_holds, copy._historical_skus = expired_holds, historical_skus
        return copy

    def __enter__(self) -> PlanningCache:
        self.lock.acquire()
        try:
            self.cache.advance_time()
        except BaseException:
            self.lock.release()
            raise
        return self.cache

    def __exit__(self, *_: object) -> None:
        self.lock.release()


def _copy_data(data: PlanningData) -> PlanningData:
    return PlanningData(**{name: dict(table) for name, table in vars(data).items()})


def _get_minute_bounds(now: datetime) -> tuple[datetime, datetime]:
    start = now.replace(second=0, microsecond=0)
    return start, start + timedelta(minutes=1)
