"""Opening plain or compressed text, with a limit on the length of a line."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from bayesbar.io.reading.options import ReadOptions, format_option, translate_errors
from bayesbar.support.errors import InputError

MAX_LINE_LENGTH = 2**25  # characters
_OPENERS: dict[str, Callable[..., IO[bytes]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}  # type: ignore[dict-item]


class BoundedText(io.TextIOWrapper):
    """Raises at a line longer than `MAX_LINE_LENGTH`, before the rest of it is read."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(MAX_LINE_LENGTH + 1)
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"A line is longer than the limit of {MAX_LINE_LENGTH:,} characters. Save the table with a "
                "line for each time step or spike, or as .npy."
            )
        return line

    def read(self, size: int | None = -1, /) -> str:
        """Whole lines, so that each is measured. pandas accepts more characters than it asked for."""
        return super().read(size) + self.readline()


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[BoundedText]:
    """Every line ending reads as a line feed."""
    with translate_errors("a text table"), ExitStack() as stack:
        if (suffix := path.suffix.lower()) == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            # Finder adds a directory of metadata to every archive.
            names = [
                name for name in archive.namelist() if not name.startswith("__MACOSX/") and name[-1] != "/"
            ]
            if len(names) != 1:
                raise InputError(f"The archive holds {len(names):,} files. Extract the table, and read that.")
            file = archive.open(names[0])
        else:
            file = _OPENERS.get(suffix, open)(path, "rb")
        try:
            yield stack.enter_context(BoundedText(stack.enter_context(file), options.encoding or "utf-8-sig"))
        except UnicodeError as error:
            raise InputError(
                f"This is not {options.encoding or 'UTF-8'} text. If it is text, save it as UTF-8 or give "
                f"{format_option('encoding')}, such as cp1252 or utf-16."
            ) from error
