"""Any approximate likelihood, by the summary's first entry: at many points, or with its gradient."""

import math

import numpy as np

from bayesbar.families.mean_field.posterior.collapsed import COLLAPSED, compute_collapsed_log_likelihood
from bayesbar.families.mean_field.posterior.coordinates import Point
from bayesbar.families.mean_field.posterior.edgewise import EDGEWISE, evaluate_edges
from bayesbar.families.mean_field.posterior.lagged.collapsed import (
    LAGGED_COLLAPSED,
    compute_lagged_log_likelihood,
)
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.lagged.edgewise import evaluate_lagged_edges
from bayesbar.inference.linking import call_isolated
from bayesbar.support.kernels import compile_kernel

# NUTS needs only an approximate gradient: its acceptance step uses the exact value.
_STEP = 3e-8


def compute_log_likelihood(point: Point | LaggedPoint, summary: np.ndarray) -> np.ndarray:
    """At every entry of an array-valued point."""
    columns = np.broadcast_arrays(*point.kernel_arguments)
    values = call_isolated(_evaluate_points, np.stack(columns, axis=-1).reshape(-1, 4), summary)
    return np.asarray(values.reshape(columns[0].shape) + point.rate_log_likelihood)


@compile_kernel()
def _evaluate_point(x: np.ndarray, summary: np.ndarray) -> tuple[float, float]:
    """The value, and its slope in x[0] if the kernel gives one."""
    if summary[0] == COLLAPSED:
        return compute_collapsed_log_likelihood(x[0], x[1], x[2], x[3], summary)
    if summary[0] == EDGEWISE:
        return evaluate_edges(x[0], x[1], x[2], x[3], summary)[:2]
    if summary[0] == LAGGED_COLLAPSED:
        return compute_lagged_log_likelihood(x[0], x[1], x[2], x[3], summary), math.nan
    return evaluate_lagged_edges(x[0], x[1], x[2], x[3], summary)[0], math.nan


@compile_kernel()
def _evaluate_points(points: np.ndarray, summary: np.ndarray) -> np.ndarray:
    values = np.empty(len(points))
    for k in range(len(points)):
        values[k] = _evaluate_point(points[k], summary)[0]
    return values


@compile_kernel()
def compute_value_and_gradient(x: np.ndarray, n_free: int, summary: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the value at a point's `kernel_arguments`, then its slopes in the first `n_free`."""
    out[0], out[1] = _evaluate_point(x, summary)
    for k in range(0 if math.isnan(out[1]) else 1, 4):
        out[k + 1] = 0.0
        if k < n_free:
            centre = x[k]
            step = _STEP if k < 2 else min(_STEP, 1e-3 * min(centre, 1 - centre) + 1e-12)
            x[k] += step if centre < 0.5 else -step
            out[k + 1] = (_evaluate_point(x, summary)[0] - out[0]) / (x[k] - centre)
            x[k] = centre
