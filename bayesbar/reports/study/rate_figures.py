"""Error against T and N beside the theory, and the length of recording that an error needs."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayesbar.reports.figures import (
    GREY,
    get_foreground_colour,
    get_thin_width,
)
from bayesbar.reports.study import drawing
from bayesbar.reports.study.drawing import MAX_PANELS, NODES_LABEL, FigureEntry
from bayesbar.reports.study.sweeps import find_sweeps
from bayesbar.reports.study.view import View, describe_scenario, get_symbol
from bayesbar.simulation.scenario import Prediction
from bayesbar.studies.analysis.theory import predict_error
from bayesbar.support.rounding import format_significant

_CURVE_NOTE = (
    "Bars are one Monte Carlo standard error. A theory curve has the colour of the method that declares it. "
    "A scaled one has an unknown constant, so only its shape counts: an upper bound is lowered until it "
    "touches a point, and a heuristic passes through the points."
)


def draw_rate_figures(view: View, along: Sequence[str] = ("n_steps", "n_nodes")) -> Iterator[FigureEntry]:
    """For each family, one N along T and one T along N."""
    for index, family in enumerate(view.families):
        panels = [
            (key, rows.assign(x=rows[key]), title)
            for key, rows, title in [
                ("n_steps", family.along_steps, f"N = {family.scenario.n_nodes:,}"),
                ("n_nodes", family.along_nodes, f"T = {format_significant(family.n_steps)}"),
            ]
            if key in along and rows[key].nunique() > 1
        ][: len(view.canvas.user_axes or along)]
        if panels:
            description = describe_scenario(family.scenario)
            figure = _draw_panels(view, [(key, rows, (title, description)) for key, rows, title in panels])
            caption = f"Error in {get_symbol(family.parameter)} for {description}. {_CURVE_NOTE}"
            yield FigureEntry(figure, drawing.append_index("rates", index), caption)


def draw_swept_rate_figures(view: View, key: str = "n_observed") -> Iterator[FigureEntry]:
    """Error against a positive scenario value, with a panel per sweep."""
    sweeps = [
        sweep
        for sweep in find_sweeps(view, key)
        if pd.api.types.is_numeric_dtype(sweep.rows["x"]) and (sweep.rows["x"] > 0).all()
    ][:MAX_PANELS]
    if sweeps:
        figure = _draw_panels(view, [(key, sweep.rows, sweep.describe_fixed_values()) for sweep in sweeps])
        yield FigureEntry(figure, "observed", f"Error against the number of observed nodes. {_CURVE_NOTE}")


def _draw_panels(view: View, panels: Sequence[tuple[str, pd.DataFrame, tuple[str, ...]]]) -> Figure:
    """Each panel has the key on its horizontal axis, rows with that value in "x", and a title."""
    figure, axes = view.canvas.create_grid(len(panels), height=3.5 if len(panels) < 4 else 2.9, sharey=True)
    for ax, (key, rows, title) in zip(axes, panels, strict=True):
        for method, line in rows.groupby("method", sort=False):
            _plot_method(ax, view, line, key, str(method))
        _plot_limits(ax, view, rows)
        if view.error == "rmse":
            _plot_lower_bounds(ax, view, rows)
        view.canvas.set_title(ax, *title)
        ax.set_xlabel(drawing.get_size_label(key) or view.canvas.format_label(get_symbol(key)))
    min_error = min(rows[view.error].min() for _, rows, _ in panels)
    for ax, (key, rows, _) in zip(axes, panels, strict=True):
        if min_error > 0:
            ax.set_yscale("log")
            ax.set_ylim(bottom=max(ax.get_ylim()[0], min_error / 4))  # may clip a lower bound
        drawing.set_log_scale(ax, None if key == "n_steps" else rows["x"])
    y_label = view.format_error_label(panels[0][1]["parameter"].iloc[0])
    for ax in axes:
        if view.canvas.user_axes or ((spec := ax.get_subplotspec()) and spec.is_first_col()):
            ax.set_ylabel(y_label)
    view.canvas.add_legend()
    return figure


def _plot_method(ax: Axes, view: View, line: pd.DataFrame, key: str, method: str) -> None:
    style, label = view.get_style(method), view.format_method(method)
    drawing.plot_series(ax, line, "x", view.error, label, **style, zorder=3)
    if view.error == "rmse" and line["spread"].notna().any():
        size = 1.6 * mpl.rcParams["lines.markersize"]
        hollow = {**style, "markerfacecolor": "none", "linestyle": "none", "markersize": size}
        drawing.plot_series(ax, line, "x", "spread", f"{label}: its own sd", **hollow, zorder=2)
    points = [
        predict_error(
            view.design.scenarios[row.scenario], row.n_steps, view.design.methods[method], row.parameter
        )
        for row in line.itertuples()
    ]
    first = next(filter(None, points), None)
    if first is None or not (first.has_nodes or key == "n_steps"):
        return
    values = np.array([point.value if point and point.label == first.label else np.nan for point in points])
    if np.isfinite(values).sum() < 2:
        return
    if first.has_constant and view.error == "rmse":
        _plot_curve(ax, line["x"], values, first.label, "--", style["color"])
    elif (line[view.error] > 0).all():
        summarise = {"upper bound": np.nanmax, "lower bound": np.nanmin}.get(first.kind, np.nanmean)
        values *= np.exp(summarise(np.log(line[view.error] / values)))
        _plot_curve(ax, line["x"], values, f"{first.label} (scaled)", ":", style["color"])


def _plot_curve(ax: Axes, x: ArrayLike, y: ArrayLike, label: str, line_style: str, colour: Any) -> None:
    if np.isfinite(np.asarray(y, float)).any():
        ax.plot(x, y, linestyle=line_style, marker="", color=colour, linewidth=get_thin_width(), label=label)


def _plot_limits(ax: Axes, view: View, rows: pd.DataFrame) -> None:
    """The measured errors of reference methods, which do not depend on T."""
    points, metrics = rows.drop_duplicates("x"), view.metrics
    limits = metrics[(metrics["n_steps"] == math.inf) & (metrics["parameter"] == rows["parameter"].iloc[0])]
    for method, references in limits.groupby("method", sort=False):
        errors = points["scenario"].map(references.set_index("scenario")[view.error])
        label = f"{view.format_method(method)}: measured limit"
        _plot_curve(ax, points["x"], errors, label, "-.", get_foreground_colour())


def _plot_lower_bounds(ax: Axes, view: View, rows: pd.DataFrame) -> None:
    points, parameter, metrics = rows.drop_duplicates("x"), rows["parameter"].iloc[0], view.metrics
    cell = ["scenario", "n_steps", "parameter"]
    risks = points[cell].merge(view.results.bayes_risks.drop_duplicates(cell), how="left", on=cell)["bound"]
    _plot_curve(ax, points["x"], risks, "lower bound: Bayes risk", "-", get_foreground_colour())
    label = "lower bound: unbiased, given the graph"
    if parameter == "p":
        sds = [view.design.scenarios[name].compute_known_graph_sd() or np.nan for name in points["scenario"]]
        _plot_curve(ax, points["x"], sds, label, "-", GREY)
    oracle = metrics[metrics["parameter"] == f"{parameter}_oracle_variance"].drop_duplicates("scenario")
    variances = points["scenario"].map(oracle.set_index("scenario")["mean"]).astype(float)
    _plot_curve(ax, points["x"], np.sqrt(variances / (points["n_steps"] - 1)), label, "-", GREY)


def select_guaranteed_steps(view: View) -> pd.DataFrame:
    """The rows of the first reference that guarantees the report's target error."""
    target, methods = view.design.report.target_error, view.design.methods
    labels = [label for label, m in methods.items() if m.is_reference and m.options.get("error") == target]
    rows = view.metrics[view.metrics["method"].isin(labels[:1]) & view.metrics["median"].notna()]
    return rows[rows["parameter"] == "guaranteed_steps"]


