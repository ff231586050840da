"""The coverage and the error of `fit_recordings`, from fresh seeds."""

import secrets

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_rate_between
from scipy.special import expit

import bayesbar as bb
from bayesbar.support.intervals import TAILS

pytestmark = [pytest.mark.calibration, pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")]

TREATED = np.repeat([0, 1], 6)


def run_experiment(seed, effect, spread, step_range):
    """Twelve recordings of 20 to 50 nodes, with up to a third of each network hidden."""
    rng = np.random.default_rng(seed)
    p = expit(effect * (TREATED - 0.5) + spread * rng.normal(size=12))
    recordings = []
    for density in p:
        n_observed, lam = int(rng.integers(20, 51)), rng.uniform(0.3, 0.5)
        process = bb.MeanField(int(n_observed * rng.uniform(1, 1.5)), lam / 2, lam, density, 0.75)
        n_steps = int(np.exp(rng.uniform(*np.log(step_range))))
        recordings.append(bb.simulate(process, n_steps, n_observed=n_observed, seed=int(rng.integers(2**40))))
    options = {"draws": 500, "chains": 2, "checks": False, "seed": seed, "progress": False}
    fit = bb.fit_recordings(recordings, {"treated": TREATED}, 0.75, **options)
    pooled = fit.recordings.pooled.values
    lower, median, upper = np.quantile(fit.posterior.coefficient, [TAILS[0], 0.5, TAILS[1]])
    p_lower, p_median, p_upper = np.quantile(fit.posterior.p, [TAILS[0], 0.5, TAILS[1]], axis=(0, 1))
    return {
        "covered": lower < effect < upper,
        "bias": median - effect,
        "p_covered": np.mean((p_lower < p[pooled]) & (p[pooled] < p_upper)),
        "pooled_mse": np.mean((p_median - p[pooled]) ** 2),
        "separate_mse": np.nanmean((fit.recordings.separate_p.sel(quantile=0.5).values - p) ** 2),
        "pooled_fraction": pooled.mean(),
        "divergences": int(fit.diagnostics.divergences),
    }


def summarise_runs(n_runs, *design):
    first_seed = secrets.randbits(40)
    means = pd.DataFrame([run_experiment(first_seed + k, *design) for k in range(n_runs)]).mean()
    print(f"{n_runs} runs from seed {first_seed}\n{means}")
    return means


def test_intervals_cover_the_effect_of_a_condition():
    assert_rate_between(summarise_runs(300, 0.8, 0.4, (2000, 10_000))["covered"], 0.85, 0.95, 300)


def test_pooling_lowers_the_error_of_short_and_similar_recordings():
    means = summarise_runs(30, 0.8, 0.1, (2000, 4000))
    assert np.sqrt(means["separate_mse"] / means["pooled_mse"]) >= 1.3
