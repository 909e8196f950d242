"""The `simulate` and `delivery-performance` commands."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from canship.cli import promise_text
from canship.cli.connection import JsonOption, ServerOption, call_rpc, print_json
from canship.cli.context import get_settings, print_line, print_table, report_progress
from canship.core.errors import InvalidInputError

if TYPE_CHECKING:
    from canship.v1 import decisions_pb2 as api

app = typer.Typer()


@app.command("simulate")
def simulate_changes(
    context: typer.Context,
    delay: Annotated[
        list[str] | None,
        typer.Option(metavar="ORDER=DAYS", help="Move a supply order's receipts by calendar days."),
    ] = None,
    stock: Annotated[
        list[str] | None,
        typer.Option(metavar="SKU=QTY", help="Add to the stock. Negative takes away."),
    ] = None,
    site: Annotated[str, typer.Option(help="The site of --stock.")] = "",
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the orders that a change of supply would delay or help. Nothing is stored.

    For changes in files, use `import --dry-run`.
    """
    from canship.v1.decisions_pb2 import SimulateChangesRequest

    if not (delay or stock):
        raise InvalidInputError("Give --delay or --stock. For files, use `import --dry-run`.")
    request = SimulateChangesRequest()
    for text in delay or ():
        order_id, _, days = text.rpartition("=")
        try:
            request.delays.add(supply_order_id=order_id, days=int(days))
        except ValueError:
            message = f"Invalid --delay {text!r}; expected ORDER=DAYS, such as PO-7=14."
            raise InvalidInputError(message) from None
    for text in stock or ():
        sku, equals, quantity = text.rpartition("=")
        if not equals:
            raise InvalidInputError(f"Invalid --stock {text!r}; expected SKU=QTY, such as A=-5.")
        request.movement.stock.add(sku=sku, quantity=quantity, site=site)
    reply = call_rpc(get_settings(context), server, "SimulateChanges", request)
    if as_json:
        print_json(reply)
    else:
        promise_text.print_impact(reply.impact)


@app.command("delivery-performance")
def show_delivery_performance(
    context: typer.Context,
    by: Annotated[
        Literal["month", "customer", "sku", "cause"], typer.Option(help="The grouping.")
    ] = "month",
    from_date: Annotated[str, typer.Option("--from", metavar="DATE", help="First ship date.")] = "",
    to_date: Annotated[str, typer.Option("--to", metavar="DATE", help="Last ship date.")] = "",
    customer: Annotated[str, typer.Option(metavar="ID", help="Only this customer's.")] = "",
    sku: Annotated[str, typer.Option(help="Only orders with this SKU.")] = "",
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the share of closed orders that shipped on time and in full."""
    from canship.v1.decisions_pb2 import GetDeliveryPerformanceRequest

    request = GetDeliveryPerformanceRequest(
        group_by=f"DELIVERY_GROUPING_{by.upper()}",  # type: ignore[arg-type]
        from_date=from_date,
        to_date=to_date,
        customer_id=customer,
        sku=sku,
    )
    reply = call_rpc(get_settings(context), server, "GetDeliveryPerformance", request)
    if as_json:
        print_json(reply)
    else:
        _print_performance(reply, "SKU" if by == "sku" else by.title())


def _print_performance(reply: "api.GetDeliveryPerformanceResponse", key_header: str) -> None:
    totals = reply.totals
    if totals.shipped_count or totals.cancelled_count:
        rows = [(f"{g.key} {g.subject}".strip(), *_format_totals(g.totals)) for g in reply.groups]
        headers = ("Shipped", "Kept first date", "Kept last date", "In full", "Late")
        print_table(
            (key_header, *headers, "Mean days late", "Cancelled"),
            [*rows, ("All", *_format_totals(totals))],
        )
    else:
        print_line("No closed order has a ship date.")
    if omitted_count := reply.group_count - len(reply.groups):
        report_progress(f"{omitted_count:,} more groups are not listed.")
    if totals.unreported_count:
        report_progress(
            f"{totals.unreported_count:,} closed orders are not counted. Send their outcome and "
            "shipped_on in closed_promises."
        )


def _format_totals(totals: "api.DeliveryTotals") -> list[str]:
    shipped_count = totals.shipped_count
    counts = (totals.kept_first_count, totals.kept_last_count, totals.in_full_count)
    shares = (f"{count / shipped_count:.1%}" if shipped_count else "" for count in counts)
    lateness = (str(totals.late_count), f"{totals.mean_days_late:.1f}" if totals.late_count else "")
    return [str(shipped_count), *shares, *lateness, str(totals.cancelled_count)]
