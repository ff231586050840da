"""BAR networks and their theory, against enumeration and the paper's formulas."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbar as bb

networks = st.builds(
    bb.BAR.random, st.integers(1, 6), seed=st.integers(0, 10**6), negative_fraction=st.sampled_from([0, 0.5])
)
quick = settings(max_examples=25, deadline=None, derandomize=True)


def enumerate_chain(network):
    """The states, the transition matrix and the stationary law."""
    states = np.array(list(itertools.product([0, 1], repeat=network.n_nodes)))
    probabilities = (network.baseline + states @ network.weights.T)[:, None]
    matrix = np.where(states, probabilities, 1 - probabilities).prod(axis=2)
    values, vectors = np.linalg.eig(matrix.T)
    law = vectors[:, values.real.argmax()].real
    return states, matrix, law / law.sum()


@quick
@given(networks)
def test_moments_and_dobrushin_agree_with_enumeration(network):
    states, matrix, law = enumerate_chain(network)
    z = np.column_stack([states, np.ones(len(states))])
    np.testing.assert_allclose(network.stationary_mean(), law @ states, atol=1e-9)
    np.testing.assert_allclose(network.second_moments(), z.T * law @ z, atol=1e-9)
    assert network.smallest_eigenvalue() == pytest.approx(np.linalg.eigvalsh(z.T * law @ z)[0])
    assert 0 < network.eigenvalue_bound() <= network.smallest_eigenvalue()
    r = network.dobrushin()
    assert r.exact and r.r == pytest.approx(np.abs(matrix[:, None] - matrix).sum(axis=2).max() / 2)
    assert r.r <= 1 - np.prod(1 - np.abs(network.weights).sum(axis=1)) + 1e-12


def test_a_large_network_says_that_its_coefficient_is_a_bound():
    r = bb.BAR(0.5 * np.eye(100), 0.25).dobrushin()
    assert not r.exact and r.gap == pytest.approx(0.5**100, abs=0)


def test_lemma_two_is_equation_26():
    network = bb.BAR([[0.2, 0.3], [0, 0.4]], [0.1, 0.3])
    x = 2 + 2 * 0.7**2
    assert network.eigenvalue_bound() == pytest.approx(0.1 * 0.3 * (x - np.sqrt(x**2 - 4)) / 2)


@pytest.mark.parametrize("first_state", [None, [1, 0, 1]])
@pytest.mark.parametrize("error", [0.3, 0.002])
def test_theorem_one_is_the_papers_formula_at_its_best_constants(error, first_state):
    network, n, delta = bb.BAR.random(3, seed=1, strength=0.4), 3, 0.05
    states, _, law = enumerate_chain(network)
    start = 1 if first_state is None else law[(states == first_state).all(axis=1)].item() ** -0.5
    least, r = network.smallest_eigenvalue(), network.dobrushin().r
    tau, net = np.geomspace(1e-4, 0.999, 20_000)[:, None], np.geomspace(1e-3, 0.49, 200)
    first = 4 * n * (n + 1) * np.log(np.sqrt(2) * start * (1 + 2 / net) ** ((n + 1) / 2) / delta)
    first = first / (least * (1 - r) * (1 - 2 * net) * tau) ** 2
    margin = (1 - tau) ** 2 * least * error
    second = (
        np.log((1 + 2 * n) / delta) * (n**2 * (n + 1) / 2 + 2 / 3 * n * np.sqrt(n + 1) * margin) / margin**2
    )
    steps = network.guaranteed_steps(error, first_state=first_state)
    assert steps == pytest.approx(np.maximum(first, second).min(), rel=2e-3)
    assert network.guaranteed_error(steps, first_state=first_state) == pytest.approx(error, rel=1e-4)
    assert network.guaranteed_error(100) == np.inf


def test_the_papers_parameters():
    network = bb.BAR.from_paper([[0.2, 0.3], [0, 0.4]], [0.5, 0.2], [0.5, 0.25])
    np.testing.assert_allclose(network.baseline, [0.25, 0.05])
    with pytest.raises(bb.InputError, match="Nodes 1 break"):
        bb.BAR.from_paper([[0.2, 0.3], [0, 0.9]], [0.5, 0.2], 0.5)


def test_a_mean_field_graph_gives_the_same_probabilities():
    process = bb.MeanField(n_nodes=6, mu=0.1, lam=0.4, p=0.6, r_plus=0.5).realise(1)
    network, (theta, excitatory) = bb.BAR.from_mean_field(process), process.graph()
    for x in np.array(list(itertools.product([0, 1], repeat=6))):
        expected = 0.1 + 0.6 / 6 * theta @ np.where(excitatory, x, 1 - x)
        np.testing.assert_allclose(network.baseline + network.weights @ x, expected)


def test_random_networks_follow_their_recipes():
    weights = bb.BAR.random(300, seed=1).weights
    assert set(np.count_nonzero(weights, axis=1)) == {1, 2, 3, 4, 5}
    assert weights[weights != 0].min() > 0.0999 and weights.sum(axis=1).max() < 0.9001
    signed = bb.BAR.erdos_renyi(100, 0.2, seed=1, negative_fraction=0.25)
    assert signed.density == pytest.approx(0.2, abs=5 * 0.004)
    assert np.mean(signed.weights < 0) == pytest.approx(0.05, abs=5 * 0.0022)


@pytest.mark.parametrize(
    ("weights", "baseline", "message"),
    [
        ([[0.5, 0.4], [0, 0]], 0.2, r"leave \[0, 1\] for nodes 0"),
        ([[0, 0], [-0.3, 0]], 0.2, r"leave \[0, 1\] for nodes 1"),
        ([[0.1, 0.1]], 0.2, "square"),
        ([[np.nan]], 0.2, "finite"),
        ([[0.1]], [0.2, 0.2], "one per node"),
    ],
)
def test_invalid_networks_are_refused(weights, baseline, message):
    with pytest.raises(bb.InputError, match=message):
        bb.BAR(weights, baseline)


def test_a_non_ergodic_chain_has_no_stationary_mean():
    with pytest.raises(bb.InputError, match="copy one another"):
        bb.BAR([[0, 1], [1, 0]], 0).stationary_mean()
