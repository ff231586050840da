"""Assertions whose thresholds come from Monte Carlo error, so that they hold for almost any seed."""

import numpy as np
from scipy.stats import betabinom, binom, norm

SIGNIFICANCE = 1e-3  # with which one side of an assertion may fail although its target is met


def assert_rate_between(rate, lower, upper, run_count):
    """The observed rate must be compatible with a true rate in [lower, upper]."""
    count = round(rate * run_count)
    assert binom.ppf(SIGNIFICANCE, run_count, lower) <= count <= binom.isf(SIGNIFICANCE, run_count, upper)


def assert_rate_reproduced(rate, documented, run_count):
    """The rate must not be significantly below `documented`, which is an estimate from as many runs."""
    shapes = 0.5 + run_count * np.array([documented, 1 - documented])  # the Jeffreys posterior
    assert round(rate * run_count) >= betabinom.ppf(SIGNIFICANCE, run_count, *shapes)


def assert_mean_at_most(values, limit, is_estimate=False):
    """The mean of independent `values` must be compatible with an expectation of at most `limit`.

    `is_estimate` says that the target was measured in as many runs, which doubles the variance.
    """
    standard_error = np.std(values, ddof=1) * np.sqrt((1 + is_estimate) / len(values))
    assert np.mean(values) <= limit + norm.isf(SIGNIFICANCE) * standard_error
