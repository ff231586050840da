"""The grid of candidate edges, and the scan of many correlograms over it."""

import numpy as np

from bayesbar.families.spiking.posterior.laplace import Background
from bayesbar.families.spiking.posterior.scan import EdgeGrid, EdgePrior, PairEvidence, evaluate_pairs
from bayesbar.families.spiking.posterior.sizes import SIZES
from bayesbar.families.spiking.theory import compute_responses
from bayesbar.inference.linking import call_isolated
from bayesbar.support.progress import track_progress
from bayesbar.support.resources import map_in_threads

# The (rise, decay) times of the responses, in seconds.
TIME_CONSTANTS = np.array([(0.2, 0.5), (0.6, 1.0), (1.3, 1.8), (0.3, 3.0), (2.5, 4.0), (0.3, 8.0)]) / 1000
_PAIRS_PER_TASK = 250


def build_grid(bin_width: float, max_delay: float, max_lag: int) -> tuple[EdgeGrid, np.ndarray]:
    """The candidate edges, and each response's delay. Responses are ordered by delay, then time constant."""
    spacing = max(0.001, bin_width / 2)
    onsets = np.r_[0.0005, 0.001, 0.0015, np.arange(0.002, max_delay + 1e-9, spacing)]
    delays = np.repeat(onsets, len(TIME_CONSTANTS))
    rise_times, decay_times = np.tile(TIME_CONSTANTS.T, len(onsets))
    responses = compute_responses(delays, rise_times, decay_times, bin_width, max_lag)
    is_active = responses > 0
    supports = np.column_stack([is_active.argmax(axis=1), max_lag + 1 - is_active[:, ::-1].argmax(axis=1)])
    sizes = np.r_[SIZES, -SIZES]
    return EdgeGrid(responses, supports, sizes, np.expm1(responses[..., None] * sizes)), delays


def scan_pairs(
    counts: np.ndarray,
    expected: np.ndarray,
    background: Background,
    grid: EdgeGrid,
    prior: EdgePrior,
    progress: bool = False,
) -> PairEvidence:
    """The evidence in (pair, lag) correlograms."""
    shape = len(counts), 2
    result = PairEvidence(
        np.empty(shape),
        np.empty((*shape, 2, len(grid.sizes)), np.float32),
        np.empty((*shape, 2, 2 * len(grid.responses)), np.float32),
        np.empty(shape, np.int64),
        np.empty(shape),
        np.empty(len(counts)),
    )
    with track_progress("Pair evidence", len(counts), progress) as advance:

        def fill_rows(start: int) -> None:
            rows = slice(start, start + _PAIRS_PER_TASK)
            out = result.select(rows)
            call_isolated(evaluate_pairs, counts[rows], expected[rows], background, grid, prior, out)
            advance(len(out.misfit))

        map_in_threads(fill_rows, range(0, len(counts), _PAIRS_PER_TASK))
    return result


def compute_gains(pairs: PairEvidence, grid: EdgeGrid, is_edge: np.ndarray) -> np.ndarray:
    """The (pair, direction, lag from 0) gains of the best edges where `is_edge`, and 1 elsewhere."""
    return np.asarray(np.exp((pairs.best_size * is_edge)[..., None] * grid.responses[pairs.best_response]))


def join_sides(forward: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """(pair, lag) values from those of the two directions over lags from 0."""
    return np.hstack(
        [backward[:, :0:-1], (forward[:, :1] + backward[:, :1]) / 2, forward[:, 1:]], dtype=float
    )
