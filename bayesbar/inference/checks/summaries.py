"""Statistics of a raster that mirror the checks, for comparison with simulated replicates."""

import numpy as np
import xarray as xr

from bayesbar.data.counting import count_ones
from bayesbar.data.raster import Raster, count_steps_into_trial
from bayesbar.data.statistics import Statistics
from bayesbar.inference.checks.residuals import divide_safely

_MAX_STRETCHES, _MIN_STRETCH_STEPS = 20, 5
_BLOCK_SITES = 2**22


def compute_summaries(data: Raster | Statistics) -> xr.Dataset:
    """The `observed_data` group of a fit. Each statistic is a vector, as ArviZ's plots need.

    By node: `rate`, and `own_past`, its lag-1 autocorrelation (left out of `Statistics` without pairs).
    By stretch of time: the mean `activity`; `synchrony`, the population's variance over that of
    independent nodes; and its autocorrelations `lag1` and `lag2` (left out if trials are too short).
    """
    trial_step = count_steps_into_trial(data.trial_lengths)
    n_stretches = min(_MAX_STRETCHES, max(int(np.sum(trial_step > 0)) // _MIN_STRETCH_STEPS, 1))

    def average_stretches(values: np.ndarray) -> tuple[str, np.ndarray]:
        edges = np.linspace(0, len(values), n_stretches + 1).astype(int)
        return "stretch", np.add.reduceat(values, edges[:-1], dtype=float) / np.diff(edges)

    rates = data.node_counts / data.n_steps
    centred = data.population - data.population.mean()
    variables = {
        "rate": ("node", rates),
        "activity": average_stretches(data.population / data.n_nodes),
        "synchrony": average_stretches(divide_safely(centred**2, rates @ (1 - rates))),
    }
    for lag in 1, 2:
        if len(rows := np.flatnonzero(trial_step >= lag)) >= n_stretches:
            variables[f"lag{lag}"] = average_stretches(
                divide_safely(centred[rows] * centred[rows - lag], centred.var())
            )
    if (counts := _count_own_transitions(data)) is not None:
        both, past, future = counts / np.sum(trial_step > 0)
        scale = np.sqrt(past * (1 - past) * future * (1 - future))
        variables["own_past"] = ("node", divide_safely(both - past * future, scale))
    return xr.Dataset(variables, {"node": data.nodes, "stretch": np.arange(n_stretches)})


def _count_own_transitions(data: Raster | Statistics) -> np.ndarray | None:
    """For each node, the transitions with a one at both ends, at the start, and at the end."""
    if isinstance(data, Statistics):
        if (pairs := data.pairs) is None:
            return None
        return np.array([np.diagonal(pairs.lag1), pairs.past_counts, pairs.future_counts])
    x, rows, ends = data.x, data.past_rows, np.cumsum(data.trial_lengths)
    blocks = np.array_split(rows, x.size // _BLOCK_SITES + 1)
    both = sum(count_ones(x[block] & x[block + 1])[0] for block in blocks)
    last, first = (count_ones(x[index])[0] for index in (ends - 1, ends - data.trial_lengths))
    return np.array([both, data.node_counts - last, data.node_counts - first])
