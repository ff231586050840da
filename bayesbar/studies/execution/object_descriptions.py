"""Describing a user's function and all that it refers to, without the line numbers that a pickle holds."""

import dis
import hashlib
import inspect
import pickle
import sys
import types
from collections.abc import Collection, Iterator

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from bayesbar.studies.execution.module_sources import (
    DYNAMIC_IMPORT_NAMES,
    UntrackedDependencyError,
    is_user_module,
    locate_package,
)

_LITERAL_TYPES = (types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes)
# These hold line numbers or interpreter state, and do not change what a class does.
_IGNORED_MEMBERS = frozenset(
    {
        *("__annotate_func__", "__annotations_cache__", "__firstlineno__", "__doc__", "__module__"),
        *("__dict__", "__weakref__", "__slotnames__", "_abc_impl"),
    }
)


class ObjectDescriber:
    """Walks an object as pickling does, so that no state that reaches a worker is left out.

    `packages` collects the top-level modules that a worker would import rather than receive.
    """

    def __init__(self, modules_sent_by_value: Collection[types.ModuleType]) -> None:
        self.packages: set[str] = set()
        self._sent_by_value = modules_sent_by_value
        self._visited: dict[int, tuple[int, object]] = {}  # holds each object, so that its id is not reused
        self._own_modules: dict[str, types.ModuleType] = {}
        self._used_names: set[str] = set()

    def describe(self, value: object) -> object:
        """Nested literals that change whenever `value`, or what it reads from the user's modules, does."""
        description = [self._describe(value)]
        described: set[tuple[str, str]] = set()
        while attributes := sorted({*self._list_used_attributes()} - described):
            described.update(attributes)
            description += [
                (module, name, self._describe(vars(self._own_modules[module])[name]))
                for module, name in attributes
            ]
        return description

    def _list_used_attributes(self) -> Iterator[tuple[str, str]]:
        """A module's values can differ from its file, as after an assignment from a script."""
        for module_name, module in self._own_modules.items():
            names = self._used_names & vars(module).keys()
            yield from ((module_name, name) for name in names if not name.startswith("__"))

    def _describe_each(self, *values: object) -> list[object]:
        return [self._describe(value) for value in values]

    def _describe(self, value: object) -> object:
        if type(value) in _LITERAL_TYPES:
            return value
        if type(value) is tuple:
            return tuple(self._describe_each(*value))
        if type(value) is frozenset or type(value) is set:  # their order differs between processes
            return type(value).__name__, self._describe_each(*sorted(value, key=repr))
        if isinstance(value, types.CodeType):
            return self._describe_code(value)
        if id(value) in self._visited:
            return "reference", self._visited[id(value)][0]
        self._visited[id(value)] = len(self._visited), value
        if type(value) is list:
            return self._describe_each(*value)
        if type(value) is dict:
            return "dict", self._describe_each(*value.items())
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, types.ModuleType):
            self.packages.add(value.__name__.partition(".")[0])
            if is_user_module(value):
                self._own_modules[value.__name__] = value
            return "module", value.__name__
        if isinstance(value, types.FunctionType | type):
            return self._describe_definition(value)
        if is_jitted(value):  # its pickle holds a random identifier
            return self._describe_each(
                *(getattr(value, name) for name in ("py_func", "targetoptions", "locals"))
            )
        return self._describe_instance(value)

    def _describe_instance(self, value: object) -> object:
        if isinstance(value, types.MemberDescriptorType):  # a slot, whose values the instances hold
            return value.__name__
        if isinstance(value, types.MethodType):
            return self._describe_each(value.__func__, value.__self__)
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        try:
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except (TypeError, pickle.PicklingError) as error:
            raise UntrackedDependencyError(f"it refers to a {type(value).__name__}") from error
        if isinstance(reduced, str):  # pickled by name, as a built-in or a cached function is
            self.packages.add(str(getattr(value, "__module__", "builtins")).partition(".")[0])
            return reduced, self._describe_each(type(value), getattr(value, "__wrapped__", None))
        return self._describe_each(*(list(part) if isinstance(part, Iterator) else part for part in reduced))

    def _describe_definition(self, value: types.FunctionType | type) -> object:
        module = sys.modules.get(value.__module__)
        self._add_import(module)
        is_importable = "<" not in value.__qualname__ and not _wraps_user_code(value)
        if not is_user_module(module) and (is_importable or isinstance(value, type)):
            return value.__module__, value.__qualname__
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if name not in _IGNORED_MEMBERS}
            return value.__qualname__, self._describe_each(type(value), value.__bases__, members)
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        state = self._describe_each(value.__defaults__, value.__kwdefaults__, vars(value), closure)
        if not is_user_module(sys.modules.get(value.__globals__.get("__name__", ""))):
            # A closure or a decorator's wrapper from a library, whose source is covered by its package.
            self._add_import(sys.modules[value.__globals__["__name__"]])
            return value.__code__.co_qualname, state
        names = sorted(_list_names(value.__code__) & value.__globals__.keys())
        used_globals = {name: value.__globals__[name] for name in names}
        for imported in _list_imports(value.__code__):
            package = imported or value.__module__.partition(".")[0]
            if package not in sys.stdlib_module_names and not locate_package(package):
                raise UntrackedDependencyError(f"{value.__name__} imports {package}, which is not found here")
            self.packages.add(package)
        return self._describe_each(value.__code__, used_globals), state

    def _describe_code(self, code: types.CodeType) -> object:
        if dynamic := DYNAMIC_IMPORT_NAMES.intersection(code.co_names):
            raise UntrackedDependencyError(f"{code.co_name} uses {min(dynamic)}")
        self._used_names.update(code.co_names, (item for item in code.co_consts if isinstance(item, str)))
        signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames
        constants = self._describe(code.co_consts)
        return code.co_code, code.co_exceptiontable, code.co_names, code.co_freevars, signature, constants

    def _add_import(self, module: types.ModuleType | None) -> None:
        if module is not None and module not in self._sent_by_value:
            self.packages.add(module.__name__.partition(".")[0])


def _wraps_user_code(value: object) -> bool:
    wrapped = getattr(value, "__wrapped__", None)
    return isinstance(wrapped, types.FunctionType) and is_user_module(inspect.getmodule(wrapped))


def _list_names(code: types.CodeType) -> set[str]:
    inner = (_list_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*inner)


def _list_imports(code: types.CodeType) -> Iterator[str | None]:
    """The top-level name of each import statement, in nested functions too. None for a relative import."""
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":  # its operands are the level and the imported names
            yield None if instructions[index - 2].argval else instruction.argval.partition(".")[0]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _list_imports(constant)
