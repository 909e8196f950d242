from datetime import date, datetime

import polars as pl
import pytest

from canship.cli.sample_data import generate_sample_tables, write_sample_tables
from canship.core.errors import InvalidInputError
from canship.core.tables import TABLES

TODAY = date(2026, 3, 16)


@pytest.fixture(scope="module")
def tables():
    return generate_sample_tables(TODAY)


def test_tables_have_schema_required_values_and_unique_keys(tables):
    for name, table in TABLES.items():
        rows = tables[name]
        assert rows.schema == table.schema
        assert rows.height or name == "closed_promises"
        assert not any(
            rows[column.name].has_nulls() for column in table.columns if not column.optional
        ), name
        if table.key and name not in ("bom", "routings"):
            assert not rows.select(table.key).is_duplicated().any(), name


def test_every_planning_feature_has_an_example(tables):
    for name, columns in {
        "items": ("divisible", "max_lot", "safety_stock"),
        "bom": ("base_quantity",),
        "routings": ("queue_days",),
        "stock": ("expires_on",),
    }.items():
        assert all(tables[name][column].count() for column in columns), name
    parents = tables["items"].join(tables["bom"], left_on="sku", right_on="parent_sku")
    assert "subcontract" in parents["procurement"]
    assert not parents["stocked"].all()
    assert tables["routings"].select("sku", "step").is_duplicated().any()


def test_foreign_keys_reference_existing_rows(tables):
    referenced_tables = {"sku": "items", "customer_id": "customers", "site": "sites"}
    for rows in tables.values():
        for column in rows:
            for key, table_name in {**referenced_tables, "work_center": "work_centers"}.items():
                if column.name.endswith(key):
                    assert set(column.drop_nulls()) <= set(tables[table_name][key]), column.name


def test_generation_is_deterministic_per_seed(tables):
    regenerated = generate_sample_tables(TODAY)
    assert all(rows.equals(regenerated[name]) for name, rows in tables.items())
    assert not tables["orders"].equals(generate_sample_tables(TODAY, seed=1)["orders"])


def test_row_counts_grow_with_scale_and_years(tables):
    assert 8_000 < tables["orders"].height < 12_000
    larger = generate_sample_tables(TODAY, scale=5, years=2)
    assert (larger["items"].height, larger["customers"].height) == (1002, 1000)
    assert 90_000 < larger["orders"].height < 115_000
    assert larger["customers"]["name"].is_unique().all()


def test_orders_precede_today_and_about_half_have_one_line(tables):
    orders = tables["orders"]
    assert orders["ordered_at"].max() < datetime(2026, 3, 16)
    assert 0.4 < (orders["order_id"].value_counts()["count"] == 1).mean() < 0.7


def test_stockouts_reduce_order_rate(tables):
    days = pl.date_range(date(2025, 3, 17), date(2026, 3, 15), eager=True).alias("day").to_frame()
    levels = tables["stock_history"].filter(pl.col("sku").str.starts_with("STR"), site="PLANT")
    sales = tables["orders"].group_by("sku", day=pl.col("ordered_at").dt.date()).len()
    rates = dict(
        days.join(levels.select("sku").unique(), how="cross")
        .sort("day")
        .join_asof(levels.sort("day"), on="day", by="sku", check_sortedness=False)
        .join(sales, on=["sku", "day"], how="left")
        .group_by(pl.col("on_hand") == "0")
        .agg(pl.col("len").fill_null(0).mean())
        .rows()
    )
    assert rates[True] < rates[False] / 3


def test_write_sample_tables_rejects_existing_file(tables, tmp_path):
    (tmp_path / "stock.csv").write_text("real")
    with pytest.raises(InvalidInputError, match=r"stock\.csv exists"):
        write_sample_tables(tables, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["real"]
