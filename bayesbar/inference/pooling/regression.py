"""The regression of logit p on covariates, with each recording's random effect integrated out."""

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.gradient import disconnected_grad
from scipy.special import expit, ndtr

from bayesbar.inference.compiled_density import CompiledDensity
from bayesbar.inference.fit import build_draws_dataset
from bayesbar.inference.nuts import sample_nuts
from bayesbar.inference.pooling.likelihood import N_KERNELS, LogitLikelihood, Value
from bayesbar.support.progress import print_status
from bayesbar.support.randomness import create_generator

_TUNE = 400
_TARGET_ACCEPT = 0.95
_SPREAD_UNIT = 0.5  # in prior scales: the spread's coordinate is logarithmic below this and linear above


class PriorScales(NamedTuple):
    coefficient: Value  # the normal prior's standard deviation, per standard deviation of a covariate
    spread: Value  # of the half-normal prior


def sample_regression(
    likelihoods: Sequence[LogitLikelihood],
    design: pd.DataFrame,
    scales: PriorScales,
    *,
    draws: int,
    chains: int,
    seed: int,
    progress: bool,
) -> dict[str, xr.Dataset]:
    """The groups `posterior`, `prior`, `log_prior`, `log_likelihood` and `sample_stats`."""
    matrix = np.c_[np.ones(len(design)), ((design - design.mean()) / design.std(ddof=0)).to_numpy()]
    size = matrix.shape[1]
    constants = np.r_[scales, _compute_whitening(likelihoods, matrix, scales)]
    rows = np.c_[np.reshape(likelihoods, (len(design), -1)), matrix]
    print_status("Fitting the regression.", progress)
    values, statistics = sample_nuts(
        _compile_model(size).with_data(constants=constants, rows=rows.ravel()),
        draws=draws,
        tune=_TUNE,
        chains=chains,
        seed=seed,
        progress=progress,
        target_accept=_TARGET_ACCEPT,
    )
    coefficients, spread, _ = _transform_coordinates(values["coordinates"], constants, size, np)
    rng = create_generator(seed, "random effects")
    by_recording = [
        likelihood.draw_logits(coefficients @ row, spread**2, rng)
        for likelihood, row in zip(likelihoods, matrix, strict=True)
    ]
    logits, log_likelihood = np.stack(by_recording, axis=-1)
    posterior = _build_group(coefficients, spread, logits, design)
    terms = _compute_log_priors(coefficients, spread, scales, np)
    log_prior = build_draws_dataset({"intercept": terms[0], "spread": terms[2]})
    if size > 1:
        log_prior["coefficient"] = posterior["coefficient"].copy(data=terms[1])
    return {
        "posterior": posterior,
        "prior": _draw_from_prior(matrix, design, scales, draws, create_generator(seed, "prior")),
        "log_prior": log_prior,
        "log_likelihood": posterior[["p"]].copy(data={"p": log_likelihood}).rename(p="x"),
        "sample_stats": build_draws_dataset(statistics),
    }


def _compute_whitening(
    likelihoods: Sequence[LogitLikelihood], matrix: np.ndarray, scales: PriorScales
) -> np.ndarray:
    """A typical variance of logit p, then the coefficients' centre and scale. They affect only speed."""
    levels = ndtr([-1, 0, 1])
    lower, median, upper = np.array([entry.compute_logit_quantiles(levels) for entry in likelihoods]).T
    variances = ((upper - lower) / 2) ** 2
    typical = np.median(variances)
    weights = 2 * typical / (variances + typical)
    covariance = np.linalg.inv(
        (matrix.T * weights) @ matrix + typical / scales.coefficient**2 * np.diag(matrix.std(axis=0))
    )
    centre = covariance @ matrix.T @ (weights * median)
    return np.concatenate([[typical], centre, np.linalg.cholesky(covariance).ravel()])


