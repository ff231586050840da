"""Rasters that leave a network's law in one known way, from a simulator independent of the package's."""

import numpy as np

# Each departure, and the check that is meant to catch it.
DEPARTURES = {
    "uneven baselines": "rate_spread",
    "shared input": "same_step",
    "own past": "own_past",
    "second lag": "memory",
    "drift": "drift",
    "dead node": "extreme_rate",
}


def simulate_misspecified(network, n_steps, departure, seed, size=0.05):
    """Simulate a `BAR` whose firing probabilities are disturbed by about `size`."""
    rng, n = np.random.default_rng(seed), network.n_nodes
    weights, baseline = network.weights, np.tile(network.baseline, (n_steps, 1))
    second = size if departure == "second lag" else 0.0
    baseline -= second / 2
    if departure == "uneven baselines":
        baseline += rng.normal(0, size, n)
    elif departure == "shared input":
        baseline += rng.choice([-size, size], (n_steps, 1))
    elif departure == "own past":
        weights, baseline = weights + size * np.eye(n), baseline - size / 2
    elif departure == "drift":
        baseline += np.linspace(-size, size, n_steps)[:, None]
    elif departure == "dead node":
        baseline[:, rng.integers(n)] = -np.inf
    thresholds = rng.random((n_steps, n)) - baseline
    x = np.empty((n_steps, n), np.uint8)
    last = before = rng.random(n) < 0.5
    for t in range(n_steps):
        x[t] = weights @ last + second * before > thresholds[t]
        before, last = last, x[t]
    return x
