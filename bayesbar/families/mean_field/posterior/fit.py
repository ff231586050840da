"""Fit the posterior of the mean-field chain."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.raster import as_raster
from bayesbar.data.statistics import Statistics
from bayesbar.families.mean_field.checks.given_r_plus import check_given_r_plus
from bayesbar.families.mean_field.checks.lagged import run_lagged_checks, run_trials_check
from bayesbar.families.mean_field.checks.paper import run_paper_checks
from bayesbar.families.mean_field.estimators.moments import moments
from bayesbar.families.mean_field.options import PopulationSize
from bayesbar.families.mean_field.posterior.inputs import FitInputs, prepare_fit_inputs
from bayesbar.families.mean_field.posterior.lagged.groups import build_evidence_group, build_nuisance_group
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression
from bayesbar.families.mean_field.posterior.mean_network import (
    WeightDraws,
    build_exact_predictor_group,
    build_predictor_group,
)
from bayesbar.families.mean_field.posterior.sampling import Sample, sample_lagged, sample_paper
from bayesbar.inference.checks.results import Check
from bayesbar.inference.checks.summaries import compute_summaries
from bayesbar.inference.diagnostics import compute_diagnostics
from bayesbar.inference.fit import assemble_fit, build_draws_dataset, validate_sampling_size
from bayesbar.support.errors import InputError, validate_boolean
from bayesbar.support.options import PRIORS_OPTION, Chains, Checks, Draws, Option
from bayesbar.support.randomness import create_generator, resolve_seed

_CLEAR_FAILURE = 1.3  # a check's score over its limit
# `az.loo` would treat `x` as one observation. It rejects a group of two variables and prints their names,
# while `az.psense` sums them, so this second one is zero.
_LOO_GUARD = "not_pointwise_use_cross_validate"


class _Options(NamedTuple):
    likelihood: str
    draws: int
    chains: int
    seed: int
    progress: bool


class _Result(NamedTuple):
    sample: Sample
    checks: list[Check] | None
    groups: dict[str, xr.Dataset]  # those that only the robust posterior has
    regression: LaggedRegression | None


@threadpool_limits.wrap(1)  # NUTS magnifies last digits, which must not depend on the number of cores
def fit_mean_field(
    data: RasterOrStatistics,
    r_plus: Annotated[
        float | None, Option("the fraction of excitatory nodes", from_scenario=True, default_help="inferred")
    ] = None,
    *,
    assumptions: Annotated[
        Literal["robust", "paper"] | None,
        Option(
            "robust allows for hidden nodes, unequal baselines, shared input and a node's own past",
            study_default="paper",  # as in the released study files
            default_help="robust",
        ),
    ] = None,
    n_population: PopulationSize = None,
    likelihood: Annotated[
        Literal["auto", "collapsed", "edgewise", "exact"], Option("the likelihood")
    ] = "auto",
    symmetric: Annotated[bool, Option("the graph is symmetric", from_scenario=True)] = False,
    excitatory: Annotated[
        ArrayLike | None, Option("the excitatory nodes, if known", in_studies=False, is_node_mask=True)
    ] = None,
    priors: Annotated[Mapping[str, Any] | None, PRIORS_OPTION] = None,
    draws: Draws = 1000,
    chains: Chains = 4,
    checks: Checks = True,
    seed: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """The posterior of (μ, λ, p), and whether the data follow the model at all.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
        With `checks=False`, also `Statistics`.
    r_plus : float, optional
        The fraction of excitatory nodes. Left out, it is inferred.
    assumptions : "robust" or "paper", optional
        "robust", the default, takes p from lagged dependence alone. It allows for hidden nodes, a baseline
        per node, shared input and a node's own past. "paper" assumes none of these, and is then far more
        precise on short recordings. `likelihood="exact"` implies "paper".
    n_population : int, optional
        The size of the whole network, of which the data's nodes are a random sample. Left out, it is
        unknown under "robust", and the number of nodes under "paper".
    likelihood : "auto", "collapsed", "edgewise" or "exact"
        "auto" takes the edgewise one where single edges show, and otherwise the collapsed one.
        "exact" samples the graph itself, for up to 32 nodes.
    symmetric : bool
        Whether θᵢⱼ = θⱼᵢ.
    excitatory : (node,) array of bool, optional
        Known labels. They fix `r_plus`.
    priors : dict, optional
        For any of "p", "lam", "beta" (which is μ/λ) and "r_plus": a PyMC distribution such as
        `pm.Beta.dist(2, 5)`, truncated to (0, 1), or the two shapes of a Beta. The default is uniform.
    draws, chains : int
        Draws kept per chain, and the number of chains.
    checks : bool
        Whether to check the model against the data.
    seed : int, optional
    progress : bool

    Returns
    -------
    DataTree
        `posterior` (`mu`, `lam`, `beta`, `p`, and `r_plus` if inferred), `prior`, `checks`,
        `diagnostics`, `network` (`excitatory_probability`, and `edge_probability` unless collapsed),
        `frequentist` (the moment estimate, if r₊ is known), `predictor` (for `compute_log_score`) and
        `constant_data`. Priors that are not flat add `log_prior` and `log_likelihood`.
        `settings_of` gives the likelihood used, and why.
        A robust fit adds `evidence` (whether edges show, and whether p is determined), `nuisance`,
        and, with the checks, `paper`: the draws and the verdict under the paper's assumptions.

    Warns
    -----
    FitWarning
        If a check fails, the data do not determine p, or the sampler has not converged.
    """
    (draws, chains), seed = validate_sampling_size(draws, chains), resolve_seed(seed)
    if validate_boolean("checks", checks) and isinstance(data, Statistics):
        raise InputError("The model checks need the raster, not its statistics. Pass it, or checks=False.")
    inputs = prepare_fit_inputs(
        data, r_plus, likelihood, symmetric, excitatory, priors, progress, assumptions, n_population
    )
    counts = inputs.counts
    options = _Options(likelihood, draws, chains, seed, progress)
    sample, check_results, robust_groups, regression = _sample_and_check(inputs, options, checks)
    if isinstance(sample.weights, WeightDraws):
        predictor = build_predictor_group(inputs, regression, sample.weights, sample.excitatory, sample.edges)
    else:
        predictor = build_exact_predictor_group(sample.weights, counts.nodes)
    del regression  # several N × N arrays, which the paper's fit would add to
    if check_results and inputs.assumptions == "robust":
        robust_groups["paper"] = _build_paper_group(inputs, options)

    network = xr.Dataset({"excitatory_probability": ("node", sample.excitatory)}, {"node": counts.nodes})
    if sample.edges is not None:
        network["edge_probability"] = xr.DataArray(
            sample.edges, {"target": counts.nodes, "source": counts.nodes}, ("target", "source")
        )
    r_plus = inputs.share if r_plus is None else float(r_plus)
    groups = {
        "posterior": build_draws_dataset(sample.posterior).assign_attrs(
            assumptions=_describe_assumptions(inputs)
        ),
        "sample_stats": build_draws_dataset(sample.statistics) if sample.statistics else None,
        "prior": build_draws_dataset(_draw_from_prior(inputs, draws, create_generator(seed, "prior"))),
        "network": network,
        "predictor": predictor,
        "observed_data": compute_summaries(inputs.raster or counts),
        "frequentist": None if r_plus is None else moments(counts, r_plus, n_population=inputs.n_population),
        **robust_groups,
    }
    if sample.log_likelihood is not None:
        groups["log_likelihood"] = build_draws_dataset(
            {"x": sample.log_likelihood, _LOO_GUARD: np.zeros_like(sample.log_likelihood)}
        )
        groups["log_prior"] = build_draws_dataset(
            {name: prior.compute_log_density(sample.posterior[name]) for name, prior in inputs.priors.items()}
        )
    settings = {
        "model": "mean_field",
        "assumptions": inputs.assumptions,
        "n_population": inputs.n_population,
        "likelihood": sample.likelihood,
        "likelihood_reason": sample.reason,
        "r_plus": r_plus,
        "symmetric": inputs.symmetric,
        "labels_given": excitatory is not None,
        "priors": {name: prior.text for name, prior in inputs.priors.items()},
        "n_nodes": counts.n_nodes,
        "n_steps": counts.n_steps,
        "draws": draws,
        "chains": chains,
        "seed": seed,
    }
    return assemble_fit(
        inputs.raster or counts, groups, check_results, settings, None, sample.exceeded_work_limit
    )


def _sample_and_check(inputs: FitInputs, options: _Options, with_checks: bool) -> _Result:
    checks, groups = None, {}
    posterior = LaggedPosterior.from_inputs(inputs) if inputs.is_lagged else inputs
    if isinstance(posterior, LaggedPosterior):
        sample, point, log_evidence = sample_lagged(posterior, *options)
        if inputs.assumptions == "robust":
            null_log_evidence = posterior.estimate_null_log_evidence(
                create_generator(options.seed, "no edges")
            )
            groups["evidence"] = build_evidence_group(log_evidence - null_log_evidence, point.p)
            groups["nuisance"] = build_nuisance_group(posterior, point)
        if with_checks:
            checks = run_lagged_checks(posterior, point, sample.excitatory)
    else:
        sample = sample_paper(inputs, *options)
        if with_checks:
            flat = {
                name: draws.ravel() for name, draws in (sample.posterior | {"r_plus": sample.share}).items()
            }
            checks = run_paper_checks(as_raster(inputs.raster), inputs.counts, flat, inputs.symmetric)
            if len(inputs.counts.trial_lengths) > 1:
                checks.append(run_trials_check(inputs))
    if checks is not None and inputs.share is not None:
        checks.append(check_given_r_plus(posterior, create_generator(options.seed, "given r_plus")))
    regression = posterior.regression if isinstance(posterior, LaggedPosterior) else None
    return _Result(sample, checks, groups, regression)


def _build_paper_group(inputs: FitInputs, options: _Options) -> xr.Dataset:
    """The verdict under the paper's assumptions and, unless the data clearly contradict them, the draws."""
    paper, counts = inputs.with_paper_assumptions(), inputs.counts
    group, checks = xr.Dataset(), None
    # An edgewise fit of data that break its model is slow, so a short collapsed fit goes first.
    if counts.n_transitions >= counts.n_nodes**2 * min(counts.n_nodes / 100, 1):
        screening = options._replace(likelihood="collapsed", draws=100, chains=1, progress=False)
        checks = _sample_and_check(paper, screening, with_checks=True).checks
    if not any(check.max_statistic.severity > _CLEAR_FAILURE for check in checks or ()):
        sample, checks, *_ = _sample_and_check(paper, options, with_checks=True)
        divergences = int(sample.statistics["diverging"].sum())
        diagnostics = compute_diagnostics(sample.posterior, divergences, sample.exceeded_work_limit)
        group = build_draws_dataset(sample.posterior).assign(converged=diagnostics["converged"])
    failed = [check.name for check in checks or () if not check.passed]
    attrs = {"assumptions": _list_paper_assumptions(inputs), "failed_checks": ", ".join(failed)}
    return group.assign(adequate=not failed).assign_attrs(attrs)


def _list_paper_assumptions(inputs: FitInputs) -> str:
    n_hidden = (inputs.n_population or inputs.counts.n_nodes) - inputs.counts.n_nodes
    count = f"{n_hidden:,}" if n_hidden else "no"
    return f"{count} hidden nodes, equal baselines, no shared input and no own past"


def _describe_assumptions(inputs: FitInputs) -> str:
    if inputs.assumptions == "robust":
        return ""
    return (
        f"This assumes {_list_paper_assumptions(inputs)}. The checks cannot confirm that; "
        'assumptions="robust" does without it.'
    )


def _draw_from_prior(inputs: FitInputs, draws: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    values = {name: prior.compute_quantile(rng.random((1, draws))) for name, prior in inputs.priors.items()}
    return {"mu": values["lam"] * values["beta"], **values}
