"""Real gateways for tests, on loopback."""

import asyncio
import os
import re
import subprocess
import tempfile
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc

from canship.clients import Client
from canship.server.serve import run_gateway
from canship.server.transport.methods import METHODS
from canship.v1 import promise_pb2
from tests.support.processes import build_command_line, start_process, wait_until


@contextmanager
def serve_with_endpoints(settings, listen="127.0.0.1:0"):
    """A gateway in a thread. Yields its `Endpoints`."""
    ready, stop = Future(), Future()

    async def run_until_stopped():
        try:
            test_settings = settings.model_copy(update={"listen": listen})
            async with run_gateway(test_settings) as endpoints:
                ready.set_result(endpoints)
                await asyncio.wrap_future(stop)
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    with ThreadPoolExecutor(1) as thread:
        stopped = thread.submit(asyncio.run, run_until_stopped())
        try:
            yield ready.result()
        finally:
            stop.set_result(None)
            stopped.result()


@contextmanager
def serve_in_thread(settings):
    """A gateway in a thread. Yields its gRPC address."""
    with serve_with_endpoints(settings) as endpoints:
        yield endpoints.grpc


@contextmanager
def start_gateway_process(home, *options, env=None):
    """`canship serve`, once ready. The process gains `http`, its URL, and `log`, a path."""
    listen = () if "--listen" in options else ("--listen", "127.0.0.1:0")
    with (
        tempfile.NamedTemporaryFile(suffix=".log") as log,
        start_process(
            build_command_line(home, "serve", *listen, *options),
            stdout=log,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
        ) as process,
    ):
        process.log = Path(log.name)

        def find_endpoints():
            assert process.poll() is None, process.log.read_text()
            return re.search(r"^gRPC (\S+)\nHTTP (\S+)\n", process.log.read_text(), re.MULTILINE)

        address, process.http = wait_until(find_endpoints, 180).groups()
        yield process, address


class RpcStubs:
    """A stub for each RPC name, without retries: `api.Recommend(customer_id="C1")`."""

    def __init__(self, address, token=None, credentials=None):
        self.channel = (
            grpc.secure_channel(address, credentials)
            if credentials
            else grpc.insecure_channel(address)
        )
        self._metadata = [("authorization", f"Bearer {token}")] if token else []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def __getattr__(self, name):
        method = METHODS[name]
        create_stub = self.channel.stream_unary if method.is_streaming else self.channel.unary_unary
        if method.has_reply_stream:
            create_stub = self.channel.unary_stream
        stub = create_stub(method.path, method.request.SerializeToString, method.reply.FromString)

        def call_method(**fields):
            if "request_id" in method.request.DESCRIPTOR.fields_by_name:
                fields.setdefault("request_id", str(uuid.uuid4()))
            request = method.request(**fields)
            return stub(iter([request]) if method.is_streaming else request, 90, self._metadata)

        return call_method


def list_promises(state, address):
    with Client(address) as client:
        request = promise_pb2.ListRequest(state=f"PROMISE_STATE_{state}", page_size=1_000)
        return client.promises.List(request).promises


def get_status_code(call, **fields):
    try:
        if isinstance(reply := call(**fields), grpc.Call):  # A stream of replies.
            next(reply)
            reply.cancel()
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK
