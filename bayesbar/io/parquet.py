"""Parquet files that carry the format version."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bayesbar.io.storage import write_atomically
from bayesbar.support.errors import InputError
from bayesbar.support.provenance import FORMAT_VERSION, validate_format_version


def write_parquet(table: pa.Table, path: Path, **metadata: str) -> None:
    """Write a table atomically, with the format version."""
    labelled = table.replace_schema_metadata({**metadata, "format_version": str(FORMAT_VERSION)})
    with write_atomically(path) as temporary_path:
        pq.write_table(labelled, temporary_path, compression="zstd")


def read_parquet(path: Path, columns: list[str] | None = None) -> tuple[pa.Table, dict[str, str]]:
    """A table that `write_parquet` wrote, and its metadata."""
    try:
        with pq.ParquetFile(path) as file:
            metadata = {k.decode(): v.decode() for k, v in (file.schema_arrow.metadata or {}).items()}
            validate_format_version({k: int(v) for k, v in metadata.items() if k == "format_version"}, path)
            return file.read(columns).replace_schema_metadata(), metadata
    except pa.ArrowInvalid:
        raise InputError(
            f"{path} is not a complete Parquet file. Delete it and run the study again."
        ) from None
