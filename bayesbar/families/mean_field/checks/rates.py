"""Node rates against what a mean-field posterior predicts: their spread, and the extreme ones.

A node's rate is μ, plus (1 − λ)/N times the drive of each parent that it happens to have, plus
sampling noise. A parent's drive is its rate if it is excitatory, and one minus its rate if not.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from bayesbar.data.raster import Raster
from bayesbar.inference.checks.results import Check, select_max_statistic
from bayesbar.support.errors import format_names

_TILTS = np.geomspace(0.1, 300, 40)  # Chernoff parameters, in units of one over the rate's spread
_RATE_GRID_SIZE = 48  # tail bounds are interpolated between this many rates


class Draws(NamedTuple):
    """Posterior draws, as vectors of equal length. `gamma` is 1 − λ."""

    gamma: np.ndarray
    p: np.ndarray
    r_plus: np.ndarray


def check_rate_spread(raster: Raster, draws: Draws, n_population: int | None = None) -> Check:
    """The variance of the rates, as a gamma variable with the mean and variance that each draw gives."""
    n, t = raster.n_nodes, raster.n_steps
    rates = raster.node_counts / t
    m, observed = rates.mean(), rates.var(ddof=1)
    active = raster.population / n
    # Differences between nodes within a step leave out what the whole population does together.
    noise = max((np.mean(active * (1 - active)) * n / (n - 1) - observed) / (t - 1), 1 / (n * t**2))

    def compute_cumulant(order: int, per_edge: np.ndarray) -> np.ndarray:
        drives = draws.r_plus * np.mean(rates**order) + (1 - draws.r_plus) * np.mean((1 - rates) ** order)
        n_parents = n_population or n
        return np.asarray(n_parents * (draws.gamma / n_parents) ** order * drives * per_edge)

    pq = draws.p * (1 - draws.p)
    second, third = compute_cumulant(2, pq), compute_cumulant(3, pq * (1 - 2 * draws.p))
    tilt = (1 - 2 * m) / t  # how the sampling variance changes with the rate
    fourth = compute_cumulant(4, pq * (1 - 6 * pq)) + 6 * tilt * third + tilt**2 * (7 * second + noise)
    expected = second + noise
    # The cube root of a gamma variable is nearly normal (Wilson and Hilferty, 1931).
    width = (2 / (n - 1) + np.maximum(fourth, 0) / (n * expected**2)) / 9
    z = (np.cbrt(observed / expected) - 1 + width) / np.sqrt(width)
    log_tail = logsumexp(log_ndtr([z, -z]), axis=1).min() - math.log(len(z))
    return Check(
        "rate_spread",
        "Rates differ between nodes as much as a random graph and sampling noise explain.",
        "The model gives every node the same baseline, so it reads any difference in rates as edges. "
        'Use assumptions="robust" or the BAR model, which give each node its own baseline.',
        [
            select_max_statistic(
                ndtri_exp(log_tail),
                np.sqrt(observed / np.median(expected)),
                raster.nodes,
                "The standard deviation of the nodes' rates is {effect:.2f} times the predicted one.",
            )
        ],
    )


def check_extreme_rate(raster: Raster, draws: Draws) -> Check:
    """Each node's rate, scored by a Chernoff bound on its tail that is averaged over the draws."""
    rates = raster.node_counts / raster.n_steps
    grid = np.linspace(rates.min(), rates.max(), _RATE_GRID_SIZE)
    tilts, cumulants = _bound_rate_cumulants(rates, raster.n_steps, draws)
    exponents = cumulants - np.multiply.outer(grid - rates.mean(), tilts)[:, None]
    log_tail = logsumexp(np.minimum(exponents.min(axis=-1), 0), axis=1) - math.log(len(draws.p))
    scores = np.sign(grid - rates.mean()) * np.sqrt(np.maximum(-2 * log_tail, 0))
    meaning = "No node's rate lies further from the others than its draw of parents explains."
    return build_extreme_rate_check(raster, np.interp(rates, grid, scores), meaning)


def build_extreme_rate_check(raster: Raster, scores: np.ndarray, meaning: str) -> Check:
    rates = raster.node_counts / raster.n_steps
    finding = f"Node {{node}} has rate {{effect:.3g}}, where the mean is {rates.mean():.3g}."
    constant = {"Silent": raster.nodes[rates == 0], "Always on": raster.nodes[rates == 1]}
    return Check(
        "extreme_rate",
        meaning,
        "One dead, saturated or noisy channel is enough to bias p. If only a few nodes stand out, "
        "drop them and fit again.",
        [select_max_statistic(scores, rates, raster.nodes, finding)],
        " ".join(f"{kind}: {format_names(list(names))}." for kind, names in constant.items() if len(names)),
    )


def _bound_rate_cumulants(rates: np.ndarray, n_steps: int, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Tilts s, and for each draw a bound on log E exp(s × (a node's rate − the mean rate))."""
    n, m = len(rates), float(rates.mean())
    gamma, p, r_plus = (values[:, None] for values in draws)
    spread = math.sqrt(rates.var() + m * (1 - m) / n_steps)
    per_step = np.minimum(_TILTS / (spread * n_steps), 30)
    per_step = np.r_[-per_step, per_step]
    # The binomial's cumulant function is concave in its rate, so its tangent at m bounds it.
    growth = np.expm1(per_step)
    cumulants = n_steps * (np.log1p(m * growth) - m * per_step)
    slope = n_steps * growth / (1 + m * growth)
    for share, drive in (r_plus, m), (1 - r_plus, 1 - m):
        edge = slope * gamma * drive / n
        with np.errstate(divide="ignore"):  # p may be 0 or 1
            cumulants = cumulants + n * share * (np.logaddexp(np.log1p(-p), np.log(p) + edge) - p * edge)
    # Parents differ in rate, and m is itself estimated: each adds at most this variance.
    return per_step * n_steps, cumulants + slope**2 * (1 + gamma**2 * p) * rates.var() / (2 * n)
