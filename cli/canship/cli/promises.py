"""Commands that check, hold, confirm, release, list and re-promise."""

import uuid
from enum import StrEnum
from typing import Annotated, Any

import typer

from canship.cli import promise_text
from canship.cli.connection import JsonOption, ServerOption, call_rpc, open_connection, print_json
from canship.cli.context import get_settings, report_progress
from canship.cli.options import RegionOption, SplitSitesOption
from canship.cli.unknown_customer import report_unknown_customer
from canship.core.errors import InvalidInputError

app = typer.Typer()

_MAX_INT32 = 2**31 - 1


class DeliveryChoice(StrEnum):
    partial = "partial"
    line = "line"
    order = "order"


PromiseIdArgument = Annotated[str, typer.Argument(metavar="PROMISE_ID")]
LinesArgument = Annotated[list[str], typer.Argument(metavar="SKU=QTY[:UNIT]...")]
DateOption = Annotated[str, typer.Option(metavar="DATE", help="The requested arrival date.")]
SiteOption = Annotated[str, typer.Option(help="Only this site.")]
DeliveryOption = Annotated[
    DeliveryChoice | None, typer.Option(help="Split lines, complete lines, or one shipment.")
]
RequestIdOption = Annotated[
    str | None, typer.Option(metavar="ID", help="Idempotency key. Default: a new UUID.")
]
DaysOption = Annotated[int, typer.Option(min=1, max=_MAX_INT32, help="Number of days, from today.")]


