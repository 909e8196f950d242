"""The `triton` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from canship.cli.context import get_settings, report_progress

app = typer.Typer()


def _create_address_option(help_text: str) -> Any:
    return typer.Option(metavar="HOST:PORT", help=help_text)


def _create_pem_option(help_text: str) -> Any:
    return typer.Option(
        metavar="FILE", exists=True, dir_okay=False, resolve_path=True, help=help_text
    )


@app.command("triton")
def run_triton(
    context: typer.Context,
    listen: Annotated[str, _create_address_option("gRPC address.")] = "127.0.0.1:8001",
    http: Annotated[str | None, _create_address_option("Enables the HTTP API.")] = None,
    metrics: Annotated[str | None, _create_address_option("Enables Prometheus metrics.")] = None,
    tls_certificate: Annotated[Path | None, _create_pem_option("Certificate chain.")] = None,
    tls_key: Annotated[Path | None, _create_pem_option("The certificate's private key.")] = None,
    tls_client_ca: Annotated[Path | None, _create_pem_option("CA for mutual TLS.")] = None,
) -> None:
    """Run NVIDIA's Triton on the home's model repository.

    The first run installs it.
    """
    from canship.server.triton.launch import TritonEndpoints, exec_triton

    endpoints = TritonEndpoints(listen, http, metrics, tls_certificate, tls_key, tls_client_ca)
    settings = get_settings(context)
    exec_triton(settings.model_repository, endpoints, settings.inference_device, report_progress)
