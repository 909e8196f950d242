import pytest

from canship.trainer.data.splitting import InsufficientHistoryError, build_temporal_split
from tests.support.histories import build_kit_orders, build_orders, build_training_data


def test_training_windows_end_before_validation():
    split = build_temporal_split(build_training_data(orders=build_kit_orders()).interactions)
    assert all(window.cutoff < window.end <= split.validation.cutoff for window in split.training)
    assert len(split.training) > 1


def test_split_rejects_history_with_too_few_days():
    orders = build_orders((f"C{number}", "A", day, 1) for number in range(200) for day in range(3))
    with pytest.raises(InsufficientHistoryError, match="There are 400, on 2"):
        build_temporal_split(build_training_data(orders=orders).interactions)
