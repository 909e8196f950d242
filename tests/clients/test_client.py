"""Client metadata, deadlines, retries and request ids, observed by a real gRPC server."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from canship.clients import AsyncClient, BadOption, Client
from canship.clients.connection import open_channel
from canship.server.transport.methods import METHODS
from canship.v1 import ingest_pb2, ingest_pb2_grpc, promise_pb2_grpc
from canship.v1.promise_pb2 import HoldRequest, HoldResponse
from tests.support.certificates import write_certificates


class RecordingServicer(
    promise_pb2_grpc.PromiseServiceServicer, ingest_pb2_grpc.IngestServiceServicer
):
    def __init__(self, failures):
        self.failures = list(failures)
        self.ids = []

    def Hold(self, request, context):
        self.ids.append(request.request_id)
        self.metadata = dict(context.invocation_metadata())
        self.seconds_left = context.time_remaining()
        if self.failures:
            context.abort(self.failures.pop(0), "injected failure")
        return HoldResponse(promise_id="P1")

    def StreamEvents(self, messages, context):
        self.ids += [message.request_id for message in messages]
        return ingest_pb2.StreamEventsResponse()

    def StreamSnapshot(self, messages, context):
        self.ids += [message.chunk.request_id for message in messages]
        return ingest_pb2.StreamSnapshotResponse()


@contextmanager
def start_recording_server(*failures, credentials=None):
    recorder, server = RecordingServicer(failures), grpc.server(ThreadPoolExecutor(1))
    promise_pb2_grpc.add_PromiseServiceServicer_to_server(recorder, server)
    ingest_pb2_grpc.add_IngestServiceServicer_to_server(recorder, server)
    any_port = "127.0.0.1:0"
    port = (
        server.add_secure_port(any_port, credentials)
        if credentials
        else server.add_insecure_port(any_port)
    )
    server.start()
    try:
        yield recorder, f"127.0.0.1:{port}"
    finally:
        server.stop(None)


@pytest.fixture(params=["sync", "async"])
def caller(request):
    """A function that makes one call with a new sync or async client."""

    def call_sync(address, method, message, timeout=None, **options):
        with Client(address, **options) as client:
            return method(client)(message, timeout=timeout)

    async def call_async(address, method, message, timeout=None, **options):
        async with AsyncClient(address, **options) as client:
            return await method(client)(message, timeout=timeout)

    if request.param == "sync":
        return call_sync
    return lambda *arguments, **options: asyncio.run(call_async(*arguments, **options))


def get_hold_stub(client):
    return client.promises.Hold


def test_client_exposes_every_rpc():
    with Client() as client:
        stubs = [getattr(client, name) for name in Client.__annotations__]
    assert {name for stub in stubs for name in vars(stub)} == set(METHODS)
    assert Client.__annotations__.keys() == AsyncClient.__annotations__.keys()


def test_retries_reuse_request_id(caller):
    request = HoldRequest()
    with start_recording_server(
        grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED
    ) as (recorder, address):
        assert caller(address, get_hold_stub, request).promise_id == "P1"
        caller(address, get_hold_stub, request)
        caller(address, get_hold_stub, HoldRequest())
        caller(address, get_hold_stub, HoldRequest(request_id="explicit"))
    assert recorder.ids[:4] == [request.request_id] * 4
    assert recorder.ids[4] not in ("", request.request_id)
    assert recorder.ids[5] == "explicit"


@pytest.mark.parametrize(
    ("status", "options"),
    [(grpc.StatusCode.FAILED_PRECONDITION, {}), (grpc.StatusCode.UNAVAILABLE, {"retry": False})],
)
def test_non_retryable_call_is_sent_once(caller, status, options):
    with (
        start_recording_server(status) as (recorder, address),
        pytest.raises(grpc.RpcError) as failure,
    ):
        caller(address, get_hold_stub, HoldRequest(), **options)
    assert (failure.value.code(), len(recorder.ids)) == (status, 1)


def test_call_carries_token_and_deadline(caller):
    with start_recording_server() as (recorder, address):
        caller(address, get_hold_stub, HoldRequest(), token="secret\n")
        assert recorder.metadata["authorization"] == "Bearer secret"
        assert recorder.seconds_left < 31
        caller(address, get_hold_stub, HoldRequest(), timeout=600)
        assert "authorization" not in recorder.metadata
        assert 31 < recorder.seconds_left < 610


def test_stream_messages_get_request_ids(caller):
    events = [ingest_pb2.StreamEventsRequest() for _ in range(2)]
    chunks = [ingest_pb2.StreamSnapshotRequest() for _ in range(2)]
    with start_recording_server() as (recorder, address):
        caller(address, lambda client: client.ingest.StreamEvents, iter(events))
        caller(address, lambda client: client.ingest.StreamSnapshot, iter(chunks))
    assert len(set(recorder.ids)) == 4
    assert recorder.ids[3] == ""


def test_mutual_tls_requires_ca_and_certificate(caller, tmp_path):
    write_certificates(tmp_path, "erp")
    key, chain, ca = ((tmp_path / f).read_bytes() for f in ("server.key", "server.pem", "ca.pem"))
    identity = {"certificate": tmp_path / "erp.pem", "key": tmp_path / "erp.key"}
    trust = {"ca": tmp_path / "ca.pem"}
    with start_recording_server(
        credentials=grpc.ssl_server_credentials([(key, chain)], ca, True)
    ) as (_, address):
        assert caller(address, get_hold_stub, HoldRequest(), **trust, **identity).promise_id == "P1"
        for partial_options in (trust, identity):
            with pytest.raises(grpc.RpcError):
                caller(address, get_hold_stub, HoldRequest(), retry=False, **partial_options)


@pytest.mark.parametrize(
    ("address", "options", "kind"),
    [
        ("localhost:1", {}, "plain"),
        ("[::1]:1", {}, "plain"),
        ("gateway.invalid:1", {}, "tls"),
        ("[::1", {}, "tls"),
        ("127.0.0.1.invalid:1", {}, "tls"),
        ("dns:///gateway.invalid:1", {}, "tls"),
        ("gateway.invalid:1", {"tls": False}, "plain"),
    ],
)
def test_tls_is_default_except_on_loopback(address, options, kind):
    class FakeGrpcModule:
        insecure_channel = staticmethod(lambda *_: "plain")
        secure_channel = staticmethod(lambda *_: "tls")

    assert open_channel(FakeGrpcModule, address, options) == kind


@pytest.mark.parametrize("options", [{"tokne": "x"}, {"key": __file__}, {"token": "a\nb"}])
def test_invalid_options_raise_bad_option(options):
    with pytest.raises(BadOption):
        Client(**options)


def test_client_imports_only_grpcio_and_protobuf():
    code = (
        "import sys; before = set(sys.modules); import canship.clients.loadtest.runner\n"
        "print(*{name.split('.')[0] for name in sys.modules.keys() - before})"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=os.sep).split()
    third_party = {name for name in set(imported) - sys.stdlib_module_names if "cython" not in name}
    optional_to_grpc = {"grpc_tools", "grpc_health", "grpc_reflection"}
    assert third_party <= {"canship", "grpc", "google", "typing_extensions", *optional_to_grpc}
