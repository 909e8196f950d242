"""The inner loop of meta-learning, in closed form because Triton does not run autograd."""

import math

import torch
from torch import Tensor, nn

from canship.trainer.cold_start.graph import EMBEDDING_DIM

INNER_STEPS = 2
_INITIAL_RATE = 0.02


class AdaptationLayer(nn.Module):
    """A linear layer W from a customer's input x to their embedding u, adapted per request.

    It takes gradient steps on the customer's support set before scoring. The outer loop learns W,
    and a learning rate for each row. The inner loss is a softmax with the support items as targets:

        log Σ exp(prior + u·item) − u·support

    Its gradient with respect to u is g, the softmax's mean item minus `support`, and with respect
    to W it is g xᵀ. A step therefore moves u by −rate g |x|². W is never modified or copied, and
    the rows of a batch are independent.
    """

    def __init__(self, input_dim: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_dim, EMBEDDING_DIM, bias=False)
        nn.init.zeros_(self.linear.weight)
        self.log_rates = nn.Parameter(torch.full([EMBEDDING_DIM], math.log(_INITIAL_RATE)))
        self.step_count = INNER_STEPS

    def forward(self, inputs: Tensor, support: Tensor, items: Tensor, priors: Tensor) -> Tensor:
        """Return scores [B, C]. With an all-zero `support`, no step is taken.

        `inputs` is x [B, input_dim], `support` the mean support item [B, EMBEDDING_DIM], `items`
        the candidates [B, C, EMBEDDING_DIM], and `priors` their scores before adaptation [B, C].
        """
        customer = self.linear(inputs).unsqueeze(1)
        has_support = support.any(1, keepdim=True)
        rates = (self.log_rates.exp() * inputs.square().sum(1, keepdim=True) * has_support)[:, None]
        priors, support, items_t = priors.unsqueeze(1), support.unsqueeze(1), items.transpose(1, 2)
        for _ in range(self.step_count):
            gradient = torch.baddbmm(priors, customer, items_t).softmax(2) @ items - support
            customer = customer - rates * gradient
        return torch.baddbmm(priors, customer, items_t).squeeze(1)
