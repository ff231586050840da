"""The collapsed lagged likelihood: column means give the mean weight, and contrasts its variance."""

import math
from typing import NamedTuple

import numpy as np

from bayesbar.families.mean_field.posterior.collapsed import sum_logs
from bayesbar.families.mean_field.posterior.edgewise import apply_logistic
from bayesbar.families.mean_field.posterior.lagged.regression import ContrastVariance, LaggedRegression
from bayesbar.families.mean_field.posterior.lagged.weights import compute_column_means
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

LAGGED_COLLAPSED = 2.0
_HEADER_SIZE = 7
_MAX_GROUPS = 12  # of components with similar gain; finer groups add no information
_SCORING_STEPS = 3
_DISPERSION_CHANGES = np.array([0.0, -0.4, 0.6])  # relative errors of `offset_dispersion`, equally likely


class Projections(NamedTuple):
    """Independent estimates of `offset_gain × offset + label_gain × mean weight` in a short recording."""

    values: np.ndarray
    variances: np.ndarray
    offset_gains: np.ndarray
    label_gains: np.ndarray  # of known labels
    dispersion_gains: np.ndarray  # the variance that each adds per unit of variance between columns


def build_lagged_collapsed_summary(regression: LaggedRegression, excitatory: np.ndarray | None) -> np.ndarray:
    """One vector: a header, the contrasts' groups, the mean response's groups, then the columns."""
    contrast_groups = mean_groups = np.empty((3, 0))
    items = np.empty((3, 0))
    signs = np.zeros(regression.n_nodes) if excitatory is None else 2.0 * excitatory[regression.nodes] - 1
    if regression.is_informative:
        variances = regression.target_variances
        # Rows of unequal variance have fewer effective degrees of freedom (Satterthwaite).
        efficiency = variances.mean() ** 2 / np.mean(variances**2)
        contrast_groups = efficiency * _group_components(
            regression.contrast_variance, regression.counts.n_nodes
        )
        if regression.is_long:
            columns = compute_column_means(regression)
            items = np.array([columns.values, columns.variances, signs])[:, np.isfinite(columns.variances)]
        else:
            projections, variance = project_mean_response(regression, signs)
            items, mean_groups = np.array(projections), _group_components(variance, regression.counts.n_nodes)
    header = (
        LAGGED_COLLAPSED,
        regression.is_long,
        excitatory is not None,
        max(regression.n_nodes - 1, 1),
        regression.factors.offset_dispersion,
        contrast_groups.shape[1],
        mean_groups.shape[1],
    )
    return np.concatenate([header, contrast_groups.ravel(), mean_groups.ravel(), items.ravel()])


def project_mean_response(
    regression: LaggedRegression, signs: np.ndarray
) -> tuple[Projections, ContrastVariance]:
    """Split the mean response into its parts along the population and the known labels, and the rest."""
    past, scale, noise = regression.past, regression.counts.n_nodes, regression.noise
    eigenvalues, response = regression.spectrum.eigenvalues, regression.mean_response
    population, labels = past.sum(axis=0), signs @ past
    directions = [population]
    basis = regression.source_basis
    label_contrast = labels - basis @ (basis.T @ labels)
    if label_contrast @ label_contrast > 1e-6 * eigenvalues.mean():
        directions.append(label_contrast)
        basis = np.c_[basis, label_contrast / np.linalg.norm(label_contrast)]
    units = np.array([direction / max(np.linalg.norm(direction), 1e-12) for direction in directions])

    before, after = regression.population_series
    n, residual_dof = len(before), len(before) - 1 - len(eigenvalues)
    unexplained = response - basis @ (basis.T @ response)
    residual = max(after @ after - np.sum((response + regression.own_weights @ past / len(past)) ** 2), 0)
    leverages = np.sum(basis**2, axis=1)
    has_residual = residual_dof >= 0.1 * n
    variance = ContrastVariance(
        np.r_[unexplained**2 / noise, has_residual * residual / regression.residual_noise],
        np.r_[np.maximum(1 - leverages, 0), has_residual * residual_dof],
        np.r_[eigenvalues * (1 - leverages) ** 2 / noise, 0],
    )
    level = max(variance.squares.sum() / max(variance.degrees.sum(), 1), 0.5 / (n * len(past) ** 2))
    projections = Projections(
        scale * units @ response,
        scale**2 * level * units**2 @ noise + 1e-12,
        units @ population,
        units @ labels,
        units**2 @ eigenvalues,
    )
    return projections, variance


