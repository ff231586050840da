"""Writing results without ever leaving half a file, and reading them back."""

import json
import os
import secrets
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from bayesbar.io.attributes import decode_attributes, encode_attributes
from bayesbar.support.errors import InputError, validate_boolean
from bayesbar.support.provenance import validate_format_version

ESTIMATES_FILE, FIT_FILE = "estimates.parquet", "fit.nc"
OVERWRITE_REMEDY = "Choose another output, or replace it with --overwrite (overwrite=True in Python)."
_FOREIGN_DATA = "data that are not a bayesbar result"


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which replaces `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def save(result: xr.Dataset | xr.DataTree, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a raster, an estimate or a fit as netCDF. A failed write leaves an earlier file whole.

    Parameters
    ----------
    result : Dataset or DataTree
    path : path
        An existing file is replaced only if it holds the same kind of result: a recording, a simulated
        raster, an estimate or a fit.
    overwrite : bool
        Replace any file.
    """
    if not isinstance(result, xr.Dataset | xr.DataTree):
        raise InputError(f"Expected a Dataset or a DataTree to save, not {type(result).__name__}.")
    if Path(path).is_dir():
        raise InputError(
            f"{path} is a directory. Give the name of a file, such as {Path(path, 'result.nc')}."
        )
    if not validate_boolean("overwrite", overwrite) and has_contents(Path(path)):
        stored_kind = describe_kind(read_attributes(Path(path)))
        if stored_kind == _FOREIGN_DATA or stored_kind != describe_kind(result.attrs):
            raise InputError(f"{path} holds {stored_kind}. {OVERWRITE_REMEDY}")
    # Serialised in memory first: HDF5 does not recover from a full disk.
    with (
        encode_attributes(result).to_netcdf(engine="h5netcdf") as contents,
        write_atomically(path) as temporary_path,
    ):
        temporary_path.write_bytes(contents)


def has_contents(path: Path) -> bool:
    """Whether replacing `path` would lose data. An empty file, as from `tempfile`, has none."""
    return path.is_file() and path.stat().st_size > 0


def read_attributes(path: Path) -> dict[Hashable, object]:
    """The root attributes of a netCDF file, or none if `path` is not one."""
    try:
        with xr.open_dataset(path, engine="h5netcdf", decode_cf=False, phony_dims="sort") as dataset:
            return dict(dataset.attrs)
    except OSError, ValueError:
        return {}


def describe_kind(attributes: Mapping[Hashable, object]) -> str:
    """The kind of result that has these attributes, as a phrase for a message."""
    kind = str(attributes.get("kind")) if "format_version" in attributes else ""
    if kind == "raster":
        is_simulated = "process" in json.loads(str(attributes.get("settings", "{}")))
        return "a simulated raster" if is_simulated else "a recording"
    phrases = {"estimate": "an estimate", "fit": "a fit", "recordings": "a fit of several recordings"}
    return phrases.get(kind, _FOREIGN_DATA)


def read_netcdf(path: Path) -> xr.Dataset | xr.DataTree:
    """Read what `save` wrote: a DataTree for a fit, and otherwise a Dataset."""
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a whole netCDF file. Give a file that bayesbar wrote.") from error
    validate_format_version(tree.attrs, path)
    decode_attributes(tree)
    return tree if tree.children else tree.to_dataset()
