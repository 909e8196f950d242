"""Replaces a customer's id in a stored reply, so that a retry still gets its answer."""

from google.protobuf.message import DecodeError, Message

from canship.core.store.erasure import CustomerRename
from canship.server.transport.methods import METHODS

_REPLY_TYPES = [
    method.reply
    for method in METHODS.values()
    if "request_id" in method.request.DESCRIPTOR.fields_by_name
]


def rewrite_reply(rename: CustomerRename, data: bytes) -> bytes:
    """A reply's type is not stored, so this tries each that accounts for all of its bytes."""
    for reply_type in _REPLY_TYPES:
        try:
            reply = reply_type.FromString(data)
        except DecodeError:
            continue
        reply.DiscardUnknownFields()
        if reply.ByteSize() == len(data) and _rewrite_message(rename, reply):
            return reply.SerializeToString()
    return data


def _rewrite_message(rename: CustomerRename, message: Message) -> bool:
    """Return whether `message` has changed."""
    is_changed = False
    for field, value in message.ListFields():
        for index, each in enumerate(value if field.is_repeated else [value]):
            if isinstance(each, Message):
                is_changed |= _rewrite_message(rename, each)
            elif isinstance(each, str) and (text := rename.rewrite_text(field.name, each)) != each:
                is_changed = True
                if field.is_repeated:
                    value[index] = text
                else:
                    setattr(message, field.name, text)
    return is_changed
