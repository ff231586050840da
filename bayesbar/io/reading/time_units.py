"""Times from any container as float64, without losing their unit or their precision."""

from datetime import timedelta

import numpy as np
import pandas as pd

from bayesbar.io.reading.options import ReadOptions, translate_errors

_SECOND = np.timedelta64(1, "s")


def has_time_unit(values: object) -> bool:
    """Whether this is a timedelta or a `quantities` object, such as a Neo spike train."""
    is_timedelta = getattr(getattr(values, "dtype", None), "kind", None) == "m"
    return is_timedelta or isinstance(values, timedelta) or hasattr(values, "rescale")


def convert_spike_times(values: object, options: ReadOptions) -> np.ndarray:
    """Spike times, in seconds if they have a unit. Values that are not numbers are returned as they are.

    A float32 becomes the largest number that rounds to it, so that a time on a bin edge stays in that bin.
    """
    if (items := _list_mixed_items(values)) is not None:
        return np.array([convert_spike_times(item, options) for item in items])
    if has_time_unit(values):
        options.reject(["sample_rate"], "These times have their own unit")
    times, scale = _split_unit(values, "s")
    if _is_narrow_float(times):
        precision = float(np.finfo(times.dtype).eps) / 2
        options.state.time_precision = max(options.state.time_precision, precision)
        times = times.astype(np.float64)
        times = times + precision * np.abs(times)
    return times if scale == 1 else times * scale


def convert_exact_values(values: object, unit: str = "s") -> np.ndarray:
    """A few widths, limits or rates in `unit`. A float32 is read by its digits: 0.005, not 0.0049999999."""
    if (items := _list_mixed_items(values)) is not None:
        return np.array([convert_exact_values(item, unit) for item in items])
    array, scale = _split_unit(values, unit)
    if _is_narrow_float(array):
        array = array.astype(str).astype(np.float64)
    return array if scale == 1 else np.asarray(array * scale)


def _is_narrow_float(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and array.itemsize < 8


def _list_mixed_items(values: object) -> list[object] | None:
    """The items of a container if `np.asarray` could discard their units or types; otherwise None."""
    if isinstance(values, np.ndarray | pd.Series) and values.dtype == object and values.ndim:
        return list(values)
    if isinstance(values, list | tuple) and not set(map(type, values)) <= {int, float, np.int64, np.float64}:
        return list(values)
    return None


def _split_unit(values: object, unit: str) -> tuple[np.ndarray, float]:
    """A plain array, and the factor that converts it to `unit`."""
    if hasattr(values, "rescale") and hasattr(values, "units"):
        with translate_errors(f"a quantity in {unit}"):
            is_same = values.units.dimensionality.string == unit
            return np.asarray(values), 1.0 if is_same else float(values.units.rescale(unit).item())
    if isinstance(values, timedelta):
        values = pd.Timedelta(values).to_timedelta64()
    array = np.asarray(values)
    return np.asarray(array / _SECOND) if array.dtype.kind == "m" else array, 1.0
