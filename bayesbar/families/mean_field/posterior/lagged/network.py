"""The probabilities of labels and of edges under the lagged likelihoods."""

import numpy as np
from scipy.special import expit, logit

from bayesbar.families.mean_field.posterior.edgewise import average_network
from bayesbar.families.mean_field.posterior.inputs import Approximation
from bayesbar.families.mean_field.posterior.lagged.collapsed import compute_mixture_log_likelihood
from bayesbar.families.mean_field.posterior.lagged.edgewise import evaluate_lagged_edges
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression
from bayesbar.families.mean_field.posterior.lagged.weights import compute_column_means
from bayesbar.inference.linking import call_isolated


def compute_lagged_network(
    posterior: LaggedPosterior, approximation: Approximation, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The labels' and the (target, source) edges' probabilities, over (draw, kernel argument) `draws`.

    A node that never changes state keeps the prior's probabilities.
    """
    inputs, regression = posterior.inputs, posterior.regression
    n_nodes, nodes = inputs.counts.n_nodes, regression.nodes
    labels, edges = np.full(n_nodes, draws[:, 3].mean()), None
    if approximation.name == "edgewise":
        edges = np.full((n_nodes, n_nodes), draws[:, 2].mean())
        labels[nodes], edges[np.ix_(nodes, nodes)] = average_network(
            (call_isolated(evaluate_lagged_edges, *draw, approximation.summary)[1:] for draw in draws),
            inputs.symmetric,
        )
    elif inputs.excitatory is None and regression.is_informative:
        compute_labels = _compute_mixture_labels if regression.is_long else _compute_cavity_labels
        labels[nodes] = compute_labels(regression, draws).mean(axis=0)
    return labels if inputs.excitatory is None else inputs.excitatory.astype(float), edges


def _compute_mixture_labels(regression: LaggedRegression, draws: np.ndarray) -> np.ndarray:
    columns = compute_column_means(regression)
    packed = np.r_[columns.values, np.minimum(columns.variances, 1e30), np.zeros(regression.n_nodes)]
    probabilities = np.empty((len(draws), regression.n_nodes))
    for (offset, weight, p, share), row in zip(draws, probabilities, strict=True):
        dispersion = weight**2 * p * (1 - p) / (regression.n_nodes - 1)
        dispersion += regression.factors.offset_dispersion * offset**2
        call_isolated(compute_mixture_log_likelihood, offset, weight * p, dispersion, share, packed, row)
    return probabilities


def _compute_cavity_labels(regression: LaggedRegression, draws: np.ndarray) -> np.ndarray:
    """Each node in turn has a ±1 label, while the other labels are Gaussian."""
    basis, scale = regression.source_basis, regression.counts.n_nodes
    past = regression.past - (regression.past @ basis) @ basis.T
    mean, share = draws[:, 1] * draws[:, 2] / scale, draws[:, 3]
    imbalance, label_variance = 2 * share - 1, 4 * share * (1 - share)
    variances = regression.mean_variance * regression.noise[:, None]
    variances = variances + np.outer(regression.spectrum.eigenvalues, mean**2 * label_variance)
    slopes = past @ (regression.mean_response[:, None] * mean / variances)
    curvatures = past**2 @ (mean**2 / variances)
    log_odds = 2 * (slopes + imbalance * curvatures) / np.maximum(1 - label_variance * curvatures, 1e-12)
    return np.asarray(expit(log_odds + logit(share)).T)
