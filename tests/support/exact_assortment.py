"""The exact optimum of the assortment problem, as a reference for tests and benchmarks."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp


def compute_max_filled_orders(orders, size):
    """Solve a MILP: an order's variable is at most each of its items', which sum to <= `size`."""
    order, item = orders.incidence.nonzero()
    order_count, item_count = orders.incidence.shape
    identity = sparse.eye_array(item_count + order_count, format="csr")
    is_item = np.arange(item_count + order_count) < item_count
    result = milp(
        -1.0 * ~is_item,
        integrality=is_item,
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(identity[item_count + order] - identity[item], ub=0),
            LinearConstraint(1.0 * is_item, ub=size),
        ],
        options={"mip_rel_gap": 0},
    )
    assert result.status == 0, result.message
    return round(-result.fun)
