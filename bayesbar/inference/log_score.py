"""The log score of a predictor on a raster, and its standard error under serial dependence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesbar.data.raster import Raster, count_steps_into_trial
from bayesbar.inference.predictor import Predictor
from bayesbar.support.errors import InputError, format_names

MAX_BATCHES = 100  # below this many points, `az.compare` flags its standard errors as unreliable
_BLOCK_SITES, _MIN_BLOCK_ROWS = 2**16, 1024  # a block that fits the cache, but amortises the weights


@dataclass(frozen=True, eq=False)
class NamedPredictor:
    """A predictor, the names of its nodes, and the bound that keeps its probabilities inside (0, 1)."""

    predictor: Predictor
    nodes: pd.Index
    min_probability: float

    def select_rows(self, raster: Raster) -> np.ndarray:
        """The rows that have `max_lag` earlier rows in their trial."""
        lag = self.predictor.max_lag
        rows = np.flatnonzero(count_steps_into_trial(raster.trial_lengths) >= lag)
        if len(rows) < 2:
            raise InputError(
                f"Too few rows: prediction needs at least 2 rows that are {lag} or more steps into their "
                f"trial, but the data have {len(rows)}."
            )
        return rows

    def iterate_probabilities(
        self, raster: Raster, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of `rows`, each with its (row, node) probabilities in the raster's order of nodes."""
        order = self._match_nodes(raster.nodes)
        if (order != np.arange(len(order))).any():
            raster = replace(
                raster,
                x=raster.x.take(order, axis=1),
                nodes=self.nodes,
                node_counts=raster.node_counts[order],
            )
        inverse = np.argsort(order)
        size = max(_BLOCK_SITES // raster.n_nodes, _MIN_BLOCK_ROWS)
        for block in np.split(rows, range(size, len(rows), size)):
            probabilities = self.predictor.predict_probabilities(raster, block)
            probabilities = np.broadcast_to(probabilities, (len(block), raster.n_nodes)).take(inverse, axis=1)
            yield block, np.clip(probabilities, self.min_probability, 1 - self.min_probability, dtype=float)

    def score_rows(self, raster: Raster, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """The log scores summed by row and by node, and the count of probabilities at a bound."""
        by_row, by_node, clipped_count = [], np.zeros(raster.n_nodes), 0
        bounds = self.min_probability, 1 - self.min_probability
        for block, probabilities in self.iterate_probabilities(raster, rows):
            clipped_count += sum(int(np.count_nonzero(probabilities == bound)) for bound in bounds)
            scores = np.log(np.abs(probabilities - (1 - raster.x[block])))
            by_row.append(scores.sum(axis=1))
            by_node += scores.sum(axis=0)
        return np.concatenate(by_row), by_node, clipped_count

    def _match_nodes(self, nodes: pd.Index) -> np.ndarray:
        """The column of `nodes` for each of the predictor's nodes. The name 3 matches "3"."""
        expected, actual = self.nodes.astype(str), nodes.astype(str)
        differences = {"lack": expected.difference(actual), "also have": actual.difference(expected)}
        if causes := [
            f"{verb} {format_names(list(names))}" for verb, names in differences.items() if len(names)
        ]:
            raise InputError(
                f"The data must have the fit's nodes, matched by name, but they {', and '.join(causes)}. "
                "Name or select their columns as in the training data, or fit the shared nodes."
            )
        return np.asarray(actual.get_indexer(expected))


def compute_min_probability(n_steps: int) -> float:
    """The posterior mean, under Jeffreys's prior, of an event that did not occur in `n_steps` steps."""
    return 0.5 / (n_steps + 1)


def sum_batches(values: np.ndarray) -> np.ndarray:
    """Sums over at most `MAX_BATCHES` contiguous batches, whose sizes differ by at most 1."""
    count = min(MAX_BATCHES, len(values))
    return np.asarray(np.add.reduceat(values, np.arange(count) * len(values) // count))


def estimate_sum_error(values: np.ndarray) -> float:
    """The standard error of the sum of a serially dependent series, by batch means."""
    sums = sum_batches(values - values.mean())
    return float(np.sqrt(len(sums) * sums.var(ddof=1)))
