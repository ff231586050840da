"""The options of one call to `read`, and the state that its readers share."""

import math
import numbers
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from bayesbar.support.errors import InputError, validate_choice

_CHOICES = {
    "layout": ("spike-table", "spike-columns"),
    "time_axis": ("rows", "columns"),
    "decimal": (".", ","),
}


@dataclass
class ReadState:
    """What the readers found."""

    notes: list[str] = field(default_factory=list)  # sentences for the summary
    dropped: set[str] = field(default_factory=set)  # the names in `drop` that have been applied
    applied: set[str] = field(default_factory=set)  # which of `quality` and `value_column` had an effect
    time_precision: float = 0.0  # the relative rounding error of the narrowest type that held spike times


@dataclass
class ReadOptions:
    """Validated options; see `read` for their meanings. Times are plain numbers."""

    bin_width: float | None = None
    start: float | None = None
    stop: float | None = None
    trials: np.ndarray | None = None
    sample_rate: float | None = None
    layout: str | None = None
    time_axis: str | None = None
    variable: str | None = None
    time_column: str | None = None
    unit_column: str | None = None
    trial_column: str | None = None
    value_column: str | None = None
    drop: tuple[str, ...] = ()
    quality: tuple[str, ...] | None = None
    binarize: bool = False
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    state: ReadState = field(default_factory=ReadState)

    def __post_init__(self) -> None:
        for name in ("bin_width", "sample_rate", "start", "stop"):
            if (value := getattr(self, name)) is None:
                continue
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
                raise InputError(f"{format_option(name)} must be a finite number, not {value!r}.")
            if name in ("bin_width", "sample_rate") and value <= 0:
                raise InputError(f"{format_option(name)} must be above 0, not {value!r}.")
            setattr(self, name, float(value))
        if self.start is not None and self.stop is not None and self.stop <= self.start:
            raise InputError(f"stop ({self.stop:g}) must be later than start ({self.start:g}).")
        for name, choices in _CHOICES.items():
            if getattr(self, name) is not None:
                validate_choice(name, getattr(self, name), choices)

    def add_note(self, sentence: str) -> None:
        self.state.notes.append(sentence)

    def select_kept(self, names: Iterable[object]) -> np.ndarray:
        """A mask of the columns or nodes that `drop` does not name. Each name in `drop` applies once."""
        texts, excluded = [str(name) for name in names], set(self.drop) - self.state.dropped
        self.state.dropped |= excluded.intersection(texts)
        return np.array([text not in excluded for text in texts], bool)

    def reject(self, names: Iterable[str], reason: str) -> None:
        """Raise if one of these options, which cannot apply, was given."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{reason}, so {format_option(name)} does not apply. Leave it out.")


def format_option(name: str, value: object = None) -> str:
    """An option as Python and the command line spell it."""
    flag = name.replace("_", "-")
    if value is None:
        return f"{name} (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    items = value if isinstance(value, list) else [value]
    return f"{name}={value!r} ({' '.join(f'--{flag} {shlex.quote(str(item))}' for item in items)})"


@contextmanager
def translate_errors(kind: str) -> Iterator[None]:
    """Turn a library's exception about a damaged file, of whatever class, into a one-line InputError."""
    try:
        yield
    except InputError, PermissionError, MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:120].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot read this as {kind} ({cause}). Check that it is complete, and of that type."
        ) from error
