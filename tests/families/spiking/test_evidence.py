"""Each stage of the pairs' evidence, and the graph's likelihood, against a direct computation."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logsumexp

from bayesbar.data.raster import as_raster
from bayesbar.families.spiking.posterior.background import build_background
from bayesbar.families.spiking.posterior.grid import build_grid, join_sides, scan_pairs
from bayesbar.families.spiking.posterior.intensity import Edges, compute_expected_counts
from bayesbar.families.spiking.posterior.laplace import Background, fit_backgrounds
from bayesbar.families.spiking.posterior.likelihood import SIGN_ERROR, compute_likelihood
from bayesbar.families.spiking.posterior.scan import EdgePrior
from bayesbar.families.spiking.posterior.sizes import INITIAL_COORDINATES, compute_size_weights
from bayesbar.families.spiking.spikes import count_coincidences, extract_spikes

LAGS = np.arange(-35, 36) * 0.001


@pytest.mark.parametrize("seed", range(5))
def test_coincidences_never_span_trials(seed):
    rng = np.random.default_rng(seed)
    trials = [(rng.random((length, 3)) < 0.3).astype(int) for length in rng.integers(1, 30, 5)]
    expected = np.zeros((3, 3, 9))
    for x, lag in product(trials, range(-4, 5)):
        for step in range(max(-lag, 0), min(len(x), len(x) - lag)):
            expected[:, :, 4 + lag] += np.outer(x[step + lag], x[step])
    np.testing.assert_array_equal(count_coincidences(extract_spikes(as_raster(trials), 4)), expected)


def test_expected_counts_follow_trials_refractoriness_and_other_edges():
    rng = np.random.default_rng(1)
    x = rng.random((400_000, 3)) < 0.03
    x[2:, 1] |= x[:-2, 0] & (rng.random(len(x) - 2) < 0.3)
    x[5:, 2] |= x[:-5, 0] & (rng.random(len(x) - 5) < 0.3)
    x[1:, 2] &= ~x[:-1, 2]
    spikes = extract_spikes(as_raster(np.split(x, 4000)), 10)
    gains = np.ones((2, 11))
    gains[0, 2] = gains[1, 5] = (1 - 0.97 * 0.7) / 0.03
    no_edges, edges = (
        Edges(np.zeros(0, int), np.zeros(0, int), gains[:0]),
        Edges(np.array([1, 2]), np.array([0, 0]), gains),
    )
    counts = count_coincidences(spikes)[:, :, 10:]
    before, after = (compute_expected_counts(spikes, 0.001, known) for known in (no_edges, edges))
    assert counts[2, 1, 3] > 1.8 * before[2, 1, 3]  # the common parent
    assert (np.abs(counts[2, 1] - after[2, 1]) < 4.5 * np.sqrt(after[2, 1])).all()
    assert counts[1, 0, 2] / after[1, 0, 2] == pytest.approx(
        gains[0, 2], rel=0.08
    )  # its own edge is left out


@pytest.mark.parametrize("level", [1, 50])
def test_laplaces_method_matches_quadrature(level):
    rng = np.random.default_rng(level)
    basis, expected = np.array([np.ones(71), 15 * LAGS]), np.full(71, float(level))
    counts = rng.poisson(expected * np.exp([0.7, -1] @ basis)).astype(float)
    axis = np.linspace(-3, 3, 401)
    points = np.array(np.meshgrid(axis, axis)).reshape(2, -1).T
    log_mean = np.log(expected) + points @ basis
    log_joint = log_mean @ counts - np.exp(log_mean).sum(axis=1) - (points**2).sum(axis=1) / 2
    exact = logsumexp(log_joint) + np.log((axis[1] - axis[0]) ** 2 / (2 * np.pi))
    evidence = fit_backgrounds(
        counts[None], expected[None], Background(basis[None], np.array([2]), np.zeros(1))
    )[0]
    assert evidence.item() == pytest.approx(exact, abs=0.15)


@pytest.mark.parametrize(("level", "size"), [(3, 1.5), (30, 0.0), (30, 0.5), (30, -1.0), (300, 0.8)])
def test_the_scan_matches_a_refit_of_the_background_for_every_edge(level, size):
    grid, delays = build_grid(0.001, 0.004, 35)
    weights = compute_size_weights(INITIAL_COORDINATES, 0.5, 0.2)
    prior = EdgePrior(np.full((2, 2, len(delays)), 1 / len(delays)), weights, -10.0)
    background, expected = build_background(LAGS, [(0.01, 0.15, 0.001, 0.0)]), np.full((1, 71), float(level))
    gain = join_sides(np.exp(size * grid.responses[None, 26]), np.ones((1, 36)))
    counts = (
        np.random.default_rng(level).poisson(expected * gain * np.exp(0.3 * np.cos(60 * LAGS))).astype(float)
    )
    gains = (1 + grid.excess_gains).transpose(0, 2, 1).reshape(-1, 36)
    means = np.vstack([expected, expected * join_sides(gains, np.ones_like(gains))])
    evidence = fit_backgrounds(np.repeat(counts, len(means), axis=0), means, background)[0][:, 0]
    exact = logsumexp(evidence[1:] - evidence[0], b=np.tile(weights[0], len(delays)) / len(delays))
    for direction, order in enumerate([1, -1]):
        pairs = scan_pairs(counts[:, ::order].copy(), expected, background, grid, prior)
        found = pairs.log_scale[0, direction] + np.log(pairs.by_size[0, direction, 0] @ weights[0])
        assert found == pytest.approx(exact, abs=0.3, rel=0.01)


@pytest.mark.parametrize("p_shape", [(1, 1), (3, 3)])
def test_the_likelihood_sums_over_all_graphs_and_labels(p_shape):
    rng = np.random.default_rng(2)
    p, weights, label_prior = (
        rng.uniform(0.1, 0.6, p_shape),
        rng.dirichlet([1, 1], 2),
        np.array([0.3, 0.8, 0.6]),
    )
    factors = rng.lognormal(0, 2, (3, 2, 2, 3)).astype(np.float32)

    def enumerate_states(point):
        p, weights, label_prior = np.split(point, [np.prod(p_shape), np.prod(p_shape) + 4])
        p, total = np.broadcast_to(p.reshape(p_shape), (3, 3)), 0.0
        by_sign = np.einsum("jskt,sk->jts", factors.astype(float), weights.reshape(2, 2))
        for source in range(3):  # each has a label, and three targets that are absent or have a sign
            likelihood = 0.0
            for label, *states in product(range(2), *[(None, 0, 1)] * 3):
                terms = [
                    1 - p[source, target]
                    if sign is None
                    else p[source, target]
                    * by_sign[source, target, sign]
                    * (1 - SIGN_ERROR if sign == label else SIGN_ERROR)
                    for target, sign in enumerate(states)
                ]
                likelihood += np.prod(terms) * (1 - label_prior[source] if label else label_prior[source])
            total += np.log(likelihood)
        return total

    point = np.r_[p.ravel(), weights.ravel(), label_prior]
    value, *gradients = compute_likelihood(p, weights, label_prior, factors)
    assert value.item() == pytest.approx(enumerate_states(point), abs=1e-5)
    np.testing.assert_allclose(
        np.concatenate(gradients, axis=None), approx_fprime(point, enumerate_states), atol=1e-4
    )
