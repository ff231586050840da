"""Sets of (start, stop) intervals, as (interval, 2) arrays."""

import numpy as np

from bayesbar.support.errors import InputError

EPSILON = float(np.finfo(np.float64).eps)


def intersect_intervals(interval_sets: list[np.ndarray]) -> np.ndarray:
    """The intervals that lie within one interval of every set. Adjacent ones are not merged."""
    ordered = [_validate_disjoint(_sort_intervals(intervals)) for intervals in interval_sets]
    starts, stops = np.sort(np.concatenate(ordered), axis=0).T
    # A common interval starts where as many are open as there are sets, and ends at the next stop.
    closed_count = np.searchsorted(stops, starts, "right")
    is_common = np.arange(1, len(starts) + 1) - closed_count == len(interval_sets)
    return np.column_stack([starts[is_common], stops[closed_count[is_common]]])


def merge_overlaps(intervals: np.ndarray) -> np.ndarray:
    """The union, sorted. Intervals that only touch stay separate."""
    starts, stops = _sort_intervals(intervals).T
    stops = np.maximum.accumulate(stops)
    is_boundary = np.r_[True, ~_detect_overlaps(starts[1:], stops[:-1]), True][: len(starts) + 1]
    return np.column_stack([starts[is_boundary[:-1]], stops[is_boundary[1:]]])


def subtract_intervals(intervals: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """The parts of `intervals` outside `excluded`."""
    complement = np.r_[-np.inf, _validate_disjoint(merge_overlaps(excluded)).ravel(), np.inf].reshape(-1, 2)
    return intersect_intervals([intervals[intervals[:, 1] > intervals[:, 0]], complement])


def _sort_intervals(intervals: np.ndarray) -> np.ndarray:
    """A sorted copy without the empty intervals."""
    if np.isnan(intervals).any() or (intervals[:, 1] < intervals[:, 0]).any():
        raise InputError("Every trial needs a start and a later stop. Correct the intervals.")
    intervals = intervals[intervals[:, 1] > intervals[:, 0]].astype(np.float64)
    return intervals[np.argsort(intervals[:, 0])]


def _detect_overlaps(starts: np.ndarray, previous_stops: np.ndarray) -> np.ndarray:
    return previous_stops - starts > 8 * EPSILON * np.abs(starts)


def _validate_disjoint(intervals: np.ndarray) -> np.ndarray:
    """Raise if sorted intervals overlap by more than rounding error, which is removed in place."""
    starts, stops = intervals[1:, 0], intervals[:-1, 1]
    if (is_overlap := _detect_overlaps(starts, stops)).any():
        raise InputError(f"Two trials overlap at {starts[is_overlap][0]:g}. Shorten or join them.")
    np.minimum(stops, starts, out=stops)
    return intervals
