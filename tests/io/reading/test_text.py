"""Tables as people save them give the clean file's result, or a message that names the cause."""

import re

import pytest

import bayesbar as bb

RASTER = "time,Zoé,b,c\n0.0,1,0,0\n0.5,0,1,1\n1.0,1,1,0\n1.5,0,0,1\n2.0,1,0,1\n"
SPIKES = "unit,time\nZoé,0.25\nb,0.5\nc,0.75\nZoé,1.0\nb,1.25\nc,1.5\nZoé,2.25\nc,2.0\n"
COLUMNS = "Zoé,b,c\n0.25,0.5,0.75\n1.0,1.25,1.5\n2.25,,2.0\n"
EXPECTED = [[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1], [1, 0, 1]]

EXPORT_VARIANTS = {
    "clean": lambda text: text,
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs with decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d)\.(\d+)", r'"\1,\2"', text),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n") + " \n",
    "rows of separators": lambda text: text + ",\n,\n",
    "title": lambda text: "Mouse 3; day 2\n\n" + text,
    "padded title": lambda text: "2024,\n" + text,
    "export details": lambda text: "# made by a rig\nSubject,A12\nRate,30000\n\n" + text,
    "letter case": lambda text: text.replace("time", "Time (s)").replace("unit", "UNIT_ID"),
    "padded cells": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "empty first column": lambda text: re.sub(r"(?m)^(?=.)", ",", text),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "decomposed accent": lambda text: text.replace("é", "e\u0301", 1),
    "words": lambda text: re.sub(r",0(?=[,\n])", ",fAlse", re.sub(r",1(?=[,\n])", ",TRUE", text)),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, *arguments, file_encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(file_encoding))
        return bb.read(tmp_path / "table.csv", *arguments, **options)

    return read_text


