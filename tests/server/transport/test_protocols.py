"""Binary Connect, health, reflection, and gRPC sent to the HTTP port."""

import grpc
import httpx
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckResponse, HealthListRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from canship.core.settings import Settings
from canship.server.transport.dispatch import MAX_REQUEST_BYTES
from canship.server.transport.methods import METHODS
from tests.support.gateway import RpcStubs, get_status_code, serve_with_endpoints
from tests.support.homes import NOW, import_tables

CHECK = METHODS["Check"]


@pytest.fixture(scope="module")
def endpoints(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"), now=NOW)
    import_tables(settings, items="sku\nA", stock="sku,on_hand\nA,1000")
    with serve_with_endpoints(settings) as endpoints:
        yield endpoints


@pytest.fixture(autouse=True)
def assert_no_traceback_is_logged(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if record.exc_info]


def post_check(endpoints, content_type, body):
    headers = {"content-type": content_type}
    return httpx.post(endpoints.http + CHECK.path, content=body, headers=headers, trust_env=False)


def test_binary_connect_response_matches_grpc(endpoints):
    lines = [{"sku": "A", "quantity": "2"}]
    body = CHECK.request(lines=lines).SerializeToString()
    response = post_check(endpoints, "application/proto", body)
    assert (response.status_code, response.headers["content-type"]) == (200, "application/proto")
    with RpcStubs(endpoints.grpc) as api:
        assert CHECK.reply.FromString(response.content) == api.Check(lines=lines)


def test_malformed_binary_connect_is_invalid_argument(endpoints):
    response = post_check(endpoints, "application/proto", b"\xff\xff")
    assert (response.status_code, response.json()["code"]) == (400, "invalid_argument")


@pytest.mark.parametrize("content_type", ["text/xml", "application/grpc", "application/grpc+json"])
def test_status_415_advertises_only_supported_types(endpoints, content_type):
    response = post_check(endpoints, content_type, b"")
    assert response.status_code == 415
    for advertised_type in response.headers["accept-post"].split(", "):
        assert post_check(endpoints, advertised_type, b"").status_code == 400


def test_grpc_on_http_port_logs_remedy(endpoints, caplog):
    with RpcStubs(endpoints.http.removeprefix("http://")) as api:
        assert get_status_code(api.ListVersions) == StatusCode.UNAVAILABLE
    assert "Send gRPC to the gRPC port" in caplog.text


@pytest.mark.parametrize("name", ["Check", "PutSnapshot", "StreamSnapshot"])
def test_oversized_message_is_rejected(endpoints, name):
    with RpcStubs(endpoints.grpc) as api:
        call = api.channel.unary_unary(METHODS[name].path)
        status = get_status_code(call, request=b"x" * (MAX_REQUEST_BYTES + 1))
        assert (status, get_status_code(api.ListVersions)) == (
            StatusCode.RESOURCE_EXHAUSTED,
            StatusCode.OK,
        )


def test_health_lists_every_service(endpoints):
    with grpc.insecure_channel(endpoints.grpc) as channel:
        statuses = HealthStub(channel).List(HealthListRequest()).statuses
    expected_names = {"", *(method.service for method in METHODS.values())}
    assert {name: statuses[name].status for name in statuses} == dict.fromkeys(
        expected_names, HealthCheckResponse.SERVING
    )


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_every_listed_service(endpoints, version):
    service_name = f"grpc.reflection.{version}.ServerReflection"
    with grpc.insecure_channel(endpoints.grpc) as channel:
        reflect = channel.stream_stream(
            f"/{service_name}/ServerReflectionInfo",
            ServerReflectionRequest.SerializeToString,
            ServerReflectionResponse.FromString,
        )
        (listing,) = reflect(iter([ServerReflectionRequest(list_services="")]))
        names = [service.name for service in listing.list_services_response.service]
        responses = list(reflect(ServerReflectionRequest(file_containing_symbol=n) for n in names))
    assert {service_name, CHECK.service} <= set(names)
    for name, response in zip(names, responses, strict=True):
        serialized_file = response.file_descriptor_response.file_descriptor_proto[0]
        file = FileDescriptorProto.FromString(serialized_file)
        assert name in [f"{file.package}.{service.name}" for service in file.service]
