import io
import json

import polars as pl
import pytest

from canship.core.artifacts.bundle import TrainingRecord, get_file_path
from canship.core.artifacts.forecasting import DEMAND_FILE, RECORD_FILE, TIMING_FILE
from canship.core.artifacts.repository import ModelRepository
from tests.support.commands import invoke_canship
from tests.support.homes import NOW


@pytest.fixture(scope="module")
def home(new_trained_plant):
    return new_trained_plant().home


def run_command(home, *arguments, status=0):
    return invoke_canship(home, "--now", NOW, *arguments, status=status)


def test_opportunities_lists_every_customer_as_csv(home):
    result = run_command(home, "opportunities", "--all", "--lines", "1")
    rows = pl.read_csv(io.StringIO(result.stdout))
    orders = pl.read_csv(home / "tables/orders.csv", infer_schema=False)
    assert sorted(rows["customer_id"]) == sorted(set(orders["customer_id"]))
    assert rows["expected_value"].is_sorted(descending=True)
    assert rows["order_probability"].is_between(0, 1).all()
    assert rows["top_lines"].str.contains(r"^\d+ \S+ by 2026-0").all()
    assert "survival network" in result.stderr
    assert (
        "either --k or --all"
        in run_command(home, "opportunities", "--all", "--k", 1, status=1).stderr
    )


def test_forecast_is_near_recent_demand(home, tmp_path):
    result = run_command(home, "forecast", "--output", tmp_path / "forecast.csv")
    rows, orders = (
        pl.read_csv(tmp_path / "forecast.csv"),
        pl.read_csv(home / "tables/orders.csv", columns=["quantity", "ordered_at"]),
    )
    recent = orders.filter(pl.col("ordered_at") >= "2025-12-08")["quantity"].sum() / 3
    assert rows["sku"].is_unique().all() and (rows["quantity_p50"] <= rows["quantity_p90"]).all()
    assert rows["quantity_p50"].sum() == pytest.approx(recent, rel=0.2)
    assert "network" in result.stderr


def test_shortages_are_sorted_by_last_day_to_act(home, tmp_path):
    result = run_command(home, "shortages", "--days", 28, "--json", "--output", tmp_path / "s.csv")
    rows = pl.read_csv(tmp_path / "s.csv")
    assert len(rows) == json.loads(result.stdout)["total_count"] > 10
    assert rows["act_by"].drop_nulls().is_sorted() and {"sku", "component"} <= set(rows["kind"])
    assert rows.select(pl.col("late_revenue") <= pl.col("revenue_at_stake")).to_series().all()


def test_old_or_damaged_version_gives_baseline_and_cause(new_trained_plant):
    settings = new_trained_plant()
    repository = ModelRepository(settings.model_repository)
    first = repository.open_bundle(1)
    names = first.manifest.checksums.keys() - {RECORD_FILE, TIMING_FILE, DEMAND_FILE}
    record = TrainingRecord.model_validate(first.manifest.model_dump())
    old = repository.publish_version({name: first.read_file(name) for name in names}, record)
    get_file_path(repository.path, 1, DEMAND_FILE).write_bytes(b"")
    assert "version 1 is damaged" in run_command(settings.home, "forecast").stderr
    repository.activate_version(old)
    result = run_command(settings.home, "opportunities", "--lines", 0)
    assert "version 2 predates" in result.stderr and len(result.stdout.splitlines()) == 21
