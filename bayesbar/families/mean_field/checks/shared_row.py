"""One row of weights for all nodes: a predictor for when each node's own row cannot be estimated."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from bayesbar.data.raster import Raster
from bayesbar.data.statistics import PairCounts
from bayesbar.inference.predictor import LinearPredictor
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

_MAX_ITERATIONS = 30
_TOLERANCE = 1e-3  # of the first gradient: far below the sampling error


def fit_shared_row(raster: Raster, pairs: PairCounts | None, contrast_variance: float) -> LinearPredictor:
    """A (1, source) row that predicts the population's mean, and each target's baseline.

    This is ridge regression by conjugate gradients, on the count matrix if there is one. The weights'
    mean is free, and N times their differences from it have prior variance `contrast_variance`.
    """
    x, rows, n = raster.x, raster.past_rows, raster.n_nodes
    ends = np.cumsum(raster.trial_lengths)
    past_means = (raster.node_counts - x[ends - 1].sum(axis=0, dtype=np.int64)) / len(rows)
    first_rows = x[ends - raster.trial_lengths]
    future_means = (raster.node_counts - first_rows.sum(axis=0, dtype=np.int64)) / len(rows)
    active = raster.population[rows + 1] / n
    penalty = n * np.mean(active * (1 - active)) / contrast_variance

    def multiply_gram(vector: np.ndarray) -> np.ndarray:
        if pairs is None:
            product = _sum_weighted_rows(x, rows, _multiply_rows(x, rows, vector))
        else:
            product = np.einsum("jk,k->j", pairs.lag0, vector)  # unlike @, it makes no float copy
        product -= len(rows) * (past_means @ vector) * past_means
        return np.asarray(product + penalty * (vector - vector.mean()))

    gram = LinearOperator((n, n), multiply_gram, dtype=float)
    cross = _sum_weighted_rows(x, rows, active - active.mean())
    weights, _ = cg(gram, cross, rtol=_TOLERANCE, atol=1e-10, maxiter=_MAX_ITERATIONS)
    return LinearPredictor(weights[None], future_means - weights @ past_means)


@compile_kernel(fastmath=VECTOR_MATH)
def _multiply_rows(x: np.ndarray, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """`x[rows] @ vector`, without a floating-point copy of `x`."""
    products = np.empty(len(rows))
    for k in range(len(rows)):
        row, total = x[rows[k]], 0.0
        for j in range(len(row)):
            total += np.int32(row[j]) * vector[j]
        products[k] = total
    return products


@compile_kernel(fastmath=VECTOR_MATH)
def _sum_weighted_rows(x: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`factors @ x[rows]`, likewise."""
    total = np.zeros(x.shape[1])
    for k in range(len(rows)):
        row, factor = x[rows[k]], factors[k]
        for j in range(len(row)):
            total[j] += np.int32(row[j]) * factor
    return total
