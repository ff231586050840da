"""The mean-field posterior under default settings, over many simulated recordings."""

import numpy as np
import pandas as pd
import pytest
from mean_field_cases import fit_quietly
from monte_carlo import assert_mean_at_most, assert_rate_between, assert_rate_reproduced

import bayesbar as bb
from bayesbar.support.resources import limit_to_one_thread

pytestmark = pytest.mark.calibration
SEED = 20_270_105
SHARES = (0.3, 0.5, 0.75, 1.0)
PARAMETERS = ["p", "lam", "mu"]


@pytest.fixture(autouse=True)
def one_thread():
    with limit_to_one_thread():
        yield


def simulate_recordings(runs, n_nodes, n_steps, truth=None, r_plus=None, symmetric=False):
    """(process, data, seed). What is not fixed comes from the prior; r₊ cycles, or is "uniform"."""
    fixed = [round(1000 * value) for value in truth or ()]
    rng = np.random.default_rng([SEED, n_nodes, n_steps, symmetric, *fixed, *str(r_plus).encode()])
    for run in range(runs):
        lam, beta, p = truth or rng.random(3)
        share = rng.random() if r_plus == "uniform" else r_plus or SHARES[run % 4]
        process = bb.MeanField(n_nodes, lam * beta, lam, p, share, symmetric)
        data = bb.simulate(process, n_steps, seed=int(rng.integers(2**40)))
        if data.x.values.min() < data.x.values.max():  # constant data are refused
            yield process, data, run


def score_fits(cases, infer_r_plus=False):
    """A row per fit: whether each 90% interval holds the truth, and the sampler's diagnostics."""
    rows = []
    for process, data, seed in cases:
        fit = fit_quietly(
            data, None if infer_r_plus else process.r_plus, symmetric=process.symmetric, seed=seed
        )
        row = {}
        for name in PARAMETERS + ["r_plus"] * infer_r_plus:
            lower, upper = np.quantile(fit.posterior[name].values, [0.05, 0.95])
            row[name] = lower <= getattr(process, name) <= upper
        rows.append(
            row
            | {
                "unmixed": bool(fit.diagnostics.r_hat.max() > 1.05),
                "diverged": bool(fit.diagnostics.divergences),
                "edgewise": bb.settings_of(fit)["likelihood"] == "edgewise",
                "variance": float(fit.posterior.p.var()),
                "squared_error": (float(fit.posterior.p.median()) - process.p) ** 2,
                "moments_squared_error": (float(bb.moments(data, process.r_plus).p) - process.p) ** 2,
            }
        )
    table = pd.DataFrame(rows)
    means = table.mean()
    means["rmse"], means["sd"] = np.sqrt(means.pop("squared_error")), np.sqrt(means.pop("variance"))
    means["moments_rmse"] = np.sqrt(means.pop("moments_squared_error"))
    print(f"{len(rows)} fits:", ", ".join(f"{name} {value:.4g}" for name, value in means.items()))
    return table


def assert_calibrated(table):
    for name in table.columns.intersection([*PARAMETERS, "r_plus"]):
        assert_rate_between(table[name].mean(), 0.87, 0.925, len(table))  # the documented range
    assert_rate_between(table.unmixed.mean(), 0, 0.003, len(table))
    assert_mean_at_most(table.variance, 0.9**2 / 12)  # the prior alone would be calibrated too


def assert_documented_coverage(table, documented):
    """`documented` holds the percentages of docs/mean-field.md. More than the nominal 90 is not required."""
    for name, percent in zip(PARAMETERS, documented, strict=True):
        assert_rate_reproduced(table[name].mean(), min(percent, 90) / 100, len(table))


@pytest.mark.parametrize(
    ("n_nodes", "n_steps"), [(20, 50_000), (20, 2000), (100, 1000), (200, 100), (200, 5000), (50, 100_000)]
)
def test_coverage_under_the_prior(n_nodes, n_steps):
    assert_calibrated(score_fits(simulate_recordings(1000, n_nodes, n_steps)))


def test_coverage_with_r_plus_inferred():
    assert_calibrated(score_fits(simulate_recordings(1000, 100, 3000, r_plus="uniform"), infer_r_plus=True))


def test_coverage_on_symmetric_graphs():
    assert_calibrated(score_fits(simulate_recordings(1000, 20, 2000, symmetric=True)))


