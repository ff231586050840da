"""Figures of the data, and of each check."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesbar.reports.figures import (
    BLUE,
    GREEN,
    GREY,
    PAGE_WIDTH,
    VERMILION,
    escape_label,
    get_foreground_colour,
    get_series_colour,
    has_report_dimensions,
)
from bayesbar.reports.fit.view import FitView
from bayesbar.reports.ticks import SpacedFormatter

_MAX_RASTER_NODES, _MAX_NAMED_NODES = 200, 32
_MAX_DOTS = 500  # in a panel of node scores: this many of the largest, and as many evenly spaced


def create_small_panels(
    view: FitView, rows: int, columns: int, height: float, title_lines: int
) -> tuple[Figure, np.ndarray]:
    """In a report's own style, panels with fixed margins: an automatic layout would draw each twice more."""
    if not (view.canvas.is_report and has_report_dimensions()):
        return view.canvas.create_panels(rows, columns, height)
    top_margin, bottom_margin = 0.1 + 0.16 * title_lines, 0.42  # inches
    margins = {
        "left": 0.07,
        "right": 0.975,
        "top": 1 - top_margin / (rows * height),
        "bottom": bottom_margin / (rows * height),
    }
    spacing = {"wspace": 0.33, "hspace": (top_margin + bottom_margin) / (height - top_margin - bottom_margin)}
    figure = Figure(figsize=(PAGE_WIDTH, rows * height))
    figure.set_layout_engine("none")
    return figure, figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing)


def limit_ticks(ax: Axes, integer_x: bool = False) -> None:
    """Use at most about three ticks per axis: panels are small, and ticks dominate the drawing time."""
    ax.xaxis.set_major_locator(MaxNLocator(3, integer=integer_x))
    ax.xaxis.set_major_formatter(SpacedFormatter())
    ax.yaxis.set_major_locator(MaxNLocator(3))
    ax.tick_params(labelsize="small")


def label_nodes(axis: Axis, nodes: np.ndarray, rotation: int = 0) -> None:
    """Label an axis of nodes with all their names, or with a few if there are many."""
    indices = np.arange(len(nodes))
    if len(nodes) > _MAX_NAMED_NODES:
        indices = np.linspace(0, len(nodes) - 1, 5).astype(int)
    axis.set_ticks(
        indices, [escape_label(name, 14) for name in nodes[indices]], fontsize="x-small", rotation=rotation
    )


