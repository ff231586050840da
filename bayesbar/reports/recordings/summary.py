"""The tables and sentences about several recordings that the terminal and the report share."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.reports.fit.statements import summarise_draws
from bayesbar.support.intervals import LEVEL, TAILS
from bayesbar.support.rounding import MISSING, format_with_ci

_BOUNDS = ["median", "lower", "upper"]


def list_failures(fit: xr.DataTree) -> pd.DataFrame:
    """A row for each check that a recording failed."""
    if "checks" not in fit.children:
        return pd.DataFrame()
    rows = fit["checks"].to_dataset().drop_vars("adequate").to_dataframe(["recording", "check"])
    return rows[~rows["passed"].astype(bool)].drop(columns="passed").reset_index()


def describe_verdict(fit: xr.DataTree, model: str) -> list[str]:
    """The result of the checks, then which recordings show no edges."""
    group, failures = fit["recordings"].to_dataset(), list_failures(fit)
    count = group.sizes["recording"]
    if "checks" not in fit.children:
        sentences = [f"The {model} model was not checked. What follows holds only if the data follow it."]
    elif failures.empty:
        sentences = [f"All {count} recordings pass the checks of the {model} model."]
    else:
        sentences = [
            f"The {model} model fails its checks in {failures['recording'].nunique()} of {count} recordings. "
            "They are left out, but the others may break the model in the same way, so do not rely on the "
            "pooled posterior."
        ]
    if names := group["recording"].values[~group["edges_detected"].values].tolist():
        sentences.append(
            f"Left out, with no clear evidence of edges: {', '.join(names)}. The posterior describes only "
            "the others; sparse or weakly coupled networks are the likeliest to be left out."
        )
    return sentences


def get_reference_levels(fit: xr.DataTree) -> dict[str, str]:
    """The reference level of each categorical covariate."""
    if "covariates" not in fit.children:
        return {}
    levels = fit["covariates"].to_dataset()["reference"].to_series()
    return {str(name): level for name, level in levels.items() if level}


def describe_reference_levels(fit: xr.DataTree) -> str:
    levels = [f"{name} = {level}" for name, level in get_reference_levels(fit).items()]
    return f"The reference is {', '.join(levels)}." if levels else ""


def summarise_coefficients(fit: xr.DataTree) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The regression's parameters, as numbers and as text."""
    posterior = fit["posterior"].to_dataset()
    names = posterior["covariate"].values.tolist() if "coefficient" in posterior else []
    terms = [(name, posterior["coefficient"].sel(covariate=name)) for name in names]
    terms += [(name, posterior[name]) for name in ("intercept", "spread")]
    numbers = pd.DataFrame(
        [(name, *summarise_draws(draws), float((draws > 0).mean())) for name, draws in terms],
        columns=["parameter", *_BOUNDS, "probability_positive"],
    )
    probabilities = [_format_probability(value) for value in numbers["probability_positive"][: len(names)]]
    shown = numbers[["parameter"]].assign(
        **{f"median ({LEVEL:.0%} interval)": _format_bounds(numbers[_BOUNDS])},
        **{"probability above 0": [*probabilities, MISSING, MISSING]},
    )
    return numbers, shown


def summarise_recordings(fit: xr.DataTree) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each recording's size, covariates and estimates, as numbers and as text."""
    group, sizes = fit["recordings"].to_dataset(), fit["constant_data"].to_dataset()
    pooled = fit["posterior"].to_dataset()["p"].quantile([0.5, *TAILS], ("chain", "draw"))
    pooled_bounds = pooled.reindex(recording=group["recording"]).values.T
    separate_bounds = group["separate_p"].values[:, [1, 0, 2]]
    keys = pd.DataFrame({"recording": group["recording"], "N": sizes["n_nodes"], "T": sizes["n_steps"]})
    if "covariates" in fit.children:
        covariates = fit["covariates"].to_dataset()
        keys = pd.concat([keys, pd.DataFrame(covariates["value"], columns=covariates["name"].values)], axis=1)
    reasons = group["exclusion_reason"].values
    numbers = pd.DataFrame(
        np.c_[pooled_bounds, separate_bounds],
        columns=[f"{kind}_p_{bound}" for kind in ("pooled", "separate") for bound in _BOUNDS],
    ).assign(exclusion_reason=reasons)
    shown = pd.DataFrame(
        {"pooled p": _format_bounds(pooled_bounds), "separate p": _format_bounds(separate_bounds)}
    )
    if any(reasons):
        shown["left out"] = reasons
    return pd.concat([keys, numbers], axis=1), pd.concat([keys, shown], axis=1)


def _format_bounds(rows: pd.DataFrame | np.ndarray) -> list[str]:
    return [MISSING if np.isnan(row[0]) else format_with_ci(*row) for row in np.asarray(rows)]


def _format_probability(value: float) -> str:
    return "over 0.99" if value > 0.99 else "under 0.01" if value < 0.01 else f"{value:.2f}"
