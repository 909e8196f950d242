"""The test cases of one cutoff, on which any number of ranking methods are evaluated."""

import zlib
from collections.abc import Callable, Sequence
from datetime import date

import polars as pl

from canship.core.features.encoding import RankerQuery
from canship.trainer.data.tasks import build_evaluation_cases
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_single_thread
from canship.trainer.metrics import CaseMetrics, RankedLists, evaluate_rankings

MAX_TEST_CUSTOMERS = 5000  # More would not narrow the confidence intervals materially.

Queries = Sequence[RankerQuery]
# Takes the data before a cutoff, that cutoff and the queries. Returns one SKU list per query.
RankingMethod = Callable[[TrainingData, date, Queries], RankedLists]


class Backtest:
    """Splits `data` at `cutoff`. Test customers have orders on both sides of it."""

    def __init__(self, data: TrainingData, cutoff: date) -> None:
        self.cutoff = cutoff
        self.training_data = data.select_before(cutoff)
        purchases, earlier = data.interactions.purchases, self.training_data.interactions.purchases
        later = purchases.filter(pl.col("day") >= cutoff).drop_nulls("customer_id")
        returning = later.join(earlier, on="customer_id", how="semi")["customer_id"].unique()
        shuffled = sorted(returning, key=lambda key: (zlib.crc32(key.encode()), key))
        is_sampled = pl.col("customer_id").is_in(shuffled[:MAX_TEST_CUSTOMERS])
        cases_by_task = build_evaluation_cases(purchases.filter(is_sampled), cutoff)
        self.cases = {task: cases for task, cases in cases_by_task.items() if cases}
        self.customer_counts = {task: len(cases) for task, cases in self.cases.items()}
        self.known_skus = set(earlier["sku"].unique())

    @use_single_thread()
    def evaluate_method(self, method: RankingMethod) -> dict[str, CaseMetrics]:
        """Call `method` once with the queries of all tasks, and return its metrics by task."""
        queries = [case.query for cases in self.cases.values() for case in cases]
        rankings = iter(method(self.training_data, self.cutoff, queries))
        return {
            task: evaluate_rankings(
                [case.labels for case in cases], [next(rankings) for _ in cases], self.known_skus
            )
            for task, cases in self.cases.items()
        }
