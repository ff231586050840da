"""The model checks, given the true parameters in place of a posterior."""

import numpy as np
import pandas as pd
import pytest
from departures import DEPARTURES, simulate_misspecified
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binom, norm

import bayesbar as bb
from bayesbar.data.raster import as_raster, build_raster_dataset
from bayesbar.families.mean_field.checks.paper import run_paper_checks
from bayesbar.families.mean_field.checks.rates import Draws, check_extreme_rate, check_rate_spread
from bayesbar.families.mean_field.checks.shared_row import fit_shared_row
from bayesbar.inference.checks.dynamics import run_dynamics_checks
from bayesbar.inference.checks.results import build_checks_dataset
from bayesbar.inference.predictor import LinearPredictor


def run_checks(data, lam=0.5, p=0.5, r_plus=0.75, symmetric=False):
    raster = as_raster(data)
    counts = bb.statistics(raster, pairs=raster.n_nodes < raster.n_steps)
    draws = {"lam": np.array([lam]), "p": np.array([p]), "r_plus": np.array([r_plus])}
    return build_checks_dataset(run_paper_checks(raster, counts, draws, symmetric), raster.nodes)


def get_failed_checks(checks):
    return set(checks["check"].values[~checks["passed"].values])


def get_finding(checks, name):
    return checks["finding"].sel(check=name).item()


def create_process(n_nodes):
    return bb.MeanField(n_nodes, 0.25, 0.5, 0.5, 0.75)


@pytest.mark.parametrize(
    ("truth", "n_steps"),
    [
        (create_process(4), 20),
        (create_process(20), 3000),
        (create_process(100), 300),
        (create_process(1200), 40),
        (create_process(40), [3] * 200),
        (bb.MeanField(40, 0.25, 0.5, 0.5, 0.75, symmetric=True), 1000),
        (bb.MeanField(20, 0.0025, 0.005, 0.995, 1.0), 3000),
        (bb.MeanField(100, 0.001, 0.5, 0.3, 1.0), 500),
    ],
    ids=["tiny", "own rows", "shared row", "wide", "short trials", "symmetric", "critical", "rare spikes"],
)
def test_data_from_the_model_pass(truth, n_steps):
    parameters = truth.lam, truth.p, truth.r_plus, truth.symmetric
    is_inadequate = [
        bool(get_failed_checks(run_checks(bb.simulate(truth, n_steps, seed), *parameters)))
        for seed in range(40)
    ]
    assert sum(is_inadequate) <= binom.isf(1e-4, len(is_inadequate), 0.01)


@pytest.mark.parametrize(("n_nodes", "n_steps"), [(100, 2000), (300, 1500)], ids=["own rows", "shared row"])
@pytest.mark.parametrize(("departure", "check"), DEPARTURES.items())
def test_each_departure_fails_its_own_check(departure, check, n_nodes, n_steps):
    network = bb.BAR.from_mean_field(create_process(n_nodes).realise(1))
    assert check in get_failed_checks(run_checks(simulate_misspecified(network, n_steps, departure, seed=2)))


@pytest.mark.parametrize(("departure", "check"), [("own past", "own_past"), ("second lag", "memory")])
def test_findings_give_the_size_of_the_departure(departure, check):
    x = simulate_misspecified(bb.BAR(np.zeros((50, 50)), 0.5), 4000, departure, seed=3, size=0.1)
    observed = run_checks(x, lam=1.0)["observed"].sel(check=check)
    assert observed == pytest.approx(0.1, abs=5 / np.sqrt(x.size))


def test_a_wrong_excitatory_fraction_fails_balance():
    assert "balance" in get_failed_checks(run_checks(bb.simulate(create_process(100), 3000, 1), r_plus=0.5))


def test_one_strong_edge_is_named_in_its_direction():
    weights = np.zeros((20, 20))
    weights[3, 7] = 0.3
    checks = run_checks(bb.simulate(bb.BAR(weights, 0.35), 5000, 1))
    assert "strong_edges" in get_failed_checks(checks)
    assert get_finding(checks, "strong_edges").startswith("Node 3 follows node 7 ")


