"""Opening any stored result: a netCDF file, or the directory of a study or a fit."""

from pathlib import Path
from typing import TYPE_CHECKING

from bayesbar.io.storage import ESTIMATES_FILE, FIT_FILE, read_netcdf
from bayesbar.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from bayesbar.studies.results import Results


def load(path: str | Path) -> "xr.Dataset | xr.DataTree | Results":  # noqa: UP037 (for inspect.signature)
    """Read what `save`, `compare` or a command wrote.

    Parameters
    ----------
    path : path
        A netCDF file, a study's `estimates.parquet`, or a directory that holds a study or a `fit.nc`.

    Returns
    -------
    Dataset, DataTree or Results
        A DataTree for a fit, what `compare` returned for a study, and otherwise a Dataset.
    """
    path = Path(path)
    if path.is_dir():
        path = _find_result_file(path)
    if not path.is_file():
        raise InputError(f"There is no file or directory {path}.")
    if path.suffix != ".parquet":
        return read_netcdf(path)
    from bayesbar.studies.results import load_results  # slow to import

    return load_results(path)


def _find_result_file(directory: Path) -> Path:
    paths = [directory / name for name in (ESTIMATES_FILE, FIT_FILE) if (directory / name).is_file()]
    if not paths:
        raise InputError(
            f"{directory} holds no {ESTIMATES_FILE} and no {FIT_FILE}. Finish compare or fit first."
        )
    if len(paths) > 1:
        raise InputError(f"{directory} holds a study and a fit. Name the file: {paths[0]} or {paths[1]}.")
    return paths[0]
