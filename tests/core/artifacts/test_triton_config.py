from pathlib import Path

import pytest

from canship.core.artifacts.signature import SIGNATURES
from canship.core.artifacts.triton_config import format_triton_config


@pytest.mark.parametrize("model", SIGNATURES)
def test_checked_in_config_equals_generated_config(model):
    path = Path(__file__).parents[3] / "model_repository" / model / "config.pbtxt"
    assert path.read_text() == format_triton_config(model)
