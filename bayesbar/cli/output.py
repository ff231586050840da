"""Where results go: the terminal, and paths that are checked before the work starts."""

import errno
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from bayesbar.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

REPORT_FILES = ("report.html", "figures/", "tables/")


def validate_output_file(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a netCDF output that could not be written, or that would replace an input."""
    if path.suffix != ".nc":
        raise InputError(f"{path} would hold netCDF. Give --out a name that ends in .nc.")
    validate_output_directory(path.parent, [path.name], inputs)


def validate_replacement(path: Path, is_same_input: Callable[[xr.Dataset], bool]) -> None:
    """Refuse to replace a file unless bayesbar wrote it, and `is_same_input` accepts its lazy contents."""
    import xarray as xr

    from bayesbar.io.storage import OVERWRITE_REMEDY, describe_kind, has_contents, read_attributes

    if not has_contents(path):
        return
    attributes = read_attributes(path)
    if "format_version" in attributes and "settings" in attributes:
        with xr.open_dataset(path, engine="h5netcdf") as stored:
            if is_same_input(stored):
                return
    raise InputError(
        f"{path} holds {describe_kind(attributes)}, which this command does not reproduce. {OVERWRITE_REMEDY}"
    )


def validate_output_directory(
    directory: Path, names: Iterable[str], inputs: Iterable[Path | None] = ()
) -> None:
    """Refuse a directory in which `names` could not be written, or would replace an input. Creates nothing.

    A name that ends in a slash is a directory.
    """
    sources = [source.resolve() for source in inputs if source is not None and source.exists()]
    for name in names:
        target = directory / name
        if not target.exists():
            continue
        for source in sources:
            if any(target.samefile(path) for path in (source, *source.parents)):
                raise InputError(
                    f"Writing {target} could overwrite the input {source}. Choose another --out."
                )
        if target.is_dir() != name.endswith("/"):
            raise InputError(f"Cannot write {target}: something else has that name. Choose another --out.")
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(f"Cannot write in {existing}: {error.strerror}. Choose another --out.") from error


def print_message(text: str = "", style: str | None = None) -> None:
    """Print a paragraph as it is: names in it are never markup."""
    from rich.console import Console
    from rich.text import Text

    Console().print(Text(text, style or ""), soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, the first to the left and the rest to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, 0, 0, 2))
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console().print(table)
