"""Every line of a design along T: by the value that varies, by parameter, and for recovery."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from bayesbar.reports.figures import GREY, get_series_style, get_thin_width
from bayesbar.reports.study import drawing
from bayesbar.reports.study.drawing import MAX_PANELS, STEPS_LABEL, FigureEntry
from bayesbar.reports.study.view import View, describe_scenario, get_symbol
from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.analysis.rates import group_by
from bayesbar.studies.design.blocks import Block
from bayesbar.studies.design.external_scenarios import get_scenario_model

_MAX_LINES = 8
_MAX_FIGURES = 4
_LIMIT_NOTE = " Marks beyond the last T are the moment estimator's limit at T = ∞ on the same graphs."
_RECOVERY = {
    "label_accuracy": "Accuracy of the labels",
    "edge_auc": "Area under the ROC curve, edges",
}


class _Panel(NamedTuple):
    figure: str
    title: tuple[str, ...]
    y_label: str
    lines: dict[str, pd.DataFrame]  # each may end with a row at T = ∞


def draw_sweep_figures(view: View) -> Iterator[FigureEntry]:
    """A panel per method and [[scenario]] table, with a line for each value of its first list."""
    all_panels = [panel for block in view.design.blocks for panel in _build_block_panels(view, block)]
    for index, panels in enumerate(
        group_by(all_panels, lambda panel: (panel.figure, panel.y_label))[:_MAX_FIGURES]
    ):
        caption = f"{panels[0].figure}. " * bool(panels[0].figure) + "Error against T as one value varies."
        yield _draw_panels(
            view, panels, drawing.append_index("sweeps", index), caption, view.design.report.target_error
        )


def draw_parameter_figures(view: View) -> Iterator[FigureEntry]:
    """A panel per method and a line per parameter, for the scalar-valued scenario with the most lengths."""
    families = [family for family in view.all_families if _list_scored_scalars(family.scenario)]
    family = max(families, key=lambda family: family.along_steps["n_steps"].nunique(), default=None)
    if family is None or family.along_steps["n_steps"].nunique() < 3:
        return
    rows = view.metrics[(view.metrics["scenario"] == family.scenario.label) & view.metrics["rmse"].notna()]
    order = list(dict.fromkeys([*_list_scored_scalars(family.scenario), *rows["parameter"]]))
    panels = []
    for method in family.along_steps["method"].unique():
        lines = {
            get_symbol(name): _select_line(view, rows[rows["parameter"] == name], method) for name in order
        }
        label = "RMSE" if view.error == "rmse" else "Median absolute error"
        panels.append(_Panel("", (method,), label, lines))
    scenario = family.scenario
    caption = f"The error of each parameter at N = {scenario.n_nodes:,}, {describe_scenario(scenario)}."
    yield _draw_panels(view, panels, "parameters", caption, None)


def _list_scored_scalars(scenario: Scenario) -> list[str]:
    """The scalars that the scenario's model scores ahead of any matrix."""
    model = get_scenario_model(scenario)
    return list(itertools.takewhile(model.parameters.__contains__, model.scored_parameters))


def draw_recovery_figures(view: View) -> Iterator[FigureEntry]:
    """How well labels and edges are found."""
    names = {view.parameter: get_symbol(view.parameter).capitalize()} if view.parameter else _RECOVERY
    for parameter, label in names.items():
        label = _RECOVERY.get(parameter, label)
        rows = view.metrics[view.metrics["parameter"] == parameter]
        rows = rows[rows.groupby("scenario")["n_steps"].transform("nunique") > 1]
        # Scenarios with several methods come first.
        groups = sorted(rows.groupby("scenario", sort=False), key=lambda item: -item[1]["method"].nunique())[
            :6
        ]
        if not groups:
            continue
        figure, axes = view.canvas.create_grid(len(groups), sharey=True)
        for ax, (scenario, part) in zip(axes, groups, strict=True):
            for method, line in part.groupby("method", sort=False):
                drawing.plot_series(
                    ax, line, "n_steps", "mean", view.format_method(method), **view.get_style(str(method))
                )
            view.canvas.set_title(ax, f"N = {part['n_nodes'].iloc[0]:,}", view.describe_values(str(scenario)))
            drawing.set_log_scale(ax, y=False)
            ax.set_xlabel(STEPS_LABEL)
        view.canvas.set_shared_labels(y=label)
        view.canvas.add_legend()
        caption = f"{label}, averaged over replicates. Bars are one Monte Carlo standard error."
        yield FigureEntry(figure, f"{parameter.partition('_')[0]}s", caption)


