"""Prior draws of a spiking fit's variables."""

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from bayesbar.families.spiking.posterior.inputs import SpikingInputs
from bayesbar.families.spiking.posterior.model import COEFFICIENT_SD
from bayesbar.families.spiking.posterior.sizes import (
    PRIOR_MEANS,
    PRIOR_SDS,
    compute_edge_law,
    compute_thresholds,
)
from bayesbar.inference.fit import build_draws_dataset
from bayesbar.support.randomness import create_generator

_MAX_PAIRS = 10_000  # a random sample, over which p is averaged if there are covariates


def build_prior_group(inputs: SpikingInputs, draws: int, seed: int) -> xr.Dataset:
    """The sizes' prior is conditional on the thresholds and the resolvable size, which the data set."""
    rng, evidence = create_generator(seed, "spiking prior"), inputs.evidence
    thresholds = compute_thresholds(evidence.size_coordinates)
    laws = [
        compute_edge_law(coordinates, thresholds, evidence.resolvable_size)
        for coordinates in rng.normal(PRIOR_MEANS[:3], PRIOR_SDS[:3], (draws, 3))
    ]
    sizes = np.array([[*medians, sd] for _, medians, sd in laws]).T
    values = {name: rng.beta(*inputs.priors[name], draws) for name in ("p", "r_plus")}
    values |= dict(zip(("excitatory_size", "inhibitory_size", "size_sd"), sizes, strict=True))
    group = build_draws_dataset({name: array[None] for name, array in values.items()})
    if inputs.covariates:
        covariates = np.stack(list(inputs.covariates.values()), axis=-1)
        coefficients = rng.normal(
            0, COEFFICIENT_SD / covariates.std(axis=(0, 1)), (draws, covariates.shape[2])
        )
        pairs = rng.permutation(covariates[~np.eye(len(covariates), dtype=bool)])[:_MAX_PAIRS]
        means = [
            expit(logit(p) + pairs @ row).mean() for p, row in zip(values["p"], coefficients, strict=True)
        ]
        group = group.assign_coords(covariate=list(inputs.covariates)).assign(
            p=(("chain", "draw"), [means]), coefficient=(("chain", "draw", "covariate"), coefficients[None])
        )
    return group
