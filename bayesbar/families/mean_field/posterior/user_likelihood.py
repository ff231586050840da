"""The mean-field likelihood as a term of the user's own PyMC model."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant

from bayesbar.data.raster import as_raster
from bayesbar.families.mean_field.posterior.coordinates import Value
from bayesbar.families.mean_field.posterior.inputs import FitInputs, prepare_fit_inputs
from bayesbar.families.mean_field.posterior.lagged.coordinates import Constants
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.likelihood_op import LogLikelihood
from bayesbar.families.mean_field.recordings.marginal import MarginalDensity
from bayesbar.families.mean_field.recordings.single import PreparedRecording
from bayesbar.inference.kernel_step import reject_predictive_sampling
from bayesbar.inference.pooling.regression import sum_log_terms
from bayesbar.support.errors import InputError, validate_boolean, validate_fraction, warn_caller
from bayesbar.support.randomness import create_generator

_SEED = 0  # of the SMC runs, so that the same data always give the same model
_MARGIN = 1e-9  # keeps the kernels' arguments inside their domain


def add_mean_field_likelihood(
    name: str,
    data: object,
    *,
    p: pt.TensorLike,
    lam: pt.TensorLike | None = None,
    mu: pt.TensorLike | None = None,
    r_plus: float | None = None,
    assumptions: str = "robust",
    n_population: int | None = None,
    symmetric: bool = False,
    checks: bool = True,
) -> pt.TensorVariable:
    """Add one recording's likelihood to the current `pm.Model`, as the observed variable `name`.

    Call it once for each recording. The density is zero outside 0 < p < 1 and 0 ≤ μ ≤ λ ≤ 1.

    Parameters
    ----------
    name : str
        Also the prefix of any free variables that are added, such as `name_offset`.
    data : Dataset, DataArray, DataFrame or (time, node) array
    p : scalar variable of the model, or number
        With `p` alone, the other parameters are integrated out as in `fit_recordings`, and no free
        variable is added.
    lam, mu : scalar variables of the model, or numbers, optional
        If only one is given, the other has a uniform prior on the range that it leaves.
    r_plus, assumptions, n_population, symmetric
        As in `fit_mean_field`.
    checks : bool
        Whether to check the model against the data.

    Returns
    -------
    TensorVariable
        The observed variable. Its log-likelihood is one number per draw, up to a constant.

    Warns
    -----
    FitWarning
        If a check fails, or the data show no edges.
    """
    if pm.Model.get_context(error_if_none=False) is None:
        raise InputError(
            "There is no current model. Call add_mean_field_likelihood inside `with pm.Model():`."
        )
    given = {"p": p} | {key: value for key, value in {"lam": lam, "mu": mu}.items() if value is not None}
    given = {key: _convert_parameter(key, value) for key, value in given.items()}
    inputs = prepare_fit_inputs(
        as_raster(data), r_plus, "auto", symmetric, None, None, False, assumptions, n_population
    )
    recording = PreparedRecording.from_inputs(inputs, _SEED)
    if validate_boolean("checks", checks):
        if failed := [check.name for check in recording.run_checks() if not check.passed]:
            warn_caller(
                f"The data of {name!r} do not follow the model (failed checks: {', '.join(failed)}), so the "
                "posterior does not describe their network. fit_mean_field gives the details."
            )
        elif not recording.detect_edges():
            warn_caller(f"The data of {name!r} show no clear evidence of edges, so they do not determine p.")

    bounded_p = pt.clip(given["p"], _MARGIN, 1 - _MARGIN)
    is_valid = (given["p"] >= 0) & (given["p"] <= 1)
    if len(given) == 1:
        density = MarginalDensity(recording.posterior, recording.approximation)
        table = density.tabulate_likelihood(create_generator(_SEED, "marginal"))
        value = sum_log_terms(table.compute_log_terms(pt.log(bounded_p) - pt.log1p(-bounded_p), 0.0, pt))
    else:
        value, is_ordered = _build_kernel_term(name, recording, bounded_p, given.get("lam"), given.get("mu"))
        is_valid &= is_ordered
    return pm.CustomDist(
        name,
        pt.switch(is_valid, value, -np.inf),
        logp=_get_log_likelihood,
        random=reject_predictive_sampling,
        observed=0.0,
    )


def _get_log_likelihood(observed: Value, log_likelihood: Value) -> Value:
    return log_likelihood


def _convert_parameter(name: str, value: pt.TensorLike) -> pt.TensorVariable:
    if not isinstance(value, pt.TensorVariable) or isinstance(value, Constant):
        return pt.as_tensor(validate_fraction(name, getattr(value, "value", value)), dtype="float64")
    if value.ndim:
        raise InputError(f"{name} must be a scalar, but it has {value.ndim} dimensions. Pass {name}[index].")
    return value


def _build_kernel_term(
    name: str, recording: PreparedRecording, p: Value, lam: Value, mu: Value
) -> tuple[Value, Value]:
    """The log-likelihood, and whether 0 ≤ μ ≤ λ ≤ 1. Parameters that are not given become free variables."""
    if lam is None:
        lam = pm.Uniform(f"{name}_lam", mu, 1)
    elif mu is None:
        mu = pm.Deterministic(f"{name}_mu", lam * pm.Uniform(f"{name}_beta", 0, 1))
    is_ordered = (mu >= 0) & (mu <= lam) & (lam <= 1)
    lam = pt.clip(lam, 2 * _MARGIN, 1 - _MARGIN)
    mu = pt.clip(mu, _MARGIN, lam)
    posterior, share = recording.posterior, recording.inputs.share
    kernel = LogLikelihood(len(recording.inputs.priors))
    r_plus = pm.Uniform(f"{name}_r_plus", 0, 1) if share is None else share
    if isinstance(posterior, FitInputs):
        if share is None:
            r_plus = pt.minimum(r_plus + 0.5 / posterior.counts.n_nodes, 1)  # ⌈r₊N⌉/N, smoothed
        arguments, rate_term = (mu, 1 - lam, p, r_plus), 0.0
    else:
        fraction, offset_score = _add_nuisance_variables(name, posterior)
        arguments, rate_term = compute_lagged_terms(
            posterior.statistics, mu, lam, p, r_plus, fraction, offset_score
        )
    return kernel(pt.stack(arguments), recording.approximation.summary)[0] + rate_term, is_ordered


def _add_nuisance_variables(name: str, posterior: LaggedPosterior) -> tuple[Value, Value]:
    """K/N and the offset's score, with the priors of a single fit."""
    constants = posterior.statistics
    fraction, offset_score = constants.given_fraction, 0.0
    if constants.max_hidden_ratio > 1:
        # Half of the prior is at K/N = 1, and the rest is log-uniform.
        exponent = pt.maximum(2 * pm.Uniform(f"{name}_hidden_quantile", 0, 1) - 1, 0)
        fraction = pt.exp(-math.log(constants.max_hidden_ratio) * exponent)
    if constants.offset_bound > 0:
        offset_score = pm.Normal(f"{name}_offset")
    return fraction, offset_score


