"""Previews of Hold with preemption and of Amend. They store nothing."""

from canship.core.errors import FailedPreconditionError, InvalidInputError
from canship.core.promising.promise import Promise
from canship.core.store.promises import find_promise
from canship.server.promises.commands import AmendCommand, require_promise, validate_priority_only
from canship.server.promises.ledger import Ledger
from canship.server.promises.orders import OrderInput, OrderResult, check_order
from canship.server.promises.priorities import Preemption, change_priority, preempt_supply


def preview_preemption(
    ledger: Ledger, order: OrderInput, customer_id: str, priority: int
) -> tuple[OrderResult, Preemption | None]:
    """Return the answer from free supply, and a better one if preemption allows it."""
    trial = ledger.begin_trial()
    result = check_order(trial.cache, order, customer_id)
    return result, preempt_supply(trial, order, customer_id, priority)


def preview_amendment(ledger: Ledger, order: OrderInput, promise_id: str) -> OrderResult:
    """Plan `order` in place of the promise's lines. Amend may still refuse a worse schedule."""
    stored = _read_promise(ledger, promise_id)
    with ledger.begin_exclusive_read() as cache:
        reservation = cache.state.reservations.get(promise_id)
        promise = reservation.promise if reservation else stored
        promise.expire_if_due(cache.now).validate_amendable()
        if not reservation:
            raise FailedPreconditionError(f"Promise {promise_id} has ended. Hold the order again.")
        return check_order(cache, order.inherit_terms(promise), promise.customer_id, promise)


def preview_priority_change(ledger: Ledger, command: AmendCommand) -> OrderResult:
    if command.priority is None or command.order.lines:
        raise InvalidInputError(
            "`dry_run` previews only a change of priority. Set priority, and omit lines.", "dry_run"
        )
    validate_priority_only(command)
    trial = ledger.begin_trial()
    promise = _read_promise(ledger, command.promise_id)
    promise.expire_if_due(trial.cache.now).validate_priority_change()
    return change_priority(trial, command.promise_id, command.priority)


def _read_promise(ledger: Ledger, promise_id: str) -> Promise:
    with ledger.store.begin_read() as transaction:
        return require_promise(find_promise(transaction, promise_id), promise_id)
