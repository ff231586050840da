"""The scalar statistics that locate the lagged posterior: the mean rate, and the bound on the offset."""

import numpy as np

from bayesbar.families.mean_field.posterior.lagged.collapsed import project_mean_response
from bayesbar.families.mean_field.posterior.lagged.coordinates import MIN_OBSERVED_FRACTION, Constants
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression
from bayesbar.families.mean_field.posterior.lagged.weights import compute_column_means

_N_BATCHES = 20  # for the long-run variance of the mean rate
_SIGNIFICANT = 3.0  # standard errors
_MAX_SELF_WEIGHT = 0.95


def compute_constants(
    regression: LaggedRegression, share: float | None, n_population: int | None, robust: bool
) -> Constants:
    counts, spectrum = regression.counts, regression.spectrum
    n_nodes, n = counts.n_nodes, counts.n_transitions
    self_weight = estimate_self_weight(regression) if robust else 0.0
    past_rate, future_rate = spectrum.past_rates.mean(), spectrum.future_rates.mean()
    before, after = regression.population_series
    residuals = after - before * (before @ after) / max(before @ before, 1e-12)
    batches = np.array([batch.sum() for batch in np.array_split(residuals, min(_N_BATCHES, n))])
    long_run_variance = max(batches @ batches, residuals @ residuals, n_nodes**-2.0) / n**2
    spread = spectrum.future_rates.var(ddof=1)

    mean_weight, mean_weight_variance = _estimate_mean_weight(regression)
    excess, excess_error = estimate_excess_variance(regression)
    # A stationary input that adds a slope s to the population's regression on itself also adds at
    # least |s| to its relative residual variance, since one step reveals that input only in part.
    offset_bound = min(abs(excess) + 2 * excess_error, 1.0) if robust else 0.0
    return Constants(
        share=share or 0.0,
        given_fraction=n_nodes / (n_population or n_nodes),
        max_hidden_ratio=1.0 if n_population else 1 / MIN_OBSERVED_FRACTION,
        coupling_gain=1 - self_weight,
        mean_weight=mean_weight,
        mean_weight_variance=mean_weight_variance,
        offset_bound=offset_bound,
        past_rate=past_rate,
        future_rate=(future_rate - self_weight * past_rate) / (1 - self_weight),
        rate_variance=long_run_variance / (1 - self_weight) ** 2 + spread / n_nodes,
        spread_degrees=0.0 if robust else n_nodes - 1.0,
        spread=spread,
        spread_noise=regression.specific_variance / n,
        n_nodes=n_nodes,
    )


def estimate_self_weight(regression: LaggedRegression) -> float:
    """The share of steps in which a node copies itself, or 0 unless the data clearly show one."""
    weights = regression.own_weights
    error = max(weights.std(), regression.counts.n_transitions**-0.5) / np.sqrt(len(weights))
    return float(min(weights.mean(), _MAX_SELF_WEIGHT)) if weights.mean() > _SIGNIFICANT * error else 0.0


def estimate_excess_variance(regression: LaggedRegression) -> tuple[float, float]:
    """The population's residual variance over that of independent nodes, less 1, and its standard error."""
    before, after = regression.population_series
    squares = (after - before * (before @ after) / max(before @ before, 1e-12)) ** 2
    variance = regression.mean_variance if regression.is_long else squares.mean()
    ratio = regression.n_nodes * variance / regression.specific_variance
    relative_variance = max(squares.var() / max(squares.mean() ** 2, 1e-30), 2.0)
    error = max(ratio, 1) * np.sqrt(relative_variance * (1 + 1 / regression.n_nodes) / len(squares))
    return float(ratio - 1), float(error)


def _estimate_mean_weight(regression: LaggedRegression) -> tuple[float, float]:
    """K times the mean of all weights, and its variance. They only centre and scale a coordinate."""
    if regression.is_informative and regression.is_long:
        columns = compute_column_means(regression)
        precisions = 1 / columns.variances
        if precisions.any():
            mean = np.average(columns.values, weights=precisions)
            spread = np.average((columns.values - mean) ** 2, weights=precisions) / regression.n_nodes
            return float(mean), float(max(spread, 1 / precisions.sum()))
    elif regression.is_informative:
        projections = project_mean_response(regression, np.zeros(regression.n_nodes))[0]
        if (gain := projections.offset_gains[0]) > 1e-6:
            return float(projections.values[0] / gain), float(projections.variances[0] / gain**2)
    return 0.0, 1.0
