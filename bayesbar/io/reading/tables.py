"""Whether a table is a raster, spike times or a table of units."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import get_decimal_mark, has_only_states, parse_cell, sample_numbers
from bayesbar.io.reading.headers import HEAD_CELLS, merge_header_rows
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.raster_tables import read_raster_table
from bayesbar.io.reading.roles import find_role_columns, is_aggregate_name, normalize_text
from bayesbar.io.reading.spike_columns import read_spike_columns
from bayesbar.io.reading.spike_tables import find_spike_columns, pivot_long_table, read_spike_rows
from bayesbar.io.reading.transposed_tables import read_transposed_raster
from bayesbar.io.reading.unit_tables import find_train_column, read_unit_frame
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.limits import MAX_NODES

MAX_COLUMNS = MAX_NODES + 100  # leaves space for time, trial and dropped columns
_INDEX_NAMES = ("unnamed: 0", "index")


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> xr.Dataset | Spikes:
    """A user's DataFrame, whose index may hold times, units or trials."""
    validate_width(frame.shape[1], options)
    if isinstance(frame.columns, pd.MultiIndex):
        levels = [list(map(normalize_text, level)) for level in zip(*frame.columns, strict=True)]
        frame = frame.set_axis(merge_header_rows(levels, options), axis=1)
    if (train_column := find_train_column(frame, options)) is not None:
        return read_unit_frame(frame, train_column, options)
    index = frame.index
    if any(index.names) or not index.equals(pd.RangeIndex(len(index))):
        if index.nlevels > 1:  # an unnamed level, as `pd.concat(keys=...)` leaves, is the index column
            frame = frame.reorder_levels(
                np.argsort([bool(name) for name in index.names], stable=True).tolist()
            )
        names = [name or "" for name in frame.index.names]
        return read_table(frame.reset_index(names=names, allow_duplicates=True), options)
    return read_table(frame.reset_index(drop=True), options)


def validate_width(column_count: int, options: ReadOptions) -> None:
    """Refuse too many nodes before any work is done for each column."""
    if column_count > MAX_COLUMNS and options.time_axis != "columns":
        raise InputError(
            f"The table has {column_count:,} columns, and the limit is {MAX_NODES:,} nodes, so it looks "
            f"transposed. Give {format_option('time_axis', 'columns')} if each row is a node."
        )


def read_table(table: pd.DataFrame, options: ReadOptions) -> xr.Dataset | Spikes:
    """A table whose index counts its rows."""
    validate_width(table.shape[1], options)
    has_header = not (
        isinstance(table.columns, pd.RangeIndex) and table.columns.equals(pd.RangeIndex(table.shape[1]))
    )
    names = list(map(normalize_text if has_header else str, table.columns))
    if names and names[0].lower() in _INDEX_NAMES:
        names[0] = ""
    table = table.set_axis(pd.Index(names, dtype=object), axis=1)
    if (
        options.drop
        and options.time_axis != "columns"
        and (has_header or not _has_spike_rows(table, options))
    ):
        is_kept = options.select_kept(names)
        if not is_kept.all():
            if not has_header:
                _reject_ambiguous_drop(table, is_kept, options)
            table, has_header = table.loc[:, is_kept], True
    if not table.size:
        raise InputError(f"The table is empty: {len(table)} rows and {table.shape[1]} columns.")
    if has_header:
        _validate_names(table.columns, names)
    for cell in table.iloc[-1, :HEAD_CELLS]:
        if isinstance(cell, str) and is_aggregate_name(cell):
            raise InputError(f"The last row, {cell!r}, seems to sum up the others. Delete it.")
    if not _is_spike_table(table, options):
        read_raster = read_transposed_raster if options.time_axis == "columns" else read_raster_table
        return read_raster(table, options, has_header)
    if (columns := find_spike_columns(table, options)) is None:
        return read_spike_columns(table, options)
    if options.value_column is not None and options.bin_width is None:
        return read_raster_table(*pivot_long_table(table, *columns, options), has_header=True)
    return read_spike_rows(table, *columns, options, has_header)


def _validate_names(columns: pd.Index, original_names: list[str]) -> None:
    if "" in columns[1:]:
        raise InputError(
            f"Column {original_names.index('', 1) + 1} has values but no name. Name it or delete it."
        )
    if not columns.is_unique:
        repeated = list(columns[columns.duplicated()].unique())
        raise InputError(f"Column names repeat in the header: {format_names(repeated)}. Rename them.")


def _has_spike_rows(table: pd.DataFrame, options: ReadOptions) -> bool:
    """Whether a table without a header has a row for each spike, so that `drop` names units."""
    if options.unit_column is not None:
        return True
    is_pair = table.shape[1] == 2 and table.size > 0 and _is_spike_table(table, options)
    return is_pair and find_spike_columns(table, options) is not None


def _reject_ambiguous_drop(table: pd.DataFrame, is_kept: np.ndarray, options: ReadOptions) -> None:
    """Without a header, a time column shifts the nodes' numbers against the columns' numbers."""
    if (
        options.bin_width is None
        and is_kept[0]
        and not has_only_states(first := sample_numbers(table.iloc[:, 0]))
    ):
        is_index = first is None or (np.diff(first) > 0).all()
        dropped = table.loc[:, ~is_kept]
        if is_index and any(sample_numbers(column) is not None for _, column in dropped.items()):
            raise InputError(
                f"Column 0 is not a node, so {format_option('drop')} could mean the number of a column or "
                "that of a node. Add a header row, and drop by name."
            )


def _is_spike_table(table: pd.DataFrame, options: ReadOptions) -> bool:
    if options.layout or options.value_column:
        return True
    names = list(table.columns[:MAX_COLUMNS] if options.time_axis != "columns" else table.columns[:50])
    time_columns, unit_columns = (find_role_columns(role, names, options) for role in ("time", "unit"))
    has_roles = bool(time_columns and unit_columns)
    if options.bin_width is None and not has_roles:
        return False
    if options.bin_width is None and table.shape[1] > 2 and options.unit_column is None:
        values = sample_numbers(table[unit_columns[0]])
        if values is not None and (values % 1).any() and len(set(values)) > len(values) / 2:
            return False  # a measurement that has the name of a unit
    if has_roles and (table.shape[1] <= 3 or options.bin_width):
        return True
    # Apart from up to three label columns, a raster has nothing but zeros and ones.
    decimal = get_decimal_mark(table)
    sample = table.iloc[:: max(1, len(table) // 100), :50]
    is_binary = [all(parse_cell(cell, decimal) in (0, 1) for cell in column) for _, column in sample.items()]
    count = len(is_binary)
    return sum(is_binary) < (count - 1 if has_roles else max(count - 3, count // 2 + 1))
