"""The moment estimator's `adequate` verdict, and its `n_population`."""

import numpy as np
import pytest
from skfolio.datasets import load_sp500_dataset

import bayesbar as bb

PARAMETERS = {"mu": 0.16, "lam": 0.4, "p": 0.5, "r_plus": 0.75}


def get_failed_checks(estimate):
    assert bool(estimate.adequate) == bool(estimate.passed.all())
    return estimate.check.values[~estimate.passed.values].tolist()


@pytest.mark.parametrize("r_plus", [0, 0.5, 0.75, 1])
@pytest.mark.parametrize(("n_steps", "n_observed"), [(20_000, 100), ([4] * 500, 100), (20_000, 20)])
def test_data_from_the_model_are_adequate(r_plus, n_steps, n_observed):
    data = bb.simulate(bb.MeanField(100, 0.05, 0.1, 0.9, r_plus), n_steps, seed=1, n_observed=n_observed)
    assert get_failed_checks(bb.moments(data, r_plus, n_population=100)) == []


@pytest.mark.parametrize(
    ("options", "r_plus", "expected"),
    [
        ({"shared_input": 0.04}, 0.75, "memory"),
        ({"baseline_sd": 0.06}, 0.75, "rate_spread"),
        ({}, 0.25, "autocorrelation"),
    ],
)
def test_each_departure_fails_its_check(options, r_plus, expected):
    data = bb.simulate(bb.MeanField(100, **PARAMETERS, **options), 20_000, seed=1)
    assert expected in get_failed_checks(bb.moments(data, r_plus))


@pytest.mark.parametrize("r_plus", [0.5, 0.75, 1])
def test_stock_up_days_fail_the_synchrony_check(r_plus):
    assert "synchrony" in get_failed_checks(bb.moments(load_sp500_dataset().diff().iloc[1:] > 0, r_plus))


def test_identical_nodes_fail_the_synchrony_check():
    x = np.repeat(np.random.default_rng(1).integers(2, size=(500, 1)), 10, axis=1)
    assert "synchrony" in get_failed_checks(bb.moments(x, 0.5))


def test_transitions_across_trials_are_ignored():
    """Each trial starts with a copy of the previous trial's last row, which is no autocorrelation."""
    x = bb.simulate(bb.MeanField(50, 0.5, 1, 0, 0.5), 2001, seed=1).x
    chained = x[np.repeat(np.arange(2001), 2)[1:-1]]
    assert "autocorrelation" in get_failed_checks(bb.moments(chained, 0.5))
    assert bb.moments(chained.assign_coords(trial=("time", np.arange(4000) // 2)), 0.5).adequate


@pytest.mark.parametrize("r_plus", [0.2, 0.5, 1])
def test_n_population_removes_the_bias_of_hidden_nodes(r_plus):
    process = bb.MeanField(200, 0.2, 0.4, 0.6, r_plus)
    differences = []
    for seed in range(12):
        complete = bb.simulate(process, 20_000, seed)
        sample = bb.simulate(process, 20_000, seed, n_observed=100)
        expected = bb.moments(complete, r_plus)[["v", "w"]].to_dataarray()
        estimates = [
            bb.moments(sample, r_plus, n_population=n)[["v", "w"]].to_dataarray() for n in (200, 100)
        ]
        differences.append([estimate - expected for estimate in estimates])
    corrected, uncorrected = np.mean(differences, axis=0) / np.std(differences, axis=0, ddof=1) * 12**0.5
    assert (np.abs(corrected) < 5).all() and abs(uncorrected[0]) > 5


def test_n_population_equal_to_the_node_count_changes_nothing():
    data, options = bb.simulate(bb.MeanField(30, **PARAMETERS), 500, seed=1), {"bootstrap": 20, "seed": 1}
    assert bb.moments(data, 0.3, n_population=30, **options).equals(bb.moments(data, 0.3, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_population": 4}, "less than the 5 observed nodes"),
        ({"n_population": 7.5}, "whole number"),
        ({"n_population": 10**6, "bootstrap": 20}, "Omit bootstrap"),
    ],
)
def test_invalid_n_population_is_refused(options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.moments(np.eye(5), 0.5, **options)