@pytest.mark.parametrize("variant", EXPORT_VARIANTS)
@pytest.mark.parametrize("text", [RASTER, SPIKES, COLUMNS], ids=["raster", "spikes", "columns"])
def test_export_variants(read, text, variant):
    data = read(EXPORT_VARIANTS[variant](text), None if text is RASTER else 0.5)
    assert data.x.values.tolist() == EXPECTED
    assert data.node.values.tolist() == ["Zoé", "b", "c"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_their_name(read, encoding):
    with pytest.raises(bb.InputError, match="--encoding"):
        read(RASTER, file_encoding=encoding)
    assert read(RASTER, file_encoding=encoding, encoding=encoding).equals(read(RASTER))


@pytest.mark.parametrize(
    ("text", "bin_width", "message", "options", "expected"),
    [
        ("0,1\n1,1\n0,0\n", None, "--no-header", {"header": False}, [[0, 1], [1, 1], [0, 0]]),
        ("0,1\n1,1\n0,0\n", None, "--header", {"header": True}, [[1, 1], [0, 0]]),
        ("1,0,0\n1,1,0\n", None, "transposed", {"time_axis": "columns"}, [[1, 1], [0, 1], [0, 0]]),
        ("1,0,0\n1,1,0\n", None, "transposed", {"time_axis": "rows"}, [[1, 0, 0], [1, 1, 0]]),
        ("a,1,0\nb,1,1\nc,0,0\n", None, "holds names", {"time_axis": "columns"}, [[1, 1, 0], [0, 1, 0]]),
        ("a,b\n2,0\n0,3\n1,1\n", None, "counts.*--binarize", {"binarize": True}, [[1, 0], [0, 1], [1, 1]]),
        ("a,b\n1,-1\n-1,1\n", None, "±1.*--binarize", {"binarize": True}, [[1, 0], [0, 1]]),
        ("a,b\n1,NA\n0,1\n", None, "missing.*row 1 of node b", {"drop": "b"}, [[1], [0]]),
        ("a,note\n1,ok\n0,\n1,\n", None, "'ok'.*--drop", {"drop": ["note"]}, [[1], [0], [1]]),
        ("unit\ttime\na\t1,000\na\t3,000\n", 1, "decimals or thousands", {"decimal": ","}, [[1], [0], [1]]),
        (
            "who,when,size\na,0.5,3\nb,1.5,2\n",
            1,
            "'a'",
            {"unit_column": "who", "time_column": "when"},
            [[1, 0], [0, 1]],
        ),
        (
            "channel,unit,time\n1,1,0.5\n2,1,1.5\n",
            1,
            "channel,unit",
            {"unit_column": "channel,unit"},
            [[1, 0], [0, 1]],
        ),
        ("a,b\n1.5,0.5\n0.5,0.7\n", 1, "--layout", {"layout": "spike-columns"}, [[1, 1], [1, 0]]),
    ],
)
def test_the_message_names_the_option_that_resolves_the_ambiguity(
    read, text, bin_width, message, options, expected
):
    with pytest.raises(bb.InputError, match=message):
        read(text, bin_width)
    assert read(text, bin_width, **options).x.values.tolist() == expected


@pytest.mark.parametrize(
    ("text", "bin_width", "message"),
    [
        ("\n \n", None, "empty"),
        ("a,b\n", None, "No row holds plain numbers"),
        (RASTER[:-4], None, "missing.*row 5"),
        (RASTER, 0.5, "already in bins"),
        (RASTER.replace("1.5", "0.2"), None, "does not increase at data row 4"),
        (RASTER.replace(",b,", ",c,"), None, "repeat"),
        (RASTER + "2.5,1,0,1,1\n", None, "header has 4 names"),
        ("date,a\n03/01/2024,1\n02/01/2024,0\n01/01/2024,1\n", None, "does not increase"),
        ("a,b\n1,0\n,\n0,1\n1,1\n", None, "row 2 has only empty cells"),
        ("a,b,c\n1,#DIV/0!,0\n0,1,1\n1,0,1\n0,0,1\n", None, "row 1 of column b is '#DIV/0!'"),
        (COLUMNS.replace("0.25", "#DIV/0!"), 0.5, "'#DIV/0!'"),
        (COLUMNS, None, "spike times.*--bin-width"),
        (COLUMNS.replace("0.25", "about 0.25"), 0.5, "'about 0.25'"),
        (COLUMNS.replace(",", " "), 0.5, "spaces do not show which cell is missing"),
        ("a,b\n0.1,0.2\n0.3,0\n0.5,0\n", 0.5, "padded with 0"),
        ("k,a,b\n0,0.1,0.2\n1,0.5,0.7\n2,0.9,\n", 0.5, "counts the rows"),
        ("trial,a\n1,0\n2,1\n1,1\n2,0\n", None, "interleaved"),
        ("time,a\n1,1\n0,0\n", None, "does not increase"),
        (SPIKES, None, "--bin-width"),
        (SPIKES.replace(".", ","), 0.5, "header has 2 names"),
        (SPIKES + "B,3.0\n", 0.5, "both 'B' and 'b'"),
        (SPIKES + "Total,9.5\n", 0.5, "sum up"),
        (SPIKES + ",3.0\n", 0.5, "row 9 has no label"),
        (SPIKES + "b\n", 0.5, "missing"),
        (SPIKES + SPIKES, 0.5, "row 9 of column time is 'time'"),
        ("time,unit,x\n0,a,1\n0,b,0\n1,a,0\n1,b,0\n", 1, "--value-column x"),
    ],
)
def test_refusals(read, text, bin_width, message):
    with pytest.raises(bb.InputError, match=message) as error:
        read(text, bin_width)
    assert "\n" not in str(error.value)


def test_trials_come_from_their_column_and_from_gaps_in_time(read):
    data = read("Trial,t,a,b\nx,0,1,0\nx,1,0,1\ny,0,1,1\ny,1,0,0\ny,2,1,0\ny,7,1,0\n")
    assert bb.statistics(data).trial_lengths.tolist() == [2, 3, 1]
    assert data.node.values.tolist() == ["a", "b"]


def test_nodes_may_have_the_names_of_other_columns(read):
    assert read("s,t,id,u\n1,0,0,1\n0,1,1,0\n1,1,0,0\n0,0,1,1\n").node.values.tolist() == [
        "s",
        "t",
        "id",
        "u",
    ]


def test_unit_labels_are_text_in_natural_order(read):
    data = read("unit,time\n1.10,0.5\n1.1,1.5\n1.2,2.5\n", 1)
    assert data.node.values.tolist() == ["1.1", "1.2", "1.10"]


@pytest.mark.parametrize("text", ["3 0.5\n7 1.5\n3 2.5\n", "0.5\t3\n1.5\t7\n2.5\t3\n"])
def test_two_columns_without_a_header(read, text):
    data = read(text, 1)
    assert (data.node.values.tolist(), data.x.values.tolist()) == ([3, 7], [[1, 0], [0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("text", "options", "nodes"),
    [
        ("11,14,19\n2,0,1\n0,3,1\n1,1,0\n", {"binarize": True}, [11, 14, 19]),
        ("1,2,3\n1,-1,1\n-1,1,1\n1,1,-1\n", {"binarize": True}, [1, 2, 3]),
        ("date,0,1,2\n2024-01-01,1,0,1\n2024-01-02,0,1,1\n2024-01-03,1,1,0\n", {}, [0, 1, 2]),
        (
            "Date,Time,a,b,c\n2024-01-01,22:00,1,0,1\n2024-01-01,23:00,0,1,1\n2024-01-02,00:00,1,1,0\n",
            {},
            [*"abc"],
        ),
        ("neuron,0,0.5,1\n4,1,0,1\n5,0,1,1\n6,1,1,0\n", {"time_axis": "columns"}, [4, 5, 6]),
        ("a,0.1,2.2,2.5\nb,1.1,2.1\nc,0.5,1.5\n", {"time_axis": "columns", "bin_width": 1}, [*"abc"]),
    ],
)
def test_names_are_never_data_nor_data_names(read, text, options, nodes):
    data = read(text, **options)
    assert (data.node.values.tolist(), data.x.values.tolist()) == (nodes, [[1, 0, 1], [0, 1, 1], [1, 1, 0]])


def test_chunks_of_a_table_are_concatenated(read, monkeypatch):
    monkeypatch.setattr("bayesbar.io.reading.text._CHUNK_CELLS", 4)
    assert read(RASTER).x.values.tolist() == read(SPIKES, 0.5).x.values.tolist() == EXPECTED
    assert read(EXPORT_VARIANTS["words"](RASTER)).x.values.tolist() == EXPECTED
    with pytest.raises(bb.InputError, match="row 6 of node b is 256"):
        read(RASTER + "2.5,1,256,0\n")


def test_trials_from_a_file(read, tmp_path):
    (tmp_path / "trials.csv").write_text("trial;stop_time;start_time\n1;1,0;0\n2;2,5;1,5\n")
    assert read(SPIKES, 0.5, trials=tmp_path / "trials.csv").x.values.tolist() == EXPECTED[:2] + EXPECTED[3:]
