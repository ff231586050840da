"""The methods that a study compares: what each needs, and how it is called."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import pydantic

from bayesbar.families.registry import METHODS, MODELS
from bayesbar.families.specs import InputKind, MethodSpec
from bayesbar.studies.design.crossing import cross_lists, select_crossed_options
from bayesbar.studies.design.options import SamplingOptions, build_options_schema
from bayesbar.support.errors import InputError, validate_choice
from bayesbar.support.lazy import get_signature, resolve
from bayesbar.support.options import UNSET, list_options

MAX_METHODS = 5_000  # of one table

type Functions = Mapping[str, Callable[..., Any]]


class Method(pydantic.BaseModel, frozen=True):
    """A function with its options. `label` names it in results."""

    label: str
    name: str
    options: dict[str, Any]
    n_folds: int = 0  # of its held-out log score; 0 for none

    @property
    def spec(self) -> MethodSpec | None:
        """None for a user's function."""
        return METHODS.get(self.name)

    @property
    def is_reference(self) -> bool:
        """Whether it is computed from the truth, and so stands at T = ∞ and competes with nothing."""
        return self.spec is not None and self.spec.is_reference

    def applies_to(self, process: str) -> bool:
        """Data from outside the families take any method but a reference."""
        return self.spec is None or self.spec.model == process or not (process in MODELS or self.is_reference)

    def require_options(self, process: str, known_names: Collection[str]) -> None:
        """Refuse a required option that neither the study file nor the scenario supplies."""
        for option in list_options(self.spec.function) if self.spec else []:
            if (
                option.default is UNSET
                and self.options[option.name] is None
                and option.name not in known_names
            ):
                raise InputError(
                    f"A {process} scenario has no {option.name}. Give the method {self.label!r} one."
                )

    def select_input_kind(self, n_nodes: int, n_steps: float) -> InputKind:
        kind = self.spec.input_kind if self.spec and not self.n_folds else "raster"
        return kind(n_nodes, n_steps, self.options) if callable(kind) else kind

    def get_function(self, functions: Functions) -> Callable[..., Any]:
        return functions[self.name] if self.name in functions else resolve(METHODS[self.name].function)

    def build_keywords(
        self, function: Callable[..., Any], known_values: Mapping[str, object], seed: int
    ) -> dict[str, Any]:
        """The options, and those of `_list_offered_keywords` that the function takes."""
        offered: dict[str, Any] = {"seed": seed, "progress": False, **known_values}
        parameters = get_signature(function).parameters
        keywords = {key: value for key, value in offered.items() if key in parameters}
        keywords |= {
            key: value
            for key, value in self.options.items()
            # A function that returns a model leaves draws and chains to the study.
            if value is not None and (key in parameters or key not in SamplingOptions.model_fields)
        }
        return keywords | {key: None for key in _list_offered_keywords() if keywords.get(key) == "unknown"}


def _list_offered_keywords() -> list[str]:
    """The keywords that a study may pass without being asked to."""
    known = (name for model in MODELS.values() for name in model.known_parameters)
    return ["seed", "progress", "n_population", *known]


def parse_methods(
    table: Mapping[str, Any], functions: Functions, shares_name: bool
) -> tuple[str, list[Method]]:
    """Check a [[method]] table, and cross its lists. Return the table's label and its methods.

    Methods that share a name or a table are labelled by their options.
    """
    given = dict(table)
    if "name" not in given:
        raise InputError("The key 'name' is missing. Add it.")
    name = validate_choice("method", given.pop("name"), [*METHODS, *functions])
    label = given.pop("label", None)
    if label is not None and (not isinstance(label, str) or not label.strip()):
        raise InputError(f"label must be text, not {label!r}.")
    lists = select_crossed_options(given, functions.get(name))
    methods = []
    for crossed in cross_lists(lists, MAX_METHODS, "methods"):
        options = given | crossed
        described = options if shares_name and label is None else crossed
        suffix = f" ({', '.join(f'{key}={value}' for key, value in described.items())})" * bool(described)
        chosen = _validate_options(name, functions, options)
        methods.append(Method(label=f"{label or name}{suffix}", name=name, options=chosen))
    return label or name, methods


def _validate_options(name: str, functions: Functions, given: dict[str, Any]) -> dict[str, Any]:
    if name in functions:
        return _validate_user_options(functions[name], given)
    schema = build_options_schema(METHODS[name].function)
    for key in given:
        validate_choice("key", key, ["label", *schema.model_fields])
    chosen = schema.parse_table(given).model_dump()
    if validate_options := METHODS[name].validate_options:
        validate_options(chosen)
    return chosen


def _validate_user_options(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    """A user's function takes its own keywords, and those of sampling in case it returns a model."""
    SamplingOptions.parse_table({k: v for k, v in given.items() if k in ("draws", "chains")})
    signature = get_signature(function)
    names = list(signature.parameters)[1:]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        for key in given:
            validate_choice("key", key, dict.fromkeys(["label", *names, "draws", "chains"]))
    supplied = [key for key in names if key in {*given, *_list_offered_keywords()}]
    try:
        signature.bind("data", **dict.fromkeys(supplied))
    except TypeError as error:
        raise InputError(f"The function must take the data, and then keywords: {error}.") from None
    return given
