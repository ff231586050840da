"""Whether all trials come from one network."""

import numpy as np
from scipy.sparse import csr_array

from bayesbar.families.mean_field.checks.projected_residuals import ProjectedResiduals
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression
from bayesbar.inference.checks.residuals import (
    compute_joint_score,
    compute_score,
    divide_safely,
    sum_column_products,
)
from bayesbar.inference.checks.results import Check, select_max_statistic

_MAX_GROUPS = 32  # of consecutive trials, which are also compared


def check_trials(residuals: ProjectedResiduals, regression: LaggedRegression) -> Check:
    """Each node's rate, and its effect on the population, must be the same in every trial.

    A change that all nodes share is shared input, and is allowed.
    """
    raster, state = residuals.raster, residuals.get_lagged_states(1)
    before, after = (
        series[np.searchsorted(raster.past_rows, residuals.rows - 1)]
        for series in regression.population_series
    )
    innovation = (after - before * divide_safely(before @ after, before @ before)).astype(np.float32)[:, None]
    effects = innovation * state
    effects -= state**2 * divide_safely(effects.sum(axis=0), sum_column_products(state, state)).astype(
        np.float32
    )
    families = {
        "Rates differ": (residuals.values, residuals.variances, 1.0),
        "The nodes' effects on the population differ": (effects, effects**2, 0.0),
    }
    trials = np.searchsorted(np.cumsum(raster.trial_lengths), residuals.rows, side="right")
    n_trials = len(raster.trial_lengths)
    statistics = []
    for n_groups in {n_trials, min(n_trials, _MAX_GROUPS)}:
        groups = trials * n_groups // n_trials
        members = csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
        sizes = members.sum(axis=1)
        if np.count_nonzero(sizes) < 2:
            continue
        for subject, (terms, variances, largest_term) in families.items():
            # Totals are centred over all rows, which removes each group's share of the variance.
            group_variances = (members @ variances) * (1 - sizes / sizes.sum())[:, None]
            scores = compute_score(members @ terms, group_variances, largest_term=largest_term)[sizes > 0]
            finding = f"{subject} between trials {{effect:.3g}} times as much as by chance."
            statistics.append(
                select_max_statistic(
                    compute_joint_score(scores, 2.0), np.mean(scores**2), raster.nodes, finding
                )
            )
    return Check(
        "trials",
        "All trials come from one network.",
        "Joining different networks averages their graphs, which biases p. Fit each recording by itself.",
        statistics or [select_max_statistic(0.0, 1.0, raster.nodes, "Only one trial has transitions.")],
    )
