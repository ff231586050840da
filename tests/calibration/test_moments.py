"""How often the moment estimator's 90% bootstrap intervals hold the truth."""

import numpy as np
import pytest

import bayesbar as bb

pytestmark = pytest.mark.calibration

RUNS, RASTERS = 400, 40
# Four standard errors below 0.88: the intervals are approximate, and are allowed two points of that.
MIN_COVERAGE = 0.88 - 4 * np.sqrt(0.9 * 0.1 / RUNS)

# N or (N, K), T, Δ, symmetric, and (λ, β, p, r₊), or None to draw them uniformly for each run.
SETTINGS = [
    (100, 2000, 1, False, (0.5, 0.5, 0.5, 0.5)),
    (100, 2000, 1, False, (0.5, 0.5, 0.5, 0.75)),
    (100, 2000, 1, False, (0.5, 0.5, 0.5, 0.4)),
    (100, 2000, "log", False, (0.5, 0.5, 0.5, 0.75)),
    (40, 5000, 1, False, (0.15, 0.3, 0.85, 1.0)),
    (40, 5000, 1, False, (0.9, 0.02, 0.3, 0.8)),
    (100, 1000, 1, False, None),
    (300, 150, 1, False, None),
    (15, 5000, 1, False, None),
    (50, 2000, 1, True, None),
    ((200, 50), 5000, 1, False, (0.4, 0.4, 0.5, 0.75)),
    ((100, 50), 2000, 1, False, None),
]


@pytest.mark.parametrize(("n_nodes", "n_steps", "delta", "symmetric", "fixed"), SETTINGS, ids=str)
def test_intervals_cover(n_nodes, n_steps, delta, symmetric, fixed):
    n_nodes, n_observed = np.broadcast_to(n_nodes, 2).tolist()
    rng = np.random.default_rng([2027, n_nodes, n_steps])
    truths, intervals = [], []
    for data_seed, seed in rng.integers(2**62, size=(RUNS, 2)).tolist():
        lam, beta, p, r_plus = fixed or (*rng.uniform(0.01, 0.99, 3), rng.choice([0.3, 0.5, 0.75, 1]))
        process = bb.MeanField(n_nodes, beta * lam, lam, p, r_plus, symmetric)
        data = bb.simulate(process, n_steps, data_seed, n_observed=n_observed)
        estimate = bb.moments(
            data,
            r_plus,
            delta,
            n_population=n_nodes,
            bootstrap=RASTERS,
            symmetric=symmetric,
            seed=seed,
            progress=False,
        )
        truths.append([beta * lam, lam, p])
        intervals.append(estimate.interval.values)
    lower, upper = np.moveaxis(intervals, -1, 0)
    coverage = np.mean((lower <= truths) & (truths <= upper), axis=0)
    width = np.median(upper - lower, axis=0)
    print(f"coverage of μ, λ, p: {coverage.round(3)}; median width: {width.round(3)}; {RUNS} runs")
    assert (coverage >= MIN_COVERAGE).all()
    assert coverage.min() < 1  # intervals that always cover say nothing
