"""The `sample` command."""

from pathlib import Path
from typing import Annotated

import typer

from canship.cli.context import get_settings, report_progress

app = typer.Typer()


@app.command("sample")
def write_sample_data(
    context: typer.Context,
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="Gets a CSV per table.")],
    scale: Annotated[
        int,
        typer.Option(min=1, max=1000, help="Times 200 SKUs, 200 customers, 10,000 lines a year."),
    ] = 1,
    years: Annotated[int, typer.Option(min=1, max=5, help="Years of order history.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="Equal seeds give equal tables.")] = 0,
) -> None:
    """Write a fictional pump manufacturer's tables, for `import`."""
    from canship.cli.sample_data import generate_sample_tables, write_sample_tables

    tables = generate_sample_tables(get_settings(context).clock().date(), seed, scale, years)
    write_sample_tables(tables, output_directory)
    summary = f"{len(tables)} tables, with {tables['orders'].height:,} order lines"
    report_progress(f"Wrote {summary}, to {output_directory}.")
