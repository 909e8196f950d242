"""The clients' methods: one for each unary RPC, generated from the API's descriptors."""

import importlib
import pkgutil
import re
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from canship import v1
from canship.clients.conversion import Record, build_message, parse_message

_METHOD_NAMES = {"Get": "get_promise", "List": "list_promises"}


@dataclass(frozen=True)
class UnaryCall:
    descriptor: Any

    @cached_property
    def method_name(self) -> str:
        name = self.descriptor.name
        return _METHOD_NAMES.get(name) or re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()

    @cached_property
    def positional_names(self) -> list[str]:
        """The promise and the lines of an order, or else the request's first field."""
        names = [name for name in self.descriptor.input_type.fields_by_name if name != "request_id"]
        if "lines" in names:
            return [name for name in ("promise_id", "lines") if name in names]
        return names[:1]

    @cached_property
    def is_paginated(self) -> bool:
        return "next_page_token" in self.descriptor.output_type.fields_by_name

    @cached_property
    def item_field_name(self) -> str:
        return str(
            next(each.name for each in self.descriptor.output_type.fields if each.is_repeated)
        )

    def build_request(self, arguments: tuple[Any, ...], fields: dict[str, Any]) -> Any:
        positional = dict(zip(self.positional_names, arguments, strict=False))
        if len(positional) < len(arguments) or positional.keys() & fields.keys():
            names = " and ".join(self.positional_names) or "no field"
            raise TypeError(f"{self.method_name}() takes {names} by position, and each field once.")
        return build_message(self.descriptor.input_type, positional | fields)

    def create_stub(self, channel: Any) -> Any:
        path = f"/{self.descriptor.containing_service.full_name}/{self.descriptor.name}"
        reply_type = GetMessageClass(self.descriptor.output_type)
        return channel.unary_unary(path, response_deserializer=reply_type.FromString)


@dataclass(frozen=True)
class _BasePager:
    send_request: Callable[[Any], Any]
    request: Any
    item_field_name: str

    def _copy_request(self) -> Any:
        return type(self.request).FromString(self.request.SerializeToString())


class Pager(_BasePager):
    """Iterates over the items of all pages, and fetches each page when it is reached."""

    def __iter__(self) -> Iterator[Record]:
        for page in self.iterate_pages():
            yield from getattr(page, self.item_field_name)

    def iterate_pages(self) -> Iterator[Record]:
        """Yield whole replies, which may have other fields, such as totals."""
        request = self._copy_request()
        while True:
            reply = self.send_request(request)
            yield parse_message(reply)
            if not reply.next_page_token:
                return
            request.page_token = reply.next_page_token


class AsyncPager(_BasePager):
    """The same as `Pager`, for `async for`."""

    async def __aiter__(self) -> AsyncIterator[Record]:
        async for page in self.iterate_pages():
            for item in getattr(page, self.item_field_name):
                yield item

    async def iterate_pages(self) -> AsyncIterator[Record]:
        request = self._copy_request()
        while True:
            reply = await self.send_request(request)
            yield parse_message(reply)
            if not reply.next_page_token:
                return
            request.page_token = reply.next_page_token


def add_call_methods(client_class: type) -> None:
    """Add the methods. The class defines `channel`, `_pager_class` and `_convert_reply`."""
    for module in pkgutil.iter_modules(v1.__path__):
        if module.name.endswith("_pb2"):
            file = importlib.import_module(f"{v1.__name__}.{module.name}").DESCRIPTOR
            for service in file.services_by_name.values():
                for method in service.methods:
                    if not (method.client_streaming or method.server_streaming):
                        call = UnaryCall(method)
                        setattr(client_class, call.method_name, _create_method(call))


def _create_method(call: UnaryCall) -> Callable[..., Any]:
    def call_rpc(self: Any, *arguments: Any, timeout: float | None = None, **fields: Any) -> Any:
        request, stub = call.build_request(arguments, fields), call.create_stub(self.channel)
        if call.is_paginated:
            return self._pager_class(
                lambda page: stub(page, timeout), request, call.item_field_name
            )
        return self._convert_reply(stub(request, timeout))

    call_rpc.__name__ = call_rpc.__qualname__ = call.method_name
    call_rpc.__doc__ = (
        f"Call {call.descriptor.full_name}.\n\n"
        f"By position: {', '.join(call.positional_names) or 'none'}.\n"
        f"By keyword: {', '.join(call.descriptor.input_type.fields_by_name) or 'none'}."
    )
    return call_rpc
