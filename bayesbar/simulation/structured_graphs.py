"""Graphs with independent edges of unequal probability. Each has the expected density that it is given."""

import numpy as np

from bayesbar.simulation.graphs import allocate_graph, erdos_renyi
from bayesbar.support.errors import InputError
from bayesbar.support.kernels import compile_kernel
from bayesbar.support.randomness import WORD_RANGE, create_generator, derive_stream_key, generate_random_word


def draw_sparse_graph(n_nodes: int, mean_degree: float, seed: int, symmetric: bool = False) -> np.ndarray:
    """An Erdős–Rényi graph of density mean_degree / N."""
    return erdos_renyi(n_nodes, mean_degree / n_nodes, seed, symmetric)


def compute_block_probabilities(
    n_nodes: int, p: float, n_blocks: int, block_contrast: float
) -> tuple[float, float]:
    """The probabilities of an edge between blocks and within one."""
    within_fraction = float(np.sum(np.bincount(np.arange(n_nodes) % n_blocks) ** 2)) / n_nodes**2
    between = p * (1 - block_contrast)
    within = between + p * block_contrast / within_fraction
    if within > 1 + 1e-12:
        raise InputError(
            f"With p = {p:g}, n_blocks = {n_blocks} and block_contrast = {block_contrast:g}, an edge within "
            f"a block has probability {within:.4g}, which exceeds 1. Lower one of them."
        )
    return between, within


def draw_block_graph(
    n_nodes: int, p: float, n_blocks: int, block_contrast: float, seed: int, symmetric: bool = False
) -> np.ndarray:
    """A stochastic block model with equal blocks. Between them, the density is p (1 − block_contrast)."""
    between, within = compute_block_probabilities(n_nodes, p, n_blocks, block_contrast)
    blocks = create_generator(seed, "blocks").permutation(n_nodes) % n_blocks
    graph, ones = allocate_graph(n_nodes), np.ones(n_nodes)
    _draw_edges(graph, derive_stream_key(seed, "graph"), ones, ones, blocks, between, within, symmetric)
    return graph


def draw_degree_corrected_graph(
    n_nodes: int, p: float, tail_index: float, heavy_degrees: str, seed: int, symmetric: bool = False
) -> np.ndarray:
    """Edge probabilities min(1, c uᵢ vⱼ), where c makes their mean p.

    A node has one Pareto propensity. It is u if `heavy_degrees` is "in", v if "out", and both if "both".
    """
    propensities = 1 + create_generator(seed, "propensities").pareto(tail_index, n_nodes)
    graph, ones, blocks = allocate_graph(n_nodes), np.ones(n_nodes), np.zeros(n_nodes, np.int64)
    targets = ones if heavy_degrees == "out" else propensities
    sources = ones if heavy_degrees == "in" else propensities
    scale = _solve_scale(targets, sources, p)
    _draw_edges(graph, derive_stream_key(seed, "graph"), targets, sources, blocks, scale, scale, symmetric)
    return graph


def _solve_scale(targets: np.ndarray, sources: np.ndarray, p: float) -> float:
    """The c at which min(1, c uᵢ vⱼ) has mean p, for u, v ≥ 1."""
    targets, sources = np.sort(targets), np.sort(sources)
    sums, scale = np.r_[0, np.cumsum(sources)], 0.0
    uncapped_counts = np.full(len(targets), len(sources))
    # The mean is concave and piecewise linear in c, so Newton's method from 0 ends exactly at the root.
    while slope := float(targets @ sums[uncapped_counts]):
        capped_count = len(targets) * len(sources) - uncapped_counts.sum()
        if (next_scale := (p * len(targets) * len(sources) - capped_count) / slope) <= scale:
            break
        scale = float(next_scale)
        with np.errstate(over="ignore"):  # at a tiny p no probability is capped
            uncapped_counts = np.searchsorted(sources, 1 / (scale * targets))
    return scale


@compile_kernel()
def _draw_edges(
    graph: np.ndarray,
    key: np.uint64,
    targets: np.ndarray,
    sources: np.ndarray,
    blocks: np.ndarray,
    between: float,
    within: float,
    symmetric: bool,
) -> None:
    n = len(graph)
    for i in range(n):
        row, target, block = graph[i], targets[i] * WORD_RANGE, blocks[i]
        for j in range(n):
            counter = j * n + i if symmetric and j < i else i * n + j
            threshold = target * sources[j] * (within if blocks[j] == block else between)
            row[j] = np.uint32(generate_random_word(key, counter) >> np.uint64(32)) < threshold
