"""The API's RPC methods and their allowed roles, derived from the descriptors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from canship.core.roles import Role
from canship.v1 import (
    decisions_pb2,
    directory_pb2,
    event_pb2,
    ingest_pb2,
    model_pb2,
    prediction_pb2,
    promise_pb2,
    recommendation_pb2,
)

# From a request, or a stream of them, to the awaitable reply, or an async generator of replies.
Handler = Callable[[Any], Any]

SERVICES = [
    service
    for module in (
        recommendation_pb2,
        promise_pb2,
        ingest_pb2,
        model_pb2,
        directory_pb2,
        event_pb2,
        decisions_pb2,
        prediction_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
]

READ_ROLES = frozenset({Role.READ, Role.PROMISE, Role.ADMIN})
_WRITE_ROLES = {"PromiseService": {Role.PROMISE}, "IngestService": {Role.INGEST}}
_WRITE_ROLES["DecisionService"] = {Role.PROMISE}  # A simulation takes the write lock.


@dataclass(frozen=True)
class RpcMethod:
    service: str  # Fully qualified.
    name: str
    request: type[Message]
    reply: type[Message]
    is_streaming: bool  # The request is a stream.
    has_reply_stream: bool
    roles: frozenset[Role]

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.name}"


def _get_allowed_roles(method: MethodDescriptor) -> frozenset[Role]:
    if method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS:
        return READ_ROLES
    roles = {Role.ADMIN, *_WRITE_ROLES.get(method.containing_service.name, ())}
    if method.name.endswith("Events"):
        roles.add(Role.PROMISE)  # A sales application records events, but must not change stock.
    return frozenset(roles)


METHODS = {
    method.name: RpcMethod(
        service.full_name,
        method.name,
        GetMessageClass(method.input_type),
        GetMessageClass(method.output_type),
        method.client_streaming,
        method.server_streaming,
        _get_allowed_roles(method),
    )
    for service in SERVICES
    for method in service.methods
}
