"""The Erdős–Rényi mean-field chain of Chevallier, Löcherbach and Ost (arXiv 2406.07066)."""

import copy
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesbar.families.mean_field import theory
from bayesbar.simulation.copy_mixture import MAX_WALK_STEPS, CopyMixtureSimulator
from bayesbar.simulation.graphs import (
    count_excitatory_nodes,
    erdos_renyi,
    multiply_graph,
    validate_binary_array,
    validate_node_vector,
)
from bayesbar.simulation.protocols import Truth
from bayesbar.simulation.source_sampling import SourceTable, build_extended_table, build_uniform_table
from bayesbar.support.errors import InputError, validate_boolean, validate_fraction, validate_integer
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.randomness import create_generator, resolve_seed

MIN_LAM = 1e-7  # of a stationary start: the backward walks soon merge into one, which lasts about 1/λ steps
_MIN_LOADING_RATIO = 0.3  # drawn loadings are uniform between this fraction of shared_input and all of it
SCALAR_EXTENSIONS = ("baseline_sd", "shared_input", "self_weight")
_ROUNDING_TOLERANCE = 1e-12


class Limits(NamedTuple):
    """The mean activity m, the spatial variance v and the temporal variance w."""

    m: float
    v: float
    w: float


class NodeParameters(NamedTuple):
    """Each node's baseline μᵢ, loading on the shared input and self weight, as (node,) arrays."""

    baselines: np.ndarray
    loadings: np.ndarray
    self_weights: np.ndarray


