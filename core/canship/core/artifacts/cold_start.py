"""Which requests a version answers with its cold-start model."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from canship.core.artifacts.signature import CUSTOMER_FEATURES, NamedArrays

_ORDERS, _LINES = map(CUSTOMER_FEATURES.index, ("orders", "lines"))


def is_cold_start(orders, lines, basket, max_lines: int):  # type: ignore[no-untyped-def]
    """Return the routing mask [B], from the counts `orders` and `lines` [B] and `basket` [B, n].

    The gateway passes NumPy arrays. The exported ranker compiles this same function, and
    TorchScript types an unannotated parameter as a tensor.
    """
    return (orders <= 1) & (lines <= max_lines) & (basket[:, 0] == 0)


class ColdStartMetadata(BaseModel):
    """The manifest's metadata for a version's cold-start model."""

    method: str
    max_lines: int  # Of the one order that a customer may have placed, with none in progress.
    scores: dict[str, float]  # Validation NDCG@10, by method. `main` is the main model.

    def select_cold_start_rows(self, inputs: NamedArrays) -> NDArray[np.bool_]:
        """Return, for each row of the ranker's `inputs`, whether the cold-start model scores it."""
        orders, lines = inputs["customer"][:, _ORDERS], inputs["customer"][:, _LINES]
        return np.asarray(is_cold_start(orders, lines, inputs["basket"], self.max_lines))
