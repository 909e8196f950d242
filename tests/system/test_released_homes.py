"""Stores and models from earlier releases open intact, and return the recorded replies."""

import io
import json
from copy import deepcopy

import polars as pl
import pytest
import sqlalchemy as sa
from grpc import StatusCode

from canship.core.artifacts.bundle import MANIFEST_FILE, get_file_path
from canship.core.artifacts.repository import ModelRepository
from canship.core.store import Store
from canship.server.transport.methods import METHODS, READ_ROLES
from canship.trainer.pipeline import train_and_publish
from canship.v1.promise_pb2 import RISK_KIND_ERP_DATE
from tests.support.gateway import RpcStubs, get_status_code, serve_in_thread
from tests.support.processes import wait_until
from tests.support.releases import (
    ARCHIVES,
    REVOKED_TOKEN,
    TOKEN,
    convert_to_dict,
    dump_tables,
    unpack_release,
)
from tests.support.triton import start_triton

pytestmark = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)

MODEL_CALLS = {"Recommend", "ListSimilarItems"}
# Two change with each recommendation. A reason may be reworded, while its code and facts stay.
VOLATILE_FIELDS = {"recommendation_id", "lines_offered", "sentence"}


def assert_matches_record(actual, recorded, field_path):
    """A later release may add fields. Scores may differ slightly between CPUs."""
    if isinstance(recorded, dict):
        for name in recorded.keys() - VOLATILE_FIELDS:
            assert_matches_record(actual.get(name), recorded[name], f"{field_path}.{name}")
    elif isinstance(recorded, list):
        assert len(actual or ()) == len(recorded), field_path
        for index, pair in enumerate(zip(actual, recorded, strict=True)):
            assert_matches_record(*pair, f"{field_path}[{index}]")
    elif isinstance(recorded, float):
        assert actual == pytest.approx(recorded, rel=1e-3, abs=1e-5), field_path
    else:
        assert actual == recorded, field_path


def adapt_reply(name, reply):
    """Remove what depends on the release's planning rules, and not on what it stored.

    A quote keeps its quantities and dates, but its planned orders are the current solver's.
    Releases up to 0.3.0 offered today's minutes whatever the time.
    """
    reply = deepcopy(reply)
    if name == "ListWorkCenterLoad":
        for work_center in reply["work_centers"]:
            work_center["days"][0]["free_minutes"] = "0"
    lines = [item["promise"] for item in reply.get("items", ())] if name == "Recommend" else []
    for line in reply["lines"] if name == "Check" else lines:
        for shipment in line.get("schedule", ()):
            shipment.pop("sources", None)
    return reply


def replay_calls(api, calls):
    assert calls
    for name, request, reply in calls:
        actual = convert_to_dict(getattr(api, name)(**request))
        assert_matches_record(actual, adapt_reply(name, reply), f"{name}({request})")
        assert actual.get("fallbacks") == reply.get("fallbacks")


def read_all_rows(engine, tables):
    with engine.connect() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in tables.items()
            if name not in ("alembic_version", "confirmed_needs")  # A derived index, now dropped.
        }


def describe_promise_row(row):
    """Return the row without the handover marks, and without the plan that replaces them."""
    body = json.loads(row.body)
    body["is_handed_over"] = bool(body.pop("shown", None) or body.get("is_handed_over"))
    for name in ("demand", "plan"):
        body.pop(name, None)
    for order in body.get("orders", ()):
        for name in ("receipts_in_time", "receipts_too_late", "older_deficit"):
            order.pop(name, None)
    return row._asdict() | {"body": body}


def assert_keeps_rows(current, released):
    """Planning appends to the change log, and stores the ERP's demand as further promises."""
    promise_count = len(released["promises"])
    kept, added = current["promises"][:promise_count], current["promises"][promise_count:]
    assert [*map(describe_promise_row, kept)] == [*map(describe_promise_row, released["promises"])]
    has_backlog = any(
        json.loads(row.body).get("origin") == "backlog" for row in kept
    )  # From 0.4.0.
    assert {json.loads(row.body)["origin"] for row in added} == (
        set() if has_backlog else {"backlog"}
    )
    assert current["changes"][: len(released["changes"])] == released["changes"]
    for name in released.keys() - {"promises", "changes"}:
        assert current[name] == released[name], name


