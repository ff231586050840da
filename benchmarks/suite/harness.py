"""Running statements in fresh processes, and formatting what was measured.

The parent process imports no numerical library, because a child's peak memory starts from its parent's.
"""

import contextlib
import gc
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

type Row = dict[str, str]

# What every statement can use, beside the sizes n and t.
_PRELUDE = """
import numpy as np
import bayesbar as bb

def mean_field(n): return bb.MeanField(n, mu=0.25, lam=0.5, p=0.5, r_plus=0.5)
def raster(n, t): return bb.simulate(mean_field(n), t, seed=1).x
def bar_raster(n, t): return bb.simulate(bb.BAR.random(n, seed=1), t, seed=1).x
def study(n, t, replicates):
    sizes = {"process": "mean_field", "n_nodes": n, "n_steps": t}
    scenario = {**sizes, "mu": 0.25, "lam": 0.5, "p": 0.5, "r_plus": 0.5}
    return {"seed": 1, "replicates": replicates, "scenario": [scenario], "method": [{"name": "moments"}]}
"""
_MAX_REPEATS = 30


class Options(NamedTuple):
    quick: bool
    only: str

    def matches_label(self, label: str) -> bool:
        return bool(re.search(self.only, label))


def compile_statement(setup: str, statement: str, n: int = 0, t: int = 0) -> Callable[[], Any]:
    """Run the setup, and return a function that evaluates the statement."""
    namespace = {"n": n, "t": t}
    exec(_PRELUDE + setup, namespace)
    code = compile(statement, "<benchmark>", "eval")
    return lambda: eval(code, namespace)


def measure_cpu_time() -> float:
    """CPU seconds of this process and of its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_min_time(
    function: Callable[[], Any], budget_seconds: float = 0.0, clock: Callable[[], float] = measure_cpu_time
) -> float:
    """The shortest time of as many calls as start within `budget_seconds`, and of at least one."""
    times: list[float] = []
    while not times or (sum(times) < budget_seconds and len(times) < _MAX_REPEATS):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def get_peak_bytes(usage: resource.struct_rusage | None = None) -> int:
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def run_in_subprocess[T](function: Callable[..., T], *arguments: object, one_thread: bool = False) -> T:
    """Call a function in a new interpreter and an empty directory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call_isolated, function, arguments, one_thread).result()


def _call_isolated[T](function: Callable[..., T], arguments: tuple[object, ...], one_thread: bool) -> T:
    if one_thread:
        os.environ |= {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    import warnings

    from bayesbar.support.errors import FitWarning
    from bayesbar.support.resources import limit_to_one_thread

    warnings.simplefilter("ignore", FitWarning)
    threads = limit_to_one_thread() if one_thread else contextlib.nullcontext()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory), threads:
        result = function(*arguments)
    gc.freeze()  # a quicker exit
    return result


def format_digits(value: float) -> str:
    """Two significant digits: repeated runs agree to no more."""
    return f"{float(f'{value:.2g}'):,g}"


def format_seconds(value: float) -> str:
    return f"{format_digits(value * 1000)} ms" if value < 0.0995 else f"{format_digits(value)} s"


def format_memory(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.2f} GB"


def format_size(n: int, t: int) -> str:
    return f"{n:,} × {t:,}" if t else f"{n:,}"


def format_target(value: float, target: float | None, format_value: Callable[[float], str]) -> str:
    """A target, marked if `value` misses it."""
    return "" if target is None else format_value(target) + " (**missed**)" * (value > target)
