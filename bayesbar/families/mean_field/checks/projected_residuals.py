"""One-step residuals without each node's own past and without anything that the nodes share."""

from collections.abc import Sequence

import numpy as np

from bayesbar.data.raster import Raster
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression
from bayesbar.inference.checks.residuals import Residuals, divide_safely, sum_column_products


class ProjectedResiduals(Residuals):
    """Residuals and lagged states, both orthogonal to the population and to the factors of shared input."""

    def __init__(self, raster: Raster, regression: LaggedRegression, max_sites: int) -> None:
        self._select_rows(raster, 1, max_sites)
        n_nodes, nodes = raster.n_nodes, regression.nodes
        self.basis = np.zeros((n_nodes, regression.target_basis.shape[1]), np.float32)
        filters, own_weights = np.zeros_like(self.basis), np.zeros(n_nodes, np.float32)
        self.basis[nodes], own_weights[nodes] = regression.target_basis, regression.own_weights
        filters[nodes] = np.c_[np.ones(len(nodes)), regression.factors.filters]

        past, future = super().get_lagged_states(1), super().get_lagged_states(0)
        values = self._project(future - own_weights * past)
        # Each target has its own weight on the population and on each factor.
        predictors = np.linalg.qr(past @ filters)[0]
        values -= predictors @ (predictors.T @ values)
        self.values = values
        probabilities = np.clip(raster.x[self.rows] - values, 0, 1)
        self.variances = probabilities * (1 - probabilities)
        retained = 1 - np.sum(self.basis**2, axis=1)
        self.variances *= divide_safely(
            sum_column_products(values, values), retained * self.variances.sum(axis=0)
        )
        self.total, self.total_variance = values.sum(axis=1), self.variances.sum(axis=1)

    def get_lagged_states(self, lag: int) -> np.ndarray:
        return self.average_lags([lag])

    def average_lags(self, lags: Sequence[int]) -> np.ndarray:
        total = super().get_lagged_states(lags[0])
        for lag in lags[1:]:
            total += super().get_lagged_states(lag)
        return self._project(total / len(lags))

    def _project(self, rows: np.ndarray) -> np.ndarray:
        rows -= (rows @ self.basis) @ self.basis.T
        return rows
