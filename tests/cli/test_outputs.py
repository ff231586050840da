"""No command replaces or deletes what it should not, and printing cannot lose a result."""

import errno
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import bayesbar as bb

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIT = "--model bar --draws 20 --chains 1 --seed 1 --quiet --out out"


def read_files(directory="."):
    return {path.as_posix(): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture
def recordings(run, monkeypatch):
    """Two recordings with the same rates. Figures are not drawn, which is most of a report's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **options: None)
    x = bb.simulate(bb.BAR.random(3, 2, seed=1), 400, seed=1).x.values
    bb.save(bb.read(x, quiet=True), "a.nc")
    bb.save(bb.read(x[::-1], quiet=True), "b.nc")


@pytest.fixture
def assert_refused(run, monkeypatch):
    """Checks that a command is refused before it fits or compares, and changes no file."""

    def assert_command_refused(line):
        expected = read_files()
        with monkeypatch.context() as patch:
            for name in ("fit_bar", "compare", "moments"):
                patch.setattr(bb, name, None)
            assert "--overwrite" in run(line, status=2).err
        assert read_files() == expected

    return assert_command_refused


def test_a_fit_replaces_only_a_fit_of_the_same_input(run, recordings, assert_refused):
    run(f"fit a.nc {FIT}")
    Path("out/tables/mine.csv").write_text("mine")
    assert_refused(f"fit b.nc {FIT}")
    assert_refused("compare demo --out out")
    assert_refused("demo --out out")
    run(f"fit a.nc {FIT} --no-checks --drop 0")
    assert not list(Path("out/tables").glob("checks.*"))
    assert bb.load("out/fit.nc")["network"].sizes["target"] == 2
    run(f"fit b.nc {FIT} --overwrite")
    assert bb.load("out/fit.nc").attrs["source"] == "b.nc"
    assert Path("out/tables/mine.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *((f"fit a.nc {FIT}", name) for name in ("fit.nc", "report.html", "tables/estimates.csv")),
        *(("compare demo --out out", name) for name in ("metrics.csv", "report.html", "figures/rates-2.pdf")),
    ],
)
def test_a_users_file_is_refused_before_the_work(recordings, assert_refused, line, name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert_refused(line)


@pytest.mark.parametrize("process", ["mean-field", "bar"])
def test_simulate_replaces_only_its_own_simulation(run, recordings, assert_refused, process):
    line = f"simulate {process} --n-nodes 6 --n-steps 20 --n-trials 2 --p 0.5"
    assert_refused(f"{line} --out a.nc")
    run(f"{line} --out a.nc --overwrite")
    run(f"{line} --out a.nc")
    seed = bb.settings_of(bb.load("a.nc"))["seed"]
    run(f"{line} --seed {seed} --out a.nc")
    for option in (f"--seed {seed + 1}", "--p 0.01", "--n-steps 21", "--n-steps 10 --n-trials 4"):
        assert_refused(f"{line} {option} --out a.nc")


def test_estimate_replaces_only_an_estimate_of_the_same_data(run, recordings, assert_refused):
    shutil.copy(FIXTURES / "bar_fit_v1.nc", "result.nc")
    assert_refused("estimate a.nc --r-plus 0.5 --out result.nc")
    run("estimate a.nc --r-plus 0.5 --out result.nc --overwrite")
    run("estimate a.nc --r-plus 0.8 --out result.nc")
    assert_refused("estimate b.nc --r-plus 0.5 --out result.nc")
    released = bb.load("result.nc")
    del released.attrs["data_digest"]
    bb.save(released, "result.nc")
    run("estimate a.nc --r-plus 0.5 --out result.nc")


def test_a_closed_pipe_or_a_narrow_encoding_does_not_fail_a_fit(run, recordings, monkeypatch):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "stderr", pipe)
        run(f"fit a.nc {FIT.replace('--quiet', '')}")
    Path("out/report.html").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        run(f"fit a.nc {FIT} --no-checks")
    assert re.search(rb"source .* target.*Report: out", terminal.buffer.getvalue(), re.S)
    assert Path("out/report.html").is_file()


def test_a_process_exits_cleanly_after_its_pipe_closes():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-c", "from bayesbar.cli import main; main()", "--help"]
    with os.fdopen(write_end, "w") as pipe:
        process = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (0, b"")


def raise_disk_full(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_json_lost_to_a_full_disk_is_a_failure_after_the_file_is_written(run, recordings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", type("FullDisk", (io.StringIO,), {"write": raise_disk_full})())
        printed = run("estimate a.nc --r-plus 0.5 --json --quiet --out result.nc", status=1)
    assert printed.err == "Error: standard output: No space left on device.\n"
    assert isinstance(bb.load("result.nc"), xr.Dataset)


def test_a_full_disk_under_a_report_exits_with_status_1(run, monkeypatch):
    monkeypatch.setattr("os.fsync", raise_disk_full)
    shutil.copy(FIXTURES / "study-format-1/estimates.parquet", ".")
    assert "No space left" in run("report .", status=1).err
    assert list(read_files()) == ["estimates.parquet"]
