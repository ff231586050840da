"""The noise variance of each component of the regression, when it differs between steps.

In sparse or bursty data, active steps have both more leverage and noisier successors, which would bias
b upwards. The population count gives each step's noise, and nearly its leverage.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from bayesbar.data.raster import count_steps_into_trial
from bayesbar.data.statistics import Statistics

_MIN_NOISE = 0.02  # on any relative noise, which a few spikes could otherwise estimate as 0
_PSEUDO_EVENTS = 2
_MAX_MEAN_LEVERAGE = 1 - 1e-6


class StepGroups(NamedTuple):
    """The transitions, grouped by the share of nodes that were active before them."""

    activity: np.ndarray
    sizes: np.ndarray
    noise: np.ndarray  # the next step's variance across nodes, relative to its overall mean
    event_noise: float  # what one more event in a step adds to that

    @classmethod
    def from_counts(cls, counts: Statistics) -> StepGroups:
        rows = np.flatnonzero(count_steps_into_trial(counts.trial_lengths) > 0)
        past, future = counts.population[rows - 1], counts.population[rows] / counts.n_nodes
        sizes, totals = np.bincount(past), np.bincount(past, future * (1 - future))
        observed = np.flatnonzero(sizes)
        if not totals.any():
            return cls(observed / counts.n_nodes, sizes[observed], np.ones(len(observed)), 0.0)
        unit = len(rows) / totals.sum()
        return cls(
            observed / counts.n_nodes,
            sizes[observed],
            unit * totals[observed] / sizes[observed],
            unit / counts.n_nodes,
        )

    @property
    def contrast(self) -> np.ndarray:
        """A step's own variance across nodes."""
        return self.activity * (1 - self.activity)

    def compute_mean_noise(self, weights: np.ndarray) -> float:
        total = self.sizes @ weights
        return float(self.sizes @ (weights * self.noise) / total) if total > 1e-9 else 1.0


def compute_component_noise(
    steps: StepGroups, eigenvalues: np.ndarray, in_population: np.ndarray
) -> tuple[np.ndarray, float]:
    """The relative noise of each component, and that of the residual.

    `in_population` is how much of each component lies along the population's mean. Over the rest, the
    noise is the line in Λ whose plain and Λ-weighted means are those that the steps imply.
    """
    in_bulk = np.maximum(1 - in_population, 0)
    leverage = _compute_leverage(steps, in_bulk.sum())
    bulk = np.full(len(eigenvalues), steps.compute_mean_noise(leverage))
    if in_bulk.sum() > 1:
        # The population's mode is far larger than the others, and must not set the slope.
        clipped = np.minimum(eigenvalues, eigenvalues[in_population < 0.5].max())
        relative = clipped / np.average(clipped, weights=in_bulk) - 1
        spread = max(np.average(relative**2, weights=in_bulk), 1 / steps.sizes.sum())
        bulk += relative * (steps.compute_mean_noise(steps.contrast) - bulk) / spread

    deviation = (steps.activity - np.average(steps.activity, weights=steps.sizes)) ** 2
    retained = 1 - leverage
    retained *= np.maximum(1 - deviation / max(steps.sizes @ (retained * deviation), 1e-12), 0)
    # A few events estimate their own noise poorly: seeing no successor must not mean that there are none.
    pseudocount = (
        _PSEUDO_EVENTS
        * steps.event_noise
        * (steps.sizes @ deviation**2)
        / max(steps.sizes @ deviation, 1e-12) ** 2
    )
    noise = in_bulk * bulk + in_population * (steps.compute_mean_noise(deviation) + pseudocount)
    return np.maximum(noise, _MIN_NOISE), max(steps.compute_mean_noise(retained), _MIN_NOISE)


def _compute_leverage(steps: StepGroups, rank: float) -> np.ndarray:
    """Of rows in random directions with squared lengths w, it is w/(w + z), where z makes the sum `rank`."""
    contrast = steps.contrast
    target = min(rank, _MAX_MEAN_LEVERAGE * steps.sizes[contrast > 0].sum())
    if target < 1e-6:
        return np.zeros(len(contrast))
    log_z = brentq(lambda log_z: steps.sizes @ (contrast / (contrast + np.exp(log_z))) - target, -60, 60)
    return np.asarray(contrast / (contrast + np.exp(log_z)))
