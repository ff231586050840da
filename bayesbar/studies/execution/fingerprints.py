"""Digests that change whenever stored rows could be stale. What cannot be traced is computed again."""

import functools
import inspect
import os
import platform
import secrets
import sys
import types
from collections.abc import Callable, Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from bayesbar.io.manifest import compute_digest
from bayesbar.studies.execution import module_sources
from bayesbar.studies.execution.module_sources import (
    UntrackedDependencyError,
    is_user_module,
    is_user_path,
    locate_package,
)
from bayesbar.studies.execution.object_descriptions import ObjectDescriber
from bayesbar.studies.methods import Functions, Method
from bayesbar.support.errors import InputError

_LIBRARIES = (
    *("numpy", "scipy", "pandas", "xarray", "numba", "llvmlite"),
    *("pymc", "pytensor", "nutpie", "arviz", "arviz_base", "arviz_stats"),
)
_PROCESS_TOKEN = secrets.token_hex(8)
VERSION_REMEDY = "Install the same code on every worker, and restart them and this program."


class Fingerprints(NamedTuple):
    """What stored rows and workers must match."""

    keys: dict[str, str]  # by label: identifies a method's rows, with their scenario, replicate and length
    untracked: dict[str, str]  # by label: why a method's stored rows are not used
    code: str
    packages: dict[str, str]  # the source digest of each package that the user's methods import
    process: tuple[str, int]
    source_keys: dict[str, str]  # by scenario: the key of its generator or recording

    def get_row_key(self, scenario: str, label: str) -> str:
        """The `key` of a method's stored rows in a scenario."""
        return self.keys[label] + self.source_keys.get(scenario, "")


@functools.cache
def compute_code_digest() -> str:
    """A digest of all of bayesbar's source, and of the versions of Python and the numerical libraries."""
    source = module_sources.compute_source_digest([Path(__file__).parents[2]])
    return compute_digest(source, platform.python_version(), [*map(version, _LIBRARIES)])


def list_modules_sent_by_value(functions: Functions) -> set[types.ModuleType]:
    """The user's modules that define the methods. A worker may not be able to import them."""
    modules = {inspect.getmodule(getattr(function, "func", function)) for function in functions.values()}
    return {module for module in modules if module is not None and is_user_module(module)}


def compute_fingerprints(
    methods: Mapping[str, Method], functions: Functions, study_seed: int, generators: Functions | None = None
) -> Fingerprints:
    """Trace the code and the values that each method's results depend on. `generators` is by scenario."""
    fingerprints = Fingerprints({}, {}, compute_code_digest(), {}, (_PROCESS_TOKEN, os.getpid()), {})
    inspect_package = functools.cache(_inspect_package)  # for this call only: files change between calls
    compute_environment_digest = functools.cache(module_sources.compute_environment_digest)

    def compute_key(label: str, function: object, options: Mapping[str, object], group: Functions) -> str:
        describer = ObjectDescriber(list_modules_sent_by_value(group))
        try:
            # Options are pickled apart from the functions, so their modules are always imported.
            option_describer = ObjectDescriber(())
            option_description = option_describer.describe(sorted(options.items()))
            description = describer.describe(function)
            packages = _trace_packages(describer.packages | option_describer.packages, inspect_package)
        except (UntrackedDependencyError, RecursionError, OSError, ValueError) as error:
            is_explained = isinstance(error, UntrackedDependencyError)
            fingerprints.untracked[label] = str(error) if is_explained else f"tracing it raised {error!r}"
            return secrets.token_hex(8)
        uses_installed = any(package.is_installed for package in packages.values())
        environment = compute_environment_digest() if uses_installed else ""
        fingerprints.packages.update({name: package.source_digest for name, package in packages.items()})
        return compute_digest(
            fingerprints.code,
            study_seed,
            description,
            option_description,
            sorted(packages.items()),
            environment,
        )

    for label, method in methods.items():
        function = functions.get(method.name, method.name)
        options = method.options | ({"study n_folds": method.n_folds} if method.n_folds else {})
        fingerprints.keys[label] = compute_key(label, function, options, functions)
    keys_by_id: dict[int, str] = {}
    for scenario, generator in (generators or {}).items():
        if id(generator) not in keys_by_id:
            name = f"the generator of {scenario}"
            keys_by_id[id(generator)] = compute_key(name, generator, {}, {name: generator})
        fingerprints.source_keys[scenario] = keys_by_id[id(generator)]
    return fingerprints


def validate_worker_code(fingerprints: Fingerprints) -> None:
    """On a worker: refuse to compute rows with other code than their keys stand for."""
    if compute_code_digest() != fingerprints.code:
        raise InputError(
            f"A worker's bayesbar, Python or libraries differ from this machine's. {VERSION_REMEDY}"
        )
    if fingerprints.process == (_PROCESS_TOKEN, os.getpid()):  # it shares the modules that were described
        return
    for name, expected in fingerprints.packages.items():
        if locate_package(name) and _get_loaded_digest(name) != expected:
            raise InputError(f"A worker's copy of {name} differs from this machine's. {VERSION_REMEDY}")


@functools.cache
def _get_loaded_digest(name: str) -> str:
    """Cached, because a worker keeps running the version of a module that it first imported."""
    return module_sources.compute_source_digest(locate_package(name))


class _Package(NamedTuple):
    source_digest: str
    binary_digest: str
    imports: list[str]
    is_installed: bool


def _inspect_package(name: str) -> _Package | None:
    """None if it is absent, if `compute_code_digest` covers it, or if it only rebuilds pickled objects."""
    if name in ("__main__", "bayesbar", "cloudpickle", *_LIBRARIES) or not (roots := locate_package(name)):
        return None
    user_roots = [*filter(is_user_path, roots)]
    if not user_roots and name in sys.stdlib_module_names:
        return None
    return _Package(
        module_sources.compute_source_digest(roots),
        module_sources.compute_binary_digest(user_roots),
        sorted({*module_sources.find_imported_packages(user_roots)}),
        is_installed=user_roots != roots,
    )


def _trace_packages(
    names: Collection[str], inspect_package: Callable[[str], _Package | None]
) -> dict[str, _Package]:
    """These packages, and those that the user's own ones import, directly or not."""
    packages: dict[str, _Package] = {}
    pending = [*names]
    while pending:
        if (name := pending.pop()) not in packages and (package := inspect_package(name)):
            packages[name] = package
            pending += package.imports
    return packages
