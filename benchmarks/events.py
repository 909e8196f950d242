"""Measures how soon promise events arrive, and what stalled subscribers cost.

    python -m benchmarks.events [--count N] [--subscribers N] [--store-url URL]

Two gateways share one store, which must be empty. The first takes the writes and serves the
stalled subscribers. The second serves the stream whose latency is measured.
"""

import argparse
import random
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import psutil

from canship.clients import Client
from canship.v1.event_pb2 import WatchPromisesRequest
from canship.v1.promise_pb2 import ConfirmRequest
from tests.support.gateway import start_gateway_process
from tests.support.processes import wait_until
from tests.support.webhook_receiver import start_receiver

SKUS = [f"SKU-{index}" for index in range(200)]
BACKLOG_EVENT_COUNT = 1_000  # With a line for each of `SKUS`, to fill every socket buffer.
HOLDS_PER_ROUND = 150


def put_stock(client, scarce_quantity):
    rows = [{"sku": sku, "on_hand": 10**6} for sku in SKUS]
    rows.append({"sku": "SCARCE", "on_hand": scarce_quantity})
    client.put_snapshot(datetime.now(UTC), tables={"stock": rows})


def measure_latencies(writer, watcher, receiver, count):
    """Print the time from the start of each cause to its event's arrival."""
    arrivals, starts = {}, {}

    def record_arrivals(events):
        for event in events:
            arrivals.setdefault((event.kind, event.promise_id), []).append(time.perf_counter())
            if event.kind == "released":
                return

    def record_start(kind, promise_id, delay=0.0):
        starts.setdefault((kind, promise_id), []).append(time.perf_counter() + delay)

    writer.put_webhook("benchmark", url=receiver.url)
    scarce_id = writer.hold({"SCARCE": 1}).promise_id
    thread = threading.Thread(target=record_arrivals, args=[watcher.watch_promises()])
    thread.start()
    for index in range(count):
        time.sleep(random.uniform(0.1, 0.3))  # Out of phase with the gateways' polls.
        hold = writer.hold({SKUS[0]: 1}, hold_seconds=1)
        remaining = hold.status.expires_at - datetime.now(UTC)
        record_start("expired", hold.promise_id, remaining.total_seconds())
        record_start("confirmed", promise_id := writer.hold({SKUS[0]: 1}).promise_id)
        writer.confirm(promise_id)
        record_start("recovered" if index % 2 else "at_risk", scarce_id)
        put_stock(writer, index % 2)
    time.sleep(2)
    writer.release(scarce_id)
    thread.join()
    wait_until(lambda: not writer.list_webhooks().webhooks[0].pending_events)
    writer.delete_webhook("benchmark")
    posts = {}
    for attempt in receiver.attempts:
        kind = attempt.event["kind"].removeprefix("PROMISE_EVENT_KIND_").lower()
        posts.setdefault((kind, attempt.event["promise_id"]), []).append(attempt.received_at)
    for channel, times in (("stream", arrivals), ("webhook", posts)):
        for kinds in (["confirmed"], ["at_risk", "recovered"], ["expired"]):
            latencies = [
                1e3 * (end - start)
                for key in starts
                if key[0] in kinds
                for start, end in zip(starts[key], times[key], strict=True)
            ]
            print(
                f"{channel:8}{' and '.join(kinds):22}{len(latencies):4} events, median "
                f"{statistics.median(latencies):.0f} ms, longest {max(latencies):.0f} ms"
            )


def measure_hold_latencies(client):
    latencies = []
    for _ in range(HOLDS_PER_ROUND):
        start = time.perf_counter()
        client.hold({SKUS[0]: 1})
        latencies.append(1e3 * (time.perf_counter() - start))
    return latencies


def append_large_events(client):
    """Each change of a reference is an event with all of the promise's lines."""
    for index in range(BACKLOG_EVENT_COUNT):
        if index % 100 == 0:
            promise_id = client.hold(dict.fromkeys(SKUS, 1)).promise_id
        request = ConfirmRequest(promise_id=promise_id, reference=f"SO-{index}")
        client.promises.Confirm(request)


def measure_stalled_subscribers(client, address, process, subscriber_count):
    def open_stalled_streams(stack):
        for _ in range(subscriber_count):
            subscriber = stack.enter_context(Client(address))
            call = subscriber.events.WatchPromises(WatchPromisesRequest(from_start=True))
            stack.callback(call.cancel)
        wait_until(lambda: process.cpu_percent(1) < 15, 300)  # Flow control has stopped them all.

    def get_memory_mib():
        return process.memory_info().rss / 2**20

    append_large_events(client)
    latencies, memory = {False: [], True: []}, []
    for is_stalled in (False, True) * 2:
        with ExitStack() as stack:
            memory.append(get_memory_mib())
            if is_stalled:
                open_stalled_streams(stack)
                memory.append(get_memory_mib())
            latencies[is_stalled] += measure_hold_latencies(client)
            if is_stalled and len(memory) < 4:
                append_large_events(client)
                print(
                    f"Gateway memory: {memory[-2]:.0f} MiB, {memory[-1]:.0f} with "
                    f"{subscriber_count} stalled subscribers, and {get_memory_mib():.0f} after "
                    f"{BACKLOG_EVENT_COUNT:,} more events of {len(SKUS)} lines"
                )
    for is_stalled, values in latencies.items():
        median, p95 = statistics.median(values), statistics.quantiles(values, n=20)[-1]
        count = subscriber_count * is_stalled
        print(f"Hold with {count} stalled subscribers: median {median:.1f} ms, p95 {p95:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=100, help="events of each cause")
    parser.add_argument("--subscribers", type=int, default=8)
    parser.add_argument("--store-url", help="an empty PostgreSQL database; default: SQLite")
    options = parser.parse_args()
    env = {"CANSHIP_STORE_URL": options.store_url} if options.store_url else {}
    with (
        tempfile.TemporaryDirectory() as home,
        start_receiver() as receiver,
        start_gateway_process(home, env=env) as (process, address),
        start_gateway_process(home, env=env) as (_, other_address),
        Client(address) as writer,
        Client(other_address) as watcher,
    ):
        put_stock(writer, 1)
        measure_latencies(writer, watcher, receiver, options.count)
        gateway = psutil.Process(process.pid)
        measure_stalled_subscribers(writer, address, gateway, options.subscribers)


if __name__ == "__main__":
    main()
