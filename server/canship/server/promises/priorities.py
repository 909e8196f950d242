"""Decisions that delay other orders: preemption, and a change of priority."""

from datetime import datetime
from typing import NamedTuple

from msgspec import structs

from canship.core.errors import FailedPreconditionError
from canship.core.promising.ctp.order_planner import OrderPlan
from canship.core.promising.impact import PlanImpact
from canship.core.promising.preemption import plan_preemption
from canship.core.promising.promise import Promise
from canship.core.promising.schedule_comparison import list_schedules
from canship.server.promises.orders import OrderInput, OrderResult, check_order
from canship.server.promises.trial import PlanTrial, compute_outcome_id

_PREVIEW_SEQUENCE = 2**62  # Above that of every promise, as a new hold's is.
_PREVIEW_ID = "(new)"  # Risks name the hold, and a random id would be that of no promise.


class Preemption(NamedTuple):
    preemption_id: str
    promise: Promise  # The hold.
    impact: PlanImpact


def preempt_supply(
    trial: PlanTrial,
    order: OrderInput,
    customer_id: str,
    priority: int,
    sequence: int = _PREVIEW_SEQUENCE,
    expires_at: datetime | None = None,
) -> Preemption | None:
    """Hold `order` in `trial` with the supply of lower priorities, if that improves it."""
    cache = trial.cache

    def plan_order() -> OrderPlan:
        return check_order(cache, order, customer_id).plan

    if not (plan := plan_preemption(cache.state, priority, plan_order)):
        return None
    terms = order.get_terms() | {"customer_id": customer_id, "priority": priority}
    hold = Promise.hold(
        cache.now, sequence, plan.lines, plan.planned_orders, expires_at=expires_at, **terms
    )
    if sequence == _PREVIEW_SEQUENCE:
        hold = structs.replace(hold, promise_id=_PREVIEW_ID)
    trial.put_promises(hold)
    impact = trial.compute_impact()
    # An evicted order's lot surplus may have supplied the hold itself, or an equal priority.
    if any(each.is_delayed and each.promise.priority >= priority for each in impact.orders):
        return None
    outcome = (customer_id, priority, list_schedules(plan.lines), impact.list_outcomes())
    return Preemption(compute_outcome_id(*outcome), trial.changed[hold.promise_id], impact)


def change_priority(trial: PlanTrial, promise_id: str, priority: int) -> OrderResult:
    """Change the priority of a live promise, and plan again the late orders that may gain."""
    cache, state = trial.cache, trial.cache.state
    if not (old := state.reservations.get(promise_id)):
        raise FailedPreconditionError(f"Promise {promise_id} has ended. Hold the order again.")
    promise = old.promise.change_priority(cache.now, priority)
    gaining_ids = {
        entry.promise_id
        for resource in old.resources
        for entry in state.index.waiting.get(resource, ())
        if not entry.day and old.rank < entry.rank < promise.rank
    }
    gaining = [state.reservations[each].promise for each in sorted(gaining_ids)]
    if promise.rank < old.rank and promise.plan and promise.plan.bottlenecks:
        promise = structs.replace(promise, needs_planning=True)
    trial.put_promises(promise, *(structs.replace(p, needs_planning=True) for p in gaining))
    result = OrderResult.from_promise(cache, trial.changed[promise_id])
    result.impact = trial.compute_impact()
    return result
