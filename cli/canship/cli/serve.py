"""`canship serve`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from canship.cli.context import get_settings, report_progress

if TYPE_CHECKING:
    from canship.server.serve import Endpoints

app = typer.Typer()


@app.command("serve")
def serve_gateway(
    context: typer.Context,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="gRPC address. Default: 127.0.0.1:50051."),
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="HTTP address. Default: 127.0.0.1:8051, or a free port with --listen.",
        ),
    ] = None,
    triton: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Triton address. Default: in-process.")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="Worker processes. Default: 1.")] = None,
) -> None:
    """Run the gateway."""
    # Polars reads this when it is imported. By default its allocator keeps megabytes of freed
    # memory for each of the gateway's many threads. A parent that uses Polars has set it too.
    options = ("narenas:1,tcache_max:256", os.environ.get("_RJEM_MALLOC_CONF"))
    os.environ["_RJEM_MALLOC_CONF"] = ",".join(filter(None, options))

    from canship.server.serve import serve_worker
    from canship.server.workers import serve_workers

    def print_endpoints(endpoints: "Endpoints") -> None:
        report_progress(f"gRPC {endpoints.grpc}\nHTTP {endpoints.http}")

    settings = get_settings(context, listen=listen, http=http, triton=triton, workers=workers)
    (serve_workers if settings.workers > 1 else serve_worker)(settings, print_endpoints)
