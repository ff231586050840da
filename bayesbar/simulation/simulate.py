"""Simulate any process, whole or in chunks."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesbar.data.raster import build_raster_dataset
from bayesbar.simulation.graphs import validate_binary_array
from bayesbar.simulation.observation import NO_FAULTS, ObservationFaults
from bayesbar.simulation.protocols import Process, Truth
from bayesbar.support.errors import InputError, validate_integer
from bayesbar.support.provenance import build_provenance
from bayesbar.support.randomness import create_generator, derive_stream_key, resolve_seed
from bayesbar.support.resources import require_memory

_CHUNK_SITES = 2**24


class Trajectory:
    """One run of a process, generated in chunks of any number of rows.

    `process` is the process being run, with its graph drawn. The rows hold the nodes in `observed_nodes`.
    """

    def __init__(
        self,
        process: Process,
        seed: int,
        first_state: ArrayLike | None = None,
        n_observed: int | None = None,
        faults: ObservationFaults = NO_FAULTS,
    ) -> None:
        n_observed, n_nodes = _validate_observed_count(process, n_observed), process.n_nodes
        self.observed_nodes = np.arange(n_nodes)
        if n_observed < n_nodes:  # a prefix of one permutation, so that the samples of one seed are nested
            self.observed_nodes = np.sort(
                create_generator(seed, "observed").permutation(n_nodes)[:n_observed]
            )
        if first_state is not None:
            first_state = validate_binary_array("first_state", first_state, (n_nodes,)).astype(np.uint8)
        self.process: Process = process.realise(seed) if hasattr(process, "realise") else process
        self.seed, self._first_state, self._faults = seed, first_state, faults
        self._simulator = self.process.create_simulator(seed)
        self.start_trial(0)

    @cached_property
    def truth(self) -> Truth:
        return self.process.get_truth()

    def start_trial(self, trial: int) -> None:
        """Start again on the same graph, with randomness independent of other trials."""
        self._simulator.start_trial(trial, self._first_state)
        self._fault_key, self._row_count = derive_stream_key(self.seed, "observation faults", trial), 0

    def fill(self, out: np.ndarray) -> np.ndarray:
        """Write the next rows into a C-ordered uint8 (time, observed node) array, and return it."""
        n_nodes = self.process.n_nodes
        if len(self.observed_nodes) == n_nodes and self._faults.step_stride == 1:
            self._simulator.fill(out)
        else:
            self._fill_sample(out)
        self._faults.corrupt_rows(out, self._fault_key, self._row_count, self.observed_nodes, n_nodes)
        self._row_count += len(out)
        return out

    def _fill_sample(self, out: np.ndarray) -> None:
        n_nodes, stride = self.process.n_nodes, self._faults.step_stride
        size = min(max(_CHUNK_SITES // (n_nodes * stride), 1), len(out))
        buffer = np.empty((size * stride, n_nodes), np.uint8)
        for rows in np.split(out, range(size, len(out), size)):
            self._simulator.fill(simulated := buffer[: len(rows) * stride])
            if len(self.observed_nodes) == n_nodes:
                rows[:] = simulated[::stride]
            else:  # the default mode, "raise", would copy `out`
                simulated[::stride].take(self.observed_nodes, 1, rows, mode="clip")

    def chunks(self, n_steps: int, chunk_steps: int | None = None) -> Iterator[np.ndarray]:
        """The next `n_steps` rows, in chunks of about 16 MB unless `chunk_steps` is given."""
        size = chunk_steps or _CHUNK_SITES // self.process.n_nodes
        for start in range(0, n_steps, size):
            yield self.fill(np.empty((min(size, n_steps - start), len(self.observed_nodes)), np.uint8))

    def record(self, n_steps: int | Sequence[int]) -> xr.Dataset:
        """A new trajectory's raster and truth, as `simulate` returns them."""
        nodes, width = self.observed_nodes, len(self.observed_nodes)
        lengths = _validate_trial_lengths(n_steps, width)
        total = sum(lengths)
        x = np.empty((total, width), np.uint8)
        for trial, rows in enumerate(np.split(x, np.cumsum(lengths)[:-1])):
            if trial:
                self.start_trial(trial)
            self.fill(rows)

        trials = np.repeat(np.arange(len(lengths)), lengths) if np.ndim(n_steps) else None
        data, variables = build_raster_dataset(x, nodes, trials), dict(self.truth.variables)
        settings = {"process": type(self.process).__name__, "n_nodes": self.process.n_nodes}
        settings |= {**self.truth.settings, **self._faults.get_settings()}
        if width < self.process.n_nodes:
            for name, (dims, values) in variables.items():
                variables[name] = dims, values[np.ix_(*[nodes] * values.ndim)]
            settings["n_observed"] = width
        data.update(variables)
        stationary = settings.get("stationary", self._first_state is None)  # unknown for a given raster
        settings |= {"n_steps": total, "seed": self.seed, "stationary": stationary}
        data.attrs = build_provenance("raster", **settings)
        if isinstance(bin_width := settings.get("bin_width"), float):  # as `read` records it
            data.attrs["bin_width"] = bin_width * self._faults.step_stride
        return data


