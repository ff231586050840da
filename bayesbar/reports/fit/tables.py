"""The tables of a fit's report."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayesbar.reports.edges import find_largest_edges
from bayesbar.reports.fit.statements import summarise_draws
from bayesbar.reports.fit.view import FitView
from bayesbar.reports.tables import PublishedTable, publish_table
from bayesbar.support.intervals import LEVEL
from bayesbar.support.rounding import format_interval, format_rounded

_MAX_EDGES = 500
_MAX_MONITORED = 12


def write_checks_table(view: FitView, out: Path) -> PublishedTable:
    rows = view.checks
    display = pd.DataFrame(
        {
            "check": rows["check"],
            "verdict": np.where(rows["passed"], "passed", "FAILED"),
            "score": rows["score"].map("{:,.1f}".format),
            "limit": rows["limit"].map("{:.1f}".format),
            "the model says": rows["meaning"],
            "the largest departure": rows["finding"],
        }
    )
    numbers = rows[["check", "passed", "score", "limit", "observed", "finding"]]
    caption = "Every check, worst first. Scores are in standard errors; one below its limit is within chance."
    if not view.model.report_sections.has_standard_scores:
        caption = "Every check, worst first. Each score is in the unit of its own limit."
    return publish_table(numbers, out, "checks", caption, display)


def write_estimates_table(view: FitView, out: Path) -> PublishedTable:
    names, frequentist = view.parameters, view.get_group("frequentist")
    posterior, text = view.get_group("posterior"), view.model.report_sections
    numbers = pd.DataFrame(
        [summarise_draws(posterior[name]) for name in names], columns=["median", "lower", "upper"]
    )
    display = pd.DataFrame(
        [view.model.parameters[name][:2] for name in names], columns=["parameter", "meaning"]
    )
    if len(view.failed):
        display = display.drop(columns="meaning")  # they mean that only under the model
    display["posterior median"], display[f"{LEVEL:.0%} interval"] = _format_with_intervals(
        *numbers.to_numpy().T
    )
    caption = f"{view.caveat}The posterior, with equal-tailed intervals."
    if (paper := view.paper_posterior) is not None:
        quantiles = np.array([summarise_draws(paper[name]) for name in names])
        numbers[["paper_median", "paper_lower", "paper_upper"]] = quantiles
        display["under the paper's assumptions"] = [
            f"{median} ({bounds})"
            for median, bounds in zip(*_format_with_intervals(*quantiles.T), strict=True)
        ]
        caption += f" The paper assumes {paper.attrs['assumptions']}."
    if "p" in frequentist:
        display[text.point_title] = numbers[text.point_method] = [
            float(frequentist.get(name, np.nan)) for name in names
        ]
        if not frequentist.get("adequate", True):
            caption += f" The data fail the checks of the {text.point_title}."
        if "safeguards" in frequentist and (mask := frequentist["safeguards"].values).any():
            triggered = ", ".join(frequentist["safeguard"].values[mask])
            caption += f" The {text.point_title} needed these safeguards: {triggered}."
    elif "weights" not in view.network:  # otherwise the table of edges says so
        caption = f"{caption} {text.missing_point_estimate}".strip()
    numbers.insert(0, "parameter", names)
    return publish_table(add_verdict(view, numbers.assign(level=LEVEL)), out, "estimates", caption, display)


def write_nodes_table(view: FitView, out: Path) -> PublishedTable:
    network, checks = view.network, view.get_group("checks")
    numbers = pd.DataFrame({"node": view.nodes, "rate": view.rates})
    display = numbers.assign(node=view.nodes.astype(str))
    if "baseline_interval" in network:
        baseline, (lower, upper) = network["baseline"].values, network["baseline_interval"].values.T
        numbers = numbers.assign(baseline=baseline, lower=lower, upper=upper)
        display["baseline"], display[_format_level(view)] = _format_with_intervals(baseline, lower, upper)
    if "excitatory_probability" in network:
        numbers["excitatory_probability"] = network["excitatory_probability"].values
        display["probability of being excitatory"] = numbers["excitatory_probability"].map("{:.2f}".format)
    if len(view.failed):
        outside = np.abs(checks["node_score"].values.T) > checks["node_limit"].values
        names = checks["check"].values
        display["stands out in"] = numbers["stands_out_in"] = [", ".join(names[row]) for row in outside]
    return publish_table(add_verdict(view, numbers), out, "nodes", f"{view.caveat}Each node.", display)


def write_edges_table(view: FitView, out: Path) -> PublishedTable:
    """The largest weights."""
    network, frequentist = view.network, view.get_group("frequentist")
    weights, text = network["weights"].values, view.model.report_sections
    edges = find_largest_edges(weights, _MAX_EDGES)
    lower, upper = network["weights_interval"].values[edges].T
    endpoints = pd.DataFrame({"source": view.nodes[edges[1]], "target": view.nodes[edges[0]]})
    numbers, display = (
        endpoints.assign(weight=weights[edges], lower=lower, upper=upper),
        endpoints.astype(str),
    )
    display["mean weight"], display[_format_level(view)] = _format_with_intervals(
        weights[edges], lower, upper
    )
    if "edge_probability" in network:
        numbers["edge_probability"] = network["edge_probability"].values[edges]
        display["edge probability"] = numbers["edge_probability"].map("{:.2f}".format)
    extent = "All" if weights.size <= _MAX_EDGES else f"The {_MAX_EDGES} largest of"
    caption = f"{view.caveat}{extent} {weights.size:,} weights. The intervals allow for an absent edge."
    if "weights" in frequentist:
        display[text.point_title] = numbers[text.point_method] = frequentist["weights"].values[edges]
    else:
        caption = f"{caption} {text.missing_point_estimate}".strip()
    return publish_table(add_verdict(view, numbers), out, "edges", caption, display)


def write_diagnostics_table(view: FitView, out: Path) -> PublishedTable:
    numbers = view.get_group("diagnostics")[["r_hat", "ess_bulk", "ess_tail"]].to_dataframe().reset_index()
    is_scalar = numbers["parameter"].isin(view.parameters)
    rows = pd.concat([numbers[is_scalar], numbers[~is_scalar].nlargest(_MAX_MONITORED, "r_hat")])
    display = pd.DataFrame(
        {
            "quantity": rows["parameter"],
            "R-hat": rows["r_hat"].map("{:.3f}".format),
            "effective draws, bulk": rows["ess_bulk"].round(),
            "effective draws, tails": rows["ess_tail"].round(),
        }
    )
    caption = "ArviZ's rank-normalised R-hat and effective sample sizes."
    if len(rows) < len(numbers):
        caption += f" Of {len(numbers):,} quantities, these are the parameters and the highest R-hats."
    return publish_table(numbers, out, "diagnostics", caption, display)


def _format_level(view: FitView) -> str:
    return f"{view.fit['network'].attrs['interval_level']:.0%} interval"


def _format_with_intervals(
    values: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[list[str], list[str]]:
    rows = list(zip(values.tolist(), lower.tolist(), upper.tolist(), strict=True))
    return [format_rounded(value, high - low) for value, low, high in rows], [
        format_interval(*row[1:]) for row in rows
    ]


def add_verdict(view: FitView, numbers: pd.DataFrame) -> pd.DataFrame:
    """A CSV file has no caption to carry the verdict."""
    verdict = "unchecked" if view.checks.empty else "inadequate" if len(view.failed) else "adequate"
    numbers = numbers.assign(model=verdict)
    if "density_determined" in (evidence := view.get_group("evidence")):
        numbers["density_determined"] = bool(evidence["density_determined"])
    return numbers
