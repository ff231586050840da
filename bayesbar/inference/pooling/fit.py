"""Assembles a fit of several recordings from each one's likelihood and checks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from bayesbar.data.raster import Raster
from bayesbar.inference.checks.results import Check, build_checks_dataset
from bayesbar.inference.diagnostics import compute_diagnostics
from bayesbar.inference.fit import build_constant_data
from bayesbar.inference.pooling.covariates import build_design
from bayesbar.inference.pooling.likelihood import LogitLikelihood
from bayesbar.support.errors import InputError, format_names, warn_caller
from bayesbar.support.intervals import TAILS
from bayesbar.support.provenance import build_provenance


class RecordingResult(NamedTuple):
    """What a family computes from one recording alone."""

    likelihood: LogitLikelihood
    likelihood_name: str
    edges_detected: bool
    checks: Sequence[Check] | None

    @property
    def failed_checks(self) -> list[str]:
        return [check.name for check in self.checks or () if not check.passed]

    @property
    def exclusion_reason(self) -> str:
        """Why the recording is left out of the regression, or nothing if it is not."""
        if self.failed_checks:
            return f"failed checks: {', '.join(self.failed_checks)}"
        # Without edges p is undefined, and the likelihood's shape is that of the other parameters' prior.
        return "" if self.edges_detected else "no clear evidence of edges"


def build_pooled_design(results: Mapping[str, RecordingResult], table: pd.DataFrame) -> pd.DataFrame:
    """The design matrix of the recordings that can be pooled."""
    pooled = table[[not result.exclusion_reason for result in results.values()]]
    try:
        design = build_design(pooled)
        for name, column in table.select_dtypes("category").items():
            if missing := sorted(set(column) - set(pooled[name]), key=str):  # the reference could change
                raise InputError(
                    f"No recording has {name} = {missing[0]}. Leave out that level's recordings."
                )
        return design
    except InputError as error:
        raise InputError(f"{describe_exclusions(results)} Among the rest: {error}") from None


def describe_exclusions(results: Mapping[str, RecordingResult]) -> str:
    reasons = [
        f"{name} ({reason})" for name, result in results.items() if (reason := result.exclusion_reason)
    ]
    if not reasons:
        return ""
    return f"{len(reasons)} of {len(results)} recordings cannot be pooled: {format_names(reasons)}."


def build_recordings_constant_data(rasters: Mapping[str, Raster]) -> xr.Dataset:
    """Each recording's size, and enough of its data to identify it."""
    parts = [build_constant_data(raster) for raster in rasters.values()]
    return xr.Dataset(
        {
            "n_nodes": ("recording", [raster.n_nodes for raster in rasters.values()]),
            "n_steps": ("recording", [raster.n_steps for raster in rasters.values()]),
            "rate": ("recording", [float(part["rate"].mean()) for part in parts]),
            "trial_length": ("trial", np.concatenate([part["trial_length"] for part in parts])),
            "activity": ("block", np.concatenate([part["activity"] for part in parts])),
        },
        {"recording": list(rasters)},
    )


def assemble_recordings_fit(
    rasters: Mapping[str, Raster],
    results: Mapping[str, RecordingResult],
    table: pd.DataFrame,
    groups: Mapping[str, xr.Dataset],
    settings: Mapping[str, object],
) -> xr.DataTree:
    """Add the per-recording groups and the diagnostics to the regression's `groups`, and warn of failures."""
    tree = dict(groups)
    draws = {}
    for name, values in tree["posterior"].items():
        if values.ndim == 2:
            draws[str(name)] = values.values
        else:
            labels = values[values.dims[-1]].values
            draws |= {f"{name}[{label}]": values.values[..., k] for k, label in enumerate(labels)}
    tree["diagnostics"] = compute_diagnostics(draws, int(tree["sample_stats"]["diverging"].sum()))
    tree["recordings"] = _build_recordings_group(results)
    tree["constant_data"] = build_recordings_constant_data(rasters)
    tree["observed_data"] = xr.Dataset(
        {"x": tree["constant_data"]["rate"].sel(recording=tree["posterior"]["recording"])}
    )
    if len(table.columns):
        tree["covariates"] = _build_covariates_group(table)
    if settings["checks"]:
        tree["checks"] = _build_checks_group(rasters, results)

    if any(result.failed_checks for result in results.values()):
        warn_caller(
            f"{describe_exclusions(results)} The others may break the model in the same way, so do not rely "
            "on the pooled posterior. See fit.checks."
        )
    elif exclusions := describe_exclusions(results):
        warn_caller(f"{exclusions} The posterior describes only the others. See fit.recordings.")
    if problems := tree["diagnostics"].attrs["trouble"]:
        warn_caller(f"{problems} More draws may help.")
    root = xr.Dataset(attrs=build_provenance("recordings", **settings))
    return xr.DataTree.from_dict({"/": root, **tree})


def _build_recordings_group(results: Mapping[str, RecordingResult]) -> xr.Dataset:
    levels = np.array([TAILS[0], 0.5, TAILS[1]])
    separate = [
        np.full(3, np.nan) if result.exclusion_reason else result.likelihood.compute_logit_quantiles(levels)
        for result in results.values()
    ]
    return xr.Dataset(
        {
            "pooled": ("recording", [not result.exclusion_reason for result in results.values()]),
            "exclusion_reason": ("recording", [result.exclusion_reason for result in results.values()]),
            "edges_detected": ("recording", [result.edges_detected for result in results.values()]),
            "likelihood": ("recording", [result.likelihood_name for result in results.values()]),
            "separate_p": (("recording", "quantile"), expit(separate)),
        },
        {"recording": list(results), "quantile": levels.round(6)},
    )


def _build_covariates_group(table: pd.DataFrame) -> xr.Dataset:
    """The values as text, along a dimension, since a user's name may not be valid for a netCDF variable."""
    text = table.astype(object).map(lambda value: f"{value:.10g}" if isinstance(value, float) else str(value))
    references = [
        str(column.sort_values().iloc[0]) if column.dtype == "category" else "" for _, column in table.items()
    ]
    return xr.Dataset(
        {"value": (("recording", "name"), text.to_numpy(str)), "reference": ("name", references)},
        {"recording": table.index.tolist(), "name": table.columns.tolist()},
    )


def _build_checks_group(rasters: Mapping[str, Raster], results: Mapping[str, RecordingResult]) -> xr.Dataset:
    """Over (recording, check). A check that does not apply to a recording passes, with a score of NaN."""
    fill_values = {"passed": True, "score": np.nan, "limit": np.nan, "finding": "", "advice": ""}
    parts = [
        build_checks_dataset(result.checks or (), rasters[name].nodes)[list(fill_values)]
        for name, result in results.items()
    ]
    group = xr.concat(parts, "recording", join="outer", fill_value=fill_values)
    return group.assign(adequate=bool(group["passed"].all())).assign_coords(recording=list(results))
