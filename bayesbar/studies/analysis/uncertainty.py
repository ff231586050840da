"""Statistics over replicates, with their Monte Carlo standard errors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtri, stdtrit

CONFIDENCE = 0.95  # of the intervals on ratios, slopes and proportions


class Estimate(NamedTuple):
    value: float
    se: float


UNDEFINED = Estimate(math.nan, math.nan)


def estimate_mean(values: np.ndarray, weights: np.ndarray | None = None) -> Estimate:
    """The mean of the values that are not NaN. With weights it is a ratio of two sums."""
    is_valid = ~np.isnan(values)
    if not (n := int(is_valid.sum())):
        return UNDEFINED
    normalised_weights = np.full(n, 1 / n) if weights is None else weights[is_valid] / weights[is_valid].sum()
    value = float(np.average(values[is_valid], weights=None if weights is None else normalised_weights))
    if n == 1 or not math.isfinite(value):
        return Estimate(value, math.nan)
    return Estimate(
        value, math.sqrt(np.sum((normalised_weights * (values[is_valid] - value)) ** 2) * n / (n - 1))
    )


def compute_wilson_interval(proportions: np.ndarray, counts: np.ndarray | None = None) -> tuple[float, float]:
    """Wilson's interval for `estimate_mean(proportions, counts)`, where each replicate has `counts` trials.

    Trials of one replicate are dependent, so the sample size is the one that gives the measured standard
    error. It lies between the numbers of replicates and of trials, and is the former if nothing varies.
    """
    value, se = estimate_mean(proportions, counts)
    if math.isnan(value):
        return math.nan, math.nan
    is_valid = ~np.isnan(proportions)
    size = float(is_valid.sum())
    if counts is not None and se > 1e-12:
        size = float(np.clip(value * (1 - value) / se**2, size, counts[is_valid].sum()))
    shift = float(ndtri((1 + CONFIDENCE) / 2)) ** 2 / size
    margin = math.sqrt(shift * (max(value * (1 - value), 0) + shift / 4))
    lower, upper = ((value + shift / 2 + sign * margin) / (1 + shift) for sign in (-1, 1))
    return max(min(lower, value), 0.0), min(max(upper, value), 1.0)


def estimate_rms(values: np.ndarray) -> Estimate:
    """By the delta method."""
    square = estimate_mean(values**2)
    root = math.sqrt(square.value)
    return Estimate(root, square.se / (2 * root) if root else square.se)


def estimate_median(values: np.ndarray) -> Estimate:
    """With the standard error of Maritz and Jarrett (1978), which is the bootstrap's without resampling."""
    ordered = np.sort(values[~np.isnan(values)])
    if not (n := len(ordered)):
        return UNDEFINED
    value = float(np.median(ordered))
    if n == 1 or not np.isfinite(ordered).all():
        return Estimate(value, math.nan)
    probabilities = np.diff(betainc((n + 1) / 2, (n + 1) / 2, np.arange(n + 1) / n))
    deviations = ordered - value
    return Estimate(
        value, math.sqrt(np.sum(probabilities * (deviations - np.sum(probabilities * deviations)) ** 2))
    )


class Linearised(NamedTuple):
    """A statistic with each replicate's first-order influence on it.

    Replicates of one scenario share their data across methods and lengths, and different scenarios
    are independent. Combining influences replicate by replicate gives paired errors where they apply.
    """

    value: float
    influences: Mapping[str, np.ndarray]  # by scenario, indexed by replicate
    degrees_of_freedom: int

    @property
    def se(self) -> float:
        return math.sqrt(sum(np.sum(influences**2) for influences in self.influences.values()))

    def get_interval(self) -> tuple[float, float, float]:
        """The value and its bounds."""
        margin = float(stdtrit(self.degrees_of_freedom, (1 + CONFIDENCE) / 2)) * self.se
        return self.value, self.value - margin, self.value + margin


def linearise_log_rms(scenario: str, replicates: np.ndarray, values: np.ndarray) -> Linearised | None:
    """The logarithm of the root mean square, if at least two values give one."""
    n, squares = len(values), values**2
    if n < 2 or not squares.mean() > 0:
        return None
    influences = np.zeros(replicates.max() + 1)
    influences[replicates] = (squares / squares.mean() - 1) / (2 * math.sqrt(n * (n - 1)))
    return Linearised(math.log(squares.mean()) / 2, {scenario: influences}, n - 1)


def combine_terms(terms: Sequence[Linearised], coefficients: Iterable[float]) -> Linearised:
    """A linear combination."""
    value = 0.0
    influences: dict[str, np.ndarray] = {}
    for term, coefficient in zip(terms, coefficients, strict=True):
        value += coefficient * term.value
        for scenario, added in term.influences.items():
            previous = influences.get(scenario, added[:0])
            influences[scenario] = total = np.zeros(max(len(previous), len(added)))
            total[: len(previous)] = previous
            total[: len(added)] += coefficient * added
    return Linearised(float(value), influences, min(term.degrees_of_freedom for term in terms))


def compute_slope_weights(sizes: Sequence[float]) -> np.ndarray:
    """The combination of logarithms that is their least-squares slope against log(sizes)."""
    centred = np.log(sizes) - np.log(sizes).mean()
    return np.asarray(centred / np.sum(centred**2))
