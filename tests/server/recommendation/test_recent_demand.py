import ctypes
from datetime import date

import polars as pl

from canship.server.recommendation import recent_demand
from canship.server.recommendation.popularity import PopularityIndex
from canship.server.recommendation.recent_demand import RecentDemand

ITEMS = pl.DataFrame({"sku": ["A"], "name": ["Seal"], "category": ["seals"]})


def build_purchases(*lines):
    rows = [(str(n), *line, 1.0, date(2026, 3, 2)) for n, line in enumerate(lines)]
    return pl.DataFrame(rows, ["order_id", "customer_id", "sku", "quantity", "day"], orient="row")


def test_refresh_uses_latest_purchases_of_each_customer():
    demand = RecentDemand(build_purchases(("x", "A"), ("y", "A"), ("z", "A"), (None, "D")))
    demand.replace_purchases(["x", "y"], build_purchases(("x", "B"), ("y", "B")))
    demand.replace_purchases(["x"], build_purchases(("x", "C"), ("x", "C")))
    assert demand.refresh_ranking()
    assert dict(demand.ranking.select("sku", "orders").rows()) == {"A": 1, "B": 1, "C": 2, "D": 1}


def count_buffers(column):
    """Return `n_buffers`, the fourth field of the Arrow C array struct."""
    array, schema = (ctypes.c_int64 * 10)(), (ctypes.c_int64 * 9)()
    column.rechunk()._export_arrow_to_c(ctypes.addressof(array), ctypes.addressof(schema))
    return array[3]


def test_refresh_does_not_retain_string_buffer_per_write(monkeypatch):
    monkeypatch.setattr(recent_demand, "_MIN_REFRESH_SECONDS", 0)
    monkeypatch.setattr(recent_demand, "_SKUS_PER_SECOND", float("inf"))
    monkeypatch.setattr(recent_demand, "_LINES_PER_SECOND", float("inf"))
    demand = RecentDemand(build_purchases(("x", "A")))
    for number in range(30):
        long_id = f"longer than 12 bytes {number}"
        demand.replace_purchases([long_id], build_purchases((long_id, long_id)))
        assert demand.refresh_ranking()
    assert count_buffers(demand.recent_pairs["customer_id"]) < 6
    assert count_buffers(demand.ranking["sku"]) < 6


def test_category_removed_during_scoring_has_no_items():
    popularity = PopularityIndex(ITEMS, RecentDemand(build_purchases(("x", "A"))).ranking)
    assert not list(popularity.iter_popular_items(["gone"]))
