"""Held-out scores against the true process, and the model that cross-validation selects."""

import secrets

import arviz_stats
import numpy as np
import pytest
import xarray as xr

import bayesbar as bb

pytestmark = [pytest.mark.calibration, pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")]
SAMPLING = {"draws": 50, "chains": 1, "progress": False}  # a score needs only posterior means
RUN_COUNT = 10
GENERATORS = {  # from the simplest model to the most complex
    "independent": lambda seed: (
        bb.BAR(np.zeros((20, 20)), np.random.default_rng(seed).uniform(0.1, 0.5, 20)),
        5000,
    ),
    "mean-field": lambda seed: (bb.MeanField(50, 0.25, 0.5, 0.5, 0.5).realise(seed), 20_000),
    "BAR": lambda seed: (bb.BAR.random(20, 5, seed), 5000),
}


def select_model(data, seed):
    """The simplest model within two standard errors of the best, and ArviZ's table."""
    results = {
        "independent": bb.cross_validate(data, bb.fit_independent_nodes, progress=False),
        "mean-field": bb.cross_validate(data, bb.fit_mean_field, seed=seed, **SAMPLING),
        "BAR": bb.cross_validate(data, bb.fit_bar, seed=seed, thin=1, **SAMPLING),
    }
    table = arviz_stats.compare(results, round_to="none")
    return next(name for name in results if -table.elpd_diff[name] <= 2 * table.dse[name]), table


@pytest.mark.parametrize("name", GENERATORS)
def test_cross_validation_selects_the_generating_model(name):
    selected = []
    for seed in (secrets.randbits(32) for _ in range(RUN_COUNT)):
        model, table = select_model(bb.simulate(*GENERATORS[name](seed), seed=seed), seed)
        print(name, seed, model, (table.elpd_diff / table.dse).dropna().round(1).to_dict())
        selected.append(model)
    assert selected.count(name) >= 0.7 * RUN_COUNT  # at a true rate of 95%, this fails once in 1000


@pytest.mark.parametrize("name", GENERATORS)
def test_no_fit_beats_the_true_process(name):
    seed = secrets.randbits(32)
    process, n_steps = GENERATORS[name](seed)
    training, test = np.split(bb.simulate(process, n_steps + 50_000, seed=seed).x.values, [n_steps])
    truth = process.get_truth()
    true_network = xr.Dataset(
        {"weights": (("target", "source"), truth.get_weights()), "baseline": ("target", truth.get_baseline())}
    )

    def score_rows(fit):
        return np.log(np.abs(bb.predict_probabilities(fit, test).values - (1 - test)))[1:].mean(axis=1)

    options = SAMPLING | {"checks": False, "seed": seed}
    fits = {
        "independent": bb.fit_independent_nodes(training),
        "robust": bb.fit_mean_field(training, **options),
        "paper": bb.fit_mean_field(training, assumptions="paper", **options),
        "BAR": bb.fit_bar(training, thin=1, **options),
        "indirect ML": bb.indirect_ml(training),
        "least squares": bb.indirect_ml(training, project=False),
        "direct ML": bb.direct_ml(training, progress=False),
    }
    true_scores = score_rows(true_network)
    for label, fit in fits.items():
        losses = (true_scores - score_rows(fit))[: 100 * 499].reshape(100, -1).mean(axis=1)
        error = losses.std(ddof=1) / 10
        print(
            f"{name}, seed {seed}, {label}: loses {1e4 * losses.mean():.2f} ± {1e4 * error:.2f} × 1e-4 nats"
        )
        assert losses.mean() > -4 * error
