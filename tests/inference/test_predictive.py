"""The statistics of a raster, and their predictive groups."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot

import bayesbar as bb
from bayesbar.data.raster import as_raster
from bayesbar.inference.checks.summaries import compute_summaries

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
LENGTHS = [900, 601, 502]


@pytest.fixture(scope="module")
def data():
    return bb.simulate(bb.MeanField(40, 0.1, 0.3, 0.7, 0.9), LENGTHS, seed=1)


@pytest.fixture(scope="module")
def plain_fit(data):
    return bb.fit_mean_field(data, 0.9, draws=100, chains=2, seed=1, progress=False)


@pytest.fixture(scope="module")
def fit(plain_fit):
    return bb.add_predictive(plain_fit.copy(), 100, rasters=True, seed=2, progress=False)


def test_summaries_match_their_definitions(data):
    raster = as_raster(data)
    result, x, rows = compute_summaries(raster), raster.x.astype(float), raster.past_rows
    own = [np.corrcoef(x[rows, node], x[rows + 1, node])[0, 1] for node in range(40)]
    y = x.sum(axis=1) - x.sum(axis=1).mean()
    np.testing.assert_allclose(result["own_past"], own, atol=1e-12)
    np.testing.assert_allclose(result["lag1"], (y[rows] * y[rows + 1]).reshape(20, -1).mean(axis=1) / y.var())
    np.testing.assert_allclose(result["synchrony"][0], np.mean(y[:100] ** 2) / x.var(axis=0).sum())
    xr.testing.assert_allclose(result, compute_summaries(bb.statistics(data)))


def test_replicates_follow_their_own_draw(fit):
    for name in "prior", "posterior":
        predictive = fit[f"{name}_predictive"].to_dataset()
        draws = fit[name].to_dataset().sel(draw=predictive["draw"])
        a = (1 - draws["lam"]) * draws["p"]
        miss = predictive["rate"].mean("node") - (draws["mu"] + 0.1 * a) / (1 - 0.8 * a)
        assert miss.size == 100
        assert abs(miss.mean()) < 4.5 * miss.std() / 10
        assert miss.std() < 0.02  # a graph moves the mean rate by about 1/(4N); the prior, by 0.25


def test_the_posterior_predicts_the_data_and_the_prior_is_wider(fit):
    for name in "lag1", "synchrony", "activity":
        posterior, prior = (
            fit[f"{group}_predictive"][name].mean("stretch") for group in ("posterior", "prior")
        )
        assert abs(posterior.mean() - fit.observed_data[name].mean()) < 4 * posterior.std()
        assert prior.std() > 2 * posterior.std()


def test_kept_rasters_are_the_ones_summarised(fit):
    raster = as_raster(fit.replicates["x"].isel(chain=1, draw=7))
    assert raster.trial_lengths.tolist() == LENGTHS
    np.testing.assert_array_equal(compute_summaries(raster)["lag2"], fit.posterior_predictive["lag2"][1, 7])


def test_a_stored_fit_gives_the_same_replicates(plain_fit, fit, tmp_path):
    bb.save(fit, tmp_path / "fit.nc")
    again = bb.add_predictive(bb.load(tmp_path / "fit.nc"), 4, seed=3, progress=False)
    assert "replicates" not in again.children
    fresh = bb.add_predictive(plain_fit.copy(), 4, seed=3, progress=False)
    np.testing.assert_array_equal(again.posterior_predictive["rate"], fresh.posterior_predictive["rate"])


@pytest.mark.parametrize("group", ["prior_predictive", "posterior_predictive"])
def test_arviz_plots_take_the_groups(fit, group):
    every = az.plot_ppc_dist(fit, group=group, num_samples=3, backend="matplotlib")
    assert set(every.viz["plot"].data_vars) == set(fit.observed_data.data_vars)
    spread = az.plot_ppc_tstat(fit, var_names=["rate"], group=group, t_stat="std", backend="matplotlib")
    assert spread.viz["plot"]["rate"].item().lines
    pyplot.close("all")


def test_refusals(plain_fit, data):
    with pytest.raises(bb.InputError, match="takes a fit"):
        bb.add_predictive(data)
    with pytest.raises(bb.InputError, match="draws must be at least 1"):
        bb.add_predictive(plain_fit, 0)
    with pytest.raises(bb.InputError, match=r"BAR fit has no group `prior`.*Run fit_bar"):
        bb.add_predictive(xr.DataTree(xr.Dataset(attrs={"model": "bar"})))
    long = plain_fit.copy()
    long["constant_data/trial_length"] = xr.DataArray([10**10] * 3, dims="trial")
    with pytest.raises(bb.InputError, match=r"Keeping 200 rasters .* GB"):
        bb.add_predictive(long, rasters=True)
