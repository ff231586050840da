from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from mean_field_cases import assert_means_agree, fit_quietly
from scipy import stats

import bayesbar as bb
from bayesbar.families.mean_field.posterior import approximate_model
from bayesbar.families.mean_field.posterior.coordinates import Point
from bayesbar.families.mean_field.posterior.inputs import prepare_fit_inputs
from bayesbar.families.mean_field.posterior.likelihood import compute_log_likelihood
from bayesbar.support.resources import limit_to_one_thread

PROCESS = bb.MeanField(40, mu=0.1, lam=0.3, p=0.3, r_plus=0.75)
DATA = bb.simulate(PROCESS, 2000, seed=1)


@pytest.mark.parametrize("r_plus", [0.75, None])
def test_nuts_matches_importance_sampling_from_the_prior(r_plus):
    """The reference is independent of the coordinates, their Jacobian, the pilot and the gradient."""
    data = bb.simulate(bb.MeanField(8, 0.1, 0.3, 0.5, 0.75), 40, seed=1)
    rng, size = np.random.default_rng(0), 600_000
    lam, beta, p, r = rng.random(size), rng.random(size), rng.beta(2, 5, size), rng.random(size)
    share = r_plus or np.minimum(r + 0.5 / 8, 1)
    summary = (
        prepare_fit_inputs(data, r_plus, "auto", False, None, None)
        .build_approximation("collapsed", rng)
        .summary
    )
    weights = compute_log_likelihood(Point(lam * beta, lam, beta, p, r, share, 0), summary)
    weights = np.exp(weights - weights.max())
    values = {"mu": lam * beta, "lam": lam, "p": p} | ({} if r_plus else {"r_plus": r})
    expected = {name: np.average(value, weights=weights) for name, value in values.items()}
    fit = fit_quietly(data, r_plus, priors={"p": (2, 5)})
    assert_means_agree(fit.posterior, expected, slack=5 * np.sqrt(weights @ weights) / weights.sum())


@pytest.mark.parametrize(("n_nodes", "n_steps"), [(300, 8000), (2000, 1500)])
def test_it_recovers_the_truth_and_contracts(n_nodes, n_steps):
    data = bb.simulate(bb.MeanField(n_nodes, 0.06, 0.2, 0.7, 0.9), n_steps, seed=2)
    fit = bb.fit_mean_field(data, 0.9, assumptions="paper", seed=1, progress=False)
    assert fit.checks.adequate and fit.diagnostics.r_hat.max() < 1.02
    for name, truth in {"mu": 0.06, "lam": 0.2, "p": 0.7}.items():
        assert abs(fit.posterior[name].mean() - truth) < 4.5 * fit.posterior[name].std()
        assert fit.posterior[name].std() < 0.4 * fit.prior[name].std()


def test_it_infers_r_plus_and_the_labels():
    data = bb.simulate(bb.MeanField(60, 0.1, 0.3, 0.6, 0.7), 10_000, seed=3)
    fit = fit_quietly(data)
    assert ((fit.network.excitatory_probability.values > 0.5) == data.excitatory.values).all()
    assert abs(fit.posterior.r_plus.mean() - 0.7) < 0.05 and fit.posterior.r_plus.std() < 0.03
    assert "frequentist" not in fit


def test_label_probabilities_are_calibrated():
    data = bb.simulate(bb.MeanField(600, 0.25, 0.5, 0.6, 0.7), 4000, seed=4)
    probabilities = fit_quietly(data, 0.7).network.excitatory_probability.values
    error_rates = np.minimum(probabilities, 1 - probabilities)
    errors = np.sum((probabilities > 0.5) != data.excitatory.values)
    assert 50 < error_rates.sum() < 170 and abs(errors - error_rates.sum()) < 4.5 * np.sqrt(
        error_rates @ (1 - error_rates)
    )


@pytest.mark.parametrize(("r_plus", "passes"), [(0.75, True), (1.0, False), (0.5, False)])
def test_a_wrong_r_plus_makes_the_fit_inadequate(r_plus, passes):
    data = bb.simulate(bb.MeanField(60, 0.25, 0.5, 0.5, 0.75), 6000, seed=1)
    check = fit_quietly(data, r_plus, checks=True, draws=100, chains=1).checks.sel(check="given_r_plus")
    assert bool(check.passed) == bool(check.adequate) == passes
    assert check.observed == pytest.approx(0.75, abs=0.1)


