"""The estimates, grouped into the replicates of one scenario, length, method and parameter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesbar.simulation.scenario import Scenario
from bayesbar.studies.analysis.uncertainty import Linearised, linearise_log_rms
from bayesbar.studies.design.study_file import Design


class Cell(NamedTuple):
    """The replicates in which a method succeeded."""

    scenario: Scenario
    n_steps: float
    method: str
    parameter: str
    columns: dict[str, np.ndarray]

    def get_key(self) -> dict[str, object]:
        """The columns that identify it in a table."""
        return {
            "scenario": self.scenario.label,
            "n_nodes": self.scenario.n_nodes,
            "n_steps": self.n_steps,
            "method": self.method,
            "parameter": self.parameter,
        }

    def compute_log_rms(self, column: str, replicate_subset: np.ndarray | None = None) -> Linearised | None:
        """The log of the root mean square of `error` or `sd`, optionally over `replicate_subset`."""
        replicates, values = self.columns["replicate"], self.columns[column]
        mask = ~np.isnan(values) & (
            True if replicate_subset is None else np.isin(replicates, replicate_subset)
        )
        return linearise_log_rms(self.scenario.label, replicates[mask], values[mask])


def iterate_cells(estimates: pd.DataFrame, design: Design) -> Iterator[Cell]:
    """The cells, in the order of the estimates."""
    columns = {
        str(name): column.to_numpy() for name, column in estimates.select_dtypes(["number", "bool"]).items()
    }
    groups = estimates.groupby(["scenario", "n_steps", "method", "parameter"], sort=False).indices
    for (scenario, n_steps, method, parameter), rows in sorted(groups.items(), key=lambda item: item[1][0]):
        if parameter:
            values = {name: column[rows] for name, column in columns.items()}
            yield Cell(design.scenarios[scenario], float(n_steps), method, parameter, values)
