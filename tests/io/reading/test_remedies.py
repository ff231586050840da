"""Every remedy in a message works on the input that raised it, and gives the right raster.

Each `name=value (--flag value)` is taken from the message itself. A case supplies only the values that the
user has to know, and must cover every option that its message names.
"""

import ast
import re
import shlex
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from recording_files import create_cell_array, get_trial_lengths, write_matlab, write_nwb, write_phy

import bayesbar as bb

SUGGESTION = re.compile(r"(\w+)(?:=('[^']*'|\[[^\]]*\]|True|False))? \((--[^)]*)\)")


@dataclass
class Remedy:
    """`options` names suggestions in the message. `rows` has the expected steps; a bar separates trials."""

    options: str
    rows: str
    nodes: list | None = None
    values: dict = field(default_factory=dict)  # for the options that the message names without a value
    choice: int = 0  # which suggestion, if the message has several for one option
    edit: tuple | None = None  # (old, new) text, for a remedy that changes the file
    also: dict = field(default_factory=dict)  # options to change, as the message says in words


def create_cell_matrix(directory):
    cells = create_cell_array([np.array(train) for train in ([0.5], [1.5], [0.5, 1.5], [0.5])]).reshape(2, 2)
    return write_matlab(directory / "a.mat", spikes=cells, windows=np.array([[0, 2.0], [3, 5]]))


def create_two_structs(directory):
    first = {"times": [0.5, 1.5], "ids": [1, 2]}
    return write_matlab(directory / "a.mat", early=first, late={"times": [0.5, 2.5], "ids": [1, 2]})


DIARY = "subject,day,pain,sad\n1,1,0,1\n1,2,1,1\n1,3,0,0\n2,1,1,0\n2,2,0,1\n2,3,1,1\n"
BEEPS = "subject,day,beep,a,b\n1,1,1,0,1\n1,1,2,1,0\n1,2,1,1,1\n1,2,2,0,0\n2,2,3,1,0\n2,2,4,0,1\n"
LONG = "time,unit,vote\n1,a,1\n1,b,0\n2,a,0\n2,b,1\n3,a,0\n3,b,0\n"
PARTY = "name,party,v1,v2,v3\nash,200,1,0,0\nelm,100,0,1,0\n"
PARTY_REMEDY = Remedy("drop", "10 01 00", ["ash", "elm"])
DIARY_REMEDY = Remedy("trial_column time_column", "01 11 00|10 01 11", ["pain", "sad"])
RENAMED = Remedy("", "10 01 11", edit=("T,", "AT&T,"))
COLUMNS, BINARIZE, BINS = {"time_axis": "columns"}, {"binarize": True}, {"bin_width": 1}

