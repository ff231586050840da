"""References to functions and classes whose modules are slow to import."""

import ast
import inspect
import pkgutil
import re
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# The modules from which a signature may take names. None of them imports a numerical library.
_SIGNATURE_MODULES = re.compile(r"typing|collections\.abc|.*\.options|bayesbar\.support\.(limits|intervals)")


@dataclass(frozen=True)
class Lazy:
    """A callable at "package.module:name", imported when it is first called or resolved."""

    path: str

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return resolve(self)(*arguments, **keywords)


def resolve(target: Callable[..., Any]) -> Any:
    """The object that a `Lazy` refers to. Any other callable is returned unchanged."""
    return pkgutil.resolve_name(target.path) if isinstance(target, Lazy) else target


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """The signature, without importing a `Lazy` function's module. Unknown names are forward references."""
    stub = _compile_stub(function.path) if isinstance(function, Lazy) else function
    return inspect.signature(stub, annotation_format=Format.FORWARDREF)


@cache
def _compile_stub(path: str) -> Callable[..., Any]:
    """The function without its body and decorators, so that `--help` and study files do not load PyMC."""
    module, name = path.split(":")
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {module!r}.")
    statements: list[ast.stmt] = []
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and _SIGNATURE_MODULES.fullmatch(node.module or ""):
            statements.append(node)
        elif isinstance(node, ast.FunctionDef) and node.name == name:
            node.body, node.decorator_list = node.body[:1], []
            statements.append(node)
    namespace: dict[str, Callable[..., Any]] = {}
    exec(compile(ast.Module(statements, []), spec.origin, "exec"), namespace)
    return namespace[name]
