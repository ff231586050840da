"""A fit, as its report reads it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.families.registry import get_model
from bayesbar.families.specs import ModelSpec
from bayesbar.reports.canvas import Canvas
from bayesbar.reports.fit.statements import is_density_undetermined
from bayesbar.support.provenance import settings_of


@dataclass(frozen=True)
class FitView:
    fit: xr.DataTree
    canvas: Canvas = field(default_factory=Canvas)

    def get_group(self, name: str) -> xr.Dataset:
        """A group, which is empty if the fit does not have it."""
        return self.fit[name].to_dataset() if name in self.fit.children else xr.Dataset()

    @cached_property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.fit)

    @property
    def model(self) -> ModelSpec:
        return get_model(self.settings["model"])

    @cached_property
    def network(self) -> xr.Dataset:
        """The group `network`. Without a density p, every edge is present and has no probability to show."""
        network = self.get_group("network")
        return network if "p" in self.parameters else network.drop_vars("edge_probability", errors="ignore")

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.get_group("constant_data")["node"].values

    @cached_property
    def rates(self) -> np.ndarray:
        return self.get_group("constant_data")["rate"].values

    @cached_property
    def checks(self) -> pd.DataFrame:
        """A row for each check, by descending score / limit; none if the model was not checked."""
        if not (checks := self.get_group("checks")):
            return pd.DataFrame({"check": [], "passed": np.array([], bool)})
        rows = checks.drop_dims("node").drop_vars("adequate").to_dataframe().reset_index()
        return rows.assign(severity=rows["score"] / rows["limit"]).sort_values("severity", ascending=False)

    @property
    def failed(self) -> pd.DataFrame:
        return self.checks[~self.checks["passed"]]

    @property
    def paper_posterior(self) -> xr.Dataset | None:
        """The draws under the paper's assumptions, if the fit has them and the data allow them."""
        paper = self.get_group("paper")
        return paper if paper and paper["adequate"] else None

    @property
    def parameters(self) -> list[str]:
        return [name for name in self.model.parameters if name in self.fit["posterior"]]

    @property
    def caveat(self) -> str:
        """The prefix of every estimate's caption, since a figure or a table may be copied from the page."""
        if len(self.failed):
            return "The model does not fit, so this does not describe the network. "
        return "The data do not determine the density p. " * is_density_undetermined(self.fit)
