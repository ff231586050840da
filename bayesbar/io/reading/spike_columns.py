"""Tables with a column, or a row, of spike times for each unit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import parse_names, parse_numbers
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.raster_tables import parse_values
from bayesbar.io.reading.roles import infer_role, normalize_name
from bayesbar.io.reading.spike_tables import classify_column, parse_spike_times
from bayesbar.io.reading.time_units import convert_exact_values, convert_spike_times
from bayesbar.io.reading.transposed_tables import drop_attribute_columns
from bayesbar.support.errors import InputError

_SWEEP_NAMES = ("sweepstart", "sweepstop")  # NeuroExplorer's columns for when the recording ran


def read_spike_columns(table: pd.DataFrame, options: ReadOptions) -> Spikes:
    """Trains of unequal length are padded with empty cells or NaN."""
    sweep_columns: list[str] = []
    if options.time_axis == "columns":
        first = table.columns[0]
        has_names = (
            first == "" or infer_role(first) == "unit" or classify_column(table.iloc[:, 0]) == "labels"
        )
        names = parse_names(table.iloc[:, 0] if has_names else range(len(table)))
        table = drop_attribute_columns(table, names if has_names else None, options)
        grid = convert_spike_times(parse_values(table), options)
    else:
        sweep_columns = [name for edge in _SWEEP_NAMES for name in table if normalize_name(name) == edge]
        columns = [name for name in table if name not in ("", *sweep_columns)]
        grid = np.array([parse_spike_times(table[name], options) for name in columns], ndmin=2)
        names = parse_names(columns)
    if not grid.size:
        raise InputError("There are no spikes to bin.")
    trains = [train[~np.isnan(train)] for train in grid]
    for name, train in zip(names, trains, strict=True):
        if len(train) > 2 and train[-2] == train[-1] <= 0 < train[0]:
            raise InputError(
                f"Unit {name} seems to be padded with {train[-1]:g}. Pad with empty cells or NaN."
            )
    if options.layout is None:
        _validate_train_layout(grid, str(names[0]), options)
    if count := sum(np.isnan(row[: len(train)]).any() for row, train in zip(grid, trains, strict=True)):
        options.add_note(f"Units with empty cells between their spikes, which were skipped: {count:,}.")
    spikes = Spikes.from_trains(trains, names)
    if not sweep_columns:
        return spikes
    if len(sweep_columns) != 2:
        raise InputError(
            f"Sweep_Start and Sweep_Stop must come together. Give {format_option('drop', sweep_columns)}."
        )
    options.add_note("Sweep_Start and Sweep_Stop were read as the limits of the recording.")
    limits = np.column_stack([convert_exact_values(parse_numbers(table[name])) for name in sweep_columns])
    limits = limits / (options.sample_rate or 1)
    return replace(spikes, observed=limits[~np.isnan(limits).all(axis=1)])


def _validate_train_layout(grid: np.ndarray, first_name: str, options: ReadOptions) -> None:
    """Without `layout`, the rows of `grid` are spike trains only if they increase or differ in length."""
    is_missing = np.isnan(grid)
    is_padded = is_missing.any() and not (is_missing[:, :-1] & ~is_missing[:, 1:]).any()
    is_increasing = not (grid[:, 1:] <= grid[:, :-1]).any()
    layout = format_option("layout", "spike-columns")
    if grid.shape[1] > 2 and np.allclose(np.diff(grid[0]), 1, rtol=0, atol=1e-6):
        raise InputError(
            f"Column {first_name} counts the rows. Leave it out with {format_option('drop', first_name)}, or "
            f"give {layout} if it holds spike times."
        )
    if options.time_axis is None and len(grid) > max(grid.shape[1], 2) and not (grid[1:] < grid[:-1]).any():
        raise InputError(
            f"Each row could be one unit's spike times. Give {format_option('time_axis', 'columns')} if so, "
            f"or {layout} if each column is."
        )
    if not (is_increasing or is_padded):
        raise InputError(
            f"Cannot tell how these spike times are laid out. Give {layout} for a column per unit, or "
            f"{format_option('unit_column')} and {format_option('time_column')} for a row per spike. "
            "For counts in bins, leave out the bin width."
        )