# name: (file contents or a function that creates the source, options, cause, remedies)
CASES = {
    "subject and day": (DIARY, {}, "subject, day look like labels", [DIARY_REMEDY]),
    "subject and day, binarized": (DIARY, BINARIZE, "subject, day", [DIARY_REMEDY]),
    "labels with unknown names": (
        DIARY.replace("subject,day", "Vp,Tag"),
        BINARIZE,
        "Vp, Tag",
        [DIARY_REMEDY],
    ),
    "subjects from 0": (
        re.sub(r"(?m)^\d", lambda id_: str(int(id_[0]) - 1), DIARY),
        {},
        "subject",
        [DIARY_REMEDY],
    ),
    "subjects by name": (
        DIARY.replace("\n1,", "\nann,").replace("\n2,", "\nbo,"),
        {},
        "subject",
        [DIARY_REMEDY],
    ),
    "three levels": (
        BEEPS,
        {},
        "subject, day, beep",
        [Remedy("trial_column time_column", "01 10|11 00|10 01")],
    ),
    "subject beside a trial": (
        "subject,trial,a,b\n1,1,0,1\n1,1,1,0\n2,1,1,1\n2,1,0,0\n",
        BINARIZE,
        "subject",
        [Remedy("trial_column", "01 10|11 00")],
    ),
    "names beside a running clock": (
        "who,time,a,b\nx,1,0,1\nx,2,1,0\ny,3,1,1\ny,4,0,0\n",
        {},
        "who",
        [Remedy("trial_column", "01 10|11 00")],
    ),
    "a covariate": ("a,b,age\n0,1,31\n1,0,45\n1,1,28\n", BINARIZE, "age", [Remedy("drop", "01 10 11")]),
    "a wide table with an id": (
        "id,time,a,b\n1,1,0,1\n1,2,1,0\n2,1,1,1\n2,2,0,0\n",
        {},
        "are the nodes",
        [
            Remedy("trial_column", "01 10|11 00", ["a", "b"]),
            Remedy("value_column", "01 10", [1, 2]),
            Remedy("drop", "11 11", also=BINS),
        ],
    ),
    "a second time": (
        "date,STEP,b\n2024-01-02,0.2,-1\n2024-01-03,-0.1,2\n2024-01-04,0.3,1\n",
        BINARIZE,
        "STEP has the name of a time",
        [Remedy("time_column", "10 01 11", ["STEP", "b"]), Remedy("drop", "0 1 1", ["b"])],
    ),
    "a time that restarts each date": (
        "date,time,a\n2024-01-02,1,0\n2024-01-02,2,1\n2024-01-03,1,1\n2024-01-03,2,0\n",
        {},
        "date look like labels",
        [Remedy("trial_column", "0 1|1 0")],
    ),
    "a first node named T": ("T,F\n0.2,-0.1\n-0.1,0.3\n0.1,0.2\n", BINARIZE, "rename it", [RENAMED]),
    "two trial columns": (
        "trial,sweep,a\n1,1,0\n1,1,1\n1,2,1\n1,2,0\n",
        {},
        "could name the trial",
        [Remedy("trial_column", "0 1|1 0")],
    ),
    "party": (PARTY, COLUMNS, "party", [PARTY_REMEDY]),
    "party, binarized": (PARTY, COLUMNS | BINARIZE, "party", [PARTY_REMEDY]),
    "party as text": (PARTY.replace("200", "D").replace("100", "R"), COLUMNS, "'D'", [PARTY_REMEDY]),
    "party without a header": ("ash,D,1,0,0\nelm,R,0,1,0\n", COLUMNS, "'D'", [PARTY_REMEDY]),
    "party in a DataFrame": (
        lambda _: pd.DataFrame({"v1": [1, 0], "v2": [0, 1], "v3": 0, "party": [2, 1]}, ["ash", "elm"]),
        COLUMNS | BINARIZE,
        "party",
        [PARTY_REMEDY],
    ),
    "codes": (
        "name,v1,v2\nash,1,6\nelm,6,1\n",
        COLUMNS | BINARIZE,
        "values are 1, 6: recode",
        [
            Remedy("", "10 01", edit=("6", "0")),
            Remedy("bin_width", "11", values={"bin_width": 9}, also={"layout": "spike-columns"}),
        ],
    ),
    "a value column": (LONG, BINS, "vote", [Remedy("value_column", "10 01 00"), Remedy("drop", "11 11 11")]),
    "a value column without bins": (
        LONG,
        {},
        "vote",
        [Remedy("value_column", "10 01 00", ["a", "b"]), Remedy("drop", "11 11 11", also=BINS)],
    ),
    "a value column with an absent row": (
        LONG[:-6],
        {},
        "vote",
        [Remedy("value_column bin_width", "10 01 00", values=BINS), Remedy("drop", "11 11 10", also=BINS)],
    ),
    "a value column of returns": (
        "date,node,r\n2024-01-05,a,0.1\n2024-01-05,b,-0.2\n2024-01-04,a,-0.3\n2024-01-04,b,0.4\n",
        {},
        "Column r",
        [
            Remedy("value_column binarize", "01 10"),
            Remedy("drop", "11 11", edit=("2024-01-0", ""), also=BINS),
        ],
    ),
    "a value column of words": (
        LONG.replace(",1\n", ",yea\n").replace(",0\n", ",nay\n"),
        BINS,
        "after recoding",
        [
            Remedy("value_column", "10 01 00", edit=(r"(yea)|nay", lambda word: "1" if word[1] else "0")),
            Remedy("drop", "11 11 11"),
        ],
    ),
    "a value column of counts": (
        LONG.replace(",1\n", ",2\n"),
        {"value_column": "vote"},
        "other than 0 and 1",
        [Remedy("binarize", "10 01 00")],
    ),
    "a value column of codes": (
        LONG.replace(",0\n", ",6\n"),
        BINS | BINARIZE | {"value_column": "vote"},
        "has no 0",
        [Remedy("", "10 01 00", edit=("6", "0"))],
    ),
    "a missing value in a long table": (
        LONG.replace("3,b,0", "3,b,"),
        {"value_column": "vote"},
        "row 6 of column vote is missing",
        [Remedy("", "1 0 0", edit=(r".,b,.*\n", ""))],
    ),
    "an absent row in a long table": (
        LONG[:-6],
        {"value_column": "vote"},
        "Unit b has 0 rows at time 3",
        [Remedy("", "10 01 01", edit=(r"\Z", "3,b,1\n"))],
    ),
    "a misspelt column": (
        "who,time\na,0.5\nb,1.5\n",
        BINS | {"unit_column": "Who"},
        "the names are who, time",
        [Remedy("unit_column", "10 01", values={"unit_column": "who"})],
    ),
    "a misspelt column of a units table": (
        lambda _: pd.DataFrame({"spike_times": [[0.5], [1.5]], "tag": ["a", "b"]}),
        BINS | {"unit_column": "Tag"},
        "the names are spike_times, tag",
        [Remedy("unit_column", "10 01", ["a", "b"], {"unit_column": "tag"})],
    ),
    "an unnamed column": (
        "a,,c\n1,0,0\n0,1,1\n1,1,0\n",
        {},
        "no name",
        [Remedy("", "100 011 110", edit=(",,", ",b,"))],
    ),
    "sessions of spikes": (
        "session,unit,time\n1,a,0.5\n1,b,1.5\n2,b,0.6\n2,a,1.6\n",
        BINS,
        "session may separate trials",
        [Remedy("trial_column", "10 01|01 10"), Remedy("drop", "11 11")],
    ),
    "sessions beside an array": (
        lambda _: {"x": np.eye(4, 2), "session": [1, 1, 2, 2]},
        {},
        "session may separate trials",
        [Remedy("trial_column", "10 01|00 00"), Remedy("drop", "10 01 00 00")],
    ),
    "labels that suit the transpose": (
        lambda _: {"x": np.eye(3, 2), "names": [*"abc"]},
        {},
        "lengths of its labels",
        [Remedy("time_axis", "100 010", [*"abc"]), Remedy("time_axis", "10 01 00", choice=1)],
    ),
    "a row of totals": (
        "date,a,b\n2024-01-02,1,0\n2024-01-03,1,1\nTotal,2,1\n",
        BINARIZE,
        "sum up",
        [Remedy("", "10 11", edit=("Total.*", ""))],
    ),
    "a row of totals below trains": (
        "a,0.5,1.5\nb,1.2\nTotal,1.7,1.5\n",
        BINS | COLUMNS,
        "sum up",
        [Remedy("", "10 11", edit=("Total.*", ""))],
    ),
    "a column of totals": (
        "a,b,Total\n1,1,2\n0,0,0\n1,0,1\n",
        BINARIZE,
        "Total",
        [Remedy("drop", "11 00 10")],
    ),
    "a missing time": (
        "time,a\n,1\n2,0\n3,1\n",
        {},
        "row 1 has no finite time",
        [Remedy("", "0 1", edit=("\n,1", ""))],
    ),
    "a bad cell in a short first train": (
        "a,#REF!,1.5\nb,0.2,1.2,1.3\nc,0.1,0.4,0.6\n",
        BINS | COLUMNS,
        "'#REF!'",
        [Remedy("drop", "001 110"), Remedy("", "111 110", edit=("#REF!", "0.5"))],
    ),
    "two header rows": (
        ",a,b\n,left,right\n0,1,0\n1,0,1\n",
        {},
        "Several header rows",
        [Remedy("", "10 01", ["a", "b"], edit=(",left,right\n", ""))],
    ),
    "0 and 1 as names": (
        "0,1\n1,1\n0,0\n",
        {},
        "names or data",
        [Remedy("header", "11 00"), Remedy("header", "01 11 00", choice=1)],
    ),
    "transposed": (
        "1,0,0\n1,1,0\n",
        {},
        "transposed",
        [Remedy("time_axis", "11 01 00"), Remedy("time_axis", "100 110", choice=1)],
    ),
    "names in the first column": (
        "a,1,0\nb,1,1\nc,0,0\n",
        {},
        "holds names",
        [Remedy("time_axis", "110 010", [*"abc"]), Remedy("time_axis", "10 11 00", choice=1)],
    ),
    "one line of states": ("1,0,0,1", {}, "no line breaks", [Remedy("time_axis", "1 0 0 1")]),
    "one line with names": (
        "a\tb\t0.5\t1.5\t2.5\t2.6",
        BINS,
        "no line breaks",
        [Remedy("", "10 01 11", edit=(r"(b|1\.5)\t", r"\1\n"))],
    ),
    "numbers beside a clock": (
        "0.1,1,0\n0.2,0,1\n0.3,1,1\n",
        {"drop": 1},
        "column or that of a node",
        [Remedy("drop", "1 0 1", ["a"], {"drop": "b"}, edit=(r"\A", "time,a,b\n"))],
    ),
    "counts": ("a,b\n2,0\n0,3\n1,1\n", {}, "counts", [Remedy("binarize", "10 01 11")]),
    "signs": ("a,b\n1,-1\n-1,1\n", {}, "±1", [Remedy("binarize", "10 01")]),
    "returns": ("a,b\n0.1,-0.2\n-0.3,0.1\n0.2,0.1\n", {}, "above 0", [Remedy("binarize", "10 01 11")]),
    "a missing count": (
        "time,a,b\n1,0,3\n2,2,0\n3,,1\n4,1,0\n",
        BINARIZE,
        "missing: 1, the first in data row 3 of node a",
        [Remedy("", "1 0 1 0", also={"drop": "a"}), Remedy("", "01 10|10", edit=("3,,1\n", ""))],
    ),
    "a note": ("a,note\n1,ok\n0,\n1,\n", {}, "'ok'", [Remedy("drop", "1 0 1")]),
    "thousands or decimals": (
        "unit\ttime\na\t1,000\na\t3,000\n",
        BINS,
        "thousands",
        [Remedy("decimal", "1 0 1")],
    ),
    "no bin width": (
        "unit,time\na,0.5\nb,1.5\n",
        {},
        "spike times",
        [Remedy("bin_width", "10 01", values=BINS)],
    ),
    "channel and unit": (
        "channel,unit,time\n1,1,0.5\n2,1,1.5\n",
        BINS,
        "could name the unit",
        [Remedy("unit_column", "10 01", ["1/1", "2/1"])],
    ),
    "two times": (
        "unit,time,sample\na,0.5,500\nb,1.5,1500\n",
        BINS,
        "could hold the time",
        [Remedy("time_column", "10 01", values={"time_column": "time"})],
    ),
    "unknown column names": (
        "who,time,size\na,0.5,3\nb,1.5,2\n",
        BINS,
        "Cannot tell which columns",
        [Remedy("unit_column time_column", "10 01", values={"unit_column": "who", "time_column": "time"})],
    ),
    "a row counter": (
        "k,a,b\n0,0.1,1.2\n1,0.5,1.7\n2,0.9,\n",
        BINS,
        "counts the rows",
        [Remedy("drop", "10 01"), Remedy("layout", "110 101 100")],
    ),
    "trains in rows": (
        "0.7,1.1,1.5\n0.2,1.2,1.3\n",
        BINS,
        "Each row could be",
        [Remedy("time_axis", "11 11"), Remedy("layout", "100 011")],
    ),
    "half a sweep": ("a,Sweep_Start\n0.5,0\n1.5,\n", BINS, "together", [Remedy("drop", "1 1")]),
    "a pair of arrays": (
        lambda _: [[0.5, 1.5, 1.6, 1.7], [0, 0, 1, 1]],
        BINS,
        "unit ids",
        [Remedy("layout", "11 11")],
    ),
    "a dict of trains": (
        lambda _: {"a": [0.5], "b": [1.5]},
        {},
        "spike trains",
        [Remedy("bin_width", "10 01", values=BINS)],
    ),
    "cells beside a table": (
        create_cell_matrix,
        BINS | COLUMNS,
        r"spikes \(a cell array of 2 × 2\)",
        [Remedy("variable", "11 01|01 10", values={"variable": "spikes"})],
    ),
    "units by trials": (
        create_cell_matrix,
        BINS | {"variable": "spikes"},
        "cell array",
        [Remedy("time_axis", "11 01|01 10"), Remedy("time_axis", "10 01|11 10", choice=1)],
    ),
    "fields of a struct": (
        lambda directory: write_matlab(directory / "a.mat", rec={"T": [0.5, 1.5], "label": [1, 2]}),
        BINS,
        r"rec\.T \(1 × 2\), rec\.label",
        [
            Remedy(
                "time_column unit_column",
                "10 01",
                values={"time_column": "rec.T", "unit_column": "rec.label"},
            )
        ],
    ),
    "two structs": (create_two_structs, BINS, "Several structs", [Remedy("variable", "10 01")]),
    "two units tables": (
        lambda directory: write_nwb(directory / "a.nwb", [[0.5], [1.5]], modules=["first", "second"]),
        BINS,
        "first/units, second/units",
        [Remedy("variable", "10 01", values={"variable": "second/units"})],
    ),
    "no common observation": (
        lambda directory: write_nwb(directory / "a.nwb", [[0.5], [2.5]], [[[0.0, 2.0]], [[2.0, 3.0]]]),
        BINS,
        "no time at which every unit",
        [Remedy("drop", "1 0", values={"drop": 1})],
    ),
    "only noise": (
        lambda directory: write_phy(directory / "phy", [0], [3], groups="cluster_id\tgroup\n3\tnoise\n"),
        BINS,
        "1 noise",
        [Remedy("quality", "1")],
    ),
    "no sample rate": (
        lambda directory: write_phy(directory / "phy", [0, 10], [3, 4], params=""),
        BINS,
        "params.py",
        [Remedy("sample_rate", "10 01", values={"sample_rate": 10})],
    ),
    "too many bins": (
        lambda directory: write_nwb(directory / "a.nwb", [[0.5, 1e13]]),
        BINS,
        "GB",
        [
            Remedy("bin_width", "1 1", values={"bin_width": 1e13}),
            Remedy("start stop", "1 0", values={"start": 0, "stop": 2}),
        ],
    ),
    "no labels to select": (
        "unit,time\na,0.5\n",
        BINS | {"quality": "good"},
        "Leave it out",
        [Remedy("quality", "1", values={"quality": None})],
    ),
}


