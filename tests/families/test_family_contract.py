"""What every registered process and fit promises."""

from functools import partial

import arviz_plots
import arviz_stats
import numpy as np
import pytest
import xarray as xr

import bayesbar as bb
from bayesbar.data.raster import as_raster
from bayesbar.families.registry import METHODS, MODELS
from bayesbar.simulation.protocols import Process
from bayesbar.studies.analysis.scoring import score_result

N_NODES = 8
pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")


@pytest.fixture(scope="module", params=MODELS.values(), ids=MODELS)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def process(model):
    process = model.create_process(N_NODES, 1)
    return process.realise(1) if hasattr(process, "realise") else process


@pytest.fixture(scope="module")
def data(process):
    return bb.simulate(process, 1500, seed=1)


def run_fit(model, data, **options):
    return METHODS[model.fit_method].function(data, draws=50, chains=2, seed=1, progress=False, **options)


@pytest.fixture(scope="module")
def fit(model, data):
    if not model.fit_method:
        pytest.skip(f"The {model.title} spec has no fit_method.")
    return run_fit(model, data)


def test_a_raster_depends_on_its_seed_and_not_on_its_chunks(process, data):
    assert isinstance(process, Process)
    assert data.x.dtype == np.uint8 and set(np.unique(data.x)) == {0, 1}
    chunks = bb.simulate_chunks(process, 1000, seed=1, chunk_steps=37)
    np.testing.assert_array_equal(np.vstack(list(chunks)), data.x[:1000])
    assert not bb.simulate(process, 1500, seed=2).x.equals(data.x)


def test_trials_differ_and_start_from_a_given_state(process):
    state = np.arange(N_NODES) % 2
    first, second = np.split(bb.simulate(process, [1500] * 2, seed=1, first_state=state).x.values, 2)
    np.testing.assert_array_equal([first[0], second[0]], [state, state])
    assert not np.array_equal(first, second)


def test_hidden_nodes_restrict_the_raster_and_its_truth(model, process, data):
    sample = bb.simulate(process, 1500, seed=1, n_observed=3)
    nodes = {dim: sample.node.values for dim in ("node", "target", "source") if dim in data.dims}
    xr.testing.assert_equal(sample, data.sel(nodes))
    assert bb.settings_of(sample)["process"] == model.name


def test_the_true_network_scores_perfectly(process):
    truth = process.get_truth()
    if truth.adjacency is None:
        pytest.skip("The process has no graph.")
    np.testing.assert_array_equal(truth.get_weights() != 0, truth.adjacency)
    estimate = {"weights": truth.get_weights(), **truth.scalars}
    rows = {row["parameter"]: row for row in score_result(estimate, truth, 0, False)}
    assert rows.pop("edge_auc")["estimate"] == 1
    assert {row["error"] for row in rows.values() if "error" in row} == {0}


def test_a_fit_has_the_shared_layout(model, fit):
    assert fit.attrs["model"] == model.name
    assert fit["checks"]["adequate"].dtype == fit["diagnostics"]["converged"].dtype == bool
    assert {"n_nodes": N_NODES, "n_steps": 1500, "draws": 50, "seed": 1}.items() <= bb.settings_of(
        fit
    ).items()
    scalars = [name for name, draws in fit["posterior"].items() if draws.ndim == 2]
    assert set(scalars) <= set(model.parameters)
    assert np.isfinite(arviz_stats.summary(fit, var_names=scalars, round_to="none")["mean"]).all()


def test_a_fit_depends_only_on_the_values_and_its_seed(model, data, fit):
    options = {name: value for name, value in data.attrs.items() if name == "bin_width"}  # an array has none
    xr.testing.assert_identical(run_fit(model, data.x.values, **options)["posterior"], fit["posterior"])


def test_a_fit_survives_netcdf_and_is_scored(process, fit, tmp_path):
    bb.save(fit, tmp_path / "fit.nc")
    loaded = bb.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded, fit)
    names = {row["parameter"] for row in score_result(loaded, process.get_truth(), 0, False)}
    assert names & {"edge_auc", "p"}


def test_a_predictor_reads_only_the_past(model, data, fit):
    if model.build_predictor is None:
        pytest.skip(f"The {model.title} spec has no build_predictor.")
    predictor, x = model.build_predictor(fit), data.x.values.copy()
    row = np.array([predictor.max_lag + 100])
    expected = predictor.predict_probabilities(as_raster(x), row)
    x[row[0] :] ^= 1
    assert expected.shape == (1, N_NODES) and np.isfinite(expected).all()
    np.testing.assert_array_equal(predictor.predict_probabilities(as_raster(x), row), expected)


def test_a_fit_predicts_better_than_independent_nodes_or_refuses(model, process, data, fit):
    test_data = bb.simulate(process, 20_000, seed=2)
    if model.build_predictor is None:
        with pytest.raises(bb.InputError, match=f"{model.title} fit defines no one-step probabilities"):
            bb.compute_log_score(fit, test_data)
        return
    score, reference = (bb.compute_log_score(f, test_data) for f in (fit, bb.fit_independent_nodes(data)))
    # A fit that fails its checks, as one of a few spikes per unit does, may lose a little.
    assert score.log_score > reference.log_score - (0 if fit.checks.adequate else score.log_score_se)


def test_arviz_summarises_diagnoses_and_plots_the_prior(fit):
    assert np.isfinite(arviz_stats.summary(fit, round_to="none")["mean"]).all()
    assert arviz_stats.diagnose(fit, show_diagnostics=False) in (True, False)
    assert set(fit["prior"].data_vars) == set(fit["posterior"].data_vars)
    assert all(np.isfinite(draws).all() for draws in fit["prior"].values())
    plots = arviz_plots.plot_prior_posterior(fit, backend="none")
    assert set(plots.viz["plot"].data_vars) == set(fit["posterior"].data_vars)


def test_arviz_plots_the_replicates_or_the_spec_says_why_there_are_none(model, fit):
    if isinstance(model.build_replicates, str):
        with pytest.raises(bb.InputError, match=r"See fit\.checks"):
            bb.add_predictive(fit.copy())
        return
    fit = bb.add_predictive(fit.copy(), 6, seed=1, progress=False)
    for plot in partial(arviz_plots.plot_ppc_dist, num_samples=2), arviz_plots.plot_ppc_tstat:
        assert "rate" in plot(fit, var_names=["rate"], backend="none").viz["plot"]


@pytest.mark.parametrize("call", [arviz_stats.loo, arviz_stats.psense_summary])
def test_arviz_refuses_what_needs_a_likelihood_of_each_draw(fit, call):
    with pytest.raises(TypeError, match=r"log (likelihood|prior) not found"):
        call(fit)
