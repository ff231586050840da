"""The toy models in studies: their scenario and their theory curves."""

import math
from typing import Annotated, Literal, Self

import pydantic

from bayesbar.families.binomial_mixture.process import BinomialMixture
from bayesbar.families.specs import Options
from bayesbar.simulation.scenario import Prediction, Scenario
from bayesbar.support.errors import InputError
from bayesbar.support.sections import Fraction, build_integer_validator


class MixtureScenario(Scenario, frozen=True):
    """The keys are the arguments of `BinomialMixture`."""

    process: Literal["binomial_mixture"]
    p: Fraction
    kappa: Fraction
    setting: Annotated[int, build_integer_validator(1, 2)]

    @pydantic.model_validator(mode="after")
    def _validate_values(self) -> Self:
        self.draw(0)
        return self

    def draw(self, seed: int) -> BinomialMixture:
        return BinomialMixture(self.n_nodes, self.p, self.kappa, self.setting)


def predict_error(
    scenario: MixtureScenario, n_steps: float, parameter: str, options: Options
) -> Prediction | None:
    """Proposition I.2 in setting 1, and I.4 in setting 2."""
    truths = {"kappa": scenario.kappa, "setting": scenario.setting, "n_population": scenario.n_nodes}
    if not scenario.has_reference_values or any(options[name] not in (None, truths[name]) for name in truths):
        return None
    process = scenario.draw(0)
    if scenario.setting == 1:
        sd = math.sqrt(process.compute_asymptotic_variance(int(n_steps)))
        return Prediction("Proposition I.2", "asymptotic value", sd, has_constant=True)
    try:
        sd = math.sqrt(process.compute_variance_bound(int(n_steps)))
    except InputError:  # too few nodes for the proposition
        return None
    return Prediction("Proposition I.4", "lower bound", sd, has_constant=True)
