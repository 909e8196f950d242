"""PromiseService. Concurrent writes share one transaction, and so one flush to disk."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import Message

from canship.core.errors import InvalidInputError
from canship.core.store.idempotency import IdempotentBatch, validate_request_id
from canship.server.batching import Batcher
from canship.server.promises import Ledger, availability, commands, previews, queries, repromise
from canship.server.promises.orders import check_order
from canship.server.promises.unit_of_work import MAX_BATCH, PromiseUnitOfWork
from canship.server.services.id_fields import normalize_request
from canship.server.services.mappers import promise_replies as replies
from canship.server.services.mappers import promise_requests as requests
from canship.server.services.payloads import create_idempotency_key
from canship.v1 import promise_pb2 as api

_Reply = TypeVar("_Reply", bound=Message)
_Result = TypeVar("_Result")


class _PendingWrite(NamedTuple):
    request: Any
    reply_type: type[Message]
    handle: Callable[[PromiseUnitOfWork, Any], Any]
    fill_reply: Callable[[Any, Any], None]


class PromiseService:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._preview_lock = asyncio.Lock()
        self._writes: Batcher[_PendingWrite, Any] = Batcher(
            lambda writes: asyncio.to_thread(self._commit_batch, writes), MAX_BATCH
        )

    async def Check(self, request: api.CheckRequest) -> api.CheckResponse:
        if request.amended_promise_id:
            reply, fill_result = api.CheckResponse(), replies.fill_order_result
            return await self._run_query(_preview_amendment, request, reply, fill_result)
        if request.preempt:
            reply, fill_reply = api.CheckResponse(), replies.fill_preemption_preview
            return await self._run_preview(_preview_preemption, request, reply, fill_reply)
        with self._ledger.begin_read() as cache:
            result = check_order(cache, requests.parse_order(request), request.customer_id)
        replies.fill_order_result(reply := api.CheckResponse(), result)
        return reply

    async def Hold(self, request: api.HoldRequest) -> api.HoldResponse:
        return await self._submit_write(request, api.HoldResponse, _handle_hold)

    async def Amend(self, request: api.AmendRequest) -> api.AmendResponse:
        if request.dry_run:
            command = requests.parse_amend_command(normalize_request(request))
            handle, fill_reply = previews.preview_priority_change, replies.fill_order_result
            return await self._run_preview(handle, command, api.AmendResponse(), fill_reply)
        return await self._submit_write(request, api.AmendResponse, _handle_amend)

    async def Confirm(self, request: api.ConfirmRequest) -> api.ConfirmResponse:
        return await self._submit_write(request, api.ConfirmResponse, commands.confirm_promise)

    async def Release(self, request: api.ReleaseRequest) -> api.ReleaseResponse:
        return await self._submit_write(request, api.ReleaseResponse, commands.release_promise)

    async def Repromise(self, request: api.RepromiseRequest) -> api.RepromiseResponse:
        reply_type, fill_reply = api.RepromiseResponse, replies.fill_repromise_result
        if request.apply:
            handle = repromise.apply_proposal
            return await self._submit_write(request, reply_type, handle, fill_reply)
        request = await asyncio.to_thread(normalize_request, request)
        return await self._run_preview(repromise.propose_changes, request, reply_type(), fill_reply)

    async def Get(self, request: api.GetRequest) -> api.GetResponse:
        reply, fill_reply = api.GetResponse(), replies.fill_promise_details
        return await self._run_query(queries.get_promise, request.promise_id, reply, fill_reply)

    async def List(self, request: api.ListRequest) -> api.ListResponse:
        query, reply = requests.parse_list_query(request), api.ListResponse()
        return await self._run_query(queries.list_promises, query, reply, replies.fill_promise_page)

    async def ListPlannedOrders(
        self, request: api.ListPlannedOrdersRequest
    ) -> api.ListPlannedOrdersResponse:
        query = requests.parse_planned_order_query(request)
        reply, fill_reply = api.ListPlannedOrdersResponse(), replies.fill_planned_order_page
        return await self._run_query(queries.list_planned_orders, query, reply, fill_reply)

    async def GetAvailability(
        self, request: api.GetAvailabilityRequest
    ) -> api.GetAvailabilityResponse:
        reply, fill_reply = api.GetAvailabilityResponse(), replies.fill_availability
        return await self._run_query(availability.get_availability, request, reply, fill_reply)

    async def ListWorkCenterLoad(
        self, request: api.ListWorkCenterLoadRequest
    ) -> api.ListWorkCenterLoadResponse:
        reply, fill_reply = api.ListWorkCenterLoadResponse(), replies.fill_work_center_page
        return await self._run_query(availability.list_work_center_load, request, reply, fill_reply)

    async def _run_query(
        self,
        handle: Callable[[Ledger, Any], _Result],
        query: object,
        reply: _Reply,
        fill_reply: Callable[[_Reply, _Result], None],
    ) -> _Reply:
        await asyncio.to_thread(lambda: fill_reply(reply, handle(self._ledger, query)))
        return reply

    async def _run_preview(
        self,
        handle: Callable[[Ledger, Any], _Result],
        query: object,
        reply: _Reply,
        fill_reply: Callable[[_Reply, _Result], None],
    ) -> _Reply:
        """Each preview copies the plan, so one runs at a time and leaves threads for holds."""
        async with self._preview_lock:
            return await self._run_query(handle, query, reply, fill_reply)

    def _submit_write(
        self,
        request: Any,
        reply_type: type[_Reply],
        handle: Callable[[PromiseUnitOfWork, Any], Any],
        fill_reply: Callable[[Any, Any], None] = replies.fill_order_result,
    ) -> Awaitable[_Reply]:
        validate_request_id(request.request_id)
        return self._writes.submit_request(_PendingWrite(request, reply_type, handle, fill_reply))

    def _commit_batch(self, writes: list[_PendingWrite]) -> list[Message | Exception]:
        new_replies: dict[int, Message] = {}  # Only a stored reply needs parsing.

        def execute_write(index: int) -> bytes:
            request, reply_type, handle, fill_reply = writes[index]
            result = handle(unit, normalize_request(request))
            reply = new_replies[index] = reply_type()
            fill_reply(reply, result)
            return reply.SerializeToString()

        keys = [create_idempotency_key(write.request.request_id, write.request) for write in writes]
        with self._ledger.begin_write() as unit:
            outcomes = IdempotentBatch(unit.transaction, keys).execute_once(
                execute_write, unit.started_at
            )
        return [
            new_replies.get(index) or writes[index].reply_type.FromString(outcome)
            if isinstance(outcome, bytes)
            else outcome
            for index, outcome in enumerate(outcomes)
        ]


def _preview_preemption(ledger: Ledger, request: api.CheckRequest) -> Any:
    order = requests.parse_order(request)
    return previews.preview_preemption(ledger, order, request.customer_id, request.priority)


def _preview_amendment(ledger: Ledger, request: api.CheckRequest) -> Any:
    if request.preempt:
        raise InvalidInputError("An amendment cannot preempt. Omit preempt or amended_promise_id.")
    order = requests.parse_order(request)
    return previews.preview_amendment(ledger, order, request.amended_promise_id)


def _handle_hold(unit: PromiseUnitOfWork, request: api.HoldRequest) -> object:
    return commands.hold_order(unit, requests.parse_hold_command(request))


def _handle_amend(unit: PromiseUnitOfWork, request: api.AmendRequest) -> object:
    return commands.amend_promise(unit, requests.parse_amend_command(request))
