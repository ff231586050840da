"""BAR networks in studies: their scenario and their reference value."""

from typing import Annotated, Literal, Self

import pydantic

from bayesbar.families.bar.prior import build_bar_prior
from bayesbar.families.bar.process import BAR, validate_node_count
from bayesbar.families.graph_scenario import GraphScenario
from bayesbar.families.registry import GRAPH_GENERATORS
from bayesbar.support.errors import validate_choice
from bayesbar.support.options import Option
from bayesbar.support.sections import Flag, Fraction, Pairs, build_integer_validator


class BARScenario(GraphScenario, frozen=True):
    """A network on a graph from `GRAPH_GENERATORS`, or from `BAR.from_prior`, with their options."""

    process: Literal["bar"]
    network: str = "random"
    max_in_degree: Annotated[int, build_integer_validator(1)] = 5
    p: Fraction | None = None
    strength: Fraction = 1.0
    negative_fraction: Fraction = 0.0
    prior: Literal["erdos_renyi", "dense"] = "erdos_renyi"
    signed: Flag = False
    priors: Pairs = pydantic.Field(default={})

    @pydantic.model_validator(mode="after")
    def _validate_values(self) -> Self:
        validate_choice("network", self.network, [*GRAPH_GENERATORS, "prior"])
        self.validate_network_keys(
            ["prior", "signed", "priors"]
            if self.from_prior
            else [*self.get_graph_options(), "strength", "negative_fraction"]
        )
        build_bar_prior(self.n_nodes, self.prior, self.signed, self.priors)
        return self

    @property
    def from_prior(self) -> bool:
        return self.network == "prior"

    def draw(self, seed: int) -> BAR:
        if self.from_prior:
            return BAR.from_prior(
                self.n_nodes, seed, prior=self.prior, signed=self.signed, priors=self.priors
            )
        validate_node_count(self.n_nodes)
        density = self.get_density(self.p)
        return BAR._from_graph(self.draw_graph(seed), seed, self.strength, self.negative_fraction, density)


def compute_guaranteed_steps(
    process: BAR,
    error: Annotated[float, Option("the Frobenius error", is_positive=True)] = 0.1,
    confidence: Annotated[float, Option("the probability of the guarantee", is_open=True)] = 0.9,
) -> dict[str, float]:
    """The rows for which Theorem 1 of Xie, Katselis, Beck and Srikant guarantees this error."""
    return {"guaranteed_steps": process.guaranteed_steps(error, confidence)}
