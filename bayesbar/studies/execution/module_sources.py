"""Where importable code comes from, and digests of it. Nothing here imports the code that it inspects."""

import ast
import hashlib
import os
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from importlib.machinery import all_suffixes
from importlib.util import find_spec
from pathlib import Path

from bayesbar.io.manifest import compute_digest

# Code that uses one of these names can load a module that no import statement names.
DYNAMIC_IMPORT_NAMES = frozenset(
    {"__import__", "exec", "import_module", "run_module", "run_path", "spec_from_file_location"}
)
_INSTALL_DIRECTORIES = frozenset({"site-packages", "dist-packages"})
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_CODE_SUFFIXES = (*all_suffixes(), ".pth", ".dll", ".dylib")


class UntrackedDependencyError(Exception):
    """Not everything that a method depends on can be found, so its stored rows cannot be trusted."""


def is_user_module(module: types.ModuleType | None) -> bool:
    """Whether this is a user's script, notebook or local file, which workers cannot be expected to have."""
    if module is None or module.__name__ == "__main__":
        return True
    paths = _list_module_paths(module)
    return module.__name__.partition(".")[0] != "bayesbar" and any(map(is_user_path, paths))


def is_user_path(path: Path) -> bool:
    return _INSTALL_DIRECTORIES.isdisjoint(path.parts) and not path.is_relative_to(_STANDARD_LIBRARY)


def locate_package(name: str) -> list[Path]:
    """The file of a top-level module, or the directories of a package. Empty if it is absent or built in."""
    if (module := sys.modules.get(name)) is not None:
        return _list_module_paths(module)
    if (spec := find_spec(name)) is None:
        return []
    return [*map(Path, spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)]


def compute_source_digest(roots: Iterable[Path]) -> str:
    """A digest of the Python files under `roots`, which is the same on any machine."""
    digest = hashlib.sha256()
    for root in roots:
        for path in _list_code_files(root, ".py"):
            source = path.read_bytes().replace(b"\r\n", b"\n")
            digest.update(repr((path.relative_to(root).as_posix(), len(source))).encode() + source)
    return digest.hexdigest()[:16]


def compute_binary_digest(roots: Iterable[Path]) -> str:
    """A digest of the sizes and modification times of the compiled modules under `roots`."""
    return _compute_status_digest(roots, *(suffix for suffix in _CODE_SUFFIXES if suffix != ".py"))


def compute_environment_digest() -> str:
    """A digest of the sizes and modification times of all installed code, any of which a library may load."""
    directories = {Path(entry) for entry in sys.path if Path(entry).name in _INSTALL_DIRECTORIES}
    return _compute_status_digest(sorted(directories), *_CODE_SUFFIXES)


def find_imported_packages(roots: Iterable[Path]) -> Iterator[str]:
    """The top-level names that the Python files under `roots` import, inside functions too."""
    for path in (path for root in roots for path in _list_code_files(root, ".py")):
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError:  # it cannot be imported either
            continue
        for node in ast.walk(tree):
            match node:
                case ast.Import(names=aliases):
                    yield from (alias.name.partition(".")[0] for alias in aliases)
                case ast.ImportFrom(module=str(module), level=0):
                    yield module.partition(".")[0]
                case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                    if name in DYNAMIC_IMPORT_NAMES:
                        raise UntrackedDependencyError(f"{path.name} uses {name}")


def _list_module_paths(module: types.ModuleType) -> list[Path]:
    attributes = vars(module)  # getattr could trigger a lazy import
    return [Path(path) for path in attributes.get("__path__") or [attributes.get("__file__")] if path]


def _compute_status_digest(roots: Iterable[Path], *suffixes: str) -> str:
    statuses = ((path, path.stat()) for root in roots for path in _list_code_files(root, *suffixes))
    return compute_digest([(str(path), status.st_size, status.st_mtime_ns) for path, status in statuses])


def _list_code_files(root: Path, *suffixes: str) -> Iterator[Path]:
    if not root.is_dir():
        if root.is_file() and root.name.endswith(suffixes):
            yield root
        return
    with os.scandir(root) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            yield from _list_code_files(Path(entry.path), *suffixes)
        elif entry.name.endswith(suffixes) and entry.is_file():
            yield Path(entry.path)
