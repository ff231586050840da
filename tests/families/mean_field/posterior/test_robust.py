"""The robust posterior, its evidence for edges and its checks, on data that break the paper's model."""

import warnings
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from mean_field_cases import assert_means_agree, fit_quietly
from robustness_cases import ALL_NUISANCES, LAM, MU, R_PLUS, simulate_departure, simulate_without_edges
from scipy import stats

import bayesbar as bb
from bayesbar.families.mean_field.posterior import approximate_model
from bayesbar.families.mean_field.posterior.inputs import prepare_fit_inputs
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.lagged.weights import compute_column_means, compute_weights
from bayesbar.families.mean_field.posterior.likelihood import compute_log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
PROCESS = bb.MeanField(40, MU, LAM, 0.5, R_PLUS)
DATA = bb.simulate(PROCESS, 4000, seed=1)


def fit_robust(data, r_plus=R_PLUS, **options):
    return fit_quietly(data, r_plus, **{"assumptions": "robust", "draws": 250, "chains": 2, **options})


def create_posterior(data, r_plus=R_PLUS):
    return LaggedPosterior.from_inputs(
        prepare_fit_inputs(data, r_plus, "auto", False, None, None, False, "robust")
    )


def get_failed_checks(fit):
    return set(fit.checks["check"].values[~fit.checks["passed"].values])


def assert_recovered(draws, expected, max_sd):
    assert abs(float(draws.mean()) - expected) < 4.5 * float(draws.std()) < 4.5 * max_sd


@pytest.fixture(scope="module")
def disturbed_data():
    return bb.simulate(replace(PROCESS, n_nodes=80, **ALL_NUISANCES), 60_000, seed=2, n_observed=40)


@pytest.fixture(scope="module")
def disturbed_fit(disturbed_data):
    return fit_robust(disturbed_data, checks=True, likelihood="collapsed")


def test_all_four_nuisances_leave_p_right_and_are_reported(disturbed_data, disturbed_fit):
    fit = disturbed_fit
    assert_recovered(fit.posterior.p, 0.5, 0.06)
    assert_recovered(fit.posterior.lam, LAM, 0.25)
    assert fit.evidence.density_determined and get_failed_checks(fit) <= {"degrees"}  # its level is 1%
    assert not fit.paper.adequate and {"own_past", "same_step"} <= set(fit.paper.failed_checks.split(", "))
    assert np.sum((fit.network.excitatory_probability.values > 0.5) != disturbed_data.excitatory.values) <= 3
    assert float(fit.nuisance.self_weight) == pytest.approx(0.1, abs=0.01)
    assert float(fit.nuisance.baseline_sd.median()) == pytest.approx(
        disturbed_data.baselines.values.std(), rel=0.3
    )
    assert np.corrcoef(fit.nuisance.loading[:, 0], disturbed_data.loadings)[0, 1] > 0.7


def test_replicates_have_the_nuisances_too(disturbed_fit):
    fit = bb.add_predictive(disturbed_fit.copy(), 4, seed=1, progress=False)
    observed, replicated = fit.observed_data, fit.posterior_predictive
    for name in "own_past", "synchrony", "lag1", "rate":
        assert float(replicated[name].mean()) == pytest.approx(float(observed[name].mean()), rel=0.2), name
    assert float(replicated["rate"].std("node").mean()) == pytest.approx(
        float(observed["rate"].std()), rel=0.3
    )


@pytest.mark.parametrize(
    "options", [{}, {"symmetric": True}, ALL_NUISANCES], ids=["plain", "symmetric", "all"]
)
def test_the_edgewise_likelihood_finds_the_observed_graph(options):
    data = bb.simulate(replace(PROCESS, n_nodes=24, p=0.3, **options), 100_000, seed=3, n_observed=20)
    fit = fit_robust(data, symmetric="symmetric" in options)
    assert bb.settings_of(fit)["likelihood"] == "edgewise"
    off_diagonal = ~np.eye(20, dtype=bool)
    theta = data.theta.values[off_diagonal]
    assert np.mean((fit.network.edge_probability.values[off_diagonal] > 0.5) == theta) > 0.96
    assert_recovered(fit.posterior.p, theta.mean(), 0.04)


def test_a_known_population_gives_lam_and_the_papers_posterior_uses_the_rates():
    data = bb.simulate(replace(PROCESS, n_nodes=120), 20_000, seed=4, n_observed=40)
    robust, paper = (fit_robust(data, n_population=120, assumptions=name) for name in ("robust", "paper"))
    for fit in robust, paper:
        assert_recovered(fit.posterior.p, 0.5, 0.2)
        assert_recovered(fit.posterior.lam, LAM, 0.17)
    assert paper.posterior.p.std() < robust.posterior.p.std() and "evidence" not in paper.children
    np.testing.assert_allclose(robust.nuisance.n_population, 120)


