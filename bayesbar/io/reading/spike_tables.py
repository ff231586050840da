"""Long tables: a row for each spike, or for each unit at each time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import combine_labels, has_only_states, parse_numbers, sample_numbers
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.roles import find_label_columns, find_role_columns, is_grouping_name
from bayesbar.io.reading.steps import create_grouping_error, find_subdividing_columns, parse_times
from bayesbar.io.reading.time_units import convert_spike_times, has_time_unit
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.resources import require_memory


def find_spike_columns(table: pd.DataFrame, options: ReadOptions) -> tuple[list[str], str] | None:
    """The unit columns and the time column, or None if each column or row is one unit's spike train."""
    if options.layout == "spike-columns":
        return None
    if options.time_axis == "columns" and not (options.layout or options.unit_column):
        return None
    unit_columns = find_label_columns("unit", list(table.columns), options)
    time_columns = find_role_columns("time", list(table.columns), options)
    if len(time_columns) > 1:
        raise InputError(
            f"Several columns could hold the time: {format_names(time_columns)}. "
            f"Choose one with {format_option('time_column')}."
        )
    if unit_columns and time_columns:
        return unit_columns, time_columns[0]
    names = [name for name in table.columns if name not in ("", options.value_column)]
    if len(names) == 2:
        kinds = {name: classify_column(table[name]) for name in names}
        for unit, time in (names, names[::-1]):
            if (
                unit_columns == [unit]
                or time_columns == [time]
                or (kinds[unit], kinds[time]) == ("labels", "fractions")
            ):
                options.add_note(f"Column {unit} was read as the units, and column {time} as the times.")
                return [unit], time
    if unit_columns or time_columns or options.layout or options.value_column:
        raise InputError(
            f"Cannot tell which columns hold the units and the times, among {format_names(list(table), 12)}. "
            f"Give {format_option('unit_column')} and {format_option('time_column')}."
        )
    return None


def classify_column(column: pd.Series) -> str:
    """Returns "labels" for text or repeated integers, "integers" for distinct ones, or "fractions"."""
    if (values := sample_numbers(column, spread=True)) is None:
        return "labels"
    if (values % 1).any():
        return "fractions"
    return "integers" if column.dropna().is_unique else "labels"


def parse_spike_times(column: pd.Series, options: ReadOptions, *, is_required: bool = False) -> np.ndarray:
    """A column of spike times, in seconds if they have a unit."""
    if has_time_unit(column) or (len(column) and has_time_unit(column.iloc[0])):
        options.reject(["sample_rate"], "These times have their own unit")
    return convert_spike_times(parse_numbers(column, is_required=is_required), options)


def read_spike_rows(
    table: pd.DataFrame, unit_columns: list[str], time_column: str, options: ReadOptions, has_header: bool
) -> Spikes:
    """Every row is a spike, unless `value_column` says which rows are."""
    trial_columns = find_label_columns("trial", list(table.columns), options)
    value_columns = find_role_columns("value", list(table.columns), options)
    codes, names = combine_labels(table, unit_columns)
    unused = _find_unused_columns(table, [*unit_columns, time_column, *value_columns], trial_columns, options)
    if unused and not value_columns:
        _reject_value_columns(
            table, unused, codes, (unit_columns, time_column, trial_columns), options, has_header
        )
    spikes = Spikes(parse_spike_times(table[time_column], options, is_required=True), codes, names)
    if trial_columns:
        trial_codes, trial_names = combine_labels(table, trial_columns)
        spikes = replace(spikes, trial=trial_codes, trial_names=trial_names)
    if not value_columns:
        return spikes
    values = _parse_value_column(table[value_columns[0]], options)
    options.add_note(f"Rows in which {value_columns[0]} is not above 0, and absent rows, count as 0.")
    return replace(spikes, is_event=values > 0)


