"""The fill rate of each assortment method, and its gap to the exact optimum."""

from datetime import date

import numpy as np
import polars as pl

from benchmarks.accuracy.harness import ignore_progress, import_into_home
from canship.core.store import Store
from canship.trainer.assortment.history import OrderHistory
from canship.trainer.assortment.loading import AssortmentConfig, read_assortment_data
from canship.trainer.assortment.methods import AssortmentOptimizer, MethodConfig
from canship.trainer.assortment.model_selection import ModelSelection
from canship.trainer.assortment.planning import plan_assortment
from canship.trainer.metrics import compute_confidence_interval
from tests.support.exact_assortment import compute_max_filled_orders

LOOKBACK_DAYS = (7, 14, 30, 45, 60, 90, 180, np.inf)


def read_data(settings, until=None):
    with Store(settings) as store, store.begin_read() as transaction:
        return read_assortment_data(transaction, AssortmentConfig(1, until=until), date.max)


def build_optimizer(history, seed):
    no_items = np.zeros(len(history.items), bool)
    return AssortmentOptimizer(history, no_items, no_items, seed)


def print_rates(name, rates, remark=""):
    cells = "".join(f"{rate:8.3f}" for rate in (*rates, np.mean(rates)))
    print(f"{name:<42}{cells}  {remark}", flush=True)


def measure_fill_rate(home, options):
    """Measure the share of the orders from the cutoff on that each method's assortment fills."""
    settings, sizes = import_into_home(home, [options.data], text_encoder="none"), options.sizes
    is_test_order = pl.col("day").min().over("order_id") >= options.cutoff
    test_lines = read_data(settings).lines.filter(is_test_order)

    def evaluate_skus(skus):
        is_filled = pl.col("sku").is_in(skus.implode()).all()
        return test_lines.group_by("order_id").agg(is_filled).sort("order_id")["sku"].to_numpy()

    data = read_data(settings, options.cutoff)
    history = OrderHistory.from_lines(data.lines, data.items)
    optimizer = build_optimizer(history, settings.seed)

    def evaluate_config(config, size):
        return evaluate_skus(history.items["sku"].filter(optimizer.select_items(config, 0, size)))

    print(f"{test_lines['order_id'].n_unique():,} test orders")
    print(f"{'K':<42}{''.join(f'{size:8}' for size in sizes)}    mean")
    hindsight_results = {}
    for method in ("greedy", "reverse-exclude"):
        configs = [MethodConfig(method, days) for days in LOOKBACK_DAYS]
        is_filled = np.array(
            [[evaluate_config(config, size) for size in sizes] for config in configs]
        )
        rates = is_filled.mean(axis=2)
        hindsight_results[method] = is_filled[rates.argmax(axis=0), np.arange(len(sizes))]
        print_rates(f"{method}, all history", rates[-1])
        print_rates(f"{method}, window best in hindsight", rates.max(axis=0))
    selection = ModelSelection(history, optimizer)
    for method in optimizer.method_names:
        is_filled = [
            evaluate_config(selection.evaluate_method(method, size).config, size) for size in sizes
        ]
        print_rates(f"--method {method}", np.mean(is_filled, axis=1))
    with Store(settings) as store:
        configs = [
            AssortmentConfig(size, until=options.cutoff, seed=settings.seed) for size in sizes
        ]
        plans = [
            plan_assortment(store, config, options.cutoff, ignore_progress) for config in configs
        ]
    is_filled = np.array([evaluate_skus(plan.skus["sku"]) for plan in plans], float)
    selected_methods = " ".join(plan.selected.config.method for plan in plans)
    print_rates("default", is_filled.mean(axis=1), selected_methods)
    for method, baseline in hindsight_results.items():
        gains = (is_filled - baseline).mean(axis=0) * 100
        low, high = compute_confidence_interval(gains)
        print(f"points over {method} in hindsight: {gains.mean():.2f} ({low:.2f} to {high:.2f})")


def measure_optimality_gap(home, options):
    """Measure the gap on instances of 300 random orders, restricted to 60 popular SKUs."""
    settings = import_into_home(home, [options.data], text_encoder="none")
    data, gaps_by_method = read_data(settings), {}
    popular_items = data.items.sort("line_count", "sku", descending=True).head(150)
    for seed in range(options.instances):
        items = popular_items.sample(60, seed=seed).sort("sku")
        lines = data.lines.join(items, on="sku", how="semi")
        order_ids = lines.select("order_id").unique().sort("order_id").sample(300, seed=seed)
        history = OrderHistory.from_lines(lines.join(order_ids, on="order_id"), items)
        optimizer = build_optimizer(history, settings.seed)
        selection = ModelSelection(history, optimizer)
        for size in (10, 20, 40):
            results = {
                name: selection.evaluate_method(name, size) for name in optimizer.method_names
            }
            configs = {name: optimizer.list_configs(name)[0] for name in results}
            configs["default"] = selection.select_best_result(results).config
            optimum = compute_max_filled_orders(history.orders, size)
            for name, config in configs.items():
                is_filled = history.orders.is_filled_by(optimizer.select_items(config, 0, size))
                gaps_by_method.setdefault(name, []).append(1 - is_filled.sum() / optimum)
    print(f"{'gap to the optimum':<28}{'mean':>8}{'worst':>8}  optimal")
    for name, gaps in gaps_by_method.items():
        print(f"{name:<28}{np.mean(gaps):8.1%}{max(gaps):8.1%}  {gaps.count(0)} of {len(gaps)}")
