"""The correlograms and the table of pairs, for a fit whose edges have delays."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesbar.reports.figures import BLUE, GREY, VERMILION, escape_label
from bayesbar.reports.fit.check_figures import create_small_panels, limit_ticks
from bayesbar.reports.fit.tables import add_verdict
from bayesbar.reports.fit.view import FitView
from bayesbar.reports.tables import PublishedTable, publish_table

_COLUMNS = 4
_MAX_SHOWN_PAIRS = 500


def draw_correlograms_figure(view: FitView, is_borderline: bool) -> tuple[Figure, str]:
    group = view.get_group("correlograms")
    group = group.isel(edge=group["is_borderline"].values == is_borderline)
    lags, count = 1000 * group["lag"].values, group.sizes["edge"]
    figure, axes = create_small_panels(view, math.ceil(count / _COLUMNS), _COLUMNS, 1.85, title_lines=3)
    for unused_ax in axes.flat[count:]:
        unused_ax.remove()
    for index, ax in enumerate(axes.flat[:count]):
        edge = group.isel(edge=index)
        target, source = int(edge["target_index"]), int(edge["source_index"])
        ax.fill_between(lags, edge["count"], step="mid", color=GREY, alpha=0.45, linewidth=0)
        ax.plot(lags, edge["fitted"], color=VERMILION, linewidth=1)
        ax.plot(lags, edge["background"], color=BLUE, linewidth=1)
        ax.axvline(0, color=GREY, linewidth=0.5)
        names = [escape_label(view.nodes[node], 20) for node in (source, target)]
        probability = view.network["edge_probability"].values[target, source]
        ax.set_title(f"from {names[0]}\nto {names[1]}\nprobability {probability:.2f}", fontsize=7.5, y=1)
        ax.set_xlabel("Lag (ms)", fontsize=8)
        ax.set(xlim=(lags[0], lags[-1]), ylim=(0, None))
        limit_ticks(ax)
    kind = "pairs whose probability is nearest to ½" if is_borderline else "most probable edges"
    return figure, (
        f"{view.caveat}The {kind}. Grey is the count of the target's spikes at each lag after the source's. "
        "Blue is the fit without this edge, and red adds the edge's most probable form."
    )


def write_pairs_table(view: FitView, out: Path) -> PublishedTable:
    """Every ordered pair, the most probable edges first."""
    network = view.network
    targets, sources = np.nonzero(~np.eye(len(view.nodes), dtype=bool))
    order = np.argsort(-network["edge_log_odds"].values[targets, sources], stable=True)
    targets, sources = targets[order], sources[order]
    names = ("edge_probability", "edge_log_odds", "size", "delay", "resolvable_size")
    numbers = pd.DataFrame(
        {"source": view.nodes[sources], "target": view.nodes[targets]}
        | {name: network[name].values[targets, sources] for name in names}
    )
    rows = numbers.head(_MAX_SHOWN_PAIRS)
    display = (
        rows[["source", "target"]]
        .astype(str)
        .assign(
            **{
                "edge probability": rows["edge_probability"].map("{:.2f}".format),
                "log odds": rows["edge_log_odds"].map("{:.1f}".format),
                "size": rows["size"].map("{:.2f}".format),
                "delay (ms)": (1000 * rows["delay"]).map("{:.1f}".format),
                "resolvable size": rows["resolvable_size"].map("{:.2f}".format),
            }
        )
    )
    extent = (
        "All" if len(rows) == len(numbers) else f"The {len(rows)} most probable edges; the CSV file has all"
    )
    caption = (
        f"{view.caveat}{extent} {len(numbers):,} ordered pairs. The size, the log of the peak factor on the "
        "target's rate, and the delay are means given that the edge exists."
    )
    return publish_table(add_verdict(view, numbers), out, "pairs", caption, display)
