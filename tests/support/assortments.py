"""Small order histories for the assortment tests."""

from datetime import date, timedelta

import numpy as np
import polars as pl

FIRST_DAY = date(2025, 6, 1)


def build_order_lines(orders):
    """Return a frame of order lines for `orders`, which are (day offset, SKUs) pairs."""
    rows = [
        (f"O{index}", f"C{index % 23}", sku, 1, FIRST_DAY + timedelta(int(day)))
        for index, (day, skus) in enumerate(orders)
        for sku in skus
    ]
    columns = ["order_id", "customer_id", "sku", "quantity", "day"]
    return pl.DataFrame(rows, columns, orient="row")


def generate_kit_and_decoy_orders(day_count=180):
    """X, Y and Z sell most, but always with a rare SKU. A, B and C sell together as a kit."""
    rng = np.random.default_rng(0)
    for day in range(day_count):
        yield day, "ABC"
        for decoy in "XXYYZZ":
            yield day, [decoy, f"rare{rng.integers(150)}"]
