"""Where a figure's panels go: into a new figure, or into axes that the caller owns."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from bayesbar.reports.figures import PAGE_WIDTH, escape_label
from bayesbar.reports.latex import convert_figure_text
from bayesbar.support.errors import InputError

type AxesArgument = Axes | Sequence[Axes] | np.ndarray | None

_CHARACTER_WIDTH = 0.6  # in font sizes
_PANEL_MARGIN = 0.25  # inches of a panel's share of the figure's width that a title may not use
_COMPACT_LEGEND: dict[str, Any] = {"handlelength": 1.6, "labelspacing": 0.2, "handletextpad": 0.4}


@dataclass
class Canvas:
    """Creates and labels panels under the current `rcParams`. Each figure replaces the previous one.

    With `user_axes` nothing outside them is changed, so labels and legends go on the axes themselves.
    """

    user_axes: list[Axes] | None = None
    is_report: bool = True  # a report's figures stay out of pyplot
    math_labels: bool = False
    axes: list[Axes] = field(default_factory=list, init=False)

    @classmethod
    def from_argument(cls, ax: AxesArgument, math_labels: bool = False) -> Canvas:
        """The canvas of a public `plot_*` function."""
        axes = None if ax is None else np.array(ax, dtype=object).ravel().tolist()
        if axes is not None and not (axes and all(isinstance(item, Axes) for item in axes)):
            raise InputError(f"ax must be a Matplotlib Axes or a sequence of them, not {type(ax).__name__}.")
        return cls(axes, False, math_labels)

    @property
    def figure(self) -> Figure:
        figure = self.axes[0].get_figure(root=True)
        assert figure is not None
        return figure

    def create_panels(
        self, rows: int = 1, columns: int = 1, height: float = 2.5, **options: Any
    ) -> tuple[Figure, np.ndarray]:
        """A figure and its (rows, columns) axes. `height` is inches per row at the width of a page."""
        if self.user_axes is not None:
            self._adopt_user_axes(rows * columns)
            return self.figure, np.array(self.axes, dtype=object).reshape(rows, columns)
        width = mpl.rcParams["figure.figsize"][0]
        size = (width, height * rows * width / PAGE_WIDTH)
        if self.is_report:
            figure = Figure(figsize=size, layout="constrained")
        else:
            from matplotlib import pyplot

            figure = pyplot.figure(figsize=size, layout="constrained")
        axes = figure.subplots(rows, columns, squeeze=False, **options)
        self.axes = list(axes.flat)
        return figure, axes

    def create_grid(
        self, count: int, max_columns: int = 3, height: float = 2.4, **options: Any
    ) -> tuple[Figure, list[Axes]]:
        """A figure with `count` panels, in rows."""
        if self.user_axes is not None:
            self._adopt_user_axes(count)
            return self.figure, self.axes
        columns = 2 if count == 4 and max_columns == 3 else min(count, max_columns)
        height = height if count > columns else height + 0.5
        figure, axes = self.create_panels(math.ceil(count / columns), columns, height, **options)
        for index, unused in enumerate(axes.flat[count:], count):
            unused.remove()
            axes.flat[index - columns].tick_params(labelbottom=True)
        if count == 1 and self.is_report:
            figure.set_figwidth(0.7 * figure.get_figwidth())
        self.axes = self.axes[:count]
        return figure, self.axes

    def _adopt_user_axes(self, count: int) -> None:
        assert self.user_axes is not None
        if len(self.user_axes) != count:
            raise InputError(
                f"This figure has {count} panel{'s' * (count > 1)}, and ax has {len(self.user_axes)}. "
                f"Pass {count} axes, omit ax, or narrow the selection."
            )
        self.axes = self.user_axes

    def format_label(self, text: object, max_length: int = 60) -> str:
        """A user's name for an axis or a legend."""
        return escape_label(text, max_length, self.math_labels)

    def set_title(self, ax: Axes, *lines: str) -> None:
        """A title that fits its panel."""
        spec, size = ax.get_subplotspec(), _get_font_size("axes.titlesize")
        inches = self.figure.get_figwidth() / (spec.get_geometry()[1] if spec else 1) - _PANEL_MARGIN
        width = max(int(72 * inches / (_CHARACTER_WIDTH * size)), 12)
        wrapped = []
        for line in filter(None, lines):
            label = self.format_label(line, 3 * width)
            if not (self.math_labels and "$" in label):
                # A value must not wrap apart from its name.
                parts = (
                    part.replace(" ", "\N{NBSP}") if len(part) < width else part
                    for part in re.split(r", (?![^(]*\))", label)
                )
                label = textwrap.fill(", ".join(parts), width)
            wrapped.append(label)
        ax.set_title("\n".join(wrapped))

    def set_shared_labels(self, x: str = "", y: str = "") -> None:
        """Axis labels that hold for all panels."""
        is_shared = self.user_axes is None and len(self.axes) > 1
        size = mpl.rcParams["axes.labelsize"]
        for text, set_on_figure, name in (
            (x, self.figure.supxlabel, "xlabel"),
            (y, self.figure.supylabel, "ylabel"),
        ):
            if text and is_shared:
                set_on_figure(text, fontsize=size)
            elif text:
                for ax in self.axes:
                    ax.set(**{name: text})

    def add_legend(self, columns: int = 3, handles: Sequence[Artist] = ()) -> None:
        """One legend below a new figure's panels, or inside the first of the caller's axes."""
        entries = {str(handle.get_label()): handle for handle in handles} or _collect_entries(self.axes)
        if not entries:
            return
        if self.user_axes is not None:
            self.axes[0].legend(entries.values(), entries, **_COMPACT_LEGEND)
            return
        column_width = (max(map(len, entries)) * 0.55 + 4) * _get_font_size("legend.fontsize") / 72
        columns = max(min(columns, len(entries), int(self.figure.get_figwidth() / column_width)), 1)
        self.figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)

    def add_panel_legend(self, ax: Axes) -> None:
        """A small legend inside one panel."""
        entries = _collect_entries([ax])
        size = _get_font_size("legend.fontsize") * (0.85 if self.user_axes is None else 1)
        ax.legend(entries.values(), entries, fontsize=size, **_COMPACT_LEGEND)

    def finish_figure(self) -> Figure:
        """The figure for a public function to return, with its text converted if LaTeX typesets it."""
        if mpl.rcParams["text.usetex"]:
            convert_figure_text([self.figure] if self.user_axes is None else self.axes)
        return self.figure


def _get_font_size(key: Literal["axes.titlesize", "legend.fontsize"]) -> float:
    return FontProperties(size=mpl.rcParams[key]).get_size_in_points()


def _collect_entries(axes: Sequence[Axes]) -> dict[str, Artist]:
    """Each label once, without error bars. Measurements, which have them, come first."""
    entries: dict[str, Any] = {}
    for ax in axes:
        handles, labels = ax.get_legend_handles_labels()
        for label, handle in zip(labels, handles, strict=True):
            entries.setdefault(label, handle)
    measured = {label: handle[0] for label, handle in entries.items() if isinstance(handle, tuple)}
    return measured | {label: handle for label, handle in entries.items() if label not in measured}
