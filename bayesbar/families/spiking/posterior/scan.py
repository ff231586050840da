"""Each pair's Bayes factors over a grid of edge responses and sizes."""

from typing import NamedTuple

import numpy as np

from bayesbar.families.spiking.posterior.laplace import Background, BackgroundFit, compute_dot, fit_background
from bayesbar.support.kernels import VECTOR_MATH, compile_kernel

_NEGLIGIBLE_LOG_RATIO = 16.0
_MIN_REVERSE_PROBABILITY = 0.02  # below this, the reverse edge is not conditioned on
_REFIT_LOG_FACTOR = 0.5  # above this, the background is refitted with the best edge
_SIZE_REFINEMENTS = 1.16 ** np.linspace(-1, 1, 9)  # spans the gap between neighbouring grid sizes


class EdgeGrid(NamedTuple):
    """Candidate edges: the target's intensity is multiplied by exp(size × response(lag))."""

    responses: np.ndarray  # (response, lag from 0)
    supports: np.ndarray  # (response, 2): the first and one past the last lag that is not 0
    sizes: np.ndarray  # signed: the excitatory half, then the inhibitory half
    excess_gains: np.ndarray  # (response, lag from 0, size): the factor less 1


class EdgePrior(NamedTuple):
    """The priors of effects. Component 0 is an edge and 1 an absent edge; sign 0 is excitatory."""

    response_weights: np.ndarray  # (component, sign, response), summing to 1 over responses
    size_weights: np.ndarray  # (component, size); an absent edge has the remainder at size 0
    log_odds: float  # of an edge


class PairEvidence(NamedTuple):
    """Evidence for an effect against none. Each array starts with (pair, direction)."""

    log_scale: np.ndarray  # the log of a factor that was taken out of the next two arrays
    by_size: np.ndarray  # (…, component, size) Bayes factors, averaged over responses
    by_response: np.ndarray  # (…, component, sign × response) Bayes factors, summed over the size weights
    best_response: np.ndarray
    best_size: np.ndarray  # refined between the grid's sizes
    misfit: np.ndarray  # (pair,) Pearson's statistic about the background and the best edges

    def select(self, rows: np.ndarray | slice) -> PairEvidence:
        """The evidence of some pairs. A slice gives views."""
        return PairEvidence(*(array[rows] for array in self))


@compile_kernel(fastmath=VECTOR_MATH)
def _scan_edges(
    counts: np.ndarray, fit: BackgroundFit, gain: np.ndarray, offset: float, grid: EdgeGrid, out: np.ndarray
) -> None:
    """Raise out[response, size] to `offset` plus the log evidence of that edge in place of `gain`.

    `gain` is the edge that `fit` includes, over lags from 0. A change δ in the log mean costs
    Φ(δ) = Σ mean (exp δ − 1 − δ). The background absorbs all but a share ρ of it, which leaves Φ(ρδ)/ρ.
    That is exact for a fixed background and to second order in δ.
    """
    center, rank = len(gain) - 1, len(fit.whitened_basis)
    mean, log_gain, weighted_basis = fit.mean[center:], np.log(gain), np.empty((center + 1, rank))
    fitted_shift, shift, excess = np.zeros(rank), np.empty(rank), np.empty(len(grid.sizes))
    fitted_cost, fitted_square = 0.0, 0.0
    for lag in range(1, center + 1):
        offset -= (counts[center + lag] - mean[lag]) * log_gain[lag]
        fitted_cost += mean[lag] * (1 / gain[lag] - 1 + log_gain[lag])
        fitted_square += mean[lag] * log_gain[lag] ** 2
        for row in range(rank):
            weighted_basis[lag, row] = fit.whitened_basis[row, center + lag] * mean[lag]
            fitted_shift[row] += weighted_basis[lag, row] * log_gain[lag]
    fitted_norm = compute_dot(fitted_shift, fitted_shift)
    for response in range(len(out)):
        shift[:], excess[:], mass, score, square, cross = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for lag in range(grid.supports[response, 0], grid.supports[response, 1]):
            height, level = grid.responses[response, lag], mean[lag] / gain[lag]
            mass, score = mass + mean[lag] * height, score + (counts[center + lag] - mean[lag]) * height
            square, cross = square + mean[lag] * height**2, cross + mean[lag] * height * log_gain[lag]
            for row in range(rank):
                shift[row] += weighted_basis[lag, row] * height
            for index in range(len(excess)):
                excess[index] += level * grid.excess_gains[response, lag, index]
        norm, overlap = compute_dot(shift, shift), compute_dot(shift, fitted_shift)
        for index in range(len(excess)):
            size = grid.sizes[index]
            quadratic = abs(size * (size * square - 2 * cross) + fitted_square) + 1e-6
            share = max(1 - (size * (size * norm - 2 * overlap) + fitted_norm) / quadratic, 0.0)
            root = np.sqrt((2 * abs(excess[index] - size * mass + fitted_cost) + 1e-6) / quadratic)
            # Φ(ρδ) over its quadratic term is about root^(2ρ); this rational form is exact at ρ = 0, ½, 1.
            ratio = root * (1 + share * (root - 1)) / (root + share * (1 - root))
            value = offset + size * score - share * quadratic * ratio / 2
            out[response, index] = max(out[response, index], value)


