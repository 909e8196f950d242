import zlib
from datetime import timedelta

from canship.core.features.encoding import RankerQuery
from canship.trainer.evaluation.backtest import Backtest
from tests.support.histories import (
    START,
    build_orders,
    build_training_data,
)


def test_backtest_labels_are_first_order_new_skus_and_masked_half():
    lines = [
        ("C1", "A", 0, 1),
        ("C1", "Z", 20, 1),
        ("churned", "A", 0, 1),
        ("cold-start", "A", 10, 1),
    ]
    data = build_training_data(orders=build_orders(lines + [("C1", sku, 10, 1) for sku in "ABCDE"]))
    (next_case,), (new,), (complete,) = Backtest(data, START + timedelta(10)).cases.values()
    assert (next_case.query, next_case.labels) == (RankerQuery("C1"), list("ABCDE"))
    assert (new.query.only_new, new.labels) == (True, list("BCDEZ"))
    shuffled = sorted("ABCDE", key=lambda sku: zlib.crc32(b"C1:" + sku.encode()))
    assert (complete.query.basket, complete.labels) == (shuffled[::2], shuffled[1::2])
