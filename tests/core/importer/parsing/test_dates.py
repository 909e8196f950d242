import re

import pytest

from tests.support.importing import EXPORTS, ORDERS_HEADER


def format_events_csv(*times):
    rows = (f"C;A{n};view;{text}\n" for n, text in enumerate(times))
    return "customer_id;sku;kind;occurred_at\n" + "".join(rows)


@pytest.mark.parametrize(("order", "day"), [("dmy", "2026-04-03"), ("mdy", "2026-03-04")])
def test_ambiguous_date_requires_dates_option(importer, order, day):
    path = EXPORTS / "ambiguous_dates.csv"
    message = importer.get_error(path)
    assert "row 2, column ordered_at: '03/04/2026' is ambiguous" in message
    assert f"--dates {order}" in message
    importer.import_paths(path, dates=order)
    assert importer.read_rows("orders", "ordered_at")[0] == day


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("03.04.2026", "2026-04-03"),
        ("3.4.26 7:05", "2026-04-03 07:05:00"),
        ("3/14/2026 12:30:05 AM", "2026-03-14 00:30:05"),
        ("14/03/26 12:30 pm", "2026-03-14 12:30:00"),
        ("14-03-2026", "2026-03-14"),
        ("04/04/2026", "2026-04-04"),
        ("2026/3/4", "2026-03-04"),
        ("20260314093000", "2026-03-14 09:30:00"),
        ("14-MAR-26", "2026-03-14"),
        ("Saturday, March 14, 2026 1:00 PM", "2026-03-14 13:00:00"),
        ("14. März 2026", "2026-03-14"),
        ("46095.5", "2026-03-14 12:00:00"),
        ("1773480600", "2026-03-14 09:30:00"),
        ("1773480600250", "2026-03-14 09:30:00.250"),
        ("2026-03-14T09:30+0100", "2026-03-14 08:30:00"),
        ("2026-03-14 09:30:00.1234567 UTC", "2026-03-14 09:30:00.123456"),
    ],
)
def test_localized_dates_are_normalized(importer, source, expected):
    importer.import_tables(events=format_events_csv(source))
    assert importer.read_rows("events", "occurred_at") == [expected]


@pytest.mark.parametrize(
    "text", ["2026-02-30", "31/31/2026", "2026-03-14 25:00:00", "1850-01-01", "March 2026", "2026"]
)
def test_invalid_date_is_rejected(importer, text):
    message = importer.get_error(events=format_events_csv(text))
    assert re.search(f"row 2, column occurred_at: invalid (date|timestamp) '{text}'", message)


def test_unambiguous_date_determines_file_date_order(importer):
    importer.import_tables(events=format_events_csv("03/04/2026", "03/25/2026"))
    assert importer.read_rows("events", "occurred_at") == ["2026-03-04", "2026-03-25"]
    assert "cannot have the day first" in importer.get_error(
        events=format_events_csv("25/03/2026", "03/25/2026")
    )
    assert "--dates ymd" in importer.get_error(events=format_events_csv("26-03-14"))


@pytest.mark.parametrize("text", ["00000000", "1900-01-01", "00.00.0000", "1/1/1900 0:00", "NULL"])
def test_null_date_sentinel_parses_as_null(importer, text):
    importer.import_tables(items=f"sku,no_supply_before\nA,{text}\n")
    assert importer.read_rows("items", "sku,no_supply_before") == ["A,"]
    assert "ordered_at" in importer.get_error(orders=f"{ORDERS_HEADER}\n1,C,A,1,{text}\n")
