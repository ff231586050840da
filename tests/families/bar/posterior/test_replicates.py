"""A BAR fit's prior group and replicates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesbar as bb
from bayesbar.families.bar.posterior import replicates
from bayesbar.families.bar.prior import build_bar_prior

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
DATA = bb.simulate(bb.BAR.random(5, 2, seed=1, negative_fraction=0.5), [400, 600], seed=1)
OPTIONS = {"draws": 40, "chains": 2, "checks": False, "seed": 1, "progress": False}


@pytest.mark.parametrize(("prior", "signed"), [("erdos_renyi", True), ("dense", False)])
def test_the_prior_group_has_the_law_of_whole_networks(prior, signed):
    law, rng = build_bar_prior(4, prior, signed), np.random.default_rng(1)
    group = replicates.build_prior_group(law, pd.RangeIndex(4), 2000, seed=1)
    rows = [law.draw_rows(4, law.draw_hyperparameters(rng), rng) for _ in range(2000)]
    coupling = [np.abs(weights).sum(axis=1).mean() for weights, _ in rows]
    baseline = [lowest[0] - np.minimum(weights[0], 0).sum() for weights, lowest in rows]
    assert stats.ks_2samp(group.coupling[0], coupling).pvalue > 1e-4
    assert stats.ks_2samp(group.baseline[0, :, 0], baseline).pvalue > 1e-4


def test_the_stored_networks_are_posterior_draws_within_a_fixed_size(monkeypatch):
    monkeypatch.setattr(replicates, "_MAX_WEIGHTS", 100)
    fit, full = bb.fit_bar(DATA, **OPTIONS), bb.fit_bar(DATA, keep_weights=True, **OPTIONS)
    assert 50 < fit.network_draws.weight.size < 150
    draws = fit.posterior.to_dataset().sel(draw=fit.network_draws.draw.values)
    actual = [process.weights for process in replicates.build_replicate_processes(fit, draws, "posterior", 1)]
    expected = full.posterior.weights.sel(draw=draws.draw).values.reshape(-1, 5, 5)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"prior": "dense", "keep_weights": True}])
def test_posterior_replicates_match_each_node_and_prior_replicates_vary_more(options):
    fit = bb.add_predictive(bb.fit_bar(DATA, **OPTIONS | options), 40, seed=1, progress=False)
    for name in "rate", "own_past":
        posterior, prior = (fit[f"{group}_predictive"][name] for group in ("posterior", "prior"))
        spread = posterior.std(["chain", "draw"])
        assert (abs(posterior.mean(["chain", "draw"]) - fit.observed_data[name]) < 4 * spread).all()
        assert prior.std(["chain", "draw"]).mean() > 1.3 * spread.mean()
