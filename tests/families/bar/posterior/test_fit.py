"""What `fit_bar` returns, refuses and warns of."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import bayesbar as bb
from bayesbar.families.bar.posterior import sampling, sweeps
from bayesbar.support.resources import limit_to_one_thread

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
QUICK = {"draws": 200, "thin": 2, "seed": 1, "progress": False}
NETWORK = bb.BAR.random(8, seed=1)


@pytest.fixture(scope="module")
def data():
    return bb.simulate(NETWORK, 10_000, seed=1)


@pytest.fixture(scope="module")
def fit(data):
    return bb.fit_bar(data, seed=1, progress=False)


def test_the_default_fit_finds_the_graph_and_converges(fit):
    network = fit.network
    np.testing.assert_array_equal(network.edge_probability > 0.9, NETWORK.weights != 0)
    assert (np.abs(network.weights - NETWORK.weights) <= 5 * network.weights_sd).all()
    assert fit.diagnostics.converged and fit.checks.adequate
    get_monitored_draws = {name for name in fit.diagnostics.parameter.values if name.startswith("weights")}
    assert get_monitored_draws == {f"weights[{i}, {j}]" for i, j in np.argwhere(NETWORK.weights)}
    assert "weights" not in fit.posterior


def test_summaries_are_those_of_the_draws(data):
    fit = bb.fit_bar(data.isel(time=slice(300)), keep_weights=True, **QUICK)
    draws, network = fit.posterior["weights"].values.reshape(-1, 8, 8).astype(float), fit.network
    np.testing.assert_allclose(network.weights, draws.mean(axis=0))
    np.testing.assert_allclose(network.weights_sd, draws.std(axis=0, ddof=1))
    np.testing.assert_allclose(network.edge_probability, (draws != 0).mean(axis=0))
    np.testing.assert_allclose(fit.posterior["coupling"].values.ravel(), draws.sum(axis=2).mean(axis=1), 1e-5)
    tails = {"q": [0.05, 0.95], "axis": 0, "method": "weibull"}
    np.testing.assert_allclose(network.weights_interval.T, np.quantile(draws, **tails).mT, 1e-9, 1e-12)
    seen = (draws != 0).sum(axis=0) >= 20
    present = np.nanquantile(np.where(draws, draws, np.nan)[:, seen], **tails)
    np.testing.assert_allclose(network.present_weights_interval.values[seen], present.T)
    assert np.isnan(network.present_weights_interval.values[~seen]).all()


def test_a_seed_fixes_the_fit_on_any_number_of_cores(data):
    first = bb.fit_bar(data, **QUICK)
    with limit_to_one_thread():
        second = bb.fit_bar(data.x.values, **QUICK)
    xr.testing.assert_identical(first.posterior.to_dataset(), second.posterior.to_dataset())
    xr.testing.assert_identical(first.network.to_dataset(), second.network.to_dataset())
    assert len(np.unique(first.posterior["p"][:, -1])) == 4
    assert not first.posterior["p"].equals(bb.fit_bar(data, **QUICK | {"seed": 2}).posterior["p"])


def test_storing_fewer_weights_gives_the_same_network(data, fit, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_STORED_WEIGHTS", 6000)
    thinned = bb.fit_bar(data, **QUICK)
    clear = NETWORK.weights != 0
    gaps = np.abs(thinned.network.weights - fit.network.weights) / fit.network.weights_sd
    assert gaps.values[clear].max() < 5 / np.sqrt(100)
    name = "weights[{}, {}]".format(*np.argwhere(clear)[0])
    assert thinned.diagnostics.ess_bulk.sel(parameter=name) < 400  # of 800 draws, at most 1 in 3 is kept


def test_slow_mixing_triggers_a_longer_run_and_a_short_run_warns():
    weak = bb.simulate(bb.BAR.random(12, seed=1, strength=0.05), 1000, seed=1)
    assert bb.settings_of(bb.fit_bar(weak, draws=100, seed=1, progress=False))["thin"] > 20
    with pytest.warns(bb.FitWarning, match="sampler had trouble"):
        assert not bb.fit_bar(weak, **QUICK | {"thin": 1}).diagnostics.converged


def test_transitions_never_cross_trials():
    # Within a trial each node keeps its state, and from one trial to the next it flips.
    x = np.repeat(np.arange(600) % 2, 2)[:, None]
    fit = bb.fit_bar(pd.DataFrame({"a": x[:, 0], "trial": np.arange(1200) // 2}), **QUICK)
    assert fit.network.weights.sel(target="a", source="a") > 0.97


def test_silent_constant_and_repeated_nodes(data):
    x = data.x.values
    target, source = np.unravel_index(NETWORK.weights.argmax(), (8, 8))
    fit = bb.fit_bar(np.column_stack([x, x[:, source], 0 * x[:, 0], 1 + 0 * x[:, 0]]), **QUICK | {"thin": 5})
    weights, probability = fit.network.weights.values, fit.network.edge_probability.values
    assert weights[target, [source, 8]].sum() == pytest.approx(NETWORK.weights.max(), abs=0.05)
    assert probability[target, source] == pytest.approx(probability[target, 8], abs=0.15)
    rates = fit.network.baseline.values + weights[:, 10]
    assert rates[9] < 0.001 and rates[10] > 0.999
    assert "frequentist" not in fit.children and not fit.checks.passed.sel(check="same_step")


def test_negative_weights_fail_an_unsigned_fit_and_suit_a_signed_one():
    network = bb.BAR([[0.3, 0, 0], [-0.3, 0, 0.2], [0, 0.4, 0]], [0.3, 0.4, 0.3])
    data = pd.DataFrame(bb.simulate(network, 5000, seed=1).x.values, columns=["a", "b", "c"])
    with pytest.warns(bb.FitWarning, match="negative_weights"):
        check = bb.fit_bar(data, signed=False, **QUICK).checks.sel(check="negative_weights")
    assert "node b" in check.finding.item() and "node a" in check.finding.item()
    assert check.observed == pytest.approx(-0.3, abs=0.06) and "signed=True" in check.advice.item()
    signed = bb.fit_bar(data, **QUICK)
    assert bb.settings_of(signed)["signed"] and "negative" in bb.bar_model(data).named_vars
    np.testing.assert_allclose(signed.network.weights, network.weights, atol=0.06)
    assert signed.checks.adequate


def test_the_dense_priors_bias_does_not_fail_the_checks():
    data = bb.simulate(bb.BAR.random(30, seed=1), 3000, seed=1)
    assert bb.fit_bar(data, prior="dense", **QUICK | {"draws": 50, "chains": 1}).checks.adequate


def test_weak_inhibition_of_many_targets_fails_an_unsigned_fit():
    weights = np.zeros((30, 30))
    weights[:, 0] = -0.025
    fit = bb.fit_bar(bb.simulate(bb.BAR(weights, 0.5), 4000, seed=1), signed=False, **QUICK)
    check = fit.checks.sel(check="negative_weights")
    assert not check.passed and "edges from node 0" in check.finding.item()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.booleans(), st.booleans())
def test_any_small_raster_gives_valid_networks_or_is_refused(x, dense, signed):
    options = {"prior": "dense" if dense else "erdos_renyi", "signed": signed, "draws": 20, "chains": 1}
    if (x == x[0]).all():
        with pytest.raises(bb.InputError):
            bb.fit_bar(x, **QUICK | options)
        return
    fit = bb.fit_bar(x, **QUICK | options)
    weights = bb.BAR(fit.network.weights.values * (1 - 1e-6), fit.network.baseline.values).weights
    assert signed or (weights >= 0).all()
    assert np.isfinite(fit.checks.score).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "erdos-renyi"}, "Did you mean 'erdos_renyi'"),
        ({"priors": {"p": 0.1}}, "pair of numbers"),
        ({"priors": {"lam": (1, 1)}}, "Unknown hyperparameter"),
        ({"prior": "dense", "priors": {"p": (1, 1)}}, "no hyperparameters"),
        ({"thin": 0}, "thin must be at least 1"),
        ({"draws": 2}, "draws must be at least"),
    ],
)
def test_bad_options_are_refused(data, options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.fit_bar(data, **options)


def test_unsuitable_data_are_refused(data):
    with pytest.raises(bb.InputError, match="needs the raster"):
        bb.fit_bar(bb.statistics(data))
    with pytest.raises(bb.InputError, match="at most 1,000 nodes"):
        bb.fit_bar(data.x.values.T)


def test_a_fit_does_not_import_pymc(fit):
    script = (
        "import sys, numpy, bayesbar; bayesbar.fit_bar(numpy.eye(9, 2), draws=10);"
        "sys.exit('pymc' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_sampler_is_compiled_once_for_all_data_and_options(data):
    for x, prior in (data.x.values[:5, :1], "dense"), (np.asfortranarray(data.x.values[:99]), "erdos_renyi"):
        bb.fit_bar(np.vstack([x, 1 - x]), prior=prior, signed=True, **QUICK)
    assert len(sweeps.run_sweeps.signatures) == 1 and not sweeps.requires_compilation()


def test_a_fit_survives_saving(fit, tmp_path):
    bb.save(fit, tmp_path / "fit.nc")
    xr.testing.assert_equal(bb.load(tmp_path / "fit.nc"), fit)


def test_a_fit_stored_in_format_1_opens_whole(fit):
    stored = bb.load(Path(__file__).parents[3] / "fixtures" / "bar_fit_v1.nc")
    assert fit.children.keys() - stored.children.keys() == {"prior", "observed_data", "network_draws"}
    for name, group in stored.children.items():
        assert set(fit[name].data_vars) == set(group.data_vars)
    assert bb.settings_of(stored).keys() == bb.settings_of(fit).keys() - {"sign_test"}
    assert stored.network.source.values.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(stored.network.weights, [[0.4, 0, 0], [0.3, 0, 0.2], [0, 0.5, 0]], atol=0.06)
    np.testing.assert_allclose(stored.network.baseline, stored.posterior["baseline"].mean(("chain", "draw")))
    assert stored.checks.adequate
