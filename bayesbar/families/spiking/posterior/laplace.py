"""A correlogram's smooth background, integrated out by Laplace's method."""

from typing import NamedTuple

import numpy as np

from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

_MAX_NEWTON_STEPS = 40
_MAX_CUBIC_TERM, _MAX_FINAL_STEP = 0.3, 0.2  # below these, the last step's expansion is accurate
_MAX_LOG_STEP = 1.5


class Background(NamedTuple):
    """A mixture of Gaussian processes on the log of a correlogram's mean."""

    bases: np.ndarray  # (class, coefficient, lag); the coefficients are standard normal
    ranks: np.ndarray  # the rows of each basis in use
    log_weights: np.ndarray


class BackgroundFit(NamedTuple):
    """The mixture's evidence, and the mode of its most probable class."""

    log_evidence: float
    mean: np.ndarray  # (lag,)
    whitened_basis: np.ndarray  # (coefficient, lag): its Gram matrix is the log mean's posterior covariance


@compile_kernel(fastmath=VECTOR_MATH, inline="always")
def compute_dot(first: np.ndarray, second: np.ndarray) -> float:
    """A dot product over the length of `first`, without the overhead of BLAS."""
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@compile_kernel(fastmath=VECTOR_MATH)
def fit_class(
    counts: np.ndarray, expected: np.ndarray, basis: np.ndarray, log_gain: np.ndarray, factor: np.ndarray
) -> float:
    """The log evidence of Poisson counts with mean `expected` × exp(background), less Σ counts log expected.

    `log_gain` holds the start and receives the mode. `factor` receives the Hessian's Cholesky factor.
    """
    rank, n_lags = basis.shape
    mean, residual, weighted = np.empty(n_lags), np.empty(n_lags), np.empty(n_lags)
    solution, log_evidence = np.empty(rank), 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        # Iteratively reweighted least squares, which may start outside the span of the basis.
        log_evidence = 0.0
        for lag in range(n_lags):
            mean[lag] = expected[lag] * np.exp(log_gain[lag])
            residual[lag] = counts[lag] - mean[lag] + mean[lag] * log_gain[lag]
        determinant = 1.0
        for row in range(rank):
            for lag in range(n_lags):
                weighted[lag] = basis[row, lag] * mean[lag]
            for column in range(row + 1):
                value = compute_dot(weighted, basis[column])
                for inner in range(column):
                    value -= factor[row, inner] * factor[column, inner]
                factor[row, column] = value / factor[column, column] if column < row else np.sqrt(1 + value)
            value = compute_dot(residual, basis[row])
            for inner in range(row):
                value -= factor[row, inner] * solution[inner]
            solution[row] = value / factor[row, row]
            determinant *= factor[row, row]
        for lag in range(n_lags):
            weighted[lag] = -log_gain[lag]
        for row in range(rank - 1, -1, -1):
            value = solution[row]
            for inner in range(row + 1, rank):
                value -= factor[inner, row] * solution[inner]
            value /= factor[row, row]
            solution[row] = value
            log_evidence -= value * value / 2
            for lag in range(n_lags):
                weighted[lag] += value * basis[row, lag]
        largest, cubic = 0.0, 0.0
        for lag in range(n_lags):
            change = weighted[lag]
            largest, cubic = max(largest, abs(change)), cubic + mean[lag] * abs(change) ** 3
            growth = 1 + change * (1 + change * (1 / 2 + change / 6))
            log_evidence += counts[lag] * (log_gain[lag] + change) - mean[lag] * growth
        log_evidence -= np.log(determinant)
        for lag in range(n_lags):
            log_gain[lag] += weighted[lag] * min(1.0, _MAX_LOG_STEP / (largest + 1e-12))
        if cubic < _MAX_CUBIC_TERM and largest < _MAX_FINAL_STEP:
            break
    return log_evidence


@compile_kernel(fastmath=VECTOR_MATH)
def fit_background(
    counts: np.ndarray, expected: np.ndarray, background: Background, class_evidence: np.ndarray
) -> BackgroundFit:
    """Fit every class. `class_evidence` receives their log evidences, without their prior weights."""
    n_classes, max_rank, n_lags = background.bases.shape
    log_gain = np.full(n_lags, np.log((counts.sum() + 0.5) / (expected.sum() + 0.5)))
    factor, best_factor = np.empty((max_rank, max_rank)), np.empty((max_rank, max_rank))
    mean, best, best_value, offset = np.empty(n_lags), 0, -np.inf, 0.0
    for lag in range(n_lags):
        offset += counts[lag] * np.log(expected[lag] + 1e-300)
    for index in range(n_classes):
        basis = background.bases[index, : background.ranks[index]]
        class_evidence[index] = offset + fit_class(counts, expected, basis, log_gain, factor)
        if class_evidence[index] + background.log_weights[index] > best_value:
            best, best_value = index, class_evidence[index] + background.log_weights[index]
            factor, best_factor = best_factor, factor
            for lag in range(n_lags):
                mean[lag] = expected[lag] * np.exp(log_gain[lag])
    total = 0.0
    for index in range(n_classes):
        total += np.exp(class_evidence[index] + background.log_weights[index] - best_value)
    whitened = background.bases[best, : background.ranks[best]].copy()
    for row in range(len(whitened)):
        for column in range(row):
            for lag in range(n_lags):
                whitened[row, lag] -= best_factor[row, column] * whitened[column, lag]
        for lag in range(n_lags):
            whitened[row, lag] /= best_factor[row, row]
    return BackgroundFit(best_value + np.log(total), mean, whitened)


@compile_kernel()
def fit_backgrounds(
    counts: np.ndarray, expected: np.ndarray, background: Background
) -> tuple[np.ndarray, np.ndarray]:
    """For (pair, lag) arrays, the (pair, class) log evidences and the fitted means."""
    class_evidence, means = np.empty((len(counts), len(background.ranks))), np.empty(counts.shape)
    for pair in range(len(counts)):
        mean = fit_background(counts[pair], expected[pair], background, class_evidence[pair]).mean
        for lag in range(len(mean)):
            means[pair, lag] = mean[lag]
    return class_evidence, means
