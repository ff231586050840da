"""Closed forms for the mean-field chain: its limits, and how fast estimates of p improve."""

import bisect
import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from bayesbar.support.errors import InputError, validate_choice, validate_fraction, validate_integer

ASSUMPTIONS = ("robust", "paper")
_LONGEST_RECORDING = 10**15
_FAINTEST_EDGE, _CLEAREST_EDGE = 1e-3, 20  # separations beyond which the information has its limit


class Parameters(Protocol):
    """What the predicted spread needs of a `MeanField`."""

    @property
    def is_extended(self) -> bool: ...

    @property
    def self_weight(self) -> float | np.ndarray: ...

    def compute_input_power(self) -> float: ...

    def settings(self) -> dict[str, Any]: ...


def compute_drive_power(m: Any, r_plus: Any) -> Any:
    """c(m): the mean over nodes of the squared drive, which is m if excitatory and 1 − m if not."""
    return r_plus * m**2 + (1 - r_plus) * (1 - m) ** 2


def limits(mu: float, lam: float, p: float, r_plus: float) -> tuple[float, float, float]:
    """(m, v, w) of Chevallier, Löcherbach and Ost's equation 8."""
    a, r_minus = (1 - lam) * p, 1 - r_plus
    damping = 1 - a * (r_plus - r_minus)
    m = (mu + a * r_minus) / damping
    v = (1 - lam) ** 2 * p * (1 - p) * compute_drive_power(m, r_plus)
    return m, v, m * (1 - m) * (1 + 4 * a**2 * r_plus * r_minus) / damping**2


def compute_short_block_w(a: Any, imbalance: float, block: int) -> Any:
    """The limit of ŵ / m(1 − m) for a fixed block length, where a = γp. It tends to w's as blocks grow.

    The population's mean is autoregressive of order 1, with coefficient a(r₊ − r₋).
    """
    rho = a * imbalance
    return (1 + a**2 / (1 - rho**2)) * (
        (1 + rho) / (1 - rho) - 2 * rho ** (block + 1) * (1 - rho**block) / (block * (1 - rho) ** 2)
    )


def paper_rate(n_nodes: Any, n_steps: Any) -> Any:
    """The rate of the paper's main result."""
    n, t = np.asarray(n_nodes, float), _validate_lengths(n_steps)
    return n**-0.5 + np.sqrt(n) / t + np.sqrt(np.log(t) / t)


