"""Checks that all models share: same-step correlation, memory beyond the predictor's lags, and drift."""

from dataclasses import replace

import numpy as np

from bayesbar.data.counting import pack_columns
from bayesbar.data.raster import Raster
from bayesbar.inference.checks.residuals import (
    MAX_PAIR_NODES,
    Residuals,
    compute_joint_score,
    compute_score,
    divide_safely,
    sum_column_products,
)
from bayesbar.inference.checks.results import Check, CheckStatistic, compute_score_limit, select_max_statistic
from bayesbar.inference.duplicates import describe_duplicates, find_duplicates
from bayesbar.inference.predictor import Predictor

_N_EXTRA_LAGS = 3
_DRIFT_WAVES = 4  # half-cosines over the recording: a trend, and up to two slow cycles


def run_dynamics_checks(raster: Raster, predictor: Predictor, max_sites: int = 2**23) -> list[Check]:
    """The `same_step`, `memory` and `drift` checks of any predictor."""
    residuals = Residuals(raster, predictor, max_sites)
    return [check_same_step(residuals), check_memory(residuals), check_drift(residuals)]


def check_same_step(residuals: Residuals, only_excess: bool = False) -> Check:
    """Nodes must be independent given the past.

    `only_excess` is for a predictor that all nodes share, whose overfit appears as negative correlation.
    """
    e, v, nodes = residuals.values, residuals.variances, residuals.nodes
    floor = 0 if only_excess else -np.inf
    with_rest = residuals.total @ e - sum_column_products(e, e)
    variance = np.maximum(residuals.total_variance @ v - sum_column_products(v, v), 0)
    spread = float(residuals.total_variance.mean())
    pooled = compute_score(max(with_rest.sum() / 2, floor), variance.sum() / 2, largest_term=1 + 3 * spread)
    statistics = [
        select_max_statistic(
            pooled,
            1 + divide_safely(with_rest.sum(), sum_column_products(e, e).sum()),
            nodes,
            "Given the past, the population varies {effect:.3g} times as much as independent nodes would.",
        ),
        select_max_statistic(
            compute_score(np.maximum(with_rest, floor), variance, largest_term=1 + 3 * np.sqrt(spread)),
            divide_safely(
                with_rest, np.sqrt(sum_column_products(e, e) * (residuals.total @ residuals.total))
            ),
            nodes,
            "Given the past, node {node} has correlation {effect:.2g} with the population.",
        ),
    ]
    repeats, remark = score_repeated_nodes(residuals)
    if len(nodes) <= MAX_PAIR_NODES:
        products = e.T @ e
        lengths = np.sqrt(np.diagonal(products))
        np.fill_diagonal(products, 0)
        finding = "Given the past, nodes {node} and {other} have correlation {effect:.2g}."
        correlations = divide_safely(products, np.outer(lengths, lengths))
        statistics.append(
            select_max_statistic(compute_score(products, v.T @ v), correlations, nodes, finding)
        )
    else:
        statistics += repeats
    history = "step explains" if residuals.max_lag == 1 else "steps explain"
    meaning = f"Nodes move together within a step only as far as the previous {history}."
    return build_same_step_check(meaning, statistics, remark)


def score_repeated_nodes(residuals: Residuals) -> tuple[list[CheckStatistic], str]:
    """The statistic of the nodes that equal an earlier one, and a sentence that names them."""
    nodes, (copies, originals) = residuals.nodes, _find_repeated_nodes(residuals.raster)
    if not len(copies):
        return [
            select_max_statistic(
                np.zeros(len(nodes)), np.zeros(len(nodes)), nodes, "No node repeats another."
            )
        ], ""
    scores = np.zeros(len(nodes))
    products = (
        sum_column_products(a[:, copies], a[:, originals]) for a in (residuals.values, residuals.variances)
    )
    scores[copies] = compute_score(*products)
    repeat = select_max_statistic(scores, np.ones(len(nodes)), nodes, "Node {node} repeats another.")
    pairs = describe_duplicates(nodes[copies], nodes[originals])
    return [replace(repeat, limit=compute_score_limit(len(nodes) ** 2))], f"Node {pairs}."


def build_same_step_check(meaning: str, statistics: list[CheckStatistic], remark: str) -> Check:
    return Check(
        "same_step",
        meaning,
        "Shared input, a stimulus or bins wider than the interactions cause this, and it can pass for "
        "edges. Try narrower bins, remove repeated nodes, or keep only periods without a stimulus.",
        statistics,
        remark,
    )


