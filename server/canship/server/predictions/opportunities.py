"""Every customer's order probability and expected value, kept current from the change log."""

from collections.abc import Collection
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from canship.core.dates import from_epoch_day, to_epoch_day
from canship.core.features.order_timing import (
    MIN_HISTORY_DAYS,
    MIN_REPEAT_ORDERS,
    YEAR_DAYS,
    CustomerOrders,
    Network,
    aggregate_orders,
    compute_timing_features,
    predict_order_timing,
)
from canship.core.features.reasons import Reason
from canship.core.features.sales import add_values, read_item_prices, read_sales
from canship.core.features.stopped_items import find_stopped_items
from canship.core.settings.experiment import ExperimentSettings
from canship.core.store import ChangeLogReader, ChangeSet, Store, Transaction
from canship.server.predictions.live_models import STALE_HISTORY_DAYS, LiveModels, PredictionBasis

OpportunityFilter = Literal["all", "overdue", "stopped_buying"]
SortKey = tuple[float, float, str]  # A value and the probability, both descending, then the id.

_MAX_CACHED_HORIZONS = 4
_MIN_REGULAR_ORDERS = 4
_MIN_OVERDUE_DAYS = 4  # A long weekend does not make a daily customer overdue.
_CUSTOMER = pl.col("customer_id")


class Opportunity(NamedTuple):
    customer_id: str
    probability: float
    expected_value: float
    likely_day: date
    last_day: date
    order_count: int
    interval: int
    order_value: float
    overdue_days: int


class OpportunityPage(NamedTuple):
    rows: list[tuple[SortKey, Opportunity]]
    stopped_items: pl.DataFrame  # From `find_stopped_items`, for the customers of `rows`.
    total_count: int
    total_expected_value: float
    basis: PredictionBasis


class OpportunityQuery(NamedTuple):
    days: int
    filter: OpportunityFilter
    customer_id: str
    last_key: SortKey | None  # Of the previous page.
    limit: int


class OpportunityIndex:
    """Scores all customers once per day and horizon, and after that only those who order."""

    def __init__(self, store: Store, experiment: ExperimentSettings) -> None:
        self._store = store
        self._experiment = experiment
        self._change_log = ChangeLogReader()
        self._prices = pl.DataFrame()
        self._origin = 0  # Today, as an epoch day.
        self._version = 0
        self._future_customers: set[str] = set()  # Have orders dated after tomorrow.
        self._rankings: dict[int, pl.DataFrame] = {}  # By horizon, least recently used first.

    def list_opportunities(
        self, query: OpportunityQuery, live: LiveModels, today: date
    ) -> OpportunityPage:
        """Return a page that reflects every commit before the call."""
        self._refresh_from_store(live, to_epoch_day(today))
        if (ranking := self._rankings.pop(query.days, None)) is None:
            ranking = self._score_customers(self._orders, self._stopped, query.days, live)
            ranking = _sort_rows(ranking, "expected_value")
        self._rankings[query.days] = ranking
        if len(self._rankings) > _MAX_CACHED_HORIZONS:
            del self._rankings[next(iter(self._rankings))]
        basis = _describe_basis(live, today, query.days, ranking, self._orders)

        sort_column = "order_value" if query.filter == "overdue" else "expected_value"
        if query.customer_id:
            ranking = ranking.filter(customer_id=query.customer_id)
        if query.filter == "overdue":
            ranking = _sort_rows(ranking.filter(pl.col("overdue_days") > 0), sort_column)
        elif query.filter == "stopped_buying":
            ranking = ranking.filter("has_stopped_items")
        start = _count_rows_through(ranking, sort_column, query.last_key) if query.last_key else 0
        page = ranking.slice(start, query.limit)
        rows = [Opportunity(*row[:-1]) for row in page.iter_rows()]
        return OpportunityPage(
            [((getattr(row, sort_column), row.probability, row.customer_id), row) for row in rows],
            self._stopped.filter(_CUSTOMER.is_in(page["customer_id"].to_list())),
            len(ranking),
            float(ranking["expected_value"].sum()),
            basis,
        )

    def _refresh_from_store(self, live: LiveModels, origin: int) -> None:
        if (live.version, origin) != (self._version, self._origin):
            self._rankings, self._version = {}, live.version
        with (
            self._store.begin_read() as transaction,
            self._change_log.consume_changes(transaction) as changes,
        ):
            customers = changes.get_keys("orders", "events")
            prices = self._read_prices(transaction, changes)
            if changes.has_changes("units") or origin < self._origin or prices is not self._prices:
                customers = None
            elif customers is not None and origin != self._origin:
                customers |= self._future_customers
            if customers is None or customers:
                sales = add_values(read_sales(transaction, customers), prices)
            self._origin, self._prices = origin, prices
            if customers is None or customers:
                self._replace_customers(customers, sales, live)

    def _read_prices(self, transaction: Transaction, changes: ChangeSet) -> pl.DataFrame:
        """Return `_prices` itself if no price has changed."""
        if not changes.has_changes("items"):
            return self._prices
        prices = read_item_prices(transaction)
        return self._prices if prices.equals(self._prices) else prices

    def _replace_customers(
        self, customers: Collection[str] | None, sales: pl.DataFrame, live: LiveModels
    ) -> None:
        """Replace `customers` (None: all) by their complete `sales`."""
        is_known = pl.col("day") <= self._origin + 1  # A site's date may be ahead of UTC's.
        future_customers = set(sales.filter(~is_known)["customer_id"].drop_nulls().unique())
        sales = sales.filter(is_known)
        orders, stopped = aggregate_orders(sales), find_stopped_items(sales)
        if customers is None:
            self._orders, self._stopped, self._rankings = orders, stopped, {}
            self._future_customers = future_customers
            return
        is_kept = ~_CUSTOMER.is_in(list(customers))
        for days, ranking in self._rankings.items():
            parts = [ranking.filter(is_kept), self._score_customers(orders, stopped, days, live)]
            self._rankings[days] = _sort_rows(pl.concat(parts), "expected_value")
        self._orders = pl.concat([self._orders.filter(is_kept), orders], rechunk=True)
        self._stopped = pl.concat([self._stopped.filter(is_kept), stopped], rechunk=True)
        self._future_customers = self._future_customers - set(customers) | future_customers

    def _score_customers(
        self, orders: pl.DataFrame, stopped: pl.DataFrame, days: int, live: LiveModels
    ) -> pl.DataFrame:
        scores = score_customers(CustomerOrders(orders), self._origin, days, live.models.timing)
        experiment, today = self._experiment, from_epoch_day(self._origin)
        if experiment.is_experiment_running(today) and not experiment.control_version:
            is_control = map(experiment.is_in_control_group, scores["customer_id"])
            scores = scores.filter(~np.fromiter(is_control, bool))
        stopped_ids = stopped["customer_id"].cast(pl.String).implode()
        return scores.with_columns(has_stopped_items=_CUSTOMER.is_in(stopped_ids))


