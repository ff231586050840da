"""Threads and memory: how much of each a call may use."""

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import psutil
from threadpoolctl import threadpool_limits

from bayesbar.support import cgroups
from bayesbar.support.errors import InputError

_is_single_threaded: ContextVar[bool] = ContextVar("one_thread", default=False)


def count_available_threads() -> int:
    """The cores this process may use, within its control group's quota, or 1 inside `limit_to_one_thread`."""
    if _is_single_threaded.get():
        return 1
    return math.ceil(min(os.process_cpu_count() or 1, cgroups.read_cpu_limit()))


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep BLAS on one thread, so that its rounding does not depend on the number of cores."""
    with threadpool_limits(1):
        yield


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Keep kernels, chains and BLAS on one thread, as a study's workers must."""
    token = _is_single_threaded.set(True)
    try:
        with limit_blas_threads():
            yield
    finally:
        _is_single_threaded.reset(token)


def map_in_threads[A, B](function: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """Map over the available threads. `function` should spend its time in kernels."""
    items = list(items)
    thread_count = min(count_available_threads(), len(items))
    if thread_count <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))


def get_memory_limit() -> int:
    """Bytes that one process may use: the shared limit, or its address-space limit if that is lower."""
    return min(get_shared_memory_limit(), _get_address_limit())


def get_shared_memory_limit() -> int:
    """Bytes that this process and its children share: the machine's memory, or their cgroup's limit."""
    return int(min(psutil.virtual_memory().total, cgroups.read_memory_limit()))


def _get_address_limit() -> int:
    soft_limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return int(soft_limit) if soft_limit > 0 else sys.maxsize


def require_memory(n_bytes: float, description: str, remedy: str) -> None:
    """Refuse, before allocating, work that cannot fit in memory."""
    if n_bytes < 2**27:  # not worth a system call
        return
    usage = psutil.Process().memory_info()
    available_bytes = max(min(get_memory_limit() - usage.rss, _get_address_limit() - usage.vms), 0)
    if n_bytes > available_bytes:
        sizes = f"about {n_bytes / 1e9:,.1f} GB, and {available_bytes / 1e9:,.1f} GB is available"
        raise InputError(f"{description} needs {sizes}. {remedy}")
