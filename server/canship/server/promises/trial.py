"""Changes a private copy of the plan. A preview discards the copy, and a command adopts it."""

import hashlib
import json
from collections.abc import Collection

from canship.core.promising.impact import PlanImpact, compare_risks
from canship.core.promising.promise import Promise, Risk
from canship.core.promising.replanning import PlanChanges, replan_orders
from canship.core.promising.reservation import Resource
from canship.core.promising.risk import assess_risks
from canship.core.quantity import format_quantity
from canship.server.promises.planning_cache import PlanningCache


class PlanTrial:
    """It takes no lock. `PromiseUnitOfWork.adopt_trial` books it.

    Attributes:
        old_risks: By promise id, before any change.
        added_ids: The new holds.
        changed: By promise id, each promise whose terms or plan differ from the original.
    """

    def __init__(self, cache: PlanningCache) -> None:
        """`cache` is a result of `CacheGuard.copy_cache`."""
        self.cache = cache
        self.old_risks = dict(self.assess_risks())
        self.added_ids: set[str] = set()
        self.changed: dict[str, Promise] = {}

    def put_promises(self, *promises: Promise) -> None:
        """Add or replace live `promises`, and repair the plan."""
        state, resources = self.cache.state, set[Resource]()
        for promise in promises:
            if old := state.reservations.get(promise.promise_id):
                resources.update(old.resources)
            else:
                self.added_ids.add(promise.promise_id)
            state.put_promise(promise)
            resources.update(state.reservations[promise.promise_id].resources)
        replanned = replan_orders(state, self.cache.master_data, PlanChanges(resources))
        self.changed |= {promise.promise_id: promise for promise in (*promises, *replanned)}

    def assess_risks(self) -> dict[str, list[Risk]]:
        return assess_risks(self.cache.state, self.cache.master_data)

    def compute_impact(self, excluded_ids: Collection[str] = ()) -> PlanImpact:
        impact = compare_risks(self.cache.state, self.old_risks, self.assess_risks())
        orders = [each for each in impact.orders if each.promise.promise_id not in excluded_ids]
        return impact._replace(orders=orders)


def compute_outcome_id(*outcome: object) -> str:
    """Return the id with which a command verifies that it books what its preview showed."""
    text = json.dumps(outcome, default=format_quantity)  # So that 2 and 2.0 are equal.
    return hashlib.sha256(text.encode()).hexdigest()[:16]
