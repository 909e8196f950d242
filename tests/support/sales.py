"""Sales frames for the prediction tests, with days counted from `START`."""

import numpy as np
import polars as pl

from canship.core.dates import to_epoch_day
from canship.core.features.sales import add_values, build_sales
from canship.core.tables import EVENTS, UNITS
from tests.support.histories import START, build_orders

FIRST_DAY = to_epoch_day(START)


def build_valued_sales(lines):
    """`lines` holds (customer, SKU, days after START, quantity). Every unit is worth 2."""
    orders = build_orders(lines).with_columns(unit_price=pl.lit("2"))
    sales = build_sales(orders, EVENTS.create_empty_frame(), UNITS.create_empty_frame())
    return add_values(sales, pl.DataFrame(schema={"sku": pl.Categorical, "item_price": pl.Float64}))


def build_periodic_lines(day_count, customer_count=60, sku_count=60):
    """Each customer orders its three SKUs every 28, 42 or 56 days, from a random first day."""
    rng = np.random.default_rng(0)
    return [
        (f"C{customer}", f"S{sku}", day, 10 + rng.integers(3))
        for customer in range(customer_count)
        if (skus := rng.choice(sku_count, 3, replace=False).tolist())
        for day in range(rng.integers(56), day_count, 28 + 14 * (customer % 3))
        for sku in skus
    ]
