"""The `canship` command. Commands import what they need when they run, to start quickly."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from canship.cli import (
    access,
    assort,
    data,
    decisions,
    demo,
    erasure,
    events,
    loadtest,
    models,
    predictions,
    promises,
    recommend,
    sample,
    serve,
    supply,
    sync,
    training,
    triton,
)
from canship.cli.context import format_error, report_progress
from canship.core.errors import CanshipError, InvalidInputError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_DATA_MODULES = (demo, sample, loadtest, data, sync, training, assort)
_SERVING_MODULES = (
    recommend,
    predictions,
    promises,
    decisions,
    supply,
    serve,
    triton,
    models,
    access,
    erasure,
    events,
)
for module in (*_DATA_MODULES, *_SERVING_MODULES):
    app.add_typer(module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(version("canship"))
        raise typer.Exit


@app.callback()
def set_global_options(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Directory of the store, model_repository/ and canship.toml. Default: `.`",
        ),
    ] = None,
    now: Annotated[
        str | None, typer.Option(metavar="TIMESTAMP", help="Use this fixed time, for replays.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """What will this customer order, how many, and when can we really deliver it?"""
    context.obj = {"home": home, "now": now}


def main() -> None:
    # OpenMP threads busy-wait by default, which slows training severalfold on a loaded machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Imports allocate many objects and no garbage. Collections, then and at exit, would take a
    # third of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _validate_encoding(sys.argv[1:])
        app()
    except (CanshipError, OSError) as error:
        report_progress(format_error(error))
        sys.exit(1)
    finally:
        gc.freeze()


def _validate_encoding(arguments: list[str]) -> None:
    for argument in arguments:
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise InvalidInputError(
                f"The argument {os.fsencode(argument)!r} is not UTF-8. "
                "Set the terminal to UTF-8, or rename the file."
            ) from None
