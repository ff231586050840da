"""`bayesbar estimate`."""

import hashlib
import json
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import bayesbar as bb
from bayesbar.cli.method_options import (
    Function,
    build_annotations,
    build_choice_annotation,
    convert_options,
    hyphenate,
    run_method,
)
from bayesbar.cli.options import File, Overwrite, Quiet, Seed, build_reading_annotations, expand_options
from bayesbar.cli.output import print_message, validate_output_file, validate_replacement
from bayesbar.families.registry import METHODS, list_fit_methods

if TYPE_CHECKING:
    import xarray as xr


def build_estimate_command() -> Callable[..., None]:
    """The command, with the options of every registered estimator."""
    estimators = {
        hyphenate(name): spec.function
        for name, spec in METHODS.items()
        if not spec.is_reference and name not in list_fit_methods()
    }
    choice = build_choice_annotation(estimators, "The estimator.")
    options = {"method": choice, **build_annotations(estimators), "seed": Seed}
    return expand_options(partial(estimate, estimators), options=options, reading=build_reading_annotations())


def estimate(
    estimators: Mapping[str, Function],
    file: File,
    *,
    options: dict[str, Any],
    as_json: Annotated[bool, Option("--json", help="Print the whole result as JSON.")] = False,
    out: Annotated[Path | None, Option(help="Also write the result to this netCDF file.")] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    reading: dict[str, Any],
) -> None:
    method = options.pop("method", next(iter(estimators)))
    keywords = convert_options(estimators[method], options, f"--method {method}")
    if out is not None:
        validate_output_file(out, [file, reading.get("trials")])

    data = bb.read(file, **reading, quiet=quiet)
    source = {"reading": data.attrs["summary"]}
    if out is not None:
        source["data_digest"] = hashlib.sha256(data["x"].values.ravel().data).hexdigest()
        if not overwrite:
            validate_replacement(out, partial(_is_estimate_of, source))
    result = run_method(estimators[method], data, keywords, quiet)
    result.attrs |= source
    if out is not None:
        bb.save(result, out, overwrite=True)
    if as_json:
        print(json.dumps(_convert_to_json(result)))
        return
    from bayesbar.cli.summaries import print_estimate

    print_estimate(result, METHODS[method.replace("-", "_")])
    if out is not None:
        print_message(f"Wrote {out}")


def _is_estimate_of(source: dict[str, str], stored: xr.Dataset) -> bool:
    """Estimates from release 0.1.0 have no digest, and are compared by their reading summary."""
    name = "data_digest" if "data_digest" in stored.attrs else "reading"
    return bool(stored.attrs["kind"] == "estimate" and stored.attrs.get(name) == source[name])


def _convert_to_json(result: xr.Dataset) -> dict[Hashable, object]:
    """Each variable and coordinate by name, as a number or as nested lists in the order of `dims`."""
    variables, check_result = result.variables, {}
    if "adequate" in result:  # first, so that a failure precedes the estimates
        check_result = {"adequate": bool(result["adequate"]), "explanation": result.attrs["explanation"]}
    return {
        **check_result,
        **{name: variable.values.tolist() for name, variable in variables.items()},
        "dims": {name: variable.dims for name, variable in variables.items() if name not in result.coords},
        **result.attrs,
        "settings": bb.settings_of(result),
        "versions": json.loads(result.attrs["versions"]),
    }
