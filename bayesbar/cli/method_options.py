"""Command-line options, derived from the signatures of the functions that a command can run."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from bayesbar.support.errors import InputError, format_names
from bayesbar.support.lazy import get_signature
from bayesbar.support.options import UNSET, DeclaredOption, list_options

type Function = Callable[..., Any]


def hyphenate(name: str) -> str:
    """A name as the command line spells it."""
    return name.replace("_", "-")


def build_choice_annotation(choices: Mapping[str, object], help_text: str) -> object:
    """Typer's annotation for a choice among these keys, whose default is the first."""
    kind: Any = Literal[*choices]
    return Annotated[kind | None, typer.Option(help=f"{help_text}  [default: {next(iter(choices))}]")]


def build_annotations(functions: Mapping[str, Function]) -> dict[str, object]:
    """Typer's annotation for each option of any of `functions`, whose keys the help names."""
    declarations: dict[str, dict[str, DeclaredOption]] = defaultdict(dict)
    for label, function in functions.items():
        for flag, option in index_by_flag(function).items():
            declarations[flag][label] = option
    return {flag: _build_annotation(flag, options, len(functions)) for flag, options in declarations.items()}


def convert_options(function: Function, given: Mapping[str, Any], choice: str) -> dict[str, Any]:
    """The keywords of `function` for the options that were given. `choice` names it in errors."""
    options, keywords = index_by_flag(function), {}
    for flag, value in given.items():
        if flag == "seed" and flag in get_signature(function).parameters:
            keywords[flag] = value
        elif flag not in options:
            raise InputError(f"--{hyphenate(flag)} does not apply to {choice}. Leave it out.")
        elif (required := options[flag].metadata.requires) and not given.get(required):
            raise InputError(
                f"--{hyphenate(flag)} has no effect without --{hyphenate(required)}. Leave it out."
            )
        else:
            keywords[options[flag].name] = _convert_value(options[flag], value)
    for flag, option in options.items():
        if option.default is UNSET and flag not in given:
            raise InputError(f"{choice} needs --{hyphenate(flag)}, {option.metadata.help}.")
    return keywords


def run_method(function: Function, data: Any, keywords: Mapping[str, Any], quiet: bool) -> Any:
    """Call a method on a raster, with the keywords from `convert_options`."""
    keywords = dict(keywords)
    for flag, option in index_by_flag(function).items():
        if option.metadata.is_node_mask and option.name in keywords:
            nodes = [str(node) for node in data["node"].values]
            keywords[option.name] = _parse_node_mask(flag, keywords[option.name], nodes)
    if "progress" in get_signature(function).parameters:
        keywords["progress"] = not quiet
    return function(data, **keywords)


def index_by_flag(function: Function) -> dict[str, DeclaredOption]:
    return {option.metadata.flag or option.name: option for option in list_options(function)}


def _list_choices(option: DeclaredOption) -> list[str]:
    return [choice for kind in option.types if get_origin(kind) is Literal for choice in get_args(kind)]


def _build_annotation(flag: str, options: Mapping[str, DeclaredOption], function_count: int) -> object:
    labels_by_help = defaultdict(list)
    for label, option in options.items():
        labels_by_help[_format_help(option)].append(label)
    help_text = " ".join(
        text[0].upper() + text[1:] if len(labels) == function_count else f"{', '.join(labels)}: {text}"
        for text, labels in labels_by_help.items()
    )
    types = {get_origin(kind) or kind for option in options.values() for kind in option.types} - {NoneType}
    kind: Any = str
    names, metavar = [], None
    if any(option.metadata.is_node_mask for option in options.values()):
        metavar = "NODE,..."
    elif bool in types:
        kind = bool
        if all(option.default is False for option in options.values()):
            names = [f"--{hyphenate(flag)}"]  # it needs no negation
    elif types == {Mapping}:
        kind, metavar = list[str], "NAME=A,B"
    elif types == {Literal}:
        kind = Literal[
            *(hyphenate(choice) for option in options.values() for choice in _list_choices(option))
        ]
    elif len(types) == 1:
        (kind,) = types
    return Annotated[kind | None, typer.Option(*names, metavar=metavar, help=help_text)]


def _format_help(option: DeclaredOption) -> str:
    default = option.metadata.default_help
    if not default and option.default is not False and option.default not in (None, UNSET):
        default = "on" if option.default is True else hyphenate(str(option.default))
    return f"{option.metadata.help}.  [default: {default}]" if default else f"{option.metadata.help}."


def _convert_value(option: DeclaredOption, value: object) -> object:
    if isinstance(value, list):
        return dict(map(_parse_pair, value))
    if isinstance(value, str) and int in option.types and value.isdecimal():
        return int(value)
    return next((choice for choice in _list_choices(option) if hyphenate(choice) == value), value)


def _parse_pair(text: str) -> tuple[str, tuple[float, float]]:
    name, _, pair = text.partition("=")
    try:
        first, second = map(float, pair.split(","))
    except ValueError:
        raise InputError(f"--priors takes a name and two numbers, such as p=2,5, not {text!r}.") from None
    return name.strip().replace("-", "_"), (first, second)


def _parse_node_mask(flag: str, text: str, nodes: Sequence[str]) -> list[bool]:
    names = {name.strip() for name in text.split(",")}
    if unknown := sorted(names - set(nodes)):
        raise InputError(
            f"--{hyphenate(flag)} names {format_names(unknown)}, but the nodes are {format_names(nodes)}."
        )
    return [node in names for node in nodes]
