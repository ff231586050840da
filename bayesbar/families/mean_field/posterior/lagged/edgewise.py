"""The edgewise lagged likelihood: each weight off the diagonal is noisy evidence of one edge."""

import math

import numpy as np

from bayesbar.families.mean_field.posterior.edgewise import (
    compute_quasi_likelihood_terms,
    convert_odds_to_probabilities,
    join_mirrored_edges,
)
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression
from bayesbar.families.mean_field.posterior.lagged.weights import compute_column_means, compute_weights
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

LAGGED_EDGEWISE = 3.0
_HEADER_SIZE = 4
_MAX_IMPROVEMENT = 15.0  # far from the data, a Newton step overestimates the gain in likelihood
_CERTAIN_LABEL = 8.0  # standard errors by which a column's mean must exclude the other label


def build_edgewise_summary(
    regression: LaggedRegression,
    symmetric: bool,
    excitatory: np.ndarray | None,
    weight_variance: float,
    offset_range: tuple[float, float],
) -> np.ndarray:
    """One vector: a header, four values per node, then z/τ² and 1/τ² by (source, target).

    `weight_variance` and `offset_range` are rough values from the collapsed posterior. The first gives
    the noise that projections spread between entries, and the second rules out labels, which saves time.
    """
    n_nodes, spectrum = regression.n_nodes, regression.spectrum
    columns = compute_column_means(regression)
    weights = compute_weights(regression, columns, np.arange(n_nodes))
    precision = 1 / (weights.variances + weight_variance * (1 / weights.retained - 1))
    future, past = spectrum.future_rates[regression.nodes], spectrum.past_rates[regression.nodes].mean()
    variance = np.maximum(future * (1 - future), 0.5 / spectrum.n_transitions) * regression.noise.mean()
    skew = (1 - 2 * future) * (1 - 2 * past) / (spectrum.n_nodes * variance)
    skew[np.abs(skew) < 1e-12] = 1e-12
    # A count of coincidences is not negative.
    values = np.maximum(weights.values * skew[:, None], -1) / skew[:, None]
    if excitatory is None:
        margin = _CERTAIN_LABEL * np.sqrt(columns.variances)
        known = np.zeros(n_nodes)
        signs = 1.0 * (columns.values > offset_range[1] + margin) - (
            columns.values < offset_range[0] - margin
        )
    else:
        known, signs = np.ones(n_nodes), 2.0 * excitatory[regression.nodes] - 1
    header = LAGGED_EDGEWISE, n_nodes, symmetric, regression.factors.offset_dispersion
    by_node = skew, columns.shared_variances, signs, known
    return np.concatenate([header, *by_node, (values * precision).T.ravel(), precision.T.ravel()])


@compile_kernel(fastmath=VECTOR_MATH)
def evaluate_lagged_edges(offset: float, weight: float, p: float, share: float, summary: np.ndarray) -> tuple:
    """The log-likelihood up to a constant, and the probabilities of the labels and of the edges.

    The last is (label, source, target), given that the source is excitatory (0) or inhibitory (1).
    """
    n, symmetric, offset_dispersion = int(summary[1]), summary[2] > 0, summary[3]
    nodes = summary[_HEADER_SIZE : _HEADER_SIZE + 4 * n].reshape((4, n))
    evidence = summary[_HEADER_SIZE + 4 * n :].reshape((2, n, n))
    skew, shared_variances, signs, known = nodes[0], nodes[1], nodes[2], nodes[3]
    # By the entry's mean (an excitatory edge, an inhibitory one, none) and by target.
    means = np.array([offset + weight, offset - weight, offset])
    terms, gains = np.empty((3, 2, n)), np.empty((3, n))
    for state in range(3):
        compute_quasi_likelihood_terms(means[state], skew, terms[state])
        for i in range(n):
            gains[state, i] = 1 / max(1 + skew[i] * means[state], 0.1)
    terms[:2] -= terms[2]

    edges, probabilities, by_label = np.empty((2, n, n)), np.empty(n), np.empty(2)
    prior_odds, total = math.log(p / (1 - p)), n * n * math.log1p(-p)
    for j in range(n):
        scaled, precision = evidence[0, j], evidence[1, j]
        for i in range(n):
            total += terms[2, 0, i] * scaled[i] + terms[2, 1, i] * precision[i]
        dispersion = shared_variances[j] + offset_dispersion * offset**2
        for label in range(2):
            column = edges[label, j]
            if signs[j] == 2 * label - 1:
                column[:], by_label[label] = p, -1e30
                continue
            for i in range(n):
                column[i] = prior_odds + terms[label, 0, i] * scaled[i] + terms[label, 1, i] * precision[i]
            convert_odds_to_probabilities(edges[label, j : j + 1], by_label[label : label + 1])
            # The column's own offset is integrated out by one Newton step.
            slope = curvature = ambiguity = 0.0
            for i in range(n):
                present = (scaled[i] - means[label] * precision[i]) * gains[label, i]
                absent = (scaled[i] - offset * precision[i]) * gains[2, i]
                slope += absent + column[i] * (present - absent)
                curvature += precision[i] * (gains[2, i] + column[i] * (gains[label, i] - gains[2, i]))
                ambiguity += column[i] * (1 - column[i]) * (present - absent) ** 2
            inflation = 1 + dispersion * max(curvature - ambiguity, 0.1 * curvature)
            improvement = 0.5 * slope**2 * dispersion / inflation
            by_label[label] += _MAX_IMPROVEMENT * math.tanh(improvement / _MAX_IMPROVEMENT)
            by_label[label] -= 0.5 * math.log(inflation)
            if not known[j]:
                by_label[label] += math.log(max(share if label == 0 else 1 - share, 1e-300))
        column_total = np.logaddexp(by_label[0], by_label[1])
        probabilities[j] = math.exp(by_label[0] - column_total)
        total += column_total
    if symmetric:
        total += join_mirrored_edges(p, probabilities, edges)
    return total, probabilities, edges
