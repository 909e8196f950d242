"""Trains the order-timing and demand models, and exports them as files of a bundle."""

from datetime import date

import polars as pl

from canship.core.artifacts.forecasting import (
    DEMAND_FILE,
    RECORD_FILE,
    TIMING_FILE,
    ArrayModule,
    ForecastingModels,
    ForecastingRecord,
)
from canship.core.dates import to_epoch_day
from canship.core.features.demand import DemandHistory
from canship.core.features.order_timing import CustomerOrders, aggregate_orders
from canship.core.features.sales import add_values, list_distinct_ids, read_item_prices, read_sales
from canship.core.settings import Settings
from canship.core.store import Store
from canship.trainer.distributed import use_single_thread
from canship.trainer.export import serialize_module
from canship.trainer.forecasting.demand import train_demand_model
from canship.trainer.forecasting.timing import train_timing_network

_MAX_TRAINING_SKUS = 5_000  # One network serves every SKU, so a sample suffices.


def load_sales(settings: Settings, until: date | None = None) -> pl.DataFrame:
    """Return `add_values` of the stored sales before `until` (default: all)."""
    with Store(settings) as store, store.begin_read() as transaction:
        sales = add_values(read_sales(transaction), read_item_prices(transaction))
    return sales.filter(pl.col("day") < to_epoch_day(until or date.max))


@use_single_thread()  # The networks are too small to gain from more.
def train_forecasting_models(sales: pl.DataFrame, seed: int) -> ForecastingModels:
    """Train on `sales`, a non-empty result of `add_values`."""
    orders, end_day = CustomerOrders(aggregate_orders(sales)), sales["day"].to_numpy().max() + 1
    timing_network = train_timing_network(orders, int(end_day), seed)
    timing = ArrayModule(timing_network) if timing_network else None
    history = DemandHistory(_sample_skus(sales, seed), orders)
    demand_network, blend = train_demand_model(history, int(end_day), timing, seed)
    return ForecastingModels(timing, ArrayModule(demand_network) if demand_network else None, blend)


def export_forecasting_files(models: ForecastingModels) -> dict[str, bytes]:
    """Return the bundle's file contents, by MODEL/FILE."""
    networks = {TIMING_FILE: models.timing, DEMAND_FILE: models.demand}
    return {
        RECORD_FILE: ForecastingRecord(blend=models.blend).model_dump_json(indent=2).encode(),
        **{name: serialize_module(each.module) for name, each in networks.items() if each},
    }


def _sample_skus(sales: pl.DataFrame, seed: int) -> pl.DataFrame:
    skus = list_distinct_ids(sales["sku"])
    if len(skus) <= _MAX_TRAINING_SKUS:
        return sales
    return sales.filter(pl.col("sku").is_in(skus.sample(_MAX_TRAINING_SKUS, seed=seed).to_list()))
