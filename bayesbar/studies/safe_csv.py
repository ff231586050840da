"""CSV files in which users' names stay text when a spreadsheet opens them."""

from pathlib import Path

import pandas as pd

from bayesbar.io.storage import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table atomically. Text that a spreadsheet would run gets a leading apostrophe."""
    escaped = frame.rename(columns=_escape_formula)
    for column in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[column] = escaped[column].map(_escape_formula)
    with write_atomically(path) as temporary_path:
        escaped.to_csv(temporary_path, index=False, float_format="%.8g", lineterminator="\n")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
