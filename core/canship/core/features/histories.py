"""Each customer's history as compact arrays, indexed by one model version's id maps.

No value depends on the current date, so a new order changes only its own customer's arrays.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.signature import CUSTOMER_FEATURES, INTERACTION_FEATURES, RECENT_ORDERS
from canship.core.features.counts import (
    aggregate_daily_lines,
    compute_usual_quantity,
    select_last_price,
)
from canship.core.features.interactions import Interactions
from canship.core.features.quantities import RECENT_QUANTITIES, QuantityModel

_HALF_LIFE_DAYS = 60
_EVENT_WEIGHT = 0.5  # Relative to an order, in the relevance that selects the MAX_HISTORY SKUs.
_PARTITION_LINES = 1_000_000
_PAIR = ("customer_id", "item")
_DAY = pl.col("day")
# The quantity and its range are 0 without a quantity model, and the price is 0 if unknown.
LINE_ESTIMATE_DTYPE = np.dtype(
    [("quantity", "f4"), ("low", "f4"), ("high", "f4"), ("unit_price", "f8")]
)


class CustomerHistory(NamedTuple):
    customer: NDArray[np.float32]  # [CUSTOMER_FEATURES + RECENT_ORDERS]; request features are 0.
    items: NDArray[np.int32]  # [SKUs], by descending relevance.
    features: NDArray[np.float32]  # [SKUs, INTERACTION_FEATURES]
    estimates: NDArray[np.void]  # [SKUs] of LINE_ESTIMATE_DTYPE, for the next order.

    def get_feature(self, item: int, name: str) -> int:
        """Return the interaction feature `name` of item index `item`, or 0 if it is absent."""
        return int(self.features[self.items == item, INTERACTION_FEATURES.index(name)].sum())


class CustomerHistories:
    """Safe for concurrent readers while one thread calls `replace_histories`."""

    def __init__(
        self,
        id_maps: IdMaps,
        interactions: Interactions,
        quantity_model: QuantityModel | None = None,
    ) -> None:
        self.id_maps = id_maps
        self.quantity_model = quantity_model
        self._by_customer = _build_histories(id_maps, interactions, quantity_model)

    def __contains__(self, customer_id: str) -> bool:
        return customer_id in self._by_customer

    def get_history(self, customer_id: str) -> CustomerHistory | None:
        return self._by_customer.get(customer_id)

    def list_customers(self) -> list[str]:
        return sorted(self._by_customer)

    def replace_histories(self, customers: Iterable[str], interactions: Interactions) -> None:
        """Rebuild `customers` from their complete `interactions`, and remove those with none."""
        rebuilt = _build_histories(self.id_maps, interactions, self.quantity_model)
        self._by_customer.update(rebuilt)
        for customer_id in set(customers) - rebuilt.keys():
            self._by_customer.pop(customer_id, None)


def _build_histories(
    id_maps: IdMaps, interactions: Interactions, quantity_model: QuantityModel | None
) -> dict[str, CustomerHistory]:
    """Process the customers in partitions, to bound peak memory."""
    row_count = len(interactions.purchases) + len(interactions.events)
    partition_count = 1 + row_count // _PARTITION_LINES
    histories: dict[str, CustomerHistory] = {}
    for index in range(partition_count):
        is_in_partition = pl.col("customer_id").hash() % partition_count == index
        histories |= _build_partition(
            id_maps, interactions.filter_rows(is_in_partition), quantity_model
        )
    return histories


def _build_partition(
    id_maps: IdMaps, interactions: Interactions, quantity_model: QuantityModel | None
) -> dict[str, CustomerHistory]:
    lines, events = (
        rows.join(id_maps.frame, on="sku", maintain_order="left").cast({"day": pl.Int32})
        for rows in (
            aggregate_daily_lines(interactions.purchases),
            interactions.events.sort("day", "value"),
        )
    )
    lines = lines.with_columns(recency=_DAY.rank("dense", descending=True).over("customer_id") - 1)
    pairs = _compute_interaction_features(lines, events)
    customers = pairs.group_by("customer_id", maintain_order=True).agg(
        rows=pl.len(), lines=pl.col("orders").sum(), skus=(pl.col("orders") > 0).sum()
    )
    customers = customers.with_row_index("row")
    days = lines.select("customer_id", "recency", "day").unique().join(customers, on="customer_id")
    row, recency, day = (days[name].to_numpy() for name in ("row", "recency", "day"))

    table = np.zeros((len(customers), len(CUSTOMER_FEATURES) + RECENT_ORDERS), np.float32)
    column = dict(zip(CUSTOMER_FEATURES, table.T, strict=False))
    column["index"][:] = [id_maps.customer_index.get(id_, 0) for id_ in customers["customer_id"]]
    column["orders"][:] = np.bincount(row, minlength=len(customers))
    column["lines"][:] = customers["lines"]
    column["skus"][:] = customers["skus"]
    is_first = recency == column["orders"][row] - 1
    column["first_day"][row[is_first]] = day[is_first]
    is_recent = recency < RECENT_ORDERS
    table[row[is_recent], len(CUSTOMER_FEATURES) + recency[is_recent]] = day[is_recent]

    items = pairs["item"].to_numpy()
    features = pairs.select(pl.col(INTERACTION_FEATURES).cast(pl.Float32)).to_numpy(order="c")
    estimates = np.zeros(len(pairs), LINE_ESTIMATE_DTYPE)
    estimates["unit_price"] = pairs["unit_price"]
    if quantity_model:
        quantities = quantity_model.estimate_quantities(pairs)
        estimates["quantity"], estimates["low"], estimates["high"] = quantities.T
    ends = customers["rows"].cum_sum()
    spans = map(slice, ends - customers["rows"], ends)
    # Copy the slices: a view would keep every other customer's outdated rows in memory.
    return {
        customer_id: CustomerHistory(
            customer.copy(), items[span].copy(), features[span].copy(), estimates[span].copy()
        )
        for customer_id, customer, span in zip(customers["customer_id"], table, spans, strict=True)
    }


def _compute_interaction_features(lines: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Return a row per customer and item, by customer and descending relevance.

    The columns include INTERACTION_FEATURES, recent_quantities and unit_price.
    """
    recency, kind = pl.col("recency"), pl.col("kind")
    order_features = (
        lines.lazy()
        .with_columns(
            bit=pl.when(recency < RECENT_ORDERS).then(2.0**recency).otherwise(0),
            decay=_compute_decay(_DAY.max().over("customer_id") - _DAY),
        )
        .group_by(_PAIR)
        .agg(
            RECENT_QUANTITIES,
            select_last_price(),
            orders=pl.len(),
            first_day=_DAY.min(),
            last_day=_DAY.max(),
            pattern=pl.col("bit").sum(),
            decayed_count=pl.col("decay").sum(),
            usual_gap=_DAY.diff().median(),
            usual_quantity=compute_usual_quantity(),
        )
    )
    is_view = kind.is_in(["view", "click", "search"])
    event_features = (
        events.lazy()
        .group_by(_PAIR)
        .agg(
            views=is_view.sum(),
            carts=(kind == "cart").sum(),
            returns=(kind == "return").sum(),
            rating=pl.col("value").filter(kind == "rate").last(),
            event_day=_DAY.filter(is_view | (kind == "cart")).max(),
        )
    )
    last_order, event_day = pl.col("last_day").max().over("customer_id"), pl.col("event_day")
    last_active = pl.max_horizontal(last_order, event_day.max().over("customer_id"))
    relevance = pl.col("decayed_count") * _compute_decay(last_active - last_order)
    relevance += _EVENT_WEIGHT * _compute_decay(last_active - event_day)
    return (
        order_features.join(event_features, on=_PAIR, how="full", coalesce=True)
        .fill_null(0)
        .with_columns(relevance=relevance.cast(pl.Float32))
        .sort("customer_id", "relevance", "item", descending=[False, True, False])
        .collect()
    )


def _compute_decay(age: pl.Expr) -> pl.Expr:
    return 0.5 ** (age / _HALF_LIFE_DAYS)
