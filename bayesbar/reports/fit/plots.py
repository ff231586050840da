"""The figures of a fit, for the author's own style and layout."""

import xarray as xr
from matplotlib.figure import Figure

from bayesbar.reports.canvas import AxesArgument, Canvas
from bayesbar.reports.fit import check_figures, estimate_figures
from bayesbar.reports.fit.view import FitView
from bayesbar.support.errors import InputError, validate_choice
from bayesbar.support.provenance import validate_format_version


def plot_posterior(fit: xr.DataTree, parameter: str | None = None, ax: AxesArgument = None) -> Figure:
    """Plot the density and the trace of a scalar, or of all the main ones.

    Parameters
    ----------
    fit : DataTree
    parameter : str, optional
    ax : Axes or sequence of Axes, optional
        One per scalar for the densities alone, or two rows with the traces in the second. The default is a
        new pyplot figure. All styling follows `rcParams`.

    Returns
    -------
    Figure
        The new figure, or the one that holds `ax`.
    """
    view = _build_view(fit, ax)
    estimate_figures.draw_posterior_figure(
        view, parameter and validate_choice("parameter", parameter, view.parameters)
    )
    return view.canvas.finish_figure()


def plot_network(fit: xr.DataTree, parameter: str | None = None, ax: AxesArgument = None) -> Figure:
    """Plot "weights", "edge_probability" or "excitatory_probability", or each of them that the fit has."""
    view = _build_view(fit, ax)
    if not (names := estimate_figures.list_network_panels(view)):
        raise InputError("This fit has no weights, edge probabilities or labels to plot.")
    estimate_figures.draw_network_figure(view, parameter and validate_choice("parameter", parameter, names))
    return view.canvas.finish_figure()


def plot_weights(fit: xr.DataTree, ax: AxesArgument = None) -> Figure:
    """Plot the largest weights with their intervals."""
    view = _build_view(fit, ax)
    if "weights_interval" not in view.network:
        raise InputError("This fit has no intervals for its weights. See plot_network.")
    estimate_figures.draw_weights_figure(view)
    return view.canvas.finish_figure()


def plot_checks(fit: xr.DataTree, check: str | None = None, ax: AxesArgument = None) -> Figure:
    """Plot one model check, or a panel for each."""
    view = _build_view(fit, ax)
    if view.checks.empty:
        raise InputError("This fit has no checks. Fit again with checks=True.")
    check_figures.draw_checks_figure(
        view, check and validate_choice("check", check, view.checks["check"].tolist())
    )
    return view.canvas.finish_figure()


def plot_raster(fit: xr.DataTree, ax: AxesArgument = None) -> Figure:
    """Plot the start of the fitted raster above the mean activity. A single `ax` gets only the activity."""
    view = _build_view(fit, ax)
    check_figures.draw_raster_figure(view)
    return view.canvas.finish_figure()


def _build_view(fit: xr.DataTree, ax: AxesArgument) -> FitView:
    if not isinstance(fit, xr.DataTree) or fit.attrs.get("kind") != "fit":
        raise InputError(
            f"fit must be the DataTree that a fit function returns, not this {type(fit).__name__}."
        )
    validate_format_version(fit.attrs, "This DataTree")
    return FitView(fit, Canvas.from_argument(ax))