def pivot_long_table(
    table: pd.DataFrame, unit_columns: list[str], time_column: str, options: ReadOptions
) -> tuple[pd.DataFrame, ReadOptions]:
    """A table with a row for each step and a column for each unit, and the options that read it."""
    trial_columns = find_label_columns("trial", list(table.columns), options)
    value_column = find_role_columns("value", list(table.columns), options)[0]
    _find_unused_columns(table, [*unit_columns, time_column, value_column], trial_columns, options)
    units, names = combine_labels(table, unit_columns)
    times = parse_times(table[time_column])
    # Text that is no unambiguous date keeps the order in which it first appears.
    keys = [pd.factorize(times[0], sort=True)[0] if len(times) == 1 else pd.factorize(table[time_column])[0]]
    if trial_columns:
        keys.insert(0, combine_labels(table, trial_columns)[0])
    _, first_rows, steps = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
    require_memory(24 * len(first_rows) * len(names), "This table as a raster", "Read fewer units or times.")
    row_counts = np.bincount(steps * len(names) + units, minlength=len(first_rows) * len(names))
    is_kept = options.select_kept(names)
    if (is_irregular := (row_counts.reshape(-1, len(names)) != 1) & is_kept).any():
        step, unit = np.unravel_index(is_irregular.argmax(), is_irregular.shape)
        raise InputError(
            f"Unit {names[unit]} has {row_counts[step * len(names) + unit]} rows at {time_column} "
            f"{table[time_column].iloc[first_rows[step]]}. Give every unit one row at every time."
        )
    values = np.zeros((len(first_rows), len(names)))
    values[steps, units] = _parse_value_column(table[value_column], options)
    step_labels = table[[*trial_columns, time_column]].iloc[first_rows].reset_index(drop=True)
    nodes = pd.DataFrame(values[:, is_kept], columns=pd.Index(list(map(str, names[is_kept])), dtype=object))
    wide = pd.concat([step_labels, nodes], axis=1)
    wide.attrs = table.attrs
    return wide, replace(options, time_column=time_column, unit_column=None, value_column=None)


def _find_unused_columns(
    table: pd.DataFrame, assigned: list[str], trial_columns: list[str], options: ReadOptions
) -> list[str]:
    """The columns without a role. One such as `session` is refused: its clock may restart."""
    unused = [name for name in table.columns if name not in (*assigned, *trial_columns, "", "index")]
    if groupings := find_subdividing_columns(table, list(filter(is_grouping_name, unused)), trial_columns):
        raise create_grouping_error(groupings, trial_columns)
    if unused:
        options.add_note(f"Columns not used: {format_names(unused)}.")
    return unused


def _parse_value_column(column: pd.Series, options: ReadOptions) -> np.ndarray:
    options.state.applied.add("value_column")
    values = parse_numbers(column, is_required=True)
    if (is_missing := np.isnan(values)).any():
        raise InputError(
            f"Data row {column.index[is_missing.argmax()] + 1} of column {column.name} is missing. "
            "Fill it in, or delete the rows of that unit."
        )
    if values.min() > 0 and values.max() > 1:  # `binarize` would make every row an event
        raise InputError(
            f"Column {column.name} has no 0, and values up to {values.max():g}. Recode it to 0 and 1."
        )
    if not options.binarize and not np.isin(values, (0, 1)).all():
        raise InputError(
            f"Column {column.name} has values other than 0 and 1. Recode it, or give "
            f"{format_option('binarize', True)} to take every value above 0 as 1."
        )
    return values


def _reject_value_columns(
    table: pd.DataFrame,
    unused: list[str],
    units: np.ndarray,
    roles: tuple[list[str], str, list[str]],
    options: ReadOptions,
    has_header: bool,
) -> None:
    """Ask if a column may say whether a row is an event: it holds 0 and 1, or most units share each time."""
    unit_columns, time_column, trial_columns = roles
    steps, max_rows = table[[*trial_columns, time_column]], int(np.bincount(units).max())
    # With twice as many steps as any unit has rows, the table is sparse, which its first rows usually show.
    if (step_count := len(steps.iloc[: 4 * max_rows].drop_duplicates())) < 2 * max_rows:
        step_count = len(steps.drop_duplicates())
    cell_count = step_count * (int(units.max()) + 1)
    is_dense = len(table) > max(1.5 * step_count, cell_count / 2)
    samples = {name: sample_numbers(table[name], spread=True) for name in unused}

    def is_suspect(name: str) -> bool:
        is_binary = has_only_states(samples[name])
        if is_binary and is_dense:
            return True
        # A column that is constant for each unit is an attribute of the units.
        return (is_binary or is_dense) and table[name].groupby(units).nunique().max() > 1

    suspects = list(filter(is_suspect, unused))
    if not suspects:
        return
    first = samples[suspects[0]]
    remedy = format_option("value_column", suspects[0])
    if first is None or (len(first) and first.min() > 0 and first.max() > 1):
        remedy = f"{remedy} after recoding it to 0 and 1"
    elif not np.isin(first, (0, 1)).all() and not options.binarize:
        remedy += f" and {format_option('binarize', True)}"
    is_complete = len(table) == cell_count
    if options.bin_width is None and not is_complete:
        remedy += f" and {format_option('bin_width')}"
    removal = (
        f"give {format_option('drop', suspects)}" if has_header else f"delete column {format_names(suspects)}"
    )
    wide = ""
    if len(suspects) > 1 and options.bin_width is None:
        trial = format_option("trial_column", ",".join([*unit_columns, *trial_columns]))
        wide = f" If {format_names(suspects)} are the nodes, give {trial}."
    raise InputError(
        f"Column {suspects[0]} may say whether the unit is active. If so, give {remedy}. "
        f"If every row is a spike, {removal}.{wide}"
    )
