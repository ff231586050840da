"""Scoring what a method returned against the truth: one row per parameter."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesbar.families.registry import MODELS
from bayesbar.simulation.protocols import Truth
from bayesbar.studies.analysis.estimate_validation import (
    convert_scalar,
    select_valid_rows,
    validate_intervals,
)
from bayesbar.studies.analysis.network_scoring import NETWORK_NAMES, Arrays, score_network
from bayesbar.support.errors import InputError, format_names
from bayesbar.support.intervals import TAILS
from bayesbar.support.provenance import settings_of
from bayesbar.support.randomness import create_generator

_RANK_DRAWS = 100  # thinned to this many, draws are nearly independent, as uniform ranks need

type Row = dict[str, Any]


def score_result(
    result: Any,
    truth: Truth,
    seed: int,
    keep_draws: bool,
    observed_nodes: np.ndarray | None = None,
    held_out: tuple[Sequence[Row], str] = ((), ""),
) -> list[Row]:
    """The rows for a fit (a DataTree), or for estimates (a Dataset, a dict, or one number for p).

    Labels, edges and weights are scored on `observed_nodes`, which defaults to all nodes.
    `held_out` has the rows and the note of `score_held_out`.
    """
    truths = truth.scalars
    if isinstance(result, xr.DataTree) and "posterior" in result.children:
        arrays = (
            _extract_arrays(result["network"].dataset)
            if "network" in result.children
            else _summarise_network_draws(result)
        )
        rows, flags = list(_score_posterior(result, truths, seed, keep_draws)), _get_fit_flags(result)
    else:
        arrays = _extract_arrays(result)
        # A built-in estimator's verdict is only a flag. A user's is also recorded, like any other scalar.
        adequate = arrays.pop("adequate", None) if "safeguards" in arrays else arrays.get("adequate")
        rows, flags = list(_score_estimates(result, arrays, truths)), {}
        if "safeguards" in arrays:
            triggered = result["safeguard"].values[arrays["safeguards"]].tolist()
            flags = {"clipped": "clipped" in triggered, "note": " ".join(triggered)}
        if adequate is not None and adequate.dtype == bool and adequate.size == 1:
            flags |= {"checked": True, "inadequate": not adequate}
    if "mean_degree" in truths and all(row["parameter"] != "mean_degree" for row in rows):
        rows += [_convert_to_degree(row, truth.n_nodes) for row in rows if row["parameter"] == "p"]
    nodes = np.arange(truth.n_nodes) if observed_nodes is None else observed_nodes
    rows += [*score_network(arrays, truth, nodes), *held_out[0]]
    if not rows:
        names = format_names([*truths, "weights", "edge_probability", "excitatory"], 12)
        raise InputError(
            held_out[1] or f"The method returned nothing that can be scored. Return some of: {names}."
        )
    rows, note = select_valid_rows(rows)
    flags["note"] = " ".join(filter(None, [flags.get("note"), note, held_out[1]]))
    return [row | flags for row in rows]


def _extract_arrays(result: Any) -> dict[str, np.ndarray]:
    if isinstance(result, xr.Dataset):
        result = {name: result.variables[name] for name in result.data_vars}
    if isinstance(result, Mapping):
        return {str(name): np.asarray(_order_axes(value)) for name, value in result.items()}
    if np.size(result) == 1 and np.asarray(result).dtype.kind in "fiu":
        return {"p": np.asarray(result)}
    raise InputError(
        f"The method returned {type(result).__name__}. Return a number for p, a dict or Dataset of "
        "estimates, a DataTree with a posterior, or a PyMC model."
    )


def _order_axes(value: Any) -> Any:
    labelled = {"target", "source"} <= set(getattr(value, "dims", ()))
    return value.transpose("target", "source", ...) if labelled else value


def _summarise_network_draws(fit: xr.DataTree) -> dict[str, np.ndarray]:
    posterior = fit["posterior"].dataset
    names = [name for name in ("weights", "baseline", "excitatory") if name in posterior]
    means = _extract_arrays(posterior[names].mean(["chain", "draw"])) if names else {}
    if "weights" in posterior:
        bounds = posterior["weights"].quantile(TAILS, ["chain", "draw"], skipna=False)
        means["weights_interval"] = np.asarray(_order_axes(bounds.transpose(..., "quantile")))
    return {name.replace("excitatory", "excitatory_probability"): value for name, value in means.items()}


def _score_scalar(name: str, estimate: float, truth: float | None, bounds: ArrayLike | None = None) -> Row:
    row: Row = {"parameter": name, "estimate": float(estimate)}
    if truth is not None:
        row |= {"truth": truth, "error": row["estimate"] - truth}
    if bounds is not None:
        lower, upper = validate_intervals(f"{name}_interval", np.asarray(bounds)).tolist()
        row |= {"lower": lower, "upper": upper, "width": upper - lower}
        if truth is not None:
            row |= {"covered": float(lower <= truth <= upper), "intervals": 1}
    return row


def _convert_to_degree(density_row: Row, n_nodes: int) -> Row:
    """The row of the mean degree, N p."""
    names = ("truth", "estimate", "error", "lower", "upper", "width", "sd", "prior_sd")
    scaled = {name: n_nodes * density_row[name] for name in names if density_row.get(name) is not None}
    if draws := density_row.get("draws"):
        scaled["draws"] = (n_nodes * np.array(draws)).tolist()
    return density_row | scaled | {"parameter": "mean_degree"}


def _score_estimates(result: Any, arrays: Arrays, truths: Mapping[str, float]) -> Iterator[Row]:
    bounds = {name.removesuffix("_interval"): v for name, v in arrays.items() if name.endswith("_interval")}
    if isinstance(result, xr.Dataset) and "interval" in arrays:
        bounds = dict(zip(result["parameter"].values.tolist(), arrays["interval"], strict=True))
    for name, value in arrays.items():
        if name not in NETWORK_NAMES and (number := convert_scalar(name, value)) is not None:
            yield _score_scalar(name, number, truths.get(name), bounds.get(name))


def _score_posterior(fit: xr.DataTree, truths: Mapping[str, float], seed: int, keep: bool) -> Iterator[Row]:
    posterior = fit["posterior"].dataset.variables
    for name, truth in truths.items():
        if name not in posterior or posterior[name].ndim < 2 or set(posterior[name].shape[2:]) - {1}:
            continue
        chains = posterior[name].values.reshape(posterior[name].shape[:2])
        draws = chains.ravel()
        median, *bounds = np.quantile(draws, [0.5, *TAILS])
        thinned = draws[:: max(len(draws) // _RANK_DRAWS, 1)]
        # Randomised within the truth's rank, ties included, so that a calibrated rank is exactly uniform.
        jitter = create_generator(seed, f"rank of {name}").random() * (1 + np.count_nonzero(thinned == truth))
        rank = (np.count_nonzero(thinned < truth) + jitter) / (len(thinned) + 1)
        yield _score_scalar(name, median, truth, bounds) | {
            "sd": float(draws.std(ddof=1)),
            "prior_sd": _get_prior_sd(fit, name),
            "rank": rank,
            "draws": chains.tolist() if keep else None,
        }


def _get_prior_sd(fit: xr.DataTree, name: str) -> float | None:
    model = MODELS.get(fit.attrs.get("model", ""))
    if model and model.compute_prior_sd:
        return model.compute_prior_sd(settings_of(fit), name)
    has_draws = "prior" in fit.children and name in fit["prior"]
    return float(np.std(np.asarray(fit["prior"][name]), ddof=1)) if has_draws else None


def _get_fit_flags(fit: xr.DataTree) -> Row:
    if "diagnostics" in fit.children:
        diagnostics: Any = fit["diagnostics"].dataset
    else:
        from bayesbar.inference.diagnostics import (
            compute_diagnostics,  # loads ArviZ, which point estimates do not need
        )

        # An array is monitored through its mean.
        scalars = {
            str(name): draws.values.reshape(*draws.shape[:2], -1).mean(axis=2)
            for name, draws in fit["posterior"].dataset.items()
        }
        diverging = fit["sample_stats"].get("diverging") if "sample_stats" in fit.children else None
        diagnostics = compute_diagnostics(
            scalars, 0 if diverging is None else int(np.asarray(diverging).sum())
        )
    return {
        "unconverged": not diagnostics["converged"].item(),
        "r_hat": float(diagnostics["r_hat"].values.max()),
        "checked": "checks" in fit.children,
        "inadequate": "checks" in fit.children and not fit["checks"]["adequate"].item(),
        "note": settings_of(fit).get("likelihood", "") if "settings" in fit.attrs else "",
    }
