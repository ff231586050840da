"""Proposals for one weight, or for two, given the rest of their row.

Each returns the new values and log q(old) − log q(new). Densities are with respect to a point mass at
zero plus length, as the prior's are.
"""

import math

import numpy as np
from numba.extending import register_jitable

# For kernels that only other kernels call: they compile faster without a Python entry point.
inner_kernel = register_jitable(error_model="numpy")

_LOGISTIC_VARIANCE = 0.4  # times the Laplace variance: the squared scale of a slightly wider logistic
_MAX_SURROGATE_LOG_ODDS, _MAX_EXACT_LOG_ODDS = (
    30.0,
    3.5,
)  # the largest log-odds between absent and present that a proposal uses


@inner_kernel
def _approximate_laplace(
    shape: float, slope: float, curvature: float, limit: float
) -> tuple[float, float, float]:
    """Laplace's method in log w for w^(shape − 1) exp(slope w − curvature w²/2) on (0, limit).

    Returns the peak, the scale of a matching logistic, and the logarithm of the integral.
    """
    root = math.sqrt(slope * slope + 4 * curvature * shape)
    peak = min(2 * shape / (root - slope) if slope < 0 else (root + slope) / (2 * curvature), limit)
    quadratic_term = curvature * peak * peak
    log_slope = shape + slope * peak - quadratic_term  # zero unless the limit cuts the peak off
    width = 1 / math.sqrt((shape + quadratic_term) / _LOGISTIC_VARIANCE + log_slope * log_slope)
    return peak, width, shape * math.log(peak) + slope * peak - quadratic_term / 2 + math.log(4 * width)


@inner_kernel
def _compute_cdf(limit: float, peak: float, width: float) -> float:
    return 1 / (1 + (peak / limit) ** (1 / width))


@inner_kernel
def _compute_log_density(size: float, limit: float, peak: float, width: float) -> float:
    """Of the log-logistic law cut off at `limit`. Its tails are heavier than the posterior's."""
    z = abs(math.log(size / peak)) / width
    return -z - math.log((1 + math.exp(-z)) ** 2 * width * size * _compute_cdf(limit, peak, width))


@inner_kernel
def propose_independent(
    rng: np.random.Generator,
    old: float,
    quadratic: tuple[float, float],
    slab: tuple[float, float, float],
    limits: tuple[float, float],
    exact: bool,
) -> tuple[float, float]:
    """Draw independently from an approximation of the conditional law: absent, positive or negative.

    `quadratic` is the log-likelihood's (slope at zero, curvature). `slab` is (log c, shape, decay) for
    a prior density of about c |w|^(shape − 1) exp(−decay |w|) against absence; c is infinite if the
    value cannot be absent. `limits` bound a positive and a negative size; 0 rules a negative one out.
    """
    (slope, curvature), (log_odds, shape, decay) = quadratic, slab
    bound, curvature = _MAX_EXACT_LOG_ODDS if exact else _MAX_SURROGATE_LOG_ODDS, curvature + 1e-9
    up = down = _approximate_laplace(shape, slope - decay, curvature, limits[0])
    if limits[1] > 0:
        down = _approximate_laplace(shape, -slope - decay, curvature, limits[1])
    absent = 1.0
    if log_odds == math.inf:
        absent, log_odds = 0.0, -max(up[2], down[2])
    positive = math.exp(min(max(log_odds + up[2], -bound), bound))
    negative = math.exp(min(max(log_odds + down[2], -bound), bound)) if limits[1] > 0 else 0.0

    choice, new, log_ratio = rng.random() * (absent + positive + negative), 0.0, 0.0
    if choice >= absent:
        is_positive = choice <= absent + positive
        peak, width, _ = up if is_positive else down
        limit = limits[0] if is_positive else limits[1]
        quantile = (1 - rng.random()) * _compute_cdf(limit, peak, width)
        size = peak * (quantile / (1 - quantile)) ** width
        new = size if is_positive else -size
        log_ratio -= math.log(positive if is_positive else negative) + _compute_log_density(
            size, limit, peak, width
        )
    if old > 0:
        log_ratio += math.log(positive) + _compute_log_density(old, limits[0], up[0], up[1])
    elif old < 0:
        log_ratio += math.log(negative) + _compute_log_density(-old, limits[1], down[0], down[1])
    return new, log_ratio


@inner_kernel
def propose_random_walk(rng: np.random.Generator, old: float, curvature: float) -> float:
    """A symmetric step that keeps the sign. Its size varies, since `curvature` may be far off."""
    step_scale = 8 * 0.1 ** rng.random() / math.sqrt(curvature + 10)
    new = old + step_scale * (2 * rng.random() - 1)
    return new if new * old > 0 else old


@inner_kernel
def propose_weight_split(
    rng: np.random.Generator, first: float, second: float, dense: bool
) -> tuple[float, float, float]:
    """Give the sum of two weights of one sign to the first, to the second, or uniformly to both."""
    total, fraction = first + second, rng.random()
    if first * second < 0 or total == 0:
        return first, second, 0.0
    if not dense and 3 * rng.random() < 2:
        fraction = 1.0 if fraction < 0.5 else 0.0
    splits = int(0 < fraction < 1) - int(first * second > 0)
    return fraction * total, (1 - fraction) * total, splits * math.log(abs(total))
