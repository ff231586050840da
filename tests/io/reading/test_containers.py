"""The same content gives the same values, node names and trials in every container."""

from dataclasses import dataclass
from datetime import timedelta

import neo
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import quantities as pq
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from recording_files import (
    create_cell_array,
    create_nwb_session,
    get_trial_lengths,
    seeded_settings,
    write_matlab,
    write_matlab_73,
)

import bayesbar as bb

node_names = st.lists(st.integers(0, 9), min_size=3, max_size=5, unique=True).map(sorted) | st.just(
    ["F", "GM", "T"]
)


@dataclass
class TsdFrame:
    """The attributes of pynapple 0.11's class of this name."""

    t: np.ndarray
    values: np.ndarray
    columns: pd.Index
    time_support: np.ndarray


class TsGroup(dict):
    """The attributes of pynapple 0.11's class of this name, whose items hold their times in `t`."""

    def __init__(self, trains, time_support):
        super().__init__({name: TsdFrame(train, None, None, time_support) for name, train in trains.items()})
        self.time_support, self.metadata = time_support, pd.DataFrame({"rate": 1.0}, list(trains))


@dataclass
class Recording:
    """Counts in bins of 0.1 s, in epochs that only a gap in time separates."""

    counts: np.ndarray
    nodes: list
    lengths: list

    @property
    def time(self):
        return np.concatenate(
            [10 * epoch + np.arange(length) / 10 for epoch, length in enumerate(self.lengths)]
        )

    @property
    def epochs(self):
        return np.array([[10 * epoch, 10 * epoch + length / 10] for epoch, length in enumerate(self.lengths)])

    @property
    def frame(self):
        return pd.DataFrame(self.counts, pd.Index(self.time, name="time"), self.nodes)

    @property
    def array(self):
        return xr.DataArray(self.counts, {"time": self.time, "node": self.nodes}, ("time", "node"))

    @property
    def long_table(self):
        return self.frame.rename_axis(columns="unit").stack().rename("count").reset_index()

    def split(self, table):
        return [
            table[stop - length : stop]
            for length, stop in zip(self.lengths, np.cumsum(self.lengths), strict=True)
        ]


@st.composite
def generate_recordings(draw):
    nodes, lengths = draw(node_names), draw(st.lists(st.integers(4, 12), min_size=1, max_size=3))
    counts = np.random.default_rng(draw(st.integers(0, 2**32))).poisson(0.7, (sum(lengths), len(nodes)))
    counts[:3] = [[1], [0], [1]]  # no node is sorted or positive throughout, as a label would be
    counts[-1, 0] = 0  # nor is the last step, which a transposed table could not tell from an attribute
    return Recording(counts, nodes, lengths)


def write_file(path, write):
    write(path)
    return path


def save_npz(path, **arrays):
    return write_file(path / "a.npz", lambda file: np.savez(file, **arrays))


RASTER_CONTAINERS = {
    "DataFrame": lambda _, r: r.frame,
    "nullable": lambda _, r: r.frame.reset_index().convert_dtypes(),
    "Arrow columns": lambda _, r: r.frame.reset_index().convert_dtypes(dtype_backend="pyarrow"),
    "Arrow table": lambda _, r: pa.Table.from_pandas(r.frame.rename(columns=str)),
    "timedelta index": lambda _, r: r.frame.set_axis(pd.to_timedelta(r.time, "s")),
    "timestamp index": lambda _, r: r.frame.set_axis(pd.to_datetime(r.time, unit="s")),
    "two column levels": lambda _, r: pd.concat({"Close": r.frame}, axis=1),
    "CSV": lambda path, r: write_file(path / "a.csv", r.frame.to_csv),
    "CSV with two header rows": lambda path, r: write_file(
        path / "a.csv", pd.concat({"Close": r.frame.rename(columns=str)}, axis=1).to_csv
    ),
    "transposed DataFrame": lambda _, r: r.frame.T.rename_axis("node"),
    "transposed CSV": lambda path, r: write_file(path / "a.csv", r.frame.T.rename_axis("node").to_csv),
    "long DataFrame": lambda _, r: r.long_table.sample(frac=1, random_state=0),
    "long CSV": lambda path, r: write_file(path / "a.csv", r.long_table.to_csv),
    "Parquet": lambda path, r: write_file(path / "a.parquet", r.frame.to_parquet),
    "DataArray": lambda _, r: r.array.T,
    "netCDF": lambda path, r: write_file(path / "a.nc", r.array.to_dataset(name="counts").to_netcdf),
    "dict": lambda _, r: {"x": r.counts, "time": r.time, "names": r.nodes},
    "npz": lambda path, r: save_npz(path, x=r.counts, t=r.time, ids=r.nodes),
    "pynapple npz": lambda path, r: save_npz(
        path, t=r.time, d=r.counts, columns=r.nodes, start=r.epochs[:, 0], end=r.epochs[:, 1], _metadata={}
    ),
    "TsdFrame": lambda _, r: TsdFrame(r.time, r.counts, pd.Index(r.nodes), r.epochs),
    "MATLAB": lambda path, r: write_matlab(path / "a.mat", x=r.counts, time=r.time, names=r.nodes),
    "concatenated DataFrames": lambda _, r: pd.concat(
        dict(enumerate(part.reset_index(drop=True) for part in r.split(r.frame))), names=["trial"]
    ),
    "list of DataFrames": lambda _, r: r.split(r.frame),
    "list of Datasets": lambda _, r: [array.to_dataset(name="x") for array in r.split(r.array)],
}


