"""What the BAR estimators share: validation of the design, and the projection onto valid networks."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.raster import Raster, as_raster
from bayesbar.data.statistics import Statistics
from bayesbar.inference.duplicates import describe_duplicates, find_duplicates
from bayesbar.inference.least_squares import SINGULAR_EIGENVALUE, LeastSquares
from bayesbar.support.errors import InputError, format_names


def require_raster(data: RasterOrStatistics, method: str) -> Raster:
    """The raster, for a method that the count matrices do not suffice for."""
    if isinstance(data, Statistics):
        raise InputError(f"{method} needs the raster, not its statistics. Pass the raster.")
    return as_raster(data)


def require_rows(data: Statistics | Raster) -> None:
    """Refuse, before any counting, a design with fewer rows than columns."""
    n_transitions = data.n_steps - len(data.trial_lengths)
    if n_transitions <= data.n_nodes:
        raise InputError(
            f"The design is singular: {data.n_nodes:,} nodes need more than {data.n_nodes:,} transitions, "
            f"and the data have {n_transitions:,}. Time must run down the rows. Record for longer, drop "
            "nodes, or use fit_bar."
        )


def validate_unique(fit: LeastSquares) -> None:
    """Refuse a singular design, naming the cause and the nodes."""
    nodes = fit.counts.nodes
    copies, originals = find_duplicates(np.abs(fit.correlation) > 1 - SINGULAR_EIGENVALUE)
    if fit.is_constant.any():
        cause = f"nodes {format_names(list(nodes[fit.is_constant]))} are constant (a trial's last row aside)"
        remedy = "Drop them"
    elif len(copies):
        pairs = describe_duplicates(nodes[copies], nodes[originals], fit.correlation[copies, originals] < 0)
        cause, remedy = f"node {pairs}", "Keep one of each"
    elif fit.dependent.any():
        cause = f"nodes {format_names(list(nodes[fit.dependent]))} are linear functions of one another"
        remedy = "Drop some of them, record for longer"
    else:
        return
    raise InputError(f"The design is singular: {cause}. {remedy}, or use fit_bar.")


def project_rows(weights: np.ndarray, baseline: np.ndarray, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The nearest network, in Frobenius norm, whose probabilities all lie in [0, 1]."""
    if not signed:
        row = np.column_stack([weights, baseline])
        row = np.maximum(row - _find_threshold(row, 1.0, 0)[:, None], 0)
        return row[:, :-1], row[:, -1]
    # The multipliers of "highest ≤ 1" and "lowest ≥ 0". Each turn at least halves their error.
    down = up = np.zeros(len(baseline))
    for _ in range(60):
        down, previous_up = _find_threshold(weights, 1 - baseline - up, 1), up
        up = _find_threshold(-weights, baseline - down, 1)
        if np.abs(up - previous_up).max() < 1e-15:
            break
    shrunk = np.maximum(weights - down[:, None], 0) + np.minimum(weights + up[:, None], 0)
    return shrunk, baseline + up - down


def _find_threshold(values: np.ndarray, budget: float | np.ndarray, slope: int) -> np.ndarray:
    """For each row, the least c ≥ 0 with Σ max(values − c, 0) − slope · c ≤ room."""
    sums = np.cumsum(np.sort(values)[:, ::-1], axis=1) - np.reshape(budget, (-1, 1))
    thresholds = (sums / (np.arange(1, values.shape[1] + 1) + slope)).max(axis=1)
    return np.maximum(thresholds, np.maximum(-budget * slope, 0))


def build_network_dataset(nodes: pd.Index, **arrays: np.ndarray) -> xr.Dataset:
    """Label vectors by target, and matrices by target and source."""
    variables = {name: (("target", "source")[: array.ndim], array) for name, array in arrays.items()}
    return xr.Dataset(variables, coords={"target": nodes.to_numpy(), "source": nodes.to_numpy()})
