"""The mean-field posterior as a plain PyMC model."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.raster import as_raster
from bayesbar.families.mean_field.posterior.approximate_model import build_approximate_model
from bayesbar.families.mean_field.posterior.exact_model import build_exact_model
from bayesbar.families.mean_field.posterior.inputs import prepare_fit_inputs
from bayesbar.families.mean_field.posterior.lagged.posterior import LaggedPosterior
from bayesbar.families.mean_field.posterior.priors import PriorLike


def mean_field_model(
    data: RasterOrStatistics,
    r_plus: float | None = None,
    *,
    assumptions: str | None = None,
    n_population: int | None = None,
    likelihood: str = "auto",
    symmetric: bool = False,
    excitatory: ArrayLike | None = None,
    priors: Mapping[str, PriorLike] | None = None,
) -> pm.Model:
    """The PyMC model that `fit_mean_field` samples, with the same arguments and no model checks.

    It has `mu`, `lam`, `beta`, `p`, and `r_plus` if that is inferred. Under the collapsed and edgewise
    likelihoods they are functions of one free vector, `coordinates`, and `pm.sample` needs no options.
    The exact model also has `theta` and `excitatory`: sample it with `step=numba_step(model)`.

    PyMC's predictive samplers refuse to draw `x`, and the prior of `coordinates`: use `add_predictive`.
    The log-likelihood of the collapsed and edgewise models is one number per draw, up to a constant,
    so it serves prior sensitivity but not cross-validation.
    """
    inputs = prepare_fit_inputs(
        data, r_plus, likelihood, symmetric, excitatory, priors, False, assumptions, n_population
    )
    rng = np.random.default_rng(0)  # affects only the whitening of the coordinates, not the posterior
    if likelihood == "exact":
        return build_exact_model(inputs, as_raster(inputs.raster), rng)
    posterior = LaggedPosterior.from_inputs(inputs) if inputs.is_lagged else inputs
    return build_approximate_model(posterior, posterior.build_approximation(likelihood, rng))
