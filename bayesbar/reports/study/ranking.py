"""The methods in order of their error, each compared with the best on the same data."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesbar.reports.study.view import View
from bayesbar.studies.analysis import uncertainty
from bayesbar.studies.analysis.cells import Cell
from bayesbar.studies.analysis.rates import compute_log_ratio, group_by

type Setting = tuple[str, float]  # a scenario's label and T

_MIN_RMSE = 1e-300  # gives an exact method a logarithm


class Ranking(NamedTuple):
    """The methods that estimate one parameter of one process."""

    process: str
    parameter: str
    # A row per method, best first. `ratio` is the geometric mean, over the settings that it shares with the
    # best, of its RMSE over the best's. `worse` and `better` count those whose 95% interval excludes 1.
    rows: pd.DataFrame


def rank_methods(view: View) -> list[Ranking]:
    main = {family.scenario.family: family.parameter for family in view.all_families}
    cells = [
        cell
        for cell in view.results.cells
        if math.isfinite(cell.n_steps)
        and cell.parameter == main.get(cell.scenario.family)
        and not np.isnan(cell.columns["error"]).all()
    ]
    groups = group_by(cells, lambda cell: (cell.scenario.process, cell.parameter))
    return [Ranking(group[0].scenario.process, group[0].parameter, _rank_group(group)) for group in groups]


def pool_coverage(estimates: pd.DataFrame) -> tuple[float, float, float]:
    """The coverage of these rows and its Wilson interval. The lengths of a replicate share their data."""
    rows = estimates[estimates["covered"].notna()]
    sums = (
        rows.assign(hits=rows["covered"] * rows["intervals"])
        .groupby(["scenario", "replicate"])[["hits", "intervals"]]
        .sum()
    )
    arrays = (sums["hits"] / sums["intervals"]).to_numpy(float), sums["intervals"].to_numpy(float)
    return uncertainty.estimate_mean(*arrays).value, *uncertainty.compute_wilson_interval(*arrays)


def _rank_group(cells: list[Cell]) -> pd.DataFrame:
    methods: dict[str, dict[Setting, Cell]] = {}
    for cell in cells:
        methods.setdefault(cell.method, {})[cell.scenario.label, cell.n_steps] = cell
    logs = pd.DataFrame(
        {
            method: {
                key: math.log(max(uncertainty.estimate_rms(cell.columns["error"]).value, _MIN_RMSE))
                for key, cell in own.items()
            }
            for method, own in methods.items()
        }
    )
    # Methods may have different settings, so the best is the one whose worst pairwise comparison is best.
    worst_excess = {
        method: logs.drop(columns=method).rsub(logs[method], axis=0).mean().max() for method in methods
    }
    best = min(methods, key=lambda method: np.nan_to_num(worst_excess[method], nan=math.inf))
    excess = logs.sub(logs[best], axis=0).mean()
    rows = []
    for method in sorted(methods, key=lambda name: (name != best, np.nan_to_num(excess[name], nan=math.inf))):
        shared = [key for key in methods[method] if key in methods[best]]
        row = {"method": method, "settings": len(shared)}
        rows.append(
            row
            | ({"ratio": 1.0} if method == best else _compare_cells(methods[method], methods[best], shared))
        )
    return pd.DataFrame(rows, columns=["method", "ratio", "lower", "upper", "settings", "worse", "better"])


def _compare_cells(
    cells: dict[Setting, Cell], best: dict[Setting, Cell], shared: list[Setting]
) -> dict[str, float]:
    logs = [log for key in shared if (log := compute_log_ratio(cells[key], best[key]))]
    if not logs:
        return {}
    ratio = np.exp(uncertainty.combine_terms(logs, np.full(len(logs), 1 / len(logs))).get_interval())
    bounds = np.array([log.get_interval()[1:] for log in logs])
    counts = {
        "settings": len(logs),
        "worse": int((bounds[:, 0] > 0).sum()),
        "better": int((bounds[:, 1] < 0).sum()),
    }
    return dict(zip(["ratio", "lower", "upper"], ratio, strict=True)) | counts


def build_ranking_table(view: View, rankings: list[Ranking]) -> pd.DataFrame:
    """The rankings that have several methods, with each method's failed fits for that process."""
    metrics = view.metrics.drop_duplicates(["scenario", "n_steps", "method"])
    processes = metrics["scenario"].map(
        {label: item.process for label, item in view.design.scenarios.items()}
    )
    failed = metrics.groupby([processes.rename("process_name"), "method"])["failed"].sum()
    tables = [
        ranking.rows.assign(
            failed=ranking.rows["method"].map(failed[ranking.process]),
            process=ranking.process,
            parameter=ranking.parameter,
        )
        for ranking in rankings
        if len(ranking.rows) > 1
    ]
    columns = [
        "process",
        "parameter",
        "method",
        "ratio",
        "lower",
        "upper",
        "settings",
        "worse",
        "better",
        "failed",
    ]
    return pd.concat(tables)[columns] if tables else pd.DataFrame(columns=columns)
