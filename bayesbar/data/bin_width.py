"""The duration of a step, where the data record it."""

import numpy as np
import xarray as xr

from bayesbar.data.raster import is_trial_list

_SPACING_ROWS = 1000


def find_bin_width(data: object) -> float | None:
    """The width that `read` or `simulate` recorded, or else the spacing of dates or of fractional times."""
    if not isinstance(data, xr.Dataset | xr.DataArray):
        return None
    if "bin_width" in data.attrs:
        return float(data.attrs["bin_width"])
    if "time" not in data.coords or data["time"].size < 2 or data["time"].dtype.kind not in "fmM":
        return None
    spacing = np.median(np.diff(data["time"].values[:_SPACING_ROWS]))
    if isinstance(spacing, np.timedelta64):
        return float(spacing / np.timedelta64(1, "s"))
    return float(f"{spacing:.6g}") if 0 < spacing < 1 else None  # whole numbers may count steps


def collect_bin_widths(data: object) -> set[float]:
    """The distinct widths that a raster, or a list of trials, records."""
    parts = data if is_trial_list(data) else [data]
    return {width for part in parts if (width := find_bin_width(part)) is not None}
