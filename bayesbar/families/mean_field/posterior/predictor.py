"""The one-step-ahead predictor of a mean-field fit."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayesbar.data.raster import Raster
from bayesbar.inference.predictor import LinearPredictor, Predictor
from bayesbar.support.errors import InputError


@dataclass(frozen=True, eq=False)
class LowRankPredictor:
    """The identity link at lag 1, with the weights `target_factors @ source_factors.T` plus a diagonal."""

    target_factors: np.ndarray
    source_factors: np.ndarray
    own_weight: np.ndarray
    baseline: np.ndarray
    max_lag = 1

    def predict_probabilities(self, raster: Raster, rows: np.ndarray) -> np.ndarray:
        past = raster.x[rows - 1].astype(np.float32)
        products = past @ self.source_factors @ self.target_factors.T
        return np.asarray(products + past * self.own_weight + self.baseline)


def build_predictor(fit: xr.DataTree) -> Predictor:
    if "predictor" not in fit.children:
        raise InputError(
            "This mean-field fit has no group `predictor`, which bayesbar 0.1.0 did not store. "
            "Run fit_mean_field on its data again; settings_of(fit) gives its options and seed."
        )
    arrays = {str(name): variable.values for name, variable in fit["predictor"].to_dataset().items()}
    return LinearPredictor(**arrays) if "weights" in arrays else LowRankPredictor(**arrays)
