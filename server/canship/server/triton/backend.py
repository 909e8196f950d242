"""Triton's `pytorch` backend, in Python. Triton imports it in one process per model version."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, cast

import torch
import triton_python_backend_utils as triton
from torch.utils import dlpack

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.signature import build_warm_up_inputs
from canship.core.settings.serving import InferenceDevice
from canship.server.inference.execution import ModuleRunner

Tensors = list[torch.Tensor]


class TritonPythonModel:
    """Tensors are exchanged by DLPack: under NumPy 2, Triton's own arrays are empty."""

    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        self._input_names = [tensor["name"] for tensor in config["input"]]
        self._output_names = [tensor["name"] for tensor in config["output"]]
        device = cast(InferenceDevice, os.environ["CANSHIP_INFERENCE_DEVICE"])  # From `launch`.
        gpu = f"cuda:{arguments['model_instance_device_id']}"  # Triton starts one instance per GPU.
        repository = Path(arguments["model_repository"]).parent
        bundle = Bundle.open(repository, int(arguments["model_version"]))
        self._runner = ModuleRunner(bundle, arguments["model_name"], device, gpu)
        for inputs in build_warm_up_inputs(arguments["model_name"]):
            self._run_inference([torch.from_numpy(inputs[name]) for name in self._input_names])

    def execute(self, requests: list[Any]) -> list[Any]:
        inputs = [self._read_inputs(request) for request in requests]
        by_shape = defaultdict(list)
        for index, tensors in enumerate(inputs):
            by_shape[tuple(tensor.shape[1:] for tensor in tensors)].append(index)
        responses: dict[int, Any] = {}
        for indexes in by_shape.values():
            batch_responses = self._execute_batch([inputs[index] for index in indexes])
            responses.update(zip(indexes, batch_responses, strict=True))
        return [responses[index] for index in range(len(requests))]

    def _read_inputs(self, request: Any) -> Tensors:
        tensors = (triton.get_input_tensor_by_name(request, name) for name in self._input_names)
        return [dlpack.from_dlpack(tensor.to_dlpack()) for tensor in tensors]

    def _execute_batch(self, requests: list[Tensors]) -> list[Any]:
        """Score `requests` of equal shapes in one call. If that fails, retry each individually."""
        try:
            outputs = self._run_inference([torch.cat(rows) for rows in zip(*requests, strict=True)])
        except (RuntimeError, torch.jit.Error) as error:
            if len(requests) > 1:
                return [self._execute_batch([request])[0] for request in requests]
            cause = str(error).strip().splitlines()[-1]
            return [triton.InferenceResponse(error=triton.TritonError(cause))]
        row_counts = [len(request[0]) for request in requests]
        split_outputs = (output.split(row_counts) for output in outputs)
        return [self._build_response(tensors) for tensors in zip(*split_outputs, strict=True)]

    def _run_inference(self, inputs: Tensors) -> Tensors:
        return [each.contiguous() for each in self._runner.run_module(inputs)]

    def _build_response(self, outputs: tuple[torch.Tensor, ...]) -> Any:
        return triton.InferenceResponse(
            [
                triton.Tensor.from_dlpack(name, dlpack.to_dlpack(output))  # type: ignore[attr-defined]
                for name, output in zip(self._output_names, outputs, strict=True)
            ]
        )
