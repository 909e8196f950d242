"""The `loadtest` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from canship.cli.connection import ServerOption, get_client_options, translate_client_errors
from canship.cli.context import get_settings, print_table, report_progress
from canship.cli.options import create_output_option
from canship.core.errors import FailedPreconditionError, InvalidInputError, UnavailableError

if TYPE_CHECKING:
    from canship.clients import Options
    from canship.clients.loadtest.results import LoadTestResults
    from canship.clients.loadtest.runner import LoadTestConfig

app = typer.Typer()


@app.command("loadtest")
def measure_gateway(
    context: typer.Context,
    server: ServerOption = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=3_600, help="Duration of the test.")] = 10,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=2_000, help="Closed loop: caller count. Default 16.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=0.1, max=20_000, help="Open loop: calls started per second.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Create no holds.")] = False,
    plot: Annotated[Path | None, create_output_option("FILE.html", "Also write a report.")] = None,
) -> None:
    """Measure a running gateway's latency and throughput."""
    from canship.clients.loadtest.runner import LoadTestConfig
    from canship.clients.loadtest.workload import HOLD_SECONDS

    if rate and concurrency:
        raise InvalidInputError("Give only one of --rate (open loop) and --concurrency (closed).")
    settings = get_settings(context)
    address = server or settings.listen
    config = LoadTestConfig(seconds, concurrency or 16, rate, read_only)
    load = f"{rate:g} calls per second" if rate else f"{config.concurrency} callers"
    report_progress(description := f"{load} for {seconds:g} s against {address}")
    results = _run_test(address, get_client_options(settings), config)
    print_table(results.HEADERS, results.format_rows())
    for warning in results.format_warnings():
        report_progress(warning)
    if plot:
        from canship.cli.reports.loadtest import render_load_test

        plot.write_text(render_load_test(results, description), encoding="utf-8")
    if results.unreleased_hold_count:
        raise UnavailableError(
            f"Up to {results.unreleased_hold_count:,} holds could not be released. "
            f"They expire within {HOLD_SECONDS} s."
        )


def _run_test(address: str, options: "Options", config: "LoadTestConfig") -> "LoadTestResults":
    """Run the load test. SIGINT or SIGTERM ends it early, with the results so far."""
    import asyncio
    import signal

    from canship.clients.loadtest.runner import run_load_test
    from canship.clients.loadtest.workload import NoOrderHistoryError

    async def run_with_signal_handlers() -> "LoadTestResults":
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(stop.set))
        return await run_load_test(address, options, config, stop)

    try:
        with translate_client_errors(address):
            return asyncio.run(run_with_signal_handlers())
    except NoOrderHistoryError as error:
        raise FailedPreconditionError(str(error)) from error
