"""The sentences in the sections of a study's report, computed from its numbers."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayesbar.families.registry import METHODS
from bayesbar.reports.study.ranking import pool_coverage
from bayesbar.reports.study.rate_figures import select_guaranteed_steps
from bayesbar.reports.study.tables import count_flagged_fits
from bayesbar.reports.study.view import View, describe_scenario, get_symbol, join_phrases
from bayesbar.studies.analysis.rates import compute_log_ratio, group_by
from bayesbar.support.intervals import LEVEL
from bayesbar.support.rounding import format_significant, format_with_ci, format_with_log_ci

_FAMILYWISE_ERROR_RATE = 0.05  # over all the calibration tests of a study
_FLAG_DESCRIPTIONS = {
    "failed": "failed and are left out of its metrics",
    "clipped": "were clipped into the parameter space",
    "unconverged": "missed a convergence criterion (R-hat, effective draws or divergences)",
    "inadequate": "failed a model check",
}


def describe_flagged_fits(view: View) -> list[str]:
    """A sentence for each method that has flagged fits."""
    sentences = []
    for row in count_flagged_fits(view).to_dict("records"):
        if kinds := [
            f"{row[flag]:,} {text}"
            for flag, text in _FLAG_DESCRIPTIONS.items()
            if pd.notna(row[flag]) and row[flag]
        ]:
            count = f"{row['r_hat_above_1_05']:,}" if row["r_hat_above_1_05"] else "none"
            note = f" R-hat exceeded 1.05 in {count} of them." if row["unconverged"] else ""
            sentences.append(
                f"Of {row['fits']:,} fits by {quote_name(row['method'])}, {join_phrases(kinds)}.{note}"
            )
    return sentences


def quote_name(method: object) -> str:
    """Quoted if it would otherwise run into the sentence."""
    return f"“{method}”" if "," in str(method) else str(method)


def describe_shrinkage(view: View) -> Iterator[str]:
    """Where a fixed truth near the prior's centre could make a posterior look better than its data."""
    rows = view.select_main_rows(view.metrics[view.metrics["contraction"].notna()])
    rows = rows.loc[[not view.design.scenarios[label].from_prior for label in rows["scenario"]]]
    for method, part in rows.groupby("method", sort=False):
        if len(weak := part[part["contraction"] < 0.5]):
            yield (
                f"In {len(weak)} of {len(part)} settings the data say so little that the error of "
                f"{quote_name(method)} mostly reflects its prior (T ≤ "
                f"{format_significant(weak['n_steps'].max())})."
            )


def describe_error_floor(view: View) -> Iterator[str]:
    """Where a method does better than an estimator with a known limit would with infinite data."""
    p_cells = [cell for cell in view.results.cells if cell.parameter == "p"]
    estimators = {spec.limit: spec for spec in METHODS.values()}
    floors = {cell.scenario.label: cell for cell in p_cells if math.isinf(cell.n_steps)}
    finite_cells = [cell for cell in p_cells if math.isfinite(cell.n_steps) and cell.scenario.label in floors]
    for cells in group_by(finite_cells, lambda cell: cell.method):
        ratios = [(cell, compute_log_ratio(floors[cell.scenario.label], cell)) for cell in cells]
        below_floor = [
            (cell, np.exp(log.get_interval())) for cell, log in ratios if log and log.get_interval()[1] > 0
        ]
        if not below_floor:
            continue
        cell, ratio = max(below_floor, key=lambda item: item[1][0])
        estimator = estimators.get(view.design.methods[floors[cell.scenario.label].method].name)
        if estimator and estimator.name != view.design.methods[cell.method].name:
            location = view.describe_cell(cell.get_key())
            yield (
                f"In {len(below_floor)} of {len(cells)} settings, {quote_name(cell.method)} passes "
                f"{estimator.title}'s floor, which is its error at T = ∞. At {location} it is lower by a "
                f"factor of {format_with_log_ci(*ratio)}."
            )


def describe_required_steps(view: View) -> Iterator[str]:
    bounds = select_guaranteed_steps(view).set_index("scenario")["median"]
    for _, rows in view.required.groupby(view.required["scenario"].map(view.get_family), sort=False):
        rows = rows[rows["n_nodes"] == rows["n_nodes"].max()]
        scenario = view.design.scenarios[rows["scenario"].iloc[0]]
        lengths = join_phrases(
            f"{format_with_log_ci(r.n_steps, r.lower, r.upper)} for {quote_name(r.method)}"
            for r in rows.itertuples()
        )
        sentence = (
            f"At N = {scenario.n_nodes:,} ({describe_scenario(scenario)}), the T that brings the error "
            f"down to {view.design.report.target_error:g} is {lengths}."
        )
        if len(powers := view.powers[view.powers["family"] == scenario.family]):
            exponents = join_phrases(
                f"{format_with_ci(r.power, r.lower, r.upper)} for {quote_name(r.method)}"
                for r in powers.itertuples()
            )
            sentence += f" It grows as N to the power {exponents}."
        if scenario.label in bounds:
            bound = bounds[scenario.label]
            sentence += (
                f" Theorem 1 asks for T = {format_significant(bound, 2)} on the median network, "
                f"{format_significant(bound / rows['n_steps'].max(), 2)} times the largest of these."
            )
        yield sentence


