"""Named arrays: which of them is the recording, and which label it."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import parse_names
from bayesbar.io.reading.numpy_files import UnreadableArray
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.pynapple_objects import read_pynapple_arrays
from bayesbar.io.reading.roles import find_role_columns, is_grouping_name, list_given_columns, normalize_name
from bayesbar.io.reading.steps import build_labelled_raster
from bayesbar.io.reading.tables import read_table
from bayesbar.io.reading.trains import concatenate_trials, read_trains
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.resources import require_memory

_NODE_NAME_ARRAYS = ("names", "labels", "columns")


def read_named_arrays(arrays: Mapping[str, object], options: ReadOptions) -> xr.Dataset | Spikes:
    """A `times` and `ids` pair, or the one table or cell array of spike trains.

    A cell array with one row or column is a list, and any other is a 2-D object array.
    """
    if (result := read_pynapple_arrays(arrays, options)) is not None:
        return result
    vectors = {
        name: _to_native_order(np.ravel(array))
        for name, array in arrays.items()
        if isinstance(array, np.ndarray)
        and array.ndim
        and array.size == max(array.shape)
        and not array.dtype.names
    }
    tables = {name: array for name, array in arrays.items() if name not in vectors and _is_table(array)}
    fields = _shorten_names(vectors, options)
    time_names, unit_names = (find_role_columns(role, list(fields), options) for role in ("time", "unit"))
    lengths = {len(fields[name]) for name in time_names} & {len(fields[name]) for name in unit_names}
    labels_square_raster = options.bin_width is None and any(
        getattr(table, "shape", None) == (length, length) for length in lengths for table in tables.values()
    )
    if lengths and options.variable is None and not labels_square_raster:
        _reject_repeated_fields(vectors, [*time_names, *unit_names])
        columns = {name: vector for name, vector in fields.items() if len(vector) == max(lengths)}
        return read_table(pd.DataFrame(columns, copy=False), options)
    if not tables and options.variable is None:
        raise InputError(
            "There is no raster here, and no `times` and `ids` of equal length, only: "
            f"{_describe_arrays(arrays) or 'nothing readable'}. Name such a pair with "
            f"{format_option('time_column')} and {format_option('unit_column')}."
        )
    # Without a bin width, only a raster can be meant, and cell arrays and pickles hold spike trains.
    unreadable = [
        name for name, table in tables.items() if _is_cell_matrix(table) or isinstance(table, UnreadableArray)
    ]
    if options.bin_width is None and options.variable is None and 0 < len(unreadable) < len(tables):
        options.add_note(f"Not read: {_describe_arrays({name: tables.pop(name) for name in unreadable})}.")
    name = select_array(tables, options)
    node_labels = [
        vector
        for key, vector in fields.items()
        if key in unit_names or normalize_name(key) in _NODE_NAME_ARRAYS
    ]
    match table := tables[name]:
        case UnreadableArray():
            raise InputError(f"{name} holds {table.description}. {table.remedy}")
        case list():
            return read_trains(table, options, _match_node_names(node_labels, len(table)))
        case np.ndarray() if _is_cell_matrix(table):
            return _read_cell_matrix(name, table, node_labels, options)
        case np.ndarray() if table.dtype.names:
            return read_array(table, options)
    given = list_given_columns(list(fields), options)
    step_labels = {
        key: vector for key, vector in fields.items() if key in (*time_names, *given) or is_grouping_name(key)
    }
    return _read_labelled_matrix(_to_dense(table), node_labels, step_labels, options)


def _shorten_names(vectors: Mapping[str, np.ndarray], options: ReadOptions) -> dict[str, np.ndarray]:
    """Fields of a struct go by their last name, unless an option gives the full one."""
    given = list_given_columns(list(vectors), options)
    return {name if name in given else name.rpartition(".")[2]: vector for name, vector in vectors.items()}


def _reject_repeated_fields(vectors: Mapping[str, np.ndarray], fields: list[str]) -> None:
    for field in fields:
        if len(names := [name for name in vectors if name.rpartition(".")[2] == field]) > 1:
            raise InputError(
                f"Several structs hold spike times: {format_names(names)}. Choose one, as with "
                f"{format_option('variable', max(names, key=len).rpartition('.')[0])}."
            )


def _match_node_names(node_labels: list[np.ndarray], node_count: int) -> pd.Index | None:
    """The last vector that has a distinct name for each node."""
    candidates = [parse_names(vector) for vector in node_labels if len(vector) == node_count]
    return next((names for names in reversed(candidates) if names.is_unique), None)


def _read_labelled_matrix(
    matrix: np.ndarray,
    node_labels: list[np.ndarray],
    step_labels: Mapping[str, np.ndarray],
    options: ReadOptions,
) -> xr.Dataset | Spikes:
    """Label the matrix before anything is dropped from it."""
    if matrix.ndim != 2:
        raise create_shape_error(matrix.shape)

    time_axis = options.time_axis or _infer_time_axis(matrix.shape, node_labels, step_labels)
    oriented = matrix.T if time_axis == "columns" else matrix
    nodes = _match_node_names(node_labels, oriented.shape[1])
    step_labels = {name: vector for name, vector in step_labels.items() if len(vector) == len(oriented)}
    if step_labels and options.bin_width is None:
        return build_labelled_raster(oriented.copy(), nodes, step_labels, options)
    if nodes is None:
        return read_array(matrix, options)
    table = pd.DataFrame(oriented, columns=nodes.astype(str), copy=False)
    return read_table(table, replace(options, time_axis=time_axis and "rows", unit_column=None))


def _infer_time_axis(
    shape: tuple[int, ...], node_labels: list[np.ndarray], step_labels: Mapping[str, np.ndarray]
) -> str | None:
    """Labels whose lengths suit only the transposed matrix are not ignored."""
    step_counts = {len(vector) for vector in step_labels.values()}
    if shape[0] in step_counts or _match_node_names(node_labels, shape[1]) is not None:
        return None
    if shape[1] in step_counts and shape[0] < shape[1]:
        return "columns"
    if shape[1] in step_counts or _match_node_names(node_labels, shape[0]) is not None:
        raise InputError(
            f"The lengths of its labels suggest that the array of shape {shape} is transposed. Give "
            f"{format_option('time_axis', 'columns')} if each column is a time step, or "
            f"{format_option('time_axis', 'rows')} if each row is."
        )
    return None


def _read_cell_matrix(
    name: str, cells: np.ndarray, node_labels: list[np.ndarray], options: ReadOptions
) -> Spikes:
    """A spike train for each unit and trial. Trials follow one another along `time_axis`."""
    if options.time_axis is None:
        raise InputError(
            f"{name} is a cell array of {cells.shape[0]} × {cells.shape[1]} spike trains. Give "
            f"{format_option('time_axis', 'columns')} if each column is a trial, or "
            f"{format_option('time_axis', 'rows')} if each row is."
        )
    trials = cells.T if options.time_axis == "columns" else cells
    names = _match_node_names(node_labels, trials.shape[1])
    options = replace(options, layout="spike-columns")
    return concatenate_trials([read_trains(trains, options, names) for trains in trials])


def read_array(array: object, options: ReadOptions) -> xr.Dataset | Spikes:
    """One dense or sparse table, or a structured array."""
    dense = _to_dense(array)
    if not dense.dtype.names and dense.ndim != 2:
        raise create_shape_error(dense.shape)
    return read_table(pd.DataFrame(dense.ravel() if dense.dtype.names else dense, copy=False), options)


def _to_dense(array: object) -> np.ndarray:
    if hasattr(array, "toarray") and hasattr(array, "shape") and hasattr(array, "dtype"):
        size = math.prod(array.shape) * array.dtype.itemsize
        require_memory(size, "This sparse matrix, made dense,", "Save a part of it.")
        array = array.toarray()
    return _to_native_order(np.asanyarray(array))


def _to_native_order(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _is_cell_matrix(array: object) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == object and array.ndim == 2


def _is_table(array: object) -> bool:
    if isinstance(array, list | UnreadableArray):
        return True
    dtype = getattr(array, "dtype", np.dtype(str))
    return bool(dtype.names) or (getattr(array, "ndim", 0) > 1 and dtype.kind in "biufmO")


def select_array(tables: Mapping[str, object], options: ReadOptions) -> str:
    """The name that `variable` gives, or the only one."""
    if options.variable in tables:
        return str(options.variable)
    choices = _describe_arrays(tables)
    if options.variable is not None:
        raise InputError(
            f"There is no table named {options.variable!r}. The choices are: {choices or 'none'}."
        )
    if len(tables) > 1:
        raise InputError(
            f"Several arrays could be the recording: {choices}. Choose with {format_option('variable')}."
        )
    return next(iter(tables))


def _describe_arrays(arrays: Mapping[str, object]) -> str:
    def describe_array(array: object) -> str:
        if isinstance(array, UnreadableArray):
            return array.description
        if isinstance(array, list):
            return f"{len(array)} cells"
        shape = " × ".join(map(str, getattr(array, "shape", ()))) or "1"
        return f"a cell array of {shape}" if _is_cell_matrix(array) else shape

    return format_names([f"{name} ({describe_array(array)})" for name, array in arrays.items()], 20)


def create_shape_error(shape: tuple[int, ...]) -> InputError:
    remedy = (
        "Stack trials along time, with a `trial` label for each row."
        if len(shape) > 2
        else "Spike times need their units: give `times` and `ids` together, or a whole Phy directory."
    )
    return InputError(f"Expected a table of time × node, but the array has shape {shape}. {remedy}")
