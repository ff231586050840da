"""NumPy's .npy and .npz files. Sizes are checked before allocation, and nothing is unpickled."""

import math
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesbar.io.reading.options import translate_errors
from bayesbar.support.errors import InputError
from bayesbar.support.resources import require_memory

_PICKLED = "Python objects, which are never unpickled"


@dataclass(frozen=True)
class UnreadableArray:
    """A variable that may be the recording but cannot be read, so that no other is silently taken for it."""

    description: str
    remedy: str


def load_npy(path: Path) -> np.ndarray:
    """The array in a .npy file."""
    with translate_errors("a NumPy file"):
        try:
            mapped = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            if "Python objects" not in str(error):
                raise
            raise InputError(f"This holds {_PICKLED}. Save plain arrays of numbers.") from error
    require_memory(mapped.nbytes, "This array", "Save a part of it.")
    return np.array(mapped)


def load_npz(path: Path) -> dict[str, object]:
    """The arrays in a .npz file."""
    with translate_errors("a NumPy archive"), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        assert archive.zip is not None
        members = [member for member in archive.zip.infolist() if member.filename.endswith(".npy")]
        sizes = {member.filename.removesuffix(".npy"): _read_size(archive.zip, member) for member in members}
        require_memory(sum(filter(None, sizes.values())), "This archive", "Save the recording by itself.")
        if {"format", "shape", "data"} <= set(archive):
            from scipy.sparse import load_npz as load_sparse

            return {"matrix": load_sparse(path)}
        pickled = UnreadableArray(_PICKLED, "Save plain arrays of numbers, such as `times` and `ids`.")
        return {name: pickled if size is None else archive[name] for name, size in sizes.items()}


def _read_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int | None:
    """The bytes that a member's header declares, or None if it holds Python objects."""
    with archive.open(member) as file:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return None
    if (size := math.prod(shape) * dtype.itemsize) > member.file_size:
        raise InputError(
            f"The header of {member.filename} declares {size:,} bytes, but the archive holds "
            f"{member.file_size:,} for it. The file is damaged: save or copy it again."
        )
    return size
