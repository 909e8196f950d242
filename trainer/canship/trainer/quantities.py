"""Trains the quantity model, on the lines that repeated a purchase from before a past cutoff."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from canship.core.dates import to_epoch_day
from canship.core.features.counts import aggregate_daily_lines
from canship.core.features.quantities import (
    COMMON_COUNT,
    MAX_LOG_RATIO,
    OPTION_COUNT,
    RANGE_QUANTILES,
    RECENT_QUANTITIES,
    ItemQuantities,
    QuantityModel,
)
from canship.trainer.data.splitting import build_temporal_split
from canship.trainer.data.training_data import TrainingData
from canship.trainer.distributed import use_seed, use_single_thread

_MAX_LINES = 1_000_000  # Above this, customers are sampled.
_ITEM_LINES = 200  # An item's newest lines, which define its common quantities.
_HIDDEN_DIM = 32
_STEP_COUNT, _BATCH_SIZE = 800, 512
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.1
_PAIR = ("customer_id", "item")


@use_single_thread()
def fit_quantity_model(data: TrainingData) -> QuantityModel:
    lines = aggregate_daily_lines(data.interactions.purchases)
    lines = lines.join(data.id_maps.frame, on="sku").cast({"day": pl.Int32})
    lines = lines.select(*_PAIR, "day", "quantity").sort("day", *_PAIR)
    parts = zip(*_generate_examples(data, lines), strict=True)
    options, inputs, targets = (torch.from_numpy(np.concatenate(part)) for part in parts)
    with use_seed(0):
        output = nn.Linear(_HIDDEN_DIM, OPTION_COUNT + len(RANGE_QUANTILES))
        network = nn.Sequential(nn.Linear(inputs.size(1), _HIDDEN_DIM), nn.ReLU(), output)
        # Without examples, the last quantity has over half of the weight.
        output.weight.data.zero_()
        output.bias.data = torch.tensor([2.5, *[0.0] * (OPTION_COUNT - 1), -0.7, 0.7])
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        step_count = min(_STEP_COUNT, len(targets) // 25)  # More would overfit a short history.
        for step in range(step_count):
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / step_count)
            rows = torch.randint(len(targets), [_BATCH_SIZE])
            optimizer.zero_grad()
            _compute_loss(network(inputs[rows]), options[rows], targets[rows]).backward()
            optimizer.step()
    parameters = [parameter.detach().numpy() for parameter in network.parameters()]
    return QuantityModel(_summarize_items(lines, len(data.id_maps.skus)), parameters)


def _generate_examples(data: TrainingData, lines: pl.DataFrame) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield the options, inputs and next quantities at each of several cutoffs."""
    split = build_temporal_split(data.interactions)
    is_sampled = pl.col("customer_id").rank("dense") % (1 + len(lines) // _MAX_LINES) == 0
    sampled = lines.filter(is_sampled)
    for window in [split.validation, *split.training[::-2]]:  # Training windows overlap by half.
        cutoff, end = to_epoch_day(window.cutoff), to_epoch_day(window.end)
        is_earlier, is_label = pl.col("day") < cutoff, pl.col("day").is_between(cutoff, end - 1)
        labels = sampled.filter(is_label).group_by(_PAIR).agg(target=pl.first("quantity"))
        pairs = (
            sampled.filter(is_earlier)
            .join(labels, on="customer_id", how="semi", maintain_order="left")
            .group_by(_PAIR, maintain_order=True)
            .agg(RECENT_QUANTITIES, orders=pl.len(), last_day=pl.max("day"))
            .join(labels, on=_PAIR, how="left", maintain_order="left")
        )
        items = _summarize_items(lines.filter(is_earlier), len(data.id_maps.skus))
        targets = pairs.select(pl.col("target").fill_null(0).cast(pl.Float32)).to_numpy()
        yield tuple(array[targets[:, 0] > 0] for array in (*items.build_inputs(pairs), targets))


def _summarize_items(lines: pl.DataFrame, item_count: int) -> ItemQuantities:
    """`lines` (item, quantity) are oldest first. An item with none has the quantity 1."""
    quantity, item = pl.col("quantity"), pl.col("item")
    newest = lines.group_by(item).agg(quantity.tail(_ITEM_LINES)).explode("quantity")
    quantiles = newest.group_by(item).agg(
        quantity.quantile(level, "higher" if level > 0.5 else "lower").alias(str(level))
        for level in (0.5, *RANGE_QUANTILES)
    )
    counts = (
        newest.group_by(item, quantity)
        .len()
        .sort(item, "len", quantity, descending=[False, True, False])
        .with_columns(share=pl.col("len") / pl.sum("len").over(item))
        .with_columns(rank=pl.int_range(pl.len()).over(item))
        .filter(pl.col("rank") < COMMON_COUNT)
    )
    estimates = np.ones((item_count, 3), np.float32)
    estimates[quantiles["item"]] = quantiles.drop("item").to_numpy()
    common, shares = np.zeros((2, item_count, COMMON_COUNT), np.float32)
    cells = counts["item"].to_numpy(), counts["rank"].to_numpy()
    common[cells], shares[cells] = counts["quantity"], counts["share"]
    return ItemQuantities(estimates, common, shares)


def _compute_loss(outputs: Tensor, options: Tensor, targets: Tensor) -> Tensor:
    """Return the negative log-likelihood of `targets` [B, 1], plus the range's quantile loss."""
    logits, log_bounds = outputs.split([OPTION_COUNT, len(RANGE_QUANTILES)], 1)
    log_weights = logits.masked_fill(options == 0, -1e4).log_softmax(1)
    distances = (options / targets).clamp(min=1e-6).log().abs()
    # A near miss counts too, since a target is often none of the options.
    likelihoods = (distances == 0) + 0.3 * torch.exp(-3 * distances) + 1e-6
    errors = (targets / options[:, :1]).log().clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO) - log_bounds
    quantile_loss = errors * (torch.tensor(RANGE_QUANTILES) - (errors < 0).float())
    return torch.mean(quantile_loss.sum(1) - (log_weights + likelihoods.log()).logsumexp(1))
