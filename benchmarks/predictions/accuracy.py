"""Order timing and the demand forecast at rolling origins, beside BG/NBD and statsforecast.

    python -m venv peers && peers/bin/pip install lifetimes statsforecast
    python -m benchmarks.predictions.accuracy --data DIR --peer-python peers/bin/python

The models are trained anew before each window. `--skip-days` ends the history earlier, which is
how to choose settings without the test windows.
"""

import argparse
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy.harness import import_into_home
from canship.core.features.demand import DemandHistory
from canship.core.features.order_timing import CustomerOrders, aggregate_orders
from canship.trainer.evaluation import predictions as evaluation
from canship.trainer.evaluation.predictions import DEMAND_DAYS, TIMING_DAYS, ProbabilityScore
from canship.trainer.forecasting.training import load_sales, train_forecasting_models


def run_peers(python, **inputs):
    if not python:
        return {}
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("inputs.npz", "outputs.npz")]
        np.savez(paths[0], **inputs)
        subprocess.run([python, Path(__file__).with_name("peers.py"), *paths], check=True)
        return dict(np.load(paths[1]))


def print_timing(orders, end_day, get_models, python):
    scores = {}
    for origin in range(end_day - 4 * TIMING_DAYS, end_day, TIMING_DAYS):
        window = evaluation.predict_timing_window(orders, origin, TIMING_DAYS, get_models(origin))
        if window.actual.sum() < 10:  # AdventureWorks' orders arrive once a month.
            continue
        last, first_days = (
            orders.find_order(window.rows, origin) - 1,
            orders.first_days[window.rows],
        )
        peers = run_peers(
            python,
            frequency=last - orders.starts[window.rows],
            recency=orders.days[last] - first_days,
            age=origin - first_days,
            days=TIMING_DAYS,
        )
        for name, probabilities in (window.by_method | peers).items():
            score = ProbabilityScore.from_outcomes(probabilities, window.actual)
            scores.setdefault(name, []).append(
                (score.auc, score.top_tenth, score.calibration_error)
            )
    print(f"{'Who orders in 14 days':<44}{'AUC':>8}{'top 10%':>8}{'ECE':>8}  AUC by window")
    for name, rows in scores.items():
        means = "".join(f"{mean:8.4f}" for mean in np.mean(rows, 0))
        print(f"{name:<44}{means}  {np.round(rows, 3)[:, 0]}", flush=True)


def print_demand(history, end_day, get_models, python):
    windows = []
    for origin in range(end_day - 3 * DEMAND_DAYS, end_day, DEMAND_DAYS):
        window = evaluation.predict_demand_window(history, origin, DEMAND_DAYS, get_models(origin))
        starts = range(origin - 7, history.days[0] - 1, -7)[::-1]
        weekly = np.stack([history.sum_quantities(day, day + 7)[window.rows] for day in starts], 1)
        for name, totals in run_peers(python, weekly=weekly).items():
            window.by_method[name] = np.stack([totals, np.full_like(totals, np.nan)], 1)
        windows.append(window)
    actual, by_method = evaluation.pool_windows(iter(windows))
    scores = {name: evaluation.score_demand(values, actual) for name, values in by_method.items()}
    print(f"{'Units in 28 days':<44}{'WAPE':>8}{'in p90':>8}  WAPE by window")
    for name, score in sorted(scores.items(), key=lambda pair: pair[1].wape):
        coverage = f"{score.p90_coverage:.3f}" if score.p90_coverage else ""
        wapes = [evaluation.score_demand(w.by_method[name], w.actual).wape for w in windows]
        print(f"{name:<44}{score.wape:8.4f}{coverage:>8}  {np.round(wapes, 3)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A directory with orders.")
    parser.add_argument("--peer-python", help="An interpreter with lifetimes and statsforecast.")
    parser.add_argument("--skip-days", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        paths = [*options.data.glob("orders.*"), *options.data.glob("items.*")]
        sales = load_sales(import_into_home(home, paths))
    end_day, seconds = sales["day"].max() + 1 - options.skip_days, []

    @cache
    def get_models(origin):
        start = time.process_time()
        models = train_forecasting_models(sales.filter(pl.col("day") < origin), options.seed)
        seconds.append(time.process_time() - start)
        return models

    orders = CustomerOrders(aggregate_orders(sales))
    print_timing(orders, end_day, get_models, options.peer_python)
    print_demand(DemandHistory(sales, orders), end_day, get_models, options.peer_python)
    print(f"Training both models: a median of {np.median(seconds):.1f} s of CPU.")


if __name__ == "__main__":
    main()
