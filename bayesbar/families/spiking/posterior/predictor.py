"""The one-step-ahead predictor of a spiking fit: each unit's hazard, times the mean gain of its edges."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import sparse

from bayesbar.data.raster import Raster
from bayesbar.families.spiking.posterior.grid import compute_gains
from bayesbar.families.spiking.posterior.inputs import SpikingInputs
from bayesbar.families.spiking.posterior.intensity import Edges, estimate_hazards

_MIN_EDGE_PROBABILITY = 0.05  # less probable edges are left out, so that the group stays sparse


@dataclass(frozen=True, eq=False)
class HazardPredictor:
    """It reads as much history as the trial has, so one earlier row suffices."""

    hazard: np.ndarray  # (target, steps since its last spike); column 0 is for no spike yet
    log_gains: sparse.csr_array  # (source, (lag − 1) × N + target)
    max_lag = 1

    def predict_probabilities(self, raster: Raster, rows: np.ndarray) -> np.ndarray:
        n, max_age = raster.n_nodes, self.hazard.shape[1] - 1
        first, stops = max(int(rows.min()) - max_age, 0), np.cumsum(raster.trial_lengths)
        past, offsets = raster.x[first : rows.max()], rows - first
        trial_steps = rows - (stops - raster.trial_lengths)[np.searchsorted(stops, rows, "right")]

        positions = np.arange(1, len(past) + 1, dtype=np.int32)[:, None]
        after_spike = np.maximum.accumulate(past * positions, axis=0)[offsets - 1]
        ages = offsets[:, None] + 1 - after_spike
        is_observed = (after_spike > 0) & (ages <= np.minimum(trial_steps, max_age)[:, None])
        ages = np.where(is_observed, ages, np.where(trial_steps < max_age, 0, max_age)[:, None])

        steps, sources = np.nonzero(past)
        effects = self.log_gains[sources].tocoo()
        sites = (steps[effects.row] + 1) * n + effects.col
        ends = np.minimum(stops[np.searchsorted(stops, steps + first, "right")] - first, len(past) + 1)
        is_in_trial = sites < ends[effects.row] * n
        log_gain = np.bincount(sites[is_in_trial], effects.data[is_in_trial], (len(past) + 1) * n)
        return np.asarray(self.hazard[np.arange(n), ages] * np.exp(log_gain.reshape(-1, n)[offsets]))


def build_predictor_group(inputs: SpikingInputs, network: xr.Dataset) -> xr.Dataset:
    """An edge's gain is averaged over its presence, at its best size and response."""
    evidence = inputs.evidence
    probabilities = evidence.to_pairs(network["edge_probability"].values)
    pairs, directions = np.nonzero(probabilities > _MIN_EDGE_PROBABILITY)
    best = compute_gains(evidence.pairs.select(pairs), evidence.grid, np.ones((len(pairs), 2), bool))
    gains = 1 + probabilities[pairs, directions, None] * (best[np.arange(len(pairs)), directions] - 1)
    ends = np.column_stack([evidence.first, evidence.second])
    edges = Edges(ends[pairs, directions], ends[pairs, 1 - directions], gains)
    return xr.Dataset(
        {
            "hazard": (("node", "age"), estimate_hazards(inputs.spikes, inputs.bin_width, edges)),
            "gain": (("edge", "lag"), gains[:, 1:].astype(np.float32)),
            "target_index": ("edge", edges.targets),
            "source_index": ("edge", edges.sources),
        },
        {"node": inputs.raster.nodes.to_numpy(), "lag": np.arange(1, gains.shape[1])},
    )


def build_predictor(fit: xr.DataTree) -> HazardPredictor:
    group = fit["predictor"].to_dataset()
    n, n_lags = group.sizes["node"], group.sizes["lag"]
    log_gains = np.log(group["gain"].values)
    edges, lags = np.nonzero(log_gains)
    indices = group["source_index"].values[edges], lags * n + group["target_index"].values[edges]
    return HazardPredictor(
        group["hazard"].values, sparse.csr_array((log_gains[edges, lags], indices), (n, n_lags * n))
    )
