"""A study's results with the selections and labels that its report uses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from bayesbar.families.registry import MODELS, get_default_model
from bayesbar.reports.canvas import Canvas
from bayesbar.reports.figures import get_series_style
from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.analysis.rates import build_required_steps_tables
from bayesbar.studies.design.external_scenarios import get_scenario_model
from bayesbar.studies.results import Results
from bayesbar.support.rounding import format_significant

_SIZE_SYMBOLS = {"n_nodes": "N", "n_observed": "K", "n_steps": "T"}
_PARAMETERS = {"network": "the network", "weights": "the weights"}
_MAX_FAMILIES = 6


class Family(NamedTuple):
    """Scenarios that differ only in N, through the metrics of their main parameter."""

    scenario: Scenario  # the one whose N is followed along T
    parameter: str
    rows: pd.DataFrame  # references left out
    references: pd.DataFrame
    n_steps: float  # the T that is followed along N

    @property
    def along_steps(self) -> pd.DataFrame:
        return self.rows[self.rows["n_nodes"] == self.scenario.n_nodes]

    @property
    def along_nodes(self) -> pd.DataFrame:
        return self.rows[self.rows["n_steps"] == self.n_steps].sort_values("n_nodes", kind="stable")


class View:
    """Results with the choices that every figure, table and finding shares."""

    def __init__(self, results: Results, canvas: Canvas | None = None, parameter: str | None = None) -> None:
        """`parameter` replaces each model's main one."""
        self.results, self.design, self.parameter = results, results.design, parameter
        self.canvas = canvas or Canvas(math_labels=self.design.report.math_labels)
        self.error = self.design.report.error
        self.metrics = results.metrics.assign(family=results.metrics["scenario"].map(self.get_family))
        self.all_families = [
            family
            for _, rows in self.metrics.groupby("family", sort=False)
            if (family := self._build_family(rows))
        ]
        # Those with several sizes say the most about rates.
        in_nodes = [family for family in self.all_families if family.along_nodes["n_nodes"].nunique() > 1]
        self.families = (in_nodes or self.all_families)[:_MAX_FAMILIES]
        self._main = {family.scenario.family: family.parameter for family in self.all_families}
        target = self.design.report.target_error
        self.required, self.powers = map(
            self.select_main_rows, build_required_steps_tables(results.cells if target else [], target or 1)
        )

    def get_family(self, scenario: str) -> str:
        return self.design.scenarios[scenario].family

    def select_main_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of a table that concern the main parameter of their scenario."""
        families = table["family"] if "family" in table else table["scenario"].map(self.get_family)
        return table[table["parameter"].to_numpy() == families.map(self._main.get).to_numpy()]

    def select_interval_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of the parameters whose intervals are shown. A network has them for its weights."""
        if self.parameter:
            return table[table["parameter"] == self.parameter]
        return table[
            table["parameter"].isin(["p", "weights"]) | table.index.isin(self.select_main_rows(table).index)
        ]

    def format_method(self, method: object) -> str:
        """A method's label in a legend."""
        return self.canvas.format_label(method, 32)

    def get_style(self, method: str) -> dict[str, Any]:
        """A method's colour and marker, the same in every figure."""
        methods = self.design.methods
        return get_series_style(sorted(methods, key=lambda label: methods[label].is_reference).index(method))

    def format_error_label(self, parameter: str, is_capitalised: bool = True) -> str:
        median = "Median" if is_capitalised else "median"
        name = "RMSE" if self.error == "rmse" else f"{median} absolute error"
        if parameter in _PARAMETERS:
            return f"{'RMS' if self.error == 'rmse' else median} Frobenius error"
        return f"{name} of {get_symbol(parameter)}"

    def describe_values(self, label: str) -> str:
        """A scenario's or a family's values other than N, in words."""
        scenarios = self.design.scenarios
        return describe_scenario(
            scenarios.get(label) or next(s for s in scenarios.values() if s.family == label)
        )

    def describe_cell(self, row: pd.Series | Mapping[str, Any]) -> str:
        """A cell in words. Its values are left out if the whole study shares them."""
        sizes = f"N = {row['n_nodes']:,}, T = {format_significant(row['n_steps'])}"
        return (
            sizes
            if self.metrics["family"].nunique() == 1
            else f"{sizes} ({self.describe_values(row['scenario'])})"
        )

    def _build_family(self, metrics: pd.DataFrame) -> Family | None:
        scored = metrics[metrics["rmse"].notna()]
        finite = scored[scored["n_steps"] < math.inf]
        model = get_scenario_model(self.design.scenarios[metrics["scenario"].iloc[0]])
        present = [name for name in finite["parameter"].unique() if self.parameter in (None, name)]
        if not present:
            return None
        preferred = (self.design.report.parameter, *model.scored_parameters)
        parameter = next((name for name in preferred if name in present), present[0])
        rows = finite[finite["parameter"] == parameter]
        lengths, sizes = (
            rows.groupby("n_nodes")["n_steps"].nunique(),
            rows.groupby("n_steps")["n_nodes"].nunique(),
        )
        candidates = lengths.index[lengths == lengths.max()]
        label = rows.loc[rows["n_nodes"] == candidates[(len(candidates) - 1) // 2], "scenario"].iloc[0]
        references = scored[(scored["n_steps"] == math.inf) & (scored["parameter"] == parameter)]
        n_steps = sizes.index[sizes == sizes.max()][-1]
        return Family(
            self.design.scenarios[label], parameter, rows, references.sort_values("n_nodes"), n_steps
        )


def list_symbols() -> dict[str, str]:
    """The symbols of the sizes, and of every model's scalars."""
    scalars = (item for model in MODELS.values() for item in model.parameters.items())
    return {name: parameter.symbol for name, parameter in scalars} | _SIZE_SYMBOLS


def get_symbol(name: str) -> str:
    """A key or a parameter as the papers write it."""
    return list_symbols().get(name) or _PARAMETERS.get(name) or name.replace("_", " ")


def describe_scenario(scenario: Scenario, keys: Sequence[str] | None = None) -> str:
    """These keys of a scenario with their values, or else all but N."""
    values = scenario.model_dump() if keys is not None else scenario.get_non_default_values()
    selected = [
        key
        for key in (values if keys is None else keys)
        if keys is not None or key not in ("process", "n_nodes")
    ]
    drawn = [key for key in selected if values[key] == "prior"]
    parts = [_format_value(key, values[key]) for key in selected if key not in drawn]
    if drawn:
        parts.insert(0, f"{', '.join(map(get_symbol, drawn))} from the prior")
    if keys is None and (model := get_scenario_model(scenario)) is not get_default_model():
        return f"{model.title} {', '.join(parts)}" if drawn else ", ".join([model.title, *parts])
    return ", ".join(parts)


def _format_value(key: str, value: object) -> str:
    if (
        key == "priors"
        and isinstance(value, Mapping)
        and all(isinstance(pair, tuple) for pair in value.values())
    ):
        return ", ".join(f"prior of {get_symbol(name)} ({a:g}, {b:g})" for name, (a, b) in value.items())
    if value is True:
        return get_symbol(key)
    name = key if key in _PARAMETERS else get_symbol(key)  # the key `network` is not the scored parameter
    return f"{name} = {f'{value:,g}' if type(value) in (int, float) else value}"


def join_phrases(items: Iterable[str]) -> str:
    """For example "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
