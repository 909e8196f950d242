"""Training on degenerate histories."""

import numpy as np
import polars as pl
import pytest

from canship.core.features.encoding import RankerQuery
from canship.core.settings import Settings
from canship.trainer.evaluation.promotion import evaluate_for_promotion
from canship.trainer.trained_model import train_model
from canship.trainer.training import loop
from tests.support.histories import build_orders, build_training_data, ignore_progress

SINGLE_ORDERS = build_orders((f"C{n}", f"S{n % 7}", 1 + n % 9, 1) for n in range(150))
HISTORIES = {
    "one customer, one SKU": {"orders": build_orders(("C0", "A", day, 1) for day in range(120))},
    "never the same SKU, over decades, in extreme amounts": {
        "orders": build_orders(
            (f"C{n % 9}", f"S{n}", 90 * n - 11_000, ("0.000000001", 10**14)[n % 2])
            for n in range(120)
        )
    },
    "one order each, after a view": {
        "orders": SINGLE_ORDERS,
        "events": SINGLE_ORDERS.select(
            "customer_id",
            "sku",
            kind=pl.lit("view"),
            occurred_at=pl.col("ordered_at") - pl.duration(days=1),
            value=pl.lit(None, pl.String),
        ),
    },
}


@pytest.mark.parametrize("embedding", ["item2vec", "autoencoder"])
@pytest.mark.parametrize("name", HISTORIES)
def test_training_gives_finite_scores_on_degenerate_history(name, embedding, monkeypatch):
    monkeypatch.setattr(loop, "_MIN_STEPS", 5)
    settings = Settings(max_epochs=1, embedding=embedding)
    trained = train_model(build_training_data(**HISTORIES[name]), settings, ignore_progress)
    assert "dsc-ncf" in evaluate_for_promotion(trained, "dsc-ncf", None, ignore_progress).scores
    ((items, scores, quantities, _),) = trained.build_predictor().predict_batches(
        trained.data, [RankerQuery("C0")]
    )
    assert items[0, 0] > 0 and quantities[0, 0] > 0 and np.isfinite(scores).all()
