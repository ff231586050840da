"""The indirect maximum-likelihood estimator with several lags."""

from typing import Annotated

import numpy as np
import xarray as xr
from scipy.linalg import cho_solve, lapack
from scipy.sparse import csr_array

from bayesbar.data.input_types import RasterLike
from bayesbar.data.raster import Raster, as_raster
from bayesbar.families.spiking.spikes import count_coincidences, extract_spikes
from bayesbar.support.errors import InputError, validate_integer
from bayesbar.support.options import Option
from bayesbar.support.provenance import build_provenance
from bayesbar.support.resources import limit_blas_threads, require_memory

MAX_REGRESSORS = 12_000  # nodes × lags; the factorisation costs their cube
_MIN_PIVOT_SHARE = 1e-9


def multilag_indirect_ml(
    data: RasterLike, *, n_lags: Annotated[int, Option("the number of past steps")] = 20
) -> xr.Dataset:
    """Regress each unit on the last `n_lags` steps of all units, by least squares.

    This removes indirect paths through observed units. It does not remove shared input, which gives
    broad positive weights. Each trial's first `n_lags` steps serve only as regressors.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
    n_lags : int

    Returns
    -------
    Dataset
        `lag_weights(target, source, lag)`, the change in the target's spike probability, with
        `lag_weights_se`; their sum over lags, `transmission(target, source)`, with `transmission_se`;
        `edge_score(target, source)`, the largest weight of any lag in standard errors; and
        `baseline(target)`.

    Raises
    ------
    InputError
        If the design is singular, as with a silent or duplicated unit.
    """
    raster, n_lags = as_raster(data), validate_integer("n_lags", n_lags)
    n, n_regressors = raster.n_nodes, raster.n_nodes * n_lags
    if n_regressors > MAX_REGRESSORS:
        raise InputError(
            f"Nodes × n_lags is {n_regressors:,}, and the limit is {MAX_REGRESSORS:,}. Use fewer nodes "
            "or lags."
        )
    n_rows = int(np.maximum(raster.trial_lengths - n_lags, 0).sum())
    if n_rows <= n_regressors + 1:
        raise InputError(
            f"Only {n_rows:,} steps have n_lags={n_lags} earlier steps in their trial, and the "
            "regression needs "
            f"more than {n_regressors + 1:,}. Use fewer lags or more data."
        )
    require_memory(
        32 * (n_regressors + n) ** 2 + 50 * raster.node_counts.sum(),
        "This regression",
        "Use fewer nodes or lags.",
    )
    with limit_blas_threads():
        products, sums = _compute_products(raster, n_lags)
        means = sums / n_rows
        # The target's spike probability after a source's spike, which sets the variance of that weight.
        conditional = (products[:n, n:] + 0.5) / (sums[n:] + 1)
        products -= np.outer(sums, means)
        factor = _factorize(products[n:, n:], raster)
        weights = cho_solve((factor, True), products[n:, :n]).T
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].reshape(n_lags, n, n_lags, n)
    blocks = np.einsum("ajbj->jab", inverse)
    blocks = np.tril(blocks) + np.tril(blocks, -1).transpose(0, 2, 1)
    marginal = (means * (1 - means))[:n, None]
    noise = (1 - means[n:]) * conditional * (1 - conditional) + means[n:] * marginal
    noise_sd = np.sqrt(noise * n_rows / (n_rows - n_regressors - 1)).reshape(n, n_lags, n).transpose(0, 2, 1)
    lag_weights = weights.reshape(n, n_lags, n).transpose(0, 2, 1)
    errors = noise_sd * np.sqrt(np.einsum("jaa->ja", blocks))
    pair, nodes = ("target", "source"), raster.nodes.to_numpy()
    return xr.Dataset(
        {
            "lag_weights": ((*pair, "lag"), lag_weights),
            "lag_weights_se": ((*pair, "lag"), errors),
            "edge_score": (pair, np.abs(lag_weights / errors).max(axis=2) * (1 - np.eye(n))),
            "transmission": (pair, lag_weights.sum(axis=2)),
            "transmission_se": (pair, np.sqrt(np.einsum("ija,jab,ijb->ij", noise_sd, blocks, noise_sd))),
            "baseline": ("target", means[:n] - weights @ means[n:]),
        },
        {"target": nodes, "source": nodes, "lag": np.arange(1, n_lags + 1)},
        build_provenance("estimate", method="multilag_indirect_ml", n_lags=n_lags),
    )


def _compute_products(raster: Raster, n_lags: int) -> tuple[np.ndarray, np.ndarray]:
    """ZᵀZ and the column sums of Z, whose rows are (x(t), x(t − 1), …, x(t − n_lags)) within a trial."""
    n, spikes = raster.n_nodes, extract_spikes(raster, n_lags)
    lags = np.arange(n_lags + 1)
    # Over all windows that touch a trial, ZᵀZ is block Toeplitz. The partial windows are then subtracted.
    counts = count_coincidences(spikes).astype(float)
    products = counts[:, :, n_lags + lags - lags[:, None]].transpose(2, 0, 3, 1).reshape(n * len(lags), -1)
    trials = spikes.find_trials(spikes.steps)
    starts, stops = spikes.trial_starts[trials] + n_lags, spikes.trial_stops[trials]
    near = np.flatnonzero((spikes.steps < starts) | (spikes.steps + n_lags >= stops))
    rows, columns = spikes.steps[near, None] + lags, spikes.nodes[near, None] + n * lags
    is_partial = (rows < starts[near, None]) | (rows >= stops[near, None])
    partial = csr_array(
        (np.ones(is_partial.sum()), (rows[is_partial], columns[is_partial])),
        (spikes.n_padded_steps, len(products)),
    )
    products -= partial.T @ partial
    return products, np.diag(products).copy()


def _factorize(gram: np.ndarray, raster: Raster) -> np.ndarray:
    """The lower Cholesky factor, or an error that names the first unit on which the design is singular."""
    factor, failed_order = lapack.dpotrf(gram, lower=True)
    dependent = (
        [failed_order - 1]
        if failed_order
        else np.flatnonzero(np.diag(factor) ** 2 < _MIN_PIVOT_SHARE * np.diag(gram))
    )
    if len(dependent):
        raise InputError(
            f"The design is singular: unit {raster.nodes[dependent[0] % raster.n_nodes]} is constant, or "
            "follows "
            "exactly from other units. Remove it with `drop`."
        )
    return np.asarray(factor)
