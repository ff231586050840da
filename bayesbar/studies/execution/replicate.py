"""What a worker does: simulate one trajectory, and fit every method at every length along it."""

import math
import multiprocessing
import os
import sys
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cloudpickle
import numpy as np
import pyarrow as pa

from bayesbar.data.raster import build_raster_dataset
from bayesbar.data.statistics import Accumulator
from bayesbar.families.specs import InputKind
from bayesbar.simulation.protocols import Truth
from bayesbar.simulation.scenario import Scenario, derive_seed
from bayesbar.simulation.simulate import Trajectory
from bayesbar.studies.analysis.held_out import score_held_out
from bayesbar.studies.analysis.scoring import Row, score_result
from bayesbar.studies.design.external_scenarios import (
    ExternalScenario,
    Source,
    get_known_values,
    takes_length,
)
from bayesbar.studies.methods import Functions, Method
from bayesbar.support.errors import FitWarning, InputError
from bayesbar.support.resources import limit_to_one_thread

_FLOATS = ("truth", "estimate", "error", "sd", "prior_sd", "lower", "upper", "width", "covered", "intervals")
ROW_SCHEMA = pa.schema(
    {
        **{"scenario": pa.string(), "n_steps": pa.float64(), "replicate": pa.int64(), "key": pa.string()},
        "parameter": pa.string(),
        **dict.fromkeys([*_FLOATS, "rank", "r_hat"], pa.float64()),
        **dict.fromkeys(["clipped", "unconverged", "checked", "inadequate"], pa.bool_()),
        **{"failure": pa.string(), "note": pa.string(), "seconds": pa.float64(), "seed": pa.int64()},
        "draws": pa.list_(pa.list_(pa.float64())),
        "batch_gains": pa.list_(pa.float64()),
    }
)
_ROW_DEFAULTS = {
    "parameter": "",
    "failure": "",
    "note": "",
    "clipped": False,
    "unconverged": False,
    "checked": False,
    "inadequate": False,
}
# These come from the machine, not from the method. They stop the run, and the next run tries again.
_SYSTEM_ERRORS = (MemoryError, OSError, ImportError)
_batch_lock = threading.Lock()  # CPU time, warning filters and BLAS limits belong to a process


class Job(NamedTuple):
    """The fits still missing on one replicate, as (n_steps, method key)."""

    replicate: int
    fits: Sequence[tuple[float, str]]


class Batch(NamedTuple):
    """One task for a worker. It carries all it needs, so workers share no disk with anyone."""

    scenario: Scenario
    study_seed: int
    methods: Mapping[str, Method]  # by key
    pickled_functions: bytes
    pickled_source: bytes | None  # the generator or the recording of an external scenario
    jobs: Sequence[Job]


class BatchResult(NamedTuple):
    """The rows of a batch. If its data could not be generated, `error` says why, and the rows end there."""

    rows: pa.Table
    seconds: float  # of its quickest job
    error: str = ""


def run_batch(batch: Batch) -> BatchResult:
    functions = cloudpickle.loads(batch.pickled_functions)
    source = cloudpickle.loads(batch.pickled_source)["source"] if batch.pickled_source else None
    # Dask starts workers as daemons, which may not start processes as `pm.sample(cores=2)` does.
    if multiprocessing.current_process().daemon:
        multiprocessing.current_process().daemon = False
    rows: list[Row] = []
    seconds = []
    with _batch_lock, limit_to_one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # the rows record what it would say
        for job in batch.jobs:
            start = time.perf_counter()
            try:
                for scenario, part in _bind_job(batch.scenario, source, job):
                    for row in _run_job(batch._replace(scenario=scenario), part, functions):
                        rows.append(row)  # one at a time, so that an error loses none
            except InputError as error:
                return BatchResult(
                    pa.Table.from_pylist(rows, ROW_SCHEMA), 0, f"replicate {job.replicate}: {error}"
                )
            seconds.append(time.perf_counter() - start)
    return BatchResult(pa.Table.from_pylist(rows, ROW_SCHEMA), min(seconds))


def _bind_job(scenario: Scenario, source: Source | None, job: Job) -> Iterator[tuple[Scenario, Job]]:
    """The parts of a job that share a trajectory, each with the scenario that draws it."""
    if source is None or not isinstance(scenario, ExternalScenario):
        yield scenario, job
    elif takes_length(source):
        for n_steps in sorted({n_steps for n_steps, _ in job.fits}):
            yield (
                scenario.bind(source, n_steps),
                Job(job.replicate, [fit for fit in job.fits if fit[0] == n_steps]),
            )
    else:
        yield scenario.bind(source, 0), job


