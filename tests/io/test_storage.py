from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesbar as bb
from bayesbar.support.provenance import FORMAT_VERSION, build_provenance


@pytest.fixture
def raster():
    return bb.simulate(bb.MeanField(6, 0.25, 0.5, 0.5, 0.5), [20, 30], seed=2**70)


def test_a_raster_round_trips_with_its_truth_trials_and_seed(raster, tmp_path):
    bb.save(raster, tmp_path / "new folder" / "é.nc")
    loaded = bb.load(tmp_path / "new folder" / "é.nc")
    xr.testing.assert_identical(loaded, raster)
    assert loaded.dtypes == raster.dtypes
    assert bb.settings_of(loaded)["seed"] == 2**70


def test_a_tree_round_trips_as_a_tree(raster, tmp_path):
    settings = {"r_plus": None, "symmetric": np.True_, "priors": {"p": np.array([2.0, 5.0])}}
    tree = xr.DataTree.from_dict(
        {"/": xr.Dataset(attrs=build_provenance("fit", **settings)), "group": raster}
    )
    bb.save(tree, tmp_path / "fit.nc")
    loaded = bb.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded, tree)
    assert bb.settings_of(loaded) == {"r_plus": None, "symmetric": True, "priors": {"p": [2, 5]}}


@pytest.mark.parametrize("as_tree", [False, True])
def test_a_users_attributes_round_trip_with_their_types(raster, tmp_path, as_tree):
    values = {
        "sorted": True,
        "note": None,
        "rig": {"gain": [1, None]},
        "mixed": [1, "a"],
        "one": ["a"],
        "n": 2,
    }
    result = xr.DataTree.from_dict({"/": raster, "group": xr.Dataset({"a": 1})}) if as_tree else raster
    for labelled in result, result["x"], result["node"], result["group" if as_tree else "theta"]:
        labelled.attrs.update(values, curated=np.False_)
    expected = result.copy(deep=True)
    bb.save(result, tmp_path / "result.nc")
    loaded = bb.load(tmp_path / "result.nc")
    xr.testing.assert_identical(result, expected)
    xr.testing.assert_identical(loaded, expected)
    assert loaded.attrs["sorted"] is True and loaded["x"].attrs["curated"] is False
    result.attrs["directory"] = tmp_path
    with pytest.raises(bb.InputError, match="attribute 'directory'"):
        bb.save(result, tmp_path / "result.nc")


def test_load_opens_the_directory_of_a_study_or_a_fit(tmp_path):
    fixtures = Path(__file__).parents[1] / "fixtures"
    expected = pd.read_parquet(fixtures / "study-format-1/estimates.parquet")
    assert bb.load(fixtures / "study-format-1").estimates["estimate"].equals(expected["estimate"])
    (fixtures / "bar_fit_v1.nc").copy(tmp_path / "fit.nc")
    assert bb.load(tmp_path).identical(bb.load(fixtures / "bar_fit_v1.nc"))


def test_a_failed_write_leaves_the_earlier_file_intact(raster, tmp_path, monkeypatch):
    def fill_the_disk(path, contents):
        with path.open("wb") as file:
            file.write(contents[:100])
        raise OSError("No space left on device")

    bb.save(raster, tmp_path / "raster.nc")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        bb.save(raster.isel(time=slice(5)), tmp_path / "raster.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["raster.nc"]
    xr.testing.assert_identical(bb.load(tmp_path / "raster.nc"), raster)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "Upgrade bayesbar"),
        ({"format_version": "2.0"}, "not a bayesbar result"),
        ({}, "not a bayesbar result"),
    ],
)
def test_later_and_foreign_formats_are_refused(attrs, message, tmp_path):
    xr.Dataset({"a": 1}, attrs=attrs).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(bb.InputError, match=message):
        bb.load(tmp_path / "other.nc")


def test_save_replaces_only_the_same_kind_of_result(raster, tmp_path):
    path = tmp_path / "result.nc"
    path.touch()
    bb.save(raster, path)
    for result in bb.read(raster.x.values, quiet=True), bb.moments(raster, 0.5), raster:
        expected = path.read_bytes()
        with pytest.raises(bb.InputError, match="overwrite=True"):
            bb.save(result, path)
        assert path.read_bytes() == expected
        bb.save(result, path, overwrite=True)
        bb.save(result, path)
    path.write_text("mine")
    with pytest.raises(bb.InputError, match="not a bayesbar result"):
        bb.save(raster, path)


@pytest.mark.parametrize("kept_bytes", [0, 4, 3000])
def test_a_truncated_file_is_refused(raster, tmp_path, kept_bytes):
    path = tmp_path / "raster.nc"
    bb.save(raster, path)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(bb.InputError, match="not a whole netCDF file"):
        bb.load(path)


def test_things_that_are_not_results_are_refused(raster, tmp_path):
    with pytest.raises(bb.InputError, match="no file"):
        bb.load(tmp_path / "absent.nc")
    with pytest.raises(bb.InputError, match="not str"):
        bb.save("raster.nc", raster)
    with pytest.raises(bb.InputError, match="no settings"):
        bb.settings_of(raster.x)
