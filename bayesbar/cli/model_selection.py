"""`--model auto`: the model that the options and the data call for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bayesbar.cli.method_options import Function, convert_options, hyphenate, index_by_flag
from bayesbar.families.registry import MODELS
from bayesbar.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

AUTO = "auto"

type Candidates = dict[str, dict[str, Any]]  # each model's keywords, in the registry's order


def list_candidates(fits: Mapping[str, Function], model: str, options: Mapping[str, Any]) -> Candidates:
    """The models that take every given option. This runs before the file is read."""
    names = (
        [model] if model != AUTO else [name for name in fits if not _list_foreign_flags(fits[name], options)]
    )
    if not names:
        flags = ", ".join(_list_specific_flags(fits, options))
        raise InputError(
            f"No model takes all of {flags}. Choose one with --model, and give only its options."
        )
    return {name: convert_options(fits[name], options, f"--model {name}") for name in names}


def select_model(
    fits: Mapping[str, Function], candidates: Candidates, options: Mapping[str, Any], data: xr.Dataset
) -> tuple[str, str]:
    """The name of the chosen candidate, and a sentence that says why."""
    chosen, reason = next(iter(candidates)), "it is the default"
    if flags := _list_specific_flags(fits, options):
        reason = f"it takes {', '.join(flags)}"
    for name, model in MODELS.items():
        if len(candidates) > 1 and model.match_data and hyphenate(name) in candidates:
            matches, reason = model.match_data(data, candidates[hyphenate(name)])
            if matches:
                chosen = hyphenate(name)
                break
    return chosen, f"Chose --model {chosen}, because {reason}."


def _list_foreign_flags(function: Function, options: Mapping[str, Any]) -> list[str]:
    return [flag for flag in options if flag != "seed" and flag not in index_by_flag(function)]


def _list_specific_flags(fits: Mapping[str, Function], options: Mapping[str, Any]) -> list[str]:
    """The given options that some model does not take."""
    foreign = {flag for function in fits.values() for flag in _list_foreign_flags(function, options)}
    return [f"--{hyphenate(flag)}" for flag in options if flag in foreign]
