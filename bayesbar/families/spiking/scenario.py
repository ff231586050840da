"""Spiking networks in studies."""

from typing import Annotated, Literal, Self

import pydantic

from bayesbar.families.spiking.process import MAX_NODES, SpikingNetwork
from bayesbar.simulation.scenario import Scenario
from bayesbar.support.errors import validate_integer
from bayesbar.support.sections import Fraction, Positive

NonNegative = Annotated[float, pydantic.Field(ge=0, strict=True)]


class SpikingScenario(Scenario, frozen=True):
    """The arguments of `SpikingNetwork.random`. Those that are None take its defaults."""

    process: Literal["spiking"]
    p: Fraction
    r_plus: Fraction | None = None
    size: Positive | None = None
    size_sd: NonNegative | None = None
    rate: Positive | None = None
    rate_sd: NonNegative | None = None
    max_delay: Positive | None = None
    burst_probability: Fraction | None = None
    shared_input: NonNegative | None = None
    input_time_scale: Positive | None = None
    refractory_period: NonNegative | None = None
    bin_width: Positive | None = None

    @pydantic.model_validator(mode="after")
    def _validate_values(self) -> Self:
        validate_integer("n_nodes", self.n_nodes, 2, MAX_NODES)
        self.model_copy(update={"n_nodes": 2, "p": 0.0}).draw(0)  # checks the ranges, at no cost
        return self

    def draw(self, seed: int) -> SpikingNetwork:
        arguments = self.model_dump(exclude=set(Scenario.model_fields), exclude_none=True)
        return SpikingNetwork.random(self.n_nodes, **arguments, seed=seed)
