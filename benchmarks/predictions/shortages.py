"""Predicted shortages on the sample plant, replayed over a quarter, beside days-of-cover rules.

    python -m benchmarks.predictions.shortages [--days 28]

At each origin, two weeks apart, a sample plant gets its snapshot and its orders up to that day. The
truth is computed without the solver: the later orders are netted day by day against stock and
receipts, and each shortfall is passed on to the source site or to the components.
"""

import argparse
import tempfile
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy.harness import import_into_home
from canship.cli.connection import open_connection
from canship.cli.sample_data import generate_sample_tables, write_sample_tables
from canship.core.artifacts.bundle import TrainingRecord
from canship.core.artifacts.repository import ModelRepository
from canship.trainer.forecasting import training
from canship.v1.prediction_pb2 import ListShortagesRequest

FIRST_ORIGIN = date(2026, 3, 2)
QUANTITY = pl.col("quantity").cast(pl.Float64)


def publish_forecasting_models(settings):
    """Publish a version without a ranker, which shortages do not need."""
    models = training.train_forecasting_models(training.load_sales(settings), settings.seed)
    record = TrainingRecord(
        model="",
        trained_at=settings.clock(),
        newest_order=date.min,
        parameters=0,
        settings={},
        scores={},
    )
    files = training.export_forecasting_files(models) | {"item2vec/model.pt": b""}
    repository = ModelRepository(settings.model_repository)
    repository.activate_version(repository.publish_version(files, record))


def sum_daily(rows, column, origin, days):
    """Return the cumulative quantity by (site, SKU), as an array of `days`."""
    sums = defaultdict(lambda: np.zeros(days))
    offset = (pl.col(column).cast(pl.Date) - origin).dt.total_days()
    selected = rows.filter(offset < days).select("site", "sku", offset.clip(0), QUANTITY)
    for site, sku, day, quantity in selected.iter_rows():
        sums[site, sku][day:] += quantity
    return sums


def compute_balances(tables, origin, days):
    """Return free stock plus receipts minus open demand, by (site, SKU) and day."""
    balances = sum_daily(tables["receipts"], "due_on", origin, days)
    free = pl.col("on_hand").cast(pl.Float64) - pl.col("safety_stock").cast(pl.Float64).fill_null(0)
    for site, sku, quantity in tables["stock"].select("site", "sku", free).iter_rows():
        balances[site, sku] += quantity
    for key, quantities in sum_daily(tables["demand"], "due_on", origin, days).items():
        balances[key] -= quantities
    return balances


def find_true_shortages(tables, orders, origin, days):
    balances, short = compute_balances(tables, origin, days), set()
    procurement = dict(tables["items"].select("sku", "procurement").iter_rows())
    kits = set(tables["items"].filter(~pl.col("stocked"))["sku"])
    transfers = tables["item_sites"].filter(procurement="transfer")
    sources = {(row["site"], row["sku"]): row["from_site"] for row in transfers.to_dicts()}

    def consume(site, sku, quantities):
        def get_shortfall():
            return np.maximum.accumulate(np.maximum(-balances[site, sku], 0))

        before = get_shortfall()
        balances[site, sku] -= quantities
        if (missing := get_shortfall() - before)[-1] > 0:
            short.add((site, sku))
            if (site, sku) in sources:
                consume(sources[site, sku], sku, missing)
            elif procurement[sku] in ("make", "subcontract") or sku in kits:
                components = tables["bom"].filter(parent_sku=sku).select("component_sku", QUANTITY)
                for component, per_unit in components.iter_rows():
                    consume(site, component, missing * per_unit)

    for (site, sku), quantities in sum_daily(orders, "ordered_at", origin, days).items():
        consume(site, sku, quantities)
    return short


def apply_cover_rules(tables, origin, days):
    """Flag what has fewer than `days` days of cover, at the sales rate of the last 91 days."""
    recent = tables["orders"].filter(pl.col("ordered_at") >= origin - timedelta(91))
    usage = {
        key: sums[-1] * days / 91
        for key, sums in sum_daily(recent, "ordered_at", origin, 1).items()
    }
    stock = tables["stock"].select(pl.struct("site", "sku"), pl.col("on_hand").cast(pl.Float64))
    on_hand = {tuple(key.values()): quantity for key, quantity in stock.iter_rows()}
    balances = compute_balances(tables, origin, days)
    return {
        "days of cover, on hand": {key for key in usage if on_hand.get(key, 0) < usage[key]},
        "days of cover, with open orders": {key for key in usage if balances[key][-1] < usage[key]},
    }


def replay_origin(origin, seed, days):
    """Return the true shortages and the flagged ones by method, as sets of (site, SKU)."""
    tables = generate_sample_tables(origin, seed)
    orders = generate_sample_tables(origin + timedelta(91), seed)["orders"]
    is_past = pl.col("ordered_at") < origin
    tables["orders"] = orders.filter(is_past)
    flagged = apply_cover_rules(tables, origin, days)
    with tempfile.TemporaryDirectory() as home:
        unused = ("events", "reviews", "stock_history", "load_history")
        write_sample_tables({k: v for k, v in tables.items() if k not in unused}, Path(home, "t"))
        settings = import_into_home(home, [Path(home, "t")], now=f"{origin}T08:00:00Z")
        publish_forecasting_models(settings)
        with open_connection(settings, None) as connection:
            for name, is_high in (("canship", False), ("canship --high-demand", True)):
                request = ListShortagesRequest(days=days, high_demand=is_high, page_size=1000)
                rows = connection("ListShortages", request).shortages
                flagged[name] = {(row.site, row.sku) for row in rows if row.sku}
    non_stock = set(tables["items"].filter(~pl.col("stocked"))["sku"])
    truth = find_true_shortages(tables, orders.filter(~is_past), origin, days)
    return {key for key in truth if key[1] not in non_stock}, flagged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=28, help="The horizon, at most 91.")
    days, counts = parser.parse_args().days, defaultdict(lambda: np.zeros(3))
    for index, week in enumerate(range(0, 13, 2)):
        truth, flagged = replay_origin(FIRST_ORIGIN + timedelta(weeks=week), index, days)
        for name, keys in flagged.items():
            counts[name] += len(keys & truth), len(keys), len(truth)
            for site in ("PLANT", "DEPOT"):
                sets = (keys & truth, keys, truth)
                counts[f"{site}: {name}"] += [sum(key[0] == site for key in each) for each in sets]
    print(f"{'':<42}{'precision':>10}{'recall':>10}{'F1':>10}{'flagged':>10}{'true':>10}")
    for name, (hits, count, true_count) in sorted(counts.items()):
        figures = (hits / count, hits / true_count, 2 * hits / (count + true_count))
        print(f"{name:<42}{''.join(f'{x:10.3f}' for x in figures)}{count:10.0f}{true_count:10.0f}")


if __name__ == "__main__":
    main()
