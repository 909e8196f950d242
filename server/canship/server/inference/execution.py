"""Execution of an exported module, shared by the gateway and the Triton backend."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.signature import SIGNATURES, build_warm_up_inputs
from canship.core.errors import FailedPreconditionError
from canship.core.settings.serving import InferenceDevice
from canship.server.inference.cuda_graphs import GraphedRanker

_log = logging.getLogger(__name__)

_TIMED_BATCH_SIZES = (1, 4, 16, 64)
_TIMED_CALLS = 4  # The fastest counts, since TorchScript compiles in the first ones.

ModuleCall = Callable[[list[Tensor]], list[Tensor]]


class ModuleRunner:
    """Runs one model of a bundle. Inputs and outputs are on the CPU. Not thread-safe."""

    def __init__(
        self, bundle: Bundle, model: str, device: InferenceDevice, gpu: str = "cuda:0"
    ) -> None:
        """If `device` is `auto`, time the CPU and the `gpu`, and use each where it is faster."""
        self._cpu_module = bundle.load_module(model)
        self._gpu = gpu
        self._graphs: GraphedRanker | None = None
        self.min_gpu_batch = math.inf
        if device == "cuda" and not torch.cuda.is_available():
            raise FailedPreconditionError("inference_device is 'cuda', but torch finds no GPU.")
        if device == "cpu" or not torch.cuda.is_available():
            return
        name = f"{model} version {bundle.version}"
        try:
            self._gpu_module = bundle.load_module(model, gpu)
            self._capture_graphs(name)
            self.min_gpu_batch = 1 if device == "cuda" else self._find_min_gpu_batch(model)
        except RuntimeError as error:  # Such as a GPU that is full, or too old for this torch.
            if device == "cuda":
                raise FailedPreconditionError(f"{name} does not run on {gpu}: {error}") from error
            _log.warning("%s does not run on %s, so the CPU scores it: %s", name, gpu, error)
        _log.info("%s uses %s from batch size %s", name, gpu, self.min_gpu_batch)

    @property
    def has_graphs(self) -> bool:
        return self._graphs is not None

    def run_module(self, inputs: list[Tensor]) -> list[Tensor]:
        is_gpu = len(inputs[0]) >= self.min_gpu_batch
        return self._run_on_gpu(inputs) if is_gpu else self._run_on_cpu(inputs)

    def _run_on_cpu(self, inputs: list[Tensor]) -> list[Tensor]:
        with torch.inference_mode():
            return list(self._cpu_module(*inputs))

    def _run_on_gpu(self, inputs: list[Tensor]) -> list[Tensor]:
        with _use_gpu_inference():
            if self._graphs and (outputs := self._graphs.replay_call(inputs)):
                return outputs
            outputs = self._gpu_module(*(tensor.to(self._gpu) for tensor in inputs))
            return [output.cpu() for output in outputs]

    def _capture_graphs(self, name: str) -> None:
        # Rankers from before release 0.5.0 have shapes that depend on the data.
        if hasattr(self._gpu_module, "rank_with_fixed_shapes"):
            try:
                with _use_gpu_inference():
                    self._graphs = GraphedRanker(self._gpu_module, self._gpu)
            except RuntimeError as error:
                _log.warning("%s runs without CUDA graphs: %s", name, error)

    def _find_min_gpu_batch(self, model: str) -> float:
        arrays = build_warm_up_inputs(model)[0]
        row = [torch.from_numpy(arrays[tensor.name][:1]) for tensor in SIGNATURES[model].inputs]
        for size in _TIMED_BATCH_SIZES:
            inputs = [tensor.repeat_interleave(size, 0) for tensor in row]
            if _time_call(self._run_on_gpu, inputs) < _time_call(self._run_on_cpu, inputs):
                return size
        return math.inf


@contextmanager
def _use_gpu_inference() -> Iterator[None]:
    # On a GPU, TorchScript's optimizer compiles for seconds on each new input shape.
    with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        yield


def _time_call(call: ModuleCall, inputs: list[Tensor]) -> float:
    durations = []
    for _ in range(_TIMED_CALLS):
        start = time.perf_counter()
        call(inputs)
        durations.append(time.perf_counter() - start)
    return min(durations)
