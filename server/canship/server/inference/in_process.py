"""In-process inference."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from numpy.typing import NDArray

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.signature import SIGNATURES, NamedArrays
from canship.core.errors import FailedPreconditionError
from canship.core.settings.serving import InferenceDevice
from canship.server.inference.execution import ModuleRunner

Outputs = list[NDArray[Any]]  # In the order of the model's signature.

# TorchScript releases the GIL, so one thread scores while the event loop continues. Additional
# cores are used by additional worker processes.
_SCORING_THREAD = ThreadPoolExecutor(1, "scoring", torch.set_num_threads, (1,))


class InProcessScorer:
    def __init__(self, bundle: Bundle, device: InferenceDevice) -> None:
        try:
            self._runners = {model: ModuleRunner(bundle, model, device) for model in SIGNATURES}
        except RuntimeError as error:
            raise FailedPreconditionError(
                f"Model version {bundle.version} does not load in torch {torch.__version__}. "
                "Train again, or activate another version."
            ) from error

    async def score_batch(self, model: str, inputs: NamedArrays) -> Outputs:
        # Convert on this thread: the scoring thread would reacquire the GIL after each tensor.
        tensors = [torch.from_numpy(inputs[tensor.name]) for tensor in SIGNATURES[model].inputs]
        loop = asyncio.get_running_loop()
        outputs = await loop.run_in_executor(
            _SCORING_THREAD, self._runners[model].run_module, tensors
        )
        return [output.numpy() for output in outputs]
