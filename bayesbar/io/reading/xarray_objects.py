"""xarray objects and netCDF files."""

from pathlib import Path

import xarray as xr

from bayesbar.io.reading.arrays import create_shape_error, read_named_arrays, select_array
from bayesbar.io.reading.binning import Spikes
from bayesbar.io.reading.cells import parse_names
from bayesbar.io.reading.options import ReadOptions, translate_errors
from bayesbar.io.reading.raster_tables import validate_time_axis
from bayesbar.io.reading.roles import infer_role
from bayesbar.io.reading.steps import build_labelled_raster
from bayesbar.support.errors import InputError
from bayesbar.support.provenance import validate_format_version
from bayesbar.support.resources import require_memory


def load_netcdf(path: Path, options: ReadOptions) -> xr.Dataset | Spikes:
    """The recording in a netCDF file, classic or version 4."""
    with path.open("rb") as file:
        is_classic = file.read(3) == b"CDF"
    engine = "scipy" if is_classic else "h5netcdf"
    with translate_errors("a netCDF file"), xr.open_dataset(path, engine=engine) as data:
        if "settings" in data.attrs and "kind" in data.attrs:
            validate_format_version(data.attrs, "It")
            if data.attrs["kind"] != "raster":
                raise InputError(
                    f"This is a stored {data.attrs['kind']}, not a recording. Use bayesbar.load."
                )
            data = data[[options.variable if options.variable in data else "x"]]
        require_memory(data.nbytes, "This file", "Save the recording by itself.")
        data.load()
    return read_xarray(data, options)


def read_xarray(data: xr.Dataset, options: ReadOptions) -> xr.Dataset | Spikes:
    """Dimensions named for time or for nodes determine the orientation of a raster."""
    tables = {str(name): array for name, array in data.data_vars.items() if array.ndim > 1}
    if not tables:
        return read_named_arrays({str(name): array.values for name, array in data.variables.items()}, options)
    array = tables["x" if "x" in tables and options.variable is None else select_array(tables, options)]
    if array.ndim != 2:
        raise create_shape_error(array.shape)
    roles = [infer_role(dim) for dim in array.dims]
    if options.time_axis == "columns" or (
        options.time_axis is None and (roles[0] == "unit" or roles[1] == "time")
    ):
        array = array.T
    elif options.time_axis is None and not any(roles):
        validate_time_axis(array.shape)
    time_dim, node_dim = array.dims
    step_labels = {
        str(name): variable.values
        for name, variable in data.variables.items()
        if variable.dims == (time_dim,)
    }
    has_time = options.time_column or "time" in map(infer_role, step_labels)
    if str(time_dim) in step_labels and not has_time and infer_role(time_dim) != "trial":
        step_labels["time"] = step_labels.pop(str(time_dim))
    nodes = parse_names(array[node_dim].values) if node_dim in array.coords else None
    raster = build_labelled_raster(array.values, nodes, step_labels, options)
    if isinstance(raster, xr.Dataset) and isinstance(width := data.attrs.get("bin_width"), float):
        raster.attrs["bin_width"] = width
    return raster
