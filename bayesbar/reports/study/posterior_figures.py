"""Coverage, contraction, calibration ranks and one posterior."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import binom

from bayesbar.reports.arviz_panel import plot_posterior
from bayesbar.reports.figures import (
    GREY,
    get_foreground_colour,
    get_series_colour,
    get_series_style,
    get_thin_width,
)
from bayesbar.reports.study import drawing
from bayesbar.reports.study.drawing import MAX_PANELS, STEPS_LABEL, FigureEntry
from bayesbar.reports.study.view import View, describe_scenario, get_symbol
from bayesbar.reports.ticks import SpacedFormatter
from bayesbar.support.intervals import LEVEL
from bayesbar.support.randomness import create_generator
from bayesbar.support.rounding import format_significant

RANK_GRID = np.linspace(0, 1, 51)
_ENVELOPE_SIMULATIONS = 4000
_MAX_EXAMPLES = 2
_PANEL_KEY = ["family", "method", "parameter"]


def draw_coverage_figures(view: View) -> Iterator[FigureEntry]:
    """A panel per family, method and parameter."""
    rows = view.select_interval_rows(view.metrics[view.metrics["coverage"].notna()])
    if rows.empty:
        return
    figure, axes = _draw_by_size(
        view, rows, "coverage", f"Coverage of {LEVEL:.0%} intervals", linestyle="none"
    )
    for ax in axes:
        ax.axhline(LEVEL, color=GREY, linewidth=get_thin_width())
        drawing.set_log_scale(ax, y=False)
    caption = (
        f"How often the {LEVEL:.0%} interval holds the truth, with 95% Wilson intervals. A posterior "
        f"promises {LEVEL:.0%} only for truths drawn from its prior."
    )
    yield FigureEntry(figure, "coverage", caption + _describe_omitted_panels(rows))


def draw_contraction_figures(view: View) -> Iterator[FigureEntry]:
    """The posterior's variance over the prior's, against T."""
    rows = view.select_interval_rows(view.metrics[view.metrics["contraction"].notna()])
    rows = rows[rows.groupby(_PANEL_KEY)["n_steps"].transform("nunique") > 1]
    if rows.empty:
        return
    rows = rows.assign(remaining=1 - rows["contraction"], remaining_se=rows["contraction_se"])
    figure, axes = _draw_by_size(view, rows, "remaining", "Posterior variance / prior variance")
    for ax in axes:
        ax.axhline(1, color=GREY, linewidth=get_thin_width())
    for ax in axes:
        drawing.set_log_scale(ax)
    caption = (
        "Posterior contraction: the mean fraction of the prior's variance that remains, with bars of one "
        "standard error. Near 1 the data say little, and a posterior passes calibration tests by repeating "
        "its prior."
    )
    yield FigureEntry(figure, "contraction", caption + _describe_omitted_panels(rows))


def _draw_by_size(
    view: View, rows: pd.DataFrame, metric: str, y_label: str, **style: str
) -> tuple[Figure, list[Axes]]:
    groups, sizes = list(rows.groupby(_PANEL_KEY, sort=False))[:MAX_PANELS], sorted(set(rows["n_nodes"]))
    figure, axes = view.canvas.create_grid(len(groups), sharey=True)
    for ax, ((family, method, parameter), part) in zip(axes, groups, strict=True):
        for n_nodes, line in part.groupby("n_nodes"):
            index = sizes.index(n_nodes)
            if metric == "coverage":  # long bars would hide one another
                line = line.assign(n_steps=line["n_steps"] * 1.12 ** (index - (len(sizes) - 1) / 2))
            drawing.plot_series(
                ax, line, "n_steps", metric, f"N = {n_nodes:,}", **get_series_style(index) | style
            )
        view.canvas.set_title(ax, f"{method}: {get_symbol(parameter)}", view.describe_values(family))
        ax.set(xlabel=STEPS_LABEL, xlim=(rows["n_steps"].min() / 2, rows["n_steps"].max() * 2))
    view.canvas.set_shared_labels(y=y_label)
    view.canvas.add_legend(6)
    return figure, axes


def _describe_omitted_panels(rows: pd.DataFrame) -> str:
    count = len(rows.drop_duplicates(_PANEL_KEY))
    return f" The first {MAX_PANELS} of {count} panels are shown." * (count > MAX_PANELS)


@cache
def compute_rank_envelope(count: int) -> np.ndarray:
    """(lower, upper) on `RANK_GRID`, which the whole ECDF of `count` uniform ranks stays within at 95%.

    The pointwise level is adjusted by simulation, as in Säilynoja, Bürkner and Vehtari (2022).
    """
    counts = create_generator(0, "rank envelope").multinomial(
        count, np.diff(RANK_GRID), _ENVELOPE_SIMULATIONS
    )
    possible, inner = np.arange(count + 1)[:, None], RANK_GRID[1:-1]
    tails = np.minimum(binom.cdf(possible, count, inner), binom.sf(possible - 1, count, inner))
    tail = np.quantile(np.take_along_axis(tails, counts.cumsum(axis=1)[:, :-1], 0).min(axis=1), 0.05)
    allowed = tails >= tail
    bounds = np.array([allowed.argmax(axis=0), count - allowed[::-1].argmax(axis=0)]) / count
    return np.c_[[0, 0], bounds, [1, 1]]


def draw_calibration_figures(view: View) -> Iterator[FigureEntry]:
    """Simulation-based calibration, for the cells whose truths come from the prior."""
    tested = view.metrics[view.metrics["rank_p_value"].notna()]
    tested = tested[tested["parameter"] == view.parameter] if view.parameter else tested
    if tested.empty:
        return
    # Every posterior's p first, and then the least uniform of the rest.
    selected = tested.assign(other=tested["parameter"] != "p").sort_values(["other", "rank_p_value"])
    selected = selected.head(MAX_PANELS + 4).sort_index()
    ranks = {tuple(cell.get_key().values()): cell.columns["rank"] for cell in view.results.cells}
    figure, axes = view.canvas.create_grid(len(selected), 4, 1.9, sharex=True, sharey=True)
    for ax, row in zip(axes, selected.itertuples(), strict=True):
        values = ranks[row.scenario, row.n_nodes, row.n_steps, row.method, row.parameter]
        values = np.sort(values[~np.isnan(values)])
        ecdf, envelope = (
            np.searchsorted(values, RANK_GRID, "right") / len(values),
            compute_rank_envelope(len(values)),
        )
        ax.fill_between(RANK_GRID, *(envelope - RANK_GRID), color=GREY, alpha=0.2, linewidth=0)
        ax.plot(RANK_GRID, ecdf - RANK_GRID, marker="", color=get_series_colour(0))
        outside = (ecdf < envelope[0]) | (ecdf > envelope[1])
        ax.plot(RANK_GRID[outside], (ecdf - RANK_GRID)[outside], ".", color=get_series_colour(1))
        ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        sizes = f"N = {row.n_nodes:,}, T = {format_significant(row.n_steps)}"
        p_value = "< 0.001" if row.rank_p_value < 0.001 else format_significant(row.rank_p_value, 2)
        view.canvas.set_title(ax, f"{row.method}: {get_symbol(row.parameter)}", sizes, f"p-value {p_value}")
    view.canvas.set_shared_labels("Rank of the truth among the draws", "ECDF − uniform")
    caption = (
        "Calibration ranks. A calibrated posterior's whole curve stays inside the grey envelope with "
        "probability 95%, and points outside it are marked. The p-value is that of ArviZ's test of "
        "uniformity."
    )
    if len(tested) > len(selected):
        caption += f" Of {len(tested)} sets of ranks, these are those of p and the least uniform of the rest."
    yield FigureEntry(figure, "calibration", caption)


def draw_example_figures(view: View) -> Iterator[FigureEntry]:
    """The first replicate's posterior, at the longest T of each method's first family."""
    estimates = view.results.estimates
    with_draws = estimates[estimates["draws"].notna()]
    for index, method in enumerate(with_draws["method"].unique()[:_MAX_EXAMPLES]):
        rows = with_draws[with_draws["method"] == method]
        labels = [
            family.scenario.label
            for family in view.families
            if family.scenario.label in set(rows["scenario"])
        ]
        rows = rows[rows["scenario"] == [*labels, rows["scenario"].iloc[0]][0]]
        rows = rows[rows["n_steps"] == rows["n_steps"].max()]
        figure, axes = view.canvas.create_panels(2, len(rows), 1.7)
        for (density_ax, trace_ax), row in zip(axes.T, rows.itertuples(), strict=True):
            plot_posterior(np.stack(row.draws), density_ax, trace_ax)
            density_ax.axvline(
                row.truth, color=get_foreground_colour(), linestyle="--", linewidth=get_thin_width()
            )
            view.canvas.set_title(density_ax, get_symbol(row.parameter))
            for ax in density_ax, trace_ax:
                ax.xaxis.set_major_locator(MaxNLocator(3))
                ax.xaxis.set_major_formatter(SpacedFormatter())
                ax.grid(False)
        first = rows.iloc[0]
        caption = (
            f"One posterior from {method} (ArviZ's plot_dist and plot_trace): replicate 0 at N = "
            f"{first['n_nodes']:,}, T = {format_significant(first['n_steps'])}, "
            f"{describe_scenario(view.design.scenarios[first['scenario']])}. The dashed line is the "
            f"truth, and the bar is the {LEVEL:.0%} interval around the median."
        )
        yield FigureEntry(figure, drawing.append_index("posterior", index), caption)
