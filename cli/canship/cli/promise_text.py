"""Formats promise replies as terminal text."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import groupby
from typing import TYPE_CHECKING, Any

from canship.cli.context import print_line, print_table, report_progress
from canship.core.quantity import format_quantity

if TYPE_CHECKING:
    from canship.v1 import promise_pb2 as api

_INDENT = "  "
_VERBS = {"purchase": "buy", "production": "make", "transfer": "transfer"}


def print_promise(reply: Any) -> None:
    """Print each line's shipments and their pegging. `reply` is any message with `lines`."""
    for line in reply.lines:
        for text in _explain_line(line):
            print_line(text)
    if reply.promise_id:
        print_status(reply)
    if hasattr(reply, "impact") and reply.HasField("impact"):
        print_impact(reply.impact)
    report_supply_age(reply.supply)


def print_preemption(reply: "api.CheckResponse") -> None:
    if not reply.HasField("preemption"):
        print_line("Preempting lower priorities would not improve this.")
        return
    print_line("With preemption:")
    for line in reply.preemption.lines:
        for text in _explain_line(line):
            print_line(text)
    print_impact(reply.preemption.impact)
    preemption_id = reply.preemption.preemption_id
    report_progress(f"Nothing is held. To hold this, add --hold --preemption {preemption_id}")


def print_impact(impact: "api.PlanImpact") -> None:
    for order in impact.orders:
        print_line(f"{'Delayed' if order.delayed else 'Improved'}: {_format_heading(order)}")
        for risk in order.risks:
            print_line(f"{_INDENT}{risk.message}")
        if order.old_risks:
            outcome = "" if order.risks else "On time. "
            before = ", ".join(map(_format_projection, order.old_risks))
            print_line(f"{_INDENT}{outcome}Before: {before}.")
    if omitted_count := impact.delayed_count + impact.improved_count - len(impact.orders):
        print_line(f"{omitted_count:,} more orders are not listed.")
    print_line(
        f"Orders delayed: {impact.delayed_count:,}. Improved: {impact.improved_count:,}. "
        f"At risk: {impact.at_risk_count:,}, from {impact.old_at_risk_count:,}."
    )


def print_status(reply: Any) -> None:
    status = reply.status
    state = _format_enum(status, "state")
    until = f" until {_truncate_timestamp(status.expires_at)}" if state == "held" else ""
    order = f", as order {status.reference}" if status.reference else ""
    origin = " It was entered in the ERP." if _is_from_erp(status) else ""
    print_line(f"Promise {reply.promise_id} is {state}{until}{order}.{origin}")


def print_details(reply: "api.GetResponse") -> None:
    print_promise(reply)
    for risk in reply.risks:
        print_line(f"At risk: {risk.message}")
    delivery = reply.delivery
    if delivery.first_promised_date != delivery.last_promised_date:
        print_line(f"It was first promised for {delivery.first_promised_date}.")
    if delivery.shipped_on:
        print_line(f"It shipped on {delivery.shipped_on}. {delivery.cause_message}".rstrip())
    elif delivery.outcome:
        print_line(f"It was {delivery.outcome}.")
    rows = [
        (_truncate_timestamp(change.changed_at), change.kind, change.note)
        for change in reply.history
    ]
    print_table(("Time", "Event", "Note"), rows)


def print_list(reply: "api.ListResponse") -> None:
    if not reply.promises:
        report_progress("No promises match.")
    for promise in reply.promises:
        print_line(f"{_format_heading(promise)}, {promise.age_seconds / 3600:.1f} hours old")
        for line in promise.lines:
            print_line(f"{_INDENT}{line.sku}: {_format_schedule(line)}")
        for risk in promise.risks:
            print_line(f"{_INDENT}At risk: {risk.message}")


