"""PredictionService on small stores, which have no model and so get the baselines."""

from contextlib import ExitStack
from datetime import UTC, datetime, time, timedelta

import polars as pl
import pytest

from canship.cli.connection import open_connection
from canship.core.errors import InvalidInputError
from canship.core.settings import Settings
from canship.v1 import prediction_pb2 as api
from tests.support.commands import invoke_canship
from tests.support.histories import START, build_orders
from tests.support.in_process_gateway import GatewayCalls
from tests.support.tables import put_tables

TODAY = 140
LINES = [
    *(("WEEKLY", "A", day, 10) for day in range(3, TODAY, 7)),
    *(("WEEKLY", "DROPPED", day, 4) for day in range(3, 80, 7)),
    *(("OVERDUE", "A", day, 50) for day in range(0, 100, 10)),
    *((f"ONCE{index}", "B", 100, 1) for index in range(5)),
]


def format_day(offset):
    return str(START + timedelta(offset))


class PredictionGateway(GatewayCalls, ExitStack):
    def __init__(gateway, home):
        super().__init__()
        gateway.day = TODAY

        class ManualClockSettings(Settings):
            def clock(self):
                return datetime.combine(START + timedelta(gateway.day), time(8), UTC)

        connection = open_connection(ManualClockSettings(home=home), None)
        gateway.send_request = gateway.enter_context(connection)

    def get_opportunities(self, **fields):
        rows = self.list_all_pages("ListOpportunities", "opportunities", **fields)
        return {row.customer_id: row for row in rows}

    def record_order(self, customer_id, sku, quantity, day):
        order = {"order_id": f"{customer_id}-new-{day}", "customer_id": customer_id}
        order |= {"ordered_at": format_day(day), "lines": [{"sku": sku, "quantity": str(quantity)}]}
        self.call_rpc("RecordOrders", orders=[order])


@pytest.fixture
def gateway(tmp_path, store):
    site = pl.when(customer_id="WEEKLY").then(pl.lit("EAST")).otherwise(pl.lit("WEST"))
    put_tables(
        store,
        orders=build_orders(LINES).with_columns(site=site),
        items="sku,name,price\nA,Axle,3\nDROPPED,Dowel,5",
        customers="customer_id,name\nWEEKLY,Weekly Ltd",
    )
    with PredictionGateway(tmp_path) as gateway:
        yield gateway


def test_opportunities_are_ranked_explained_and_paginated(gateway):
    reply = gateway.call_rpc("ListOpportunities")
    rows = {row.customer_id: row for row in reply.opportunities}
    assert list(rows) == ["OVERDUE", "WEEKLY", *(f"ONCE{index}" for index in range(5))]
    assert gateway.get_opportunities(page_size=2, line_count=0).keys() == rows.keys()
    assert (
        reply.total_count == 7 and reply.basis.baseline and "canship train" in reply.basis.notes[0]
    )
    assert (reply.basis.first_date, reply.basis.last_date) == (format_day(140), format_day(153))
    weekly, overdue = rows["WEEKLY"], rows["OVERDUE"]
    assert weekly.order_probability > overdue.order_probability > rows["ONCE0"].order_probability
    assert overdue.expected_value == pytest.approx(150 * overdue.order_probability, abs=0.01)
    assert format_day(140) <= weekly.likely_date <= format_day(153)
    assert weekly.name == "Weekly Ltd" and weekly.lines[0].sku == "A"
    assert weekly.reason.sentence == "Orders often: usually every 7 days, last 4 days ago."
    assert (overdue.reason.code, overdue.overdue_days, weekly.overdue_days) == ("overdue", 40, 0)
    assert [(item.sku, item.name, item.usual_value) for item in weekly.stopped_items] == [
        ("DROPPED", "Dowel", 20)
    ]
    assert list(gateway.get_opportunities(filter=api.OPPORTUNITY_FILTER_OVERDUE)) == ["OVERDUE"]
    assert list(gateway.get_opportunities(filter=api.OPPORTUNITY_FILTER_STOPPED_BUYING)) == [
        "WEEKLY"
    ]
    assert list(gateway.get_opportunities(customer_id="ONCE3")) == ["ONCE3"]


def test_incremental_updates_equal_full_reload(gateway, tmp_path, store):
    def assert_equals_new_gateway():
        with PredictionGateway(tmp_path) as fresh:
            fresh.day = gateway.day
            expected = fresh.call_rpc("ListOpportunities", line_count=0)
        assert gateway.call_rpc("ListOpportunities", line_count=0) == expected
        return {row.customer_id: row for row in expected.opportunities}

    assert_equals_new_gateway()
    gateway.record_order("OVERDUE", "A", 50, TODAY)
    gateway.record_order("WEEKLY", "DROPPED", 4, TODAY)
    gateway.record_order("NEW", "B", 1, TODAY - 1)
    rows = assert_equals_new_gateway()
    assert not rows["OVERDUE"].overdue_days and not rows["WEEKLY"].stopped_items and "NEW" in rows
    gateway.record_order("NEW", "B", -1, TODAY)
    assert "NEW" not in assert_equals_new_gateway()
    put_tables(store, items="sku,price\nA,6")
    assert assert_equals_new_gateway()["OVERDUE"].usual_order_value == 300
    gateway.day = 50
    assert set(assert_equals_new_gateway()) == {"WEEKLY", "OVERDUE"}
    gateway.day = TODAY + 30
    assert assert_equals_new_gateway()["WEEKLY"].reason.code == "overdue"


