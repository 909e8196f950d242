"""The two networks, which are exported as TorchScript, and their training loop."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_HIDDEN_SIZE = 64
_KNOT_DAYS = (0, 3, 7, 14, 28, 56, 90)  # The hazard is linear between these, and constant after.
_CALENDAR_SIZE = 7 + 31
# Features are logarithms or shares. One that is nearly constant in training, such as last year's
# orders when the history is just a year long, must not be scaled up into an outlier.
_MIN_DEVIATION = 0.5
_LEARNING_RATE = 1e-2
_WEIGHT_DECAY = 0.3


class StandardizedMlp(nn.Module):
    """Its output starts at 0, and it clips each input to the range that training covered."""

    def __init__(self, examples: NDArray[np.float32], output_size: int) -> None:
        super().__init__()
        self.low, self.high = torch.tensor(examples.min(0)), torch.tensor(examples.max(0))
        self.mean = torch.tensor(examples.mean(0))
        self.deviation = torch.tensor(examples.std(0)).clamp(min=_MIN_DEVIATION)
        output = nn.Linear(_HIDDEN_SIZE, output_size)
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        self.layers = nn.Sequential(
            *(nn.Linear(examples.shape[1], _HIDDEN_SIZE), nn.SiLU()),
            *(nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE), nn.SiLU()),
            output,
        )

    def forward(self, features: Tensor) -> Tensor:
        clipped = features.clamp(self.low, self.high)
        outputs: Tensor = self.layers((clipped - self.mean) / self.deviation)
        return outputs


class TimingNetwork(nn.Module):
    """A discrete-time survival model, which corrects the baseline's constant order rate."""

    def __init__(self, examples: NDArray[np.float32]) -> None:
        super().__init__()
        self.mlp = StandardizedMlp(examples, len(_KNOT_DAYS) + 2)
        days = np.arange(_KNOT_DAYS[-1] + 1)
        basis = [np.interp(days, _KNOT_DAYS, row) for row in np.eye(len(_KNOT_DAYS))]
        self.basis = torch.tensor(np.array(basis), dtype=torch.float32)
        self.calendar_effects = nn.Parameter(torch.zeros(_CALENDAR_SIZE))
        self.calendar_gain = 8.0  # A closed day needs a large effect within few steps.

    def forward(self, features: Tensor, cycle: Tensor, calendar: Tensor) -> Tensor:
        """Return the logit of each day's hazard, as [customers, days].

        `cycle` [customers, 3] has the log order rate, the recency and the usual interval.
        `calendar` [customers or 1, days, 2] is from `encode_calendar`.
        """
        outputs, offsets = self.mlp(features), torch.arange(calendar.size(1))
        trend = outputs[:, 2:] @ self.basis[:, offsets.clamp(max=self.basis.size(1) - 1)]
        log_rate, recency, interval = cycle[:, :1], cycle[:, 1:2], cycle[:, 2:]
        # A von Mises peak at each multiple of the usual interval since the last order.
        periods = ((recency + offsets) / interval.clamp(min=1.0)).clamp(min=0.5)
        sharpness = torch.exp(outputs[:, 1:2].clamp(max=4.0) + 1)
        peak = torch.exp(sharpness * (torch.cos(2 * math.pi * periods) - 1)) * (interval > 2)
        effects = self.calendar_effects.index_select(0, calendar.flatten()).view(calendar.shape)
        seasonality = self.calendar_gain * (effects[..., 0] + effects[..., 1])
        logits: Tensor = log_rate + trend + 2 * outputs[:, :1] * peak + seasonality
        return logits


class DemandNetwork(nn.Module):
    def __init__(self, examples: NDArray[np.float32]) -> None:
        super().__init__()
        self.mlp = StandardizedMlp(examples, 2)

    def forward(self, features: Tensor) -> Tensor:
        """Return [items, 2]: the median and its margin to the 90th percentile, over the scale."""
        return nn.functional.softplus(self.mlp(features) + 0.8, beta=4.0)


def fit_network(
    network: nn.Module, compute_loss: Callable[[Tensor], Tensor], batches: NDArray[np.int64]
) -> None:
    """Take one optimizer step for each row of `batches`, which holds example indexes."""
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, len(batches), pct_start=0.1
    )
    for batch in torch.from_numpy(batches):
        optimizer.zero_grad()
        compute_loss(batch).backward()
        optimizer.step()
        schedule.step()
    network.eval()
