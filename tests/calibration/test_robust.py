"""The robust posterior over many simulated recordings. `BAYESBAR_SEED` gives other recordings."""

import math
import os
import zlib
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from mean_field_cases import fit_quietly
from robustness_cases import (
    ALLOWED,
    DEPARTURES,
    R_PLUS,
    draw_seed,
    simulate_allowed,
    simulate_departure,
    simulate_without_edges,
)
from scipy.stats import binom

import bayesbar as bb
from bayesbar.families.mean_field.posterior import fit as fit_module
from bayesbar.support.resources import limit_to_one_thread

pytestmark = pytest.mark.calibration
SEED = int(os.environ.get("BAYESBAR_SEED", 1_791_919_810))
RUNS = 200
SIGNIFICANCE = 1e-3  # with which a test may fail although its target is met
SAMPLING = {"draws": 250, "chains": 2}  # fewer than the default, which adds only Monte Carlo error


@pytest.fixture(autouse=True)
def limit_work(monkeypatch):
    """The paper's posterior beside the robust one changes no result here, and would double the time."""
    monkeypatch.setattr(fit_module, "_build_paper_group", lambda inputs, options: xr.Dataset())
    with limit_to_one_thread():
        yield


@pytest.fixture
def rng(request):
    return np.random.default_rng([SEED, zlib.crc32(request.node.name.encode())])


def score_fit(x, truth, r_plus, rng, **options):
    """Whether each 90% interval holds its entry of `truth`, the error in p, and the verdicts."""
    fit = fit_quietly(x, r_plus, **{"assumptions": "robust", "seed": draw_seed(rng), **SAMPLING, **options})
    bounds = {name: np.quantile(fit.posterior[name].values, [0.05, 0.95]) for name in truth}
    row = {name: lower <= truth[name] <= upper for name, (lower, upper) in bounds.items()}
    row |= {
        "error": float(fit.posterior.p.median()) - truth["p"],
        "width": np.ptp(bounds["p"]),
        "unmixed": bool(fit.diagnostics.r_hat.max() > 1.05),
        "diverged": bool(fit.diagnostics.divergences),
    }
    if "evidence" in fit.children:
        row["edges_detected"] = bool(fit.evidence.edges_detected)
    if "checks" in fit.children:
        failed = tuple(fit.checks["check"].values[~fit.checks["passed"].values].tolist())
        row |= {"failed": failed, "adequate": not failed, "silent_miss": not failed and not row["p"]}
    return row


def summarise_rows(label, rows):
    table = pd.DataFrame(rows)
    failures = Counter(name for names in table.pop("failed") for name in names) if "failed" in table else {}
    means = table.mean()
    for name in table.filter(like="error"):
        means[name.replace("error", "rmse")] = math.sqrt(np.mean(table[name] ** 2))
    print(f"{label}, {len(table)} fits:", ", ".join(f"{k} {v:.3g}" for k, v in means.items()), dict(failures))
    return means


def assert_rate_between(rate, lower, upper, run_count=RUNS):
    """The count must be compatible with a true rate in [lower, upper]."""
    count = round(rate * run_count)
    assert binom.ppf(SIGNIFICANCE, run_count, lower) <= count <= binom.isf(SIGNIFICANCE, run_count, upper)


@pytest.mark.parametrize("case", ALLOWED)
def test_what_the_model_allows_for(case, rng):
    rows = []
    for _ in range(RUNS):
        x, p = simulate_allowed(case, rng)
        rows.append(score_fit(x, {"p": p}, R_PLUS, rng, checks=True))
        if case == "paper long":
            rows[-1]["paper_error"] = score_fit(x, {"p": p}, R_PLUS, rng, assumptions="paper")["error"]
    means, is_long = summarise_rows(case, rows), ALLOWED[case][2] >= 20_000
    assert_rate_between(means["p"], 0.85, 0.96 if is_long else 1)
    assert_rate_between(means["adequate"], 0.95, 1)
    margin = 1 + 3 / math.sqrt(RUNS)  # three standard errors of an RMSE whose errors have kurtosis 5
    # With all four nuisances the posterior's own standard deviation exceeds the others' target of 0.05.
    assert not is_long or means["rmse"] <= (0.06 if case == "all four" else 0.05) * margin
    assert case != "paper long" or means["rmse"] <= 1.25 * means["paper_rmse"] * margin


