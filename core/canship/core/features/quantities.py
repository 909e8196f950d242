"""The learned quantity of a line, with its range.

A small network weights the customer's last quantities and the SKU's most common ones. The estimate
is their weighted median, so it is always a quantity that someone ordered. It does not depend on
the request, so it is computed once per history and never for a candidate that is not shown.
"""

import io
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.artifacts.bundle import Bundle
from canship.core.artifacts.signature import RANKER

QUANTITY_MODEL_FILE = f"{RANKER}/quantities.npz"
RECENT_COUNT, COMMON_COUNT = 6, 3
OPTION_COUNT = RECENT_COUNT + COMMON_COUNT
RANGE_QUANTILES = (0.1, 0.9)
MAX_LOG_RATIO = 4.0
# Aggregates one customer's daily lines of one item, oldest first.
RECENT_QUANTITIES = pl.col("quantity").tail(RECENT_COUNT).alias("recent_quantities")

Matrix = NDArray[np.float32]


class ItemQuantities(NamedTuple):
    """All customers' line quantities, by item index."""

    estimates: Matrix  # [items, 3]: the median, then the RANGE_QUANTILES.
    common: Matrix  # [items, COMMON_COUNT]: the most common first, padded with 0.
    shares: Matrix  # [items, COMMON_COUNT]: the share of the lines with each of those.

    def build_inputs(self, pairs: pl.DataFrame) -> tuple[Matrix, Matrix]:
        """Return the options [pairs, OPTION_COUNT], padded with 0, and the network's inputs.

        `pairs` has the columns customer_id, item, orders, last_day and recent_quantities, with all
        purchased items of each customer. The first option is the last quantity.
        """
        items, recent = pairs["item"].to_numpy(), pl.col("recent_quantities").list
        newest_first = (recent.get(-1 - n, null_on_oob=True) for n in range(RECENT_COUNT))
        columns = pairs.select(column.alias(str(n)) for n, column in enumerate(newest_first))
        options = np.hstack([columns.fill_null(0).to_numpy(), self.common[items]], dtype=np.float32)
        last = options[:, :1]
        ratios = _compute_log_ratios(options[:, 1:], last)
        item_ratios = _compute_log_ratios(self.estimates[items], last)
        age = pl.col("last_day").max().over("customer_id") - pl.col("last_day")
        context = pairs.with_columns(ratio=item_ratios[:, 0]).select(
            pl.col("orders").log(),
            age=age.log1p() / 3,
            customer_ratio=pl.col("ratio").mean().over("customer_id"),
            customer_skus=pl.len().over("customer_id").log() / 3,
        )
        inputs = [ratios, options[:, 1:] == last, options[:, 1:RECENT_COUNT] > 0, item_ratios]
        inputs += [self.shares[items], np.log1p(last) / 2, context.to_numpy()]
        return options, np.hstack(inputs, dtype=np.float32)


class QuantityModel(NamedTuple):
    """The outputs are a logit per option, then each quantile's log ratio to the last quantity."""

    items: ItemQuantities
    parameters: list[Matrix]  # The weight and bias of the hidden layer, then of the output layer.

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self | None:
        """Return None for a version that was trained before release 0.5.0."""
        if QUANTITY_MODEL_FILE not in bundle.manifest.checksums:
            return None
        arrays = list(np.load(io.BytesIO(bundle.read_file(QUANTITY_MODEL_FILE))).values())
        table_count = len(ItemQuantities._fields)
        return cls(ItemQuantities(*arrays[:table_count]), arrays[table_count:])

    def to_bytes(self) -> bytes:
        np.savez(buffer := io.BytesIO(), *self.items, *self.parameters)
        return buffer.getvalue()

    def estimate_quantities(self, pairs: pl.DataFrame) -> Matrix:
        """Return [pairs, 3]: the quantity and its range. `pairs` is as for `build_inputs`.

        A pair with no orders gets its item's estimates.
        """
        estimates: Matrix = self.items.estimates[pairs["item"].to_numpy()]
        is_purchased = pairs["orders"] > 0
        options, inputs = self.items.build_inputs(pairs.filter(is_purchased))
        hidden_weight, hidden_bias, output_weight, output_bias = self.parameters
        outputs = (inputs @ hidden_weight.T + hidden_bias).clip(0) @ output_weight.T + output_bias
        logits, log_bounds = np.hsplit(outputs, [OPTION_COUNT])
        medians = _compute_weighted_medians(options, np.exp(logits.clip(-30, 30)) * (options > 0))
        bounds = options[:, :1] * np.exp(log_bounds.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
        is_whole = (options == options.round()).all(axis=1, keepdims=True)
        low, high = np.where(is_whole, bounds.round().clip(1), bounds).T
        estimates[is_purchased.to_numpy()] = np.column_stack(
            [medians, np.minimum(low, medians), np.maximum(high, medians)]
        )
        return estimates


def _compute_log_ratios(quantities: Matrix, reference: Matrix) -> Matrix:
    """Padding has the log ratio 0."""
    ratios: Matrix = np.log(np.where(quantities > 0, quantities / reference, 1))
    return ratios.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)


def _compute_weighted_medians(values: Matrix, weights: Matrix) -> Matrix:
    order, rows = values.argsort(axis=1), np.arange(len(values))
    cumulative = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    medians: Matrix = values[rows, order[rows, (2 * cumulative < cumulative[:, -1:]).sum(axis=1)]]
    return medians
