"""The bin of each spike, and the counts of merged and excluded spikes."""

from itertools import pairwise

import neo
import numpy as np
import pandas as pd
import pytest
import quantities as pq
from hypothesis import given, settings
from hypothesis import strategies as st
from recording_files import get_trial_lengths, write_nwb, write_phy

import bayesbar as bb
from bayesbar.io.reading.intervals import intersect_intervals

seeded_settings = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def list_active_steps(data, node=0):
    return np.flatnonzero(data.x.values[:, node]).tolist()


@pytest.mark.parametrize("clock", [0, 4397, -30, 1_700_000_000])
@pytest.mark.parametrize("milliseconds", [1, 5, 7, 100])
def test_a_time_on_an_edge_starts_its_bin_and_an_earlier_time_does_not(clock, milliseconds):
    edges = clock * 10**6 + np.arange(1, 3000, 2) * milliseconds * 1000
    data = bb.read([edges / 1e6, (edges - 10) / 1e6], milliseconds / 1000, start=clock)
    assert list_active_steps(data, 0) == list(range(1, 3000, 2))
    assert list_active_steps(data, 1) == list(range(0, 3000, 2))


def test_single_precision_edges_and_widths():
    times = (np.arange(0, 20_000, 3) * 0.005).astype(np.float32)
    assert list_active_steps(bb.read([times], np.float32(0.005))) == list(range(0, 20_000, 3))
    with pytest.raises(bb.InputError, match="too coarsely"):
        bb.read([np.float32([1e6, 1e6 + 1])], 0.005)


