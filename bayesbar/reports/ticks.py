"""Tick labels that do not collide, at any size of panel and font."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axis import XAxis

_DIGIT_WIDTH = 0.64  # in font sizes


class SpacedFormatter(ticker.Formatter):
    """Labels for a horizontal axis. One that would touch another is left out, and powers of ten stay."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{x:,.10g}" if abs(x) < 1e7 else f"{x:.3g}")

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        assert isinstance(self.axis, XAxis)
        axes, labels = self.axis.axes, [self(value) for value in values]
        centres = axes.get_xaxis_transform().transform(np.c_[values, np.zeros(len(values))])[:, 0]
        digit = _DIGIT_WIDTH * self.axis.majorTicks[0].label1.get_fontproperties().get_size_in_points()
        radii = [(len(label) + 0.6) * digit * axes.figure.dpi / 72 / 2 for label in labels]
        low, high = sorted(self.axis.get_view_interval())
        kept: list[int] = []
        for index in sorted(range(len(labels)), key=lambda index: labels[index].strip("0.,") != "1"):
            is_clear = all(abs(centres[index] - centres[k]) >= radii[index] + radii[k] for k in kept)
            if is_clear and low - 1e-9 * abs(low) <= values[index] <= high + 1e-9 * abs(high):
                kept.append(index)
        return [label if index in kept else "" for index, label in enumerate(labels)]