def _select_line(view: View, rows: pd.DataFrame, method: str) -> pd.DataFrame:
    """A method's rows and those of its limit at T = ∞."""
    is_method = rows["method"] == method
    spec = view.design.methods[method].spec
    has_limit = bool(spec and spec.limit) and is_method.any()
    return rows[is_method | ((rows["n_steps"] == math.inf) & has_limit)]


def _build_block_panels(view: View, block: Block) -> Iterator[_Panel]:
    values = [scenario.model_dump() for scenario in block.scenarios]
    varying = [key for key in values[0] if any(other[key] != values[0][key] for other in values)]
    rows = view.select_main_rows(view.metrics[view.metrics["n_steps"].isin([*block.n_steps, math.inf])])
    if not varying or len(block.n_steps) < 2:
        return
    for scenarios in group_by(block.scenarios, lambda scenario: describe_scenario(scenario, varying[1:])):
        fixed = [key for key in scenarios[0].get_non_default_values() if key not in ("process", varying[0])]
        for method in (label for label in block.methods if not view.design.methods[label].is_reference):
            lines = {
                describe_scenario(scenario, varying[:1]): _select_line(
                    view, rows[rows["scenario"] == scenario.label], method
                )
                for scenario in scenarios[:_MAX_LINES]
            }
            if parameters := [line["parameter"].iloc[0] for line in lines.values() if len(line)]:
                yield _Panel(
                    block.name,
                    (method, describe_scenario(scenarios[0], fixed)),
                    view.format_error_label(parameters[0]),
                    lines,
                )


def _draw_panels(
    view: View, panels: list[_Panel], name: str, caption: str, target: float | None
) -> FigureEntry:
    shown = panels[:MAX_PANELS]
    columns = 2 if len(shown) % 2 == 0 and len({panel.title[0] for panel in shown}) == 2 else 3
    figure, axes = view.canvas.create_grid(len(shown), columns, 2.7, sharey=True)
    one_legend = len({tuple(panel.lines) for panel in shown}) == 1
    for ax, panel in zip(axes, shown, strict=True):
        _draw_lines(ax, view, panel.lines)
        view.canvas.set_title(ax, *panel.title)
        ax.set_xlabel(STEPS_LABEL)
        if target:
            ax.axhline(target, color=GREY, linestyle="--", linewidth=get_thin_width())
    for ax in axes:
        drawing.set_log_scale(ax)
        if not one_legend:
            view.canvas.add_panel_legend(ax)
    if one_legend:
        view.canvas.add_legend(_MAX_LINES)
    view.canvas.set_shared_labels(y=shown[0].y_label)
    if any((line["n_steps"] == math.inf).any() for panel in shown for line in panel.lines.values()):
        caption += _LIMIT_NOTE
    if len(panels) > len(shown):
        caption += f" The first {len(shown)} of {len(panels)} panels are shown."
    return FigureEntry(figure, name, caption)


def _draw_lines(ax: Axes, view: View, lines: dict[str, pd.DataFrame]) -> None:
    steps = pd.concat([line["n_steps"] for line in lines.values()])
    first, last = steps.min(), steps[steps < math.inf].max()
    for index, (label, line) in enumerate(lines.items()):
        style: dict[str, Any] = get_series_style(index)
        limit = line["n_steps"] == math.inf
        if len(line):
            drawing.plot_series(
                ax, line[~limit], "n_steps", view.error, view.canvas.format_label(label), **style
            )
        limit_x = last * (last / first) ** (0.1 + 0.015 * index)
        ax.plot([limit_x] * int(limit.sum()), line.loc[limit, view.error], **style, markerfacecolor="white")
    if (steps == math.inf).any():
        ax.axvline(last * (last / first) ** 0.05, color="0.8", linewidth=0.6)
        ax.annotate(
            "∞", (last * (last / first) ** 0.13, 0.96), xycoords=("data", "axes fraction"), ha="center"
        )
