"""One recording's likelihood of logit p, as a sum of normal kernels.

That form is smooth for NUTS, and a normal random effect integrates out of it in closed form.
"""

from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, logsumexp

type Value = Any  # a NumPy array or a PyTensor expression, which share no base class

N_KERNELS = 56
_MAX_LOGIT = 14.0
_CORE_WIDTH = 1.2  # of the evenly spaced part of the grid, in posterior standard deviations
_KERNEL_WIDTH = 0.7  # in grid spacings; the sum's ripple is then below 1e-3
_DECONVOLUTION_STEPS = 6
_LOG_ZERO = -1e4
_QUANTILE_POINTS = 2000


def build_logit_grid(logits: np.ndarray) -> np.ndarray:
    """Values of logit p that are dense among the posterior draws `logits`, and sparse in the tails."""
    lower, centre, upper = np.quantile(logits, [0.16, 0.5, 0.84])
    centre, scale = np.clip(centre, -_MAX_LOGIT / 2, _MAX_LOGIT / 2), _CORE_WIDTH * (upper - lower) / 2
    scale = np.clip(scale, 1e-4, 1.0)
    limits = np.arcsinh((np.array([-_MAX_LOGIT, _MAX_LOGIT]) - centre) / scale)
    return np.asarray(centre + scale * np.sinh(np.linspace(limits[0], limits[1], N_KERNELS)))


def compute_logistic_log_density(logits: np.ndarray) -> np.ndarray:
    """The log density of the logit of a uniform variable."""
    return np.asarray(log_expit(logits) + log_expit(-logits))


class LogitLikelihood(NamedTuple):
    """Each field is (..., kernel). The likelihood integrates to 1 under a uniform prior on p."""

    centres: Value
    variances: Value
    log_weights: Value

    @classmethod
    def from_posterior(cls, grid: np.ndarray, log_density: np.ndarray) -> Self:
        """From the normalised posterior density of logit p at `grid`, under a uniform prior on p."""
        target = np.maximum(log_density - compute_logistic_log_density(grid), _LOG_ZERO)
        spacing = np.gradient(grid)
        result = cls(grid, (_KERNEL_WIDTH * spacing) ** 2, target + np.log(spacing))
        for _ in range(_DECONVOLUTION_STEPS):  # undo the kernels' smoothing
            log_weights = np.maximum(result.log_weights + target - result.evaluate(grid), _LOG_ZERO)
            result = result._replace(log_weights=log_weights)
        return result

    def compute_log_terms(self, mean: Value, variance: Value, xp: ModuleType = np) -> Value:
        """Each kernel's log integral against a normal density of logit p. `xp` is the array module."""
        total = self.variances + variance
        squares = (self.centres - mean[..., None]) ** 2
        return self.log_weights - 0.5 * (xp.log(2 * np.pi * total) + squares / total)

    def evaluate(self, logits: np.ndarray) -> np.ndarray:
        """The log-likelihood at each of `logits`."""
        return np.asarray(logsumexp(self.compute_log_terms(logits, 0.0), axis=-1))

    def compute_logit_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Quantiles of the posterior of logit p, under a uniform prior on p."""
        logits = np.interp(np.linspace(0, N_KERNELS - 1, _QUANTILE_POINTS), range(N_KERNELS), self.centres)
        masses = np.exp(self.evaluate((logits[1:] + logits[:-1]) / 2)) * np.diff(expit(logits))
        return np.asarray(np.interp(levels, np.r_[0, np.cumsum(masses)] / masses.sum(), logits))

    def draw_logits(
        self, mean: np.ndarray, variance: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Under each normal prior: one posterior draw of logit p, and the log marginal likelihood."""
        terms = self.compute_log_terms(mean, variance[..., None])
        kernel = np.argmax(terms + rng.gumbel(size=terms.shape), axis=-1)
        gain = variance / (variance + self.variances[kernel])
        noise = np.sqrt(gain * self.variances[kernel]) * rng.normal(size=mean.shape)
        return mean + gain * (self.centres[kernel] - mean) + noise, logsumexp(terms, axis=-1)
