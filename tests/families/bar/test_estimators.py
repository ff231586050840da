"""Indirect and direct ML, against the paper's literal form and general-purpose solvers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from bar_references import count_states, log_likelihood
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import bayesbar as bb
from bayesbar.families.bar.estimators.design import project_rows

quick = settings(max_examples=30, deadline=None, derandomize=True)


def stack_rows(estimate):
    return np.column_stack([estimate.weights, estimate.baseline])


def enumerate_states(n):
    return np.array([[*state, 1] for state in itertools.product([0, 1], repeat=n)], float)


def compute_max_gain(direction, row, signed):
    """Of a linear function over all valid rows, from this one, which must itself be valid."""
    z = enumerate_states(len(row) - 1)
    assert (z @ row).min() > -1e-9 and (z @ row).max() < 1 + 1e-9 and (signed or row.min() >= 0)
    limits = {"A_ub": np.vstack([z, -z]), "b_ub": np.repeat([1, 0], len(z))}
    return -linprog(-direction, **limits, bounds=(None if signed else 0, None)).fun - direction @ row


@pytest.fixture(scope="module")
def x():
    return bb.simulate(bb.BAR.random(5, seed=1), 800, seed=1).x.values


def test_indirect_ml_is_the_papers_state_counting_estimator(x):
    past, future = x[:-1], x[1:]
    frequencies = np.array([future[(past == state).all(axis=1)].mean(axis=0) for state in past])
    z = np.column_stack([past, np.ones(len(past))])
    literal = frequencies.T @ z @ np.linalg.inv(z.T @ z)
    np.testing.assert_allclose(stack_rows(bb.indirect_ml(x, project=False)), literal, atol=1e-12)
    np.testing.assert_allclose(
        stack_rows(bb.indirect_ml(bb.statistics(x), project=False)), literal, atol=1e-12
    )


def test_standard_errors_are_the_sandwich_within_trials():
    data = bb.simulate(bb.BAR.random(4, seed=2), [7] * 60, seed=1)
    rows = np.flatnonzero(np.arange(420) % 7 < 6)
    z, future = np.column_stack([data.x.values[rows], np.ones(360)]), data.x.values[rows + 1]
    estimate = bb.indirect_ml(data, project=False, standard_errors=True)
    bread = np.linalg.inv(z.T @ z)
    np.testing.assert_allclose(stack_rows(estimate), future.T @ z @ bread, atol=1e-12)
    for i, residuals in enumerate((future - z @ stack_rows(estimate).T).T):
        sandwich = bread @ (z.T * residuals**2 @ z) @ bread * 360 / 355
        found = np.r_[estimate.weights_se[i], estimate.baseline_se[i]]
        np.testing.assert_allclose(found, np.sqrt(np.diagonal(sandwich)))


@quick
@given(st.lists(st.floats(-2, 2), min_size=2, max_size=6), st.booleans())
def test_the_projection_is_the_nearest_valid_row(values, signed):
    row = np.array([values])
    projected = np.column_stack(project_rows(row[:, :-1], row[:, -1], signed))[0]
    assert compute_max_gain(row[0] - projected, projected, signed) < 1e-6


@quick
@given(st.integers(1, 6), st.sampled_from([60, 3000]), st.booleans(), st.booleans(), st.integers(0, 10**6))
def test_direct_ml_meets_the_optimality_conditions(n, n_steps, signed, sparse, seed):
    network = bb.BAR.random(n, seed=seed, negative_fraction=0 if sparse else 0.3)
    x = bb.simulate(
        bb.BAR(network.weights, network.baseline * (0.2 if sparse else 1)), n_steps, seed
    ).x.values
    counts = states, ones, zeros = count_states(x)
    z = np.column_stack([states, np.ones(len(states))])
    if np.linalg.matrix_rank(z) <= n:
        with pytest.raises(bb.InputError, match="singular"):
            bb.direct_ml(x, signed=signed)
        return
    estimate = bb.direct_ml(x, signed=signed)
    for i, row in enumerate(stack_rows(estimate)):
        probabilities = np.clip(z @ row, 1e-300, 1 - 1e-16)
        assert (
            compute_max_gain(
                (ones[:, i] / probabilities - zeros[:, i] / (1 - probabilities)) @ z, row, signed
            )
            < 1e-4
        )
        expected = log_likelihood(counts, i, row[None, :-1], row[-1:]).item()
        assert estimate.log_likelihood[i] == pytest.approx(expected, abs=1e-8)


def test_direct_ml_of_one_node_is_its_transition_frequencies(x):
    past, future = x[:-1, 0], x[1:, 0]
    after_0, after_1 = future[past == 0].mean(), future[past == 1].mean()
    estimate = bb.direct_ml(x[:, :1], signed=True)
    np.testing.assert_allclose(stack_rows(estimate), [[after_1 - after_0, after_0]], atol=1e-7)


def test_direct_ml_reaches_the_boundary_for_a_node_that_copies(x):
    estimate = bb.direct_ml(np.column_stack([x[1:], x[:-1, 2]]))
    np.testing.assert_allclose(stack_rows(estimate)[5], np.eye(7)[2], atol=1e-7)


@pytest.mark.parametrize("estimator", [bb.indirect_ml, bb.direct_ml])
def test_singular_designs_name_the_cause_and_the_nodes(x, estimator):
    table = pd.DataFrame(x, columns=list("abcde"))
    for singular, message in [
        (table[:6], "5 nodes need more than 5 transitions"),
        (table.assign(f=0), "nodes f are constant"),
        (table.assign(f=table.b), "f repeats b"),
        (table.assign(f=1 - table.c), "f mirrors c"),
        (table.assign(f=table.a & table.b, g=table.a | table.b), "nodes a, b, f, g are linear"),
    ]:
        with pytest.raises(bb.InputError, match=message):
            estimator(singular)


def test_statistics_are_refused_where_they_do_not_suffice(x):
    with pytest.raises(bb.InputError, match="needs the raster"):
        bb.direct_ml(bb.statistics(x))
    with pytest.raises(bb.InputError, match="need the raster"):
        bb.indirect_ml(bb.statistics(x), standard_errors=True)
