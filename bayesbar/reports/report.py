"""The report of a study or a fit."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from bayesbar.families.registry import list_fit_methods
from bayesbar.io.manifest import REPORT_PAGE, ResultIdentity
from bayesbar.io.output_directory import OutputDirectory
from bayesbar.studies.loading import load
from bayesbar.support.errors import ExecutionError, InputError, validate_boolean
from bayesbar.support.provenance import validate_format_version

if TYPE_CHECKING:
    from bayesbar.studies.results import Results


def report(
    result: "Results | xr.DataTree | str | Path",  # noqa: UP037 (unquoted, this breaks inspect.signature)
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a self-contained `report.html`, with its `figures/` and `tables/`. Nothing is fitted again.

    Parameters
    ----------
    result : Results, DataTree or path
        What `compare` returned, a fit, a saved fit, or a directory that holds a study or a `fit.nc`.
    out : path, optional
        The directory to write into. If `result` is a path, the default is its directory.
    overwrite : bool
        Replace a different result in `out`, and files there that bayesbar did not write.

    Returns
    -------
    Path
        The page.
    """
    if isinstance(result, str | Path):
        path = Path(result)
        out = out or (path if path.is_dir() else path.parent)
    if out is None:
        raise InputError("`out` is required unless `result` is a path. Call report(result, out).")
    identity, write_report = _select_writer(load(Path(result)) if isinstance(result, str | Path) else result)
    output_directory = OutputDirectory(Path(out), identity, validate_boolean("overwrite", overwrite))
    try:
        output_directory.validate(report=True)
        with output_directory.stage_files() as staging_directory:
            write_report(staging_directory)
    except OSError as error:
        raise ExecutionError(
            f"The report cannot be written in {out}: {error}. Fix that and try again."
        ) from error
    return output_directory.path / REPORT_PAGE


def _select_writer(result: object) -> tuple[ResultIdentity, Callable[[Path], Path]]:
    # Each kind of report imports only what it draws with.
    if isinstance(result, xr.DataTree):
        validate_format_version(result.attrs, "This DataTree")
        if result.attrs.get("kind") == "recordings":
            from bayesbar.reports.recordings.page import write_recordings_report

            return ResultIdentity.from_fit(result), partial(write_recordings_report, result)
        if result.attrs.get("kind") != "fit":
            raise InputError(f"A fit's report needs the result of {' or '.join(list_fit_methods())}.")
        from bayesbar.reports.fit.page import write_fit_report

        return ResultIdentity.from_fit(result), partial(write_fit_report, result)
    from bayesbar.reports.study.page import write_study_report
    from bayesbar.studies.design.study_file import identify_study
    from bayesbar.studies.results import Results

    if not isinstance(result, Results):
        raise InputError(f"A report needs the results of compare or a fit, not {type(result).__name__}.")
    return identify_study(result.design), partial(write_study_report, result)