def print_proposals(reply: "api.RepromiseResponse") -> None:
    for proposal in reply.proposals:
        print_line(_format_heading(proposal))
        for risk in proposal.risks:
            print_line(f"{_INDENT}At risk: {risk.message}")
        for old, new in zip(proposal.old_lines, proposal.lines, strict=True):
            print_line(f"{_INDENT}{old.sku}: {_format_schedule(old)} -> {_format_schedule(new)}")
        for order in proposal.planned_orders:
            action = f"{_VERBS[_format_enum(order, 'kind')]} {order.quantity} {order.sku}"
            dates = _format_date_range(order.start_date, order.ready_date)
            print_line(f"{_INDENT}Planned: {action}, {dates}")
        for risk in proposal.remaining_risks:
            print_line(f"{_INDENT}Still at risk: {_format_projection(risk)}")
        if proposal.status.handed_over:
            print_line(f"{_INDENT}The ERP has this order: change it there too.")
    if reply.impact.orders:
        print_impact(reply.impact)
    if not reply.proposals:
        report_progress("No promise is at risk.")
    elif reply.applied:
        report_progress("The proposal was applied.")
    else:
        report_progress(f"Not applied. To apply it, add --apply --proposal {reply.proposal_id}")
    if reply.remaining:
        report_progress(f"{reply.remaining} more are at risk, for the next run.")


def print_availability(reply: "api.GetAvailabilityResponse") -> None:
    for site in reply.sites:
        columns = ["receipts", "demand", "held", "confirmed", "planned", "balance", "available"]
        if any(day.expired not in ("", "0") for day in site.days):
            columns.insert(-2, "expired")
        expired = f", {site.expired} expired" if site.expired not in ("", "0") else ""
        prefix = f"{site.site}: " if site.site else ""
        print_line(f"{prefix}{site.on_hand} on hand, safety stock {site.safety_stock}{expired}")
        rows = [(day.date, *(getattr(day, name) for name in columns)) for day in site.days]
        active_rows = [row for row in rows[1:] if set(row[1:-2]) != {"0"}]
        print_table(("Day", *map(str.title, columns)), [rows[0], *active_rows])
    report_supply_age(reply.supply)


def print_planned_orders(reply: "api.ListPlannedOrdersResponse") -> None:
    rows = []
    for entry in reply.orders:
        order = entry.order
        cells = (_VERBS[_format_enum(order, "kind")], order.quantity, order.sku, order.site)
        origin = "ERP" if _is_from_erp(entry) else "canship"
        owner = (entry.promise_id, origin, entry.reference)
        rows.append((order.start_date, order.ready_date, *cells, *owner))
    if rows:
        headers = ("Start", "Ready", "Action", "Quantity", "SKU", "Site")
        print_table((*headers, "Promise", "Origin", "Order"), rows)
    else:
        report_progress("There are no planned orders to place.")


def report_supply_age(supply: "api.SupplyAge") -> None:
    if not supply.known:
        report_progress("Supply is unknown. Import a snapshot of stock to get dates.")
    else:
        stale_note = ", which is too old for holds" if supply.stale else ""
        as_of, hours = _truncate_timestamp(supply.as_of), supply.age_seconds / 3600
        report_progress(f"Supply is as of {as_of}, {hours:.1f} hours ago{stale_note}.")


def _explain_line(line: "api.LinePromise") -> Iterator[str]:
    yield f"{line.quantity} {line.sku}" + (f" from {line.site}" if line.site else "")
    if line.supply_unknown:
        yield f"{_INDENT}no date, since supply is unknown"
    for shipment in line.schedule:
        arrival = f", arrive {shipment.arrive_date}" if shipment.arrive_date else ""
        site = f" from {shipment.site}" if shipment.site != line.site else ""
        yield f"{_INDENT}{shipment.quantity} ship {shipment.ship_date}{site}{arrival}"
        yield from _indent_lines(_indent_lines(_explain_sources(shipment.sources)))
    if line.unmet_quantity not in ("", "0"):
        yield f"{_INDENT}{_format_unmet_quantity(line)}. {line.constraint.message}".rstrip()
    for substitute in line.substitutes:
        role = "Its successor" if substitute.supersedes else "The alternative"
        shipments = _format_shipments(substitute.schedule)
        yield f"{_INDENT}{role} {substitute.sku} could ship {shipments}."


