"""The method with the lowest error in each cell, and error against CPU time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch, Rectangle

from bayesbar.reports.study import drawing
from bayesbar.reports.study.drawing import NODES_LABEL, STEPS_LABEL, FigureEntry
from bayesbar.reports.study.view import Family, View, describe_scenario
from bayesbar.support.rounding import format_significant

_TIE_COLOUR = (0.5, 0.5, 0.5, 0.14)
_DARKEST_RATIO = 10


def select_best_methods(view: View, family: Family) -> pd.DataFrame:
    """In each cell, the method with the lowest RMSE and its paired ratio to the second lowest."""
    ratios = view.results.ratios
    ratios = ratios[
        ratios["scenario"].isin(family.rows["scenario"]) & (ratios["parameter"] == family.parameter)
    ]
    mirrored = ratios.assign(
        method=ratios["against"],
        against=ratios["method"],
        ratio=1 / ratios["ratio"],
        lower=1 / ratios["upper"],
    )
    cell = ["n_nodes", "n_steps"]
    # The best method maximises the minimum ratio of another method's RMSE to its own.
    nearest = pd.concat([ratios, mirrored]).sort_values("ratio").drop_duplicates([*cell, "against"])
    best = nearest.drop_duplicates(cell, keep="last")
    return best[best["n_steps"] < np.inf].rename(columns={"against": "winner"})


def draw_best_method_figures(view: View) -> Iterator[FigureEntry]:
    """An (N, T) map for each family with several methods."""
    maps = [(family, best) for family in view.families if len(best := select_best_methods(view, family)) > 1]
    if not maps:
        return
    present = set(pd.concat([family.rows["method"] for family, _ in maps]))
    letters = {m: chr(ord("A") + k) for k, m in enumerate(m for m in view.design.methods if m in present)}
    figure, axes = view.canvas.create_grid(len(maps), 2, 2.8)
    for ax, (family, best) in zip(axes, maps, strict=True):
        _draw_map(ax, view, best, letters)
        view.canvas.set_title(ax, describe_scenario(family.scenario))
    handles = [
        Patch(
            color=view.get_style(method)["color"], alpha=0.6, label=f"{letter}: {view.format_method(method)}"
        )
        for method, letter in letters.items()
    ]
    handles.append(Patch(color=_TIE_COLOUR, label="no clear difference"))
    view.canvas.add_legend(3, handles)
    caption = (
        "The method with the lowest root-mean-square error, and the factor by which its nearest rival's is "
        "higher on the same data. A cell is grey, with its letter in brackets, if that factor's 95% "
        "interval includes 1."
    )
    yield FigureEntry(figure, "winners", caption)


def _draw_map(ax: Axes, view: View, best: pd.DataFrame, letters: dict[str, str]) -> None:
    sizes, lengths = sorted(set(best["n_nodes"])), sorted(set(best["n_steps"]))
    for row in best.itertuples():
        x, y, is_significant = lengths.index(row.n_steps), sizes.index(row.n_nodes), row.lower > 1
        opacity = 0.2 + 0.5 * float(np.clip(np.log(row.ratio) / np.log(_DARKEST_RATIO), 0, 1))
        colour = to_rgba(view.get_style(row.winner)["color"], opacity) if is_significant else _TIE_COLOUR
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
        letter = letters[row.winner] if is_significant else f"({letters[row.winner]})"
        factor = f"{row.ratio:.{2 if row.ratio < 1.5 else 1 if row.ratio < 10 else 0}f}"
        ax.text(x, y, f"{letter}\n×{factor}", ha="center", va="center", fontsize="small")
    ax.set_xticks(range(len(lengths)), map(format_significant, lengths), rotation=45 * (len(lengths) > 4))
    ax.set_yticks(range(len(sizes)), map(format_significant, sizes))
    ax.set(
        xlim=(-0.5, len(lengths) - 0.5), ylim=(-0.5, len(sizes) - 0.5), xlabel=STEPS_LABEL, ylabel=NODES_LABEL
    )
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.grid(False)


def draw_cost_figures(view: View) -> Iterator[FigureEntry]:
    """Error against CPU time, as T grows."""
    if not (families := view.families[:3]):
        return
    figure, axes = view.canvas.create_grid(len(families))
    for ax, family in zip(axes, families, strict=True):
        rows = family.along_steps.merge(view.results.timings, on=["scenario", "n_steps", "method"])
        for method, line in rows.groupby("method", sort=False):
            drawing.plot_series(
                ax,
                line,
                "median_seconds",
                view.error,
                view.format_method(method),
                **view.get_style(str(method)),
            )
        view.canvas.set_title(ax, f"N = {family.scenario.n_nodes:,}", describe_scenario(family.scenario))
        seconds = rows["median_seconds"].clip(lower=1e-5)
        ax.set_xlim(seconds.min() / 2, seconds.max() * 2)
        drawing.set_log_scale(ax)
        ax.set(xlabel="CPU seconds per fit", ylabel=view.format_error_label(family.parameter))
    view.canvas.add_legend(1 + len(families))
    yield FigureEntry(
        figure, "cost", "Error against the median time of a fit, counting included. Each point is one T."
    )
