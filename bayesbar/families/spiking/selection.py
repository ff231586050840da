"""The bin width of a recording, and whether the spiking model is the one to choose for it."""

import numpy as np
import xarray as xr

from bayesbar.data.bin_width import find_bin_width
from bayesbar.families.specs import Options
from bayesbar.families.spiking.validation import DEFAULT_PRIORS, is_supported_bin_width

MAX_SPARSE_SHARE = 0.05  # of the bins that hold an event


def match_data(data: xr.Dataset, keywords: Options) -> tuple[bool, str]:
    """Whether `--model auto` takes this model for a result of `read`, and why."""
    if unknown := [name for name in keywords.get("priors", ()) if name not in DEFAULT_PRIORS]:
        return False, f"it has a prior on {unknown[0]}"
    if (width := find_bin_width(data)) is not None and not is_supported_bin_width(width):
        return (
            False,
            f"the bin width is {width:g}, and the spiking-network model needs 0.0005 to 0.005 seconds",
        )
    if "n_spikes" in data.attrs:
        return True, "the data are spike times"
    share = int(np.count_nonzero(data["x"].values)) / data["x"].size
    if share >= MAX_SPARSE_SHARE:
        return False, f"the raster is not sparse: {share:.1%} of its bins are 1"
    if width is None:
        return False, "the raster has no times; pass --step-duration for the spiking-network model"
    return True, f"the raster is sparse: {share:.1%} of its bins are 1"