def compute_lagged_terms(
    constants: Constants, mu: Value, lam: Value, p: Value, r_plus: Value, fraction: Value, offset_score: Value
) -> tuple[tuple[Value, Value, Value, Value], Value]:
    """The kernel's arguments and the rates' log-likelihood.

    `compute_lagged_point` gives the same from the sampler's coordinates, in a kernel with no symbolic form.
    """
    gamma = 1 - lam
    feedback = gamma * p * (2 * r_plus - 1)
    m = (mu + gamma * p * (1 - r_plus)) / (1 - feedback)
    signal = (gamma * p) ** 2 * fraction / (1 - feedback**2)
    offset = constants.coupling_gain * feedback * (1 - fraction) * signal / (1 + signal)
    deviance = (
        constants.future_rate - m + feedback * (m - constants.past_rate)
    ) ** 2 / constants.rate_variance
    if constants.spread_degrees:
        power = r_plus * m**2 + (1 - r_plus) * (1 - m) ** 2
        spread = constants.spread_noise + gamma**2 * p * (1 - p) * power * fraction / constants.n_nodes
        deviance += constants.spread_degrees * (pt.log(spread) + constants.spread / spread)
    weight = constants.coupling_gain * gamma * fraction
    return (offset + constants.offset_bound * offset_score, weight, p, r_plus), -0.5 * deviance
