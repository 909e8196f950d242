"""The time and memory of `canship assort`, on synthetic orders."""

import numpy as np
import polars as pl

from benchmarks.homes import run_command


def write_family_orders(path, order_count):
    """Write a year of orders with five lines on average, each mostly from one family of 20 SKUs."""
    rng, sku_count = np.random.default_rng(0), order_count // 10
    order = np.repeat(np.arange(order_count), rng.geometric(0.2, order_count))
    family = (rng.random(order_count) ** 3 * sku_count / 20).astype(int)[order]
    related = family * 20 + (rng.random(len(order)) ** 2 * 20).astype(int)
    unrelated = (rng.random(len(order)) ** 2 * sku_count).astype(int)
    sku = np.where(rng.random(len(order)) < 0.8, related % sku_count, unrelated)
    pl.DataFrame(
        {
            "order_id": order,
            "customer_id": rng.integers(0, sku_count, order_count)[order],
            "sku": rng.permutation(sku_count)[sku],
            "quantity": 1,
            "ordered_at": np.datetime64("2023-01-01") + order * 365 // order_count,
        }
    ).cast(pl.String).write_parquet(path)


def measure_scaling(home, options):
    """Measure the default command with N orders, N / 10 SKUs and a size of N / 100."""
    costs = []
    for order_count in (options.orders // 10, options.orders):
        directory = home / str(order_count)
        directory.mkdir()
        write_family_orders(directory / "orders.parquet", order_count)
        run_command(directory, "import", directory / "orders.parquet")
        arguments = ("assort", "--size", order_count // 100, "--output", directory / "k.csv")
        wall_seconds, cpu_seconds, peak_kib = run_command(directory, *arguments)
        times = f"{wall_seconds:.1f} s, {cpu_seconds:.1f} CPU s"
        print(f"{order_count:,} orders: {times}, {peak_kib / 1e6:.2f} GB", flush=True)
        costs.append((wall_seconds, cpu_seconds))
    print("ratio: {:.1f} in time, {:.1f} in CPU".format(*np.divide(*costs[::-1])))
