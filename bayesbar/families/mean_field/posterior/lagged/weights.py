"""Least-squares weights of a long recording, without the shared input, and their sampling variances.

Weights are multiplied by the number of observed nodes K, so that an edge has size (1 − λ) K/N.
Each projection is rescaled to its leave-one-out form, which is unbiased for the entry itself.
"""

from typing import NamedTuple

import numpy as np

from bayesbar.families.mean_field.posterior.lagged.regression import LaggedRegression

_MIN_RETAINED = 0.05  # floor of one minus a leverage


class ColumnMeans(NamedTuple):
    """Each source's mean weight on the other nodes."""

    values: np.ndarray
    variances: np.ndarray  # infinite for a source that carries no evidence
    shared_variances: np.ndarray  # the part that is not the mean of the entries' own noise


class Weights(NamedTuple):
    """(target, source) arrays. The diagonal has infinite variance."""

    values: np.ndarray
    variances: np.ndarray
    retained: np.ndarray  # one minus the entry's leverage in the projections


def compute_column_means(regression: LaggedRegression) -> ColumnMeans:
    n_nodes, scale = regression.n_nodes, regression.counts.n_nodes
    values = scale * regression.inverse_root @ regression.mean_response
    specific = regression.specific_variance / n_nodes
    unit = scale**2 * regression.source_variances
    is_usable = np.isfinite(unit)
    unit = np.where(is_usable, unit, 0)
    shared = unit * (regression.mean_variance - specific)
    if regression.factors.filters.size and is_usable.sum() > regression.target_basis.shape[1] + 1:
        root = 1 / np.sqrt(unit[is_usable])
        design = np.c_[np.ones(n_nodes), regression.factors.filters][is_usable] * root[:, None]
        profiles = np.linalg.qr(design)[0][:, 1:]
        leverages = np.minimum(np.sum(profiles**2, axis=1), 1 - _MIN_RETAINED)
        mean = np.average(values[is_usable], weights=root**2)
        residuals = (values[is_usable] - mean) * root
        residuals -= profiles @ (profiles.T @ residuals)
        values[is_usable] = mean + residuals / (1 - leverages) / root
        shared[is_usable] += leverages / (1 - leverages) * np.mean(residuals**2) / root**2
    own = unit * specific * n_nodes / (n_nodes - 1)
    variances = np.where(is_usable, np.maximum(own + shared, 0.1 * own), np.inf)
    return ColumnMeans(values, variances, np.maximum(shared, 0))


def compute_weights(regression: LaggedRegression, columns: ColumnMeans, index: np.ndarray) -> Weights:
    """The weights among the regression's rows `index`."""
    spectrum, scale = regression.spectrum, regression.counts.n_nodes
    inverse_root, source_variances = regression.inverse_root[index], regression.source_variances[index]
    target_variances = regression.target_variances[index]
    target_variances = target_variances * regression.specific_variance / regression.target_variances.mean()
    if not regression.factors.filters.size:
        # Without shared input no projection is needed, and the rows' sums remain as evidence.
        responses = spectrum.response_contrasts[regression.nodes[index]]
        values = scale * (responses + spectrum.shared / np.sqrt(scale)) @ inverse_root.T
        variances, retained = scale**2 * np.outer(target_variances, source_variances), np.ones_like(values)
    else:
        # Shared input is removed in the sources' own coordinates, where the graph's entries are independent.
        source_basis = np.linalg.qr(np.c_[np.ones(regression.n_nodes), regression.factors.filters])[0]
        inverse_root = inverse_root - source_basis[index] @ (source_basis.T @ regression.inverse_root)
        source_retained, target_retained = (
            np.maximum(1 - np.sum(basis**2, axis=1), _MIN_RETAINED)
            for basis in (source_basis[index], regression.target_basis[index, 1:])
        )
        retained = np.outer(target_retained, source_retained)
        contrasts = scale * regression.contrasts[index] @ inverse_root.T
        projected = np.einsum("jk,jk,k->j", inverse_root, inverse_root, regression.noise)
        projected = np.where(np.isfinite(source_variances), projected, np.inf)
        variances = scale**2 * np.outer(target_variances / target_retained, projected / source_retained**2)
        values = columns.values[index] + contrasts / retained
    np.fill_diagonal(variances, np.inf)
    np.fill_diagonal(values, 0)
    return Weights(values, variances, retained)
