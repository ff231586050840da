"""The spiking posterior on its own process, with hidden units and shared input."""

import numpy as np
import pytest

import bayesbar as bb
from bayesbar.support.resources import limit_to_one_thread

pytestmark = [pytest.mark.calibration, pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")]
FIRST_SEED = 900_000
N_NODES, N_OBSERVED, N_STEPS = 36, 24, 600_000


def fit_replicate(p, shared_input, seed):
    network = bb.SpikingNetwork.random(N_NODES, p, shared_input=shared_input, seed=seed)
    data = bb.simulate(network, N_STEPS, seed, n_observed=N_OBSERVED)
    with limit_to_one_thread():
        return data, bb.fit_spiking_network(data, chains=2, seed=seed, progress=False)


def test_intervals_cover_and_edge_probabilities_match_frequencies():
    covered, adequate, probabilities, edges = [], [], [], []
    is_pair = ~np.eye(N_OBSERVED, dtype=bool)
    for seed in range(FIRST_SEED, FIRST_SEED + 300):
        p = np.random.default_rng(seed).uniform(0.02, 0.2)
        data, fit = fit_replicate(p, 0.5, seed)
        lower, upper = np.quantile(fit.posterior.p, [0.05, 0.95])
        covered.append(lower <= p <= upper)
        adequate.append(bool(fit.checks.adequate))
        probabilities.extend(fit.network.edge_probability.values[is_pair])
        edges.extend(data.weights.values[is_pair] != 0)
    deciles = np.digitize(probabilities, np.arange(1, 10) / 10)
    counts = np.bincount(deciles)
    gaps = (np.bincount(deciles, edges) - np.bincount(deciles, probabilities)) / counts
    print(
        f"coverage {np.mean(covered):.3f}, adequate {np.mean(adequate):.3f}, gaps {gaps.round(3)} of {counts}"
    )
    assert 0.85 <= np.mean(covered) <= 0.95
    # The target is 0.07. A middle decile holds a few hundred pairs, so its frequency has sampling error.
    frequencies = np.bincount(deciles, edges) / counts
    assert (np.abs(gaps) <= 0.07 + 2 * np.sqrt(frequencies * (1 - frequencies) / counts)).all()
    assert np.mean(adequate) >= 0.97


def test_strong_shared_input_alone_gives_no_edge():
    fits = (fit_replicate(0, 1.0, seed)[1] for seed in range(FIRST_SEED, FIRST_SEED + 100))
    share = np.mean([fit.network.edge_probability.max() > 0.5 for fit in fits])
    print(f"fits with an edge: {share:.3f}")
    assert share <= 0.05
