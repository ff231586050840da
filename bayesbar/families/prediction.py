"""One-step predictive probabilities and log scores, for fits and for point estimates."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.data.bin_width import collect_bin_widths
from bayesbar.data.input_types import RasterLike
from bayesbar.data.raster import Raster, as_raster
from bayesbar.data.statistics import Statistics
from bayesbar.families.registry import get_model
from bayesbar.inference.independent_nodes import METHOD_NAME
from bayesbar.inference.log_score import NamedPredictor, compute_min_probability, estimate_sum_error
from bayesbar.inference.predictor import LinearPredictor
from bayesbar.support.errors import InputError, validate_fraction
from bayesbar.support.provenance import build_provenance, settings_of
from bayesbar.support.resources import require_memory

_ASSUMED_STEPS = 500_000  # for an estimate that does not record its own; the bound is then 1e-6
_SMALLEST_BOUND = 1e-15  # so that 1 − min_probability is below 1 in double precision
_SUPPORTED = "Use a fit such as that of fit_bar, or indirect_ml, direct_ml or fit_independent_nodes."

type FitOrEstimate = xr.DataTree | xr.Dataset


class NoPredictorError(InputError):
    """The result does not define one-step probabilities."""


def predict_probabilities(
    fit: FitOrEstimate, data: RasterLike, *, min_probability: float | None = None
) -> xr.DataArray:
    """The probability that each node is 1 at each step, given the earlier rows of the same trial.

    Parameters
    ----------
    fit : DataTree or Dataset
        A fit, whose probabilities are averaged over its posterior, or an estimate with
        `weights(target, source)` and `baseline(target)`.
    data : Dataset, DataArray, DataFrame or (time, node) array
        It must have the fit's nodes, in any order.
    min_probability : float, optional
        Probabilities are clipped to this distance from 0 and 1. The default is ½/(T + 1) for T training
        steps, or 1e-6 for an estimate that does not record T.

    Returns
    -------
    DataArray
        `probability(time, node)`, in the order of `data`. It is NaN in each trial's first row.
    """
    predictor, raster = build_named_predictor(fit, min_probability), as_test_raster(data)
    _validate_bin_width(fit, data)
    require_memory(8 * raster.x.size, "Keeping every probability", "Use fewer rows, or compute_log_score.")
    values = np.full(raster.x.shape, np.nan)
    for rows, probabilities in predictor.iterate_probabilities(raster, predictor.select_rows(raster)):
        values[rows] = probabilities
    result = xr.DataArray(values, {"node": raster.nodes}, ("time", "node"), "probability")
    if isinstance(data, xr.Dataset | xr.DataArray):
        result = result.assign_coords({k: v.variable for k, v in data.coords.items() if v.dims == ("time",)})
    return result


def compute_log_score(
    fit: FitOrEstimate, test_data: RasterLike, *, min_probability: float | None = None
) -> xr.Dataset:
    """The mean log probability that a fit gives to held-out data, one step ahead. Higher is better.

    Parameters
    ----------
    fit : DataTree or Dataset
    test_data : Dataset, DataArray, DataFrame or (time, node) array
        Rows that the fit has not seen, with its nodes in any order. No trial's first row is scored.
    min_probability : float, optional
        As in `predict_probabilities`.

    Returns
    -------
    Dataset
        `log_score`, in nats per node and step; its standard error `log_score_se`, by batch means;
        `node_log_score(node)`; `n_transitions`; and the `clipped_fraction` of the probabilities.
    """
    predictor, raster = build_named_predictor(fit, min_probability), as_test_raster(test_data)
    _validate_bin_width(fit, test_data)
    rows = predictor.select_rows(raster)
    by_row, by_node, clipped_count = predictor.score_rows(raster, rows)
    site_count = len(rows) * raster.n_nodes
    return xr.Dataset(
        {
            "log_score": by_row.sum() / site_count,
            "log_score_se": estimate_sum_error(by_row) / site_count,
            "node_log_score": ("node", by_node / len(rows)),
            "n_transitions": len(rows),
            "clipped_fraction": clipped_count / site_count,
        },
        {"node": raster.nodes},
        build_provenance("estimate", method="compute_log_score", min_probability=predictor.min_probability),
    )


def as_test_raster(data: RasterLike) -> Raster:
    if isinstance(data, Statistics):
        raise InputError("Prediction needs the raster, not its statistics. Pass the raster.")
    return as_raster(data)


def build_named_predictor(fit: object, min_probability: float | None) -> NamedPredictor:
    """The predictor of a fit, through its model's spec, or of an estimate of a linear network."""
    require_one_recording(fit)
    settings = settings_of(fit) if "settings" in getattr(fit, "attrs", {}) else {}
    if min_probability is None:
        min_probability = compute_min_probability(settings.get("n_steps", _ASSUMED_STEPS))
    if not _SMALLEST_BOUND <= validate_fraction("min_probability", min_probability) < 0.5:
        raise InputError(
            f"min_probability must be from {_SMALLEST_BOUND:g} to below 0.5, not {min_probability!r}."
        )
    if isinstance(fit, xr.DataTree) and "model" in fit.attrs:
        model = get_model(fit.attrs["model"])
        if model.build_predictor is None:
            raise NoPredictorError(f"A {model.title} fit defines no one-step probabilities. {_SUPPORTED}")
        return NamedPredictor(
            model.build_predictor(fit), fit["constant_data"].indexes["node"], min_probability
        )
    # A simulated raster stores its true weights, which may be on another scale, beside `x`.
    is_linear = isinstance(fit, xr.Dataset) and ("weights" in fit or settings.get("method") == METHOD_NAME)
    if isinstance(fit, xr.Dataset) and is_linear and "x" not in fit and "baseline" in fit:
        return NamedPredictor(*_build_linear_predictor(fit), min_probability)
    raise NoPredictorError(f"This {type(fit).__name__} defines no one-step probabilities. {_SUPPORTED}")


def require_one_recording(fit: object) -> None:
    if isinstance(fit, xr.DataTree) and fit.attrs.get("kind") == "recordings":
        raise NoPredictorError(
            "A fit of several recordings keeps no network, so it cannot predict or simulate rasters. "
            "Fit one recording with fit_mean_field."
        )


def _validate_bin_width(fit: FitOrEstimate, data: RasterLike) -> None:
    expected = settings_of(fit).get("bin_width") if "settings" in fit.attrs else None
    for width in collect_bin_widths(data) if expected is not None else ():
        if not np.isclose(width, expected or 0, rtol=1e-4, atol=0):
            raise InputError(
                f"The fit has bin_width={expected:g}, but the data have {width:g}. Read them with the fit's."
            )


def _build_linear_predictor(estimate: xr.Dataset) -> tuple[LinearPredictor, pd.Index]:
    baseline, weights = estimate["baseline"], estimate.get("weights")
    if baseline.dims != ("target",) or (weights is not None and set(weights.dims) != {"target", "source"}):
        raise InputError("An estimate needs the dimensions weights(target, source) and baseline(target).")
    nodes = baseline.get_index("target")
    if weights is None:
        return LinearPredictor(np.zeros((1, len(nodes))), baseline.values), nodes
    order = weights.get_index("source").get_indexer(nodes)
    if weights.sizes["source"] != len(nodes) or (order < 0).any():
        raise InputError("The estimate's targets and sources differ. Pass the whole estimate.")
    matrix = weights.transpose("target", "source").values[:, order]
    if not (np.isfinite(matrix).all() and np.isfinite(baseline.values).all()):
        raise InputError("The estimate's weights and baseline must be finite. Set absent edges to 0.")
    return LinearPredictor(matrix, baseline.values), nodes