def compute_moment_rates(n_nodes: int, lam: float, n_steps: ArrayLike, delta: int) -> dict[str, np.ndarray]:
    """The right sides of equations 5, 6, 7 and 12, without their factor K/ε."""
    t = _validate_lengths(n_steps)
    delta = validate_integer("delta", delta, maximum=int(t.min()) // 2)
    spatial = math.sqrt(n_nodes) / t + n_nodes**-0.5
    temporal = (1 - lam) ** delta / delta + np.sqrt(delta / t)
    rates = {"m": (t * n_nodes) ** -0.5 + 1 / n_nodes, "v": spatial, "w": 1 / n_nodes + temporal}
    return rates | dict.fromkeys(["mu", "lam", "p"], spatial + temporal)


def compute_optimal_delta(lam: float, n_steps: int) -> int:
    """Section 5.2's −log T / (2 log(1 − λ)), as the nearest block length in 1 … T/2."""
    n_steps = validate_integer("n_steps", n_steps, minimum=2)
    delta = -math.log(n_steps) / (2 * math.log1p(-lam)) if lam < 1 else 1
    return max(round(min(delta, n_steps // 2)), 1)


def compute_partial_rate(n_nodes: int, n_observed: int, n_steps: ArrayLike) -> np.ndarray:
    """Liu's rate for K of N Hawkes processes, as the paper's introduction quotes it."""
    t, root = _validate_lengths(n_steps), math.sqrt(n_observed)
    return np.asarray(1 / root + n_nodes / (root * t) + n_nodes / (n_observed * np.sqrt(t)))


def posterior_sd(process: Parameters, n_steps: Any, assumptions: str, n_observed: int | None) -> Any:
    """Predicted spread of p = a²/(a² + b), from the information on a = γp and b = γ²p(1 − p)."""
    s = process.settings()
    n_population, p, t = s["n_nodes"], s["p"], _validate_lengths(n_steps)
    n = _resolve_observed_count(process, n_observed)
    robust = validate_choice("assumptions", assumptions, ASSUMPTIONS) == "robust"
    if process.is_extended and not robust:
        raise InputError('This process breaks the paper\'s assumptions. Use assumptions="robust".')
    m = limits(s["mu"], s["lam"], p, s["r_plus"])[0]
    if not (0 < p < 1 and s["lam"] < 1 and 0 < m < 1):
        raise InputError("The predicted spread needs 0 < p < 1, lam < 1 and nodes that change state.")
    # The observed nodes act like a whole network with this coupling.
    fraction_observed = n / n_population
    gamma = (1 - s["lam"]) * fraction_observed * (1 - float(np.mean(process.self_weight)))
    a, b, delta = gamma * p, gamma**2 * p * (1 - p), 2 * s["r_plus"] - 1
    q = 1 - delta**2
    # The relative excess of the population's residual variance, from hidden nodes and from shared input.
    power = n * process.compute_input_power() / (m * (1 - m))
    excess = a**2 * (1 / fraction_observed - 1) + power / (1 + power)
    t_labels = t / (1 + excess)
    offset_variance = robust * np.minimum(excess + 2 * np.sqrt(2 / t), 1) ** 2
    on_a_squared = delta**2 / (4 * a**2 * (1 / t_labels + offset_variance))
    if q > 0:
        on_a_squared = on_a_squared + q**2 * (1 + n / t) / (2 * n / t_labels**2 + 4 * a**2 * q / t_labels)
    copies = 2 if s["symmetric"] else 1  # a symmetric graph has half as many independent edges
    rate_noise = n * m * (1 - m) / (t * compute_drive_power(m, s["r_plus"]))
    from_rates = 0.0 if robust else n / (2 * (b + fraction_observed * rate_noise) ** 2)
    from_edges = n**2 / (2 * ((b + n**2 / t) ** 2 + (copies - 1) * b**2))
    variance_a_squared = 1 / on_a_squared + 4 * copies * a**2 * b / n**2
    variance = (p * (1 - p)) ** 2 * (variance_a_squared / a**4 + 1 / (from_rates + from_edges) / b**2)
    variance = variance * _compute_two_point_correction(p, gamma * np.sqrt(copies * t) / n)
    return np.maximum(np.sqrt(variance), compute_known_graph_sd(p, n, s["symmetric"]))


def _resolve_observed_count(process: Parameters, n_observed: int | None) -> int:
    n_nodes = process.settings()["n_nodes"]
    return n_nodes if n_observed is None else validate_integer("n_observed", n_observed, maximum=n_nodes)


def _compute_two_point_correction(p: float, separation: np.ndarray) -> np.ndarray:
    """How the variance of p changes once a weight is known to be 0 or γ, and not normal.

    Each weight is seen as z ~ (1 − p) Normal(0, 1) + p Normal(s, 1), where s is the `separation`.
    This is the Cramér–Rao bound for p with s unknown, over the variance from z's first two moments.
    It is 1 while single edges do not show.
    """
    s = np.clip(separation, _FAINTEST_EDGE, _CLEAREST_EDGE)[..., None]
    z, step = np.linspace(-9, s[..., 0] + 9, 300, retstep=True, axis=-1)
    absent, present = np.exp(-(z**2) / 2), np.exp(-((z - s) ** 2) / 2)
    weight = np.asarray(step)[..., None] / math.sqrt(2 * math.pi) / ((1 - p) * absent + p * present)
    by_p, by_s = present - absent, p * (z - s) * present
    shared = np.sum(weight * by_p * by_s, axis=-1, keepdims=True) / np.sum(
        weight * by_s**2, -1, keepdims=True
    )
    information = np.sum(weight * (by_p - shared * by_s) ** 2, axis=-1)
    spread = p * (1 - p) + np.maximum(separation, _FAINTEST_EDGE) ** -2.0
    return np.asarray(1 / (information * (4 * (1 - p) ** 2 * spread + 2 * spread**2)))


def compute_known_graph_sd(p: float, n_nodes: int, symmetric: bool) -> float:
    """The standard error of p given the graph. A symmetric one has N(N + 1)/2 independent entries."""
    return math.sqrt(p * (1 - p)) / (math.sqrt(n_nodes * (n_nodes + 1) / 2) if symmetric else n_nodes)


def _validate_lengths(n_steps: Any) -> np.ndarray:
    lengths = np.asarray(n_steps)
    if lengths.dtype.kind not in "iuf" or not ((lengths >= 1) & np.isfinite(lengths)).all():
        raise InputError("n_steps must be a finite number of at least 1, or an array of them.")
    return lengths.astype(float)


def required_steps(
    process: Parameters, sd: float, *, assumptions: str = "robust", n_observed: int | None = None
) -> int:
    """How many steps to record for the posterior of p to have standard deviation `sd`.

    This inverts `MeanField.posterior_sd`, a heuristic that ignores the prior.

    Parameters
    ----------
    process : MeanField
        A guess at the parameters.
    sd : float
    assumptions : "robust" or "paper"
        Those of `fit_mean_field`. Under the paper's, far fewer steps give a rough answer.
    n_observed : int, optional
        How many of the process's nodes are recorded. The default is all.

    Raises
    ------
    InputError
        If no recording of this many nodes can reach `sd`. The message says how many nodes could.
    """
    sd = validate_fraction("sd", sd, strict=True)
    if not hasattr(process, "settings"):
        raise InputError(
            f"Expected a MeanField, not {type(process).__name__}. For a BAR, see guaranteed_steps."
        )
    n = _resolve_observed_count(process, n_observed)
    p, symmetric = process.settings()["p"], process.settings()["symmetric"]
    floor = compute_known_graph_sd(p, n, symmetric)
    if sd <= floor:
        size = math.sqrt(p * (1 - p)) / sd  # the N at which the floor is sd
        size = math.hypot(0.5, math.sqrt(2) * size) - 0.5 if symmetric else size
        raise InputError(
            f"With {n:,} nodes no recording reaches sd = {sd:g}: seeing the graph itself "
            f"leaves {floor:.2g}. Record at least {math.floor(size) + 1:,} nodes."
        )
    if posterior_sd(process, _LONGEST_RECORDING, assumptions, n) > sd:
        raise InputError(f"sd = {sd:g} needs over {_LONGEST_RECORDING:.0e} steps. Ask for less precision.")
    lengths = range(2, _LONGEST_RECORDING + 1)
    return lengths[
        bisect.bisect_left(lengths, True, key=lambda t: posterior_sd(process, t, assumptions, n) <= sd)
    ]
