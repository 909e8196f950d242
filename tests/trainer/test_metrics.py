import numpy as np
import pytest

from canship.core.features.encoding import RankerQuery
from canship.trainer.data.tasks import RankingCase
from canship.trainer.metrics import compute_confidence_interval, evaluate_rankings
from tests.support.histories import (
    START,
)


def test_ndcg_truncates_ideal_ranking_and_counts_unknown_sku_as_miss():
    skus = [f"S{number}" for number in range(20)]
    cases = [
        RankingCase(RankerQuery("C"), labels, START) for labels in (skus, ["S0", "unseen"], ["S0"])
    ]
    ndcg, recall, recommended_skus = evaluate_rankings(
        [case.labels for case in cases], [skus, ["unseen", "S0"], []], set(skus)
    )
    second_discount = 1 / np.log2(3)
    assert ndcg.tolist() == pytest.approx([1, second_discount / (1 + second_discount), 0])
    assert (recall.tolist(), recommended_skus) == ([0.5, 0.5, 0], set(skus[:10]))


def test_confidence_interval_uses_student_t():
    assert compute_confidence_interval(np.array([1.0, 2, 3])) == pytest.approx(
        (-0.484, 4.484), abs=1e-3
    )
