"""The mean-field chain in studies: its scenario and its reference values."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import numpy as np
import pydantic

from bayesbar.families.graph_scenario import GraphScenario
from bayesbar.families.mean_field.estimators.moments import invert_moments
from bayesbar.families.mean_field.options import PRIOR_PARAMETERS
from bayesbar.families.mean_field.process import SCALAR_EXTENSIONS, Limits, MeanField
from bayesbar.families.mean_field.theory import compute_known_graph_sd
from bayesbar.support.errors import InputError, validate_choice
from bayesbar.support.randomness import create_generator
from bayesbar.support.sections import Flag, Fraction, Pairs

_CHAIN_KEYS = ("lam", "beta", "mu", "r_plus", "priors")
FractionOrPrior = Fraction | Literal["prior"]


class MeanFieldScenario(GraphScenario, frozen=True):
    """The mean-field chain. A truth given as "prior" is uniform, or Beta with its pair in `priors`."""

    EXTENSIONS: ClassVar = (*SCALAR_EXTENSIONS, "network")

    process: Literal["mean_field"]
    network: Literal["erdos_renyi", "block", "degree_corrected", "sparse"] = "erdos_renyi"
    lam: FractionOrPrior
    beta: FractionOrPrior | None = None
    mu: Fraction | None = None
    p: FractionOrPrior | None = None
    r_plus: FractionOrPrior
    symmetric: Flag = False
    baseline_sd: Fraction = 0.0
    shared_input: Fraction = 0.0
    self_weight: Fraction = 0.0
    priors: Pairs = pydantic.Field(default={})

    @pydantic.model_validator(mode="after")
    def _validate_values(self) -> Self:
        if self.p == "prior" and self.network != "erdos_renyi":
            raise InputError('p = "prior" needs network = "erdos_renyi". Give p as a number.')
        self.validate_network_keys(self.get_graph_options(), [*_CHAIN_KEYS, *SCALAR_EXTENSIONS])
        if (self.beta is None) == (self.mu is None):
            raise InputError("Give either beta or mu.")
        if self.mu is not None and self.lam == "prior":
            raise InputError("A fixed mu could exceed a lam that is drawn from the prior. Give beta instead.")
        if (self.baseline_sd or self.shared_input) and "prior" in (self.lam, self.beta):
            raise InputError(
                "With baseline_sd or shared_input, a baseline could leave [0, lam] if lam or beta is drawn "
                "from the prior. Give both as numbers."
            )
        for name in self.priors:
            if getattr(self, validate_choice("prior", name, PRIOR_PARAMETERS)) != "prior":
                raise InputError(f'priors has an entry for {name}, so set {name} = "prior".')
        self._build_process(0, None)
        return self

    @property
    def drawn(self) -> list[str]:
        """The truths that each replicate draws afresh."""
        return [name for name in PRIOR_PARAMETERS if getattr(self, name) == "prior"]

    @property
    def from_prior(self) -> bool:
        return {"lam", "beta", "p"} <= set(self.drawn) and not self.extensions

    def draw(self, seed: int) -> MeanField:
        # The process draws an Erdős–Rényi graph itself, and only when it is simulated.
        return self._build_process(seed, None if self.network == "erdos_renyi" else self.draw_graph(seed))

    def _build_process(self, seed: int, theta: np.ndarray | None) -> MeanField:
        values = {name: getattr(self, name) for name in PRIOR_PARAMETERS}
        values["p"] = self.get_density(self.p)
        for name in self.drawn:
            values[name] = create_generator(seed, f"true {name}").beta(*self.priors.get(name, (1, 1)))
        beta = values.pop("beta")
        mu = beta * values["lam"] if self.mu is None else self.mu
        values |= {name: getattr(self, name) for name in SCALAR_EXTENSIONS}
        return MeanField(self.n_nodes, mu, **values, symmetric=self.symmetric, theta=theta)

    def select_true_scalars(self, scalars: Mapping[str, float]) -> Mapping[str, float]:
        if self.network not in ("erdos_renyi", "sparse"):  # the limits need one probability for all edges
            scalars = {name: value for name, value in scalars.items() if name not in Limits._fields}
        return super().select_true_scalars(scalars)

    def compute_known_graph_sd(self) -> float | None:
        if self.network != "erdos_renyi" or not isinstance(self.p, float) or not 0 < self.p < 1:
            return None
        return compute_known_graph_sd(self.p, self.observed_count, self.symmetric)


def compute_moments_limit(process: MeanField) -> dict[str, float]:
    """The moment estimator as T and Δ grow on this graph (Chevallier, Löcherbach and Ost, section 5.3)."""
    limits = process.limits_given_graph()
    autocorrelation = (1 - process.lam) * process.p * (2 * process.r_plus - 1)
    estimate = invert_moments(*limits, process.r_plus, autocorrelation)
    return {**limits._asdict(), "mu": estimate.mu, "lam": estimate.lam, "p": estimate.p}
