"""The stationary law of a BAR network, and the constants of the bounds of Xie, Katselis, Beck and Srikant."""

import math
from typing import NamedTuple

import numpy as np

from bayesbar.support.errors import InputError

MAX_ENUMERATED_NODES = 10  # comparing all pairs of rows of the transition matrix costs 8^N


class Dobrushin(NamedTuple):
    """Dobrushin's coefficient r if `exact`, and otherwise an upper bound on it.

    `gap` is 1 − r, which keeps its precision where r rounds to 1.
    """

    r: float
    gap: float
    exact: bool


def compute_probability_range(weights: np.ndarray, baseline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's lowest and highest probability over all states."""
    return baseline + np.minimum(weights, 0).sum(axis=-1), baseline + np.maximum(weights, 0).sum(axis=-1)


def compute_stationary_mean(weights: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """(I − W)⁻¹ baseline."""
    copy_probabilities, limit = np.abs(weights), 1 - 1e-12
    if (
        copy_probabilities.sum(axis=1).max() > limit
        and np.abs(np.linalg.eigvals(copy_probabilities)).max() > limit
    ):
        raise InputError(
            "Some nodes do nothing but copy one another, so the chain need not be ergodic. "
            "Keep the sum of their absolute weights below 1."
        )
    return np.linalg.solve(np.eye(len(baseline)) - weights, baseline)


def compute_stationary_covariance(weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The fixed point of Σ = offdiag(W Σ Wᵀ) + diag(mean (1 − mean))."""
    from scipy.sparse.linalg import LinearOperator, lgmres  # slow imports stay off start-up paths

    n = len(mean)

    def apply_operator(flat: np.ndarray) -> np.ndarray:
        propagated = weights @ flat.reshape(n, n) @ weights.T
        np.fill_diagonal(propagated, 0)
        return flat - propagated.ravel()

    operator = LinearOperator((n * n, n * n), apply_operator, dtype=float)
    flat, failed = lgmres(operator, np.diag(mean * (1 - mean)).ravel(), rtol=1e-12)
    if failed:
        raise InputError(
            "The mixing time is too long for the covariance solver to converge. Reduce the weights."
        )
    return np.asarray(flat.reshape(n, n) + flat.reshape(n, n).T) / 2


def enumerate_states(n_nodes: int) -> np.ndarray:
    """All states, as (state, node). Bit j of a state's index is node j."""
    return np.arange(2**n_nodes)[:, None] >> np.arange(n_nodes) & 1


def compute_transition_matrix(weights: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """P(next state | state)."""
    states = enumerate_states(len(baseline))
    matrix = np.ones((len(states), 1))
    for active in np.clip(baseline + states @ weights.T, 0, 1).T:
        matrix = np.hstack([matrix * (1 - active[:, None]), matrix * active[:, None]])
    return matrix


def compute_stationary_law(weights: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """The probability of each state."""
    compute_stationary_mean(weights, baseline)  # rejects a chain without a unique stationary law
    transitions = compute_transition_matrix(weights, baseline)
    return np.linalg.solve(np.eye(len(transitions)) - transitions.T + 1, np.ones(len(transitions)))


def compute_dobrushin(weights: np.ndarray, baseline: np.ndarray) -> Dobrushin:
    """The greatest total-variation distance between two rows of the transition matrix."""
    # Two copies of the chain meet in one step if every node draws afresh.
    gap = float(np.prod(np.maximum(1 - np.abs(weights).sum(axis=1), 0)))
    exact = len(baseline) <= MAX_ENUMERATED_NODES
    if exact:
        from scipy.spatial.distance import pdist

        enumerated = 1 - float(pdist(compute_transition_matrix(weights, baseline), "cityblock").max()) / 2
        gap = enumerated if enumerated > 1e-12 else gap  # below this the subtraction is rounding error
    return Dobrushin(1 - gap, gap, exact)


def compute_eigenvalue_bound(weights: np.ndarray, baseline: np.ndarray) -> float:
    """Lemma 2's lower bound on λ_min(Π), in the explicit form of equation 26."""
    lowest, highest = compute_probability_range(weights, baseline)
    x = len(baseline) * highest.max() ** 2
    return float(max(lowest.min(), 0) * max(1 - highest.max(), 0) * 2 / (2 + x + math.sqrt(x * (x + 4))))
