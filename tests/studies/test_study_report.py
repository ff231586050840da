import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from studies.examples import build_study

import bayesbar as bb
from bayesbar.io.output_directory import REPORT_PATTERNS
from bayesbar.reports.study.comparison_figures import select_best_methods
from bayesbar.reports.study.findings import list_findings
from bayesbar.reports.study.ranking import rank_methods
from bayesbar.reports.study.view import View
from bayesbar.studies.results import load_results
from bayesbar.support.rounding import format_with_se

# Written by format 1, with awkward names on purpose. Never regenerate it: add a fixture for each new format.
STORED = Path(__file__).parents[1] / "fixtures/study-format-1/estimates.parquet"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    shutil.copy(STORED, directory)
    return bb.report(directory)


def test_every_file_of_a_report_is_checked_before_the_work(page):
    names = [path.relative_to(page.parent).as_posix() for path in page.parent.glob("*/*")]
    assert names and all(re.fullmatch(REPORT_PATTERNS["study"], name) for name in names)


def test_a_stored_study_gives_every_figure_and_table(page):
    figures = {
        "rates",
        "sweeps",
        "parameters",
        "winners",
        "required",
        "coverage",
        "calibration",
        "posterior",
        "cost",
        "contraction",
    }
    tables = {
        "accuracy",
        "ratios",
        "ranking",
        "rates",
        "required",
        "powers",
        "coverage",
        "scores",
        "trouble",
        "failures",
        "timings",
    }
    for directory, names, suffixes in (
        ("figures", figures, ("pdf", "png")),
        ("tables", tables, ("csv", "tex")),
    ):
        for suffix in suffixes:
            assert {path.stem for path in (page.parent / directory).glob(f"*.{suffix}")} >= names
    links = re.findall(r'(?:src|href)="([^"]*)"', page.read_text(encoding="utf-8"))
    assert len(links) >= len(figures) and all(link.startswith("data:image/png") for link in links)


def test_the_findings_are_computed_from_the_rows(page):
    rows = pd.read_parquet(STORED)
    squares = (
        rows.query("method == '=A1' and parameter == 'p' and n_nodes == 10 and n_steps == 800")["error"] ** 2
    )
    rmse = np.sqrt(squares.mean())
    opening = html.unescape(page.read_text(encoding="utf-8").partition("<img")[0])
    assert 1 <= opening.count("<li>") <= 5 and 'id="table-ranking"' in opening
    assert f"{format_with_se(rmse, squares.sem() / (2 * rmse))} for =A1" in opening
    assert f"{(rows['failure'] != '').sum()} failed" in opening


def test_users_names_stay_text(page):
    text = page.read_text(encoding="utf-8")
    assert "&lt;script&gt;alert" in text and "&lt;b&gt;" in text
    assert not re.search("<(script|b|i)>", text)
    assert "'=A1" in set(pd.read_csv(page.parent / "tables/accuracy.csv")["method"])
    assert r"\$\textbackslash{}nosuch\$ 50\%" in (page.parent / "tables/accuracy.tex").read_text(
        encoding="utf-8"
    )


def test_a_newer_format_or_a_wrong_path_is_refused_by_name(tmp_path):
    with pytest.raises(bb.InputError, match=r"holds no estimates\.parquet"):
        bb.report(tmp_path)
    table, path = pq.read_table(STORED), tmp_path / STORED.name
    pq.write_table(table.replace_schema_metadata({**table.schema.metadata, b"format_version": b"99"}), path)
    with pytest.raises(bb.InputError, match="format version 99"):
        bb.report(tmp_path)
    path.write_bytes(STORED.read_bytes()[:1000])
    with pytest.raises(bb.InputError, match="not a complete Parquet file"):
        bb.report(tmp_path)
    with pytest.raises(bb.InputError, match="cannot be written"):
        bb.report(load_results(STORED), path)


def test_the_best_method_is_compared_with_the_second_best(compare):
    def missing_by(error):
        return lambda data, seed: 0.5 + error * (1 + seed % 7)

    methods = {"middling": missing_by(0.02), "best": missing_by(0.01), "worst": missing_by(0.05)}
    view = View(compare(build_study(), methods=methods))
    best = select_best_methods(view, view.families[0])
    assert list(best["winner"]) == ["best"] * 2
    np.testing.assert_allclose(best["ratio"], 2)
    (ranking,) = rank_methods(view)
    assert list(ranking.rows["method"]) == ["best", "middling", "worst"]
    np.testing.assert_allclose(ranking.rows["ratio"], [1, 2, 5])
    assert ranking.rows[["worse", "better"]][1:].to_numpy().tolist() == [[2, 0], [2, 0]]
    assert list_findings(view, [ranking])[0] == (
        "For p, best has the lowest error on average, and that of middling, the next best, is 2.0 times as "
        "large."
    )


@pytest.mark.parametrize(
    ("design", "methods", "words"),
    [
        (build_study("moments", n_steps=50, replicates=1), {}, "RMSE of p at N = 12"),
        (build_study("communities", n_steps=50), {}, "accuracy of the labels"),
        (build_study(), {"broken": lambda data: 1 / 0}, "8 failed"),
        (build_study(n_steps=50), {"lucky": lambda data: 0.5}, "0 for lucky"),
    ],
)
def test_minimal_studies_have_a_report(compare, tmp_path, design, methods, words):
    assert words in bb.report(compare(design, methods=methods), tmp_path).read_text(encoding="utf-8")
