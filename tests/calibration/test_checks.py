"""False alarms and power of the model checks, in real fits."""

from collections import Counter

import numpy as np
import pytest
from departures import DEPARTURES, simulate_misspecified
from monte_carlo import assert_rate_between

import bayesbar as bb

pytestmark = [pytest.mark.calibration, pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")]

SHORT = {"draws": 250, "chains": 2, "progress": False}
CRITICAL = {"lam": 0.005, "p": 0.995, "r_plus": 1.0}
SPARSE = {"lam": 0.9, "beta": 0.02, "p": 0.3, "r_plus": 0.8}
RARE = {"lam": 0.5, "beta": 0.002, "p": 0.3, "r_plus": 1.0}
# name: nodes, steps or trial lengths, runs, and what is fixed; the rest is drawn from the prior
MEAN_FIELD = {
    "3 x 20": (3, 20, 200, {}),
    "3 x 20,000": (3, 20_000, 100, {}),
    "10 x 1000": (10, 1000, 200, {}),
    "20 x 50,000": (20, 50_000, 60, {}),
    "100 x 20": (100, 20, 100, {}),
    "100 x 1000": (100, 1000, 200, {}),
    "500 x 10,000": (500, 10_000, 30, {}),
    "5000 x 200": (5000, 200, 20, {}),
    "r_plus inferred": (50, 2000, 100, {"inferred": True}),
    "symmetric": (50, 2000, 100, {"symmetric": True}),
    "300 trials of 3": (50, [3] * 300, 100, {}),
    "critical 20 x 5000": (20, 5000, 60, CRITICAL),
    "critical 100 x 500": (100, 500, 60, CRITICAL),
    "sparse 20 x 200,000": (20, 200_000, 40, SPARSE),
    "rare 200 x 500": (200, 500, 60, RARE),
}
# name: nodes, steps or trial lengths, runs, the network, and options of the fit
BAR = {
    "sparse 5 x 50": (5, 50, 60, bb.BAR.random, {}),
    "sparse 10 x 2000": (10, 2000, 60, bb.BAR.random, {}),
    "sparse, 100 trials of 5": (10, [5] * 100, 40, bb.BAR.random, {}),
    "prior 10 x 1000": (10, 1000, 60, bb.BAR.from_prior, {}),
    "signed prior 10 x 1000": (
        10,
        1000,
        40,
        lambda n, seed: bb.BAR.from_prior(n, seed, signed=True),
        {"signed": True},
    ),
    "dense 30 x 200": (30, 200, 40, lambda n, seed: bb.BAR.erdos_renyi(n, 1.0, seed), {}),
}


def get_failed_checks(fit):
    return fit.checks["check"].values[~fit.checks["passed"].values].tolist()


def fit_random_process(rng, n_nodes, n_steps, fixed, assumptions):
    while True:
        truth = dict(zip(("lam", "beta", "p"), rng.random(3), strict=True))
        truth |= {"r_plus": rng.choice([0.3, 0.5, 0.75, 1.0]), "symmetric": False} | fixed
        lam, r_plus, symmetric = truth["lam"], truth["r_plus"], truth["symmetric"]
        process = bb.MeanField(n_nodes, lam * truth["beta"], lam, truth["p"], r_plus, symmetric)
        data = bb.simulate(process, n_steps, int(rng.integers(2**40)))
        if np.ptp(data.x.values, axis=0).any():  # a fit refuses constant data
            given = None if "inferred" in fixed else r_plus
            return bb.fit_mean_field(
                data,
                given,
                assumptions=assumptions,
                symmetric=symmetric,
                seed=int(rng.integers(2**40)),
                **SHORT,
            )


def assert_false_positive_rate(failures_by_regime, max_rate=0.01):
    """The count of each regime, and the total, must be compatible with a rate of at most `max_rate`."""
    for name, failures in failures_by_regime.items():
        print(f"{name}: {sum(map(bool, failures))} of {len(failures)}", *Counter(sum(failures, [])).items())  # noqa: RUF017
    counts = np.array([(sum(map(bool, failures)), len(failures)) for failures in failures_by_regime.values()])
    print("all: {} of {}".format(*counts.sum(axis=0)))
    for count, run_count in *counts, counts.sum(axis=0):
        assert_rate_between(count / run_count, 0, max_rate, run_count)


@pytest.mark.parametrize(("assumptions", "max_rate"), [("paper", 0.01), ("robust", 0.02)])
def test_mean_field_data_are_rarely_called_inadequate(assumptions, max_rate):
    rng = np.random.default_rng(1)
    assert_false_positive_rate(
        {
            name: [
                get_failed_checks(fit_random_process(rng, n_nodes, n_steps, fixed, assumptions))
                for _ in range(runs)
            ]
            for name, (n_nodes, n_steps, runs, fixed) in MEAN_FIELD.items()
        },
        max_rate,
    )


def test_bar_data_are_rarely_called_inadequate():
    rng, failures = np.random.default_rng(2), {}
    for name, (n_nodes, n_steps, runs, network, options) in BAR.items():
        failures[name] = [
            get_failed_checks(
                bb.fit_bar(
                    bb.simulate(network(n_nodes, seed=seed), n_steps, seed),
                    thin=1,
                    seed=seed,
                    **options,
                    **SHORT,
                )
            )
            for seed in rng.integers(2**40, size=runs).tolist()
        ]
    assert_false_positive_rate(failures)


@pytest.mark.parametrize(("n_nodes", "n_steps", "runs"), [(100, 2000, 100), (20, 5000, 40), (500, 1000, 20)])
def test_each_departure_fails_its_intended_check(n_nodes, n_steps, runs):
    rng, detection_rates = np.random.default_rng(3), []
    for departure, check in DEPARTURES.items():
        failures = []
        for seed in rng.integers(2**40, size=runs).tolist():
            r_plus = rng.choice([0.5, 0.75])
            network = bb.BAR.from_mean_field(bb.MeanField(n_nodes, 0.25, 0.5, 0.5, r_plus).realise(seed))
            x = simulate_misspecified(network, n_steps, departure, seed, size=max(0.05, 2 / n_nodes))
            failures.append(
                get_failed_checks(bb.fit_mean_field(x, r_plus, assumptions="paper", seed=seed, **SHORT))
            )
        by_any = sum(map(bool, failures))
        by_own = sum(check in failed for failed in failures)
        print(f"{n_nodes} x {n_steps}, {departure}: {by_any} of {runs}; by {check}: {by_own}")
        detection_rates.append(by_own / runs)
    # A miss in none of the documented 960 runs bounds the miss rate by 0.7% at this significance.
    assert_rate_between(min(detection_rates), 0.993, 1, runs)
