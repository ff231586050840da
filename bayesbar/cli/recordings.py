"""`bayesbar fit-recordings`."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import bayesbar as bb
from bayesbar.cli.fit import write_fit
from bayesbar.cli.method_options import Function, build_annotations, convert_options, hyphenate
from bayesbar.cli.options import Overwrite, Quiet, Seed, build_reading_annotations, expand_options
from bayesbar.cli.output import REPORT_FILES, print_message, print_table, validate_output_directory
from bayesbar.families.registry import MODELS, get_model
from bayesbar.support.errors import FitWarning, InputError, validate_choice
from bayesbar.support.options import list_options
from bayesbar.support.progress import print_status

if TYPE_CHECKING:
    import xarray as xr


def build_recordings_command() -> Callable[..., None]:
    """The command, with the options of the registered function."""
    function = next(model.fit_recordings for model in MODELS.values() if model.fit_recordings)
    options = {**build_annotations({"": function}), "seed": Seed}
    return expand_options(
        partial(fit_recordings, function), options=options, reading=build_reading_annotations()
    )


def fit_recordings(
    function: Function,
    table: Annotated[
        Path, Argument(metavar="TABLE", help="A CSV file with a column `file`, and one for each covariate.")
    ],
    out: Annotated[Path, Option(help="The directory for fit.nc and report.html.")],
    *,
    covariate: Annotated[
        list[str] | None, Option(help="A column to regress on. Repeatable.  [default: all]")
    ] = None,
    options: dict[str, Any],
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    reading: dict[str, Any],
) -> None:
    from bayesbar.data.raster import as_raster
    from bayesbar.inference.pooling.covariates import align_covariates, build_design
    from bayesbar.inference.pooling.fit import build_recordings_constant_data
    from bayesbar.io.manifest import ResultIdentity
    from bayesbar.io.output_directory import OutputDirectory
    from bayesbar.io.recordings_table import read_recordings_table
    from bayesbar.support.sections import prefix_errors

    keywords = convert_options(function, options, "fit-recordings")
    files, columns = read_recordings_table(table, reading.get("encoding"))
    for option in list_options(function):
        if option.metadata.from_scenario and option.name in columns:
            if option.name in keywords:
                raise InputError(f"{table} has a column {option.name}. Leave out --{hyphenate(option.name)}.")
            keywords[option.name] = columns.pop(option.name)
    if covariate:
        columns = columns[[validate_choice("covariate", name, columns.columns) for name in covariate]]
    build_design(align_covariates(columns, list(files)))  # before the files are read
    validate_output_directory(out, ("fit.nc", *REPORT_FILES), [table, *files.values(), reading.get("trials")])

    rasters = {}
    for name, file in files.items():
        with prefix_errors(f"Recording {name}"):
            data = bb.read(file, **reading, quiet=True)
        print_status(f"{name}: {data.attrs['summary']}", not quiet)
        rasters[name] = as_raster(data)
    identity = ResultIdentity.from_data(build_recordings_constant_data(rasters), table)
    output_directory = OutputDirectory(out, identity, overwrite)
    output_directory.validate(result=True, report=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # the summary below says more
        result = function(rasters, columns, **keywords, progress=not quiet)
    result.attrs |= {"source": table.name, "reading_settings": json.dumps(reading, default=str)}
    page = write_fit(result, output_directory)
    _print_summary(result)
    print_message(f"\nFit: {out / 'fit.nc'}")
    print_message(f"Report: {page}")


def _print_summary(fit: xr.DataTree) -> None:
    """Print the result of the checks, and then the estimates unless a check failed."""
    from bayesbar.reports.recordings import summary

    failures = summary.list_failures(fit)
    for sentence in summary.describe_verdict(fit, get_model(bb.settings_of(fit)["model"]).title):
        print_message(sentence, "bold")
    if not failures.empty:
        for row in failures.itertuples():
            print_message(f"\n{row.recording}, {row.check}: {row.finding}\n  {row.advice}")
        print_message("\nNo estimate is shown. To pool the others, remove these rows from the table.")
        return
    for text in filter(None, (fit["diagnostics"].attrs["trouble"], fit["posterior"].attrs["assumptions"])):
        print_message(text, "bold yellow")
    for title, summarise in (
        (
            f"The regression of logit p. {summary.describe_reference_levels(fit)}",
            summary.summarise_coefficients,
        ),
        ("The recordings.", summary.summarise_recordings),
    ):
        _, shown = summarise(fit)
        print_message(f"\n{title}")
        print_table(shown.columns.tolist(), shown.itertuples(index=False))
