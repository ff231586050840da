"""The groups that only a robust fit has: the evidence for edges, and what the model allowed for."""

import math

import numpy as np
import xarray as xr

from bayesbar.families.mean_field.posterior.lagged.constants import estimate_excess_variance
from bayesbar.families.mean_field.posterior.lagged.coordinates import LaggedPoint
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.support.intervals import LEVEL, TAILS

MIN_BAYES_FACTOR = 10  # Jeffreys's threshold for strong evidence
MAX_INTERVAL_WIDTH = 0.5  # of the 90% interval of a determined p; a flat prior's is 0.9
_MAX_PRINTED_EXPONENT = 6


def build_evidence_group(log_bayes_factor: float, p: np.ndarray) -> xr.Dataset:
    """Whether any edges show, and whether the draws `p` say much more than a flat prior."""
    lower, upper = np.quantile(p, TAILS)
    edges_detected = log_bayes_factor > math.log(MIN_BAYES_FACTOR)
    density_determined = edges_detected and bool(upper - lower <= MAX_INTERVAL_WIDTH)
    factor = "over a million"
    if log_bayes_factor < _MAX_PRINTED_EXPONENT * math.log(10):
        rounded = float(f"{math.exp(log_bayes_factor):.2g}")
        factor = f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:g}"
    evidence = f"the Bayes factor against no edges is {factor}"
    if density_determined:
        statement = f"The data show edges: {evidence}."
    elif edges_detected:
        statement = (
            f"The data do not determine the density p: its {LEVEL:.0%} interval spans "
            f"{lower:.2f} to {upper:.2f}. They do show edges: {evidence}."
        )
    else:
        statement = (
            f"The data do not determine the density p: there is no clear evidence of any edges ({evidence}), "
            "so its posterior is mostly the prior."
        )
    return xr.Dataset(
        {
            "log_bayes_factor": log_bayes_factor,
            "edges_detected": edges_detected,
            "density_determined": density_determined,
        },
        attrs={"statement": statement},
    )


def build_nuisance_group(posterior: LaggedPosterior, point: LaggedPoint) -> xr.Dataset:
    """Estimates of what the paper's model leaves out. Scalars and per-node values are point estimates."""
    regression, counts = posterior.regression, posterior.inputs.counts
    statistics, factors = posterior.statistics, regression.factors
    own_weights, loadings = np.zeros(counts.n_nodes), np.zeros((counts.n_nodes, factors.loadings.shape[1]))
    own_weights[regression.nodes] = regression.own_weights
    unit = factors.loadings / np.linalg.norm(factors.loadings, axis=0)
    sizes = np.sqrt(np.maximum(factors.variance_share, 0) * regression.target_variances.sum())
    loadings[regression.nodes] = unit * sizes * np.where(unit.sum(axis=0) < 0, -1, 1)

    # The part of the rates' variance that neither the graph nor sampling explains.
    self_weight, m = 1 - statistics.coupling_gain, statistics.past_rate
    power = point.r_plus * m**2 + (1 - point.r_plus) * (1 - m) ** 2
    graph_variance = (
        (1 - point.lam) ** 2 * point.p * (1 - point.p) * power * point.observed_fraction / counts.n_nodes
    )
    sampling_variance = statistics.spread_noise / (1 - self_weight) ** 2
    dimensions = ("chain", "draw")
    return xr.Dataset(
        {
            "n_population": (dimensions, counts.n_nodes / point.observed_fraction),
            "baseline_sd": (
                dimensions,
                np.sqrt(np.maximum(statistics.spread - graph_variance - sampling_variance, 0)),
            ),
            "self_weight": self_weight,
            "own_weight": ("node", own_weights),
            "loading": (("node", "factor"), loadings),
            "excess_variance": estimate_excess_variance(regression)[0],
        },
        {"node": counts.nodes},
    )
