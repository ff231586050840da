"""What every result records about how it was made."""

import json
import numbers
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from bayesbar.support.errors import InputError

FORMAT_VERSION = 1


@cache
def _serialize_versions() -> str:
    names = ("bayesbar", "numpy", "scipy", "numba", "xarray", "pymc", "nutpie", "arviz")
    return json.dumps({name: version(name) for name in names})


def build_provenance(kind: str, **settings: object) -> dict[str, Any]:
    """Attributes for a result. netCDF refuses None, bool and dict, so settings are one JSON string."""
    return {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "settings": json.dumps(settings, default=lambda value: value.tolist()),
        "versions": _serialize_versions(),
    }


def settings_of(result: Any) -> dict[str, Any]:
    """The settings, seed included, that a Dataset or DataTree from bayesbar was made with."""
    if "settings" not in getattr(result, "attrs", {}):
        raise InputError(
            f"This {type(result).__name__} records no settings. Pass a whole result of bayesbar."
        )
    return dict(json.loads(result.attrs["settings"]))


def validate_format_version(attributes: Mapping[Any, object], source: object) -> None:
    """Refuse what bayesbar did not write, or wrote in a later release."""
    format_version = attributes.get("format_version")
    if not isinstance(format_version, numbers.Integral):
        raise InputError(f"{source} has no format version, so it is not a bayesbar result.")
    if int(format_version) > FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {format_version}, and this bayesbar reads up to version "
            f"{FORMAT_VERSION}. Upgrade bayesbar."
        )
