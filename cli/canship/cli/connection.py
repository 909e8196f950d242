"""Calls the API, on an in-process gateway or on a remote one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from canship.core.errors import CanshipError, InvalidInputError

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from canship.clients import Options
    from canship.core.settings import Settings
    from canship.core.settings.serving import ClientSettings

ServerOption = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Call a running gateway, with CANSHIP_TOKEN if set."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the API's reply as JSON.")]

GatewayConnection = Callable[[str, "Message"], Any]  # (method name, request) -> reply.

_DEADLINE_SECONDS = 90


def call_rpc(settings: "Settings", server: str | None, name: str, request: "Message") -> Any:
    with open_connection(settings, server) as connection:
        return connection(name, request)


def stream_rpc(
    settings: "Settings",
    server: str | None,
    name: str,
    request: "Message",
    handle_reply: Callable[[Any], None],
) -> None:
    """Call the server stream `name`, and pass each reply to `handle_reply`."""
    import asyncio

    from canship.clients import Client
    from canship.server.transport.methods import METHODS

    async def stream_in_process() -> None:
        from canship.server.gateway import Gateway
        from canship.server.periodic import PeriodicTask
        from canship.server.push.feed import POLL_SECONDS
        from canship.server.services.id_fields import normalize_request

        gateway = Gateway(settings, is_preview=True)
        poller = PeriodicTask("Event log poll", POLL_SECONDS, gateway.event_feed.poll_log)
        task = asyncio.create_task(poller.run_forever())
        try:
            async for reply in (await gateway.get_handler(method))(normalize_request(request)):
                handle_reply(reply)
        finally:
            task.cancel()
            await gateway.close()

    method = METHODS[name]
    if not server:
        asyncio.run(stream_in_process())
        return
    with translate_client_errors(server), Client(server, **get_client_options(settings)) as client:
        stub = client.channel.unary_stream(
            method.path, response_deserializer=method.reply.FromString
        )
        for reply in stub(request):
            handle_reply(reply)


def open_connection(
    settings: "Settings", server: str | None
) -> AbstractContextManager[GatewayConnection]:
    """Open a connection whose calls share one channel or one loaded model."""
    return _connect_remote(settings, server) if server else _connect_in_process(settings)


def print_json(reply: "Message") -> None:
    from canship.server.transport.json_codec import to_json

    typer.echo(to_json(reply, indent=2))


def get_client_options(settings: "ClientSettings") -> "Options":
    token = settings.token.get_secret_value() if settings.token else None
    return {"token": token, "ca": settings.server_ca}


@contextmanager
def translate_client_errors(server: str) -> Iterator[None]:
    import grpc

    from canship.clients import BadOption

    try:
        yield
    except BadOption as error:
        raise InvalidInputError(str(error)) from None
    except grpc.RpcError as error:
        raise CanshipError(f"{server} returned {error.code().name}: {error.details()}") from None


@contextmanager
def _connect_in_process(settings: "Settings") -> Iterator[GatewayConnection]:
    import asyncio

    from canship.server.gateway import Gateway
    from canship.server.transport.methods import METHODS

    async def handle_request(name: str, request: "Message") -> Any:
        handler = await gateway.get_handler(METHODS[name])
        return await handler(request)

    gateway = Gateway(settings, is_preview=settings.now is not None)
    with asyncio.Runner() as runner:
        try:
            yield lambda name, request: runner.run(handle_request(name, request))
        finally:
            runner.run(gateway.close())


@contextmanager
def _connect_remote(settings: "ClientSettings", server: str) -> Iterator[GatewayConnection]:
    from canship.clients import Client
    from canship.server.transport.methods import METHODS

    def send_request(name: str, request: "Message") -> Any:
        method = METHODS[name]
        stub = client.channel.unary_unary(
            method.path, response_deserializer=method.reply.FromString
        )
        return stub(request, _DEADLINE_SECONDS)

    with translate_client_errors(server), Client(server, **get_client_options(settings)) as client:
        yield send_request
