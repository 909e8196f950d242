"""JD.com's end-to-end method: a network scores SKUs, and is trained on the relaxed fill rate."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl
import torch
from scipy.optimize import brentq
from scipy.special import expit
from torch import Tensor, nn

from canship.trainer.assortment.features import AssortmentFeatures
from canship.trainer.assortment.forecast import TRAINING_WINDOW_COUNT
from canship.trainer.assortment.history import FloatArray, OrderHistory
from canship.trainer.assortment.relaxation import compute_marginal_gains
from canship.trainer.distributed import use_seed
from canship.trainer.embeddings.sku2vec import SKU2Vec, index_categories

_HIDDEN_SIZE = 16
_STEP_COUNT = 30
_LEARNING_RATE = 0.01
_TEMPERATURE = 0.3

FeatureFn = Callable[[int], AssortmentFeatures]  # By cutoff index.


class AssortmentNetwork(nn.Module):
    """Adds a residual to each item's log demand. The residual starts at zero."""

    def __init__(self, input_size: int, category_count: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(input_size, _HIDDEN_SIZE)
        self.category = nn.Embedding(category_count, _HIDDEN_SIZE)
        self.output = nn.Linear(_HIDDEN_SIZE, 1, bias=False)
        nn.init.zeros_(self.category.weight)
        nn.init.zeros_(self.output.weight)

    def forward(self, inputs: Tensor, categories: Tensor) -> Tensor:
        """Map `inputs` [items, input_size], with log demand in column 0, to scores [items]."""
        hidden = torch.tanh(self.hidden(inputs) + self.category(categories))
        scores: Tensor = inputs[:, 0] + self.output(hidden)[:, 0]
        return scores


class EndToEndScorer:
    """Trains a new `AssortmentNetwork` per call, at any cutoff from 0 to `max_cutoff`."""

    def __init__(self, history: OrderHistory, get_features: FeatureFn, max_cutoff: int, seed: int):
        self._history, self._get_features, self._seed = history, get_features, seed
        self._cutoffs = range(max_cutoff + TRAINING_WINDOW_COUNT, -1, -1)
        self._categories = index_categories(history.items["category"])

    def score_items(self, cutoff: int, size: int) -> FloatArray:
        """Return scores [items] for an assortment of `size`, from the orders before `cutoff`."""
        inputs = self._build_inputs(cutoff)
        with use_seed(self._seed):
            network = AssortmentNetwork(inputs.shape[1], int(self._categories.max()) + 1)
        self._train_network(network, cutoff, size)
        return np.asarray(network(inputs, self._categories).detach(), np.float64)

    def _train_network(self, network: AssortmentNetwork, cutoff: int, size: int) -> None:
        """Each step scores at an earlier cutoff, and ascends the next window's fill rate."""
        batches = [
            (self._build_inputs(past), self._history.get_window_after(past))
            for past in self._history.find_training_cutoffs(cutoff, TRAINING_WINDOW_COUNT)[::-1]
        ]
        optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
        for inputs, window in (batches * _STEP_COUNT)[-_STEP_COUNT:]:
            probabilities = _compute_soft_top_k(network(inputs, self._categories).double(), size)
            weights = np.full(len(window), 1 / len(window))
            gradient = compute_marginal_gains(window, weights, probabilities.detach().numpy())
            optimizer.zero_grad()
            probabilities.backward(-torch.from_numpy(gradient))
            optimizer.step()

    def _build_inputs(self, cutoff: int) -> Tensor:
        features = self._get_features(cutoff)
        log_demand = np.log(features.demand * len(features.demand) + 0.01)
        level = log_demand[:, 1:4].mean(axis=1, keepdims=True)
        columns = [level, log_demand - level, features.covariates, self._embeddings[cutoff]]
        return torch.from_numpy(np.hstack(columns, dtype=np.float32))

    @cached_property
    def _embeddings(self) -> dict[int, Tensor]:
        """SKU2Vec embeddings by cutoff, each with norm 1 or 0."""
        orders = self._history.orders
        order, item = orders.incidence.nonzero()
        lines = pl.DataFrame({"order": order, "item": item, "day": orders.day[order]})
        no_events = lines.clear().rename({"order": "customer"})
        model = SKU2Vec(self._history.items["category"], len(lines), self._seed)
        embeddings = {}
        for cutoff in self._cutoffs:
            model.fit_until(lines, no_events, self._history.get_cutoff_day(cutoff))
            embeddings[cutoff] = nn.functional.normalize(torch.from_numpy(model.get_vectors()))
        return embeddings


def _compute_soft_top_k(scores: Tensor, size: int) -> Tensor:
    """Return probabilities that sum to `size`, so that one item gains only what the others lose."""
    logits = scores / _TEMPERATURE
    values = logits.detach().numpy()
    bracket = values.min() - 40, values.max() + 40
    threshold = brentq(lambda offset: expit(values - offset).sum() - size, *bracket)
    slopes = torch.from_numpy(expit(values - threshold) * expit(threshold - values) + 1e-30)
    # Zero in value, but carries the threshold's implicit gradient.
    threshold_shift = slopes @ (logits - logits.detach()) / slopes.sum()
    return torch.sigmoid(logits - threshold - threshold_shift).clamp(min=1e-12)
