"""A quadratic surrogate for each row's log-likelihood. It guides proposals and never decides one."""

from typing import NamedTuple

import numpy as np

from bayesbar.families.bar.likelihood import (
    Transitions,
    compute_curvature,
    predict_probabilities,
    sum_derivatives,
)
from bayesbar.families.bar.posterior.proposals import inner_kernel

_MIN_PAIR_CORRELATION = 0.6  # from here, single-weight moves mix slowly between two sources
_MAX_PARENTS = 12  # a row with more has small weights, and is much like the average


class Surrogate(NamedTuple):
    """linear_term · v − ½ vᵀHv for each target, in v = (weights, level).

    The level is baseline + centre · weights, and the centre uncouples it from the weights.
    H has the exact diagonal, `scale` squared, and is
    exact among a target's few parents. Its other correlations are those of the targets' average Hessian,
    which takes N² numbers in place of N³.
    """

    correlation: np.ndarray  # (source, source)
    correlated_pairs: np.ndarray  # (pair, 2): sources between which weight moves directly
    n_parents: np.ndarray  # (target,)
    parents: np.ndarray  # (target, parent)
    parent_correlation: np.ndarray  # (target, parent, parent)
    centre: np.ndarray  # (target, source)
    scale: np.ndarray  # (target, source + 1)
    linear_term: np.ndarray  # (target, source + 1)


def build_surrogate(data: Transitions, rows: np.ndarray) -> Surrogate:
    """The surrogate that has the exact slope at `rows`."""
    n, probabilities = len(rows), np.empty(data.states.shape[1])
    slopes, curvatures, shared_terms = np.empty_like(rows), np.empty_like(rows), np.zeros_like(probabilities)
    n_parents, parents = np.zeros(n, np.int64), np.zeros((n, _MAX_PARENTS), np.int64)
    parent_correlation = np.zeros((n, _MAX_PARENTS, _MAX_PARENTS))
    for i, row in enumerate(rows):
        predict_probabilities(data, row, probabilities)
        slopes[i] = sum_derivatives(data, i, probabilities, 1)[1]
        terms, curvatures[i] = sum_derivatives(data, i, probabilities, 2)
        shared_terms += terms / curvatures[i, -1]
        own = np.flatnonzero(row[:-1] ** 2 * curvatures[i, :-1] > 1)
        if 1 < (k := len(own)) <= _MAX_PARENTS:
            n_parents[i], parents[i, :k] = k, own
            parent_correlation[i, :k, :k] = _compute_correlation(
                data.states[own], terms, curvatures[i, [*own, n]]
            )
    shared = _compute_correlation(data.states, shared_terms, (curvatures / curvatures[:, -1:]).sum(axis=0))

    centre = np.clip(curvatures[:, :-1] / curvatures[:, -1:], 0, 1)
    scale = np.sqrt(curvatures * np.column_stack([1 - centre, np.ones(n)]))
    scaled = scale[:, :-1] * rows[:, :-1]
    hessian_product = scaled @ shared
    for i, k in enumerate(n_parents.tolist()):
        own = parents[i, :k]
        hessian_product[i, own] += (parent_correlation[i, :k, :k] - shared[np.ix_(own, own)]) @ scaled[i, own]
    slopes[:, :-1] += scale[:, :-1] * hessian_product - centre * slopes[:, -1:]
    slopes[:, -1] += curvatures[:, -1] * (rows[:, -1] + (centre * rows[:, :-1]).sum(axis=1))
    return Surrogate(
        shared, _find_correlated_pairs(shared), n_parents, parents, parent_correlation, centre, scale, slopes
    )


@inner_kernel
def swap_parents(surrogate: Surrogate, target: int) -> None:
    """Put a target's own correlations into the shared matrix. A second call takes them out again."""
    shared, own, parents = surrogate.correlation, surrogate.parent_correlation, surrogate.parents
    for a in range(surrogate.n_parents[target]):
        for b in range(surrogate.n_parents[target]):
            j, k = parents[target, a], parents[target, b]
            shared[j, k], own[target, a, b] = own[target, a, b], shared[j, k]


def _compute_correlation(states: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> np.ndarray:
    hessian = compute_curvature(states, terms, sums).weight_hessian
    spread = np.sqrt(np.diagonal(hessian) + 1e-12 * sums[-1])  # a constant source is correlated with nothing
    correlation = hessian / np.outer(spread, spread)
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation + correlation.T) / 2  # the sampler is exact only if this is symmetric


def _find_correlated_pairs(correlation: np.ndarray) -> np.ndarray:
    """Each source with its most correlated source, where that exceeds _MIN_PAIR_CORRELATION."""
    similarity = np.abs(correlation - np.eye(len(correlation))).round(4)  # so that copies tie
    pairs = np.column_stack([np.arange(len(similarity)), similarity.argmax(axis=1)])
    return np.ascontiguousarray(pairs[similarity.max(axis=1) > _MIN_PAIR_CORRELATION])
