"""Figures of the posterior, and of the network that it implies."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesbar.reports.arviz_panel import plot_posterior
from bayesbar.reports.edges import find_largest_edges
from bayesbar.reports.figures import (
    GREEN,
    GREY,
    VERMILION,
    escape_label,
    get_foreground_colour,
    get_series_colour,
)
from bayesbar.reports.fit.check_figures import create_small_panels, label_nodes, limit_ticks
from bayesbar.reports.fit.statements import summarise_draws
from bayesbar.reports.fit.view import FitView
from bayesbar.support.intervals import LEVEL

_NETWORK_CAPTIONS = {
    "weights": "the posterior mean of each weight",
    "excitatory_probability": "each node's probability of being excitatory",
    "edge_probability": "the probability of each edge",
}
_MAX_TRACE_DRAWS = 500
_MAX_EDGES = 20


def draw_posterior_figure(view: FitView, parameter: str | None = None) -> tuple[Figure, str]:
    parameters, text = view.model.parameters, view.model.report_sections
    names = [parameter] if parameter else [name for name in view.parameters if parameters[name].is_primary]
    posterior, frequentist = view.get_group("posterior"), view.get_group("frequentist")
    stride = -(-posterior.sizes["draw"] // _MAX_TRACE_DRAWS)
    has_traces = len(view.canvas.user_axes or ()) != len(names)
    figure, axes = create_small_panels(view, 1 + has_traces, len(names), 1.7, title_lines=1)
    for (density_ax, *trace_axes), name in zip(axes.T, names, strict=True):
        plot_posterior(posterior[name].values, density_ax, trace_axes[0] if has_traces else None, stride)
        if (paper := view.paper_posterior) is not None:
            height = 0.1 * density_ax.get_ylim()[1]
            median, lower, upper = summarise_draws(paper[name])
            density_ax.errorbar(
                median, height, xerr=[[median - lower], [upper - median]], fmt="D", color=GREEN, ms=3
            )
        if name in frequentist:
            density_ax.axvline(float(frequentist[name]), color=VERMILION, linestyle="--", linewidth=1)
        density_ax.set_title(parameters[name].symbol, y=1)
        limit_ticks(density_ax)
        for trace_ax in trace_axes:
            limit_ticks(trace_ax, integer_x=True)
        density_ax.set_yticks([])
    notes = f" The dashed line is the {text.point_title}." if "p" in frequentist else ""
    if view.paper_posterior is not None:
        notes += " The green diamond and bar are the median and the interval under the paper's assumptions."
    return figure, (
        f"{view.caveat}The posterior (ArviZ's plot_dist), with its median and {LEVEL:.0%} equal-tailed "
        f"interval, and each chain's draws (plot_trace).{notes}"
    )


def list_network_panels(view: FitView) -> list[str]:
    return [name for name in _NETWORK_CAPTIONS if name in view.network]


def draw_network_figure(view: FitView, variable: str | None = None) -> tuple[Figure, str]:
    names = [variable] if variable else list_network_panels(view)
    figure, axes = view.canvas.create_panels(
        1, len(names), 2.0 if names == ["excitatory_probability"] else 3.3
    )
    for ax, name in zip(axes[0], names, strict=True):
        values = view.network[name].values
        if name == "weights":
            max_weight = max(np.abs(values).max(), 1e-9)
            _draw_matrix(ax, view, values, "Mean weight", "RdBu_r", -max_weight, max_weight)
        elif name == "edge_probability":
            _draw_matrix(ax, view, values, "Edge probability", "Greys", 0, 1)
        else:
            ax.stairs(np.sort(values), color=get_series_colour(0), baseline=None)
            ax.set(xlabel="Nodes, in order of this probability", ylabel="P(excitatory)")
            ax.set(xlim=(0, len(values)), ylim=(-0.03, 1.03))
            limit_ticks(ax, integer_x=True)
            ax.set_yticks([0, 0.5, 1])
    caption = ", and ".join(_NETWORK_CAPTIONS[name] for name in names).capitalize()
    return figure, f"{view.caveat}{caption}."


def draw_weights_figure(view: FitView) -> tuple[Figure, str]:
    network, frequentist = view.network, view.get_group("frequentist")
    weights = network["weights"].values
    edges = find_largest_edges(weights, _MAX_EDGES)
    indices = np.arange(len(edges[0]))
    figure, axes = view.canvas.create_panels(1, 1, 0.9 + 0.14 * len(indices))
    ax = axes[0, 0]
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.hlines(indices, *network["weights_interval"].values[edges].T, color=get_series_colour(0))
    ax.plot(weights[edges], indices, "o", color=get_series_colour(0), label="Posterior mean")
    if "weights" in frequentist:
        title = view.model.report_sections.point_title
        ax.plot(
            frequentist["weights"].values[edges],
            indices,
            "x",
            color=get_foreground_colour(),
            label=title[0].upper() + title[1:],
        )
    labels = [
        f"{escape_label(view.nodes[j], 20)} → {escape_label(view.nodes[i], 20)}"
        for i, j in zip(*edges, strict=True)
    ]
    ax.set_yticks(indices, labels, fontsize="small")
    ax.set(xlabel="Weight", ylim=(len(indices) - 0.5, -0.5))
    view.canvas.add_legend(2)
    level = network.attrs["interval_level"]
    return (
        figure,
        f"{view.caveat}The {len(indices)} largest weights, with {level:.0%} equal-tailed intervals.",
    )


def _draw_matrix(
    ax: Axes, view: FitView, values: np.ndarray, title: str, cmap: str, vmin: float, vmax: float
) -> None:
    image = ax.imshow(values, cmap, vmin=vmin, vmax=vmax)
    ax.figure.colorbar(image, ax=ax, shrink=0.7).ax.tick_params(labelsize="small")
    ax.set(title=title, xlabel="Source", ylabel="Target")
    ax.spines[:].set_visible(True)
    label_nodes(ax.xaxis, view.nodes, rotation=90)
    label_nodes(ax.yaxis, view.nodes)
