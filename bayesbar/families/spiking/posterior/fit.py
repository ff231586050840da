"""The posterior of a spiking network, with its summaries, diagnostics and checks."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
import xarray as xr

from bayesbar.data.input_types import RasterLike
from bayesbar.families.spiking.checks import run_spiking_checks
from bayesbar.families.spiking.posterior.inputs import Covariates, Labels, prepare_inputs
from bayesbar.families.spiking.posterior.model import collect_model_data, compile_model
from bayesbar.families.spiking.posterior.network import select_correlograms, summarize_network
from bayesbar.families.spiking.posterior.predictor import build_predictor_group
from bayesbar.families.spiking.posterior.prior import build_prior_group
from bayesbar.inference.fit import assemble_fit, build_draws_dataset, validate_sampling_size
from bayesbar.inference.nuts import sample_nuts
from bayesbar.support.errors import validate_boolean
from bayesbar.support.options import PRIORS_OPTION, Chains, Checks, Draws, Option
from bayesbar.support.randomness import resolve_seed
from bayesbar.support.resources import limit_blas_threads

_TUNING_DRAWS = 150
_TARGET_ACCEPTANCE = 0.85
_SCALARS = ("p", "r_plus", "excitatory_size", "inhibitory_size", "size_sd")


def fit_spiking_network(
    data: RasterLike,
    *,
    bin_width: Annotated[
        float | None, Option("seconds per row of a raster", in_studies=False, flag="step_duration")
    ] = None,
    max_delay: Annotated[float, Option("the longest delay, in seconds", is_positive=True)] = 0.02,
    excitatory: Annotated[
        Labels | None,
        Option(
            "the excitatory nodes, if all labels are known",
            in_studies=False,
            is_node_mask=True,
            flag="known_excitatory",
        ),
    ] = None,
    covariates: Covariates | None = None,
    priors: Annotated[Mapping[str, Sequence[float]] | None, PRIORS_OPTION] = None,
    draws: Draws = 500,
    chains: Chains = 4,
    checks: Checks = True,
    seed: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Sample the posterior of an Erdős–Rényi network of delayed edges, from binned spike trains.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
    bin_width : float, optional
        Seconds per step, from 0.0005 to 0.005. By default, the width that `read` or `simulate` recorded.
    max_delay : float
        The longest delay of an edge, in seconds.
    excitatory : dict or (node,) array, optional
        Known labels: True, False, or None where unknown.
    covariates : dict of (target, source) arrays, optional
        Pair covariates, such as distance, on which the log odds of an edge depend linearly.
    priors : dict, optional
        The Beta parameters of `p` and `r_plus`, in place of (0.5, 1) and (1, 1).
    draws, chains : int
    checks : bool
        Whether to check that the edges and p can be trusted.
    seed : int, optional
        Equal seeds give equal fits, on any number of cores.
    progress : bool

    Returns
    -------
    DataTree
        `posterior`: `p`, `r_plus`, the median sizes `excitatory_size` and `inhibitory_size`, `size_sd` and,
        with covariates, `coefficient(covariate)`. `network`: for each (target, source), `edge_probability`,
        `edge_log_odds`, the mean `weights`, the `size` and `delay` given an edge, and `resolvable_size`;
        `excitatory_probability(node)`; and `smallest_resolved_size`. A size is the log of the peak factor on
        the target's rate. Also `prior`, `predictor`, `correlograms`, `sample_stats`, `diagnostics`,
        `checks` and `constant_data`.

    Warns
    -----
    FitWarning
        If a check fails or the chains have not converged.
    """
    (draws, chains), checks, seed = (
        validate_sampling_size(draws, chains),
        validate_boolean("checks", checks),
        resolve_seed(seed),
    )
    with limit_blas_threads():
        inputs = prepare_inputs(data, bin_width, max_delay, excitatory, covariates, priors, progress)
        values = collect_model_data(inputs)
        samples, statistics = sample_nuts(
            compile_model(values, len(inputs.covariates), progress),
            draws=draws,
            tune=_TUNING_DRAWS,
            chains=chains,
            seed=seed,
            progress=progress,
            target_accept=_TARGET_ACCEPTANCE,
        )
        network = summarize_network(inputs, values["bayes_factors"], samples)
        correlograms = select_correlograms(inputs.evidence, network)
        check_results = run_spiking_checks(inputs, network) if checks else None
    posterior = build_draws_dataset({name: samples[name] for name in _SCALARS})
    size = float(network["smallest_resolved_size"])
    posterior.attrs["assumptions"] = (
        f"The smallest edge that a typical pair resolves has size {size:.2f}: at its peak, it changes "
        "the target's "
        f"rate by a factor of {np.exp(size):.2f}. The density p does not count edges far below that."
    )
    monitored: dict[str, np.ndarray] = {}
    if inputs.covariates:
        posterior = posterior.assign_coords(covariate=list(inputs.covariates))
        posterior["coefficient"] = ("chain", "draw", "covariate"), samples["coefficient"]
        monitored = {
            f"coefficient[{name}]": samples["coefficient"][..., index]
            for index, name in enumerate(inputs.covariates)
        }
    groups = {
        "posterior": posterior,
        "prior": build_prior_group(inputs, draws, seed),
        "sample_stats": build_draws_dataset(statistics),
        "network": network,
        "correlograms": correlograms,
        "predictor": build_predictor_group(inputs, network),
    }
    settings = {
        "model": "spiking",
        "bin_width": inputs.bin_width,
        "max_delay": inputs.max_delay,
        "known_labels": np.count_nonzero(~np.isnan(inputs.labels)),
        "covariates": list(inputs.covariates),
        "priors": inputs.priors,
        "n_nodes": inputs.raster.n_nodes,
        "n_steps": inputs.raster.n_steps,
        "draws": draws,
        "chains": chains,
        "seed": seed,
    }
    return assemble_fit(inputs.raster, groups, check_results, settings, monitored)
