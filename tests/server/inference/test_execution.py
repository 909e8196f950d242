import io
from types import SimpleNamespace

import pytest
import torch

from canship.core.artifacts.signature import RANKER, create_zero_inputs
from canship.core.errors import FailedPreconditionError
from canship.server.inference.execution import ModuleRunner

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class StubRanker(torch.nn.Module):
    """Returns `extra` + 1. If `reads_value`, it synchronizes with the host, so no capture works."""

    def __init__(self, reads_value):
        super().__init__()
        self.reads_value = reads_value

    def forward(self, customer, history, facts, basket, extra, excluded):
        return (self.rank_with_fixed_shapes(extra),)

    def rank_with_fixed_shapes(self, extra):
        return extra + (int(extra.max() >= 0) if self.reads_value else 1)


def create_runner(device, reads_value=False):
    torch.jit.save(torch.jit.script(StubRanker(reads_value)), content := io.BytesIO())

    def load_module(_, device="cpu"):
        return torch.jit.load(io.BytesIO(content.getvalue()), device)

    return ModuleRunner(SimpleNamespace(version=1, load_module=load_module), RANKER, device)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_is_rejected_without_gpu():
    with pytest.raises(FailedPreconditionError, match="inference_device is 'cuda'"):
        create_runner("cuda")


@needs_gpu
@pytest.mark.parametrize("reads_value", [True, False])
def test_gpu_scores_any_shape_with_or_without_graphs(reads_value):
    runner = create_runner("cuda", reads_value)
    assert runner.has_graphs != reads_value
    for batch_size, width in [(1, 1), (9, 64), (3, 16), (256, 512), (2, 1024)]:
        inputs = list(map(torch.from_numpy, create_zero_inputs(batch_size, 16).values()))
        inputs[4] = torch.randint(100, (batch_size, width), dtype=torch.int32)
        assert runner.run_module(inputs)[0].equal(inputs[4] + 1)
