"""Any raster, and any spike times, round-trip through every format."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from recording_files import create_cell_array, seeded_settings, write_matlab_73, write_nwb, write_phy
from scipy import sparse
from scipy.io import savemat

import bayesbar as bb

NAMES = ["<b>", "=A1", "$x_1$", "50%", "é, ü", 'a"b']
rasters = arrays(np.uint8, st.tuples(st.integers(6, 30), st.integers(3, 6)), elements=st.integers(0, 1))


def create_frame(x):
    return pd.DataFrame(x, columns=NAMES[: x.shape[1]])


def create_dataset(x):
    return xr.Dataset({"x": (("time", "node"), x)}, {"node": NAMES[: x.shape[1]]})


def create_dated_frame(x):
    return create_frame(x).set_axis(pd.date_range("2024-01-30", periods=len(x), name="date"))


NAMED_RASTERS = {
    "plain.csv": lambda path, x: create_frame(x).to_csv(path, index=False),
    "index.csv.gz": lambda path, x: create_frame(x).to_csv(path),
    "floats.tsv.bz2": lambda path, x: create_frame(x * 1.0).to_csv(path, sep="\t", index=False),
    "commas.csv.xz": lambda path, x: create_frame(x * 1.0).to_csv(path, sep=";", decimal=",", index=False),
    "words.csv.zip": lambda path, x: create_frame(x > 0).to_csv(path, index=False),
    "dates.csv": lambda path, x: create_dated_frame(x).to_csv(path, date_format="%d/%m/%Y"),
    "r.csv": lambda path, x: create_frame(x).to_csv(path, index_label=False),
    "plain.parquet": lambda path, x: create_frame(x).to_parquet(path),
    "dates.parquet": lambda path, x: create_dated_frame(x > 0).to_parquet(path),
    "nullable.parquet": lambda path, x: create_frame(x).astype("Int8").to_parquet(path),
    "names.npz": lambda path, x: np.savez(path, raster=x, names=NAMES[: x.shape[1]]),
    "four.nc": lambda path, x: create_dataset(x).to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda path, x: create_dataset(x > 0).transpose().to_netcdf(path, engine="scipy"),
    "names.mat": lambda path, x: savemat(path, {"x": x, "names": create_cell_array(NAMES[: x.shape[1]])}),
}
UNNAMED_RASTERS = {
    "bare.csv": lambda path, x: np.savetxt(path, x, "%d", ","),
    "numpy.txt": lambda path, x: np.savetxt(path, x),
    "numbered.csv": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "numbered_index.csv": lambda path, x: pd.DataFrame(x).to_csv(path),
    "clock.csv": lambda path, x: np.savetxt(path, np.c_[np.arange(len(x)) / 20, x], "%g", ","),
    "bare.parquet": lambda path, x: pd.DataFrame(x).to_parquet(path),
    "bool.npy": lambda path, x: np.save(path, x > 0),
    "big_endian.npy": lambda path, x: np.save(path, np.asfortranarray(x, ">f4")),
    "one.npz": lambda path, x: np.savez_compressed(path, x, rate=20.0),
    "sparse.npz": lambda path, x: sparse.save_npz(path, sparse.csr_array(x)),
    "five.mat": lambda path, x: savemat(path, {"data": {"raster": x * 1.0, "rate": 20}}),
    "sparse.mat": lambda path, x: savemat(path, {"x": sparse.csc_array(x * 1.0)}),
    "seven.mat": lambda path, x: write_matlab_73(path, data={"raster": x, "rate": 20.0}),
    "sparse_seven.mat": lambda path, x: write_matlab_73(path, x=sparse.csc_array(x)),
}


@pytest.mark.parametrize("name", NAMED_RASTERS | UNNAMED_RASTERS)
@settings(seeded_settings, max_examples=8)
@given(x=rasters)
def test_rasters(tmp_path, name, x):
    (NAMED_RASTERS | UNNAMED_RASTERS)[name](tmp_path / name, x)
    data = bb.read(tmp_path / name)
    np.testing.assert_array_equal(data.x.values, x, strict=True)
    assert data.node.values.tolist() == list(NAMES if name in NAMED_RASTERS else range(6))[: x.shape[1]]
    assert len(set(data.trial.values)) == 1


# Whole samples at 30 kHz, so that integer division gives each spike's bin. Many lie on an edge.
RATE, PER_BIN = 30_000, 150
samples = st.integers(0, 40 * PER_BIN) | st.integers(0, 40).map(lambda edge: edge * PER_BIN)
units = st.lists(st.lists(samples, min_size=4, max_size=12, unique=True), min_size=3, max_size=4)


def flatten_trains(trains):
    return np.concatenate(trains), np.repeat(np.arange(len(trains)), [len(train) for train in trains])


def create_spike_rows(trains):
    times, ids = flatten_trains(trains)
    return pd.DataFrame({"unit": ids, "time": times}).sample(frac=1, random_state=0)


def create_spike_columns(trains):
    return pd.DataFrame({f"n{unit}": pd.Series(np.sort(train)) for unit, train in enumerate(trains)})


SPIKES = {
    "rows.csv": lambda path, trains: create_spike_rows(trains).to_csv(path, index=False),
    "index.tsv.gz": lambda path, trains: create_spike_rows(trains).to_csv(path, sep="\t"),
    "commas.csv": lambda path, trains: create_spike_rows(trains).to_csv(
        path, sep=";", decimal=",", index=False
    ),
    "rows.parquet": lambda path, trains: create_spike_rows(trains).to_parquet(path),
    "rows.nc": lambda path, trains: create_spike_rows(trains).to_xarray().to_netcdf(path, engine="h5netcdf"),
    "records.npy": lambda path, trains: np.save(path, create_spike_rows(trains).to_records(index=False)),
    "columns.csv": lambda path, trains: create_spike_columns(trains).to_csv(path, index=False),
    "columns.parquet": lambda path, trains: create_spike_columns(trains).to_parquet(path),
    "pair.npz": lambda path, trains: np.savez(
        path, times=flatten_trains(trains)[0], ids=flatten_trains(trains)[1] * 1.0
    ),
    "pair.mat": lambda path, trains: savemat(
        path, dict(zip(("times", "ids"), flatten_trains(trains), strict=True))
    ),
    "cells.mat": lambda path, trains: savemat(path, {"spikes": create_cell_array(trains)}),
    "cells_seven.mat": lambda path, trains: write_matlab_73(path, spikes=trains),
    "units.nwb": write_nwb,
    "phy": lambda path, trains: write_phy(
        path, np.rint(flatten_trains(trains)[0] * RATE)[:, None], flatten_trains(trains)[1]
    ),
}


@pytest.mark.parametrize("name", SPIKES)
@settings(seeded_settings, max_examples=5)
@given(units=units, first_bin=st.sampled_from([0, 879_400, -7]))
def test_spike_times(tmp_path, name, units, first_bin):
    offset = PER_BIN * (abs(first_bin) if name == "phy" else first_bin)
    SPIKES[name](tmp_path / name, [(np.array(unit) + offset) / RATE for unit in units])
    data = bb.read(tmp_path / name, PER_BIN / RATE)
    ticks, ids = flatten_trains(units)
    bins = ticks // PER_BIN
    expected = np.zeros((np.ptp(bins) + 1, len(units)), np.uint8)
    expected[bins - bins.min(), ids] = 1
    np.testing.assert_array_equal(data.x.values, expected)
    assert data.time[0] == pytest.approx((offset + PER_BIN * bins.min()) / RATE, abs=1e-9)
    assert (data.n_spikes, data.n_merged) == (len(ticks), len(ticks) - expected.sum())


@pytest.mark.parametrize("n_steps", [3, [4, 9, 2]])
def test_a_saved_simulation_reads_back_without_its_truth(tmp_path, n_steps):
    data = bb.simulate(bb.MeanField(20, 0.25, 0.5, 0.5, 0.5), n_steps, seed=1)
    bb.save(data, tmp_path / "raster.nc")
    reloaded = bb.read(tmp_path / "raster.nc")
    assert list(reloaded) == ["x"]
    np.testing.assert_array_equal(reloaded.x, data.x)
    np.testing.assert_array_equal(bb.statistics(reloaded).trial_lengths, np.atleast_1d(n_steps))


def test_what_was_read_can_be_saved_and_read_again(tmp_path):
    table = pd.DataFrame({"trial": ["é", "é", "b", "b"], "unit": NAMES[:4], "time": [0.1, 0.3, 0.2, 0.5]})
    data = bb.read(table, 0.1)
    bb.save(data, tmp_path / "raster.nc")
    xr.testing.assert_equal(bb.read(tmp_path / "raster.nc"), data)
