"""From spikes to each ordered pair's Bayes factors, with the nuisance parameters learnt by EM."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from bayesbar.families.spiking.posterior.background import (
    build_background,
    estimate_profile,
    learn_background,
)
from bayesbar.families.spiking.posterior.empirical_prior import compute_log_factors, learn_prior
from bayesbar.families.spiking.posterior.grid import build_grid, compute_gains, join_sides, scan_pairs
from bayesbar.families.spiking.posterior.intensity import Edges, compute_expected_counts
from bayesbar.families.spiking.posterior.laplace import Background
from bayesbar.families.spiking.posterior.scan import EdgeGrid, EdgePrior, PairEvidence
from bayesbar.families.spiking.posterior.sizes import INITIAL_COORDINATES, compute_size_weights
from bayesbar.families.spiking.spikes import SpikeList, count_coincidences
from bayesbar.families.spiking.theory import compute_responses

LAG_MARGIN = 0.015  # seconds of correlogram beyond the longest delay
_BACKGROUND_PAIRS, _PILOT_PAIRS = 600, 1500
_PILOT_UPDATES = 2
_POSSIBLE_LOG_FACTOR, _CLEAR_LOG_FACTOR = 2.0, 5.0
_RESOLVABLE_SCORE = 3.5  # standard errors, at which about half of the edges are found
_REFERENCE_RESPONSE = (0.002, 0.0013, 0.0018)  # delay, rise and decay times
_MIN_COINCIDENCES_PER_SECOND = 500  # of lag, for a pair to set the resolvable size


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the Erdős–Rényi layer and the checks need.

    Pair k is (first[k], second[k]), with first > second. Its direction 0 is the edge from second to first.
    """

    n_nodes: int
    first: np.ndarray
    second: np.ndarray
    lags: np.ndarray  # in seconds
    counts: np.ndarray  # (pair, lag)
    expected: np.ndarray  # (pair, lag), without the background and the pair's edges
    pairs: PairEvidence
    background: Background
    grid: EdgeGrid
    prior: EdgePrior
    delays: np.ndarray  # (response,), in seconds
    size_coordinates: np.ndarray
    resolvable_size: float

    @property
    def is_informative(self) -> np.ndarray:
        """Whether each pair has enough coincidences to inform the density."""
        return _find_informative_pairs(self.lags, self.counts)

    def to_matrix(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """A (pair, direction, …) array as (target, source, …), with `fill` on the diagonal."""
        matrix = np.full((self.n_nodes, self.n_nodes, *values.shape[2:]), fill, values.dtype)
        matrix[self.first, self.second], matrix[self.second, self.first] = values[:, 0], values[:, 1]
        return matrix

    def to_pairs(self, matrix: np.ndarray) -> np.ndarray:
        """A (target, source) array as (pair, direction)."""
        return np.column_stack([matrix[self.first, self.second], matrix[self.second, self.first]])


def compute_resolvable_sizes(lags: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For (pair, lag) counts, the size of a typical edge that lies 3.5 standard errors from 0."""
    response = compute_responses(*_REFERENCE_RESPONSE, lags[1] - lags[0], len(lags) // 2)
    return np.asarray(_RESOLVABLE_SCORE / np.sqrt(counts.mean(axis=1) * np.sum(response**2) + 0.5))


def _find_informative_pairs(lags: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts.mean(axis=1) >= _MIN_COINCIDENCES_PER_SECOND * (lags[1] - lags[0]))


def _find_typical_resolvable_size(lags: np.ndarray, counts: np.ndarray) -> float:
    """The median over pairs, without the nearly empty ones, which do not inform the density."""
    is_informative = _find_informative_pairs(lags, counts)
    sizes = compute_resolvable_sizes(lags, counts)
    return float(np.median(sizes[is_informative]) if is_informative.any() else sizes.min())


def compute_evidence(
    spikes: SpikeList, bin_width: float, max_delay: float, progress: bool = False
) -> Evidence:
    """Scan a sample of pairs, then all pairs, then all pairs given the edges that were found."""
    n, max_lag, (first, second) = spikes.n_nodes, spikes.max_lag, np.tril_indices(spikes.n_nodes, -1)
    lags = np.arange(-max_lag, max_lag + 1) * bin_width
    grid, delays = build_grid(bin_width, max_delay, max_lag)
    counts = count_coincidences(spikes)[first, second].astype(float, order="C")
    resolvable_size = _find_typical_resolvable_size(lags, counts)
    # A fixed sample, so that the evidence is a function of the data alone.
    sample = np.random.default_rng(0).permutation(len(counts))[:_PILOT_PAIRS]

    def compute_expected(edges: Edges) -> np.ndarray:
        sums = compute_expected_counts(spikes, bin_width, edges, progress)
        # Both sides predict the same count at lag 0. A step there would look like an edge.
        level = sums[..., 0] + 1e-3
        sums *= np.sqrt(level.T / level)[..., None]
        return join_sides(sums[first, second], sums[second, first])

    def update_background(expected: np.ndarray, pairs: PairEvidence, prior: EdgePrior) -> Background:
        """Multiply `expected` by the shared profile, and learn the classes, from the sample's `pairs`."""
        log_factors = compute_log_factors(pairs, prior)
        # Removing doubtful edges from the profile would lower it, and so create more of them.
        clear, possible = (
            join_sides(*compute_gains(pairs, grid, log_factors > limit).swapaxes(0, 1))
            for limit in (_CLEAR_LOG_FACTOR, _POSSIBLE_LOG_FACTOR)
        )
        expected *= estimate_profile(lags, counts[sample], expected[sample] * clear)
        rows = sample[:_BACKGROUND_PAIRS]
        return learn_background(lags, counts[rows], expected[rows] * possible[:_BACKGROUND_PAIRS])

    coordinates, background = INITIAL_COORDINATES, build_background(lags)
    uniform = np.full((2, 2, len(delays)), 1 / len(delays))
    prior = EdgePrior(uniform, compute_size_weights(coordinates, 0.5, resolvable_size), float(logit(0.05)))
    expected = compute_expected(Edges(first[:0], second[:0], np.ones((0, max_lag + 1))))
    expected *= estimate_profile(lags, counts[sample], expected[sample])
    for update in range(1 + _PILOT_UPDATES):
        pairs = scan_pairs(counts[sample], expected[sample], background, grid, prior)
        prior, coordinates = learn_prior(pairs, prior, coordinates, resolvable_size)
        if update == 0:
            background = update_background(expected, pairs, prior)

    pairs = scan_pairs(counts, expected, background, grid, prior, progress)
    prior, coordinates = learn_prior(pairs, prior, coordinates, resolvable_size)
    is_edge = compute_log_factors(pairs, prior) > max(-prior.log_odds, _POSSIBLE_LOG_FACTOR)
    targets, sources = np.column_stack([first, second])[is_edge], np.column_stack([second, first])[is_edge]
    order = np.argsort(sources, kind="stable")
    edges = Edges(targets[order], sources[order], compute_gains(pairs, grid, is_edge)[is_edge][order])
    pairs = pairs.select(sample)
    expected = compute_expected(edges)
    background = update_background(expected, pairs, prior)

    pairs = scan_pairs(counts, expected, background, grid, prior, progress)
    coordinates = learn_prior(pairs, prior, coordinates, resolvable_size)[1]
    return Evidence(
        n,
        first,
        second,
        lags,
        counts,
        expected,
        pairs,
        background,
        grid,
        prior,
        delays,
        coordinates,
        resolvable_size,
    )
