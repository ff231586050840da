"""Assembling a study's page."""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from bayesbar.reports.figures import apply_figure_style, publish_figure
from bayesbar.reports.page import write_page
from bayesbar.reports.study import (
    comparison_figures,
    notes,
    posterior_figures,
    rate_figures,
    robustness_figures,
    sweep_figures,
)
from bayesbar.reports.study.drawing import FigureEntry
from bayesbar.reports.study.findings import list_findings
from bayesbar.reports.study.ranking import rank_methods
from bayesbar.reports.study.tables import publish_study_tables
from bayesbar.reports.study.view import View
from bayesbar.studies.results import Results


class _Section(NamedTuple):
    heading: str
    notes: list[Callable[[View], Iterable[str]]]
    figures: list[Callable[[View], Iterable[FigureEntry]]]
    tables: list[str]


_SECTIONS = [
    _Section(
        "Error and rates",
        [notes.describe_rates, notes.describe_error_floor, notes.describe_bayes_risks],
        [
            rate_figures.draw_rate_figures,
            rate_figures.draw_swept_rate_figures,
            sweep_figures.draw_sweep_figures,
            sweep_figures.draw_parameter_figures,
        ],
        ["accuracy", "rates", "bayes_risks"],
    ),
    _Section("Departures from the model", [], [robustness_figures.draw_robustness_figures], []),
    _Section("Which method wins", [], [comparison_figures.draw_best_method_figures], ["ratios"]),
    _Section("Held-out prediction", [], [], ["log_scores"]),
    _Section(
        "How long to record",
        [notes.describe_required_steps],
        [rate_figures.draw_required_steps_figures],
        ["required", "powers"],
    ),
    _Section(
        "Intervals and calibration",
        [
            notes.describe_coverage,
            notes.describe_undercoverage,
            notes.describe_calibration,
            notes.describe_shrinkage,
        ],
        [
            posterior_figures.draw_coverage_figures,
            posterior_figures.draw_contraction_figures,
            posterior_figures.draw_calibration_figures,
        ],
        ["coverage"],
    ),
    _Section("One posterior", [], [posterior_figures.draw_example_figures], []),
    _Section(
        "Recovering the network", [notes.describe_labels], [sweep_figures.draw_recovery_figures], ["scores"]
    ),
    _Section("Time", [], [comparison_figures.draw_cost_figures], ["timings"]),
    _Section("Trouble", [], [], ["trouble", "failures"]),
]


def write_study_report(results: Results, out: Path) -> Path:
    """Write the page, the figures and the tables, and return the page's path."""
    view, design = View(results), results.design
    rankings = rank_methods(view)
    tables, findings = publish_study_tables(view, rankings, out), list_findings(view, rankings)
    sections = []
    with apply_figure_style(show_grid=True):
        for section in _SECTIONS:
            content = {
                "notes": [
                    text for describe in section.notes for text in describe(view) if text not in findings
                ],
                "figures": [
                    publish_figure(drawn.figure, out, drawn.name, drawn.caption)
                    for draw_figures in section.figures
                    for drawn in draw_figures(view)
                ],
                "tables": [tables[name] for name in section.tables if name in tables],
            }
            if any(content.values()):
                sections.append({"heading": section.heading, **content})
    return write_page(
        "study.html",
        out,
        title=design.title,
        design=design,
        findings=findings,
        ranking=tables.get("ranking"),
        trouble=notes.describe_flagged_fits(view),
        sections=sections,
        fits=int(results.timings["replicates"].sum()),
        seconds=results.timings["total_seconds"].sum(),
        source=shlex.quote(design.source),
        own=sorted({method.name for method in design.methods.values() if method.spec is None}),
        versions=results.versions,
    )
