"""WatchPromises and webhooks, through real gateways and a loopback receiver."""

import json
import struct
import time
from contextlib import ExitStack
from itertools import count, islice

import grpc
import httpx
import pytest
from grpc import StatusCode

from canship.cli.events import EventKind
from canship.core.roles import Role
from canship.core.settings import Settings
from canship.core.store import Store, credentials, promise_events, webhooks
from canship.server.gateway import Gateway
from canship.server.push import webhook_coordinator, webhook_sender
from canship.server.services.mappers.events import KINDS
from canship.server.transport.methods import METHODS
from tests.support.commands import invoke_canship
from tests.support.gateway import (
    RpcStubs,
    get_status_code,
    serve_with_endpoints,
    start_gateway_process,
)
from tests.support.processes import wait_until
from tests.support.supply_feeds import build_table_rows
from tests.support.webhook_receiver import start_receiver

NOW = "2027-03-01T08:00:00Z"


@pytest.fixture(autouse=True)
def shorten_intervals(monkeypatch):
    monkeypatch.setattr(webhook_sender, "MAX_BACKOFF_SECONDS", 0.25)
    monkeypatch.setattr(webhook_coordinator, "CHECKPOINT_SECONDS", 0)


@pytest.fixture
def receiver():
    with start_receiver() as receiver:
        yield receiver


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path, now=NOW, max_streams=3)


@pytest.fixture
def api(settings):
    with serve_with_endpoints(settings) as endpoints, RpcStubs(endpoints.grpc) as api:
        api.endpoints = endpoints
        put_stock(api)
        yield api


def put_stock(api):
    api.PutSnapshot(as_of=NOW, tables=[build_table_rows("stock", "sku,on_hand\nA,1000")])


def confirm_promise(api, customer_id="C1"):
    held = api.Hold(customer_id=customer_id, lines=[{"sku": "A", "quantity": "1"}])
    return api.Confirm(promise_id=held.promise_id).promise_id


def iterate_events(replies):
    return (event for reply in replies for event in reply.events)


def list_stored_events(api, **filters):
    return list(iterate_events(api.WatchPromises(from_start=True, stop_at_end=True, **filters)))


def prune_all_events(settings):
    gateway = Gateway(Settings(home=settings.home, now="2027-04-01"))
    gateway.prune_events()
    gateway.store.close()


def iterate_http_messages(api, token="watcher", **fields):
    body, buffer = json.dumps(fields).encode(), b""
    with httpx.stream(
        "POST",
        api.endpoints.http + METHODS["WatchPromises"].path,
        content=struct.pack(">BI", 0, len(body)) + body,
        headers={"content-type": "application/connect+json", "authorization": f"Bearer {token}"},
        timeout=60,
        trust_env=False,
    ) as response:
        for chunk in response.iter_bytes():
            buffer += chunk
            while len(buffer) >= 5 and len(buffer) >= (end := 5 + int.from_bytes(buffer[1:5])):
                yield json.loads(buffer[5:end])
                buffer = buffer[end:]


def test_event_kinds_agree():
    assert set(KINDS) == set(EventKind) == {*promise_events.HISTORY_KINDS, "at_risk", "recovered"}


def test_stream_starts_now_and_resumes_from_cursor(api):
    confirm_promise(api)
    replies, messages = api.WatchPromises(), iterate_http_messages(api)
    start = next(replies)
    assert not start.events and next(messages) == {"events": [], "cursor": start.cursor}
    promise_id = confirm_promise(api, "C2")
    (event,), (http_event,) = next(replies).events, next(messages)["events"]
    assert (event.promise_id, event.status.customer_id) == (promise_id, "C2")
    assert event.lines[0].schedule[0].ship_date == "2027-03-01"
    assert (http_event["cursor"], http_event["kind"]) == (
        event.cursor,
        "PROMISE_EVENT_KIND_CONFIRMED",
    )
    replies.cancel()
    api.Release(promise_id=promise_id)
    resumed = iterate_events(api.WatchPromises(cursor=event.cursor, stop_at_end=True))
    assert [each.kind for each in resumed] == [KINDS["released"]]

    assert len(list_stored_events(api)) == 3
    assert len(list_stored_events(api, customer_id=" C2 ")) == 2
    assert len(list_stored_events(api, promise_id=promise_id, kinds=[KINDS["confirmed"]])) == 1
    *_, last = api.WatchPromises(from_start=True, stop_at_end=True, customer_id="other")
    assert last.cursor == list_stored_events(api)[-1].cursor


