"""The edgewise likelihood: each least-squares weight is noisy evidence of one edge."""

import math
from collections.abc import Iterable

import numpy as np

from bayesbar.data.statistics import Statistics
from bayesbar.families.mean_field.posterior.heteroscedasticity import StepGroups
from bayesbar.families.mean_field.posterior.labels import condition_on_count
from bayesbar.inference.least_squares import LeastSquares
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

EDGEWISE = 1.0
_HEADER_SIZE = 4
_RIDGE = 1e-4  # of one count: a constant or repeated source then carries no evidence
_MIN_VARIANCE_RATIO = 0.01  # floor of 1 + κw, which is below 0 for an edge that the rate rules out


def build_edgewise_summary(counts: Statistics, symmetric: bool, excitatory: np.ndarray | None) -> np.ndarray:
    """One vector: a header, five values per node, then z/τ² and 1/τ² by (source, target)."""
    n, n_nodes, pairs = counts.n_transitions, counts.n_nodes, counts.get_pair_counts()
    past, future = pairs.past_counts / n, pairs.future_counts / n
    gram, cross = counts.centred_products()
    fit = LeastSquares(counts, _RIDGE)
    inverse, weights = fit.inverse_gram, fit.weights.T
    variance = np.maximum(future * (1 - future), 0.5 / n)
    explained = np.einsum("ji,ij->i", weights, cross)
    noise = np.maximum((n * variance - explained) / (n - n_nodes - 1), 0.01 * variance)
    # κ accounts for the coupling that independent sources give; synchrony adds the rest.
    synchrony = max(gram.sum() / max(np.trace(gram), 1), 1)
    steps = StepGroups.from_counts(counts)
    inflation = max(1 + (steps.compute_mean_noise(steps.contrast) - 1) * (1 - 1 / synchrony), 0.5)
    precision = 1 / np.outer(np.diagonal(inverse), n_nodes**2 * inflation * noise)
    skew = (1 - 2 * future) * (1 - 2 * past.mean()) / (n_nodes * inflation * variance)
    skew[np.abs(skew) < 1e-12] = 1e-12
    scaled = np.maximum(n_nodes * weights * skew, -1) / skew  # a count of coincidences is not negative
    header = EDGEWISE, n_nodes, symmetric, excitatory is not None
    labels = np.zeros(n_nodes) if excitatory is None else excitatory
    return np.concatenate(
        [header, past, future, noise / n, skew, labels, (scaled * precision).ravel(), precision.ravel()]
    )


def average_network(
    draws: Iterable[tuple[np.ndarray, np.ndarray]], symmetric: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities of the labels and of the (target, source) edges, from those of each draw."""
    labels, graph, count = np.zeros(()), np.zeros(()), 0
    for probabilities, edges in draws:
        labels = labels + probabilities
        graph = graph + (probabilities * edges[0].T + (1 - probabilities) * edges[1].T)
        count += 1
    return labels / count, (graph + graph.T if symmetric else 2 * graph) / (2 * count)


@compile_kernel(fastmath=VECTOR_MATH)
def evaluate_edges(mu: float, gamma: float, p: float, share: float, summary: np.ndarray) -> tuple:
    """The log-likelihood up to a constant, its slope in μ, and the probabilities of the labels and edges.

    The last is (label, source, target), given that the source is excitatory (0) or inhibitory (1).
    """
    n, symmetric, labelled = int(summary[1]), summary[2] > 0, summary[3] > 0
    nodes = summary[_HEADER_SIZE : _HEADER_SIZE + 5 * n].reshape((5, n))
    evidence = summary[_HEADER_SIZE + 5 * n :].reshape((2, n, n))
    edges, columns, labels = np.empty((2, n, n)), np.empty((2, n)), np.empty(n)
    _fill_edge_odds(gamma, p, nodes[3], evidence, edges)
    convert_odds_to_probabilities(edges.reshape((2 * n, n)), columns.reshape(2 * n))

    total = n * n * math.log1p(-p)
    for j in range(n):
        total += columns[1, j]
        columns[0, j] -= columns[1, j]
    if labelled:
        for j in range(n):
            labels[j] = nodes[4, j]
            total += labels[j] * columns[0, j]
    else:
        total += condition_on_count(columns[0], share, labels)
    if symmetric:
        total += join_mirrored_edges(p, labels, edges)
    rate_term, slope = _evaluate_rates(mu, gamma, nodes, labels, edges, symmetric)
    return total + rate_term, slope, labels, edges


@compile_kernel(fastmath=VECTOR_MATH)
def compute_quasi_likelihood_terms(weight: float, skew: np.ndarray, terms: np.ndarray) -> None:
    """Fill in, by target, the factors of z/τ² and of 1/τ² in the log ratio of `weight` against 0."""
    for i in range(len(skew)):
        x = max(skew[i] * weight, _MIN_VARIANCE_RATIO - 1)
        remainder = x * (1 / 3 - x / 4) - 0.5 if abs(x) < 1e-3 else (math.log1p(x) - x) / x**2
        terms[0, i], terms[1, i] = (x + x * x * remainder) / skew[i], (x / skew[i]) ** 2 * remainder


@compile_kernel(fastmath=VECTOR_MATH)
def _fill_edge_odds(gamma: float, p: float, skew: np.ndarray, evidence: np.ndarray, odds: np.ndarray) -> None:
    """Fill in the log odds of each edge, if its weight would be γ and if it would be −γ."""
    n, prior_odds = len(skew), math.log(p / (1 - p))
    terms = np.empty((2, n))
    for label in range(2):
        compute_quasi_likelihood_terms(gamma * (1 - 2 * label), skew, terms)
        for j in range(n):
            for i in range(n):
                odds[label, j, i] = (
                    prior_odds + terms[0, i] * evidence[0, j, i] + terms[1, i] * evidence[1, j, i]
                )


@compile_kernel(fastmath=VECTOR_MATH)
def convert_odds_to_probabilities(odds: np.ndarray, totals: np.ndarray) -> None:
    """Turn log odds into probabilities in place, and give each row's Σ log(1 + odds)."""
    rows, n = odds.shape
    factors = np.empty((rows, n))
    for j in range(rows):
        total = 0.0
        for i in range(n):
            total += odds[j, i] + abs(odds[j, i])
        totals[j] = total / 2
    apply_logistic(odds.reshape(rows * n), factors.reshape(rows * n))
    for j in range(rows):
        product = 1.0
        for i in range(n):
            product *= factors[j, i]
        totals[j] += math.log(product)


@compile_kernel(fastmath=VECTOR_MATH)
def apply_logistic(odds: np.ndarray, factors: np.ndarray) -> None:
    """In place, with factors = 1 + exp(−|odds|). Unlike the library's, this exponential vectorises."""
    for k in range(len(odds)):
        y = -min(abs(odds[k]), 40.0) / 128
        y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720 + y / 5040))))))
        for _ in range(7):
            y *= y
        factors[k] = 1 + y
        odds[k] = 0.5 + math.copysign(1 / (1 + y) - 0.5, odds[k])


