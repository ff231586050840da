"""The results of a study: its rows, and the tables computed from them."""

import html
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import xarray as xr

from bayesbar.io.parquet import read_parquet, write_parquet
from bayesbar.io.storage import ESTIMATES_FILE
from bayesbar.studies.analysis.cells import Cell, iterate_cells
from bayesbar.studies.analysis.metrics import FIT_KEY, build_metrics_table, build_timings_table
from bayesbar.studies.analysis.paired_scores import build_log_scores_table
from bayesbar.studies.analysis.rates import build_bayes_risk_table, build_rates_table, build_ratios_table
from bayesbar.studies.design.external_scenarios import ExternalScenario, validate_generators
from bayesbar.studies.design.study_file import Design
from bayesbar.studies.methods import Functions
from bayesbar.studies.safe_csv import write_csv
from bayesbar.support.errors import InputError, validate_choice, validate_integer
from bayesbar.support.provenance import build_provenance

_MAX_DISPLAYED_ROWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `compare` returns. The tables are pandas DataFrames, since a design may be irregular.

    Attributes
    ----------
    estimates : DataFrame
        A row per scenario, length, method, replicate and parameter. A failed fit has one row, whose
        `failure` says why.
    design : Design
        The checked study file.
    versions : dict
        The versions of bayesbar and its libraries.
    """

    estimates: pd.DataFrame
    design: Design
    versions: dict[str, str]
    _generators: Functions = field(default_factory=dict)

    def __repr__(self) -> str:
        sizes = f"{len(self.design.scenarios):,} scenarios, {len(self.estimates):,} rows"
        return f"<Results of {self.design.title!r}: {sizes}; see .metrics and .estimates>"

    def _repr_html_(self) -> str:
        """What a notebook shows: the main metrics of p and of a network, or else of all parameters."""
        main = self.metrics["parameter"].isin(["p", "network", ""])  # "" is a method that always failed
        summary = (
            self.metrics[main | (not main.any())].set_index([*FIT_KEY, "parameter"]).droplevel("n_nodes")
        )
        summary = summary[["replicates", "failed", "mean", "rmse", "rmse_se", "coverage"]]
        table = summary.rename(index="{:,.0f}".format, level="n_steps").to_html(
            max_rows=_MAX_DISPLAYED_ROWS, float_format="{:.3g}".format, na_rep=""
        )
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}"

    @cached_property
    def cells(self) -> list[Cell]:
        return list(iterate_cells(self.estimates, self.design))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Bias, RMSE, coverage and the rest, each with its Monte Carlo standard error in `<name>_se`."""
        return build_metrics_table(self.estimates, self.cells, self.design.scenarios)

    @cached_property
    def timings(self) -> pd.DataFrame:
        """CPU seconds per fit."""
        return build_timings_table(self.estimates)

    @cached_property
    def ratios(self) -> pd.DataFrame:
        """Paired ratios of RMSE between methods, with 95% intervals."""
        return build_ratios_table(self.cells)

    @cached_property
    def log_scores(self) -> pd.DataFrame:
        """Paired differences of the held-out log score, with 95% intervals. It needs `n_folds`."""
        return build_log_scores_table(self.estimates)

    @cached_property
    def rates(self) -> pd.DataFrame:
        """Log-log slopes in T and in N, with 95% intervals and the theory's slopes."""
        return build_rates_table(self.cells, self.design)

    @cached_property
    def bayes_risks(self) -> pd.DataFrame:
        """RMSE over the Bayes-risk lower bound, where a posterior has the prior that the truths come from."""
        return build_bayes_risk_table(self.cells, self.design)

    def replay(self, row: Any, processes: Functions | None = None) -> xr.Dataset:
        """The simulated data behind a row of `estimates`, truth included. The method's seed is `row.seed`.

        Results from `load` need your generators again, in `processes`.
        """
        scenario = self.design.scenarios[validate_choice("scenario", row["scenario"], self.design.scenarios)]
        replicate = validate_integer("replicate", row["replicate"], minimum=0)
        if math.isinf(row["n_steps"]):
            raise InputError(
                "A reference at n_steps = inf has no raster. Replay another row of its replicate."
            )
        generators = self._generators if processes is None else validate_generators(processes)
        if isinstance(scenario, ExternalScenario) and (
            source := self.design.get_source(scenario.label, generators)
        ):
            scenario = scenario.bind(source, row["n_steps"])
        return scenario.start_trajectory(self.design.seed, replicate).record(row["n_steps"])

    def save(self, folder: Path) -> None:
        """Write `estimates.parquet`, which holds all that a report needs, `metrics.csv` and `timings.csv`."""
        table = pa.Table.from_pandas(self.estimates, preserve_index=False)
        design = json.dumps(self.design.model_dump(), default=repr)  # a user's options may be any objects
        write_parquet(table, folder / ESTIMATES_FILE, design=design, versions=json.dumps(self.versions))
        write_csv(self.metrics, folder / "metrics.csv")
        write_csv(self.timings, folder / "timings.csv")


def load_results(path: Path) -> Results:
    """Read the estimates that `Results.save` wrote."""
    table, metadata = read_parquet(path)
    if "design" not in metadata:
        raise InputError(f"{path} is not the {ESTIMATES_FILE} of a study.")
    design = Design.model_validate(json.loads(metadata["design"]))
    estimates = table.to_pandas()
    if "checked" not in estimates:  # release 0.1.0 recorded only the option and the verdict
        labels = [label for label, method in design.methods.items() if method.options.get("checks")]
        has_checks = estimates["method"].isin(labels) | estimates.groupby("method")["inadequate"].transform(
            "any"
        )
        estimates["checked"] = has_checks & (estimates["failure"] == "")
    return Results(estimates, design, json.loads(metadata["versions"]))


def collect_results(
    design: Design, get_key: Callable[[str, str], str], stored: pa.Table, generators: Functions
) -> Results:
    """The stored rows that the design asks for, in an order that depends on the design alone."""
    order = list(design.methods)
    requested = pd.DataFrame(
        [
            (
                label,
                design.scenarios[label].n_nodes,
                n_steps,
                method,
                get_key(label, method),
                cells[n_steps, method],
            )
            for label, cells in design.count_cell_replicates().items()
            for n_steps, method in sorted(cells, key=lambda cell: (cell[0], order.index(cell[1])))
        ],
        columns=["scenario", "n_nodes", "n_steps", "method", "key", "replicates"],
    )
    cell = ["scenario", "n_steps", "key"]
    rows = stored.to_pandas().drop_duplicates([*cell, "replicate", "parameter"])
    rows = requested.reset_index(names="position").merge(rows, on=cell).query("replicate < replicates")
    rows = rows.sort_values(["position", "replicate", "parameter"], ignore_index=True)
    estimates = rows.drop(columns=["position", "key", "replicates"]).astype({"checked": bool})
    return Results(estimates, design, json.loads(build_provenance("study")["versions"]), generators)
