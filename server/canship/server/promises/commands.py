"""Handlers of Hold, Amend, Confirm and Release. Each validates before it changes anything."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Protocol

from msgspec import Struct, structs

from canship.core.dates import format_instant, parse_day
from canship.core.errors import FailedPreconditionError, InvalidInputError, NotFoundError
from canship.core.promising.promise import Promise, PromiseLine
from canship.core.promising.risk import find_risks
from canship.core.promising.schedule_comparison import (
    describe_amendment_regression,
    find_first_shortfall,
    format_schedules,
)
from canship.core.quantity import parse_quantity
from canship.core.settings.promising import MAX_HOLD_SECONDS
from canship.core.tables import CLOSED_PROMISES
from canship.server.promises.order_parsing import MAX_ID_LENGTH, validate_length
from canship.server.promises.orders import OrderInput, OrderResult, check_order
from canship.server.promises.planning_cache import PlanningCache, SupplyAge
from canship.server.promises.priorities import change_priority, preempt_supply
from canship.server.promises.unit_of_work import PromiseUnitOfWork


class AcceptedShipment(Protocol):
    quantity: str
    ship_date: str
    arrive_date: str
    site: str


class AcceptedLine(Protocol):
    sku: str

    @property
    def schedule(self) -> Sequence[AcceptedShipment]: ...


class HoldCommand(Struct, gc=False):
    order: OrderInput
    customer_id: str
    hold_seconds: int  # Zero means the setting `hold_seconds`.
    priority: int
    accepted: Sequence[AcceptedLine]  # Nothing is held if the plan is worse than these lines.
    recommendation_id: str
    preemption_id: str = ""
    match_accepted: bool = False  # Nothing is held if the plan differs at all from `accepted`.


class AmendCommand(Struct, gc=False):
    order: OrderInput
    promise_id: str
    hold_seconds: int  # Zero keeps the expiry.
    priority: int | None = (
        None  # If it is set, `order` may have no lines, and then changes nothing.
    )
    accepted: Sequence[AcceptedLine] = ()


class ReleaseCommand(Protocol):
    promise_id: str


class ConfirmCommand(Protocol):
    promise_id: str
    reference: str
    accept_risk: bool

    @property
    def accepted(self) -> Sequence[AcceptedLine]: ...


def hold_order(unit: PromiseUnitOfWork, command: HoldCommand) -> OrderResult:
    customer_id = validate_length(command.customer_id, "customer_id")
    unit.validate_customer(customer_id)
    if command.preemption_id:
        return _hold_with_preemption(unit, command)
    with unit.begin_read() as cache:
        unit.update_plan()  # A backorder takes what has just expired.
        expires_at = _compute_expiry(cache, command.hold_seconds or cache.settings.hold_seconds)
        result = check_order(cache, command.order, customer_id)
        validate_supply_age(cache, result.supply_age)
        plan = result.plan
        if command.accepted and not _is_acceptable(plan.lines, command):
            result.is_worse_than_accepted = True
        elif plan.has_reservations:
            result.promise = Promise.hold(
                cache.now,
                unit.allocate_sequence(),
                plan.lines,
                plan.planned_orders,
                customer_id=customer_id,
                priority=command.priority,
                expires_at=expires_at,
                **command.order.get_terms(),
            )
            unit.add_promise(result.promise)
            _record_accepted_lines(unit, command, plan.lines)
    return result


def _hold_with_preemption(unit: PromiseUnitOfWork, command: HoldCommand) -> OrderResult:
    trial = unit.begin_trial()
    cache, order, customer_id = trial.cache, command.order, command.customer_id
    expires_at = _compute_expiry(cache, command.hold_seconds or cache.settings.hold_seconds)
    is_customer_unknown = check_order(cache, order, customer_id).is_customer_unknown
    preemption = preempt_supply(
        trial, order, customer_id, command.priority, unit.allocate_sequence(), expires_at
    )
    if not preemption or preemption.preemption_id != command.preemption_id:
        raise FailedPreconditionError(
            "Nothing was held: the order, supply or promises have changed since the preemption was "
            "previewed. Check the order again with `preempt`.",
            field="preempt",
        )
    result = OrderResult.from_promise(cache, preemption.promise)
    validate_supply_age(cache, result.supply_age)
    result.is_customer_unknown = is_customer_unknown
    if command.accepted and not _is_acceptable(result.plan.lines, command):
        result.promise, result.is_worse_than_accepted = None, True
    else:
        unit.adopt_trial(trial)
        _record_accepted_lines(unit, command, result.plan.lines)
        result.impact = preemption.impact
    return result


def _record_accepted_lines(
    unit: PromiseUnitOfWork, command: HoldCommand, lines: Sequence[PromiseLine]
) -> None:
    if recommendation_id := command.recommendation_id:
        skus = (line.requested.sku for line in lines if line.shipments)
        unit.accepted_lines += [(recommendation_id, sku) for sku in skus]


def amend_promise(unit: PromiseUnitOfWork, command: AmendCommand) -> OrderResult:
    """Replace the lines, and then change the priority, which cannot fail after that."""
    if command.priority is None:
        return _replace_lines(unit, command)
    if not command.order.lines:
        validate_priority_only(command)
    old = require_promise(unit.find_promise(command.promise_id), command.promise_id)
    old.validate_priority_change()
    amended = _replace_lines(unit, command) if command.order.lines else None
    trial = unit.begin_trial()
    if amended and old.promise_id not in trial.cache.state.reservations:  # It has just expired.
        return amended
    result = change_priority(trial, old.promise_id, command.priority)
    unit.adopt_trial(trial)
    return (
        structs.replace(amended, promise=result.promise, impact=result.impact)
        if amended
        else result
    )


def validate_priority_only(command: AmendCommand) -> None:
    if command.hold_seconds or command.order != OrderInput(command.order.lines, "", "", None):
        raise InvalidInputError(
            "Without lines, only priority can change. Send all lines to change another term."
        )


def _replace_lines(unit: PromiseUnitOfWork, command: AmendCommand) -> OrderResult:
    with unit.begin_read() as cache:
        old = require_promise(unit.find_promise(command.promise_id), command.promise_id)
        old.validate_amendable()
        is_renewed = command.hold_seconds and old.state == "held"
        expires_at = _compute_expiry(cache, command.hold_seconds) if is_renewed else old.expires_at
        order = command.order.inherit_terms(old)
        result = check_order(cache, order, old.customer_id, old)
        validate_supply_age(cache, result.supply_age)
        lines, orders, _ = result.plan
        _validate_accepted(old, lines, command.accepted)
        if regression := describe_amendment_regression(old.lines, lines):
            raise FailedPreconditionError(f"Promise {old.promise_id} is unchanged. {regression}")
        terms = order.get_terms() | {"expires_at": expires_at}
        promise = old.amend(cache.now, lines, orders, format_schedules(old.lines), **terms)
        (result.promise,) = unit.replace_promises(promise)
    return result


def confirm_promise(unit: PromiseUnitOfWork, command: ConfirmCommand) -> OrderResult:
    with unit.begin_read() as cache:
        old = require_promise(unit.find_promise(command.promise_id), command.promise_id)
        reference = validate_length(command.reference, "reference")
        _validate_accepted(old, old.lines, command.accepted)
        promise = old.confirm(cache.now, unit.allocate_sequence(), reference)
        if promise.reference != old.reference:
            _validate_reference(unit, promise)
        if old.state == "held":
            planner = cache.create_planner(old.customer_id, old.region)
            for line in old.lines:
                if line.shipments and (restriction := planner.find_restriction(line.requested.sku)):
                    raise FailedPreconditionError(
                        f"{restriction.message} Amend promise {old.promise_id}, or release it."
                    )
            # The ERP's own copy of the order may be what takes the hold's supply.
            if not (command.accept_risk or old.is_handed_over or unit.has_erp_order(promise)):
                _validate_no_risk(cache, old)
        if promise is not old:
            (promise,) = unit.replace_promises(promise)
        return OrderResult.from_promise(cache, promise)


def release_promise(unit: PromiseUnitOfWork, command: ReleaseCommand) -> OrderResult:
    with unit.begin_read() as cache:
        old = require_promise(unit.find_promise(command.promise_id), command.promise_id)
        if (promise := old.release(cache.now)) is not old:
            unit.replace_promises(promise)
        return OrderResult.from_promise(cache, promise)


def require_promise(promise: Promise | None, promise_id: str) -> Promise:
    if promise is None:
        raise NotFoundError(
            f"There is no promise {promise_id[:MAX_ID_LENGTH]!r}. List the promises to find its id."
        )
    return promise


def validate_supply_age(cache: PlanningCache, age: SupplyAge | None) -> None:
    if age is None:
        raise FailedPreconditionError(
            "Supply is unknown, so nothing can be held. Import a stock snapshot."
        )
    if age.is_stale:
        raise FailedPreconditionError(
            f"The supply snapshot of {format_instant(age.as_of)} is {age.age_seconds // 3600} "
            f"hours old, and the limit is {cache.settings.max_supply_age_hours:g}. Import a new "
            "one, or raise the setting max_supply_age_hours."
        )


def _compute_expiry(cache: PlanningCache, hold_seconds: int) -> datetime:
    if hold_seconds > MAX_HOLD_SECONDS:
        raise InvalidInputError(
            f"hold_seconds is at most {MAX_HOLD_SECONDS:,}. Confirm a promise to keep it longer."
        )
    return cache.now + timedelta(seconds=hold_seconds)


def _validate_no_risk(cache: PlanningCache, hold: Promise) -> None:
    if risks := find_risks(cache.state, cache.master_data, hold.promise_id):
        raise FailedPreconditionError(
            f"Promise {hold.promise_id} is at risk. {risks[0].message} Repromise or release it, or "
            "confirm it with `accept_risk`.",
            field="accept_risk",
        )


def _validate_reference(unit: PromiseUnitOfWork, promise: Promise) -> None:
    """Raise if the ERP order is closed, or is another customer's. No customer is no conflict."""
    reference, customer_id = promise.reference, promise.customer_id
    if len(unit.transaction.read_rows(CLOSED_PROMISES, ("reference", [reference]))):
        raise FailedPreconditionError(
            f"The ERP has already closed order {reference!r}. Pass the reference of an open order, "
            "or release the promise if it belongs to the closed one."
        )
    if customer_id and (owner := unit.find_reference_owner(reference, customer_id)):
        raise FailedPreconditionError(
            f"reference {reference!r} belongs to customer {owner[1]!r} (promise {owner[0]}), but "
            f"promise {promise.promise_id} is for customer {customer_id!r}. Pass this customer's "
            "ERP order number."
        )


