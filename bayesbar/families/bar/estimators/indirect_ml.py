"""The indirect maximum-likelihood estimator of Xie, Katselis, Beck and Srikant."""

from typing import Annotated

import numpy as np
import xarray as xr

from bayesbar.data.input_types import RasterOrStatistics
from bayesbar.data.raster import Raster, as_raster
from bayesbar.data.statistics import Statistics, statistics
from bayesbar.families.bar.estimators.design import (
    build_network_dataset,
    project_rows,
    require_rows,
    validate_unique,
)
from bayesbar.families.bar.estimators.sign_selection import select_signed, validate_signed
from bayesbar.families.bar.options import SignedOption
from bayesbar.inference.least_squares import LeastSquares
from bayesbar.support.errors import InputError, validate_boolean
from bayesbar.support.options import Option
from bayesbar.support.provenance import build_provenance
from bayesbar.support.resources import require_memory

MAX_NODES = 5_000  # the eigendecomposition costs N³: about half a minute here


def indirect_ml(
    data: RasterOrStatistics,
    *,
    project: Annotated[bool, Option("keep probabilities in [0, 1]")] = True,
    signed: SignedOption = "auto",
    standard_errors: Annotated[bool, Option("add sandwich standard errors")] = False,
) -> xr.Dataset:
    """Estimate a BAR network by the paper's equation 5.

    The paper regresses each state's observed transition frequencies on the state. That equals least
    squares of x(t + 1) on (x(t), 1), which is computed here from the count matrices.

    Parameters
    ----------
    data : Dataset, DataArray, DataFrame, (time, node) array or Statistics
    project : bool
        Whether to move each row to the nearest one whose probabilities all lie in [0, 1].
    signed : bool or "auto"
        Whether the projection allows negative weights. "auto" allows them if a test finds some; the
        settings then hold its decision as `signed`, and its score and limit as `sign_test`.
        Unprojected weights can have either sign.
    standard_errors : bool
        Whether to add sandwich standard errors of the unprojected estimate. They need the raster,
        and cost several times the estimate.

    Returns
    -------
    Dataset
        `weights(target, source)` and `baseline(target)`; on request `weights_se` and `baseline_se`.

    Raises
    ------
    InputError
        If the design is singular. The message names the cause and the nodes.
    """
    project, signed = validate_boolean("project", project), validate_signed(signed)
    standard_errors = validate_boolean("standard_errors", standard_errors)
    source = data if isinstance(data, Statistics) else as_raster(data)
    if standard_errors and isinstance(source, Statistics):
        raise InputError("Standard errors need the raster, not its statistics. Pass the raster.")
    fit = fit_unique_least_squares(source, MAX_NODES, "Indirect ML")
    signed, test_settings = select_signed(signed, fit)
    weights, baseline = fit.weights, fit.baseline
    if project:
        weights, baseline = project_rows(weights, baseline, signed)
    errors = _compute_sandwich_errors(fit, source) if standard_errors and isinstance(source, Raster) else {}
    result = build_network_dataset(source.nodes, weights=weights, baseline=baseline, **errors)
    result.attrs = build_provenance(
        "estimate",
        method="indirect_ml",
        project=project,
        signed=signed,
        n_steps=source.n_steps,
        **test_settings,
    )
    return result


def fit_unique_least_squares(data: Statistics | Raster, max_nodes: int, method: str) -> LeastSquares:
    """Least squares, after refusing data that are too large or whose design is singular."""
    require_rows(data)
    if data.n_nodes > max_nodes:
        raise InputError(
            f"{method} takes at most {max_nodes:,} nodes, not {data.n_nodes:,}. Use fewer nodes."
        )
    require_memory(100 * data.n_nodes**2, f"{method} on {data.n_nodes:,} nodes", "Use fewer nodes.")
    fit = LeastSquares(statistics(data))
    validate_unique(fit)
    return fit


def _compute_sandwich_errors(fit: LeastSquares, raster: Raster) -> dict[str, np.ndarray]:
    """White's errors, scaled by n/(n − N − 1). The residuals are martingale differences."""
    variance = np.zeros((raster.n_nodes, raster.n_nodes + 1))
    for past, future, influence in fit.iterate_influences(raster):
        variance += ((future - past @ fit.weights.T - fit.baseline) ** 2).T @ influence**2
    n = len(raster.past_rows)
    if n == raster.n_nodes + 1:
        raise InputError(f"Standard errors need more than {n} transitions: these leave no residuals.")
    errors = np.sqrt(variance * n / (n - raster.n_nodes - 1))
    return {"weights_se": errors[:, :-1], "baseline_se": errors[:, -1]}
