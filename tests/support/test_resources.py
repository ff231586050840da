import io
import threading
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info

from bayesbar.studies.execution import memory_estimates
from bayesbar.support import cgroups, resources
from bayesbar.support.errors import InputError
from bayesbar.support.progress import print_status, track_progress
from bayesbar.support.resources import (
    count_available_threads,
    limit_to_one_thread,
    map_in_threads,
    require_memory,
)


def test_single_threaded_holds_kernels_and_blas_to_one_thread():
    before = count_available_threads()
    with limit_to_one_thread():
        assert set(map_in_threads(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
    assert count_available_threads() == before


def test_thread_map_runs_items_together_and_keeps_their_order(monkeypatch):
    monkeypatch.setattr(resources, "count_available_threads", lambda: 2)
    barrier = threading.Barrier(2, timeout=30)
    assert map_in_threads(lambda k: (barrier.wait(), k)[1], range(4)) == [0, 1, 2, 3]
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda k: 1 / k, [1, 0])


def test_work_too_large_for_memory_is_refused_with_its_remedy():
    require_memory(2e8, "This", "Ask for less.")
    with pytest.raises(InputError, match=r"This needs about 1,000,000\.0 GB.*Ask for less"):
        require_memory(1e15, "This", "Ask for less.")


def test_an_address_limit_counts_what_is_already_mapped(monkeypatch):
    mapped = resources.psutil.Process().memory_info().vms
    monkeypatch.setattr(resources, "_get_address_limit", lambda: mapped + 10**8)
    with pytest.raises(InputError):
        require_memory(1.5e8, "This", "Ask for less.")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "9000", "job/step/memory.max": "max", "job/cpu.max": "150000 100000"},
            (9000, 2),
        ),
        ("0::/", {"memory.max": "8000", "cpu.max": "max 100000"}, (8000, 64)),
        (
            "4:memory:/not/mounted\n2:cpu,cpuacct:/job\n1:pids:/",
            {
                "memory/memory.limit_in_bytes": "7000",
                **{"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
                **{"cpu/job/cpu.cfs_quota_us": "300000", "cpu/job/cpu.cfs_period_us": "100000"},
            },
            (7000, 3),
        ),
    ],
)
def test_control_group_limits_are_honoured(membership, files, expected, tmp_path, monkeypatch):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "_MOUNT_POINT", tmp_path)
    monkeypatch.setattr(cgroups, "read_cpu_limit", cgroups.read_cpu_limit.__wrapped__)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert (resources.get_memory_limit(), count_available_threads()) == expected


def test_workers_share_memory_but_not_an_address_limit(monkeypatch):
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * 10**9))
    monkeypatch.setattr(cgroups, "read_memory_limit", lambda: 16 * 10**9)
    monkeypatch.setattr(resources, "_get_address_limit", lambda: 3 * 10**9)
    monkeypatch.setattr(memory_estimates, "count_available_threads", lambda: 32)
    assert memory_estimates.choose_worker_count(memory_estimates.PeakMemory(2e9, "a job"), None) == 8
    with pytest.raises(InputError, match=r"each has 3\.0 GB"):
        memory_estimates.choose_worker_count(memory_estimates.PeakMemory(4e9, "a job"), 1)
    with pytest.raises(InputError, match=r"each has 1\.0 GB"):
        memory_estimates.choose_worker_count(memory_estimates.PeakMemory(2e9, "a job"), 16)


def test_progress_in_a_log_is_ten_lines_on_standard_error(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    with track_progress("Work [a]", 1000) as advance:
        for _ in range(1000):
            advance(1)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.splitlines() == [f"Work [a]: {done:,} of 1,000" for done in range(100, 1001, 100)]


def test_progress_into_a_closed_pipe_does_not_stop_the_work(monkeypatch):
    attempts = []

    class ClosedPipe(io.StringIO):
        def write(self, text):
            attempts.append(text)
            raise BrokenPipeError

    monkeypatch.setattr("sys.stderr", ClosedPipe())
    print_status("Compiling")
    assert attempts == ["Compiling\n"]


def test_progress_can_be_silenced(capsys):
    print_status("Compiling", show=False)
    with track_progress("Work", 2, show=False) as advance:
        advance(2)
    assert capsys.readouterr() == ("", "")
