"""The error that bad input raises, and the argument checks that raise it."""

import contextlib
import difflib
import numbers
import os
import warnings
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

# Decorators such as `limit_blas_threads` call through contextlib.
# A prefix must be shorter than the file's name.
_INTERNAL_PREFIXES = (f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__.removesuffix(".py"))


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""


class ExecutionError(InputError):
    """The system stopped the work, as with a full disk. A subclass, so that one handler catches both."""


def validate_integer(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as an int, accepting spellings such as 1e4."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
    elif isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value).is_integer():
        number = int(float(value))
    else:
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if number < minimum:
        raise InputError(f"{name} must be at least {minimum:,}, not {number:,}.")
    if maximum is not None and number > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {number:,}.")
    return number


def validate_fraction(name: str, value: object, *, strict: bool = False) -> float:
    """Return `value` as a float in [0, 1], or in (0, 1) if `strict`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if 0 < number < 1 or (not strict and number in (0, 1)):
            return number
    raise InputError(f"{name} must be a number {'strictly ' * strict}between 0 and 1, not {value!r}.")


def validate_boolean(name: str, value: object) -> bool:
    """Return `value` as a bool, refusing text such as "no", which Python takes as true."""
    if isinstance(value, Hashable) and value in {False, True}:
        return bool(value)
    raise InputError(f"{name} must be True or False, not {value!r}.")


def validate_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`; otherwise name the nearest and list them."""
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return value
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {name} {value!r}.{hint} The choices are {', '.join(choices)}.")


def format_names(names: Sequence[object], max_count: int = 6) -> str:
    """Join names for a message, truncated after `max_count`."""
    joined = ", ".join(str(name) for name in names[:max_count])
    return joined if len(names) <= max_count else f"{joined} and {len(names) - max_count:,} more"


class FitWarning(UserWarning):
    """A fit finished, but the model does not suit the data or the sampler did not converge."""


def warn_caller(message: str, category: type[Warning] = FitWarning) -> None:
    """Issue a warning that points at the line of the user's code that called bayesbar."""
    warnings.warn(message, category, skip_file_prefixes=_INTERNAL_PREFIXES)
