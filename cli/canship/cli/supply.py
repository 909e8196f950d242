"""Commands for the stored supply."""

from typing import Annotated

import typer

from canship.cli.context import get_settings, print_line, report_progress

app = typer.Typer()


@app.command("supply")
def list_supply(context: typer.Context) -> None:
    """List each site's latest snapshot and its age."""
    from canship.core.dates import format_instant
    from canship.core.store import Store
    from canship.core.store.snapshots import read_snapshot_times

    settings = get_settings(context)
    with Store(settings) as store, store.begin_read() as transaction:
        snapshot_times = read_snapshot_times(transaction)
    if not snapshot_times:
        report_progress(
            "Supply is unknown. Import stock, with receipts, demand and load if you have them."
        )
    for site, as_of in snapshot_times.items():
        hours = max(0, (settings.clock() - as_of).total_seconds() / 3600)
        name = site or "The only site"
        print_line(f"{name}: as of {format_instant(as_of)}, {hours:.1f} hours old")


@app.command()
def drop_supply(
    context: typer.Context, site: Annotated[str, typer.Argument(metavar="SITE")]
) -> None:
    """Delete the supply of a closed or mistyped site."""
    from canship.core.ids import normalize_id
    from canship.core.store import Store
    from canship.core.supply import snapshots

    site = normalize_id(site)
    settings = get_settings(context)
    with Store(settings) as store, store.begin_write() as transaction:
        snapshots.drop_supply(transaction, site, settings.clock())
    report_progress(f"Site {site} has no supply now. A snapshot that names it restores it.")
