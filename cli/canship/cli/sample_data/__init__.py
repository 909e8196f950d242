"""Seeded synthetic data: every input table of a fictional pump and valve manufacturer."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from canship.cli.sample_data import history
from canship.cli.sample_data.customers import build_customer_tables, generate_customers
from canship.cli.sample_data.master_data import build_master_tables, generate_items
from canship.cli.sample_data.supply import ShortageSchedule, generate_snapshot
from canship.core.errors import InvalidInputError
from canship.core.tables import TABLES, ColumnType, Table

BASE_FAMILY_COUNT = 10
BASE_CUSTOMER_COUNT = 200


def generate_sample_tables(
    today: date, seed: int = 0, scale: float = 1, years: int = 1
) -> dict[str, pl.DataFrame]:
    """Return every input table, keyed by table name.

    Args:
        today: The date of the supply snapshot. Orders end on the previous day.
        seed: The random seed. Equal arguments give equal tables.
        scale: Each unit adds 200 SKUs, 200 customers and about 10,000 order lines per year.
        years: The length of the order history.
    """
    rng = np.random.default_rng(seed)
    day_count = 365 * years
    items = generate_items(rng, family_count=max(2, round(BASE_FAMILY_COUNT * scale)))
    customers = generate_customers(rng, count=max(10, round(BASE_CUSTOMER_COUNT * scale)))
    shortages = ShortageSchedule.from_rng(rng, items, day_count)
    demand = history.generate_demand(rng, items, customers.height, today, day_count)
    is_lost = shortages.sample_lost_sales(rng, demand)
    sales, lost_sales = demand.filter(~is_lost), demand.filter(is_lost)
    daily_usage = np.bincount(demand["item"], demand["quantity"], items.height) / day_count
    tables = {
        **build_master_tables(items, today),
        **build_customer_tables(items, customers, today),
        **shortages.generate_history(rng, daily_usage, today),
        **generate_snapshot(rng, shortages, daily_usage, today),
        "orders": history.build_orders(sales, items, customers),
        "events": history.generate_events(rng, sales, lost_sales, items, customers),
        "reviews": history.generate_reviews(rng, sales, items, customers),
    }
    return {name: _cast_rows(tables.get(name, pl.DataFrame()), TABLES[name]) for name in TABLES}


def write_sample_tables(tables: dict[str, pl.DataFrame], output_directory: Path) -> None:
    """Write each of `tables` to `output_directory`/NAME.csv, the layout `canship import` reads.

    Raises `InvalidInputError`, and writes nothing, if one of the files exists.
    """
    paths = {name: output_directory / f"{name}.csv" for name in tables}
    if existing := [path for path in paths.values() if path.exists()]:
        raise InvalidInputError(f"{existing[0]} exists and may be real data. Use a new directory.")
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        rows.write_csv(paths[name], datetime_format="%Y-%m-%d %H:%M:%S")


def _cast_rows(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Return `rows` with exactly the columns and dtypes of `table`."""
    columns = []
    for column in table.columns:
        if column.name in rows.columns:
            values = pl.col(column.name).cast(table.schema[column.name])
            is_decimal = column.type is ColumnType.DECIMAL
            columns.append(values.str.strip_suffix(".0") if is_decimal else values)
    return pl.concat([table.create_empty_frame(), rows.select(columns)], how="diagonal")
