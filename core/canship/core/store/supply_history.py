"""Writes `stock_history` and `load_history`. `day` is the snapshot's local date at `site`."""

from datetime import date

import polars as pl
import sqlalchemy as sa

from canship.core.store import Transaction
from canship.core.store.schema import SQL_TABLES
from canship.core.store.snapshots import SiteName
from canship.core.tables import LOAD_HISTORY, STOCK_HISTORY


def save_stock(transaction: Transaction, site: SiteName, day: date, stock: pl.DataFrame) -> None:
    """Upsert the (sku, on_hand) rows of `stock`, so the last snapshot of `day` takes precedence."""
    if stock.is_empty():
        return
    table = SQL_TABLES[STOCK_HISTORY.name]
    is_same_day = sa.and_(table.c.day == day.isoformat(), table.c.site == site)
    select = sa.select(table.c.sku, table.c.on_hand).where(is_same_day)
    with transaction.connection.execute(select) as result:
        stored = pl.DataFrame(result.cursor.fetchall(), stock.schema, orient="row")
    transaction.connection.execute(table.delete().where(is_same_day))
    rows = pl.concat([stock, stored]).unique("sku", keep="first").sort("sku")
    transaction.insert_rows(STOCK_HISTORY, rows.with_columns(day=day, site=pl.lit(site, pl.String)))


def save_work_center_load(
    transaction: Transaction, site: SiteName, day: date, load: pl.DataFrame
) -> None:
    """Replace the load after `day`. Stored rows of `day` stay: `load` has only their remainder."""
    table = SQL_TABLES[LOAD_HISTORY.name]
    is_at_site = table.c.site == site
    transaction.connection.execute(table.delete().where(is_at_site, table.c.day > day.isoformat()))
    select = sa.select(table.c.work_center).where(is_at_site, table.c.day == day.isoformat())
    work_centers = pl.Series(transaction.connection.scalars(select).all(), dtype=pl.String)
    is_stored = (pl.col("day") == day) & pl.col("work_center").is_in(work_centers.implode())
    rows = load.filter(~is_stored).with_columns(site=pl.lit(site, pl.String))
    transaction.insert_rows(LOAD_HISTORY, rows)
