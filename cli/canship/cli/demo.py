"""`canship demo`: the main workflow end to end, on the sample plant."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from canship.cli.context import get_settings, report_progress
from canship.core.errors import InvalidInputError

if TYPE_CHECKING:
    from canship.core.settings import Settings

app = typer.Typer()


@app.command("demo")
def run_demo(context: typer.Context) -> None:
    """Train on a sample plant, serve it, and order from it.

    It runs in a temporary directory. To keep the data, set --home to a new or empty directory.
    """
    import asyncio

    from canship.core.settings import Settings

    home: Path | None = context.obj["home"]
    if home and home.exists() and any(home.iterdir()):
        raise InvalidInputError(f"{home} is not empty. Set --home to a new directory, or omit it.")
    with tempfile.TemporaryDirectory(prefix="canship-demo-") as temporary_directory:
        # Use default settings only: the user's settings could point to a production store.
        settings = Settings.model_construct(
            home=home or Path(temporary_directory),
            now=get_settings(context).now,
            listen="127.0.0.1:0",
            text_encoder="none",
        )
        customer_id = _prepare_demo_home(settings)
        asyncio.run(_serve_and_place_order(settings, customer_id))
    if home:
        report_progress(f"\nTo continue with this plant: canship --home {home} serve")


def _prepare_demo_home(settings: "Settings") -> str:
    """Import the sample tables, train, and return the id of the customer with the most lines."""
    from canship.cli.sample_data import generate_sample_tables, write_sample_tables
    from canship.core.importer.pipeline import import_paths
    from canship.core.store import Store
    from canship.trainer.pipeline import train_and_publish

    tables = generate_sample_tables(settings.clock().date())
    report_progress(f"Importing a sample pump plant, with {len(tables['orders']):,} order lines.")
    write_sample_tables(tables, settings.home / "tables")
    with Store(settings) as store:
        import_paths(store, settings, [settings.home / "tables"])
    result = train_and_publish(settings, force=True, report_progress=report_progress)
    report_progress(result.message)
    return str(tables["orders"]["customer_id"].drop_nulls().mode().min())


async def _serve_and_place_order(settings: "Settings", customer_id: str) -> None:
    from canship.cli.promise_text import print_promise
    from canship.cli.recommend import print_recommendation
    from canship.clients import AsyncClient
    from canship.server.serve import run_gateway
    from canship.v1.directory_pb2 import ListCustomersRequest
    from canship.v1.promise_pb2 import ConfirmRequest, HoldRequest, OrderLine
    from canship.v1.recommendation_pb2 import RecommendRequest

    async with run_gateway(settings) as endpoints, AsyncClient(endpoints.grpc) as client:
        report_progress(f"Serving gRPC on {endpoints.grpc}.")
        response = await client.directory.ListCustomers(ListCustomersRequest(query=customer_id))
        typer.echo(f"\nWhat will {response.customers[0].name} order next?\n")
        request = RecommendRequest(customer_id=customer_id)
        recommendation = await client.recommendations.Recommend(request)
        print_recommendation(recommendation)

        typer.echo("\nThey take the first three lines. Holding them:\n")
        lines = [OrderLine(sku=item.sku, quantity=item.quantity) for item in recommendation.items]
        hold_request = HoldRequest(customer_id=customer_id, lines=lines[:3])
        hold_request.recommendation_id = recommendation.recommendation_id
        held = await client.promises.Hold(hold_request)
        print_promise(held)
        confirmed = await client.promises.Confirm(
            ConfirmRequest(promise_id=held.promise_id, reference="SO-DEMO-1")
        )
        typer.echo(f"\nConfirmed {confirmed.promise_id} as order {confirmed.status.reference}.")
