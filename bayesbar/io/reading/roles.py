"""What a column's name says that it holds: a time, a unit, a trial or another grouping of the rows."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.support.errors import InputError, format_names

_ID_SUFFIX = r"s?(ids?|index|idx|no|num|number|names?|labels?)?"
_ROLES = {
    "time": re.compile(
        r"((spike|event)?(time|timestamp|sample)s?|t|ts|timestep|step|bin|frame)(in)?"
        r"(s|secs?|seconds|ms|msec|us|μs|samples)?|seconds|date|datetime|sampleindex"
    ),
    "unit": re.compile(
        rf"(spike)?(unit|neuron|cluster|cell|channel|electrode|tetrode|node|sender){_ID_SUFFIX}|ids?"
    ),
    "trial": re.compile(rf"(trial|sweep){_ID_SUFFIX}|segmentindex"),
}
# These may or may not separate trials, so the user is asked.
_GROUPING = re.compile(
    r"(subject|subj|participant|person|patient|animal|mouse|session|recording|segment|epoch|block|run"
    rf"|day|week|wave|beep){_ID_SUFFIX}"
)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def normalize_text(cell: object) -> str:
    """Text in NFC form, without padding or control characters."""
    text = str(cell)
    if not (text.isascii() and text.isprintable()):
        text = _CONTROL_CHARACTERS.sub(" ", unicodedata.normalize("NFC", text))
    return text.strip()


def fold_case(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).casefold()


def normalize_name(name: object) -> str:
    """A name without case, spaces or punctuation: `Time (s)` becomes `times`."""
    return re.sub(r"[\W_]", "", fold_case(name))


@lru_cache(maxsize=2**16, typed=True)
def infer_role(name: object) -> str | None:
    """The role that a name suggests: "time", "unit", "trial" or None."""
    normalized = normalize_name(name)
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(normalized)), None)


def is_grouping_name(name: object) -> bool:
    """Whether a name, such as `subject` or `session`, suggests a grouping of the rows."""
    return infer_role(name) == "trial" or bool(_GROUPING.fullmatch(normalize_name(name)))


def is_aggregate_name(name: object) -> bool:
    """Whether a row or column of this name summarizes the others, as in a spreadsheet."""
    return normalize_name(name) in ("total", "totals", "grandtotal", "sum", "mean", "average")


def split_column_option(value: object, names: Sequence[str]) -> list[str]:
    """The names in an option such as `unit_column="channel,unit"`. A name may itself contain a comma."""
    if value is None:
        return []
    text = normalize_text(value)
    return [text] if text in names else [normalize_text(part) for part in text.split(",")]


def list_given_columns(names: Sequence[str], options: ReadOptions) -> list[str]:
    """Every name to which an option assigns a role."""
    given = (options.time_column, options.unit_column, options.trial_column, options.value_column)
    return [name for value in given for name in split_column_option(value, names)]


def find_role_columns(role: str, names: Sequence[str], options: ReadOptions) -> list[str]:
    """The names that the user gave for a role, or else those that suggest it."""
    given = getattr(options, f"{role}_column")
    if given is None:
        assigned = list_given_columns(names, options)
        return [name for name in names if infer_role(name) == role and name not in assigned]
    parts = split_column_option(given, names)
    if not set(parts) <= set(names):
        raise InputError(
            f"{format_option(f'{role}_column')} is {given!r}, but the names are {format_names(names, 12)}."
        )
    return parts


def find_label_columns(role: str, names: Sequence[str], options: ReadOptions) -> list[str]:
    """The columns that together label the unit or the trial. Only the user may combine several."""
    candidates = find_role_columns(role, names, options)
    if len(candidates) > 1 and getattr(options, option := f"{role}_column") is None:
        raise InputError(
            f"Several columns could name the {role}: {format_names(candidates)}. Combine them with "
            f"{format_option(option, ','.join(candidates))}, or choose one with the same option."
        )
    return candidates
