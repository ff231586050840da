"""`bayesbar fit`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import bayesbar as bb
from bayesbar.cli.method_options import (
    Function,
    build_annotations,
    build_choice_annotation,
    hyphenate,
    run_method,
)
from bayesbar.cli.model_selection import AUTO, list_candidates, select_model
from bayesbar.cli.options import File, Overwrite, Quiet, Seed, build_reading_annotations, expand_options
from bayesbar.cli.output import REPORT_FILES, print_message, validate_output_directory
from bayesbar.families.registry import METHODS, MODELS
from bayesbar.support.errors import FitWarning
from bayesbar.support.progress import print_status

if TYPE_CHECKING:
    import xarray as xr

    from bayesbar.io.output_directory import OutputDirectory


def build_fit_command() -> Callable[..., None]:
    """The command, with the options of every registered fit."""
    fits = {
        hyphenate(name): METHODS[model.fit_method].function
        for name, model in MODELS.items()
        if model.fit_method
    }
    choice = build_choice_annotation(
        {AUTO: None, **fits}, "The model; auto follows the options and the data."
    )
    options = {"model": choice, **build_annotations(fits), "seed": Seed}
    return expand_options(partial(fit, fits), options=options, reading=build_reading_annotations())


def fit(
    fits: Mapping[str, Function],
    file: File,
    out: Annotated[Path, Option(help="The directory for fit.nc and report.html.")],
    *,
    options: dict[str, Any],
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    reading: dict[str, Any],
) -> None:
    model = options.pop("model", AUTO)
    candidates = list_candidates(fits, model, options)
    validate_output_directory(out, ("fit.nc", *REPORT_FILES), [file, reading.get("trials")])

    data = bb.read(file, **reading, quiet=quiet)
    output_directory = _prepare_output_directory(out, data, file, overwrite)
    selection = {}
    if model == AUTO:
        model, selection["selection"] = select_model(fits, candidates, options, data)
        print_status(f"Fitting --model {model}.", not quiet)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # the summary below says more
        result = run_method(fits[model], data, candidates[model], quiet)
    result.attrs |= {"source": data.attrs["source"], "reading": data.attrs["summary"], **selection}
    result.attrs["reading_settings"] = data.attrs["settings"]
    from bayesbar.cli.summaries import print_fit

    page = write_fit(result, output_directory)
    print_fit(result)
    for sentence in selection.values():
        print_message(f"\n{sentence}")
    print_message(f"\nFit: {out / 'fit.nc'}")
    print_message(f"Report: {page}")


def write_fit(result: xr.DataTree, output_directory: OutputDirectory) -> Path:
    """Write `fit.nc` and its report, and return the page's path."""
    identity = output_directory.identity.with_settings(result.attrs["settings"])
    with replace(output_directory, identity=identity).stage_files() as staging_directory:
        bb.save(result, staging_directory / "fit.nc")
    return bb.report(result, output_directory.path, overwrite=output_directory.overwrite)


def _prepare_output_directory(path: Path, data: xr.Dataset, file: Path, overwrite: bool) -> OutputDirectory:
    """Refuse, before the fit, a directory whose files it may not replace."""
    from bayesbar.data.raster import as_raster
    from bayesbar.inference.fit import build_constant_data
    from bayesbar.io.manifest import ResultIdentity
    from bayesbar.io.output_directory import OutputDirectory

    output_directory = OutputDirectory(
        path, ResultIdentity.from_data(build_constant_data(as_raster(data)), file), overwrite
    )
    output_directory.validate(result=True, report=True)
    return output_directory
