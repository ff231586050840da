"""The benchmark suite keeps up with the package and with its page. Nothing is timed here."""

import importlib
import re
from pathlib import Path

import pytest

import bayesbar as bb


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("run")


def test_every_public_function_has_a_case(run):
    timed = {name for case in run.functions.CASES for name in re.findall(r"bb\.(\w+)", case.statement)}
    # The two cases of `report` time the drawing code of the `plot_*` functions.
    assert {name for name in bb.__all__ if name.islower() and not name.startswith("plot_")} - timed == set()


def test_a_table_replaces_its_own_section_only(run):
    page = run.PAGE.read_text("utf-8")
    for name in run.SECTIONS:
        emptied = run.replace_section(page, name, "")
        table = run.format_markdown([{"call": r"\1", "time": "2 s"}])
        filled = run.replace_section(emptied, name, table)
        assert filled.replace("| call | time |\n| --- | --- |\n| \\1 | 2 s |", "") == emptied != filled
        assert re.findall("^#.*", filled, re.MULTILINE) == re.findall("^#.*", page, re.MULTILINE)
