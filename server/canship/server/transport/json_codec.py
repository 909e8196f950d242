"""Protobuf JSON with the proto field names, for HTTP requests and `--json` output."""

from typing import NamedTuple

from google.protobuf import json_format
from google.protobuf.message import Message
from grpc import StatusCode

from canship.server.transport.status import RpcStatusError


def to_json(message: Message, indent: int | None = None) -> str:
    return json_format.MessageToJson(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        ensure_ascii=False,
        indent=indent,
    )


def parse_json(data: bytes, message_class: type[Message]) -> Message:
    # Unknown fields are rejected: a misspelled date field must not be read as no date.
    try:
        return json_format.Parse(data, message_class())
    except (json_format.ParseError, UnicodeDecodeError) as error:
        raise RpcStatusError(StatusCode.INVALID_ARGUMENT, str(error)) from None


class RequestBody(NamedTuple):
    data: bytes
    is_json: bool


class PassthroughCodec(NamedTuple):
    """Connect's own codecs would convert messages on the event loop, whatever their size."""

    subtype: str  # Of the media type: "json" or "proto".

    def name(self) -> str:
        return self.subtype

    def encode(self, message: bytes) -> bytes:
        return message

    def decode(self, data: bytes | bytearray, message_class: object) -> RequestBody:
        return RequestBody(bytes(data), is_json=self.subtype == "json")