@pytest.mark.parametrize(("n_nodes", "n_steps"), [(40, 2000), (1100, 600)])
def test_constant_and_repeated_nodes_fail_and_are_named(n_nodes, n_steps):
    table = pd.DataFrame(bb.simulate(create_process(n_nodes), n_steps, 1).x.values).add_prefix("n")
    table = table.assign(**{"{dead}": 0, "stuck": 1, "twin": table["n5"]})
    checks = run_checks(table)
    assert {"extreme_rate", "same_step"} <= get_failed_checks(checks)
    assert get_finding(checks, "extreme_rate").endswith("Silent: {dead}. Always on: stuck.")
    assert get_finding(checks, "same_step").endswith("Node twin repeats n5.")


def test_memory_does_not_reach_across_trials():
    # Each trial begins by repeating the end of the one before, which no check may look at.
    x = np.random.default_rng(0).integers(0, 2, (3000, 20))
    x[3::3] = x[1:-2:3]
    assert "memory" in get_failed_checks(run_checks(x, lam=1.0))
    in_trials = run_checks(build_raster_dataset(x, trial=np.arange(3000) // 3), lam=1.0)
    assert "memory" not in get_failed_checks(in_trials)


def test_extreme_rate_is_the_binomial_chernoff_bound_without_edges():
    x = np.random.default_rng(0).random((200, 2000)) < 0.3
    x[:, 0] = np.arange(200) < 120
    raster, m = as_raster(x), x.mean()
    statistic = check_extreme_rate(raster, Draws(np.zeros(1), np.full(1, 0.5), np.full(1, 0.5))).max_statistic
    divergence = 0.6 * np.log(0.6 / m) + 0.4 * np.log(0.4 / (1 - m))
    assert statistic.score == pytest.approx(np.sqrt(2 * 200 * divergence), rel=0.01)  # the grid of tilts


def test_rate_spread_scores_are_standard_normal_under_the_truth():
    truth = Draws(np.array([0.5]), np.array([0.5]), np.array([0.75]))
    rasters = (as_raster(bb.simulate(create_process(60), 1000, seed)) for seed in range(1500))
    squares = [check_rate_spread(raster, truth).max_statistic.score ** 2 for raster in rasters]
    assert np.mean(squares) == pytest.approx(1, abs=norm.isf(1e-4) * np.sqrt(2 / len(squares)))


@pytest.mark.parametrize("pairs", [False, True])
def test_shared_row_solves_its_ridge_regression(pairs):
    raster = as_raster(bb.simulate(create_process(30), [40, 25, 60], 1))
    predictor = fit_shared_row(raster, bb.statistics(raster, pairs=pairs).pairs, 0.1)
    weights, baseline = predictor.weights, predictor.baseline
    past, future = (raster.x[raster.past_rows + lag].astype(float) for lag in (0, 1))
    centred, active = past - past.mean(axis=0), future.mean(axis=1)
    penalty = 30 * np.mean(active * (1 - active)) / 0.1 * (np.eye(30) - 1 / 30)
    expected = np.linalg.solve(centred.T @ centred + penalty, centred.T @ active)
    np.testing.assert_allclose(weights[0], expected, atol=0.01 * np.abs(expected).max())
    np.testing.assert_allclose(baseline + (past @ weights.T).mean(), future.mean(axis=0))


@pytest.mark.parametrize("departure", [None, "shared input", "second lag", "drift"])
def test_dynamics_checks_on_a_bar_network(departure):
    network = bb.BAR.random(15, seed=1, strength=0.7)
    raster = as_raster(simulate_misspecified(network, 10_000, departure, seed=2, size=0.07))
    failures = {
        check.name
        for check in run_dynamics_checks(raster, LinearPredictor(network.weights, network.baseline))
        if not check.passed
    }
    assert DEPARTURES[departure] in failures if departure else not failures


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    arrays(bool, st.tuples(st.integers(4, 60), st.integers(2, 5))).filter(
        lambda x: np.ptp(x * 1, axis=0).any()
    ),
    st.integers(2, 60),
    st.tuples(*[st.sampled_from([0.0, 0.3, 1.0])] * 3),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_raster_gets_finite_scores(x, trial_length, parameters):
    checks = run_checks(build_raster_dataset(x, trial=np.arange(len(x)) // trial_length), *parameters)
    for name in "score", "limit", "observed", "node_score":
        assert np.isfinite(checks[name]).all()
