"""Bernoulli autoregressive (BAR) networks, after Xie, Katselis, Beck and Srikant."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesbar.families.bar import theory
from bayesbar.families.bar.bounds import FiniteSampleBounds, InitialLaw, compute_log_start_penalty
from bayesbar.families.bar.oracle import compute_oracle_variances
from bayesbar.families.bar.prior import build_bar_prior
from bayesbar.simulation.copy_mixture import MAX_WALK_STEPS, CopyMixtureSimulator
from bayesbar.simulation.graphs import (
    draw_bounded_degree_graph,
    erdos_renyi,
    validate_binary_array,
    validate_finite_array,
    validate_node_vector,
)
from bayesbar.simulation.protocols import Process, Truth
from bayesbar.simulation.source_sampling import build_alias_table
from bayesbar.support.errors import InputError, format_names, validate_fraction, validate_integer
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.randomness import create_generator, resolve_seed
from bayesbar.support.resources import require_memory

_ROUNDING_TOLERANCE = 1e-9  # how far a sum of weights may stray from [0, 1]


@dataclass(frozen=True, eq=False, repr=False)
class BAR:
    """A network with P(xᵢ(t + 1) = 1 | x(t)) = baselineᵢ + Σⱼ weightsᵢⱼ xⱼ(t).

    Parameters
    ----------
    weights : (target, source) array
        Negative weights are allowed, as long as every probability stays in [0, 1].
    baseline : (target,) array or float

    Attributes
    ----------
    p : float or None
        The edge probability that the graph was drawn with, if it was drawn with one.
    """

    weights: np.ndarray
    baseline: np.ndarray
    p: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        weights = _validate_square_matrix("weights", self.weights)
        baseline = validate_node_vector("baseline", self.baseline, len(weights))
        lowest, highest = theory.compute_probability_range(weights, baseline)
        if len(
            invalid_nodes := np.flatnonzero(
                (lowest < -_ROUNDING_TOLERANCE) | (highest > 1 + _ROUNDING_TOLERANCE)
            )
        ):
            raise InputError(
                f"Probabilities leave [0, 1] for nodes {format_names(invalid_nodes.tolist())}: the first "
                f"ranges from {lowest[invalid_nodes[0]]:.6g} to {highest[invalid_nodes[0]]:.6g}. "
                "Rows are targets; "
                "shrink their weights or move their baselines."
            )
        for name, value in ("weights", weights), ("baseline", baseline):
            value.flags.writeable = False
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        edges = f"{np.count_nonzero(self.weights):,} edges, {np.count_nonzero(self.weights < 0):,} negative"
        return f"<BAR: {self.n_nodes:,} nodes, {edges}{'' if self.p is None else f', p = {self.p:.3g}'}>"

    @property
    def n_nodes(self) -> int:
        return len(self.baseline)

    @property
    def density(self) -> float:
        """The fraction of the N² possible edges, loops included, that are present."""
        return np.count_nonzero(self.weights) / self.weights.size

    @classmethod
    def from_paper(cls, a: ArrayLike, b: ArrayLike, rho: ArrayLike) -> BAR:
        """The paper's equation 1: xᵢ(t + 1) ~ Bernoulli(aᵢ · x(t) + bᵢ noiseᵢ), noiseᵢ ~ Bernoulli(ρᵢ)."""
        a = _validate_square_matrix("a", a)
        b, rho = validate_node_vector("b", b, len(a)), validate_node_vector("rho", rho, len(a))
        is_invalid = (
            (a < 0).any(axis=1)
            | (b <= 0)
            | (a.sum(axis=1) + b > 1 + _ROUNDING_TOLERANCE)
            | (rho <= 0)
            | (rho >= 1)
        )
        if is_invalid.any():
            raise InputError(
                "The paper needs a ≥ 0, b > 0, 0 < rho < 1, and each row of a plus b at most 1. Nodes "
                f"{format_names(np.flatnonzero(is_invalid).tolist())} break this. "
                "BAR(weights, baseline) allows more."
            )
        return cls(a, b * rho)

    @classmethod
    def from_mean_field(cls, process: Process) -> BAR:
        """The same chain as a mean-field process whose graph is given or realised."""
        validate_node_count(process.n_nodes)
        truth = process.get_truth()
        if "loadings" in truth.variables and truth.variables["loadings"][1].any():
            raise InputError("A process with shared input is not a BAR network. Set shared_input=0.")
        return cls(np.asarray(truth.get_weights()), np.asarray(truth.get_baseline()), p=truth.scalars["p"])

    @classmethod
    def random(
        cls,
        n_nodes: int,
        max_in_degree: int = 5,
        seed: int | None = None,
        *,
        strength: float = 1.0,
        negative_fraction: float = 0.0,
    ) -> BAR:
        """A network like those of the paper's experiments.

        Each node has d parents, with d uniform on 1 … max_in_degree (at most N). Its d weights and its
        noise weight share a total of 1 uniformly, each getting at least 0.6/(max(d, 5) + 1), which is
        0.1 for d ≤ 5. Its noise is 1 with a probability that is uniform on (0.2, 0.8).

        Parameters
        ----------
        n_nodes, max_in_degree : int
        seed : int, optional
        strength : float
            A factor in [0, 1] on every weight, for weak edges. The noise weight takes up the rest.
        negative_fraction : float
            The probability that an edge is negative.
        """
        n, seed = validate_node_count(n_nodes), resolve_seed(seed)
        graph = draw_bounded_degree_graph(n, validate_integer("max_in_degree", max_in_degree), seed)
        return cls._from_graph(graph, seed, strength, negative_fraction, None)

    @classmethod
    def erdos_renyi(
        cls,
        n_nodes: int,
        p: float,
        seed: int | None = None,
        *,
        strength: float = 1.0,
        negative_fraction: float = 0.0,
    ) -> BAR:
        """Each edge is present with probability p, so p = 1 is dense. The rest is as in `random`."""
        p, seed = validate_fraction("p", p), resolve_seed(seed)
        return cls._from_graph(
            erdos_renyi(validate_node_count(n_nodes), p, seed), seed, strength, negative_fraction, p
        )

    @classmethod
    def from_prior(
        cls,
        n_nodes: int,
        seed: int | None = None,
        *,
        prior: str = "erdos_renyi",
        signed: bool = False,
        priors: Mapping[str, Sequence[float]] | None = None,
    ) -> BAR:
        """A draw from the prior that `fit_bar` uses with the same options. Its `p` is the drawn density."""
        n, rng = validate_node_count(n_nodes), create_generator(resolve_seed(seed), "prior")
        law = build_bar_prior(n, prior, signed, priors)
        hyperparameters = law.draw_hyperparameters(rng)
        return cls._from_lowest(*law.draw_rows(n, hyperparameters, rng), hyperparameters[0])

    @classmethod
    def _from_graph(
        cls, graph: np.ndarray, seed: int, strength: float, negative_fraction: float, p: float | None
    ) -> BAR:
        rng, degrees = create_generator(seed, "weights"), graph.sum(axis=1, keepdims=True)
        min_weight = 0.6 / (np.maximum(degrees, 5) + 1)
        shares = rng.exponential(size=graph.shape) * graph
        shares /= shares.sum(axis=1, keepdims=True) + rng.exponential(size=degrees.shape)
        weights = (
            validate_fraction("strength", strength)
            * graph
            * (min_weight + (1 - min_weight * (degrees + 1)) * shares)
        )
        lowest = (1 - weights.sum(axis=1)) * rng.uniform(0.2, 0.8, len(graph))
        weights[rng.random(graph.shape) < validate_fraction("negative_fraction", negative_fraction)] *= -1
        return cls._from_lowest(weights, lowest, p)

    @classmethod
    def _from_lowest(cls, weights: np.ndarray, lowest: np.ndarray, p: float | None) -> BAR:
        return cls(weights, lowest - np.minimum(weights, 0).sum(axis=1), p=p)

    def create_simulator(self, seed: int) -> CopyMixtureSimulator:
        """The simulator that `simulate` runs for `seed`."""
        table = build_alias_table(self.weights, self.baseline)
        return CopyMixtureSimulator(table, seed, self._describe_slow_mixing)

    def _describe_slow_mixing(self) -> str:
        n, copy_probabilities = self.n_nodes, np.abs(self.weights)
        if n <= MAX_WALK_STEPS * (1 - copy_probabilities.sum(axis=1).max()):
            return ""
        # That bound is loose: solve for the walks' mean lengths, which the small diagonal term keeps finite.
        lengths = np.linalg.solve((1 + 1e-12) * np.eye(n) - copy_probabilities, np.ones(n))
        is_fast = np.abs(lengths).sum() <= MAX_WALK_STEPS
        return "" if is_fast else "The absolute weights of some nodes sum to nearly 1"

    def get_truth(self) -> Truth:
        """The network, and p if its graph was drawn with one."""
        return Truth(
            self.n_nodes,
            scalars={} if self.p is None else {"p": self.p},
            adjacency=self.weights != 0,
            weights=self.weights,
            baseline=self.baseline,
            is_signed=bool((self.weights < 0).any()),
            variables={
                "weights": (("target", "source"), self.weights),
                "baseline": ("target", self.baseline),
            },
            settings={"process": "bar"},
        )

    def stationary_mean(self) -> np.ndarray:
        """Each node's long-run rate."""
        return theory.compute_stationary_mean(self.weights, self.baseline)

    def second_moments(self) -> np.ndarray:
        """The paper's Π: the stationary mean of z zᵀ for z = (x, 1). Exact, without the 2ᴺ states."""
        mean = self.stationary_mean()
        covariance = theory.compute_stationary_covariance(self.weights, mean)
        return np.pad(covariance, (0, 1)) + np.outer(np.r_[mean, 1], np.r_[mean, 1])

    def smallest_eigenvalue(self) -> float:
        """λ_min(Π)."""
        return max(float(np.linalg.eigvalsh(self.second_moments())[0]), 0.0)

    def eigenvalue_bound(self) -> float:
        """Lemma 2's lower bound on λ_min(Π) (the paper's equation 26)."""
        return theory.compute_eigenvalue_bound(self.weights, self.baseline)

    def dobrushin(self) -> theory.Dobrushin:
        """Dobrushin's coefficient: exact up to 10 nodes, and then the bound 1 − Πᵢ(1 − ‖Wᵢ‖₁)."""
        return theory.compute_dobrushin(self.weights, self.baseline)

    def compute_bounds(self, initial_law: InitialLaw | None = None) -> FiniteSampleBounds:
        """The paper's Propositions 1, 3 and 4 and its Theorem 1, for this network.

        Parameters
        ----------
        initial_law : array or "worst", optional
            The law of the first row, if it is not stationary: N probabilities that independent nodes are
            active, or, up to 10 nodes, the probabilities of the 2ᴺ states, where bit j of a state's index
            is node j. "worst" gives bounds that hold for every law.
        """
        eigenvalue, penalty = self.smallest_eigenvalue(), None
        if initial_law is not None:
            penalty = compute_log_start_penalty(self.weights, self.baseline, initial_law)
        return FiniteSampleBounds(self.n_nodes, eigenvalue, self.dobrushin().gap, penalty)

    def guaranteed_error(
        self, n_steps: float, confidence: float = 0.9, *, first_state: ArrayLike | None = None
    ) -> float:
        """The Frobenius error of indirect ML that Theorem 1 guarantees, or infinity if there is none.

        Parameters
        ----------
        n_steps : int
            Rows of one trial, which is the paper's T plus 1.
        confidence : float
            The paper's 1 − 2δ.
        first_state : (node,) array of 0 and 1, optional
            The start, if it is not stationary. `compute_bounds` takes any initial law.
        """
        return self._compute_bounds_from(first_state).compute_error(n_steps, confidence)

    def guaranteed_steps(
        self, error: float, confidence: float = 0.9, *, first_state: ArrayLike | None = None
    ) -> float:
        """The rows for which Theorem 1 guarantees this error: the inverse of `guaranteed_error`."""
        return self._compute_bounds_from(first_state).compute_steps(error, confidence)

    def compute_oracle_error(self, n_steps: int) -> float:
        """The Cramér–Rao bound on the RMS Frobenius error of weights and baselines, given the graph.

        It holds for unbiased estimators. It is exact up to 10 nodes, and then simulated to about 1%.
        """
        n_transitions = validate_integer("n_steps", n_steps, minimum=2) - 1
        return math.sqrt(compute_oracle_variances(self)["network_oracle_variance"] / n_transitions)

    def _compute_bounds_from(self, first_state: ArrayLike | None) -> FiniteSampleBounds:
        if first_state is None:
            return self.compute_bounds()
        return self.compute_bounds(validate_binary_array("first_state", first_state, (self.n_nodes,)))


def validate_node_count(n_nodes: int) -> int:
    n = validate_integer("n_nodes", n_nodes, maximum=MAX_NODES)
    require_memory(40 * n**2, f"A network of {n:,} nodes", "Use fewer nodes.")
    return n


def _validate_square_matrix(name: str, values: Any) -> np.ndarray:
    if getattr(values, "dims", None) == ("source", "target"):
        values = values.T
    matrix = validate_finite_array(name, values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be a square matrix of target × source, not of shape {matrix.shape}.")
    validate_node_count(len(matrix))
    return matrix
