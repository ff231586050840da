"""Independent nodes whose probability depends on a hidden binomial in-degree."""

import math
from dataclasses import dataclass

import numpy as np

from bayesbar.simulation.protocols import Truth
from bayesbar.support.errors import InputError, validate_fraction, validate_integer
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.randomness import create_generator

_BLOCK_SITES = 2**18  # bounds the memory of the uniform draws


@dataclass(frozen=True)
class BinomialMixture:
    """The paper's appendix I: a node is active with probability ½ + κθ/(pN), where θ ~ Binomial(N, p).

    Nodes do not interact, so its bounds are not bounds for `MeanField`.

    Parameters
    ----------
    n_nodes : int
    p : float
    kappa : float
        The known κ, at most p/2. The mean activity is m = ½ + κ.
    setting : 1 or 2
        In setting 1 each node keeps its θ. In setting 2 it draws a new one for every two steps.
    """

    n_nodes: int
    p: float
    kappa: float
    setting: int = 1

    def __post_init__(self) -> None:
        values = {
            "n_nodes": validate_integer("n_nodes", self.n_nodes, maximum=MAX_NODES),
            "p": validate_fraction("p", self.p, strict=True),
            "kappa": validate_fraction("kappa", self.kappa, strict=True),
            "setting": validate_integer("setting", self.setting, maximum=2),
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)
        if self.kappa > self.p / 2:
            raise InputError(f"kappa must be at most p/2 = {self.p / 2:g}, or a probability can exceed 1.")

    @property
    def mean(self) -> float:
        """The mean activity m."""
        return 0.5 + self.kappa

    @property
    def covariance(self) -> float:
        """The covariance of two steps that share a θ."""
        return self.kappa**2 * (1 / self.p - 1) / self.n_nodes

    def create_simulator(self, seed: int) -> MixtureSimulator:
        """The simulator that `simulate` runs for `seed`."""
        return MixtureSimulator(self, seed)

    def get_truth(self) -> Truth:
        """The parameter of both settings is 1/p."""
        settings = {"process": "binomial_mixture", "p": self.p, "kappa": self.kappa, "setting": self.setting}
        return Truth(self.n_nodes, scalars={"inverse_p": 1 / self.p}, settings=settings)

    def compute_asymptotic_variance(self, n_steps: int) -> float:
        """Proposition I.2: the variance of `estimate_inverse_density` in setting 1, as N and T grow."""
        self._require_setting(1, "I.2")
        noise = self.mean * (1 - self.mean) / validate_integer("n_steps", n_steps, minimum=2)
        return 2 * self.n_nodes * (noise + self.covariance) ** 2 / self.kappa**4

    def compute_variance_bound(self, n_steps: int) -> float:
        """Proposition I.4: a lower bound on the variance of any unbiased estimator of 1/p in setting 2."""
        self._require_setting(2, "I.4")
        constant = (1 - self.mean) ** 2  # the paper's C, since m > ½
        if 4 * self.covariance > constant:
            needed = math.ceil(4 * self.covariance * self.n_nodes / constant)
            raise InputError(f"Proposition I.4 needs n_nodes of at least {needed:,} for this p and kappa.")
        return self.n_nodes * constant**2 / (validate_integer("n_steps", n_steps, minimum=2) * self.kappa**4)

    def _require_setting(self, setting: int, proposition: str) -> None:
        if self.setting != setting:
            raise InputError(f"Proposition {proposition} holds only for setting={setting}.")


class MixtureSimulator:
    """In setting 2, θ is integrated out: the second step of a pair is drawn given the first."""

    def __init__(self, process: BinomialMixture, seed: int) -> None:
        self._process, self._seed = process, seed
        degrees = create_generator(seed, "in-degrees").binomial(process.n_nodes, process.p, process.n_nodes)
        probabilities = 0.5 + process.kappa * degrees / (process.p * process.n_nodes)
        self._probabilities = probabilities if process.setting == 1 else process.mean

    def start_trial(self, trial: int, first_state: np.ndarray | None) -> None:
        self._rng = create_generator(self._seed, "raster", trial)
        self._first_state, self._row_count = first_state, 0
        self._last_row = np.zeros(self._process.n_nodes, np.uint8)

    def fill(self, out: np.ndarray) -> None:
        block_rows = max(_BLOCK_SITES // self._process.n_nodes, 1)
        for start in range(0, len(out), block_rows):
            self._fill_block(out[start : start + block_rows])

    def _fill_block(self, out: np.ndarray) -> None:
        uniforms, m = self._rng.random(out.shape), self._process.mean
        out[:] = uniforms < self._probabilities
        if self._row_count == 0 and self._first_state is not None:
            out[0] = self._first_state
        if self._process.setting == 2:
            second_rows = slice(1 - self._row_count % 2, None, 2)
            first_steps = np.vstack([self._last_row, out[:-1]])[second_rows]
            slope = self._process.covariance / (m * (1 - m))
            out[second_rows] = uniforms[second_rows] < m + slope * (first_steps - m)
        self._last_row, self._row_count = out[-1].copy(), self._row_count + len(out)
