"""The finite-sample bounds of Xie, Katselis, Beck and Srikant."""

import math
import numbers
from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesbar.families.bar import theory
from bayesbar.simulation.graphs import validate_finite_array
from bayesbar.support.errors import InputError, validate_choice, validate_fraction, validate_integer

type InitialLaw = ArrayLike | Literal["worst"]

_MAX_LOG_TRANSITIONS, _LOG_RESOLUTION = 700, 2**53  # the search for T runs over log T in fixed point
_NET_RADII = np.geomspace(1e-6, 0.25, 4000)  # the paper's ε, over which each bound is minimised
_MIN_RELIABLE_MASS = 1e-12  # below this, a solved stationary probability is rounding error


@dataclass(frozen=True)
class FiniteSampleBounds:
    """Propositions 1, 3 and 4 and Theorem 1 for one network and initial law. See `BAR.compute_bounds`.

    `n_steps` counts rows, which is the paper's T plus 1. Z is the T × (N + 1) matrix of rows (x, 1).

    Attributes
    ----------
    n_nodes : int
    smallest_eigenvalue : float
        λ_min(Π).
    gap : float
        1 − r, for Dobrushin's coefficient r or an upper bound on it.
    log_start_penalty : float or None
        log ‖μ/π‖ for the initial law μ, or an upper bound on it. None for a stationary start.
    """

    n_nodes: int
    smallest_eigenvalue: float
    gap: float
    log_start_penalty: float | None

    def bound_gram_probability(self, n_steps: float, tau: float) -> float:
        """Proposition 1: a bound on P(‖Π^(−1/2) ZᵀZ Π^(−1/2) / T − I‖₂ ≥ tau).

        For a start that is not stationary, Proposition 2 is applied to it.
        """
        n, tau = self.n_nodes, validate_fraction("tau", tau, strict=True)
        rate = (self.smallest_eigenvalue * self.gap * tau * (1 - 2 * _NET_RADII)) ** 2 / (2 * n * (n + 1))
        logs = math.log(2) + (n + 1) * np.log1p(2 / _NET_RADII) - _count_transitions(n_steps) * rate
        log_bound = float(logs.min())
        if self.log_start_penalty is not None:
            log_bound = self.log_start_penalty + log_bound / 2
        return math.exp(min(log_bound, 0))

    def compute_eigenvalue_steps(self, tau: float, confidence: float = 0.9) -> float:
        """Proposition 3: the rows after which λ_min(ZᵀZ) ≥ T (1 − tau)² λ_min(Π) with this probability."""
        delta = 1 - validate_fraction("confidence", confidence, strict=True)
        tau = validate_fraction("tau", tau, strict=True)
        return float(np.ceil(self._compute_first_term(delta) / tau**2)) + 1

    def bound_noise_probability(self, n_steps: float, epsilon: float) -> float:
        """Proposition 4: a bound on P(‖Σₜ (x(t + 1) − its mean given x(t)) (x(t), 1)ᵀ‖₂ / T ≥ epsilon)."""
        n, epsilon = self.n_nodes, _validate_positive("epsilon", epsilon)
        scale = n * (n + 1) / 2 + 2 * math.sqrt(n * (n + 1)) * epsilon / 3
        return min((2 * n + 1) * math.exp(-(epsilon**2) * _count_transitions(n_steps) / scale), 1.0)

    def compute_error(self, n_steps: float, confidence: float = 0.9) -> float:
        """Theorem 1: the least Frobenius error of indirect ML that it guarantees, or else infinity."""
        delta = _compute_theorem_delta(confidence)
        return self._solve_error(_count_transitions(n_steps), delta, self._compute_first_term(delta))

    def compute_steps(self, error: float, confidence: float = 0.9) -> float:
        """Theorem 1: the least rows for which it guarantees `error`, or infinity past the range of floats."""
        error, delta = _validate_positive("error", error), _compute_theorem_delta(confidence)
        grid, first_term = range(_MAX_LOG_TRANSITIONS * _LOG_RESOLUTION), self._compute_first_term(delta)
        index = bisect_left(
            grid,
            True,
            key=lambda k: self._solve_error(math.exp(k / _LOG_RESOLUTION), delta, first_term) <= error,
        )
        return float(math.ceil(math.exp(index / _LOG_RESOLUTION))) + 1 if index in grid else math.inf

    def _solve_error(self, n_transitions: float, delta: float, first_term: float) -> float:
        n = self.n_nodes
        # The second term favours a small τ, so take the least that the first allows.
        tau = math.sqrt(first_term / n_transitions)
        if tau >= 1:
            return math.inf
        rate = math.log((1 + 2 * n) / delta) / n_transitions
        linear = rate * n * math.sqrt(n + 1) / 3
        root = linear + math.sqrt(linear**2 + rate * n**2 * (n + 1) / 2)
        return root / ((1 - tau) ** 2 * self.smallest_eigenvalue)

    def _compute_first_term(self, delta: float) -> float:
        """Proposition 3's T at τ = 1."""
        n = self.n_nodes
        logarithm = math.log(math.sqrt(2) / delta) + (self.log_start_penalty or 0)
        best = float(np.min((logarithm + (n + 1) / 2 * np.log1p(2 / _NET_RADII)) / (1 - 2 * _NET_RADII) ** 2))
        divisor = (self.smallest_eigenvalue * self.gap) ** 2
        return 4 * n * (n + 1) * best / divisor if divisor > 0 else math.inf


