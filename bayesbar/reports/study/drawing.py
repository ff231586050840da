"""What the figures of a study share."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure

from bayesbar.reports.figures import get_thin_width
from bayesbar.reports.ticks import SpacedFormatter

MAX_PANELS = 12
STEPS_LABEL, NODES_LABEL = "Time steps T", "Nodes N"
_SIZE_LABELS = {"n_steps": STEPS_LABEL, "n_nodes": NODES_LABEL, "n_observed": "Observed nodes K"}


class FigureEntry(NamedTuple):
    """A figure that is ready to publish."""

    figure: Figure
    name: str
    caption: str


def get_size_label(key: str) -> str | None:
    return _SIZE_LABELS.get(key)


def plot_series(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, label: str | None = None, **style: Any
) -> None:
    """A metric with its Wilson interval if it has one, and otherwise with bars of one standard error."""
    if f"{y}_lower" in rows:
        bars = np.array([rows[y] - rows[f"{y}_lower"], rows[f"{y}_upper"] - rows[y]]).clip(min=0)
    else:
        bars = rows[f"{y}_se"].fillna(0).to_numpy()
    axes.errorbar(rows[x], rows[y], bars, label=label, elinewidth=get_thin_width(), **style)


def set_log_scale(axes: Axes, x_ticks: Iterable[float] | None = None, y: bool = True) -> None:
    """Logarithmic axes whose labels stay legible over short ranges. Call it after drawing."""
    axes.set_xscale("log")
    ticks = sorted(set(x_ticks)) if x_ticks is not None else []
    if 0 < len(ticks) <= 8:
        axes.set_xticks(ticks)
        axes.xaxis.set_major_formatter(SpacedFormatter())
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        _label_decades(axes.xaxis)
    if y and axes.dataLim.y1 > 0:  # errors that are all zero stay on a linear axis
        limits = None if axes.get_autoscaley_on() else axes.get_ylim()
        axes.set(yscale="log", ylim=limits)
        _label_decades(axes.yaxis)


def _label_decades(axis: XAxis | YAxis) -> None:
    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    axis.set_minor_formatter(ticker.NullFormatter())
    if isinstance(axis, YAxis) and decades < 2.8:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades > 0.7 else (1, 1.5, 2, 3, 5, 7)))
        axis.set_major_formatter("{x:,g}")
    elif isinstance(axis, XAxis) and decades < 1.6:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if decades > 1.1 else (1, 2, 5)))
        axis.set_major_formatter(SpacedFormatter())


def append_index(name: str, index: int) -> str:
    """The first figure of a kind has the plain name."""
    return f"{name}-{index + 1}" if index else name
