"""Which nodes are excitatory: the estimators of Chevallier and Ost (arXiv 2411.15627)."""

from typing import Annotated, Literal

import numpy as np
import xarray as xr

from bayesbar.data.counting import sum_rows
from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.raster import Raster, as_raster
from bayesbar.data.statistics import Statistics, statistics, validate_informative
from bayesbar.support.errors import validate_choice
from bayesbar.support.options import Option
from bayesbar.support.provenance import build_provenance
from bayesbar.support.resources import require_memory


def communities(
    data: RasterOrStatistics,
    method: Annotated[
        Literal["aggregated", "spectral"], Option("the nodes' score", flag="score")
    ] = "aggregated",
    split: Annotated[Literal["two_means", "mean"], Option("where to cut the scores")] = "two_means",
) -> xr.Dataset:
    """Split the nodes in two by their influence on the next step. Both kinds must be present.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame, (time, node) array or Statistics
    method : "aggregated" or "spectral"
        Score a node by its column sum in the lag-1 covariance matrix, or by its entry in that
        matrix's leading right singular vector.
    split : "two_means" or "mean"
        Cut the scores by exact 2-means, or at their mean, which suits only r₊ near ½.

    Returns
    -------
    Dataset
        `excitatory(node)`, true for the group with the higher `score(node)`.
    """
    validate_choice("method", method, ("aggregated", "spectral"))
    validate_choice("split", split, ("two_means", "mean"))
    data = data if isinstance(data, Statistics) else as_raster(data)
    validate_informative(data, min_nodes=2, min_transitions=2)
    score = _compute_aggregated_score(data) if method == "aggregated" else _compute_spectral_score(data)
    threshold = score.mean() if split == "mean" else _find_two_means_threshold(score)
    return xr.Dataset(
        {"excitatory": ("node", score > threshold), "score": ("node", score)},
        {"node": data.nodes},
        build_provenance("estimate", method="communities", score=method, split=split),
    )


def compute_lag_covariance(counts: Statistics) -> np.ndarray:
    """The (target, source) covariance of x_i(t + 1) and x_j(t)."""
    pairs = counts.get_pair_counts()
    return _center_products(counts, pairs.lag1, pairs.future_counts, pairs.past_counts, counts.node_counts)


def _center_products(
    data: Statistics | Raster,
    products: np.ndarray,
    future_counts: np.ndarray | np.integer,
    past_counts: np.ndarray,
    target_counts: np.ndarray | np.integer,
) -> np.ndarray:
    """Covariances from counts. The paper centres its one trial on the overall rates.

    Over many trials their first and last rows would then leave errors that whole columns share, so
    the past and the future are each centred on their own means.
    """
    n = data.n_steps - len(data.trial_lengths)
    if len(data.trial_lengths) > 1:
        return np.asarray(products / n - np.multiply.outer(future_counts / n, past_counts / n))
    means = np.multiply.outer(target_counts / data.n_steps, data.node_counts / data.n_steps)
    return np.asarray(products / n - means)


def _compute_aggregated_score(data: Statistics | Raster) -> np.ndarray:
    """The covariance of each node with the next step's number of active nodes. It needs no N × N matrix."""
    if isinstance(data, Statistics):
        pairs = data.get_pair_counts()
        counts = pairs.lag1.sum(axis=0), pairs.future_counts.sum(), pairs.past_counts
    else:
        rows, last_rows = data.past_rows, np.cumsum(data.trial_lengths) - 1
        next_population = data.population[rows + 1]
        past_counts = data.node_counts - data.x[last_rows].sum(axis=0, dtype=np.int64)
        counts = sum_rows(data.x, rows, next_population), next_population.sum(dtype=np.int64), past_counts
    return _center_products(data, *counts, data.node_counts.sum())


def _compute_spectral_score(data: Statistics | Raster) -> np.ndarray:
    from scipy.sparse.linalg import svds  # a slow import that only this needs

    description = f"The spectral method on {data.n_nodes:,} nodes"
    require_memory(40 * data.n_nodes**2, description, 'Use method="aggregated".')
    covariance = compute_lag_covariance(statistics(data))
    if not covariance.any():
        return np.zeros(data.n_nodes)
    direction = svds(covariance, k=1, rng=0)[2][0]
    return np.asarray(direction if direction @ covariance.sum(axis=0) >= 0 else -direction)


def _find_two_means_threshold(score: np.ndarray) -> float:
    """The largest score of the lower group, in the split with the least within-group variance."""
    ordered = np.sort(score)
    sizes = np.arange(1, len(score))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (sizes * (len(score) - sizes))
    return float(ordered[between.argmax()])
