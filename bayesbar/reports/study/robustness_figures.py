"""Bias, coverage and silent misses against the strength of a departure from the model."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from bayesbar.reports.figures import GREY, get_thin_width
from bayesbar.reports.study import drawing
from bayesbar.reports.study.drawing import FigureEntry
from bayesbar.reports.study.sweeps import Sweep, find_sweeps
from bayesbar.reports.study.view import View, get_symbol
from bayesbar.reports.ticks import SpacedFormatter
from bayesbar.support.intervals import LEVEL

# Each metric's axis label, and the value that a method with a correct model has or stays below.
METRICS = {
    "bias": ("Bias of {}", 0.0),
    "coverage": ("Coverage", LEVEL),
    "silent_miss_rate": ("Silent misses", 1 - LEVEL),
    "pass_rate": ("Checks passed", None),
    "rmse": ("RMSE of {}", None),
    "width": ("Width of intervals", None),
}
DEFAULT_METRICS = ("bias", "coverage", "silent_miss_rate")
_MAX_ROWS, _MAX_FIGURES = 9, 3
_METHOD_OFFSET = 2.5  # points between the methods' markers, so that their bars do not hide one another


def draw_robustness_figures(
    view: View, key: str | None = None, metrics: Sequence[str] = DEFAULT_METRICS
) -> Iterator[FigureEntry]:
    """A row per sweep and a column per metric. A report takes the sweeps that leave the papers' models."""
    sweeps = [
        sweep
        for sweep in find_sweeps(view, key)
        if sweep.rows[list(metrics)].notna().any(axis=None)
        and not (view.canvas.is_report and all(scenario.has_reference_values for scenario in sweep.scenarios))
    ]
    for index, shown in enumerate(
        itertools.batched(sweeps[: _MAX_ROWS * _MAX_FIGURES], _MAX_ROWS, strict=False)
    ):
        present = [name for name in metrics if any(sweep.rows[name].notna().any() for sweep in shown)]
        height = 1.55 + 1.1 / len(shown)
        figure, axes = view.canvas.create_panels(len(shown), len(present), height)
        for sweep, row in zip(shown, axes, strict=True):
            for ax, metric in zip(row, present, strict=True):
                _draw_panel(ax, view, sweep, metric)
        view.canvas.add_legend(4)
        settings = [", ".join(filter(None, sweep.describe_fixed_values())) for sweep in shown]
        fixed = (
            settings[0]
            if len(set(settings)) == 1
            else "; ".join(f"row {k}: {text}" for k, text in enumerate(settings, 1))
        )
        caption = (
            "Each row varies one value. A silent miss is an interval that misses the truth in a fit that no "
            "check rejects. Bars are one Monte Carlo standard error for the bias, and 95% Wilson intervals "
            f"for rates. Grey lines are the nominal values. Fixed values: {fixed}."
        )
        yield FigureEntry(figure, drawing.append_index("robustness", index), caption)


def _draw_panel(ax: Axes, view: View, sweep: Sweep, metric: str) -> None:
    rows, (title, nominal) = sweep.rows, METRICS[metric]
    values = rows["x"].unique()
    if is_numeric := pd.api.types.is_numeric_dtype(rows["x"]):
        is_logarithmic = values.min() > 0 and values.max() >= 8 * values.min()
    else:
        rows = rows.assign(x=rows["x"].map({value: index for index, value in enumerate(values)}))
    if nominal is not None:
        ax.axhline(nominal, color=GREY, linewidth=get_thin_width())
    lines = list(rows[rows[metric].notna()].groupby("method", sort=False))
    for index, (method, line) in enumerate(lines):
        style = view.get_style(str(method)) | ({} if is_numeric else {"linestyle": "none"})
        drawing.plot_series(ax, line, "x", metric, view.format_method(method), **style)
        offset = _METHOD_OFFSET * (index - (len(lines) - 1) / 2)
        for artist in ax.containers[-1].get_children():
            artist.set_transform(offset_copy(ax.transData, view.canvas.figure, offset, units="points"))
    ax.update_datalim(np.c_[rows["x"], np.zeros(len(rows))], updatey=False)
    ax.margins(x=0.08)
    if not is_numeric:
        ax.set_xticks(range(len(values)), [view.canvas.format_label(value, 14) for value in values])
        ax.tick_params(axis="x", labelrotation=30 * (sum(map(len, values)) > 20))
    elif is_logarithmic:
        drawing.set_log_scale(ax, values, y=False)
    else:
        ax.xaxis.set_major_formatter(SpacedFormatter())
    if f"{metric}_lower" in rows:
        ax.set_ylim(-0.04, 1.04)
    ax.set_xlabel(drawing.get_size_label(sweep.key) or view.canvas.format_label(get_symbol(sweep.key)))
    ax.set_ylabel(title.format(get_symbol(rows["parameter"].iloc[0])))
