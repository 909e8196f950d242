"""Baselines that need the `benchmarks` extra."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import torch
from implicit.cpu.als import AlternatingLeastSquares

from canship.trainer.data.tasks import TASKS
from canship.trainer.evaluation.baselines import PurchaseMatrices
from canship.trainer.ranking.predictor import Predictor
from canship.trainer.trained_model import TrainedModel


def rank_als(data, _, queries, factors, alpha):
    """implicit's ALS. A basket is added to its customer's row, whose factors are recomputed."""
    matrices = PurchaseMatrices(data)
    counts = matrices.build_matrix("customer").log1p()
    model = AlternatingLeastSquares(factors, regularization=10, alpha=alpha, random_state=0)
    model.fit(counts, show_progress=False)

    def score_batch(batch):
        rows = counts[matrices.get_customer_rows(batch)] + 3 * matrices.encode_baskets(batch)
        return model.recalculate_user(np.arange(len(batch)), rows) @ model.item_factors.T

    return matrices.rank_items(queries, score_batch)


def load_saved_rankings(path: Path):
    """Return a ranking method that replays sasrec.py's output `path`, and its training record."""
    saved = json.loads(path.read_text())

    def look_up_rankings(_data, _, queries):
        tasks = (TASKS[2 if query.basket else query.only_new] for query in queries)
        return [
            saved["ranked"][task].get(query.customer_id, [])
            for task, query in zip(tasks, queries, strict=True)
        ]

    return look_up_rankings, saved["training"]


class LightGbmScorer(torch.nn.Module):
    """Replaces the network with LambdaRank, on the same candidates, features and examples."""

    def __init__(self, trained: TrainedModel, tree_count=200):
        super().__init__()
        dataset = trained.prepared.dataset
        rows, labels, groups = [], [], []
        for examples in (dataset.training, dataset.validation):
            mask = (examples.items > 0) & examples.labels.any(1, keepdim=True)
            rows.append(_append_context(examples.features, examples.context.half())[mask])
            labels.append(examples.labels[mask])
            groups.append(mask.sum(1)[mask.any(1)])
        data = lightgbm.Dataset(
            torch.cat(rows).float().numpy(),
            torch.cat(labels).numpy(),
            group=torch.cat(groups).numpy(),
        )
        options = {
            "max_bin": 63,
            "num_leaves": 31,
            "min_data_in_leaf": 200,
            "feature_fraction": 0.4,
        }
        options |= {"objective": "lambdarank", "lambdarank_truncation_level": 15, "verbose": -1}
        self.booster = lightgbm.train(options | {"learning_rate": 0.08}, data, tree_count)

    def forward(self, batch):
        rows = _append_context(batch.features, batch.context)
        scores = self.booster.predict(rows.flatten(0, 1).numpy())
        return torch.from_numpy(scores).float().view(rows.shape[:2])


def build_lightgbm_predictor(trained: TrainedModel) -> Predictor:
    predictor = trained.build_predictor()
    predictor.ranker.scorer = LightGbmScorer(trained)
    return predictor


def _append_context(features, context):
    return torch.cat([features, context.unsqueeze(1).expand(-1, features.size(1), -1)], 2)
