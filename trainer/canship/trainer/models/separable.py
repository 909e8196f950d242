"""The depthwise separable convolution of DSC-NCF."""

from copy import deepcopy

import torch
from torch import Tensor, nn


class SeparableConvolution(nn.Module):
    """Maps [..., channels × length] to [..., outputs × length].

    Both convolutions are linear, so they compose into one banded matrix. On many short rows that is
    several times faster than `Conv1d`, with the same outputs and gradients.
    """

    def __init__(self, channels: int, outputs: int, length: int, kernel: int = 3) -> None:
        super().__init__()
        self.depthwise = nn.Conv1d(
            channels, channels, kernel, padding="same", groups=channels, bias=False
        )
        self.pointwise = nn.Conv1d(channels, outputs, 1)
        self.length = length

    def forward(self, rows: Tensor) -> Tensor:
        weight, bias = self.build_banded_weights()
        return nn.functional.linear(rows, weight, bias)

    def build_banded_weights(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the equivalent dense layer."""
        impulses = torch.eye(self.length, device=self.depthwise.weight.device)
        responses = self.depthwise(impulses.unsqueeze(1).expand(-1, self.depthwise.in_channels, -1))
        weight = torch.einsum("oc,icl->olci", self.pointwise.weight[:, :, 0], responses)
        assert self.pointwise.bias is not None
        return weight.flatten(2).flatten(0, 1), self.pointwise.bias.repeat_interleave(self.length)


@torch.no_grad()
def fold_convolutions(module: nn.Module) -> nn.Module:
    """Copy `module` with a dense layer for each convolution, so serving does not rebuild them."""
    if isinstance(module, SeparableConvolution):
        weight, bias = module.build_banded_weights()
        dense = nn.Linear(weight.size(1), weight.size(0))
        dense.load_state_dict({"weight": weight, "bias": bias})
        return dense
    folded = deepcopy(module)
    for name, child in module.named_children():
        setattr(folded, name, fold_convolutions(child))
    return folded
