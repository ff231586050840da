"""The keys that choose a scenario's graph from `GRAPH_GENERATORS`."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal

import numpy as np
import pydantic

from bayesbar.families.registry import GRAPH_GENERATORS
from bayesbar.simulation.scenario import Scenario
from bayesbar.simulation.structured_graphs import compute_block_probabilities
from bayesbar.support.errors import InputError
from bayesbar.support.lazy import get_signature, resolve
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.sections import Fraction, Positive, build_integer_validator


class GraphScenario(Scenario, frozen=True):
    """A subclass gives `network` its default, and has the key `p`."""

    network: str
    n_blocks: Annotated[int, build_integer_validator(1, MAX_NODES)] = 2
    block_contrast: Fraction | None = None
    tail_index: Annotated[Positive, pydantic.Field(ge=0.5)] | None = None  # smaller ones can overflow
    heavy_degrees: Literal["in", "out", "both"] = "both"
    mean_degree: Positive | None = None

    def get_graph_options(self) -> dict[str, object]:
        """The values that the generator of `network` takes."""
        names = get_signature(resolve(GRAPH_GENERATORS[self.network])).parameters
        return {name: value for name, value in self if name in names and name != "n_nodes"}

    def validate_network_keys(self, allowed: Collection[str], optional: Collection[str] = ()) -> None:
        """Require the keys in `allowed`, and refuse all others but `optional` and those of any scenario."""
        accepted = {*Scenario.model_fields, "network", *allowed, *optional}
        if unused := sorted(set(self.get_non_default_values()) - accepted):
            raise InputError(f'network = "{self.network}" takes {", ".join(allowed)}, and not {unused[0]}.')
        values = dict(self)
        if missing := [key for key in allowed if values[key] is None]:
            raise InputError(f"The key {missing[0]!r} is missing. Add it.")
        if (self.mean_degree or 0) > self.n_nodes:
            raise InputError(
                f"mean_degree must be at most n_nodes = {self.n_nodes:,}, not {self.mean_degree:g}."
            )
        if self.block_contrast is not None:
            compute_block_probabilities(self.n_nodes, values["p"], self.n_blocks, self.block_contrast)
        if values.get("symmetric") and self.heavy_degrees != "both":
            raise InputError('A symmetric graph has equal in- and out-degrees. Set heavy_degrees = "both".')

    def draw_graph(self, seed: int) -> np.ndarray:
        return GRAPH_GENERATORS[self.network](self.n_nodes, seed=seed, **self.get_graph_options())

    def get_density[P](self, p: P) -> P | float:
        """The scenario's `p`, or the density that its `mean_degree` gives."""
        return p if self.mean_degree is None else self.mean_degree / self.n_nodes

    def select_true_scalars(self, scalars: Mapping[str, float]) -> Mapping[str, float]:
        return scalars if self.mean_degree is None else {**scalars, "mean_degree": self.mean_degree}
