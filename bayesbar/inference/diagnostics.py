"""Convergence diagnostics: R-hat, effective sample sizes and divergences."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayesbar.support.errors import format_names

# The advice of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100


def compute_diagnostics(
    draws: Mapping[str, np.ndarray], divergences: int, exceeded_work_limit: bool = False
) -> xr.Dataset:
    """The `diagnostics` group, from one (chain, draw) array per monitored quantity."""
    names = np.array(list(draws))
    stacked = np.array(list(draws.values()), float)
    _, n_chains, n_draws = stacked.shape
    # R-hat needs two chains; a single one is compared with itself, half against half.
    split = stacked if n_chains > 1 else stacked[..., n_draws % 2 :].reshape(len(names), 2, -1)
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(
            array_stats.rhat(split), nan=np.inf, posinf=np.inf
        )  # NaN: the draws are constant
        bulk = np.nan_to_num(array_stats.ess(stacked, method="bulk"))
        tail = np.nan_to_num(array_stats.ess(stacked, method="tail", prob=(0.05, 0.95)))

    problems = ["it exceeded its work limit, as it can on data that break the model"] * exceeded_work_limit
    if (unmixed := r_hat > MAX_R_HAT).any():
        problems.append(f"R-hat is up to {r_hat.max():.3f} for {format_names(names[unmixed].tolist())}")
    if (is_low := (ess := np.minimum(bulk, tail)) < MIN_ESS_PER_CHAIN * n_chains).any():
        problems.append(
            f"effective draws are as few as {ess.min():.0f} for {format_names(names[is_low].tolist())}"
        )
    if divergences:
        problems.append(f"{divergences:,} of {n_chains * n_draws:,} transitions diverged")
    return xr.Dataset(
        {
            "r_hat": ("parameter", r_hat),
            "ess_bulk": ("parameter", bulk),
            "ess_tail": ("parameter", tail),
            "divergences": divergences,
            "converged": not problems,
        },
        {"parameter": names},
        {"trouble": f"The sampler had trouble: {'; '.join(problems)}." if problems else ""},
    )
