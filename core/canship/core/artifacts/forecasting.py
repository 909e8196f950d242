"""The order-timing and demand models of a bundle. Bundles before release 0.5.0 have neither."""

import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.signature import RANKER

if TYPE_CHECKING:
    import torch

FEATURE_VERSION = 1  # Networks that were trained on another version of the features are not used.
RECORD_FILE = f"{RANKER}/forecasting.json"
TIMING_FILE = f"{RANKER}/order_timing.pt"
DEMAND_FILE = f"{RANKER}/demand.pt"


class DemandBlend(BaseModel):
    """The defaults apply if no backtest was possible."""

    weights: dict[str, float] = {"91-day average": 0.5, "smoothing, 14-day half-life": 0.5}
    margin_factor: float = 1.0  # Scales the margin from the median to the 90th percentile.
    backtest_errors: dict[str, float] = {}  # The WAPE of each method.


class ForecastingRecord(BaseModel):
    feature_version: int = FEATURE_VERSION
    blend: DemandBlend = DemandBlend()


@dataclass(frozen=True)
class ArrayModule:
    """Calls a module on the CPU, with NumPy arrays."""

    module: "torch.nn.Module"

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[np.float32]:
        import torch

        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            outputs: NDArray[np.float32] = self.module(*map(torch.from_numpy, inputs)).numpy()
        return outputs


@dataclass(frozen=True)
class ForecastingModels:
    """A network is None if the history was too short to train it."""

    timing: ArrayModule | None = None
    demand: ArrayModule | None = None
    blend: DemandBlend = field(default_factory=DemandBlend)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self | None:
        """Return None if `bundle` has no models for this release's features."""
        import torch

        def load_network(name: str) -> ArrayModule | None:
            if name not in bundle.manifest.checksums:
                return None
            return ArrayModule(torch.jit.load(io.BytesIO(bundle.read_file(name))))

        if RECORD_FILE not in bundle.manifest.checksums:
            return None
        record = ForecastingRecord.model_validate_json(bundle.read_file(RECORD_FILE))
        if record.feature_version != FEATURE_VERSION:
            return None
        return cls(load_network(TIMING_FILE), load_network(DEMAND_FILE), record.blend)
