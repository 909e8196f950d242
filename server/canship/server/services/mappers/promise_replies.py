"""Converts the results of promise commands and queries to API messages."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from msgspec import structs

from canship.core.dates import format_day, format_instant
from canship.core.promising.delivery import Delivery
from canship.core.promising.impact import PlanImpact
from canship.core.promising.promise import (
    ZERO,
    DeliveryPolicy,
    OrderLine,
    Pegging,
    PlannedOrder,
    Promise,
    PromiseLine,
    Requirement,
    Risk,
    Shipment,
    StockLine,
)
from canship.core.promising.reservation import Reservation
from canship.core.quantity import format_quantity
from canship.server.promises.availability import DailyTable, SiteAvailability, WorkCenterLoadPage
from canship.server.promises.order_entries import OrderEntry
from canship.server.promises.orders import OrderResult
from canship.server.promises.planning_cache import SupplyAge
from canship.server.promises.priorities import Preemption
from canship.server.promises.queries import PlannedOrderPage, PromiseDetails, PromisePage
from canship.server.promises.repromise import RepromiseResult
from canship.v1 import promise_pb2 as api

_MAX_IMPACT_RISKS = 4_000  # Keeps a reply below the 4 MB that gRPC clients accept.

SOURCE_KINDS = {
    "stock": api.SOURCE_KIND_STOCK,
    "receipt": api.SOURCE_KIND_RECEIPT,
    "purchase": api.SOURCE_KIND_PURCHASE,
    "production": api.SOURCE_KIND_PRODUCTION,
    "transfer": api.SOURCE_KIND_TRANSFER,
    "subcontract": api.SOURCE_KIND_SUBCONTRACT,
    "kit": api.SOURCE_KIND_KIT,
}
STATES = {
    "held": api.PROMISE_STATE_HELD,
    "confirmed": api.PROMISE_STATE_CONFIRMED,
    "released": api.PROMISE_STATE_RELEASED,
    "expired": api.PROMISE_STATE_EXPIRED,
    "closed": api.PROMISE_STATE_CLOSED,
}
_ORIGINS = {
    "canship": api.PROMISE_ORIGIN_CANSHIP,
    "erp": api.PROMISE_ORIGIN_ERP,
    "backlog": api.PROMISE_ORIGIN_ERP,
}
POLICIES: dict[DeliveryPolicy, api.DeliveryPolicy.ValueType] = {
    "partial": api.DELIVERY_POLICY_PARTIAL,
    "line": api.DELIVERY_POLICY_LINE,
    "order": api.DELIVERY_POLICY_ORDER,
}


def format_reply_quantity(quantity: Decimal) -> str:
    text = str(quantity)
    return text if text.isdigit() else format_quantity(quantity + 0)  # `+ 0` turns -0 into 0.


@lru_cache(maxsize=64)
def _format_timestamp(instant: datetime | None) -> str:
    return format_instant(instant) if instant else ""


class LineWriter:
    """Fills the lines of one reply. If `orders` is None, it omits their sources.

    A planned order's components and operations are written only at its first occurrence.
    """

    __slots__ = ("_orders", "_written_indexes")

    def __init__(self, orders: Sequence[PlannedOrder] | None) -> None:
        self._orders = orders
        self._written_indexes: set[int] = set()

    def fill_line(self, message: api.LinePromise, line: PromiseLine) -> None:
        requested = line.requested
        message.sku = requested.sku
        if requested.line_id:
            message.line_id = requested.line_id
        if type(line) is StockLine and self._orders is not None:
            shipment = line.shipments[0]
            message.MergeFromString(
                serialize_stock_line(
                    requested.quantity, line.site, shipment.ship_day, shipment.arrive_day
                )
            )
        else:
            self.fill_schedule(message, line)

    def fill_schedule(self, message: api.LinePromise, line: PromiseLine) -> None:
        message.quantity = format_reply_quantity(line.requested.quantity)
        message.site = line.site
        if line.unmet is None:
            message.supply_unknown = True
            return
        message.unmet_quantity = format_reply_quantity(line.unmet) if line.unmet else "0"
        if line.backorder:
            message.backorder_quantity = format_reply_quantity(line.backorder)
        for shipment in line.shipments:
            self.fill_shipment(message.schedule.add(), shipment)
        if constraint := line.constraint:
            message.constraint.kind = api.ConstraintKind.Value(
                f"CONSTRAINT_KIND_{constraint.kind.upper()}"
            )
            message.constraint.message = constraint.message
            message.constraint.sku = constraint.sku
            message.constraint.work_center = constraint.work_center
            if constraint.available:
                message.constraint.available_quantity = format_reply_quantity(constraint.available)

    def fill_shipment(self, message: api.Shipment, shipment: Shipment) -> None:
        message.quantity = format_reply_quantity(shipment.requirement.quantity)
        message.site = shipment.requirement.site
        message.ship_date = format_day(shipment.ship_day)
        if shipment.arrive_day:
            message.arrive_date = format_day(shipment.arrive_day)
        self._fill_sources(message, shipment.requirement)

    def fill_order(self, message: api.PlannedOrder, order: PlannedOrder, index: int) -> None:
        message.number = index + 1
        message.kind = SOURCE_KINDS[order.kind]
        message.sku = order.sku
        message.site = order.site
        message.quantity = format_reply_quantity(order.quantity)
        message.start_date = format_day(order.start_day)
        message.ready_date = format_day(order.ready_day)
        if index in self._written_indexes:
            return
        self._written_indexes.add(index)
        message.waits_for_sku = order.waits_for
        for requirement in order.requirements:
            component = message.components.add()
            component.sku = requirement.sku
            component.site = requirement.site
            component.quantity = format_reply_quantity(requirement.quantity)
            component.date = format_day(requirement.day)
            self._fill_sources(component, requirement)
        for operation in order.operations:
            step = message.operations.add()
            step.step = operation.step
            step.work_center = operation.work_center
            step.date = format_day(operation.day)
            step.minutes = format_reply_quantity(operation.minutes)

    def _fill_sources(
        self, parent: api.Shipment | api.Requirement, requirement: Requirement
    ) -> None:
        if self._orders is None:
            return
        for pegging in requirement.peggings:
            message = parent.sources.add()
            message.quantity = format_reply_quantity(pegging.quantity)
            if pegging.kind == "stock":
                message.kind = api.SOURCE_KIND_STOCK
            elif pegging.kind == "surplus":
                message.kind, message.date = api.SOURCE_KIND_LOT_SURPLUS, format_day(pegging.day)
            elif pegging.kind == "receipt" or self._orders[pegging.order_index].kind == "receipt":
                if pegging.kind == "planned":  # A receipt that is tagged for the promise.
                    pegging = self._orders[pegging.order_index].requirements[0].peggings[0]
                message.kind = api.SOURCE_KIND_RECEIPT
                message.date = format_day(pegging.day)
                message.reference = pegging.reference
            else:
                order = self._orders[pegging.order_index]
                message.kind = SOURCE_KINDS[order.kind]
                message.date = format_day(order.ready_day)
                message.replaces_stock = order.ready_day > requirement.day
                self.fill_order(message.planned_order, order, pegging.order_index)


@lru_cache(maxsize=8192)
def serialize_stock_line(
    quantity: Decimal, site: str, ship_day: int, arrive_day: int | None
) -> bytes:
    """Serialize a stock line without its ids. Merging bytes is faster than setting each field."""
    requirement = Requirement(site, "", 0, quantity, (Pegging("stock", quantity),))
    line = PromiseLine(
        OrderLine("", quantity), site, (Shipment(requirement, ship_day, arrive_day),)
    )
    message = api.LinePromise()
    LineWriter(()).fill_schedule(message, line)
    return message.SerializeToString()


def fill_order_result(reply: Any, result: OrderResult) -> None:
    """Fill the response of Check, Hold, Amend, Confirm, Release or Get."""
    writer, add_line = LineWriter(result.plan.planned_orders), reply.lines.add
    for line in result.plan.lines:
        writer.fill_line(add_line(), line)
    for index, substitutes in result.plan.substitutes.items():
        for supersedes, line in substitutes:
            message = reply.lines[index].substitutes.add(
                sku=line.requested.sku, supersedes=supersedes, site=line.site
            )
            for shipment in line.shipments:
                LineWriter(None).fill_shipment(message.schedule.add(), shipment)
    fill_supply_age(reply.supply, result.supply_age)
    if result.promise:
        reply.promise_id = result.promise.promise_id
        fill_status(reply.status, result.promise)
    if result.is_customer_unknown:
        reply.customer_unknown = True
    if result.is_worse_than_accepted:
        reply.worse_than_accepted = True
    if result.impact:
        fill_impact(reply.impact, result.impact)


def fill_preemption_preview(
    reply: api.CheckResponse, preview: tuple[OrderResult, Preemption | None]
) -> None:
    result, preemption = preview
    fill_order_result(reply, result)
    if preemption:
        reply.preemption.preemption_id = preemption.preemption_id
        writer = LineWriter(preemption.promise.planned_orders)
        for line in preemption.promise.lines:
            writer.fill_line(reply.preemption.lines.add(), line)
        fill_impact(reply.preemption.impact, preemption.impact)


def fill_impact(message: api.PlanImpact, impact: PlanImpact) -> None:
    message.delayed_count = sum(order.is_delayed for order in impact.orders)
    message.improved_count = len(impact.orders) - message.delayed_count
    message.old_at_risk_count = impact.old_at_risk_count
    message.at_risk_count = impact.at_risk_count
    risk_count = 0
    for promise, old_risks, risks, is_delayed in impact.orders:
        if risk_count >= _MAX_IMPACT_RISKS:
            break
        risk_count += len(old_risks) + len(risks)
        order = message.orders.add(
            promise_id=promise.promise_id,
            delayed=is_delayed,
            old_risks=build_risks(old_risks),
            risks=build_risks(risks),
            old_days_late=_get_days_late(old_risks),
            days_late=_get_days_late(risks),
        )
        fill_status(order.status, promise)


def fill_delivery(message: api.Delivery, delivery: Delivery) -> None:
    message.first_promised_date = format_day(delivery.first_day)
    message.last_promised_date = format_day(delivery.last_day)
    message.outcome, shipped_day = delivery.result
    message.shipped_on = format_day(shipped_day) if shipped_day else ""
    message.days_late = delivery.days_late
    if cause := delivery.find_cause():
        message.cause, message.cause_subject, message.cause_message = cause


def fill_supply_age(message: api.SupplyAge, age: SupplyAge | None) -> None:
    if age is None:
        message.SetInParent()
        return
    message.known = True
    message.as_of = _format_timestamp(age.as_of)
    message.age_seconds = min(age.age_seconds, 2**32 - 1)
    if age.is_stale:
        message.stale = True


def fill_promise_details(reply: api.GetResponse, details: PromiseDetails) -> None:
    result, risks, delivery = details
    if delivery:
        fill_delivery(reply.delivery, delivery)
    assert result.promise
    fill_order_result(reply, result)
    reply.risks.extend(build_risks(risks))
    for requested in (line.requested for line in result.promise.lines):
        reply.order_lines.add(
            sku=requested.sku,
            quantity=format_reply_quantity(requested.quantity),
            line_id=requested.line_id,
            requested_date=format_day(requested.requested_day) if requested.requested_day else "",
            site=requested.site,
            components=[
                api.Component(sku=sku, quantity=format_reply_quantity(quantity))
                for sku, quantity in requested.components
            ],
        )
    for entry in result.promise.full_history:
        changed_at = _format_timestamp(entry.changed_at)
        reply.history.add(changed_at=changed_at, kind=entry.kind, note=entry.note)


def fill_promise_page(reply: api.ListResponse, page: PromisePage) -> None:
    entries, reply.next_page_token, total_count, risk_totals = page
    for kind, days in sorted(risk_totals.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        risk_kind = api.RiskKind.Value(f"RISK_KIND_{kind.upper()}")
        reply.risk_totals.add(kind=risk_kind, promise_count=len(days), max_days_late=max(days))
    if total_count is not None:
        reply.total_count = total_count
    for promise, age_seconds, risks in entries:
        message = reply.promises.add(lines=build_lines(promise), risks=build_risks(risks))
        message.promise_id, message.age_seconds = promise.promise_id, age_seconds
        message.days_late = _get_days_late(risks)
        fill_status(message.status, promise)


def fill_planned_order_page(reply: api.ListPlannedOrdersResponse, page: PlannedOrderPage) -> None:
    rows, reply.next_page_token, reply.total_count, is_summed = page
    for row in rows:
        if is_summed:
            _fill_order_total(reply.orders.add(), row)
            continue
        [(reservation, index)] = row
        promise = reservation.promise
        message = reply.orders.add(reference=promise.reference or promise.supply_order_id)
        message.origin = _ORIGINS[promise.origin]
        message.promise_id = "" if promise.origin == "backlog" else promise.promise_id
        message.needed_quantity = format_reply_quantity(reservation.planned_quantities[index])
        LineWriter(None).fill_order(message.order, promise.current_orders[index], index)


def _fill_order_total(message: api.NeededOrder, row: Sequence[tuple[Reservation, int]]) -> None:
    orders = [reservation.promise.current_orders[index] for reservation, index in row]
    quantity = sum((order.quantity for order in orders), ZERO)
    total = structs.replace(orders[0], quantity=quantity, requirements=(), operations=())
    LineWriter(None).fill_order(message.order, total, 0)
    needed = sum((reservation.planned_quantities[index] for reservation, index in row), ZERO)
    message.needed_quantity, message.order_count = format_reply_quantity(needed), len(row)


def fill_repromise_result(reply: api.RepromiseResponse, result: RepromiseResult) -> None:
    reply.proposal_id, proposals, impact, reply.remaining, reply.applied = result
    fill_impact(reply.impact, impact)
    for proposal in proposals:
        old, new, writer = proposal.old, proposal.new.promise, LineWriter(None)
        message = reply.proposals.add(
            promise_id=old.promise_id,
            old_lines=build_lines(old),
            lines=build_lines(new),
            risks=build_risks(proposal.old_risks),
            remaining_risks=build_risks(proposal.risks),
            days_moved=proposal.days_moved,
        )
        fill_status(message.status, old)
        for index in sorted(proposal.new.planned_quantities):
            if (order := new.current_orders[index]).is_new_supply:
                writer.fill_order(message.planned_orders.add(), order, index)


def fill_availability(
    reply: api.GetAvailabilityResponse, result: tuple[list[SiteAvailability], SupplyAge | None]
) -> None:
    sites, supply_age = result
    fill_supply_age(reply.supply, supply_age)
    for site in sites:
        message = reply.sites.add(site=site.site, on_hand=format_reply_quantity(site.on_hand))
        message.safety_stock = format_reply_quantity(site.safety_stock)
        message.expired = format_reply_quantity(site.expired)
        _fill_days(message, site.days)
        message.receipt_orders.extend(map(_build_order_entry, site.receipt_orders))
        message.demand_orders.extend(map(_build_order_entry, site.demand_orders))


def fill_work_center_page(reply: api.ListWorkCenterLoadResponse, page: WorkCenterLoadPage) -> None:
    reply.next_page_token, reply.max_days = page.next_page_token, page.max_day_count
    fill_supply_age(reply.supply, page.supply_age)
    for (site, work_center), days in page.loads.items():
        _fill_days(message := reply.work_centers.add(work_center=work_center, site=site), days)
        message.orders.extend(map(_build_order_entry, page.orders.get((site, work_center), ())))


def _build_order_entry(entry: OrderEntry) -> api.OrderEntry:
    return api.OrderEntry(
        reference=entry.reference,
        promise_id=entry.promise_id,
        customer_id=entry.customer_id,
        date=format_day(entry.day),
        quantity=format_reply_quantity(entry.quantity),
        sku=entry.sku,
    )


def _fill_days(message: api.SiteAvailability | api.WorkCenterLoad, days: DailyTable) -> None:
    for day, row in days.items():
        fields = {name: format_reply_quantity(value) for name, value in row.items()}
        message.days.add(date=format_day(day), **fields)


def build_lines(promise: Promise) -> list[api.LinePromise]:
    """Return the promise's lines without their sources."""
    messages, writer = [api.LinePromise() for _ in promise.lines], LineWriter(None)
    for message, line in zip(messages, promise.lines, strict=True):
        writer.fill_line(message, line)
    return messages


