"""The posterior of a BAR network, with its summaries, diagnostics and checks."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import xarray as xr

from bayesbar.data.input_types import RasterLike
from bayesbar.data.raster import Raster
from bayesbar.families.bar.checks import check_negative_weights
from bayesbar.families.bar.estimators.design import require_raster
from bayesbar.families.bar.estimators.indirect_ml import indirect_ml
from bayesbar.families.bar.estimators.sign_selection import select_signed
from bayesbar.families.bar.options import SignedOption
from bayesbar.families.bar.posterior.chain import FitInputs, prepare_fit_inputs, validate_size
from bayesbar.families.bar.posterior.predictor import build_network_predictor
from bayesbar.families.bar.posterior.replicates import build_network_draws_group, build_prior_group
from bayesbar.families.bar.posterior.sampling import sample_posterior
from bayesbar.families.bar.posterior.sweeps import requires_compilation
from bayesbar.families.bar.posterior.trace import Trace
from bayesbar.families.bar.prior import HYPERPARAMETERS, build_bar_prior
from bayesbar.inference.checks.dynamics import run_dynamics_checks
from bayesbar.inference.checks.results import Check
from bayesbar.inference.checks.summaries import compute_summaries
from bayesbar.inference.fit import assemble_fit, build_draws_dataset, validate_sampling_size
from bayesbar.inference.predictor import LinearPredictor
from bayesbar.support.errors import InputError, validate_boolean, validate_integer
from bayesbar.support.options import PRIORS_OPTION, Chains, Checks, Draws, Option
from bayesbar.support.progress import print_status
from bayesbar.support.randomness import resolve_seed
from bayesbar.support.resources import limit_blas_threads, require_memory

MAX_THIN = 10_000
_ROWS_PER_NODE = 10  # from which least squares overfits too little to disturb the checks


def fit_bar(
    data: RasterLike,
    *,
    prior: Annotated[Literal["erdos_renyi", "dense"], Option("the prior")] = "erdos_renyi",
    signed: SignedOption = "auto",
    priors: Annotated[Mapping[str, Sequence[float]] | None, PRIORS_OPTION] = None,
    draws: Draws = 1000,
    chains: Chains = 4,
    thin: Annotated[int | None, Option("sweeps per draw", default_help="from the mixing")] = None,
    keep_weights: Annotated[bool, Option("store the draws of every weight", in_studies=False)] = False,
    checks: Checks = True,
    seed: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Sample the posterior of a BAR network under the exact Bernoulli likelihood.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
    prior : {"erdos_renyi", "dense"}
        Edges present with a learnt probability p and a learnt law of sizes, or all valid rows alike.
    signed : bool or "auto"
        Whether to allow negative weights. "auto" allows them if a test finds some; the
        settings then hold its decision as `signed`, and its score and limit as `sign_test`.
    priors : dict, optional
        Pairs in place of the Erdős–Rényi defaults: the Beta parameters of `p`, and the log-uniform
        bounds of `slab_shape` and `slab_scale`.
    draws, chains : int
    thin : int, optional
        Sweeps per draw. By default it is chosen from how fast the chains mix, within a bound on the work.
    keep_weights : bool
        Whether the posterior keeps the draws of all N² weights.
    checks : bool
        Whether to check that the data follow the model.
    seed : int, optional
        Equal seeds give equal fits, on any number of cores.
    progress : bool

    Returns
    -------
    DataTree
        `posterior`: `baseline`, `coupling` (the mean over targets of Σ|weights|) and, under the
        Erdős–Rényi prior, `p`, `slab_shape` and `slab_scale`. `network`: the means `weights` and
        `baseline`, `weights_sd`, `edge_probability`, and the 90% equal-tailed `weights_interval`,
        `present_weights_interval` (given that the edge exists) and `baseline_interval`. Also
        `diagnostics`, `checks`, `constant_data` and, where it exists, `frequentist` (indirect ML).
        `prior`, `observed_data` and `network_draws` serve ArviZ and `add_predictive`.

    Warns
    -----
    FitWarning
        If a check fails or the chains have not converged.
    """
    raster = require_raster(data, "A BAR posterior")
    validate_size(raster)
    n, seed = raster.n_nodes, resolve_seed(seed)
    signed, test_settings = select_signed(signed, raster)
    law = build_bar_prior(n, prior, signed, priors)
    draws, chains = validate_sampling_size(draws, chains)
    thin = None if thin is None else validate_integer("thin", thin, 1, MAX_THIN)
    keep_weights, checks = validate_boolean("keep_weights", keep_weights), validate_boolean("checks", checks)
    per_draw = 16 * (n + 4) + 20 * n**2 * keep_weights
    require_memory(chains * draws * per_draw, "Keeping these draws", "Use fewer draws, or no keep_weights.")
    print_status(
        "Compiling the BAR sampler, once only. This takes about 10 s.", progress and requires_compilation()
    )

    with limit_blas_threads():
        inputs = prepare_fit_inputs(raster, law)
        trace = sample_posterior(
            inputs,
            raster.nodes,
            draws=draws,
            chains=chains,
            thin=thin,
            keep_weights=keep_weights,
            seed=seed,
            progress=progress,
        )
    network = trace.summarise_network()
    groups = {
        "posterior": _build_posterior(trace, keep_weights),
        "prior": build_prior_group(law, raster.nodes, draws, seed),
        "network": network,
        "network_draws": None if keep_weights else build_network_draws_group(trace),
        "observed_data": compute_summaries(raster),
        "frequentist": _fit_frequentist(raster, law.signed),
    }
    settings = {
        "model": "bar",
        "prior": prior,
        "signed": law.signed,
        **test_settings,
        "priors": {} if law.dense else {name: getattr(law, name) for name in HYPERPARAMETERS},
        "n_nodes": n,
        "n_steps": raster.n_steps,
        "draws": draws,
        "chains": chains,
        "thin": trace.thin,
        "seed": seed,
    }
    check_results = _run_checks(raster, inputs, network) if checks else None
    return assemble_fit(raster, groups, check_results, settings, trace.get_monitored_draws())


def _build_posterior(trace: Trace, keep_weights: bool) -> xr.Dataset:
    nodes = trace.nodes.to_numpy()
    posterior = build_draws_dataset(trace.scalars).assign_coords(target=nodes)
    posterior["baseline"] = ("chain", "draw", "target"), trace.baseline
    if keep_weights:
        posterior = posterior.assign_coords(source=nodes)
        posterior["weights"] = ("chain", "draw", "target", "source"), trace.get_all_weights()
    return posterior


def _fit_frequentist(raster: Raster, signed: bool) -> xr.Dataset | None:
    try:
        return indirect_ml(raster, signed=signed)
    except InputError:  # a singular design, for which the posterior is still defined
        return None


def _run_checks(raster: Raster, inputs: FitInputs, network: xr.Dataset) -> list[Check]:
    fit, mean = inputs.least_squares, build_network_predictor(network)
    # The dense prior lifts every absent edge above zero, and that bias would fail the memory check.
    unbiased = inputs.prior.dense and len(raster.past_rows) >= _ROWS_PER_NODE * raster.n_nodes
    checks = run_dynamics_checks(raster, LinearPredictor(fit.weights, fit.baseline) if unbiased else mean)
    return (
        checks
        if inputs.prior.signed
        else [*checks, check_negative_weights(raster, fit, mean.weights, mean.baseline)]
    )
