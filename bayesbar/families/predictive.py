"""Prior and posterior predictive groups, from the real simulator."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import xarray as xr

from bayesbar.data.raster import as_raster
from bayesbar.families.prediction import require_one_recording
from bayesbar.families.registry import get_model
from bayesbar.inference.checks.summaries import compute_summaries
from bayesbar.simulation.protocols import Process
from bayesbar.simulation.simulate import simulate
from bayesbar.support.errors import InputError, validate_boolean, validate_integer
from bayesbar.support.progress import track_progress
from bayesbar.support.randomness import derive_stream_key, resolve_seed
from bayesbar.support.resources import require_memory


def add_predictive(
    fit: xr.DataTree,
    draws: int = 200,
    *,
    rasters: bool = False,
    seed: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Add `prior_predictive` and `posterior_predictive` groups to a mean-field or BAR fit, and return it.

    Each replicate has one draw's parameters and the data's trial lengths. A mean-field replicate has a new
    graph and new labels, so its node 3 is not the data's node 3: compare distributions over nodes. The
    posterior replicates of a robust fit also have its hidden nodes, baselines, self weight and leading
    shared input. A posterior replicate of a BAR fit has one draw's network, on the data's nodes.

    Parameters
    ----------
    fit : DataTree
        From `fit_mean_field` or `fit_bar`. It is changed in place.
    draws : int
        Replicates in each group. They are spread evenly over the draws of each chain, so the number is
        rounded up to a multiple of the chains, and is at most the number of draws. A BAR fit without
        `keep_weights` has at most 200 posterior networks, and fewer if they have over 1,300 edges each.
    rasters : bool
        Whether to keep the posterior's replicates themselves, as `replicates.x(chain, draw, time, node)`.
    seed : int, optional
    progress : bool

    Returns
    -------
    DataTree
        The fit. Both groups hold the statistics of `observed_data`: `rate` and `own_past` by node, and
        `activity`, `synchrony`, `lag1` and `lag2` by stretch of time.
    """
    require_one_recording(fit)
    if not isinstance(fit, xr.DataTree) or "model" not in fit.attrs:
        raise InputError(
            f"add_predictive takes a fit, such as that of fit_bar, not this {type(fit).__name__}."
        )
    model = get_model(fit.attrs["model"])
    if isinstance(build_replicates := model.build_replicates, str):
        raise InputError(f"add_predictive does not take a {model.title} fit. {build_replicates}".strip())
    draws, seed = validate_integer("draws", draws, maximum=10**6), resolve_seed(seed)
    if missing := [name for name in ("prior", "observed_data") if name not in fit.children]:
        raise InputError(
            f"This {model.title} fit has no group `{missing[0]}`, which bayesbar 0.1.0 did not store. "
            f"Run {model.fit_method} on its data again; settings_of(fit) gives its options and seed."
        )
    available = {name: fit[name].to_dataset() for name in ("prior", "posterior")}
    if "network_draws" in fit.children:
        available["posterior"] = available["posterior"].sel(draw=fit["network_draws"]["draw"].values)
    chosen = {name: _thin_draws(group, draws) for name, group in available.items()}
    observed, lengths = fit["observed_data"].to_dataset(), np.asarray(fit["constant_data/trial_length"])
    total = sum(math.prod(_get_sample_shape(group)) for group in chosen.values())
    require_memory(total * observed.nbytes, f"The statistics of {total:,} replicates", "Ask for fewer draws.")
    kept = None
    if validate_boolean("rasters", rasters):
        shape = (*_get_sample_shape(chosen["posterior"]), int(lengths.sum()), observed.sizes["node"])
        what = f"{shape[0] * shape[1]:,} rasters of {shape[2]:,} × {shape[3]:,}"
        require_memory(np.prod(shape, dtype=float), f"Keeping {what}", "Ask for fewer draws.")
        kept = np.empty(shape, np.uint8)

    groups = {}
    with track_progress("Simulating replicates", total, progress) as advance:
        for name, group in chosen.items():
            processes, out = build_replicates(fit, group, name, seed), kept if name == "posterior" else None
            groups[f"{name}_predictive"] = _simulate_statistics(
                fit, group, processes, name, seed, out, advance
            )
    if kept is not None:
        coords: dict[Any, Any] = {**_get_sample_coords(chosen["posterior"]), "node": observed["node"]}
        coords["trial"] = ("time", np.repeat(np.arange(len(lengths)), lengths))
        groups["replicates"] = xr.Dataset({"x": (("chain", "draw", "time", "node"), kept)}, coords)
    elif "replicates" in fit.children:
        del fit["replicates"]  # they would not match the new statistics
    for name, group in groups.items():
        fit[name] = xr.DataTree(group.assign_attrs(sample_dims=["chain", "draw"], seed=str(seed)))
    return fit


def _get_sample_shape(group: xr.Dataset) -> tuple[int, int]:
    return group.sizes["chain"], group.sizes["draw"]


def _get_sample_coords(group: xr.Dataset) -> dict[str, xr.DataArray]:
    return {name: group[name] for name in ("chain", "draw")}


def _thin_draws(group: xr.Dataset, draws: int) -> xr.Dataset:
    per_chain = min(-(-draws // group.sizes["chain"]), group.sizes["draw"])
    return group.isel(draw=np.arange(per_chain) * group.sizes["draw"] // per_chain)


def _simulate_statistics(
    fit: xr.DataTree,
    draws: xr.Dataset,
    processes: Iterable[Process],
    purpose: str,
    seed: int,
    kept: np.ndarray | None,
    advance: Callable[[int], None],
) -> xr.Dataset:
    """The statistics of one simulated raster for each draw."""
    observed, lengths = fit["observed_data"].to_dataset(), np.asarray(fit["constant_data/trial_length"])
    shape, n = _get_sample_shape(draws), observed.sizes["node"]
    values = {name: np.empty(shape + statistic.shape) for name, statistic in observed.items()}
    for index, (position, process) in enumerate(zip(np.ndindex(shape), processes, strict=True)):
        replicate_seed = int(derive_stream_key(seed, purpose, index))
        raster = as_raster(simulate(process, lengths.tolist(), replicate_seed, n_observed=n))
        replicate = compute_summaries(raster)
        for name in values:
            values[name][position] = replicate[name].values
        if kept is not None:
            kept[position] = raster.x
        advance(1)
    variables = {name: (("chain", "draw", *observed[name].dims), array) for name, array in values.items()}
    return xr.Dataset(variables, {**_get_sample_coords(draws), **observed.coords})
