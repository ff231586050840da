"""Tables with a row for each unit, as in NWB: its spike train, name, quality and observation intervals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import parse_names
from bayesbar.io.reading.intervals import intersect_intervals, merge_overlaps
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.roles import infer_role, normalize_name, normalize_text
from bayesbar.io.reading.time_units import convert_exact_values
from bayesbar.io.reading.trains import convert_train
from bayesbar.support.errors import InputError, format_names

# Normalized names of the columns of quality labels, with manual curation first.
QUALITY_COLUMNS = ("quality", "bcunittype", "kslabel")
_NO_LABEL = ("", "nan", "none", "na", "unsorted")


def find_train_column(frame: pd.DataFrame, options: ReadOptions) -> str | None:
    """The time column, if its cells are whole spike trains."""
    if not len(frame) or options.time_axis == "columns":
        return None
    for index, name in enumerate(frame.columns):
        is_time = name == options.time_column if options.time_column else infer_role(name) == "time"
        if is_time and np.ndim(frame.iloc[0, index]):
            return str(name)
    return None


def read_unit_frame(frame: pd.DataFrame, train_column: str, options: ReadOptions) -> Spikes:
    """The index holds the ids. Only the intervals in which every selected unit was observed are used."""
    names = _choose_unit_names(frame, options)
    is_kept = select_by_quality(names, merge_quality_labels(frame), options)
    is_kept &= options.select_kept(names)
    frame, names = frame[is_kept], names[is_kept]
    trains = [
        convert_train(train, name, options) for train, name in zip(frame[train_column], names, strict=True)
    ]
    spikes = Spikes.from_trains(trains, names)
    unit_intervals = [
        merge_overlaps(convert_exact_values(cell).reshape(-1, 2))
        for cell in frame.get("obs_intervals", ())
        if np.ndim(cell) and len(cell)
    ]
    if not unit_intervals:
        return spikes
    if any(not np.array_equal(intervals, unit_intervals[0]) for intervals in unit_intervals):
        options.add_note("The units were observed at different times; only what all share was used.")
    observed = intersect_intervals(unit_intervals)
    if not len(observed):
        raise InputError(
            "There is no time at which every unit was observed. "
            f"Leave out the units that differ with {format_option('drop')}."
        )
    return replace(spikes, observed=observed)


def _choose_unit_names(frame: pd.DataFrame, options: ReadOptions) -> pd.Index:
    if (given := options.unit_column) is not None:
        if given == frame.index.name:
            return parse_names(frame.index)
        if given not in frame.columns:
            choices = format_names([str(name) for name in (frame.index.name, *frame.columns) if name], 12)
            raise InputError(f"{format_option('unit_column')} is {given!r}, but the names are {choices}.")
        return parse_names(frame[given])
    candidates = ["unit_name"]
    if frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame))):
        candidates += [name for name in frame.columns if infer_role(name) == "unit"]
    for name in candidates:
        if name in frame.columns and (names := parse_names(frame[name])).is_unique:
            return names
    return parse_names(frame.index)


def merge_quality_labels(frame: pd.DataFrame) -> list[str] | None:
    """Each row's label from the first quality column that has one, or None without such columns."""
    columns = [
        frame.iloc[:, index]
        for expected in QUALITY_COLUMNS
        for index, name in enumerate(frame.columns)
        if normalize_name(name) == expected and frame.dtypes.iloc[index].kind not in "biuf"
    ]
    if not columns:
        return None
    rows = zip(*([str(name).lower() for name in parse_names(column)] for column in columns), strict=True)
    return [
        next((label for label in row if normalize_name(label) not in _NO_LABEL), "unsorted") for row in rows
    ]


def select_by_quality(names: pd.Index, labels: Sequence[str] | None, options: ReadOptions) -> np.ndarray:
    """A mask of the units whose label is in `quality` or, by default, is not "noise"."""
    if labels is None:
        return np.ones(len(names), bool)
    options.state.applied.add("quality")
    counts = format_names([f"{count:,} {label}" for label, count in sorted(Counter(labels).items())], 12)
    if options.quality is None:
        is_kept = np.array([label != "noise" for label in labels], bool)
    else:
        requested = [normalize_text(label).lower() for label in options.quality]
        is_kept = np.isin(labels, requested)
    if len(names) and not is_kept.any():
        raise InputError(
            f"No unit has a selected quality label; there are {counts}. "
            f"Select them with {format_option('quality', sorted(set(labels)))}."
        )
    options.add_note(f"Quality labels: {counts}; {format_option('quality')} selects among them.")
    if not is_kept.all():
        reason = "as noise" if options.quality is None else "by quality"
        options.add_note(f"Units left out {reason}: {format_names(list(names[~is_kept]))}.")
        options.select_kept(names[~is_kept])  # naming one of them in `drop` as well is no error
    return is_kept
