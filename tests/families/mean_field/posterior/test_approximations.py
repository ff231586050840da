"""Each approximation against the quantity that it stands for."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mean_field_cases import assert_means_agree, fit_quietly
from scipy import stats
from scipy.special import logsumexp

import bayesbar as bb
from bayesbar.data.raster import as_raster
from bayesbar.families.mean_field.posterior.collapsed import build_collapsed_summary, compute_log_sphere_mean
from bayesbar.families.mean_field.posterior.coordinates import compute_point
from bayesbar.families.mean_field.posterior.heteroscedasticity import compute_component_noise
from bayesbar.families.mean_field.posterior.inputs import prepare_fit_inputs
from bayesbar.families.mean_field.posterior.labels import condition_on_count
from bayesbar.families.mean_field.posterior.likelihood import (
    compute_log_likelihood,
    compute_value_and_gradient,
)
from bayesbar.families.mean_field.posterior.spectrum import compute_spectrum


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(-4, 4), min_size=4, max_size=4), st.none() | st.floats(0, 1))
def test_coordinates_stay_in_range_with_the_stated_jacobian(coordinates, share):
    size = 4 if share is None else 3
    u = np.array(coordinates[:size]) + 1e-3  # off the crease at m = ½

    def compute_parameters(u):
        point = compute_point(u, 1000, share)
        return np.array([point.lam, point.beta, point.p, point.r_plus][:size])

    assert ((compute_parameters(u) > 0) & (compute_parameters(u) < 1)).all()
    jacobian = (
        np.array(
            [compute_parameters(u + step) - compute_parameters(u - step) for step in 1e-6 * np.eye(size)]
        )
        / 2e-6
    )
    assert compute_point(u, 1000, share).log_jacobian == pytest.approx(
        np.linalg.slogdet(jacobian)[1], abs=1e-3
    )


@pytest.mark.parametrize("rank", [8, 20])
def test_sphere_integral_matches_monte_carlo(rank):
    rng, n, draws = np.random.default_rng(rank), 20, 400_000
    normal = rng.normal(size=n)
    normal /= np.linalg.norm(normal)
    curvatures, slopes = np.sort(rng.uniform(0.2, 1, rank)), rng.normal(0, 0.4, rank)
    v = rng.normal(size=(draws, n))
    v -= np.outer(v @ normal, normal)
    v = (v * np.sqrt(n - 1) / np.linalg.norm(v, axis=1, keepdims=True))[:, :rank]
    values = np.exp(v @ slopes - v**2 @ curvatures / 2)
    error = values.std() / values.mean() / np.sqrt(draws)
    actual = compute_log_sphere_mean(
        curvatures, slopes, normal[:rank].copy(), np.sum(normal[rank:] ** 2), float(n)
    )
    assert abs(actual - np.log(values.mean())) < 5 * error + 0.25 / n  # a saddle point errs by O(1/N)


@pytest.mark.parametrize("strength", [0.0, 1.0, 30.0])
def test_label_count_matches_enumeration(strength):
    n, count = 14, 9
    log_odds = strength * (
        np.where(np.arange(n) < count, 0.5, -0.5) + np.random.default_rng(0).normal(0, 0.1, n)
    )
    labellings = np.array([np.isin(range(n), chosen) for chosen in itertools.combinations(range(n), count)])
    weights, probabilities = labellings @ log_odds, np.empty(n)
    actual = condition_on_count(log_odds, count / n, probabilities)
    assert actual == pytest.approx(logsumexp(weights) - np.log(len(weights)), abs=1 / n)
    np.testing.assert_allclose(probabilities, np.exp(weights - logsumexp(weights)) @ labellings, atol=0.5 / n)


def test_short_recordings_give_one_likelihood_by_either_route():
    raster = as_raster(bb.simulate(bb.MeanField(60, 0.1, 0.3, 0.5, 0.7), [15, 25], seed=1))
    point = compute_point(np.random.default_rng(0).normal(size=(3, 20)), 60, 0.7)
    by_steps, by_nodes = (
        compute_log_likelihood(
            point,
            build_collapsed_summary(
                compute_spectrum(bb.statistics(raster, pairs=pairs), raster), False, None
            ),
        )
        for pairs in (False, True)
    )
    np.testing.assert_allclose(by_steps, by_nodes, rtol=1e-8)


@pytest.mark.parametrize("likelihood", ["collapsed", "edgewise"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_gradient_matches_central_differences(likelihood, symmetric):
    data = bb.simulate(bb.MeanField(20, 0.1, 0.4, 0.5, 0.7, symmetric), 3000, seed=1)
    inputs = prepare_fit_inputs(data, None, likelihood, symmetric, None, None)
    summary = inputs.build_approximation(likelihood, np.random.default_rng(0)).summary

    def evaluate_point(x):
        compute_value_and_gradient(x, 4, summary, out := np.empty(5))
        return out

    x = np.array([0.11, 0.58, 0.52, 0.68])
    slopes = [(evaluate_point(x + step)[0] - evaluate_point(x - step)[0]) / 2e-5 for step in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(evaluate_point(x)[1:], slopes, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("symmetric", [False, True])
def test_resolved_edges_give_the_posterior_of_a_seen_graph(symmetric):
    data = bb.simulate(bb.MeanField(12, 0.1, 0.2, 0.3, 0.75, symmetric), 60_000, seed=3)
    fit = fit_quietly(data, 0.75, symmetric=symmetric)
    assert bb.settings_of(fit)["likelihood"] == "edgewise"
    np.testing.assert_allclose(fit.network.edge_probability, data.theta, atol=1e-3)
    has_children = data.theta.values.any(axis=0)  # a node without children has only the count to go by
    error = np.abs(fit.network.excitatory_probability - data.excitatory).values
    assert error[has_children].max() < 1e-3 and error.max() < 0.1
    edges = data.theta.values[np.tril_indices(12)] if symmetric else data.theta.values.ravel()
    expected = stats.beta(1 + edges.sum(), 1 + edges.size - edges.sum())
    squares = (fit.posterior.p - expected.mean()) ** 2
    assert_means_agree(
        {"p": fit.posterior.p, "squares": squares}, {"p": expected.mean(), "squares": expected.var()}
    )


@pytest.mark.parametrize(("n_steps", "chosen"), [(120, "collapsed"), (3000, "edgewise")])
def test_default_posterior_is_near_the_exact_one(n_steps, chosen):
    data = bb.simulate(bb.MeanField(16, 0.15, 0.4, 0.5, 0.75), n_steps, seed=5)
    fit, exact = (fit_quietly(data, 0.75, likelihood=name, draws=500) for name in ("auto", "exact"))
    assert bb.settings_of(fit)["likelihood"] == chosen
    assert "Single edges" in bb.settings_of(fit)["likelihood_reason"]
    for name in ("mu", "lam", "p"):
        assert_means_agree(fit.posterior, {name: float(exact.posterior[name].mean())}, slack=0.6)
        assert float(fit.posterior[name].std() / exact.posterior[name].std()) == pytest.approx(1, abs=0.35)
    labels = fit.network.excitatory_probability - exact.network.excitatory_probability
    assert np.abs(labels).mean() < 0.1


def test_component_noise_matches_the_raster_in_bursts():
    """The exact figure weighs each step's noise by its squared score on the component."""
    x = bb.simulate(bb.MeanField(60, 0.0005, 0.1, 0.85, 1.0), 8000, seed=1).x.values
    spectrum = prepare_fit_inputs(x, 1.0, "auto", False, None, None).spectrum
    scores = (x[:-1] - spectrum.past_rates) @ spectrum.vectors / np.sqrt(spectrum.eigenvalues)
    noise = x[1:].var(axis=1) / x[1:].var(axis=1).mean()
    exact, unexplained = noise @ scores**2, 1 - (scores**2).sum(axis=1)
    in_population = spectrum.vectors.sum(axis=0) ** 2 / 60
    components, residual = compute_component_noise(spectrum.steps, spectrum.eigenvalues, in_population)
    assert exact.mean() > 3
    assert components.mean() == pytest.approx(exact.mean(), rel=0.05)
    assert residual == pytest.approx(np.average(noise, weights=unexplained), rel=0.02)


@pytest.mark.parametrize(
    ("process", "n_steps"),
    [(bb.MeanField(100, 0.002, 0.2, 0.7, 1.0), 3000), (bb.MeanField(50, 0.0006, 0.1, 0.4, 1.0), 20_000)],
    ids=["bursts", "under one event per edge"],
)
def test_sparse_spiking_does_not_mislead_the_posterior(process, n_steps):
    misses = 0
    for seed in range(40):
        inputs = prepare_fit_inputs(bb.simulate(process, n_steps, seed), 1.0, "auto", False, None, None)
        p = inputs.compute_point(inputs.build_approximation("auto", np.random.default_rng(seed)).particles).p
        misses += not 0.05 <= np.mean(p < process.p) <= 0.95
    assert misses <= stats.binom.isf(1e-3, 40, 0.12)
