"""Handlers of Repromise: propose new dates for the promises at risk, and apply a proposal."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.promising.impact import PlanImpact
from canship.core.promising.promise import Promise, Risk
from canship.core.promising.repromising import propose_dates
from canship.core.promising.reservation import Reservation
from canship.core.promising.schedule_comparison import format_schedules, list_schedules
from canship.server.promises.commands import validate_supply_age
from canship.server.promises.ledger import Ledger
from canship.server.promises.orders import OrderResult
from canship.server.promises.planning_cache import PlanningCache
from canship.server.promises.trial import PlanTrial, compute_outcome_id
from canship.server.promises.unit_of_work import PromiseUnitOfWork

MAX_PROMISES = 200
_MAX_PLANNED_ORDERS = 2_000  # Keeps a reply below the 4 MB that gRPC clients accept.


class RepromiseCommand(Protocol):
    proposal_id: str  # If set, only that proposal is applied.

    @property
    def promise_ids(self) -> Sequence[str]: ...


class Proposal(NamedTuple):
    old: Promise
    new: Reservation  # With the plan that is booked. Its promise is `old` if nothing changes.
    old_risks: Sequence[Risk]
    risks: Sequence[Risk]

    @property
    def days_moved(self) -> int:
        """The most calendar days by which the last ship day of one SKU is postponed."""
        old = {days.sku: days.last_day for days in self.old.get_promised_days()}
        new = self.new.promise.get_promised_days()
        return max([0, *(days.last_day - old.get(days.sku, days.last_day) for days in new)])


class RepromiseResult(NamedTuple):
    proposal_id: str
    proposals: list[Proposal]
    impact: PlanImpact  # On the other orders.
    remaining_count: int
    is_applied: bool = False


def propose_changes(ledger: Ledger, command: RepromiseCommand) -> RepromiseResult:
    return _repromise_orders(ledger.begin_trial(), command)


def apply_proposal(unit: PromiseUnitOfWork, command: RepromiseCommand) -> RepromiseResult:
    result = _repromise_orders(trial := unit.begin_trial(), command)
    if command.proposal_id not in ("", result.proposal_id):
        raise FailedPreconditionError(
            "Supply or promises have changed since proposal_id was issued. Request a new proposal."
        )
    for old, new, _, _ in result.proposals:
        if new.promise.lines is not old.lines:
            age = OrderResult.from_promise(trial.cache, new.promise).supply_age
            validate_supply_age(trial.cache, age)
    unit.adopt_trial(trial)
    return result._replace(is_applied=True)


def _repromise_orders(trial: PlanTrial, command: RepromiseCommand) -> RepromiseResult:
    if len(command.promise_ids) > MAX_PROMISES:
        raise InvalidInputError(f"promise_ids has more than {MAX_PROMISES}. Send several requests.")
    reservations = trial.cache.state.reservations
    promise_ids = trial.old_risks.keys() | {
        promise_id  # A backorder that has supply again is no risk, but has no date.
        for promise_id, reservation in reservations.items()
        for line in reservation.promise.demand or ()
        if line.is_backorder
    }
    if command.promise_ids:
        promise_ids &= set(command.promise_ids)
    changes = _select_changes(trial.cache, [reservations[id_] for id_ in promise_ids])
    trial.put_promises(*(new for old, new in changes if new is not old))
    risks, proposals = trial.assess_risks(), []
    for old, _ in changes:
        id_ = old.promise_id
        old_risks = trial.old_risks.get(id_, ())
        proposals.append(Proposal(old, reservations[id_], old_risks, risks.get(id_, ())))
    impact = trial.compute_impact({old.promise_id for old, _ in changes})
    outcomes = [_list_outcome(proposal.new.promise) for proposal in proposals]
    proposal_id = compute_outcome_id(outcomes, impact.list_outcomes())
    return RepromiseResult(proposal_id, proposals, impact, len(promise_ids) - len(changes))


def _select_changes(
    cache: PlanningCache, candidates: list[Reservation]
) -> list[tuple[Promise, Promise]]:
    """Return promises before and after, which may be the same, by rank and within the limits."""
    changed, unchanged, order_count = [], [], 0
    for old in (each.promise for each in sorted(candidates, key=lambda each: each.rank)):
        lines, demand = propose_dates(cache.master_data, old)
        if list_schedules(lines) == list_schedules(old.lines):
            unchanged.append((old, old))
            continue
        changed.append((old, old.repromise(cache.now, lines, demand, format_schedules(old.lines))))
        order_count += len(old.current_orders)
        if len(changed) == MAX_PROMISES or order_count >= _MAX_PLANNED_ORDERS:
            break
    # Backorders stay at risk, and must not keep lower ranks out of every run.
    for old, _ in unchanged[: MAX_PROMISES - len(changed)]:
        if order_count < _MAX_PLANNED_ORDERS:
            changed.append((old, old))
            order_count += len(old.current_orders)
    return sorted(changed, key=lambda pair: pair[0].rank)


def _list_outcome(promise: Promise) -> tuple[object, ...]:
    orders = [
        (order.kind, order.site, order.sku, order.quantity, order.start_day, order.ready_day)
        for order in promise.current_orders
    ]
    return promise.promise_id, list_schedules(promise.lines), orders
