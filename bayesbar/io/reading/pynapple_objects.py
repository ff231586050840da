"""pynapple's objects and the .npz files that it saves, read without importing it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import parse_names
from bayesbar.io.reading.options import ReadOptions
from bayesbar.io.reading.steps import build_labelled_raster
from bayesbar.io.reading.unit_tables import read_unit_frame


@runtime_checkable
class TsGroup(Protocol):
    time_support: object
    metadata: pd.DataFrame

    def __getitem__(self, key: object) -> object: ...
    def keys(self) -> list[int]: ...


@runtime_checkable
class TsdFrame(Protocol):
    time_support: object
    t: np.ndarray
    values: np.ndarray
    columns: pd.Index


def read_ts_group(group: TsGroup, options: ReadOptions) -> Spikes:
    """The epochs of the time support are the trials."""
    options.reject(["sample_rate"], "pynapple's times are in seconds")
    keys = list(group.keys())
    trains = np.fromiter((group[key] for key in keys), object, len(keys))
    units = pd.DataFrame(group.metadata).reindex(keys).rename_axis("id").assign(spike_times=trains)
    return replace(read_unit_frame(units, "spike_times", options), observed=np.asarray(group.time_support))


def read_tsd_frame(frame: TsdFrame, options: ReadOptions) -> xr.Dataset:
    starts = np.asarray(frame.time_support)[:, 0]
    return _build_raster(np.array(frame.values), np.asarray(frame.columns), frame.t, starts, options)


def read_pynapple_arrays(arrays: Mapping[str, object], options: ReadOptions) -> xr.Dataset | Spikes | None:
    """A saved TsdFrame or TsGroup, or None if the arrays have neither layout."""
    found = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    if not {"t", "start", "end"} <= set(found) or options.variable not in (None, "d"):
        return None
    if {"d", "columns"} <= set(found) and found["d"].shape == (found["t"].size, found["columns"].size):
        return _build_raster(found["d"], found["columns"], found["t"], found["start"], options)
    if not {"index", "keys"} <= set(found) or found["index"].shape != found["t"].shape:
        return None
    options.reject(["sample_rate"], "pynapple's times are in seconds")
    keys = np.union1d(found["keys"], found["index"])
    units = np.searchsorted(keys, found["index"]).astype(np.int32)
    return Spikes(found["t"], units, parse_names(keys), np.column_stack([found["start"], found["end"]]))


def _build_raster(
    values: np.ndarray, columns: np.ndarray, time: np.ndarray, starts: np.ndarray, options: ReadOptions
) -> xr.Dataset:
    step_labels = {"time": time, "trial": np.searchsorted(starts, time, "right") - 1}
    return build_labelled_raster(values, parse_names(columns), step_labels, options)
