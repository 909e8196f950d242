"""Applies `normalize_id` to the id fields of API requests, which it finds in their descriptors.

Read-only calls are normalized before their handler. A write is normalized after its payload digest
is computed, because stored digests are those of the requests as they were sent.
"""

from copy import deepcopy
from functools import cache
from typing import NamedTuple, TypeVar

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from canship.core.ids import normalize_id

# `request_id` is absent: it is an opaque idempotency key, and is compared byte for byte.
ID_FIELD_NAMES = frozenset(
    {
        *("sku", "skus", "candidate_skus", "excluded_skus", "waits_for_sku", "unit"),
        *("customer_id", "customer_ids", "site", "sites", "work_center", "region"),
        *("reference", "order_id", "line_id", "promise_id", "promise_ids", "supply_order_id"),
        *("proposal_id", "preemption_id", "recommendation_id", "amended_promise_id"),
    }
)

_Request = TypeVar("_Request", bound=Message)


class _IdLayout(NamedTuple):
    """The fields of one message type that hold ids, directly or in nested messages."""

    scalar_fields: list[str]
    repeated_fields: list[str]
    message_fields: list[tuple[str, bool, "_IdLayout"]]  # Name, is_repeated, the type's layout.


def normalize_request(request: _Request) -> _Request:
    """Return `request` itself if its ids are normal, else a normalized copy."""
    layout = _get_layout(request.DESCRIPTOR)
    if not _has_padded_id(request, layout):
        return request
    normalized = deepcopy(request)
    _normalize_message(normalized, layout)
    return normalized


def _has_padded_id(message: Message, layout: _IdLayout) -> bool:
    """Uses `str.strip()`, which is faster than `normalize_id` and strips a superset."""
    scalar_fields, repeated_fields, message_fields = layout
    for name in scalar_fields:
        if (value := getattr(message, name)) and value.strip() != value:
            return True
    for name in repeated_fields:
        for value in getattr(message, name)[:]:
            if value.strip() != value:
                return True
    for name, is_repeated, child_layout in message_fields:
        for child in _get_children(message, name, is_repeated):
            if _has_padded_id(child, child_layout):
                return True
    return False


def _normalize_message(message: Message, layout: _IdLayout) -> None:
    for name in layout.scalar_fields:
        setattr(message, name, normalize_id(getattr(message, name)))
    for name in layout.repeated_fields:
        values = getattr(message, name)
        values[:] = [normalize_id(value) for value in values]
    for name, is_repeated, child_layout in layout.message_fields:
        for child in _get_children(message, name, is_repeated):
            _normalize_message(child, child_layout)


def _get_children(message: Message, name: str, is_repeated: bool) -> list[Message]:
    if is_repeated:
        return getattr(message, name)[:]  # type: ignore[no-any-return]
    return [getattr(message, name)] if message.HasField(name) else []


@cache
def _get_layout(descriptor: Descriptor) -> _IdLayout:
    return _build_layout(descriptor, {})


def _build_layout(descriptor: Descriptor, visited: dict[Descriptor, _IdLayout]) -> _IdLayout:
    """`visited` ends the recursion: a PlannedOrder contains PlannedOrders."""
    if descriptor not in visited:
        layout = visited[descriptor] = _IdLayout([], [], [])
        for field in descriptor.fields:
            if field.message_type:
                if any(child_layout := _build_layout(field.message_type, visited)):
                    layout.message_fields.append((field.name, field.is_repeated, child_layout))
            elif field.name in ID_FIELD_NAMES:
                names = layout.repeated_fields if field.is_repeated else layout.scalar_fields
                names.append(field.name)
    return visited[descriptor]
