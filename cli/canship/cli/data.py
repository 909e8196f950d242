"""The `import`, `export` and `check` commands."""

import sys
from contextlib import nullcontext, suppress
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from canship.cli.context import get_settings
from canship.cli.plan_tables import PLAN_TABLES, print_simulation, read_plan_table, start_simulation
from canship.core.errors import InvalidInputError

app = typer.Typer()

_DECIMAL_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


def _create_option(name: str, metavar: str | None, help_text: str) -> object:
    return typer.Option(name, metavar=metavar, help=help_text, show_default=False)


@app.command("import")
def import_files(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", show_default=False)],
    table: Annotated[
        str | None, _create_option("--table", "NAME", "Default: inferred from the file.")
    ] = None,
    mapping: Annotated[
        list[str] | None,
        _create_option("--map", "FIELD=EXPRESSION", "Read a column from a header, or from SQL."),
    ] = None,
    where: Annotated[
        list[str] | None,
        _create_option("--where", "[TABLE:]CONDITION", "Keep the rows for which this SQL is true."),
    ] = None,
    ignored_columns: Annotated[
        list[str] | None,
        _create_option(
            "--ignore-column", "[TABLE:]HEADER", "Declare that a column does not matter."
        ),
    ] = None,
    join: Annotated[
        Path | None, _create_option("--join", "FILE", "Order headers with customers and dates.")
    ] = None,
    sheet: Annotated[str | None, _create_option("--sheet", "NAME", "Excel sheet to read.")] = None,
    encoding: Annotated[
        str | None, _create_option("--encoding", "NAME", "If not UTF-8, UTF-16 or cp1252.")
    ] = None,
    decimal: Annotated[
        str | None, _create_option("--decimal", "point|comma", "The decimal mark, as in 1.234.")
    ] = None,
    dates: Annotated[
        DateOrder | None, _create_option("--dates", None, "The order of the parts of 03/04/26.")
    ] = None,
    set_aside: Annotated[
        Path | None,
        _create_option("--set-aside", "FILE", "Write invalid history rows here; import the rest."),
    ] = None,
    total_rows: Annotated[
        Literal["keep", "drop"] | None,
        _create_option("--total-rows", "keep|drop", "For total rows that do not add up."),
    ] = None,
    replace: Annotated[
        bool, _create_option("--replace", None, "Replace whole tables, not only matching keys.")
    ] = False,
    dry_run: Annotated[
        bool, _create_option("--dry-run", None, "Store nothing; list the orders affected.")
    ] = False,
    as_of: Annotated[
        str | None,
        _create_option(
            "--as-of",
            "TIMESTAMP",
            "When the supply was true. Default: its oldest file's time, or that of an earlier "
            "import of the same rows.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, _create_option("--keep", "TABLE", "Keep an omitted supply table.")
    ] = None,
    sites: Annotated[
        list[str] | None, _create_option("--site", "SITE", "Snapshot site. Default: all.")
    ] = None,
    force: Annotated[
        bool, _create_option("--force", None, "Let a snapshot drop most of a large table.")
    ] = False,
) -> None:
    """Load tables from CSV, Excel or Parquet files.

    In a directory, each file must be named after its table.
    """
    from canship.core.ids import normalize_id
    from canship.core.importer.pipeline import import_paths
    from canship.core.importer.sources.options import ImportOptions
    from canship.core.store import Store

    if decimal is not None and decimal not in _DECIMAL_MARKS:
        raise InvalidInputError(f"invalid --decimal {decimal!r}; expected point or comma")
    options = ImportOptions(
        table=table,
        mapping=dict(map(_parse_mapping, mapping or ())),
        where=where or (),
        ignored_columns=ignored_columns or (),
        sheet=sheet,
        encoding=encoding,
        decimal=decimal and _DECIMAL_MARKS[decimal],
        dates=dates and dates.value,
        join=join,
        set_aside=set_aside,
        total_rows=total_rows,
        replace=replace,
        dry_run=dry_run,
        as_of=None if as_of is None else _parse_as_of(as_of),
        keep=keep or (),
        sites=[normalize_id(site) for site in sites or ()],
        force=force,
    )
    settings = get_settings(context)
    with Store(settings) as store:
        simulation = start_simulation(store, settings) if dry_run else None
        observe_writes = simulation.observe_writes if simulation else nullcontext
        report = import_paths(store, settings, paths, options, observe_writes)
    typer.echo("\n".join(report.format_lines()))
    if simulation:
        print_simulation(simulation)


@app.command("export")
def export_table(
    context: typer.Context, table: Annotated[str, typer.Argument(metavar="TABLE")]
) -> None:
    """Print a stored table, `promises` or `planned_orders` as CSV."""
    from canship.core.importer.formats.csv_export import write_csv
    from canship.core.importer.sources.discovery import get_table
    from canship.core.store import Store

    if table in PLAN_TABLES:
        write_csv(read_plan_table(get_settings(context), table), sys.stdout.buffer)
        return
    definition = get_table(table)
    with Store(get_settings(context)) as store, store.begin_read() as transaction:
        rows = transaction.read_rows(definition)
    write_csv(rows, sys.stdout.buffer)


@app.command("check")
def check_data(
    context: typer.Context,
    strict: Annotated[
        bool, _create_option("--strict", None, "Exit with status 1 if anything is found.")
    ] = False,
) -> None:
    """Report stored data that would degrade recommendations or promises."""
    from canship.core.importer.findings import find_problems
    from canship.core.store import Store
    from canship.server.promises import Ledger
    from canship.server.promises.findings import find_plan_problems

    settings = get_settings(context)
    with Store(settings) as store:
        with store.begin_read() as transaction:
            findings = find_problems(transaction, settings.clock(), settings.max_supply_age_hours)
        findings += find_plan_problems(Ledger(store, settings, settings.clock))
    lines = [line for finding in findings for line in finding.format_lines()]
    typer.echo("\n".join(lines) or "No problems found.")
    if findings and strict:
        raise typer.Exit(1)


def _parse_mapping(text: str) -> tuple[str, str]:
    column, equals, header = text.partition("=")
    if not equals:
        raise InvalidInputError(f"invalid --map {text!r}; expected FIELD=HEADER, as in sku=Teil")
    return column.strip(), header.strip()


def _parse_as_of(text: str) -> datetime:
    with suppress(ValueError):
        if 1900 < (as_of := datetime.fromisoformat(text)).year < 9999:
            return as_of
    raise InvalidInputError(f"invalid --as-of {text!r}; expected a time like 2026-03-14T06:00Z")
