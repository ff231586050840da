"""The checks of a mean-field fit under the paper's assumptions, with every node observed."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesbar.data.raster import Raster
from bayesbar.data.statistics import Statistics
from bayesbar.families.mean_field.checks.rates import Draws, check_extreme_rate, check_rate_spread
from bayesbar.families.mean_field.checks.shared_row import fit_shared_row
from bayesbar.inference.checks.dynamics import check_drift, check_memory, check_same_step, score_own_state
from bayesbar.inference.checks.residuals import MAX_PAIR_NODES, Residuals, compute_score, divide_safely
from bayesbar.inference.checks.results import Check, CheckStatistic, select_max_statistic
from bayesbar.inference.least_squares import LeastSquares
from bayesbar.inference.predictor import LinearPredictor

_MAX_DRAWS = 200
UPPER_QUANTILE = 0.99  # the posterior quantile that bounds a parameter in the checks
# Beyond this size, the differences between rows explain too little to disturb any score.
_MAX_OWN_ROWS = 256
_ROWS_PER_WEIGHT = 10
# Residuals are kept for about this many rows, within these numbers of sites, to bound time and memory.
_TARGET_ROWS, _MIN_SITES, _MAX_SITES = 4000, 2**20, 2**24
_MAX_PAIR_SITES = 2**21  # where every pair is scored, which costs N times as much


def run_paper_checks(
    raster: Raster, counts: Statistics, draws: Mapping[str, np.ndarray], symmetric: bool
) -> list[Check]:
    """Compare a raster with what the posterior `draws` (flat `lam`, `p` and `r_plus`) predict."""
    n = raster.n_nodes
    pooled = Draws(1 - draws["lam"], draws["p"], draws["r_plus"])
    thinned = Draws(*(values[:: -(-len(values) // _MAX_DRAWS)] for values in pooled))
    gamma = float(np.quantile(pooled.gamma, UPPER_QUANTILE))
    max_sites = get_max_sites(n)

    own_rows = counts.pairs is not None and n <= min(_MAX_OWN_ROWS, counts.n_transitions / _ROWS_PER_WEIGHT)
    if own_rows:
        predictor, innovation_weights = _fit_own_rows(counts)
    else:
        label_variance = 4 * pooled.r_plus * (1 - pooled.r_plus)
        contrasts = (
            float(np.quantile((pooled.gamma * pooled.p) ** 2 * label_variance, UPPER_QUANTILE)) + 1 / n
        )
        predictor, innovation_weights = fit_shared_row(raster, counts.pairs, contrasts), None
    residuals = Residuals(raster, predictor, max_sites)
    past = residuals.get_lagged_states(1)
    if innovation_weights is not None:
        past = past @ innovation_weights
    # In a symmetric graph each edge feeds a node's state back to it, which a shared row cannot follow.
    feedback = gamma**2 / (4 * n) if symmetric and not own_rows else 0.0
    return [
        check_rate_spread(raster, thinned),
        check_extreme_rate(raster, thinned),
        _check_balance(raster, pooled, gamma / n),
        _check_own_past(residuals, predictor.weights, past, gamma / n),
        *(
            [_check_strong_edges(residuals, predictor.weights, past, gamma / n)]
            if n <= MAX_PAIR_NODES
            else []
        ),
        check_same_step(residuals, only_excess=not own_rows),
        check_memory(residuals, feedback),
        check_drift(residuals),
    ]


def get_max_sites(n_nodes: int) -> int:
    """How many residuals a mean-field check keeps."""
    limit = _MAX_PAIR_SITES if n_nodes <= MAX_PAIR_NODES else _MAX_SITES
    return min(max(_TARGET_ROWS * n_nodes, _MIN_SITES), limit)


def _fit_own_rows(counts: Statistics) -> tuple[LinearPredictor, np.ndarray]:
    """Least squares, and the map from a state to each node's part that the others do not predict.

    The error of a node's weights comes from that part alone.
    """
    fit = LeastSquares(counts)
    inverse = fit.inverse_gram
    unique = np.divide(inverse, np.diagonal(inverse), out=np.zeros_like(inverse), where=~fit.is_constant)
    return LinearPredictor(fit.weights, fit.baseline), unique.astype(np.float32)


def _check_balance(raster: Raster, draws: Draws, edge: float) -> Check:
    """The population's weight on its own last step, which is (1 − λ) p (r₊ − r₋) for large N."""
    rows = raster.past_rows
    past, future = (raster.population[index] - raster.population[index].mean() for index in (rows, rows + 1))
    size = past @ past
    slope = divide_safely(past @ future, size)
    low, high = np.quantile(
        draws.gamma * draws.p * (2 * draws.r_plus - 1), [1 - UPPER_QUANTILE, UPPER_QUANTILE]
    )
    nearest = np.clip(slope, low, high)
    variance = past**2 @ (future - nearest * past) ** 2
    # One graph differs from the average graph by the weight of a few edges, and short runs bias a slope.
    allowance = (2 * edge + 4 / len(rows)) * size
    finding = (
        f"The population follows its last step with weight {{effect:.2g}}; predicted {low:.2g} to {high:.2g}."
    )
    return Check(
        "balance",
        "The population follows its last step as much as the excitatory fraction implies.",
        "The excitatory fraction may be wrong, or the nodes share an input. Compare a fit that infers "
        'r_plus, and one with assumptions="robust".',
        [
            select_max_statistic(
                compute_score((slope - nearest) * size, variance, allowance), slope, raster.nodes, finding
            )
        ],
    )


def _check_own_past(residuals: Residuals, weights: np.ndarray, past: np.ndarray, edge: float) -> Check:
    """A loop is an edge like any other, so a node's weight on itself is at most (1 − λ)/N."""
    fitted = np.diagonal(np.broadcast_to(weights, (len(residuals.nodes),) * 2))
    return build_own_past_check(score_own_state(residuals, past, fitted, edge, "one step back"))


def build_own_past_check(statistics: list[CheckStatistic]) -> Check:
    return Check(
        "own_past",
        "A node's own last step matters no more than any other node's.",
        "Refractoriness, bursts or a slow sensor cause this. Try wider bins, or fit the BAR model, "
        "which gives each node a weight on itself.",
        statistics,
    )


def _check_strong_edges(residuals: Residuals, weights: np.ndarray, past: np.ndarray, edge: float) -> Check:
    """No weight between two nodes may exceed (1 − λ)/N."""
    squares = past**2
    size = squares.sum(axis=0)
    totals = residuals.values.T @ past + weights.astype(np.float32) * size
    np.fill_diagonal(totals, 0)
    scores = compute_score(totals, residuals.variances.T @ squares, edge * size)
    return build_strong_edges_check(scores, divide_safely(totals, size), residuals.nodes, edge)


def build_strong_edges_check(scores: np.ndarray, weights: np.ndarray, nodes: pd.Index, edge: float) -> Check:
    finding = (
        f"Node {{node}} follows node {{other}} with weight {{effect:.2g}}; an edge is at most {edge:.2g}."
    )
    return Check(
        "strong_edges",
        "Every edge has the same small weight, (1−λ)/N.",
        "Some edges are much stronger than others. Fit the BAR model, which gives each edge its own weight.",
        [select_max_statistic(scores, weights, nodes, finding)],
    )
