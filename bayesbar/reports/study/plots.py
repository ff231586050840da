"""The figures and tables of a study, for the author's own style and layout."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from matplotlib.figure import Figure

from bayesbar.reports.canvas import AxesArgument, Canvas
from bayesbar.reports.study import (
    comparison_figures,
    posterior_figures,
    rate_figures,
    robustness_figures,
    sweep_figures,
    tables,
)
from bayesbar.reports.study.drawing import FigureEntry
from bayesbar.reports.study.view import View
from bayesbar.reports.tables import convert_to_latex
from bayesbar.studies.analysis.metrics import FLAGS, METRICS
from bayesbar.studies.results import Results
from bayesbar.support.errors import InputError, format_names, validate_boolean, validate_choice

type Selection = Mapping[str, object] | None


class PlotFunction(Protocol):
    def __call__(
        self,
        results: Results,
        parameter: str | None = None,
        ax: AxesArgument = None,
        *,
        where: Selection = None,
        math_labels: bool | None = None,
    ) -> Figure: ...


def plot_rates(
    results: Results,
    parameter: str | None = None,
    ax: AxesArgument = None,
    *,
    along: str | None = None,
    where: Selection = None,
    math_labels: bool | None = None,
) -> Figure:
    """Plot each method's error on log-log axes, beside the theory curves and the lower bounds that apply.

    Parameters
    ----------
    results : Results
    parameter : str, optional
        The default is the one that the study's report follows.
    ax : Axes or sequence of Axes, optional
        One for each panel. The default is a new pyplot figure. All styling follows `rcParams`.
    along : str, optional
        "n_steps", "n_nodes", or another positive scenario value such as "n_observed". The default is a panel
        along T and one along N, or only the first for a single `ax`.
    where : dict, optional
        Keeps the rows with these values, or with any value in a list. Its keys are "method", "n_steps",
        "process" and the scenarios' values. If several figures remain, the first is drawn.
    math_labels : bool, optional
        Typeset what labels have between dollar signs. The default is the study file's choice.

    Returns
    -------
    Figure
        The new figure, or the one that holds `ax`.
    """
    view = _build_view(results, parameter, ax, where, math_labels)
    draw: Callable[[View], Iterator[FigureEntry]]
    if along in (None, "n_steps", "n_nodes"):
        draw = partial(rate_figures.draw_rate_figures, along=[along] if along else ["n_steps", "n_nodes"])
    else:
        draw = partial(
            rate_figures.draw_swept_rate_figures, key=validate_choice("along", along, _list_keys(results))
        )
    return _draw_first(
        draw, view, f"errors at two or more positive values of {along or 'n_steps or n_nodes'}"
    )


def plot_robustness(
    results: Results,
    parameter: str | None = None,
    ax: AxesArgument = None,
    *,
    along: str | None = None,
    metrics: str | Sequence[str] = robustness_figures.DEFAULT_METRICS,
    where: Selection = None,
    math_labels: bool | None = None,
) -> Figure:
    """Plot metrics against a scenario value at the longest T, with a row per sweep and a column per metric.

    `along` is that value, by default each one that has a list, except N. `metrics` are among "bias",
    "coverage", "silent_miss_rate", "pass_rate", "rmse" and "width". The rest is as in `plot_rates`.
    """
    view = _build_view(results, parameter, ax, where, math_labels)
    names = [
        validate_choice("metric", name, robustness_figures.METRICS) for name in _convert_to_list(metrics)
    ]
    key = along and validate_choice("along", along, _list_keys(results))
    draw = partial(robustness_figures.draw_robustness_figures, key=key, metrics=names)
    return _draw_first(
        draw, view, f"{format_names(names)} at two or more values of {along or 'a scenario key'}"
    )


def _define_plot(
    name: str, draw: Callable[[View], Iterator[FigureEntry]], summary: str, requirement: str
) -> PlotFunction:
    def plot(
        results: Results,
        parameter: str | None = None,
        ax: AxesArgument = None,
        *,
        where: Selection = None,
        math_labels: bool | None = None,
    ) -> Figure:
        return _draw_first(draw, _build_view(results, parameter, ax, where, math_labels), requirement)

    plot.__name__ = plot.__qualname__ = name
    plot.__doc__ = f"{summary} The arguments are those of `plot_rates`."
    return plot


plot_sweeps = _define_plot(
    "plot_sweeps",
    sweep_figures.draw_sweep_figures,
    "Plot error against T, with a panel per method and a line per value of a scenario's first list.",
    "a scenario with a list of values and several lengths",
)
plot_parameters = _define_plot(
    "plot_parameters",
    sweep_figures.draw_parameter_figures,
    "Plot the error of every scalar against T, with a panel per method.",
    "scalar parameters at three or more lengths",
)
plot_recovery = _define_plot(
    "plot_recovery",
    sweep_figures.draw_recovery_figures,
    'Plot a score such as "label_accuracy" or "edge_auc" against T, with a panel per scenario.',
    "scores of labels or edges at several lengths",
)
plot_winners = _define_plot(
    "plot_winners",
    comparison_figures.draw_best_method_figures,
    "Plot the method with the lowest RMSE over N and T.",
    "two or more methods in two or more settings",
)
plot_cost = _define_plot(
    "plot_cost", comparison_figures.draw_cost_figures, "Plot error against CPU time.", "an error"
)
plot_required_steps = _define_plot(
    "plot_required_steps",
    rate_figures.draw_required_steps_figures,
    "Plot the T that reaches the study's `target_error` against N.",
    "a [report] target_error that is reached at two or more values of n_nodes",
)
plot_coverage = _define_plot(
    "plot_coverage",
    posterior_figures.draw_coverage_figures,
    "Plot coverage with Wilson intervals against T, with a panel per method and scenario.",
    "a method that gives intervals",
)
plot_contraction = _define_plot(
    "plot_contraction",
    posterior_figures.draw_contraction_figures,
    "Plot the posterior's variance over the prior's against T, with a panel per method and scenario.",
    "a posterior with its prior at several lengths",
)
plot_calibration = _define_plot(
    "plot_calibration",
    posterior_figures.draw_calibration_figures,
    "Plot the ranks of the truth among the draws, in their 95% envelope.",
    "ten or more posteriors for truths drawn from the prior",
)


def format_latex_table(
    results: Results,
    parameter: str | None = None,
    *,
    metrics: str | Sequence[str] = ("rmse", "bias", "coverage"),
    where: Selection = None,
    math_labels: bool | None = None,
) -> str:
    """Return `metrics` as LaTeX for `booktabs`, rounded to their errors and within the width of `article`.

    `metrics` are columns of `Results.metrics`. The other arguments are those of `plot_rates`.
    """
    view = _build_view(results, parameter, None, where, math_labels)
    choices = [*METRICS, "replicates", "scored", *FLAGS, "rank_p_value"]
    names = [validate_choice("metric", name, choices) for name in _convert_to_list(metrics)]
    rows = (
        view.metrics[view.metrics["parameter"] == parameter]
        if parameter
        else view.select_main_rows(view.metrics)
    )
    if rows.empty:
        raise InputError("No estimate has a truth. Name one of the results' parameters in `parameter`.")
    return convert_to_latex(
        tables.format_table(view, tables.select_columns(rows, *names)), view.canvas.math_labels
    )


def _draw_first(draw: Callable[[View], Iterator[FigureEntry]], view: View, requirement: str) -> Figure:
    if next(draw(view), None) is None:
        raise InputError(f"This figure needs {requirement}, and the selected results have none.")
    return view.canvas.finish_figure()


def _build_view(
    results: Results, parameter: str | None, ax: AxesArgument, where: Selection, math_labels: bool | None
) -> View:
    if not isinstance(results, Results):
        raise InputError(
            f"results must be what compare returns, not {type(results).__name__}. See bayesbar.load."
        )
    if parameter is not None:
        validate_choice(
            "parameter", parameter, [name for name in results.estimates["parameter"].unique() if name]
        )
    math_labels = results.design.report.math_labels if math_labels is None else math_labels
    canvas = Canvas.from_argument(ax, validate_boolean("math_labels", math_labels))
    return View(results if where is None else _select_rows(results, where), canvas, parameter)


def _select_rows(results: Results, where: Mapping[str, object]) -> Results:
    if not isinstance(where, Mapping):
        raise InputError(f'where must be a dict, such as {{"n_nodes": 50}}, not {type(where).__name__}.')
    rows, scenarios = results.estimates, results.design.scenarios
    for key, value in where.items():
        validate_choice("key of where", key, ["method", "n_steps", *_list_keys(results)])
        accepted = _convert_to_list(value)
        if key in ("method", "n_steps"):
            present, matches = rows[key].unique().tolist(), rows[key].isin(accepted)
        else:
            values = {label: scenarios[label].model_dump().get(key) for label in rows["scenario"].unique()}
            present = list(values.values())
            matches = rows["scenario"].isin([label for label in values if values[label] in accepted])
        if missing := [item for item in accepted or [accepted] if item not in present]:
            names = format_names(list(dict.fromkeys(map(repr, present))), 12)
            raise InputError(f"No selected row has {key} = {missing[0]!r}. Choose among {names}.")
        rows = rows[matches | ((rows["n_steps"] == math.inf) & (key == "n_steps"))]
    return replace(results, estimates=rows.reset_index(drop=True))


def _list_keys(results: Results) -> list[str]:
    return list(
        dict.fromkeys(key for scenario in results.design.scenarios.values() for key in scenario.model_dump())
    )


def _convert_to_list(value: object) -> list[object]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple | range) else [value]
