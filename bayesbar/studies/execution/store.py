"""The rows computed so far, kept so that any interruption loses only the running batches."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import pyarrow as pa

from bayesbar.io.parquet import read_parquet, write_parquet
from bayesbar.studies.execution.replicate import ROW_SCHEMA
from bayesbar.support.errors import ExecutionError, InputError

# Only files with exactly these names are read or deleted.
_ROWS_FILE = re.compile(r"rows-[0-9a-f]{16}\.parquet")
_TEMPORARY_FILE = re.compile(rf"\.[0-9a-f]{{8}}\.{_ROWS_FILE.pattern}")


class Store:
    """A directory of Parquet files that are each written once. Open it with `open_store`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        paths = sorted(directory.iterdir())
        for path in paths:
            if _TEMPORARY_FILE.fullmatch(path.name):  # left by a run that was killed
                path.unlink()
        self._files = [path for path in paths if _ROWS_FILE.fullmatch(path.name)]
        self._tables = [read_parquet(path)[0] for path in self._files]

    def get_rows(self) -> pa.Table:
        """All rows. Some may repeat, if a run was killed inside `merge_files`.

        A column that an earlier release did not write is null in its rows.
        """
        return pa.concat_tables([ROW_SCHEMA.empty_table(), *self._tables], promote_options="default")

    def add(self, table: pa.Table) -> None:
        path = self._directory / f"rows-{secrets.token_hex(8)}.parquet"
        write_parquet(table, path)
        self._files.append(path)
        self._tables.append(table)

    def merge_files(self) -> None:
        """Replace many small files by one."""
        if len(self._files) > 1:
            old_paths, merged = self._files, self.get_rows().combine_chunks()
            self._files, self._tables = [], []
            self.add(merged)
            for path in old_paths:
                path.unlink()


@contextmanager
def open_store(out: Path) -> Iterator[Store]:
    """Lock a study's directory for one run. The system releases the lock however the run ends."""
    directory = out / "cache"
    if directory.is_file():
        raise InputError(
            f"{directory} is a file, and a study needs it as a directory. Choose another output."
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(directory / "lock", blocking=False):
            yield Store(directory)
    except filelock.Timeout:
        raise InputError(f"Another run is using {out}. Wait for it, or choose another directory.") from None
    except OSError as error:
        raise ExecutionError(
            f"The study in {out} stopped: {error}. Finished fits are kept. "
            "Fix that and run the same command again."
        ) from error
