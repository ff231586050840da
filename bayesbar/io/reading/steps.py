"""The trial and the time of each step of a raster, by one rule for every container."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.data.raster import build_raster_dataset
from bayesbar.io.reading.cells import combine_labels, get_decimal_mark, is_numeric, parse_cell, parse_numbers
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.roles import find_label_columns, find_role_columns, is_grouping_name, normalize_name
from bayesbar.support.errors import InputError, format_names

_MAX_STEP_RATIO = 1.5  # to the median step; a longer step means that rows are missing
_MIN_CALENDAR_STEP = np.timedelta64(23, "h")  # a day, even when daylight saving time starts


def build_labelled_raster(
    values: np.ndarray, nodes: pd.Index | None, step_labels: Mapping[str, np.ndarray], options: ReadOptions
) -> xr.Dataset:
    """A (time, node) array whose times and trials are among `step_labels`, vectors of one entry per step."""
    columns = {name: pd.Series(vector) for name, vector in step_labels.items()}
    table = pd.DataFrame(columns, index=pd.RangeIndex(len(values)))
    groupings = [name for name in table if is_grouping_name(name)]
    table = table.drop(columns=pd.Index(groupings)[~options.select_kept(groupings)])
    trial_columns = find_label_columns("trial", list(table), options)
    time_columns = find_role_columns("time", list(table), options)
    if not len(values):
        return build_raster_dataset(values, nodes)
    unassigned = [name for name in table if name in groupings and name not in (*trial_columns, *time_columns)]
    if unassigned := find_subdividing_columns(table, unassigned, trial_columns):
        raise create_grouping_error(unassigned, trial_columns)
    time, trial = resolve_time(table, time_columns, encode_trials(table, trial_columns), options)
    if len(time_columns) == 1 and step_labels[time_columns[0]].dtype.kind in "iufmM":
        time = step_labels[time_columns[0]]  # keeps its type
    return build_raster_dataset(values, nodes, trial, time)


def find_subdividing_columns(table: pd.DataFrame, columns: list[str], trial_columns: list[str]) -> list[str]:
    """Those of `columns` that vary within a trial."""
    if not trial_columns or not columns:
        return [name for name in columns if table[name].nunique() > 1]
    groups = table.groupby(trial_columns, observed=True)
    return [name for name in columns if groups[name].nunique().max() > 1]


def create_grouping_error(columns: list[str], trial_columns: list[str]) -> InputError:
    return InputError(
        f"The values of {format_names(columns)} may separate trials. If so, give "
        f"{format_option('trial_column', ','.join([*columns, *trial_columns]))}; if not, give "
        f"{format_option('drop', columns)}."
    )


def encode_trials(table: pd.DataFrame, columns: list[str]) -> np.ndarray | None:
    """Each row's trial label, or None without a trial column."""
    if not columns:
        return None
    codes, names = combine_labels(table, columns)
    if np.count_nonzero(np.diff(codes)) >= max(len(names), len(codes) / 3):
        raise InputError(
            f"The trials in column {format_names(columns)} are interleaved. "
            "Sort the rows by trial, then time."
        )
    return names.to_numpy()[codes]


def mask_transitions(trial: np.ndarray | None, n_steps: int) -> np.ndarray:
    """For each pair of consecutive rows, whether both are in one trial."""
    return np.ones(n_steps - 1, bool) if trial is None else trial[1:] == trial[:-1]


def resolve_time(
    table: pd.DataFrame, columns: list[str], trial: np.ndarray | None, options: ReadOptions
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Check that the rows are in time order. Returns their times, if known, and trials that end at gaps."""
    if not columns:
        return None, trial
    is_transition = mask_transitions(trial, len(table))
    parsed = {name: parse_times(table[name]) for name in columns}
    label = " and ".join(name or "1" for name in columns)
    if len(columns) == 2 and not any(is_numeric(table[name].dtype) for name in columns):
        date, time_of_day = (table[name].astype(str) for name in columns)
        parsed = {label: parse_times(date + " " + time_of_day), **parsed}
    if not any(parsed.values()):
        options.add_note(f"Column {label} was left out, and the rows were taken to be in time order.")
        return None, trial
    error_rows = []
    for name, candidates in parsed.items():
        for time in candidates:
            if (is_missing := ~np.isfinite(time)).any():
                raise InputError(
                    f"Data row {table.index[is_missing.argmax()] + 1} has no finite time in column {label}. "
                    "Fill it in or delete the row."
                )
            steps = np.diff(time)
            is_disordered = is_transition & ~(time[1:] > time[:-1])
            if is_disordered.any():
                error_rows.append(int(is_disordered.argmax()) + 1)
                continue
            median_step = (
                np.quantile(steps[is_transition], 0.5, method="lower") if is_transition.any() else None
            )
            if (
                median_step is not None
                and (is_gap := is_transition & (steps > _MAX_STEP_RATIO * median_step)).any()
            ):
                is_calendar = (
                    median_step >= _MIN_CALENDAR_STEP
                    if time.dtype.kind == "M"
                    else normalize_name(name) == "date"
                )
                if is_calendar:
                    options.add_note(f"The dates have {is_gap.sum():,} gaps, which count as ordinary steps.")
                else:
                    options.add_note(
                        f"A new trial starts after each gap in column {label}: {is_gap.sum():,}."
                    )
                    trial = np.r_[0, np.cumsum(is_gap | ~is_transition)]
            return time if len(candidates) == 1 else None, trial
    raise InputError(
        f"Column {label} does not increase at data row {table.index[max(error_rows)] + 1}. "
        "Sort the rows by time, or mark restarts in a column named trial. If it is a node, rename it."
    )


def parse_times(column: pd.Series) -> list[np.ndarray]:
    """The ways to read a column as times: none, one, or two where day and month could swap."""
    if column.dtype.kind in "biufm" or parse_cell(column.iloc[0], get_decimal_mark(column)) is not None:
        return [parse_numbers(column, is_required=True).astype(float)]
    cells = column if column.dtype.kind == "M" else column.astype(str).str.strip()
    candidates: list[np.ndarray] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas warns about each format that it infers
        for style in ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}):
            if pd.isna(pd.to_datetime(cells.iloc[:1], errors="coerce", utc=True, **style).iloc[0]):
                continue
            dates = pd.to_datetime(cells, errors="coerce", utc=True, **style).dt.tz_localize(None).to_numpy()
            if not np.isnat(dates).any() and not any(np.array_equal(dates, other) for other in candidates):
                candidates.append(dates)
                if "format" in style:
                    break
    return candidates
