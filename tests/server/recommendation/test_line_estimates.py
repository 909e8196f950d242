"""The probability and quantity range of a line, from the sample plant's model."""

from decimal import Decimal

import pytest

from tests.support.gateway import RpcStubs, serve_in_thread


@pytest.fixture(scope="module")
def api(new_trained_plant):
    with serve_in_thread(new_trained_plant()) as address, RpcStubs(address) as api:
        yield api


def get_probabilities(api, **fields):
    lines = api.Recommend(customer_id="C1001", **fields).items
    return {line.sku: line.probability for line in lines}


def test_probability_follows_rank_and_is_independent_of_filters(api):
    probabilities = get_probabilities(api)
    skus, values = list(probabilities), list(probabilities.values())
    assert values == sorted(values, reverse=True) and 0 < values[-1] < values[0] < 1
    expected = pytest.approx({sku: probabilities[sku] for sku in skus[5:]}, rel=0.02)
    assert get_probabilities(api, excluded_skus=skus[:5], k=5) == expected
    assert get_probabilities(api, candidate_skus=skus[5:]) == expected


def test_range_contains_quantity_and_value_is_exact(api):
    lines = api.Recommend(customer_id="C1001").items
    for line in lines:
        quantity = Decimal(line.quantity)
        assert 0 < Decimal(line.quantity_low) <= Decimal(line.quantity_high) >= quantity
        assert Decimal(line.value) == quantity * Decimal(line.unit_price) > 0
    assert any(line.quantity_low != line.quantity_high for line in lines)
