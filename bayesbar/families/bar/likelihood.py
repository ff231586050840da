"""The exact Bernoulli likelihood of one row of a BAR network, and its derivatives.

A row is one target's N weights followed by its baseline.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesbar.data.raster import Raster
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

_MIN_GROUP_VISITS = 16  # visits from which two logarithms cost less than a factor per visit
_SPARSITY_RATIO = 10  # a list of active records beats a vectorised pass if under one in this many is active
_BLOCK = 2048  # records whose probabilities stay in the level-1 cache
_LOG_WORK = 6.0
_FACTORS_PER_LOG = 256
_MIN_SAFE_PRODUCT = 1e-280  # smaller products may have lost digits to underflow


class Transitions(NamedTuple):
    """The transitions as records. An often-visited state is two counted records, one per outcome."""

    states: np.ndarray  # (source, record) of 0 and 1
    outcomes: np.ndarray  # (target, record) of 0 and 1
    counts: np.ndarray  # (target, record), for the counted records, which come first
    active: np.ndarray  # the records in which each source is 1, source after source
    starts: np.ndarray  # where each source's part of `active` starts


def group_transitions(raster: Raster) -> Transitions:
    """Group a raster's transitions by the state that they leave."""
    rows, x = raster.past_rows, raster.x
    packed = np.packbits(x, axis=1)[rows]
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, state, visits = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    repeated = visits >= _MIN_GROUP_VISITS
    counted = repeated[state]
    ones = _count_outcomes(x, rows[counted], (np.cumsum(repeated) - 1)[state[counted]], repeated.sum())
    examples, single = rows[first[repeated]], rows[~counted]
    states = np.ascontiguousarray(x[np.r_[examples, examples, single]].T)
    outcomes = np.zeros_like(states)
    outcomes[:, : len(ones)] = 1
    outcomes[:, 2 * len(ones) :] = x[single + 1].T
    active = [np.flatnonzero(column.view(bool)).astype(np.uint32) for column in states]
    counts = np.ascontiguousarray(np.vstack([ones, visits[repeated, None] - ones]).T)
    return Transitions(states, outcomes, counts, np.concatenate(active), np.cumsum([0, *map(len, active)]))


