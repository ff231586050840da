"""Makes newly compiled Numba code give the same digits as code that is loaded from the cache.

Numba links a copy of each callee into its caller and optimises it again, which under fast math reorders
its sums. The copy is a weak symbol, so a process that compiled the callee runs the original, while one
that loaded only the caller runs the copy. Samplers magnify the difference. Only this module selects
Numba's execution engine, for which there is no public interface.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target


def link_isolated(build: Callable[[], Dispatcher]) -> Dispatcher:
    """Run `build` with an empty symbol table, and once more if its result was not in the cache."""
    context = cpu_target.target_context
    with global_compiler_lock:
        context.refresh()
        original = context.codegen()
        try:
            for _ in range(2):
                context._internal_codegen = JITCPUCodegen("bayesbar")
                if not (function := build()).stats.cache_misses:
                    break
        finally:
            context._internal_codegen = original
    return function


@cache
def load_isolated(kernel: Dispatcher, argument_types: tuple[numba.types.Type, ...]) -> Dispatcher:
    """A copy of `kernel` whose digits do not depend on what this process has compiled or loaded."""
    options = kernel.targetoptions | {"cache": kernel.stats.cache_path is not None}
    return link_isolated(lambda: numba.jit([argument_types], **options)(kernel.py_func))


def call_isolated(kernel: Dispatcher, *arguments: object) -> Any:
    """Call a kernel that calls fast-math kernels, with the same result on cold and on warm caches."""
    return load_isolated(kernel, tuple(map(numba.typeof, arguments)))(*arguments)
