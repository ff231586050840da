"""The classes of smooth background, and their weights and mean profile learnt from a sample of pairs."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bayesbar.families.spiking.posterior.laplace import Background, fit_backgrounds
from bayesbar.inference.linking import call_isolated

# (length scale in seconds, standard deviation) of the stationary part of the log mean.
_SMOOTH_PARTS = (
    (0.02, 0.01),
    *product((0.02,), (0.06, 0.25)),
    *product((0.01, 0.005), (0.05, 0.15, 0.45)),
    *product((0.0025,), (0.05, 0.15)),
)
# (width in seconds, standard deviation) of a peak or trough at lag 0.
_SYNCHRONY_PARTS = ((0.001, 0.0), (0.001, 0.2), (0.001, 0.5), (0.003, 0.2), (0.003, 0.5))
_FALLBACK_CLASS = (0.01, 0.45, 0.0007, 1.5)  # always kept, for sorting troughs and duplicated units
_INITIAL_CLASSES = ((0.02, 0.06, 0.001, 0.0), (0.01, 0.15, 0.001, 0.0), (0.005, 0.15, 0.003, 0.2))
_LEVEL_SD = 1.5
_MIN_EIGENVALUE = 2e-3  # as a share of the stationary variance
_MAX_CLASSES = 6
_MIN_CLASS_WEIGHT = 0.005
_MIN_CLASS_GAIN = 1.0  # in log likelihood, for one more class
_PROFILE_SMOOTHING = 0.001  # seconds


def _build_basis(
    lags: np.ndarray, length: float, smooth_sd: float, width: float, synchrony_sd: float
) -> np.ndarray:
    """Rows whose standard normal combinations have the class's covariance."""
    distance = lags[:, None] - lags
    stationary = sum(np.exp(-((distance / (length * 2**octave)) ** 2) / 2) for octave in range(3))
    covariance = _LEVEL_SD**2 + smooth_sd**2 * stationary
    # Synchrony is even in the lag, so it cannot absorb an edge.
    peak = np.exp(-((lags / width) ** 2) / 2)
    even = np.array([0.5 * (lags == 0), peak, 0.5 * peak**0.25])
    values, vectors = np.linalg.eigh(covariance + synchrony_sd**2 * even.T @ even)
    kept = values > _MIN_EIGENVALUE * len(lags) * smooth_sd**2
    return np.asarray((vectors[:, kept] * np.sqrt(values[kept])).T)


def build_background(lags: np.ndarray, classes: Sequence[tuple[float, ...]] = _INITIAL_CLASSES) -> Background:
    """An equal mixture of (length scale, smooth sd, synchrony width, synchrony sd) classes, in seconds."""
    parts = [_build_basis(lags, *parameters) for parameters in classes]
    ranks = np.array([len(part) for part in parts])
    bases = np.array([np.pad(part, ((0, ranks.max() - len(part)), (0, 0))) for part in parts])
    return Background(np.ascontiguousarray(bases), ranks, np.full(len(parts), -np.log(len(parts))))


def _fit_mixture(likelihoods: np.ndarray, n_iterations: int) -> tuple[np.ndarray, float]:
    """The weights of the columns by EM, and their log likelihood."""
    weights = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(n_iterations):
        weights *= (1 / (likelihoods @ weights)) @ likelihoods / len(likelihoods)
    return weights, float(np.log(likelihoods @ weights).sum())


def learn_background(lags: np.ndarray, counts: np.ndarray, expected: np.ndarray) -> Background:
    """The few classes that best describe (pair, lag) counts, whose edges `expected` already includes."""
    classes = (
        *((*smooth, *peak) for smooth, peak in product(_SMOOTH_PARTS, _SYNCHRONY_PARTS)),
        _FALLBACK_CLASS,
    )
    candidates = build_background(lags, classes)
    evidence = call_isolated(fit_backgrounds, counts, expected, candidates)[0]
    likelihoods = np.exp(np.maximum(evidence - evidence.max(axis=1, keepdims=True), -30))
    selected, best = [len(classes) - 1], -np.inf
    while len(selected) < _MAX_CLASSES:
        scores = [_fit_mixture(likelihoods[:, [*selected, index]], 10)[1] for index in range(len(classes))]
        if max(scores) < best + _MIN_CLASS_GAIN:
            break
        selected, best = [*selected, int(np.argmax(scores))], max(scores)
    selected = sorted(set(selected))
    weights = _fit_mixture(likelihoods[:, selected], 50)[0] + max(_MIN_CLASS_WEIGHT, 0.5 / len(counts))
    return Background(candidates.bases[selected], candidates.ranks[selected], np.log(weights / weights.sum()))


def estimate_profile(lags: np.ndarray, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The even profile that the pairs share, as a factor on (pair, lag) `expected`."""
    scaled = expected * ((counts.sum(axis=1) + 0.5) / (expected.sum(axis=1) + 0.5))[:, None]
    weights = 1 / (1 + scaled.mean(axis=1) / 10)  # so that a few active pairs do not set it
    totals = np.array([weights @ counts, weights @ scaled])
    totals += totals[:, ::-1].copy()
    center = len(lags) // 2
    without_center = totals * (lags != 0)
    smooth = gaussian_filter1d(without_center, _PROFILE_SMOOTHING / (lags[1] - lags[0]), mode="nearest")
    smooth[:, center] = totals[:, center]  # spike sorting can empty this one bin
    return np.asarray((smooth[0] + 5) / (smooth[1] + 5))
