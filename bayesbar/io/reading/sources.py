"""Choosing the reader for a file or an object."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.data.raster import is_trial_list, join_trials
from bayesbar.io.reading.arrays import read_array, read_named_arrays
from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.numpy_files import load_npy, load_npz
from bayesbar.io.reading.nwb import load_nwb, read_nwb_session
from bayesbar.io.reading.options import ReadOptions, format_option, translate_errors
from bayesbar.io.reading.phy import load_phy
from bayesbar.io.reading.pynapple_objects import TsdFrame, TsGroup, read_ts_group, read_tsd_frame
from bayesbar.io.reading.roles import infer_role
from bayesbar.io.reading.tables import read_frame, read_table
from bayesbar.io.reading.text import read_text
from bayesbar.io.reading.time_units import convert_spike_times, has_time_unit
from bayesbar.io.reading.trains import NeoSegment, read_segments, read_trains
from bayesbar.io.reading.xarray_objects import load_netcdf, read_xarray
from bayesbar.support.errors import InputError

_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt", ".tab", ".dat", ".gdf", ".nextimestamps")
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")


def validate_file(path: Path) -> None:
    if not path.is_file():
        raise InputError("There is no such file.")
    if not path.stat().st_size:
        raise InputError("The file is empty.")


def read_path(path: Path, options: ReadOptions) -> xr.Dataset | Spikes:
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".mat", ".nwb", *_NETCDF_SUFFIXES):
        options.reject(["variable"], "This format has no named arrays")
    if path.is_dir():
        return load_phy(path, options)
    validate_file(path)
    if suffix in (*_TEXT_SUFFIXES, *_COMPRESSED_SUFFIXES):
        return read_table(read_text(path, options), options)
    if suffix in _NETCDF_SUFFIXES:
        return load_netcdf(path, options)
    match suffix:
        case ".npy":
            return read_array(load_npy(path), options)
        case ".npz":
            return read_named_arrays(load_npz(path), options)
        case ".nwb":
            return load_nwb(path, options)
        case ".mat":
            from bayesbar.io.reading.matlab import load_matlab  # SciPy and h5py are slow to import

            return read_named_arrays(load_matlab(path, options), options)
        case ".parquet" | ".pq":
            with translate_errors("a Parquet file"):
                frame = pd.read_parquet(path)
            return read_frame(frame, options)
    raise InputError(
        f"{suffix} files are not read. Save it as .csv, .tsv, .parquet, .npy, .npz, .nc, .mat or .nwb, or "
        "give a Phy directory."
    )


def read_object(source: object, options: ReadOptions) -> xr.Dataset | Spikes:
    """Objects of optional libraries are recognised by their attributes, without importing those."""
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name="x")
    if isinstance(source, xr.Dataset):
        return read_xarray(source, options)
    if isinstance(source, pd.DataFrame):
        return read_frame(source, options)
    if isinstance(source, pd.Series):
        return read_trains(source.to_dict(), options)
    if hasattr(source, "to_pandas"):  # an Arrow or Polars table
        return read_object(source.to_pandas(), options)
    if getattr(source, "neurodata_type", None) == "NWBFile":
        return read_nwb_session(source, options)
    if getattr(source, "neurodata_type", None) == "Units" and hasattr(source, "to_dataframe"):
        return read_frame(source.to_dataframe(index=True), options)
    if isinstance(source, TsGroup):
        return read_ts_group(source, options)
    if isinstance(source, TsdFrame):
        return read_tsd_frame(source, options)
    if hasattr(source, "segments") or isinstance(source, NeoSegment):
        return read_segments(list(getattr(source, "segments", [source])), options)
    if isinstance(source, Mapping):
        return _read_mapping(source, options)
    if hasattr(source, "toarray") or (isinstance(source, np.ndarray) and source.dtype.kind != "O"):
        return read_array(convert_spike_times(source, options) if has_time_unit(source) else source, options)
    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "read"):
        raise InputError(f"Cannot read this {type(source).__name__}. Give a path, a table or spike trains.")
    return _read_sequence(list(source), options)


def _read_mapping(source: Mapping[object, object], options: ReadOptions) -> xr.Dataset | Spikes:
    """Named arrays, or a spike train for each name."""
    has_times = options.time_column is not None or "time" in map(infer_role, source)
    if not has_times and options.variable is None:
        is_flat = all(isinstance(value, list) or getattr(value, "ndim", 1) == 1 for value in source.values())
        if options.bin_width is not None:
            return read_trains(source, options)
        if (
            is_flat
            and source
            and not any(np.ndim(value[:1]) > 1 for value in source.values() if isinstance(value, list))
        ):
            raise InputError(
                f"A dict of vectors is read as spike trains. Give {format_option('bin_width')}, or pass a "
                "DataFrame if they are the columns of a raster."
            )
    arrays = {}
    with translate_errors("a dict of arrays"):
        for name, value in source.items():
            is_time = has_time_unit(value) or str(name) == options.time_column or infer_role(name) == "time"
            if hasattr(value, "toarray"):
                arrays[str(name)] = value
            else:
                arrays[str(name)] = convert_spike_times(value, options) if is_time else np.asarray(value)
    return read_named_arrays(arrays, options)


def _read_sequence(items: Sequence[object], options: ReadOptions) -> xr.Dataset | Spikes:
    """Segments or rasters as trials, the rows of a table, or spike trains."""
    if items and len(segments := [item for item in items if isinstance(item, NeoSegment)]) == len(items):
        return read_segments(segments, options)
    if any(isinstance(item, str | PurePath) for item in items):
        raise InputError("Cannot read a list of paths. Read each one, and pass the list of the results.")
    has_tables = any(isinstance(item, xr.Dataset | pd.DataFrame) for item in items)
    if is_trial_list(items) and (options.bin_width is None or has_tables):
        return join_trials([_read_trial(item, options) for item in items])
    lengths = {len(item) if isinstance(item, Sized) else None for item in items}
    if (
        options.bin_width is None
        and len(lengths) == 1
        and None not in lengths
        and not has_time_unit(items[0])
    ):
        return read_frame(pd.DataFrame(items), options)
    return read_trains(items, options)


def _read_trial(item: object, options: ReadOptions) -> object:
    """One raster of a list, which may well have fewer steps than nodes."""
    if isinstance(item, np.ndarray):
        return item.T if options.time_axis == "columns" else item
    is_table = not isinstance(item, xr.Dataset | xr.DataArray) or str(next(iter(item.dims), "")) == "dim_0"
    state = replace(options.state, dropped=set())  # `drop` applies to every trial
    trial = read_object(
        item, replace(options, time_axis=options.time_axis or ("rows" if is_table else None), state=state)
    )
    if isinstance(trial, Spikes):
        raise InputError("Cannot read a list of spike tables. Concatenate them, with a column named trial.")
    options.state.dropped |= state.dropped
    return trial
