"""The BAR family's entry in the registry."""

from typing import TYPE_CHECKING, Annotated

from bayesbar.families.specs import (
    MethodSpec,
    ModelSpec,
    Options,
    Parameter,
    ReportSections,
    compute_beta_prior_sd,
)
from bayesbar.support.errors import InputError
from bayesbar.support.lazy import Lazy
from bayesbar.support.options import Option

if TYPE_CHECKING:
    from bayesbar.simulation.protocols import Process

_PACKAGE = "bayesbar.families.bar"
_LIKELIHOOD_BYTES_PER_SITE = 11  # the exact likelihood's index of the raster


def create_process(
    n_nodes: int,
    seed: int,
    max_in_degree: Annotated[int | None, Option("the most parents of a node", default_help="5")] = None,
    p: Annotated[float | None, Option("draw an Erdős–Rényi graph of this density instead")] = None,
    strength: Annotated[float, Option("a factor in [0, 1] on every weight")] = 1.0,
    negative_fraction: Annotated[float, Option("the probability that an edge is negative")] = 0.0,
) -> Process:
    """A random Bernoulli autoregressive network."""
    from bayesbar.families.bar.process import BAR

    if p is None:
        degree = 5 if max_in_degree is None else max_in_degree
        return BAR.random(n_nodes, degree, seed, strength=strength, negative_fraction=negative_fraction)
    if max_in_degree is not None:
        raise InputError("--p and --max-in-degree choose different kinds of graph. Give one of them.")
    return BAR.erdos_renyi(n_nodes, p, seed, strength=strength, negative_fraction=negative_fraction)


def _validate_fit_options(options: Options) -> None:
    from bayesbar.families.bar.prior import build_bar_prior

    build_bar_prior(1, options["prior"], False, options["priors"])


MODEL = ModelSpec(
    "bar",
    "BAR",
    Lazy(f"{_PACKAGE}.scenario:BARScenario"),
    create_process,
    fit_method="fit_bar",
    parameters={
        "p": Parameter("p", "density of the graph"),
        "coupling": Parameter("coupling", "sum of a node's absolute weights, averaged over nodes"),
        "slab_shape": Parameter("slab shape", "of the law of an edge's size", is_primary=False),
        "slab_scale": Parameter("slab scale", "of the law of an edge's size", is_primary=False),
    },
    scored_parameters=("network", "weights", "p"),
    build_predictor=Lazy(f"{_PACKAGE}.posterior.predictor:build_predictor"),
    build_replicates=Lazy(f"{_PACKAGE}.posterior.replicates:build_replicate_processes"),
    compute_prior_sd=compute_beta_prior_sd,
    report_sections=ReportSections(
        next_steps=("Fit each half of the recording by itself, and see that the same edges appear.",),
        alternative_option="--signed",
        point_method="indirect_ml",
        point_title="indirect ML",
        missing_point_estimate="Indirect ML has no unique answer for these data.",
    ),
)
METHODS = (
    MethodSpec(
        "indirect_ml",
        MODEL.name,
        Lazy(f"{_PACKAGE}.estimators.indirect_ml:indirect_ml"),
        lambda n_nodes, n_steps, options: "raster" if options["standard_errors"] else "pairs",
        estimate_memory=lambda n_nodes, n_steps: 140 * n_nodes**2,
        predict_error=Lazy(f"{_PACKAGE}.predictions:predict_indirect_error"),
        predict_required_steps=Lazy(f"{_PACKAGE}.predictions:predict_required_steps"),
    ),
    MethodSpec(
        "direct_ml",
        MODEL.name,
        Lazy(f"{_PACKAGE}.estimators.direct_ml:direct_ml"),
        estimate_memory=lambda n_nodes, n_steps: (
            n_nodes * (140 * n_nodes + _LIKELIHOOD_BYTES_PER_SITE * n_steps)
        ),
        predict_error=Lazy(f"{_PACKAGE}.predictions:predict_parametric_error"),
    ),
    MethodSpec(
        "fit_bar",
        MODEL.name,
        Lazy(f"{_PACKAGE}.posterior.fit:fit_bar"),
        estimate_memory=lambda n_nodes, n_steps: (
            n_nodes * (4000 * n_nodes + _LIKELIHOOD_BYTES_PER_SITE * n_steps)
        ),
        is_bayes_estimator=Lazy(f"{_PACKAGE}.predictions:is_bayes_estimator"),
        validate_options=_validate_fit_options,
    ),
    MethodSpec(
        "theorem_one",
        MODEL.name,
        Lazy(f"{_PACKAGE}.scenario:compute_guaranteed_steps"),
        "process",
        estimate_memory=lambda n_nodes, n_steps: 600 * n_nodes**2,
    ),
    MethodSpec(
        "oracle_bound",
        MODEL.name,
        Lazy(f"{_PACKAGE}.oracle:compute_oracle_variances"),
        "process",
        estimate_memory=lambda n_nodes, n_steps: 50_000 * (n_nodes + 24 * min(n_nodes, 200)),
    ),
)