@dataclass(frozen=True, eq=False)
class MeanField:
    """N binary chains that interact through an Erdős–Rényi graph.

    Node i is active at the next step with probability μ + (1 − λ)/N × the number of its parents that
    are either excitatory and active, or inhibitory and silent (the paper's equation 1).

    Parameters
    ----------
    n_nodes : int
    mu : float
        Baseline activity, in [0, lam].
    lam : float
        One minus the strength of the interactions, in (0, 1].
    p : float
        Density of the graph.
    r_plus : float
        Fraction of excitatory nodes. There are ⌈r₊ N⌉ of them.
    symmetric : bool
        Whether θᵢⱼ = θⱼᵢ.
    theta : (target, source) array of 0 and 1, optional
        A given graph. Without it, each simulation draws its own.
    excitatory : (node,) array of bool, optional
        Given labels. Without them, each simulation draws its own.
    baseline_sd : float
        Node i has its own baseline μᵢ, uniform about `mu` with this standard deviation.
    shared_input : float
        A hidden ±1 Markov chain s(t), with lag-1 autocorrelation 0.9, adds loadingᵢ × s(t) to μᵢ. The
        loadings are uniform on (0.3, 1) × `shared_input`. μᵢ ± loadingᵢ must stay in [0, lam].
    self_weight : float or (node,) array
        The probability, below 1, that a node copies its own previous state instead of the step above.
    baselines, loadings : (node,) array, optional
        Given values of μᵢ and of the loadings, which may be negative. They override the drawn ones.
    """

    n_nodes: int
    mu: float
    lam: float
    p: float
    r_plus: float
    symmetric: bool = False
    theta: np.ndarray | None = field(default=None, repr=False)
    excitatory: np.ndarray | None = field(default=None, repr=False)
    _: KW_ONLY
    baseline_sd: float = 0.0
    shared_input: float = 0.0
    self_weight: float | np.ndarray = 0.0
    baselines: np.ndarray | None = field(default=None, repr=False)
    loadings: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        n = validate_integer("n_nodes", self.n_nodes, maximum=MAX_NODES)
        self._set_fields(
            n_nodes=n, **{k: validate_fraction(k, getattr(self, k)) for k in ("mu", "lam", "p", "r_plus")}
        )
        self._set_fields(symmetric=validate_boolean("symmetric", self.symmetric))
        if self.lam == 0:
            raise InputError("lam must be above 0: at 0 the chain need not be ergodic.")
        if self.mu > self.lam:
            raise InputError(f"mu ({self.mu}) must not exceed lam ({self.lam}), or probabilities pass 1.")
        if self.theta is not None:
            by_source = getattr(self.theta, "dims", None) == ("source", "target")
            theta = validate_binary_array("theta", self.theta.T if by_source else self.theta, (n, n))
            if self.symmetric and not np.array_equal(theta, theta.T):
                raise InputError("theta is not symmetric. Pass a symmetric graph, or symmetric=False.")
            self._set_fields(theta=theta)
        if self.excitatory is not None:
            self._set_fields(excitatory=validate_binary_array("excitatory", self.excitatory, (n,)))
        self._validate_extensions()

    def _validate_extensions(self) -> None:
        self._set_fields(
            **{name: validate_fraction(name, getattr(self, name)) for name in ("baseline_sd", "shared_input")}
        )
        for name in "baselines", "loadings":
            if getattr(self, name) is not None:
                self._set_fields(**{name: validate_node_vector(name, getattr(self, name), self.n_nodes)})
        if np.isscalar(self.self_weight):
            self._set_fields(self_weight=validate_fraction("self_weight", self.self_weight))
        else:
            self._set_fields(self_weight=validate_node_vector("self_weight", self.self_weight, self.n_nodes))
        if np.min(self.self_weight) < 0 or np.max(self.self_weight) >= 1:
            raise InputError("self_weight must be at least 0 and below 1: at 1 a node never changes state.")

        center = self.mu if self.baselines is None else self.baselines
        radius = self._baseline_half_width * (self.baselines is None) + (
            self.shared_input if self.loadings is None else np.abs(self.loadings)
        )
        minimum, maximum = np.min(center - radius), np.max(center + radius)
        if minimum < -_ROUNDING_TOLERANCE or maximum > self.lam + _ROUNDING_TOLERANCE:
            baseline_term = "mu ± √3 baseline_sd" if self.baselines is None else "baselines"
            input_term = "shared_input" if self.loadings is None else "loadings"
            raise InputError(
                f"{baseline_term} ± {input_term} ranges from {minimum:.6g} to {maximum:.6g}, and must stay "
                f"in [0, lam] = [0, {self.lam:g}]. Reduce the spread, or center it nearer to lam / 2."
            )

    @property
    def _baseline_half_width(self) -> float:
        return math.sqrt(3) * self.baseline_sd

    def _set_fields(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @property
    def beta(self) -> float:
        """μ/λ, the probability that a node which ignores its parents is active."""
        return self.mu / self.lam

    @property
    def is_extended(self) -> bool:
        """Whether unequal baselines, shared input or self weights make this differ from the paper's model."""
        return bool(
            (self.baseline_sd if self.baselines is None else np.any(self.baselines != self.mu))
            or np.any(self.shared_input if self.loadings is None else self.loadings)
            or np.any(self.self_weight)
        )

    def settings(self) -> dict[str, Any]:
        """The scalar parameters, as results record them. Extensions that are 0 are omitted."""
        values = {k: getattr(self, k) for k in ("n_nodes", "mu", "lam", "p", "r_plus", "symmetric")}
        extensions = {name: getattr(self, name) for name in SCALAR_EXTENSIONS}
        return values | {name: value for name, value in extensions.items() if np.isscalar(value) and value}

    def realise(self, seed: int | None = None) -> MeanField:
        """This process with the graph, labels, baselines and loadings that `simulate` uses for `seed`."""
        seed = resolve_seed(seed)
        realised = copy.copy(self)
        if self.theta is None:
            realised._set_fields(theta=erdos_renyi(self.n_nodes, self.p, seed, self.symmetric))
        if self.excitatory is None:
            # Shuffled, so that the order of the columns tells an estimator nothing.
            order = create_generator(seed, "labels").permutation(self.n_nodes)
            realised._set_fields(excitatory=order < count_excitatory_nodes(self.n_nodes, self.r_plus))
        if self.baselines is None and self.baseline_sd:
            offsets = create_generator(seed, "baselines").uniform(-1, 1, self.n_nodes)
            realised._set_fields(baselines=self.mu + self._baseline_half_width * offsets)
        if self.loadings is None and self.shared_input:
            ratios = create_generator(seed, "loadings").uniform(_MIN_LOADING_RATIO, 1, self.n_nodes)
            realised._set_fields(loadings=self.shared_input * ratios)
        return realised

    def create_simulator(self, seed: int) -> CopyMixtureSimulator:
        """The simulator that `simulate` runs for `seed`."""
        return CopyMixtureSimulator(self.realise(seed)._build_table(), seed, self._describe_slow_mixing)

    def _build_table(self) -> SourceTable:
        if self.is_extended:
            return build_extended_table(*self.graph(), self.get_node_parameters(), self.lam)
        return build_uniform_table(*self.graph(), self.mu, self.lam)

    def _describe_slow_mixing(self) -> str:
        if self.lam < MIN_LAM:
            return f"lam = {self.lam:g} is below {MIN_LAM:g}"
        # Self copies stretch every walk, including the N log N steps before the walks merge.
        n, self_weight = self.n_nodes, float(np.max(self.self_weight))
        walk_steps = min(n / self.lam, 1 / self.lam + 2 * n * np.log1p(n))
        if walk_steps > MAX_WALK_STEPS * (1 - self_weight):
            return f"self_weight = {self_weight} is too near 1 for lam = {self.lam:g}"
        return ""

    def get_truth(self) -> Truth:
        """The parameters, the graph and the labels of a realised process."""
        theta, excitatory = self.graph()
        scalars = {name: getattr(self, name) for name in ("mu", "lam", "beta", "p", "r_plus")}
        node_variables = {"excitatory": excitatory}
        if self.is_extended:
            names = ("baselines", "loadings", "self_weight")
            node_variables.update(zip(names, self.get_node_parameters(), strict=True))
        elif 1 - self.lam < 1:  # otherwise the limits can divide by zero
            scalars |= self.limits()._asdict()
        return Truth(
            self.n_nodes,
            scalars=scalars,
            adjacency=theta,
            labels=excitatory,
            weights=lambda: self.compute_linear_form()[0],
            baseline=lambda: self.compute_linear_form()[1],
            variables={
                "theta": (("target", "source"), theta.view(np.uint8)),
                **{name: ("node", values) for name, values in node_variables.items()},
            },
            settings={"process": "mean_field", **self.settings()},
        )

    def graph(self) -> tuple[np.ndarray, np.ndarray]:
        """The graph and the labels of a realised process."""
        if self.theta is None or self.excitatory is None:
            raise InputError("This needs a graph: give theta and excitatory, or call realise(seed) first.")
        return self.theta, self.excitatory

    def get_node_parameters(self) -> NodeParameters:
        """The baselines, loadings and self weights of a realised process."""
        if (self.baselines is None and self.baseline_sd) or (self.loadings is None and self.shared_input):
            raise InputError("The baselines and loadings are not drawn yet. Call realise(seed) first.")
        return NodeParameters(
            np.full(self.n_nodes, self.mu if self.baselines is None else self.baselines),
            np.full(self.n_nodes, 0.0 if self.loadings is None else self.loadings),
            np.full(self.n_nodes, self.self_weight),
        )

    def compute_linear_form(self) -> tuple[np.ndarray, np.ndarray]:
        """(weights, intercepts) of P(x(t + 1) = 1) = intercepts + weights @ x(t), at shared input 0."""
        theta, excitatory = self.graph()
        baselines, _, self_weights = self.get_node_parameters()
        weights = theta * np.where(excitatory, 1, -1) * ((1 - self.lam) / self.n_nodes)
        intercepts = (1 - self_weights) * (baselines - np.minimum(weights, 0).sum(axis=1))
        weights *= 1 - self_weights[:, None]
        weights[np.diag_indices(self.n_nodes)] += self_weights
        return weights, intercepts

    def compute_input_power(self) -> float:
        """The square of the mean loading on the shared input."""
        drawn = self.shared_input * (1 + _MIN_LOADING_RATIO) / 2
        return float(drawn if self.loadings is None else self.loadings.mean()) ** 2

    def _require_paper_model(self, method_name: str) -> None:
        if self.is_extended:
            raise InputError(
                f"{method_name} holds only for the paper's model. Use a MeanField without baseline_sd, "
                "shared_input, self_weight, baselines and loadings."
            )

    def limits(self) -> Limits:
        """(m, v, w) as N and T grow (the paper's equation 8)."""
        self._require_paper_model("limits")
        return Limits(*theory.limits(self.mu, self.lam, self.p, self.r_plus))

    def limits_given_graph(self) -> Limits:
        """(m, v, w) as T grows, for this graph (the paper's equation 31). Costs O(N²)."""
        from scipy.sparse.linalg import LinearOperator, gmres  # a slow import that only this needs

        self._require_paper_model("limits_given_graph")
        theta, excitatory = self.graph()
        edges, n = theta.view(np.uint8), self.n_nodes
        step = (1 - self.lam) / n
        signed = np.where(excitatory, step, -step)

        def solve_system(multiply: Callable[[np.ndarray], np.ndarray], right_side: np.ndarray) -> np.ndarray:
            # The weights are one rank plus noise of norm N^(-1/2), so GMRES needs few products.
            operator = LinearOperator((n, n), lambda v: v - multiply(v), dtype=float)
            return np.asarray(gmres(operator, right_side, rtol=1e-13, restart=40, maxiter=5)[0])

        baseline = self.mu + multiply_graph(edges, step * ~excitatory, False)
        rates = solve_system(lambda v: multiply_graph(edges, signed * v, False), baseline)
        influence = solve_system(lambda v: signed * multiply_graph(edges, v, True), np.ones(n))
        temporal = np.mean(influence**2 * rates * (1 - rates))
        return Limits(float(rates.mean()), float(n * rates.var()), float(temporal))

    def paper_rate(self, n_steps: Any) -> Any:
        """N^(−1/2) + √N/T + √(log T/T): the moment estimator's rate, up to an unknown constant."""
        self._require_paper_model("paper_rate")
        return theory.paper_rate(self.n_nodes, n_steps)

    def compute_moment_rates(self, n_steps: ArrayLike, delta: int = 1) -> dict[str, np.ndarray]:
        """The paper's upper bounds on the errors of `moments`, up to a constant that depends on λ.

        Theorem 2.1 gives those of "m", "v" and "w", and Corollary 2.4 that of "mu", "lam" and "p".
        """
        self._require_paper_model("compute_moment_rates")
        return theory.compute_moment_rates(self.n_nodes, self.lam, n_steps, delta)

    def compute_optimal_delta(self, n_steps: int) -> int:
        """The block length Δ at which Corollary 2.4 gives `paper_rate` (the paper's section 5.2)."""
        self._require_paper_model("compute_optimal_delta")
        return theory.compute_optimal_delta(self.lam, n_steps)

    def posterior_sd(
        self, n_steps: Any, *, assumptions: str = "robust", n_observed: int | None = None
    ) -> Any:
        """The posterior standard deviation of p that a delta-method heuristic predicts.

        It ignores the prior, so it means "no information" once it passes the prior's 0.29. The options are
        those of `required_steps`.
        """
        return theory.posterior_sd(self, n_steps, assumptions, n_observed)