def test_forecast_parts_add_up_to_median(gateway):
    (total,) = gateway.call_rpc("ListForecasts", days=10, skus=["A"]).forecasts
    assert (total.name, total.first_date, total.last_date) == (
        "Axle",
        format_day(140),
        format_day(149),
    )
    assert (
        10 / 7 * 10 < total.quantity_p50 < (10 / 7 + 5) * 10
        and total.quantity_p50 < total.quantity_p90
    )
    rows = gateway.list_all_pages(
        "ListForecasts", "forecasts", days=10, by_week=True, by_site=True, page_size=1
    )
    assert [row.sku for row in rows] == ["A"] * 4 + ["B"] * 2 + ["DROPPED"] * 2
    assert [(row.site, row.last_date) for row in rows[:4]] == [
        (site, format_day(day)) for site in ("EAST", "WEST") for day in (146, 149)
    ]
    assert sum(row.quantity_p50 for row in rows[:4]) == pytest.approx(total.quantity_p50, abs=0.01)
    assert sum(row.quantity_p90 for row in rows[:4]) > total.quantity_p90


def test_forecast_follows_new_orders_and_reports_stale_history(gateway):
    def get_forecast():
        reply = gateway.call_rpc("ListForecasts", skus=["A"])
        return reply.forecasts[0].quantity_p50, " ".join(reply.basis.notes)

    before, notes = get_forecast()
    gateway.record_order("NEW", "A", 500, TODAY - 1)
    after = get_forecast()[0]
    assert after > before + 100 and "newest order" not in notes
    gateway.day += 400
    stale, notes = get_forecast()
    assert stale == after and f"newest order is dated {format_day(TODAY - 1)}" in notes


def test_notes_report_short_history_and_missing_prices(tmp_path, store):
    def get_notes(method):
        return " ".join(gateway.call_rpc(method).basis.notes)

    with PredictionGateway(tmp_path) as gateway:
        gateway.record_order("X", "A", 10, TODAY)
        assert "forecast is empty" in get_notes("ListForecasts")
        gateway.day += 1
        assert "Too little history" in get_notes("ListForecasts")
        assert "Too little history" in get_notes("ListOpportunities")
        assert "every value is 0" in get_notes("ListOpportunities")
        daily_lines = [(customer, "A", day, 1) for customer in "XYZ" for day in range(TODAY)]
        put_tables(store, orders=build_orders(daily_lines), items="sku,price\nA,3")
        for method in ("ListOpportunities", "ListForecasts"):
            assert get_notes(method).startswith("No model is live")
        assert "every value is 0" not in get_notes("ListOpportunities")


def test_forecast_reports_old_newest_order_after_longer_pause(tmp_path, store):
    put_tables(store, orders=build_orders([("X", "A", day, 1) for day in (0, 100)]))
    with PredictionGateway(tmp_path) as gateway:
        notes = gateway.call_rpc("ListForecasts").basis.notes
    assert f"dated {format_day(100)}, and the forecast assumes" in notes[-1]


def test_erased_customer_leaves_running_gateway(gateway, tmp_path):
    assert "WEEKLY" in gateway.get_opportunities()
    forecasts = gateway.call_rpc("ListForecasts").forecasts
    invoke_canship(tmp_path, "erase-customer", "WEEKLY")
    rows = gateway.get_opportunities()
    assert set(rows) == {"OVERDUE", *(f"ONCE{index}" for index in range(5))}
    assert gateway.call_rpc("ListForecasts").forecasts == forecasts


def test_empty_store_has_no_predictions(tmp_path):
    with PredictionGateway(tmp_path) as gateway:
        assert not gateway.call_rpc("ListOpportunities").opportunities
        assert not gateway.call_rpc("ListForecasts", by_week=True, by_site=True).forecasts


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("ListOpportunities", {"days": 0}),
        ("ListOpportunities", {"line_count": 11}),
        ("ListOpportunities", {"filter": 9}),
        ("ListOpportunities", {"page_token": "[1]"}),
        ("ListForecasts", {"days": 366}),
        ("ListForecasts", {"skus": ["A"] * 1001}),
        ("ListShortages", {"page_token": "x"}),
    ],
)
def test_invalid_field_is_named(gateway, method, fields):
    with pytest.raises(InvalidInputError, match=next(iter(fields))):
        gateway.call_rpc(method, **fields)
