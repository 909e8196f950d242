"""`canship opportunities`, `canship forecast` and `canship shortages`."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from canship.cli.connection import JsonOption, ServerOption, open_connection, print_json
from canship.cli.context import get_settings, print_table, report_progress
from canship.cli.options import create_output_option
from canship.cli.promise_text import report_supply_age
from canship.core.errors import InvalidInputError

if TYPE_CHECKING:
    from canship.v1 import prediction_pb2 as api

app = typer.Typer()

_DEFAULT_CUSTOMER_COUNT = 20
_DaysOption = Annotated[int, typer.Option(min=1, max=365, help="The horizon, from today.")]
_OutputOption = Annotated[
    Path | None, create_output_option("FILE.csv", "Write CSV there, not a table.")
]
_OPPORTUNITY_COLUMNS = (
    *("customer_id", "name", "order_probability", "expected_value", "likely_date", "reason"),
    *("last_order_date", "usual_interval_days", "usual_order_value", "overdue_days"),
    *("top_lines", "stopped_skus"),
)
_FORECAST_COLUMNS = (
    *("sku", "name", "site", "first_date", "last_date", "quantity_p50", "quantity_p90"),
)
_SHORTAGE_COLUMNS = (
    *("kind", "sku", "work_center", "name", "site", "short_date", "act_by", "quantity"),
    *("revenue_at_stake", "late_revenue", "affected_skus", "message"),
)


@app.command("opportunities")
def list_opportunities(
    context: typer.Context,
    days: _DaysOption = 14,
    k: Annotated[
        int | None, typer.Option("--k", min=1, help="Number of customers. Default: 20.")
    ] = None,
    all_customers: Annotated[bool, typer.Option("--all", help="Every customer, as CSV.")] = False,
    overdue: Annotated[
        bool, typer.Option("--overdue", help="Only regular customers who are overdue.")
    ] = False,
    stopped: Annotated[
        bool, typer.Option("--stopped", help="Only customers who stopped buying a regular SKU.")
    ] = False,
    lines: Annotated[int, typer.Option(min=0, max=10, help="Top lines of each customer.")] = 3,
    output: _OutputOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List whom to call: customers by the expected value of their orders."""
    from canship.v1 import prediction_pb2 as api

    if all_customers and k:
        raise InvalidInputError("Specify either --k or --all.")
    if overdue and stopped:
        raise InvalidInputError("Specify either --overdue or --stopped.")
    limit = sys.maxsize if all_customers else k or _DEFAULT_CUSTOMER_COUNT
    name = "OVERDUE" if overdue else "STOPPED_BUYING" if stopped else "UNSPECIFIED"
    request = api.ListOpportunitiesRequest(
        days=days,
        filter=api.OpportunityFilter.Value(f"OPPORTUNITY_FILTER_{name}"),
        line_count=lines,
    )
    reply = _list_pages(context, server, "ListOpportunities", request, "opportunities", limit)
    if output or (all_customers and not as_json):
        rows = (
            (each, {"reason": each.reason.sentence, **_format_items(each)})
            for each in reply.opportunities
        )
        _write_rows(_OPPORTUNITY_COLUMNS, rows, output)
    if as_json:
        print_json(reply)
    elif not (output or all_customers):
        headers = ("Customer", "Name", "Probability", "Expected value", "Likely", "Why")
        table = [
            (
                *(each.customer_id, each.name, f"{each.order_probability:.0%}"),
                *(f"{each.expected_value:,.0f}", each.likely_date, each.reason.sentence),
                *_format_items(each).values(),
            )
            for each in reply.opportunities
        ]
        _print_rows((*headers, "Top lines", "Stopped buying"), table, "No customer matches.")
    _report_basis(reply.basis)


