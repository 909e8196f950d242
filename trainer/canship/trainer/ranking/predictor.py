"""Offline batch inference, as the gateway does it but without availability checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.signature import MAX_BATCH, NamedArrays
from canship.core.features.encoding import RankerQuery, encode_queries
from canship.core.features.histories import CustomerHistories
from canship.trainer.data.training_data import TrainingData
from canship.trainer.metrics import TOP_K, RankedLists
from canship.trainer.ranking.tensors import convert_to_tensors


@dataclass(frozen=True)
class Predictor:
    ranker: torch.nn.Module
    id_maps: IdMaps

    def encode_batches(
        self, data: TrainingData, queries: Sequence[RankerQuery], batch_size: int
    ) -> Iterator[NamedArrays]:
        """Yield the ranker's inputs for `queries`, with the histories in `data`."""
        customer_ids = {query.customer_id for query in queries}
        interactions = data.interactions.filter_rows(pl.col("customer_id").is_in(customer_ids))
        histories = CustomerHistories(self.id_maps, interactions)
        today = data.interactions.last_order_date
        assert today is not None
        for start in range(0, len(queries), batch_size):
            yield encode_queries(histories, queries[start : start + batch_size], today)

    def predict_batches(
        self, data: TrainingData, queries: Sequence[RankerQuery]
    ) -> Iterator[list[NDArray[Any]]]:
        """Yield the ranker's outputs (items, scores, quantities, reasons) for each batch."""
        for inputs in self.encode_batches(data, queries, MAX_BATCH):
            with torch.inference_mode():
                tensors = self.ranker(**convert_to_tensors(inputs))
            yield [tensor.numpy() for tensor in tensors]

    def rank_items(
        self, data: TrainingData, cutoff: date, queries: Sequence[RankerQuery]
    ) -> RankedLists:
        """Return the TOP_K sellable SKUs for each query, given the supply state at `cutoff`."""
        skus, supply = self.id_maps.skus, data.supply_history.build_supply_signals(cutoff)
        offsets = supply.compute_score_offsets(self.id_maps, cutoff)
        is_sellable = np.array([bool(sku) and sku not in data.unsellable_skus for sku in skus])
        rankings: list[list[str]] = []
        for items, scores, *_ in self.predict_batches(data, queries):
            items = items * is_sellable[items]
            scores = np.where(items > 0, scores + offsets[items], -np.inf)
            order = np.argsort(-scores, axis=1, kind="stable")[:, :TOP_K]
            top_items = np.take_along_axis(items, order, axis=1).tolist()
            rankings += ([skus[item] for item in row if item] for row in top_items)
        return rankings
