import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from studies.examples import build_study

from bayesbar.studies.analysis import uncertainty
from bayesbar.studies.analysis.rates import build_required_steps_tables
from bayesbar.studies.design.study_file import read_design
from bayesbar.studies.results import Results

NODES, STEPS = [10, 40, 160], [100, 400, 1600, 6400]
DESIGN = read_design(build_study("moments", "fit_mean_field", n_nodes=NODES, n_steps=STEPS), {})
RESAMPLES = 4000


def generate_results(seed, replicates):
    """Errors of size √(N/T), and half that. Along T and between methods they are strongly correlated."""
    rng, parts = np.random.default_rng(seed), []
    for label, scenario in DESIGN.scenarios.items():
        shared = rng.normal(size=replicates)
        for n_steps in STEPS:
            for method, scale in ("moments", 1), ("fit_mean_field", 0.5):
                size = scale * math.sqrt(scenario.n_nodes / n_steps)
                error = size * (0.9 * shared + math.sqrt(1 - 0.81) * rng.normal(size=replicates))
                sd = size * rng.lognormal(0, 0.2, replicates)
                key = {
                    "scenario": label,
                    "n_nodes": scenario.n_nodes,
                    "n_steps": float(n_steps),
                    "method": method,
                }
                values = {"error": error, "estimate": error + 0.5, "sd": sd, "width": 3.3 * sd}
                values |= {
                    "covered": 1.0 * (abs(error) < 1.645 * sd),
                    "intervals": rng.integers(1, 9, replicates),
                }
                values |= {"rank": rng.random(replicates), "seconds": rng.lognormal(0, 0.3, replicates)}
                values |= {"checked": True, "inadequate": rng.random(replicates) < 0.3}
                parts.append(pd.DataFrame(key | {"replicate": np.arange(replicates)} | values))
    constant = {"parameter": "p", "truth": 0.5, "prior_sd": 2.0, "failure": "", "r_hat": 1.0}
    flags = dict.fromkeys(["clipped", "unconverged"], False)
    return Results(pd.concat(parts, ignore_index=True).assign(**constant, **flags), DESIGN, {})


@pytest.fixture(scope="module")
def results():
    return generate_results(0, 400)


def resample_column(results, column, n_nodes=10, n_steps=100, method="moments"):
    """The original values and then resamples, with the same replicates throughout a scenario."""
    rows = results.estimates.query("n_nodes == @n_nodes and n_steps == @n_steps and method == @method")
    picks = np.random.default_rng(n_nodes).integers(len(rows), size=(RESAMPLES, len(rows)))
    picks[0] = np.arange(len(rows))
    return rows[column].to_numpy()[picks]


def compute_rms(values):
    return np.sqrt(np.mean(values**2, axis=1))


def test_every_metric_and_its_error_agree_with_a_bootstrap(results):
    names = ("estimate", "error", "sd", "width", "covered", "intervals", "rank", "seconds", "inadequate")
    c = {name: resample_column(results, name) for name in names}
    expected = {
        "mean": c["estimate"].mean(axis=1),
        "median": np.median(c["estimate"], axis=1),
        "bias": c["error"].mean(axis=1),
        "rmse": compute_rms(c["error"]),
        "median_abs_error": np.median(abs(c["error"]), axis=1),
        "coverage": (c["covered"] * c["intervals"]).sum(axis=1) / c["intervals"].sum(axis=1),
        "width": c["width"].mean(axis=1),
        "spread": compute_rms(c["sd"]),
        "contraction": 1 - (c["sd"] ** 2).mean(axis=1) / 4,
        "mean_rank": c["rank"].mean(axis=1),
        "pass_rate": 1 - c["inadequate"].mean(axis=1),
        "silent_miss_rate": np.average((c["covered"] == 0) & ~c["inadequate"], 1, c["intervals"]),
        "median_seconds": np.median(c["seconds"], axis=1),
        "mean_seconds": c["seconds"].mean(axis=1),
    }
    row = {**results.metrics.iloc[0], **results.timings.iloc[0]}
    assert {name.removesuffix("_se") for name in row if name.endswith("_se")} == set(expected)
    for name, values in expected.items():
        assert row[name] == pytest.approx(values[0])
        # The bootstrap's own error is 1/√(2 × 4000) = 1.1%.
        assert row[f"{name}_se"] == pytest.approx(values.std(), rel=0.06), name


def assert_matches(value, lower, upper, bootstrap):
    assert value == pytest.approx(bootstrap[0])
    assert (upper - lower) / (2 * 1.966) == pytest.approx(bootstrap.std(), rel=0.06)


def test_ratios_are_paired(results):
    row = results.ratios.iloc[0]
    logs = np.log(
        compute_rms(resample_column(results, "error"))
        / compute_rms(resample_column(results, "error", method="fit_mean_field"))
    )
    assert_matches(*np.log(row[["ratio", "lower", "upper"]].to_numpy(float)), logs)


