"""Attributes that netCDF has no type for, such as None, bool and dict, stored as one JSON attribute."""

import json
import numbers
from collections.abc import Hashable, Iterator

import numpy as np
import xarray as xr

from bayesbar.support.errors import InputError

_JSON_ATTRIBUTE = "json_attributes"


def encode_attributes(result: xr.Dataset | xr.DataTree) -> xr.Dataset | xr.DataTree:
    """A shallow copy of `result` whose attributes netCDF can store."""
    result = result.copy(deep=False)
    for attributes in _iterate_attributes(result):
        values = {name: value for name, value in attributes.items() if not _is_netcdf_value(value)}
        for name, value in values.items():
            _validate_json(name, value)
            del attributes[name]
        if values:
            attributes[_JSON_ATTRIBUTE] = json.dumps(values, default=_convert_numpy)
    return result


def decode_attributes(tree: xr.DataTree) -> None:
    """Undo `encode_attributes`, in place."""
    for attributes in _iterate_attributes(tree):
        attributes.update(json.loads(str(attributes.pop(_JSON_ATTRIBUTE, "{}"))))


def _iterate_attributes(result: xr.Dataset | xr.DataTree) -> Iterator[dict[Hashable, object]]:
    groups: list[xr.Dataset | xr.DataTree] = [result] if isinstance(result, xr.Dataset) else [*result.subtree]
    for group in groups:
        yield group.attrs
        yield from (variable.attrs for variable in group.variables.values())


def _is_netcdf_value(value: object) -> bool:
    if isinstance(value, list | tuple):  # netCDF would convert mixed items, and unwrap a single one
        is_flat = len({type(item) for item in value}) == 1 and np.isscalar(value[0])
        return is_flat and len(value) > 1 and all(map(_is_netcdf_value, value))
    if isinstance(value, np.ndarray | numbers.Number):
        return np.asarray(value).dtype.kind in "iufc"
    return isinstance(value, str | bytes)


def _validate_json(name: Hashable, value: object) -> None:
    try:
        json.dumps(value, default=_convert_numpy)
    except TypeError, ValueError:
        raise InputError(
            f"The attribute {name!r} holds {value!r:.60}, which cannot be saved. "
            "Convert it with str, or delete it."
        ) from None


def _convert_numpy(value: object) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(type(value))
    return value.tolist()
