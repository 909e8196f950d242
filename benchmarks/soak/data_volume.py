"""Call cost with years of expired holds, request ids, events, changes and model versions.

    python -m benchmarks.soak.data_volume [--rows N] [--store-url URL]

The rows are inserted directly into the store. A cost is the CPU time of this process, which runs
the gateway and the client. On PostgreSQL it excludes the database server's time.
"""

import argparse
import os
import shutil
import tempfile
import time
import uuid
from datetime import date, datetime, timedelta
from itertools import count
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import ITEM2VEC, RANKER
from canship.core.store import Store, change_log, schema
from canship.core.store.promise_schema import promises
from canship.core.tables import EVENTS
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.releases import ARCHIVES, LATER, TOKEN, unpack_release

CALL_COUNT = 20
CUSTOMER_COUNT = 10_000
VERSION_COUNT = 1_000
BUSY_CUSTOMER, BUSY_SHARE = "C1002", 0.05
# Distinct timestamps, because the store deduplicates identical events.
EVENT_TIMES = (datetime.fromisoformat(LATER) - timedelta(seconds=n) for n in count())


def build_calls(api):
    line = [{"sku": "STR-101", "quantity": "1"}]

    def record_click(customer_id):
        event = {"sku": "STR-101", "kind": "click", "occurred_at": next(EVENT_TIMES).isoformat()}
        api.RecordEvents(events=[{"customer_id": customer_id, **event}])

    return {
        "Recommend": lambda: api.Recommend(customer_id="C1001"),
        "Hold and Release": lambda: api.Release(promise_id=api.Hold(lines=line).promise_id),
        "A retried Hold": lambda: api.Hold(request_id="again", lines=line),
        "List, held": lambda: api.List(state="PROMISE_STATE_HELD"),
        "List, expired": lambda: api.List(state="PROMISE_STATE_EXPIRED", page_size=1),
        "List, a customer's expired": lambda: api.List(
            state="PROMISE_STATE_EXPIRED", customer_id="C1001"
        ),
        "PostMovement": lambda: api.PostMovement(
            occurred_at=LATER, stock=[{**line[0], "site": "PLANT"}]
        ),
        "RecordEvents": lambda: record_click("C1001"),
        "RecordEvents, the busiest customer": lambda: record_click(BUSY_CUSTOMER),
        "ListCustomers": lambda: api.ListCustomers(),
        "ListVersions": lambda: api.ListVersions(),
    }


def measure_cpu_costs(settings):
    """Return CPU milliseconds by operation name."""
    started = time.process_time()
    with serve_in_thread(settings) as address, RpcStubs(address, TOKEN) as api:
        costs = {"Start": time.process_time() - started}
        for name, call in build_calls(api).items():
            call()
            started = time.process_time()
            for _ in range(CALL_COUNT):
                call()
            costs[name] = (time.process_time() - started) / CALL_COUNT
    return {name: 1e3 * seconds for name, seconds in costs.items()}


def populate_store(settings, row_count):
    with Store(settings) as store, store.begin_write() as transaction:
        execute = transaction.connection.execute
        expired = execute(promises.select().where(promises.c.state == "expired")).first()
        for start in range(0, row_count, CUSTOMER_COUNT):
            ids = [uuid.uuid4().hex for _ in range(min(CUSTOMER_COUNT, row_count - start))]
            holds = [{"promise_id": id_, "customer_id": f"P{n}"} for n, id_ in enumerate(ids)]
            execute(promises.insert().values(state="expired", body=expired.body), holds)
            reply = {"payload_digest": bytes(32), "reply": bytes(200), "stored_at": LATER}
            execute(schema.replies.insert().values(reply), [{"request_id": id_} for id_ in ids])
        transaction.insert_rows(EVENTS, _generate_events(row_count))
        first = change_log.read_latest_revision(transaction.connection).number + 1
        execute(
            schema.changes.insert().values(topic="promises", keys=ids[:16], nonce=0),
            [{"revision": first + number} for number in range(change_log.RETAINED_REVISION_COUNT)],
        )
        if transaction.connection.dialect.name == "postgresql":
            execute(sa.text("ANALYZE"))  # As autovacuum would have by now.
    latest_version = ModelRepository(settings.model_repository).list_versions()[-1]
    for model in (RANKER, ITEM2VEC):
        directory = settings.model_repository / model
        for version in range(latest_version + 1, VERSION_COUNT + 1):
            shutil.copytree(directory / "1", directory / str(version), copy_function=os.link)


def _generate_events(row_count):
    number = pl.int_range(row_count)
    customer_id = pl.format("P{}", number % CUSTOMER_COUNT)
    return pl.select(
        customer_id=pl.when(number < row_count * BUSY_SHARE)
        .then(pl.lit(BUSY_CUSTOMER))
        .otherwise(customer_id),
        sku=pl.lit(pl.Series(["SEL-101", "ORG-101", "BRG-102"])).gather(number % 3),
        kind=pl.lit("view"),
        occurred_at=pl.lit(date(2026, 3, 1)).cast(pl.Datetime) - pl.duration(seconds=number),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="row count of each table")
    parser.add_argument("--store-url", help="an empty PostgreSQL database; default: SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        settings, _ = unpack_release(ARCHIVES[-1], Path(home), options.store_url)
        measure_cpu_costs(settings)  # Imports and caches.
        baseline = measure_cpu_costs(settings)
        populate_store(settings, options.rows)
        populated = measure_cpu_costs(settings)
    print(f"{'CPU ms':36}{'small':>9}{'large':>9}")
    for name in baseline:
        print(f"{name:36}{baseline[name]:9.1f}{populated[name]:9.1f}")


if __name__ == "__main__":
    main()