@app.command("promise")
def promise_order(
    context: typer.Context,
    lines: LinesArgument,
    customer: Annotated[str, typer.Option(metavar="ID", help="The customer id.")] = "",
    by: DateOption = "",
    site: SiteOption = "",
    delivery: DeliveryOption = None,
    region: RegionOption = "",
    split_sites: SplitSitesOption = None,
    hold: Annotated[bool, typer.Option("--hold", help="Reserve the supply.")] = False,
    hold_seconds: Annotated[
        int | None, typer.Option(min=1, max=_MAX_INT32, help="Duration of the hold.")
    ] = None,
    priority: Annotated[
        int, typer.Option(min=-_MAX_INT32, max=_MAX_INT32, help="Rank in a shortage; highest wins.")
    ] = 0,
    preempt: Annotated[
        bool, typer.Option("--preempt", help="Also show what lower priorities could give up.")
    ] = False,
    preemption: Annotated[
        str, typer.Option(metavar="ID", help="Hold what --preempt showed under this id.")
    ] = "",
    request_id: RequestIdOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check what can be delivered when, or hold it."""
    if not hold and (hold_seconds or preemption):
        raise InvalidInputError("--hold-seconds and --preemption require --hold.")
    if priority and not (hold or preempt):
        raise InvalidInputError("--priority requires --hold or --preempt.")
    if hold and preempt and not preemption:
        raise InvalidInputError(
            "Run --preempt without --hold first, and then with the options that it prints."
        )
    order = {"customer_id": customer, **_build_order_fields(lines, by, site, delivery)}
    order |= {"region": region, "split_sites": split_sites}
    if hold:
        order |= {"request_id": request_id, "hold_seconds": hold_seconds, "priority": priority}
        reply = _send_request(context, "Hold", preemption_id=preemption, **order)
        if not reply.promise_id:
            report_progress("No supply could be reserved, so no promise was created.")
    else:
        reply = _send_request(context, "Check", preempt=preempt, priority=priority, **order)
    report_unknown_customer(get_settings(context), server, reply, customer)
    (print_json if as_json else promise_text.print_promise)(reply)
    if preempt and not (hold or as_json):
        promise_text.print_preemption(reply)


@app.command("amend")
def amend_promise(
    context: typer.Context,
    promise_id: PromiseIdArgument,
    lines: Annotated[list[str] | None, typer.Argument(metavar="[SKU=QTY[:UNIT]]...")] = None,
    priority: Annotated[
        int | None, typer.Option(min=-_MAX_INT32, max=_MAX_INT32, help="The new priority.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show whom --priority would delay.")
    ] = False,
    by: DateOption = "",
    site: SiteOption = "",
    delivery: DeliveryOption = None,
    region: RegionOption = "",
    split_sites: SplitSitesOption = None,
    request_id: RequestIdOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a promise's lines, or change its priority.

    Fails if the unmet quantity would increase, or a shipment would be later.
    """
    order = _build_order_fields(lines or [], by, site, delivery)
    order |= {"priority": priority, "dry_run": dry_run}
    order |= {"region": region, "split_sites": split_sites}
    reply = _send_request(context, "Amend", promise_id=promise_id, request_id=request_id, **order)
    report_unknown_customer(get_settings(context), server, reply, reply.status.customer_id)
    (print_json if as_json else promise_text.print_promise)(reply)
    if dry_run:
        report_progress("This was a dry run: nothing was stored.")


@app.command("confirm")
def confirm_promise(
    context: typer.Context,
    promise_id: PromiseIdArgument,
    reference: Annotated[str, typer.Option(metavar="ORDER", help="The ERP's order number.")] = "",
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Confirm the hold even if it is at risk.")
    ] = False,
    request_id: RequestIdOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a hold permanent."""
    fields = {"promise_id": promise_id, "reference": reference, "accept_risk": accept_risk}
    reply = _send_request(context, "Confirm", request_id=request_id, **fields)
    (print_json if as_json else promise_text.print_status)(reply)


@app.command("release")
def release_promise(
    context: typer.Context,
    promise_id: PromiseIdArgument,
    request_id: RequestIdOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Release a promise's reservations."""
    reply = _send_request(context, "Release", promise_id=promise_id, request_id=request_id)
    (print_json if as_json else promise_text.print_status)(reply)


@app.command("promises")
def list_promises(
    context: typer.Context,
    promise_id: Annotated[
        str | None, typer.Argument(metavar="[PROMISE_ID]", help="Show this promise.")
    ] = None,
    at_risk: Annotated[bool, typer.Option("--at-risk", help="Only promises at risk.")] = False,
    not_taken_over: Annotated[
        bool, typer.Option("--not-taken-over", help="Confirmed, and not yet in the ERP.")
    ] = False,
    customer: Annotated[str, typer.Option(metavar="ID", help="Only this customer's.")] = "",
    reference: Annotated[str, typer.Option(metavar="ORDER", help="Only this ERP order's.")] = "",
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="Part of an order number or a customer's name.")
    ] = "",
    sku: Annotated[str, typer.Option(help="Open promises that ship or need this SKU.")] = "",
    work_center: Annotated[
        str, typer.Option(metavar="NAME", help="Open promises that use this work center.")
    ] = "",
    supply_order: Annotated[
        str, typer.Option(metavar="ORDER", help="Open promises that rely on this ERP order.")
    ] = "",
    from_date: Annotated[
        str, typer.Option("--from", metavar="DATE", help="Open promises that ship from this day.")
    ] = "",
    to_date: Annotated[
        str, typer.Option("--to", metavar="DATE", help="Open promises that ship by this day.")
    ] = "",
    limit: Annotated[int, typer.Option(min=1, help="Maximum number of promises.")] = 100,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List promises, or explain one."""
    from canship.v1 import promise_pb2 as api

    if at_risk + not_taken_over + (promise_id is not None) > 1:
        raise InvalidInputError("Give only one of a promise id, --at-risk and --not-taken-over.")
    if promise_id is not None:
        reply = _send_request(context, "Get", promise_id=promise_id)
        (print_json if as_json else promise_text.print_details)(reply)
        return
    request = api.ListRequest(
        customer_id=customer,
        reference=reference,
        search=search,
        sku=sku,
        work_center=work_center,
        supply_order_id=supply_order,
        from_ship_date=from_date,
        to_ship_date=to_date,
    )
    if at_risk or not_taken_over:
        request.filter = (
            api.PROMISE_FILTER_AT_RISK if at_risk else api.PROMISE_FILTER_NOT_TAKEN_OVER
        )
    reply = _fetch_pages(context, "List", request, "promises", limit)
    (print_json if as_json else promise_text.print_list)(reply)
    if reply.next_page_token:
        report_progress("More promises match. Increase --limit to list them.")


@app.command("repromise")
def repromise_orders(
    context: typer.Context,
    promise_ids: Annotated[list[str] | None, typer.Argument(metavar="[PROMISE_ID]...")] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Apply the proposal.")] = False,
    proposal: Annotated[
        str, typer.Option(metavar="ID", help="Apply only if the proposal id still matches.")
    ] = "",
    request_id: RequestIdOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Propose new dates for the promises at risk."""
    fields = {"apply": apply, "proposal_id": proposal, "promise_ids": promise_ids}
    reply = _send_request(context, "Repromise", request_id=request_id, **fields)
    (print_json if as_json else promise_text.print_proposals)(reply)


