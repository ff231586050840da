"""A network of spiking units with delayed edges."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesbar.families.spiking.simulator import SpikingSimulator
from bayesbar.families.spiking.theory import compute_responses
from bayesbar.families.spiking.validation import validate_bin_width, validate_range
from bayesbar.simulation.graphs import (
    count_excitatory_nodes,
    erdos_renyi,
    validate_binary_array,
    validate_finite_array,
    validate_node_vector,
)
from bayesbar.simulation.protocols import Truth
from bayesbar.support.errors import InputError, validate_fraction, validate_integer
from bayesbar.support.randomness import create_generator, resolve_seed

MAX_NODES = 5_000
MAX_DELAY = 0.1
MAX_SIZE = 5.0
MAX_BRANCHING_RATIO = 0.8
_DEFAULT_SIZE, _DEFAULT_BRANCHING_RATIO = 0.8, 0.4
_RISE_TIME, _DECAY_TIME = 0.0007, 0.002
_RESPONSE_DURATION = 0.012


@dataclass(frozen=True, eq=False, init=False)
class SpikingNetwork:
    """Units whose log intensity is a sum of their own history, shared input and delayed responses.

    Parameters
    ----------
    weights : (target, source) array
        The log of the peak factor by which a source's spike multiplies the target's intensity. The
        diagonal is 0, and a source's weights share one sign.
    delays : float or (target, source) array
        Seconds from a spike to the start of its response, which rises in 0.7 ms and decays in 2 ms.
    rates : float or (node,) array
        Baseline spikes per second. Edges and bursts move the actual rates away from these.
    bin_width : float
        Seconds per step.
    refractory_period : float
        Seconds after a spike in which a unit is silent.
    burst_probability : float or (node,) array
        About the share of spikes that another follows within 15 ms, beyond the baseline's.
    loadings : float or (node,) array
        The sd of the shared input in each unit's log intensity.
    input_time_scale : float
        Seconds. The shared input is white noise smoothed twice with this time constant.
    excitatory : (node,) array, optional
        The labels. By default, a unit is excitatory unless it has a negative weight.
    """

    weights: np.ndarray = field(repr=False)
    delays: np.ndarray = field(repr=False)
    rates: np.ndarray = field(repr=False)
    burst_probability: np.ndarray = field(repr=False)
    loadings: np.ndarray = field(repr=False)
    excitatory: np.ndarray = field(repr=False)
    n_nodes: int
    p: float  # of the Erdős–Rényi law for a random network, and otherwise the graph's density
    bin_width: float
    refractory_period: float
    input_time_scale: float

    def __init__(
        self,
        weights: ArrayLike,
        delays: ArrayLike = 0.002,
        rates: ArrayLike = 5.0,
        *,
        bin_width: float = 0.001,
        refractory_period: float = 0.002,
        burst_probability: ArrayLike = 0.0,
        loadings: ArrayLike = 0.0,
        input_time_scale: float = 0.02,
        excitatory: ArrayLike | None = None,
    ) -> None:
        weights, delays = _validate_weights(weights), validate_finite_array("delays", delays)
        n = len(weights)
        if delays.shape not in ((), (n, n)):
            raise InputError(f"delays must be one number or have shape {(n, n)}, not {delays.shape}.")
        labels = (
            (weights >= 0).all(axis=0)
            if excitatory is None
            else validate_binary_array("excitatory", excitatory, (n,))
        )
        if len(mixed := np.flatnonzero((np.where(labels, weights, -weights) < 0).any(axis=0))):
            raise InputError(
                f"The weights of source {mixed[0]} must all have the sign of its label. Change "
                f"weights[:, {mixed[0]}]."
            )
        values = {
            "weights": weights,
            "delays": np.broadcast_to(delays, (n, n)),
            "rates": validate_node_vector("rates", rates, n),
            "burst_probability": validate_node_vector("burst_probability", burst_probability, n),
            "loadings": validate_node_vector("loadings", loadings, n),
            "excitatory": labels,
            "n_nodes": n,
            "p": np.count_nonzero(weights) / (n * (n - 1)),
            "bin_width": validate_bin_width(bin_width),
            "refractory_period": validate_range("refractory_period", refractory_period, 0, 0.05),
            "input_time_scale": validate_range("input_time_scale", input_time_scale, 0.001, 10),
        }
        vars(self).update(values)
        for name, low, high in (
            ("delays", 0, MAX_DELAY),
            ("rates", 0, 200),
            ("burst_probability", 0, 0.7),
            ("loadings", -3, 3),
        ):
            for extreme in (np.min, np.max):
                validate_range(name, extreme(getattr(self, name)), low, high)
        if (
            ratio := _compute_branching_ratio(weights, self.rates, self.burst_probability)
        ) > MAX_BRANCHING_RATIO:
            raise InputError(
                f"Each spike would cause about {ratio:.2g} others, and above {MAX_BRANCHING_RATIO} the rates "
                "diverge. Lower the excitatory sizes, the density or the rates."
            )

    @classmethod
    def random(
        cls,
        n_nodes: int,
        p: float,
        *,
        r_plus: float = 0.8,
        size: float | None = None,
        size_sd: float = 0.35,
        rate: float = 5.0,
        rate_sd: float = 0.5,
        max_delay: float = 0.01,
        burst_probability: float = 0.1,
        shared_input: float = 0.0,
        input_time_scale: float = 0.02,
        refractory_period: float = 0.002,
        bin_width: float = 0.001,
        seed: int | None = None,
    ) -> Self:
        """An Erdős–Rényi network without loops, with ⌈r₊ N⌉ excitatory units.

        Parameters
        ----------
        size, size_sd : float
            The median absolute weight, and the sd of its log. By default the median is 0.8, or as much
            less as keeps a large network stable.
        rate, rate_sd : float
            The median baseline in spikes per second, and the sd of its log.
        max_delay : float
            Delays are uniform from 1 ms to this many seconds.
        burst_probability, shared_input : float
            The units' burst probabilities and loadings are uniform within 50% of these.
        """
        n, p, seed = (
            validate_integer("n_nodes", n_nodes, 2, MAX_NODES),
            validate_fraction("p", p),
            resolve_seed(seed),
        )
        rng = create_generator(seed, "spiking network")
        excitatory = rng.permutation(n) < count_excitatory_nodes(n, validate_fraction("r_plus", r_plus))
        graph = erdos_renyi(n, p, seed) & ~np.eye(n, dtype=bool)
        relative = (
            graph
            * np.where(excitatory, 1, -1)
            * rng.lognormal(0, validate_range("size_sd", size_sd, 0, 2), (n, n))
        )
        rates = validate_range("rate", rate, 0, 200) * rng.lognormal(
            0, validate_range("rate_sd", rate_sd, 0, 2), n
        )
        rates = np.minimum(rates, 200)
        bursts = validate_range("burst_probability", burst_probability, 0, 0.45) * rng.uniform(0.5, 1.5, n)

        def scale_weights(median: float) -> np.ndarray:
            return np.asarray(np.clip(median * relative, -MAX_SIZE, MAX_SIZE))

        if size is None:
            size = _DEFAULT_SIZE
            while _compute_branching_ratio(scale_weights(size), rates, bursts) > _DEFAULT_BRANCHING_RATIO:
                size *= 0.9
        network = cls(
            scale_weights(validate_range("size", size, 0.001, MAX_SIZE)),
            rng.uniform(0.001, validate_range("max_delay", max_delay, 0.001, MAX_DELAY), (n, n)),
            rates,
            bin_width=bin_width,
            refractory_period=refractory_period,
            burst_probability=bursts,
            loadings=validate_range("shared_input", shared_input, 0, 2) * rng.uniform(0.5, 1.5, n),
            input_time_scale=input_time_scale,
            excitatory=excitatory,
        )
        vars(network)["p"] = p
        return network

    def create_simulator(self, seed: int) -> SpikingSimulator:
        """The state of one run, for `simulate`."""
        return SpikingSimulator(self, seed)

    def get_truth(self) -> Truth:
        """The network, its density and its share of excitatory units."""
        pair = ("target", "source")
        return Truth(
            self.n_nodes,
            scalars={"p": self.p, "r_plus": float(self.excitatory.mean())},
            adjacency=self.weights != 0,
            known_pairs=~np.eye(self.n_nodes, dtype=bool),
            labels=self.excitatory,
            weights=self.weights,
            variables={
                "weights": (pair, self.weights),
                "delay": (pair, np.where(self.weights != 0, self.delays, np.nan)),
                "excitatory": ("node", self.excitatory),
            },
            settings={"process": "spiking", "p": self.p, "bin_width": self.bin_width},
        )

    def compute_edge_responses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges' sources (sorted) and targets, and their (edge, lag from 0) log gains."""
        sources, targets = np.nonzero(self.weights.T)
        delays = self.delays[targets, sources]
        max_lag = int(np.ceil((delays.max(initial=0) + _RESPONSE_DURATION) / self.bin_width))
        responses = compute_responses(delays, _RISE_TIME, _DECAY_TIME, self.bin_width, max_lag)
        return sources, targets, responses * self.weights[targets, sources, None]


def _validate_weights(values: ArrayLike) -> np.ndarray:
    weights = validate_finite_array("weights", values)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1] or not 2 <= len(weights) <= MAX_NODES:
        raise InputError(
            f"weights must be a square matrix of 2 to {MAX_NODES:,} nodes, not of shape {weights.shape}."
        )
    if np.diag(weights).any():
        raise InputError(
            "The diagonal of weights must be 0. Use burst_probability for a unit's effect on itself."
        )
    validate_range("The largest absolute weight", np.abs(weights).max(), 0, MAX_SIZE)
    weights.flags.writeable = False
    return weights


def _compute_branching_ratio(weights: np.ndarray, rates: np.ndarray, burst_probability: np.ndarray) -> float:
    """The mean number of spikes that a spike adds through excitatory edges, at the baseline rates."""
    step, sizes = 0.0005, np.linspace(0, MAX_SIZE, 101)
    response = compute_responses(step, _RISE_TIME, _DECAY_TIME, step, round(_RESPONSE_DURATION / step))
    added_seconds = np.interp(weights, sizes, np.expm1(sizes[:, None] * response).sum(axis=1) * step)
    return float(np.mean(rates / (1 - burst_probability) @ added_seconds))
