from math import exp, log
from types import SimpleNamespace

import pytest
import torch

from canship.core.artifacts.signature import INTERACTION_FEATURES, RECENT_ORDERS
from canship.trainer.item_features.tables import PERIOD_COUNT
from canship.trainer.ranking.recent_orders import (
    EXPOSURE_FEATURES,
    PATTERN_FEATURES,
    RecentOrderFeatures,
)


def build_interactions(*patterns):
    """Return [interaction features, 1, items]."""
    interactions = torch.zeros(len(INTERACTION_FEATURES), 1, len(patterns))
    interactions[INTERACTION_FEATURES.index("pattern")] = torch.tensor(patterns)
    return interactions


@pytest.mark.parametrize("days_since_training", [0, 60])
def test_missed_exposure_counts_only_periods_with_item_demand(days_since_training):
    # Items 1 to 3 by period, newest first: always sold, just launched, and out of season.
    shares = torch.tensor([[0, 0, 0], [0.1, 0.1, 0.1], [0.1, 0, 0], [0.01, 0.2, 0.3]])
    shares = shares[:, torch.arange(PERIOD_COUNT).clamp(max=2)]
    tables = SimpleNamespace(period_shares=shares, span_days=20.0, last_day=1000.0)
    ages = [15.0 + days_since_training, 400.0 + days_since_training] + [-1.0] * (RECENT_ORDERS - 2)
    request = SimpleNamespace(
        customer={"today": torch.tensor([[1000.0 + days_since_training]])},
        order_ages=torch.tensor([ages]),
        interactions=build_interactions(1, 1, 1, 1, 3, 2).permute(1, 2, 0),  # 5 and 2 lines.
        basket_weights=torch.zeros(1, 1),
    )
    candidates = SimpleNamespace(
        items=torch.tensor([[1, 2, 3]]),
        interactions={"pattern": torch.tensor([[0.0, 0, 2]])},
        basket_interactions=build_interactions(0),
    )
    rows = torch.cat(RecentOrderFeatures(tables)(request, candidates))[:, 0].tolist()
    features = dict(zip(PATTERN_FEATURES + EXPOSURE_FEATURES, rows, strict=True))

    probabilities = [2 - exp(-0.5) - exp(-0.2), 0, 1 - exp(-1)]
    assert features["missed_exposure"] == pytest.approx(
        [log(probability + 0.02) for probability in probabilities], abs=1e-4
    )
    assert features["demand_ratio"] == pytest.approx([0, 0, log(30)], abs=0.01)
    assert (features["in_last"], features["in_second_last"]) == ([0, 0, 0], [0, 0, 1])
