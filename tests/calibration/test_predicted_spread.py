"""`posterior_sd`, and so `required_steps`, against the posterior itself."""

import numpy as np
import pytest

import bayesbar as bb

pytestmark = [pytest.mark.calibration, pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")]

RUNS = 8
TOLERANCE = 1.3  # the prediction is a heuristic; a median of 8 runs also varies by some percent


@pytest.mark.parametrize(
    ("n_nodes", "p", "r_plus", "symmetric", "sd"),
    [
        (300, 0.5, 0.75, False, 0.04),
        (100, 0.3, 0.5, False, 0.03),
        (100, 0.5, 0.5, True, 0.03),
        (40, 0.1, 0.5, False, 0.012),
        (40, 0.5, 0.3, False, 0.016),
        (40, 0.9, 1.0, False, 0.01),
        (40, 0.5, 0.75, True, 0.022),
    ],
)
@pytest.mark.parametrize("assumptions", ["robust", "paper"])
def test_the_required_steps_give_the_asked_spread(n_nodes, p, r_plus, symmetric, sd, assumptions):
    process = bb.MeanField(n_nodes, 0.16, 0.4, p, r_plus, symmetric)
    n_steps, spreads = bb.required_steps(process, sd, assumptions=assumptions), []
    options = {"symmetric": symmetric, "draws": 500, "chains": 2, "checks": False, "progress": False}
    for seed in range(RUNS):
        fit = bb.fit_mean_field(
            bb.simulate(process, n_steps, seed), r_plus, assumptions=assumptions, seed=seed, **options
        )
        spreads.append(float(fit.posterior.p.std()))
    ratio = np.median(spreads) / sd
    print(f"T = {n_steps:,}, {bb.settings_of(fit)['likelihood']}: posterior sd / asked sd = {ratio:.2f}")
    assert 1 / TOLERANCE < ratio < TOLERANCE
