"""Triton's config.pbtxt for an exported model."""

import re
from collections.abc import Sequence

from canship.core.artifacts.signature import MAX_BATCH, SIGNATURES, TensorSpec, build_warm_up_inputs

# On a GPU, TorchScript's optimizer compiles for seconds on each new input shape.
_DISABLE_OPTIMIZER = (
    'parameters { key: "DISABLE_OPTIMIZED_EXECUTION" value { string_value: "true" } }'
)


def format_triton_config(model: str, versions: Sequence[int] = ()) -> str:
    """Triton serves the newest version if `versions` is empty, and uses a GPU if one exists."""
    signature = SIGNATURES[model]
    lines = [
        f'name: "{model}"',
        'platform: "pytorch_libtorch"',
        f"max_batch_size: {MAX_BATCH}",
        *(_format_tensor("input", tensor) for tensor in signature.inputs),
        *(_format_tensor("output", tensor) for tensor in signature.outputs),
        "dynamic_batching {}",
        _DISABLE_OPTIMIZER,
        *_format_warmup(model),
    ]
    if versions:
        lines.append(f"version_policy {{ specific {{ versions: {sorted(versions)} }} }}")
    return "\n".join(lines) + "\n"


def parse_versions(config: str) -> list[int]:
    """Return the versions in the `version_policy` of a generated `config`."""
    return [int(version) for version in re.findall(r"\d+", config.partition("versions:")[2])]


def _format_warmup(model: str) -> list[str]:
    """Declare one all-zero batch. Index 0 is padding, so it is valid for every version."""
    inputs = build_warm_up_inputs(model)[0]
    tensors = SIGNATURES[model].inputs
    return [
        "model_warmup {",
        '  name: "zeros"',
        f"  batch_size: {len(inputs[tensors[0].name])}",
        *(
            f'  inputs {{ key: "{tensor.name}" value {{ data_type: TYPE_{tensor.dtype} '
            f"dims: {list(inputs[tensor.name].shape[1:])} zero_data: true }} }}"
            for tensor in tensors
        ),
        "}",
    ]


def _format_tensor(direction: str, tensor: TensorSpec) -> str:
    dims = [-1] * tensor.rank
    return f'{direction} {{ name: "{tensor.name}" data_type: TYPE_{tensor.dtype} dims: {dims} }}'
