"""Least squares of each node's next state on the present one, from the count matrices."""

from collections.abc import Iterator

import numpy as np

from bayesbar.data.raster import Raster
from bayesbar.data.statistics import Statistics

SINGULAR_EIGENVALUE = 1e-11  # of the correlation matrix; one differing row in 10⁹ still exceeds it
_BLOCK_SITES = 2**19


class LeastSquares:
    """The unconstrained regression. Where the design is singular, one of its solutions.

    A positive `ridge` is added to the Gram matrix's diagonal, so that no source is `dependent`.
    """

    def __init__(self, counts: Statistics, ridge: float = 0.0) -> None:
        self.counts, pairs = counts, counts.get_pair_counts()
        gram, cross = counts.centred_products()
        self.is_constant = pairs.past_counts % counts.n_transitions == 0
        scale = np.where(self.is_constant, 0, 1 / np.sqrt(np.maximum(np.diagonal(gram), 0.25)))
        self.correlation = gram * np.outer(scale, scale)
        if ridge:
            self.dependent = np.zeros(counts.n_nodes, bool)
            self.inverse_gram = np.linalg.inv(gram + ridge * np.eye(counts.n_nodes))
            self.weights = (self.inverse_gram @ cross.T).T
        else:
            values, vectors = np.linalg.eigh(self.correlation)
            kept = values > SINGULAR_EIGENVALUE
            self.dependent = (vectors[:, ~kept] ** 2).sum(axis=1) > 1e-10
            whitening = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
            self.inverse_gram = whitening @ whitening.T
            self.weights = cross @ self.inverse_gram
        self._past_means = pairs.past_counts / counts.n_transitions
        self.baseline = pairs.future_counts / counts.n_transitions - self.weights @ self._past_means

    def iterate_influences(self, raster: Raster) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks of (past, future, influence). Row i's (weights, baseline) are Σₜ futureₜᵢ influenceₜ."""
        rows, size = raster.past_rows, max(_BLOCK_SITES // raster.n_nodes, 1024)
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            past = raster.x[block].astype(float)
            on_weights = (past - self._past_means) @ self.inverse_gram
            on_baseline = 1 / len(rows) - on_weights @ self._past_means
            yield past, raster.x[block + 1], np.column_stack([on_weights, on_baseline])
