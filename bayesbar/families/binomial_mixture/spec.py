"""The toy models' entry in the registry. They have no graph and no posterior."""

from typing import TYPE_CHECKING, Annotated

from bayesbar.families.specs import MethodSpec, ModelSpec, Parameter
from bayesbar.support.lazy import Lazy
from bayesbar.support.options import Option

if TYPE_CHECKING:
    from bayesbar.simulation.protocols import Process

_PACKAGE = "bayesbar.families.binomial_mixture"


def create_process(
    n_nodes: int,
    seed: int,
    p: Annotated[float, Option("the density")] = 0.5,
    kappa: Annotated[float, Option("the mean activity minus ½, at most p / 2")] = 0.2,
    setting: Annotated[int, Option("1 keeps each node's in-degree, and 2 redraws it every two steps")] = 1,
) -> Process:
    """A toy model of appendix I of Chevallier, Löcherbach and Ost."""
    from bayesbar.families.binomial_mixture.process import BinomialMixture

    return BinomialMixture(n_nodes, p, kappa, setting)


MODEL = ModelSpec(
    "binomial_mixture",
    "binomial mixture",
    Lazy(f"{_PACKAGE}.scenario:MixtureScenario"),
    create_process,
    parameters={
        "inverse_p": Parameter("1/p", "inverse of the density"),
        "kappa": Parameter("κ", "mean activity minus ½", is_primary=False),
    },
    scored_parameters=("inverse_p",),
    known_parameters=("kappa", "setting"),
    bytes_per_pair=0,
)
METHODS = (
    MethodSpec(
        "estimate_inverse_density",
        MODEL.name,
        Lazy(f"{_PACKAGE}.estimator:estimate_inverse_density"),
        estimate_memory=lambda n_nodes, n_steps: n_nodes * n_steps,
        predict_error=Lazy(f"{_PACKAGE}.scenario:predict_error"),
    ),
)
