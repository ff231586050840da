"""Sufficient statistics, which add exactly over chunks and over trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesbar.data.counting import add_transitions
from bayesbar.data.raster import Raster, as_raster
from bayesbar.support.errors import InputError
from bayesbar.support.resources import require_memory


@dataclass(frozen=True, eq=False)
class PairCounts:
    """Counts over all transitions (t, t + 1) that lie within a trial."""

    lag0: np.ndarray  # [j, k]: x_j(t) x_k(t)
    lag1: np.ndarray  # [i, j]: x_i(t + 1) x_j(t), so target × source
    future_counts: np.ndarray  # [i]: x_i(t + 1)

    @property
    def past_counts(self) -> np.ndarray:
        return np.diagonal(self.lag0)


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """What most estimators need of a raster. `a + b` joins two sets of separate trials."""

    nodes: pd.Index
    trial_lengths: np.ndarray
    node_counts: np.ndarray  # ones per node
    population: np.ndarray  # ones per step
    pairs: PairCounts | None

    def __repr__(self) -> str:
        sizes = f"{self.n_nodes:,} nodes, {self.n_steps:,} steps, {self.n_transitions:,} transitions"
        return f"<Statistics: {sizes}, {'with' if self.pairs else 'no'} pair counts>"

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @property
    def n_steps(self) -> int:
        return len(self.population)

    @property
    def n_transitions(self) -> int:
        return self.n_steps - len(self.trial_lengths)

    def get_pair_counts(self) -> PairCounts:
        if self.pairs is None:
            raise InputError("These statistics have no count matrices. Compute them with pairs=True.")
        return self.pairs

    def centred_products(self) -> tuple[np.ndarray, np.ndarray]:
        """PᵀP and FᵀP, for the past P and the future F of all transitions with their means removed."""
        pairs = self.get_pair_counts()
        require_memory(24 * self.n_nodes**2, f"Centring pairs of {self.n_nodes:,} nodes", "Use fewer nodes.")
        past_means = pairs.past_counts / self.n_transitions
        return (
            pairs.lag0 - np.outer(pairs.past_counts, past_means),
            pairs.lag1 - np.outer(pairs.future_counts, past_means),
        )

    def __add__(self, other: Statistics) -> Statistics:
        if not isinstance(other, Statistics):
            return NotImplemented
        if not self.nodes.equals(other.nodes):
            raise InputError("Statistics add only if they have the same nodes in the same order.")
        pairs = None
        if (a := self.pairs) and (b := other.pairs):
            pairs = PairCounts(a.lag0 + b.lag0, a.lag1 + b.lag1, a.future_counts + b.future_counts)
        return Statistics(
            self.nodes,
            np.r_[self.trial_lengths, other.trial_lengths],
            self.node_counts + other.node_counts,
            np.r_[self.population, other.population],
            pairs,
        )


def statistics(data: Any, *, pairs: bool = True) -> Statistics:
    """Count what the estimators need. A transition never crosses a trial's boundary.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
    pairs : bool
        Whether to compute the two N × N count matrices, which the moment estimator does not need.
    """
    if isinstance(data, Statistics):
        return data
    raster = as_raster(data)
    counts = None
    if pairs:
        counts = _allocate_pair_counts(raster.n_nodes)
        add_transitions(raster.x, raster.past_rows, counts.lag0, counts.lag1, counts.future_counts)
    return Statistics(raster.nodes, raster.trial_lengths, raster.node_counts, raster.population, counts)


class Accumulator:
    """Builds the statistics of one long trial from consecutive chunks, without keeping them."""

    def __init__(self, n_nodes: int, *, pairs: bool = True) -> None:
        self._node_counts = np.zeros(n_nodes, np.int64)
        self._population: list[np.ndarray] = []
        self._pairs = _allocate_pair_counts(n_nodes) if pairs else None
        self._last_row = np.empty((0, n_nodes), np.uint8)

    def add(self, chunk: np.ndarray) -> None:
        raster = as_raster(chunk)
        self._node_counts += raster.node_counts
        self._population.append(raster.population)
        if pairs := self._pairs:
            x = np.concatenate([self._last_row, raster.x])
            add_transitions(x, np.arange(len(x) - 1), pairs.lag0, pairs.lag1, pairs.future_counts)
            self._last_row = x[-1:].copy()

    def copy_statistics(self) -> Statistics:
        """The statistics so far, unaffected by later chunks."""
        population = np.concatenate(self._population)
        pairs = self._pairs and PairCounts(
            self._pairs.lag0.copy(), self._pairs.lag1.copy(), self._pairs.future_counts.copy()
        )
        nodes = pd.RangeIndex(len(self._node_counts))
        return Statistics(nodes, np.array([len(population)]), self._node_counts.copy(), population, pairs)


def validate_informative(data: Statistics | Raster, min_nodes: int = 1, min_transitions: int = 1) -> None:
    """Refuse data from which nothing can be estimated."""
    if data.n_nodes < min_nodes:
        raise InputError(
            f"This needs at least {min_nodes} nodes (columns), but the data have {data.n_nodes}."
        )
    n_transitions = data.n_steps - len(data.trial_lengths)
    if n_transitions < min_transitions:
        raise InputError(
            f"Too few rows: this needs at least {min_transitions} transitions (pairs of consecutive rows "
            f"within a trial), but the data have {n_transitions}."
        )
    if not (data.node_counts % data.n_steps).any():
        raise InputError(
            "The data are constant: no node ever changes state. Check the bin width or the threshold."
        )


def _allocate_pair_counts(n_nodes: int) -> PairCounts:
    require_memory(16 * n_nodes**2, f"Counting pairs of {n_nodes:,} nodes", "Use fewer nodes.")
    shape = (n_nodes, n_nodes)
    return PairCounts(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(n_nodes, np.int64))