def test_wrong_labels_make_the_fit_inadequate():
    data = bb.simulate(bb.MeanField(60, 0.25, 0.5, 0.5, 0.5), 6000, seed=1)
    labels, options = data.excitatory.values, {"checks": True, "draws": 100, "chains": 1}
    assert fit_quietly(data, None, excitatory=labels, **options).checks.adequate
    shuffled = fit_quietly(data, None, excitatory=np.random.default_rng(2).permutation(labels), **options)
    assert "contradict the given labels" in shuffled.checks.finding.sel(check="given_r_plus").item()


def test_known_labels_are_matched_by_name():
    frame = DATA.x.to_pandas().add_prefix("n")
    labels = pd.Series(DATA.excitatory.values, frame.columns)
    fit = fit_quietly(frame, excitatory=labels[::-1], draws=100)
    assert (fit.network.excitatory_probability.values == labels.values).all()
    assert fit.posterior.equals(fit_quietly(frame, excitatory=labels.values, draws=100).posterior)
    assert bb.settings_of(fit)["r_plus"] == 0.75 and "r_plus" not in fit.posterior


@pytest.mark.parametrize("likelihood", ["collapsed", "edgewise", "exact"])
def test_a_seed_fixes_the_draws_on_any_number_of_threads_and_without_the_truth(likelihood):
    data, options = DATA.isel(node=slice(8)), {"likelihood": likelihood, "draws": 50}
    fit = fit_quietly(data, 0.75, **options)
    with limit_to_one_thread():
        assert fit.equals(fit_quietly(data.x.values, 0.75, **options))
    assert len(np.unique(fit.posterior.p.mean("draw"))) == 4
    assert not fit.posterior.equals(fit_quietly(data, 0.75, **options, seed=2).posterior)


def test_statistics_give_the_same_posterior_as_the_raster():
    assert fit_quietly(bb.statistics(DATA), 0.75).posterior.equals(fit_quietly(DATA, 0.75).posterior)


def test_one_compilation_serves_all_sizes_and_equal_priors(monkeypatch):
    fit_quietly(DATA, 0.75, priors={"p": pm.Beta.dist(2, 5)}, draws=10)
    monkeypatch.setattr(approximate_model, "CompiledDensity", None)
    for n_nodes, n_steps, likelihood in (10, 500, "edgewise"), (70, 30, "collapsed"):
        data = bb.simulate(bb.MeanField(n_nodes, 0.25, 0.5, 0.5, 0.5), n_steps, seed=1)
        fit = fit_quietly(data, 0.3, likelihood=likelihood, priors={"p": pm.Beta.dist(2, 5)}, draws=10)
        assert fit.posterior.p.shape == (4, 10)


def test_priors_give_the_groups_that_prior_sensitivity_needs():
    fit = fit_quietly(DATA.isel(time=slice(30)), 0.75, priors={"p": pm.Beta.dist(2, 5)})
    assert bb.settings_of(fit)["priors"]["p"] == "Beta(2, 5)"
    np.testing.assert_allclose(fit.log_prior.p, stats.beta(2, 5).logpdf(fit.posterior.p), atol=1e-5)
    assert stats.kstest(fit.prior.p.values.ravel(), stats.beta(2, 5).cdf).pvalue > 1e-5
    assert az.psense(fit, group="prior", var_names=["p"]).p > 0.05  # thirty rows leave it to the prior
    assert np.isfinite(az.psense_summary(fit, var_names=["p"])["likelihood"]).all()
    with pytest.raises(TypeError, match="use_cross_validate"):
        az.loo(fit)


def test_pm_sample_agrees_with_the_fit_and_pymcs_own_calls_are_right_or_refuse():
    priors = {"p": pm.Beta.dist(2, 5)}
    model = bb.mean_field_model(DATA, 0.75, assumptions="paper", priors=priors)
    trace = pm.sample(500, tune=300, chains=2, cores=1, model=model, random_seed=1, quiet=True)
    fit = fit_quietly(DATA, 0.75, priors=priors)
    assert_means_agree(
        trace.posterior, {name: float(fit.posterior[name].mean()) for name in fit.posterior}, 0.1
    )
    pm.compute_log_likelihood(trace, model=model, progressbar=False)
    assert_means_agree(trace.log_likelihood, {"x": float(fit.log_likelihood.x.mean())}, 0.1)
    with pytest.raises(bb.InputError, match="add_predictive"):
        pm.sample_posterior_predictive(trace, model=model, progressbar=False)
    with pytest.raises(bb.InputError, match="add_predictive"):
        pm.sample_prior_predictive(5, model=model)


def test_low_effective_sample_size_is_reported():
    with pytest.warns(bb.FitWarning, match="effective draws"):
        fit = bb.fit_mean_field(DATA, 0.75, draws=20, seed=1, progress=False)
    assert not fit.diagnostics.converged


