"""`canship assort`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from canship.cli.context import get_settings, print_table, report_progress
from canship.cli.options import create_day_option, create_output_option
from canship.core.errors import InvalidInputError

if TYPE_CHECKING:
    from canship.core.settings import Settings

_MAX_PRINTED_CHANGES = 15

app = typer.Typer()


def _create_list_option(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=f"{text} May be repeated.")


def _create_sku_file_option(option: str) -> object:
    text = f"{option} every SKU in this file's column sku."
    return typer.Option(metavar="FILE", exists=True, dir_okay=False, help=text)


@app.command("assort")
def select_assortment(
    context: typer.Context,
    size: Annotated[int, typer.Option(metavar="K", help="How many SKUs the warehouse holds.")],
    output: Annotated[
        Path | None, create_output_option("FILE.csv", "Write the range here. Default: print it.")
    ] = None,
    region: Annotated[
        list[str] | None, _create_list_option("NAME", "Serve this region's customers.")
    ] = None,
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compare with its stock. Alone, also serve its orders."),
    ] = None,
    include: Annotated[list[str] | None, _create_list_option("SKU", "Must be in.")] = None,
    exclude: Annotated[list[str] | None, _create_list_option("SKU", "Must stay out.")] = None,
    include_from: Annotated[Path | None, _create_sku_file_option("--include")] = None,
    exclude_from: Annotated[Path | None, _create_sku_file_option("--exclude")] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="forecast, network, search, reverse-exclude or greedy. Default: by backtest.",
        ),
    ] = None,
    until: Annotated[datetime | None, create_day_option("Use only orders before this day.")] = None,
    changes: Annotated[
        Path | None, create_output_option("FILE.csv", "Also write every SKU to add or drop.")
    ] = None,
    report: Annotated[Path | None, create_output_option("FILE.html", "Also write a page.")] = None,
) -> None:
    """Choose a forward warehouse's range.

    The range is the K SKUs that fill the most complete orders.
    """
    if size < 1:
        raise InvalidInputError(f"--size {size}: a range needs at least 1 SKU.")
    settings = get_settings(context)
    from canship.cli.reports import assortment as reports
    from canship.core.ids import normalize_id
    from canship.core.importer.formats.csv_export import write_csv
    from canship.core.store import Store
    from canship.trainer.assortment.loading import AssortmentConfig
    from canship.trainer.assortment.planning import plan_assortment

    config = AssortmentConfig(
        size=size,
        regions=[normalize_id(name) for name in region or ()],
        site=site and normalize_id(site),
        include=_collect_skus(settings, include, include_from),
        exclude=_collect_skus(settings, exclude, exclude_from),
        method=method,
        until=until.date() if until else None,
        requires_stock=changes is not None,
        seed=settings.seed,
    )
    with Store(settings) as store:
        plan = plan_assortment(store, config, settings.clock().date(), report_progress)
    for path, rows in ((output, plan.skus), (changes, plan.changes)):
        if path and rows is not None:
            with path.open("wb") as file:
                write_csv(rows, file)
    if report:
        report.write_text(reports.render_assortment(plan), "utf-8")
    sections = [] if output else [reports.build_sku_section(plan, "The range", plan.skus)]
    for section in (*sections, *reports.build_text_sections(plan, _MAX_PRINTED_CHANGES)):
        typer.echo(section.text)
        if section.rows:
            print_table(section.headers, section.rows)
        typer.echo()


def _collect_skus(settings: "Settings", skus: list[str] | None, path: Path | None) -> set[str]:
    from canship.core.ids import normalize_id
    from canship.core.importer.pipeline import read_file
    from canship.core.tables import Column, Table, TableGroup

    sku_table = Table("skus", TableGroup.MASTER, (), (Column("sku"),))
    file_skus = read_file(settings, path, sku_table)["sku"] if path else ()
    return {*map(normalize_id, skus or ()), *file_skus}
