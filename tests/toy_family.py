"""A whole family in one module: independent nodes that are active with one probability.

Importing it registers the family, also on a worker that unpickles one of its scenarios.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import xarray as xr

from bayesbar.data.raster import as_raster
from bayesbar.families.registry import register_family
from bayesbar.families.specs import MethodSpec, ModelSpec, Parameter
from bayesbar.inference.fit import assemble_fit, build_draws_dataset
from bayesbar.simulation.protocols import Truth
from bayesbar.simulation.scenario import Scenario
from bayesbar.support.options import Chains, Draws, Option
from bayesbar.support.provenance import build_provenance
from bayesbar.support.randomness import create_generator, resolve_seed
from bayesbar.support.sections import Fraction


@dataclass
class BernoulliSimulator:
    activity: float
    seed: int

    def start_trial(self, trial, first_state):
        self.rng, self.pending_state = create_generator(self.seed, "raster", trial), first_state

    def fill(self, out):
        out[:] = self.rng.random(out.shape) < self.activity
        if self.pending_state is not None:
            out[0], self.pending_state = self.pending_state, None


@dataclass(frozen=True)
class Bernoulli:
    n_nodes: int
    activity: float

    def create_simulator(self, seed):
        return BernoulliSimulator(self.activity, seed)

    def get_truth(self):
        scalars = {"activity": self.activity}
        return Truth(self.n_nodes, scalars=scalars, settings={"process": "bernoulli", **scalars})


class BernoulliScenario(Scenario, frozen=True):
    process: Literal["bernoulli"]
    activity: Fraction

    def draw(self, seed):
        return Bernoulli(self.n_nodes, self.activity)


def create_process(n_nodes, seed, activity: Annotated[float, Option("the probability of a 1")] = 0.5):
    """Independent Bernoulli nodes."""
    return Bernoulli(n_nodes, activity)


def estimate_activity(
    data, pseudo_count: Annotated[int, Option("added to both counts", limits=(0, None))] = 0
):
    x = as_raster(data).x
    activity = (x.sum() + pseudo_count) / (x.size + 2 * pseudo_count)
    return xr.Dataset({"activity": activity}, attrs=build_provenance("estimate", method="estimate_activity"))


def fit_bernoulli(data, *, draws: Draws = 1000, chains: Chains = 4, seed=None):
    raster, seed = as_raster(data), resolve_seed(seed)
    ones = int(raster.x.sum())
    activity = create_generator(seed, "posterior").beta(1 + ones, 1 + raster.x.size - ones, (chains, draws))
    settings = {"model": "bernoulli", "draws": draws, "chains": chains, "seed": seed}
    settings |= {"n_nodes": raster.n_nodes, "n_steps": raster.n_steps}
    return assemble_fit(raster, {"posterior": build_draws_dataset({"activity": activity})}, None, settings)


MODEL = ModelSpec(
    "bernoulli",
    "Bernoulli",
    BernoulliScenario,
    create_process,
    fit_method="fit_bernoulli",
    parameters={"activity": Parameter("π", "probability of a 1")},
    scored_parameters=("activity",),
)
METHODS = [
    MethodSpec(function.__name__, MODEL.name, function) for function in (estimate_activity, fit_bernoulli)
]
register_family(MODEL, METHODS)
