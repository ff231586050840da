import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbar as bb

MEAN_FIELD = bb.MeanField(77, 0.2, 0.3, 0.6, 0.4)
RING = bb.BAR(0.5 * np.roll(np.eye(40), 1, axis=1) - 0.25 * np.eye(40), 0.375)
both_processes = pytest.mark.parametrize("process", [MEAN_FIELD, RING], ids=["mean field", "BAR"])


@both_processes
@settings(derandomize=True, max_examples=25, deadline=None)
@given(n_steps=st.integers(1, 900), chunk_steps=st.none() | st.integers(1, 1000), seed=st.integers(0, 2**70))
def test_a_seed_gives_one_raster_however_it_is_chunked(process, n_steps, chunk_steps, seed):
    chunks = list(bb.simulate_chunks(process, n_steps, seed, chunk_steps=chunk_steps))
    assert {len(chunk) for chunk in chunks[:-1]} <= {chunk_steps}
    np.testing.assert_array_equal(np.concatenate(chunks), bb.simulate(process, 900, seed).x[:n_steps])


def test_chunks_agree_where_long_rows_lengthen_the_blocks():
    network = bb.BAR.erdos_renyi(300, 1.0, seed=1)
    chunks = bb.simulate_chunks(network, 600, 1, chunk_steps=7)
    np.testing.assert_array_equal(np.concatenate(list(chunks)), bb.simulate(network, 600, 1).x)


@pytest.mark.parametrize(("process", "digest"), [(MEAN_FIELD, "426ef3367bc8"), (RING, "9f07d010c578")])
def test_a_published_seed_keeps_its_raster(process, digest):
    assert hashlib.sha256(bb.simulate(process, [700, 3], 5).x.values).hexdigest()[:12] == digest


@both_processes
def test_seeds_differ_and_a_fresh_one_is_recorded(process):
    data = bb.simulate(process, 50)
    assert not data.x.equals(bb.simulate(process, 50).x)
    assert data.identical(bb.simulate(process, 50, bb.settings_of(data)["seed"]))


def test_the_stored_truth_is_the_process_that_ran():
    data = bb.simulate(MEAN_FIELD, 200, seed=4)
    np.testing.assert_array_equal(data.theta, MEAN_FIELD.realise(4).theta)
    again = bb.MeanField(**MEAN_FIELD.settings(), theta=data.theta, excitatory=data.excitatory)
    assert bb.simulate(again, 200, seed=4).x.equals(data.x)
    data = bb.simulate(RING, 5, seed=4)
    np.testing.assert_array_equal(data.weights.transpose("target", "source"), RING.weights)
    np.testing.assert_array_equal(data.baseline, RING.baseline)


@both_processes
def test_trials_are_labelled_and_have_their_own_randomness(process):
    data = bb.simulate(process, [300, 300, 1], seed=1)
    np.testing.assert_array_equal(data.trial, [0] * 300 + [1] * 300 + [2])
    x = data.x.values - data.x.values.mean(axis=0)
    assert abs(np.corrcoef(x[:300].ravel(), x[300:600].ravel())[0, 1]) < 0.08
    np.testing.assert_array_equal(data.x[:300], bb.simulate(process, 300, seed=1).x)


def test_a_given_first_state_starts_each_trial_of_a_non_ergodic_chain():
    shift = bb.BAR(np.roll(np.eye(3), 1, axis=0), 0)
    data = bb.simulate(shift, [3, 3], seed=1, first_state=[1, 0, 0])
    np.testing.assert_array_equal(data.x, np.tile(np.eye(3), (2, 1)))
    assert not bb.settings_of(data)["stationary"]
    with pytest.raises(bb.InputError, match="Pass first_state"):
        bb.simulate(shift, 3)


def test_a_pure_copy_of_a_forgetful_node_has_a_stationary_start():
    x = bb.simulate(bb.BAR([[0.5, 0], [-1, 0]], [0.25, 1]), 200, seed=1).x.values
    np.testing.assert_array_equal(x[1:, 1], 1 - x[:-1, 0])


@pytest.mark.parametrize(("mu", "lam", "value"), [(0, 1, 0), (1, 1, 1), (1e-3, 1e-3, 1)])
def test_certain_events_are_certain(mu, lam, value):
    assert (bb.simulate(bb.MeanField(33, mu, lam, p=1, r_plus=1), 3000, seed=1).x == value).all()


@pytest.mark.parametrize("simulate", [bb.simulate, bb.simulate_chunks])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_steps": 0}, "n_steps must be at least 1"),
        ({"n_steps": 2.5}, "whole number"),
        ({"n_steps": []}, "n_steps"),
        ({"n_steps": [5, [3]]}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"process": np.eye(3)}, "Expected a process, such as a MeanField or a BAR"),
        ({"process": bb.MeanField(5, 0, 1e-8, 1, 1)}, "mixing time is too long"),
        ({"first_state": [0, 1]}, "first_state must have shape"),
        ({"first_state": np.full(77, 2)}, "only 0 and 1"),
    ],
)
def test_bad_requests_are_refused_at_the_call(simulate, arguments, message):
    with pytest.raises(bb.InputError, match=message):
        simulate(**{"process": MEAN_FIELD, "n_steps": 10, **arguments})


def test_a_raster_too_large_for_memory_comes_in_chunks():
    with pytest.raises(bb.InputError, match="simulate_chunks"):
        bb.simulate(MEAN_FIELD, 10**14)
    with pytest.raises(bb.InputError, match="Lower chunk_steps"):
        bb.simulate_chunks(MEAN_FIELD, 10**14, chunk_steps=10**14)
    assert next(bb.simulate_chunks(MEAN_FIELD, 10**14, chunk_steps=3)).shape == (3, 77)
