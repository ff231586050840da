"""The prior draws and the sample of networks that a BAR fit keeps, and the processes that replicate it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.families.bar.estimators.design import project_rows
from bayesbar.families.bar.posterior.trace import Trace
from bayesbar.families.bar.prior import (
    DENSE_HYPERPARAMETERS,
    HYPERPARAMETERS,
    BARPrior,
    build_bar_prior,
    compute_noise_concentration,
)
from bayesbar.families.bar.process import BAR
from bayesbar.inference.fit import build_draws_dataset
from bayesbar.support.provenance import settings_of
from bayesbar.support.randomness import create_generator

_MAX_NETWORKS = 200  # the default count of replicates
_MAX_WEIGHTS = 2**18  # nonzero weights in all of them, at 8 bytes each


def build_prior_group(law: BARPrior, nodes: pd.Index, draws: int, seed: int) -> xr.Dataset:
    """Prior draws of the posterior's variables. Sums of Gamma variables replace the N² single weights."""
    rng, n = create_generator(seed, "bar prior"), len(nodes)
    hyperparameters = np.array([law.draw_hyperparameters(rng) for _ in range(draws)]).T
    p, shape, scale = hyperparameters[..., None]
    degrees = rng.binomial(n, p, (draws, n))
    negative_degrees = rng.binomial(degrees, 0.5 * law.signed)
    negative = rng.standard_gamma(shape * negative_degrees)
    edges = negative + rng.standard_gamma(shape * (degrees - negative_degrees))
    noise = rng.standard_gamma(compute_noise_concentration(shape, scale), (draws, n))
    scalars = {"coupling": np.mean(edges / (edges + noise), axis=1)}
    if not law.dense:
        scalars |= dict(zip(HYPERPARAMETERS, hyperparameters, strict=True))
    baseline = (negative + noise * rng.random((draws, n))) / (edges + noise)
    group = build_draws_dataset({name: values[None] for name, values in scalars.items()})
    return group.assign(baseline=(("chain", "draw", "target"), baseline[None])).assign_coords(
        target=nodes.to_numpy()
    )


def build_network_draws_group(trace: Trace) -> xr.Dataset:
    """The nonzero weights of evenly spaced draws: at least one per chain, within a fixed total size."""
    n_chains, n_rows = len(trace.baseline), trace.weights.shape[0]
    kept_count = n_rows // n_chains
    max_count = min(_MAX_NETWORKS, _MAX_WEIGHTS * n_rows // max(trace.weights.nnz, 1))
    per_chain = min(max(max_count // n_chains, 1), kept_count)
    kept = np.arange(per_chain) * kept_count // per_chain
    rows = trace.weights[(np.arange(n_chains)[:, None] * kept_count + kept).ravel()].tocsr()
    return xr.Dataset(
        {
            "edge_count": (("chain", "draw"), np.diff(rows.indptr).reshape(n_chains, per_chain)),
            "pair_index": ("edge", rows.indices.astype(np.int32)),  # target × N + source
            "weight": ("edge", rows.data),
        },
        {"chain": np.arange(n_chains), "draw": kept * trace.stride},
    )


def build_replicate_processes(
    fit: xr.DataTree, draws: xr.Dataset, group_name: str, seed: int
) -> Iterator[BAR]:
    """One network for each (chain, draw) of `draws`, a subset of the group "prior" or "posterior"."""
    settings, n = settings_of(fit), draws.sizes["target"]
    law = build_bar_prior(n, settings["prior"], settings["signed"])
    for index, (chain, draw) in enumerate(np.ndindex(draws["coupling"].shape)):
        point = draws.isel(chain=chain, draw=draw)
        if group_name == "prior":
            given = DENSE_HYPERPARAMETERS if law.dense else tuple(float(point[k]) for k in HYPERPARAMETERS)
            weights, lowest = law.draw_rows(n, given, create_generator(seed, "prior network", index))
            baseline = lowest - np.minimum(weights, 0).sum(axis=1)
        else:
            weights, baseline = _get_posterior_weights(fit, point), point["baseline"].values
        # Weights are stored in single precision, which can put a probability just outside [0, 1].
        yield BAR(*project_rows(weights, baseline, law.signed))


def _get_posterior_weights(fit: xr.DataTree, point: xr.Dataset) -> np.ndarray:
    if "weights" in point:
        return point["weights"].values.astype(float)
    group, n = fit["network_draws"].to_dataset(), point.sizes["target"]
    counts = group["edge_count"].values
    index = int(point["chain"]) * counts.shape[1] + group.indexes["draw"].get_loc(int(point["draw"]))
    edges = group.isel(edge=slice(*np.r_[0, counts.cumsum()][index : index + 2]))
    return np.bincount(edges["pair_index"], edges["weight"], n * n).astype(float).reshape(n, n)