def draw_required_steps_figures(view: View) -> Iterator[FigureEntry]:
    """The T that reaches the target error, against N."""
    target, bounds = view.design.report.target_error, select_guaranteed_steps(view)
    families = view.required.groupby(view.required["scenario"].map(view.get_family), sort=False)
    for index, (family, rows) in enumerate(item for item in families if item[1]["n_nodes"].nunique() > 1):
        bound = bounds[bounds["family"] == family].sort_values("n_nodes")
        if len(view.canvas.user_axes or ()) == 1:
            bound = bound[:0]
        figure, axes = view.canvas.create_grid(1 + bool(len(bound)), height=3.1)
        for method, line in rows.sort_values("n_nodes", kind="stable").groupby("method", sort=False):
            powers = view.powers[(view.powers["family"] == family) & (view.powers["method"] == method)]
            label = view.format_method(method) + "".join(
                f": $N^{{{power:.2f}}}$" for power in powers["power"]
            )
            bars = [line["n_steps"] - line["lower"], line["upper"] - line["n_steps"]]
            for ax in axes:
                ax.errorbar(
                    line["n_nodes"], line["n_steps"], bars, label=label, **view.get_style(str(method))
                )
            if (spec := view.design.methods[str(method)].spec) and spec.predict_required_steps:
                _plot_required_orders(axes[0], line, spec.predict_required_steps, view.get_style(str(method)))
        if len(bound):
            axes[1].plot(
                bound["n_nodes"],
                bound["median"],
                "-.*",
                color=get_foreground_colour(),
                label="upper bound: Theorem 1, median network",
            )
            view.canvas.set_title(axes[0], "Measured")
            view.canvas.set_title(axes[1], "Beside the bound")
        for ax in axes:
            drawing.set_log_scale(ax, rows["n_nodes"])
            ax.set_xlabel(NODES_LABEL)
        axes[0].set_ylabel(f"Time steps for an error of {target:g}")
        view.canvas.add_legend(1 + len(axes))
        caption = (
            f"The T at which the root-mean-square error falls to {target:g}, with 95% intervals and the "
            f"fitted power of N, for {view.describe_values(str(family))}. "
            "A scaled curve starts at its method's first point."
        )
        yield FigureEntry(figure, drawing.append_index("required", index), caption)


def _plot_required_orders(
    ax: Axes, line: pd.DataFrame, predict: Callable[[int], list[Prediction]], style: dict[str, Any]
) -> None:
    line = line[line["n_nodes"] > 1]  # log N is 0 at one node
    curves = zip(*map(predict, line["n_nodes"]), strict=True)
    for points, line_style in zip(curves, [":", "--"], strict=False):
        values = np.array([point.value for point in points]) * line["n_steps"].iloc[0] / points[0].value
        _plot_curve(ax, line["n_nodes"], values, f"{points[0].label} (scaled)", line_style, style["color"])
