"""How Numba kernels are declared, and the one instruction that Numba lacks."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import intrinsic

# Lets sums vectorise, while NaN and infinity keep their meaning.
VECTOR_MATH = {"reassoc", "contract", "arcp", "nsz"}

type Pointer = Any  # a C pointer to doubles, which can be indexed only inside Numba

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from bayesbar\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile with Numba, without the GIL, cached on disk wherever a directory is writable."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def decorate(function: Callable[..., Any]) -> Any:
        # Numba notices changes to a kernel's own file only, and after a failed write its index can point
        # at the old code. Cache files are named after the kernel, so the name covers all of its source.
        function.__qualname__ += "_" + _compute_source_digest(Path(function.__code__.co_filename))
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # neither the install nor the user's cache directory is writable
            return numba.njit(**options)(function)

    return decorate


@cache
def _compute_source_digest(path: Path) -> str:
    """A digest of a module, and of the package's modules that it imports, directly or not."""
    text = path.read_text("utf-8") if path.is_file() else ""
    digest = hashlib.sha256(text.encode())
    for module, names in _IMPORT.findall(text):
        stem = _PACKAGE.joinpath(*module.split("."))
        for imported in [stem / name for name in re.findall(r"\w+", names)] if stem.is_dir() else [stem]:
            digest.update(_compute_source_digest(imported.with_suffix(".py")).encode())
    return digest.hexdigest()[:12]


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The number of set bits in an integer, in that integer's type. For use inside kernels."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return word(word), generate