def _find_repeated_nodes(raster: Raster) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that vary and equal an earlier node at every step, and those earlier nodes."""
    copies, originals = find_duplicates(pack_columns(raster.x, np.arange(raster.n_steps)))
    varies = raster.node_counts[copies] % raster.n_steps > 0
    return copies[varies], originals[varies]


def check_memory(residuals: Residuals, allowed: float = 0.0) -> Check:
    """Steps beyond `max_lag` must add nothing, beyond a weight of `allowed` on a node's own state."""
    e, v, nodes = residuals.values, residuals.variances, residuals.nodes
    statistics = []
    top_eigenvalue, lags = 1.0, list_tested_lags(residuals.max_lag)
    for lag in lags:
        state = residuals.get_lagged_states(lag)
        squares = state**2
        lag_text = f"{lag} steps back"
        statistics += score_own_state(residuals, state, 0.0, allowed, lag_text)

        population = state.sum(axis=1)
        total = float(residuals.total @ population)
        scores = compute_score(
            total, residuals.total_variance @ population**2, largest_term=np.abs(population).max()
        )
        finding = f"The population depends on itself {lag_text}, with weight {{effect:.2g}}."
        statistics.append(
            select_max_statistic(scores, divide_safely(total, population @ population), nodes, finding)
        )

        if lag == lags[0]:
            top_eigenvalue = _estimate_top_eigenvalue(state, squares.sum(axis=0))
        scores = compute_score(residuals.total @ state, residuals.total_variance @ squares)
        finding = f"Many nodes act on the population from {lag_text}: {{effect:.3g}} times what chance gives."
        statistics.append(
            select_max_statistic(
                compute_joint_score(scores, top_eigenvalue), np.mean(scores**2), nodes, finding
            )
        )

        if lag == lags[0] and len(nodes) <= MAX_PAIR_NODES:
            totals = e.T @ state
            finding = f"Node {{node}} depends on node {{other}}, {lag_text}, with weight {{effect:.2g}}."
            weights = divide_safely(totals, squares.sum(axis=0))
            statistics.append(
                select_max_statistic(compute_score(totals, v.T @ squares), weights, nodes, finding)
            )
    return build_memory_check(statistics, residuals.max_lag)


def list_tested_lags(max_lag: int) -> range:
    return range(max_lag + 1, max_lag + 1 + _N_EXTRA_LAGS)


def build_memory_check(statistics: list[CheckStatistic], max_lag: int) -> Check:
    subject = "step matters" if max_lag == 1 else f"{max_lag} steps matter"
    return Check(
        "memory",
        f"Only the previous {subject}, not the ones before {'it' if max_lag == 1 else 'them'}.",
        "Bursts, slow states or delays longer than a bin cause this. Try wider bins.",
        statistics,
    )


def score_own_state(
    residuals: Residuals,
    state: np.ndarray,
    fitted: float | np.ndarray,
    allowed: float,
    lag_text: str,
    mean_allowed: float | None = None,
) -> list[CheckStatistic]:
    """Each node's weight on its own earlier `state`, and their average, beyond what is `allowed`.

    `fitted` is the part of that weight which the predictor has already taken out of the residuals.
    `mean_allowed` replaces `allowed` for the average.
    """
    squares = state**2
    size = squares.sum(axis=0, dtype=float)
    totals = sum_column_products(residuals.values, state) + fitted * size
    variances = sum_column_products(residuals.variances, squares)
    # Centring on the sample's own means biases such a weight by about −1/n.
    allowance = (allowed + 2 / residuals.n_transitions) * size
    pooled = allowance.sum() - (0 if mean_allowed is None else (allowed - mean_allowed) * size.sum())
    return [
        select_max_statistic(
            compute_score(totals.sum(), variances.sum(), pooled),
            divide_safely(totals.sum(), size.sum()),
            residuals.nodes,
            f"Nodes depend on their own state {lag_text}, with mean weight {{effect:.2g}}.",
        ),
        select_max_statistic(
            compute_score(totals, variances, allowance),
            divide_safely(totals, size),
            residuals.nodes,
            f"Node {{node}} depends on its own state {lag_text}, with weight {{effect:.2g}}.",
        ),
    ]


def check_drift(residuals: Residuals) -> Check:
    """The residuals must have no slow trend."""
    phase = np.pi * (residuals.rows + 0.5) / residuals.raster.n_steps
    waves = np.cos(np.outer(phase, np.arange(1, _DRIFT_WAVES + 1))).astype(np.float32)
    waves -= waves.mean(axis=0)
    totals, variances = residuals.values.T @ waves, residuals.variances.T @ waves**2
    amplitudes = 2 * np.abs(divide_safely(totals, (waves**2).sum(axis=0)))
    scores, nodes = compute_score(totals, variances), residuals.nodes
    pooled = compute_score(totals.sum(axis=0), variances.sum(axis=0))
    wave = np.abs(pooled).argmax()
    index = np.arange(len(nodes)), np.abs(scores).argmax(axis=1)
    suffix = "over the recording, beyond what the past explains."
    statistics = [
        select_max_statistic(
            pooled[wave],
            2 * abs(divide_safely(totals[:, wave].mean(), np.sum(waves[:, wave] ** 2))),
            nodes,
            f"The mean rate swings by {{effect:.2g}} {suffix}",
        ),
        select_max_statistic(
            scores[index], amplitudes[index], nodes, f"Node {{node}}'s rate swings by {{effect:.2g}} {suffix}"
        ),
        select_max_statistic(
            compute_joint_score(scores),
            np.mean(scores**2),
            nodes,
            "Rates wander {effect:.3g} times as much as by chance.",
        ),
    ]
    return Check(
        "drift",
        "Rates stay the same throughout the recording.",
        "Fit a stretch over which the activity is steady, or each state of the recording by itself.",
        statistics,
    )


def _estimate_top_eigenvalue(state: np.ndarray, squared_lengths: np.ndarray) -> float:
    """By a few power iterations, and never below what sampling noise alone gives."""
    scale = divide_safely(1, np.sqrt(squared_lengths)) * (squared_lengths > 0)
    vector = np.ones(len(scale), np.float32)
    length = 1.0
    for _ in range(5):
        vector = divide_safely(vector, np.linalg.norm(vector))
        vector = scale * ((state @ (scale * vector)) @ state)
        length = float(np.linalg.norm(vector))
    return max(length, (1 + np.sqrt(state.shape[1] / len(state))) ** 2)