def test_watch_command_prints_events(api, settings):
    promise_id = confirm_promise(api)
    api.Release(promise_id=promise_id)
    command = (settings.home, "watch", "--from-start", "--stop-at-end")
    lines = invoke_canship(*command).stdout.splitlines()
    assert [line.split()[2:] for line in lines] == [
        [kind, promise_id, "C1"] for kind in ("confirmed", "released")
    ]
    remote = invoke_canship(
        *command, "--server", api.endpoints.grpc, "--kind", "released", "--json"
    )
    assert json.loads(remote.stdout)["cursor"] == lines[1].split()[0]


def test_invalid_and_expired_cursors_are_refused(api, settings):
    for _ in range(3):
        confirm_promise(api)
    first, _, last = (event.cursor for event in list_stored_events(api))
    prune_all_events(settings)
    codes = [get_status_code(api.WatchPromises, cursor=each) for each in ("next", first, last)]
    assert codes == [StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION, StatusCode.OK]
    (end,) = iterate_http_messages(api, cursor=first)
    assert end["error"]["code"] == "failed_precondition" and "expired" in end["error"]["message"]


def test_subscriber_limit_spans_transports_and_frees_slots(api):
    streams = [api.WatchPromises(), api.WatchPromises(), iterate_http_messages(api)]
    for stream in streams:
        next(stream)
    assert get_status_code(api.WatchPromises) == StatusCode.RESOURCE_EXHAUSTED
    confirm_promise(api)
    streams[2].close()
    wait_until(lambda: get_status_code(api.WatchPromises) == StatusCode.OK)


def test_revoked_subscribers_get_no_further_event(api, settings):
    with Store(settings) as store:
        with store.begin_write() as transaction:
            credentials.grant_access(transaction, "watcher", [Role.READ], "watcher")
            credentials.grant_access(transaction, "seller", [Role.PROMISE], "seller")
            credentials.grant_access(transaction, "feed", [Role.INGEST], "feed")
        wait_until(lambda: get_status_code(api.List) == StatusCode.UNAUTHENTICATED)
        assert next(iterate_http_messages(api, "feed"))["error"]["code"] == "permission_denied"
        with (
            RpcStubs(api.endpoints.grpc, "watcher") as watcher,
            RpcStubs(api.endpoints.grpc, "seller") as seller,
        ):
            replies, messages = watcher.WatchPromises(), iterate_http_messages(api)
            assert next(replies).cursor == next(messages)["cursor"]
            with store.begin_write() as transaction:
                credentials.revoke_access(transaction, "watcher")
            wait_until(lambda: get_status_code(watcher.List) == StatusCode.UNAUTHENTICATED)
            confirm_promise(seller)
            assert get_status_code(lambda: replies) == StatusCode.UNAUTHENTICATED
            assert next(messages)["error"]["code"] == "unauthenticated"


def test_shutdown_ends_streams_and_hands_over_webhooks(settings, receiver):
    with ExitStack() as stack:
        with serve_with_endpoints(settings) as endpoints:
            api = stack.enter_context(RpcStubs(endpoints.grpc))
            put_stock(api)
            api.PutWebhook(name="erp", url=receiver.url)
            confirm_promise(api)
            wait_until(lambda: not api.ListWebhooks().webhooks[0].pending_events)
            next(replies := api.WatchPromises())
        with pytest.raises(grpc.RpcError, match="shutting down"):
            next(replies)
    with Store(settings) as store, store.begin_read() as transaction:
        assert [webhook.owner for webhook in webhooks.read_webhooks(transaction)] == [""]


