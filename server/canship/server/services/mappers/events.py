"""Converts promise events to API messages and webhook bodies."""

import json
from collections.abc import Iterable

from google.protobuf.json_format import MessageToDict

from canship.core.dates import format_instant
from canship.core.errors import InvalidInputError
from canship.core.store.promise_events import Cursor, PromiseEvent
from canship.server.push.feed import FeedEntry
from canship.server.services.mappers.promise_replies import build_lines, build_risks, fill_status
from canship.v1 import event_pb2 as api

KINDS = {
    name.removeprefix("PROMISE_EVENT_KIND_").lower(): number
    for name, number in api.PromiseEventKind.items()
    if number
}
_KIND_NAMES: dict[int, str] = {number: name for name, number in KINDS.items()}


def parse_kinds(numbers: Iterable[int]) -> list[str]:
    try:
        return sorted({_KIND_NAMES[number] for number in numbers})
    except KeyError as error:
        raise InvalidInputError(f"kinds has {error}, which is no PromiseEventKind.") from None


def build_event(cursor: Cursor, event: PromiseEvent) -> api.PromiseEvent:
    message = api.PromiseEvent(
        cursor=str(cursor),
        kind=KINDS[event.kind],
        occurred_at=format_instant(event.occurred_at),
        promise_id=event.promise.promise_id,
        lines=build_lines(event.promise),
        risks=build_risks(event.risks),
        note=event.note,
    )
    fill_status(message.status, event.promise)
    return message


def encode_webhook_body(entry: FeedEntry[api.PromiseEvent]) -> bytes:
    """Return the payload structure that Standard Webhooks recommends."""
    data = MessageToDict(
        entry.message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    body = {"type": f"promise.{entry.kind}", "timestamp": entry.message.occurred_at, "data": data}
    return json.dumps(body, separators=(",", ":")).encode()
