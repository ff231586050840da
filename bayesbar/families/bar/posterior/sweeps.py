"""The Gibbs sampler: each row given the hyperparameters, then the hyperparameters given the rows."""

import math
from pathlib import Path

import numpy as np

from bayesbar.families.bar import likelihood
from bayesbar.families.bar.likelihood import Transitions
from bayesbar.families.bar.posterior.proposals import inner_kernel
from bayesbar.families.bar.posterior.scan import MOVE_WORK, RowPrior, scan_row
from bayesbar.families.bar.posterior.surrogate import Surrogate, swap_parents
from bayesbar.families.bar.prior import BARPrior, compute_noise_concentration
from bayesbar.support.kernels import compile_kernel

_MAX_CYCLES = 8  # after this many cycles a proposal is nearly independent of its start
_SLAB_STEPS = 12

_noise_concentration = inner_kernel(compute_noise_concentration)


@compile_kernel()
def run_sweeps(
    rng: np.random.Generator,
    data: Transitions,
    surrogate: Surrogate,
    prior: BARPrior,
    exact_probability: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    hyperparameters: np.ndarray,
    n_draws: int,
    thin: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Advance `rows`, their log-likelihoods `values` and the `hyperparameters` in place.

    A row is proposed by a pass under the surrogate, and accepted with the ratio of the exact likelihood
    to the surrogate. With probability `exact_probability`, a pass under the exact likelihood comes first.

    Returns the draws of the rows and of the hyperparameters, each row's mean acceptance probability, and
    the work per sweep.
    """
    n = len(rows)
    row_draws, hyperparameter_draws = np.empty((n_draws, n, n + 1)), np.empty((n_draws, 3))
    scratch, proposal, by_degree = np.empty((2, data.states.shape[1])), np.empty(n + 1), np.empty(n + 1)
    acceptance, work, n_sweeps = np.zeros(n), 0.0, n_draws * thin
    # Balance the cost of a proposal with that of its exact likelihood.
    cycles = min(1 + int(likelihood.estimate_pass_cost(data) / (MOVE_WORK * (n + 1))), _MAX_CYCLES)
    for sweep in range(n_sweeps):
        row_prior = _build_row_prior(prior, hyperparameters, by_degree)
        for i in range(n):
            swap_parents(surrogate, i)
            for stage in range(int(rng.random() >= exact_probability[i]), 2):
                exact = stage == 0
                _copy_vector(rows[i], proposal)
                if exact:
                    work += likelihood.predict_probabilities(data, proposal, scratch[0])
                passes = 1 if exact else cycles
                expected, cost = scan_row(
                    rng, data, surrogate, row_prior, i, proposal, exact, passes, values[i], scratch
                )
                work += (
                    cost
                    + likelihood.predict_probabilities(data, proposal, scratch[0])
                    + likelihood.estimate_pass_cost(data)
                )
                value = likelihood.log_likelihood(data, i, scratch[0])
                probability = 1.0 if exact else math.exp(min(value - expected, 0.0))
                acceptance[i] += stage * probability / n_sweeps
                if rng.random() < probability:
                    _copy_vector(proposal, rows[i])
                    values[i] = value
            swap_parents(surrogate, i)
        if not prior.dense:
            _update_hyperparameters(rng, prior, rows, hyperparameters)
            work += MOVE_WORK * _SLAB_STEPS * 4
        if (sweep + 1) % thin == 0:
            _copy_vector(hyperparameters, hyperparameter_draws[sweep // thin])
            for i in range(n):
                _copy_vector(rows[i], row_draws[sweep // thin, i])
    return row_draws, hyperparameter_draws, acceptance, work / n_sweeps


def requires_compilation() -> bool:
    """Whether the sampler is neither in memory nor in Numba's cache."""
    cache_directory, name = run_sweeps.stats.cache_path, run_sweeps.py_func.__qualname__
    return not run_sweeps.signatures and not (
        cache_directory and any(Path(cache_directory).glob(f"*.{name}-*.nbc"))
    )


@inner_kernel
def _copy_vector(source: np.ndarray, out: np.ndarray) -> None:
    """Assigning to a slice would take seconds to compile."""
    for j in range(len(out)):
        out[j] = source[j]


@inner_kernel
def _build_row_prior(prior: BARPrior, hyperparameters: np.ndarray, by_degree: np.ndarray) -> RowPrior:
    p, shape = hyperparameters[0], hyperparameters[1]
    noise = _noise_concentration(shape, hyperparameters[2])
    per_edge = 0.0 if prior.dense else math.log(p / (1 - p) / (1 + prior.signed)) - math.lgamma(shape)
    for k in range(len(by_degree)):
        by_degree[k] = k * per_edge + math.lgamma(k * shape + noise)
    # One power of the noise weight goes to the uniform density of the lowest probability.
    return RowPrior(by_degree, shape, noise - 2, prior.dense, prior.signed)


@inner_kernel
def _update_hyperparameters(
    rng: np.random.Generator, prior: BARPrior, rows: np.ndarray, hyperparameters: np.ndarray
) -> None:
    """p is conjugate. The slab takes random-walk steps in logarithms, where its prior is flat."""
    n = len(rows)
    with_degree, n_edges, log_sizes, log_noises = np.zeros(n + 1), 0, 0.0, 0.0
    for i in range(n):
        degree, noise = 0, 1.0
        for j in range(n):
            if rows[i, j] != 0:
                degree, noise = degree + 1, noise - abs(rows[i, j])
                log_sizes += math.log(abs(rows[i, j]))
        with_degree[degree] += 1
        n_edges, log_noises = n_edges + degree, log_noises + math.log(noise)
    p = rng.beta(prior.p[0] + n_edges, prior.p[1] + n * n - n_edges)
    hyperparameters[0] = min(max(p, 1e-300), 1 - 1e-16)

    shape, scale, current = hyperparameters[1], hyperparameters[2], -math.inf
    for _ in range(_SLAB_STEPS + 1):  # the first step only evaluates the start
        if (
            prior.slab_shape[0] <= shape <= prior.slab_shape[1]
            and prior.slab_scale[0] <= scale <= prior.slab_scale[1]
        ):
            noise = _noise_concentration(shape, scale)
            value = shape * log_sizes + noise * log_noises
            value -= n_edges * math.lgamma(shape) + n * math.lgamma(noise)
            for k in range(n + 1):
                if with_degree[k]:
                    value += with_degree[k] * math.lgamma(k * shape + noise)
            if rng.random() < math.exp(value - current):
                hyperparameters[1], hyperparameters[2], current = shape, scale, value
        step_scale = 8 * 0.3 ** rng.random() / math.sqrt(n_edges + 2)
        shape = hyperparameters[1] * math.exp(step_scale * (2 * rng.random() - 1))
        scale = hyperparameters[2] * math.exp(step_scale * (2 * rng.random() - 1))
