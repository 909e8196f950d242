"""In-memory features for one model version, refreshed from the store's change log."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.signature import INTERACTION_FEATURES
from canship.core.dates import EPOCH, Clock
from canship.core.features.counts import count_customer_purchases
from canship.core.features.histories import CustomerHistories
from canship.core.features.interactions import Interactions, read_interactions
from canship.core.features.quantities import QuantityModel
from canship.core.features.supply_signals import read_supply_signals
from canship.core.store import ChangeLogReader, ChangeSet, Store, Transaction
from canship.core.store.summaries import read_distinct_values
from canship.core.tables import ITEMS, ORDERS
from canship.server.recommendation.explanation import ReasonDecoder
from canship.server.recommendation.line_estimates import LineEstimator
from canship.server.recommendation.partial_updates import compact_strings, replace_entries
from canship.server.recommendation.popularity import PopularityIndex
from canship.server.recommendation.recent_demand import RecentDemand
from canship.server.recommendation.segment_popularity import SegmentPopularity

_ORDERS = INTERACTION_FEATURES.index("orders")
_ITEM_COLUMNS = ("sku", "name", "category")
_SUPPLY_TOPICS = ("stock", "load", "routings", "work_centers", "units")
# Refreshes run serially on one thread: malloc retains freed memory per thread, so each writer
# thread would otherwise retain the peak memory of a full reload.
_REFRESH_THREAD = ThreadPoolExecutor(1, "feature-refresh")


class PurchaseSummary(NamedTuple):
    sku: str
    orders: int
    usual_quantity: float
    last_day: date
    unit_price: float | None


class OnlineFeatureStore:
    """Readers need no lock, since each attribute is replaced atomically."""

    today: date  # The newest order's date, which is the reference date of the model's features.
    demand_day: date  # The last day in the order counts of `popularity`.
    histories: CustomerHistories
    popularity: PopularityIndex
    reason_decoder: ReasonDecoder
    offsets: NDArray[np.float32] | None = None  # Added to the scores, by item index.

    def __init__(
        self,
        store: Store,
        id_maps: IdMaps,
        clock: Clock,
        quantity_model: QuantityModel | None = None,
    ) -> None:
        self.id_maps = id_maps
        self._quantity_model = quantity_model
        self.segment_popularity = SegmentPopularity()
        self._store = store
        self._clock = clock
        self._change_log = ChangeLogReader()
        self._offsets_day: date | None = None
        self._pending_skus: set[str] = set()  # Ordered, but not yet ranked in `popularity`.
        self.apply_changes()

    def has_customer(self, customer_id: str) -> bool:
        return (
            customer_id in self.histories
            or customer_id in self._unmapped
            or customer_id in self._returned_skus
        )

    def has_sku(self, sku: str) -> bool:
        return sku in self.popularity.ranks or sku in self._pending_skus

    def get_unmapped_purchases(self, customer_id: str) -> list[PurchaseSummary]:
        """Return the customer's purchases of SKUs not in `id_maps`, by descending order count."""
        return self._unmapped.get(customer_id, [])

    def create_line_estimator(self, customer_id: str) -> LineEstimator:
        prices = {each.sku: each.unit_price for each in self.get_unmapped_purchases(customer_id)}
        return LineEstimator(self.histories, customer_id, prices, self._list_prices)

    def list_purchased_skus(self, customer_id: str) -> list[str]:
        """Return the SKUs that the customer ever ordered, including fully returned ones."""
        skus = [purchase.sku for purchase in self.get_unmapped_purchases(customer_id)]
        skus += self._returned_skus.get(customer_id, ())
        if history := self.histories.get_history(customer_id):
            items = history.items[history.features[:, _ORDERS] > 0]
            skus += [self.id_maps.skus[item] for item in items.tolist()]
        return skus

    def refresh_from_store(self) -> None:
        _REFRESH_THREAD.submit(self.apply_changes).result()

    def refresh_if_incremental(self) -> None:
        """Give a writer read-your-writes consistency, unless that requires a full reload."""
        with self._store.begin_read() as transaction:
            changes = transaction.read_changes(self._change_log.revision)
            customers = _find_changed_customers(transaction, changes)
        if customers is not None:
            self.refresh_from_store()

    def apply_changes(self) -> None:
        """Refresh on the calling thread. Not safe once other threads use this instance."""
        with (
            self._store.begin_read() as transaction,
            self._change_log.consume_changes(transaction) as changes,
        ):
            demand_changed = self._refresh_interactions(transaction, changes)
            self.segment_popularity.apply_changes(transaction, changes, self._demand.recent_pairs)
            self._refresh_list_prices(transaction, changes)
            if items_changed := self._refresh_items(transaction, changes):
                self.reason_decoder = ReasonDecoder(self._items, self.id_maps)
            if items_changed or demand_changed:
                self.popularity = PopularityIndex(self._items, self._demand.ranking)
            if demand_changed:  # `today` decreases if the newest order was returned or cancelled.
                self.today = self.demand_day = self._demand.newest_day
                self._pending_skus = set()
            day = self._clock().date()
            supply_changed = changes.has_changes(*_SUPPLY_TOPICS) or day != self._offsets_day
            if self.id_maps.has_supply_weights and supply_changed:
                signals = read_supply_signals(transaction)
                self.offsets = signals.compute_score_offsets(self.id_maps, day)
                self._offsets_day = day

    def _refresh_list_prices(self, transaction: Transaction, changes: ChangeSet) -> None:
        if (skus := changes.get_keys("items")) is None:
            self._list_prices = _read_list_prices(transaction, None)
        elif skus:
            replace_entries(self._list_prices, skus, _read_list_prices(transaction, ("sku", skus)))

    def _refresh_items(self, transaction: Transaction, changes: ChangeSet) -> bool:
        """Return whether any SKU, name or category changed."""
        if (skus := changes.get_keys("items")) is None:
            self._items = transaction.read_rows(ITEMS, columns=_ITEM_COLUMNS)
            return True
        if not skus:
            return False
        is_changed = pl.col("sku").is_in(skus)
        changed = transaction.read_rows(ITEMS, ("sku", skus), _ITEM_COLUMNS)
        if changed.sort("sku").equals(self._items.filter(is_changed).sort("sku")):
            return False
        items = pl.concat([self._items.filter(~is_changed), changed], rechunk=True)
        self._items = compact_strings(items)
        return True

    def _refresh_interactions(self, transaction: Transaction, changes: ChangeSet) -> bool:
        """Return whether the demand ranking changed."""
        day = self._clock().date()
        if (customers := _find_changed_customers(transaction, changes)) is None:
            interactions = read_interactions(transaction).drop_future_events(day)
            self._demand = RecentDemand(interactions.purchases)
            histories = CustomerHistories(self.id_maps, interactions, self._quantity_model)
            self._unmapped = self._count_unmapped_purchases(interactions)
            self._returned_skus = _group_returned_skus(interactions)
            self.today, self.histories = interactions.last_order_date or EPOCH, histories
            return True
        if customers:
            interactions = read_interactions(transaction, customers)
            interactions = interactions.drop_future_events(max(day, self.today))
            self._replace_customers(customers, interactions, changes.has_changes("orders"))
        return self._demand.refresh_ranking()

    def _replace_customers(
        self, customers: set[str], interactions: Interactions, has_orders: bool
    ) -> None:
        returned_skus = _group_returned_skus(interactions)
        replace_entries(self._returned_skus, customers, returned_skus)
        self.today = max(self.today, interactions.last_order_date or EPOCH)
        self.histories.replace_histories(customers, interactions)
        if has_orders or returned_skus:
            self._demand.replace_purchases(customers, interactions.purchases)
            self._pending_skus.update(interactions.purchases["sku"].unique())
            replace_entries(self._unmapped, customers, self._count_unmapped_purchases(interactions))

    def _count_unmapped_purchases(
        self, interactions: Interactions
    ) -> dict[str, list[PurchaseSummary]]:
        purchases = interactions.purchases.join(self.id_maps.frame, on="sku", how="anti")
        by_customer: dict[str, list[PurchaseSummary]] = {}
        if not purchases.is_empty():
            counts = count_customer_purchases(purchases, self._demand.ranking)
            columns = pl.col("customer_id", "sku", "orders", "quantity", "last_day", "unit_price")
            for customer_id, *purchase in counts.select(columns).iter_rows():
                by_customer.setdefault(customer_id, []).append(PurchaseSummary(*purchase))
        return by_customer


def _read_list_prices(
    transaction: Transaction, key_filter: tuple[str, set[str]] | None
) -> dict[str, float]:
    prices = transaction.read_rows(ITEMS, key_filter, ("sku", "price")).cast({"price": pl.Float64})
    return dict(prices.filter(pl.col("price") > 0).iter_rows())


def _group_returned_skus(interactions: Interactions) -> dict[str, list[str]]:
    returns = interactions.events.filter(kind="return")
    return dict(returns.group_by("customer_id").agg(pl.col("sku").unique()).iter_rows())


def _find_changed_customers(transaction: Transaction, changes: ChangeSet) -> set[str] | None:
    """Return None if every history must be reloaded, such as after an ordered unit changed."""
    customers = changes.get_keys("orders", "events")
    if customers is None or not changes.has_changes("units"):
        return customers
    skus = set(read_distinct_values(transaction, ORDERS, ["sku", "unit"])["sku"])
    changed = changes.get_keys("units")
    return None if (skus if changed is None else skus & changed) else customers
