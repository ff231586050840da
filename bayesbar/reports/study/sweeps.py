"""The parts of a design in which one scenario value varies."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bayesbar.reports.study.view import View, describe_scenario
from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.analysis.rates import group_by


class Sweep(NamedTuple):
    """Scenarios of one [[scenario]] table that differ only in `key`, at their longest T."""

    key: str
    scenarios: list[Scenario]
    rows: pd.DataFrame  # metrics of the main parameter, with the key's value in the column "x"

    def describe_fixed_values(self) -> tuple[str, str]:
        """The sizes, and the other values."""
        scenario = self.scenarios[0]
        sizes = (
            f"N = {scenario.n_nodes:,}, " * (self.key != "n_nodes")
            + f"T = {self.rows['n_steps'].iloc[0]:,.0f}"
        )
        keys = [
            key for key in scenario.get_non_default_values() if key not in ("process", "n_nodes", self.key)
        ]
        return sizes, describe_scenario(scenario, keys)


def find_sweeps(view: View, key: str | None = None) -> Iterator[Sweep]:
    """The sweeps of `key`, or of every value but N."""
    metrics = view.select_main_rows(view.metrics[view.metrics["n_steps"] < math.inf])
    for block in view.design.blocks:
        values = {scenario.label: scenario.model_dump() for scenario in block.scenarios}
        block_rows = metrics[metrics["n_steps"].isin(block.n_steps) & metrics["method"].isin(block.methods)]
        names = next(iter(values.values()))
        for name in [name for name in names if name == key or (key is None and name != "n_nodes")]:
            others = {label: repr({**value, name: None}) for label, value in values.items()}
            for labels in group_by(values, others.__getitem__):
                if len(labels) < 2:
                    continue
                rows = block_rows[block_rows["scenario"].isin(labels)]
                rows = rows[rows["n_steps"] == rows["n_steps"].max()]
                if rows["scenario"].nunique() > 1:
                    swept = {label: values[label][name] for label in labels}
                    is_numeric = all(type(value) in (int, float) for value in swept.values())
                    rows = rows.assign(
                        x=rows["scenario"].map(swept if is_numeric else {k: str(v) for k, v in swept.items()})
                    )
                    scenarios = [view.design.scenarios[label] for label in labels]
                    yield Sweep(name, scenarios, rows.sort_values("x", kind="stable") if is_numeric else rows)
