"""The types of data that the estimators accept."""

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesbar.data.raster import Raster
from bayesbar.data.statistics import Statistics

type RasterLike = xr.Dataset | xr.DataArray | pd.DataFrame | ArrayLike | Raster
type RasterOrStatistics = RasterLike | Statistics
