"""Propositions 1, 3 and 4 and the oracle's bound, against the paper's formulas and simulation."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import bayesbar as bb
from bayesbar.families.bar import theory

NETWORK = bb.BAR([[0.2, 0.1], [0, 0.3]], [0.3, 0.35])


def simulate_regressions(n_steps, runs, network=NETWORK):
    """(Z, next states) for each run."""
    x = bb.simulate(network, [n_steps] * runs, seed=1).x.values.reshape(runs, n_steps, -1).astype(float)
    return np.concatenate([x[:, :-1], np.ones((runs, n_steps - 1, 1))], axis=2), x[:, 1:]


def test_propositions_1_and_4_are_the_papers_formulas():
    bounds, scale = NETWORK.compute_bounds(), NETWORK.smallest_eigenvalue() * (1 - NETWORK.dobrushin().r)
    best = minimize_scalar(
        lambda e: np.log(2 * (1 + 2 / e) ** 3) - 200_000 * (scale * (1 - 2 * e) * 0.5) ** 2 / 12,
        bounds=(1e-4, 0.49),
    )
    assert best.fun < -1
    assert bounds.bound_gram_probability(200_001, 0.5) == pytest.approx(np.exp(best.fun), rel=1e-3)
    expected = 5 * np.exp(-0.01 * 1000 / (3 + 2 * np.sqrt(6) * 0.1 / 3))
    assert bounds.bound_noise_probability(1001, 0.1) == pytest.approx(expected)
    assert bounds.bound_gram_probability(10, 0.5) == bounds.bound_noise_probability(10, 0.1) == 1


def test_proposition_3_inverts_proposition_1_for_a_given_start():
    bounds = NETWORK.compute_bounds([1, 0])
    steps = bounds.compute_eigenvalue_steps(0.5, confidence=0.95)
    assert bounds.bound_gram_probability(steps, 0.5) == pytest.approx(0.05, rel=1e-2)
    assert steps > NETWORK.compute_bounds().compute_eigenvalue_steps(0.5, confidence=0.95)


def test_the_bounds_hold_in_simulation():
    bounds, runs = NETWORK.compute_bounds(), 20
    n_steps = int(bounds.compute_eigenvalue_steps(0.9))
    z, y = simulate_regressions(n_steps, runs)
    smallest = np.linalg.eigvalsh(z.mT @ z)[:, 0] / (n_steps - 1)
    assert (smallest >= 0.1**2 * bounds.smallest_eigenvalue).all()
    np.testing.assert_allclose(smallest, bounds.smallest_eigenvalue, rtol=0.1)
    residuals = y - z @ np.c_[NETWORK.weights, NETWORK.baseline].T
    norms = np.linalg.norm(residuals.mT @ z, 2, axis=(1, 2)) / (n_steps - 1)
    assert bounds.bound_noise_probability(n_steps, norms.max()) > 1 / runs
    assert bounds.bound_noise_probability(n_steps, 10 * norms.max()) < 1e-3


def test_the_start_penalty_is_the_norm_of_the_density(monkeypatch):
    stationary = np.linalg.matrix_power(
        theory.compute_transition_matrix(NETWORK.weights, NETWORK.baseline), 99
    )[0]
    product = np.outer([0.8, 0.2], [0.1, 0.9]).ravel()  # node 0 is active at 0.9, and node 1 at 0.2

    def get_norm(law):
        return np.exp(NETWORK.compute_bounds(law).log_start_penalty)

    assert get_norm(stationary) == pytest.approx(1)
    exact, worst = np.sqrt(np.sum(product**2 / stationary)), stationary.min() ** -0.5
    assert [get_norm(product), get_norm([0.9, 0.2]), get_norm("worst")] == pytest.approx(
        [exact, exact, worst]
    )
    monkeypatch.setattr(theory, "MAX_ENUMERATED_NODES", 1)
    assert exact < get_norm([0.9, 0.2]) < get_norm("worst") == pytest.approx((0.3 * 0.35) ** -0.5)


@pytest.mark.parametrize("law", [[0.5] * 4, [0.5] * 3, [1.2, 0], "uniform"])
def test_an_invalid_initial_law_is_refused(law):
    with pytest.raises(bb.InputError, match="initial_law"):
        NETWORK.compute_bounds(law)


def test_the_oracles_bound_is_the_error_of_counting_given_one_parent():
    """With one parent a row is two proportions, which are efficient."""
    network, n_steps, runs = bb.BAR([[0, 0.6], [-0.4, 0]], [0.1, 0.7]), 500, 600
    z, y = simulate_regressions(n_steps, runs, network)
    parents = z[:, :, [1, 0]]
    off, on = ((y * mask).sum(axis=1) / mask.sum(axis=1) for mask in (1 - parents, parents))
    squares = np.sum((off - network.baseline) ** 2 + (on - off - [0.6, -0.4]) ** 2, axis=1)
    assert abs(squares.mean() - network.compute_oracle_error(n_steps) ** 2) < 5 * squares.std() / np.sqrt(
        runs
    )


def test_the_simulated_oracle_agrees_with_enumeration(monkeypatch):
    network = bb.BAR.random(7, seed=1, negative_fraction=0.3)
    exact = network.compute_oracle_error(1000)
    monkeypatch.setattr(theory, "MAX_ENUMERATED_NODES", 1)
    assert network.compute_oracle_error(1000) == pytest.approx(exact, rel=0.02)
