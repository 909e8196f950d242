"""Returns in a running gateway."""

import random
from datetime import date, timedelta

import pytest

from canship.core.artifacts.id_maps import IdMaps
from canship.core.settings import Settings
from canship.server.recommendation.feature_store import OnlineFeatureStore
from canship.v1.recommendation_pb2 import FALLBACK_NO_MODEL
from tests.support.gateway import RpcStubs, serve_in_thread
from tests.support.homes import NOW, import_tables

ORDER_HEADER = "order_id,customer_id,sku,quantity,ordered_at"
CUSTOMERS, SKUS = "xyz", "ABC"


@pytest.fixture(autouse=True)
def zero_refresh_interval(monkeypatch):
    monkeypatch.setattr("canship.server.recommendation.recent_demand._MIN_REFRESH_SECONDS", 0)
    for rate in ("_SKUS_PER_SECOND", "_LINES_PER_SECOND"):
        monkeypatch.setattr(f"canship.server.recommendation.recent_demand.{rate}", float("inf"))


def get_quantities(api, customer_id, **fields):
    return {
        line.sku: line.quantity for line in api.Recommend(customer_id=customer_id, **fields).items
    }


def record_line(api, order_id, customer_id, sku, quantity, **fields):
    lines = [{"sku": sku, "quantity": str(quantity)}]
    api.RecordOrders(
        orders=[{"order_id": order_id, "customer_id": customer_id, "lines": lines, **fields}]
    )


def dump_features(features):
    histories = features.histories
    return {
        "days": (features.today, features.demand_day),
        "popularity": list(features.popularity.iter_popular_items([])),
        "known": [features.has_sku(sku) for sku in SKUS],
        "unmapped": [
            sorted(features.get_unmapped_purchases(customer_id)) for customer_id in CUSTOMERS
        ],
        "purchased": [
            sorted(features.list_purchased_skus(customer_id)) for customer_id in CUSTOMERS
        ],
        "histories": {
            customer_id: [array.tolist() for array in histories.get_history(customer_id)]
            for customer_id in histories.list_customers()
        },
    }


def test_return_reduces_own_and_sku_wide_quantity_without_model(tmp_path):
    settings = Settings(home=tmp_path, now=NOW)
    orders = f"{ORDER_HEADER}\n1,x,B,500,2025-06-02\n2,y,A,2,2026-02-02"
    import_tables(settings, orders=orders, items="sku\nA\nB")
    with serve_in_thread(settings) as address, RpcStubs(address) as api:
        assert get_quantities(api, "x")["B"] == get_quantities(api, "y")["B"] == "500"
        record_line(api, "3", "x", "B", -490, ordered_at="2026-02-20T09:00:00Z")
        assert get_quantities(api, "x")["B"] == get_quantities(api, "y")["B"] == "10"
        api.RecordEvents(events=[{"customer_id": "x", "sku": "B", "kind": "return", "value": "10"}])
        assert get_quantities(api, "x")["B"] == get_quantities(api, "y")["B"] == "1"
        assert get_quantities(api, "x", only_new=True).keys() == {"A"}
        assert list(api.Recommend(customer_id="x").fallbacks) == [FALLBACK_NO_MODEL]


def test_return_restores_quantity_suggested_by_model(new_trained_plant):
    with serve_in_thread(new_trained_plant()) as address, RpcStubs(address) as api:
        sku = api.Recommend(customer_id="C1001", only_new=True).items[0].sku
        expected = get_quantities(api, "C1001", candidate_skus=[sku])
        record_line(api, "large", "C1001", sku, 74215)
        assert get_quantities(api, "C1001", candidate_skus=[sku]) != expected
        record_line(api, "credit", "C1001", sku, -74215)
        assert get_quantities(api, "C1001", candidate_skus=[sku]) == expected
        assert sku not in get_quantities(api, "C1001", only_new=True, k=100)


@pytest.mark.parametrize("seed", range(2))
def test_incremental_features_equal_fresh_load(tmp_path, store, seed):
    settings, generator = Settings(home=tmp_path, now=NOW), random.Random(seed)
    id_maps = IdMaps(["", "A"], [""])
    features = OnlineFeatureStore(store, id_maps, settings.clock)
    for step in range(12):
        pair = f"{generator.choice(CUSTOMERS)},{generator.choice(SKUS)}"
        day, quantity = date(2025, 6, 2) + timedelta(20 * step), generator.choice([2, 5, 500])
        import_tables(settings, orders=f"{ORDER_HEADER}\n{step},{pair},{quantity},{day}")
        features.refresh_from_store()
        returned, day = generator.choice([1, quantity, 600]), day + timedelta(1)
        if step % 3 == 0:
            import_tables(settings, orders=f"{ORDER_HEADER}\nR{step},{pair},{-returned},{day}")
        elif step % 3 == 1:
            header = "customer_id,sku,kind,occurred_at,value"
            import_tables(settings, events=f"{header}\n{pair},return,{day},{returned}")
        features.refresh_from_store()
        assert dump_features(features) == dump_features(
            OnlineFeatureStore(store, id_maps, settings.clock)
        )