def test_the_papers_posterior_with_hidden_nodes_checks_its_own_assumptions(disturbed_data):
    fit = fit_robust(
        disturbed_data, n_population=80, assumptions="paper", likelihood="collapsed", checks=True
    )
    assert {"own_past", "shared_input"} <= get_failed_checks(fit)


def test_the_paper_group_is_the_papers_fit():
    fit, paper = (fit_robust(DATA, assumptions=name, checks=True) for name in ("robust", "paper"))
    np.testing.assert_array_equal(fit.paper.p, paper.posterior.p)
    assert bool(fit.paper.adequate) == bool(paper.checks.adequate)


@pytest.mark.parametrize("name", ["independent", "shuffled"])
def test_without_edges_the_posterior_is_wide_and_the_fit_says_so(name):
    x = simulate_without_edges(name, np.random.default_rng(1))
    with pytest.warns(bb.FitWarning, match="do not determine the density"):
        fit = bb.fit_mean_field(x, draws=250, chains=2, checks=False, seed=1, progress=False)
    assert bb.settings_of(fit)["assumptions"] == "robust" and not fit.evidence.edges_detected
    assert np.diff(np.quantile(fit.posterior.p, [0.05, 0.95])) > 0.65


@pytest.mark.parametrize(
    ("departure", "check"),
    [("two blocks", "blocks"), ("heavy out-degrees", "degrees"), ("heavy in-degrees", "degrees")],
)
def test_graph_structure_fails_its_check(departure, check):
    x, _ = simulate_departure(departure, 60_000, np.random.default_rng(1), n_nodes=60)
    assert check in get_failed_checks(fit_robust(x, checks=True, likelihood="collapsed", draws=50))


def test_trials_fail_if_they_come_from_different_networks():
    options = {"checks": True, "draws": 50}
    joined = [bb.simulate(PROCESS, 2500, seed).x for seed in range(4)]
    assert "trials" in get_failed_checks(fit_robust(joined, **options))
    assert "trials" in get_failed_checks(fit_robust(joined, assumptions="paper", **options))
    assert "trials" not in get_failed_checks(fit_robust(bb.simulate(PROCESS, [2500] * 4, 1), **options))


def test_what_the_robust_model_does_not_allow_fails_its_check():
    rng, x = np.random.default_rng(1), DATA.x.values
    dead, echo, coupled, strong = (x.copy() for _ in range(4))
    dead[:, 7] = 0
    echo[2:] = np.where(rng.random(x[2:].shape) < 0.05, x[:-2], x[2:])
    coupled[:, 3] = np.where(rng.random(len(x)) < 0.3, x[:, 5], x[:, 3])
    strong[1:, 3] = np.where(rng.random(len(x) - 1) < 0.4, x[:-1, 5], x[1:, 3])
    cases = {"extreme_rate": dead, "memory": echo, "same_step": coupled, "strong_edges": strong}
    for check, raster in cases.items():
        assert check in get_failed_checks(fit_robust(raster, checks=True, likelihood="collapsed", draws=50))


def test_weights_and_column_means_are_those_of_least_squares():
    x = DATA.x.values.astype(float)
    design = np.c_[x[:-1], np.ones(len(x) - 1)]
    expected = 40 * np.linalg.lstsq(design, x[1:])[0][:-1].T
    np.fill_diagonal(expected, np.nan)
    posterior = LaggedPosterior.from_inputs(
        prepare_fit_inputs(DATA, R_PLUS, "auto", False, None, None, False, "paper", 80)
    )
    columns = compute_column_means(posterior.regression)
    weights = compute_weights(posterior.regression, columns, np.arange(40))
    np.testing.assert_allclose(weights.values, np.nan_to_num(expected), atol=1e-9)
    errors = (columns.values - np.nanmean(expected, axis=0)) / np.sqrt(columns.variances)
    assert np.abs(errors).max() < 0.2  # they differ in how the diagonal is imputed


@pytest.mark.parametrize("n_steps", [30, 120, 2000])
def test_without_edges_the_contrasts_have_the_stated_degrees_of_freedom(n_steps):
    rng, totals = np.random.default_rng(1), []
    for _ in range(30):
        regression = create_posterior(rng.random((n_steps, 40)) < 0.5).regression
        squares, degrees, _ = regression.contrast_variance
        totals.append((np.sum(squares[:-1] * regression.noise), degrees[:-1].sum()))
    squares, degrees = np.sum(totals, axis=0)
    assert squares / degrees == pytest.approx(0.25, rel=4.5 * np.sqrt(2 / degrees))


