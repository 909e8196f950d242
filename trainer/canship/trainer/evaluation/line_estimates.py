"""Judges each recommended line's probability and quantity against the customer's next order.

Field names are keys of `canship evaluate --json`.
"""

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy.special import expit

from canship.core.features.counts import aggregate_daily_lines
from canship.core.features.histories import CustomerHistories
from canship.core.features.quantities import QuantityModel
from canship.trainer.evaluation.backtest import Backtest
from canship.trainer.evaluation.predictions import MODEL, ProbabilityScore
from canship.trainer.metrics import TOP_K
from canship.trainer.ranking.predictor import Predictor

_PAIR = ("customer_id", "sku")


class QuantityScore(BaseModel):
    exact: float  # The share of lines with exactly the ordered quantity.
    log_error: float  # The mean absolute log ratio to the ordered quantity.


class QuantityComparison(BaseModel):
    cases: int  # The lines of next orders that the customer had ordered before.
    scores: dict[str, QuantityScore]


def score_line_probabilities(
    backtest: Backtest, predictor: Predictor
) -> dict[str, ProbabilityScore]:
    """Score the TOP_K lines of the `next` task, beside the share of past orders with the SKU."""
    cases, data, skus = backtest.cases["next"], backtest.training_data, predictor.id_maps.skus
    batches = predictor.predict_batches(data, [case.query for case in cases])
    rankings = (pair for items, logits, *_ in batches for pair in zip(items, logits, strict=True))
    rows = [
        (case.query.customer_id, skus[item], float(expit(logit)), skus[item] in case.labels)
        for case, (items, logits) in zip(cases, rankings, strict=True)
        for item, logit in zip(items[:TOP_K], logits[:TOP_K], strict=True)
        if item
    ]
    shares = (
        aggregate_daily_lines(data.interactions.purchases)
        .with_columns(share=1 / pl.col("day").n_unique().over("customer_id"))
        .group_by(_PAIR)
        .agg(pl.col("share").sum().round(9))
    )
    lines = pl.DataFrame(rows, (*_PAIR, "probability", "is_ordered"), orient="row")
    lines = lines.join(shares, on=_PAIR, how="left", maintain_order="left").fill_null(0)
    outcomes = lines["is_ordered"].to_numpy()
    return {
        name: ProbabilityScore.from_outcomes(lines[column].to_numpy(), outcomes)
        for name, column in {MODEL: "probability", "share of past orders": "share"}.items()
    }


def compare_quantities(
    backtest: Backtest, purchases: pl.DataFrame, model: QuantityModel
) -> QuantityComparison | None:
    """`purchases` include the test period. Return None if no next order repeats a line."""
    data = backtest.training_data
    days = [(case.query.customer_id, case.day) for case in backtest.cases["next"]]
    next_orders = pl.DataFrame(days, ("customer_id", "day"), orient="row")
    is_tested = pl.col("customer_id").is_in(next_orders["customer_id"].implode())
    past = data.interactions.filter_rows(is_tested)
    last = aggregate_daily_lines(past.purchases).group_by(_PAIR).agg(last=pl.last("quantity"))
    lines = aggregate_daily_lines(purchases).join(next_orders, on=("customer_id", "day"))
    if (lines := lines.join(last, on=_PAIR)).is_empty():
        return None
    histories, estimates = CustomerHistories(data.id_maps, past, model), []
    for customer_id, sku in lines.select(_PAIR).iter_rows():
        history = histories.get_history(customer_id)
        assert history
        is_item = history.items == data.id_maps.item_index[sku]
        estimates.append(history.estimates["quantity"][is_item][0])
    scores = {}
    for name, values in {MODEL: estimates, "same as last time": lines["last"]}.items():
        ratios = np.array(values) / lines["quantity"].to_numpy()
        scores[name] = QuantityScore(
            exact=np.isclose(ratios, 1).mean(), log_error=np.abs(np.log(ratios)).mean()
        )
    return QuantityComparison(cases=len(lines), scores=scores)
