"""Crossing the lists in a table of a study file."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Annotated, Literal, Union, get_args, get_origin

from bayesbar.support.errors import InputError
from bayesbar.support.lazy import get_signature

MAX_FITS = 5_000_000
_SCALAR_TYPES = (bool, int, float, str)


def as_list(key: str, value: object) -> list[object]:
    """The values of a key, which holds one value or a sequence."""
    if isinstance(value, range) and len(value[: MAX_FITS + 1]) > MAX_FITS:
        raise InputError(f"{key} has more values than the limit of {MAX_FITS:,} fits. Shorten it.")
    values = value.tolist() if hasattr(value, "tolist") else value
    values = list(values) if isinstance(values, list | tuple | range) else [values]
    if not values:
        raise InputError(f"{key} is an empty list. Give at least one value.")
    return values


def cross_lists(
    lists: Mapping[str, Sequence[object]], limit: int, noun: str, used_count: int = 0
) -> Iterator[dict[str, object]]:
    """Every combination of one value per key. With `used_count` others, there may be `limit`."""
    if (count := math.prod(map(len, lists.values()))) > limit - used_count:
        raise InputError(f"Its lists cross into {count:,} {noun}, and the limit is {limit:,}. Shorten them.")
    return (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))


def select_crossed_options(
    options: Mapping[str, object], user_function: Callable[..., object] | None
) -> dict[str, list[object]]:
    """The options of a method that hold several values.

    A user's function may take a list as one value. Its option is crossed only if the signature declares a
    scalar, or if it is written as `{ each = [...] }`.
    """
    lists = {}
    for key, value in options.items():
        if isinstance(value, Mapping) and list(value) == ["each"]:
            lists[key] = as_list(key, value["each"])
        elif (isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1) and (
            user_function is None or _takes_scalar(user_function, key)
        ):
            lists[key] = as_list(key, value)
    return lists


def _takes_scalar(function: Callable[..., object], key: str) -> bool:
    parameter = get_signature(function).parameters.get(key)
    if parameter is None:
        return key in ("draws", "chains")  # the study's own, for a function that returns a model
    if parameter.annotation is parameter.empty:
        return isinstance(parameter.default, _SCALAR_TYPES)
    return _is_scalar_type(parameter.annotation)


def _is_scalar_type(annotation: object) -> bool:
    if isinstance(annotation, str):  # under `from __future__ import annotations`
        names = {kind.__name__ for kind in _SCALAR_TYPES} | {"None"}
        return all(member.strip() in names for member in annotation.split("|"))
    if get_origin(annotation) is Annotated:
        return _is_scalar_type(get_args(annotation)[0])
    if get_origin(annotation) is Union:
        return all(map(_is_scalar_type, get_args(annotation)))
    return get_origin(annotation) is Literal or annotation in (*_SCALAR_TYPES, NoneType)
