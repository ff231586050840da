"""An approximate posterior by sequential Monte Carlo, which whitens NUTS and selects the likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesbar.families.mean_field.posterior.coordinates import AffineTransform

_N_PARTICLES = 256
_N_MOVES, _N_FINAL_MOVES = 3, 10  # Metropolis steps at each temperature, and at the last
_MAX_STAGES = 100
_FRACTIONS = 0.6 ** np.arange(60)  # candidate increments, as fractions of the remaining temperature


class SMCResult(NamedTuple):
    particles: np.ndarray  # (coordinate, particle)
    log_evidence: float  # the log of the density's integral


def run_smc(
    log_density: Callable[[np.ndarray], np.ndarray], start: AffineTransform, rng: np.random.Generator
) -> SMCResult:
    """Draws that are tempered from logistic noise under the transform `start`."""

    def evaluate_densities(z: np.ndarray) -> np.ndarray:
        """Rows: the starting log density, and the posterior's log ratio to it."""
        initial = -2 * np.logaddexp(z / 2, -z / 2).sum(axis=0)
        with np.errstate(all="ignore"):
            final = log_density(start.centre[:, None] + start.scale @ z)
        return np.array([initial, np.where(np.isfinite(final), final, -1e30) - initial])

    z = rng.logistic(size=(len(start.centre), _N_PARTICLES))
    densities, remaining = evaluate_densities(z), 1.0
    log_evidence = np.linalg.slogdet(start.scale)[1]
    for stage in range(_MAX_STAGES):
        weights = np.exp(np.outer(remaining * _FRACTIONS, densities[1] - densities[1].max()))
        has_enough_ess = weights.sum(axis=1) ** 2 > 0.4 * _N_PARTICLES * (weights**2).sum(axis=1)
        choice = (
            0 if stage == _MAX_STAGES - 1 else int(has_enough_ess.argmax()) if has_enough_ess.any() else -1
        )
        log_evidence += np.log(weights[choice].mean()) + remaining * _FRACTIONS[choice] * densities[1].max()
        remaining *= 1 - _FRACTIONS[choice]
        cumulative = np.cumsum(weights[choice])
        kept = np.searchsorted(
            cumulative, (np.arange(_N_PARTICLES) + rng.random()) / _N_PARTICLES * cumulative[-1]
        )
        z, densities = z[:, kept], densities[:, kept]
        for _ in range(_N_MOVES if remaining else _N_FINAL_MOVES):
            # Differences between particles have the posterior's own scale and shape.
            first, second = rng.integers(_N_PARTICLES, size=(2, _N_PARTICLES))
            moved = (
                z + rng.random(_N_PARTICLES) * (z[:, first] - z[:, second]) + 1e-7 * rng.normal(size=z.shape)
            )
            proposed = evaluate_densities(moved)
            change = proposed - densities
            accepted = change[0] + (1 - remaining) * change[1] > -rng.exponential(size=_N_PARTICLES)
            z, densities = np.where(accepted, moved, z), np.where(accepted, proposed, densities)
        if not remaining:
            break
    return SMCResult(start.centre[:, None] + start.scale @ z, float(log_evidence))
