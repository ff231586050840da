"""What `report` and `compare` replace, remove and refuse in an output directory."""

import json
import re
import shutil
from pathlib import Path

import pytest

import bayesbar as bb
from bayesbar.io.manifest import MANIFEST_FILE, ResultIdentity
from bayesbar.io.output_directory import REPORT_PATTERNS, OutputDirectory

FIXTURES = Path(__file__).parents[1] / "fixtures"
IDENTITY = ResultIdentity("fit", {"data": ["a"]})


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_FILE)
    return {path.relative_to(directory).as_posix() for path in paths}


def write_files(directory, contents, identity=IDENTITY, overwrite=False):
    with OutputDirectory(directory, identity, overwrite).stage_files() as staging_directory:
        for name, text in contents.items():
            (staging_directory / name).parent.mkdir(exist_ok=True)
            (staging_directory / name).write_text(text)


@pytest.fixture
def fits(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **options: None)  # most of the time
    return bb.load(FIXTURES / "bar_fit_v1.nc"), bb.load(FIXTURES / "mean_field_fit_v1.nc")


@pytest.mark.parametrize("released", [False, True])
def test_a_report_of_other_data_needs_overwrite_and_leaves_nothing_stale(fits, tmp_path, released):
    def write_report(fit, **options):
        if released:  # release 0.1.0 wrote no manifest
            (tmp_path / MANIFEST_FILE).unlink(missing_ok=True)
        return bb.report(fit, tmp_path, **options)

    write_report(fits[0])
    assert all(re.fullmatch(REPORT_PATTERNS["fit"], name) for name in list_files(tmp_path))
    page = write_report(fits[0]).read_bytes()
    with pytest.raises(bb.InputError, match=r"holds a different fit.*overwrite=True"):
        write_report(fits[1])
    assert (tmp_path / "report.html").read_bytes() == page
    write_report(fits[1], overwrite=True)
    assert not (tmp_path / "tables/edges.csv").exists()
    (tmp_path / "tables/edges.csv").write_text("mine")  # a name that this report does not use
    write_report(fits[1], overwrite=True)
    assert (tmp_path / "tables/edges.csv").read_text() == "mine"


def test_a_saved_fit_does_not_make_a_users_page_replaceable(fits, tmp_path):
    bb.save(fits[0], tmp_path / "fit.nc")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(bb.InputError, match=r"holds report\.html"):
        bb.report(tmp_path)
    bb.report(tmp_path, overwrite=True)
    bb.report(fits[1], tmp_path, overwrite=True)
    assert bb.load(tmp_path / "fit.nc").identical(fits[0])


def test_a_report_must_describe_the_result_beside_it(tmp_path):
    write_files(tmp_path, {"fit.nc": "first"}, IDENTITY.with_settings("first"))
    write_files(tmp_path, {"report.html": "first"}, IDENTITY.with_settings("first"))
    with pytest.raises(bb.InputError, match="different fit"):
        write_files(tmp_path, {"report.html": "second"}, IDENTITY.with_settings("second"))
    write_files(tmp_path, {"fit.nc": "first"}, IDENTITY.with_settings("first"))
    assert list_files(tmp_path) == {"fit.nc", "report.html"}
    write_files(tmp_path, {"fit.nc": "second"}, IDENTITY.with_settings("second"))
    assert list_files(tmp_path) == {"fit.nc"}


def test_an_edited_file_is_neither_replaced_nor_deleted(tmp_path):
    write_files(tmp_path, {"report.html": "page", "tables/a.tex": "table"})
    (tmp_path / "tables/a.tex").write_text("edited")
    with pytest.raises(bb.InputError, match=r"tables/a\.tex, which was edited"):
        write_files(tmp_path, {"report.html": "page", "tables/a.tex": "table"})
    write_files(tmp_path, {"report.html": "page"}, overwrite=True)
    assert (tmp_path / "tables/a.tex").read_text() == "edited"


def test_an_interrupted_update_can_be_repeated(tmp_path, monkeypatch):
    def move_then_interrupt(source, target):
        source.replace(target)
        raise KeyboardInterrupt

    write_files(tmp_path, {"report.html": "old", "tables/a.csv": "old", "figures/b.pdf": "old"})
    contents = {"report.html": "new", "tables/a.csv": "new"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", move_then_interrupt)
        write_files(tmp_path, contents)
    write_files(tmp_path, contents)
    assert {name: (tmp_path / name).read_text() for name in list_files(tmp_path)} == contents
    assert not (tmp_path / "figures").exists()


def test_a_manifest_cannot_name_a_file_outside_its_directory(tmp_path):
    write_files(tmp_path / "out", {"report.html": "same"})
    (tmp_path / "mine").write_text("same")
    manifest = json.loads((tmp_path / "out" / MANIFEST_FILE).read_text())
    manifest["files"]["../mine"] = manifest["files"]["report.html"]
    (tmp_path / "out" / MANIFEST_FILE).write_text(json.dumps(manifest))
    write_files(tmp_path / "out", {"report.html": "new"})
    assert (tmp_path / "mine").exists()
