"""A table's cells as numbers or labels."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesbar.io.reading.options import format_option
from bayesbar.io.reading.roles import fold_case, normalize_text
from bayesbar.io.reading.time_units import convert_exact_values, has_time_unit
from bayesbar.support.errors import InputError

STATES = (-1, 0, 1)  # the values of a node in 0/1 or ±1 coding
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)")
_LITERALS = {
    "true": 1.0,
    "false": 0.0,
    **dict.fromkeys(("", "na", "nan", "n/a", "#n/a", "<na>", "null", "none"), np.nan),
}
_SAMPLE_ROWS = 1000


def get_decimal_mark(table: pd.DataFrame | pd.Series) -> str:
    """The decimal mark that `read_text` recorded, which pandas passes on to columns and slices."""
    return str(table.attrs.get("decimal", "."))


def parse_cell(cell: object, decimal: str = ".") -> float | None:
    """A cell as a number, NaN if it is missing, or None if it is other text."""
    if (
        not isinstance(cell, str)
        and has_time_unit(cell)
        and not np.ndim(seconds := convert_exact_values(cell))
    ):
        return float(seconds)
    text = str(cell).strip().lower().replace("−", "-")
    if text in _LITERALS:
        return _LITERALS[text]
    if decimal == "," and isinstance(cell, str):
        text = text.translate(str.maketrans(",.", ".,"))
    return float(text) if _NUMBER.fullmatch(text) else None


def sample_numbers(column: pd.Series, *, spread: bool = False) -> np.ndarray | None:
    """The finite values in a column's first rows, or in evenly `spread` rows; None if most are text."""
    cells = column.iloc[:: max(1, len(column) // _SAMPLE_ROWS)] if spread else column.iloc[:_SAMPLE_ROWS]
    if is_numeric(cells.dtype):
        values = cells.to_numpy(float)
    else:
        decimal = get_decimal_mark(column)
        parsed = [parse_cell(cell, decimal) for cell in cells.dropna()]
        if 2 * parsed.count(None) > len(parsed):
            return None
        values = np.array(parsed, float)
    return values[np.isfinite(values)]


def has_only_states(values: np.ndarray | None) -> bool:
    return values is not None and bool(np.isin(values, STATES).all())


def is_numeric(dtype: object) -> bool:
    """Whether this is a NumPy type of real numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def parse_numbers(column: pd.Series, *, is_required: bool = False) -> np.ndarray:
    """A column as numbers of its own precision. A missing cell is NaN, and timedeltas are in seconds."""
    if is_numeric(column.dtype):
        return column.to_numpy()
    if column.dtype.kind == "m":
        return column.astype("timedelta64[ns]").to_numpy() / np.timedelta64(1, "s")
    if column.dtype.kind == "f":  # nullable, Arrow or sparse
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "fm":
        return parse_numbers(column.astype(column.cat.categories.dtype))
    try:
        codes, cells = pd.factorize(column)
    except TypeError:  # unhashable cells, such as quantities
        codes, cells = np.arange(len(column)), column
    decimal = get_decimal_mark(column)
    values = [parse_cell(cell, decimal) for cell in cells.tolist()]
    if None in values:
        index = int(np.argmax(codes == values.index(None)))
        raise create_cell_error(column.iloc[index], column.index[index], column.name, is_required)
    return np.array([*values, np.nan])[codes]


def create_cell_error(cell: object, row: int, column: object, is_required: bool = False) -> InputError:
    """The error for text where a number is expected. Only a column that is not required may be dropped."""
    remedy = f", or leave the column out with {format_option('drop', str(column))}"
    return InputError(
        f"Data row {row + 1} of column {column} is {str(cell)[:40]!r}, which is not a plain number. "
        f"Replace it with a number{'' if is_required else remedy}."
    )


def combine_labels(table: pd.DataFrame, columns: list[str]) -> tuple[np.ndarray, pd.Index]:
    """`encode_labels` for one or more columns. Combined labels are joined by a slash."""
    codes, names = encode_labels(table[columns[0]])
    for column in columns[1:]:
        inner_codes, inner_names = encode_labels(table[column])
        count = len(inner_names)
        pairs, codes = np.unique(codes.astype(np.int64) * count + inner_codes, return_inverse=True)
        names = pd.Index([f"{names[pair // count]}/{inner_names[pair % count]}" for pair in pairs])
    return codes.astype(np.int32, copy=False), names


def encode_labels(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's index among a column's distinct labels, and those labels in natural order."""
    codes, cells = pd.factorize(column)
    texts = np.array([*map(_format_label, cells.tolist()), ""], object)
    is_missing = np.isin(texts, ("", "NaN", "nan", "NA", "N/A", "#N/A"))[codes]
    if is_missing.any():
        row = column.index[is_missing.argmax()] + 1
        raise InputError(
            f"Data row {row} has no label in column {column.name}. Fill it in or delete the row."
        )
    is_present = np.bincount(codes, minlength=len(cells)) > 0
    names = parse_names(texts[:-1][is_present])
    ordered = pd.Index(sorted(set(names), key=_get_natural_sort_key))
    if ordered.dtype.kind != "i":
        _validate_distinct_labels(ordered, column.name)
    indices = np.zeros(len(cells), np.int32)
    indices[is_present] = ordered.get_indexer(names)
    return indices[codes], ordered


def _format_label(cell: object) -> str:
    return normalize_text(cell.decode(errors="replace") if isinstance(cell, bytes) else cell)


def _validate_distinct_labels(names: pd.Index, column: object) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(fold_case(name).rstrip(".,;"), name)) != name:
            raise InputError(
                f"Column {column} has both {other!r} and {name!r}. "
                "Use one spelling, or rename one if they differ."
            )


def parse_names(names: Iterable[object]) -> pd.Index:
    """Integers if every name is one, as in `7` or `7.0`, and otherwise text."""
    texts = [_format_label(name) for name in names]
    if all(re.fullmatch(r"(0|-?[1-9]\d{0,17})([.,]0+)?", text) for text in texts):
        return pd.Index([int(re.split("[.,]", text)[0]) for text in texts], dtype=np.int64)
    if all(re.fullmatch(r"\d\.\d+e\+0\d", text) and float(text).is_integer() for text in texts):
        return pd.Index([int(float(text)) for text in texts])  # as NumPy and MATLAB write them
    return pd.Index(texts)


def _get_natural_sort_key(name: int | str) -> tuple[list[int | str], str]:
    """Sorts u2 before u10."""
    if isinstance(name, int):
        return [name], ""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))], name
