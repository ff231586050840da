"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

File = Annotated[
    Path,
    Argument(metavar="FILE", help="A raster or spike times: CSV, Parquet, NumPy, netCDF, MATLAB, NWB, Phy."),
]
Seed = Annotated[int | None, Option(help="Makes the run repeatable. Without it, one is drawn and recorded.")]
Quiet = Annotated[bool, Option("--quiet", help="Show results only, without progress.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a different result, or a file that bayesbar did not write.")
]

# The keywords of `read`: type and help.
_READING: dict[str, tuple[Any, str]] = {
    "bin_width": (float, "Bin spike times this wide, in their unit (seconds for NWB and Phy)."),
    "start": (float, "When the first bin starts."),
    "stop": (float, "When the last bin ends."),
    "trials": (Path, "A text table with each trial's start and stop."),
    "sample_rate": (float, "Divide spike times by this: the rate in Hz, or 1000 for ms."),
    "layout": (Literal["spike-table", "spike-columns"], "A row for each spike, or a column for each unit."),
    "time_axis": (Literal["rows", "columns"], "Whether each row or each column is a time step."),
    "variable": (str, "Which array of a .npz, netCDF or MATLAB file, or NWB units table, to read."),
    "time_column": (str, "The column of times."),
    "unit_column": (str, "The column of units; join several with commas."),
    "trial_column": (str, "The column of trials; join several with commas."),
    "value_column": (str, "In a long table, the column that says whether the unit is active."),
    "drop": (list[str], "A column or node to leave out. Repeatable."),
    "quality": (list[str], "Keep only units with this quality label, such as good. Repeatable."),
    "binarize": (bool, "Take values above 0 as 1, for counts or ±1 coding."),
    "header": (bool, "Whether the first row holds names."),
    "decimal": (Literal[".", ","], "The decimal mark."),
    "encoding": (str, "The text's encoding, if not UTF-8."),
}


def build_reading_annotations() -> dict[str, object]:
    """Typer's annotation for each option of `read`."""
    return {
        name: Annotated[kind | None, Option(*["--binarize"] * (name == "binarize"), help=text)]
        for name, (kind, text) in _READING.items()
    }


def expand_options(command: Callable[..., None], **groups: Mapping[str, object]) -> Callable[..., None]:
    """Replace each parameter that `groups` names by that group of annotated options.

    The command receives a dict of those that the user set, so that the library's defaults stand for the rest.
    """

    @functools.wraps(command)
    def run_command(**options: object) -> None:
        for group, names in groups.items():
            options[group] = {name: value for name in names if (value := options.pop(name)) is not None}
        command(**options)

    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        keyword = parameter.replace(kind=parameter.KEYWORD_ONLY)
        if keyword.name in groups:
            members = groups[keyword.name].items()
            parameters += [
                keyword.replace(name=name, default=None, annotation=kind) for name, kind in members
            ]
        else:
            parameters.append(keyword)
    run_command.__dict__["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
