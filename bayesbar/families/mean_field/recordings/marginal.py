"""One recording's likelihood of p, with its other parameters integrated out.

The coordinates are those of the single fit, except that the second is the log of a = γp over its
largest value, and the third is logit p. The prior of the other coordinates does not depend on p. A single
fit's uniform λ and β would put a factor of about 1/(λp) into each likelihood, and a product over
recordings would multiply that bias.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logit, logsumexp

from bayesbar.families.mean_field.posterior.coordinates import AffineTransform, Point, compute_point
from bayesbar.families.mean_field.posterior.inputs import Approximation, FitInputs
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.likelihood import compute_log_likelihood
from bayesbar.families.mean_field.posterior.smc import run_smc
from bayesbar.inference.pooling.likelihood import (
    LogitLikelihood,
    build_logit_grid,
    compute_logistic_log_density,
)

_COUPLING, _DENSITY, _OFFSET = 1, 2, 4  # indices of coordinates


@dataclass(frozen=True, eq=False)
class MarginalDensity:
    """The joint posterior of one recording's coordinates, under a uniform prior on p."""

    posterior: FitInputs | LaggedPosterior
    approximation: Approximation

    def compute_log_density(self, coordinates: np.ndarray) -> np.ndarray:
        """At (coordinate, point) values, up to a constant. It is −∞ outside 0 ≤ μ ≤ λ."""
        original = coordinates.copy()
        with np.errstate(all="ignore"):
            original[_COUPLING], original[_DENSITY] = logit(np.exp(coordinates[_COUPLING])), 0.0
            whole = self._compute_observed_network(original)
            a = (1 - whole.lam) * whole.p
            original[_DENSITY] = logit(a * np.exp(-coordinates[_DENSITY]) / (1 - whole.mu - a))
        is_valid = np.isfinite(original).all(axis=0)
        point, valid = self.posterior.compute_point(original[:, is_valid]), coordinates[:, is_valid]
        log_priors = compute_logistic_log_density(valid)
        log_priors[_COUPLING] = valid[_COUPLING]
        if isinstance(point, LaggedPoint):
            log_priors[_OFFSET] = -0.5 * point.offset_score**2
        values = np.full(coordinates.shape[1], -np.inf)
        values[is_valid] = compute_log_likelihood(point, self.approximation.summary) + log_priors.sum(axis=0)
        return np.where(np.isfinite(values), values, -np.inf)

    def draw_particles(self, rng: np.random.Generator) -> np.ndarray:
        """(coordinate, particle) draws, tempered from the single fit's."""
        start = self.approximation.particles.copy()
        start[_DENSITY] = logit(self._compute_observed_network(start).p)
        start[_COUPLING] = log_expit(start[_COUPLING])
        return run_smc(self.compute_log_density, AffineTransform.from_samples(start), rng).particles

    def tabulate_likelihood(self, rng: np.random.Generator) -> LogitLikelihood:
        """Average, over particles, the conditional density of logit p given the other coordinates.

        Unlike a histogram of the particles, that average is smooth and extends into the tails.
        """
        particles = self.draw_particles(rng)
        grid, log_p = build_logit_grid(particles[_DENSITY]), log_expit(particles[_DENSITY])
        # Where single edges show, a is proportional to p. Conditioning on the residual of that
        # regression keeps each conditional density about as wide as the marginal one.
        slope = np.polyfit(log_p, particles[_COUPLING], 1)[0]
        points = np.repeat(particles[..., None], len(grid), axis=-1)
        points[_COUPLING] += slope * (log_expit(grid) - log_p[:, None])
        points[_DENSITY] = grid
        values = self.compute_log_density(points.reshape(len(points), -1)).reshape(-1, len(grid))
        values = values[np.isfinite(values).any(axis=1)]
        values -= logsumexp(values, axis=1, b=np.gradient(grid), keepdims=True)
        return LogitLikelihood.from_posterior(grid, logsumexp(values, axis=0) - math.log(len(values)))

    def _compute_observed_network(self, original: np.ndarray) -> Point:
        """The parameters of a whole network that behaves like the observed nodes."""
        if isinstance(self.posterior, LaggedPosterior):
            return compute_point(original[[0, 1, 2, -1]], math.inf, self.posterior.inputs.share)
        return self.posterior.compute_point(original)