def _build_degenerate_rasters():
    x = DATA.x.values[:, :10]
    single_spike = np.zeros((3000, 10), np.uint8)
    single_spike[1500, 3] = 1
    last_row = np.zeros((200, 10), np.uint8)
    last_row[-1, :4] = 1
    return {
        "silent and always on": np.c_[x, np.zeros(len(x)), np.ones(len(x))],
        "repeated": np.c_[x, x[:, :2]],
        "all alike": np.repeat(x[:, :1], 6, axis=1),
        "one spike": single_spike,
        "one gap": 1 - single_spike,
        "constant past": last_row,
        "alternating": np.arange(400)[:, None] + np.arange(5) & 1,
        "trials of two steps": bb.simulate(bb.MeanField(10, 0.1, 0.3, 0.5, 0.5), [2] * 200 + [1, 3], seed=1),
    }


@pytest.mark.parametrize("likelihood", ["auto", "collapsed", "edgewise", "exact"])
@pytest.mark.parametrize("case", _build_degenerate_rasters())
def test_degenerate_rasters_never_crash_a_fit(case, likelihood):
    r_plus = None if likelihood == "auto" else 0.8
    data = _build_degenerate_rasters()[case]
    options = {"likelihood": likelihood, "assumptions": None, "draws": 20, "chains": 2, "checks": True}
    fit = fit_quietly(data, r_plus, **options)
    assert np.isfinite(fit.checks["score"]).all()
    fits = (
        [fit]
        if likelihood == "exact"
        else [fit, fit_quietly(data, r_plus, **options | {"assumptions": "paper"})]
    )
    for values in (
        variable for one in fits for group in (one.posterior, one.network) for variable in group.values()
    ):
        assert ((values >= 0) & (values <= 1)).all()


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros((50, 5)), {}, "constant"),
        (np.full((50, 5), np.nan), {}, "missing"),
        (2 * DATA.x, {}, "0 or 1"),
        (DATA.x[:4], {}, "Too few rows"),
        (DATA.x[:, :2], {}, "at least 3 nodes"),
        (DATA, {"r_plus": 1.2}, "r_plus must be"),
        (DATA, {"likelihood": "colapsed"}, "Did you mean 'collapsed'"),
        (DATA.x[:100], {"likelihood": "edgewise"}, "needs 400 transitions"),
        (DATA, {"symmetric": "no"}, "True or False"),
        (DATA, {"excitatory": [True]}, "shape"),
        (DATA, {"excitatory": DATA.excitatory, "r_plus": 0.3}, "12 excitatory nodes, but 30"),
        (DATA, {"excitatory": DATA.excitatory, "r_plus": 0.7, "assumptions": "paper"}, "28 .* but 30"),
        (DATA, {"priors": {"mu": (1, 1)}}, "beta = mu/lam"),
        (DATA, {"priors": {"lamb": (1, 1)}}, "Did you mean 'lam'"),
        (DATA, {"priors": {"r_plus": (1, 1)}, "r_plus": 0.5}, "takes no prior"),
        (DATA, {"priors": {"p": 0.5}}, "continuous PyMC distribution"),
        (DATA, {"priors": {"p": pm.Uniform.dist(2, 3)}}, "no mass"),
        (DATA, {"priors": {"p": pm.Beta.dist(pm.Exponential.dist(1), 2)}}, "random"),
        (bb.statistics(DATA), {}, "checks=False"),
        (np.eye(12_002, dtype=bool), {}, "at most 12,000"),
    ],
)
def test_bad_input_names_its_cause(data, options, cause):
    with pytest.raises(bb.InputError, match=cause):
        bb.fit_mean_field(data, **options)


def test_a_fit_survives_netcdf(tmp_path):
    fit = fit_quietly(DATA.x.to_pandas().add_prefix("é"), 0.75, checks=True, draws=50)
    fit.to_netcdf(tmp_path / "fit.nc")
    xr.testing.assert_identical(bb.load(tmp_path / "fit.nc"), fit)


def test_a_stored_fit_of_format_1_opens_whole(tmp_path):
    fit = bb.load(Path(__file__).parents[3] / "fixtures" / "mean_field_fit_v1.nc")
    assert set(fit.children) == {
        *("posterior", "sample_stats", "prior", "log_prior", "log_likelihood", "network"),
        *("frequentist", "checks", "diagnostics", "constant_data", "observed_data"),
    }
    assert bb.settings_of(fit)["likelihood"] == "edgewise"
    assert fit.posterior.p.shape == (2, 50) and fit.network.edge_probability.shape == (8, 8)
    assert "r_hat" in az.summary(fit)
    assert "<img" in bb.report(fit, tmp_path).read_text("utf-8")
