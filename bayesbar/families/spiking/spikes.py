"""A raster as a list of spikes, and its lagged coincidence counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesbar.data.raster import Raster
from bayesbar.support.kernels import compile_kernel


@dataclass(frozen=True, eq=False)
class SpikeList:
    """Spikes in time order. `max_lag` empty steps pad each trial, so that no lag spans two trials."""

    steps: np.ndarray
    nodes: np.ndarray
    trial_starts: np.ndarray
    trial_stops: np.ndarray
    n_nodes: int
    max_lag: int

    @property
    def n_padded_steps(self) -> int:
        return int(self.trial_stops[-1]) + self.max_lag

    @cached_property
    def trains(self) -> list[np.ndarray]:
        """The steps of each node's spikes."""
        order = np.argsort(self.nodes, kind="stable")
        return np.split(self.steps[order], np.cumsum(np.bincount(self.nodes, minlength=self.n_nodes))[:-1])

    def find_trials(self, steps: np.ndarray) -> np.ndarray:
        """The index of the trial that holds each step."""
        return np.searchsorted(self.trial_starts, steps, "right") - 1


def extract_spikes(raster: Raster, max_lag: int) -> SpikeList:
    """The spikes of a raster, padded for lags up to `max_lag`."""
    rows, nodes = np.divmod(np.flatnonzero(raster.x.view(bool)), raster.n_nodes)
    stops = np.cumsum(raster.trial_lengths)
    padding = max_lag * np.arange(1, len(stops) + 1)
    steps = rows + padding[np.searchsorted(stops, rows, "right")]
    starts = stops - raster.trial_lengths + padding
    return SpikeList(steps, nodes.astype(np.int16), starts, stops + padding, raster.n_nodes, max_lag)


def count_coincidences(spikes: SpikeList, targets: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """counts[target, source, max_lag + τ]: the target's spikes τ steps after a spike of the source.

    `targets` holds the sorted steps and the nodes of other spikes to take as the targets'.
    """
    n, (steps, nodes) = spikes.n_nodes, targets or (spikes.steps, spikes.nodes)
    counts = np.zeros((n, 2 * spikes.max_lag + 1, n), np.int32)
    for train, out in zip(spikes.trains, counts, strict=True):
        _count_around(train - spikes.max_lag, steps, nodes, out)
    return counts.transpose(2, 0, 1)


@compile_kernel()
def _count_around(window_starts: np.ndarray, steps: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
    """Add to out[step − window start, node] the spikes in each window."""
    for start, index in zip(window_starts, np.searchsorted(steps, window_starts)):  # noqa: B905 (Numba)
        while index < len(steps) and steps[index] - start < len(out):
            out[steps[index] - start, nodes[index]] += 1
            index += 1
