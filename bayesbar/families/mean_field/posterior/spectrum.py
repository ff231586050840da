"""The regression of each step on the one before, in the eigenbasis of the past."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from bayesbar.data.raster import Raster, count_steps_into_trial
from bayesbar.data.statistics import Statistics
from bayesbar.families.mean_field.posterior.heteroscedasticity import StepGroups

_RANK_TOLERANCE = 1e-10  # relative to the largest eigenvalue


@dataclass(frozen=True, eq=False)
class Spectrum:
    """With P and F the centred past and future, PᵀP = V diag(Λ) Vᵀ and E = FᵀP V Λ^(−1/2)."""

    n_transitions: int
    past_rates: np.ndarray
    future_rates: np.ndarray
    eigenvalues: np.ndarray  # Λ: the positive ones, ascending
    vectors: np.ndarray  # V: (node, component)
    shared: np.ndarray  # √N times the mean of E over targets
    response_contrasts: np.ndarray  # E about that mean
    contrasts: np.ndarray  # their sum of squares
    contrast_total: float  # F's sum of squares about each step's mean
    steps: StepGroups

    @property
    def n_nodes(self) -> int:
        return len(self.past_rates)


def compute_spectrum(counts: Statistics, raster: Raster | None) -> Spectrum:
    """From the count matrices or, where there are none, from the raster's smaller n × n form."""
    n, n_nodes = counts.n_transitions, counts.n_nodes
    if counts.pairs is None and raster is not None:
        rows = raster.past_rows
        past_rates, future_rates = raster.x[rows].mean(axis=0), raster.x[rows + 1].mean(axis=0)
        past = raster.x[rows] - past_rates
        eigenvalues, steps = _find_positive_eigenpairs(past @ past.T)
        vectors = past.T @ steps
        vectors /= np.sqrt(eigenvalues)
        del past
        responses = (raster.x[rows + 1] - future_rates).T @ steps
    else:
        pairs = counts.get_pair_counts()
        past_rates, future_rates = pairs.past_counts / n, pairs.future_counts / n
        gram, cross = counts.centred_products()
        eigenvalues, vectors = _find_positive_eigenpairs(gram)
        responses = cross @ vectors
        responses /= np.sqrt(eigenvalues)
    means = responses.mean(axis=0)
    responses -= means
    population = counts.population[count_steps_into_trial(counts.trial_lengths) > 0]
    total = n * (np.sum(future_rates * (1 - future_rates)) - population.var() / n_nodes)
    contrasts = np.einsum("ik,ik->k", responses, responses)
    return Spectrum(
        n,
        past_rates,
        future_rates,
        eigenvalues,
        vectors,
        np.sqrt(n_nodes) * means,
        responses,
        contrasts,
        float(total),
        StepGroups.from_counts(counts),
    )


def _find_positive_eigenpairs(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
    first = np.searchsorted(values, _RANK_TOLERANCE * max(values[-1], 1))
    return values[first:], vectors[:, first:]