def simulate(
    process: Process,
    n_steps: int | Sequence[int],
    seed: int | None = None,
    *,
    first_state: ArrayLike | None = None,
    n_observed: int | None = None,
    step_stride: int = 1,
    miss_probability: float = 0.0,
    flip_probability: float = 0.0,
) -> xr.Dataset:
    """Simulate a raster, started from the stationary law: exactly, or for a `SpikingNetwork` by a warm-up.

    Parameters
    ----------
    process : MeanField, BAR, SpikingNetwork or another process
    n_steps : int or sequence of int
        The number of rows, or the lengths of independent trials on one graph.
    seed : int, optional
        For one seed, a shorter run is the beginning of a longer one.
    first_state : (node,) array of 0 and 1, optional
        The first row of each trial, in place of a stationary draw. It covers hidden nodes too.
    n_observed : int, optional
        Keep only a random sample of this many nodes. For one seed, the trajectory is the same for any
        `n_observed`, and a smaller sample is a subset of a larger one.
    step_stride : int
        Keep only rows 0, `step_stride`, 2 × `step_stride`, … of the process. `n_steps` counts the kept rows.
    miss_probability, flip_probability : float
        Each 1 is recorded as 0 with the first probability, and then each site is inverted with the second.
        The process and its truth are the same for any faults.

    Returns
    -------
    Dataset
        `x(time, node)` and the truth: `theta(target, source)` and `excitatory(node)`, or
        `weights(target, source)` and `baseline(target)`. Trials add a `trial` coordinate on time.
        A `SpikingNetwork` has `weights`, `delay(target, source)` and `excitatory`.
        An extended `MeanField` adds `baselines(node)`, `loadings(node)` and `self_weight(node)`.
        All are restricted to the observed nodes, and `node` holds their indices in the whole network,
        whose size is the setting `n_nodes`.
    """
    # The graph and the stationary start can take seconds, so reject a bad size first.
    _validate_trial_lengths(n_steps, _validate_observed_count(process, n_observed))
    faults = ObservationFaults(step_stride, miss_probability, flip_probability)
    return Trajectory(process, resolve_seed(seed), first_state, n_observed, faults).record(n_steps)


def simulate_chunks(
    process: Process,
    n_steps: int,
    seed: int | None = None,
    *,
    chunk_steps: int | None = None,
    first_state: ArrayLike | None = None,
    n_observed: int | None = None,
) -> Iterator[np.ndarray]:
    """The rows of `simulate(process, n_steps, seed).x`, as (time, node) arrays of `chunk_steps` rows."""
    n_steps, width = validate_integer("n_steps", n_steps), _validate_observed_count(process, n_observed)
    if chunk_steps is not None:
        chunk_steps = min(validate_integer("chunk_steps", chunk_steps), n_steps)
        require_memory(chunk_steps * width, f"A chunk of {chunk_steps:,} rows", "Lower chunk_steps.")
    return Trajectory(process, resolve_seed(seed), first_state, width).chunks(n_steps, chunk_steps)


def _validate_trial_lengths(n_steps: int | Sequence[int], width: int) -> list[int]:
    lengths = [validate_integer("n_steps", length) for length in np.atleast_1d(np.array(n_steps, object))]
    total = validate_integer("n_steps", sum(lengths))
    require_memory(total * width, f"A raster of {total:,} × {width:,}", "Use bayesbar.simulate_chunks.")
    return lengths


def _validate_observed_count(process: object, n_observed: int | None) -> int:
    if isinstance(process, type) or not isinstance(process, Process):
        raise InputError(
            f"Expected a process, such as a MeanField or a BAR, not {type(process).__name__}. "
            "A process has n_nodes, create_simulator and get_truth."
        )
    n_nodes = process.n_nodes
    return n_nodes if n_observed is None else validate_integer("n_observed", n_observed, maximum=n_nodes)
