"""What the shared checks need of a fitted model: its one-step-ahead probabilities."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesbar.data.raster import Raster


class Predictor(Protocol):
    """A conditional law of each step given the `max_lag` steps before it, with any link function."""

    @property
    def max_lag(self) -> int: ...

    def predict_probabilities(self, raster: Raster, rows: np.ndarray) -> np.ndarray:
        """(row, node) probabilities that `raster.x[rows]` is 1, from earlier rows only.

        Each of `rows` must be at least `max_lag` steps into its trial.
        """


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The identity link at lag 1. Unconstrained `weights` can give values outside [0, 1]."""

    weights: np.ndarray  # (target, source), or (1, source) if all targets share one row
    baseline: np.ndarray  # (target,)
    max_lag = 1

    def predict_probabilities(self, raster: Raster, rows: np.ndarray) -> np.ndarray:
        products = raster.x[rows - 1].astype(np.float32) @ self.weights.T.astype(np.float32)
        return np.asarray(products + self.baseline.astype(np.float32))
