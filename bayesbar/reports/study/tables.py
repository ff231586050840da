"""The tables of a study's report."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from bayesbar.reports.study.ranking import Ranking, build_ranking_table
from bayesbar.reports.study.rate_figures import select_guaranteed_steps
from bayesbar.reports.study.view import View, get_symbol, list_symbols
from bayesbar.reports.tables import CURVE_HEADING, PublishedTable, publish_table
from bayesbar.studies.analysis.metrics import FIT_KEY, FLAGS, count_flags, select_fit_rows
from bayesbar.support.intervals import LEVEL
from bayesbar.support.rounding import (
    MISSING,
    format_significant,
    format_with_ci,
    format_with_log_ci,
    format_with_se,
)

_CELL = [*FIT_KEY, "parameter"]
_HEADINGS = {
    "rmse": "RMSE",
    "median_abs_error": "median abs. error",
    "rank_p_value": "p-value",
    "family": "scenario",
    "theory_curve": CURVE_HEADING,
    "ratio": "RMSE ratio",
    "worse": "clearly worse in",
    "better": "clearly better in",
    "silent_miss_rate": "silent misses",
    "r_hat_above_1_05": "R-hat > 1.05",
}


def publish_study_tables(
    view: View, rankings: list[Ranking], output_directory: Path
) -> dict[str, PublishedTable]:
    """Write each table that has rows."""
    return {
        name: publish_table(
            numbers, output_directory, name, caption, format_table(view, numbers), view.canvas.math_labels
        )
        for name, numbers, caption in _build_tables(view, rankings)
        if len(numbers)
    }


def select_columns(rows: pd.DataFrame, *names: str) -> pd.DataFrame:
    """The key of each cell, and these metrics with their errors. Empty columns are left out."""
    selected = [f"{name}{suffix}" for name in names for suffix in ("", "_se", "_lower", "_upper")]
    return rows[[*_CELL, *filter(rows.columns.__contains__, selected)]].dropna(axis=1, how="all")


def count_flagged_fits(view: View) -> pd.DataFrame:
    """For each method, its fits and how many of them have each flag."""
    fits = select_fit_rows(view.results.estimates)
    grouped = fits.assign(fits=1, r_hat_above_1_05=fits["r_hat"] > 1.05).groupby("method", sort=False)
    counts = count_flags(grouped).join(grouped[["fits", "r_hat_above_1_05"]].sum())
    return counts[["fits", *FLAGS, "r_hat_above_1_05"]].reset_index()


def _build_tables(view: View, rankings: list[Ranking]) -> Iterator[tuple[str, pd.DataFrame, str]]:
    results, metrics = view.results, view.metrics

    caption = (
        "The methods, best first. The ratio is a method's RMSE over the best one's on the same data, as a "
        "geometric mean over the settings (scenario and T) that they share. A difference is clear if its "
        "95% interval excludes 1."
    )
    yield "ranking", build_ranking_table(view, rankings), caption
    errors = "± is one Monte Carlo standard error."
    accuracy = select_columns(
        view.select_main_rows(metrics), "replicates", "failed", "rmse", "bias", "median_abs_error", "spread"
    )
    yield "accuracy", accuracy, f"Errors; metrics.csv has the other parameters. {errors}"
    caption = "RMSE of the method over that of its rival on the same data, with 95% intervals."
    yield "ratios", view.select_main_rows(results.ratios), caption
    caption = (
        "The method's cross-validated log score less its rival's on the same data, in nats per node and "
        "step, with 95% intervals. A positive difference favours the method."
    )
    yield "log_scores", results.log_scores, caption
    caption = "Log-log slopes along T at one N, and along N at one T, with 95% intervals."
    yield "rates", view.select_main_rows(results.rates), caption
    caption = (
        "RMSE over the root of the Bayes risk, which is the mean variance of a posterior whose prior the "
        "truths come from. No estimator has a lower expected error over that prior, if that posterior is "
        "exact."
    )
    yield "bayes_risks", view.select_main_rows(results.bayes_risks), caption

    target = view.design.report.target_error or 0
    required, bounds = view.required, select_guaranteed_steps(view)
    if len(bounds):
        required = required.assign(theorem_1=required["scenario"].map(bounds.set_index("scenario")["median"]))
    yield "required", required, f"The T at which the error falls to {target:g}, with 95% intervals."
    yield "powers", view.powers, "The power of N with which that T grows, with 95% intervals."

    intervals = metrics[metrics["coverage"].notna()]
    intervals = select_columns(intervals, "coverage", "width", "contraction", "rank_p_value")
    caption = (
        f"{LEVEL:.0%} intervals. Coverage has its 95% Wilson interval. The p-value tests that ranks are "
        "uniform, where truths come from the prior."
    )
    yield "coverage", intervals, f"{caption} {errors}"
    scores = metrics[metrics["parameter"].ne("") & metrics["rmse"].isna()]
    yield (
        "scores",
        select_columns(scores, "scored", "mean", "median"),
        f"Recovery, and values that have no truth. {errors}",
    )

    caption = (
        "Fits with trouble. All but the failed ones are in every metric. Unchecked fits have no verdict."
    )
    yield "trouble", count_flagged_fits(view), caption
    fits = select_fit_rows(results.estimates)
    failures = fits[fits["failed"]].groupby(["method", "failure"], sort=False).size().reset_index(name="fits")
    yield "failures", failures.sort_values("fits", ascending=False, kind="stable"), "Why fits failed."
    timings = results.timings[[*FIT_KEY, "median_seconds", "median_seconds_se", "total_seconds"]]
    yield "timings", timings, f"CPU seconds. {errors}"


def format_table(view: View, numbers: pd.DataFrame) -> pd.DataFrame:
    """Errors and bounds join their values, and names become words."""
    formatted: dict[str, list[str] | list[float]] = {}
    if "first" in numbers:
        ranges = zip(numbers["first"], numbers["last"], strict=True)
        numbers = numbers.assign(first=[f"{low:,.0f} to {high:,.0f}" for low, high in ranges])
        numbers = numbers.rename(columns={"first": "sizes"}).drop(columns=["last", "span"], errors="ignore")
    names = list(numbers.columns)

    def format_columns(function: Callable[..., str], *columns: str) -> list[str]:
        return [function(*values) for values in zip(*(numbers[name] for name in columns), strict=True)]

    for name, following in zip(names, [*names[1:], ""], strict=True):
        heading = _HEADINGS.get(name) or get_symbol(name)
        if name.endswith(("_se", "_lower", "_upper")) or name in ("lower", "upper"):
            continue
        if name in ("scenario", "family"):
            descriptions = {label: view.describe_values(label) for label in numbers[name].unique()}
            if view.metrics["family"].nunique() > 1:
                formatted[heading] = numbers[name].map(descriptions).tolist()
        elif name == "process":
            if numbers[name].nunique() > 1:
                formatted["scenario"] = numbers[name].tolist()
        elif f"{name}_lower" in names:
            formatted[heading] = format_columns(_format_proportion, name, f"{name}_lower", f"{name}_upper")
        elif f"{name}_se" in names:
            formatted[heading] = format_columns(format_with_se, name, f"{name}_se")
        elif following == "lower":
            format_bounds = _format_ratio if name in ("ratio", "n_steps") else format_with_ci
            formatted[heading] = format_columns(format_bounds, name, "lower", "upper")
        elif name in ("parameter", "along"):
            formatted[heading] = format_columns(
                lambda value: list_symbols().get(value, value.replace("_", " ")) or MISSING, name
            )
        elif name in ("theory", "rank_p_value"):
            formatted[heading] = format_columns(lambda value: format_significant(value, 2), name)
        else:
            formatted[heading] = numbers[name].tolist()
    return pd.DataFrame(formatted)


def _format_ratio(value: float, lower: float, upper: float) -> str:
    return format_with_log_ci(value, lower, upper) if lower < upper else format_significant(value)


def _format_proportion(value: float, lower: float, upper: float) -> str:
    digits = 3 if upper - lower < 0.05 else 2
    return MISSING if math.isnan(value) else f"{value:.{digits}f} ({lower:.{digits}f} to {upper:.{digits}f})"