def test_webhook_is_signed_filtered_and_never_redirected(api, settings, receiver):
    def run_command(*arguments, status=0):
        return invoke_canship(settings.home, "webhooks", *arguments, status=status)

    api.Release(promise_id=confirm_promise(api))  # Before the webhook exists.
    receiver.choose_status = lambda _: 302 if receiver.attempts else 307
    secret = run_command("put", "erp", receiver.url, "--kind", "released").stdout.strip()
    api.Release(promise_id=(promise_id := confirm_promise(api)))
    wait_until(lambda: len(receiver.attempts) >= 2)
    wait_until(lambda: "Redirects are not followed" in run_command("list").stdout)
    assert {attempt.path for attempt in receiver.attempts} == {"/hook"}

    receiver.choose_status = lambda _: 200 if receiver.attempts[-1].path != "/hook" else 500
    assert (
        run_command("put", "erp", f"{receiver.url}/2", "--kind", "released").stdout == f"{secret}\n"
    )
    (event,) = wait_until(receiver.list_accepted_events)
    attempt = receiver.attempts[-1]
    assert (attempt.path, event["promise_id"]) == ("/hook/2", promise_id)
    assert attempt.has_valid_signature(secret) and not attempt.has_valid_signature("whsec_AAAA")
    assert abs(int(attempt.headers["webhook-timestamp"]) - time.time()) < 300  # Not `NOW`.
    assert json.loads(attempt.body)["type"] == "promise.released"
    assert {each.headers["webhook-id"] for each in receiver.attempts} == {event["cursor"]}
    wait_until(lambda: api.ListWebhooks().webhooks[0].pending_events == 0)
    assert api.ListWebhooks().webhooks[0].last_error == ""

    run_command("delete", "erp")
    assert "no webhook 'erp'" in run_command("delete", "erp", status=1).stderr


def test_refused_event_delays_only_its_promise_across_restart(settings, receiver, monkeypatch):
    monkeypatch.setattr(webhook_sender, "MAX_DEFERRED_EVENTS", 3)
    monkeypatch.setattr(promise_events, "_PAGE", promise_events._PAGE.limit(2))

    def list_accepted_events():
        events = receiver.list_accepted_events()
        return [(each["promise_id"], each["kind"].rpartition("_")[2]) for each in events]

    def wait_until_pending(event_count):
        wait_until(lambda: api.ListWebhooks().webhooks[0].pending_events == event_count)

    receiver.choose_status = lambda body: 422 if b"REFUSED" in body else 200
    with serve_with_endpoints(settings) as endpoints, RpcStubs(endpoints.grpc) as api:
        put_stock(api)
        api.PutWebhook(name="erp", url=receiver.url)
        api.Release(promise_id=(refused_id := confirm_promise(api, "REFUSED")))
        other_ids = [confirm_promise(api) for _ in range(5)]
        wait_until_pending(2)
        assert "HTTP 422" in api.ListWebhooks().webhooks[0].last_error
    with serve_with_endpoints(settings) as endpoints, RpcStubs(endpoints.grpc) as api:
        other_ids.append(confirm_promise(api))
        wait_until_pending(2)
        assert sorted(list_accepted_events()) == sorted((each, "CONFIRMED") for each in other_ids)
        assert sum(attempt.status == 200 for attempt in receiver.attempts) == 6
        assert not any(b"promise.released" in attempt.body for attempt in receiver.attempts)

        excess_ids = [confirm_promise(api, "REFUSED") for _ in range(2)]
        attempt_count = len(receiver.attempts)
        wait_until(lambda: len(receiver.attempts) > attempt_count + 8)
        with Store(settings) as store, store.begin_read() as transaction:
            assert sum(map(len, webhooks.read_webhooks(transaction)[0].deferred.values())) <= 3
        receiver.choose_status = lambda _: 200
        wait_until_pending(0)
        assert api.ListWebhooks().webhooks[0].last_error == ""
    kinds = [kind for promise_id, kind in list_accepted_events() if promise_id == refused_id]
    assert kinds == ["CONFIRMED", "RELEASED"]
    assert dict(list_accepted_events()).keys() == {refused_id, *other_ids, *excess_ids}