@compile_kernel()
def _count_outcomes(x: np.ndarray, rows: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    ones = np.zeros((n_groups, x.shape[1]))
    for k in range(len(rows)):
        for i in range(x.shape[1]):
            ones[groups[k], i] += x[rows[k] + 1, i]
    return ones


@compile_kernel(inline="always")
def is_rare(starts: np.ndarray, source: int, n_records: int) -> bool:
    """Whether it is quicker to visit a source's active records than to pass over all."""
    return bool(_SPARSITY_RATIO * (starts[source + 1] - starts[source]) < n_records)


@compile_kernel(inline="always")
def estimate_pass_cost(data: Transitions) -> float:
    """Roughly the nanoseconds that a log-likelihood takes."""
    return float(0.3 * data.states.shape[1] + _LOG_WORK * data.counts.shape[1])


@compile_kernel(fastmath=VECTOR_MATH)
def predict_probabilities(data: Transitions, row: np.ndarray, out: np.ndarray) -> float:
    """Write each record's probability of a 1 to `out`. Returns the cost, in `estimate_pass_cost`'s unit."""
    states, starts, n_records = data.states, data.starts, len(out)
    work = n_records
    for start in range(0, n_records, _BLOCK):
        block, baseline = out[start : start + _BLOCK], row[-1]
        for u in range(len(block)):
            block[u] = baseline
        for j in range(len(states)):
            weight = row[j]
            if weight != 0 and not is_rare(starts, j, n_records):
                column = states[j, start : start + _BLOCK]
                for u in range(len(block)):
                    block[u] += weight * np.int32(column[u])
                work += len(block)
    for j in range(len(states)):
        if row[j] != 0 and is_rare(starts, j, n_records):
            add_weight(data, j, row[j], out)
            work += _SPARSITY_RATIO * (starts[j + 1] - starts[j])
    return work / _SPARSITY_RATIO


@compile_kernel()
def add_weight(data: Transitions, source: int, amount: float, probabilities: np.ndarray) -> None:
    """Update the probabilities for a change in one weight."""
    records = data.active[data.starts[source] : data.starts[source + 1]]
    for k in range(len(records)):
        probabilities[records[k]] += amount


@compile_kernel(fastmath=VECTOR_MATH)
def shift_probabilities(
    states: np.ndarray,
    j: int,
    step_j: float,
    k: int,
    step_k: float,
    baseline_step: float,
    old: np.ndarray,
    new: np.ndarray,
) -> None:
    """Write the probabilities after a change in the weights of j and k, and in the baseline."""
    for u in range(len(old)):
        new[u] = old[u] + baseline_step + step_j * np.int32(states[j, u]) + step_k * np.int32(states[k, u])


@compile_kernel(inline="always")
def _get_outcome_probability(outcome: int, probability: float) -> float:
    """The probability of this outcome, given that of a 1."""
    return max(probability if outcome else 1.0 - probability, 0.0)


@compile_kernel(fastmath=VECTOR_MATH)
def log_likelihood(data: Transitions, target: int, probabilities: np.ndarray) -> float:
    """One target's log-likelihood. Logarithms are slow, so it takes one per block of factors."""
    outcomes, counts, total = data.outcomes[target], data.counts[target], 0.0
    for u in range(len(counts)):
        if counts[u] > 0:
            total += counts[u] * math.log(_get_outcome_probability(outcomes[u], probabilities[u]))
    for start in range(len(counts), len(outcomes), _FACTORS_PER_LOG):
        y, eta = outcomes[start : start + _FACTORS_PER_LOG], probabilities[start : start + _FACTORS_PER_LOG]
        product = 1.0
        for u in range(len(y)):
            product *= _get_outcome_probability(y[u], eta[u])
        if product > _MIN_SAFE_PRODUCT:
            total += math.log(product)
        else:
            for u in range(len(y)):
                total += math.log(_get_outcome_probability(y[u], eta[u]))
    return total


@compile_kernel()
def compute_weight_gain(
    data: Transitions, target: int, source: int, amount: float, probabilities: np.ndarray
) -> tuple[float, float]:
    """What adding to one weight would add to the log-likelihood, and the work of finding out."""
    outcomes, counts = data.outcomes[target], data.counts[target]
    records = data.active[data.starts[source] : data.starts[source + 1]]
    gain, product, work = 0.0, 1.0, 2.0 * len(records)
    for k in range(len(records)):
        u = records[k]
        factor = max(1 + amount / (probabilities[u] - 1 + np.int32(outcomes[u])), 0.0)
        if u >= len(counts):
            product *= factor
            if not _MIN_SAFE_PRODUCT < product < 1 / _MIN_SAFE_PRODUCT:
                gain, product = gain + math.log(product), 1.0
        elif counts[u] > 0:
            gain, work = gain + counts[u] * math.log(factor), work + _LOG_WORK
    return gain + math.log(product), work


@compile_kernel(fastmath=VECTOR_MATH)
def sum_derivatives(data: Transitions, target: int, probabilities: np.ndarray, order: int) -> tuple:
    """Each record's first or negated second derivative, and its sums against (x, 1)."""
    states, outcomes, counts = data.states, data.outcomes[target], data.counts[target]
    terms = np.empty(len(outcomes))
    for u in range(len(outcomes)):
        slope = 1 / (probabilities[u] - 1 + np.int32(outcomes[u]))
        terms[u] = slope if order == 1 else slope * slope
    for u in range(len(counts)):
        terms[u] = terms[u] * counts[u] if counts[u] > 0 else 0.0
    sums = np.zeros(len(states) + 1)
    for start in range(0, len(terms), _BLOCK):
        block = terms[start : start + _BLOCK]
        for j in range(len(states)):
            column, total = states[j, start : start + _BLOCK], 0.0
            for u in range(len(block)):
                total += block[u] * np.int32(column[u])
            sums[j] += total
        sums[-1] += block.sum()
    return terms, sums


class Curvature(NamedTuple):
    """The negated Hessian, in coordinates (weights, level), where level = baseline + centre · weights.

    The centre is chosen so that the level and the weights are uncoupled.
    """

    centre: np.ndarray
    weight_hessian: np.ndarray
    level_curvature: float


def compute_curvature(states: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> Curvature:
    """From second `sum_derivatives`, in single precision: it only guides steps that are checked exactly."""
    centre, roots = sums[:-1] / sums[-1], np.sqrt(terms).astype(np.float32)
    hessian = np.zeros((len(centre), len(centre)))
    for start in range(0, len(roots), _BLOCK):
        block = _scale_block(states, centre.astype(np.float32), roots[start : start + _BLOCK], start)
        hessian += block @ block.T
    return Curvature(centre, hessian, float(sums[-1]))


@compile_kernel()
def _scale_block(states: np.ndarray, centre: np.ndarray, roots: np.ndarray, start: int) -> np.ndarray:
    block = np.empty((len(states), len(roots)), np.float32)
    for j in range(len(states)):
        column, out, mean = states[j, start : start + len(roots)], block[j], centre[j]
        for u in range(len(roots)):
            out[u] = (np.float32(column[u]) - mean) * roots[u]
    return block


def shrink_to_interior(
    weights: np.ndarray, baseline: np.ndarray, raster: Raster, amount: float
) -> np.ndarray:
    """Rows moved by `amount` towards independent nodes, so that no transition is impossible."""
    rates = (raster.node_counts + 1) / (raster.n_steps + 2)
    return np.column_stack([(1 - amount) * weights, (1 - amount) * baseline + amount * rates])
