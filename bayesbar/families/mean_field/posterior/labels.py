"""Which nodes are excitatory, given how many are."""

import math

import numpy as np

from bayesbar.families.mean_field.posterior.spectrum import Spectrum
from bayesbar.support.kernels import compile_kernel

# Added to the variance of the count, so that its normal density is 1 where the count is certain.
_COUNT_RIDGE = 1 / (2 * math.pi)


@compile_kernel()
def condition_on_count(log_odds: np.ndarray, share: float, posterior: np.ndarray) -> float:
    """Sum over the labellings with `share` excitatory nodes, by a saddle point in their count.

    `log_odds` is each node's evidence for being excitatory. This fills `posterior` with probabilities,
    and returns the log of the mean, over those labellings, of exp(Σ log_odds of the excitatory).
    """
    n = len(log_odds)
    count = share * n
    neutral = math.log((count + 0.5) / (n - count + 0.5))
    tilt, low, high = neutral, neutral - n / _COUNT_RIDGE, neutral + n / _COUNT_RIDGE
    for _ in range(100):
        excess, variance = _COUNT_RIDGE * (tilt - neutral) - count, _COUNT_RIDGE
        for j in range(n):
            posterior[j] = 1 / (1 + math.exp(-log_odds[j] - tilt))
            excess += posterior[j]
            variance += posterior[j] * (1 - posterior[j])
        if abs(excess) < 1e-12 * n:
            break
        low, high = (low, tilt) if excess > 0 else (tilt, high)
        tilt -= excess / variance
        if not low < tilt < high:
            tilt = (low + high) / 2
    total = 0.5 * _COUNT_RIDGE * (tilt - neutral) ** 2 - tilt * count - 0.5 * math.log(2 * math.pi * variance)
    skew = 0.0
    for j in range(n):
        total += max(log_odds[j] + tilt, 0.0) - math.log(max(posterior[j], 1 - posterior[j]))
        skew += posterior[j] * (1 - posterior[j]) * (1 - 2 * posterior[j]) / variance
    for j in range(n):  # the count also fixes a label through the others, which sharpens it
        complement = (1 - posterior[j]) * math.exp((1 - 2 * posterior[j] - skew) / (2 * variance))
        posterior[j] /= posterior[j] + complement
    return total + math.lgamma(count + 1) + math.lgamma(n - count + 1) - math.lgamma(n + 1)


def compute_collapsed_labels(
    spectrum: Spectrum, gamma: np.ndarray, p: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """Each node's probability of being excitatory under the collapsed likelihood, averaged over draws.

    A node's evidence is that of its own ±1 label, with the other labels taken as Gaussian.
    """
    n_nodes, vectors, values = spectrum.n_nodes, spectrum.vectors, spectrum.eigenvalues[:, None]
    imbalance = 2 * share - 1
    prior_variance = np.maximum(1 - imbalance**2, 1 / n_nodes)
    noise = np.mean(spectrum.future_rates * (1 - spectrum.future_rates)) + 1e-12
    spread = noise + gamma**2 * p * (1 - p) * values / n_nodes**2
    gain = gamma * p * np.sqrt(values / n_nodes)
    error = spectrum.shared[:, None] - gain * imbalance * vectors.sum(axis=0)[:, None]
    marginal = spread + prior_variance * gain**2
    slope, curvature = vectors @ (gain * error / marginal), vectors**2 @ (gain**2 / marginal)
    log_odds = 2 * (slope + imbalance * curvature) / np.maximum(1 - prior_variance * curvature, 1e-12)
    posterior = np.empty((len(share), n_nodes))
    for draw, odds in enumerate(np.ascontiguousarray(log_odds.T)):
        condition_on_count(odds, share[draw], posterior[draw])
    return np.asarray(posterior.mean(axis=0))
