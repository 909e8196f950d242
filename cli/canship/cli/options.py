"""Options shared by several commands."""

from pathlib import Path
from typing import Annotated

import typer

RegionOption = Annotated[str, typer.Option(help="The ship-to region. Default: the customer's.")]
SplitSitesOption = Annotated[
    bool | None,
    typer.Option("--split-sites/--no-split-sites", help="A line may ship from several sites."),
]


def create_output_option(metavar: str, text: str) -> object:
    """Create an output-file option whose directory is validated before the command runs."""
    return typer.Option(metavar=metavar, dir_okay=False, callback=_validate_parent, help=text)


def create_day_option(text: str) -> object:
    return typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help=text)


def _validate_parent(path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"Directory {path.parent} does not exist.")
    return path
