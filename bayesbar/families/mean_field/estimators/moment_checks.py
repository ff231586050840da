"""Checks of the mean-field model that need only the counts per node and per step: O(N + T).

With f = K/N of the nodes observed, a = γp, δ = r₊ − r₋ and ρ = aδ, the number y of active nodes obeys

    y(t + 1) = constant + ρ y(t) + noise,    Var(noise) = (1 + ρ² (1 − 2f) + f a²) × binomial variance,

and the noise is uncorrelated with y(t − 1) and earlier, and at f = 1 with y(t) too. Each check compares a
statistic with its range over every a that the data allow, so none depends on the point estimate.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from bayesbar.data.statistics import Statistics
from bayesbar.families.mean_field.theory import compute_drive_power
from bayesbar.simulation.graphs import count_excitatory_nodes
from bayesbar.support.kernels import compile_kernel

CHECK_NAMES = ("synchrony", "autocorrelation", "memory", "rate_spread")
_MAX_SCORE = 3.5  # standard errors
_TAIL_PROBABILITY = 1e-4  # of the χ² bound on the variance of the rates
_FINITE_SIZE_TOLERANCE = 1.0  # divided by N: how far one graph moves a correlation or a variance ratio
_TIME_CONSTANTS = (2, 10, 200)  # of the moving averages that the memory check uses, in steps
_MIN_TRANSITIONS = 20  # below this, standard errors are unreliable and the checks of y(t) pass


class _Estimate(NamedTuple):
    value: float
    margin: float  # _MAX_SCORE standard errors, plus the finite-size tolerance


class _PopulationFit(NamedTuple):
    """Statistics of the least-squares regression of y(t + 1) on y(t)."""

    slope: _Estimate
    variance_ratio: _Estimate  # of the residuals, over the binomial variance
    memory: list[_Estimate]  # the residuals' correlation with each moving average of y up to t − 1
    memory_per_slope: list[float]  # what a unit error in the slope adds to each of those correlations


def run_moment_checks(counts: Statistics, r_plus: float, n_population: int) -> list[str]:
    """For each of `CHECK_NAMES`, why `counts` of some of `n_population` nodes fail it, or "" if they pass."""
    r_plus = count_excitatory_nodes(n_population, r_plus) / n_population
    imbalance, fraction = 2 * r_plus - 1, counts.n_nodes / n_population
    if (fit := _fit_population(counts, _FINITE_SIZE_TOLERANCE / n_population)) is None:
        return ["", "", "", _check_rate_spread(counts, r_plus, n_population, 1.0)]

    # The observed labels are a sample, whose imbalance differs from the network's.
    label_error = fraction * math.sqrt((1 - imbalance**2) * (1 - fraction) / counts.n_nodes)
    slope = _Estimate(fit.slope.value, fit.slope.margin + _MAX_SCORE * label_error)
    # The slope lies between f ρ and ρ, which bounds the strength a.
    min_strength, max_strength = 0.0, 1.0
    if imbalance:
        signed_slope = slope.value * math.copysign(1, imbalance)
        min_strength = min(max(signed_slope - slope.margin, 0) / abs(imbalance), 1) * (fraction == 1)
        max_strength = min((max(signed_slope, 0) + slope.margin) / abs(imbalance) / fraction, 1)
    excess_per_square = imbalance**2 * (1 - 2 * fraction) + fraction
    slope_error = max(max_strength * abs(imbalance) - abs(slope.value), 0) * (fraction < 1)
    memory_ranges = [
        (correlation, -abs(sensitivity) * slope_error, abs(sensitivity) * slope_error)
        for correlation, sensitivity in zip(fit.memory, fit.memory_per_slope, strict=True)
    ]
    return [
        _check_range(
            "The number of active nodes has {:.3g} times the variance of independent nodes, given the "
            "previous step",
            fit.variance_ratio,
            1 + excess_per_square * min_strength**2,
            1 + excess_per_square * max_strength**2,
        ),
        _check_range(
            "The number of active nodes has a lag-1 autocorrelation of {:.2g}",
            slope,
            min(imbalance, 0),
            max(imbalance, 0),
        ),
        _check_range(
            "Given the previous step, the number of active nodes has a correlation of {:.2g} with its "
            "earlier values",
            *max(memory_ranges, key=lambda item: (abs(item[0].value) - item[2]) / item[0].margin),
        ),
        _check_rate_spread(counts, r_plus, n_population, max_strength),
    ]


def _check_range(template: str, estimate: _Estimate, minimum: float, maximum: float) -> str:
    minimum, maximum = minimum - estimate.margin, maximum + estimate.margin
    if minimum <= estimate.value <= maximum:
        return ""
    return f"{template.format(estimate.value)}; the model allows {minimum:.3g} to {maximum:.3g}."


def _check_rate_spread(counts: Statistics, r_plus: float, n_population: int, max_strength: float) -> str:
    """The graph gives the rates a variance of b c(m)/N, and γ ≤ 1 bounds b by a (1 − a)."""
    rates, degrees_of_freedom = counts.node_counts / counts.n_steps, counts.n_nodes - 1
    mean = float(rates.sum()) / counts.n_nodes
    rates -= mean
    observed, strength = math.sqrt(rates @ rates / degrees_of_freedom), min(max_strength, 0.5)
    graph_variance = strength * (1 - strength) * compute_drive_power(mean, r_plus) / n_population
    # The last term covers the Poisson tail of nodes with few events.
    sampling_variance = (mean * (1 - mean) + 1 / counts.n_steps) / counts.n_steps
    inflation = chdtri(degrees_of_freedom, _TAIL_PROBABILITY) / degrees_of_freedom
    maximum = math.sqrt((graph_variance + sampling_variance) * inflation)
    if observed <= maximum:
        return ""
    return f"The nodes' rates have a standard deviation of {observed:.2g}; the model allows {maximum:.2g}."


def _fit_population(counts: Statistics, tolerance: float) -> _PopulationFit | None:
    """The regression, or None if it is undefined. `tolerance` is added to each margin."""
    n = counts.n_transitions
    if n < _MIN_TRANSITIONS:
        return None
    slope, past_squares, totals, memory_totals = _sum_residual_products(
        counts.population, counts.trial_lengths, counts.n_nodes
    )
    squares, binomial_variance, excess_squares, slope_squares = totals
    if not binomial_variance + squares:
        return None

    def create_estimate(total: float, variance: float, scale: float) -> _Estimate:
        scale = max(scale, 1e-12)
        return _Estimate(total / scale, _MAX_SCORE * math.sqrt(variance) / scale + tolerance)

    # Each variance is the larger of the sandwich and the Gaussian one: rare events make either too small.
    slope_variance = max(slope_squares, squares * past_squares / n)
    excess_variance = max(
        excess_squares - (squares - binomial_variance) ** 2 / n, 2 * max(squares, binomial_variance) ** 2 / n
    )
    memory, memory_per_slope = [], []
    for products, product_squares, average_squares, past_products in memory_totals.tolist():
        scale = math.sqrt(max(squares, binomial_variance) * average_squares)
        memory.append(create_estimate(products, max(product_squares, scale**2 / n), scale))
        memory_per_slope.append(past_products / max(scale, 1e-12))
    return _PopulationFit(
        create_estimate(slope * past_squares, slope_variance, past_squares),
        create_estimate(squares, excess_variance, binomial_variance),
        memory,
        memory_per_slope,
    )


@compile_kernel()
def _regress_on_previous(
    population: np.ndarray, trial_lengths: np.ndarray
) -> tuple[float, float, float, float]:
    """The slope, the means of y(t) and y(t + 1), and the centered sum of squares of y(t)."""
    start = past_sum = future_sum = past_squares = products = 0
    for length in trial_lengths:
        trial = population[start : start + length]
        for t in range(length - 1):
            past, future = int(trial[t]), int(trial[t + 1])
            past_sum, future_sum = past_sum + past, future_sum + future
            past_squares, products = past_squares + past * past, products + past * future
        start += length
    n = len(population) - len(trial_lengths)
    past_mean, future_mean = past_sum / n, future_sum / n
    centered_squares = max(past_squares - past_sum * past_mean, 0.0)
    slope = (products - past_sum * future_mean) / centered_squares if centered_squares else 0.0
    return slope, past_mean, future_mean, centered_squares


@compile_kernel()
def _sum_residual_products(
    population: np.ndarray, trial_lengths: np.ndarray, n_nodes: int
) -> tuple[float, float, tuple[float, float, float, float], np.ndarray]:
    """The sums over transitions that `_fit_population` unpacks."""
    slope, past_mean, future_mean, past_squares = _regress_on_previous(population, trial_lengths)
    squares = binomial_total = excess_squares = slope_squares = 0.0
    averages, memory_totals = np.zeros(len(_TIME_CONSTANTS)), np.zeros((len(_TIME_CONSTANTS), 4))
    start, pair_scale = 0, 1 / (n_nodes - 1)
    for length in trial_lengths:
        trial, averages[:] = population[start : start + length], 0.0
        for t in range(length - 1):
            past, future = trial[t] - past_mean, float(trial[t + 1])
            residual = future - future_mean - slope * past
            binomial_variance = future * (n_nodes - future) * pair_scale  # unbiased, given the past
            squares += residual**2
            binomial_total += binomial_variance
            excess_squares += (residual**2 - binomial_variance) ** 2
            slope_squares += (residual * past) ** 2
            for k in range(len(_TIME_CONSTANTS)):
                average = averages[k]
                memory_totals[k, 0] += residual * average
                memory_totals[k, 1] += (residual * average) ** 2
                memory_totals[k, 2] += average**2
                memory_totals[k, 3] += past * average
                averages[k] = average * (1 - 1 / _TIME_CONSTANTS[k]) + past
        start += length
    return slope, past_squares, (squares, binomial_total, excess_squares, slope_squares), memory_totals
