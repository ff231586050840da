"""The lag-1 regression of the observed nodes, with own past and shared input separated from the graph.

Responses are whitened: with G = V Λ Vᵀ, the row of a target with weights w is w V √Λ plus white noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse.linalg import LinearOperator, cg

from bayesbar.data.raster import count_steps_into_trial
from bayesbar.data.statistics import Statistics
from bayesbar.families.mean_field.posterior.heteroscedasticity import compute_component_noise
from bayesbar.families.mean_field.posterior.lagged.factors import Factors, create_empty_factors, find_factors
from bayesbar.families.mean_field.posterior.spectrum import Spectrum

# With fewer, the least-squares weights of different sources are too strongly correlated to treat singly.
MIN_TRANSITIONS_PER_NODE = 5
_MIN_NODES = 3


class ContrastVariance(NamedTuple):
    """By component, the contrasts' sum of squares has mean σ² × degrees + B × gains."""

    squares: np.ndarray
    degrees: np.ndarray
    gains: np.ndarray


@dataclass(frozen=True, eq=False)
class LaggedRegression:
    """Build one with `regress_on_past`. Rows are the nodes that change state; others carry no evidence."""

    counts: Statistics
    spectrum: Spectrum
    nodes: np.ndarray  # indices
    is_long: bool  # whether single least-squares weights are usable
    past: np.ndarray  # V √Λ
    factors: Factors
    target_basis: np.ndarray  # (node, direction), orthonormal: the constant, then the loadings
    source_basis: np.ndarray  # (component, direction), orthonormal: the population, then the filters
    own_weights: np.ndarray  # each node's weight on itself, beyond its weight on the other nodes
    mean_response: np.ndarray  # by component, without the nodes' own past
    contrasts: np.ndarray  # the responses without the own past and without either basis
    contrast_variance: ContrastVariance  # the last entry is the residual
    noise: np.ndarray  # of each component, relative to the mean
    residual_noise: float
    target_variances: np.ndarray  # the residual variance of each target
    mean_variance: float  # the residual variance of the targets' mean

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @property
    def is_informative(self) -> bool:
        return self.n_nodes >= _MIN_NODES and self.past.shape[1] >= _MIN_NODES

    @cached_property
    def inverse_root(self) -> np.ndarray:
        """V / √Λ, which turns responses into least-squares weights."""
        return np.asarray(self.past / self.spectrum.eigenvalues)

    @cached_property
    def source_variances(self) -> np.ndarray:
        """Of a least-squares weight, per unit of target variance. Infinite for a repeated source."""
        variances = np.einsum("jk,jk,k->j", self.inverse_root, self.inverse_root, self.noise)
        is_identified = np.einsum("jk,jk->j", self.inverse_root, self.past) > 1 - 1e-6
        return np.where(is_identified, variances, np.inf)

    @cached_property
    def specific_variance(self) -> float:
        """The mean residual variance of a target, without what it shares with the others."""
        squares, degrees, _ = self.contrast_variance
        first = -1 if self.is_long else 0
        floor = 0.01 * self.target_variances.mean()
        return float(max(squares[first:].sum() / max(degrees[first:].sum(), 1e-9), floor))

    @cached_property
    def population_series(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred mean of the nodes before and after each transition."""
        rows = np.flatnonzero(count_steps_into_trial(self.counts.trial_lengths) > 0)
        past, future = (self.counts.population[index] / self.n_nodes for index in (rows - 1, rows))
        return past - past.mean(), future - future.mean()


def regress_on_past(counts: Statistics, spectrum: Spectrum, allow_factors: bool) -> LaggedRegression:
    """Costs O(N × rank), given the eigendecomposition in `spectrum`."""
    nodes = np.flatnonzero(counts.node_counts % counts.n_steps)
    n, n_nodes, eigenvalues = counts.n_transitions, len(nodes), spectrum.eigenvalues
    rank = len(eigenvalues)
    is_long = n >= MIN_TRANSITIONS_PER_NODE * n_nodes
    past = spectrum.vectors[nodes]
    past *= np.sqrt(eigenvalues)
    responses = spectrum.response_contrasts[nodes]
    responses += spectrum.shared / np.sqrt(spectrum.n_nodes)
    factors = create_empty_factors(n_nodes)
    if allow_factors and rank:
        factors = find_factors(past, responses if is_long else None, eigenvalues, n)
    target_basis = np.linalg.qr(np.c_[np.ones(n_nodes), factors.loadings])[0]
    predictors = past.T @ np.c_[np.ones(n_nodes), factors.filters]
    source_basis = orth(predictors / np.maximum(np.linalg.norm(predictors, axis=0), 1e-12), rcond=1e-6)

    # Sums of squares that the previous step leaves unexplained.
    future_rates = spectrum.future_rates[nodes]
    totals = n * future_rates * (1 - future_rates)
    residuals = totals - np.einsum("ik,ik->i", responses, responses)
    mean_response = responses.mean(axis=0)
    mean_total = n * np.var(counts.population[count_steps_into_trial(counts.trial_lengths) > 0] / n_nodes)
    mean_residual = mean_total - mean_response @ mean_response
    loadings = target_basis[:, 1:]
    factor_residual = np.sum((loadings.T @ past) ** 2) - np.sum((loadings.T @ responses) ** 2)
    contrast_residual = residuals.sum() - n_nodes * mean_residual - factor_residual

    responses -= target_basis @ (target_basis.T @ responses)
    responses -= (responses @ source_basis) @ source_basis.T
    own_weights, degrees, gains = _remove_own_past(responses, past, eigenvalues, target_basis, source_basis)
    mean_response -= own_weights @ past / n_nodes

    noise, residual_noise = _estimate_noise(spectrum, past, own_weights, mean_total)
    residual_dof = n - 1 - rank
    has_residual = residual_dof >= 0.1 * n  # otherwise the two ends of each trial would dominate it
    variance = ContrastVariance(
        np.r_[
            np.einsum("ik,ik->k", responses, responses) / noise,
            has_residual * max(contrast_residual, 0) / residual_noise,
        ],
        np.r_[degrees, has_residual * residual_dof * (n_nodes - target_basis.shape[1])],
        np.r_[gains / noise, 0],
    )
    target_variances = np.maximum(residuals / residual_dof, 0.01 * totals / n) if is_long else totals / n
    mean_variance = mean_residual / residual_dof / residual_noise if is_long else mean_total / n
    return LaggedRegression(
        counts,
        spectrum,
        nodes,
        is_long,
        past,
        factors,
        target_basis,
        source_basis,
        own_weights,
        mean_response,
        responses,
        variance,
        noise,
        residual_noise,
        np.maximum(target_variances, 0.5 / n),
        max(mean_variance, 0.5 / (n * n_nodes**2)),
    )


def _remove_own_past(
    contrasts: np.ndarray,
    past: np.ndarray,
    eigenvalues: np.ndarray,
    target_basis: np.ndarray,
    source_basis: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Subtract, in place, the least-squares fit of a free diagonal of weights.

    Returns that diagonal, and the degrees of freedom and the gain that remain in each component.
    """
    n_nodes, n_directions = target_basis.shape
    projected = past - (past @ source_basis) @ source_basis.T
    lengths = np.einsum("ik,ik->i", projected, projected) + 1e-6

    def multiply_gram(diagonal: np.ndarray) -> np.ndarray:
        shared = projected @ (projected.T @ (target_basis * diagonal[:, None]))
        return np.asarray(lengths * diagonal - np.einsum("if,if->i", target_basis, shared))

    shape = (n_nodes, n_nodes)
    own_weights, _ = cg(
        LinearOperator(shape, multiply_gram, dtype=float),
        np.einsum("ik,ik->i", contrasts, projected),
        rtol=1e-6,
        maxiter=30,
        M=LinearOperator(shape, lambda vector: vector / lengths, dtype=float),
    )
    contrasts -= own_weights[:, None] * projected
    contrasts += target_basis @ ((target_basis * own_weights[:, None]).T @ projected)

    leverages = np.sum(source_basis**2, axis=1)
    within_basis = source_basis.T @ (eigenvalues[:, None] * source_basis)
    gains = eigenvalues * (1 - 2 * leverages) + np.sum((source_basis @ within_basis) * source_basis, axis=1)
    own_shares = np.square(projected, out=projected)
    own_shares /= lengths[:, None]
    lost = own_shares.sum(axis=0)
    rows = n_nodes - n_directions
    gains = (rows - 2 * lost) * gains + (own_shares @ gains) @ own_shares
    return own_weights, np.maximum(rows * (1 - leverages) - lost, 0), np.maximum(gains, 0)


def _estimate_noise(
    spectrum: Spectrum, past: np.ndarray, own_weights: np.ndarray, mean_total: float
) -> tuple[np.ndarray, float]:
    """`compute_component_noise`, less the share that falls on the diagonal, which is not used."""
    steps, n_nodes = spectrum.steps, len(past)
    variances = np.einsum("ik,ik->i", past, past)
    # The slope of the next step's activity on this one's that is due to each node's own variance.
    own_slope = own_weights @ variances / max(n_nodes**2 * mean_total, variances.sum(), 1e-9)
    activity = np.average(steps.activity, weights=steps.sizes)
    own_noise = (
        own_slope * (1 - 2 * activity) * (steps.activity - activity) * steps.event_noise * spectrum.n_nodes
    )
    in_population = past.sum(axis=0) ** 2 / (spectrum.eigenvalues * n_nodes)
    return compute_component_noise(
        steps._replace(noise=steps.noise - own_noise), spectrum.eigenvalues, in_population
    )
