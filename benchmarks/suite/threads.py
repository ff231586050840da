"""One thread against all cores: the time, and whether the results are the same to the last bit."""

import time
from collections.abc import Iterator

from suite.harness import (
    Options,
    Row,
    compile_statement,
    format_digits,
    format_seconds,
    format_size,
    measure_min_time,
    run_in_subprocess,
)

_X, _BAR_X = "x = raster(n, t)", "x = bar_raster(n, t)"
_OPTIONS = "seed=1, progress=False, checks=False"
CASES = [
    ("`statistics`", _X, "bb.statistics(x).pairs.lag1", 2000, 10**5),
    ("`direct_ml`", _BAR_X, "bb.direct_ml(x, progress=False).weights.values", 50, 20_000),
    ("`fit_mean_field`", _X, f"bb.fit_mean_field(x, 0.5, {_OPTIONS}).posterior.p.values", 500, 10**4),
    (
        "`fit_bar`, 4 × 250 draws",
        _BAR_X,
        f"bb.fit_bar(x, draws=250, {_OPTIONS}).posterior.p.values",
        20,
        4000,
    ),
]


def _measure_case(label: str, setup: str, statement: str, n: int, t: int) -> Row:
    from bayesbar.support.resources import limit_to_one_thread

    function = compile_statement(setup, statement, n, t)
    with limit_to_one_thread():
        expected = function()
        serial_time = measure_min_time(function, 0.5, time.perf_counter)
    is_identical = (function() == expected).all()
    parallel_time = measure_min_time(function, 0.5, time.perf_counter)
    return {
        "call": label,
        "N × T": format_size(n, t),
        "one thread": format_seconds(serial_time),
        "all cores": format_seconds(parallel_time),
        "times faster": format_digits(serial_time / parallel_time),
        "same result": "yes" if is_identical else "**no**",
    }


def generate_rows(options: Options) -> Iterator[Row]:
    for case in CASES[:1] if options.quick else CASES:
        if options.matches_label(case[0]):
            yield run_in_subprocess(_measure_case, *case)