def test_released_store_keeps_rows_promises_replies_and_credentials(archive, store_url, tmp_path):
    is_sqlite = store_url.startswith("sqlite")
    settings, record = unpack_release(archive, tmp_path, None if is_sqlite else store_url)
    engine = sa.create_engine(store_url, poolclass=sa.NullPool)
    released = sa.MetaData()
    released.reflect(engine)
    before = read_all_rows(engine, released.tables)
    assert all(before.values())

    with Store(settings) as store:
        tables = dump_tables(store)
    for name, text in record["tables"].items():
        current, recorded = (
            pl.read_csv(io.StringIO(t), infer_schema=False) for t in (tables[name], text)
        )
        assert current.select(recorded.columns).equals(recorded), name

    writes = [call for call in record["calls"] if METHODS[call[0]].roles != READ_ROLES]
    with serve_in_thread(settings) as address, RpcStubs(address, TOKEN) as api:
        # The ERP's line is due a day after the promised date, which earlier releases ignored.
        (at_risk,) = api.List(filter="PROMISE_FILTER_AT_RISK").promises
        assert [(r.kind, r.sku, r.promised_date, r.projected_date) for r in at_risk.risks] == [
            (RISK_KIND_ERP_DATE, "GRS-101", "2026-03-03", "2026-03-04")
        ]
        # The gateway reports the risk in the background, which appends to the change log.
        changes = released.tables["changes"]
        reports = sa.select(changes).where(changes.c.topic == "reported_risks")
        with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            wait_until(lambda: connection.execute(reports).all())
        planned = read_all_rows(engine, released.tables)
        assert_keeps_rows(planned, before)
        replay_calls(api, writes)
        assert read_all_rows(engine, released.tables) == planned
        replay_calls(api, [call for call in record["calls"] if call not in writes])
        assert get_status_code(api.RollBack, request_id="request-0") == StatusCode.ALREADY_EXISTS
        with RpcStubs(address, REVOKED_TOKEN) as revoked_api:
            assert get_status_code(revoked_api.List) == StatusCode.UNAUTHENTICATED
        held_ids = [promise.promise_id for promise in api.List(state="PROMISE_STATE_HELD").promises]
        assert len(held_ids) == 2
        for promise_id in held_ids:
            assert api.Get(promise_id=promise_id).lines == api.Confirm(promise_id=promise_id).lines
        assert api.Hold(lines=[{"sku": "STR-101", "quantity": "1"}]).promise_id


def test_released_repository_keeps_manifests_and_rollback_id(archive, tmp_path):
    settings, record = unpack_release(archive, tmp_path)
    repository = ModelRepository(settings.model_repository)
    for version in repository.list_versions():
        bundle = repository.open_bundle(version)
        bundle.verify_checksums()
        written = json.loads(get_file_path(repository.path, version, MANIFEST_FILE).read_bytes())
        assert_matches_record(
            bundle.manifest.model_dump(mode="json"), written, f"version {version}"
        )
    for request in (request for name, request, _ in record["calls"] if name == "RollBack"):
        assert repository.roll_back(request["request_id"]) == 1
    assert repository.get_live_version() == 1


def test_released_model_serves_on_triton_alongside_new_version(archive, tmp_path):
    settings, record = unpack_release(archive, tmp_path)
    calls = [call for call in record["calls"] if call[0] in MODEL_CALLS]

    def wait_for_version(version):
        def is_on_triton():
            reply = api.Recommend(customer_id="C1001")
            return reply.model_version == version and not reply.fallbacks and reply.items

        wait_until(is_on_triton, 180)

    with start_triton(tmp_path) as triton:
        on_triton = settings.model_copy(update={"triton": triton, "triton_timeout_seconds": 20})
        with serve_in_thread(on_triton) as address, RpcStubs(address, TOKEN) as api:
            wait_for_version(1)
            replay_calls(api, calls)
            if archive == ARCHIVES[0]:
                fast_settings = settings.model_copy(update={"max_epochs": 1})
                wait_for_version(train_and_publish(fast_settings, force=True).version)
                assert api.RollBack().live_version == 1
                wait_for_version(1)
                replay_calls(api, calls)
