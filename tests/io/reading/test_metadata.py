"""What a source says about itself is used: headers, trials, invalid times, names and quality labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recording_files import (
    create_cell_array,
    create_nwb_session,
    get_trial_lengths,
    write_matlab,
    write_nwb,
    write_phy,
)

import bayesbar as bb
from bayesbar.io.reading.intervals import merge_overlaps, subtract_intervals

ROWS = "2024-01-02,1,0\n2024-01-03,0,1\n2024-01-04,1,1\n"


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("Date,GM,T\n2024-01-02,0.1,-0.2\n2024-01-03,-0.1,0.1\n2024-01-04,0.2,0.3\n", ["GM", "T"]),
        ("GM,T\n0.1,-0.2\n-0.1,0.3\n0.2,0.1\n", ["GM", "T"]),
        ("frame,time,a,b\n1,0.0,1,0\n2,0.5,0,1\n3,1.0,1,1\n", ["a", "b"]),
        ("Price,Close,Close\nTicker,AAA,BBB\nDate,,\n" + ROWS, ["AAA", "BBB"]),
        ("Price,Open,Close\nTicker,AAA,AAA\nDate,,\n" + ROWS, ["Open", "Close"]),
        (
            " , C0, C1\nTime(s)/Cell Status, accepted, rejected\n0.0, 1, 0\n0.1, 0, 1\n0.2, 1, 1\n",
            ["C0", "C1"],
        ),
        ("date,a,b\n# exported today\n" + ROWS, ["a", "b"]),
        ('"Rat 5\nday 2\nCA1",\ndate,a,b\n' + ROWS, ["a", "b"]),
        ('date,"a\nleft",b\n' + ROWS, ["a left", "b"]),
        ("Subject,A12,male\ndate,a,b\n" + ROWS, ["a", "b"]),
    ],
)
def test_headers(tmp_path, text, nodes):
    (tmp_path / "a.csv").write_text(text)
    data = bb.read(tmp_path / "a.csv", binarize=True)
    assert (data.node.values.tolist(), data.x.values.tolist()) == (nodes, [[1, 0], [0, 1], [1, 1]])


def test_header_rows_are_joined_if_none_distinguishes_the_nodes():
    table = pd.DataFrame(np.eye(4), columns=pd.MultiIndex.from_product([["up", "down"], ["A", "B"]]))
    assert bb.read(table).node.values.tolist() == ["up/A", "up/B", "down/A", "down/B"]


def test_a_range_of_column_names_is_kept():
    assert bb.read(pd.DataFrame(np.eye(3), columns=range(1, 4)), drop=2).node.values.tolist() == [1, 3]


def test_counts_in_the_first_step_are_not_node_names():
    counts = np.array([[2, 0, 1, 0], [0, 3, 0, 1], [1, 1, 0, 2]])
    np.testing.assert_array_equal(bb.read(counts, time_axis="columns", binarize=True).x, counts.T > 0)


def test_drop_names_a_unit_in_a_spike_table_without_a_header():
    data = bb.read(np.array([[0, 0.5], [1, 1.5], [0, 2.5], [2, 0.7]]), 1, drop=0)
    assert (data.node.values.tolist(), data.x.values.tolist()) == ([1, 2], [[0, 1], [1, 0]])


def test_a_time_vector_gives_an_array_its_orientation_and_other_labels_do_not():
    x = np.eye(3, 5)
    data = bb.read({"x": x, "ids": [4, 5, 6], "time": np.arange(5)})
    assert (data.node.values.tolist(), data.x.values.tolist()) == ([4, 5, 6], x.T.tolist())
    assert bb.read({"x": x.T, "labels": [*"aabba"]}).x.values.tolist() == x.T.tolist()


def test_neuroexplorer_suffix(tmp_path):
    (tmp_path / "a.nexTimestamps").write_text("e1\te2\n0.01\t0.02\n0.12\t0.25\n0.31\t \n")
    assert bb.read(tmp_path / "a.nexTimestamps", 0.1).x.values.T.tolist() == [[1, 1, 0, 1], [1, 0, 1, 0]]


def test_spikeinterface_segments_are_trials():
    fields = [(name, int) for name in ("sample_index", "unit_index", "segment_index")]
    data = bb.read(np.array([(1, 0, 0), (12, 1, 0), (2, 1, 1), (13, 0, 1)], fields), 0.01, sample_rate=1000)
    assert (data.x.values.tolist(), get_trial_lengths(data)) == ([[1, 0], [0, 1], [0, 1], [1, 0]], [2, 2])


def test_an_unreadable_variable_is_not_passed_over_for_another(tmp_path):
    windows, trains = np.array([[0, 1.1], [2, 3.1], [4, 5.1]]), create_cell_array([np.ones(1), np.ones(2)])
    write_matlab(tmp_path / "a.mat", spikes=create_cell_array([trains, trains[:1]]), windows=windows)
    np.savez(tmp_path / "a.npz", spikes=trains, windows=windows)
    for name, cause in ("a.mat", "nested cells"), ("a.npz", "Python objects"):
        with pytest.raises(bb.InputError, match=rf"spikes \({cause}"):
            bb.read(tmp_path / name, 0.1)
        with pytest.raises(bb.InputError, match=f"spikes holds {cause}"):
            bb.read(tmp_path / name, 0.1, variable="spikes")


@pytest.mark.parametrize(
    ("train", "contents", "options", "expected"),
    [
        ([0.1, 3.4], {"trials": [(0, 1), (3, 4)]}, {}, [10, 10]),
        ([0.1, 2.0, 3.4], {"trials": [(0, 1), (3, 4)]}, {}, [34]),
        ([0.1, 3.4], {"trials": [(0, 1), (3, 4)], "invalid": [(3.5, 9)]}, {}, [10, 5]),
        ([0.0, 2.5, 5.9], {"invalid": [(2, 3.5), (3, 4)]}, {}, [20, 20]),
        ([0.0, 5.9], {"invalid": [(2, 4)]}, {"trials": [[1, 6]]}, [10, 20]),
        ([0.1, 0.8], {"intervals": [[[0.0, 0.6], [0.5, 1.0]]]}, {"trials": [[0, 1]]}, [10]),
        ([0.1, 0.8], {"modules": ["ecephys"]}, {}, [8]),
    ],
)
def test_nwb_intervals(train, contents, options, expected):
    assert get_trial_lengths(bb.read(create_nwb_session([train], **contents), 0.1, **options)) == expected


def test_nwb_names_and_quality(tmp_path):
    columns = {"unit_name": ["17", "3", "0"], "quality": ["good", "noise", "MUA"]}
    path = write_nwb(tmp_path / "a.nwb", [[0.5], [1.5], [2.5]], invalid=[(1, 2)], **columns)
    data = bb.read(path, 1)
    assert (data.node.values.tolist(), data.x.values.tolist()) == ([17, 0], [[1, 0], [0, 1]])
    assert bb.read(path, 1, quality="mua").node.values.tolist() == [0]
    assert bb.read(path, 1, unit_column="id").node.values.tolist() == [0, 2]
    assert bb.read(path, 1, drop=[3, 17]).node.values.tolist() == [0]


@pytest.mark.parametrize(
    "files",
    [
        {"cluster_group.tsv": "cluster_id\tgroup\n0\tgood\n1\tmua\n2\tnoise\n"},
        {"cluster_group.tsv": "cluster_id\tKSLabel\n0\tgood\n1\tmua\n2\tnoise\n"},
        {"cluster_groups.csv": "cluster_id\tgroup\n0\tgood\n1\tmua\n2\tnoise\n"},
        {"cluster_groups.csv": "cluster_id,group\r\n0,good\r\n1,mua\r\n2,noise\r\n"},
        {"cluster_info.tsv": "id\tKSLabel\tamp\tgroup\n0\tgood\t1.5\t\n1\tgood\t2\tmua\n2\tmua\t3\tnoise\n"},
        {"cluster_bc_unitType.tsv": "cluster_id\tbc_unitType\n0\tGOOD\n1\tMUA\n2\tNOISE\n"},
        {
            "cluster_group.tsv": "cluster_id\tgroup\n2\tnoise\n",
            "cluster_KSLabel.tsv": "cluster_id\tKSLabel\n0\tgood\n1\tmua\n2\tgood\n9\tgood\n",
        },
        {
            "cluster_group.tsv": "cluster_id\tgroup\n0\tunsorted\n1\tunsorted\n2\tunsorted\n",
            "cluster_quality.tsv": "cluster_id\tquality\n0\tgood\n1\tmua\n2\tnoise\n",
        },
    ],
)
def test_phy_label_files(tmp_path, files):
    directory = write_phy(tmp_path / "phy", [0, 100, 200], [0, 1, 2])
    for name, text in files.items():
        (directory / name).write_text(text)
    data = bb.read(directory, 0.005)
    assert data.node.values.tolist() == [0, 1]
    assert "1 good, 1 mua, 1 noise" in data.summary
    assert bb.read(directory, 0.005, quality=["good", "noise"]).node.values.tolist() == [0, 2]


def test_templates_are_the_clusters_before_curation(tmp_path):
    directory = write_phy(tmp_path / "phy", [0, 100, 200], [4, 1, 4])
    expected = bb.read(directory, 0.005)
    (directory / "spike_clusters.npy").rename(directory / "spike_templates.npy")
    assert bb.read(directory, 0.005).equals(expected)


interval_sets = st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=2).map(sorted), max_size=5)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(interval_sets, interval_sets)
def test_union_and_difference_agree_with_sets(included, excluded):
    def list_ticks(intervals):
        return [tick for start, stop in intervals for tick in range(int(start), int(stop))]

    union = merge_overlaps(np.reshape(included, (-1, 2)))
    assert list_ticks(union) == sorted(set(list_ticks(included)))
    difference = subtract_intervals(union, np.reshape(excluded, (-1, 2)))
    assert list_ticks(difference) == sorted(set(list_ticks(included)) - set(list_ticks(excluded)))
