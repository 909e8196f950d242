"""Homes written by each release, which all later releases must open. At a release, run:

    python -m tests.support.releases tests/fixtures/releases/VERSION.tar.xz

An archive holds a SQLite store, a dump of a PostgreSQL one and a model repository whose version 1
is live. For each store it has what the release read from the tables, and the calls it answered.
TorchScript keeps the paths of its source files, so run it from a path that may be published.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from datetime import date
from pathlib import Path

import psycopg
import sqlalchemy as sa
from google.protobuf.json_format import MessageToDict

from canship.cli.sample_data import generate_sample_tables, write_sample_tables
from canship.core.artifacts.repository import ModelRepository
from canship.core.roles import Role
from canship.core.settings import Settings
from canship.core.store import Store, credentials
from canship.core.store.schema import metadata
from canship.core.tables import TABLES
from canship.server.transport.methods import METHODS
from canship.v1.recommendation_pb2 import ANSWERED_BY_COLD_START, ANSWERED_BY_PEERS
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.homes import NOW, publish_copy
from tests.support.postgres import start_postgres
from tests.support.processes import run_canship
from tests.support.supply_feeds import build_table_rows

ARCHIVES = sorted((Path(__file__).parents[1] / "fixtures" / "releases").glob("*.tar.xz"))
LATER = "2026-03-02T08:30:00Z"  # By then a hold of the usual length has expired.
TOKEN, REVOKED_TOKEN = "sample-token", "revoked-sample-token"


def unpack_release(archive, home, postgres_url=None):
    """Extract `archive` to `home`. Return its settings and record (`tables` as CSV, `calls`)."""
    with tarfile.open(archive) as tar:
        tar.extractall(home, filter="data")
    if postgres_url:
        with psycopg.connect(postgres_url) as connection:
            connection.execute((home / "postgresql.sql").read_text())
    record = home / ("postgresql.json" if postgres_url else "sqlite.json")
    return Settings(home=home, now=LATER, store_url=postgres_url), json.loads(record.read_text())


def open_released_store(tmp_path, store_url, **rows_by_table):
    """Adds rows to a released store before this release first opens it."""
    is_sqlite = store_url.startswith("sqlite")
    settings, _ = unpack_release(ARCHIVES[0], tmp_path, None if is_sqlite else store_url)
    with sa.create_engine(store_url, poolclass=sa.NullPool).begin() as connection:
        for name, rows in rows_by_table.items():
            connection.execute(
                sa.Table(name, sa.MetaData(), autoload_with=connection).insert(), rows
            )
    return Store(settings)


def dump_tables(store):
    with store.begin_read() as transaction:
        return {name: transaction.read_rows(table).write_csv() for name, table in TABLES.items()}


def convert_to_dict(message):
    return MessageToDict(message, preserving_proto_field_name=True)


class _CallRecorder:
    def __init__(self):
        self.calls = []

    def __call__(self, name, **fields):
        if "request_id" in METHODS[name].request.DESCRIPTOR.fields_by_name:
            fields["request_id"] = f"request-{len(self.calls)}"
        reply = getattr(self.api, name)(**fields)
        self.calls.append(
            [name, convert_to_dict(METHODS[name].request(**fields)), convert_to_dict(reply)]
        )
        return reply

    def hold_order(self, sku, quantity, site="PLANT", **fields):
        lines = [{"sku": sku, "quantity": str(quantity), "site": site}]
        return self("Hold", customer_id="C1001", lines=lines, **fields).promise_id


def _record_sales_calls(call):
    """Promises in every state, and every kind of write."""
    line = {"sku": "STR-101", "quantity": "2"}
    call("RecordOrders", orders=[{"order_id": "SO-1", "customer_id": "C1002", "lines": [line]}])
    new_customer = "customer_id,name,segment\nC2001,Müller,distributor"
    call("PutMasterData", tables=[build_table_rows("customers", new_customer)])
    call("RecordEvents", events=[{"customer_id": "C2002", "kind": "view", "sku": "SEL-101"}])
    call("ActivateVersion", version=2)
    call("RollBack")
    recommendation = call.api.Recommend(customer_id="C1003")
    attribution = {
        "sku": recommendation.items[0].sku,
        "recommendation_id": recommendation.recommendation_id,
    }
    call("RecordEvents", events=[{"customer_id": "C1003", "kind": "cart", **attribution}])
    call.hold_order("STR-101", 3)
    amended = call.hold_order("GSK-101", 5, hold_seconds=86_400)
    call("Amend", promise_id=amended, lines=[line], hold_seconds=86_400)
    call("Release", promise_id=call.hold_order("BRG-101", 2))
    for reference, *ordered in (
        ("MADE", "PMP-101", 30),
        ("MOVED", "VLV-101", 3, "DEPOT"),
        ("SHOWN", "GRS-101", 12),
        ("SHIPPED", "MTR-102", 2),
        ("CLOSING", "STR-101", 4, "DEPOT"),
    ):
        call("Confirm", promise_id=call.hold_order(*ordered), reference=reference)


def _record_supply_calls(call):
    closed = build_table_rows("closed_promises", "reference\nSHIPPED\nCLOSING")
    kept_tables = ["stock", "receipts", "demand", "load"]
    call(
        "PutSnapshot",
        as_of="2026-03-02T08:10:00Z",
        sites=["PLANT"],
        keep=kept_tables,
        tables=[closed],
    )
    demand_line = {"sku": "GRS-101", "quantity": "6", "due_on": "2026-03-04", "reference": "SHOWN"}
    scrapped = {"sku": "CPL-102", "quantity": "-1", "site": "PLANT"}
    call(
        "PostMovement",
        occurred_at=LATER,
        demand=[demand_line | {"site": "PLANT"}],
        stock=[scrapped],
    )
    call.hold_order("CPL-102", 4)


def _record_queries(call):
    for promise in call("List").promises:
        call("Get", promise_id=promise.promise_id)
    for sku in ("STR-101", "GRS-101", "CPL-102", "MTR-101", "MTR-102"):
        call("GetAvailability", sku=sku, days=45)
    for name in ("ListPlannedOrders", "ListWorkCenterLoad", "ListVersions", "ListCustomers"):
        call(name)
    call("Check", customer_id="C1001", lines=[{"sku": "MTR-102", "quantity": "10"}])
    call("ListSimilarItems", sku="SEL-101")
    for customer_id in ("C1001", "C1002", "C1003", "C1004", "C1005"):
        call("Recommend", customer_id=customer_id, k=5)
        call("Recommend", customer_id=customer_id, k=3, only_new=True)
    call("Recommend", customer_id="C1006", k=5, order_lines=[{"sku": "SEL-101", "quantity": "1"}])
    assert call("Recommend", customer_id="C2001", k=5).answered_by == ANSWERED_BY_PEERS
    assert call("Recommend", customer_id="C2002", k=5).answered_by == ANSWERED_BY_COLD_START


def _record_calls(home, store_url):
    settings, call = Settings(home=home, store_url=store_url), _CallRecorder()
    with Store(settings) as store:
        with store.begin_write() as transaction:
            credentials.grant_access(transaction, "erp", [Role.ADMIN], TOKEN)
            credentials.grant_access(transaction, "former", [Role.READ], REVOKED_TOKEN)
            credentials.revoke_access(transaction, "former")
        for now, record_phase in (
            (NOW, _record_sales_calls),
            (LATER, _record_supply_calls),
            (LATER, _record_queries),
        ):
            pinned = Settings(home=home, store_url=store_url, now=now)
            with serve_in_thread(pinned) as address, RpcStubs(address, TOKEN) as call.api:
                record_phase(call)
        with store.begin_read() as transaction:
            for table in metadata.tables.values():
                assert transaction.connection.scalar(sa.select(table.select().exists())), table
        return json.dumps({"tables": dump_tables(store), "calls": call.calls})


def write_archive(archive):
    os.environ.pop("CANSHIP_STORE_URL", None)  # It could name a real store.
    with tempfile.TemporaryDirectory() as directory, start_postgres() as postgres:
        home, tables, url = (
            Path(directory, "home"),
            Path(directory, "tables"),
            postgres.create_database(),
        )
        write_sample_tables(generate_sample_tables(date.fromisoformat(NOW[:10]), scale=0.1), tables)
        run_canship(home, "--now", NOW, "import", tables)
        run_canship(home, "--now", NOW, "import", tables, env={"CANSHIP_STORE_URL": url})
        training = {"CANSHIP_TEXT_ENCODER": "none", "CANSHIP_COLD_START": "mcsr"}
        run_canship(home, "--now", NOW, "train", "--force", env=training)
        publish_copy(ModelRepository(Settings(home=home).model_repository))
        (home / "sqlite.json").write_text(_record_calls(home, None))
        (home / "postgresql.json").write_text(_record_calls(home, url))
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
        statements = [line for line in dump.splitlines() if not line.startswith("\\")]
        (home / "postgresql.sql").write_text("\n".join(statements))
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(home, ".")


if __name__ == "__main__":
    write_archive(sys.argv[1])
