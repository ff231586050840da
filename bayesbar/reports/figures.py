"""One figure style, and figures saved for a paper and embedded in a page."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from bayesbar.io.storage import write_atomically
from bayesbar.support.errors import InputError

# Okabe and Ito's colours. Series also differ by marker, so that they survive printing in grey.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
GREY, BLACK = "#6B6B6B", "#000000"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
PAGE_WIDTH = 7.0  # inches: the text width of a two-column paper

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.figsize": (PAGE_WIDTH, 3.5),
    "grid.color": "0.92",
    "grid.linewidth": 0.6,
    "axes.axisbelow": True,
    "font.size": 9,
    "image.cmap": "cividis",
    "legend.fontsize": "small",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # journals refuse Matplotlib's default Type 3 fonts
    "savefig.dpi": 150,
}


@dataclass(frozen=True)
class PublishedFigure:
    """What the `figure` macro of a template shows."""

    name: str
    caption: str
    source: str  # the PNG as a data URI


@contextmanager
def apply_figure_style(show_grid: bool = False) -> Iterator[None]:
    """The style of a report, for every `rcParams` key that the user has left at Matplotlib's default."""
    style = _STYLE.copy()
    style["axes.grid"] = show_grid
    style = {key: value for key, value in style.items() if mpl.rcParams[key] == mpl.rcParamsDefault[key]}
    # Users' names are escaped for mathtext, and a report must not depend on LaTeX.
    style.update({"text.usetex": False, "text.parse_math": True})
    with mpl.rc_context(style):
        yield


def has_report_dimensions() -> bool:
    """Whether the figure's width and the font's size are those of a report's own style."""
    return bool(
        mpl.rcParams["figure.figsize"][0] == PAGE_WIDTH and mpl.rcParams["font.size"] == _STYLE["font.size"]
    )


def get_series_colour(index: int) -> Any:
    """A colour of the current property cycle."""
    colours = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [get_foreground_colour()])
    return colours[index % len(colours)]


def get_foreground_colour() -> Any:
    return mpl.rcParams["text.color"]


def get_series_style(index: int) -> dict[str, Any]:
    """The colour and marker of a series, as keywords for `plot` and `errorbar`."""
    cycle = list(mpl.rcParams["axes.prop_cycle"])
    return {"color": get_series_colour(index), "marker": MARKERS[index % len(MARKERS)]} | cycle[
        index % len(cycle)
    ]


def get_thin_width() -> float:
    """The line width of error bars, theory curves and guides."""
    return 0.7 * float(mpl.rcParams["lines.linewidth"])


def escape_label(text: object, max_length: int = 60, math_labels: bool = False) -> str:
    """A user's name for an axis or a legend: never hidden or too long, and mathtext only on request."""
    label = " ".join(str(text).split())
    if math_labels and "$" in label:
        _validate_mathtext(label)
    else:
        label = (f"{label[: max_length - 1]}…" if len(label) > max_length else label).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label  # legends skip labels that start with _


def _validate_mathtext(label: str) -> None:
    try:
        if not mpl.rcParams["text.usetex"]:
            MathTextParser("path").parse(label)
    except ValueError as error:
        raise InputError(
            f"Matplotlib cannot typeset the label {label!r}. Correct it, or set math_labels to false."
        ) from error


def publish_figure(figure: Figure, output_directory: Path, name: str, caption: str) -> PublishedFigure:
    """Write `output_directory/figures/name.png` and `.pdf`, and return the figure for embedding."""
    images = {}
    for kind, metadata in {"png": {"Software": None}, "pdf": {"CreationDate": None}}.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, metadata=metadata)
        figure.set_layout_engine("none")  # laying out is the slow part, and once is enough
        images[kind] = buffer.getvalue()
        with write_atomically(output_directory / "figures" / f"{name}.{kind}") as temporary_path:
            temporary_path.write_bytes(images[kind])
    return PublishedFigure(name, caption, f"data:image/png;base64,{base64.b64encode(images['png']).decode()}")
