"""The promises that one write transaction changes."""

from canship.core.errors import FailedPreconditionError
from canship.core.promising.promise import OPEN_STATES, Promise
from canship.core.promising.replanning import PlanChanges, replan_orders
from canship.core.promising.reservation import Reservation, Resource
from canship.core.store import Revision, Transaction, promises
from canship.core.store.acceptance import record_accepted_lines
from canship.core.store.erased_customers import ErasedCustomers
from canship.core.supply.handover import SEQUENCES_PER_REVISION, DemandScope, reconcile_promises
from canship.server.promises.planning_cache import CacheGuard
from canship.server.promises.trial import PlanTrial

MAX_BATCH = SEQUENCES_PER_REVISION  # Commands per unit of work. Each takes at most one number.


class PromiseUnitOfWork:
    """Obtain it from `Ledger.begin_write()`. Changes reach the cache at once, the store last.

    A command runs inside `with unit.begin_read() as cache`, which keeps `cache.now` constant.
    """

    erased_customers = ErasedCustomers()

    def __init__(self, guard: CacheGuard, transaction: Transaction, revision: Revision) -> None:
        self.transaction = transaction
        self.accepted_lines: list[tuple[str, str]] = []  # Recommendation id and SKU.
        self.has_changes = False
        self.may_change_risks = False  # A new hold does not: it uses only free supply.
        with guard as cache:
            self._guard, self._cache, self.started_at = guard, cache, cache.now
        self._unsaved: dict[str, Promise] = {}
        self._originals: dict[str, Promise | None] = {}  # None for a new promise.
        self._expired: dict[str, Promise] = {}
        self._unsaved_expiries: list[str] = []
        self._freed: set[Resource] = set()
        self._scope = DemandScope()
        self._revision = revision
        self._sequence = revision.number * MAX_BATCH

    def begin_read(self) -> CacheGuard:
        """Return the context of `Ledger.begin_read()`."""
        return self._guard

    def allocate_sequence(self) -> int:
        self._sequence += 1
        return self._sequence

    def find_promise(self, promise_id: str) -> Promise | None:
        """Return the promise in any state, with this unit's changes."""
        with self._guard.lock:
            if expired := self._cache.expired_holds.get(promise_id):
                return expired.expire()
            promise = self._cache.state.get_promise(promise_id) or self._unsaved.get(promise_id)
        if promise:
            return None if promise.origin == "backlog" else promise
        return promises.find_promise(self.transaction, promise_id)

    def find_reference_owner(self, reference: str, other_than: str) -> tuple[str, str] | None:
        """Return (promise id, customer id) of a promise that has `reference` for another customer.

        `other_than` is the id of the customer to ignore. A released or expired promise owns none.
        """
        stored = promises.read_reference_owners(self.transaction, reference, other_than)
        owners = [row for row in stored if row[0] not in self._unsaved] + [
            (promise.promise_id, promise.customer_id, promise.state)
            for promise in self._unsaved.values()
            if promise.reference == reference and promise.customer_id not in ("", other_than)
        ]
        return next((row[:2] for row in owners if row[2] in (*OPEN_STATES, "closed")), None)

    def validate_customer(self, customer_id: str) -> None:
        """Call it before planning: even a reply that holds nothing is stored, and may name it."""
        if self.erased_customers.find_pseudonym(customer_id):
            raise FailedPreconditionError(
                f"Customer {customer_id!r} is erased. To take new orders under this id, "
                "run `canship erase-customer ID --readmit`."
            )

    def add_promise(self, promise: Promise) -> None:
        """Add a hold. It uses only free supply, so no other order's plan changes."""
        with self._guard.lock:
            self._put_promise(promise)
        self._unsaved[promise.promise_id] = promise

    def replace_promises(self, *changed: Promise) -> list[Promise]:
        """Replace live promises, and return them as reconciliation and planning leave them."""
        with self._guard.lock:
            state, self.may_change_risks = self._cache.state, True
            for promise in changed:
                old = state.reservations[promise.promise_id]
                self._freed.update(old.resources)
                if old.promise.reference != promise.reference and self.has_erp_order(old.promise):
                    self._scope.add_promise(old.promise)
                    self._scope.add_promise(promise)
                self._put_promise(promise)
                self._unsaved[promise.promise_id] = promise
                if promise.state in OPEN_STATES:
                    self._freed.update(state.reservations[promise.promise_id].resources)
                    is_reported = promise.is_awaiting_erp and self.has_erp_order(promise)
                else:
                    is_reported = promise.is_handed_over
                if is_reported:
                    self._scope.add_promise(promise)
            self.update_plan()
            return [state.get_promise(promise.promise_id) or promise for promise in changed]

    def begin_trial(self) -> PlanTrial:
        """Call it outside `begin_read()`, so that readers do not wait for the trial."""
        with self._guard:
            self.update_plan()
        return PlanTrial(self._guard.copy_cache())

    def adopt_trial(self, trial: PlanTrial) -> None:
        """Book the plan of `trial` as it is. No other change may have followed `begin_trial`."""
        with self._guard.lock:
            self.may_change_risks = True
            for promise in trial.changed.values():
                if promise.promise_id in trial.added_ids:
                    self.add_promise(promise)
                else:
                    self._put_promise(promise)
                    self._unsaved[promise.promise_id] = promise
            self._cache.state.refresh_supply()

    def has_erp_order(self, promise: Promise) -> bool:
        """Whether the ERP reports demand under the promise's number that no promise has."""
        tags = filter(None, (promise.reference, promise.promise_id))
        orders = (each for tag in tags for each in self._cache.state.find_promises_by_tag(tag))
        return any(order.origin != "canship" for order in orders)

    def update_plan(self) -> None:
        """Give waiting orders the supply that expiries and this unit's commands have freed."""
        with self._guard.lock:
            cache, state = self._cache, self._cache.state
            if len(cache.expired_holds) != len(self._expired):
                self._collect_expiries()
            if self._scope:
                self._save_promises()
                scope, self._scope = self._scope, DemandScope()
                for promise in reconcile_promises(self.transaction, cache.now, scope):
                    if previous := state.reservations.get(promise.promise_id):
                        self._freed.update(previous.resources)
                    self._put_promise(promise)
                self._revision = self.transaction.read_changes(None).revision
            if self._freed or state.unplanned_ids:
                changes, self._freed = PlanChanges(self._freed), set()
                self.may_change_risks = True
                for promise in replan_orders(state, cache.master_data, changes):
                    self._unsaved[promise.promise_id], self.has_changes = promise, True

    def flush_promises(self) -> Revision:
        """Write the changes, and return the revision that the cache then has."""
        with self._guard:
            self.update_plan()
        record_accepted_lines(self.transaction, self.accepted_lines)
        self._save_promises()
        return self._revision

    def evict_expired_holds(self) -> None:
        """After the commit, drop from the cache the expiries that it stored."""
        with self._guard.lock:
            for promise_id in self._expired:
                self._cache.expired_holds.pop(promise_id, None)

    def roll_back_cache(self) -> None:
        """Undo the commands. Other orders' plans are restored by the reload that follows."""
        with self._guard.lock:
            for promise_id, original in self._originals.items():
                self._cache.state.remove_promise(promise_id)
                if original:
                    self._cache.put_promise(original)

    def _collect_expiries(self) -> None:
        """Expiries are stored with the writes that reuse their supply.

        So a process with a slower clock cannot confirm an expired hold.
        """
        cache, self.may_change_risks = self._cache, True
        for promise_id in cache.expired_holds.keys() - self._expired.keys():
            promise = self._expired[promise_id] = cache.expired_holds[promise_id]
            self._unsaved_expiries.append(promise_id)
            if cache.state.index.waiting:
                self._freed.update(Reservation(promise).resources)
            if promise.is_handed_over:
                self._unsaved[promise_id] = promise.expire()
                self._add_ended_shipments(promise.expire())
                self._scope.add_promise(promise)

    def _put_promise(self, promise: Promise) -> None:
        self.has_changes = True
        self._originals.setdefault(
            promise.promise_id, self._cache.state.get_promise(promise.promise_id)
        )
        self._cache.put_promise(promise)
        self._add_ended_shipments(promise)

    def _add_ended_shipments(self, promise: Promise) -> None:
        state = self._cache.state
        for sku, shipment in promises.get_ended_shipments(promise):
            state.data.ended_shipments[sku] = (*state.data.ended_shipments.get(sku, ()), shipment)
            state.invalidate_shipped_quantities([sku])
            self.has_changes = True

    def _save_promises(self) -> None:
        written = list(self._unsaved.values())
        revision = promises.save_promises(self.transaction, written, self._unsaved_expiries)
        self._revision, self._unsaved, self._unsaved_expiries = revision or self._revision, {}, []
