"""Block, degree-corrected and sparse graphs against their edge probabilities."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.stats import binomtest

from bayesbar.simulation.structured_graphs import (
    _solve_scale,
    draw_block_graph,
    draw_degree_corrected_graph,
    draw_sparse_graph,
)


def assert_density(edges, p):
    """Unequal probabilities only lower the variance, so the binomial test is conservative."""
    assert binomtest(int(edges.sum()), edges.size, p).pvalue > 1e-5


def test_blocks_have_their_densities():
    _, blocks = connected_components(draw_block_graph(300, 0.2, 3, 1.0, seed=1))
    assert np.bincount(blocks).tolist() == [100] * 3 and len(set(blocks[:100])) == 3
    graph, within = draw_block_graph(300, 0.2, 3, 0.5, seed=1), blocks[:, None] == blocks
    assert_density(graph[within], 0.4)
    assert_density(graph[~within], 0.1)


def test_unequal_blocks_keep_the_density():
    assert_density(np.array([draw_block_graph(3, 0.5, 2, 1.0, seed) for seed in range(2000)]), 0.5)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 40), st.floats(0, 1), st.floats(0.5, 5), st.integers(0, 2**32))
def test_capped_probabilities_have_mean_p(n_nodes, p, tail_index, seed):
    targets, sources = 1 + np.random.default_rng(seed).pareto(tail_index, (2, n_nodes))
    probabilities = np.minimum(_solve_scale(targets, sources, p) * np.outer(targets, sources), 1)
    assert probabilities.mean() == pytest.approx(p)


@pytest.mark.parametrize("heavy_degrees", ["in", "out", "both"])
def test_only_the_chosen_degrees_are_heavy(heavy_degrees):
    graph = draw_degree_corrected_graph(1000, 0.1, 2.0, heavy_degrees, seed=1)
    assert_density(graph, 0.1)
    for side, axis in ("in", 1), ("out", 0):
        # A binomial degree has a standard deviation below 10.
        assert (graph.sum(axis=axis).max() > 200) == (heavy_degrees in (side, "both"))


def test_degrees_have_the_tail_index():
    degrees = draw_degree_corrected_graph(2000, 0.1, 3.0, "in", seed=1).sum(axis=1)
    # The minimum is 2/3 of the mean, so 1/8 of the nodes exceed 4/3 of the mean, 200.
    assert np.mean(degrees > 800 / 3) == pytest.approx(1 / 8, abs=0.035)


def test_a_sparse_graph_has_its_mean_degree():
    assert_density(draw_sparse_graph(1000, 5, seed=1), 0.005)


def test_symmetric_graphs_are_symmetric():
    for graph in (
        draw_block_graph(200, 0.3, 2, 0.8, 1, symmetric=True),
        draw_degree_corrected_graph(200, 0.3, 2.0, "both", 1, symmetric=True),
        draw_sparse_graph(200, 60, 1, symmetric=True),
    ):
        np.testing.assert_array_equal(graph, graph.T)
        assert_density(graph[np.triu_indices(200)], 0.3)
