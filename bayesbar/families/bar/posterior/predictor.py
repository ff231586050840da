"""The one-step-ahead predictor of a BAR fit."""

import numpy as np
import xarray as xr

from bayesbar.inference.predictor import LinearPredictor


def build_predictor(fit: xr.DataTree) -> LinearPredictor:
    """The link is linear, so the posterior mean network gives the posterior predictive probabilities."""
    return build_network_predictor(fit["network"].to_dataset())


def build_network_predictor(network: xr.Dataset) -> LinearPredictor:
    return LinearPredictor(np.asarray(network["weights"]), np.asarray(network["baseline"]))
