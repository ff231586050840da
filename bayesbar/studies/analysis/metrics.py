"""What each method achieved in each scenario, with Monte Carlo standard errors."""

import json
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.analysis import uncertainty
from bayesbar.studies.analysis.cells import Cell
from bayesbar.studies.analysis.uncertainty import UNDEFINED, Estimate

FIT_KEY = ["scenario", "n_nodes", "n_steps", "method"]
FLAGS = ["failed", "clipped", "unconverged", "checked", "inadequate"]
METRICS = (
    *("mean", "median", "bias", "rmse", "median_abs_error"),
    *("coverage", "width", "spread", "contraction", "mean_rank", "pass_rate", "silent_miss_rate"),
)
PROPORTIONS = ("coverage", "pass_rate", "silent_miss_rate")  # these also have Wilson intervals
_MIN_RANK_COUNT = 10


def select_fit_rows(estimates: pd.DataFrame) -> pd.DataFrame:
    """Each fit's flags and time."""
    fits = estimates.drop_duplicates([*FIT_KEY, "replicate"])
    return fits.assign(failed=fits["failure"] != "")[
        [*FIT_KEY, "replicate", *FLAGS, "failure", "r_hat", "seconds"]
    ]


def count_flags(grouped: DataFrameGroupBy) -> pd.DataFrame:
    """The fits with each flag in each group. `inadequate` is missing where no fit was checked."""
    counts = grouped[FLAGS].sum()
    return counts.assign(inadequate=counts["inadequate"].astype("Int64").where(counts["checked"] > 0))


def build_metrics_table(
    estimates: pd.DataFrame, cells: Sequence[Cell], scenarios: Mapping[str, Scenario]
) -> pd.DataFrame:
    """A row per cell. A method that always failed has one row, with no parameter."""
    grouped = select_fit_rows(estimates).groupby(FIT_KEY, sort=False)
    counts = count_flags(grouped).assign(replicates=grouped.size())[["replicates", *FLAGS]].reset_index()
    names = ["scored", *(f"{name}{suffix}" for name in METRICS for suffix in ("", "_se")), "rank_p_value"]
    names += [f"{name}_{bound}" for name in PROPORTIONS for bound in ("lower", "upper")]
    measured = pd.DataFrame(
        [cell.get_key() | _compute_cell_metrics(cell) for cell in cells],
        columns=[*FIT_KEY, "parameter", *names],
    )
    table = counts.merge(measured.astype(counts.dtypes[FIT_KEY].to_dict()), how="left", on=FIT_KEY)
    table["parameter"] = table["parameter"].fillna("")
    table = table[[*FIT_KEY, "parameter", "replicates", *FLAGS, *names]].astype(dict.fromkeys(names, float))
    return table.join(_tabulate_scenarios(scenarios, {*table, "family"}), on="scenario")


def _tabulate_scenarios(scenarios: Mapping[str, Scenario], reserved_names: Collection[str]) -> pd.DataFrame:
    """A column for each key that any scenario sets. It is missing where a process has no such key."""
    keys = dict.fromkeys(key for scenario in scenarios.values() for key in scenario.get_non_default_values())
    del keys["n_nodes"]
    rows = []
    for scenario in scenarios.values():
        values = scenario.model_dump() | {"n_observed": scenario.observed_count}
        rows.append([json.dumps(v) if isinstance(v, dict | list) else v for v in map(values.get, keys)])
    columns = [f"scenario_{key}" if key in reserved_names else key for key in keys]
    return pd.DataFrame(rows, list(scenarios), columns)


def build_timings_table(estimates: pd.DataFrame) -> pd.DataFrame:
    """CPU seconds per fit. The median leaves out the compilation in each worker's first fit."""
    rows = []
    for key, seconds in select_fit_rows(estimates).groupby(FIT_KEY, sort=False)["seconds"]:
        values = seconds.to_numpy()
        rows.append(
            [
                *key,
                len(values),
                *uncertainty.estimate_median(values),
                *uncertainty.estimate_mean(values),
                values.sum(),
            ]
        )
    names = ["median_seconds", "median_seconds_se", "mean_seconds", "mean_seconds_se", "total_seconds"]
    return pd.DataFrame(rows, columns=[*FIT_KEY, "replicates", *names])


def _compute_cell_metrics(cell: Cell) -> dict[str, float]:
    columns = cell.columns
    has_truth = not np.isnan(columns["truth"]).all()
    proportions: dict[str, tuple[np.ndarray, np.ndarray | None]] = {
        "coverage": (columns["covered"], columns["intervals"]),
        "pass_rate": (np.where(columns["checked"], ~columns["inadequate"], np.nan), None),
        # A fit without checks gives no warning, so each of its misses is silent.
        "silent_miss_rate": ((1 - columns["covered"]) * ~columns["inadequate"], columns["intervals"]),
    }
    measures: dict[str, Estimate] = {
        "mean": uncertainty.estimate_mean(columns["estimate"]),
        "median": uncertainty.estimate_median(columns["estimate"]),
        "bias": uncertainty.estimate_mean(columns["error"]) if has_truth else UNDEFINED,
        "rmse": uncertainty.estimate_rms(columns["error"]),
        "median_abs_error": uncertainty.estimate_median(np.abs(columns["error"])),
        "width": uncertainty.estimate_mean(columns["width"]),
        "spread": uncertainty.estimate_rms(columns["sd"]),
        "contraction": uncertainty.estimate_mean(1 - (columns["sd"] / columns["prior_sd"]) ** 2),
        "mean_rank": uncertainty.estimate_mean(columns["rank"]),
        **{name: uncertainty.estimate_mean(*arrays) for name, arrays in proportions.items()},
    }
    row = {name: measure.value for name, measure in measures.items()}
    for name, arrays in proportions.items():
        row[f"{name}_lower"], row[f"{name}_upper"] = uncertainty.compute_wilson_interval(*arrays)
    row["scored"] = float(len(columns["estimate"]))
    row |= {f"{name}_se": measure.se for name, measure in measures.items()}
    return row | {"rank_p_value": _test_uniformity(columns["rank"]) if cell.scenario.from_prior else math.nan}


def _test_uniformity(ranks: np.ndarray) -> float:
    """The p-value that ArviZ's `plot_ecdf_pit` shows."""
    ranks = ranks[~np.isnan(ranks)]
    if len(ranks) < _MIN_RANK_COUNT:
        return math.nan
    from arviz_stats.base import array_stats  # a slow import that only calibration needs

    return float(array_stats.uniformity_test(ranks)[0])
