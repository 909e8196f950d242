"""Low-rank purchase models. Unlike neighbor lists, they score any customer-item pair."""

import numpy as np
from scipy import sparse

from canship.trainer.item_features.tables import Matrix

RANK = 48
_POWER_ITERATIONS = 3


def compute_factors(matrix: sparse.csr_matrix) -> tuple[Matrix, Matrix]:
    """Return item factors of `matrix` [rows, items] by randomized SVD, and their ridge weights.

    Both are [items, RANK]. For a row x, `x @ factors @ weights.T` is a smoothed x.
    """
    # Damping popular items leaves more of the rank for niche items.
    damping = (np.asarray(matrix.power(2).sum(axis=0)).ravel() + 0.1) ** -0.25
    damped = matrix @ sparse.diags(damping, dtype=np.float32)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], RANK), np.float32)
    # Iterating on the [items, RANK] side only is faster than scikit-learn's range finder, which
    # also normalizes the much larger [rows, RANK] side.
    for _ in range(_POWER_ITERATIONS):
        basis = _orthonormalize_columns(damped.T @ (damped @ basis))
    projected = damped @ basis
    gram = (projected.T @ projected).astype(np.float64)
    inverse = np.linalg.inv(gram + (0.2 * np.trace(gram) / RANK + 1e-6) * np.eye(RANK))
    factors, weights = basis * damping[:, None], (matrix.T @ projected) @ inverse
    return factors.astype(np.float32), weights.astype(np.float32)


def _orthonormalize_columns(columns: Matrix) -> Matrix:
    """Directions outside the span of `columns` become zero."""
    values, vectors = np.linalg.eigh(columns.T.astype(np.float64) @ columns)
    scale = np.where(values > 1e-10 * values[-1], np.maximum(values, 1e-30) ** -0.5, 0)
    orthonormal: Matrix = columns @ (vectors * scale).astype(np.float32)
    return orthonormal
