"""What `simulate` and studies require of a process."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np


@dataclass(frozen=True, eq=False)
class Truth:
    """The true values of a process. A study scores an estimate against those that are not None.

    `scalars` maps names to numbers. `adjacency`, `known_pairs` and `weights` are (target, source) arrays, and
    `labels` and `baseline` have one entry per node.
    """

    n_nodes: int
    _: KW_ONLY
    scalars: Mapping[str, float] = field(default_factory=dict)
    adjacency: np.ndarray | None = None  # boolean (target, source)
    known_pairs: np.ndarray | None = None  # boolean (target, source): where `adjacency` is known, if not all
    labels: np.ndarray | None = None  # boolean (node,): whether a node is excitatory
    # (target, source) and (target,). A function defers a large array until a method estimates it.
    weights: np.ndarray | Callable[[], np.ndarray] | None = None
    baseline: np.ndarray | Callable[[], np.ndarray] | None = None
    is_signed: bool = True  # if not, a negative estimate of a weight is evidence against its edge
    # What `simulate` stores beside `x`: (dims, values) whose every axis is over nodes, and the settings.
    variables: Mapping[str, tuple[str | tuple[str, ...], np.ndarray]] = field(default_factory=dict)
    settings: Mapping[str, object] = field(default_factory=dict)

    def get_weights(self) -> np.ndarray | None:
        return self.weights() if callable(self.weights) else self.weights

    def get_baseline(self) -> np.ndarray | None:
        return self.baseline() if callable(self.baseline) else self.baseline


class Simulator(Protocol):
    """The state of one run. Its rows must not depend on how they are divided between calls of `fill`."""

    def start_trial(self, trial: int, first_state: np.ndarray | None) -> None:
        """Start an independent trial, whose first row is `first_state` or else a stationary draw."""

    def fill(self, out: np.ndarray) -> None:
        """Write the next rows into a C-ordered uint8 (time, node) array."""


@runtime_checkable
class Process(Protocol):
    """A law of binary time series.

    One whose graph depends on the simulation's seed also has `realise(seed)`, which returns the process
    with that graph. `simulate` calls it first.
    """

    @property
    def n_nodes(self) -> int: ...

    def create_simulator(self, seed: int) -> Simulator: ...

    def get_truth(self) -> Truth: ...
