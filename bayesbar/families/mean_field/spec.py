"""The mean-field family's entry in the registry."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from bayesbar.families.mean_field.options import MAX_BOOTSTRAP, MIN_BOOTSTRAP, PRIOR_PARAMETERS
from bayesbar.families.mean_field.posterior.requirements import needs_raster
from bayesbar.families.specs import InputKind, MethodSpec, ModelSpec, Options, Parameter, ReportSections
from bayesbar.support.errors import InputError, validate_choice, validate_integer
from bayesbar.support.lazy import Lazy
from bayesbar.support.options import Option

if TYPE_CHECKING:
    import xarray as xr

    from bayesbar.simulation.protocols import Process

_PACKAGE = "bayesbar.families.mean_field"


def create_process(
    n_nodes: int,
    seed: int,
    mu: Annotated[float | None, Option("baseline activity, at most lam", default_help="lam / 2")] = None,
    lam: Annotated[float, Option("one minus the strength of the interactions")] = 0.5,
    p: Annotated[float, Option("the density of the graph")] = 0.5,
    r_plus: Annotated[float, Option("the fraction of excitatory nodes")] = 0.5,
    symmetric: Annotated[bool, Option("make the graph symmetric")] = False,
    baseline_sd: Annotated[float, Option("the standard deviation of the nodes' baselines")] = 0.0,
    shared_input: Annotated[float, Option("the largest loading on a hidden ±1 input")] = 0.0,
    self_weight: Annotated[float, Option("the probability that a node copies its own state")] = 0.0,
) -> Process:
    """The mean-field chain on an Erdős–Rényi graph."""
    from bayesbar.families.mean_field.process import MeanField

    extensions = {"baseline_sd": baseline_sd, "shared_input": shared_input, "self_weight": self_weight}
    mu = lam / 2 if mu is None else mu
    return MeanField(n_nodes, mu, lam, p, r_plus, symmetric, **extensions)  # type: ignore[arg-type]


def _validate_moments_options(options: Options) -> None:
    if options["bootstrap"]:
        validate_integer("bootstrap", options["bootstrap"], MIN_BOOTSTRAP, MAX_BOOTSTRAP)


def _describe_moments(result: xr.Dataset) -> Iterator[str]:
    from bayesbar.support.provenance import settings_of
    from bayesbar.support.rounding import format_significant

    settings = settings_of(result)
    moments = ", ".join(f"{name} = {format_significant(float(result[name]), 4)}" for name in "mvw")
    seed = f", seed {settings['seed']}" if "seed" in settings else ""
    yield f"From {moments}, with delta = {settings['delta']}{seed}."
    if triggered := result["safeguard"].values[result["safeguards"].values].tolist():
        yield f"Safeguards used: {', '.join(triggered)}."
    if result["adequate"]:
        yield (
            f"The data pass {result.sizes['check']} quick checks, which cannot confirm that the network has "
            f"equal baselines and {settings.get('n_population', 'no hidden')} nodes, as the estimate "
            "assumes. Compare it with `bayesbar fit`."
        )


def _validate_fit_options(options: Options) -> None:
    for name in options["priors"] or {}:
        validate_choice("prior", name, PRIOR_PARAMETERS)
    if options["likelihood"] == "exact" and options["assumptions"] == "robust":
        raise InputError('likelihood = "exact" needs assumptions = "paper".')


def _select_fit_input(n_nodes: int, n_steps: float, options: Options) -> InputKind:
    return (
        "raster" if needs_raster(n_nodes, int(n_steps), options["likelihood"], options["checks"]) else "pairs"
    )


MODEL = ModelSpec(
    "mean_field",
    "mean-field",
    Lazy(f"{_PACKAGE}.scenario:MeanFieldScenario"),
    create_process,
    fit_method="fit_mean_field",
    parameters={
        "p": Parameter("p", "density of the graph"),
        "lam": Parameter("λ", "one minus the strength of the interactions"),
        "mu": Parameter("μ", "baseline activity"),
        "r_plus": Parameter("r₊", "fraction of excitatory nodes"),
        "beta": Parameter("β", "μ/λ", is_primary=False),
    },
    scored_parameters=("p", "lam", "mu", "network"),
    known_parameters=("r_plus", "symmetric"),
    bytes_per_pair=3,
    build_predictor=Lazy(f"{_PACKAGE}.posterior.predictor:build_predictor"),
    build_replicates=Lazy(f"{_PACKAGE}.posterior.replicates:build_replicate_processes"),
    fit_recordings=Lazy(f"{_PACKAGE}.recordings.fit:fit_recordings"),
    report_sections=ReportSections(
        next_steps=(
            "Compare the data with simulated replicates: `bayesbar.add_predictive(fit)`.",
            "For a narrower interval, `bayesbar.required_steps` tells how long to record.",
        ),
        alternative_option="--model bar",
        point_method="moments",
        point_title="moment estimate",
        missing_point_estimate="There is no moment estimate, since it needs r₊ to be given.",
    ),
)
METHODS = (
    MethodSpec(
        "moments",
        MODEL.name,
        Lazy(f"{_PACKAGE}.estimators.moments:moments"),
        "counts",
        title="the moment estimator",
        predict_error=Lazy(f"{_PACKAGE}.predictions:predict_moments_error"),
        validate_options=_validate_moments_options,
        describe_result=_describe_moments,
        limit="moments_limit",
    ),
    MethodSpec(
        "communities",
        MODEL.name,
        Lazy(f"{_PACKAGE}.estimators.communities:communities"),
        "pairs",
        estimate_memory=lambda n_nodes, n_steps: 60 * n_nodes**2,
    ),
    MethodSpec(
        "fit_mean_field",
        MODEL.name,
        Lazy(f"{_PACKAGE}.posterior.fit:fit_mean_field"),
        _select_fit_input,
        estimate_memory=lambda n_nodes, n_steps: 130 * min(n_nodes, n_steps) ** 2,
        predict_error=Lazy(f"{_PACKAGE}.predictions:predict_posterior_error"),
        is_bayes_estimator=Lazy(f"{_PACKAGE}.predictions:is_bayes_estimator"),
        validate_options=_validate_fit_options,
    ),
    MethodSpec(
        "moments_limit",
        MODEL.name,
        Lazy(f"{_PACKAGE}.scenario:compute_moments_limit"),
        "process",
        predict_error=Lazy(f"{_PACKAGE}.predictions:predict_limit_error"),
    ),
)
