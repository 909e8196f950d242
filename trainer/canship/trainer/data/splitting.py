"""The temporal split of the history into training windows and a validation window."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from canship.core.dates import from_epoch_day
from canship.core.errors import FailedPreconditionError
from canship.core.features.interactions import Interactions

MIN_ORDERS = 100
MIN_DAYS = 5
YEAR_DAYS = 364  # A multiple of 7, to keep the weekday.
_MONTH_DAYS = 30
_SEASON_OFFSET_DAYS = np.array([-21, 0, 21])
_WINDOW_ORDERS = 400  # A window spans a month, or longer if needed to hold this many orders.
_MAX_WINDOW_SHARE = 0.2
_TARGET_ORDER_COUNT = 16_000
_MIN_CUTOFFS, _MAX_CUTOFFS = 4, 12


class InsufficientHistoryError(FailedPreconditionError):
    """There are too few repeat orders to split into training and validation windows."""


@dataclass(frozen=True)
class TimeWindow:
    """Features come from before `cutoff`, and labels from the orders in [`cutoff`, `end`)."""

    cutoff: date
    end: date


@dataclass(frozen=True)
class TemporalSplit:
    training: list[TimeWindow]  # Oldest first, 50% overlap. All end before validation.
    validation: TimeWindow

    @property
    def span_days(self) -> int:
        """The validation window's length: the time scale of every decay and demand feature."""
        return max((self.validation.end - self.validation.cutoff).days, 7)


def build_temporal_split(interactions: Interactions) -> TemporalSplit:
    """Split `interactions` into windows with equal order counts.

    Equal durations would leave slow or seasonal businesses with empty windows.
    """
    days = _get_repeat_order_days(interactions)
    unique_days = np.unique(days)
    if len(days) < MIN_ORDERS or len(unique_days) < MIN_DAYS:
        raise InsufficientHistoryError(
            f"Training needs {MIN_ORDERS} orders from returning customers, on at least {MIN_DAYS} "
            f"different days. There are {len(days)}, on {len(unique_days)}. "
            "Import a longer history, or choose a later cutoff date."
        )
    last_month_orders = int(np.count_nonzero(days > days[-1] - _MONTH_DAYS))
    window_size = min(max(last_month_orders, _WINDOW_ORDERS), int(_MAX_WINDOW_SHARE * len(days)))
    validation_start = max(days[-window_size], unique_days[2])
    training_days = days[days < validation_start]
    cutoff_count = int(np.clip(_TARGET_ORDER_COUNT // window_size, _MIN_CUTOFFS, _MAX_CUTOFFS))
    indexes = np.maximum(len(training_days) - window_size // 2 * np.arange(cutoff_count, 0, -1), 0)
    # Add cutoffs around the same season of the previous year.
    season = np.searchsorted(training_days, days[-1] - YEAR_DAYS + _SEASON_OFFSET_DAYS)
    indexes = np.append(indexes, season[(season > 0) & (season < len(training_days))])
    training = []
    for cutoff in np.unique(training_days[indexes]):
        window_days = training_days[training_days >= cutoff][:window_size]
        training.append(_create_window(cutoff, window_days[-1]))
    return TemporalSplit(training, _create_window(validation_start, days[-1]))


def _get_repeat_order_days(interactions: Interactions) -> np.ndarray:
    """Return the sorted epoch days of the orders whose customer has an earlier order or event."""
    orders = interactions.purchases.select("customer_id", "day").drop_nulls().unique()
    active_days = pl.concat([orders, interactions.events.select("customer_id", "day")])
    first_days = active_days.group_by("customer_id").agg(first=pl.col("day").min())
    repeats = orders.join(first_days, on="customer_id").filter(pl.col("day") > pl.col("first"))
    return repeats["day"].cast(pl.Int64).sort().to_numpy()


def _create_window(first_day: np.integer, last_day: np.integer) -> TimeWindow:
    return TimeWindow(from_epoch_day(first_day), from_epoch_day(last_day + 1))
