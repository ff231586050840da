"""Shared input: the directions in which nodes covary more than their previous step explains."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

MAX_FACTORS = 5
_NODES_PER_FACTOR = 4
_EDGE_MARGIN = 2.0  # in Tracy–Widom units; noise passes it in 1% of recordings
# A direction that involves fewer nodes is a duplicate or a fast edge, which a check must report.
_MIN_PARTICIPATION = 3.5
_MAX_OWN_WEIGHT = 0.9
# The spiked model assumes independent rows and equal variances. With known labels, simulated column means
# have 1.5 to 2.7 times its error; the likelihood averages over that range.
_DISPERSION_FACTOR = 2.0
_MIN_RELATIVE_VARIANCE = 0.1  # keeps a nearly silent node from dominating after standardisation


class Factors(NamedTuple):
    """Each array has one column per factor."""

    loadings: np.ndarray  # (node, factor): the factor's effect on each target, up to scale
    filters: np.ndarray  # (node, factor): the weights with which the sources predict it, up to scale
    variance_share: np.ndarray  # of the residual variance of a typical node
    # The variance that the error in `filters` leaves in a column mean, per squared common offset.
    offset_dispersion: float


def find_factors(
    past: np.ndarray, responses: np.ndarray | None, eigenvalues: np.ndarray, n_transitions: int
) -> Factors:
    """The leading eigenvectors of the nodes' correlation whose residual variance exceeds the noise edge.

    Parameters
    ----------
    past : (node, component) array
        V √Λ, a root of the centred lag-0 products G, whose `eigenvalues` are Λ.
    responses : (node, component) array, optional
        The whitened responses. A short recording passes none: they would explain all of its variance.
    """
    n_nodes = len(past)
    count = min(MAX_FACTORS, n_nodes // _NODES_PER_FACTOR, past.shape[1] // _NODES_PER_FACTOR)
    if count == 0:
        return create_empty_factors(n_nodes)
    totals, own_weights = np.einsum("ik,ik->i", past, past), np.zeros(n_nodes)
    if responses is not None:
        own_weights = np.einsum("ik,ik->i", responses, past) / np.maximum(totals, 1e-9)
        own_weights = np.clip(own_weights, -_MAX_OWN_WEIGHT, _MAX_OWN_WEIGHT)
    variances = totals * (1 - own_weights**2)
    scales = np.sqrt(np.maximum(variances, _MIN_RELATIVE_VARIANCE * variances.mean()))

    def multiply_correlation(vector: np.ndarray) -> np.ndarray:
        """By the correlation of x(t + 1) − own_weights × x(t). That of x itself also reflects the labels."""
        vector = vector / scales
        product = past @ (vector @ past)
        if responses is not None:
            own = (own_weights * vector) @ past
            product -= responses @ own + own_weights * (past @ (vector @ responses - own))
        return np.asarray(product / scales)

    # This gives a more precise direction than the residuals, in which a persistent input is weaker.
    correlation = LinearOperator((n_nodes, n_nodes), multiply_correlation, dtype=float)
    values, vectors = eigsh(correlation, count, which="LA", tol=1e-2, v0=np.ones(n_nodes), rng=0)
    values, vectors = values[::-1], vectors[:, ::-1]
    loadings, filters = vectors * scales[:, None], vectors / scales[:, None]
    residual_values, traces, degrees = values, np.full(2, variances @ scales**-2.0), n_transitions
    if responses is not None:
        residual_values = np.sum((past.T @ filters) ** 2 - (responses.T @ filters) ** 2, axis=0)
        traces[1] = (totals - np.einsum("ik,ik->i", responses, responses)) @ scales**-2.0
        degrees -= past.shape[1]
        # G⁻¹ times the covariance of the nodes with a slow input, which their own past accumulates.
        filters = past @ (past.T @ (loadings / (1 - own_weights[:, None])) / eigenvalues[:, None] ** 2)
    roots = np.sqrt([n_nodes, degrees])
    edge = (roots.sum() ** 2 + _EDGE_MARGIN * roots.sum() * np.cbrt(np.sum(1 / roots))) / degrees

    kept = np.zeros(count, bool)
    for index in range(count):
        bulk = (traces[1] - residual_values[: index + 1].sum()) / (n_nodes - index - 1)
        is_diffuse = np.sum(vectors[:, index] ** 4) < 1 / min(_MIN_PARTICIPATION, 0.6 * n_nodes)
        kept[index] = is_diffuse and residual_values[index] > edge * max(bulk, 1e-9)
    if not kept.any():
        return create_empty_factors(n_nodes)
    bulks = (traces - [values[kept].sum(), residual_values[kept].sum()]) / (n_nodes - kept.sum())
    bulks = np.maximum(bulks, 1e-9)
    return Factors(
        loadings[:, kept],
        filters[:, kept],
        (residual_values[kept] - bulks[1]) / max(traces[1], 1e-9),
        _compute_offset_dispersion(values[kept] / bulks[0], filters[:, kept], n_nodes / n_transitions),
    )


def create_empty_factors(n_nodes: int) -> Factors:
    return Factors(np.empty((n_nodes, 0)), np.empty((n_nodes, 0)), np.empty(0), 0.0)


def _compute_offset_dispersion(eigenvalues: np.ndarray, filters: np.ndarray, aspect_ratio: float) -> float:
    """From the angle between a sample eigenvector and the true one in a spiked model (Paul, 2007)."""
    half = np.maximum(eigenvalues - 1 - aspect_ratio, 0) / 2
    spikes = np.maximum(half + np.sqrt(np.maximum(half**2 - aspect_ratio, 0)), np.sqrt(aspect_ratio))
    error = 1 - (1 - aspect_ratio / spikes**2) / (1 + aspect_ratio / spikes)
    uniform = filters.mean(axis=0) ** 2 / np.mean(filters**2, axis=0)
    # Regressing on a noisy profile removes only the part of the true profile that it resembles.
    remainder = error * np.maximum(1 - error / np.maximum(1 - uniform, 1e-12), 0)
    shares = uniform * spikes / (1 + spikes)
    shares /= max(shares.sum(), 1e-12)
    return _DISPERSION_FACTOR * float(np.sum(shares**2 * remainder / np.maximum(uniform, 0.05)))
