"""The rows of a method's cross-validated log score, which needs no truth."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from bayesbar.data.raster import as_raster
from bayesbar.families.cross_validation import score_folds
from bayesbar.families.prediction import NoPredictorError, build_named_predictor
from bayesbar.inference.independent_nodes import fit_independent_nodes
from bayesbar.inference.log_score import sum_batches
from bayesbar.studies.analysis.scoring import Row
from bayesbar.support.errors import InputError

SCORE_NAME, GAIN_NAME = "held_out_log_score", "held_out_gain"


def score_held_out(
    result: object, fit_method: Callable[[xr.Dataset], object], data: object, n_folds: int
) -> tuple[list[Row], str]:
    """Rows for the score and its gain over independent nodes, if `result` predicts, and a note on them."""
    raster = as_raster(data)
    try:
        build_named_predictor(_label_estimate(result), None)
        held_out = score_folds(raster, lambda part, _: _label_estimate(fit_method(part)), n_folds, False)
    except NoPredictorError:
        return [], ""
    except InputError as error:  # a fold can be too short for a method that takes the whole raster
        return [], f"No held-out score: {error}"
    reference = score_folds(raster, lambda training, _: fit_independent_nodes(training), n_folds, False)
    scores = held_out.by_transition / raster.n_nodes
    gains = scores - reference.by_transition / raster.n_nodes
    batch_gains = sum_batches(gains) / sum_batches(np.ones_like(gains))
    rows: list[Row] = [
        {"parameter": SCORE_NAME, "estimate": scores.mean()},
        {"parameter": GAIN_NAME, "estimate": gains.mean(), "batch_gains": batch_gains.tolist()},
    ]
    return rows, "Some folds have not converged." * bool(held_out.unconverged_folds)


def _label_estimate(result: object) -> object:
    """A dict's `weights` and `baseline` as a Dataset. Any other result is returned unchanged."""
    if not isinstance(result, dict) or not {"weights", "baseline"} <= result.keys():
        return result
    dimensions = {"weights": ("target", "source"), "baseline": ("target",)}
    return xr.Dataset(
        {
            name: result[name] if isinstance(result[name], xr.DataArray) else (dims, result[name])
            for name, dims in dimensions.items()
        }
    )
