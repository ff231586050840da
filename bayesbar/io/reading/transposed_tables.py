"""Tables with a row for each node or unit. They may have millions of columns."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.io.reading.cells import (
    get_decimal_mark,
    has_only_states,
    parse_cell,
    parse_names,
    sample_numbers,
)
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.raster_tables import parse_values
from bayesbar.io.reading.roles import infer_role
from bayesbar.io.reading.steps import build_labelled_raster
from bayesbar.support.errors import InputError, format_names

_MAX_EDGE_COLUMNS = 20  # examined at either edge for attributes of the nodes
_MIN_SORTED_NAMES = 6  # fewer counts could increase by chance


def read_transposed_raster(table: pd.DataFrame, options: ReadOptions, has_header: bool) -> xr.Dataset:
    """Each column is a step, apart from a first column of node names."""
    nodes = parse_names(table.iloc[:, 0]) if _has_name_column(table) else None
    if (
        nodes is not None
        and nodes.dtype.kind == "i"
        and table.columns[0]
        and not infer_role(table.columns[0])
    ):
        options.add_note("The first column of numbers was read as the node names.")
    table = drop_attribute_columns(table, nodes, options)
    values = parse_values(table)
    step_labels = {}
    if has_header and values.size:
        _reject_attribute_columns(values, table.columns)
        decimal = get_decimal_mark(table)
        if parse_cell(table.columns[0], decimal) is not None:
            time = pd.to_numeric(table.columns.str.replace(decimal, "."), errors="coerce").to_numpy()
            step_labels = {"time": time} if (np.diff(time) > 0).all() else {}
    return build_labelled_raster(values.T, nodes, step_labels, options)


def drop_attribute_columns(table: pd.DataFrame, nodes: pd.Index | None, options: ReadOptions) -> pd.DataFrame:
    """Remove the column that gave `nodes`, and the columns in `drop`. A node's name takes precedence."""
    table = table if nodes is None else table.iloc[:, 1:]
    node_names = set(map(str, range(len(table)) if nodes is None else nodes))
    if names := [name for name in options.drop if name not in node_names and name in table.columns]:
        options.state.dropped.update(names)
        return table.drop(columns=names)
    return table


def _has_name_column(table: pd.DataFrame) -> bool:
    """Whether the first column is unnamed, named for units, text, or distinct numbers unlike the rest."""
    first = sample_numbers(table.iloc[:, 0])
    if table.columns[0] == "" or infer_role(table.columns[0]) == "unit" or first is None:
        return True
    if has_only_states(first) or len(set(first)) < len(first) or (first % 1).any():
        return False
    if len(first) >= _MIN_SORTED_NAMES and (np.diff(first) > 0).all():
        return True
    samples = [sample_numbers(column) for _, column in table.iloc[:, 1:].iloc[:, -_MAX_EDGE_COLUMNS:].items()]
    rest = np.concatenate([np.empty(0), *(sample for sample in samples if sample is not None)])
    is_numbering = len(first) > 1 and (np.diff(first) == 1).all()
    return bool(
        first.min() > rest.max(initial=1) or ((first.min() > 0 or is_numbering) and has_only_states(rest))
    )


def _reject_attribute_columns(values: np.ndarray, names: pd.Index) -> None:
    """Refuse columns at either edge, such as `party`, that are positive throughout and unlike the steps."""
    is_suspect = (values > 0).all(axis=0) & (values != 1).any(axis=0)
    is_edge = np.minimum.accumulate(is_suspect) | np.minimum.accumulate(is_suspect[::-1])[::-1]
    if not 0 < is_edge.sum() <= min(_MAX_EDGE_COLUMNS, len(is_edge) - 1):
        return
    steps = values[:, ~is_edge]
    highest = np.nanmax(steps, initial=1)
    is_edge &= (highest <= 1) | (values.min(axis=0) > highest)
    if (steps <= 0).any() and (columns := list(names[is_edge])):
        raise InputError(
            f"The values of {format_names(columns)} look like attributes of the nodes, not like a time "
            f"step. Give {format_option('drop', columns)}. To keep such a column as a step, convert it "
            "to 0 and 1."
        )
