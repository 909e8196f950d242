from itertools import combinations
from math import inf

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canship.trainer.assortment.history import OrderHistory
from canship.trainer.assortment.methods import AssortmentOptimizer, MethodConfig
from canship.trainer.assortment.model_selection import MethodResult, ModelSelection
from canship.trainer.assortment.relaxation import compute_marginal_gains
from tests.support.assortments import build_order_lines, generate_kit_and_decoy_orders
from tests.support.exact_assortment import compute_max_filled_orders

METHODS = ["forecast", "network", "search", "reverse-exclude", "greedy"]


def build_history(orders):
    lines = build_order_lines(orders)
    null = pl.lit(None, pl.String)
    items = lines.select(pl.col("sku").unique().sort(), category=null, price=null)
    return OrderHistory.from_lines(lines, items)


def build_optimizer(history, include=(), exclude=()):
    masks = (history.items["sku"].is_in(list(skus)).to_numpy() for skus in (include, exclude))
    return AssortmentOptimizer(history, *masks, seed=0)


def get_skus(history, is_selected):
    return set(history.items["sku"].filter(is_selected))


def select_skus(history, method, size, cutoff=0, **constraints):
    optimizer = build_optimizer(history, **constraints)
    config = optimizer.list_configs(method)[0]
    return get_skus(history, optimizer.select_items(config, cutoff, size))


def generate_random_orders(seed, sku_count=12, order_count=60, day_count=90):
    rng = np.random.default_rng(seed)
    return [
        (rng.integers(day_count), {f"S{sku}" for sku in rng.integers(0, sku_count, line_count)})
        for line_count in rng.integers(1, 5, order_count)
    ]


def test_order_matrix_deduplicates_lines_and_fills_only_complete_orders():
    history = build_history([(0, "AAB"), (1, "A"), (2, "BC")])
    assert history.orders.order_counts.tolist() == [2, 2, 1]
    assert history.orders.is_filled_by(np.array([True, True, False])).tolist() == [
        True,
        True,
        False,
    ]


def test_greedy_selects_most_ordered_items_within_lookback():
    history = build_history([(0, "A"), (0, "A"), (0, "A"), (9, "B"), (9, "BC")])
    optimizer = build_optimizer(history)
    assert get_skus(history, optimizer.select_items(MethodConfig("greedy", inf), 0, 1)) == {"A"}
    assert get_skus(history, optimizer.select_items(MethodConfig("greedy", 5), 0, 2)) == {"B", "C"}


@pytest.mark.parametrize("method", ["forecast", "search", "reverse-exclude"])
def test_method_prefers_kit_to_popular_items_that_fill_no_order(method):
    history = build_history(generate_kit_and_decoy_orders())
    assert select_skus(history, "greedy", 3) == set("XYZ")
    assert select_skus(history, method, 3) == set("ABC")


def test_network_selects_order_completing_items_despite_lower_demand():
    rng = np.random.default_rng(0)
    orders = [(day, [f"alone{rng.integers(8)}"]) for day in range(180) for _ in range(3)]
    for day in range(180):
        orders += [(day, [f"decoy{rng.integers(8)}", f"rare{n}"]) for n in rng.choice(300, 6)]
    history = build_history(orders)
    assert all(sku.startswith("decoy") for sku in select_skus(history, "greedy", 8))
    assert all(sku.startswith("alone") for sku in select_skus(history, "network", 8))


def test_forecast_learns_whether_demand_spikes_persist():
    steady = [(day, ["steady"]) for day in range(360) for _ in range(4)]
    noise = [(day, [f"n{(day * 7 + n) % 200}"]) for day in range(360) for n in range(5)]

    def select_with_bursts(first_day, length):
        bursts = [
            (day, [f"burst{month}"])
            for month in range(12)
            for day in range(30 * month + first_day, min(30 * month + first_day + length, 360))
            for _ in range(12)
        ]
        return select_skus(build_history(steady + noise + bursts), "forecast", 1)

    assert select_with_bursts(first_day=22, length=30) == {"burst11"}
    assert select_with_bursts(first_day=22, length=8) == {"steady"}


@pytest.mark.parametrize("method", METHODS)
def test_backtest_selection_is_independent_of_test_window(method):
    older = [
        (day - 60, skus)
        for day, skus in generate_random_orders(0, sku_count=30, order_count=300, day_count=210)
    ]
    first, second = (
        build_history([*older, *((day, [sku]) for day in range(150, 180) for _ in range(10))])
        for sku in ("S1", "S2")
    )
    assert first.get_cutoff_date(1) == second.get_cutoff_date(1)
    assert len(first.get_orders_before(1)) == len(older)
    assert select_skus(first, method, 10, cutoff=1) == select_skus(second, method, 10, cutoff=1)


def test_include_and_exclude_constraints_change_remaining_selection():
    history = build_history([(0, "AB")] * 5 + [(0, "CD")] * 3 + [(0, "E")] * 2 + [(0, "F")])
    assert select_skus(history, "search", 2) == set("AB")
    assert select_skus(history, "search", 2, include="C") == set("CD")
    assert select_skus(history, "search", 3, exclude="A") == set("CDE")


@pytest.mark.parametrize("seed", range(4))
def test_search_and_milp_match_brute_force_optimum(seed):
    orders = generate_random_orders(seed)
    history = build_history(orders)

    def count_filled_orders(skus):
        return sum(lines <= set(skus) for _, lines in orders)

    optimum = max(map(count_filled_orders, combinations(history.items["sku"], 6)))
    assert compute_max_filled_orders(history.orders, 6) == optimum
    assert count_filled_orders(select_skus(history, "search", 6)) == optimum


def test_marginal_gains_equal_gradient_of_relaxed_fill_rate():
    orders = build_history([(0, "AB"), (0, "A"), (0, "ABC")]).orders
    a, b, c = probabilities = np.array([0.5, 0.2, 0.9])
    expected = [b + 2 + 3 * b * c, a + 3 * a * c, 3 * a * b]
    assert compute_marginal_gains(orders, np.array([1.0, 2, 3]), probabilities) == pytest.approx(
        expected
    )


def test_select_best_replaces_default_only_on_significant_gain():
    history = build_history(generate_kit_and_decoy_orders(30))
    selection = ModelSelection(history, build_optimizer(history))

    def select_method(gain):
        filled = {"forecast": np.arange(100) < 50, "search": np.arange(100) < 50 + gain}
        results = {name: MethodResult(MethodConfig(name), filled[name]) for name in filled}
        return selection.select_best_result(results).config.method

    assert [select_method(gain) for gain in (-9, 0, 4, 5)] == ["forecast"] * 3 + ["search"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 2, 40, 41, 900]), st.sets(st.sampled_from("ABCDEFG"), min_size=1)
        ),
        min_size=1,
        max_size=12,
    ),
    st.integers(1, 6),
    st.sampled_from(["", "A"]),
    st.sampled_from(["", "B", "BC"]),
)
def test_every_method_satisfies_constraints_on_any_history(orders, size, include, exclude):
    history = build_history(orders)
    optimizer = build_optimizer(history, include, exclude)
    required = set(include) & set(history.items["sku"])
    eligible = required.union(*(skus for _, skus in orders if not skus & set(exclude)))
    for method in METHODS:
        config = ModelSelection(history, optimizer).evaluate_method(method, size).config
        skus = get_skus(history, optimizer.select_items(config, 0, size))
        assert required <= skus <= eligible
        assert len(skus) == min(size, len(eligible))
