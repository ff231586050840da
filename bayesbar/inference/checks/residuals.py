"""One-step residuals of a predictor, and scores of what still predicts them.

If the model holds, the residuals are martingale differences, independent across nodes. A sum of
residuals times anything known beforehand then has mean 0 and a variance that the predictions give.
"""

import numpy as np

from bayesbar.data.raster import Raster, count_steps_into_trial
from bayesbar.inference.predictor import Predictor
from bayesbar.support.errors import InputError

MAX_PAIR_NODES = 1000  # beyond this, scores for every pair would cost more than the fit
_MIN_ROWS = 500

type Numeric = float | np.floating | np.ndarray


class Residuals:
    """(row, node) residuals at every predictable row or, past `max_sites`, at a fixed random subset."""

    def __init__(self, raster: Raster, predictor: Predictor, max_sites: int) -> None:
        self._select_rows(raster, predictor.max_lag, max_sites)
        predicted = predictor.predict_probabilities(raster, self.rows).astype(np.float32, copy=False)
        self.values = raster.x[self.rows] - predicted
        self.variances = np.maximum(predicted * (1 - predicted), 0)
        self.total = self.values.sum(axis=1)
        self.total_variance = self.variances.sum(axis=1)

    def _select_rows(self, raster: Raster, max_lag: int, max_sites: int) -> None:
        self.raster, self.nodes, self.max_lag = raster, raster.nodes, max_lag
        self._trial_step = count_steps_into_trial(raster.trial_lengths)
        self.rows = np.flatnonzero(self._trial_step >= max_lag)
        if not len(self.rows):
            raise InputError(f"The checks need a trial of more than {max_lag} steps. Pass checks=False.")
        self.n_transitions = len(self.rows)
        max_rows = max(max_sites // raster.n_nodes, _MIN_ROWS)
        if len(self.rows) > max_rows:
            self.rows = np.sort(np.random.default_rng(0).choice(self.rows, max_rows, replace=False))

    def get_lagged_states(self, lag: int) -> np.ndarray:
        """The centred state `lag` steps before each residual, or 0 where its trial had not begun."""
        rates = (self.raster.node_counts / self.raster.n_steps).astype(np.float32)
        state = self.raster.x[np.maximum(self.rows - lag, 0)] - rates
        state[self._trial_step[self.rows] < lag] = 0
        return np.asarray(state)


def compute_score(
    total: Numeric, variance: Numeric, allowance: Numeric = 0.0, largest_term: Numeric = 1.0
) -> np.ndarray:
    """A martingale's sum, beyond an allowance, in standard errors.

    The denominator is Bernstein's, so a few coincidences between rare events do not look significant.
    """
    excess = np.maximum(np.abs(total) - allowance, 0)
    return np.asarray(np.sign(total) * divide_safely(excess, np.sqrt(variance + largest_term * excess / 3)))


def compute_joint_score(scores: np.ndarray, top_eigenvalue: float = 1.0) -> float:
    """One score for the sum of squares of many, whose correlation matrix has this top eigenvalue.

    It inverts the chi-square tail bound of Laurent and Massart (2000).
    """
    n, excess = scores.size, max(float(np.sum(scores**2)) - scores.size, 0)
    return float((np.sqrt(n + 2 * excess) - np.sqrt(n)) / np.sqrt(2 * top_eigenvalue))


def divide_safely(numerator: Numeric, denominator: Numeric) -> np.ndarray:
    """A quotient that is 0 for a constant node, whose sums are all 0."""
    return np.asarray(numerator / np.maximum(denominator, 1e-6))


def sum_column_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The diagonal of aᵀb."""
    return np.asarray(np.einsum("tn,tn->n", a, b), float)
