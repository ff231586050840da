"""The draws of a BAR fit, and the summaries that replace them in the result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayesbar.families.bar.estimators.design import build_network_dataset
from bayesbar.support.intervals import LEVEL, TAILS

_MIN_PRESENT_DRAWS = 20  # draws that hold an edge; fewer say nothing about its 5% tails
_MIN_MONITORED_PROBABILITY, _MIN_MONITORED_SCORE = 0.99, 3.0
_MAX_MONITORED_EDGES = 1_000  # edges; diagnosing each takes some milliseconds


@dataclass(frozen=True, eq=False)
class Trace:
    """Small quantities as (chain, draw, ...) arrays, and the weights as a sparse matrix."""

    nodes: pd.Index
    scalars: dict[str, np.ndarray]
    baseline: np.ndarray
    weights: sparse.csc_array  # (chain × kept draw, target × source)
    thin: int
    stride: int  # draws per kept draw: above 1 only if the weights would fill too much memory

    def _get_edge_draws(self, edges: slice | np.ndarray) -> np.ndarray:
        return np.asarray(self.weights[:, edges].toarray().T, float)

    def get_all_weights(self) -> np.ndarray:
        """(chain, kept draw, target, source)."""
        n = len(self.nodes)
        return np.asarray(self.weights.toarray().reshape(len(self.baseline), -1, n, n))

    @cached_property
    def _moments(self) -> np.ndarray:
        """Each edge's probability, mean and standard deviation."""
        n, n_draws = len(self.nodes), self.weights.shape[0]
        moments = np.zeros((3, n * n))
        moments[0] = np.diff(self.weights.indptr) / n_draws
        for edges in self._batch_sampled_edges():
            draws = self._get_edge_draws(edges)
            moments[1:, edges] = draws.mean(axis=1), draws.std(axis=1, ddof=1)
        return moments

    def _batch_sampled_edges(self) -> list[np.ndarray]:
        """The edges that some draw holds, N at a time."""
        seen, n = np.flatnonzero(np.diff(self.weights.indptr)), len(self.nodes)
        return [seen[start : start + n] for start in range(0, len(seen), n)]

    def get_monitored_draws(self) -> dict[str, np.ndarray]:
        """(chain, draw) arrays of the clear edges and the baselines, for the diagnostics."""
        probability, mean, sd = self._moments
        edge_scores = np.abs(mean) / np.maximum(sd, 1e-300) * (probability >= _MIN_MONITORED_PROBABILITY)
        top_edges = np.argsort(-edge_scores, kind="stable")[:_MAX_MONITORED_EDGES]
        edges = np.sort(top_edges[edge_scores[top_edges] >= _MIN_MONITORED_SCORE])
        targets, sources = (self.nodes[index] for index in np.divmod(edges, len(self.nodes)))
        n_chains, n_draws, _ = self.baseline.shape
        # Repeating the kept draws matches the other arrays' length and adds no effective draws.
        weights = {
            f"weights[{i}, {j}]": kept.reshape(n_chains, -1).repeat(self.stride, axis=1)[:, :n_draws]
            for i, j, kept in zip(targets, sources, self._get_edge_draws(edges), strict=True)
        }
        return weights | {f"baseline[{i}]": self.baseline[..., k] for k, i in enumerate(self.nodes)}

    def summarise_network(self) -> xr.Dataset:
        """The `network` group of a fit."""
        n = len(self.nodes)
        overall, if_present = np.zeros((n * n, 2)), np.full((n * n, 2), np.nan)
        for edges in self._batch_sampled_edges():
            draws = self._get_edge_draws(edges)
            overall[edges] = _compute_interval(draws)
            for edge, values in zip(edges, draws, strict=True):
                if len(present := values[values != 0]) >= min(_MIN_PRESENT_DRAWS, len(values)):
                    if_present[edge] = _compute_interval(present)
        probability, mean, sd = self._moments.reshape(3, n, n)
        baseline = self.baseline.reshape(-1, n).T
        network = build_network_dataset(
            self.nodes,
            weights=mean,
            weights_sd=sd,
            edge_probability=probability,
            baseline=baseline.mean(axis=1),
        )
        return (
            network.assign(
                weights_interval=(("target", "source", "bound"), overall.reshape(n, n, 2)),
                present_weights_interval=(("target", "source", "bound"), if_present.reshape(n, n, 2)),
                baseline_interval=(("target", "bound"), _compute_interval(baseline)),
            )
            .assign_coords(bound=["lower", "upper"])
            .assign_attrs(interval_level=LEVEL)
        )


def _compute_interval(draws: np.ndarray) -> np.ndarray:
    """Along the last axis. With these plotting positions, few draws do not make it too narrow."""
    return np.quantile(draws, TAILS, axis=-1, method="weibull").T
