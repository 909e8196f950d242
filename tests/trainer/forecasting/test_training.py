from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from canship.core.artifacts.bundle import TrainingRecord
from canship.core.artifacts.forecasting import ForecastingModels
from canship.core.artifacts.repository import ModelRepository
from canship.core.features.demand import DemandHistory, compute_demand_features, forecast_demand
from canship.core.features.order_timing import (
    CustomerOrders,
    aggregate_orders,
    compute_timing_features,
    predict_order_timing,
)
from canship.trainer.forecasting.training import export_forecasting_files, train_forecasting_models
from tests.support.histories import START
from tests.support.sales import FIRST_DAY, build_periodic_lines, build_valued_sales

ORIGIN = FIRST_DAY + 400


def build_history(sales):
    return DemandHistory(sales, CustomerOrders(aggregate_orders(sales)))


@pytest.fixture(scope="module")
def sales():
    return build_valued_sales(build_periodic_lines(428))


@pytest.fixture(scope="module")
def models(sales, tmp_path_factory):
    """The models as a gateway loads them: through a bundle."""
    trained = train_forecasting_models(sales.filter(pl.col("day") < ORIGIN), seed=0)
    files = export_forecasting_files(trained) | {"item2vec/model.pt": b""}
    record = TrainingRecord(
        model="",
        trained_at=datetime.now(UTC),
        newest_order=START,
        parameters=0,
        settings={},
        scores={},
    )
    repository = ModelRepository(tmp_path_factory.mktemp("repository"))
    version = repository.publish_version(files, record)
    return ForecastingModels.from_bundle(repository.open_bundle(version))


def test_timing_network_learns_who_is_due_and_when(sales, models):
    orders = CustomerOrders(aggregate_orders(sales))
    customers = np.arange(len(orders.customer_ids))
    features = compute_timing_features(orders, customers, ORIGIN)
    waits = orders.get_wait_days(customers, ORIGIN)
    learned, baseline = (
        predict_order_timing(features, ORIGIN, 14, network) for network in (models.timing, None)
    )
    errors = [np.mean((each.probability - (waits < 14)) ** 2) for each in (learned, baseline)]
    assert errors[0] < 0.25 * errors[1]
    assert np.median(np.abs(learned.likely_offset - waits)[waits < 14]) <= 1
    longer = predict_order_timing(features, ORIGIN, 365, models.timing).probability
    assert (learned.probability <= longer).all() and 0.95 < longer.min() <= longer.max() <= 1


@pytest.mark.parametrize("has_network", [True, False])
@pytest.mark.parametrize(
    ("order_count", "recency", "limit"), [(100, 130, 0.27), (100, 750, 0.06), (1, 750, 0.06)]
)
def test_lapsed_customer_is_unlikely_to_order(models, has_network, order_count, recency, limit):
    daily_sales = build_valued_sales([("X", "A", -day, 1) for day in range(order_count)])
    orders, origin = CustomerOrders(aggregate_orders(daily_sales)), FIRST_DAY + recency
    features = compute_timing_features(orders, np.arange(1), origin)
    prediction = predict_order_timing(features, origin, 14, models.timing if has_network else None)
    assert prediction.probability[0] < limit


def test_forecast_beats_averages_and_covers_demand(sales, models):
    history = build_history(sales)
    items, median, high = forecast_demand(history, ORIGIN, 28, models)
    actual = history.sum_quantities(ORIGIN, ORIGIN + 28)[items]
    baseline = forecast_demand(history, ORIGIN, 28, ForecastingModels())[1]
    assert np.abs(median - actual).sum() < 0.7 * np.abs(baseline - actual).sum()
    assert (median <= high).all() and (actual <= high).mean() > 0.8
    quarter, half_year = (forecast_demand(history, ORIGIN, days, models)[1] for days in (91, 182))
    assert half_year == pytest.approx(2 * quarter)


def test_features_ignore_orders_from_origin_on(sales, models):
    past = sales.filter(pl.col("day") < ORIGIN)
    full, truncated = (
        compute_demand_features(build_history(each), ORIGIN, 28, models.timing)
        for each in (sales, past)
    )
    assert np.isfinite(full.matrix).all()
    np.testing.assert_allclose(full.matrix, truncated.matrix, atol=1e-6)


def test_short_history_trains_no_network():
    models = train_forecasting_models(build_valued_sales(build_periodic_lines(60)), seed=0)
    assert (models.timing, models.demand, models.blend.backtest_errors) == (None, None, {})
    assert list(export_forecasting_files(models)) == ["ranker/forecasting.json"]


def test_backtest_selects_simple_method_that_fits_few_skus():
    quarterly = [("X", "A", day, 1 + day % 91 // 7 * 10) for day in range(0, 300, 7)]
    models = train_forecasting_models(build_valued_sales(quarterly), seed=0)
    assert (models.demand, models.blend.weights) == (None, {"last quarter": 1})
