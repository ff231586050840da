"""The raster: validated zeros and ones, with their trials and node names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesbar.data.counting import count_ones
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.limits import MAX_NODES

_BINARIZE_ADVICE = "(x > 0), or read with binarize=True (--binarize)"


@dataclass(frozen=True, eq=False)
class Raster:
    """A valid binary time series. Build one with `as_raster`."""

    x: np.ndarray  # (time, node), C-ordered uint8
    nodes: pd.Index
    trial_lengths: np.ndarray  # trials follow one another down the rows
    node_counts: np.ndarray  # ones per node
    population: np.ndarray  # ones per step

    @property
    def n_steps(self) -> int:
        return int(self.x.shape[0])

    @property
    def n_nodes(self) -> int:
        return int(self.x.shape[1])

    @property
    def past_rows(self) -> np.ndarray:
        """The rows t for which row t + 1 is in the same trial: one per transition."""
        return np.flatnonzero(count_steps_into_trial(self.trial_lengths)[1:] > 0)


def count_steps_into_trial(trial_lengths: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its trial precede it."""
    starts = np.cumsum(trial_lengths) - trial_lengths
    return np.arange(trial_lengths.sum()) - np.repeat(starts, trial_lengths)


def build_raster_dataset(
    x: np.ndarray,
    nodes: ArrayLike | None = None,
    trial: ArrayLike | None = None,
    time: ArrayLike | None = None,
) -> xr.Dataset:
    """Label a (time, node) array. `trial` and `time` have one entry per row."""
    coords: dict[str, object] = {"node": np.arange(x.shape[1]) if nodes is None else nodes}
    if trial is not None:
        coords["trial"] = ("time", trial)
    if time is not None:
        coords["time"] = time
    return xr.Dataset({"x": (("time", "node"), x)}, coords=coords)


def as_raster(data: object) -> Raster:
    """Validate a Dataset, DataArray, DataFrame or (time, node) array, or a list of them as trials.

    Only the values, the node names and the trial labels are taken, so that no estimator can see a
    truth stored beside them. A trial ends wherever the trial label changes.
    """
    if isinstance(data, Raster):
        return data
    values, nodes, trial = _extract_raster_parts(join_trials(data) if is_trial_list(data) else data)
    if values.ndim != 2:
        raise InputError(
            f"The data must be a table of time × node, but they have shape {values.shape}. "
            "Stack trials along time and give each row a `trial` label."
        )
    if 0 in values.shape:
        raise InputError(f"The data are empty: {values.shape[0]} rows and {values.shape[1]} columns.")
    if values.shape[1] > MAX_NODES:
        raise InputError(
            f"The data have {values.shape[1]:,} nodes (columns), and the limit is {MAX_NODES:,}. "
            "Time must run down the rows: transpose them if it does not."
        )
    nodes = pd.RangeIndex(values.shape[1]) if nodes is None else nodes
    if not nodes.is_unique:
        raise InputError(f"Node names repeat: {format_names(list(nodes[nodes.duplicated()]))}. Rename them.")
    x = _as_bytes(values, nodes)
    node_counts, population, is_binary = count_ones(x)
    if not is_binary:
        raise _create_value_error(values, nodes)
    return Raster(x, nodes, _compute_trial_lengths(trial, len(x)), node_counts, population)


def is_trial_list(data: object) -> TypeGuard[Sequence[object]]:
    """Whether this is a non-empty list or tuple of rasters."""
    if not isinstance(data, list | tuple):
        return False
    return bool(data) and all(isinstance(item, xr.Dataset) or getattr(item, "ndim", 0) == 2 for item in data)


def join_trials(rasters: Sequence[object]) -> xr.Dataset:
    """Concatenate rasters along time, matching their nodes by name. Each starts a new trial."""
    blocks, nodes = [], None
    trial_lengths: list[int] = []
    for number, raster in enumerate(rasters, 1):
        values, names, trial = _extract_raster_parts(raster)
        if values.ndim != 2:
            raise InputError(f"Raster {number} of the list has shape {values.shape}, not time × node.")
        names = pd.RangeIndex(values.shape[1]) if names is None else names
        nodes = names if nodes is None else nodes
        if not names.equals(nodes):
            if len(unshared := names.astype(str).symmetric_difference(nodes.astype(str))) or not (
                names.is_unique and nodes.is_unique
            ):
                raise InputError(
                    f"Rasters in a list are joined as trials, so they need the same nodes, but rasters 1 and "
                    f"{number} differ in: {format_names(list(unshared)) or 'repeated names'}. Select the "
                    "shared nodes, or analyse each raster by itself."
                )
            values = values[:, names.astype(str).get_indexer(nodes.astype(str))]
        blocks.append(values)
        trial_lengths.extend(_compute_trial_lengths(trial, len(values)))
    return build_raster_dataset(
        np.concatenate(blocks), nodes, np.repeat(np.arange(len(trial_lengths)), trial_lengths)
    )


