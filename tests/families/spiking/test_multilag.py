"""The multi-lag regression against least squares on the explicit design."""

import numpy as np
import pytest

import bayesbar as bb


def build_design(trials, n_lags):
    past = [
        np.hstack([x[n_lags - lag : len(x) - lag] for lag in range(1, n_lags + 1)])
        for x in trials
        if len(x) > n_lags
    ]
    future = np.vstack([x[n_lags:] for x in trials])
    return np.column_stack([np.vstack(past), np.ones(len(future))]), future


@pytest.mark.parametrize("seed", range(8))
def test_the_estimate_is_least_squares_within_trials(seed):
    rng = np.random.default_rng(seed)
    n, n_lags = rng.integers(1, 5, 2)
    trials = [(rng.random((length, n)) < 0.3).astype(int) for length in (150, *rng.integers(1, 12, 6))]
    expected = np.linalg.lstsq(*build_design(trials, n_lags))[0]
    result = bb.multilag_indirect_ml(trials, n_lags=n_lags)
    np.testing.assert_allclose(
        result.lag_weights.transpose("lag", "source", "target").values.reshape(-1, n),
        expected[:-1],
        atol=1e-9,
    )
    np.testing.assert_allclose(result.baseline, expected[-1], atol=1e-9)


def test_the_standard_errors_match_the_sandwich_and_a_chain_has_no_shortcut():
    network = bb.SpikingNetwork([[0, 0, 0], [2.5, 0, 0], [0, 2.5, 0]], 0.001, 20, burst_probability=0.2)
    x = bb.simulate(network, 200_000, seed=1).x.values
    design, future = build_design([x], 10)
    influence = np.linalg.pinv(design)
    squares = (future - design @ (influence @ future)) ** 2
    result, is_pair = bb.multilag_indirect_ml(x, n_lags=10), ~np.eye(3, dtype=bool)
    by_lag = np.sqrt(influence[:-1] ** 2 @ squares).reshape(10, 3, 3).T
    summed = np.sqrt(influence[:-1].reshape(10, 3, -1).sum(axis=0) ** 2 @ squares).T
    np.testing.assert_allclose(result.lag_weights_se.values[is_pair], by_lag[is_pair], rtol=0.15)
    np.testing.assert_allclose(result.transmission_se.values[is_pair], summed[is_pair], rtol=0.15)
    assert min(result.edge_score[1, 0], result.edge_score[2, 1]) > 15 and result.edge_score[2, 0] < 5


def test_singular_short_and_oversized_designs_are_refused():
    x = np.random.default_rng(1).random((500, 3)) < 0.2
    for data, n_lags, message in [
        (np.column_stack([x, x[:, 1]]), 2, "singular: unit 3"),
        (np.column_stack([x, np.zeros(500)]), 2, "singular: unit 3"),
        (x[:20], 10, "Only 10 steps"),
        (x, 5000, "limit is 12,000"),
    ]:
        with pytest.raises(bb.InputError, match=message):
            bb.multilag_indirect_ml(data, n_lags=n_lags)
