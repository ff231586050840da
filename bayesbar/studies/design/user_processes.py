"""Calling a user's generator, and validating the process or the raster that it returns."""

import numbers
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from bayesbar.data.raster import Raster, as_raster
from bayesbar.families.registry import MODELS
from bayesbar.simulation.graphs import validate_binary_array, validate_finite_array, validate_node_vector
from bayesbar.simulation.protocols import Process, Simulator, Truth
from bayesbar.simulation.raster_process import RasterProcess
from bayesbar.studies.execution.module_sources import is_user_path
from bayesbar.support.errors import InputError, validate_choice
from bayesbar.support.provenance import settings_of

_PAIR = ("target", "source")
_ARRAY_DIMS: dict[str, str | tuple[str, ...]] = {
    "adjacency": _PAIR,
    "theta": _PAIR,
    "weights": _PAIR,
    "baseline": "target",
    "excitatory": "node",
}


def call_generator(name: str, generate: Callable[[], object], n_nodes: int, seed: int) -> Process:
    """What `generate` returns, as a process whose errors name the generator."""
    with _translate_errors(name):
        result = generate()
        if isinstance(result, Process) and not isinstance(result, type):
            process = result.realise(seed) if hasattr(result, "realise") else result
            if process.n_nodes != n_nodes:
                raise InputError(
                    f"It returned a process of {process.n_nodes} nodes, but n_nodes = {n_nodes}."
                )
        else:
            process = _convert_raster(result, n_nodes)
        return _UserProcess(name, process, _validate_truth(process.get_truth(), n_nodes))


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"processes[{name!r}]: {error}") from error
    except MemoryError:
        raise
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if is_user_path(path := Path(frame.filename))
            and not path.is_relative_to(Path(__file__).parents[2])
        ]
        location = f" in {frames[-1].name}, line {frames[-1].lineno}" if frames else ""
        reason = " ".join(str(error).split())[:500].rstrip(".")
        raise InputError(f"processes[{name!r}] raised {type(error).__name__}{location}: {reason}.") from error


def as_single_trial(data: object) -> Raster:
    """A raster whose prefixes a study can take."""
    raster = as_raster(data)
    if len(raster.trial_lengths) > 1:
        raise InputError(
            f"The raster has {len(raster.trial_lengths):,} trials, and a study needs one. Select one."
        )
    return raster


def _convert_raster(result: object, n_nodes: int) -> RasterProcess:
    settings: dict[str, object] = {}
    match result:
        case (data, Mapping() as given):
            values = dict(given)
        case xr.Dataset():
            data, settings = result, settings_of(result) if "settings" in result.attrs else {}
            names = {name for model in MODELS.values() for name in model.parameters}
            values = {name: value for name, value in settings.items() if name in names}
            values |= {k: v for k, v in result.data_vars.items() if k in _ARRAY_DIMS or not v.ndim}
        case {"x": data, **others}:
            values = others
        case _ if hasattr(result, "shape"):
            data, values = result, {}
        case _:
            raise InputError(
                f"It returned {type(result).__name__}. Return a process, or a dict or Dataset with the "
                "raster `x` and its true values."
            )
    raster = as_single_trial(data)
    if raster.n_nodes != n_nodes:
        raise InputError(
            f"It returned a raster of shape {raster.x.shape}, and (time, node) with n_nodes = {n_nodes} was "
            "expected. Time must run down the rows, and n_observed in the scenario hides nodes."
        )
    truth = build_truth(values, n_nodes)
    return RasterProcess(
        np.packbits(raster.x, axis=1), replace(truth, settings={**settings, **truth.settings})
    )


def build_truth(values: Mapping[str, object], n_nodes: int) -> Truth:
    """From true values that are named like a method's estimates. NaN in a graph means unknown."""
    scalars, arrays = {}, {}
    for name, value in values.items():
        array = np.asarray(value.transpose() if getattr(value, "dims", None) == _PAIR[::-1] else value)  # type: ignore[attr-defined]
        if array.ndim or name in _ARRAY_DIMS:
            arrays[validate_choice("true array", name, _ARRAY_DIMS)] = array
        elif array.dtype.kind in "fiu":
            scalars[name] = array.item()
    if "baseline" in arrays:
        arrays["baseline"] = validate_node_vector("baseline", arrays["baseline"], n_nodes)
    graph_name = next((name for name in ("adjacency", "theta", "weights") if name in arrays), "")
    graph = arrays[graph_name].astype(float) if graph_name else None
    if graph is not None:
        _validate_square_shape(graph_name, graph, n_nodes)
    return Truth(
        n_nodes,
        scalars=scalars,
        adjacency=None if graph is None else np.abs(graph) > 0,
        known_pairs=None if graph is None else ~np.isnan(graph),
        labels=arrays.get("excitatory"),
        weights=arrays.get("weights"),
        baseline=arrays.get("baseline"),
        is_signed="weights" not in arrays or bool((arrays["weights"] < 0).any()),
        variables={name: ((), np.array(value)) for name, value in scalars.items()}
        | {name: (_ARRAY_DIMS[name], array) for name, array in arrays.items()},
        settings={"stationary": None},
    )


def _validate_square_shape(name: str, matrix: np.ndarray, n_nodes: int) -> np.ndarray:
    if matrix.shape != (n_nodes, n_nodes):
        raise InputError(f"{name} must have shape {(n_nodes, n_nodes)}, not {matrix.shape}.")
    return matrix


def _validate_truth(truth: object, n: int) -> Truth:
    """An invalid truth would otherwise be recorded as a failure of every method."""
    if not isinstance(truth, Truth):
        raise InputError(f"get_truth must return a bayesbar.Truth, not {type(truth).__name__}.")
    for name, value in truth.scalars.items():
        if not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
            raise InputError(f"The true value of {name} must be a finite number, not {value!r}.")
    weights, baseline = truth.weights, truth.baseline
    if weights is not None and not callable(weights):
        weights = _validate_square_shape("weights", validate_finite_array("weights", weights), n)
    if baseline is not None and not callable(baseline):
        baseline = validate_node_vector("baseline", baseline, n)

    def validate_mask(name: str, mask: np.ndarray | None, *shape: int) -> np.ndarray | None:
        return None if mask is None else validate_binary_array(name, mask, shape)

    return replace(
        truth,
        n_nodes=n,
        scalars={name: float(value) for name, value in truth.scalars.items()},
        adjacency=validate_mask("adjacency", truth.adjacency, n, n),
        known_pairs=validate_mask("known_pairs", truth.known_pairs, n, n),
        labels=validate_mask("excitatory", truth.labels, n),
        weights=weights,
        baseline=baseline,
    )


@dataclass(frozen=True)
class _UserProcess:
    name: str
    process: Process
    truth: Truth

    @property
    def n_nodes(self) -> int:
        return self.truth.n_nodes

    def create_simulator(self, seed: int) -> Simulator:
        with _translate_errors(self.name):
            return _UserSimulator(self.name, self.process.create_simulator(seed))

    def get_truth(self) -> Truth:
        return replace(self.truth, settings={"process": self.name, **self.truth.settings})


@dataclass(frozen=True)
class _UserSimulator:
    name: str
    simulator: Simulator

    def start_trial(self, trial: int, first_state: np.ndarray | None) -> None:
        with _translate_errors(self.name):
            self.simulator.start_trial(trial, first_state)

    def fill(self, out: np.ndarray) -> None:
        out.fill(255)  # so that a site which is not written is detected
        with _translate_errors(self.name):
            self.simulator.fill(out)
            if out.max() > 1:
                raise InputError("Its simulator's fill(out) must write 0 or 1 into every element of out.")