def draw_raster_figure(view: FitView) -> tuple[Figure, str]:
    data = view.get_group("constant_data")
    n_steps = int(data["trial_length"].sum())
    if len(view.canvas.user_axes or ()) == 1:
        data = data.drop_vars("excerpt", errors="ignore")
    figure, axes = (
        view.canvas.create_panels(2, 1, 2.1, height_ratios=[3, 1])
        if "excerpt" in data
        else view.canvas.create_panels(1, 1, 1.6)
    )
    caption = f"The mean activity of all nodes, over all {n_steps:,} steps."
    if "excerpt" in data:
        stride = math.ceil(len(view.nodes) / _MAX_RASTER_NODES)
        excerpt, ax = data["excerpt"].values[:, ::stride], axes[0, 0]
        ax.imshow(excerpt.T, cmap="Greys", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        trial_ends = np.cumsum(data["trial_length"].values)
        if len(starts := trial_ends[trial_ends < len(excerpt)] - 0.5):
            ax.plot(starts, np.full(len(starts), -0.5), "v", color=VERMILION, markersize=4, clip_on=False)
        label_nodes(ax.yaxis, view.nodes[::stride])
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.set_ylabel("Node")
        subset = f" of one node in {stride}" if stride > 1 else ""
        trials = ", and a triangle starts a trial" if len(starts) else ""
        caption = (
            f"Above, the first {len(excerpt):,} steps{subset}; black is active{trials}. Below, t{caption[1:]}"
        )
    ax = axes[-1, 0]
    ax.stairs(
        data["activity"].values,
        np.r_[data["block"].values, n_steps],
        baseline=None,
        color=get_series_colour(0),
    )
    ax.set(xlabel="Step", ylabel="Activity", xlim=(0, n_steps))
    ax.yaxis.set_major_locator(MaxNLocator(3))
    return figure, caption


def draw_checks_figure(view: FitView, name: str | None = None) -> tuple[Figure, str]:
    checks = view.checks.sort_index()
    checks = checks[checks["check"] == name] if name else checks
    columns, height = (3, 1.6) if len(checks) == 9 else (min(len(checks), 4), 1.9)
    if view.canvas.user_axes:
        columns = len(checks)
    figure, axes = create_small_panels(view, math.ceil(len(checks) / columns), columns, height, title_lines=2)
    for unused_ax in axes.flat[len(checks) :]:
        unused_ax.remove()
    for ax, (_, check) in zip(axes.flat, checks.iterrows(), strict=False):
        _select_panel(view, check)(ax, view, check)
        verdict, colour = ("passed", GREEN) if check.passed else ("FAILED", VERMILION)
        title = f"{check.check}\n{verdict}: {check.score:,.1f}, limit {check.limit:.1f}"
        ax.set_title(title, color=colour, y=1)
    caption = (
        "Blue is what the model allows. A title gives the check's score, and a dot one node's, in standard "
        "errors. A check also pools all nodes, so it can fail with every dot inside the band."
    )
    if not view.model.report_sections.has_standard_scores:
        caption = "Blue is what the model allows. A title gives the check's score, and a dot one node's."
    if len(view.nodes) > _MAX_DOTS:
        caption += f" The dots are the {_MAX_DOTS} largest scores and {_MAX_DOTS} evenly spaced nodes."
    used = {_select_panel(view, check) for _, check in checks.iterrows()}
    if _draw_rates in used:
        caption += " For rate_spread, the nodes' rates stand against the predicted spread."
    if _draw_balance in used:
        caption += (
            " For balance, the line is the observed weight and the histogram its large-network value in the "
            "posterior."
        )
    if _draw_score in used:
        caption += " A check that has no score for each node shows its one score as a line."
    if "given_r_plus" in checks["check"].values:
        caption += " For given_r_plus, the line is the data's own value."
    return figure, caption


def _select_panel(view: FitView, check: pd.Series) -> Callable[[Axes, FitView, pd.Series], None]:
    by_name = {"rate_spread": _draw_rates, "balance": _draw_balance, "given_r_plus": _draw_given_r_plus}
    has_node_scores = view.get_group("checks")["node_score"].values[check.name].any()
    return by_name.get(check.check, _draw_node_scores if has_node_scores else _draw_score)


def _draw_score(ax: Axes, view: FitView, check: pd.Series) -> None:
    ax.axvspan(0, check.limit, color=BLUE, alpha=0.15, linewidth=0)
    ax.axvline(check.score, color=get_foreground_colour() if check.passed else VERMILION)
    ax.set_xlabel("Score", fontsize="small")
    limit_ticks(ax)
    extent = max(check.score, check.limit)
    ax.set(xlim=(-0.05 * extent, 1.25 * extent), yticks=[])


def _draw_node_scores(ax: Axes, view: FitView, check: pd.Series) -> None:
    scores = view.get_group("checks")["node_score"].values[check.name]
    indices = np.union1d(
        np.argsort(-np.abs(scores))[:_MAX_DOTS], np.linspace(0, len(scores) - 1, _MAX_DOTS).astype(int)
    )
    ax.axhspan(-check.node_limit, check.node_limit, color=BLUE, alpha=0.15, linewidth=0)
    outside = np.abs(scores[indices]) > check.node_limit
    size = 4 if len(indices) <= 100 else 1.5
    ax.plot(indices[~outside], scores[indices[~outside]], ".", color=GREY, markersize=size)
    ax.plot(indices[outside], scores[indices[outside]], ".", color=VERMILION, markersize=size + 1)
    ax.set_xlabel("Node's position", fontsize="small")
    limit_ticks(ax, integer_x=True)


def _draw_rates(ax: Axes, view: FitView, check: pd.Series) -> None:
    rates = view.rates
    ax.hist(rates, bins=min(math.isqrt(len(rates)) + 2, 30), density=True, color=GREY, histtype="stepfilled")
    if check.observed > 0:  # the ratio of the observed to the predicted standard deviation
        sd, z = rates.std(ddof=1) / check.observed, np.linspace(-4, 4, 80)
        z = z[np.abs(rates.mean() + sd * z - 0.5) <= 0.5]
        ax.plot(
            rates.mean() + sd * z,
            np.exp(-(z**2) / 2) / (sd * math.sqrt(2 * math.pi)),
            color=BLUE,
        )
    ax.set_xlabel("Node's rate", fontsize="small")
    limit_ticks(ax)
    ax.set_yticks([])


def _draw_balance(ax: Axes, view: FitView, check: pd.Series) -> None:
    draws = view.get_group("posterior")
    r_plus = draws.get("r_plus", view.settings["r_plus"])
    predicted = np.ravel((1 - draws["lam"]) * draws["p"] * (2 * r_plus - 1))
    span = min(predicted.min(), check.observed) - 0.05, max(predicted.max(), check.observed) + 0.05
    ax.hist(predicted, bins=40, range=span, color=BLUE, histtype="stepfilled", alpha=0.6)
    ax.axvline(check.observed, color=get_foreground_colour() if check.passed else VERMILION)
    ax.set_xlabel("Population's lag-1 weight", fontsize="small")
    limit_ticks(ax)
    ax.set_yticks([])


def _draw_given_r_plus(ax: Axes, view: FitView, check: pd.Series) -> None:
    ax.plot(view.settings["r_plus"], 0.5, "o", color=BLUE)
    ax.annotate("given", (view.settings["r_plus"], 0.62), ha="center", color=BLUE, fontsize="small")
    ax.axvline(check.observed, color=get_foreground_colour() if check.passed else VERMILION)
    ax.set_xlabel("Excitatory fraction", fontsize="small")
    limit_ticks(ax)
    ax.set(xlim=(-0.1, 1.1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[])
