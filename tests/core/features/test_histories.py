import weakref
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from canship.core.artifacts.signature import (
    INTERACTION_FEATURES,
    MAX_BASKET,
    MAX_HISTORY,
    RANKER,
    SIGNATURES,
)
from canship.core.dates import to_epoch_day
from canship.core.features import histories as histories_module
from canship.core.features.counts import count_customer_purchases, rank_recent_demand
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.core.features.interactions import read_interactions
from tests.support.histories import START, build_kit_orders, build_orders, build_training_data
from tests.support.tables import put_tables

ORDERS = """
    order_id,customer_id,sku,quantity,ordered_at,status,unit
    1,C1,A,2,2026-01-01 09:00:00,,BOX
    2,C1,A,1,2026-01-11 09:00:00,,
    3,C1,A,3,2026-01-11 15:00:00,,
    4,C1,B,5,2026-01-21 09:00:00,,
    5,C1,B,-1,2026-01-22 09:00:00,,
    6,C1,C,9,2026-01-23 09:00:00,cancelled,
    7,,B,1,2026-01-21 09:00:00,,
"""
EVENTS = """
    customer_id,sku,kind,occurred_at,value
    C2,A,view,2026-01-20 09:00:00,
    C2,A,search,2026-01-25 09:00:00,
    C2,A,cart,2026-01-27 09:00:00,0
    C2,A,rate,2026-01-26 09:00:00,4
"""
UNITS = "sku,unit,base_quantity\nA,BOX,12"


def get_features(histories, customer_id, sku):
    history = histories.get_history(customer_id)
    row = history.items.tolist().index(histories.id_maps.item_index[sku])
    return dict(zip(INTERACTION_FEATURES, history.features[row].tolist(), strict=True))


def assert_histories_equal(actual, expected):
    assert actual.list_customers() == expected.list_customers()
    for customer_id in actual.list_customers():
        arrays = zip(
            actual.get_history(customer_id), expected.get_history(customer_id), strict=True
        )
        for actual_array, expected_array in arrays:
            np.testing.assert_array_equal(actual_array, expected_array)


def test_purchases_use_base_units_and_exclude_returns_and_cancellations(store):
    put_tables(store, orders=ORDERS, units=UNITS)
    with store.begin_read() as transaction:
        interactions = read_interactions(transaction)
        assert read_interactions(transaction, ["nobody"]).last_order_date is None
    assert interactions.purchases.select("customer_id", "sku", "quantity").rows() == [
        ("C1", "A", 24),
        ("C1", "A", 1),
        ("C1", "A", 3),
        ("C1", "B", 4),
        (None, "B", 1),
    ]
    assert interactions.events.select("sku", "kind").rows() == [("B", "return")]
    assert interactions.last_order_date == date(2026, 1, 21)


def test_features_count_day_as_one_order_and_include_event_only_customer():
    data = build_training_data(orders=ORDERS, events=EVENTS, units=UNITS)
    histories = CustomerHistories(data.id_maps, data.interactions)
    purchased = get_features(histories, "C1", "A")
    assert (purchased["orders"], purchased["usual_gap"], purchased["pattern"]) == (2, 10, 0b110)
    assert (purchased["last_day"], purchased["usual_quantity"]) == (
        to_epoch_day(date(2026, 1, 11)),
        4,
    )
    assert get_features(histories, "C1", "B")["returns"] == 1
    viewed = get_features(histories, "C2", "A")
    assert (viewed["orders"], viewed["views"], viewed["rating"]) == (0, 2, 4)
    assert viewed["event_day"] == to_epoch_day(date(2026, 1, 25))


def test_partial_replacement_equals_full_rebuild(monkeypatch):
    data = build_training_data(orders=build_kit_orders())
    cutoff, changed = START + timedelta(30), pl.col("customer_id").is_in(["C1", "C47"])
    histories = CustomerHistories(data.id_maps, data.interactions.filter_before(cutoff))
    histories.replace_histories(["C1", "C47", "C2"], data.interactions.filter_rows(changed))
    remaining = changed | ((pl.col("day") < cutoff) & (pl.col("customer_id") != "C2"))
    monkeypatch.setattr(histories_module, "_PARTITION_LINES", 100)
    assert_histories_equal(
        histories, CustomerHistories(data.id_maps, data.interactions.filter_rows(remaining))
    )
    assert "C47" in histories and "C2" not in histories


def test_replaced_history_is_freed():
    data = build_training_data(orders=build_kit_orders())
    histories = CustomerHistories(data.id_maps, data.interactions)
    owners = [weakref.ref(a if a.base is None else a.base) for a in histories.get_history("C1")]
    histories.replace_histories(
        ["C1"], data.interactions.filter_rows(pl.col("customer_id") == "C1")
    )
    assert [owner() is None for owner in owners] == [True] * 4


def test_clock_before_last_order_keeps_earlier_events():
    interactions = build_training_data(orders=ORDERS, events=EVENTS).interactions
    days = interactions.drop_future_events(date(2020, 1, 1)).events["day"]
    assert sorted(days) == [date(2026, 1, 20), date(2026, 1, 22)]


@pytest.mark.parametrize("only_new", [False, True])
def test_encoding_drops_unknown_skus_and_excludes_truncated_items(only_new):
    skus = [f"S{number}" for number in range(MAX_HISTORY + 50)]
    data = build_training_data(
        orders=build_orders(("C1", sku, day, 1) for day, sku in enumerate(skus))
    )
    basket = ["unknown", *skus[-MAX_BASKET - 3 :]]
    queries = [
        RankerQuery("C1", only_new=only_new),
        RankerQuery("nobody", basket=basket, candidates=["unknown", "S1"]),
    ]
    inputs = encode_queries(CustomerHistories(data.id_maps, data.interactions), queries, START)

    def decode_skus(items):
        return {data.id_maps.skus[item] for item in items if item}

    assert [(name, array.ndim - 1) for name, array in inputs.items()] == [
        (tensor.name, tensor.rank) for tensor in SIGNATURES[RANKER].inputs
    ]
    assert decode_skus(inputs["history"][0]) == set(skus[50:])
    assert decode_skus(inputs["excluded"][0]) == (set(skus[:50]) if only_new else set())
    assert decode_skus(inputs["basket"][1]) | decode_skus(inputs["excluded"][1]) == set(basket[1:])
    assert decode_skus(inputs["extra"][1]) == {"S1"}


def test_purchase_counts_rank_by_order_count_then_recent_demand():
    lines = [("C1", "A", 0, 5), ("C1", "A", 1, 5), ("C1", "B", 2, 1), ("C1", "C", 2, 1)]
    purchases = build_training_data(
        orders=build_orders([*lines, ("C2", "C", 90, 3)])
    ).interactions.purchases
    demand = rank_recent_demand(purchases)
    assert demand.select("sku", "orders").rows() == [("C", 1), ("A", 0), ("B", 0)]
    counts = count_customer_purchases(purchases, demand).filter(customer_id="C1")
    assert counts.select("sku", "orders", "quantity").rows() == [
        ("A", 2, 5),
        ("C", 1, 1),
        ("B", 1, 1),
    ]
