import numpy as np
import pytest

from canship.core.features.histories import CustomerHistories
from canship.trainer.quantities import fit_quantity_model
from tests.support.histories import build_orders, build_training_data

WEEKS = 20


def generate_alternating_lines(customer_count):
    """Each customer alternates between a small and a large quantity of A, and takes 0.5 of B."""
    for customer in range(customer_count):
        for week in range(WEEKS):
            size = (1 + customer % 7) * (3 if (week + customer) % 2 else 1)
            yield f"C{customer}", "A", 7 * week, size
            yield f"C{customer}", "B", 7 * week, 0.5


@pytest.fixture(scope="module")
def histories():
    orders = build_orders(generate_alternating_lines(600))
    events = "customer_id,sku,kind,occurred_at\nvisitor,B,view,2025-02-01"
    data = build_training_data(orders=orders, events=events, items="sku\nnever ordered")
    return CustomerHistories(data.id_maps, data.interactions, fit_quantity_model(data))


def get_estimate(histories, customer_id, sku):
    history = histories.get_history(customer_id)
    return history.estimates[history.items == histories.id_maps.item_index[sku]][0].item()[:3]


def test_model_learns_pattern_that_last_quantity_misses(histories):
    for customer in range(14):
        expected = (1 + customer % 7) * (3 if (WEEKS + customer) % 2 else 1)
        quantity, low, high = get_estimate(histories, f"C{customer}", "A")
        assert quantity == expected and expected / 2 < low <= expected <= high < 2 * expected
        assert low.is_integer() and high.is_integer()


def test_fractional_quantity_is_not_rounded(histories):
    np.testing.assert_allclose(get_estimate(histories, "C1", "B"), 0.5, atol=0.1)


def test_item_without_own_orders_gets_estimate_of_all_customers(histories):
    assert get_estimate(histories, "visitor", "B") == (0.5, 0.5, 0.5)
    unordered = histories.id_maps.item_index["never ordered"]
    assert histories.quantity_model.items.estimates[unordered].tolist() == [1, 1, 1]
