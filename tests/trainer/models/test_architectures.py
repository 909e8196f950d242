"""The defining computation of each network, checked against a reference implementation."""

from itertools import combinations

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from canship.trainer.embeddings.autoencoder import EMBEDDING_DIM
from canship.trainer.embeddings.pretraining import PretrainedEmbeddings
from canship.trainer.models import MODELS, id_embeddings
from canship.trainer.models.dimensions import NetworkDimensions
from canship.trainer.models.dssm import RETRIEVED_COUNT
from canship.trainer.models.nemf import solve_ridge
from canship.trainer.models.nesvd import POPULARITY_POWER
from canship.trainer.ranking.batch import CandidateBatch, HistoryBatch

ITEMS = 40
DIMENSIONS = NetworkDimensions(
    7, 2, 3, 5, ITEMS, 4, torch.tensor([0, 1, 2, 1]), torch.arange(ITEMS)
)


@pytest.fixture
def batch():
    """Customers 1 and 3 share a domain. The last customer has no history."""
    torch.manual_seed(0)
    table, items = torch.randn(ITEMS, 5), torch.arange(1, 7).expand(3, -1)
    history = torch.tensor([[8, 9, 10], [11, 12, 0], [0, 0, 0]])
    zeros = torch.zeros(3, 1, dtype=torch.long)
    history_batch = HistoryBatch(
        history, (history > 0).float(), torch.zeros(3, 3), zeros, table, zeros
    )
    features, context, user_embeddings = (
        torch.randn(3, 6, 7),
        torch.randn(3, 3),
        torch.randn(3, 2, 5),
    )
    return CandidateBatch(
        features,
        context,
        table[items],
        user_embeddings,
        items,
        torch.tensor([1, 2, 3]),
        history_batch,
    )


def compute_pairwise_products(fields):
    """Return [B, C, pairs of fields]."""
    return torch.stack([(a * b).sum(2) for a, b in combinations(fields.unbind(2), 2)], 2)


def zero_last_layer(layers):
    for weights in layers[-1].parameters():
        torch.nn.init.zeros_(weights)


def append_field(fields, field):
    return torch.cat([fields, field.expand_as(fields[:, :, 0]).unsqueeze(2)], 2)


def test_wide_deep_memorizes_item_per_domain(batch):
    network = MODELS["wide-deep"](DIMENSIONS)
    network(batch)[0, 2].backward()
    network.domain_item_weights.data += network.domain_item_weights.grad
    assert network.score_wide_part(batch).nonzero().tolist() == [[0, 2], [2, 2]]


def test_deepfm_second_order_equals_sum_of_pairwise_products(batch):
    network = MODELS["deepfm"](DIMENSIONS)
    zero_last_layer(network.deep)
    assert_close(
        network(batch),
        network.linear(batch) + compute_pairwise_products(network.fields(batch)).sum(2),
    )


def test_dlrm_top_mlp_receives_dense_vector_and_pairwise_products(batch):
    network = MODELS["dlrm"](DIMENSIONS)
    context = batch.context[:, None].expand(-1, 6, -1)
    dense = network.bottom(torch.cat([batch.features, context], 2))
    products = compute_pairwise_products(append_field(network.fields(batch), dense))
    assert_close(network(batch), network.top(torch.cat([dense, products], 2))[:, :, 0])


def test_dssm_caches_item_tower_and_retrieves_nearest_items(batch):
    network, item_features = MODELS["dssm"](DIMENSIONS), torch.randn(ITEMS, 2)
    batch.features[:, :, -2:] = item_features[batch.items]
    before = network(batch)
    towers = network.run_item_tower(torch.arange(ITEMS), batch.history.table, item_features)
    retriever = network.precompute_tables(batch.history.table, item_features)
    zero_last_layer(network.item)
    assert_close(network(batch), before)
    customers = network.customer(batch.user_embeddings, batch.customers)
    cosines = torch.cosine_similarity(customers[:, None], towers[1:], dim=2)
    nearest = 1 + cosines.argsort(1, descending=True)[:, :RETRIEVED_COUNT]
    assert torch.equal(retriever(batch.user_embeddings, batch.customers), nearest)


def test_dffm_crossing_depends_on_domain(batch):
    network = MODELS["dffm"](DIMENSIONS)
    fields = network.fields(batch)[:1].expand(3, -1, -1, -1)
    domain = network.fields.sparse.domain(batch.customers)[:, None]
    crossed = network.cross_fields(fields, domain)
    assert_close(
        crossed,
        compute_pairwise_products(fields * (1 + network.domain_gains(domain).view(3, 1, 8, -1))),
    )
    assert torch.equal(crossed[0], crossed[2]) and not torch.allclose(crossed[0], crossed[1])


