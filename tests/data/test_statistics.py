import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesbar as bb
from bayesbar.data.raster import build_raster_dataset
from bayesbar.data.statistics import Accumulator
from bayesbar.support import resources

quick = settings(derandomize=True, max_examples=30, deadline=None)
sizes = {"n_nodes": st.integers(1, 140), "lengths": st.lists(st.integers(1, 300), min_size=1, max_size=4)}


def random_trials(n_nodes, lengths):
    rng = np.random.default_rng([n_nodes, *lengths])
    rates = rng.choice([0, 0.1, 0.5, 1], n_nodes)
    return [(rng.random((length, n_nodes)) < rates).astype(np.uint8) for length in lengths]


def assert_counts(counts, trials):
    x = np.concatenate(trials)
    past = np.concatenate([trial[:-1] for trial in trials]).astype(float)
    future = np.concatenate([trial[1:] for trial in trials]).astype(float)
    assert (counts.n_steps, counts.n_nodes, counts.n_transitions) == (*x.shape, len(past))
    np.testing.assert_array_equal(counts.trial_lengths, [len(trial) for trial in trials])
    np.testing.assert_array_equal(counts.node_counts, x.sum(axis=0))
    np.testing.assert_array_equal(counts.population, x.sum(axis=1))
    np.testing.assert_array_equal(counts.pairs.lag0, past.T @ past)
    np.testing.assert_array_equal(counts.pairs.lag1, future.T @ past)
    np.testing.assert_array_equal(counts.pairs.future_counts, future.sum(axis=0))


@quick
@given(**sizes)
def test_counts_are_exact_and_add_over_trials(n_nodes, lengths):
    trials = random_trials(n_nodes, lengths)
    labels = np.repeat(np.arange(len(lengths)) % 2, lengths)  # a label that returns starts a new trial
    assert_counts(bb.statistics(build_raster_dataset(np.concatenate(trials), trial=labels)), trials)
    first, *others = map(bb.statistics, trials)
    assert_counts(sum(others, first), trials)


@quick
@given(**sizes)
def test_chunks_add_up_to_their_trial_and_do_not_modify_snapshots(n_nodes, lengths):
    chunks, accumulator, snapshots = random_trials(n_nodes, lengths), Accumulator(n_nodes), []
    for chunk in chunks:
        accumulator.add(chunk)
        snapshots.append(accumulator.copy_statistics())
    for k, snapshot in enumerate(snapshots, 1):
        assert_counts(snapshot, [np.concatenate(chunks[:k])])


def test_no_transition_crosses_a_trial_boundary():
    frame = pd.DataFrame({"a": [0, 1, 0, 0], "b": [0, 0, 1, 0], "trial": ["x", "x", "y", "y"]})
    assert not bb.statistics(frame).pairs.lag1.any()
    assert bb.statistics(frame[["a", "b"]]).pairs.lag1.tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_and_batches_change_nothing(threads, monkeypatch):
    monkeypatch.setattr(resources, "count_available_threads", lambda: threads)
    (x,) = random_trials(270, [17_000])
    assert_counts(bb.statistics(x), [x])


def test_counts_stay_exact_past_single_precision_and_at_the_widest_raster():
    n_steps = 2**24 + 3
    counts = bb.statistics(np.ones((n_steps, 1), bool))
    assert (counts.node_counts[0], counts.pairs.lag1[0, 0]) == (n_steps, n_steps - 1)
    assert (bb.statistics(np.ones((3, 30_000), bool), pairs=False).population == 30_000).all()


def test_centred_products_match_centring_the_raster():
    (x,) = random_trials(9, [200])
    past, future = x[:-1] - x[:-1].mean(axis=0), x[1:] - x[1:].mean(axis=0)
    expected = past.T @ past, future.T @ past
    np.testing.assert_allclose(bb.statistics(x).centred_products(), expected, atol=1e-10)


def test_incompatible_statistics_are_not_added():
    frame = pd.DataFrame({"a": [0, 1, 0], "b": [0, 0, 1]})
    with pytest.raises(bb.InputError, match="same nodes in the same order"):
        bb.statistics(frame) + bb.statistics(frame[["b", "a"]])
    with pytest.raises(bb.InputError, match="pairs=True"):
        (bb.statistics(frame) + bb.statistics(frame, pairs=False)).get_pair_counts()
