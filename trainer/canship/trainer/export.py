"""The two exported modules, with the signatures in `SIGNATURES`, and their serialization."""

import io

import torch
from torch import Tensor, nn

from canship.core.artifacts.cold_start import is_cold_start
from canship.core.artifacts.signature import MIN_RANKED_ITEMS, SIMILAR_ITEM_COUNT
from canship.trainer.calibration import ScoreCalibrator
from canship.trainer.cold_start.methods import ColdStartModel
from canship.trainer.cold_start.tasks import MAX_LINES
from canship.trainer.item_features.tables import ItemFeatureTables, OrderCounts
from canship.trainer.models.scorer import CandidateScorer
from canship.trainer.ranking.batch import CandidateFeatureBuilder, select_batch_rows
from canship.trainer.ranking.explanations import ReasonSelector
from canship.trainer.ranking.request import select_request_rows

PADDING_SCORE = -1e9


class Ranker(nn.Module):
    def __init__(
        self,
        tables: ItemFeatureTables,
        order_counts: OrderCounts,
        scorer: CandidateScorer,
        calibrator: ScoreCalibrator,
        customer_count: int,
        cold_start: ColdStartModel | None = None,
    ) -> None:
        """`cold_start` replaces `scorer` for the requests of cold-start customers."""
        super().__init__()
        self.feature_builder = CandidateFeatureBuilder(tables, scorer.retriever)
        self.scorer = scorer
        self.calibrator = calibrator
        self.cold_start = cold_start
        self.max_cold_lines = MAX_LINES
        self.reason_selector = ReasonSelector(tables, order_counts)
        self.item_count, self.customer_count = len(tables.features), customer_count
        self.min_width, self.padding_score = MIN_RANKED_ITEMS, PADDING_SCORE
        # A third of the default batch. With larger tensors, malloc returns pages after each call.
        self.cpu_chunk_size = 22

    def forward(
        self,
        customer: Tensor,
        history: Tensor,
        facts: Tensor,
        basket: Tensor,
        extra: Tensor,
        excluded: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The parameter names are Triton's input names."""
        inputs = [customer, history, facts, basket, extra, excluded]
        outputs = self._rank_chunks(inputs, customer.is_cpu)
        items, scores, quantities, reasons = [output.contiguous() for output in outputs]
        return items, scores, quantities, reasons

    @torch.jit.export
    def rank_with_fixed_shapes(self, inputs: list[Tensor]) -> list[Tensor]:
        """Rank as on a GPU: with the same operations for any values, as a CUDA graph requires."""
        return self._rank_chunks(inputs, False)

    def _rank_chunks(self, inputs: list[Tensor], is_trimmed: bool) -> list[Tensor]:
        """If `is_trimmed`, chunk requests with similar lengths together, to minimize padding."""
        customer, history, _, basket, extra, _ = inputs
        chunks = [inputs if is_trimmed else self._replace_invalid_indexes(inputs)]
        order: Tensor | None = None
        if is_trimmed and customer.size(0) > self.cpu_chunk_size:
            list_lengths = basket.count_nonzero(1) + extra.count_nonzero(1)
            order = (history.count_nonzero(1) + 1000 * list_lengths).argsort()
            chunks = [
                [tensor.index_select(0, rows) for tensor in inputs]
                for rows in order.split(self.cpu_chunk_size)
            ]
        # TorchScript compiles each call site separately, so there is only this one.
        ranked = [self._rank_batch(chunk, is_trimmed) for chunk in chunks]
        if order is None:
            return ranked[0]
        inverse = order.argsort()
        return [torch.cat([each[n] for each in ranked]).index_select(0, inverse) for n in range(4)]

    def _replace_invalid_indexes(self, inputs: list[Tensor]) -> list[Tensor]:
        """Turn each index out of range into padding. On a GPU it would fail all later calls too."""
        customer, history, facts, basket, extra, excluded = inputs
        history, basket, extra, excluded = [
            _zero_out_of_range(items, self.item_count)
            for items in [history, basket, extra, excluded]
        ]
        customer = customer.nan_to_num(0.0, 0.0, 0.0)
        indexes = self._get_column(customer, "index")
        indexes.copy_(_zero_out_of_range(indexes, self.customer_count))
        return [customer, history, facts, basket, extra, excluded]

    def _get_column(self, customer: Tensor, name: str) -> Tensor:
        return customer.select(1, self.feature_builder.customer_feature_names.index(name))

    def _rank_batch(self, inputs: list[Tensor], is_trimmed: bool) -> list[Tensor]:
        """If `is_trimmed`, skip the padding, and the cold-start model where it does not apply."""
        customer, history, facts, basket, extra, excluded = inputs
        is_cold: Tensor | None = None
        preferred: Tensor | None = None
        if self.cold_start is not None:
            orders = self._get_column(customer, "orders")
            lines = self._get_column(customer, "lines")
            mask = is_cold_start(orders, lines, basket, self.max_cold_lines)
            if not is_trimmed or bool(mask.any()):
                is_cold, preferred = mask, self.cold_start.popular_candidates * mask.unsqueeze(1)
        request, candidates, batch = self.feature_builder(
            customer, history, facts, basket, extra, excluded, preferred, is_trimmed
        )
        scores = self.scorer(batch)
        if self.cold_start is not None:  # noqa: SIM102 - TorchScript resolves it at compile time.
            if is_cold is not None:
                if is_trimmed:
                    rows = is_cold.nonzero().squeeze(1)
                    cold_scores = self.cold_start(
                        select_request_rows(request, rows), select_batch_rows(batch, rows)
                    )
                    scores = scores.index_copy(0, rows, cold_scores)
                else:
                    scores = torch.where(
                        is_cold.unsqueeze(1), self.cold_start(request, batch), scores
                    )
        scores = self.calibrator(scores, batch.items, batch.context)

        is_offered = candidates.is_required | request.customer["only_candidates"].logical_not()
        items = candidates.items * is_offered
        scores, order = scores.masked_fill_(items.logical_not(), self.padding_score).sort(
            1, descending=True
        )
        interactions = candidates.interactions
        medians = self.feature_builder.tables.quantities.take(items)
        quantities = torch.where(
            interactions["orders"].to(torch.bool), interactions["usual_quantity"], medians
        )
        reasons = self.reason_selector(candidates, request.customer["today"], order)
        items, quantities = items.gather(1, order).int(), quantities.gather(1, order)
        missing = self.min_width + extra.size(1) - 1 - items.size(1)
        if missing == 0:
            return [items, scores, quantities, reasons]
        return [
            torch.constant_pad_nd(items, [0, missing]),
            torch.constant_pad_nd(scores, [0, missing], self.padding_score),
            torch.constant_pad_nd(quantities, [0, missing]),
            torch.constant_pad_nd(reasons, [0, 0, 0, missing]),
        ]


def _zero_out_of_range(indexes: Tensor, count: int) -> Tensor:
    return indexes * (indexes == indexes.clamp(0, count - 1))


class SimilarItems(nn.Module):
    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.vectors = vectors  # The server reads this attribute by name.
        self.result_count = SIMILAR_ITEM_COUNT

    def forward(self, item: Tensor) -> tuple[Tensor, Tensor]:
        item = item.long()
        cosines = (self.vectors.index_select(0, item[:, 0]) @ self.vectors.T).scatter_(1, item, 0.0)
        similarities, items = cosines.topk(min(self.result_count, cosines.size(1)))
        padding = [0, self.result_count - items.size(1)]
        return (
            torch.nn.functional.pad(items * (similarities > 0), padding).int(),
            torch.nn.functional.pad(similarities.clamp(0.0, 1.0), padding),
        )


def serialize_module(module: nn.Module) -> bytes:
    """Compile `module` to TorchScript, and return the content of its model.pt."""
    buffer = io.BytesIO()
    torch.jit.save(torch.jit.script(module), buffer)
    return buffer.getvalue()
