"""Counts the rows of a serialized request without parsing it.

A row takes as few as 2 bytes on the wire and over 100 once parsed, so a limit on bytes alone does
not bound memory. A row is a nested message that has no nested message itself, such as a `TableRow`.
"""

from contextlib import suppress
from functools import cache

from google.protobuf.descriptor import Descriptor

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # In bytes, by wire type.
_SCALAR_FIELD_ALLOWANCE = 10_000  # In one message. Each further scalar field counts as a row.


def count_json_rows(data: bytes) -> int:
    """An upper bound: the number of JSON objects or of arrays, whichever is larger."""
    return max(data.count(b"{"), data.count(b"["))


def count_binary_rows(data: bytes | memoryview, descriptor: Descriptor, limit: int) -> int:
    """Stops as soon as the count exceeds `limit`. Malformed data is left to the parser."""
    nested_types = _get_nested_types(descriptor)
    offset = row_count = scalar_count = 0
    with suppress(IndexError):
        while offset < len(data) and row_count <= limit:
            tag, offset = _read_varint(data, offset)
            if (wire_type := tag & 7) in (_VARINT, _LENGTH_DELIMITED):
                value, offset = _read_varint(data, offset)
                size = value if wire_type == _LENGTH_DELIMITED else 0
            else:
                size = _FIXED_SIZES.get(wire_type, 0)
            if tag not in nested_types:
                scalar_count += 1
                row_count += scalar_count > _SCALAR_FIELD_ALLOWANCE
            elif nested_type := nested_types[tag]:
                nested_data = memoryview(data)[offset : offset + size]
                row_count += max(1, count_binary_rows(nested_data, nested_type, limit - row_count))
            else:
                row_count += 1
            offset += size
    return row_count


@cache
def _get_nested_types(descriptor: Descriptor) -> dict[int, Descriptor | None]:
    """The type of each message field by its tag, or None if that type is a row."""
    return {
        field.number << 3 | _LENGTH_DELIMITED: (
            nested if any(inner.message_type for inner in nested.fields) else None
        )
        for field in descriptor.fields
        if (nested := field.message_type)
    }


def _read_varint(data: bytes | memoryview, offset: int) -> tuple[int, int]:
    """The value at `offset`, and the offset that follows it."""
    if (value := data[offset]) < 0x80:
        return value, offset + 1
    value = 0
    for index in range(10):
        byte = data[offset + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise IndexError("varint is longer than 10 bytes")