@pytest.mark.parametrize(("quantity", "column"), [("rmse", "error"), ("spread", "sd")])
@pytest.mark.parametrize(("along", "sizes", "exact"), [("n_steps", STEPS, -0.5), ("n_nodes", NODES, 0.5)])
def test_slopes_allow_for_shared_trajectories(results, quantity, column, along, sizes, exact):
    row = results.rates.query("along == @along and quantity == @quantity").iloc[0]
    logs = np.log([compute_rms(resample_column(results, column, **{along: size})) for size in sizes])
    slopes = np.polyfit(np.log(sizes), logs, 1)[0]
    assert_matches(row["slope"], row["lower"], row["upper"], slopes)
    assert abs(row["slope"] - exact) < 5 * slopes.std()


def test_theory_is_fitted_over_the_same_sizes(results):
    row = results.rates.query("along == 'n_steps' and span == 'upper'").iloc[0]
    rate = [10**-0.5 + 10**0.5 / t + 0.5 + t**-0.5 for t in (1600, 6400)]
    assert (row["first"], row["last"]) == (1600, 6400)
    assert row["theory_curve"] == "upper bound: Corollary 2.4, Δ = 1"
    assert row["theory"] == pytest.approx(math.log(rate[1] / rate[0]) / math.log(4))


def test_required_steps_and_their_power(results):
    steps, powers = build_required_steps_tables(results.cells, 0.22)
    logs = []
    for n_nodes in NODES:
        errors = np.log(
            [compute_rms(resample_column(results, "error", n_nodes, n_steps)) for n_steps in STEPS]
        ).T
        logs.append([np.interp(-math.log(0.22), -error, np.log(STEPS)) for error in errors])
    assert_matches(*np.log(steps.iloc[0][["n_steps", "lower", "upper"]].to_numpy(float)), np.array(logs[0]))
    slopes = np.polyfit(np.log(NODES), logs, 1)[0]
    assert_matches(*powers.iloc[0][["power", "lower", "upper"]], slopes)
    assert abs(slopes[0] - 1) < 5 * slopes.std()
    assert build_required_steps_tables(results.cells, 1e-3)[0].empty  # never extrapolated


def test_intervals_cover_with_few_replicates():
    rng, trials, covered = np.random.default_rng(0), 2000, 0
    for _ in range(trials):
        terms = [
            uncertainty.linearise_log_rms("a", np.arange(24), scale * rng.normal(size=24)) for scale in (2, 1)
        ]
        _, lower, upper = uncertainty.combine_terms(terms, [1, -1]).get_interval()
        covered += lower < math.log(2) < upper
    assert covered / trials == pytest.approx(0.945, abs=4.5 * math.sqrt(0.05 * 0.95 / trials))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=30), st.integers(0, 3))
def test_missing_values_change_nothing(values, missing):
    for statistic in uncertainty.estimate_mean, uncertainty.estimate_median, uncertainty.estimate_rms:
        padded = statistic(np.array([math.nan] * missing + values))
        np.testing.assert_array_equal(padded, statistic(np.array(values)))
        assert math.isnan(padded.se) == (len(values) == 1)


@pytest.mark.parametrize("hits", [0, 1, 20, 24])
def test_the_wilson_interval_is_scipys(hits):
    interval = uncertainty.compute_wilson_interval(1.0 * (np.arange(24) < hits), np.ones(24))
    assert interval == pytest.approx(tuple(binomtest(hits, 24).proportion_ci(method="wilson")))


@pytest.mark.parametrize("concentration", [2, 1000])
def test_the_wilson_interval_allows_for_dependence_within_a_replicate(concentration):
    rng, runs = np.random.default_rng(1), 500
    proportions = rng.binomial(50, rng.beta(0.8 * concentration, 0.2 * concentration, (runs, 60))) / 50
    lower, upper = np.array(
        [uncertainty.compute_wilson_interval(row, np.full(60, 50)) for row in proportions]
    ).T
    assert np.mean((lower < 0.8) & (upper > 0.8)) == pytest.approx(
        0.95, abs=5 * math.sqrt(0.05 * 0.95 / runs)
    )


def test_the_bayes_risk_is_the_matching_posteriors_mean_variance(results):
    assert results.bayes_risks.empty
    study = build_study(
        "moments", "fit_mean_field", n_nodes=NODES, n_steps=STEPS, lam="prior", beta="prior", p="prior"
    )
    design = read_design(study, {})
    labels = dict(zip(DESIGN.scenarios, design.scenarios, strict=True))
    drawn = Results(results.estimates.assign(scenario=results.estimates["scenario"].map(labels)), design, {})
    row = drawn.bayes_risks.iloc[0]
    bounds = compute_rms(resample_column(results, "sd", method="fit_mean_field"))
    assert (row["method"], row["bound"]) == ("moments", pytest.approx(bounds[0]))
    logs = np.log(compute_rms(resample_column(results, "error")) / bounds)
    assert_matches(*np.log(row[["ratio", "lower", "upper"]].to_numpy(float)), logs)
