"""The `sync` command."""

import re
import time
from contextlib import nullcontext
from typing import Annotated

import typer

from canship.cli.context import format_error, get_settings, print_line, report_progress
from canship.cli.plan_tables import print_simulation, start_simulation
from canship.core.errors import CanshipError, InvalidInputError, NotFoundError

app = typer.Typer()

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


@app.command("sync")
def sync_sources(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A source. Default: all, in turn.")
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Repeat at this interval, such as 90s, 5m or 1h."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Validate everything, but store nothing.")
    ] = False,
    full: Annotated[bool, typer.Option("--full", help="Read all history again.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Let a large table lose most of its rows.")
    ] = False,
) -> None:
    """Read the ERP databases that canship.toml lists under [sources]."""
    from canship.core.importer.database.sync import SyncOptions, sync_source
    from canship.core.store import Store

    interval_seconds = None if every is None else _parse_duration(every)
    if every and (force or full):
        raise InvalidInputError("--force and --full apply to one sync; omit them or --every")
    settings = get_settings(context)
    if not settings.sources:
        raise NotFoundError(
            f"{settings.home / 'canship.toml'} has no source. Add one, such as:\n"
            '  [sources.erp]\n  url = "postgresql://USER@HOST/DATABASE"\n'
            '  password_env = "ERP_PASSWORD"\n  profile = "tryton"'
        )
    if name is not None and name not in settings.sources:
        raise NotFoundError(f"unknown source {name!r}; expected {', '.join(settings.sources)}")
    options = SyncOptions(dry_run=dry_run, full=full, force=force)
    with Store(settings) as store:
        while True:
            started_at, has_failed = time.monotonic(), False
            for source in [name] if name else settings.sources:
                try:
                    simulation = start_simulation(store, settings) if dry_run else None
                    observe_writes = simulation.observe_writes if simulation else nullcontext
                    report = sync_source(store, settings, source, options, observe_writes)
                    for line in report.format_lines():
                        print_line(line)
                    if simulation:
                        print_simulation(simulation)
                except (CanshipError, OSError) as error:
                    report_progress(format_error(error))
                    has_failed = True
            if interval_seconds is None:
                raise typer.Exit(has_failed)
            # A sync that overruns the interval skips the starts that it has missed.
            time.sleep(interval_seconds - (time.monotonic() - started_at) % interval_seconds)


def _parse_duration(text: str) -> int:
    if match := re.fullmatch(r"([1-9][0-9]{0,4})([smhd])", text):
        return int(match[1]) * _UNIT_SECONDS[match[2]]
    raise InvalidInputError(f"invalid --every {text!r}; expected a duration such as 90s, 5m or 1h")
