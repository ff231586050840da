"""The shared checks with a predictor that has its own lags and link."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit

import bayesbar as bb
from bayesbar.data.raster import as_raster
from bayesbar.families.bar.posterior.predictor import build_predictor
from bayesbar.inference.checks.dynamics import run_dynamics_checks
from bayesbar.inference.checks.residuals import Residuals


@dataclass
class LogisticPredictor:
    """Each node depends on its own last `max_lag` states."""

    max_lag: int

    def predict_probabilities(self, raster, rows):
        return self.predict_from_array(raster.x, rows)

    def predict_from_array(self, x, rows):
        return expit(-1.5 + 0.7 * sum(x[rows - lag] for lag in range(1, self.max_lag + 1)))


@pytest.mark.parametrize(("true_lag", "expected"), [(3, set()), (4, {"memory"})])
def test_memory_is_tested_beyond_the_predictors_own_lags(true_lag, expected):
    rng, x = np.random.default_rng(0), np.zeros((4000, 8), np.uint8)
    for row in range(true_lag, len(x)):
        x[row] = rng.random(8) < LogisticPredictor(true_lag).predict_from_array(x, row)
    checks = run_dynamics_checks(as_raster(x), LogisticPredictor(3))
    assert {check.name for check in checks if not check.passed} & {"memory", "drift"} == expected
    assert expected or all(check.passed for check in checks)


def test_no_prediction_crosses_a_trial_boundary():
    raster = as_raster(bb.simulate(bb.BAR.random(4, seed=1), [5, 3, 4], seed=1))
    assert Residuals(raster, LogisticPredictor(3), 1000).rows.tolist() == [3, 4, 11]
    with pytest.raises(bb.InputError, match="more than 5 steps"):
        Residuals(raster, LogisticPredictor(5), 1000)


@pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
def test_the_bar_predictor_averages_the_probabilities_of_the_draws():
    raster = as_raster(bb.simulate(bb.BAR.random(4, seed=1), 200, seed=1))
    fit = bb.fit_bar(raster, draws=20, chains=1, thin=1, keep_weights=True, seed=1, progress=False)
    weights, baseline = fit.posterior.weights.values[0], fit.posterior.baseline.values[0]
    expected = np.mean(raster.x[:-1] @ weights.mT + baseline[:, None], axis=0)
    actual = build_predictor(fit).predict_probabilities(raster, np.arange(1, 200))
    np.testing.assert_allclose(actual, expected, atol=1e-6)
