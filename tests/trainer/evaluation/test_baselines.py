import pytest

from canship.core.features.encoding import RankerQuery
from canship.trainer.evaluation.baselines import BASELINES
from tests.support.histories import (
    START,
    build_kit_orders,
    build_training_data,
    get_kit_skus,
)


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_excludes_basket_and_for_new_task_past_purchases(name):
    data = build_training_data(orders=build_kit_orders())
    kit = get_kit_skus("C1")
    queries = [
        RankerQuery("C1"),
        RankerQuery("C1", only_new=True),
        RankerQuery("C1", basket=kit[:2]),
    ]
    next_skus, new, complete = BASELINES[name](data, START, queries)
    assert len(next_skus) == len(new) == len(complete) == 10
    assert not set(new) & set(kit) and not set(complete) & set(kit[:2])
    if name != "popular":
        assert set(next_skus[:6]) == set(kit) and set(complete[:4]) == set(kit[2:])


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_excludes_unsellable_skus(name):
    sku = get_kit_skus("C1")[0]
    data = build_training_data(orders=build_kit_orders(), items=f"sku,sellable\n{sku},false")
    (ranked,) = BASELINES[name](data, START, [RankerQuery("C1")])
    assert len(ranked) == 10 and sku not in ranked
