"""Trains the order-timing network on examples replayed from earlier days."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from canship.core.features.order_timing import (
    MIN_HISTORY_DAYS,
    MIN_REPEAT_ORDERS,
    CustomerOrders,
    compute_timing_features,
    encode_calendar,
    encode_timing_inputs,
)
from canship.trainer.forecasting.networks import TimingNetwork, fit_network

_HORIZON_DAYS = 91
_ORIGIN_HALF_LIFE_DAYS = 182
_BATCH_SIZE = 256
_ORDERS_PER_STEP = 20
_MIN_STEPS, _MAX_STEPS = 100, 1500


def train_timing_network(orders: CustomerOrders, end_day: int, seed: int) -> TimingNetwork | None:
    """Train on `orders`, which are all before `end_day`. Return None if they are too few."""
    repeat_count = len(orders.days) - len(orders.customer_ids)
    if repeat_count < MIN_REPEAT_ORDERS or end_day - orders.days.min() < MIN_HISTORY_DAYS:
        return None
    step_count = int(np.clip(repeat_count // _ORDERS_PER_STEP, _MIN_STEPS, _MAX_STEPS))
    rng, example_count = np.random.default_rng(seed), step_count * _BATCH_SIZE // 2

    # Sample (customer, origin) pairs, with a density that halves with the origin's age.
    mass = 1 - 0.5 ** ((end_day - 1 - orders.first_days) / _ORIGIN_HALF_LIFE_DAYS)
    customers = np.sort(rng.choice(len(mass), example_count, p=mass / mass.sum()))
    ages = -_ORIGIN_HALF_LIFE_DAYS * np.log2(1 - rng.random(example_count) * mass[customers])
    origins = end_day - 1 - ages.astype(np.int64)

    inputs = encode_timing_inputs(compute_timing_features(orders, customers, origins))
    features, cycle = map(torch.from_numpy, inputs)
    waits = torch.from_numpy(orders.get_wait_days(customers, origins)).float()[:, None]
    # An example is censored at `end_day`, and ends with its first order.
    last_offsets = waits.minimum(torch.from_numpy(end_day - 1 - origins)[:, None])
    days = np.arange(origins.min(), end_day)[:, None] + np.arange(_HORIZON_DAYS)
    calendars = torch.from_numpy(encode_calendar(days))
    calendar_rows = torch.from_numpy(origins - origins.min())
    offsets = torch.arange(_HORIZON_DAYS)
    day_weights = 14 / (14 + offsets)  # Short horizons are the most used.

    def compute_loss(batch: Tensor) -> Tensor:
        logits = network(features[batch], cycle[batch], calendars[calendar_rows[batch]])
        weights = (offsets <= last_offsets[batch]) * day_weights
        return binary_cross_entropy_with_logits(logits, (offsets == waits[batch]).float(), weights)

    torch.manual_seed(seed)
    network = TimingNetwork(inputs[0])
    fit_network(network, compute_loss, rng.integers(example_count, size=(step_count, _BATCH_SIZE)))
    return network
