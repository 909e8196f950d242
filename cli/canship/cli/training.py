"""`canship train` and `canship evaluate`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from canship.cli.context import get_settings, report_progress
from canship.cli.options import create_day_option, create_output_option

EXIT_NOT_PROMOTED = 3  # The exit status when a version is published but not activated.

app = typer.Typer()

_ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The ranker: dsc-ncf (the default), dsc-ncf-ids, wide-deep, deepfm, dlrm, dssm, dffm, "
        "nemf, nesvd, autofm or nefm.",
    ),
]


@app.command("train")
def run_training(
    context: typer.Context,
    model: _ModelOption = None,
    until: Annotated[
        datetime | None, create_day_option("Use only data dated before this day.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Activate it even if it fails validation.")
    ] = False,
) -> None:
    """Train on the stored history and publish a version.

    Exit status 3: the version was published but not activated.
    """
    settings = get_settings(context, model=model)
    from canship.trainer import pipeline

    result = pipeline.train_and_publish(
        settings, until.date() if until else None, force, report_progress
    )
    if result.is_live:
        typer.echo(result.message)
    elif result.version:
        report_progress(
            f"{result.message} To serve it anyway: canship models activate {result.version}"
        )
        raise typer.Exit(EXIT_NOT_PROMOTED)
    elif result.message:
        report_progress(result.message)


@app.command("evaluate")
def run_evaluation(
    context: typer.Context,
    cutoff: Annotated[
        datetime | None,
        create_day_option(
            "Train before this day, and evaluate from it on. Default: about a month back."
        ),
    ] = None,
    model: _ModelOption = None,
    models: Annotated[
        str | None,
        typer.Option(metavar="all|A,B", help="A leaderboard of these rankers, with their costs."),
    ] = None,
    cold: Annotated[
        bool, typer.Option("--cold", help="Evaluate new customers on their first 1, 3 or 5 lines.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    report: Annotated[
        Path | None, create_output_option("FILE.html", "Also write a page with plots.")
    ] = None,
) -> None:
    """Compare the model with baselines on your own orders.

    Nothing is published.
    """
    settings = get_settings(context, model=model)
    if models is not None and (model or cold):
        raise typer.BadParameter(
            "It cannot be combined with --model or --cold.", param_hint="--models"
        )
    if cold and (cutoff or report):
        raise typer.BadParameter(
            "It cannot be combined with --cutoff or --report.", param_hint="--cold"
        )
    from canship.cli.reports import evaluation as reports
    from canship.trainer.evaluation.cold_start_comparison import compare_cold_start_methods
    from canship.trainer.evaluation.comparison import compare_model_with_baselines
    from canship.trainer.evaluation.leaderboard import build_leaderboard

    if cold:
        comparison = compare_cold_start_methods(settings, report_progress)
        text = reports.format_cold_start_comparison(comparison)
        typer.echo(comparison.model_dump_json(indent=2) if as_json else text)
        return
    day = cutoff.date() if cutoff else None
    if models is None:
        result = compare_model_with_baselines(settings, day, report_progress)
    else:
        result = build_leaderboard(settings, day, models, report_progress)
    typer.echo(result.model_dump_json(indent=2) if as_json else reports.format_comparison(result))
    if report:
        report.write_text(reports.render_comparison(result), "utf-8")