@app.command("availability")
def show_availability(
    context: typer.Context,
    sku: str,
    site: SiteOption = "",
    days: DaysOption = 60,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show an item's available-to-promise by day."""
    reply = _send_request(context, "GetAvailability", sku=sku, site=site, days=days)
    (print_json if as_json else promise_text.print_availability)(reply)


@app.command("planned-orders")
def list_planned_orders(
    context: typer.Context,
    site: SiteOption = "",
    sku: Annotated[str, typer.Option(help="Only orders for this SKU.")] = "",
    work_center: Annotated[str, typer.Option(metavar="NAME", help="Only orders that use it.")] = "",
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the planned orders of confirmed promises and of the ERP's demand."""
    from canship.v1.promise_pb2 import ListPlannedOrdersRequest

    request = ListPlannedOrdersRequest(site=site, sku=sku, work_center=work_center)
    reply = _fetch_pages(context, "ListPlannedOrders", request, "orders", _MAX_INT32)
    (print_json if as_json else promise_text.print_planned_orders)(reply)


def _build_order_fields(
    lines: list[str], by: str, site: str, delivery: DeliveryChoice | None
) -> dict[str, Any]:
    policy = delivery and f"DELIVERY_POLICY_{delivery.upper()}"
    order_lines = [*map(_parse_line, lines)]
    return {"lines": order_lines, "requested_date": by, "site": site, "delivery": policy}


def _parse_line(text: str) -> dict[str, str]:
    sku, equals, amount = text.rpartition("=")
    if not equals:
        raise InvalidInputError(
            f"Invalid line {text!r}; expected SKU=QUANTITY, such as A-100=12:box."
        )
    quantity, _, unit = amount.partition(":")
    return {"sku": sku, "quantity": quantity, "unit": unit}


def _send_request(context: typer.Context, name: str, **fields: Any) -> Any:
    """Call the RPC `name` with request `fields`. A `request_id` of None is replaced by a UUID."""
    from canship.server.transport.methods import METHODS

    if fields.get("request_id", "") is None:
        fields["request_id"] = str(uuid.uuid4())
    request = METHODS[name].request(**fields)
    return call_rpc(get_settings(context), context.params["server"], name, request)


def _fetch_pages(context: typer.Context, name: str, request: Any, field: str, limit: int) -> Any:
    """Return one reply whose repeated `field` merges pages, up to `limit` entries."""
    with open_connection(get_settings(context), context.params["server"]) as connection:
        request.page_size = min(limit, _MAX_INT32)
        reply = connection(name, request)
        while reply.next_page_token and (remaining := limit - len(getattr(reply, field))) > 0:
            request.page_token, request.page_size = (
                reply.next_page_token,
                min(remaining, _MAX_INT32),
            )
            reply.ClearField("next_page_token")
            reply.MergeFrom(connection(name, request))
    return reply
