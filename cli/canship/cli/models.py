"""`canship models`: list, activate, roll back and prune versions."""

from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from canship.cli.connection import JsonOption, ServerOption, call_rpc, print_json
from canship.cli.context import get_settings, print_table, report_progress

if TYPE_CHECKING:
    from canship.v1.model_pb2 import Estimate, Experiment

app = typer.Typer()
models = typer.Typer(no_args_is_help=True, help="List, activate, roll back and prune versions.")
app.add_typer(models, name="models")


@models.command("list")
def list_versions(
    context: typer.Context, server: ServerOption = None, as_json: JsonOption = False
) -> None:
    """Print the versions, newest first, and the revenue by group of an experiment."""
    from canship.v1.model_pb2 import ListVersionsRequest

    request = ListVersionsRequest(include_experiment=True)
    reply = call_rpc(get_settings(context), server, "ListVersions", request)
    if as_json:
        print_json(reply)
    elif not reply.versions:
        report_progress("There is no version yet. Run `canship train`.")
    else:
        rows = [
            (
                f"{info.version}{' live' * (info.version == reply.live_version)}",
                info.model or "damaged",
                info.newest_order,
                " ".join(f"{s.task} {s.ndcg:.3f}" for s in info.scores if s.ranker == info.model),
                f"{info.lines_taken} of {info.lines_offered}",
            )
            for info in reply.versions
        ]
        print_table(("Version", "Model", "Orders until", "NDCG@10", "Lines taken"), rows)
    if reply.HasField("experiment") and not as_json:
        _print_experiment(reply.experiment)


def _print_experiment(experiment: "Experiment") -> None:
    def format_estimate(estimate: "Estimate") -> tuple[str, str]:
        interval = f"{estimate.low:,.2f} to {estimate.high:,.2f}"
        return f"{estimate.mean:,.2f}", interval if estimate.HasField(
            "low"
        ) else "too few customers"

    if experiment.last_date < experiment.first_date:
        typer.echo(f"\nThe experiment starts on {experiment.first_date}.")
        return
    version = experiment.control_version
    control = f"control: version {version}" if version else "control: no recommendations"
    rows = [
        (name, f"{group.customer_count:,}", *format_estimate(group.revenue_per_customer))
        for name, group in (("live version", experiment.live), (control, experiment.control))
    ]
    if experiment.HasField("difference"):
        rows.append(("adjusted difference", "", *format_estimate(experiment.difference)))
    typer.echo(f"\nRevenue from {experiment.first_date} to {experiment.last_date}")
    print_table(("Group", "Customers", "Per customer", "95% interval"), rows)


@models.command("activate")
def activate_version(
    context: typer.Context,
    version: Annotated[int, typer.Argument(min=1, max=2**31)],
    server: ServerOption = None,
) -> None:
    """Make a version live."""
    from canship.v1.model_pb2 import ActivateVersionRequest

    request = ActivateVersionRequest(request_id=str(uuid4()), version=version)
    reply = call_rpc(get_settings(context), server, "ActivateVersion", request)
    report_progress(f"Version {reply.live_version} is live.")


@models.command("rollback")
def roll_back_version(context: typer.Context, server: ServerOption = None) -> None:
    """Return to the version that was live before this one."""
    from canship.v1.model_pb2 import RollBackRequest

    request = RollBackRequest(request_id=str(uuid4()))
    reply = call_rpc(get_settings(context), server, "RollBack", request)
    report_progress(f"Version {reply.live_version} is live.")


@models.command("prune")
def prune_versions(
    context: typer.Context,
    keep: Annotated[int, typer.Option(min=1, max=2**31, help="Newest versions that stay.")] = 5,
    server: ServerOption = None,
) -> None:
    """Delete old versions, but never the live one or the one before it."""
    from canship.v1.model_pb2 import PruneVersionsRequest

    request = PruneVersionsRequest(request_id=str(uuid4()), keep=keep)
    reply = call_rpc(get_settings(context), server, "PruneVersions", request)
    report_progress(f"Deleted versions: {', '.join(map(str, reply.pruned_versions)) or 'none'}.")
