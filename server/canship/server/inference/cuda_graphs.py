"""Replays the ranker's kernels from CUDA graphs. Launching them one by one takes far longer."""

from typing import NamedTuple

import torch
from torch import Tensor

from canship.core.artifacts.signature import (
    MAX_BASKET,
    MAX_BATCH,
    MAX_CANDIDATES,
    MAX_HISTORY,
    create_zero_inputs,
)

# Each graph's batch size and widths of `extra` and `excluded`. A call takes the first that fits.
GRAPH_SHAPES = [
    (batch_size, *widths)
    for batch_size in (8, 64, MAX_BATCH)
    for widths in ((16, 512), (MAX_CANDIDATES, 4096))
]


class _CapturedCall(NamedTuple):
    inputs: list[Tensor]
    graph: torch.cuda.CUDAGraph
    outputs: list[Tensor]


class GraphedRanker:
    """Not thread-safe: the graphs share their memory."""

    def __init__(self, module: torch.jit.ScriptModule, device: str) -> None:
        """Raises RuntimeError if a kernel of `module` cannot be captured."""
        # One call into TorchScript releases the GIL once, where Python would for every tensor.
        self._copy_inputs = torch.jit.script(copy_padded_inputs)
        self._copy_outputs = torch.jit.script(copy_unpadded_outputs)
        self._calls = []
        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)
        with torch.cuda.device(device), torch.cuda.stream(stream):
            for shape in GRAPH_SHAPES:
                inputs, graph = create_padded_inputs(*shape, device), torch.cuda.CUDAGraph()
                module(*inputs)  # Initializes cuBLAS, which a capture cannot.
                stream.synchronize()
                # The outgoing model version continues to serve on another thread.
                graph.capture_begin(pool, capture_error_mode="thread_local")
                try:
                    outputs = list(module(*inputs))
                finally:
                    graph.capture_end()
                self._calls.append(_CapturedCall(inputs, graph, outputs))

    def replay_call(self, inputs: list[Tensor]) -> list[Tensor] | None:
        """Return the module's outputs on the CPU, or None if `inputs` exceed every shape."""
        for padded, graph, outputs in self._calls:
            if all(map(_is_within_shape, inputs, padded)):
                self._copy_inputs(inputs, padded)
                graph.replay()
                unpadded: list[Tensor] = self._copy_outputs(inputs, padded, outputs)
                return unpadded
        return None


def create_padded_inputs(
    batch_size: int, extra_width: int, excluded_width: int, device: str
) -> list[Tensor]:
    inputs = list(create_zero_inputs(batch_size, MAX_HISTORY).values())
    widths = MAX_BASKET, extra_width, excluded_width
    return [torch.from_numpy(array).to(device) for array in inputs[:3]] + [
        torch.zeros(batch_size, width, dtype=torch.int32, device=device) for width in widths
    ]


def copy_padded_inputs(inputs: list[Tensor], padded: list[Tensor]) -> None:
    for source, target in zip(inputs, padded):  # noqa: B905
        target.zero_()[: source.size(0), : source.size(1)].copy_(source, non_blocking=True)


def copy_unpadded_outputs(
    inputs: list[Tensor], padded: list[Tensor], outputs: list[Tensor]
) -> list[Tensor]:
    """Drop the rows of the padding, and one output column per padding column of `extra`."""
    width = outputs[0].size(1) - padded[4].size(1) + inputs[4].size(1)
    return [output[: inputs[0].size(0), :width].contiguous().cpu() for output in outputs]


def _is_within_shape(tensor: Tensor, padded: Tensor) -> bool:
    return all(size <= limit for size, limit in zip(tensor.shape, padded.shape, strict=True))
