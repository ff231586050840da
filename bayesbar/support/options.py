"""Options, declared in a function's signature. Study files and the command line derive theirs from it."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from bayesbar.support.lazy import get_signature
from bayesbar.support.limits import CHAIN_LIMITS, DRAW_LIMITS

UNSET = inspect.Parameter.empty


@dataclass(frozen=True, repr=False)
class Option:
    """The metadata in `Annotated[type, Option(...)]` that makes a parameter an option.

    The type is a union of bool, int, float, `Literal`, None, and `Mapping` for pairs of numbers by name.
    """

    help: str  # a phrase, without a capital or a full stop
    _: KW_ONLY
    limits: tuple[int, int | None] | None = None  # of an int; the default is (1, None)
    is_positive: bool = False  # a float is in [0, 1] by default, and above 0 with this
    is_open: bool = False  # a float is in (0, 1)
    in_studies: bool = True
    study_default: object = UNSET  # where it differs from the function's
    from_scenario: bool = False  # a study passes the true value by default, and None for "unknown"
    default_help: str = ""  # what the default means, if its value does not say
    flag: str = ""  # the name on the command line, where it differs
    requires: str = ""  # an option without which this one has no effect
    is_node_mask: bool = False  # a boolean per node, which the command line takes as node names

    def __repr__(self) -> str:
        return f"Option({self.help!r})"


class DeclaredOption(NamedTuple):
    """A parameter that has an `Option`."""

    name: str
    types: tuple[Any, ...]  # the members of its union
    default: object  # UNSET if it is required
    metadata: Option


def list_options(function: Callable[..., Any]) -> list[DeclaredOption]:
    """The options in the signature of a function, which may be `Lazy`."""
    options = []
    for name, parameter in get_signature(function).parameters.items():
        if get_origin(parameter.annotation) is Annotated:
            kind, metadata, *_ = get_args(parameter.annotation)
            if isinstance(metadata, Option):
                types = get_args(kind) if get_origin(kind) is Union else (kind,)
                options.append(DeclaredOption(name, types, parameter.default, metadata))
    return options


# The options that every fit takes. A study knows its data's model, and the checks need the raster.
Draws = Annotated[int, Option("draws per chain", limits=DRAW_LIMITS)]
Chains = Annotated[int, Option("the number of chains", limits=CHAIN_LIMITS)]
Checks = Annotated[bool, Option("check that the data follow the model", study_default=False)]
PRIORS_OPTION = Option("one parameter's prior, such as p=2,5 for a Beta; repeatable")
