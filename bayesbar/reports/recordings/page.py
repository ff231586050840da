"""The page that reports several recordings: the verdict first, then the coefficients and each p."""

import json
import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayesbar.families.registry import get_model
from bayesbar.reports.figures import (
    GREY,
    PAGE_WIDTH,
    apply_figure_style,
    escape_label,
    get_series_style,
    publish_figure,
)
from bayesbar.reports.page import write_page
from bayesbar.reports.recordings import summary
from bayesbar.reports.tables import publish_table
from bayesbar.support.intervals import LEVEL, TAILS
from bayesbar.support.provenance import settings_of

_MAX_PLOTTED = 60  # recordings
_ROW_HEIGHT = 0.24  # inches


def write_recordings_report(fit: xr.DataTree, out: Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` for a fit of several recordings. Return the page."""
    settings, failures = settings_of(fit), summary.list_failures(fit)
    model = get_model(settings["model"]).title
    with apply_figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the tables show such names in full
        figure, caption = _draw_recordings_figure(fit)
        published_figure = publish_figure(figure, out, "recordings", caption)

    numbers, shown = summary.summarise_coefficients(fit)
    caption = (
        "The regression of logit p. A coefficient is the change per unit of its covariate, or from the "
        "reference level; its exponential multiplies the odds p/(1 − p). The intercept is logit p at 0 and "
        "at the reference levels. The spread is the standard deviation between recordings that remains."
    )
    caption += f" {summary.describe_reference_levels(fit)}"
    tables = {"coefficients": publish_table(numbers, out, "coefficients", caption, shown)}
    numbers, shown = summary.summarise_recordings(fit)
    caption = f"Medians and {LEVEL:.0%} intervals. The separate p uses one recording and a uniform prior."
    tables["recordings"] = publish_table(numbers, out, "recordings", caption, shown)
    if not failures.empty:
        tables["checks"] = publish_table(failures, out, "checks", "The checks that failed.")
    diagnostics = fit["diagnostics"].to_dataset()[["r_hat", "ess_bulk", "ess_tail"]].to_dataframe()
    diagnostics = diagnostics.reset_index()
    shown = diagnostics.round().assign(r_hat=diagnostics["r_hat"].map("{:.3f}".format))
    caption = "ArviZ's rank-normalised R-hat and effective sample sizes."
    tables["diagnostics"] = publish_table(diagnostics, out, "diagnostics", caption, shown)

    reading = json.loads(fit.attrs.get("reading_settings", "{}"))
    recorded = settings | {f"reading: {name}": value for name, value in reading.items()}
    del recorded["design"]
    return write_page(
        "recordings.html",
        out,
        title=f"A {model} fit of {fit['recordings'].sizes['recording']} recordings",
        verdict=summary.describe_verdict(fit, model),
        is_clean="checks" in fit.children and bool(fit["recordings"].to_dataset()["pooled"].all()),
        assumptions=fit["posterior"].attrs.get("assumptions", ""),
        trouble=fit["diagnostics"].attrs["trouble"],
        recordings_figure=published_figure,
        tables=tables,
        recorded={name: "not given" if value is None else str(value) for name, value in recorded.items()},
        versions=json.loads(fit.attrs["versions"]),
    )


def _draw_recordings_figure(fit: xr.DataTree) -> tuple[Figure, str]:
    p = fit["posterior"].to_dataset()["p"][..., :_MAX_PLOTTED]
    names = p["recording"].values
    pooled = p.quantile([TAILS[0], 0.5, TAILS[1]], ("chain", "draw")).values
    separate = fit["recordings"].to_dataset()["separate_p"].sel(recording=names).values.T
    labels = np.full(len(names), "pooled")
    if references := summary.get_reference_levels(fit):
        column = fit["covariates"].to_dataset()["value"].sel(recording=names, name=next(iter(references)))
        labels = np.array([f"pooled, {column['name'].item()} = {level}" for level in column.values])

    figure = Figure(figsize=(PAGE_WIDTH, 1.1 + _ROW_HEIGHT * len(names)), layout="constrained")
    ax, rows = figure.subplots(), np.arange(len(names))
    errors = np.diff(separate, axis=0)
    ax.errorbar(separate[1], rows + 0.17, xerr=errors, fmt="o", color=GREY, mfc="white", label="separate")
    for index, label in enumerate(dict.fromkeys(labels)):
        bounds = pooled[:, labels == label]
        style = get_series_style(index)
        style.update(linestyle="none", label=escape_label(label, 45))
        ax.errorbar(bounds[1], rows[labels == label] - 0.17, xerr=np.diff(bounds, axis=0), **style)
    ax.set_yticks(rows, [escape_label(name, 30) for name in names])
    ax.set(xlabel="density p", ylabel="recording", xlim=(0, 1), ylim=(len(names) - 0.4, -0.6))
    figure.legend(loc="outside upper center", ncols=3)
    caption = f"Each pooled recording's p, with its median and {LEVEL:.0%} interval."
    is_truncated = fit["posterior"].sizes["recording"] > _MAX_PLOTTED
    return figure, caption + f" The first {_MAX_PLOTTED} are shown." * is_truncated
