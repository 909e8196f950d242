import torch

from canship.trainer.models.separable import SeparableConvolution, fold_convolutions


def test_banded_matrix_equals_separable_convolution():
    torch.manual_seed(0)
    layer, rows = SeparableConvolution(channels=5, outputs=3, length=8), torch.randn(7, 5, 8)
    direct = layer.pointwise(layer.depthwise(rows)).flatten(1)
    banded = layer(rows.flatten(1))
    torch.testing.assert_close(banded, direct)
    torch.testing.assert_close(fold_convolutions(layer)(rows.flatten(1)), direct)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(outputs.square().sum(), list(layer.parameters()))
            for outputs in (banded, direct)
        )
    )
    assert sum(weights.numel() for weights in layer.parameters()) == 5 * 3 + 5 * 3 + 3
