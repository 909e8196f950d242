"""Tensor signatures of the two exported models. The first dimension is the batch.

Item index 0 is padding, in inputs and outputs. Dates are days since 1970-01-01.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

RANKER = "ranker"
ITEM2VEC = "item2vec"
MAX_BATCH = 256

MAX_HISTORY = 256  # SKUs per customer in `history`.
MAX_BASKET = 64  # Order lines in `basket`. Any further ones go to `excluded`.
MAX_CANDIDATES = 512  # SKUs in `extra`.
RECENT_ORDERS = 16
MIN_RANKED_ITEMS = 128  # The ranker returns this many, and one more per further column of `extra`.
SIMILAR_ITEM_COUNT = 100

# The columns of `facts`, per customer and SKU. A customer's lines of one day count as one order.
INTERACTION_FEATURES = (
    "orders",
    "first_day",
    "last_day",
    "pattern",  # Bit k is set if the SKU was in the customer's k-th newest order.
    "decayed_count",  # Order count with exponential decay, as of the customer's last order.
    "usual_gap",  # Median days between orders; 0 with one order.
    "usual_quantity",
    "views",  # Views, clicks and searches.
    "carts",
    "returns",
    "rating",
    "event_day",  # Of the last view, click, search or cart event; 0 with none.
)
# The columns of `customer`. The days of the RECENT_ORDERS newest orders follow, newest first.
_REQUEST_FEATURES = ("today", "new", "only_candidates")
CUSTOMER_FEATURES = (*_REQUEST_FEATURES, "index", "orders", "lines", "skus", "first_day")

NamedArrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str  # Triton's name: INT32, INT64 or FP32.
    rank: int  # Dimensions after the batch.


@dataclass(frozen=True)
class ModelSignature:
    inputs: tuple[TensorSpec, ...]  # In the order of forward()'s arguments, and named after them.
    outputs: tuple[TensorSpec, ...]


SIGNATURES: dict[str, ModelSignature] = {
    RANKER: ModelSignature(
        inputs=(
            TensorSpec("customer", "FP32", 1),
            TensorSpec("history", "INT32", 1),
            TensorSpec("facts", "FP32", 2),
            TensorSpec("basket", "INT32", 1),
            TensorSpec("extra", "INT32", 1),
            TensorSpec("excluded", "INT32", 1),
        ),
        outputs=(  # By descending score, then padding.
            TensorSpec("items__0", "INT32", 1),
            TensorSpec("scores__1", "FP32", 1),
            TensorSpec("quantities__2", "FP32", 1),  # In base units.
            TensorSpec("reasons__3", "INT32", 2),  # A ReasonCode and its two arguments.
        ),
    ),
    ITEM2VEC: ModelSignature(
        inputs=(TensorSpec("item", "INT32", 1),),  # One column.
        outputs=(TensorSpec("items__0", "INT32", 1), TensorSpec("similarities__1", "FP32", 1)),
    ),
}


def create_zero_inputs(batch_size: int, history_length: int) -> NamedArrays:
    """Return ranker inputs that contain only padding."""
    return {
        "customer": np.zeros((batch_size, len(CUSTOMER_FEATURES) + RECENT_ORDERS), np.float32),
        "history": np.zeros((batch_size, history_length), np.int32),
        "facts": np.zeros((batch_size, history_length, len(INTERACTION_FEATURES)), np.float32),
        **{name: np.zeros((batch_size, 1), np.int32) for name in ("basket", "extra", "excluded")},
    }


def build_warm_up_inputs(model: str) -> list[NamedArrays]:
    """Return inputs valid for any version of `model`. TorchScript compiles in the first calls."""
    if model == ITEM2VEC:
        return [{"item": np.ones((1, 1), np.int32)}] * 3
    zeros = create_zero_inputs(2, MAX_HISTORY)
    return [zeros, zeros | {"basket": np.array([[1], [0]], np.int32)}] * 3
