"""The PyMC model of a BAR network, and the step that `pm.sample` runs on it."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from bar_references import assert_matches_quadrature, compute_mean_and_error, integrate_two_node_posterior
from scipy import stats

import bayesbar as bb

X = bb.simulate(bb.BAR([[0.45, 0], [-0.25, 0.2]], [0.2, 0.35]), 70, seed=4).x.values
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "chains": 2, "tune": 50}


@pytest.fixture(scope="module", autouse=True)
def without_compiling():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture(scope="module")
def model():
    return bb.bar_model(X, signed=True)


@pytest.fixture(scope="module")
def step(model):
    return bb.numba_step(model)


@pytest.fixture(scope="module")
def trace(model, step):
    return pm.sample(1500, model=model, step=step, cores=1, **QUIET)


def test_the_step_samples_the_posterior(trace):
    assert_matches_quadrature(trace.posterior, integrate_two_node_posterior(X, signed=True))


def test_what_the_likelihood_cannot_see_follows_the_models_prior(trace):
    draws = trace.posterior
    shape, absent = draws["slab_shape"], 1 - draws["edge"]
    total = (draws["edge"] * draws["edge_mass"]).sum("source") + draws["noise_mass"]
    expected_total = draws["edge"].sum("source") * shape + 1 + shape / draws["slab_scale"]
    for centred in (
        total - expected_total,
        absent * (draws["edge_mass"] - shape),
        absent * (draws["negative"] - 0.5),
    ):
        mean, error = compute_mean_and_error(centred)
        assert (np.abs(mean) < 5 * error).all()


def test_the_step_runs_under_pymcs_progress_bar(model, step, trace):
    shown = pm.sample(20, model=model, step=step, cores=1, **QUIET | {"quiet": False, "progressbar": True})
    np.testing.assert_allclose(shown.posterior["weights"], trace.posterior["weights"][:, :20])


def test_a_used_step_runs_in_other_processes_with_the_same_draws(model, step, trace):
    parallel = pm.sample(20, model=model, step=step, cores=2, **QUIET)
    np.testing.assert_allclose(parallel.posterior["weights"], trace.posterior["weights"][:, :20])
    assert not np.allclose(*parallel.posterior["p"].values)


def test_the_pointwise_log_likelihood_is_bernoulli(model, trace):
    few = trace.isel(draw=slice(3))
    found = pm.compute_log_likelihood(few, model=model, progressbar=False).log_likelihood["x_next"]
    probability = few.posterior["baseline"].values[:, :, None] + X[:-1] @ few.posterior["weights"].values.mT
    np.testing.assert_allclose(found, stats.bernoulli.logpmf(X[1:], probability))


def test_pymcs_predictive_samplers_refuse(model, trace):
    with pytest.raises(bb.InputError, match="add_predictive"):
        pm.sample_posterior_predictive(trace.isel(draw=slice(3)), model=model, progressbar=False)
    with pytest.raises(bb.InputError, match="add_predictive"):
        pm.sample_prior_predictive(3, model=model)


def test_the_models_prior_is_that_of_from_prior(model):
    weights, baseline = pm.draw([model["weights"], model["baseline"]], 2000, random_seed=1)
    networks = [bb.BAR.from_prior(2, seed, signed=True) for seed in range(2000)]
    assert stats.ks_2samp(weights[:, 0, 1], [each.weights[0, 1] for each in networks]).pvalue > 1e-5
    assert stats.ks_2samp(baseline[:, 0], [each.baseline[0] for each in networks]).pvalue > 1e-5


def test_the_dense_model_with_its_step():
    model = bb.bar_model(X, prior="dense")
    trace = pm.sample(1000, model=model, step=bb.numba_step(model), cores=1, **QUIET)
    assert_matches_quadrature(trace.posterior, integrate_two_node_posterior(X, dense=True))


def test_the_model_leaves_out_transitions_between_trials():
    model = bb.bar_model(bb.simulate(bb.BAR.random(3, seed=1), [3, 2, 4], seed=1))
    assert list(model.coords["transition"]) == [1, 2, 4, 6, 7, 8]


def test_the_step_refuses_a_model_that_it_would_misread():
    with bb.bar_model(X) as model:
        pm.Potential("sparser", -10 * model["p"])
    with pytest.raises(bb.InputError, match="sparser"):
        bb.numba_step(model)
    with pytest.raises(bb.InputError, match="no Numba step"):
        bb.numba_step(pm.Model())
