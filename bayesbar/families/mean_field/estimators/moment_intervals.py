"""Intervals for the moment estimator, from a parametric bootstrap of the moments.

The map from moments to parameters folds and clips, so quantiles of resampled estimates cover badly.
The moments' errors are nearly normal. The bootstrap measures their mean and covariance, and a
parameter's interval is its range over all triples whose moments lie near enough to those observed.
Throughout, a = γp is the strength, b = γ²p(1 − p) and γ = 1 − λ.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from bayesbar.data.counting import count_ones
from bayesbar.data.statistics import Statistics
from bayesbar.families.mean_field.estimators.sample_moments import (
    compute_population_autocorrelation,
    sample_moments,
)
from bayesbar.families.mean_field.process import MeanField
from bayesbar.families.mean_field.theory import compute_drive_power, compute_short_block_w
from bayesbar.simulation.simulate import Trajectory
from bayesbar.support.progress import track_progress
from bayesbar.support.randomness import create_generator

_MAX_STRENGTH = 0.999  # a chain with λ = 0 has no stationary law to simulate
_STRENGTHS = np.linspace(1e-9, _MAX_STRENGTH, 50_000)
_KEPT_STRENGTHS, _ANGLES = 200, np.linspace(0, 2 * np.pi, 32, endpoint=False)
_MAX_ROOT_SCORE = 3.5  # standard errors by which the autocorrelation must differ to count against a strength


def compute_bootstrap_intervals(
    counts: Statistics,
    r_plus: float,
    block: int,
    n_population: int,
    *,
    n_rasters: int,
    level: float,
    symmetric: bool,
    seed: int,
    progress: bool,
) -> np.ndarray:
    """The (parameter, bound) limits for μ, λ and p."""
    imbalance, n_sites = 2 * r_plus - 1, counts.n_nodes * counts.n_steps
    m, v, w = sample_moments(counts, block, n_population)
    w_misfit = w / (m * (1 - m)) - compute_short_block_w(_STRENGTHS, imbalance, block)
    lag_misfit = compute_population_autocorrelation(counts, n_population) - _STRENGTHS * imbalance
    pilot = _fit_pilot(n_population, m, v, w_misfit**2 + lag_misfit**2, r_plus, symmetric)
    pilot_a, pilot_limits = (1 - pilot.lam) * pilot.p, pilot.limits()

    def compute_errors(simulated: Statistics) -> tuple[float, ...]:
        m, v, w = sample_moments(simulated, block, n_population)
        m = min(max(m, 0.5 / n_sites), 1 - 0.5 / n_sites)
        noise = _compute_rate_noise(n_population, counts.n_steps, m)
        return (
            w / (m * (1 - m)) - compute_short_block_w(pilot_a, imbalance, block),
            m - pilot_limits.m,
            np.cbrt((v + noise) / (pilot_limits.v + noise)),  # the cube root of a χ² is nearly normal
            compute_population_autocorrelation(simulated, n_population) - pilot_a * imbalance,
        )

    errors = np.array(_simulate_summaries(compute_errors, pilot, counts, n_rasters, seed, progress))
    bias = errors.mean(axis=0)
    # The ridge is for data so short that a moment has variance 0.
    factor = np.linalg.cholesky(np.cov(errors.T) * (1 + 1 / n_rasters) + 1e-15 * np.diag(1 + bias**2))
    w_score = (w_misfit - bias[0]) / factor[0, 0]
    distance = w_score**2
    if imbalance < 0:
        distance += np.maximum(
            ((lag_misfit - bias[3]) / np.linalg.norm(factor[3])) ** 2 - _MAX_ROOT_SCORE**2, 0
        )

    # At each strength, the remaining Mahalanobis distance bounds m and v in every direction.
    remaining_distance = stdtrit(n_rasters - 1, (1 + level) / 2) ** 2 - (distance - distance.min())
    feasible = np.flatnonzero(remaining_distance >= 0)
    feasible = feasible[np.linspace(0, len(feasible) - 1, _KEPT_STRENGTHS).astype(int), None]
    radius = np.sqrt(remaining_distance[feasible])
    scores = np.stack(
        np.broadcast_arrays(w_score[feasible], radius * np.cos(_ANGLES), radius * np.sin(_ANGLES))
    )
    m_error, v_ratio = np.tensordot(factor[1:3, :3], scores, 1) + bias[1:3, None, None]
    noise = _compute_rate_noise(n_population, counts.n_steps, m)
    possible_v = (v + noise) / np.maximum(v_ratio, 1e-3) ** 3 - noise
    triples = _compute_triples(np.clip(m - m_error, 0, 1), possible_v, _STRENGTHS[feasible], r_plus)
    return np.array([[values.min(), values.max()] for values in triples])


def _compute_rate_noise(n_population: int, n_steps: int, m: float) -> float:
    """What equation 3 subtracts from the spread of the nodes' rates."""
    return n_population * m * (1 - m) / n_steps


def _compute_triples(m: Any, v: Any, a: Any, r_plus: float) -> tuple[Any, Any, Any]:
    """The admissible (μ, λ, p) for a mean, a spatial variance and a strength."""
    gamma = a + np.maximum(v, 0) / np.maximum(compute_drive_power(m, r_plus), 1e-100) / a
    mu = np.clip(m - a * ((2 * r_plus - 1) * m + 1 - r_plus), 0, 1 - a)
    return mu, np.maximum(1 - gamma, mu), a / gamma


def _fit_pilot(
    n_nodes: int, m: float, v: float, misfit: np.ndarray, r_plus: float, symmetric: bool
) -> MeanField:
    """The process to resample: of the admissible ones with this m and v, that of least misfit."""
    mu = m - _STRENGTHS * ((2 * r_plus - 1) * m + 1 - r_plus)
    gamma = _STRENGTHS + max(v, 0) / compute_drive_power(m, r_plus) / _STRENGTHS
    excess = np.maximum(np.maximum(-mu, mu + gamma - 1), 0)
    a = _STRENGTHS[np.where(excess == excess.min(), misfit, np.inf).argmin()]
    mu, lam, _ = _compute_triples(m, v, a, r_plus)
    lam = max(lam, 1 - _MAX_STRENGTH)
    return MeanField(n_nodes, mu, lam, a / max(1 - lam, a), r_plus, symmetric)


def _simulate_summaries[T](
    summarise: Callable[[Statistics], T],
    process: MeanField,
    counts: Statistics,
    n_rasters: int,
    seed: int,
    progress: bool,
) -> list[T]:
    """Summaries of rasters with the trials and the number of nodes of `counts`, each on a new graph."""
    summaries = []
    with track_progress("Bootstrap", n_rasters, progress) as advance:
        for raster_seed in create_generator(seed, "bootstrap").integers(2**62, size=n_rasters).tolist():
            trajectory = Trajectory(process, raster_seed, n_observed=counts.n_nodes)
            per_node, per_step = np.zeros(counts.n_nodes, np.int64), []
            for trial, length in enumerate(counts.trial_lengths.tolist()):
                if trial:
                    trajectory.start_trial(trial)
                for node_counts, population, _ in map(count_ones, trajectory.chunks(length)):
                    per_node += node_counts
                    per_step.append(population)
            population = np.concatenate(per_step)
            summaries.append(summarise(replace(counts, node_counts=per_node, population=population)))
            advance(1)
    return summaries
