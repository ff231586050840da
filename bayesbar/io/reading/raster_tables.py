"""Tables with a column for each node, beside their time, index and trial columns."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.data.raster import build_raster_dataset
from bayesbar.io.reading.cells import has_only_states, is_numeric, parse_names, parse_numbers, sample_numbers
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.roles import (
    find_label_columns,
    find_role_columns,
    infer_role,
    is_aggregate_name,
    is_grouping_name,
)
from bayesbar.io.reading.steps import encode_trials, mask_transitions, parse_times, resolve_time
from bayesbar.support.errors import InputError, format_names

_AMBIGUOUS_TIME_NAMES = ("T", "TS")  # in capitals, these are also ticker symbols
_MIN_COUNTER_ROWS = 12  # fewer counts could be sorted by chance


def read_raster_table(table: pd.DataFrame, options: ReadOptions, has_header: bool) -> xr.Dataset:
    """Label a table's values, which are validated later."""
    names = list(table.columns)
    trial_columns = find_label_columns("trial", names, options)
    trial = encode_trials(table, trial_columns)
    time_columns, redundant = _find_time_columns(table, trial_columns, trial, options)
    assigned = [*trial_columns, *time_columns, *redundant]
    index_columns = [names[0]] if names[0] not in assigned and _has_index_column(table, assigned) else []
    nodes = table.drop(columns=[*assigned, *index_columns]) if assigned or index_columns else table
    if options.time_axis is None and not assigned:
        validate_time_axis(nodes.shape)
    is_indexed_by_text = bool(index_columns) and not assigned and not parse_times(table[names[0]])
    if is_indexed_by_text and options.time_axis is None and table[names[0]].is_unique:
        raise InputError(
            f"The first column holds names, such as {str(table.iloc[0, 0])[:40]!r}. Give "
            f"{format_option('time_axis', 'columns')} if they are nodes, or "
            f"{format_option('time_axis', 'rows')} if they are time steps."
        )
    repeating = [name for name in index_columns if name and 1 < table[name].nunique() < len(table)]
    if label_columns := [*repeating, *_detect_label_columns(nodes)]:
        raise _create_label_error(table, label_columns, trial_columns, bool(time_columns))
    values = parse_values(nodes)
    time_columns = time_columns or index_columns
    if not time_columns and len(skipped := np.flatnonzero(np.diff(table.index) > 1)):
        raise InputError(
            f"Data row {table.index[skipped[0]] + 2} has only empty cells. Delete it if it is a spacer; if "
            "it is a missing step, delete it and start a new trial after it, in a column named trial."
        )
    time, trial = resolve_time(table, time_columns, trial, options)
    return build_raster_dataset(values, parse_names(nodes.columns) if has_header else None, trial, time)


def validate_time_axis(shape: tuple[int, ...]) -> None:
    """More nodes than steps is possible, but a transposed table is likelier."""
    if 0 < shape[0] < shape[1]:
        raise InputError(
            f"The table has {shape[0]:,} rows and {shape[1]:,} columns, so it looks transposed. Give "
            f"{format_option('time_axis', 'columns')} if each column is a time step, or "
            f"{format_option('time_axis', 'rows')} if each row is."
        )


def parse_values(table: pd.DataFrame) -> np.ndarray:
    """A writable copy of the cells as numbers. Only columns of other types are parsed one by one."""
    dtypes = table.dtypes.to_numpy()
    is_number = np.isin(dtypes, np.array([dtype for dtype in set(dtypes) if is_numeric(dtype)], object))
    parsed = {index: parse_numbers(table.iloc[:, index]) for index in np.flatnonzero(~is_number)}
    parsed = {
        index: array.astype(np.uint8) if np.isin(array, (0, 1)).all() else array
        for index, array in parsed.items()
    }
    value_type = np.result_type(
        np.uint8, *set(dtypes[is_number]), *{array.dtype for array in parsed.values()}
    )
    if not parsed:
        return table.to_numpy(dtypes[0] if len(set(dtypes)) == 1 else value_type, copy=True)
    values = np.empty(table.shape, value_type)
    values[:, is_number] = table.loc[:, is_number].to_numpy(value_type)
    for index, array in parsed.items():
        values[:, index] = array
    return values


def _find_time_columns(
    table: pd.DataFrame, trial_columns: list[str], trial: np.ndarray | None, options: ReadOptions
) -> tuple[list[str], list[str]]:
    """The columns that give the time, and those that repeat it when `time_column` names another."""
    names = [name for name in table.columns if name not in trial_columns]
    given = find_role_columns("time", list(table.columns), options) if options.time_column else []
    candidates = [
        name
        for name in names
        if infer_role(name) == "time"
        and name not in given
        and (len(table) < 3 or not has_only_states(sample_numbers(table[name])))
    ]
    is_transition = mask_transitions(trial, len(table))
    unsorted = [name for name in candidates if not _is_sorted(table[name], is_transition)]
    has_several = len(given) + len(candidates) > 1
    candidates = [
        name
        for name in candidates
        if name not in _AMBIGUOUS_TIME_NAMES or not (has_several or (name in unsorted and name != names[0]))
    ]
    ordered = [name for name in candidates if name not in unsorted]
    if given:
        return given, ordered
    if ordered and (others := [name for name in candidates if name in unsorted]):
        if _is_grouping(table, ordered):
            raise _create_label_error(table, ordered, trial_columns, True)
        raise InputError(
            f"Column {format_names(others)} has the name of a time, but it does not increase. Give "
            f"{format_option('time_column', ordered[0])} if it is a node, or {format_option('drop', others)} "
            "if it is not."
        )
    return candidates, []


