"""The models and methods, by name. Importing this loads no numerical library."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from bayesbar.families.bar import spec as bar
from bayesbar.families.binomial_mixture import spec as binomial_mixture
from bayesbar.families.mean_field import spec as mean_field
from bayesbar.families.specs import MethodSpec, ModelSpec
from bayesbar.families.spiking import spec as spiking
from bayesbar.support.errors import validate_choice
from bayesbar.support.lazy import Lazy

if TYPE_CHECKING:
    import numpy as np

MODELS: dict[str, ModelSpec] = {}
METHODS: dict[str, MethodSpec] = {}
# Each takes n_nodes, seed and some keys of a scenario, and returns a boolean (target, source) matrix.
GRAPH_GENERATORS: dict[str, Callable[..., np.ndarray]] = {
    "random": Lazy("bayesbar.simulation.graphs:draw_bounded_degree_graph"),
    "erdos_renyi": Lazy("bayesbar.simulation.graphs:erdos_renyi"),
    "block": Lazy("bayesbar.simulation.structured_graphs:draw_block_graph"),
    "degree_corrected": Lazy("bayesbar.simulation.structured_graphs:draw_degree_corrected_graph"),
    "sparse": Lazy("bayesbar.simulation.structured_graphs:draw_sparse_graph"),
}


def register_family(model: ModelSpec, methods: Iterable[MethodSpec]) -> None:
    """Make a family available to studies, reports and the command line."""
    MODELS[model.name] = model
    METHODS.update({method.name: method for method in methods})


def get_model(name: object) -> ModelSpec:
    """The model of a stored result, which a later release or another package may have written."""
    return MODELS[validate_choice("model", name, MODELS)]


def get_default_model() -> ModelSpec:
    return next(iter(MODELS.values()))


def list_fit_methods() -> list[str]:
    """The names of the methods that sample a posterior."""
    return [model.fit_method for model in MODELS.values() if model.fit_method]


register_family(mean_field.MODEL, mean_field.METHODS)
register_family(bar.MODEL, bar.METHODS)
register_family(spiking.MODEL, spiking.METHODS)
register_family(binomial_mixture.MODEL, binomial_mixture.METHODS)
