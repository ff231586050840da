"""The simulator against laws that are enumerated, or read off its tables."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesbar as bb
from bayesbar.simulation.chain import draw_stationary_state, run_forward
from bayesbar.simulation.source_sampling import FIRST_NODE, build_alias_table
from bayesbar.support.limits import MAX_NODES

STATES = np.array(list(itertools.product([0, 1], repeat=3)))
CODE = np.array([4, 2, 1])
FALSE_POSITIVE_RATE = 1e-6

THETA = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
PROCESSES = {
    "mean field": bb.MeanField(3, 0.05, 0.2, 0.5, 2 / 3, theta=THETA, excitatory=[1, 0, 1]),
    "mean field, long memory": bb.MeanField(3, 0.01, 0.03, 1, 1, theta=np.ones((3, 3)), excitatory=[1] * 3),
    "BAR": bb.BAR([[0.5, 0.3, 0], [0, 0.1, 0.8], [0.6, 0, 0]], [0.05, 0.02, 0.3]),
    "signed BAR": bb.BAR([[0.3, -0.6, 0], [0, -0.1, 0.8], [-0.7, 0.1, 0.1]], [0.65, 0.12, 0.75]),
}
every_process = pytest.mark.parametrize("name", PROCESSES)


def compute_probabilities(process, x):
    if isinstance(process, bb.BAR):
        return process.baseline + x @ process.weights.T
    drive = np.where(process.excitatory, x, 1 - x).astype(float)  # the paper's equation 1
    return process.mu + (1 - process.lam) / process.n_nodes * drive @ process.theta.T


def build_transition_matrix(process):
    probabilities = compute_probabilities(process, STATES)[:, None, :]
    return np.where(STATES[None, :, :], probabilities, 1 - probabilities).prod(axis=2)


def compute_stationary_law(process):
    return np.linalg.matrix_power(build_transition_matrix(process), 2**14)[0]


def compute_p_value(label, counts, law):
    """The p-value of a χ² test of each row of counts against its row of the law."""
    counts, law = np.atleast_2d(counts, law)
    expected = counts.sum(axis=1, keepdims=True) * law
    common = expected >= 20  # χ² does not suit rarer outcomes, which are judged one by one
    assert (counts[~common] <= stats.poisson.isf(FALSE_POSITIVE_RATE, expected[~common])).all()
    chi_squared, degrees_of_freedom = (
        np.sum((counts - expected) ** 2 / expected, where=common),
        common.sum() - len(law),
    )
    distance = np.abs(counts - expected).sum() / counts.sum() / 2
    p_value = stats.chi2.sf(chi_squared, degrees_of_freedom)
    print(
        f"{label}: {counts.sum():,} draws, total variation {distance:.5f}, "
        f"χ² = {chi_squared:.1f} on {degrees_of_freedom} degrees of freedom, p = {p_value:.2f}"
    )
    return p_value


@every_process
def test_the_first_state_has_the_stationary_law(name):
    process = PROCESSES[name]
    first_states = bb.simulate(process, [1] * 20_000, seed=11).x.values
    counts = np.bincount(first_states @ CODE, minlength=8)
    assert (
        compute_p_value(f"{name}, first state", counts, compute_stationary_law(process)) > FALSE_POSITIVE_RATE
    )


@every_process
def test_transitions_have_the_exact_law(name):
    codes = bb.simulate(PROCESSES[name], 4_000_001, seed=12).x.values @ CODE
    counts = np.bincount(8 * codes[:-1] + codes[1:], minlength=64).reshape(8, 8)
    assert (
        compute_p_value(f"{name}, transitions", counts, build_transition_matrix(PROCESSES[name]))
        > FALSE_POSITIVE_RATE
    )


@pytest.mark.parametrize(
    "process",
    [
        bb.MeanField(70, 0.01, 0.03, 0.97, 0.6).realise(1),
        bb.BAR.erdos_renyi(40, 1.0, seed=1, negative_fraction=0.4),
    ],
    ids=["mean field", "BAR"],
)
@pytest.mark.parametrize("key", np.arange(5, dtype=np.uint64))
def test_the_start_is_where_any_state_of_the_distant_past_leads(process, key):
    table, n = process.create_simulator(0)._table, process.n_nodes
    for initial_state in np.zeros(n, np.uint8), np.ones(n, np.uint8):
        rows = np.empty((3000, n), np.uint8)
        run_forward(table, key, initial_state, 1 - len(rows), rows)
        np.testing.assert_array_equal(rows[-1], draw_stationary_state(table, key, n))


@pytest.mark.parametrize(
    "process",
    [
        bb.MeanField(101, 0.05, 0.1, 0.5, 0.7).realise(1),
        bb.BAR.erdos_renyi(101, 0.5, seed=1, negative_fraction=0.4),
    ],
    ids=["mean field", "BAR"],
)
def test_larger_networks_leave_residuals_that_nothing_predicts(process):
    x = bb.simulate(process, 100_000, seed=13).x.values
    probabilities = compute_probabilities(process, x[:-1])
    residuals = ((x[1:] - probabilities) / np.sqrt(probabilities * (1 - probabilities))).astype(np.float32)
    past = ((x[:-1] - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32)
    root = np.sqrt(len(past))
    same_step = (residuals.T @ residuals)[np.triu_indices(101, 1)]
    for scores in residuals.sum(axis=0) / root, residuals.T @ past / root, same_step / root:
        assert np.abs(scores).max() < stats.norm.isf(FALSE_POSITIVE_RATE / scores.size)
        assert abs(np.mean(scores**2) - 1) < 5.5 * np.sqrt(2 / scores.size)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 40), st.floats(0, 1), st.floats(0, 1), st.integers(0, 2**32))
def test_alias_tables_hold_the_weights_to_32_bits(n, p, strength, seed):
    network = bb.BAR.erdos_renyi(n, p, seed, strength=strength, negative_fraction=0.3)
    rows = build_alias_table(network.weights, network.baseline).rows.astype(object)
    mass = np.zeros((n, FIRST_NODE + 2 * n))
    for (i, _), entry in np.ndenumerate(rows):
        own = (entry >> 32) / 2**32
        mass[i, entry >> 16 & 0xFFFF] += own / rows.shape[1]
        mass[i, entry & 0xFFFF] += (1 - own) / rows.shape[1]
    copies, negations = np.split(mass[:, FIRST_NODE:], 2, axis=1)
    np.testing.assert_allclose(copies - negations, network.weights, rtol=0, atol=2**-32)
    np.testing.assert_allclose(mass[:, 1] + negations.sum(axis=1), network.baseline, rtol=0, atol=2**-32)


def test_sources_fit_16_bits_at_the_largest_size():
    assert FIRST_NODE + 2 * MAX_NODES <= 2**16
