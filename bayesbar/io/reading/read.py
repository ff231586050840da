"""From a file or an object in memory to a validated raster."""

import os
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Literal, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.data.raster import as_raster, build_raster_dataset
from bayesbar.io.reading.binning import Spikes, bin_spikes
from bayesbar.io.reading.cells import parse_numbers
from bayesbar.io.reading.options import ReadOptions, translate_errors
from bayesbar.io.reading.roles import normalize_name, normalize_text
from bayesbar.io.reading.sources import read_object, read_path, validate_file
from bayesbar.io.reading.summary import summarize_raster
from bayesbar.io.reading.text import read_text
from bayesbar.io.reading.time_units import convert_exact_values, has_time_unit
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.progress import print_status
from bayesbar.support.provenance import build_provenance

_SPIKE_OPTIONS = ("bin_width", "start", "stop", "trials", "sample_rate")


def read(
    source: object,
    bin_width: float | timedelta | np.timedelta64 | None = None,
    *,
    start: float | timedelta | np.timedelta64 | None = None,
    stop: float | timedelta | np.timedelta64 | None = None,
    trials: object = None,
    sample_rate: float | None = None,
    layout: Literal["spike-table", "spike-columns"] | None = None,
    time_axis: Literal["rows", "columns"] | None = None,
    variable: str | None = None,
    time_column: str | None = None,
    unit_column: str | None = None,
    trial_column: str | None = None,
    value_column: str | None = None,
    drop: Iterable[object] | str | int = (),
    quality: Iterable[str] | str | None = None,
    binarize: bool = False,
    header: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    quiet: bool = False,
) -> xr.Dataset:
    """Read a raster, or read spike times and bin them. Nothing is unpickled or executed.

    Where a source can be read in more than one way, the error names the option that settles it.

    Parameters
    ----------
    source : path or object
        A CSV, TSV, Parquet, .npy, .npz, netCDF, MATLAB or NWB file, or a Phy directory; an array, DataFrame
        or xarray object; a list or dict of spike trains; a list of rasters, one for each trial; a Neo
        Segment or Block; a pynapple TsGroup or TsdFrame; an NWBFile or its units table.
    bin_width : float
        For spike times, in their unit: seconds for NWB, Phy, Neo, pynapple and timedeltas. It may be a
        timedelta or a quantity, as may `start`, `stop` and `trials`. Bins are half-open.
    start, stop : float, optional
        Where the bins begin and end. Unless the source says, they lie on multiples of `bin_width` and
        just cover the spikes.
    trials : (trial, 2) array or path, optional
        The start and stop of each trial, or a text table of them.
    sample_rate : float, optional
        Divides the times, to turn samples (or, at 1000, milliseconds) into seconds.
    layout : "spike-table" or "spike-columns", optional
        A row for each spike, or a column for each unit.
    time_axis : "rows" or "columns", optional
        Whether each row or each column is a time step.
    variable : str, optional
        Which array of a .npz, netCDF or MATLAB file to read, or which units table of an NWB file.
    time_column, unit_column, trial_column : str, optional
        Where the usual names are not used. `unit_column="channel,unit"` and
        `trial_column="subject,day"` combine columns.
    value_column : str, optional
        In a table with a row for each unit and time, the column that says whether the unit is active.
    drop : names
        Columns or nodes to leave out.
    quality : labels, optional
        Keep only the units with these quality labels, such as "good". By default, all but "noise" are kept.
    binarize : bool
        Take every value above 0 as 1 and the rest as 0, for counts or ±1 coding.
    header, decimal, encoding : optional
        For text: whether the first row holds names, the decimal mark, and the encoding if not UTF-8.
    quiet : bool
        Do not print the summary.

    Returns
    -------
    Dataset
        `x(time, node)`, with a `trial` coordinate on time. Its `attrs` hold `summary` and, for spike
        times, `n_spikes`, `n_merged`, `n_outside` and `n_partial`.
    """
    options = ReadOptions(
        bin_width=_convert_scalar(bin_width),
        start=_convert_scalar(start),
        stop=_convert_scalar(stop),
        trials=None if trials is None else _parse_trials(trials),
        sample_rate=_convert_scalar(sample_rate, "Hz"),
        layout=layout,
        time_axis=time_axis,
        variable=variable,
        time_column=_format_name(time_column),
        unit_column=_format_name(unit_column),
        trial_column=_format_name(trial_column),
        value_column=_format_name(value_column),
        drop=_list_names(drop),
        quality=None if quality is None else _list_names(quality),
        binarize=binarize,
        header=header,
        decimal=decimal,
        encoding=encoding,
    )
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        try:
            data = _build_result(read_path(path, options), options)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__
        except MemoryError as error:
            raise InputError(f"{path}: This does not fit in memory. Save a part of it.") from error
        data.attrs["source"] = path.name
    else:
        data = _build_result(read_object(source, options), options)
    print_status(f"Read {data.summary}", not quiet)
    return data


