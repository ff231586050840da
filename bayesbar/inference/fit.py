"""The layout that every fit shares, and the sampling options that every fit takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesbar.data.raster import Raster
from bayesbar.data.statistics import Statistics
from bayesbar.inference.checks.results import Check, build_checks_dataset
from bayesbar.inference.diagnostics import compute_diagnostics
from bayesbar.support.errors import validate_integer, warn_caller
from bayesbar.support.limits import CHAIN_LIMITS, DRAW_LIMITS
from bayesbar.support.provenance import build_provenance
from bayesbar.support.resources import require_memory

_EXCERPT_STEPS = 500
_ACTIVITY_BLOCKS = 200
_BYTES_PER_DRAW = 1200  # at the peak: the sampler's trace, its statistics and the diagnostics' copies


def validate_sampling_size(draws: object, chains: object) -> tuple[int, int]:
    """Validate `draws` and `chains`."""
    draws = validate_integer("draws", draws, *DRAW_LIMITS)
    chains = validate_integer("chains", chains, *CHAIN_LIMITS)
    require_memory(
        _BYTES_PER_DRAW * draws * chains, f"Sampling {chains} chains of {draws:,} draws", "Use fewer draws."
    )
    return draws, chains


def build_draws_dataset(draws: Mapping[str, np.ndarray]) -> xr.Dataset:
    """A group of scalar draws, from (chain, draw) arrays."""
    n_chains, n_draws = next(iter(draws.values())).shape
    return xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in draws.items()},
        {"chain": np.arange(n_chains), "draw": np.arange(n_draws)},
        {"sample_dims": ["chain", "draw"]},
    )


def assemble_fit(
    data: Raster | Statistics,
    groups: Mapping[str, xr.Dataset | None],
    checks: Sequence[Check] | None,
    settings: Mapping[str, Any],
    extra_draws: Mapping[str, np.ndarray] | None = None,
    exceeded_work_limit: bool = False,
) -> xr.DataTree:
    """Add the `diagnostics`, `checks` and `constant_data` groups to a fit, and warn of any failure.

    Parameters
    ----------
    groups
        `posterior`, and any of `sample_stats`, `network`, `frequentist` and others. None is left out.
    settings
        What to record, `model` and `seed` included.
    also_monitor
        (chain, draw) arrays to diagnose besides the scalars of the posterior.
    """
    tree = {name: group for name, group in groups.items() if group is not None}
    scalars = {str(name): draws.values for name, draws in tree["posterior"].items() if draws.ndim == 2}
    diverging = tree.get("sample_stats", xr.Dataset()).get("diverging")
    divergences = 0 if diverging is None else int(diverging.values.sum())
    tree["diagnostics"] = compute_diagnostics(
        {**scalars, **(extra_draws or {})}, divergences, exceeded_work_limit
    )
    tree["constant_data"] = build_constant_data(data)
    if checks is not None:
        tree["checks"] = build_checks_dataset(checks, data.nodes)
        if failed := [check.name for check in checks if not check.passed]:
            message = (
                f"These data do not follow the model (failed checks: {', '.join(failed)}), "
                "so the posterior does not describe their network. See fit.checks."
            )
            warn_caller(message)
    evidence = tree.get("evidence")
    if evidence is not None and not evidence["density_determined"] and all(c.passed for c in checks or ()):
        warn_caller(f"{evidence.attrs['statement']} See fit.evidence.")
    if problems := tree["diagnostics"].attrs["trouble"]:
        warn_caller(f"{problems} More draws may help.")
    root = xr.Dataset(attrs=build_provenance("fit", **settings) | {"model": settings["model"]})
    return xr.DataTree.from_dict({"/": root, **tree})


def build_constant_data(data: Raster | Statistics) -> xr.Dataset:
    """Enough of the data for a report and for replicates of the same shape."""
    edges = np.linspace(0, data.n_steps, min(_ACTIVITY_BLOCKS, data.n_steps) + 1).astype(int)
    activity = np.add.reduceat(data.population, edges[:-1], dtype=float) / np.diff(edges) / data.n_nodes
    variables: dict[str, tuple[str | tuple[str, str], np.ndarray]] = {
        "rate": ("node", data.node_counts / data.n_steps),
        "trial_length": ("trial", data.trial_lengths),
        "activity": ("block", activity),
    }
    if isinstance(data, Raster):
        variables["excerpt"] = (("time", "node"), data.x[:_EXCERPT_STEPS].copy())
    return xr.Dataset(variables, {"node": data.nodes, "block": edges[:-1]})
