import errno
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from studies.examples import build_study

import bayesbar as bb
from bayesbar.studies.execution import fingerprints, runner
from bayesbar.studies.execution.store import open_store


@pytest.fixture
def count_computed_fits(compare, tmp_path, capsys):
    """Runs a study in one directory, checks it against a fresh run, and says how many fits it computed."""

    def run(design, **options):
        capsys.readouterr()
        compare(design, tmp_path / "out", progress=True, overwrite=True, **options)
        count = int(re.search(r"(\d+) to compute", capsys.readouterr().err)[1])
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        compare(design, tmp_path / "fresh", **options)
        assert (tmp_path / "out/metrics.csv").read_bytes() == (tmp_path / "fresh/metrics.csv").read_bytes()
        return count

    return run


def test_only_what_is_new_is_computed(count_computed_fits):
    assert count_computed_fits(build_study("moments")) == 8
    assert count_computed_fits(build_study({"name": "moments", "label": "renamed", "delta": 1})) == 0
    assert count_computed_fits(build_study("moments", replicates=5)) == 2
    assert count_computed_fits(build_study("moments", n_steps=[50, 100, 200])) == 4
    assert count_computed_fits(build_study("moments", n_nodes=[12, 13])) == 8
    assert count_computed_fits(build_study("communities", "moments")) == 8
    assert count_computed_fits(build_study("moments", replicates=2, n_steps=100)) == 0


def test_stale_rows_are_never_used(count_computed_fits, monkeypatch):
    assert count_computed_fits(build_study("moments")) == 8
    assert count_computed_fits(build_study({"name": "moments", "delta": 2})) == 8
    assert count_computed_fits(build_study("moments", seed=2)) == 8
    assert count_computed_fits(build_study("moments", symmetric=True)) == 8
    assert count_computed_fits(build_study(), methods={"mine": lambda data: 0.25}) == 8
    assert count_computed_fits(build_study(), methods={"mine": lambda data: 0.75}) == 8
    assert count_computed_fits(build_study(), methods={"mine": lambda data: 0.25}) == 0
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "version", lambda library: "another release")
        fingerprints.compute_code_digest.cache_clear()
        count = count_computed_fits(build_study("moments"))
    fingerprints.compute_code_digest.cache_clear()
    assert count == 8


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), bb.InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_full_disk_or_ctrl_c_keeps_what_was_done(
    compare, count_computed_fits, tmp_path, monkeypatch, error, raised
):
    compare(build_study("moments", replicates=1), tmp_path / "out")
    before = (tmp_path / "out/metrics.csv").read_bytes()
    write, writes = pq.write_table, []

    def fail_on_second_call(table, path, **options):
        if writes:
            Path(path).write_bytes(b"PAR1 half a file")
            raise error
        writes.append(write(table, path, **options))

    with monkeypatch.context() as patch, pytest.raises(raised, match=r"No space left|^$"):
        patch.setattr(pq, "write_table", fail_on_second_call)
        compare(build_study("moments", replicates=30), tmp_path / "out")
    assert (tmp_path / "out/metrics.csv").read_bytes() == before
    assert 0 < count_computed_fits(build_study("moments", replicates=30)) < 58


def test_a_system_error_is_not_stored_as_a_failed_fit(compare, count_computed_fits, tmp_path, monkeypatch):
    def exhaust_memory(data):
        import os

        if os.environ.get("OUT_OF_MEMORY"):
            raise MemoryError
        return 0.5

    with monkeypatch.context() as patch, pytest.raises(bb.InputError, match="MemoryError"):
        patch.setenv("OUT_OF_MEMORY", "yes")
        compare(build_study(), tmp_path / "out", methods={"exhaust_memory": exhaust_memory})
    assert count_computed_fits(build_study(), methods={"exhaust_memory": exhaust_memory}) == 8


def test_files_left_by_a_killed_run_are_ignored(count_computed_fits, tmp_path):
    count_computed_fits(build_study("moments"))
    (stored,) = (tmp_path / "out/cache").glob("rows-*")
    shutil.copy(stored, stored.with_name("rows-0123456789abcdef.parquet"))
    temporary_path = stored.with_name(".0123abcd.rows-fedcba9876543210.parquet")
    temporary_path.write_bytes(b"PAR1")
    assert count_computed_fits(build_study("moments")) == 0
    assert not temporary_path.exists()


@pytest.mark.parametrize("released", [False, True])
def test_a_directory_takes_only_the_same_or_an_extended_study(compare, tmp_path, released):
    compare(build_study("moments"), tmp_path)
    if released:  # release 0.1.0 wrote no manifest
        (tmp_path / ".bayesbar.json").unlink()
    expected = (tmp_path / "estimates.parquet").read_bytes()
    for other in build_study("moments", seed=2), build_study("moments", p=0.25), build_study("communities"):
        with pytest.raises(bb.InputError, match=r"holds a different study.*overwrite=True"):
            compare(other, tmp_path)
    assert (tmp_path / "estimates.parquet").read_bytes() == expected
    extended = compare(build_study("moments", "communities", replicates=5, p=[0.25, 0.5]), tmp_path)
    assert pq.read_table(tmp_path / "estimates.parquet").num_rows == len(extended.estimates)


def test_a_users_files_in_the_cache_are_preserved(compare, tmp_path):
    paths = [tmp_path / "cache" / name for name in (".my.parquet", "rows-mine.parquet", "lock")]
    (tmp_path / "cache").mkdir()
    for path in paths:
        path.write_text("mine")
    compare(build_study("moments"), tmp_path)
    assert [path.read_text() for path in paths] == ["mine"] * 3


def test_a_second_run_on_a_directory_is_refused(compare, count_computed_fits, tmp_path):
    with open_store(tmp_path / "out"), pytest.raises(bb.InputError, match="Another run is using"):
        compare(build_study("moments"), tmp_path / "out")
    assert count_computed_fits(build_study("moments")) == 8


def test_cheap_jobs_are_sent_in_batches(compare, monkeypatch):
    sizes, batch = [], runner.Batch
    monkeypatch.setattr(runner, "Batch", lambda *parts: sizes.append(len(parts[-1])) or batch(*parts))
    compare(build_study("moments", n_steps=50, replicates=300))
    assert sum(sizes) == 300 and len(sizes) < 100