def test_dffm_attention_masks_history_padding(batch):
    network, (domain, item) = MODELS["dffm"](DIMENSIONS), torch.randn(2, 3, 6, 16)
    behavior = network.attend_to_history(batch, domain, item)
    keys, values = network.keys_and_values(batch.history.table[[11, 12]]).chunk(2, 1)
    queries = network.query(torch.cat([domain[1], item[1]], 1))
    attend = torch.nn.functional.scaled_dot_product_attention
    assert_close(behavior[1], attend(queries, keys, values, scale=1))
    assert not behavior[2].any()


def test_ridge_solution_matches_augmented_least_squares():
    rng = np.random.default_rng(0)
    points, targets, weights = rng.random((9, 4)), rng.random(9), rng.random(9)
    rows = np.vstack([points * weights[:, None] ** 0.5, 0.3**0.5 * np.eye(4)])
    expected = np.linalg.lstsq(rows, np.append(targets * weights**0.5, np.zeros(4)))[0]
    batch = (torch.tensor(entry[None]).float() for entry in (points, targets, weights))
    assert solve_ridge(*batch, torch.tensor(0.3)).flatten() == pytest.approx(expected, abs=1e-5)


def test_nemf_scores_depend_on_history_and_ratings_not_customer_id(batch):
    network = MODELS["nemf"](DIMENSIONS)
    network.rating_target.weight.data = torch.tensor([[-2.0, 1.0]])

    def compute_scores(history, rating=0.0):
        items = torch.tensor([[history]]).expand(3, 1)
        history_batch = batch.history._replace(
            items=items, weights=torch.ones(3, 1), ratings=torch.full([3, 1], rating)
        )
        scores = network(batch._replace(history=history_batch))
        assert torch.equal(scores[0], scores[1])
        return scores[0].detach()

    assert [compute_scores(item).argmax() for item in (2, 5)] == [1, 4]
    assert (
        compute_scores(2, rating=1.0)[1] < compute_scores(2)[1] < compute_scores(2, rating=5.0)[1]
    )


def test_nesvd_weights_negative_gradients_by_popularity(batch):
    scores, gains = torch.zeros(3, 6, requires_grad=True), torch.eye(6)[:3]
    MODELS["nesvd"](DIMENSIONS).compute_loss(batch, scores, gains).backward()
    gradients = scores.grad[0, 1:]
    weights = (1.0 + DIMENSIONS.popularity[batch.items[0, 1:]]) ** POPULARITY_POWER
    assert_close(gradients / gradients.sum(), weights / weights.sum())
    assert gradients[-1] > gradients[0] > 0


def test_autofm_crosses_fields_with_frozen_embeddings(batch):
    network = MODELS["autofm"](DIMENSIONS)
    fields = append_field(
        network.fields(batch), network.factors(network.item_embedding(batch.items))
    )
    fields = append_field(
        fields, network.factors(network.customer_embedding(batch.customers))[:, None]
    )
    scores = network(batch)
    assert_close(scores, network.linear(batch) + compute_pairwise_products(fields).sum(2))
    scores.sum().backward()
    assert network.item_embedding.weight.grad is None and network.factors.weight.grad.any()


def test_nefm_mlp_receives_summed_pairwise_products(batch):
    network = MODELS["nefm"](DIMENSIONS)
    fields = append_field(network.fields(batch), network.customer(batch.customers)[:, None])
    summed = sum(a * b for a, b in combinations(fields.unbind(2), 2))
    expected = network.linear(batch) + summed.sum(2) + network.deep(summed)[:, :, 0]
    assert_close(network(batch), expected)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "dsc-ncf"])
def test_pretrained_embeddings_initialize_and_update_every_id_table(name):
    network, latest = (
        MODELS[name](DIMENSIONS),
        PretrainedEmbeddings(torch.randn(4, EMBEDDING_DIM), torch.randn(ITEMS, EMBEDDING_DIM)),
    )
    earlier = PretrainedEmbeddings(*(table.index_fill(0, torch.tensor(3), 0) for table in latest))
    tables = [entry for entry in network.modules() if isinstance(entry, id_embeddings.IdEmbedding)]
    assert tables
    id_embeddings.initialize_id_embeddings(network, earlier)
    for table in tables:
        assert not table.weight[3].any()
        assert table.weight.square().mean().sqrt().item() == pytest.approx(
            id_embeddings.INITIAL_RMS
        )
    id_embeddings.update_id_embeddings(network, earlier, latest)
    for table in tables:
        ratios = table.weight / getattr(latest, table.entity)[:, : table.embedding_dim]
        assert_close(ratios, ratios.mean().expand_as(ratios))
