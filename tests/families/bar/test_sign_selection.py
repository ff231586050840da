"""The default `signed="auto"` of the BAR estimators."""

import numpy as np
import pytest

import bayesbar as bb

both_estimators = pytest.mark.parametrize("estimator", [bb.indirect_ml, bb.direct_ml])


@both_estimators
def test_a_clear_negative_weight_is_estimated_and_recorded(estimator):
    data = bb.simulate(bb.BAR([[0.3, 0.2], [0, -0.365]], [0.2, 0.6]), 5000, seed=1)
    estimate, settings = (result := estimator(data)).weights, bb.settings_of(result)
    assert estimate[1, 1] == pytest.approx(-0.365, abs=5 * 5000**-0.5)
    assert settings["signed"] and settings["sign_test"]["score"] > settings["sign_test"]["limit"]
    assert result.equals(estimator(data, signed=True))
    unsigned = estimator(data, signed=False)
    assert unsigned.weights.min() >= 0 and "sign_test" not in bb.settings_of(unsigned)


@both_estimators
@pytest.mark.parametrize("seed", range(5))
def test_a_non_negative_network_gets_the_unsigned_estimate(estimator, seed):
    data = bb.simulate(bb.BAR.random(12, seed=seed), 1000, seed)
    assert estimator(data).equals(estimator(data, signed=False))


def test_weak_inhibition_of_many_targets_is_detected_from_statistics():
    weights = np.zeros((30, 30))
    weights[:, 0] = -0.025
    counts = bb.statistics(bb.simulate(bb.BAR(weights, 0.5), 4000, seed=1))
    assert bb.settings_of(bb.indirect_ml(counts))["signed"]


def test_a_refractory_period_is_detected_at_a_low_rate():
    data = bb.simulate(bb.BAR(-0.02 * np.eye(5), 0.02), 200_000, seed=1)
    assert bb.settings_of(bb.indirect_ml(data))["signed"]


def test_unequal_variances_are_not_taken_for_negative_weights():
    """Targets vary only after a rare node fires, as do its copies, so a pooled variance is far too small."""
    weights = np.zeros((30, 30))
    weights[1:16, 0], weights[16:, 1] = 0.95, 0.5
    baseline = np.r_[0.01, np.full(29, 1e-3)]
    for seed in range(5):
        data = bb.simulate(bb.BAR(weights, baseline), 20_000, seed)
        assert not bb.settings_of(bb.indirect_ml(data))["signed"]


@pytest.mark.parametrize("function", [bb.indirect_ml, bb.direct_ml])
def test_other_text_is_refused(function):
    with pytest.raises(bb.InputError, match='"auto"'):
        function(np.eye(3), signed="no")
