"""The moments of a raster that the moment estimator inverts."""

import numpy as np

from bayesbar.data.statistics import Statistics
from bayesbar.support.kernels import compile_kernel


def sample_moments(counts: Statistics, block: int, n_population: int) -> tuple[float, float, float]:
    """(m̂, v̂, ŵ) of Chevallier, Löcherbach and Ost's equations 3 and 4. No block crosses a trial's end.

    They are those of a network of `n_population` nodes, of which `counts` holds a sample.
    """
    n, t = counts.n_nodes, counts.n_steps
    mean_count = float(counts.node_counts.mean())
    m = mean_count / t
    # Equation 3, rearranged so that no large squares cancel.
    v = (t + 1) * n / t**3 * (counts.node_counts.var() - mean_count * (t - mean_count) / (t + 1))

    def compute_block_variance(length: int) -> float:
        deviations = _sum_blocks(counts.population, counts.trial_lengths, length) / n - length * m
        # The paper divides by T. The ends of trials that fit no block must not count as well.
        return float(n * np.sum(deviations**2) / (len(deviations) * length + t % length))

    w = 2 * compute_block_variance(2 * block) - compute_block_variance(block)
    if n_population > n:  # a sample of K nodes has K/N of the variance beyond that of independent nodes
        v, w = v * n_population / n, m * (1 - m) + (w - m * (1 - m)) * n_population / n
    return m, float(v), w


@compile_kernel()
def _sum_blocks(population: np.ndarray, trial_lengths: np.ndarray, block_length: int) -> np.ndarray:
    """The sum of `population` over each whole block of each trial."""
    sums = np.empty((trial_lengths // block_length).sum(), np.int64)
    block_index = trial_start = 0
    for trial_length in trial_lengths:
        for start in range(trial_start, trial_start + trial_length - block_length + 1, block_length):
            total = 0
            for t in range(start, start + block_length):
                total += population[t]
            sums[block_index] = total
            block_index += 1
        trial_start += trial_length
    return sums


def compute_population_autocorrelation(counts: Statistics, n_population: int) -> float:
    """The lag-1 autocorrelation of the whole network's activity, which tends to γp(r₊ − r₋)."""
    centred = counts.population - counts.population.mean()
    products = np.delete(centred[:-1] * centred[1:], np.cumsum(counts.trial_lengths)[:-1] - 1)
    if not centred.any():
        return 0.0
    variance = centred.var()
    if n_population > counts.n_nodes:
        m = counts.population.mean() / counts.n_nodes
        independent = counts.n_nodes * m * (1 - m)
        variance = independent * counts.n_nodes / n_population + max(variance - independent, 0)
    return float(products.mean() / variance)