@pytest.mark.parametrize("r_plus", [R_PLUS, None])
def test_nuts_and_the_bayes_factor_match_importance_sampling_from_the_prior(r_plus):
    """This bypasses the coordinates, their Jacobian, the pilot and the gradient."""
    data = bb.simulate(bb.MeanField(8, 0.1, 0.3, 0.5, R_PLUS), 150, seed=1)
    posterior, rng, size = create_posterior(data, r_plus), np.random.default_rng(0), 500_000
    lam, beta, p, share = rng.random(size), rng.random(size), rng.beta(2, 5, size), r_plus or rng.random(size)
    fraction = np.where(rng.random(size) < 0.5, 1, 0.01 ** rng.random(size))
    constants, a, imbalance = posterior.statistics, (1 - lam) * p, 2 * share - 1
    signal = a**2 * fraction / (1 - (a * imbalance) ** 2)
    drive = imbalance * constants.past_rate + 1 - share
    of_rate = stats.norm.logpdf(
        constants.future_rate, lam * beta + a * drive, np.sqrt(constants.rate_variance)
    )
    template = posterior.compute_point(np.zeros(5 + (r_plus is None)))._replace(p=p, r_plus=share)

    def compute_weights_given(gain):
        offset = gain * a * imbalance * (1 - fraction) * signal / (1 + signal)
        offset += constants.offset_bound * rng.normal(size=size)
        point = template._replace(
            offset=offset, weight=gain * (1 - lam) * fraction, rate_log_likelihood=of_rate
        )
        return compute_log_likelihood(point, posterior.collapsed_summary)

    with_edges, without = compute_weights_given(constants.coupling_gain), compute_weights_given(0.0)
    weights = np.exp(with_edges - with_edges.max())
    values = {"mu": lam * beta, "lam": lam, "p": p} | ({} if r_plus else {"r_plus": share})
    expected = {name: np.average(value, weights=weights) for name, value in values.items()}
    fit = fit_robust(data, r_plus, priors={"p": (2, 5)}, likelihood="collapsed", draws=1000, chains=4)
    assert_means_agree(fit.posterior, expected, slack=5 * np.sqrt(weights @ weights) / weights.sum())
    log_bayes_factor = np.log(weights.sum() / np.exp(without - with_edges.max()).sum())
    assert float(fit.evidence.log_bayes_factor) == pytest.approx(log_bayes_factor, abs=1.0)


def test_pm_sample_on_the_model_agrees_with_the_fit():
    model = bb.mean_field_model(DATA, R_PLUS, likelihood="collapsed")
    trace = pm.sample(400, tune=300, chains=2, cores=1, model=model, random_seed=1, quiet=True)
    posterior = fit_robust(DATA, likelihood="collapsed", draws=2000).posterior
    assert_means_agree(trace.posterior, {name: float(posterior[name].mean()) for name in posterior}, 0.15)


def test_statistics_give_the_same_draws_and_a_fit_survives_netcdf(disturbed_fit, tmp_path):
    assert fit_robust(bb.statistics(DATA)).posterior.equals(fit_robust(DATA.x.values).posterior)
    bb.save(disturbed_fit, tmp_path / "fit.nc")
    xr.testing.assert_identical(bb.load(tmp_path / "fit.nc"), disturbed_fit)


def test_a_run_past_its_work_limit_ends_unconverged(monkeypatch):
    monkeypatch.setattr(approximate_model, "_TYPICAL_STEPS", {5: 0.05})
    fit = fit_robust(DATA)
    assert not fit.diagnostics.converged and "work limit" in fit.diagnostics.attrs["trouble"]
    assert fit.sample_stats.n_steps.max() <= 7


def test_a_tiny_lam_draw_is_replicated():
    fit = fit_quietly(DATA.isel(node=slice(10), time=slice(50)), R_PLUS, draws=10, chains=1)
    fit["posterior"] = fit["posterior"].to_dataset().map(lambda draws: 1e-12 * draws)
    assert bb.add_predictive(fit, 1, seed=1, progress=False).posterior_predictive["rate"].size == 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"assumptions": "papers"}, "Did you mean 'paper'"),
        ({"n_population": 9}, "n_population.* at least 10"),
        ({"likelihood": "exact", "assumptions": "robust"}, 'Use likelihood="auto"'),
        ({"likelihood": "exact", "n_population": 20}, "every node observed"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(bb.InputError, match=cause):
        bb.fit_mean_field(DATA.x[:, :10], **options)


def test_the_exact_likelihood_implies_the_papers_assumptions():
    with warnings.catch_warnings(action="ignore"):
        fit = bb.fit_mean_field(DATA.x[:200, :4], likelihood="exact", draws=10, chains=1, progress=False)
    assert bb.settings_of(fit)["assumptions"] == "paper"