def _transform_coordinates(
    coordinates: Value, constants: Value, size: int, xp: ModuleType
) -> tuple[Value, Value, Value]:
    """The standardised coefficients, the spread and the log Jacobian.

    The coefficients' posterior widens with the spread. Scaling them by it removes that funnel.
    """
    softplus = xp.log1p(xp.exp(coordinates[..., size]))
    spread = _SPREAD_UNIT * constants[1] * softplus
    width = xp.sqrt(spread**2 + constants[2])
    centre, scale = constants[3 : 3 + size], constants[3 + size :].reshape((size, size))
    coefficients = centre + width[..., None] * (scale * coordinates[..., None, :size]).sum(axis=-1)
    return coefficients, spread, size * xp.log(width) + coordinates[..., size] - softplus


def _compute_log_priors(
    coefficients: Value, spread: Value, scales: PriorScales, xp: ModuleType
) -> tuple[Value, Value, Value]:
    """Of the intercept, the other coefficients and the spread, up to constants."""
    return (
        -2 * xp.log(xp.cosh(coefficients[..., 0] / 2)),  # p is uniform at the covariates' means
        -0.5 * (coefficients[..., 1:] / scales.coefficient) ** 2,
        -0.5 * (spread / scales.spread) ** 2,
    )


@cache
def _compile_model(size: int) -> CompiledDensity:
    """For `size` coefficients, the intercept included, and any number of recordings."""
    with pm.Model() as model:
        constants = pm.Data("constants", np.ones(3 + size + size**2))
        width = 3 * N_KERNELS + size
        rows = pm.Data("rows", np.ones(width)).reshape((-1, width))
        likelihood = LogitLikelihood(*(rows[:, k * N_KERNELS : (k + 1) * N_KERNELS] for k in range(3)))
        coordinates = pm.Flat("coordinates", shape=size + 1)
        coefficients, spread, log_jacobian = _transform_coordinates(coordinates, constants, size, pt)
        terms = _compute_log_priors(coefficients, spread, PriorScales(constants[0], constants[1]), pt)
        pm.Potential("prior", log_jacobian + sum(term.sum() for term in terms))
        mean = (rows[:, 3 * N_KERNELS :] * coefficients).sum(axis=1)
        pm.Potential("x", sum_log_terms(likelihood.compute_log_terms(mean, spread**2, pt)).sum())
    return CompiledDensity(model)


def sum_log_terms(terms: pt.TensorVariable) -> pt.TensorVariable:
    """The log of the sum of exponentials along the last axis, with a gradient that cannot underflow."""
    shift = disconnected_grad(terms.max(axis=-1))
    return pt.log(pt.exp(terms - shift[..., None]).sum(axis=-1)) + shift


def _build_group(
    coefficients: np.ndarray, spread: np.ndarray, logits: np.ndarray, design: pd.DataFrame
) -> xr.Dataset:
    """Draws in the covariates' own units, from standardised `coefficients`."""
    slopes = coefficients[..., 1:] / design.std(ddof=0).to_numpy(float)
    intercept = coefficients[..., 0] - slopes @ design.mean().to_numpy(float)
    group = build_draws_dataset({"intercept": intercept, "spread": spread})
    if len(design.columns):
        group["coefficient"] = ("chain", "draw", "covariate"), slopes
        group.coords["covariate"] = design.columns.tolist()
    group["p"] = ("chain", "draw", "recording"), expit(logits)
    return group.assign_coords(recording=design.index.tolist())


def _draw_from_prior(
    matrix: np.ndarray, design: pd.DataFrame, scales: PriorScales, draws: int, rng: np.random.Generator
) -> xr.Dataset:
    coefficients = scales.coefficient * rng.normal(size=(1, draws, matrix.shape[1]))
    coefficients[..., 0] = rng.logistic(size=draws)
    spread = scales.spread * np.abs(rng.normal(size=(1, draws)))
    return _build_group(coefficients, spread, rng.normal(coefficients @ matrix.T, spread[..., None]), design)