@pytest.mark.parametrize("container", RASTER_CONTAINERS)
@settings(seeded_settings, max_examples=12)
@given(recording=generate_recordings(), drops_a_node=st.booleans())
def test_rasters(tmp_path, container, recording, drops_a_node):
    if container == "CSV with two header rows":
        recording.nodes = [f"n{node}" for node in recording.nodes]  # in text, a second row of numbers is data
    options = {"transposed": {"time_axis": "columns"}, "long": {"value_column": "count"}}.get(
        container.split()[0], {}
    )
    dropped = recording.nodes[1:2] * drops_a_node
    data = bb.read(RASTER_CONTAINERS[container](tmp_path, recording), binarize=True, drop=dropped, **options)
    expected = recording.frame.drop(columns=dropped) > 0
    np.testing.assert_array_equal(data.x, expected)
    assert data.node.values.tolist() == list(expected)
    assert get_trial_lengths(data) == recording.lengths


def map_trains(convert):
    return lambda _, trains: {name: convert(ms) for name, ms in trains.items()}


def create_spike_rows(trains, convert):
    units = np.repeat(list(trains), [len(ms) for ms in trains.values()])
    return pd.DataFrame({"unit": units, "time": convert(np.concatenate(list(trains.values())))})


def map_rows(convert):
    return lambda _, trains: create_spike_rows(trains, convert)


def alternate_precision(trains):
    return {
        name: (ms / 1000).astype(f"f{4 + index % 2 * 4}") for index, (name, ms) in enumerate(trains.items())
    }


def create_session(trains):
    return create_nwb_session([ms / 1000 for ms in trains.values()], unit_name=list(map(str, trains)))


def save_ts_group(path, trains):
    rows = create_spike_rows(trains, lambda ms: ms / 1000)
    return save_npz(path, t=rows.time, index=rows.unit, keys=list(trains), start=[0], end=[9], _metadata={})


def write_cells_73(path, trains):
    cells = list(alternate_precision(trains).values())
    return write_file(
        path / "a.mat", lambda file: write_matlab_73(file, spikes=cells, ids=np.array(list(trains)))
    )


TIME_TYPES = {
    "float64": lambda ms: ms / 1000,
    "float32": lambda ms: np.float32(ms / 1000),
    "nullable float32": lambda ms: pd.array(np.float32(ms / 1000), "Float32"),
    "Arrow float32": lambda ms: pd.array(np.float32(ms / 1000), "float32[pyarrow]"),
    "categorical float32": lambda ms: pd.Categorical(np.float32(ms / 1000)),
    "float32 objects": lambda ms: create_cell_array(list(np.float32(ms / 1000))),
    "timedelta64": lambda ms: ms.astype("m8[ms]"),
    "Arrow duration": lambda ms: pd.array(ms.astype("m8[ms]"), "duration[ms][pyarrow]"),
    "timedelta objects": lambda ms: create_cell_array([timedelta(milliseconds=int(time)) for time in ms]),
    "quantity objects": lambda ms: create_cell_array([time * pq.ms for time in ms]),
}
SPIKE_CONTAINERS = {
    **{f"trains of {name}": map_trains(convert) for name, convert in TIME_TYPES.items()},
    **{f"rows of {name}": map_rows(convert) for name, convert in TIME_TYPES.items()},
    "lists of quantities": map_trains(lambda ms: [time * pq.ms for time in ms]),
    "lists of mixed floats": map_trains(lambda ms: [*np.float32(ms[1:] / 1000), float(ms[0] / 1000)]),
    "float32 Neo trains": map_trains(lambda ms: neo.SpikeTrain(np.float32(ms), 9000, "ms")),
    "mixed trains": lambda _, trains: alternate_precision(trains),
    "mixed columns": lambda _, trains: pd.DataFrame(
        {name: pd.Series(train) for name, train in alternate_precision(trains).items()}
    ),
    "Series of trains": lambda _, trains: pd.Series(alternate_precision(trains)),
    "dict with a quantity": lambda _, trains: {
        "times": np.concatenate(list(trains.values())).astype("f4") * pq.ms,
        "ids": create_spike_rows(trains, np.asarray).unit,
    },
    "float32 Parquet": lambda path, trains: write_file(
        path / "a.parquet", create_spike_rows(trains, TIME_TYPES["nullable float32"]).to_parquet
    ),
    "MATLAB cells": lambda path, trains: write_matlab(
        path / "a.mat", spikes=create_cell_array(list(alternate_precision(trains).values())), ids=list(trains)
    ),
    "MATLAB 7.3 cells": write_cells_73,
    "MATLAB struct array": lambda path, trains: write_matlab(
        path / "a.mat",
        units=np.array(list(alternate_precision(trains).items()), [("id", "O"), ("times", "O")]),
    ),
    "TsGroup": lambda _, trains: TsGroup(
        {name: ms / 1000 for name, ms in trains.items()}, np.array([[0, 9.0]])
    ),
    "TsGroup npz": save_ts_group,
    "NWBFile": lambda _, trains: create_session(trains),
    "NWB units": lambda _, trains: create_session(trains).units,
    "NWB DataFrame": lambda _, trains: create_session(trains).units.to_dataframe(),
}
# Milliseconds, of which many lie on the edge of a 100 ms bin.
spike_times = st.lists(
    st.integers(2, 2999) | st.integers(2, 29).map(lambda edge: 100 * edge),
    min_size=2,
    max_size=6,
    unique=True,
)


