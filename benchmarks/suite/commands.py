"""Every command, as a user runs it: for the first time ever, and later."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from suite.harness import Options, Row, format_memory, format_seconds, format_target, get_peak_bytes


class Case(NamedTuple):
    arguments: str
    repeats: int = 1
    target: float | None = None
    from_empty_caches: bool = False
    first_target: float | None = None
    quick: bool = False


_PROGRAM = Path(sys.executable).with_name("bayesbar")
_INPUTS = [
    Case(
        "simulate mean-field --n-nodes 50 --n-steps 2000 --seed 1 --out small.nc", 2, None, True, quick=True
    ),
    Case("simulate mean-field --n-nodes 1000 --n-steps 100000 --seed 1 --out large.nc"),
    Case("simulate bar --n-nodes 10 --n-steps 2000 --seed 1 --out bar.nc", 2, quick=True),
]
CASES = [
    Case("--help", 5, 0.3, quick=True),
    *_INPUTS,
    Case("estimate small.nc --r-plus 0.5", 3, 1.5, True, quick=True),
    Case("estimate large.nc --r-plus 0.5"),
    Case("estimate bar.nc --method indirect-ml", 2, quick=True),
    Case("fit small.nc --r-plus 0.5 --seed 1 --out small", 2, 8, True, 30, quick=True),
    Case("fit large.nc --r-plus 0.5 --seed 1 --out large"),
    Case("fit bar.nc --model bar --seed 1 --out bar", 1, 8, True, 30),
    Case("compare study.toml --out study", quick=True),
    Case("report study", quick=True),
]
_DEMO_TARGET = 180
_STUDY = """seed = 1
replicates = 50
method = [{name = "moments"}]
[[scenario]]
process = "mean_field"
n_nodes = [50, 200]
n_steps = [1000, 10000]
mu = 0.25
lam = 0.5
p = 0.5
r_plus = 0.5
"""


def _run_command(arguments: str, directory: str, environment: dict[str, str]) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and peak bytes of one command."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [_PROGRAM, *shlex.split(arguments)],
            cwd=directory,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"bayesbar {arguments} failed:\n{output.read()}")
    return wall, usage.ru_utime + usage.ru_stime, get_peak_bytes(usage)


def _create_empty_caches(directory: str) -> dict[str, str]:
    root = tempfile.mkdtemp(dir=directory)
    return {
        "NUMBA_CACHE_DIR": f"{root}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={root}/pytensor",
        "MPLCONFIGDIR": f"{root}/matplotlib",
    }


def generate_demo_rows(options: Options) -> Iterator[Row]:
    if options.matches_label("demo") and not options.quick:
        with tempfile.TemporaryDirectory() as directory:
            wall, cpu, peak = _run_command("demo", directory, _create_empty_caches(directory))
        yield {
            "command": "`bayesbar demo`",
            "first ever": f"{format_seconds(wall)} ({format_seconds(cpu)})",
            "first allowed": format_target(wall, _DEMO_TARGET, format_seconds),
            "peak": format_memory(peak),
        }


def generate_rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "study.toml").write_text(_STUDY)
        for case in CASES:
            if options.quick and not case.quick:
                continue
            if not options.matches_label(case.arguments):
                if case in _INPUTS or (
                    case.arguments.startswith("compare") and options.matches_label("report study")
                ):
                    _run_command(case.arguments, directory, {})
                continue
            caches, first = {}, None
            if case.from_empty_caches and not options.quick:
                caches = _create_empty_caches(directory)
                first = _run_command(case.arguments, directory, caches)
            wall, cpu, peak = min(
                _run_command(case.arguments, directory, caches) for _ in range(case.repeats)
            )
            yield {
                "command": f"`bayesbar {case.arguments}`",
                "first ever": f"{format_seconds(first[0])} ({format_seconds(first[1])})" if first else "",
                "first allowed": format_target(first[0], case.first_target, format_seconds) if first else "",
                "later": f"{format_seconds(wall)} ({format_seconds(cpu)})",
                "later allowed": format_target(wall, case.target, format_seconds),
                "peak": format_memory(peak),
            }
