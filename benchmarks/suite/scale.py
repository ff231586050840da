"""The largest jobs that the project promises, on all cores."""

import resource
import time
from collections.abc import Iterator
from typing import NamedTuple

from suite.harness import (
    Options,
    Row,
    compile_statement,
    format_memory,
    format_seconds,
    format_size,
    format_target,
    get_peak_bytes,
    measure_cpu_time,
    run_in_subprocess,
)


class Case(NamedTuple):
    label: str
    setup: str
    statement: str  # gives an estimate of p, whose true value is 0.5
    n: int
    t: int
    max_seconds: float | None
    max_bytes: float | None
    in_worker: bool = False


_X = "x = raster(n, t)\n"
_FIT = "bb.fit_mean_field(x, 0.5, seed=1, progress=False).posterior.p.median()"
_ESTIMATES = "bb.compare(study(n, t, 1), workers=1, progress=False).estimates"
_STUDY = f"{_ESTIMATES}.set_index('parameter').estimate['p']"
CASES = [
    Case("`fit_mean_field`, second call", _X + _FIT, _FIT, 500, 10**4, 2, None),
    Case("`fit_mean_field`", _X, _FIT, 5000, 10**5, 90, 3e9),
    Case("`fit_mean_field`", _X, _FIT, 20_000, 1000, 60, 3e9),
    Case("`compare` with `moments`, one worker", "", _STUDY, 10**4, 10**6, None, 1e9, in_worker=True),
]


def _measure_case(case: Case) -> Row:
    function = compile_statement(case.setup, case.statement, case.n, case.t)
    start, cpu_start = time.perf_counter(), measure_cpu_time()
    estimate = float(function())
    wall, cpu = time.perf_counter() - start, measure_cpu_time() - cpu_start
    peak = get_peak_bytes(resource.getrusage(resource.RUSAGE_CHILDREN) if case.in_worker else None)
    return {
        "job": case.label,
        "N × T": format_size(case.n, case.t),
        "time": format_seconds(wall),
        "time allowed": format_target(wall, case.max_seconds, format_seconds),
        "CPU time": format_seconds(cpu),
        "peak": format_memory(peak),
        "peak allowed": format_target(peak, case.max_bytes, format_memory),
        "estimate of p = 0.5": f"{estimate:.3f}",
    }


def generate_rows(options: Options) -> Iterator[Row]:
    for case in CASES[:1] if options.quick else CASES:
        if options.matches_label(f"{case.label} {format_size(case.n, case.t)}"):
            yield run_in_subprocess(_measure_case, case)
