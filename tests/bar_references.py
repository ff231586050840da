"""BAR posteriors by quadrature and by importance sampling. They share no code with the sampler."""

import itertools

import numpy as np
from scipy.special import beta, gammaln, xlogy


def count_states(x):
    """The distinct past states, with the ones and the zeros that followed each at every target."""
    states, index = np.unique(x[:-1], axis=0, return_inverse=True)
    ones = np.array([x[1:][index == k].sum(axis=0, dtype=float) for k in range(len(states))])
    return states.astype(float), ones, np.bincount(index)[:, None] - ones


def log_likelihood(counts, target, weights, baseline):
    """For each of many candidate rows."""
    states, ones, zeros = counts
    probability = np.clip(baseline[:, None] + weights @ states.T, 0, 1)
    return (xlogy(ones[:, target], probability) + xlogy(zeros[:, target], 1 - probability)).sum(axis=1)


def _get_gauss_nodes(n):
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return (nodes + 1) / 2, weights / 2


def _build_row_grid(signs, n):
    """Rows whose weights have these signs, as (weights, baseline, noise weight, volume)."""
    nodes, masses = _get_gauss_nodes(n)
    present = np.flatnonzero(signs)
    index = np.indices((n,) * (len(present) + 1)).reshape(len(present) + 1, -1)
    weights, remaining, volume = np.zeros((index.shape[1], 2)), 1.0, masses[index].prod(axis=0)
    for axis, source in enumerate(present):  # stick-breaking maps the cube to the simplex
        weights[:, source], volume = signs[source] * remaining * nodes[index[axis]], volume * remaining
        remaining = remaining * (1 - nodes[index[axis]])
    baseline = remaining * nodes[index[-1]] - np.minimum(weights, 0).sum(axis=1)
    return weights, baseline, remaining * np.ones(len(weights)), volume


def integrate_two_node_posterior(x, dense=False, signed=False, n=24):
    """Posterior means under the default priors, by Gauss–Legendre quadrature over every graph."""
    counts = count_states(x)
    shape, scale, hyper_mass = np.ones(1), np.ones(1), np.ones(1)
    if not dense:
        (u, u_mass), (v, v_mass) = _get_gauss_nodes(6), _get_gauss_nodes(12)
        shape, scale = (grid.ravel() for grid in np.meshgrid(16.0**u, 0.01 * 200.0**v))
        hyper_mass = np.outer(v_mass, u_mass).ravel()
    noise_shape = 1 + shape / scale
    # [target, degree, hyperparameter, quantity]: the integrals of 1, w₀, w₁, baseline, edge₀ and edge₁.
    integrals = np.zeros((2, 3, len(shape), 6))
    for signs in itertools.product([1] + [0] * (not dense) + [-1] * signed, repeat=2):
        weights, baseline, noise, volume = _build_row_grid(np.array(signs), n)
        k, log_sizes = np.count_nonzero(signs), np.log(np.where(weights, np.abs(weights), 1)).sum(axis=1)
        constant = gammaln(k * shape + noise_shape) - k * gammaln(shape) - gammaln(noise_shape)
        prior = np.exp(constant + np.outer(log_sizes, shape - 1) + np.outer(np.log(noise), noise_shape - 1))
        prior *= volume[:, None]
        prior /= prior.sum(axis=0) * (1 + signed) ** k  # removes the grid's error for a very narrow slab
        quantities = np.column_stack([np.ones(len(noise)), weights, baseline, weights != 0])
        for target in range(2):
            likelihood = np.exp(log_likelihood(counts, target, weights, baseline) + 0.5 * len(x))
            integrals[target, k] += prior.T @ (likelihood[:, None] * quantities)

    edges = np.add.outer(np.arange(3), np.arange(3))
    first, second = integrals[..., 0]
    prior_mass = beta(1 + edges, 5 - edges)[..., None] * hyper_mass
    joint = prior_mass * first[:, None] * second[None]
    rows = (
        np.array(
            [
                np.einsum("abh,ahq,bh->q", prior_mass, integrals[0], second),
                np.einsum("abh,ah,bhq->q", prior_mass, first, integrals[1]),
            ]
        )
        / joint.sum()
    )
    means = {"weights": rows[:, 1:3], "baseline": rows[:, 3]}
    if not dense:
        joint /= joint.sum()
        means |= {"edge": rows[:, 4:], "p": (joint.sum(axis=2) * (1 + edges) / 6).sum()}
        means |= {"slab_shape": (joint * shape).sum(), "slab_scale": (joint * scale).sum()}
    return means


def estimate_row_means(x, target, p, shape, scale, signed, n_draws, rng):
    """The means of one row's weights, edges and baseline at fixed hyperparameters, and their errors."""
    n = x.shape[1]
    masses = rng.gamma(shape, size=(n_draws, n)) * (rng.random((n_draws, n)) < p)
    noise = rng.gamma(1 + shape / scale, size=n_draws)
    total = masses.sum(axis=1) + noise
    weights = masses / total[:, None] * (rng.choice([-1, 1], masses.shape) if signed else 1)
    baseline = rng.random(n_draws) * noise / total - np.minimum(weights, 0).sum(axis=1)
    log_weight = log_likelihood(count_states(x), target, weights, baseline)
    importance = np.exp(log_weight - log_weight.max())
    importance /= importance.sum()
    quantities = np.column_stack([weights, weights != 0, baseline])
    means = importance @ quantities
    return means, np.sqrt(importance**2 @ (quantities - means) ** 2)


def compute_mean_and_error(draws, n_batches=20):
    """Of (chain, draw, ...) draws, with the Monte Carlo error from the means of long batches."""
    draws = np.asarray(draws, float)
    batches = draws.reshape(len(draws) * n_batches, -1, *draws.shape[2:]).mean(axis=1)
    return batches.mean(axis=0), batches.std(axis=0, ddof=1) / np.sqrt(len(batches))


def assert_matches_quadrature(posterior, exact):
    """Within 5 Monte Carlo errors, plus 0.1% for the quadrature's own."""
    for name, expected in exact.items():
        mean, error = compute_mean_and_error(posterior["weights"] != 0 if name == "edge" else posterior[name])
        assert (np.abs(mean - expected) < 5 * error + 1e-3 * np.abs(expected)).all(), (name, mean, expected)
