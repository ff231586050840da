"""Quiet mean-field fits, and the exact posterior of a tiny network by enumeration."""

import itertools
import math
import warnings

import arviz as az
import numpy as np
from scipy.special import logsumexp

import bayesbar as bb


def fit_quietly(data, r_plus=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bb.FitWarning)
        defaults = {"assumptions": "paper", "seed": 1, "checks": False, "progress": False}
        return bb.fit_mean_field(data, r_plus, **defaults | options)


def assert_means_agree(posterior, expected, slack=0.0):
    """Within five Monte Carlo standard errors, plus `slack` posterior standard deviations."""
    for name, value in expected.items():
        draws = posterior[name]
        allowed = 5 * float(az.mcse(draws.values)) + slack * float(draws.std())
        assert abs(float(draws.mean()) - value) < allowed, name


def enumerate_posterior(x, count=None, symmetric=False, p_shapes=(1, 1), order=16):
    """Posterior means of μ, λ, p, the labels and the edges, straight from the paper's equation 1.

    Graphs and labellings are summed, and (λ, β, p) integrated by Gauss–Legendre. `count` is the number
    of excitatory nodes; None makes it uniform on 1…N, as a uniform r₊ does.
    """
    n = x.shape[1]
    nodes, weights = np.polynomial.legendre.leggauss(order)
    p, weights = (nodes + 1) / 2, weights / 2
    lam, beta = (axis.ravel() for axis in np.meshgrid(p, p, indexing="ij"))
    log_grid = np.log(np.outer(weights, weights).ravel())[:, None]
    log_grid = log_grid + np.log(weights * p ** (p_shapes[0] - 1) * (1 - p) ** (p_shapes[1] - 1))
    rows = np.array(list(itertools.product([0, 1], repeat=n)))
    terms, graphs, labellings = [], [], [s for s in rows if s.sum() == count or (count is None and s.any())]
    for labels in labellings:
        probability = (lam * beta)[:, None, None] + (1 - lam)[:, None, None] * (
            rows @ (x[:-1] == labels).T
        ) / n
        log_likelihoods = np.log(probability) @ x[1:] + np.log1p(-probability) @ (
            1 - x[1:]
        )  # (grid, parents, target)
        log_mass, graph = (_sum_symmetric_graphs if symmetric else _sum_directed_graphs)(
            log_likelihoods, rows, p
        )
        terms.append(log_mass + log_grid - math.log(math.comb(n, labels.sum())))
        graphs.append(graph)
    mass = np.exp(terms - logsumexp(terms))
    means = {"mu": (lam * beta)[:, None], "lam": lam[:, None], "p": p}
    return (
        {name: float((mass * values).sum()) for name, values in means.items()},
        mass.sum(axis=(1, 2)) @ labellings,
        np.einsum("sgp,sgpij->ij", mass, graphs),
    )


def _compute_log_prior(edges, pairs, p):
    return np.outer(np.log(p), edges) + np.outer(np.log1p(-p), pairs - edges)


def _sum_directed_graphs(log_likelihoods, rows, p):
    joint = log_likelihoods[:, None] + _compute_log_prior(rows.sum(axis=1), rows.shape[1], p)[:, :, None]
    by_row = logsumexp(joint, axis=2, keepdims=True)
    return by_row.sum(axis=(2, 3)), np.exp(joint - by_row).transpose(0, 1, 3, 2) @ rows


def _sum_symmetric_graphs(log_likelihoods, rows, p):
    n = rows.shape[1]
    lower = np.tril_indices(n)
    free = np.array(list(itertools.product([0, 1], repeat=len(lower[0]))))
    graphs = np.zeros((len(free), n, n), int)
    graphs[:, *lower] = graphs[:, *lower[::-1]] = free
    fit = log_likelihoods[:, graphs @ (1 << np.arange(n))[::-1], np.arange(n)].sum(axis=2)
    joint = fit[:, None] + _compute_log_prior(free.sum(axis=1), free.shape[1], p)
    total = logsumexp(joint, axis=2)
    return total, np.tensordot(np.exp(joint - total[..., None]), graphs, 1)