@pytest.mark.parametrize(
    ("case", "true_r_plus", "given_r_plus"),
    [("paper short", R_PLUS, None), ("shared input", R_PLUS, None), ("unequal baselines", 1.0, 1.0)],
)
def test_coverage_with_other_excitatory_fractions(case, true_r_plus, given_r_plus, rng):
    cases = (simulate_allowed(case, rng, true_r_plus) for _ in range(RUNS))
    rows = [score_fit(x, {"p": p}, given_r_plus, rng) for x, p in cases]
    assert_rate_between(summarise_rows(f"{case}, r_plus={given_r_plus}", rows)["p"], 0.85, 1)


@pytest.mark.parametrize("n_steps", [3000, 10_000])
@pytest.mark.parametrize("departure", DEPARTURES)
def test_silent_misses(departure, n_steps, rng):
    cases = (simulate_departure(departure, n_steps, rng) for _ in range(RUNS))
    rows = [score_fit(x, {"p": density}, None, rng, checks=True) for x, density in cases]
    assert_rate_between(summarise_rows(f"{departure}, T={n_steps}", rows)["silent_miss"], 0, 0.15)


@pytest.mark.parametrize("case", ["independent", "shuffled"])
def test_edges_are_rarely_detected_where_there_are_none(case, rng):
    rows = [score_fit(simulate_without_edges(case, rng), {"p": 0.0}, None, rng) for _ in range(RUNS)]
    assert_rate_between(summarise_rows(case, rows)["edges_detected"], 0, 0.05)


def simulate_from_prior(n_nodes, n_steps, r_plus, priors, rng, n_observed=None):
    """A raster in which some node changes state, and its truth."""
    while True:
        lam, beta, p = (rng.beta(*priors.get(name, (1, 1))) for name in ("lam", "beta", "p"))
        process = bb.MeanField(n_nodes, lam * beta, lam, p, r_plus)
        x = bb.simulate(process, n_steps, draw_seed(rng), n_observed=n_observed).x.values
        if np.ptp(x, axis=0).any():
            return x, {"p": p, "lam": lam, "mu": lam * beta}


@pytest.mark.parametrize("n_observed", [100, 200])
def test_the_papers_posterior_with_a_known_population(n_observed, rng):
    rows, run_count = [], 2 * RUNS
    for _ in range(run_count):
        x, truth = simulate_from_prior(400, 10_000, R_PLUS, {}, rng, n_observed)
        rows.append(score_fit(x, truth, R_PLUS, rng, assumptions="paper", n_population=400))
        rows[-1]["moments_error"] = float(bb.moments(x, R_PLUS, n_population=400).p) - truth["p"]
    means = summarise_rows(f"{n_observed} of 400", rows)
    assert_rate_between(means["p"], 0.86, 0.94, run_count)
    assert means["rmse"] < means["moments_rmse"]


@pytest.mark.parametrize("assumptions", ["robust", "paper"])
@pytest.mark.parametrize(
    ("regime", "n_steps", "priors"),
    [
        ("critical", 500, {"lam": (2, 398), "beta": (2, 18), "p": (398, 2)}),
        ("sparse bursts", 3000, {"lam": (8, 32), "beta": (4, 396), "p": (14, 6)}),
    ],
)
def test_coverage_under_a_concentrated_prior(regime, n_steps, priors, assumptions, rng):
    cases = (simulate_from_prior(100, n_steps, 1.0, priors, rng) for _ in range(RUNS))
    rows = [score_fit(x, truth, 1.0, rng, priors=priors, assumptions=assumptions) for x, truth in cases]
    means = summarise_rows(f"{regime}, {assumptions}", rows)
    for name in "p", "lam", "mu":
        assert_rate_between(means[name], 0.85, 0.95)


def test_a_truth_in_the_priors_corner_is_missed_by_the_exact_posterior_too(rng):
    """Under flat priors, low coverage at one near-critical truth is not the approximations' fault."""
    process, truth = bb.MeanField(12, 0.0005, 0.005, 0.995, 1.0), {"p": 0.995, "lam": 0.005, "mu": 0.0005}
    rasters = [bb.simulate(process, 500, draw_seed(rng)).x.values for _ in range(30)]
    rasters = [x for x in rasters if np.ptp(x, axis=0).any()]
    variants = {"robust": {}, "paper": {"assumptions": "paper"}}
    variants["exact"] = {"assumptions": "paper", "likelihood": "exact"}
    coverage = {
        name: summarise_rows(name, [score_fit(x, truth, 1.0, rng, **options) for x in rasters])["p"]
        for name, options in variants.items()
    }
    assert_rate_between(coverage["exact"], 0, 0.85, len(rasters))
