"""What every frequentist estimator promises."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesbar as bb

ESTIMATORS = {
    "moments": partial(bb.moments, r_plus=0.75),
    "moments with intervals": partial(bb.moments, r_plus=0.3, bootstrap=20, seed=1, progress=False),
    "aggregated communities": bb.communities,
    "spectral communities": partial(bb.communities, method="spectral"),
    "indirect_ml": bb.indirect_ml,
    "direct_ml": partial(bb.direct_ml, progress=False),
}
REQUIRES_RASTER = {ESTIMATORS["direct_ml"]}
PROCESS = bb.MeanField(6, 0.1, 0.3, 0.7, 0.75)

pytestmark = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS.keys())


@pytest.fixture(scope="module")
def data():
    return bb.simulate(PROCESS, 2000, seed=1)


@pytest.fixture(scope="module")
def trials():
    return bb.simulate(PROCESS, [10] * 200, seed=2)


def test_every_kind_of_input_gives_one_answer(estimator, data):
    x, expected = data.x.values, estimator(data)
    frozen, strided = x.copy(), np.repeat(x, 2, axis=1)[:, ::2]
    frozen.flags.writeable = False
    arrays = x.astype(bool), x.astype(">i4"), np.asfortranarray(x, float), frozen, strided, x.tolist()
    frames = pd.DataFrame(x), pd.DataFrame(x).astype("Int64"), pd.DataFrame(x).astype({0: bool, 1: float})
    for given in data.x, data.x.T, *arrays, *frames:
        xr.testing.assert_equal(estimator(given), expected)


def test_the_truth_is_not_read_and_the_data_are_not_changed(estimator, data):
    misleading = data.assign(theta=1 - data.theta, excitatory=~data.excitatory).assign_attrs(settings="{}")
    before = misleading.copy(deep=True)
    xr.testing.assert_identical(estimator(misleading), estimator(data.x.values))
    xr.testing.assert_identical(misleading, before)


def test_trials_matter_but_their_order_does_not(estimator, trials):
    expected = estimator(trials)
    reordered = trials.isel(time=np.arange(2000).reshape(200, 10)[::-1].ravel())
    xr.testing.assert_allclose(estimator(reordered), expected, atol=1e-6)
    frame = pd.DataFrame(trials.x.values, index=pd.Index(trials.trial.values, name="trial"))
    xr.testing.assert_equal(estimator(frame), expected)
    if estimator is not ESTIMATORS["moments"]:  # whose blocks of 2 never straddle these trials
        assert not estimator(trials.x.values).equals(expected)


def test_statistics_replace_the_raster_or_are_refused(estimator, data, trials):
    for raster in data, trials:
        if estimator in REQUIRES_RASTER:
            with pytest.raises(bb.InputError):
                estimator(bb.statistics(raster))
        else:
            xr.testing.assert_allclose(estimator(bb.statistics(raster)), estimator(raster), atol=1e-12)


def test_reordering_named_nodes_reorders_the_answer(estimator, data):
    frame = pd.DataFrame(data.x.values, columns=["α", "b", "<c>", "d d", "5", "f"])
    expected = estimator(frame)
    names = {dim: list(frame.columns) for dim in ("node", "target", "source") if dim in expected.dims}
    xr.testing.assert_allclose(estimator(frame.iloc[:, ::-1]).sel(names), expected, atol=1e-6)


def test_results_survive_netcdf_with_their_provenance(estimator, data, tmp_path):
    result = estimator(pd.DataFrame(data.x.values, columns=list("αbcdef")))
    bb.save(result, tmp_path / "estimate.nc")
    loaded = bb.load(tmp_path / "estimate.nc")
    xr.testing.assert_identical(loaded, result)
    assert bb.settings_of(loaded)["method"] == getattr(estimator, "func", estimator).__name__
    assert "numba" in loaded.attrs["versions"]


def test_dead_saturated_and_repeated_nodes_never_give_nan(estimator, data):
    x = data.x.values.copy()
    x[:, 0], x[:, 1], x[:, 2] = 0, 1, x[:, 3]
    try:
        result = estimator(x)
    except bb.InputError as error:  # a network's weights are then not identified
        assert estimator in (ESTIMATORS["indirect_ml"], ESTIMATORS["direct_ml"]), error
    else:
        assert all(np.isfinite(variable).all() for variable in result.values())


def with_value(value):
    def change(x):
        x = x.astype(type(value) if isinstance(value, np.generic) else object)
        x[7, 2] = value
        return x

    return change


BAD_DATA = {
    "count": (with_value(np.uint8(2)), "0 or 1, but data row 8 of node 2 is 2"),
    "negative": (with_value(np.int8(-1)), "0 or 1.*±1"),
    "wraps to 0 in a byte": (with_value(np.int64(256)), "0 or 1"),
    "fraction": (with_value(np.float64(0.5)), "0 or 1"),
    "infinite": (with_value(np.float64("inf")), "0 or 1"),
    "text": (with_value("1"), "0 or 1"),
    "NaN": (with_value(np.float64("nan")), "missing.*row 8 of node 2"),
    "None": (with_value(None), "missing"),
    "masked": (lambda x: np.ma.masked_equal(x, 1), "missing"),
    "all 0": (np.zeros_like, "constant"),
    "all 1": (np.ones_like, "constant"),
    "each node constant": (lambda x: np.tile([0, 1, 0], (50, 1)), "constant"),
    "one row": (lambda x: x[:1], "transitions.*the data have 0"),
    "one row to a trial": (
        lambda x: pd.DataFrame(x).assign(trial=range(len(x))),
        "transitions.*the data have 0",
    ),
    "no rows": (lambda x: x[:0], "empty"),
    "one dimension": (lambda x: x[:, 0], "time × node"),
    "three dimensions": (lambda x: x[None], "Stack trials"),
    "ragged": (lambda x: [[0, 1], [1]], "differ in length"),
    "path": (lambda x: "raster.csv", "bayesbar.read"),
    "too wide": (lambda x: np.eye(3, 30_001), "limit is 30,000"),
}


@pytest.mark.parametrize(("spoil", "message"), BAD_DATA.values(), ids=BAD_DATA.keys())
def test_bad_data_get_one_line_that_names_the_cause(estimator, data, spoil, message):
    with pytest.raises(bb.InputError, match=message) as refusal:
        estimator(spoil(data.x.values))
    assert "\n" not in str(refusal.value)