def _is_acceptable(lines: Sequence[PromiseLine], command: HoldCommand) -> bool:
    if _is_worse_than_accepted(lines, command.accepted):
        return False
    return not command.match_accepted or _is_equal_to_accepted(lines, command.accepted)


def _validate_accepted(
    promise: Promise, lines: Sequence[PromiseLine], accepted: Sequence[AcceptedLine]
) -> None:
    if accepted and not _is_equal_to_accepted(lines, accepted):
        raise FailedPreconditionError(
            f"Promise {promise.promise_id} is unchanged: its quantities, dates or sites differ "
            "from those in accepted. Read them again."
        )


def _is_equal_to_accepted(lines: Sequence[PromiseLine], accepted: Sequence[AcceptedLine]) -> bool:
    actual = [
        (
            line.requested.sku,
            [
                (s.requirement.quantity, s.requirement.site, s.ship_day, s.arrive_day or None)
                for s in line.shipments
            ],
        )
        for line in lines
    ]
    return actual == [(line.sku, list(map(_parse_shipment, line.schedule))) for line in accepted]


def _parse_shipment(shipment: AcceptedShipment) -> tuple[Decimal, str, int, int | None]:
    """Return the quantity, site, ship day and arrival day."""
    quantity = parse_quantity(shipment.quantity, "accepted quantity")
    ship_day = parse_day(shipment.ship_date, "accepted ship_date")
    arrival = shipment.arrive_date
    arrive_day = parse_day(arrival, "accepted arrive_date") if arrival else None
    return quantity, shipment.site, ship_day, arrive_day


def _is_worse_than_accepted(lines: Sequence[PromiseLine], accepted: Sequence[AcceptedLine]) -> bool:
    if [line.requested.sku for line in lines] != [line.sku for line in accepted]:
        raise InvalidInputError("accepted must have the SKUs of lines, in the same order.")
    for line, accepted_line in zip(lines, accepted, strict=True):
        ships, arrivals = [], []
        for quantity, _, ship_day, arrive_day in map(_parse_shipment, accepted_line.schedule):
            ships.append((ship_day, quantity))
            if arrive_day:
                arrivals.append((arrive_day, quantity))
        new_ships = [(s.ship_day, s.requirement.quantity) for s in line.shipments]
        new_arrivals = [(s.last_day, s.requirement.quantity) for s in line.shipments]
        if find_first_shortfall(new_ships, ships) or find_first_shortfall(new_arrivals, arrivals):
            return True
    return False
