"""Names why a line is late: the change that broke its previous plan, and what it now waits for."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from canship.core.dates import format_day
from canship.core.promising.ctp.master_data import MasterData
from canship.core.promising.planning_state import PlanningState
from canship.core.promising.promise import (
    Bottleneck,
    Cause,
    DemandLine,
    LinePlan,
    Pegging,
    PlannedOrder,
    Promise,
    Requirement,
)
from canship.core.promising.replanning.order_attempt import OrderAttempt
from canship.core.promising.replanning.retention import find_order_fault, is_on_schedule
from canship.core.promising.risk import describe_calendar_change
from canship.core.quantity import format_quantity


class CauseFinder:
    def __init__(self, state: PlanningState, master_data: MasterData) -> None:
        self._state = state
        self._master_data = master_data

    def explain_attempt(
        self,
        attempt: OrderAttempt,
        previous: Promise,
        evicted_from: Bottleneck | None,
        is_edited: bool,
    ) -> Promise:
        """Return the attempt's promise with a cause on each late line.

        `is_edited` says whether the order's demand has changed since `previous` was planned.
        """
        promise, lines = attempt.promise, []
        assert promise.plan
        pairs = zip(previous.get_line_plans(), promise.plan.lines, strict=True)
        for index, (line, (old, new)) in enumerate(zip(promise.get_demand(), pairs, strict=True)):
            required_day = self._state.firm_supply.get_required_day(promise, line)
            is_complete = new.quantity == line.quantity
            if not is_complete or new.requirements[-1].day > required_day:
                cause = self._find_invalid_pegging(previous, old, evicted_from)
                is_explained = cause or old.cause or evicted_from or is_edited
                if not (is_explained or is_on_schedule(self._state, previous)):
                    cause = describe_calendar_change(self._state.sites[line.site])
                cause = cause or self._find_shortage(promise, line, old, new, evicted_from)
                outlook = self._describe_wait(promise, new) if is_complete else ""
                new = replace(
                    new, cause=replace(cause, outlook=outlook or attempt.errors.get(index, ""))
                )
            lines.append(new)
        return replace(promise, plan=replace(promise.plan, lines=tuple(lines)))

    def _find_invalid_pegging(
        self, previous: Promise, old: LinePlan, evicted_from: Bottleneck | None
    ) -> Cause | None:
        """Return a planned order or a receipt of the previous plan that no longer holds."""
        causes = []
        for requirement, pegging, order in _walk_peggings(
            old.requirements, previous.current_orders
        ):
            if order:
                causes.append(find_order_fault(self._master_data, order))
            elif pegging.kind == "receipt":
                causes.append(self._find_receipt_change(requirement, pegging))
        short_sku = evicted_from[1] if evicted_from else None
        return min(filter(None, causes), key=lambda cause: cause.sku != short_sku, default=None)

    def _find_shortage(
        self,
        promise: Promise,
        line: DemandLine,
        old: LinePlan,
        new: LinePlan,
        evicted_from: Bottleneck | None,
    ) -> Cause:
        """Keep the previous cause while it applies, or else name a resource that is short."""
        own: Bottleneck = ("sku", line.sku, line.site)
        if not old.cause or (evicted_from and old.requirements):
            return self._describe_shortage(promise, evicted_from or own)
        bottlenecks = [each for each, _ in promise.plan.bottlenecks] if promise.plan else []
        if new.quantity == line.quantity:  # A SKU that stock covers was short only in a trial.
            peggings = _walk_peggings(new.requirements, promise.current_orders)
            awaited = {each.sku for each, pegging, _ in peggings if pegging.kind != "stock"}
            bottlenecks = [each for each in bottlenecks if each[0] != "sku" or each[1] in awaited]
        names = {name for _, name, _ in bottlenecks}
        is_resolved = names and not names & {old.cause.sku, old.cause.work_center}
        if is_resolved and old.cause.kind in ("shortage", "overload"):
            others = (each for each in bottlenecks if each[1] != line.sku)
            return self._describe_shortage(promise, next(others, own))
        return old.cause

    def _find_receipt_change(self, requirement: Requirement, pegging: Pegging) -> Cause | None:
        site, sku = self._state.sites[requirement.site], requirement.sku
        receipts = self._state.get_position(site, sku).receipts_by_tag.get(pegging.reference, [])
        in_time = [receipt for receipt in receipts if receipt.day <= max(pegging.day, site.today)]
        if sum(receipt.quantity for receipt in in_time) >= pegging.quantity:
            return None
        name = f"Receipt {pegging.reference!r}" if pegging.reference else "A receipt"
        subject = f"{name} of SKU {sku!r}{site.message_suffix}, due {format_day(pegging.day)},"
        receipt = next((each for each in receipts if each not in in_time), None)
        if receipt and receipt.quantity:
            change = f"has moved to {format_day(receipt.day)}"
        elif receipt := receipt or next(iter(in_time), None):
            change = f"supplies only {format_quantity(receipt.quantity)}"
        elif pegging.day > site.today:
            change = "is no longer open"
        else:
            return None  # It has been received.
        upstream = receipt.cause if receipt else None
        message = f"{subject} {change}. {upstream.message if upstream else ''}".strip()
        return Cause("shortage", message, sku, supply_order=pegging.reference)

    def _describe_shortage(self, promise: Promise, bottleneck: Bottleneck) -> Cause:
        kind, name, site_name = bottleneck
        state, site = self._state, self._state.sites[site_name]
        if kind == "sku":
            position = state.get_position(site, name)
            stock = f"{format_quantity(position.on_hand)} on hand"
            if position.safety_stock:
                stock += f", of which {format_quantity(position.safety_stock)} is safety stock"
            stock += position.describe_expiry()
            cause = Cause(
                "shortage", f"SKU {name!r}{site.message_suffix} is short, with {stock}.", name
            )
        else:
            last_day = max(line.ship_day for line in promise.get_demand())
            message = state.firm_supply.describe_overload(site, name, last_day)
            cause = Cause("overload", message, work_center=name)
        blocker = state.get_ranked_usage(site, (kind, name)).find_next_higher_user(promise.rank)
        if not blocker:
            return cause
        other = blocker.promise
        number = other.reference or other.supply_order_id
        number = number or (other.promise_id if other.origin != "backlog" else "")
        subject = f"Order {number!r}" if number else "ERP demand with no order number"
        message = f"{cause.message} {subject} ranks higher."
        return replace(cause, message=message, blocking_order=number)

    def _describe_wait(self, promise: Promise, plan: LinePlan) -> str:
        """Describe the supply that arrives last, down to the component that it waits for."""
        requirement, orders = plan.requirements[-1], promise.current_orders
        parts = []
        while requirement.peggings:
            pegging = requirement.peggings[-1]
            if pegging.order_index < 0:
                if pegging.kind != "stock":
                    name = f"receipt {pegging.reference!r}" if pegging.reference else "a receipt"
                    parts.append(f"{name} of SKU {requirement.sku!r} on {format_day(pegging.day)}")
                break
            order = orders[pegging.order_index]
            if order.is_new_supply:
                parts.append(
                    f"a new {order.kind} of SKU {order.sku!r} on {format_day(order.ready_day)}"
                )
            inputs = [r for r in order.requirements if r.sku in (order.waits_for, order.sku)]
            if not inputs:
                break
            requirement = inputs[0]
        return f"It waits for {', which waits for '.join(parts)}." if parts else ""


def _walk_peggings(
    requirements: Sequence[Requirement], orders: Sequence[PlannedOrder]
) -> Iterator[tuple[Requirement, Pegging, PlannedOrder | None]]:
    """Yield each pegging below `requirements`, with its planned order, which is opened once."""
    pending, visited = list(requirements), set()
    for requirement in pending:
        for pegging in requirement.peggings:
            order = orders[pegging.order_index] if pegging.order_index >= 0 else None
            yield requirement, pegging, order
            if order and pegging.order_index not in visited:
                visited.add(pegging.order_index)
                pending += order.requirements
