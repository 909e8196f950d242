"""Replies as JSON for HTTP. protobuf-py writes it natively, several times faster than protobuf."""

from google.protobuf.message import Message
from protobuf.wkt import FileDescriptorProto, FileDescriptorSet

from canship.server.transport.methods import METHODS, SERVICES

# In dependency order.
_FILES = dict.fromkeys(
    f for service in SERVICES for f in (*service.file.dependencies, service.file)
)
_REGISTRY = FileDescriptorSet(
    file=[FileDescriptorProto.from_binary(file.serialized_pb) for file in _FILES]
).to_registry()
_TYPES = {
    method.reply: descriptor.type
    for method in METHODS.values()
    if (descriptor := _REGISTRY.message(method.reply.DESCRIPTOR.full_name))
}


def encode_reply(reply: Message) -> bytes:
    native_reply = _TYPES[type(reply)].from_binary(reply.SerializeToString())
    return native_reply.to_json(always_emit_implicit=True, use_proto_field_name=True).encode()
