"""Whether the graph looks like an Erdős–Rényi one: even degrees, and no blocks."""

import numpy as np
from scipy.linalg import eigvalsh
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp, roots_genlaguerre

from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression
from bayesbar.families.mean_field.posterior.lagged.weights import (
    ColumnMeans,
    compute_column_means,
    compute_weights,
)
from bayesbar.inference.checks.residuals import compute_joint_score
from bayesbar.inference.checks.results import Check, CheckStatistic, select_max_statistic

_MAX_NODES = 600  # a larger network is checked on this many evenly spaced nodes
_MIN_NODES = 8
# The alternatives to equal out-degrees are gamma laws with these shapes.
_DEGREE_SHAPES, _QUADRATURE_NODES = (16.0, 4.0, 1.0, 0.3), 12
# Uneven out-degrees bias p before they show clearly, so this test has a higher false positive rate.
_OUT_DEGREE_LIMIT = 2.4
_MIN_COINCIDENCES = 20  # per pair of nodes; with fewer, the noise has too heavy tails for these tests


def check_structure(regression: LaggedRegression, point: LaggedPoint, labels: np.ndarray) -> list[Check]:
    """Nothing is tested where single weights cannot be estimated. The posterior of p is then wide."""
    rates = regression.spectrum.future_rates[regression.nodes]
    coincidences = regression.counts.n_transitions * np.median(rates * (1 - rates)) ** 2
    if not regression.is_long or regression.n_nodes < _MIN_NODES or coincidences < _MIN_COINCIDENCES:
        return []
    columns = compute_column_means(regression)
    index = np.flatnonzero(np.isfinite(columns.variances))
    if len(index) < _MIN_NODES:
        return []
    index = index[:: -(-len(index) // _MAX_NODES)]
    weight_variance = float(np.median(point.weight**2 * point.p * (1 - point.p)))
    signs = 2 * labels[regression.nodes[index]] - 1
    advice = "fit the BAR model, which gives each edge its own weight."
    return [
        Check(
            "degrees",
            "Nodes differ in their numbers of parents and of children only by chance.",
            f"Hubs bias p, so {advice}",
            [
                _score_out_degrees(regression, columns, index, point, weight_variance),
                _score_in_degrees(regression, columns, index, signs, weight_variance),
            ],
        ),
        Check(
            "blocks",
            "No groups of nodes are connected more densely than others.",
            f"Fit each group by itself, or {advice}",
            [_score_blocks(regression, index, point, weight_variance)],
        ),
    ]


def _score_out_degrees(
    regression: LaggedRegression,
    columns: ColumnMeans,
    index: np.ndarray,
    point: LaggedPoint,
    weight_variance: float,
) -> CheckStatistic:
    """The root of the likelihood-ratio statistic of column means whose sizes vary, against equal sizes."""
    offset, mean, share = (
        float(np.median(values)) for values in (point.offset, point.weight * point.p, point.r_plus)
    )
    # Both terms are approximate: an out-degree's binomial spread is skewed, and the loadings are estimates.
    dispersion = (
        1.5 * weight_variance / regression.n_nodes + 1.5 * regression.factors.offset_dispersion * offset**2
    )
    values, errors = columns.values[index, None], np.sqrt(columns.variances[index, None] + dispersion)
    unit, offset_sd = float(errors.mean()), point.offset.std()
    share_is_free = np.ptp(point.r_plus) > 0

    def compute_deviance(x: np.ndarray, sizes: np.ndarray, masses: np.ndarray) -> float:
        r_plus = expit(x[2]) if share_is_free else share
        shift, scale = unit * x[0], unit * x[1]
        # Each node of the quadrature stands for an interval of sizes.
        variances = errors**2 + np.tile(scale * np.gradient(sizes) if len(sizes) > 1 else 0, 2) ** 2 / 8
        exponents = -0.5 * (
            (values - shift - scale * np.r_[sizes, -sizes]) ** 2 / variances + np.log(variances)
        )
        weights = np.r_[r_plus * masses, (1 - r_plus) * masses]
        penalty = ((shift - offset) / (3 * offset_sd + unit)) ** 2
        return float(penalty - 2 * logsumexp(exponents, axis=1, b=weights).sum())

    start = [offset / unit, mean / unit, logit(np.clip(share, 0.01, 0.99))][: 2 + share_is_free]
    distributions = [(np.ones(1), np.ones(1))]
    for shape in _DEGREE_SHAPES:
        sizes, masses = roots_genlaguerre(_QUADRATURE_NODES, shape - 1)
        distributions.append((sizes / shape, masses / masses.sum()))
    options = {"maxiter": 8, "ftol": 1e-4}
    deviances = np.array(
        [
            minimize(compute_deviance, start, distribution, "L-BFGS-B", options=options).fun
            for distribution in distributions
        ]
    )
    best = int(deviances.argmin())
    variation = _DEGREE_SHAPES[best - 1] ** -0.5 if best else 0.0
    finding = f"Out-degrees vary by about {variation:.0%} of their mean, beyond chance."
    return CheckStatistic(
        float(np.sqrt(deviances[0] - deviances[best])), _OUT_DEGREE_LIMIT, variation, finding
    )


def _score_in_degrees(
    regression: LaggedRegression,
    columns: ColumnMeans,
    index: np.ndarray,
    signs: np.ndarray,
    weight_variance: float,
) -> CheckStatistic:
    """The spread of each target's sum of weights, with every source's sign taken out."""
    weights = compute_weights(regression, columns, index)
    variances = weights.variances + weight_variance / weights.retained
    gains = signs / variances
    totals = np.sum((weights.values - columns.values[index]) * gains, axis=1)
    scores = (totals - totals.mean()) / np.sqrt(np.maximum(gains @ signs, 1e-12))
    finding = "In-degrees vary {effect:.3g} times as much as chance and noise explain."
    return select_max_statistic(
        compute_joint_score(scores, 1.5), np.mean(scores**2), regression.counts.nodes, finding
    )


def _score_blocks(
    regression: LaggedRegression, index: np.ndarray, point: LaggedPoint, weight_variance: float
) -> CheckStatistic:
    """The largest singular value of the whitened contrasts, in Tracy–Widom units beyond the noise's."""
    variance = regression.contrast_variance
    contrasts = regression.contrasts[index][:, variance.degrees[:-1] > 0.5 * variance.degrees[:-1].max()]
    for axis in 0, 1:
        contrasts = contrasts / np.sqrt(np.maximum(np.mean(contrasts**2, axis, keepdims=True), 1e-30))
    largest = np.sqrt(eigvalsh(contrasts @ contrasts.T, subset_by_index=[len(index) - 1] * 2)[0])
    roots = np.sqrt(contrasts.shape)
    # Where single edges show, those of a sparse or of a nearly complete graph have heavy tails.
    p, scale = float(np.median(point.p)), regression.counts.n_nodes
    signal = weight_variance * regression.counts.n_transitions / scale**2
    kurtosis = (signal / (1 + signal)) ** 2 * max(1 / (p * (1 - p)) - 6, 0)
    edge = roots.sum() * (1.01 + kurtosis / regression.n_nodes)
    finding = "The weights hold a pattern {effect:.3g} times as strong as chance gives."
    excess = max(largest - edge, 0) / (0.5 * np.cbrt(np.sum(1 / roots)))
    return select_max_statistic(excess, largest / roots.sum(), regression.counts.nodes, finding)