@app.command("forecast")
def list_forecasts(
    context: typer.Context,
    days: _DaysOption = 28,
    sku: Annotated[list[str] | None, typer.Option(help="Only this SKU. Repeatable.")] = None,
    by_week: Annotated[bool, typer.Option("--by-week", help="A row for each 7 days.")] = False,
    by_site: Annotated[bool, typer.Option("--by-site", help="A row for each site.")] = False,
    output: _OutputOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Forecast the quantity of each SKU that will be ordered."""
    from canship.v1.prediction_pb2 import ListForecastsRequest

    request = ListForecastsRequest(days=days, skus=sku, by_week=by_week, by_site=by_site)
    reply = _list_pages(context, server, "ListForecasts", request, "forecasts")
    if output:
        _write_rows(_FORECAST_COLUMNS, ((each, {}) for each in reply.forecasts), output)
    if as_json:
        print_json(reply)
    elif not output:
        table = [
            (
                *(each.sku, each.name, each.site, each.first_date, each.last_date),
                *(f"{each.quantity_p50:,.1f}", f"{each.quantity_p90:,.1f}"),
            )
            for each in reply.forecasts
        ]
        headers = ("SKU", "Name", "Site", "From", "To", "Median", "90th percentile")
        subject = "No such SKU" if sku else "No SKU"
        _print_rows(headers, table, f"{subject} was ordered in the year before today.")
    _report_basis(reply.basis)


@app.command("shortages")
def list_shortages(
    context: typer.Context,
    days: _DaysOption = 56,
    high_demand: Annotated[
        bool, typer.Option("--high-demand", help="Plan for the 90th percentile, not the median.")
    ] = False,
    output: _OutputOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the SKUs, components and work centers that the forecast will exhaust.

    Nothing is reserved.
    """
    from canship.v1 import prediction_pb2 as api

    def format_kind(shortage: api.Shortage) -> str:
        return api.ShortageKind.Name(shortage.kind).removeprefix("SHORTAGE_KIND_").lower()

    request = api.ListShortagesRequest(days=days, high_demand=high_demand)
    reply = _list_pages(context, server, "ListShortages", request, "shortages")
    if output:
        rows = (
            (each, {"kind": format_kind(each), "affected_skus": "; ".join(each.affected_skus)})
            for each in reply.shortages
        )
        _write_rows(_SHORTAGE_COLUMNS, rows, output)
    if as_json:
        print_json(reply)
    elif not output:
        table = [
            (
                *(format_kind(each), each.sku or each.work_center, each.name, each.site),
                *(each.short_date, each.act_by or "no supply", f"{each.quantity:,.0f}"),
                *(f"{each.revenue_at_stake:,.0f}", f"{each.late_revenue:,.0f}"),
            )
            for each in reply.shortages
        ]
        headers = ("Kind", "Short of", "Name", "Site", "From", "Act by", "Quantity")
        if_empty = "Supply covers the forecast." if reply.basis.newest_order else "No forecast."
        _print_rows((*headers, "At stake", "Late anyway"), table, if_empty)
    _report_basis(reply.basis)
    if reply.supply.stale:
        report_supply_age(reply.supply)


def _list_pages(
    context: typer.Context,
    server: str | None,
    method: str,
    request: Any,
    field: str,
    limit: int = sys.maxsize,
) -> Any:
    """Return the first page's reply, with up to `limit` entries of all pages in its `field`."""
    with open_connection(get_settings(context), server) as connection:
        request.page_size = min(limit, 1_000)
        reply = connection(method, request)
        entries = getattr(reply, field)
        while reply.next_page_token and len(entries) < limit:
            request.page_token = reply.next_page_token
            request.page_size = min(limit - len(entries), 1_000)
            page = connection(method, request)
            entries.extend(getattr(page, field))
            reply.next_page_token = page.next_page_token
    return reply


def _format_items(opportunity: "api.Opportunity") -> dict[str, str]:
    lines = []
    for line in opportunity.lines:
        dates = [f" by {each.arrive_date or each.ship_date}" for each in line.promise.schedule]
        lines.append(f"{line.quantity} {line.sku}{dates[-1] if dates else ''}")
    stopped_skus = (item.sku for item in opportunity.stopped_items)
    return {"top_lines": "; ".join(lines), "stopped_skus": "; ".join(stopped_skus)}


def _write_rows(
    columns: tuple[str, ...], rows: Iterable[tuple[Any, Mapping[str, str]]], output: Path | None
) -> None:
    """Write CSV. Each of `rows` is a message, and the cells that replace its fields."""
    import polars as pl

    from canship.core.importer.formats.csv_export import write_csv

    cells = [
        [texts[name] if name in texts else getattr(message, name) for name in columns]
        for message, texts in rows
    ]
    frame = pl.DataFrame(cells, columns, orient="row")
    frame = frame.with_columns(pl.col(pl.String).replace("", None))
    if output:
        with output.open("wb") as file:
            write_csv(frame, file)
    else:
        write_csv(frame, sys.stdout.buffer)


def _print_rows(headers: tuple[str, ...], rows: Sequence[Sequence[str]], if_empty: str) -> None:
    """Print a table without its empty columns."""
    if not rows:
        report_progress(if_empty)
        return
    indexes = [index for index in range(len(headers)) if any(row[index] for row in rows)]
    print_table([headers[i] for i in indexes], ([row[i] for i in indexes] for row in rows))


def _report_basis(basis: "api.PredictionBasis") -> None:
    report_progress(f"From {basis.first_date} to {basis.last_date}. Method: {basis.method}.")
    for note in basis.notes:
        report_progress(note)
