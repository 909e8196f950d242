"""Ages in reasons count from the clock, and counts of recent orders name their last day."""

import csv
import io
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from canship.core.features.interactions import read_interactions
from canship.core.settings import Settings
from canship.core.store import Store
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.homes import import_tables
from tests.support.processes import run_canship
from tests.support.releases import ARCHIVES, TOKEN, unpack_release

ORDERS = "order_id,customer_id,sku,quantity,ordered_at\n1,C1,A,2,2026-05-04"


@pytest.mark.parametrize(
    ("today", "age", "sentence"),
    [
        ("2026-05-04", "0", "Ordered once, today."),
        ("2027-02-01", "273", "Ordered once, 273 days ago."),
        ("2026-05-03", "0", "Ordered once, on 2026-05-04."),
    ],
)
def test_reasons_without_model_follow_clock(tmp_path, today, age, sentence):
    import_tables(Settings(home=tmp_path, now="2026-05-04T12:00:00Z"), orders=ORDERS)
    with (
        serve_in_thread(Settings(home=tmp_path, now=f"{today}T12:00:00Z")) as address,
        RpcStubs(address) as api,
    ):
        own, popular = (api.Recommend(customer_id=id_).items[0].reason for id_ in ("C1", "C2"))
    assert (own.facts["days_since_last"], own.sentence) == (age, sentence)
    assert popular.facts["as_of"] == "2026-05-04"
    assert popular.sentence == "In demand: 1 order in the 28 days to 2026-05-04."


def test_recommend_all_reports_age_from_clock(tmp_path):
    import_tables(Settings(home=tmp_path, now="2026-05-04T12:00:00Z"), orders=ORDERS)
    path = tmp_path / "all.csv"
    run_canship(tmp_path, "--now", "2027-02-01T08:00:00Z", "recommend", "--all", "--output", path)
    rows = csv.DictReader(io.StringIO(path.read_text()))
    assert [row["reason"] for row in rows] == ["Ordered once, 273 days ago."]


@pytest.mark.parametrize(("archive", "lag_days"), [(ARCHIVES[0], 20), (ARCHIVES[-1], 270)])
def test_reasons_of_released_model_follow_clock(tmp_path, archive, lag_days):
    settings, _ = unpack_release(archive, tmp_path)
    now = datetime(2026, 3, 2, 9, tzinfo=UTC) + timedelta(lag_days)
    settings = settings.model_copy(update={"now": now})
    view = {"customer_id": "visitor", "sku": "SEL-101", "kind": "view"}
    view["occurred_at"] = (now - timedelta(3)).isoformat()  # Later than the newest order.
    with serve_in_thread(settings) as address, RpcStubs(address, TOKEN) as api:
        api.RecordEvents(events=[view])
        reasons = {
            (customer_id, line.replaces_sku or line.sku): line.reason
            for customer_id in ("visitor", *(f"C{1001 + index}" for index in range(6)))
            for line in api.Recommend(customer_id=customer_id, k=100).items
        }
        lines = api.Recommend(customer_id="C1001").items
        assert all(line.value for line in lines)
        assert not any(line.HasField("probability") or line.quantity_low for line in lines)
    with Store(settings) as store, store.begin_read() as transaction:
        interactions = read_interactions(transaction)

    for (customer_id, sku), reason in reasons.items():
        facts = reason.facts
        if "days_since_last" in facts:
            rows = interactions.events if reason.code == "looked_at" else interactions.purchases
            days = rows.filter(customer_id=customer_id, sku=sku)["day"]
            age = (now.date() - days.max()).days
            assert facts["days_since_last"] == str(age) and f" {age} days ago" in reason.sentence
        if reason.code == "ordered_before":
            assert facts["order_days"] == str(days.n_unique())
        if reason.code == "due_for_reorder":
            assert 1 <= age / int(facts["usual_gap_days"]) <= 3
        if "recent_orders" in facts:
            end = date.fromisoformat(facts["as_of"])
            in_window = pl.col("day").is_between(end - timedelta(27), end)
            orders = interactions.purchases.filter(in_window, sku=sku)["order_id"]
            assert facts["recent_orders"] == str(orders.n_unique())
            assert f"28 days to {end}" in reason.sentence
    assert reasons["visitor", "SEL-101"].sentence == "Looked at once, 3 days ago."
    expected_codes = {"ordered_before", "looked_at", "popular"}
    assert expected_codes <= {reason.code for reason in reasons.values()}
