"""`canship watch` and `canship webhooks`: promise events."""

from enum import StrEnum
from typing import Annotated, Any
from uuid import uuid4

import typer

from canship.cli.connection import JsonOption, ServerOption, call_rpc, print_json, stream_rpc
from canship.cli.context import get_settings, print_line, print_table, report_progress

app = typer.Typer()
webhooks = typer.Typer(no_args_is_help=True, help="Put, list and delete webhooks.")
app.add_typer(webhooks, name="webhooks")

_KIND_PREFIX = "PROMISE_EVENT_KIND_"


class EventKind(StrEnum):
    CONFIRMED = "confirmed"
    AT_RISK = "at_risk"
    RECOVERED = "recovered"
    REPROMISED = "repromised"
    EXPIRED = "expired"
    CLOSED = "closed"
    RELEASED = "released"
    AMENDED = "amended"
    RESCHEDULED = "rescheduled"


KindOption = Annotated[
    list[EventKind] | None, typer.Option(help="Only this kind of event. May be repeated.")
]


@app.command("watch")
def watch_promises(
    context: typer.Context,
    cursor: Annotated[str, typer.Option(help="Resume after this event.")] = "",
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with the oldest stored event.")
    ] = False,
    stop_at_end: Annotated[
        bool, typer.Option("--stop-at-end", help="Exit after the latest event.")
    ] = False,
    customer: Annotated[str, typer.Option(help="Only this customer's promises.")] = "",
    promise: Annotated[str, typer.Option(help="Only this promise.")] = "",
    kind: KindOption = None,
    server: ServerOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as JSON.")] = False,
) -> None:
    """Print promise events as they occur, one a line."""
    from canship.server.transport.json_codec import to_json
    from canship.v1.event_pb2 import WatchPromisesRequest

    def print_events(reply: Any) -> None:
        for event in reply.events:
            if as_json:
                typer.echo(to_json(event))
            else:
                print_line(_format_event(event))

    request = WatchPromisesRequest(
        cursor=cursor,
        from_start=from_start,
        stop_at_end=stop_at_end,
        customer_id=customer,
        promise_id=promise,
        kinds=_parse_kinds(kind),
    )
    stream_rpc(get_settings(context), server, "WatchPromises", request, print_events)


@webhooks.command("put")
def put_webhook(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The webhook's name, such as erp.")],
    url: Annotated[str, typer.Argument(help="https, or http to a loopback address.")],
    kind: KindOption = None,
    server: ServerOption = None,
) -> None:
    """Add a webhook, or change its address and kinds. Prints its signing secret."""
    from canship.v1.event_pb2 import PutWebhookRequest

    request = PutWebhookRequest(
        request_id=str(uuid4()), name=name, url=url, kinds=_parse_kinds(kind)
    )
    typer.echo(call_rpc(get_settings(context), server, "PutWebhook", request).secret)
    report_progress("The receiver verifies signatures with this secret.")


@webhooks.command("list")
def list_webhooks(
    context: typer.Context, server: ServerOption = None, as_json: JsonOption = False
) -> None:
    """Print each webhook and its delivery state."""
    from canship.v1.event_pb2 import ListWebhooksRequest

    reply = call_rpc(get_settings(context), server, "ListWebhooks", ListWebhooksRequest())
    if as_json:
        print_json(reply)
        return
    rows = [
        (
            webhook.name,
            webhook.url,
            " ".join(map(_format_kind, webhook.kinds)) or "all",
            str(webhook.pending_events),
            webhook.last_error,
        )
        for webhook in reply.webhooks
    ]
    print_table(("Name", "URL", "Kinds", "Pending", "Last error"), rows)


@webhooks.command("delete")
def delete_webhook(context: typer.Context, name: str, server: ServerOption = None) -> None:
    """Stop the deliveries to a webhook."""
    from canship.v1.event_pb2 import DeleteWebhookRequest

    request = DeleteWebhookRequest(request_id=str(uuid4()), name=name)
    call_rpc(get_settings(context), server, "DeleteWebhook", request)


def _parse_kinds(kinds: list[EventKind] | None) -> list[Any]:
    return [_KIND_PREFIX + kind.name for kind in kinds or ()]


def _format_kind(kind: Any) -> str:
    from canship.v1.event_pb2 import PromiseEventKind

    return PromiseEventKind.Name(kind).removeprefix(_KIND_PREFIX).lower()


def _format_event(event: Any) -> str:
    status, details = event.status, [event.note, *(risk.message for risk in event.risks)]
    cells = (event.cursor, event.occurred_at, _format_kind(event.kind), event.promise_id)
    return "  ".join(filter(None, (*cells, status.customer_id, status.reference, *details)))
