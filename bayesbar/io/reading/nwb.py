"""The units table of an NWB file, with the file's trials and invalid times."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.intervals import merge_overlaps
from bayesbar.io.reading.options import ReadOptions, format_option, translate_errors
from bayesbar.io.reading.roles import normalize_name
from bayesbar.io.reading.unit_tables import QUALITY_COLUMNS, read_unit_frame
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.resources import require_memory

if TYPE_CHECKING:
    from pynwb import NWBFile
    from pynwb.core import VectorIndex
    from pynwb.epoch import TimeIntervals
    from pynwb.misc import Units

# A spike rate between trials below this fraction of the rate within them means that only trials were kept.
_MAX_INTERTRIAL_RATE_RATIO = 0.01


def load_nwb(path: Path, options: ReadOptions) -> Spikes:
    try:
        from pynwb import NWBHDF5IO
    except ImportError as error:
        raise InputError("Reading NWB needs pynwb. Install it with: pip install 'bayesbar[nwb]'") from error
    with translate_errors("an NWB file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about schema versions and metadata that are not used here
        with NWBHDF5IO(path, "r") as file:
            return read_nwb_session(file.read(), options)


def read_nwb_session(session: NWBFile, options: ReadOptions) -> Spikes:
    """Spike times in seconds. The trials are the observation intervals, or else the recorded trials."""
    options.reject(["sample_rate"], "NWB times are in seconds")
    units = _select_units_table(session, options)
    frame = pd.DataFrame(index=pd.Index(units.id[:], name="id"))
    for name in units.colnames:
        if name in ("spike_times", "obs_intervals"):
            frame[name] = _split_ragged_column(units[name])
        elif name in ("unit_name", options.unit_column) or normalize_name(name) in QUALITY_COLUMNS:
            frame[name] = list(units[name][:])
    spikes = read_unit_frame(frame, "spike_times", options)
    if len(invalid := _read_intervals(session.invalid_times)):
        options.add_note(f"Intervals left out because the file marks them as invalid: {len(invalid):,}.")
        spikes = replace(spikes, excluded=invalid)
    trials = _read_intervals(session.trials)
    if spikes.observed is not None or options.trials is not None or not len(trials):
        return spikes
    if _is_recorded_only_in(trials, spikes.times):
        options.add_note("The spikes lie within the file's trials, so only those were used.")
        return replace(spikes, observed=trials)
    options.add_note("Spikes also lie between the file's trials, so it was read as one continuous recording.")
    return spikes


def _select_units_table(session: NWBFile, options: ReadOptions) -> Units:
    """The table that `variable` names; by default the file's own, or the only one in a processing module."""
    from pynwb.misc import Units

    candidates = {"units": session.units} | {
        f"{module.name}/{name}": interface
        for module in session.processing.values()
        for name, interface in module.data_interfaces.items()
    }
    tables = {
        name: table
        for name, table in candidates.items()
        if isinstance(table, Units) and "spike_times" in table.colnames
    }
    if not tables:
        raise InputError("This NWB file has no units table with spike times. Sort its spikes first.")
    name = options.variable or (next(iter(tables)) if len(tables) == 1 else "units")
    if name not in tables:
        raise InputError(
            f"The units tables are {format_names(list(tables))}. Choose one with {format_option('variable')}."
        )
    return tables[name]


def _read_intervals(table: TimeIntervals | None) -> np.ndarray:
    """The union of a table's intervals. Rows without both times are skipped."""
    if table is None or not len(table):
        return np.empty((0, 2))
    intervals = np.column_stack([table["start_time"].data[:], table["stop_time"].data[:]])
    return merge_overlaps(intervals[intervals[:, 1] > intervals[:, 0]])


def _is_recorded_only_in(trials: np.ndarray, times: np.ndarray) -> bool:
    if not len(times):
        return False
    index = np.searchsorted(trials[:, 0], times, "right") - 1
    inside_count = np.count_nonzero((index >= 0) & (times <= trials[index, 1]))
    inside_duration = np.diff(trials).sum()
    outside_duration = max(times.max(), trials.max()) - min(times.min(), trials.min()) - inside_duration
    expected_outside = inside_count * max(outside_duration, 0) / inside_duration
    return bool(len(times) - inside_count <= _MAX_INTERTRIAL_RATE_RATIO * expected_outside)


def _split_ragged_column(column: VectorIndex) -> np.ndarray:
    """An object array of each row's values. The column is read in one piece and split at its end offsets."""
    require_memory(32 * len(column.target.data), "This units table", "Export fewer units.")
    offsets = np.asarray(column.data[:], np.int64)
    return np.fromiter(np.split(np.asarray(column.target.data[:]), offsets)[:-1], object, len(offsets))