def fill_status(status: api.PromiseStatus, promise: Promise) -> None:
    status.state = STATES[promise.state]
    status.customer_id = promise.customer_id
    status.delivery = POLICIES[promise.policy]
    status.priority = promise.priority
    status.created_at = _format_timestamp(promise.created_at)
    status.expires_at = _format_timestamp(promise.expires_at)
    status.confirmed_at = _format_timestamp(promise.confirmed_at)
    status.reference = promise.reference
    status.region = promise.region
    status.split_sites = promise.split_sites
    status.handed_over = promise.is_handed_over
    status.origin = _ORIGINS[promise.origin]


def _get_days_late(risks: Iterable[Risk]) -> int:
    return max((risk.days_late for risk in risks), default=0)


def build_risks(risks: Iterable[Risk]) -> list[api.Risk]:
    return [
        api.Risk(
            kind=api.RiskKind.Value(f"RISK_KIND_{risk.cause.kind.upper()}"),
            message=risk.message,
            sku=risk.sku,
            site=risk.site,
            work_center=risk.cause.work_center,
            date=format_day(risk.promised_day),
            promised_date=format_day(risk.promised_day),
            projected_date=format_day(risk.projected_day) if risk.projected_day else "",
            cause_sku=risk.cause.sku,
            supply_order=risk.cause.supply_order,
            blocking_order=risk.cause.blocking_order,
            quantity=format_reply_quantity(risk.quantity),
            days_late=risk.days_late,
            projected_schedule=[
                api.Shipment(quantity=format_reply_quantity(quantity), ship_date=format_day(day))
                for day, quantity in risk.projection
            ],
        )
        for risk in risks
    ]
