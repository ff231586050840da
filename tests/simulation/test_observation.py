"""Missed events, flips and subsampled steps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import bayesbar as bb
from bayesbar.simulation.observation import ObservationFaults
from bayesbar.simulation.simulate import Trajectory

PROCESS = bb.MeanField(20, 0.25, 0.5, 0.5, 0.75)


@pytest.mark.parametrize(("miss", "flip"), [(0.3, 0.0), (0.0, 0.1), (0.3, 0.1), (1.0, 1.0)])
def test_faults_have_their_probabilities_and_are_independent(miss, flip):
    clean = bb.simulate(PROCESS, [2500, 2500], 1).x.values == 1
    x = bb.simulate(PROCESS, [2500, 2500], 1, miss_probability=miss, flip_probability=flip).x.values
    probabilities = np.where(clean, (1 - miss) * (1 - flip) + miss * flip, flip)
    for mask in clean, ~clean:
        assert binomtest(int(x[mask].sum()), int(mask.sum()), probabilities[mask][0]).pvalue > 1e-5
    residuals = x - probabilities
    for shift, axis in (1, 0), (1, 1), (2500, 0):  # the next step, node and trial
        products = (residuals * np.roll(residuals, shift, axis))[: 2500 if shift > 1 else None]
        assert abs(products.sum()) <= 4.5 * np.sqrt(np.sum(products**2))


def test_a_stride_keeps_rows_of_the_same_trajectory():
    data = bb.simulate(PROCESS, 50, 1, step_stride=3)
    np.testing.assert_array_equal(data.x, bb.simulate(PROCESS, 150, 1).x[::3])
    assert bb.settings_of(data)["step_stride"] == 3 and "flip_probability" not in bb.settings_of(data)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 4), st.integers(1, 20), st.integers(1, 40))
def test_faults_depend_on_neither_the_chunks_nor_the_hidden_nodes(stride, n_observed, chunk_steps):
    expected = bb.simulate(PROCESS, 30, 1, step_stride=stride, miss_probability=0.2, flip_probability=0.1).x
    trajectory = Trajectory(PROCESS, 1, None, n_observed, ObservationFaults(stride, 0.2, 0.1))
    actual = np.concatenate(list(trajectory.chunks(30, chunk_steps)))
    np.testing.assert_array_equal(actual, expected[:, trajectory.observed_nodes])


@pytest.mark.parametrize("fault", [{"step_stride": 0}, {"miss_probability": 1.5}, {"flip_probability": "a"}])
def test_an_invalid_fault_is_named(fault):
    with pytest.raises(bb.InputError, match=next(iter(fault))):
        bb.simulate(PROCESS, 10, **fault)
