"""The closed form of the inner loop."""

import pytest
import torch

from canship.trainer.cold_start.adaptation import AdaptationLayer
from canship.trainer.cold_start.graph import EMBEDDING_DIM


@pytest.fixture
def layer():
    torch.manual_seed(0)
    layer = AdaptationLayer(5).double()
    for parameter in layer.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return layer


@pytest.fixture
def batch(layer):
    return [
        torch.randn(4, *shape).double() for shape in ([5], [EMBEDDING_DIM], [9, EMBEDDING_DIM], [9])
    ]


def adapt_with_autograd(layer, inputs, support, items, priors):
    """Gradient descent on one customer's own copy of the weights."""
    weight = layer.linear.weight
    for _ in range(layer.step_count):
        customer = weight @ inputs
        loss = (priors + items @ customer).logsumexp(0) - customer @ support
        (gradient,) = torch.autograd.grad(loss, weight, create_graph=True)
        weight = weight - layer.log_rates.exp().unsqueeze(1) * gradient
    return priors + items @ (weight @ inputs)


@pytest.mark.parametrize("step_count", [1, 3])
def test_adaptation_matches_autograd_in_scores_and_outer_gradient(layer, batch, step_count):
    layer.step_count = step_count
    actual = layer(*batch)
    expected = torch.stack([adapt_with_autograd(layer, *row) for row in zip(*batch, strict=True)])
    torch.testing.assert_close(actual, expected)
    outer_gradients = [
        torch.autograd.grad(scores.log_softmax(1)[:, 0].sum(), list(layer.parameters()))
        for scores in (actual, expected)
    ]
    torch.testing.assert_close(*outer_gradients)


def test_adaptation_raises_support_scores_and_skips_empty_support(layer, batch):
    inputs, _, items, priors = batch
    support = items[:, 0] * torch.tensor([[1], [1], [1], [0]])
    layer.log_rates.data.fill_(-6)
    adapted = layer(inputs, support, items, priors).softmax(1)
    layer.step_count = 0
    before = layer(inputs, support, items, priors).softmax(1)
    assert (adapted[:3, 0] > before[:3, 0]).all() and torch.equal(adapted[3], before[3])
