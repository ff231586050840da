"""The spiking fit on its own process and on data that break it, in Python, studies and the command line."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from distributed import Client
from studies.examples import start_cluster

import bayesbar as bb
from bayesbar.support.resources import limit_to_one_thread

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
QUICK = {"draws": 100, "chains": 1, "seed": 1, "progress": False}
NETWORK = bb.SpikingNetwork.random(
    14, 0.15, size=1.2, size_sd=0.1, rate=12, rate_sd=0.2, shared_input=0.4, seed=1
)


def fit_array(x, **options):
    return bb.fit_spiking_network(x, bin_width=0.001, **QUICK | options)


def list_failed_checks(fit):
    return fit.checks.check.values[~fit.checks.passed.values].tolist()


def draw_spikes(rates, seed=1, shape=(200_000, 10)):
    return np.random.default_rng(seed).random(shape) < rates


@pytest.fixture(scope="module")
def data():
    return bb.simulate(NETWORK, 200_000, seed=1, n_observed=12)


@pytest.fixture(scope="module")
def fit(data):
    return bb.fit_spiking_network(data, seed=1, progress=False)


def test_the_edges_sizes_delays_and_labels_are_recovered(data, fit):
    network, is_edge = fit.network, data.weights.values != 0
    assert fit.checks.adequate and fit.diagnostics.r_hat.max() < 1.03
    assert np.count_nonzero((network.edge_probability.values > 0.5) != is_edge) <= 2
    assert abs(fit.posterior.p.mean() - is_edge.sum() / 132) < fit.posterior.p.std()
    assert np.median(np.abs(network["size"] / data.weights - 1).values[is_edge]) < 0.2
    assert np.median(np.abs(network.delay - data.delay).values[is_edge]) < 0.0006
    has_edges = is_edge.sum(axis=0) > 1
    np.testing.assert_array_equal(network.excitatory_probability[has_edges] > 0.5, data.excitatory[has_edges])
    assert not network.edge_probability.values.diagonal().any()


def test_only_the_values_and_the_seed_determine_the_fit(data, fit, tmp_path):
    with limit_to_one_thread():
        again = bb.fit_spiking_network(data.x.values.astype(bool), bin_width=0.001, seed=1, progress=False)
    for group in ("posterior", "checks"):
        np.testing.assert_array_equal(
            *(tree[group]["p" if group == "posterior" else "score"] for tree in (again, fit))
        )
    np.testing.assert_array_equal(again.network.edge_log_odds, fit.network.edge_log_odds)
    bb.save(fit, tmp_path / "fit.nc")
    xr.testing.assert_equal(bb.load(tmp_path / "fit.nc"), fit)


@pytest.mark.parametrize("bin_width", [0.0005, 0.005])
def test_other_bin_widths_and_long_delays(bin_width):
    weights = np.zeros((4, 4))
    weights[1, 0], weights[3, 2] = 1.5, -2.5
    network = bb.SpikingNetwork(weights, 0.018, 20, bin_width=bin_width, refractory_period=0)
    data = bb.simulate(network, round(400 / bin_width), seed=2)
    result = bb.fit_spiking_network(data, **QUICK | {"checks": True})
    assert ("bin_width" in list_failed_checks(result)) == (bin_width > 0.002)
    found = result.network
    np.testing.assert_array_equal(found.edge_probability > 0.9, weights != 0)
    np.testing.assert_allclose(found.delay.values[weights != 0], 0.018, atol=max(bin_width / 2, 0.001))


def test_known_labels_and_priors_are_used(data):
    labels = dict(zip(data.node.values, data.excitatory.values, strict=True))
    result = bb.fit_spiking_network(
        data, excitatory=labels, priors={"p": (5000, 5000)}, **QUICK | {"draws": 400}
    )
    np.testing.assert_array_equal(result.network.excitatory_probability, data.excitatory)
    assert result.posterior.p.mean() == pytest.approx(0.5, abs=0.02)
    assert result.posterior.r_plus.mean() == pytest.approx((data.excitatory.sum().item() + 1) / 14, abs=0.04)
    wrong = bb.fit_spiking_network(data, excitatory=~data.excitatory, **QUICK)
    assert "sign_rule" in list_failed_checks(wrong)


def test_a_covariate_of_target_and_source_sets_the_edge_probability():
    rng = np.random.default_rng(3)
    distance = rng.uniform(0, 200, (16, 16))  # not symmetric, so a transposition would hide it
    is_edge = (rng.random((16, 16)) < 1 / (1 + np.exp(0.03 * distance - 0.5))) & ~np.eye(16, dtype=bool)
    raster = bb.simulate(bb.SpikingNetwork(1.0 * is_edge, rates=10), 150_000, seed=3)
    fit = bb.fit_spiking_network(raster, covariates={"distance": distance}, **QUICK)
    assert fit.prior.coefficient.std() == pytest.approx(1.5 / distance.std(), rel=0.3)
    assert np.isfinite(bb.compute_log_score(fit, raster.isel(time=slice(1000))).log_score)
    posterior = fit.posterior
    coefficient = posterior.coefficient.sel(covariate="distance")
    assert abs(coefficient.mean() + 0.03) < 3.5 * coefficient.std() < 0.025
    assert abs(posterior.p.mean() - is_edge.sum() / 240) < 1.5 * posterior.p.std()


def test_the_model_is_a_pymc_model_with_the_fits_mode(data, fit):
    model = bb.build_spiking_model(data, progress=False)
    assert isinstance(model, pm.Model)
    compute_logp, grid = model.compile_logp(mode="FAST_COMPILE"), np.linspace(-4, 1, 51)
    point = {"r_plus_logodds__": 1.0, "size_coordinates": np.zeros(3)}
    mode = grid[np.argmax([compute_logp(point | {"p_logodds__": value}) for value in grid])]
    assert 1 / (1 + np.exp(-mode)) == pytest.approx(fit.posterior.p.median().item(), abs=0.025)


def test_drift_a_sorting_trough_and_rare_units_give_no_edge():
    rates = np.linspace(0.3, 2, 200_000)[:, None] * [0.02, 0.02, 0.02, 0.02, 0.01, 0.01, 0.01, 0.01, 2e-5, 0]
    x = draw_spikes(rates)
    for first, second in (0, 1), (2, 3):  # one electrode misses spikes within 1 ms of each other
        x[:, second] &= np.convolve(x[:, first], np.ones(3), "same") == 0
    result = fit_array(x)
    assert result.network.edge_probability.max() < 0.5 and result.checks.adequate


def test_a_duplicated_unit_is_named(data):
    x = data.x.values
    result = fit_array(np.column_stack([x, x[:, 3] & draw_spikes(0.6, shape=len(x))]))
    assert list_failed_checks(result) == ["duplicate_units"]
    assert "Units 3 and 12" in result.checks.finding.sel(check="duplicate_units").item()


def test_peaks_that_start_before_lag_zero_fail():
    x = draw_spikes(0.01)
    for source in range(0, 10, 2):  # an unseen unit's spikes reach two electrodes up to a step apart
        steps = np.flatnonzero(x[:-1, source])[::10]
        x[steps + (np.arange(len(steps)) % 3 > 0), source + 1] = True
    assert list_failed_checks(fit_array(x)) == ["zero_lag_peaks"]


def test_fast_shared_input_fails():
    network = bb.SpikingNetwork.random(10, 0, shared_input=1.2, input_time_scale=0.002, seed=4)
    assert "fast_synchrony" in list_failed_checks(
        bb.fit_spiking_network(bb.simulate(network, 300_000, seed=4), **QUICK)
    )


def test_a_short_recording_fails(data):
    assert "resolution" in list_failed_checks(bb.fit_spiking_network(data.isel(time=slice(8000)), **QUICK))


def test_a_fast_oscillation_fails():
    phases = np.arange(200_000)[:, None] * 2 * np.pi / 4.3 + np.arange(10)
    assert "correlogram_fit" in list_failed_checks(fit_array(draw_spikes(0.015 * (1 + np.cos(phases)))))


def test_sharp_responses_to_a_stimulus_fail_and_real_edges_in_trials_pass():
    latencies = 50 + 3 * np.arange(10)
    rates = 0.01 + 0.15 * np.exp(-((np.arange(200)[:, None] - latencies) ** 2))
    assert "trial_locking" in list_failed_checks(fit_array(list(draw_spikes(rates, shape=(1000, 200, 10)))))
    result = bb.fit_spiking_network(bb.simulate(NETWORK, [1000] * 150, seed=5), **QUICK)
    assert result.checks.adequate and "trial_locking" in result.checks.check


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.eye(100, 3), {"bin_width": None}, "do not record their bin width"),
        (np.eye(100, 3), {"bin_width": 1}, "sample_rate"),
        (np.eye(100, 3), {"max_delay": 20}, "in seconds"),
        (np.eye(100, 1), {}, "2 to 1,000 units"),
        (np.eye(100, 1001), {}, "2 to 1,000 units"),
        (np.zeros((100, 3)), {}, "Fewer than two units"),
        (np.ones((100, 3)), {}, "100% of the bins"),
        (np.eye(30, 3), {}, "longest trial has 30 steps"),
        (np.eye(100, 3), {"excitatory": [True]}, "each of the 3 units"),
        (np.eye(100, 3), {"excitatory": {"a": True}}, "unknown units: a"),
        (np.eye(100, 3), {"covariates": {"d": np.ones((3, 3))}}, "same for all pairs"),
        (np.eye(100, 3), {"covariates": {"d": np.ones(3)}}, "must have shape"),
        (np.eye(100, 3), {"priors": {"lam": (1, 1)}}, "Unknown prior"),
        (np.eye(100, 3), {"priors": {"p": (0, 1)}}, "two positive"),
    ],
)
def test_invalid_input_names_its_cause(x, options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.fit_spiking_network(x, **{"bin_width": 0.001} | options)


def test_three_spikes_give_a_finite_fit_that_fails():
    result = fit_array(np.eye(100, 3))
    assert np.isfinite(result.network.weights).all() and "resolution" in list_failed_checks(result)


def test_the_command_chooses_this_model_for_spike_times_and_reports_every_pair(data, run, tmp_path):
    steps, nodes = np.nonzero(data.x.values)
    pd.DataFrame({"unit": [f"<u{node}>" for node in nodes], "time": (steps + 0.5) / 1000}).to_csv(
        "s.csv", index=False
    )
    printed = run("fit s.csv --bin-width 0.001 --out out --draws 100 --chains 1 --seed 1 --quiet").out
    assert "Chose --model spiking, because the data are spike times." in printed
    assert "The smallest edge that a typical pair resolves" in " ".join(printed.split())
    page, pairs = (tmp_path / "out/report.html").read_text("utf-8"), pd.read_csv("out/tables/pairs.csv")
    assert "figure-strongest" in page and "figure-borderline" in page and "<u1>" not in page
    assert len(pairs) == 132 and pairs.edge_log_odds.is_monotonic_decreasing
    target, source = (int(pairs[end][0][2:-1]) for end in ("target", "source"))
    assert data.weights[target, source] != 0


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("s.csv --bin-width 0.001 --r-plus 0.5", "mean-field, because it takes --r-plus"),
        ("s.csv --bin-width 0.001 --priors lam=2,2", "mean-field, because it has a prior on lam"),
        ("s.csv --bin-width 0.05", "mean-field, because the bin width is 0.05"),
        ("s.csv --bin-width 0.001 --signed", "bar, because it takes --signed"),
        ("dense.npy", "mean-field, because the raster is not sparse"),
        ("dense.npy --max-delay 0.01", "spiking, because it takes --max-delay"),
        ("sparse.npy", "mean-field, because the raster has no times; pass --step-duration"),
        ("sparse.npy --step-duration 0.001", "spiking, because it takes --step-duration"),
        ("sparse.nc", "spiking, because the raster is sparse"),
    ],
)
def test_the_options_and_the_data_choose_the_model(arguments, expected, fit, run, monkeypatch):
    monkeypatch.setattr("bayesbar.cli.fit.run_method", lambda *arguments: fit.copy())
    monkeypatch.setattr(bb, "report", lambda *arguments, **options: "")
    pd.DataFrame({"unit": [1, 2] * 50, "time": np.arange(100) * 0.1013}).to_csv("s.csv", index=False)
    np.save("dense.npy", draw_spikes(0.4, shape=(500, 4)))
    np.save("sparse.npy", draw_spikes(0.02, shape=(500, 4)))
    bb.save(bb.read("sparse.npy", quiet=True).assign_attrs(bin_width=0.001), "sparse.nc")
    assert f"Chose --model {expected}" in " ".join(run(f"fit {arguments} --out out").out.split())


def test_a_simulated_file_keeps_its_bin_width_and_conflicting_options_are_refused(run):
    run("simulate spiking --n-nodes 4 --p 0.5 --n-steps 20000 --bin-width 0.002 --seed 1 --out r.nc")
    assert bb.read("r.nc", quiet=True).attrs["bin_width"] == 0.002
    assert "→" in run("estimate r.nc --method multilag-indirect-ml --n-lags 5").out
    assert json.loads(run("estimate r.nc --method multilag-indirect-ml --n-lags 5 --json").out)["lag"] == [
        1,
        2,
        3,
        4,
        5,
    ]
    assert "No model takes all of" in run("fit r.nc --r-plus 0.5 --max-delay 0.01 --out out", 2).err


def test_a_study_scores_both_methods(tmp_path):
    (tmp_path / "study.toml").write_text(
        """
        seed = 1
        replicates = 2
        [[scenario]]
        process = "spiking"
        n_nodes = 10
        n_steps = 60000
        n_observed = 8
        p = 0.3
        size = 1.2
        rate = 15
        bin_width = 0.002
        [[method]]
        name = "fit_spiking_network"
        draws = 100
        chains = 1
        [[method]]
        name = "multilag_indirect_ml"
        n_lags = 8
        """
    )
    with start_cluster(1) as cluster, Client(cluster) as client:
        estimates = bb.compare(tmp_path / "study.toml", client=client, progress=False).estimates
    assert not estimates.failure.any()
    auc = estimates[estimates.parameter == "edge_auc"]
    assert len(auc) == 4 and (auc.estimate > 0.9).all()
    assert (estimates[estimates.parameter == "p"].error.abs() < 0.25).sum() == 2


def test_the_predictor_equals_a_direct_sum_within_each_trial(fit):
    lengths, group = [700, 1, 3, 40, 600], fit.predictor.to_dataset()
    x = draw_spikes(np.resize([0.05, 0.001], group.sizes["node"]), shape=(sum(lengths), group.sizes["node"]))
    trials, expected = np.split(np.asarray(x, int), np.cumsum(lengths)[:-1]), []
    hazard, gain, max_age = group.hazard.values, group.gain.values, group.sizes["age"] - 1
    for trial in trials:
        ages = np.zeros(group.sizes["node"], int)
        for step, row in enumerate(trial):
            capped = np.where((ages == 0) & (step >= max_age), max_age, np.minimum(ages, max_age))
            probability = hazard[np.arange(len(ages)), capped].astype(float) if step else np.nan * ages
            recent = trial[:step][::-1][: gain.shape[1], group.source_index.values].T
            np.multiply.at(
                probability, group.target_index.values, (gain[:, : recent.shape[1]] ** recent).prod(axis=1)
            )
            expected.append(probability)
            ages = np.where(row, 1, ages + (ages > 0))
    actual = bb.predict_probabilities(
        fit, [pd.DataFrame(trial, columns=group.node.values) for trial in trials], min_probability=1e-12
    )
    np.testing.assert_allclose(actual, np.minimum(expected, 1), rtol=1e-4)


def test_the_edges_improve_a_calibrated_prediction(fit):
    test_data, without_edges = (
        bb.simulate(NETWORK, 100_000, seed=99).sel(node=fit.network.node.values),
        fit.copy(),
    )
    without_edges["predictor/gain"] = fit.predictor.gain**0
    score, reduced = (bb.compute_log_score(model, test_data).log_score for model in (fit, without_edges))
    assert score > reduced
    ratio = bb.predict_probabilities(fit, test_data).sum() / test_data.x[1:].sum()
    assert abs(ratio - 1) < 0.1
    with pytest.raises(bb.InputError, match=r"bin_width=0\.001, but the data have 0\.002"):
        bb.compute_log_score(fit, test_data.assign_attrs(bin_width=0.002))


def test_cross_validation_passes_the_bin_width_and_prefers_this_model(data):
    part = data.isel(time=slice(60_000))
    spiking = bb.cross_validate(part, bb.fit_spiking_network, 2, draws=20, chains=1, seed=1, progress=False)
    assert spiking.elpd > bb.cross_validate(part, bb.fit_independent_nodes, 2, progress=False).elpd
