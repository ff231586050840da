"""The schema of a [[method]] table, derived from the method's signature."""

import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from types import NoneType
from typing import Annotated, Any, Literal, get_origin

import pydantic

from bayesbar.support.limits import CHAIN_LIMITS, DRAW_LIMITS
from bayesbar.support.options import UNSET, DeclaredOption, Option, list_options
from bayesbar.support.sections import Flag, Fraction, Pairs, Positive, Section, build_integer_validator


class SamplingOptions(Section, frozen=True):
    """How a study samples a PyMC model that a user's method returns."""

    draws: Annotated[int, build_integer_validator(*DRAW_LIMITS)] = 1000
    chains: Annotated[int, build_integer_validator(*CHAIN_LIMITS)] = 4


@cache
def build_options_schema(function: Callable[..., Any]) -> type[Section]:
    """The options of `function` that a study file may set."""
    fields: dict[str, Any] = {
        option.name: _build_field(option) for option in list_options(function) if option.metadata.in_studies
    }
    return pydantic.create_model("Options", __base__=Section, **fields)


def _build_field(option: DeclaredOption) -> tuple[object, object]:
    metadata, types = option.metadata, [kind for kind in option.types if kind is not NoneType]
    default = option.default if metadata.study_default is UNSET else metadata.study_default
    if metadata.from_scenario:
        default = None  # stands for the scenario's value
        if NoneType in option.types:
            types.append(Literal["unknown"])
    members = [_constrain_type(kind, metadata, len(types) > 1) for kind in types]
    annotation = reduce(operator.or_, members + [None] * (default is None))
    return annotation, ... if default is UNSET else default


def _constrain_type(kind: object, metadata: Option, is_in_union: bool) -> Any:
    if kind is int:
        minimum, maximum = metadata.limits or (1, None)
        if is_in_union:  # a validator would raise before the other members were tried
            return Annotated[int, pydantic.Field(ge=minimum, le=maximum, strict=True)]
        return Annotated[int, build_integer_validator(minimum, maximum)]
    if kind is float:
        if metadata.is_open:
            return Annotated[float, pydantic.Field(gt=0, lt=1)]
        return Positive if metadata.is_positive else Fraction
    return Flag if kind is bool else Pairs if get_origin(kind) is Mapping else kind
