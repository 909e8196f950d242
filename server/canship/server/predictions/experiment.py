"""Compares the revenue per customer of the control group and of everyone else."""

import math
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from canship.core.dates import to_epoch_day
from canship.core.features.order_timing import YEAR_DAYS
from canship.core.features.sales import FloatArray
from canship.core.settings.experiment import ExperimentSettings

MIN_GROUP_SIZE = 10  # With fewer customers, a normal interval means nothing.
_NORMAL_P975 = 1.96


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # Half of the 95% interval. None if a group is below MIN_GROUP_SIZE.


class GroupRevenue(NamedTuple):
    customer_count: int
    revenue: Estimate  # Per customer.


class ExperimentResult(NamedTuple):
    live: GroupRevenue
    control: GroupRevenue
    difference: Estimate | None  # Live minus control. None if a group is empty.


def compare_groups(
    sales: pl.DataFrame, settings: ExperimentSettings, start: date, today: date
) -> ExperimentResult:
    """Compare revenue from `start` through `today`. `sales` is from `add_values`.

    The population is the customers who ordered in the year before `start`, which the treatment
    cannot have changed. The difference is adjusted for their revenue of that year (CUPED).
    """
    day, value, first_day = pl.col("day"), pl.col("value"), to_epoch_day(start)
    customers = (
        sales.drop_nulls("customer_id")
        .filter(day.is_between(first_day - YEAR_DAYS, to_epoch_day(today)))
        .group_by("customer_id")
        .agg(
            day.min(),
            before=value.filter(day < first_day).sum(),
            after=value.filter(day >= first_day).sum(),
        )
        .filter(day < first_day)
    )
    is_control = np.fromiter(map(settings.is_in_control_group, customers["customer_id"]), bool)
    before, after = customers["before"].to_numpy(), customers["after"].to_numpy()
    masks = (~is_control, is_control)
    live, control = (GroupRevenue(int(mask.sum()), _estimate_mean(after[mask])) for mask in masks)
    if not (live.customer_count and control.customer_count):
        return ExperimentResult(live, control, None)
    centered = before - before.mean()
    slope = centered @ after / (centered @ centered) if centered.any() else 0
    first, second = (_estimate_mean((after - slope * centered)[mask]) for mask in masks)
    margin = None
    if first.margin is not None and second.margin is not None:
        margin = math.hypot(first.margin, second.margin)
    return ExperimentResult(live, control, Estimate(first.mean - second.mean, margin))


def _estimate_mean(values: FloatArray) -> Estimate:
    if len(values) < MIN_GROUP_SIZE:
        return Estimate(float(values.sum()) / max(len(values), 1), None)
    margin = _NORMAL_P975 * values.std(ddof=1) / math.sqrt(len(values))
    return Estimate(float(values.mean()), float(margin))