def _group_components(variance: ContrastVariance, scale: int) -> np.ndarray:
    """Rows: squares, degrees and gains, summed over components of similar gain per degree of freedom."""
    rows = np.array(variance)[:, variance.degrees > 0.05]
    rows[2] /= scale**2
    has_gain = rows[2] > 0
    ordered = rows[:, has_gain][:, np.argsort(rows[2, has_gain] / rows[1, has_gain])]
    groups = [*np.array_split(ordered, _MAX_GROUPS, axis=1), rows[:, ~has_gain]]
    sums = np.array([group.sum(axis=1) for group in groups]).T
    return sums[:, sums[0] > 1e-12]


@compile_kernel(fastmath=VECTOR_MATH)
def compute_lagged_log_likelihood(
    offset: float, weight: float, p: float, share: float, summary: np.ndarray
) -> float:
    """Its value up to a constant. `weight` is the size of an edge and `offset` is added to every weight."""
    _, is_long, labelled, n_targets, offset_dispersion = summary[:5]
    middle = _HEADER_SIZE + 3 * int(summary[5])
    last = middle + 3 * int(summary[6])
    mean, variance = weight * p, weight**2 * p * (1 - p)
    dispersion = variance / n_targets + offset_dispersion * offset**2
    total = _compute_variance_log_likelihood(variance, summary[_HEADER_SIZE:middle])
    items = summary[last:]
    if is_long:
        odds, column_term = np.empty(len(items) // 3), -math.inf
        for change in _DISPERSION_CHANGES[: 3 if offset_dispersion > 0 else 1]:
            changed = dispersion + change * offset_dispersion * offset**2
            value = compute_mixture_log_likelihood(offset, mean, changed, share, items, odds)
            column_term = np.logaddexp(column_term, value)
        return total + column_term

    imbalance = 0.0 if labelled else 2 * share - 1
    dispersion += 0.0 if labelled else mean**2 * (1 - imbalance**2)
    total += _compute_variance_log_likelihood(dispersion, summary[middle:last])
    count = len(items) // 5
    for k in range(count):
        expected = items[2 * count + k] * (offset + imbalance * mean) + items[3 * count + k] * mean
        spread = items[count + k] + items[4 * count + k] * dispersion
        total -= 0.5 * (math.log(spread) + (items[k] - expected) ** 2 / spread)
    return total


@compile_kernel(fastmath=VECTOR_MATH)
def compute_mixture_log_likelihood(
    offset: float, mean: float, dispersion: float, share: float, columns: np.ndarray, odds: np.ndarray
) -> float:
    """Column means as a mixture of offset ± mean. `odds` receives each label's posterior probability."""
    count = len(odds)
    values, variances, signs = columns[:count], columns[count : 2 * count], columns[2 * count :]
    log_up, log_down = math.log(max(share, 1e-300)), math.log(max(1 - share, 1e-300))
    work = np.empty((2, count))
    total = 0.0
    for j in range(count):
        spread = variances[j] + dispersion
        work[0, j] = spread / variances[j]
        up = -0.5 * (values[j] - offset - mean) ** 2 / spread
        down = -0.5 * (values[j] - offset + mean) ** 2 / spread
        up += log_up if signs[j] == 0 else 1e30 * min(signs[j], 0.0)
        down += log_down if signs[j] == 0 else -1e30 * max(signs[j], 0.0)
        total += max(up, down)
        odds[j] = up - down
    apply_logistic(odds, work[1])
    return total + sum_logs(work[1], 0.0) - 0.5 * sum_logs(work[0], 0.0)


@compile_kernel(fastmath=VECTOR_MATH)
def _compute_variance_log_likelihood(signal: float, groups: np.ndarray) -> float:
    """Of sums of squares whose variance is σ² + signal × gain, with σ² profiled out by Fisher scoring."""
    count = len(groups) // 3
    if count == 0:
        return 0.0
    squares, degrees, gains = groups[:count], groups[count : 2 * count], groups[2 * count :]
    noise = squares.sum() / degrees.sum()
    floor = 0.02 * noise
    for _ in range(_SCORING_STEPS):
        numerator = denominator = 0.0
        for k in range(count):
            precision = (noise + signal * gains[k] / degrees[k]) ** -2
            numerator += precision * (squares[k] - signal * gains[k])
            denominator += precision * degrees[k]
        noise = max(numerator / denominator, floor)
    deviance = 0.0
    for k in range(count):
        excess = (noise * degrees[k] + signal * gains[k]) / squares[k] - 1
        deviance += degrees[k] * (math.log1p(excess) - excess / (1 + excess))
    return -0.5 * deviance
