"""The check that a fit without negative weights needs: do the data show some?"""

import numpy as np

from bayesbar.data.raster import Raster
from bayesbar.inference.checks.residuals import compute_score
from bayesbar.inference.checks.results import Check, select_max_statistic
from bayesbar.inference.least_squares import LeastSquares


def check_negative_weights(
    raster: Raster, fit: LeastSquares, weights: np.ndarray, baseline: np.ndarray
) -> Check:
    """Scores each unconstrained weight that is below zero, with the variance that the posterior predicts."""
    variance, largest_term = np.zeros_like(weights), np.zeros(len(weights))
    for past, _, influence in fit.iterate_influences(raster):
        predicted, influence = past @ weights.T + baseline, influence[:, :-1]
        variance += np.maximum(predicted * (1 - predicted), 0).T @ influence**2
        largest_term = np.maximum(largest_term, np.abs(influence).max(axis=0))
    estimate = fit.weights * ~fit.dependent  # the sign of a weight that is not identified means nothing

    def score_negative_part(total: np.ndarray, variance: np.ndarray, largest: np.ndarray) -> np.ndarray:
        unit = np.where(largest > 0, largest, 1)  # `compute_score` expects terms of about 1
        return np.asarray(compute_score(np.minimum(total, 0) / unit, variance / unit**2))

    each = score_negative_part(estimate, variance, largest_term)
    by_source = score_negative_part(estimate.sum(axis=0), variance.sum(axis=0), largest_term)
    return Check(
        "negative_weights",
        "No node makes another less likely to be active, as a fit without negative weights assumes.",
        "Inhibition or a refractory period causes this. Fit again with signed=True.",
        [
            select_max_statistic(
                each,
                estimate,
                raster.nodes,
                "Least squares gives node {node} a weight of {effect:.2g} on node {other}.",
            ),
            select_max_statistic(
                by_source,
                estimate.mean(axis=0),
                raster.nodes,
                "Least squares gives the edges from node {node} a mean weight of {effect:.2g}.",
            ),
        ],
    )
