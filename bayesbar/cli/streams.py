"""Standard streams on which printing cannot stop a command."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from io import TextIOWrapper
from typing import TextIO, cast


class _GuardedStream:
    """Records the first failed write, and discards the output from then on."""

    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._record_error():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._record_error():
            self._stream.flush()

    @contextmanager
    def _record_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error
            # Python flushes the stream again at exit, and exits with status 120 if that fails.
            with suppress(OSError), open(os.devnull, "wb") as null:  # noqa: PTH123
                os.dup2(null.fileno(), self._stream.fileno())


@contextmanager
def guard_streams() -> Iterator[None]:
    """Ignore a closed pipe and any failure of standard error. Raise other lost output after the block."""
    with open(os.devnull, "w", encoding="utf-8") as null:  # noqa: PTH123
        stdout, stderr = _GuardedStream(sys.stdout or null), _GuardedStream(sys.stderr or null)
        with redirect_stdout(cast(TextIO, stdout)), redirect_stderr(cast(TextIO, stderr)):
            yield
            stdout.flush()
            stderr.flush()
    if stdout.error and not isinstance(stdout.error, BrokenPipeError):
        raise OSError(stdout.error.errno, stdout.error.strerror, "standard output")