def test_webhook_with_expired_cursor_restarts_at_oldest_event(api, settings, receiver):
    receiver.choose_status = lambda _: 503
    api.PutWebhook(name="erp", url=receiver.url)
    *_, promise_id = (confirm_promise(api) for _ in range(3))
    prune_all_events(settings)
    wait_until(
        lambda: receiver.attempts and receiver.attempts[-1].event["promise_id"] == promise_id
    )
    receiver.choose_status = lambda _: 200
    wait_until(lambda: api.ListWebhooks().webhooks[0].pending_events == 0)
    assert receiver.list_accepted_events()[-1]["promise_id"] == promise_id


@pytest.mark.parametrize(
    ("name", "url", "message"),
    [
        ("erp", "http://erp.invalid/hook", "must use https"),
        ("erp", "ftp://127.0.0.1/hook", "Invalid url"),
        ("erp", "https://", "Invalid url"),
        ("erp", "https://127.0.0.1:99999", "Invalid url"),
        ("erp", "https://127.0.0.1/a b", "Invalid url"),
        ("e r p", "https://127.0.0.1", "Invalid webhook name"),
    ],
)
def test_invalid_webhook_is_refused(tmp_path, name, url, message):
    """No gateway runs, so nothing could be sent."""
    assert message in invoke_canship(tmp_path, "webhooks", "put", name, url, status=1).stderr


def test_no_event_is_lost_or_reordered_when_gateway_is_killed(
    tmp_path, store_url, receiver, monkeypatch
):
    """The receiver fails and hangs before and after the kill, and then recovers."""
    settings = Settings(home=tmp_path, now=NOW, store_url=store_url, webhook_timeout_seconds=1)
    env = {"CANSHIP_NOW": NOW, "CANSHIP_STORE_URL": store_url}
    attempt_numbers, expected = count(), {}

    def write_promises(apis):
        for index in range(12):
            promise_id = confirm_promise(apis[index % len(apis)])
            apis[-1].Confirm(promise_id=promise_id, reference=f"SO-{len(expected)}")
            apis[0].Release(promise_id=promise_id)
            expected[promise_id] = ["CONFIRMED", "CONFIRMED", "RELEASED"]

    with ExitStack() as stack:
        process, address = stack.enter_context(start_gateway_process(tmp_path, env=env))
        first = stack.enter_context(RpcStubs(address))
        put_stock(first)
        secret = first.PutWebhook(name="erp", url=receiver.url).secret
        stream = iterate_events(first.WatchPromises(from_start=True))
        write_promises([first])
        wait_until(receiver.list_accepted_events)  # The first gateway owns the webhook.
        endpoints = stack.enter_context(serve_with_endpoints(settings))
        second = stack.enter_context(RpcStubs(endpoints.grpc))
        receiver.choose_status = lambda _: (200, 500, 200, 200, None)[next(attempt_numbers) % 5]
        write_promises([first, second])
        wait_until(lambda: any(attempt.status is None for attempt in receiver.attempts))
        streamed = list(islice(stream, 50))
        process.kill()
        process.wait()
        monkeypatch.setattr(webhook_coordinator, "TAKEOVER_SECONDS", 0.5)
        write_promises([second])
        receiver.choose_status = lambda _: None
        wait_until(lambda: "webhook_timeout" in second.ListWebhooks().webhooks[0].last_error)
        receiver.choose_status = lambda _: 200
        wait_until(lambda: second.ListWebhooks().webhooks[0].pending_events == 0)
        resumed = second.WatchPromises(cursor=streamed[-1].cursor, stop_at_end=True)
        streamed += iterate_events(resumed)

    assert [int(event.cursor.partition("-")[0]) for event in streamed] == list(range(1, 109))
    accepted = receiver.list_accepted_events()
    for promise_id, kinds in expected.items():
        events = [event for event in accepted if event["promise_id"] == promise_id]
        assert [event["kind"].rpartition("_")[2] for event in events] == kinds
        cursors = [event.cursor for event in streamed if event.promise_id == promise_id]
        assert [event["cursor"] for event in events] == cursors
    assert all(attempt.has_valid_signature(secret) for attempt in receiver.attempts)
