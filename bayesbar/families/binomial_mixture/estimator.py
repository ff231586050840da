"""The moment estimator of 1/p in the toy models."""

from typing import Annotated

import numpy as np
import xarray as xr

from bayesbar.data.input_types import RasterLike
from bayesbar.data.raster import as_raster
from bayesbar.support.errors import InputError, validate_fraction, validate_integer
from bayesbar.support.options import Option
from bayesbar.support.provenance import build_provenance


def estimate_inverse_density(
    data: RasterLike,
    kappa: Annotated[float, Option("the known κ of a binomial mixture", from_scenario=True)],
    setting: Annotated[int, Option("the mixture's setting, 1 or 2", limits=(1, 2), from_scenario=True)] = 1,
    *,
    n_population: Annotated[
        int | None,
        Option("the size of the whole network, hidden nodes included", limits=(1, None), from_scenario=True),
    ] = None,
) -> xr.Dataset:
    """Estimate 1/p of a `BinomialMixture` without bias, by the paper's equation 114.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame or (time, node) array
    kappa : float
    setting : 1 or 2
        The counts are each node's totals, or else its totals over the pairs of steps of each trial.
    n_population : int, optional
        N, if the data hold only some of the nodes.

    Returns
    -------
    Dataset
        `inverse_p`, which is not clipped and so can be below 1.
    """
    raster, kappa = as_raster(data), validate_fraction("kappa", kappa, strict=True)
    n = validate_integer(
        "n_population", raster.n_nodes if n_population is None else n_population, raster.n_nodes
    )
    if kappa >= 0.5:
        raise InputError(f"kappa is the mean activity minus ½, so it must be below 0.5, not {kappa:g}.")
    if validate_integer("setting", setting, maximum=2) == 1:
        length, frequencies = raster.n_steps, np.bincount(raster.node_counts)
    else:
        length, frequencies = 2, np.zeros(3, int)
        for trial in np.split(raster.x, np.cumsum(raster.trial_lengths)[:-1]):
            counts = trial[:-1:2] + trial[1::2]
            frequencies += [np.count_nonzero(counts == count) for count in range(3)]
    if length < 2 or not frequencies.any():
        raise InputError("The estimator needs a trial of at least 2 steps.")
    m = 0.5 + kappa
    variance = np.average((np.arange(len(frequencies)) - length * m) ** 2, weights=frequencies)
    estimate = n * (variance - length * m * (1 - m)) / (length * (length - 1) * kappa**2) + 1
    settings = {"kappa": kappa, "setting": setting, "n_population": n}
    return xr.Dataset(
        {"inverse_p": estimate},
        attrs=build_provenance("estimate", method="estimate_inverse_density", **settings),
    )
