"""Fit a hierarchical model of the density p over several mean-field recordings."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import xarray as xr
from threadpoolctl import threadpool_limits

from bayesbar.data.raster import as_raster
from bayesbar.families.mean_field.options import PopulationSize
from bayesbar.families.mean_field.posterior.inputs import prepare_fit_inputs
from bayesbar.families.mean_field.recordings.single import PreparedRecording
from bayesbar.families.mean_field.theory import ASSUMPTIONS
from bayesbar.inference.fit import validate_sampling_size
from bayesbar.inference.pooling.covariates import (
    Covariates,
    align_covariates,
    build_design,
    expand_setting,
    name_recordings,
)
from bayesbar.inference.pooling.fit import assemble_recordings_fit, build_pooled_design
from bayesbar.inference.pooling.likelihood import N_KERNELS
from bayesbar.inference.pooling.regression import PriorScales, sample_regression
from bayesbar.support.errors import InputError, validate_boolean, validate_choice
from bayesbar.support.options import Chains, Checks, Draws, Option
from bayesbar.support.progress import track_progress
from bayesbar.support.randomness import derive_stream_key, resolve_seed
from bayesbar.support.resources import require_memory
from bayesbar.support.sections import prefix_errors

_PAPER_CAVEAT = (
    "This assumes no hidden nodes beyond n_population, equal baselines, no shared input and no own past. "
    'The checks cannot confirm that; assumptions="robust" does without it.'
)
_BYTES_PER_VALUE = 80  # of one draw of one recording or kernel, with the diagnostics' copies


@threadpool_limits.wrap(1)  # NUTS magnifies last digits, which must not depend on the number of cores
def fit_recordings(
    recordings: Sequence[object] | Mapping[Any, object],
    covariates: Covariates | None = None,
    r_plus: Annotated[
        float | None, Option("the fraction of excitatory nodes", from_scenario=True, default_help="inferred")
    ] = None,
    *,
    assumptions: Annotated[
        Literal["robust", "paper"],
        Option("robust allows for hidden nodes, unequal baselines, shared input and a node's own past"),
    ] = "robust",
    n_population: PopulationSize = None,
    symmetric: Annotated[bool, Option("the graphs are symmetric")] = False,
    coefficient_scale: Annotated[
        float, Option("the prior SD of logit p's change per SD of a covariate", is_positive=True)
    ] = 1.0,
    spread_scale: Annotated[
        float, Option("the scale of the spread's half-normal prior", is_positive=True)
    ] = 1.0,
    draws: Draws = 1000,
    chains: Chains = 4,
    checks: Checks = True,
    seed: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Regress logit p on covariates over several mean-field networks, with a random effect for each.

    Each recording has its own size, length, graph, λ and μ. One that fails a check, or shows no edges,
    is left out of the regression and has no `p`.

    Parameters
    ----------
    recordings : list or dict
        Rasters, each as `fit_mean_field` takes it. A dict's keys name them.
    covariates : DataFrame or dict of columns, optional
        A row per recording, matched to a dict of recordings by the index, and otherwise by order. A column
        of text has a coefficient for each level but the first.
    r_plus, n_population : optional
        As in `fit_mean_field`: one value, or a list or dict with a value or None for each recording.
    assumptions, symmetric
        As in `fit_mean_field`.
    coefficient_scale : float
        The prior standard deviation of the change in logit p per standard deviation of a covariate.
    spread_scale : float
        The scale of the half-normal prior on the random effect's standard deviation.
    draws, chains : int
        Draws kept per chain, and the number of chains.
    checks : bool
        Whether to check the model against each recording.
    seed : int, optional
    progress : bool

    Returns
    -------
    DataTree
        `posterior` (`p(recording)`, `coefficient(covariate)` in the covariates' own units, `intercept` and
        `spread`), `recordings` (which were pooled, and each one's separate estimate), `checks`,
        `diagnostics`, `covariates`, `prior`, `log_prior` and `log_likelihood`.

    Warns
    -----
    FitWarning
        If a recording is left out, or the sampler has not converged.
    """
    (draws, chains), seed = validate_sampling_size(draws, chains), resolve_seed(seed)
    checks, symmetric = validate_boolean("checks", checks), validate_boolean("symmetric", symmetric)
    validate_choice("assumptions", assumptions, ASSUMPTIONS)
    scales = PriorScales(
        _validate_scale("coefficient_scale", coefficient_scale), _validate_scale("spread_scale", spread_scale)
    )
    named = name_recordings(recordings)
    table = align_covariates(covariates, list(named))
    build_design(table)  # refuse bad covariates before the slow part
    require_memory(
        _BYTES_PER_VALUE * draws * chains * (len(named) + N_KERNELS),
        f"Sampling {chains} chains of {draws:,} draws for {len(named):,} recordings",
        "Use fewer draws.",
    )
    shares: list[Any] = expand_setting("r_plus", r_plus, list(named))
    populations: list[Any] = expand_setting("n_population", n_population, list(named))
    rasters, results = {}, {}
    for name, data in named.items():
        with prefix_errors(f"Recording {name}"):
            rasters[name] = as_raster(data)
    with track_progress("Fitting each recording", len(rasters), progress) as advance:
        for index, (name, raster) in enumerate(rasters.items()):
            with prefix_errors(f"Recording {name}"):
                inputs = prepare_fit_inputs(
                    raster,
                    shares[index],
                    "auto",
                    symmetric,
                    None,
                    None,
                    False,
                    assumptions,
                    populations[index],
                )
            recording_seed = int(derive_stream_key(seed, "recording", index))
            results[name] = PreparedRecording.from_inputs(inputs, recording_seed).compute_result(checks)
            advance(1)

    design = build_pooled_design(results, table)
    likelihoods = [results[name].likelihood for name in design.index]
    groups = sample_regression(
        likelihoods, design, scales, draws=draws, chains=chains, seed=seed, progress=progress
    )
    groups["posterior"].attrs["assumptions"] = _PAPER_CAVEAT if assumptions == "paper" else ""
    settings = {
        "model": "mean_field",
        "assumptions": assumptions,
        "r_plus": shares[0] if len(set(shares)) == 1 else shares,
        "n_population": populations[0] if len(set(populations)) == 1 else populations,
        "symmetric": symmetric,
        "design": {name: column.tolist() for name, column in design.items()},
        "coefficient_scale": scales.coefficient,
        "spread_scale": scales.spread,
        "checks": checks,
        "draws": draws,
        "chains": chains,
        "seed": seed,
    }
    return assemble_recordings_fit(rasters, results, table, groups, settings)


def _validate_scale(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
