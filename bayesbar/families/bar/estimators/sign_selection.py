"""The test by which the BAR estimators and the posterior decide whether to allow negative weights."""

import numpy as np
from scipy.special import ndtri

from bayesbar.data.raster import Raster
from bayesbar.data.statistics import statistics
from bayesbar.families.bar.options import SignedOption
from bayesbar.inference.least_squares import LeastSquares
from bayesbar.support.errors import InputError, validate_boolean
from bayesbar.support.kernels import compile_kernel
from bayesbar.support.resources import limit_blas_threads

FALSE_POSITIVE_RATE = 1e-3  # over all the scores of one data set


def validate_signed(signed: object) -> SignedOption:
    """Return `signed` as True, False or "auto"."""
    if not isinstance(signed, str):
        return validate_boolean("signed", signed)
    if signed != "auto":
        raise InputError(f'signed must be True or False, or "auto", not {signed!r}.')
    return "auto"


def select_signed(
    signed: SignedOption, fit: LeastSquares | Raster
) -> tuple[bool, dict[str, dict[str, float]]]:
    """Whether to allow negative weights, and the settings that record the test if `signed` is "auto".

    The test scores each least-squares weight and each source's sum of weights, with a Bonferroni limit.
    """
    if (signed := validate_signed(signed)) != "auto":
        return signed, {}
    if isinstance(fit, Raster):
        with limit_blas_threads():
            fit = LeastSquares(statistics(fit))
    pairs, n_nodes = fit.counts.get_pair_counts(), fit.counts.n_nodes
    # The sign of a weight that is not identified means nothing.
    variance_factors = np.diagonal(fit.inverse_gram) * ~fit.dependent
    counts = pairs.lag1, pairs.past_counts.copy(), pairs.future_counts, fit.counts.n_transitions
    score = _compute_max_negative_score(fit.weights, variance_factors, *counts)
    limit = float(-ndtri(FALSE_POSITIVE_RATE / (n_nodes * (n_nodes + 1))))
    return score > limit, {"sign_test": {"score": round(score, 3), "limit": round(limit, 3)}}


@compile_kernel()
def _compute_max_negative_score(
    weights: np.ndarray,
    variance_factors: np.ndarray,
    lag1: np.ndarray,
    past_counts: np.ndarray,
    future_counts: np.ndarray,
    n_transitions: int,
) -> float:
    """The most standard errors by which a weight, or a source's sum of weights, is below 0."""
    n_nodes, max_score = len(weights), 0.0
    weight_sums, variance_sums = np.zeros(n_nodes), np.zeros(n_nodes)
    source_rates = past_counts / n_transitions
    per_active, per_silent = 1 / np.maximum(past_counts, 1), 1 / np.maximum(n_transitions - past_counts, 1)
    for i in range(n_nodes):
        for j in range(n_nodes):
            # The target's variance depends on the source's state. Take its maximum over the rates given
            # either state, both as observed and with this weight removed.
            weight = weights[i, j]
            active, silent = lag1[i, j] * per_active[j], (future_counts[i] - lag1[i, j]) * per_silent[j]
            null_active, null_silent = (
                active - weight * (1 - source_rates[j]),
                silent + weight * source_rates[j],
            )
            minimum = min(min(active, silent), min(null_active, null_silent))
            maximum = max(max(active, silent), max(null_active, null_silent))
            rate = min(max(0.5, minimum), maximum)
            weight_sums[j] += weight
            variance_sums[j] += rate * (1 - rate)
            max_score = max(max_score, _score_negative(weight, rate * (1 - rate), variance_factors[j]))
    for j in range(n_nodes):
        max_score = max(max_score, _score_negative(weight_sums[j], variance_sums[j], variance_factors[j]))
    return max_score


@compile_kernel(inline="always")
def _score_negative(weight: float, target_variance: float, variance_factor: float) -> float:
    """Bernstein's form, for rare events: one transition moves a weight by about `variance_factor`."""
    if weight >= 0 or variance_factor <= 0:
        return 0.0
    return float(-weight / np.sqrt(variance_factor * (target_variance - weight / 3)))
