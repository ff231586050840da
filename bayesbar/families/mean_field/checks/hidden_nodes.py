"""Checks of what the paper's model assumes beyond the robust one, for K of N nodes."""

import numpy as np

from bayesbar.data.raster import as_raster
from bayesbar.families.mean_field.checks.paper import UPPER_QUANTILE, build_own_past_check
from bayesbar.families.mean_field.checks.rates import Draws, check_rate_spread
from bayesbar.families.mean_field.posterior.lagged.constants import estimate_excess_variance
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.inference.checks.results import Check, select_max_statistic


def check_paper_assumptions(posterior: LaggedPosterior, point: LaggedPoint) -> list[Check]:
    """Equal baselines, no own past, and no shared input but that of the hidden nodes."""
    inputs, regression = posterior.inputs, posterior.regression
    raster, n = as_raster(inputs.raster), inputs.counts.n_transitions
    weights = regression.own_weights
    error = max(weights.std(), n**-0.5) / np.sqrt(len(weights))
    # Centring on the sample's own means biases the weight by about −1/n.
    own_score = max(abs(weights.mean()) - 2 / n, 0) / error
    own_finding = "Nodes depend on their own state one step back, with mean weight {effect:.2g}."

    a, fraction = (1 - point.lam) * point.p, point.observed_fraction
    # In a short recording, the observed nodes' own drive remains in the residual too.
    unexplained = 1 - fraction if regression.is_long else 1
    expected = a**2 * fraction * unexplained / (1 - (a * (2 * point.r_plus - 1)) ** 2)
    allowed = np.quantile(expected, UPPER_QUANTILE) * (1 + 4 / np.sqrt(regression.n_nodes))
    excess, excess_error = estimate_excess_variance(regression)
    finding = "Given the past, the population varies {effect:.3g} times as much as independent nodes would."
    return [
        check_rate_spread(raster, Draws(1 - point.lam, point.p, point.r_plus), inputs.n_population),
        build_own_past_check([select_max_statistic(own_score, weights.mean(), raster.nodes, own_finding)]),
        Check(
            "shared_input",
            "Nodes move together within a step only as far as the hidden nodes explain.",
            'Use assumptions="robust", which allows for shared input.',
            [
                select_max_statistic(
                    max(excess - allowed, 0) / excess_error, 1 + excess, raster.nodes, finding
                )
            ],
        ),
    ]
