"""Writers of the formats that labs use, each through its standard library."""

from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from scipy.io import savemat

from bayesbar.data.raster import as_raster

RECORDINGS = Path(__file__).parents[2] / "shared" / "recordings"
needs_recordings = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="../shared/recordings is absent")
seeded_settings = settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def write_matlab_73(path, **variables):
    """HDF5 behind MATLAB's 512-byte header, with arrays transposed. A list becomes a cell array."""

    def write_variable(group, name, value):
        if isinstance(value, dict):
            struct = group.create_group(name)
            for field, inner in value.items():
                write_variable(struct, field, inner)
            return struct
        if isinstance(value, list):
            references = group.file.require_group("#refs#")
            cells = [write_variable(references, str(len(references)), cell).ref for cell in value]
            return group.create_dataset(name, data=np.array(cells, h5py.ref_dtype)[:, None])
        if hasattr(value, "tocsc"):
            node, matrix = group.create_group(name), value.tocsc()
            node.update(data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8"))
            node.attrs["MATLAB_sparse"] = np.uint64(matrix.shape[0])
            return node
        if not np.size(value):  # MATLAB stores the dimensions in place of the values
            node = group.create_dataset(name, data=np.array([0, 0], np.uint64))
            node.attrs["MATLAB_empty"] = np.uint8(1)
            return node
        return group.create_dataset(name, data=np.atleast_2d(value).T)

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_variable(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def create_nwb_session(trains, intervals=None, *, trials=(), invalid=(), modules=(), **columns):
    """`intervals` has a list of (start, stop) for each unit. `modules` get the units instead of the file."""
    from pynwb import NWBFile
    from pynwb.misc import Units

    def create_units():
        units = Units(name="units")
        for name in columns:
            units.add_column(name, name)
        for index, train in enumerate(trains):
            cells = {name: column[index] for name, column in columns.items()}
            units.add_unit(spike_times=train, obs_intervals=intervals and intervals[index], **cells)
        return units

    session = NWBFile("test", "test", datetime(2020, 1, 1, tzinfo=UTC))
    for module in modules:
        session.create_processing_module(module, module).add(create_units())
    if not modules:
        session.units = create_units()
    for start, stop in trials:
        session.add_trial(float(start), float(stop))
    for start, stop in invalid:
        session.add_invalid_time_interval(float(start), float(stop))
    return session


def write_nwb(path, trains, intervals=None, **contents):
    from pynwb import NWBHDF5IO

    with NWBHDF5IO(path, "w") as file:
        file.write(create_nwb_session(trains, intervals, **contents))
    return path


def write_matlab(path, **variables):
    savemat(path, variables, do_compression=True)
    return path


def create_cell_array(items):
    return np.fromiter(items, object, len(items))


def get_trial_lengths(data):
    return as_raster(data).trial_lengths.tolist()


def write_phy(directory, samples, clusters, params="sample_rate = 30000.\n", groups=None):
    directory.mkdir(exist_ok=True)
    np.save(directory / "spike_times.npy", np.asarray(samples, np.uint64))
    np.save(directory / "spike_clusters.npy", np.asarray(clusters, np.int32))
    if params:
        (directory / "params.py").write_text(params)
    if groups:
        (directory / "cluster_group.tsv").write_text(groups)
    return directory
