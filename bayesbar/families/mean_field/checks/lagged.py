"""The checks of a lagged fit. They test only what that model assumes."""

import numpy as np
from scipy.special import logsumexp

from bayesbar.data.raster import Raster, as_raster
from bayesbar.families.mean_field.checks.hidden_nodes import check_paper_assumptions
from bayesbar.families.mean_field.checks.paper import UPPER_QUANTILE, build_strong_edges_check, get_max_sites
from bayesbar.families.mean_field.checks.projected_residuals import ProjectedResiduals
from bayesbar.families.mean_field.checks.rates import build_extreme_rate_check
from bayesbar.families.mean_field.checks.structure import check_structure
from bayesbar.families.mean_field.checks.trials import check_trials
from bayesbar.families.mean_field.posterior.inputs import FitInputs
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.lagged.regression import regress_on_past
from bayesbar.inference.checks.dynamics import (
    build_memory_check,
    build_same_step_check,
    check_drift,
    list_tested_lags,
    score_own_state,
    score_repeated_nodes,
)
from bayesbar.inference.checks.residuals import MAX_PAIR_NODES, compute_score, divide_safely
from bayesbar.inference.checks.results import Check, select_max_statistic

_MAX_DRAWS = 200
_SLOW_LAGS = range(5, 13)  # averaged, since slow changes in a node's rate inflate the variance of the weights
_MAX_SPARSE_SITES = 2**23
_TILTS = np.geomspace(0.01, 30, 24)  # Chernoff parameters
_RATE_GRID_SIZE = 32  # tail bounds are interpolated between this many counts


