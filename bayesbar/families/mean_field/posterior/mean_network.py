"""The posterior mean of the weights and baselines, which a mean-field fit stores for prediction.

The transition probability is linear in both, so their means give the posterior predictive probability.
As in `Spectrum`, a row of weights w has the whitened responses w V √Λ.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesbar.families.mean_field.posterior.inputs import FitInputs
from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression


class WeightDraws(NamedTuple):
    """Draws of the law of a weight: `offset`, plus or minus `size` with probability `p`."""

    offset: np.ndarray
    size: np.ndarray
    p: np.ndarray


def sum_exact_networks(draws: dict[str, np.ndarray]) -> np.ndarray:
    """The sum over the exact sampler's draws of the (target, source) weights, with a column of baselines."""
    theta, excitatory = draws["theta"], draws["excitatory"].astype(float)
    size = (1 - draws["lam"])[:, None] / theta.shape[1]
    weights = np.einsum("dij,dj->ij", theta, size * (2 * excitatory - 1))
    return np.c_[weights, draws["mu"].sum() + np.einsum("dij,dj->i", theta, size * (1 - excitatory))]


def build_exact_predictor_group(mean_network: np.ndarray, nodes: pd.Index) -> xr.Dataset:
    return xr.Dataset(
        {
            "weights": (("target", "source"), mean_network[:, :-1]),
            "baseline": ("target", mean_network[:, -1]),
        },
        {"target": nodes, "source": nodes},
    )


def build_predictor_group(
    inputs: FitInputs,
    regression: LaggedRegression | None,
    draws: WeightDraws,
    excitatory: np.ndarray,
    edges: np.ndarray | None,
) -> xr.Dataset:
    """The group `predictor` under the collapsed or edgewise likelihood.

    `excitatory` and `edges` are posterior probabilities. `regression` is None under the paper's likelihoods.
    """
    spectrum, n_nodes = inputs.spectrum, inputs.counts.n_nodes
    vectors, roots, rates = spectrum.vectors, np.sqrt(spectrum.eigenvalues), spectrum.future_rates
    noise = float(np.mean(rates * (1 - rates))) if regression is None else regression.specific_variance
    noise = max(noise, 0.5 / spectrum.n_transitions)
    signs = 2 * excitatory - 1
    shared_row = draws.offset.mean() + np.mean(draws.size * draws.p) * signs
    own_weights = np.zeros(n_nodes)
    if regression is not None and inputs.assumptions == "robust":
        noise_variance = 1 / spectrum.n_transitions
        own_weights[regression.nodes] = _shrink_to_mean(regression.own_weights, noise_variance)

    # Ridge regression of each row about `shared_row`, with the gain averaged over the draws.
    residuals = vectors * -own_weights[:, None]
    residuals *= roots
    residuals += spectrum.response_contrasts
    residuals += spectrum.shared / np.sqrt(n_nodes) - shared_row @ vectors * roots
    signal = np.outer(draws.size**2 * draws.p * (1 - draws.p), spectrum.eigenvalues)
    gains = np.mean(signal / (signal + noise), axis=0)
    if edges is None:
        deviations = np.multiply(residuals, gains / roots, dtype=np.float32)
        residuals *= 1 - gains
    else:
        # Given a label, the edges' probabilities give the mean. To first order in the evidence, the
        # product of the two marginals lacks the ridge estimate times the label's variance.
        matrix = draws.size.mean() * signs * edges - np.mean(draws.size * draws.p) * signs
        matrix += (residuals * (gains / roots)) @ vectors.T * (1 - signs**2)
        deviations = np.zeros(residuals.shape, np.float32)
        residuals -= matrix @ vectors * roots
    if regression is not None:
        # Shared input and the common offset lie in the span of these two bases, and have flat priors.
        targets, sources = regression.target_basis, regression.source_basis
        coefficients = targets.T @ (residuals @ sources)[regression.nodes]
        deviations[regression.nodes] += (targets @ coefficients).astype(np.float32) @ (
            sources.T / roots
        ).astype(np.float32)
    del residuals

    left = np.c_[deviations, np.ones(n_nodes, np.float32)]
    right = np.c_[vectors.astype(np.float32), shared_row.astype(np.float32)]
    past = spectrum.past_rates
    baseline = _shrink_to_mean(rates, noise / spectrum.n_transitions) - own_weights * past
    baseline -= left @ (past @ right).astype(np.float32)
    group = xr.Dataset(coords={"target": inputs.counts.nodes, "source": inputs.counts.nodes})
    if edges is None and 2 * left.shape[1] < n_nodes:  # a short recording, whose factors are the smaller form
        group["target_factors"] = ("target", "component"), left
        group["source_factors"] = ("source", "component"), right
        group["own_weight"] = "target", own_weights
    else:
        weights = left @ right.T
        weights[np.diag_indices(n_nodes)] += own_weights
        if edges is not None:
            weights += matrix
            baseline -= matrix @ past
        group["weights"] = ("target", "source"), weights
    return group.assign(baseline=("target", baseline))


def _shrink_to_mean(values: np.ndarray, noise_variance: float) -> np.ndarray:
    """The positive-part James–Stein estimate of exchangeable means."""
    deviations = values - values.mean()
    noise = max(len(values) - 3, 0) * noise_variance
    return np.asarray(values - deviations * noise / max(deviations @ deviations, noise, 1e-300))