def _explain_sources(sources: Iterable["api.Source"]) -> Iterator[str]:
    for kind, group in groupby(sources, lambda source: _format_enum(source, "kind")):
        same_kind = list(group)
        if kind == "receipt" and len(same_kind) > 2:
            total = _sum_quantities(source.quantity for source in same_kind)
            yield f"{total} from {len(same_kind)} receipts, the last due {same_kind[-1].date}"
            continue
        for source in same_kind:
            yield f"{source.quantity} {_format_source(source)}"
            yield from _indent_lines(_explain_order(source.planned_order))


def _explain_order(order: "api.PlannedOrder") -> Iterator[str]:
    for (step, work_center), days in groupby(order.operations, lambda o: (o.step, o.work_center)):
        operations = list(days)
        minutes = _sum_quantities(operation.minutes for operation in operations)
        dates = _format_date_range(operations[0].date, operations[-1].date)
        yield f"step {step}, {work_center}: {minutes} minutes, {dates}"
    for component in order.components:
        label = f"{component.quantity} {component.sku}"
        label += f" at {component.site}" if component.site != order.site else ""
        label += " (comes last)" if component.sku == order.waits_for_sku else ""
        if len(component.sources) == 1:
            yield f"{label} {_format_source(component.sources[0])}"
            yield from _indent_lines(_explain_order(component.sources[0].planned_order))
        else:
            yield f"{label}:"
            yield from _indent_lines(_explain_sources(component.sources))


def _format_source(source: "api.Source") -> str:
    kind, order = _format_enum(source, "kind"), source.planned_order
    if kind == "stock":
        return "from stock"
    if kind == "receipt":
        return " ".join(filter(None, ("from receipt", source.reference, "due", source.date)))
    if kind == "surplus":
        return f"from the surplus of a lot planned for another order, ready {source.date}"
    if kind == "kit":
        return "from its components"
    lot = f" of {order.quantity}" if order.quantity != source.quantity else ""
    dates = _format_date_range(order.start_date, order.ready_date)
    planned = f"{kind} #{order.number}{lot}, {dates}"
    return f"from stock, replaced by {planned}" if source.replaces_stock else f"from {planned}"


def _format_projection(risk: "api.Risk") -> str:
    outlook = f"by {risk.projected_date}" if risk.projected_date else "with no date"
    return f"{risk.quantity} {risk.sku} {outlook}"


def _format_heading(promise: "api.ListedPromise | api.Proposal | api.OrderImpact") -> str:
    status = promise.status
    attributes = (
        _format_enum(status, "state"),
        "entered in the ERP" if _is_from_erp(status) else "",
        status.customer_id and f"customer {status.customer_id}",
        status.reference and f"order {status.reference}",
        f"priority {status.priority}" if status.priority else "",
    )
    return f"{promise.promise_id}: {', '.join(filter(None, attributes))}"


def _format_schedule(line: "api.LinePromise") -> str:
    unmet = _format_unmet_quantity(line) if line.unmet_quantity != "0" else ""
    return ", ".join(filter(None, (_format_shipments(line.schedule), unmet)))


def _format_unmet_quantity(line: "api.LinePromise") -> str:
    backorder = f" ({line.backorder_quantity} on backorder)" if line.backorder_quantity else ""
    return f"{line.unmet_quantity} unmet{backorder}"


def _is_from_erp(message: "api.PromiseStatus | api.NeededOrder") -> bool:
    return _format_enum(message, "origin") == "erp"


def _format_shipments(schedule: Iterable["api.Shipment"]) -> str:
    return ", ".join(f"{shipment.quantity} on {shipment.ship_date}" for shipment in schedule)


def _format_enum(message: Any, field: str) -> str:
    """Return the last word of an enum value's name: `held` for PROMISE_STATE_HELD."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return str(values[getattr(message, field)].name.rpartition("_")[2].lower())


def _sum_quantities(quantities: Iterable[str]) -> str:
    return format_quantity(sum(map(Decimal, quantities), Decimal(0)))


def _truncate_timestamp(instant: str) -> str:
    return re.sub(r"\.[0-9]+", "", instant)


def _format_date_range(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def _indent_lines(lines: Iterable[str]) -> Iterator[str]:
    return (_INDENT + line for line in lines)
