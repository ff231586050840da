import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import every_case

import bayesbar as bb
from bayesbar.families.mean_field.estimators.communities import (
    _find_two_means_threshold,
    compute_lag_covariance,
)

both_methods = pytest.mark.parametrize("method", ["aggregated", "spectral"])


@every_case
def test_covariances_and_labels_match_the_reference(case):
    np.testing.assert_allclose(
        compute_lag_covariance(bb.statistics(case["x"])), case["lag_covariance"], atol=1e-14
    )
    estimate = bb.communities(case["x"], split="mean")
    np.testing.assert_allclose(estimate.score, case["lag_covariance"].sum(axis=0), atol=1e-12)
    np.testing.assert_array_equal(estimate.excitatory, case["threshold_labels"])


@every_case
def test_the_spectral_score_is_the_leading_right_singular_vector(case):
    direction = np.linalg.svd(case["lag_covariance"])[2][0]
    assert abs(bb.communities(case["x"], "spectral").score.values @ direction) == pytest.approx(1)


@both_methods
@pytest.mark.parametrize("r_plus", [0.2, 0.5, 0.8])
@pytest.mark.parametrize("n_steps", [30_000, [100] * 300], ids=["one trial", "many"])
def test_labels_are_recovered_from_a_long_recording(method, r_plus, n_steps):
    data = bb.simulate(bb.MeanField(30, 0.15, 0.3, 0.8, r_plus), n_steps, seed=1)
    np.testing.assert_array_equal(bb.communities(data, method).excitatory, data.excitatory)


def test_scores_of_trials_are_covariances_within_them():
    data = bb.simulate(bb.MeanField(8, 0.15, 0.3, 0.8, 0.5), [5] * 40, seed=1)
    x = data.x.values.reshape(40, 5, 8)
    following = x[:, 1:].sum(axis=2).ravel()
    expected = np.cov(following, x[:, :-1].reshape(-1, 8).T, bias=True)[0, 1:]
    np.testing.assert_allclose(bb.communities(data).score, expected, atol=1e-12)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(-50, 50), min_size=2, max_size=8).filter(lambda scores: len(set(scores)) > 1))
def test_two_means_finds_the_best_of_all_partitions(scores):
    scores = np.array(scores, float)

    def compute_within_group_variance(upper):
        return sum(len(group) * group.var() for group in (scores[upper], scores[~upper]))

    partitions = np.arange(1, 2 ** len(scores) - 1)[:, None] >> np.arange(len(scores)) & 1 == 1
    assert compute_within_group_variance(scores > _find_two_means_threshold(scores)) == pytest.approx(
        min(map(compute_within_group_variance, partitions))
    )


@both_methods
@pytest.mark.parametrize(
    "x", [[[0, 1], [1, 0], [1, 1]], [[0, 0], [1, 1], [1, 1], [0, 0]], [[1, 0], [0, 0], [0, 0]]]
)
def test_minimal_data_give_finite_scores(method, x):
    assert np.isfinite(bb.communities(x, method).score).all()


def test_the_aggregated_method_needs_no_matrix_at_the_widest_raster(monkeypatch):
    monkeypatch.setattr("bayesbar.support.resources.get_memory_limit", lambda: 4 * 10**9)
    x = np.random.default_rng(1).integers(2, size=(20, 30_000), dtype=np.uint8)
    assert bb.communities(x).sizes == {"node": 30_000}
    with pytest.raises(bb.InputError, match='Use method="aggregated"'):
        bb.communities(x, "spectral")


@pytest.mark.parametrize("option", ["method", "split"])
def test_unknown_options_are_refused(option):
    with pytest.raises(bb.InputError, match=f"Unknown {option}"):
        bb.communities(np.eye(4), **{option: "kmeans"})