def _extract_raster_parts(data: object) -> tuple[np.ndarray, pd.Index | None, np.ndarray | None]:
    if isinstance(data, xr.Dataset):
        if "x" not in data:
            raise InputError(
                f"The Dataset has no variable `x`, only: {format_names(list(data))}. Pass the raster."
            )
        data = (data.set_coords("trial") if "trial" in data.data_vars else data)["x"]
    if isinstance(data, xr.DataArray):
        if data.ndim != 2:
            return data.values, None, None
        if data.dims[0] == "node" or data.dims[1] == "time":
            data = data.T
        has_trial_labels = "trial" in data.coords and data["trial"].dims == data.dims[:1]
        names = data.indexes.get(data.dims[1])
        return data.values, _normalize_node_names(names), data["trial"].values if has_trial_labels else None
    if isinstance(data, pd.DataFrame):
        return _extract_frame_parts(data)
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(float), np.nan), None, None
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise InputError("The rows differ in length. For spike times, use bayesbar.read.") from error
    if values.ndim == 0:
        raise InputError(
            f"Expected a time × node table, not {type(data).__name__}. For a file, use bayesbar.read."
        )
    return values, None, None


def _extract_frame_parts(frame: pd.DataFrame) -> tuple[np.ndarray, pd.Index | None, np.ndarray | None]:
    trial = None
    for column in [name for name in frame.columns if str(name).lower() == "trial"]:
        trial, frame = frame[column].to_numpy(), frame.drop(columns=column)
    for level in [name for name in frame.index.names if str(name).lower() == "trial"]:
        trial = frame.index.get_level_values(level).to_numpy()
    return frame.to_numpy(), _normalize_node_names(frame.columns), trial


def _normalize_node_names(names: pd.Index | None) -> pd.Index | None:
    """Integer names are kept; all others become strings, which netCDF can store."""
    if names is None:
        return None
    return names.rename(None) if names.dtype.kind in "iu" else pd.Index([str(name) for name in names])


def _as_bytes(values: np.ndarray, nodes: pd.Index) -> np.ndarray:
    """The values as bytes. One-byte types are left for `count_ones` to check."""
    if values.dtype.kind in "biu" and values.itemsize == 1:
        return np.ascontiguousarray(values).view(np.uint8)
    if values.dtype.kind not in "iufO" or (values.dtype.kind == "O" and pd.isna(values).any()):
        raise _create_value_error(values, nodes)
    is_one = np.equal(values, 1, order="C")
    if np.count_nonzero(is_one) + np.count_nonzero(values == 0) != values.size:
        raise _create_value_error(values, nodes)
    return is_one.view(np.uint8)


def _create_value_error(values: np.ndarray, nodes: pd.Index) -> InputError:
    def locate_first(mask: np.ndarray) -> tuple[object, str]:
        row, column = np.unravel_index(mask.argmax(), mask.shape)
        return values[row, column], f"data row {row + 1} of node {nodes[column]}"

    is_missing = pd.isna(values)
    filled_values = np.where(is_missing, 0, values) if is_missing.any() else values
    is_invalid = (filled_values != 0) & (filled_values != 1)
    if not is_invalid.any():
        return InputError(
            f"Values are missing: {is_missing.sum():,}, the first in {locate_first(is_missing)[1]}. "
            "Drop those nodes, or drop those rows and start a new trial after each gap."
        )
    value, location = locate_first(is_invalid)
    remedy = "Keep only the columns of zeros and ones, or threshold the values."
    if values.dtype.kind in "iuf":
        remedy = _suggest_conversion(np.unique(values[~is_missing]))
    formatted = repr(str(value)) if isinstance(value, str) else value
    return InputError(f"Values must be 0 or 1, but {location} is {formatted}. {remedy}")


def _suggest_conversion(levels: np.ndarray) -> str:
    """Advice for these distinct values. `binarize` is advised only if it would leave both zeros and ones."""
    if (levels != np.floor(levels)).any():
        if levels[0] < 0:
            return f"To mark the values above 0, convert them with {_BINARIZE_ADVICE}."
        return "If these are spike times, read them with a bin_width (--bin-width); if not, threshold them."
    if np.isin(levels, (-1, 0, 1)).all():
        return f"If the coding is ±1, convert it with {_BINARIZE_ADVICE}."
    found = f"The values are {', '.join(f'{level:g}' for level in levels[:10])}{', …' * (len(levels) > 10)}"
    if levels[0] > 0:
        return f"{found}: recode them to 0 and 1, or give a bin_width (--bin-width) if they are spike times."
    return (
        f"{found}: if they are counts, use narrower bins or convert them with {_BINARIZE_ADVICE}; "
        "if they are codes, recode them to 0 and 1."
    )


def _compute_trial_lengths(trial: np.ndarray | None, n_steps: int) -> np.ndarray:
    if trial is None:
        return np.array([n_steps])
    if pd.isna(trial).any():
        raise InputError(f"Data row {pd.isna(trial).argmax() + 1} has no trial label. Label every row.")
    return np.diff(np.flatnonzero(np.r_[True, trial[1:] != trial[:-1], True]))
