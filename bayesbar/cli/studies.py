"""`bayesbar demo`, `compare` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bayesbar as bb
from bayesbar.cli.options import Overwrite, Quiet
from bayesbar.cli.output import REPORT_FILES, print_message, validate_output_directory

_STUDY_FILES = ("estimates.parquet", "metrics.csv", "timings.csv", *REPORT_FILES)

Out = Annotated[Path, Option(help="The directory for the results and the report.")]
Workers = Annotated[int | None, Option(help="Local processes.  [default: one per core]")]


def demo(
    out: Out = Path("out/demo"), workers: Workers = None, overwrite: Overwrite = False, quiet: Quiet = False
) -> None:
    """Run a small study, and write its report."""
    compare("demo", out, workers, None, overwrite, quiet)


def compare(
    study: Annotated[str, Argument(metavar="STUDY", help="A study file, or the name of a bundled study.")],
    out: Out,
    workers: Workers = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler to use instead.")] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Compare estimators on simulated data.

    Fits that the directory already holds are not computed again.
    """
    validate_output_directory(out, _STUDY_FILES, [Path(study)] if Path(study).is_file() else [])
    from bayesbar.io.output_directory import OutputDirectory
    from bayesbar.studies.design.study_file import identify_study, read_design

    OutputDirectory(out, identify_study(read_design(study, {})), overwrite).validate(result=True, report=True)
    results = bb.compare(
        study, out, workers=workers, scheduler=scheduler, progress=not quiet, overwrite=overwrite
    )
    print_message(f"Report: {bb.report(results, out, overwrite=overwrite)}")


def report(
    path: Annotated[
        Path, Argument(metavar="DIR", help="The directory of a study or a fit, or a fit's file.")
    ],
    out: Annotated[Path | None, Option(help="Another directory to write into.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a report again from stored results."""
    stored = [path] if path.is_file() else []
    validate_output_directory(out or (path.parent if stored else path), REPORT_FILES, stored)
    print_message(f"Report: {bb.report(path, out, overwrite=overwrite)}")
