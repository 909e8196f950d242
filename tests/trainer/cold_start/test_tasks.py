"""The support sets and labels of meta-learning tasks."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import torch

from canship.core.artifacts.signature import INTERACTION_FEATURES
from canship.core.settings import Settings
from canship.trainer.cold_start.graph import InteractionGraph
from canship.trainer.cold_start.tasks import OrderTransitions, TaskSampler
from canship.trainer.item_features.tables import FeatureSnapshot
from tests.support.histories import (
    START,
    build_kit_orders,
    build_orders,
    build_training_data,
    create_feature_builder,
    get_part_sku,
)

CUTOFF = START + timedelta(21)
EARLIER_SKUS, SUPPORT_SKUS, TARGET_SKUS = (
    [get_part_sku(kit, number) for number in range(6)] for kit in range(3)
)


@pytest.fixture(scope="module")
def data():
    lines = [
        (customer, sku, day, 1)
        for customer in "XY"
        for day, skus in ((2, EARLIER_SKUS), (22, SUPPORT_SKUS), (30, TARGET_SKUS))
        for sku in skus
    ]
    events = (
        "customer_id,sku,kind,occurred_at\n"
        f"visitor,{SUPPORT_SKUS[0]},cart,2025-01-10\n"
        f"visitor,{TARGET_SKUS[0]},cart,{START + timedelta(25)}"
    )
    for sku, day in zip(EARLIER_SKUS, (1, 2, 3, 22, 23, 31), strict=True):
        events += f"\nY,{sku},cart,{START + timedelta(day)}"
    orders = pl.concat(
        [build_kit_orders(), build_orders([*lines, ("visitor", TARGET_SKUS[0], 25, 1)])]
    )
    return build_training_data(orders=orders, events=events)


@pytest.fixture(scope="module")
def snapshot(data):
    return FeatureSnapshot(
        CUTOFF, create_feature_builder(data, 7, Settings()).build_tables(CUTOFF), []
    )


def sample_tasks(data, snapshot, customer_id, target_day):
    """Return, for each task, its support lines' SKUs, its support events' SKUs and its labels."""
    transitions = OrderTransitions(data)
    rows = transitions.select_across_cutoff(snapshot, date.max).filter(
        customer_id=customer_id, target=START + timedelta(target_day)
    )
    tasks = TaskSampler(
        transitions,
        snapshot,
        InteractionGraph(data).select_popular_candidates(CUTOFF),
        rows,
        60,
        np.random.default_rng(0),
    )
    request, batch, labels, _ = tasks.build_batch(0, 60)
    assert (
        request.interactions[:, :, INTERACTION_FEATURES.index("last_day")]
        <= request.customer["today"]
    ).all()
    assert not batch.customers.any()
    skus, is_line = np.array(data.id_maps.skus), request.interactions[:, :, 0] > 0
    is_event = ~is_line & (request.history > 0)
    return [
        [
            frozenset(skus[items[row][mask[row]].numpy()])
            for items, mask in (
                (request.history, is_line),
                (request.history, is_event),
                (batch.items, labels),
            )
        ]
        for row in range(60)
    ]


def test_task_uses_first_lines_as_support_and_next_order_as_labels(data, snapshot):
    tasks = sample_tasks(data, snapshot, "X", 30)
    assert {lines for lines, *_ in tasks} == {frozenset(SUPPORT_SKUS[:size]) for size in range(6)}
    for lines, events, labels in tasks:
        assert labels == set(TARGET_SKUS) and events == (set() if lines else set(SUPPORT_SKUS[:3]))


def test_support_events_lie_between_previous_and_support_orders(data, snapshot):
    assert {events for _, events, _ in sample_tasks(data, snapshot, "Y", 30)} == {
        frozenset(EARLIER_SKUS[2:4])
    }


def test_first_order_support_excludes_same_day_events(data, snapshot):
    for task in sample_tasks(data, snapshot, "visitor", 25):
        assert task == [set(), {SUPPORT_SKUS[0]}, {TARGET_SKUS[0]}]


def test_transition_targets_lie_between_cutoff_and_end(data, snapshot):
    end = CUTOFF + timedelta(8)
    targets = OrderTransitions(data).select_across_cutoff(snapshot, end)["target"]
    assert (targets.min(), targets.max()) == (CUTOFF, end - timedelta(1))


def test_graph_features_exclude_edges_after_cutoff(data, snapshot):
    full_graph, truncated_graph = (
        InteractionGraph(data),
        InteractionGraph(data.select_before(CUTOFF)),
    )
    graph_features = full_graph.compute_features(CUTOFF, snapshot.tables)
    torch.testing.assert_close(
        graph_features, truncated_graph.compute_features(CUTOFF, snapshot.tables)
    )
    assert not torch.equal(graph_features, full_graph.compute_features(date.max, snapshot.tables))
    assert full_graph.get_columns(snapshot.tables).typed.stop == graph_features.size(1)
