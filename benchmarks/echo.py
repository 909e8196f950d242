"""The baseline for a Python gRPC service: an echo server on grpcio, asyncio and uvloop."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import grpc
import uvloop

ECHO_PATH = "/benchmarks.Echo/Echo"


@contextmanager
def start_echo_server() -> Iterator[int]:
    """Start an echo server in a subprocess, and yield its port."""
    with subprocess.Popen([sys.executable, "-P", __file__], stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.terminate()


async def _serve_echo() -> None:
    async def echo_request(request: bytes, context: grpc.aio.ServicerContext) -> bytes:
        return request

    _, service, method = ECHO_PATH.split("/")
    server = grpc.aio.server()
    server.add_registered_method_handlers(
        service, {method: grpc.unary_unary_rpc_method_handler(echo_request)}
    )
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve_echo())
