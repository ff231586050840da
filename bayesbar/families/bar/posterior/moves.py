"""The moves within one row: of the baseline, of one weight, and of weight between two sources."""

import math
from typing import NamedTuple

import numpy as np

from bayesbar.families.bar.posterior.proposals import (
    inner_kernel,
    propose_independent,
    propose_random_walk,
    propose_weight_split,
)

_RANDOM_WALK_PROBABILITY = 0.4  # under the exact likelihood, where an independence proposal may be poor
_BOUNDARY_MOVE_PROBABILITY = 0.3
_MIN_SLACK = 1e-300  # rounding can leave a row just outside its bounds


class Edge(NamedTuple):
    """One weight, with the surrogate's view of it."""

    weight: float
    slope: float
    scale: float
    centre: float


class Row(NamedTuple):
    """What a move needs of the rest of the row."""

    baseline: float
    positive_sum: float  # the sum of the positive weights
    negative_sum: float  # less the sum of the negative ones
    level_slope: float
    level_curvature: float


class Move(NamedTuple):
    """New values for two weights, what the baseline gains, and log q(old) − log q(new)."""

    first: float
    second: float
    baseline_step: float
    log_ratio: float


@inner_kernel
def move_baseline(rng: np.random.Generator, row: Row, weight: float, exact: bool) -> Move:
    """Draw the row's lowest probability like a weight with a flat prior. `weight` stays as it is."""
    old, log_ratio = max(row.baseline - row.negative_sum, _MIN_SLACK), 0.0
    if exact and rng.random() < _RANDOM_WALK_PROBABILITY:
        new = propose_random_walk(rng, old, row.level_curvature)
    else:
        quadratic = row.level_slope + row.level_curvature * old, row.level_curvature
        limits = 1 - row.positive_sum - row.negative_sum, 0.0
        new, log_ratio = propose_independent(rng, old, quadratic, (math.inf, 1.0, 0.0), limits, exact)
    return Move(weight, weight, new - old, log_ratio)


@inner_kernel
def move_weight(
    rng: np.random.Generator,
    row: Row,
    edge: Edge,
    prior: tuple[float, float, float, bool],
    exact: bool,
    rare: bool,
) -> Move:
    """Add, resize, flip or remove an edge. `prior` is (log-odds, shape, noise power, signed)."""
    (log_odds, shape, noise_power, signed), old = prior, edge.weight
    baseline_coupling = (
        edge.centre
    )  # what the baseline loses for each unit of weight; this choice keeps the level
    if exact and rare:  # so that few records change
        baseline_coupling = 0.0
    elif (
        exact and rng.random() < _BOUNDARY_MOVE_PROBABILITY
    ):  # keeps the lowest or the highest probability instead
        baseline_coupling = 1.0 if rng.random() < 0.5 else 0.0
    curvature = edge.scale**2 + row.level_curvature * (edge.centre - baseline_coupling) ** 2
    if exact and rng.random() < _RANDOM_WALK_PROBABILITY:
        new = propose_random_walk(rng, old, curvature)
        return Move(new, old, baseline_coupling * (old - new), 0.0)

    # The slack that the row would have without this edge.
    lowest = max(row.baseline + baseline_coupling * old - row.negative_sum - min(old, 0.0), _MIN_SLACK)
    upper_slack = max(
        1 - row.baseline - baseline_coupling * old - row.positive_sum + max(old, 0.0), _MIN_SLACK
    )
    limits = (
        min(lowest / baseline_coupling, upper_slack / (1 - baseline_coupling)),
        min(lowest / (1 - baseline_coupling), upper_slack / baseline_coupling) if signed else 0.0,
    )
    decay = max(noise_power, 0.0) / (lowest + upper_slack)
    slope_at_zero = edge.slope + row.level_slope * (edge.centre - baseline_coupling) + curvature * old
    quadratic = slope_at_zero, curvature + decay / (lowest + upper_slack)
    new, log_ratio = propose_independent(rng, old, quadratic, (log_odds, shape, decay), limits, exact)
    return Move(new, old, baseline_coupling * (old - new), log_ratio)


@inner_kernel
def move_correlated_pair(rng: np.random.Generator, a: Edge, b: Edge, correlation: float, dense: bool) -> Move:
    """Redistribute the weight of two sources that copy or mirror each other, keeping the level."""
    sign = math.copysign(1.0, correlation)
    first, second, log_ratio = propose_weight_split(rng, a.weight, sign * b.weight, dense)
    baseline_step = a.centre * (a.weight - first) + b.centre * (b.weight - sign * second)
    return Move(first, sign * second, baseline_step, log_ratio)


@inner_kernel
def propose_weight_transfer(rng: np.random.Generator, a: Edge, b: Edge) -> Move:
    """Transfer weight between two edges of one sign, which is valid for a row at its bounds."""
    first = propose_random_walk(rng, a.weight, a.scale**2 + b.scale**2)
    second = b.weight + (a.weight - first)
    if a.weight * b.weight > 0 and second * b.weight > 0:
        return Move(first, second, 0.0, 0.0)
    return Move(a.weight, b.weight, 0.0, 0.0)
