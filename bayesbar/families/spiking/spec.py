"""The spiking family's entry in the registry."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from bayesbar.families.specs import (
    MethodSpec,
    ModelSpec,
    Options,
    Parameter,
    ReportSections,
    compute_beta_prior_sd,
)
from bayesbar.families.spiking.validation import validate_priors
from bayesbar.support.lazy import Lazy
from bayesbar.support.options import Option

if TYPE_CHECKING:
    import xarray as xr

    from bayesbar.simulation.protocols import Process

_PACKAGE = "bayesbar.families.spiking"
_LISTED_EDGES = 10


def create_process(
    n_nodes: int,
    seed: int,
    p: Annotated[float, Option("the density of the graph")] = 0.1,
    r_plus: Annotated[float, Option("the fraction of excitatory nodes")] = 0.8,
    size: Annotated[
        float | None,
        Option("the median log gain of an edge", is_positive=True, default_help="0.8, if stable"),
    ] = None,
    rate: Annotated[float, Option("the median spikes per second", is_positive=True)] = 5.0,
    shared_input: Annotated[float, Option("the shared input's sd in the log rate")] = 0.0,
    bin_width: Annotated[float, Option("seconds per step")] = 0.001,
) -> Process:
    """A random network of spiking units with delayed edges."""
    from bayesbar.families.spiking.process import SpikingNetwork

    return SpikingNetwork.random(
        n_nodes,
        p,
        r_plus=r_plus,
        size=size,
        rate=rate,
        shared_input=shared_input,
        bin_width=bin_width,
        seed=seed,
    )


def _describe_estimate(result: xr.Dataset) -> Iterator[str]:
    scores, nodes = result["edge_score"].values, result["target"].values
    yield "The pairs with the largest weight at one lag, in standard errors:"
    for index in (-scores).argsort(axis=None, stable=True)[: min(_LISTED_EDGES, scores.size - len(nodes))]:
        pair = result.isel(target=index // len(nodes), source=index % len(nodes))
        lag = abs(pair["lag_weights"] / pair["lag_weights_se"]).idxmax("lag").item()
        yield (
            f"  {pair['source'].item()} → {pair['target'].item()}: {pair['edge_score'].item():.1f}, with "
            "weight "
            f"{pair['lag_weights'].sel(lag=lag).item():.3g} at lag {lag:.0f}"
        )


def _validate_fit_options(options: Options) -> None:
    validate_priors(options["priors"])


MODEL = ModelSpec(
    "spiking",
    "spiking-network",
    Lazy(f"{_PACKAGE}.scenario:SpikingScenario"),
    create_process,
    fit_method="fit_spiking_network",
    parameters={
        "p": Parameter("p", "density of the graph"),
        "r_plus": Parameter("r₊", "fraction of excitatory nodes"),
        "excitatory_size": Parameter("excitatory size", "median log gain of an excitatory edge"),
        "inhibitory_size": Parameter("inhibitory size", "median log attenuation of an inhibitory edge"),
        "size_sd": Parameter("size sd", "of the log of an edge's size", is_primary=False),
    },
    scored_parameters=("p", "weights"),
    known_parameters=("bin_width",),
    bytes_per_pair=120,
    build_predictor=Lazy(f"{_PACKAGE}.posterior.predictor:build_predictor"),
    build_replicates="Its backgrounds are integrated out, so it cannot simulate them. See fit.checks.",
    compute_prior_sd=compute_beta_prior_sd,
    match_data=Lazy(f"{_PACKAGE}.selection:match_data"),
    report_sections=ReportSections(
        next_steps=(
            "Look at the correlograms. A synapse starts sharply after lag 0; a peak across lag 0 is "
            "common input.",
            "Fit each half of the recording by itself, and see that the same edges appear.",
        ),
        has_standard_scores=False,
    ),
)
METHODS = (
    MethodSpec(
        "multilag_indirect_ml",
        MODEL.name,
        Lazy(f"{_PACKAGE}.estimators.multilag:multilag_indirect_ml"),
        estimate_memory=lambda n_nodes, n_steps: 32 * (21 * n_nodes) ** 2 + n_nodes * n_steps / 2,
        describe_result=_describe_estimate,
    ),
    MethodSpec(
        "fit_spiking_network",
        MODEL.name,
        Lazy(f"{_PACKAGE}.posterior.fit:fit_spiking_network"),
        estimate_memory=lambda n_nodes, n_steps: 6000 * n_nodes**2 + (16 + n_nodes / 2) * n_steps,
        validate_options=_validate_fit_options,
    ),
)