def compute_log_start_penalty(weights: np.ndarray, baseline: np.ndarray, initial_law: InitialLaw) -> float:
    """log ‖μ/π‖ = ½ log Σ μ²/π. Past the enumerated sizes it is an upper bound."""
    n = len(baseline)
    law = _validate_initial_law(initial_law, n)
    lowest, highest = theory.compute_probability_range(weights, baseline)
    # π(x) is at least the product of each node's least probability of its value in x.
    floors = np.maximum([1 - highest, lowest], 0)
    with np.errstate(divide="ignore"):
        if n > theory.MAX_ENUMERATED_NODES:
            if law is None:
                return float(-np.log(floors.min(axis=0)).sum() / 2)
            return float(np.log(_divide_squares(np.array([1 - law, law]), floors).sum(axis=0)).sum() / 2)
        states = theory.enumerate_states(n)
        masses = theory.compute_stationary_law(weights, baseline)
        masses = np.where(masses > _MIN_RELIABLE_MASS, masses, floors[states, np.arange(n)].prod(axis=1))
        if law is None:
            return float(-np.log(masses.min()) / 2)
        if len(law) == n:
            law = np.where(states, law, 1 - law).prod(axis=1)
        return float(np.log(_divide_squares(law, masses).sum()) / 2)


def _divide_squares(probabilities: np.ndarray, masses: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities**2 / np.where(probabilities > 0, masses, 1))


def _validate_initial_law(initial_law: InitialLaw, n_nodes: int) -> np.ndarray | None:
    """None stands for the worst law."""
    if isinstance(initial_law, str):
        validate_choice("initial_law", initial_law, ["worst"])
        return None
    law = validate_finite_array("initial_law", initial_law)
    is_joint = n_nodes <= theory.MAX_ENUMERATED_NODES and law.shape == (2**n_nodes,)
    if (
        not (np.isclose(law.sum(), 1) if is_joint else law.shape == (n_nodes,))
        or (np.abs(law - 0.5) > 0.5).any()
    ):
        raise InputError(
            f'initial_law must be "worst", the probabilities that each of the {n_nodes:,} nodes is active, '
            f"or, up to {theory.MAX_ENUMERATED_NODES} nodes, the 2^N states' probabilities, which sum to 1."
        )
    return law


def _count_transitions(n_steps: float) -> int:
    return validate_integer("n_steps", n_steps, minimum=2) - 1


def _compute_theorem_delta(confidence: float) -> float:
    return (1 - validate_fraction("confidence", confidence, strict=True)) / 2


def _validate_positive(name: str, value: float) -> float:
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
