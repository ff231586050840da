"""A reversible pass of Metropolis–Hastings moves over one row, under the exact or surrogate likelihood."""

import math
from typing import NamedTuple

import numpy as np

from bayesbar.families.bar import likelihood
from bayesbar.families.bar.likelihood import Transitions
from bayesbar.families.bar.posterior.moves import (
    Edge,
    Row,
    move_baseline,
    move_correlated_pair,
    move_weight,
    propose_weight_transfer,
)
from bayesbar.families.bar.posterior.proposals import inner_kernel
from bayesbar.families.bar.posterior.surrogate import Surrogate

MOVE_WORK = 60.0  # work is counted, never timed, so that results repeat; the unit is about 1 ns
_TRANSFER_PROBABILITY = 0.25


class RowPrior(NamedTuple):
    """A row with k edges has log-density by_degree[k] + (shape − 1) Σ log |w| + noise_power log noise."""

    by_degree: np.ndarray
    shape: float
    noise_power: float
    dense: bool
    signed: bool


@inner_kernel
def scan_row(
    rng: np.random.Generator,
    data: Transitions,
    surrogate: Surrogate,
    prior: RowPrior,
    target: int,
    row: np.ndarray,
    exact: bool,
    cycles: int,
    value: float,
    scratch: np.ndarray,
) -> tuple[float, float]:
    """Update `row` in place. Returns `value` plus the gain in log-likelihood, and the work done.

    If `exact`, `value` must be the row's log-likelihood and `scratch[0]` its probabilities. A cycle
    visits each weight, the baseline and each correlated pair. It starts anywhere and runs either way,
    which makes the whole pass reversible.
    """
    n, correlation, correlated_pairs, by_degree = (
        len(row) - 1,
        surrogate.correlation,
        surrogate.correlated_pairs,
        prior.by_degree,
    )
    centre, scale, slope = (
        surrogate.centre[target],
        surrogate.scale[target],
        surrogate.linear_term[target].copy(),
    )
    level_curvature, degree, positive_sum, negative_sum = scale[n] ** 2, 0, 0.0, 0.0
    slope[n] -= level_curvature * row[n]
    for j in range(n):
        if row[j] != 0:
            degree, positive_sum, negative_sum = (
                degree + 1,
                positive_sum + max(row[j], 0.0),
                negative_sum - min(row[j], 0.0),
            )
            _update_gradient(slope, scale, correlation, j, row[j])
            slope[n] -= level_curvature * centre[j] * row[j]

    n_moves, current = n + 1 + len(correlated_pairs), 0  # scratch[current] holds the probabilities
    move_index, stride = int(rng.random() * n_moves), 1 if rng.random() < 0.5 else n_moves - 1
    work = MOVE_WORK * cycles * n_moves
    for _ in range(cycles * n_moves):
        move_index += stride - (n_moves if move_index + stride >= n_moves else 0)
        j = k = min(move_index, n - 1)
        if move_index > n:
            j, k = correlated_pairs[move_index - n - 1, 0], correlated_pairs[move_index - n - 1, 1]
        elif exact and move_index < n and rng.random() < _TRANSFER_PROBABILITY:
            k = int(rng.random() * n)
        a, b = Edge(row[j], slope[j], scale[j], centre[j]), Edge(row[k], slope[k], scale[k], centre[k])
        rest = Row(row[n], positive_sum, negative_sum, slope[n], level_curvature)
        if move_index == n:
            move = move_baseline(rng, rest, a.weight, exact)
        elif move_index > n:
            move = move_correlated_pair(rng, a, b, correlation[j, k], prior.dense)
        elif j != k:
            move = propose_weight_transfer(rng, a, b)
        else:
            others = degree - (a.weight != 0)
            log_odds = math.inf if prior.dense else by_degree[others + 1] - by_degree[others]
            slab = log_odds, prior.shape, prior.noise_power, prior.signed
            move = move_weight(
                rng, rest, a, slab, exact, likelihood.is_rare(data.starts, j, scratch.shape[1])
            )

        step_j, step_k, baseline_step = move.first - a.weight, move.second - b.weight, move.baseline_step
        if step_j == 0 and baseline_step == 0:
            continue
        new_degree, new_positive_sum, new_negative_sum, growth = degree, positive_sum, negative_sum, 1.0
        for old, new in (a.weight, move.first), (b.weight, move.second):
            new_degree += (new != 0) - (old != 0)
            new_positive_sum += max(new, 0.0) - max(old, 0.0)
            new_negative_sum -= min(new, 0.0) - min(old, 0.0)
            growth *= (abs(new) if new else 1.0) / (abs(old) if old else 1.0)
        if not new_negative_sum < row[n] + baseline_step < 1 - new_positive_sum or (
            new_negative_sum > 0 and not prior.signed
        ):
            continue
        log_ratio = move.log_ratio + by_degree[new_degree] - by_degree[degree]
        log_ratio += (prior.shape - 1) * math.log(growth)
        log_ratio += prior.noise_power * math.log(
            (1 - new_positive_sum - new_negative_sum) / (1 - positive_sum - negative_sum)
        )

        step_level = baseline_step + a.centre * step_j + b.centre * step_k
        local = (
            exact
            and baseline_step == 0
            and step_k == 0
            and likelihood.is_rare(data.starts, j, scratch.shape[1])
        )
        if local:
            gain, cost = likelihood.compute_weight_gain(data, target, j, step_j, scratch[current])
            work += cost
        elif exact:
            likelihood.shift_probabilities(
                data.states, j, step_j, k, step_k, baseline_step, scratch[current], scratch[1 - current]
            )
            gain = likelihood.log_likelihood(data, target, scratch[1 - current]) - value
            work += likelihood.estimate_pass_cost(data)
        else:
            u, v = a.scale * step_j, b.scale * step_k
            gain = a.slope * step_j + b.slope * step_k + slope[n] * step_level
            gain -= (u * u + v * v + level_curvature * step_level**2) / 2 + u * v * correlation[j, k]
        if not rng.random() < math.exp(log_ratio + gain):
            continue

        if local:
            likelihood.add_weight(data, j, step_j, scratch[current])
        elif exact:
            current = 1 - current
        for source, new, step in (j, move.first, step_j), (k, move.second, step_k):
            if step != 0:
                row[source] = new
                _update_gradient(slope, scale, correlation, source, step)
        row[n] += baseline_step
        slope[n] -= level_curvature * step_level
        degree, positive_sum, negative_sum, value = (
            new_degree,
            new_positive_sum,
            new_negative_sum,
            value + gain,
        )
        work += 2 * MOVE_WORK + n / 4
    return value, work


@inner_kernel
def _update_gradient(
    slope: np.ndarray, scale: np.ndarray, correlation: np.ndarray, source: int, step: float
) -> None:
    """Update the surrogate's slopes after a step in one weight."""
    amount = scale[source] * step
    for j in range(len(correlation)):
        slope[j] -= amount * scale[j] * correlation[source, j]
