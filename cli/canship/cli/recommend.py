"""`canship recommend` and `canship similar`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from canship.cli.connection import JsonOption, ServerOption, call_rpc, open_connection, print_json
from canship.cli.context import get_settings, print_table, report_progress
from canship.cli.options import RegionOption, SplitSitesOption, create_output_option
from canship.cli.promise_text import report_supply_age
from canship.cli.unknown_customer import report_unknown_customer
from canship.core.errors import InvalidInputError

if TYPE_CHECKING:
    from canship.v1.recommendation_pb2 import RecommendResponse

app = typer.Typer()

LineCountOption = Annotated[int, typer.Option("--k", min=1, max=100, help="Number of lines.")]
StringList = list[str] | None


@app.command("recommend")
def recommend_items(
    context: typer.Context,
    customer: Annotated[str | None, typer.Argument(help="A customer id.")] = None,
    k: LineCountOption = 10,
    new: Annotated[bool, typer.Option("--new", help="Only SKUs never bought before.")] = False,
    with_skus: Annotated[
        StringList,
        typer.Option("--with", metavar="SKU[=QTY]", help="A line of the order in progress."),
    ] = None,
    by: Annotated[str, typer.Option(metavar="DATE", help="Only what arrives by then.")] = "",
    site: Annotated[str, typer.Option(help="The site to ship from.")] = "",
    region: RegionOption = "",
    split_sites: SplitSitesOption = None,
    category: Annotated[StringList, typer.Option(help="Only from this category.")] = None,
    exclude: Annotated[StringList, typer.Option(metavar="SKU", help="An SKU to exclude.")] = None,
    among: Annotated[StringList, typer.Option(metavar="SKU", help="Rank only these.")] = None,
    max_per_category: Annotated[int, typer.Option(min=0, max=100, help="0 is no cap.")] = 0,
    all_customers: Annotated[bool, typer.Option("--all", help="Every customer, as CSV.")] = False,
    drafts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --all: orders to complete, as customer_id,sku."),
    ] = None,
    output: Annotated[
        Path | None, create_output_option("FILE.csv", "With --all. Default: standard output.")
    ] = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Suggest lines that can be promised together.

    List options may be repeated.
    """
    from canship.v1.recommendation_pb2 import RecommendRequest

    if all_customers == (customer is not None):
        raise InvalidInputError("Specify either one customer id or --all.")
    if all_customers and (with_skus or as_json):
        raise InvalidInputError("--with and --json require one customer. With --all, use --drafts.")
    if not all_customers and (drafts or output):
        raise InvalidInputError("--drafts and --output require --all.")
    settings = get_settings(context)
    request = RecommendRequest(
        customer_id=customer or "",
        k=k,
        only_new=new,
        requested_date=by,
        site=site,
        region=region,
        split_sites=bool(split_sites),
        categories=category,
        excluded_skus=exclude,
        candidate_skus=among,
        max_per_category=max_per_category,
    )
    if all_customers:
        from canship.cli.recommend_all import read_drafts, write_all_recommendations

        orders = read_drafts(settings, drafts) if drafts else None
        with open_connection(settings, server) as connection:
            write_all_recommendations(connection, request, orders, output)
        return
    for line in with_skus or ():
        sku, _, quantity = line.rpartition("=") if "=" in line else (line, "", "")
        request.order_lines.add(sku=sku, quantity=quantity)
    reply = call_rpc(settings, server, "Recommend", request)
    report_unknown_customer(settings, server, reply, customer)
    (print_json if as_json else print_recommendation)(reply)


@app.command("similar")
def list_similar_items(
    context: typer.Context,
    sku: str,
    k: LineCountOption = 10,
    customer: Annotated[
        str, typer.Option(metavar="ID", help="Apply this customer's restrictions.")
    ] = "",
    server: ServerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the nearest items."""
    from canship.v1.recommendation_pb2 import ListSimilarItemsRequest

    request = ListSimilarItemsRequest(sku=sku, k=k, customer_id=customer)
    settings = get_settings(context)
    reply = call_rpc(settings, server, "ListSimilarItems", request)
    report_unknown_customer(settings, server, reply, customer)
    if as_json:
        print_json(reply)
    elif reply.items:
        rows = [(item.sku, item.name, f"{item.score:.2f}") for item in reply.items]
        print_table(("SKU", "Name", "Similarity"), rows)
    else:
        report_progress(f"Model version {reply.model_version} knows no item like this one.")


def print_recommendation(reply: "RecommendResponse") -> None:
    from canship.v1 import recommendation_pb2 as api

    fallback_messages = {
        api.FALLBACK_CONTROL_GROUP: "This customer is in the control group of an experiment.",
        api.FALLBACK_UNKNOWN_CUSTOMER: "This customer has no history, so these are not personal.",
        api.FALLBACK_NO_MODEL: "No model is live, so counts rank these. See `canship train`.",
        api.FALLBACK_RECENT_DEMAND: "The lines that the model did not score follow recent demand.",
        api.FALLBACK_IN_PROCESS: "Triton did not answer, so the gateway scored these itself.",
    }
    source_names = {
        api.ANSWERED_BY_MAIN_MODEL: f"the main model of version {reply.model_version}",
        api.ANSWERED_BY_COLD_START: f"the cold-start model of version {reply.model_version}",
        api.ANSWERED_BY_PEERS: "what sells in the customer's segment and region",
        api.ANSWERED_BY_COUNTS: "counts of orders",
    }
    rows = []
    for line in reply.items:
        days = [shipment.ship_date for shipment in line.promise.schedule] or ["unknown"]
        ship_dates = " to ".join(dict.fromkeys([days[0], days[-1]]))
        probability = f"{line.probability:.0%}" if line.HasField("probability") else ""
        numbers = probability, line.quantity, line.value
        rows.append((line.sku, line.name, *numbers, ship_dates, line.reason.sentence))
    if rows:
        print_table(("SKU", "Name", "Chance", "Quantity", "Value", "Ships", "Why"), rows)
    elif api.FALLBACK_CONTROL_GROUP not in reply.fallbacks:
        report_progress(
            "Nothing can be offered. `canship check` reports what is missing from the store."
        )
    if rows and reply.answered_by in source_names:
        report_progress(f"Answered by {source_names[reply.answered_by]}.")
    for fallback in reply.fallbacks:
        report_progress(fallback_messages.get(fallback, "The gateway used a fallback."))
    if reply.unknown_skus:
        report_progress(f"Ignored SKUs that are in no table: {', '.join(reply.unknown_skus)}.")
    if rows and (reply.supply.stale or not reply.supply.known):
        report_supply_age(reply.supply)
