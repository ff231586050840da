"""The page that reports a fit: the verdict first, then the data, the checks and the estimates."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import xarray as xr
from matplotlib.figure import Figure

from bayesbar.reports.figures import apply_figure_style, publish_figure
from bayesbar.reports.fit import check_figures, estimate_figures, pair_outputs, statements, tables
from bayesbar.reports.fit.view import FitView
from bayesbar.reports.page import write_page
from bayesbar.support.errors import format_names


def write_fit_report(fit: xr.DataTree, out: str | Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` for a fit, and return the page's path."""
    view, out = FitView(fit), Path(out)
    figure_functions: dict[str, Callable[[FitView], tuple[Figure, str]]] = {
        "raster": check_figures.draw_raster_figure,
        "posterior": estimate_figures.draw_posterior_figure,
    }
    table_functions = [tables.write_estimates_table, tables.write_nodes_table, tables.write_diagnostics_table]
    if estimate_figures.list_network_panels(view):
        figure_functions["network"] = estimate_figures.draw_network_figure
    if not view.checks.empty:
        figure_functions["checks"] = check_figures.draw_checks_figure
        table_functions.append(tables.write_checks_table)
    if "weights_interval" in view.network:
        figure_functions["weights"] = estimate_figures.draw_weights_figure
        table_functions.append(tables.write_edges_table)
    if correlograms := view.get_group("correlograms"):
        for name, is_borderline in ("strongest", False), ("borderline", True):
            if is_borderline in correlograms["is_borderline"].values:
                figure_functions[name] = partial(
                    pair_outputs.draw_correlograms_figure, is_borderline=is_borderline
                )
        table_functions.append(pair_outputs.write_pairs_table)

    figures = {}
    with apply_figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the tables show such names in full
        for name, draw in figure_functions.items():
            figure, caption = draw(view)
            figures[name] = publish_figure(figure, out, name, caption)
    source = f" of {fit.attrs['source']}" if "source" in fit.attrs else ""
    constant = {"Silent": view.nodes[view.rates == 0], "Always on": view.nodes[view.rates == 1]}
    return write_page(
        "fit.html",
        out,
        title=f"A {view.model.title} fit{source}",
        model=view.model.title,
        sections=view.model.report_sections,
        settings=view.settings,
        n_checks=len(view.checks),
        failed=view.failed.to_dict("records"),
        density=statements.format_posterior(view.get_group("posterior")["p"])
        if "p" in view.parameters
        else "",
        undetermined=statements.is_density_undetermined(fit),
        evidence=statements.describe_evidence(fit),
        assumptions=statements.describe_assumptions(fit),
        nuisances=statements.describe_nuisances(fit),
        paper_posterior=statements.describe_paper_posterior(fit),
        trouble=fit["diagnostics"].attrs["trouble"],
        n_trials=fit["constant_data"].sizes["trial"],
        reading=fit.attrs.get("reading", ""),
        selection=fit.attrs.get("selection", ""),
        constant={kind: format_names(nodes.tolist(), 20) for kind, nodes in constant.items() if len(nodes)},
        figures=figures,
        tables={table.name: table for table in (write_table(view, out) for write_table in table_functions)},
        recorded=_format_settings(view),
        versions=json.loads(fit.attrs["versions"]),
    )


def _format_settings(view: FitView) -> dict[str, str]:
    """The settings of the fit and of reading its file, as text."""
    reading = json.loads(view.fit.attrs.get("reading_settings", "{}"))
    settings = view.settings | {f"reading: {name}": value for name, value in reading.items()}
    settings |= {f"prior of {name}": prior for name, prior in settings.pop("priors", {}).items()}
    return {name: "not given" if value is None else str(value) for name, value in settings.items()}
