"""Checks on what a method returned, so that no invalid value enters a metric."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bayesbar.support.errors import InputError, format_names

MAIN_PARAMETER = "p"
_RECOVERY_SCORES = ("label_accuracy", "edge_auc", "edge_accuracy", "support_accuracy")


def convert_scalar(name: str, value: np.ndarray) -> float | None:
    """The number that `value` holds, in any shape. NaN for None, and None if it is not one number."""
    if value.size == 1 and value.item() is None:
        return math.nan
    if value.size == 1 and value.dtype.kind in "fiub":
        return float(value.item())
    if name == MAIN_PARAMETER:
        raise InputError(f"{name} must be one number, not {value.dtype} values of shape {value.shape}.")
    return None


def validate_intervals(name: str, bounds: np.ndarray, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Return `bounds` as floats of shape (*shape, 2). They may be NaN, but not reversed."""
    if not shape and bounds.size == 2:
        bounds = bounds.ravel()
    if bounds.shape != (*shape, 2):
        raise InputError(f"{name} must have shape {(*shape, 2)}, not {bounds.shape}.")
    bounds = bounds.astype(float)
    if (bounds[..., 0] > bounds[..., 1]).any():
        raise InputError(f"{name} has a lower bound above its upper bound. Return (lower, upper).")
    return bounds


def select_valid_rows[Row: Mapping[str, object]](rows: Sequence[Row]) -> tuple[list[Row], str]:
    """The rows without NaN, and a note on the others.

    The fit fails if p is invalid, or if no parameter that has a truth is valid. Then nothing that the
    method was run for is left.
    """
    problems = {str(row["parameter"]): problem for row in rows if (problem := _describe_problem(row))}
    valid = [row for row in rows if row["parameter"] not in problems]
    if MAIN_PARAMETER in problems:
        raise InputError(problems[MAIN_PARAMETER])
    targets = [str(row["parameter"]) for row in rows if _has_truth(row)] or [
        str(row["parameter"]) for row in rows
    ]
    if all(name in problems for name in targets):
        raise InputError(problems[targets[0]])
    return valid, f"not finite: {format_names(list(problems))}" if problems else ""


def _has_truth(row: Mapping[str, object]) -> bool:
    return "error" in row or row["parameter"] in _RECOVERY_SCORES


def _describe_problem(row: Mapping[str, object]) -> str:
    estimate, error, lower, upper = np.array(
        [row.get(name, 0) for name in ("estimate", "error", "lower", "upper")], float
    )
    if np.isnan(estimate) or not np.isfinite(error):
        return f"The estimate of {row['parameter']} is {estimate}."
    if np.isnan([lower, upper]).any():
        return f"The interval of {row['parameter']} has a bound that is nan."
    return ""