def describe_rates(view: View) -> Iterator[str]:
    if not view.families:
        return
    family = min(view.families, key=lambda family: family.scenario.from_prior)
    rates = view.select_main_rows(view.results.rates)
    rates = rates[(rates["family"] == family.scenario.family) & (rates["quantity"] == "rmse")]
    slices: dict[str, tuple[str, list[float]]] = {
        "n_steps": ("N", [family.scenario.n_nodes]),
        "n_nodes": ("T", [family.n_steps, math.inf]),
    }
    for along, (fixed, at) in slices.items():
        rows = rates[(rates["along"] == along) & rates["at"].isin(at) & (rates["span"] == "all")]
        for row in rows.itertuples():
            theory = format_significant(row.theory, 2)
            yield (
                f"At {fixed} = {format_significant(row.at)}, the RMSE of {quote_name(row.method)} has "
                f"log-log slope {format_with_ci(row.slope, row.lower, row.upper)} in {get_symbol(along)}."
            ) + f" Its theory curve ({row.theory_curve}) has {theory}." * bool(row.theory_curve)


def describe_bayes_risks(view: View) -> Iterator[str]:
    rows = view.select_main_rows(view.results.bayes_risks)
    for (method, parameter), part in rows.groupby(["method", "parameter"], sort=False):
        extremes = dict.fromkeys(f"{ratio:.2f}" for ratio in part["ratio"].agg(["min", "max"]))
        yield (
            f"For {get_symbol(parameter)}, the RMSE of {quote_name(method)} is {' to '.join(extremes)} times "
            "the Bayes-risk lower bound."
        )


def describe_coverage(view: View) -> Iterator[str]:
    estimates = view.results.estimates
    rows = view.select_interval_rows(estimates[estimates["covered"].notna()])
    is_drawn = rows["scenario"].map({label: item.from_prior for label, item in view.design.scenarios.items()})
    groups = rows.groupby([is_drawn.rename("is_drawn"), "parameter"])
    for (from_prior, parameter), kind in sorted(groups, key=lambda item: not item[0][0]):
        coverages = join_phrases(
            f"{_format_percentages(*pool_coverage(part))} for {quote_name(method)}"
            for method, part in kind.groupby("method", sort=False)
        )
        truths = "truths drawn from the prior" if from_prior else "fixed truths"
        yield (
            f"With {truths}, the coverage of {LEVEL:.0%} intervals for {get_symbol(parameter)} is "
            f"{coverages}."
        )


def describe_undercoverage(view: View) -> Iterator[str]:
    """The lowest coverage among those that chance does not explain, with Bonferroni's correction."""
    cells = view.select_interval_rows(view.metrics[view.metrics["coverage"].notna()])
    tails = binom.cdf(np.ceil(cells["coverage"] * cells["scored"] - 1e-9), cells["scored"], LEVEL)
    if len(low := cells[tails * len(cells) < _FAMILYWISE_ERROR_RATE]):
        worst = low.loc[low["coverage"].idxmin()]
        coverage = _format_percentages(worst["coverage"], worst["coverage_lower"], worst["coverage_upper"])
        yield (
            f"Intervals cover clearly less than {LEVEL:.0%} in {len(low)} of {len(cells)} cases, down to "
            f"{coverage} for {quote_name(worst['method'])} at {view.describe_cell(worst)}."
        )


def _format_percentages(value: float, lower: float, upper: float) -> str:
    return f"{value:.0%} ({lower:.0%} to {upper:.0%})"


def describe_rejected_calibration(view: View) -> Iterator[str]:
    tested = view.metrics[view.metrics["rank_p_value"].notna()]
    if len(rejected := tested[tested["rank_p_value"] * len(tested) < _FAMILYWISE_ERROR_RATE]):
        worst = rejected.loc[rejected["rank_p_value"].idxmin()]
        yield (
            f"Calibration fails in {len(rejected)} of {len(tested)} tests, most clearly for "
            f"{get_symbol(worst['parameter'])} by {quote_name(worst['method'])} at "
            f"{view.describe_cell(worst)}."
        )


def describe_calibration(view: View) -> Iterator[str]:
    if count := view.metrics["rank_p_value"].count():
        yield from list(describe_rejected_calibration(view)) or [
            f"None of the {count} calibration tests fails, at the {_FAMILYWISE_ERROR_RATE:.0%} level over "
            "all of them."
        ]


def describe_labels(view: View) -> Iterator[str]:
    rows = view.metrics[view.metrics["parameter"] == "label_accuracy"]
    if len(rows):
        cells = rows.groupby(["scenario", "n_steps"])["method"].transform("nunique")
        shared = rows[cells == cells.max()]
        means = shared.groupby("method", sort=False)["mean"].mean()
        settings = len(shared.drop_duplicates(["scenario", "n_steps"]))
        accuracies = join_phrases(f"{mean:.1%} for {quote_name(method)}" for method, mean in means.items())
        yield f"Averaged over {settings} settings, the accuracy of the labels is {accuracies}."
