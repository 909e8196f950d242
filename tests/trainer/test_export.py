"""The exported modules, as published for the sample plant."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise
from statistics import median

import numpy as np
import polars as pl
import pytest
import torch

from canship.core.artifacts.id_maps import IdMaps
from canship.core.artifacts.repository import ModelRepository
from canship.core.artifacts.signature import CUSTOMER_FEATURES, RANKER
from canship.core.features.encoding import RankerQuery
from canship.core.features.reasons import build_reason
from canship.server.inference import cuda_graphs
from canship.trainer.data.training_data import TrainingData
from canship.trainer.export import SimilarItems
from canship.trainer.ranking.predictor import Predictor


@pytest.fixture(scope="module")
def published_model(new_trained_plant):
    settings = new_trained_plant()
    bundle = ModelRepository(settings.model_repository).open_bundle(1)
    return TrainingData.from_store(settings), Predictor(
        bundle.load_module(RANKER), IdMaps.from_bundle(bundle)
    )


def predict_lines(published_model, *queries):
    """Return {SKU: (score, quantity, reason)} for each query, by descending score."""
    data, predictor = published_model
    skus = predictor.id_maps.skus
    return [
        {
            skus[item]: (score, quantity, build_reason(*encoded, skus, {}))
            for item, score, quantity, encoded in zip(
                *(output.tolist() for output in row), strict=True
            )
            if item
        }
        for outputs in predictor.predict_batches(data, queries)
        for row in zip(*outputs, strict=True)
    ]


def get_purchased_skus(published_model, customer_id):
    return set(published_model[0].interactions.purchases.filter(customer_id=customer_id)["sku"])


def test_ranker_omits_excluded_basket_and_purchased_items(published_model):
    purchased = get_purchased_skus(published_model, "C1001")
    (default,) = predict_lines(published_model, RankerQuery("C1001"))
    first, second, *_ = default
    new, filtered = predict_lines(
        published_model,
        RankerQuery("C1001", only_new=True, candidates=sorted(purchased)),
        RankerQuery("C1001", basket=[first], excluded=[second], candidates=[first, second]),
    )
    assert purchased & set(default) and len(new) >= 100 and not purchased & set(new)
    assert len(filtered) >= 100 and not {first, second} & set(filtered)
    scores = [score for score, *_ in default.values()]
    assert scores == sorted(scores, reverse=True)


def test_ranker_scores_every_requested_candidate(published_model):
    skus = published_model[1].id_maps.skus[1:]
    full, subset, combined = predict_lines(
        published_model,
        RankerQuery("C1001", candidates=skus, only_candidates=True),
        RankerQuery("C1001", candidates=skus[:3], only_candidates=True),
        RankerQuery("C1001", candidates=skus[:3]),
    )
    assert set(full) == set(skus) and set(subset) == set(skus[:3]) and set(subset) < set(combined)


def test_ranker_output_is_independent_of_batch(published_model):
    skus = published_model[1].id_maps.skus[1:]
    queries = [
        RankerQuery("C1002"),
        RankerQuery("C1003", only_new=True),
        RankerQuery("nobody", basket=["SEL-101"]),
    ]
    other_queries = [
        RankerQuery(f"C{1010 + n}", basket=skus[:n], candidates=skus[: 4 * n]) for n in range(40)
    ]
    for query, batched in zip(
        queries, predict_lines(published_model, *queries, *other_queries), strict=False
    ):
        (unbatched,) = predict_lines(published_model, query)
        assert set(unbatched) == set(batched)
        for sku, (score, *rest) in unbatched.items():
            assert (pytest.approx(score, abs=1e-3), *rest) == batched[sku]


@torch.inference_mode()
def test_gpu_path_returns_same_lines_and_ignores_invalid_indexes(published_model):
    data, predictor = published_model
    skus = predictor.id_maps.skus[1:]
    queries = [
        RankerQuery(f"C{1001 + n}", n % 3 == 1, skus[: n % 4], skus[9 : 9 + n], excluded=skus[-3:])
        for n in range(40)
    ]
    queries += [RankerQuery("nobody"), RankerQuery("nobody", candidates=skus, only_candidates=True)]
    [arrays] = predictor.encode_batches(data, queries, len(queries))
    inputs = list(map(torch.from_numpy, arrays.values()))
    padded = cuda_graphs.create_padded_inputs(*cuda_graphs.GRAPH_SHAPES[3], "cpu")
    torch.jit.script(cuda_graphs.copy_padded_inputs)(inputs, padded)
    padded[0][:, CUSTOMER_FEATURES.index("index")] = 10**6
    padded[1][:, -1], padded[3][:, -1], padded[4][:, -1] = -1, len(skus) + 1, 10**6

    def map_lines(outputs):
        rows = zip(*(output.tolist() for output in outputs), strict=True)
        return [{item: line for item, *line in zip(*row, strict=True) if item} for row in rows]

    outputs = predictor.ranker.rank_with_fixed_shapes(padded)
    actual = map_lines(torch.jit.script(cuda_graphs.copy_unpadded_outputs)(inputs, padded, outputs))
    assert actual == [
        {item: [pytest.approx(score, abs=1e-3), *rest] for item, (score, *rest) in row.items()}
        for row in map_lines(predictor.ranker(*inputs))
    ]


def test_unknown_customer_gets_basket_complements(published_model):
    (lines,) = predict_lines(published_model, RankerQuery("nobody", basket=["SEL-101"]))
    assert "ORG-101" in list(lines)[:3]
    assert lines["ORG-101"][2].facts["sku"] == "SEL-101"


def test_reasons_and_quantities_match_order_history(published_model):
    interactions = published_model[0].interactions
    today = interactions.last_order_date
    orders, days = defaultdict(dict), defaultdict(Counter)
    for order_id, customer_id, sku, quantity, day, _ in interactions.purchases.iter_rows():
        orders[sku][order_id] = (today - day).days
        days[customer_id, sku][day] += quantity
    views = interactions.events.filter(~pl.col("kind").is_in(["rate", "return"]))
    views = Counter(views.select("customer_id", "sku").rows())

    queries = [RankerQuery(f"C{1001 + n}", basket=["BRG-102"] * (n % 2)) for n in range(40)]
    codes = set()
    for query, lines in zip(queries, predict_lines(published_model, *queries), strict=True):
        known_skus = {*query.basket, *get_purchased_skus(published_model, query.customer_id)}
        known_skus |= {sku for customer_id, sku in views if customer_id == query.customer_id}
        for sku, (_, quantity, line_reason) in lines.items():
            code, facts = line_reason.code, line_reason.facts
            ordered = sorted(days[query.customer_id, sku])
            gaps = [(later - earlier) / timedelta(1) for earlier, later in pairwise(ordered)]
            ages = orders[sku].values()
            expected = {
                "usual_gap_days": round(median(gaps or [0])),
                "order_days": len(ordered),
                "orders_together": len(orders[sku].keys() & orders[facts.get("sku")].keys()),
                "recent_orders": sum(age < 28 for age in ages),
                "earlier_orders": sum(28 <= age < 56 for age in ages),
                "times": views[query.customer_id, sku],
            }
            if ordered:
                expected["days_since_last"] = (today - ordered[-1]).days
                assert quantity in days[query.customer_id, sku].values()
            assert quantity > 0
            assert all(facts[name] == str(expected[name]) for name in expected.keys() & facts)
            assert "sku" not in facts or facts["sku"] in known_skus
            assert (
                code != "due_for_reorder"
                or expected["days_since_last"] >= expected["usual_gap_days"]
            )
            codes.add(code)
    assert len(codes) >= 7


def test_training_learns_supply_signal_weights(published_model):
    assert published_model[1].id_maps.has_supply_weights


def test_similar_items_are_sorted_and_exclude_query_item():
    vectors = torch.tensor([[0, 0], [1, 0], [0.6, 0.8], [0.8, 0.6], [-1, 0], [0, 0]])
    items, similarities = SimilarItems(vectors)(torch.tensor([[1], [5]], dtype=torch.int32))
    assert items[0, :3].tolist() == [3, 2, 0] and not items[1].any()
    np.testing.assert_allclose(similarities[0, :3], [0.8, 0.6, 0])
