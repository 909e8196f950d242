import numpy as np
import pytest

from canship.core.artifacts.forecasting import ForecastingModels
from canship.core.features.demand import DemandHistory
from canship.core.features.order_timing import CustomerOrders, aggregate_orders
from canship.trainer.evaluation.predictions import ProbabilityScore, compare_demand, compare_timing
from tests.support.sales import FIRST_DAY, build_valued_sales


def test_probability_score_of_worked_example():
    score = ProbabilityScore.from_outcomes(
        np.array([0.1, 0.1, 0.8, 1.0]), np.array([0, 1, 0, 1]) > 0
    )
    assert (score.auc, score.top_tenth) == (0.625, 1)
    assert score.calibration_error == pytest.approx((2 * 0.4 + 0.8 + 0) / 4)
    assert ProbabilityScore.from_outcomes(np.array([0.5]), np.array([True])).auc is None


def test_windows_judge_only_customers_and_skus_known_at_their_origin():
    lines = [("DAILY", "A", day, 1 if day < 400 else 2) for day in range(428)]
    sales = build_valued_sales([*lines, ("GONE", "OLD", 0, 1), ("NEW", "B", 405, 9)])
    orders, cutoff = CustomerOrders(aggregate_orders(sales)), FIRST_DAY + 400
    timing = compare_timing(orders, cutoff, ForecastingModels())
    assert (timing.days, timing.cases, timing.scores["canship"].auc) == (14, 2 + 3, 1)
    demand = compare_demand(DemandHistory(sales, orders), cutoff, ForecastingModels())
    assert (demand.days, demand.cases) == (28, 1)
    assert demand.scores["canship"].wape == pytest.approx(0.5)
    assert demand.scores["canship"].p90_coverage == 0