@pytest.mark.parametrize("container", SPIKE_CONTAINERS)
@settings(seeded_settings, max_examples=6)
@given(trains=st.tuples(spike_times, spike_times, spike_times))
def test_spike_times(tmp_path, container, trains):
    edges = [700, 900, 1300]  # float32 rounds these down
    trains = {2: np.sort(trains[0]), 3: np.sort(trains[1]), 8: np.union1d(trains[2], edges)}
    data = bb.read(SPIKE_CONTAINERS[container](tmp_path, trains), 0.1, start=0, stop=3, drop=3)
    assert data.node.values.tolist() == [2, 8]
    for name in 2, 8:
        assert np.flatnonzero(data.x.sel(node=name)).tolist() == sorted(set(trains[name] // 100))


@pytest.mark.parametrize(
    "trials",
    [
        [(700 * pq.ms, 1300 * pq.ms)],
        [[0.7 * pq.s, 1300 * pq.ms]],
        np.array([[700, 1300]]) * pq.ms,
        np.array([[700, 1300]], "m8[ms]"),
        [(timedelta(seconds=0.7), pd.Timedelta("1300ms"))],
        np.float32([[0.7, 1.3]]),
        pd.DataFrame({"start": np.float32([0.7]), "stop": pd.to_timedelta([1300], "ms")}),
        neo.Epoch([700] * pq.ms, [0.6] * pq.s),
    ],
    ids=range(8),
)
@pytest.mark.parametrize(
    "bin_width", [np.timedelta64(100, "ms"), timedelta(seconds=0.1), 100 * pq.ms], ids=range(3)
)
def test_options_keep_their_units(trials, bin_width):
    data = bb.read([neo.SpikeTrain([700, 1200], 9000, "ms")], bin_width, trials=trials)
    assert data.x.values[:, 0].tolist() == [1, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("container", ["trains of timedelta64", "rows of timedelta64", "lists of quantities"])
def test_times_with_a_unit_are_not_divided_by_a_sample_rate(container):
    with pytest.raises(bb.InputError, match="their own unit"):
        bb.read(SPIKE_CONTAINERS[container](None, {0: np.array([5, 9])}), 0.001, sample_rate=1000)


def test_estimators_join_a_list_as_trials_and_match_nodes_by_name():
    data = bb.simulate(bb.MeanField(6, 0.25, 0.5, 0.5, 0.5), [30, 40, 50], seed=1)
    parts = [data.isel(time=slice(70)), data.isel(time=slice(70, None), node=[3, 1, 0, 2, 5, 4])]
    joined, expected = bb.statistics(parts), bb.statistics(data)
    assert joined.trial_lengths.tolist() == [30, 40, 50]
    np.testing.assert_array_equal(joined.pairs.lag1, expected.pairs.lag1)
    assert bb.moments(parts, 0.5).equals(bb.moments(data, 0.5))
    assert get_trial_lengths([data, data]) == [30, 40, 50] * 2
    with pytest.raises(bb.InputError, match="rasters 1 and 2 differ in: 5"):
        bb.moments([data, data.isel(node=slice(5))], 0.5)