def format_rows(data):
    trials = np.split(data.x.values, np.cumsum(get_trial_lengths(data))[:-1])
    return "|".join(" ".join("".join(map(str, row)) for row in trial) for trial in trials)


def parse_suggestions(message):
    """For each option, the values that a message suggests. The flags must say the same as the keywords."""
    suggestions = {}
    for name, literal, flags in SUGGESTION.findall(message):
        suggestions.setdefault(name, [])
        if literal:
            suggestions[name].append(value := ast.literal_eval(literal))
            if not isinstance(value, bool):
                assert shlex.split(flags)[1::2] == (value if isinstance(value, list) else [value])
    return suggestions


@pytest.mark.parametrize(("contents", "options", "cause", "remedies"), CASES.values(), ids=CASES)
def test_every_remedy_works(tmp_path, contents, options, cause, remedies):
    source = contents(tmp_path) if callable(contents) else tmp_path / "table.csv"
    if not callable(contents):
        source.write_text(contents)
    with pytest.raises(bb.InputError, match=cause) as error:
        bb.read(source, **options)
    assert "\n" not in str(error.value)
    suggestions = parse_suggestions(str(error.value))
    assert set(suggestions) == {name for remedy in remedies for name in remedy.options.split()}
    for remedy in remedies:
        if not callable(contents):
            source.write_text(re.sub(*remedy.edit, contents) if remedy.edit else contents)
        advised = {
            name: suggestions[name][remedy.choice] if suggestions[name] else remedy.values[name]
            for name in remedy.options.split()
        }
        data = bb.read(source, **options | advised | remedy.also)
        assert format_rows(data) == remedy.rows, advised
        assert remedy.nodes in (None, data.node.values.tolist())


def test_the_remedies_for_lists_work(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n1,0\n0,1\n")
    with pytest.raises(bb.InputError, match="Read each one, and pass the list"):
        bb.read([path, path])
    assert format_rows(bb.read([bb.read(path), bb.read(path)])) == "10 01|10 01"
    table = pd.DataFrame({"unit": ["a", "b"], "time": [0.5, 1.5]})
    with pytest.raises(bb.InputError, match="Concatenate them, with a column named trial"):
        bb.read([table, table], 1)
    assert format_rows(bb.read(pd.concat([table, table], keys=[1, 2], names=["trial"]), 1)) == "10 01|10 01"
