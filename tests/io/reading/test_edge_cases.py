"""Damaged files, ambiguous arrays, constant and identical nodes, and real recordings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from recording_files import RECORDINGS, needs_recordings, write_matlab_73, write_nwb
from scipy.io import savemat

import bayesbar as bb

X = (np.random.default_rng(0).random((3000, 6)) < 0.4).astype(np.uint8)
WRITERS = {
    "a.csv.gz": lambda path: pd.DataFrame(X).to_csv(path),
    "a.parquet": lambda path: pd.DataFrame(X).to_parquet(path),
    "a.npy": lambda path: np.save(path, X),
    "a.npz": lambda path: np.savez(path, X),
    "a.nc": lambda path: bb.save(bb.read(X), path),
    "five.mat": lambda path: savemat(path, {"x": X}),
    "seven.mat": lambda path: write_matlab_73(path, x=X),
    "a.nwb": lambda path: write_nwb(path, [[0.1]]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_empty_truncated_and_wrong_files_get_one_line(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    valid_bytes = path.read_bytes()
    for contents in (
        b"",
        valid_bytes[:5],
        valid_bytes[: len(valid_bytes) // 2],
        b"a,b\n0,1\n" * 40,
        pickle.dumps(X),
    ):
        path.write_bytes(contents)
        with pytest.raises(bb.InputError, match=rf"^\S+{name}: (The file is empty|Cannot read this as).*$"):
            bb.read(path)


def test_other_wrong_sources(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(b"PK")
    (tmp_path / "a.csv").write_bytes(X.astype(float).tobytes())
    bb.save(bb.moments(X, 0.5), tmp_path / "estimate.nc")
    bb.save(bb.read(X).assign_attrs(format_version=99), tmp_path / "later.nc")
    for source, message in [
        (tmp_path / "none.csv", "no such file"),
        (tmp_path / "a.xlsx", "Save it as .csv"),
        (tmp_path / "a.csv", "not UTF-8 text"),
        (tmp_path / "estimate.nc", "stored estimate"),
        (tmp_path / "later.nc", "version 99"),
        (tmp_path, "no spike_times.npy"),
        (np.zeros((2, 3, 4)), "Stack trials"),
        (np.ma.masked_equal(X, 0), "missing"),
        (7, "Cannot read this int"),
    ]:
        with pytest.raises(bb.InputError, match=message):
            bb.read(source)


class PicklePayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    payload = np.array([PicklePayload(tmp_path / "ran")])
    np.save(tmp_path / "a.npy", payload)
    np.savez(tmp_path / "a.npz", payload=payload)
    np.savez(tmp_path / "b.npz", payload=payload, x=X)
    for name in "a.npy", "a.npz":
        with pytest.raises(bb.InputError, match="never unpickled"):
            bb.read(tmp_path / name)
    np.testing.assert_array_equal(bb.read(tmp_path / "b.npz").x, X)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", np.savez),
        ("a.mat", lambda path, **arrays: savemat(path, arrays)),
        ("b.mat", write_matlab_73),
    ],
)
def test_several_arrays_are_listed(tmp_path, name, write):
    write(tmp_path / name, early=X[:100], late=X[100:].T)
    with pytest.raises(bb.InputError, match=r"early \(100 × 6\), late \(6 × 2900\).*--variable"):
        bb.read(tmp_path / name)
    with pytest.raises(bb.InputError, match=r"choices are: early"):
        bb.read(tmp_path / name, variable="middle")
    np.testing.assert_array_equal(bb.read(tmp_path / name, variable="late", time_axis="columns").x, X[100:])


def test_a_silent_unit_in_a_matlab_cell_array_stays_silent(tmp_path):
    write_matlab_73(tmp_path / "a.mat", spikes=[np.array([0.5, 1.5]), np.empty(0)])
    assert bb.read(tmp_path / "a.mat", 1).x.values.tolist() == [[1, 0], [1, 0]]


def test_constant_and_identical_nodes_are_named():
    near_duplicate = X[:, 1].copy()
    last_one, last_zero = np.flatnonzero(near_duplicate)[-1], np.flatnonzero(near_duplicate == 0)[-1]
    near_duplicate[[last_one, last_zero]] = 0, 1
    table = pd.DataFrame(
        {"a": X[:, 0], "off": 0, "b": X[:, 1], "on": 1, "copy": X[:, 0], "nearly": near_duplicate}
    )
    assert bb.read(table).summary.endswith("Silent: off. Always active: on. Identical nodes: a = copy.")


def test_a_list_of_rasters_is_trials_and_the_input_is_untouched():
    counts = [2 * X[:3], 2 * X[3:8]]
    data = bb.read(counts, binarize=True)
    np.testing.assert_array_equal(data.x, X[:8])
    assert bb.statistics(data).trial_lengths.tolist() == [3, 5]
    assert counts[0].max() == 2


@needs_recordings
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("linear_track_spikes.csv", {"bin_width": 0.05}, {"nodes": 31, "n_spikes": 28_829, "steps": 39_363}),
        ("linear_track_raster.csv.gz", {}, {"nodes": 31, "steps": 39_363}),
        ("mc_maze.nwb", {"bin_width": 0.005}, {"nodes": 107, "steps": 14_000, "trials": 100}),
        ("mea_culture.txt", {"bin_width": 0.005}, {"nodes": 59, "n_spikes": 208_277, "n_outside": 0}),
        ("example50.mat", {"time_axis": "columns"}, {"nodes": 50, "steps": 40_000, "ones": 175_945}),
        ("spycon_tiny.npz", {"bin_width": 0.005}, {"nodes": 20, "n_spikes": 23_017}),
    ],
)
def test_real_recordings(name, options, expected):
    data = bb.read(RECORDINGS / name, **options)
    actual = {"nodes": data.sizes["node"], "steps": data.sizes["time"], "ones": data.x.sum(), **data.attrs}
    actual["trials"] = len(np.unique(data.trial))
    assert {key: actual[key] for key in expected} == expected
