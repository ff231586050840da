"""MATLAB files, as named arrays in the orientation that MATLAB shows."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatlabOpaque, matfile_version
from scipy.sparse import csc_array

from bayesbar.io.reading.numpy_files import UnreadableArray
from bayesbar.io.reading.options import ReadOptions, format_option, translate_errors
from bayesbar.io.reading.roles import infer_role
from bayesbar.support.resources import require_memory

_OBJECT = UnreadableArray("a MATLAB object, such as a table", "Convert it with table2array or double.")
_NESTED = UnreadableArray(
    "nested cells", "Save a cell array with one vector of spike times for each unit, or `times` and `ids`."
)
# From "MAT-File Format" (MathWorks), level 5.
_FILE_HEADER_BYTES, _TAG_BYTES, _MI_COMPRESSED = 128, 8, 15
_PREFIX_BYTES = 1024  # holds a variable's flags, dimensions and name
_MAX_LABEL_BYTES = 2**26  # a time for each of 8 million steps
_COPY_COUNT = 3  # of an array, on its way to a validated raster


def load_matlab(path: Path, options: ReadOptions) -> dict[str, object]:
    """Arrays by name. A struct's fields are `struct.field`, and a cell vector of numbers is a list."""
    requested = (options.variable or "").partition(".")[0]
    with translate_errors("a MATLAB file"):
        if h5py.is_hdf5(path):  # version 7.3
            with h5py.File(path, "r") as file:
                names = _select_variables(
                    {name: _measure_hdf5_node(file[name]) for name in file if name[0] != "#"}, requested
                )
                variables = {name: _read_hdf5_node(file[name]) for name in names}
        else:
            variables = _load_version_5(path, requested)
        arrays = dict(pair for name, value in variables.items() for pair in _flatten_variable(name, value))
    fields = {name: array for name, array in arrays.items() if name.startswith(f"{options.variable}.")}
    if fields:  # `variable` names a struct, among whose fields the recording is found as usual
        options.variable = None
    return fields or arrays


def _select_variables(sizes: Mapping[str, int], requested: str) -> list[str]:
    """All variables, or the requested one and any small enough to label it. They must fit in memory."""
    names = list(sizes)
    if requested and requested in sizes:
        names = [name for name in names if name == requested or sizes[name] <= _MAX_LABEL_BYTES]
    remedy = f"Save a part of it, or choose a smaller array with {format_option('variable')}."
    require_memory(_COPY_COUNT * sum(sizes[name] for name in names), "This MATLAB file", remedy)
    return names


def _load_version_5(path: Path, requested: str) -> dict[str, object]:
    sizes = dict(_iterate_sizes(path)) if matfile_version(path)[0] == 1 else {"": path.stat().st_size}
    names = _select_variables(sizes, requested)
    variables = loadmat(path, spmatrix=False, variable_names=names if len(names) < len(sizes) else None)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _iterate_sizes(path: Path) -> Iterator[tuple[str, int]]:
    """Each variable's name and uncompressed bytes. SciPy's `whosmat` omits the contents of cells."""
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(_FILE_HEADER_BYTES).endswith(b"IM") else ">II")
        while len(prefix := file.read(_TAG_BYTES)) == _TAG_BYTES:
            element_type, size = tag.unpack(prefix)
            end = file.tell() + size
            prefix += file.read(min(size, _PREFIX_BYTES))
            if element_type == _MI_COMPRESSED:
                prefix = zlib.decompressobj().decompress(prefix[_TAG_BYTES:], _PREFIX_BYTES)
            offset, name = _TAG_BYTES, b""
            for _ in ("flags", "dimensions", "name"):
                word, length = tag.unpack_from(prefix, offset)
                if word >> 16:  # the small format holds up to 4 bytes within the tag
                    name, offset = prefix[offset + 4 : offset + 4 + (word >> 16)], offset + _TAG_BYTES
                else:
                    name = prefix[offset + _TAG_BYTES : offset + _TAG_BYTES + length]
                    offset += _TAG_BYTES + length + -length % _TAG_BYTES
            yield name.decode("latin-1"), tag.unpack_from(prefix)[1]
            file.seek(end)


def _flatten_variable(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, MatlabOpaque):
        value = _OBJECT
    if isinstance(value, np.ndarray) and value.dtype.names:
        is_scalar = value.size == 1
        value = {field: value[field].item() if is_scalar else value[field] for field in value.dtype.names}
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _flatten_variable(f"{name}.{field}", inner)
    elif isinstance(value, np.ndarray) and value.dtype.kind == "O":
        cells = [np.asarray(cell) for cell in value.ravel()]
        is_vector = value.size == max(value.shape)
        if any(cell.dtype.kind in "OV" for cell in cells):
            yield name, _NESTED
        elif all(cell.dtype.kind in "iuf" for cell in cells):
            if infer_role(name.rpartition(".")[2]) == "unit" and all(cell.size == 1 for cell in cells):
                yield name, np.array([cell.item() for cell in cells])  # the ids in a struct array
            elif cells:
                yield name, cells if is_vector else value if value.ndim == 2 else _NESTED
        elif is_vector and all(cell.dtype.kind == "U" and cell.size == 1 for cell in cells):
            yield name, np.array([cell.item() for cell in cells])
    else:
        yield name, value


def _measure_hdf5_node(node: h5py.Dataset | h5py.Group) -> int:
    """Uncompressed bytes, including those of fields and cells."""
    if isinstance(node, h5py.Group):
        return sum(map(_measure_hdf5_node, node.values()))
    if h5py.check_ref_dtype(node.dtype):
        return sum(_measure_hdf5_node(node.file[reference]) for reference in node[()].ravel())
    return int(node.nbytes)


def _read_hdf5_node(node: h5py.Dataset | h5py.Group) -> object:
    """What `loadmat` would give. HDF5 shows MATLAB's arrays transposed."""
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        if "data" not in node:
            return csc_array(shape)
        matrix = csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape)
        matrix.check_format()
        return matrix
    if isinstance(node, h5py.Group):
        return {name: _read_hdf5_node(child) for name, child in node.items()}
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if "MATLAB_object_decode" in node.attrs:  # a table, a string or another class
        return _OBJECT
    array = np.asarray(node[()]).T
    if h5py.check_ref_dtype(node.dtype):
        cells = np.empty(array.shape, object)
        for index, reference in np.ndenumerate(array):
            cells[index] = _read_hdf5_node(node.file[reference])
        return cells
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in array])
    return array