def _is_sorted(column: pd.Series, is_transition: np.ndarray) -> bool:
    """Whether numbers never decrease within a trial. Text is checked later, as dates."""
    if sample_numbers(column) is None:
        return True
    return not (np.diff(parse_numbers(column).astype(float))[is_transition] < 0).any()


def _has_index_column(table: pd.DataFrame, assigned: list[str]) -> bool:
    """Whether the first column is unnamed, or holds text or strictly monotonic numbers, unlike the last."""
    first, last = (_is_index_like(table.iloc[:, index]) for index in (0, -1))
    return table.columns[0] == "" or (first and (not last or table.columns[-1] in assigned))


def _is_index_like(column: pd.Series) -> bool:
    if (values := sample_numbers(column)) is None:
        return True
    return not has_only_states(values) and bool((np.diff(values) > 0).all() or (np.diff(values) < 0).all())


def _detect_label_columns(nodes: pd.DataFrame) -> list[str]:
    """Columns that label the rows, such as `subject` and `day`, which `binarize` would turn into nodes."""
    found = {name for name in nodes if _has_label_name(name) and _has_label_values(nodes[name])}
    found.update(
        name for name in nodes if is_aggregate_name(name) and not has_only_states(sample_numbers(nodes[name]))
    )
    # Without such a name, only the columns at either edge are suspect, and only beside unsuspected ones.
    for columns in (list(nodes), list(nodes)[::-1]):
        edge: list[str] = []
        for name in columns:
            head, spread = (sample_numbers(nodes[name], spread=spread) for spread in (False, True))
            if name not in found and not (_is_counter(head) or _is_counter(spread)):
                if spread is None or (spread <= 0).any():
                    found.update(edge)
                break
            edge.append(name)
    return [name for name in nodes if name in found]


def _has_label_name(name: str) -> bool:
    return is_grouping_name(name) or infer_role(name) == "unit"


def _has_label_values(column: pd.Series) -> bool:
    """Text, or integers that a node would not have: sorted ones, or positive ones above 1."""
    if (values := sample_numbers(column, spread=True)) is None:
        return True
    if not values.any() or (values % 1).any():
        return False
    is_sorted = len(values) > 3 and (np.diff(values) >= 0).all()
    return bool(is_sorted or (values.max() > 1 and (values.min() > 0 or is_grouping_name(column.name))))


def _is_counter(values: np.ndarray | None) -> bool:
    """Whether values are unlike counts: never below 2, or sorted, or rising by 1 between restarts."""
    if values is None or has_only_states(values):
        return False
    steps = np.diff(values)
    is_ordered = (steps >= 0).all() or ((steps == 1) | ((steps < 0) & (values[1:] == values.min()))).all()
    return bool(values.min() >= 2 or (is_ordered and (values.min() > 0 or len(values) >= _MIN_COUNTER_ROWS)))


def _is_grouping(table: pd.DataFrame, columns: list[str]) -> bool:
    """Whether the columns split the rows into contiguous groups of two or more, on average."""
    codes = table.groupby(columns, sort=False, observed=True).ngroup().to_numpy()
    return bool((np.diff(codes) >= 0).all() and codes.min() >= 0 and 2 * (codes.max() + 1) <= len(codes))


def _create_label_error(
    table: pd.DataFrame, columns: list[str], trial_columns: list[str], has_time: bool
) -> InputError:
    """Advise the one assignment of roles that suits all these columns."""
    groups: list[str] = []
    for name in columns:
        if not is_aggregate_name(name) and _is_grouping(table, [*groups, name, *trial_columns]):
            groups.append(name)
    others = [name for name in columns if name not in groups]
    remedies = [format_option("trial_column", ",".join([*groups, *trial_columns]))] if groups else []
    if others and not has_time and sample_numbers(table[others[-1]]) is not None:
        is_transition = mask_transitions(encode_trials(table, [*groups, *trial_columns]), len(table))
        if (np.diff(parse_numbers(table[others[-1]]).astype(float))[is_transition] > 0).all():
            remedies.append(format_option("time_column", others.pop()))
    if others:
        remedies.append(format_option("drop", others))
    return InputError(
        f"The values of {format_names(columns)} look like labels of the rows, not like a node's. Give "
        f"{' and '.join(remedies)}. To keep such a column as a node, rename it and convert it to 0 and 1."
    )