def score_customers(
    orders: CustomerOrders, origin: int, days: int, network: Network | None
) -> pl.DataFrame:
    """Return the fields of `Opportunity` for the `days` days from epoch day `origin`."""
    customers = np.arange(len(orders.customer_ids))
    features = compute_timing_features(orders, customers, origin, include_later_orders=True)
    prediction = predict_order_timing(features, origin, days, network)
    recency, interval = features.recency, features.interval.round()
    # An irregular customer gets as long as its longest recent interval, up to three usual ones.
    tolerance = features.longest_interval.clip(1.5 * interval, 3 * interval)
    is_overdue = (features.order_count >= _MIN_REGULAR_ORDERS) & (recency > tolerance)
    is_overdue &= (recency - interval >= _MIN_OVERDUE_DAYS) & (recency - interval <= YEAR_DAYS)
    return pl.DataFrame(
        {
            "customer_id": orders.customer_ids,
            "probability": prediction.probability,
            "expected_value": prediction.expected_orders * features.order_value,
            "likely_day": (origin + prediction.likely_offset).astype("datetime64[D]"),
            "last_day": features.last_day.astype("datetime64[D]"),
            "order_count": features.order_count,
            "interval": interval.astype(np.int64),
            "order_value": features.order_value,
            "overdue_days": ((recency - interval) * is_overdue).astype(np.int64),
        }
    )


def explain_opportunity(row: Opportunity, today: date, days: int) -> Reason:
    age = max((today - row.last_day).days, 0)
    facts = {"order_count": str(row.order_count), "days_since_last": str(age)}
    last = "today" if age == 0 else "1 day ago" if age == 1 else f"{age} days ago"
    if row.order_count == 1:
        return Reason("one_order", facts, f"Ordered once, {last}.")
    facts["usual_interval_days"] = str(row.interval)
    interval = "day" if row.interval == 1 else f"{row.interval} days"
    if row.overdue_days:
        code, label = "overdue", "Overdue"
    elif row.order_count < 3 or age > max(3 * row.interval, row.interval + _MIN_OVERDUE_DAYS):
        return Reason("occasional", facts, f"Ordered {row.order_count} times, last {last}.")
    elif age + days <= row.interval:
        code, label = "not_due", "Not due yet"
    elif 2 * row.interval <= days:
        code, label = "frequent", "Orders often"
    else:
        code, label = "due", "Due to order"
    return Reason(code, facts, f"{label}: usually every {interval}, last {last}.")


def _sort_rows(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    return rows.sort(column, "probability", "customer_id", descending=[True, True, False])


def _count_rows_through(rows: pl.DataFrame, column: str, key: SortKey) -> int:
    value, probability = pl.col(column), pl.col("probability")
    is_tie_before = (probability > key[1]) | (probability == key[1]) & _CUSTOMER.le(key[2])
    return int(rows.select(((value > key[0]) | (value == key[0]) & is_tie_before).sum()).item())


def _is_trainable(orders: pl.DataFrame) -> bool:
    """Return whether `orders`, from `aggregate_orders`, suffice to train the timing network."""
    day = pl.col("day")
    has_repeats = pl.len() - _CUSTOMER.n_unique() >= MIN_REPEAT_ORDERS
    return bool(orders.select(has_repeats & (day.max() + 1 - day.min() >= MIN_HISTORY_DAYS)).item())


def _describe_basis(
    live: LiveModels, today: date, days: int, ranking: pl.DataFrame, orders: pl.DataFrame
) -> PredictionBasis:
    newest_order = ranking.select(pl.col("last_day").max()).item()
    is_baseline, notes = live.models.timing is None, []
    if is_baseline:
        cause = live.unavailable_cause
        if not (cause and _is_trainable(orders)):
            cause = (
                f"Too little history: the timing model needs {MIN_REPEAT_ORDERS} repeat orders "
                f"over {MIN_HISTORY_DAYS} days. {cause}"
            ).strip()
        notes.append(f"{cause} Probabilities follow each customer's recent order rate.")
    if newest_order and not ranking["order_value"].sum():
        notes.append(
            "No order has a `unit_price` or an item with a `price`, so every value is 0 and "
            "customers are listed by probability."
        )
    if newest_order and (today - newest_order).days > STALE_HISTORY_DAYS:
        notes.append(
            f"The newest order is dated {newest_order}. If later ones exist, import them: "
            "until then, customers appear to have stopped ordering."
        )
    method = "recent order rate" if is_baseline else "survival network"
    return PredictionBasis(live.version, is_baseline, method, today, days, newest_order, notes)
