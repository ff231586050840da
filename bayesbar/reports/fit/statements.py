"""Sentences about a fit that the terminal and the report share. Each is empty if the fit lacks its group."""

import numpy as np
import xarray as xr

from bayesbar.support.intervals import LEVEL, TAILS
from bayesbar.support.rounding import format_interval, format_rounded, format_significant


def is_density_undetermined(fit: xr.DataTree) -> bool:
    return "evidence" in fit.children and not fit["evidence"]["density_determined"]


def describe_evidence(fit: xr.DataTree) -> str:
    return str(fit["evidence"].attrs["statement"]) if "evidence" in fit.children else ""


def describe_assumptions(fit: xr.DataTree) -> str:
    """What the posterior assumes that its checks cannot confirm."""
    return str(fit["posterior"].attrs.get("assumptions", ""))


def describe_nuisances(fit: xr.DataTree) -> str:
    if "nuisance" not in fit.children:
        return ""
    group = fit["nuisance"].to_dataset()
    lower, upper = np.quantile(group["n_population"], TAILS)
    n_nodes = f"{upper:,.0f}" if round(lower) == round(upper) else f"{lower:,.0f} to {upper:,.0f}"
    n_factors = group.sizes["factor"]
    return (
        f"Allowed for: a whole network of {n_nodes} nodes; baselines with a standard deviation of about "
        f"{format_significant(float(group['baseline_sd'].median()), 2)}; a mean weight of "
        f"{format_significant(float(group['own_weight'].mean()), 2)} on a node's own past; and "
        f"{n_factors or 'no'} clear factor{'s' * (n_factors > 1)} of shared input."
    )


def describe_paper_posterior(fit: xr.DataTree) -> str:
    if "paper" not in fit.children:
        return ""
    group = fit["paper"].to_dataset()
    label = f"the paper's assumptions ({group.attrs['assumptions']})"
    if not group["adequate"]:
        return (
            f"The data contradict {label}; failed checks: {group.attrs['failed_checks']}. Its p is withheld."
        )
    warning = "" if group["converged"] else " Its sampler had trouble."
    return (
        f"Under {label}, p would be {format_posterior(group['p'])}. That draws on the spread of the "
        f"rates, and can be confidently wrong: the data cannot confirm those assumptions.{warning}"
    )


def summarise_draws(draws: xr.DataArray) -> tuple[float, float, float]:
    """The median and the bounds of the equal-tailed interval."""
    median, lower, upper = np.quantile(draws, [0.5, *TAILS]).tolist()
    return median, lower, upper


def format_posterior(draws: xr.DataArray) -> str:
    median, lower, upper = summarise_draws(draws)
    bounds = format_interval(lower, upper)
    return f"{format_rounded(median, upper - lower)} (posterior median; {LEVEL:.0%} interval {bounds})"