@seeded_settings
@given(
    ticks=st.lists(st.integers(-20, 220), min_size=1, max_size=40),
    boundaries=st.lists(st.integers(0, 200), min_size=2, max_size=8, unique=True).map(sorted),
    are_adjacent=st.booleans(),
    width=st.integers(1, 9),
)
def test_trials_agree_with_integer_arithmetic(ticks, boundaries, are_adjacent, width):
    trials = [*list(pairwise(boundaries))[:: 1 if are_adjacent else 2], (300, 320)]
    ticks = [*ticks, 300]
    bins = [(a + k * width, a + (k + 1) * width) for a, b in trials for k in range((b - a) // width)]
    counts = [sum(a <= tick < b for tick in ticks) for a, b in bins]
    inside_count = sum(a <= tick < b for tick in ticks for a, b in trials)
    data = bb.read([np.array(ticks) * 0.001], width / 1000, trials=np.array(trials[::-1]) / 1000)
    assert data.x.values[:, 0].tolist() == [int(count > 0) for count in counts]
    assert data.n_merged == sum(max(count - 1, 0) for count in counts)
    assert (data.n_outside, data.n_partial) == (len(ticks) - inside_count, inside_count - sum(counts))
    assert get_trial_lengths(data) == [(b - a) // width for a, b in trials if b - a >= width]


@seeded_settings
@given(st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=8).map(sorted), min_size=1, max_size=4))
def test_interval_intersection_agrees_with_sets(boundaries):
    lists = [np.array(edges[: len(edges) // 2 * 2]).reshape(-1, 2) for edges in boundaries]
    covered = [{t for a, b in intervals for t in range(a, b)} for intervals in lists]
    found = [t for a, b in intersect_intervals(lists).astype(int) for t in range(a, b)]
    assert found == sorted(set.intersection(*covered))


def test_the_summary_counts_spikes_by_outcome(capsys):
    data = bb.read({"a": [0.015, 0.016, 0.021, 0.5], "b": []}, 0.005, start=0, stop=0.022)
    assert list_active_steps(data) == [3]
    assert capsys.readouterr().err == (
        "Read 2 nodes, 4 steps, 1 one. 4 spikes in bins of 0.005 from 0: 1 merged into an occupied bin, "
        "1 outside the trials, 1 in a last partial bin. Silent: b.\n"
    )


def test_labelled_trials_on_their_own_clocks_or_on_one():
    table = pd.DataFrame({"trial": [1, 1, 2, 2], "unit": 7, "time": [0.1, 0.45, 0.05, 0.2]})
    assert get_trial_lengths(bb.read(table, 0.1)) == [4, 3]
    assert list_active_steps(bb.read(table, 0.1, start=0, stop=0.5)) == [1, 4, 5, 7]
    table["time"] += 10 * table["trial"]
    assert get_trial_lengths(bb.read(table, 0.1, start=0, stop=100)) == [4, 3]


def test_neo_provides_units_names_limits_and_trials():
    def create_segment(stop):
        segment = neo.Segment()
        segment.spiketrains.append(neo.SpikeTrain([15.0] * pq.ms, t_stop=stop * pq.ms, name="a"))
        segment.spiketrains.append(neo.SpikeTrain([0.005] * pq.s, t_stop=stop / 1000 * pq.s, name="b"))
        return segment

    data = bb.read(create_segment(30).spiketrains, 5 * pq.ms)
    assert (list_active_steps(data, 0), list_active_steps(data, 1), get_trial_lengths(data)) == (
        [3],
        [1],
        [6],
    )
    assert data.node.values.tolist() == ["a", "b"]
    block = neo.Block()
    block.segments.extend([create_segment(30), create_segment(20)])
    data = bb.read(block, 0.005)
    assert (list_active_steps(data, 0), get_trial_lengths(data)) == ([3, 9], [6, 4])


def test_nwb_keeps_only_the_time_when_every_unit_was_observed(tmp_path):
    intervals = [[[0.0, 1.0], [2.0, 3.0]], [[0.5, 2.25]]]
    write_nwb(tmp_path / "a.nwb", [[0.1, 0.75, 2.0], [0.5, 1.5]], intervals)
    data = bb.read(tmp_path / "a.nwb", 0.25)
    assert (data.x.values.tolist(), get_trial_lengths(data), data.n_outside) == (
        [[0, 1], [1, 0], [1, 0]],
        [2, 1],
        2,
    )
    assert get_trial_lengths(bb.read(tmp_path / "a.nwb", 0.25, drop=[1])) == [4, 4]


def test_phy_leaves_out_noise_and_never_executes_params_py(tmp_path):
    params = f"dat_path = 'C:\\Users\\x.bin'\nopen({str(tmp_path / 'ran')!r}, 'w')\nsample_rate = 2e4  # Hz\n"
    groups = "cluster_id\tgroup\n2\tgood\n5\tnoise\n"
    directory = write_phy(tmp_path / "phy", [0, 100, 300, 300], [2, 5, 40, 2], params, groups)
    data = bb.read(directory, 0.005)
    assert (data.node.values.tolist(), list_active_steps(data, 0), list_active_steps(data, 1)) == (
        [2, 40],
        [0, 3],
        [3],
    )
    (directory / "params.py").write_text(f"sample_rate = open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(bb.InputError, match="--sample-rate"):
        bb.read(directory, 0.005)
    assert not (tmp_path / "ran").exists()
    (directory / "params.py").unlink()
    assert bb.read(directory, 0.005, sample_rate=20_000).equals(data)


@pytest.mark.parametrize(
    ("trains", "options", "message"),
    [
        ([[0, 3e12]], {}, r"6e\+14 bins.* GB.* ms or samples"),
        ([[0, 1]], {"bin_width": 1e-320}, "GB"),
        ([[0, 1]], {"bin_width": 0}, "above 0"),
        ([[0, 1]], {"bin_width": np.nan}, "finite"),
        ([[0, 1]], {"start": 2, "stop": 1}, "later than start"),
        ([[0, 1]], {"start": 2, "stop": 3}, "No spike falls in a bin"),
        ([[0, 1]], {"start": 2}, "No whole bin"),
        ([[0, 1]], {"trials": [[0, 0.6], [0.5, 1]]}, "overlap at 0.5"),
        ([[0, 1]], {"trials": [[1, 0]]}, "later stop"),
        ([[0, 1]], {"trials": [0, 1, 2]}, "a row for each trial"),
        ([[0, 1]], {"drop": "zz"}, "Cannot drop zz"),
        ([[0.1], [np.nan]], {}, "missing or infinite.* unit 1"),
        ([[0, 1, 1], [1, 0, 1], [0, 0, 1]], {}, "already in bins"),
        ([[], []], {}, "no spikes"),
        ([0.1, 0.2], {}, "one array of times for each unit"),
        (([0.1, 0.2, 0.3, 0.4], [1, 2, 1, 2]), {}, "times and unit ids"),
        ([[0.1, 0.2], [0.3]], {"bin_width": None}, "--bin-width"),
    ],
)
def test_refusals(trains, options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.read(trains, **{"bin_width": 0.005, **options})