def _convert_scalar(value: object, unit: str = "s") -> float | None:
    """A quantity, timedelta or float32 as a float. `ReadOptions` validates every other value."""
    if (has_time_unit(value) or isinstance(value, np.floating)) and (
        array := convert_exact_values(value, unit)
    ).size == 1:
        return float(array.item())
    return cast("float | None", value)


def _format_name(name: object) -> str | None:
    return None if name is None else ",".join(_list_names(name))


def _list_names(names: object) -> tuple[str, ...]:
    return tuple(
        map(normalize_text, names if isinstance(names, Iterable) and not isinstance(names, str) else [names])
    )


def _parse_trials(trials: object) -> np.ndarray:
    """(trial, 2) starts and stops, from an array, a table, a file or a Neo Epoch."""
    if isinstance(trials, str | os.PathLike):
        try:
            validate_file(path := Path(trials).expanduser())
            return _parse_trials(read_text(path, ReadOptions()))
        except InputError as error:
            raise InputError(f"{trials}: {error}") from error
    if isinstance(trials, pd.DataFrame):
        trials = _parse_trial_table(trials)
    elif hasattr(trials, "times") and hasattr(trials, "durations"):
        starts = convert_exact_values(trials.times)
        trials = np.column_stack([starts, starts + convert_exact_values(trials.durations)])
    with translate_errors("the starts and stops of trials"):
        intervals = convert_exact_values(trials).astype(float)
    if intervals.ndim != 2 or intervals.shape[1] != 2 or not np.isfinite(intervals).all():
        raise InputError("trials must have a row for each trial, with two numbers: its start and its stop.")
    return intervals


def _parse_trial_table(table: pd.DataFrame) -> np.ndarray:
    edges = [
        [name for name in table if normalize_name(name).startswith(prefixes)]
        for prefixes in (("start", "onset"), ("stop", "end", "offset"))
    ]
    if [len(names) for names in edges] == [1, 1]:
        table = table[edges[0] + edges[1]]
    elif not isinstance(table.columns, pd.RangeIndex):
        raise InputError(f"The trials need columns named start and stop, not {format_names(list(table))}.")
    columns = [parse_numbers(column, is_required=True) for _, column in table.reset_index(drop=True).items()]
    return convert_exact_values(columns).T


def _build_result(contents: xr.Dataset | Spikes, options: ReadOptions) -> xr.Dataset:
    """Bin or threshold, validate, and summarize."""
    for name, reason in (
        ("quality", "There are no quality labels"),
        ("value_column", "This is not a long table"),
    ):
        if name not in options.state.applied:
            options.reject([name], reason)
    if isinstance(contents, Spikes):
        data = bin_spikes(contents, options)
    else:
        options.reject(_SPIKE_OPTIONS, "This is a raster, already in bins")
        is_kept = options.select_kept(contents["node"].values)
        data = contents if is_kept.all() else contents.isel(node=is_kept)
        if options.binarize and data["x"].dtype.kind in "iuf" and data["x"].size:
            data["x"] = data["x"].copy(data=_binarize_values(data["x"].values))
    if unknown := [name for name in options.drop if name not in options.state.dropped]:
        raise InputError(
            f"Cannot drop {format_names(unknown)}: the nodes are {format_names(list(data['node'].values))}."
        )
    raster = as_raster(data)
    if isinstance(contents, Spikes):
        data.attrs["n_merged"] = (
            data.n_spikes - data.n_outside - data.n_partial - int(raster.node_counts.sum())
        )
    trial = data["trial"].values if "trial" in data.coords else np.zeros(raster.n_steps, np.int32)
    time = data["time"].values if "time" in data.coords else None
    settings = {name: value for name, value in vars(options).items() if name != "state" and value is not None}
    attributes = {**data.attrs, "summary": summarize_raster(raster, data, options.state.notes)}
    return build_raster_dataset(raster.x, raster.nodes, trial, time).assign_attrs(
        build_provenance("raster", **settings) | attributes
    )


def _binarize_values(values: np.ndarray) -> np.ndarray:
    """Missing values stay missing, so that validation names the first."""
    is_active = values > 0
    if values.dtype.kind == "f" and (is_missing := np.isnan(values)).any():
        if not (is_active | is_missing).all():
            return np.where(is_missing, np.float32("nan"), is_active)
    elif not is_active.all():
        return is_active
    return values  # every cell would become 1; validation advises to recode them
