"""Recordings that depart from the paper's model, each with its realised density.

Unless a case says otherwise, λ = β = 0.4, r₊ = 0.75 and p is uniform on (0.1, 0.9).
"""

import numpy as np
import xarray as xr

import bayesbar as bb

LAM, MU, R_PLUS = 0.4, 0.16, 0.75
UNEQUAL_BASELINES = {"baseline_sd": 0.08 / np.sqrt(3)}
ALL_NUISANCES = {**UNEQUAL_BASELINES, "shared_input": 0.06, "self_weight": 0.1}
# What the robust model allows for: N, K, T and the process's options.
ALLOWED = {
    "paper long": (100, 100, 40_000, {}),
    "paper short": (200, 200, 10_000, {}),
    "half hidden": (160, 80, 60_000, {}),
    "three quarters hidden": (400, 100, 10_000, {}),
    "unequal baselines": (100, 100, 20_000, UNEQUAL_BASELINES),
    "shared input": (100, 100, 20_000, {"shared_input": 0.06}),
    "own past": (100, 100, 20_000, {"self_weight": 0.1}),
    "all four": (160, 80, 60_000, ALL_NUISANCES),
}
DEPARTURES = (
    "25 observed",
    "50 observed",
    "baseline sd 0.01",
    "baseline sd 0.02",
    "two blocks",
    "heavy out-degrees",
    "heavy in-degrees",
    "every second step",
    "four networks",
    "transposed",
)


def draw_seed(rng):
    return int(rng.integers(2**40))


def simulate_allowed(name, rng, r_plus=R_PLUS):
    """The raster and the process's p."""
    n_nodes, n_observed, n_steps, options = ALLOWED[name]
    process = bb.MeanField(n_nodes, MU, LAM, rng.uniform(0.1, 0.9), r_plus, **options)
    return bb.simulate(process, n_steps, draw_seed(rng), n_observed=n_observed).x, process.p


def draw_structured_graph(name, n_nodes, rng):
    if name == "two blocks":
        groups = rng.permutation(n_nodes) % 2
        probabilities = np.where(groups[:, None] == groups, 0.9, 0.1)
    else:
        # Pareto propensities of index 2, whose variance is infinite, before the cap at 1.
        degrees = np.minimum(rng.uniform(0.1, 0.5) * (1 + rng.pareto(2, n_nodes)) / 2, 1)
        probabilities = degrees[None, :] if name == "heavy out-degrees" else degrees[:, None]
    return rng.random((n_nodes, n_nodes)) < probabilities


def simulate_departure(name, n_steps, rng, n_nodes=100):
    """The raster and the realised density of the whole graph."""
    p, options = rng.uniform(0.1, 0.9), {}
    if name.startswith("baseline"):
        options["baseline_sd"] = float(name.split()[-1])
    elif name.startswith(("two", "heavy")):
        options["theta"] = draw_structured_graph(name, n_nodes, rng)
    process = bb.MeanField(n_nodes, MU, LAM, p, R_PLUS, **options)
    if name == "four networks":
        parts = [bb.simulate(process, n_steps // 4, draw_seed(rng)) for _ in range(4)]
        x = xr.DataArray(np.concatenate([part.x for part in parts]), dims=("time", "node"))
        trials = np.repeat(np.arange(4), n_steps // 4)
        return x.assign_coords(trial=("time", trials)), float(np.mean([part.theta for part in parts]))
    stride = 2 if name == "every second step" else 1
    data = bb.simulate(process, stride * n_steps, draw_seed(rng))
    x = data.x.values[::stride]
    if name.endswith("observed"):
        x = x[:, : int(name.split()[0])]
    return np.ascontiguousarray(x.T if name == "transposed" else x), float(data.theta.mean())


def simulate_without_edges(name, rng, n_nodes=100, n_steps=3000):
    if name == "independent":
        return (rng.random((n_steps, n_nodes)) < rng.uniform(0.1, 0.6, n_nodes)).astype(np.uint8)
    process = bb.MeanField(n_nodes, MU, LAM, rng.uniform(0.1, 0.9), R_PLUS)
    return rng.permutation(bb.simulate(process, n_steps, draw_seed(rng)).x.values)
