"""Turns a request's scores into logits of the probability that a line is in the next order."""

import torch
from torch import Tensor, nn

from canship.trainer.distributed import use_single_thread
from canship.trainer.models.scorer import FeatureScaler, SupplyAwareScorer
from canship.trainer.training.examples import TrainingExamples

_FITTED_RANKS = 20  # The many improbable lines below these would dominate the fit.
_PENALTY = 3.0  # On the squared parameters, against the summed loss.
_BATCH_SIZE = 256


class ScoreCalibrator(nn.Module):
    """Platt scaling of the log-softmax, with an intercept per request. It preserves the ranking.

    The intercept follows the request's context, since a long order contains more of the lines.
    """

    def __init__(self, context: Tensor) -> None:
        super().__init__()
        self.context = FeatureScaler(context)
        self.intercept = nn.Linear(context.size(1) + 1, 1)
        for parameter in self.intercept.parameters():
            nn.init.zeros_(parameter)
        self.slope = 1.0

    def forward(self, scores: Tensor, items: Tensor, context: Tensor) -> Tensor:
        log_shares = compute_log_shares(scores, items)
        return self.compute_intercepts(log_shares, context).add(log_shares, alpha=self.slope)

    def compute_intercepts(self, log_shares: Tensor, context: Tensor) -> Tensor:
        inputs = torch.cat([self.context(context), log_shares.amax(1, keepdim=True)], 1)
        intercepts: Tensor = self.intercept(inputs)
        return intercepts


def compute_log_shares(scores: Tensor, items: Tensor) -> Tensor:
    return scores.masked_fill(items.logical_not(), -1e4).log_softmax(1)


@use_single_thread()
def fit_calibrator(model: SupplyAwareScorer, examples: TrainingExamples) -> ScoreCalibrator:
    """Fit to `examples`, on which `model` was not trained.

    The gateway adds the supply signals' offsets to the logits, so they need the same slope.
    """
    shares, offsets = [], []
    with torch.no_grad():
        for rows in torch.arange(len(examples)).split(_BATCH_SIZE):
            batch, signals = examples.get_batch(rows, torch.device("cpu"))
            shares.append(compute_log_shares(model.scorer(batch), batch.items))
            offsets.append(signals @ model.supply_weights)
    log_shares = torch.cat(shares)
    top_scores, columns = (log_shares + torch.cat(offsets)).topk(_FITTED_RANKS)
    labels, is_item = (
        examples.in_next_order.gather(1, columns),
        examples.items.gather(1, columns) > 0,
    )

    calibrator, log_slope = ScoreCalibrator(examples.context), torch.zeros(1, requires_grad=True)
    parameters = [log_slope, *calibrator.parameters()]
    optimizer = torch.optim.LBFGS(parameters, max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        logits = (
            calibrator.compute_intercepts(log_shares, examples.context)
            + log_slope.exp() * top_scores
        )
        loss = nn.functional.binary_cross_entropy_with_logits(
            logits[is_item], labels[is_item].float(), reduction="sum"
        )
        loss = (
            loss + _PENALTY * torch.cat([each.flatten() for each in parameters]).square().sum()
        ) / labels.numel()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    calibrator.slope = float(log_slope.detach().exp())
    return calibrator.requires_grad_(False)
