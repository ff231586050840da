"""Cross-validation over contiguous blocks of a raster, for any fit or estimator that predicts."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from bayesbar.data.bin_width import collect_bin_widths
from bayesbar.data.input_types import RasterLike
from bayesbar.data.raster import Raster, build_raster_dataset
from bayesbar.families.prediction import FitOrEstimate, as_test_raster, build_named_predictor
from bayesbar.families.specs import FOLD_LIMITS
from bayesbar.inference.log_score import compute_min_probability, estimate_sum_error, sum_batches
from bayesbar.support.errors import FitWarning, InputError, format_names, validate_integer, warn_caller
from bayesbar.support.lazy import get_signature
from bayesbar.support.progress import track_progress
from bayesbar.support.randomness import derive_stream_key, resolve_seed

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOOKFold

type CrossValidationResult = ELPDDataLOOKFold  # lazy, so reading the signature does not need ArviZ


class HeldOutScores(NamedTuple):
    by_transition: np.ndarray  # summed over nodes, from the fit that did not see the transition
    effective_parameters: float
    n_draws: int  # of each fit; 1 for a point estimate
    unconverged_folds: list[int]  # counted from 1


def cross_validate(
    data: RasterLike,
    fit_function: Callable[..., FitOrEstimate],
    n_folds: int = 5,
    *,
    seed: int | None = None,
    progress: bool = True,
    **options: Any,
) -> CrossValidationResult:
    """Estimate a model's expected log predictive density, by holding out each contiguous block in turn.

    The rows before and after a block are fitted as separate trials, and each transition is scored once.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
    fit_function : callable
        Such as `fit_mean_field`, `fit_bar`, `indirect_ml` or `fit_independent_nodes`. It takes a raster,
        and returns what `compute_log_score` takes.
    n_folds : int
        From 2 to 100.
    seed : int, optional
        Each fold's seed is derived from it. The blocks do not depend on it.
    progress : bool
    **options
        For `fit_function`. If it has `checks` or `progress`, they default to False.

    Returns
    -------
    ELPDData
        For `az.compare`, with other results on the same data and `n_folds`. `elpd` is in nats, summed over
        nodes and transitions. The points of `elpd_i` are up to 100 batches of consecutive transitions, so
        that standard errors allow for serial dependence. `p` is the effective number of parameters.

    Warns
    -----
    FitWarning
        If the sampler has not converged in some fold. The result's `warning` is then true.
    """
    from arviz_stats.utils import ELPDDataLOOKFold  # a slow import, which studies do not need

    if not callable(fit_function):
        raise InputError(
            "cross_validate fits each fold, so fit_function must be a function such as bayesbar.fit_bar, not "
            f"a {type(fit_function).__name__}. To score a fit on other data, use compute_log_score."
        )
    raster, seed = as_test_raster(data), resolve_seed(seed)
    parameters, widths = get_signature(fit_function).parameters, collect_bin_widths(data)
    attributes = {"bin_width": widths.pop()} if len(widths) == 1 else {}

    def fit_fold(training: xr.Dataset, fold: int) -> FitOrEstimate:
        defaults = {
            "seed": int(derive_stream_key(seed, "fold", fold)) >> 16,
            "progress": False,
            "checks": False,
        }
        return fit_function(
            training.assign_attrs(attributes),
            **{k: v for k, v in defaults.items() if k in parameters} | options,
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # of these, only convergence bears on a score
        scores = score_folds(raster, fit_fold, n_folds, progress)
    if scores.unconverged_folds:
        warn_caller(
            f"The sampler has not converged in folds {format_names(scores.unconverged_folds)} of {n_folds}, "
            "so the score may be too low. More draws may help."
        )
    sums = sum_batches(scores.by_transition)
    ones = sum_batches(raster.population[raster.past_rows + 1].astype(np.int64))
    return ELPDDataLOOKFold(
        elpd=float(sums.sum()),
        se=estimate_sum_error(scores.by_transition),
        p=scores.effective_parameters,
        n_samples=scores.n_draws,
        n_data_points=len(sums),
        scale="log",
        warning=bool(scores.unconverged_folds),
        good_k=None,  # type: ignore[arg-type]  # as in ArviZ's own loo_kfold
        elpd_i=xr.DataArray(sums, dims="batch", name="elpd_i"),
        observed=xr.DataArray(ones, dims="batch", name="x"),  # lets ArviZ detect results on other data
        n_folds=int(n_folds),
    )


def score_folds(
    raster: Raster, fit_fold: Callable[[xr.Dataset, int], object], n_folds: int, progress: bool
) -> HeldOutScores:
    """Call `fit_fold(training data, fold index)` for each block, and score the block's transitions."""
    n_folds, rows = validate_integer("n_folds", n_folds, *FOLD_LIMITS), raster.past_rows + 1
    if len(rows) < 2 * n_folds:
        raise InputError(
            f"Too few rows: n_folds={n_folds} needs at least {2 * n_folds} transitions, but the data have "
            f"{len(rows)}. Use fewer folds, or more rows."
        )
    held_out, in_sample = np.zeros((2, len(rows)))
    blocks, n_draws, unconverged_folds = np.array_split(np.arange(len(rows)), n_folds), 1, []
    with track_progress("Cross-validating", n_folds, progress) as advance:
        for fold, block in enumerate(blocks):
            is_response = np.zeros(raster.n_steps + 1, bool)
            is_response[np.delete(rows, block)] = True
            # The row before each run of training transitions is conditioned on, and is not a response.
            kept = np.flatnonzero(is_response[:-1] | is_response[1:])
            trial = np.cumsum(~is_response[kept])
            fit = fit_fold(build_raster_dataset(raster.x[kept], raster.nodes, trial), fold)
            predictor = build_named_predictor(fit, compute_min_probability(len(kept)))
            if predictor.predictor.max_lag != 1:
                raise InputError(
                    f"Cross-validation takes predictors of lag 1, not {predictor.predictor.max_lag}. "
                    "Use compute_log_score."
                )
            for scores, indices in (held_out, block), (in_sample, blocks[fold - 1]):
                scores[indices] = predictor.score_rows(raster, rows[indices])[0]
            if isinstance(fit, xr.DataTree):
                n_draws = fit["posterior"].sizes["chain"] * fit["posterior"].sizes["draw"]
                if not fit["diagnostics"]["converged"]:
                    unconverged_folds.append(fold + 1)
            del fit, predictor
            advance(1)
    # With n training transitions and p parameters, the in-sample score exceeds the other by p/n each.
    optimism = in_sample.sum() - held_out.sum()
    return HeldOutScores(held_out, float(optimism * (1 - 1 / n_folds)), n_draws, unconverged_folds)
