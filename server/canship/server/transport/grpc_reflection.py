"""Server reflection, v1 and v1alpha, for callers with any role."""

from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection, reflection_pb2

from canship.core.roles import Role
from canship.server.transport.grpc_reader import Context, RequestReader
from canship.server.transport.methods import SERVICES
from canship.server.transport.status import RpcStatusError

_V1_SERVICE_NAME = "grpc.reflection.v1.ServerReflection"

# grpcio-reflection provides only v1alpha. v1 has the same messages in another package.
_v1_file = FileDescriptorProto.FromString(reflection_pb2.DESCRIPTOR.serialized_pb)
descriptor_pool.Default().Add(
    text_format.Parse(str(_v1_file).replace("v1alpha", "v1"), FileDescriptorProto())
)


def create_reflection_handlers(reader: RequestReader) -> list[grpc.GenericRpcHandler]:
    reflection_names = [_V1_SERVICE_NAME, reflection.SERVICE_NAME]
    names = [*(service.full_name for service in SERVICES), health.SERVICE_NAME, *reflection_names]
    servicer = reflection.aio.ReflectionServicer(names)
    roles = frozenset(Role)

    async def handle_call(_: object, context: Context) -> AsyncIterator[Any]:
        try:
            reader.authorize_call(context, roles)
            with reader.reserve_stream():
                requests = reader.read_stream(context, roles)
                async for response in servicer.ServerReflectionInfo(requests, context):
                    yield response
        except RpcStatusError as failure:
            await context.abort(failure.code, failure.message)

    handler = grpc.stream_stream_rpc_method_handler(
        handle_call,
        reflection_pb2.ServerReflectionRequest.FromString,
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
    return [
        grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": handler})
        for name in reflection_names
    ]