@pytest.mark.parametrize(
    ("runs", "n_nodes", "n_steps", "truth", "r_plus", "documented"),
    [
        (300, 20, 20_000, (0.5, 0.5, 0.1), 0.5, (87, 85, 89)),  # single edges show
        (300, 20, 20_000, (0.5, 0.5, 0.9), 0.5, (89, 92, 89)),
        (300, 20, 200_000, (0.9, 0.02, 0.3), 0.8, (88, 85, 93)),  # sparse spiking
        (300, 50, 200_000, (0.9, 0.02, 0.3), 0.8, (91, 90, 90)),
        (200, 100, 3000, (0.2, 0.01, 0.7), 1.0, (96, 96, 100)),  # sparse bursts
        (200, 50, 20_000, (0.1, 0.006, 0.4), 1.0, (93, 81, 98)),
    ],
)
def test_coverage_in_hard_regimes(runs, n_nodes, n_steps, truth, r_plus, documented):
    table = score_fits(simulate_recordings(runs, n_nodes, n_steps, truth, r_plus))
    assert_documented_coverage(table, documented)


@pytest.mark.parametrize(("r_plus", "rmse_ratio"), [(0.5, 4.3), (0.75, 1.7)])
def test_error_against_the_moment_estimator(r_plus, rmse_ratio):
    table = score_fits(simulate_recordings(200, 500, 10_000, (0.5, 0.5, 0.5), r_plus))
    assert_mean_at_most(
        rmse_ratio**2 * table.squared_error - table.moments_squared_error, 0, is_estimate=True
    )


def test_error_with_r_plus_inferred_against_moments_that_know_it():
    table = score_fits(simulate_recordings(400, 100, 10_000, (0.5, 0.5, 0.5), 0.75), infer_r_plus=True)
    assert_mean_at_most(1.6**2 * table.squared_error - table.moments_squared_error, 0, is_estimate=True)


def test_error_nears_that_of_an_observed_graph():
    table = score_fits(simulate_recordings(200, 50, 100_000, (0.5, 0.5, 0.5), 0.5))
    assert_mean_at_most(table.squared_error, 0.0113**2, is_estimate=True)


def test_default_against_exact():
    rows = []
    for n_steps in (500, 2000, 5000, 20_000):
        for process, data, seed in simulate_recordings(16, 20, n_steps):
            fit, exact = (
                fit_quietly(data, process.r_plus, likelihood=name, seed=seed) for name in ("auto", "exact")
            )
            p, exact_p = fit.posterior.p, exact.posterior.p
            centre, width = (p.median() - exact_p.median()) / exact_p.std(), p.std() / exact_p.std() - 1
            rows.append(
                (n_steps, abs(float(centre)), abs(float(width)), bool(exact.diagnostics.r_hat.max() > 1.05))
            )
    table = pd.DataFrame(rows, columns=["n_steps", "centre", "width", "exact_unmixed"])
    print(table.groupby("n_steps").agg({"centre": "median", "width": "median", "exact_unmixed": "sum"}))
    print("All:", table[["centre", "width"]].median().to_dict())
    for name, median in {"centre": 0.13, "width": 0.028}.items():  # sign tests of the documented medians
        assert_rate_reproduced((table[name] <= median).mean(), 0.5, len(table))


@pytest.mark.parametrize("r_plus", [0.5, 0.8])
@pytest.mark.parametrize(("n_nodes", "n_steps"), [(34, 2641), (94, 7903), (250, 18_427)])
def test_labels_against_communities(n_nodes, n_steps, r_plus):
    rows = []
    for _, data, seed in simulate_recordings(100, n_nodes, n_steps, (0.5, 0.5, 0.5), r_plus):
        counts = bb.statistics(data)
        labels = {"posterior": fit_quietly(counts, r_plus, seed=seed).network.excitatory_probability > 0.5}
        for method in ("aggregated", "spectral"):
            for split in ("two_means", "mean"):
                labels[f"{method}, {split}"] = bb.communities(counts, method, split).excitatory
        rows.append({name: np.mean(found.values != data.excitatory.values) for name, found in labels.items()})
    table = pd.DataFrame(rows)
    error_rates = table.mean()
    print("Share of labels that are wrong:", error_rates.round(5).to_dict())
    assert_mean_at_most(table.posterior - table[error_rates.drop("posterior").idxmin()], 0)
