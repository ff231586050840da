"""The reference model for predictive scores: a constant rate for each node, and no edges."""

import xarray as xr

from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.statistics import statistics
from bayesbar.support.provenance import build_provenance

METHOD_NAME = "fit_independent_nodes"


def fit_independent_nodes(data: RasterOrStatistics) -> xr.Dataset:
    """Fit independent nodes, each with its own constant rate, as a reference for `cross_validate`.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame, (time, node) array or Statistics

    Returns
    -------
    Dataset
        `baseline(target)`: each rate's posterior mean under Jeffreys's prior, (ones + ½)/(steps + 1).
    """
    counts = statistics(data, pairs=False)
    return xr.Dataset(
        {"baseline": ("target", (counts.node_counts + 0.5) / (counts.n_steps + 1))},
        {"target": counts.nodes.to_numpy()},
        build_provenance("estimate", method=METHOD_NAME, n_steps=counts.n_steps),
    )