@compile_kernel(fastmath=VECTOR_MATH)
def _marginalize(table: np.ndarray, prior: EdgePrior, sums: np.ndarray) -> tuple[float, float, int, int]:
    """Fill `sums` with the factors by size and then by response, from a table of log Bayes factors.

    Returns their log scale, the log Bayes factor of any edge, and the best response and size indices.
    """
    n_responses, n_sizes = table.shape
    scale, best, best_response, best_size = 0.0, -1.0, 0, 0
    for value in table.ravel():
        scale = max(scale, value)
    sums[:] = 0
    for response in range(n_responses):
        for sign in range(2):
            edge_weight, null_weight = (
                prior.response_weights[0, sign, response],
                prior.response_weights[1, sign, response],
            )
            edge_total, null_total = 0.0, 0.0
            for size in range(sign * n_sizes // 2, (sign + 1) * n_sizes // 2):
                if table[response, size] > scale - _NEGLIGIBLE_LOG_RATIO:
                    factor = np.exp(np.float32(table[response, size] - scale))
                    sums[0, size] += edge_weight * factor
                    sums[1, size] += null_weight * factor
                    weighted = prior.size_weights[0, size] * factor
                    edge_total, null_total = (
                        edge_total + weighted,
                        null_total + prior.size_weights[1, size] * factor,
                    )
                    if edge_weight * weighted > best:
                        best, best_response, best_size = edge_weight * weighted, response, size
            column = n_sizes + sign * n_responses + response
            sums[0, column], sums[1, column] = edge_total, null_total
    return (
        scale,
        scale + np.log(compute_dot(prior.size_weights[0], sums[0]) + 1e-300),
        best_response,
        best_size,
    )


@compile_kernel()
def _apply_gain(expected: np.ndarray, gain: np.ndarray, direction: int) -> np.ndarray:
    """A copy of `expected`, times `gain` over the positive lags (direction 1) or the negative ones (−1)."""
    result = expected.copy()
    for lag in range(len(gain)):
        result[len(gain) - 1 + direction * lag] *= gain[lag]
    return result


@compile_kernel()
def _refine_size(counts: np.ndarray, mean: np.ndarray, response: np.ndarray, size: float) -> float:
    """The most likely size near `size`, for a fixed background `mean`. All arrays run over lags from 0."""
    best, best_size = -np.inf, size
    for ratio in _SIZE_REFINEMENTS:
        value = 0.0
        for lag in range(len(response)):
            if response[lag] > 0:
                value += counts[lag] * size * ratio * response[lag] - mean[lag] * np.exp(
                    size * ratio * response[lag]
                )
        if value > best:
            best, best_size = value, size * ratio
    return best_size


@compile_kernel()
def _evaluate_direction(
    counts: np.ndarray,
    expected: np.ndarray,
    null_fit: BackgroundFit,
    background: Background,
    grid: EdgeGrid,
    prior: EdgePrior,
    sums: np.ndarray,
) -> tuple[float, float, int, float, BackgroundFit]:
    """The log scale of `sums`, the log Bayes factor, the best response and size, and their fit."""
    center = len(counts) // 2
    table, gain = np.full((len(grid.responses), len(grid.sizes)), -np.inf), np.ones(center + 1)
    _scan_edges(counts, null_fit, gain, 0.0, grid, table)
    scale, log_factor, response, size = _marginalize(table, prior, sums)
    fit, refined_size = null_fit, grid.sizes[size]
    for _ in range(3 if log_factor > _REFIT_LOG_FACTOR else 0):
        gain = np.exp(grid.sizes[size] * grid.responses[response])
        fit = fit_background(
            counts, _apply_gain(expected, gain, 1), background, np.empty(len(background.ranks))
        )
        refined_size = _refine_size(
            counts[center:], fit.mean[center:] / gain, grid.responses[response], grid.sizes[size]
        )
        _scan_edges(counts, fit, gain, fit.log_evidence - null_fit.log_evidence, grid, table)
        previous = response, size
        scale, log_factor, response, size = _marginalize(table, prior, sums)
        if (response, size) == previous:
            break
        refined_size = grid.sizes[size]
    return scale, log_factor, response, refined_size, fit


@compile_kernel()
def _reverse_fit(fit: BackgroundFit) -> BackgroundFit:
    return BackgroundFit(fit.log_evidence, fit.mean[::-1].copy(), fit.whitened_basis[:, ::-1].copy())


@compile_kernel()
def evaluate_pairs(
    counts: np.ndarray,
    expected: np.ndarray,
    background: Background,
    grid: EdgeGrid,
    prior: EdgePrior,
    out: PairEvidence,
) -> None:
    """Fill `out` from (pair, lag) arrays. Direction 0 acts at positive lags, and 1 at negative ones.

    A bump on one side resembles a dip on the other. So each direction's Bayes factors are averaged over
    the presence of the reverse edge, with that edge's probability when it is the only one.
    """
    n_responses, n_sizes = len(grid.responses), len(grid.sizes)
    sums, conditional_sums = (
        np.empty((2, 2, n_sizes + 2 * n_responses)),
        np.empty((2, n_sizes + 2 * n_responses)),
    )
    for pair in range(len(counts)):
        sides = (counts[pair].copy(), counts[pair, ::-1].copy())
        baselines = (expected[pair].copy(), expected[pair, ::-1].copy())
        null_fit = fit_background(sides[0], baselines[0], background, np.empty(len(background.ranks)))
        alone = (
            _evaluate_direction(sides[0], baselines[0], null_fit, background, grid, prior, sums[0]),
            _evaluate_direction(
                sides[1], baselines[1], _reverse_fit(null_fit), background, grid, prior, sums[1]
            ),
        )
        out.misfit[pair] = np.inf
        for direction in range(2):
            scale, _, response, size, fit = alone[direction]
            _, reverse_log_factor, reverse_response, reverse_size, _ = alone[1 - direction]
            reverse_log_odds = reverse_log_factor + prior.log_odds
            weight, conditional_weight = 1.0, 0.0
            conditional_sums[:] = 0
            if reverse_log_odds > np.log(_MIN_REVERSE_PROBABILITY) and reverse_log_factor > _REFIT_LOG_FACTOR:
                gain = np.exp(reverse_size * grid.responses[reverse_response])
                baseline = _apply_gain(baselines[direction], gain, -1)
                reverse_fit = fit_background(
                    sides[direction], baseline, background, np.empty(len(background.ranks))
                )
                given = _evaluate_direction(
                    sides[direction], baseline, reverse_fit, background, grid, prior, conditional_sums
                )
                log_absent = -np.logaddexp(0.0, reverse_log_odds)
                log_present = log_absent + reverse_log_odds
                if log_present + given[1] > log_absent + alone[direction][1]:
                    response, size, fit = given[2], given[3], given[4]
                mixed_scale = max(scale + log_absent, given[0] + log_present)
                weight = np.exp(scale + log_absent - mixed_scale)
                conditional_weight, scale = np.exp(given[0] + log_present - mixed_scale), mixed_scale
            for component in range(2):
                for index in range(sums.shape[2]):
                    value = (
                        weight * sums[direction, component, index]
                        + conditional_weight * conditional_sums[component, index]
                    )
                    if index < n_sizes:
                        out.by_size[pair, direction, component, index] = value
                    else:
                        out.by_response[pair, direction, component, index - n_sizes] = value
            out.log_scale[pair, direction] = scale
            out.best_response[pair, direction], out.best_size[pair, direction] = response, size
            misfit = 0.0
            for lag in range(len(fit.mean)):
                misfit += (sides[direction][lag] - fit.mean[lag]) ** 2 / (fit.mean[lag] + 1)
            out.misfit[pair] = min(out.misfit[pair], misfit)
