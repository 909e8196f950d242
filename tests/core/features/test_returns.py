from datetime import date

import pytest

from canship.core.artifacts.id_maps import IdMaps
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from tests.support.histories import build_training_data

ORDER_HEADER = "order_id,customer_id,sku,quantity,ordered_at,unit,status"
EVENT_HEADER = "customer_id,sku,kind,occurred_at,value"


def build_interactions(lines, events=()):
    return build_training_data(
        orders="\n".join([ORDER_HEADER, *lines]),
        events="\n".join([EVENT_HEADER, *events]),
        units="sku,unit,base_quantity\nA,BOX,12",
    ).interactions


def format_line(day, quantity, order_id=None, customer_id="C1", sku="A", **fields):
    timestamp = f"2026-01-{day:02} {fields.get('hour', 9):02}:00:00"
    optional = f"{fields.get('unit', '')},{fields.get('status', '')}"
    return f"{order_id or day},{customer_id},{sku},{quantity},{timestamp},{optional}"


def format_return_event(day, quantity):
    return f"C1,A,return,2026-01-{day:02} 12:00:00,{quantity}"


def get_quantities(interactions):
    return dict(interactions.purchases.select("order_id", "quantity").rows())


@pytest.mark.parametrize(
    ("quantities", "expected"),
    [
        pytest.param([500, -500], {}, id="full"),
        pytest.param([500, -490], {"1": 10}, id="partial"),
        pytest.param([500, -200, -300], {}, id="two returns"),
        pytest.param([500, 12, 600, -500], {"2": 12, "3": 600}, id="equal quantity"),
        pytest.param([5, 5, -5], {"1": 5}, id="newest equal quantity"),
        pytest.param([500, 12, -400], {"1": 100, "2": 12}, id="larger quantity"),
        pytest.param([6, 4, 3, -8], {"1": 1, "2": 4}, id="several purchases"),
        pytest.param([-7, 7], {"2": 7}, id="no earlier purchase"),
        pytest.param([5, -9, 6], {"3": 6}, id="excess"),
        pytest.param([0.3, -0.1, -0.2], {}, id="fractions"),
        pytest.param([1] * 25 + [-24], {"1": 1}, id="beyond the match window"),
    ],
)
def test_return_reduces_earlier_purchases_in_any_row_order(quantities, expected, monkeypatch):
    monkeypatch.setattr("canship.core.features.returns._MATCH_WINDOW_LINES", 4)
    lines = [format_line(day, quantity) for day, quantity in enumerate(quantities, 1)]
    assert get_quantities(build_interactions(lines)) == expected
    assert get_quantities(build_interactions(lines[::-1])) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"unit": "BOX"}, {"1": 6, "2": 2}, id="other unit"),
        pytest.param({"order_id": "1"}, {"1": 28, "2": 2}, id="same order"),
        pytest.param({"customer_id": "C2"}, {"1": 30, "2": 2}, id="other customer"),
        pytest.param({"customer_id": ""}, {"1": 30, "2": 2}, id="no customer"),
        pytest.param({"sku": "B"}, {"1": 30, "2": 2}, id="other SKU"),
        pytest.param({"status": "cancelled"}, {"1": 30, "2": 2}, id="cancelled"),
    ],
)
def test_return_matches_by_customer_sku_order_and_base_quantity(fields, expected):
    lines = [format_line(1, 30), format_line(2, 2), format_line(3, -2, **fields)]
    assert get_quantities(build_interactions(lines)) == expected


def test_return_without_customer_reduces_purchase_without_customer():
    lines = [
        format_line(1, 5, customer_id=""),
        format_line(2, 5),
        format_line(3, -5, customer_id=""),
    ]
    assert get_quantities(build_interactions(lines)) == {"2": 5}


@pytest.mark.parametrize(("hour", "expected"), [(8, {"1": 5}), (10, {}), (0, {})])
def test_return_on_purchase_day_compares_times_unless_date_only(hour, expected):
    lines = [format_line(1, 5), format_line(1, -5, order_id="R", hour=hour)]
    assert get_quantities(build_interactions(lines)) == expected


@pytest.mark.parametrize(("value", "expected"), [("4", 6), ("-4", 6), ("0", 10), ("", 10)])
def test_return_event_subtracts_its_value(value, expected):
    interactions = build_interactions([format_line(1, 10)], [format_return_event(2, value)])
    assert get_quantities(interactions) == {"1": expected}


def test_return_reported_as_line_and_event_is_subtracted_once():
    lines = [format_line(1, 10), format_line(2, -4)]
    assert get_quantities(build_interactions(lines, [format_return_event(2, 4)])) == {"1": 6}


def test_fully_returned_line_remains_as_return_event():
    interactions = build_interactions([format_line(1, 10), format_line(2, -10)])
    assert interactions.events.select("customer_id", "sku", "kind").rows() == [
        ("C1", "A", "return")
    ]


def test_query_for_new_skus_excludes_fully_returned_sku():
    interactions = build_interactions([format_line(1, 10), format_line(2, -10)])
    histories = CustomerHistories(IdMaps(["", "A"], [""]), interactions)
    inputs = encode_queries(
        histories, [RankerQuery("C1", only_new=True), RankerQuery("C1")], date(2026, 1, 2)
    )
    assert inputs["excluded"].tolist() == [[1], [0]]


def test_filter_before_equals_interactions_of_earlier_lines():
    quantities = [10, 6, -6, -3, 4, -11]
    lines = [format_line(day, quantity) for day, quantity in enumerate(quantities, 1)]
    interactions = build_interactions(lines)
    for day in range(len(lines) + 1, 0, -1):
        cutoff, expected = date(2026, 1, day), get_quantities(build_interactions(lines[: day - 1]))
        assert get_quantities(build_interactions(lines).filter_before(cutoff)) == expected
        interactions = interactions.filter_before(cutoff)
        assert get_quantities(interactions) == expected