@compile_kernel(fastmath=VECTOR_MATH)
def join_mirrored_edges(p: float, labels: np.ndarray, edges: np.ndarray) -> float:
    """Make θᵢⱼ and θⱼᵢ one edge: update `edges`, and return the change in the log-likelihood."""
    total = 0.0
    for j in range(len(labels)):
        for i in range(j):
            one = labels[j] * edges[0, j, i] + (1 - labels[j]) * edges[1, j, i]
            other = labels[i] * edges[0, i, j] + (1 - labels[i]) * edges[1, i, j]
            total += math.log(one * other / p + (1 - one) * (1 - other) / (1 - p) + 1e-12)
            for label in range(2):
                edges[label, j, i] = _condition_on_mirror(edges[label, j, i], other, p)
                edges[label, i, j] = _condition_on_mirror(edges[label, i, j], one, p)
    return total


@compile_kernel(inline="always")
def _condition_on_mirror(own: float, mirror: float, p: float) -> float:
    present = own * mirror / p
    return present / (present + (1 - own) * (1 - mirror) / (1 - p) + 1e-12)


@compile_kernel(fastmath=VECTOR_MATH)
def _evaluate_rates(
    mu: float, gamma: float, nodes: np.ndarray, labels: np.ndarray, edges: np.ndarray, symmetric: bool
) -> tuple[float, float]:
    """The rates' log density and its slope in μ. Uncertain edges and labels add variance."""
    n = len(labels)
    past, future, noise = nodes[0], nodes[1], nodes[2]
    means, variances = np.zeros(n), np.zeros(n)
    label_variance = first = second = mirrored = 0.0
    for j in range(n):
        q, up, down = labels[j], gamma * past[j] / n, gamma * (1 - past[j]) / n
        common = 0.0
        for i in range(n):
            common += edges[0, j, i] * up - edges[1, j, i] * down
        common /= n
        for i in range(n):
            if_up, if_down = edges[0, j, i], edges[1, j, i]
            means[i] += q * if_up * up + (1 - q) * if_down * down
            up_variance, down_variance = if_up * (1 - if_up), if_down * (1 - if_down)
            within = q * up_variance * up**2 + (1 - q) * down_variance * down**2
            variances[i] += within + q * (1 - q) * (if_up * up - if_down * down - common) ** 2
            mirrored += within
        label_variance += q * (1 - q)
        first += q * (1 - q) * common
        second += q * (1 - q) * common**2
    shared = max(second - first**2 / (label_variance + 1e-9), 0.0)  # given the count of labels
    if symmetric:
        shared += mirrored / n**2
    precision = score = 0.0
    for i in range(n):
        means[i] = future[i] - mu - means[i]
        variances[i] += noise[i]
        precision += 1 / variances[i]
        score += means[i] / variances[i]
    shift = shared * score / (1 + shared * precision)
    deviance = math.log1p(shared * precision) + shift * score / (1 + shared * precision)
    for i in range(n):
        deviance += math.log(variances[i]) + (means[i] - shift) ** 2 / variances[i]
    return -0.5 * deviance, score / (1 + shared * precision)
