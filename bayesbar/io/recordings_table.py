"""Reading a text table of recordings' files and their covariates."""

import csv
import io
from pathlib import Path

import pandas as pd

from bayesbar.support.errors import InputError, format_names

_FILE_COLUMN, _NAME_COLUMN = "file", "recording"
_MAX_BYTES = 10_000_000


def read_recordings_table(path: Path, encoding: str | None = None) -> tuple[dict[str, Path], pd.DataFrame]:
    """Each recording's file by its name, and the other columns indexed by that name."""
    table = _read_cells(path, encoding or "utf-8-sig")
    if _FILE_COLUMN not in table:
        raise InputError(
            f"{path} has no column {_FILE_COLUMN!r}; its columns are {format_names(table.columns.tolist())}. "
            "Add one with each recording's path."
        )
    for name in table.columns.intersection([_FILE_COLUMN, _NAME_COLUMN]):
        if table[name].isna().any():
            raise InputError(
                f"The column {name!r} of {path} has an empty cell. Fill it in, or remove its row."
            )
    entries = table.pop(_FILE_COLUMN)
    names = table.pop(_NAME_COLUMN) if _NAME_COLUMN in table else entries
    files = [path.parent / Path(entry).expanduser() for entry in entries]
    for values in names, pd.Series([file.resolve() for file in files]):
        if not values.is_unique:
            repeated = values[values.duplicated()].iloc[0]
            raise InputError(f"{path} lists {repeated} twice. Give each recording one row and its own name.")
    if missing := [file for file in files if not file.exists()]:
        raise InputError(
            f"There is no file {format_names(missing)}. A relative path starts at the table's directory."
        )
    columns = pd.DataFrame({name: _parse_numbers(table[name]) for name in table.columns}, table.index)
    return dict(zip(names, files, strict=True)), columns.set_axis(names.tolist())


def _read_cells(path: Path, encoding: str) -> pd.DataFrame:
    """The cells as stripped text, without empty rows and columns."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes. Give a table of files, not a recording.")
    try:
        text = path.read_text(encoding).strip("\r\n")
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        cells = pd.read_csv(
            io.StringIO(text), sep=delimiter, header=None, dtype=str, na_filter=False, skipinitialspace=True
        )
    except (ValueError, LookupError, csv.Error) as error:
        raise InputError(
            f"{path} is not a text table: {error}. Save it as CSV in UTF-8, or give --encoding."
        ) from error
    cells = cells.map(str.strip).replace(["", "NA", "NaN", "nan", "N/A", "#N/A"], None)
    cells = cells.dropna(how="all").dropna(how="all", axis=1)
    if cells.empty or cells.iloc[0].isna().any() or not cells.iloc[0].is_unique:
        raise InputError(
            f"The first row of {path} must give each column its own name. Save it without an index column."
        )
    header = [
        name.lower() if name.lower() in (_FILE_COLUMN, _NAME_COLUMN) else name for name in cells.iloc[0]
    ]
    return cells.iloc[1:].set_axis(header, axis=1)


def _parse_numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.isna().equals(column.isna()) else column