def _run_job(batch: Batch, job: Job, functions: Functions) -> Iterator[Row]:
    scenario = batch.scenario
    trajectory = scenario.start_trajectory(batch.study_seed, job.replicate)
    truth = replace(trajectory.truth, scalars=scenario.select_true_scalars(trajectory.truth.scalars))
    known_values = get_known_values(scenario, trajectory.process)
    inputs: dict[float, dict[str, InputKind]] = defaultdict(dict)
    for n_steps, key in job.fits:
        inputs[n_steps][key] = batch.methods[key].select_input_kind(scenario.observed_count, n_steps)
    recording = _Recording(trajectory, {n_steps: set(kinds.values()) for n_steps, kinds in inputs.items()})
    for n_steps in sorted(inputs):
        if math.isfinite(n_steps):
            recording.extend(int(n_steps))
        seed = derive_seed(trajectory.seed, n_steps)
        cell = {"scenario": scenario.label, "n_steps": n_steps, "replicate": job.replicate, "seed": seed}
        for key, kind in inputs[n_steps].items():
            method = batch.methods[key]
            function = method.get_function(functions)
            if isinstance(scenario, ExternalScenario):
                method.require_options(scenario.process, known_values)
            keywords = method.build_keywords(function, known_values, seed)
            fit, data = partial(function, **keywords), recording.get_input(kind)
            rows, seconds = _fit_method(
                fit, data, method, truth, trajectory.observed_nodes, seed, job.replicate
            )
            shared = {**_ROW_DEFAULTS, **cell, "key": key, "seconds": seconds + recording.seconds[kind]}
            yield from (shared | row for row in rows)


def _fit_method(
    fit: Callable[[object], object],
    data: object,
    method: Method,
    truth: Truth,
    nodes: np.ndarray,
    seed: int,
    replicate: int,
) -> tuple[list[Row], float]:
    """A method's rows, or one row with the reason why it failed; and its CPU seconds."""
    start, seconds = _measure_cpu_seconds(), None
    try:
        result = fit(data)
        if "pymc" in sys.modules and isinstance(result, sys.modules["pymc"].Model):
            from bayesbar.studies.execution.user_models import sample_model

            result = sample_model(result, method.options, seed)
        seconds = _measure_cpu_seconds() - start
        held_out = score_held_out(result, fit, data, method.n_folds) if method.n_folds else ([], "")
        return score_result(result, truth, seed, replicate == 0, nodes, held_out), seconds
    except _SYSTEM_ERRORS:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:500]
        failure = reason if isinstance(error, InputError) else f"{type(error).__name__}: {reason}"
        return [{"failure": failure}], _measure_cpu_seconds() - start if seconds is None else seconds


def _measure_cpu_seconds() -> float:
    """The CPU time of this process and of its finished children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class _Recording:
    """A growing trajectory, of which only what the methods need is kept."""

    def __init__(self, trajectory: Trajectory, kinds: Mapping[float, set[InputKind]]) -> None:
        self._trajectory, self._length = trajectory, 0
        n_nodes = len(trajectory.observed_nodes)
        self._max_steps = {kind: n_steps for n_steps in sorted(kinds) for kind in kinds[n_steps]}
        self._raster = np.empty((int(self._max_steps.get("raster", 0)), n_nodes), np.uint8)
        self._counters: dict[InputKind, Accumulator] = {
            kind: Accumulator(n_nodes, pairs=kind == "pairs")
            for kind in self._max_steps
            if kind in ("counts", "pairs")
        }
        self.seconds: dict[InputKind, float] = defaultdict(float)  # counting is part of a method's cost

    def extend(self, n_steps: int) -> None:
        for chunk in self._trajectory.chunks(n_steps - self._length):
            if n_steps <= len(self._raster):
                self._raster[self._length : self._length + len(chunk)] = chunk
            self._length += len(chunk)
            for kind, counter in self._counters.items():
                if n_steps <= self._max_steps[kind]:
                    start = _measure_cpu_seconds()
                    counter.add(chunk)
                    self.seconds[kind] += _measure_cpu_seconds() - start

    def get_input(self, kind: InputKind) -> object:
        if kind == "process":
            return self._trajectory.process
        if kind == "raster":
            x = self._raster[: self._length]
            x.flags.writeable = False  # every method must see the same data
            return build_raster_dataset(x)
        return self._counters[kind].copy_statistics()