def run_lagged_checks(posterior: LaggedPosterior, point: LaggedPoint, labels: np.ndarray) -> list[Check]:
    """Compare the raster with what the (chain, draw) `point` and the labels' probabilities predict."""
    inputs, regression = posterior.inputs, posterior.regression
    raster = as_raster(inputs.raster)
    stride = -(-point.p.size // _MAX_DRAWS)
    point = LaggedPoint(*(np.broadcast_to(values, point.p.shape).ravel()[::stride] for values in point))
    edge = float(np.quantile(point.weight, UPPER_QUANTILE)) / raster.n_nodes
    residuals = ProjectedResiduals(raster, regression, _get_max_sites(raster))
    checks = [
        _check_extreme_rates(raster, point, posterior.statistics.coupling_gain),
        _check_offset(raster, point),
        _check_same_step(residuals, edge),
        _check_memory(residuals, edge, inputs.symmetric),
        check_drift(residuals),
        *check_structure(regression, point, labels),
    ]
    if raster.n_nodes <= MAX_PAIR_NODES:
        checks.append(_check_strong_edges(residuals, edge))
    if len(raster.trial_lengths) > 1:
        checks.append(check_trials(residuals, regression))
    if inputs.assumptions == "paper":
        checks += check_paper_assumptions(posterior, point)
    return checks


def run_trials_check(inputs: FitInputs) -> Check:
    """The check of trials alone, for a fit that has no lagged regression."""
    raster = as_raster(inputs.raster)
    regression = regress_on_past(inputs.counts, inputs.spectrum, allow_factors=False)
    return check_trials(ProjectedResiduals(raster, regression, _get_max_sites(raster)), regression)


def _get_max_sites(raster: Raster) -> int:
    """A sparse raster needs more rows for as many events."""
    rate, default = raster.node_counts.mean() / raster.n_steps, get_max_sites(raster.n_nodes)
    return max(default, int(min(default / (4 * rate * (1 - rate)), _MAX_SPARSE_SITES)))


def _check_extreme_rates(raster: Raster, point: LaggedPoint, coupling_gain: float) -> Check:
    """Whatever its baseline, a node is active, and silent, at least as often as its parents make it."""
    n_steps, m = raster.n_steps, raster.node_counts.mean() / raster.n_steps
    p, r_plus, gamma = (
        values[:, None] for values in (point.p, point.r_plus, coupling_gain * (1 - point.lam))
    )
    n_parents = raster.n_nodes / point.observed_fraction[:, None]
    scores = np.zeros(raster.n_nodes)
    for sign, counts in (-1, raster.node_counts), (1, n_steps - raster.node_counts):
        rate = m if sign < 0 else 1 - m
        # The log Laplace transform of the count of steps in which the node copies this state from a parent.
        cumulants = np.zeros((len(p), len(_TILTS)))
        for share, drive in (r_plus, rate), (1 - r_plus, 1 - rate):
            per_edge = n_steps * gamma * drive / n_parents * np.expm1(-_TILTS)
            cumulants += n_parents * share * np.logaddexp(np.log1p(-p), np.log(p) + per_edge)
        grid = np.linspace(counts.min(), counts.max(), _RATE_GRID_SIZE)
        exponents = np.minimum((cumulants + np.multiply.outer(grid, _TILTS)[:, None]).min(axis=-1), 0)
        log_tails = logsumexp(exponents, axis=1) - np.log(len(p))
        side = np.interp(counts, grid, np.sqrt(np.maximum(-2 * log_tails, 0)))
        scores = np.where(side > np.abs(scores), sign * side, scores)
    return build_extreme_rate_check(
        raster, scores, "Every node is active, and silent, at least as often as its parents make it."
    )


def _check_offset(raster: Raster, point: LaggedPoint) -> Check:
    """The weights' common offset must stay within what shared input and hidden nodes can cause."""
    finding = "The population's weight on its last step differs by {effect:.2g} from what the edges give."
    return Check(
        "offset",
        "The population follows its last step as much as the edges and the shared input imply.",
        "The excitatory fraction may be wrong, or the interactions far from linear. Compare a fit that "
        "infers r_plus, and the BAR model.",
        [select_max_statistic(np.median(point.offset_score), np.median(point.offset), raster.nodes, finding)],
    )


def _check_same_step(residuals: ProjectedResiduals, edge: float) -> Check:
    values, variances, basis = residuals.values, residuals.variances, residuals.basis
    statistics, remark = score_repeated_nodes(residuals)
    if len(basis) <= MAX_PAIR_NODES:
        products, sizes = values.T @ values, variances.sum(axis=0)
        lengths = np.sqrt(np.outer(np.diagonal(products), np.diagonal(products)))
        # The projection itself correlates independent nodes.
        projector = np.eye(len(basis), dtype=np.float32) - basis @ basis.T
        products -= (projector * sizes) @ projector
        np.fill_diagonal(products, 0)
        # Common parents correlate a pair by at most one edge's weight.
        scores = compute_score(products, variances.T @ variances, edge * lengths)
        finding = (
            "Given the past and the shared input, nodes {node} and {other} have correlation {effect:.2g}."
        )
        statistics.append(
            select_max_statistic(scores, divide_safely(products, lengths), residuals.nodes, finding)
        )
    meaning = "Nodes move together within a step only through input that many of them share."
    return build_same_step_check(meaning, statistics, remark)


def _check_memory(residuals: ProjectedResiduals, edge: float, symmetric: bool) -> Check:
    """Paths through other nodes, hidden ones too, carry less than one edge's weight."""
    n, n_nodes = residuals.n_transitions, len(residuals.nodes)
    # On average such paths cancel, unless the graph is symmetric. An undetected factor adds the last term.
    mean_allowed = edge * (0.25 if symmetric else min(2 * edge, 0.5)) + (n * n_nodes) ** -0.5
    statistics = []
    for lags in *([lag] for lag in list_tested_lags(residuals.max_lag)), _SLOW_LAGS:
        state = residuals.average_lags(lags)
        description = f"{lags[0]}{f' to {lags[-1]}' * (len(lags) > 1)} steps back"
        bias = (len(lags) - 1) * (2 / n + (n * n_nodes) ** -0.5)
        statistics += score_own_state(residuals, state, 0.0, edge + bias, description, mean_allowed + bias)
        if lags[0] == residuals.max_lag + 1 and n_nodes <= MAX_PAIR_NODES:
            scores, weights = _score_pairs(residuals, state, edge)
            finding = f"Node {{node}} depends on node {{other}}, {description}, with weight {{effect:.2g}}."
            statistics.append(select_max_statistic(scores, weights, residuals.nodes, finding))
    return build_memory_check(statistics, residuals.max_lag)


def _check_strong_edges(residuals: ProjectedResiduals, edge: float) -> Check:
    # The residuals are centred across targets, which may add the mean weight to an entry.
    scores, weights = _score_pairs(residuals, residuals.get_lagged_states(1), 2 * edge)
    return build_strong_edges_check(scores, weights, residuals.nodes, edge)


def _score_pairs(
    residuals: ProjectedResiduals, state: np.ndarray, allowed: float
) -> tuple[np.ndarray, np.ndarray]:
    """The (target, source) scores of the weights on `state` beyond `allowed`, and those weights."""
    squares, totals = state**2, residuals.values.T @ state
    sizes = squares.sum(axis=0)
    np.fill_diagonal(totals, 0)
    return compute_score(totals, residuals.variances.T @ squares, allowed * sizes), divide_safely(
        totals, sizes
    )
