"""ArviZ plots inside our own figures."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayesbar.reports.figures import get_series_colour
from bayesbar.support.intervals import LEVEL

if TYPE_CHECKING:
    from arviz_plots import PlotCollection


def _create_plot_collection(data: xr.Dataset, ax: Axes, **options: Any) -> PlotCollection:
    """A `plot_collection` that has ArviZ draw into `ax`."""
    from arviz_plots import PlotCollection

    targets = xr.Dataset({"figure": np.array(ax.figure, object), "plot": np.array(ax, object)})
    return PlotCollection(data, xr.DataTree(targets), backend="matplotlib", **options)


def plot_posterior(draws: np.ndarray, density_ax: Axes, trace_ax: Axes | None, trace_stride: int = 1) -> None:
    """Plot (chain, draw) values: the density with its median and interval, and each chain's trace."""
    import arviz_plots

    coords = {"chain": np.arange(draws.shape[0]), "draw": np.arange(draws.shape[1])}
    data = xr.Dataset({"value": (("chain", "draw"), draws)}, coords)
    arviz_plots.plot_dist(
        xr.DataTree.from_dict({"posterior": data}),
        kind="kde" if np.ptp(draws) > 0 else "ecdf",
        ci_prob=LEVEL,
        ci_kind="eti",
        point_estimate="median",
        plot_collection=_create_plot_collection(data, density_ax),
        visuals={"title": False, "point_estimate_text": False, "dist": {"color": get_series_colour(0)}},
    )
    if trace_ax is None:
        return
    data = data.isel(draw=slice(None, None, trace_stride))
    with warnings.catch_warnings():
        # ArviZ would judge the thinned draws. A fit has the diagnostics of all its draws.
        warnings.filterwarnings("ignore", "At least one parameter has an ESS below")
        arviz_plots.plot_trace(
            xr.DataTree.from_dict({"posterior": data}),
            plot_collection=_create_plot_collection(data, trace_ax, aes={"color": ["chain"]}),
            visuals={"title": False, "divergence": False, "xlabel": False, "trace": {"width": 0.4}},
        )
    trace_ax.set_xlabel("Draw")
