"""Delimited text: detect the delimiter, the header and the decimal mark, then parse the rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bayesbar.io.reading.cells import create_cell_error, parse_cell
from bayesbar.io.reading.headers import HEAD_CELLS, Rows, find_header, merge_header_rows, parse_column_names
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.roles import infer_role, list_given_columns
from bayesbar.io.reading.tables import validate_width
from bayesbar.io.reading.text_stream import BoundedText, open_text
from bayesbar.support.errors import InputError
from bayesbar.support.limits import MAX_NODES
from bayesbar.support.resources import require_memory

_HEAD_LINES = 200
_HEAD_CHARACTERS = 2**22  # fewer lines are examined if they are long, but at least `_MIN_HEAD_LINES`
_MIN_HEAD_LINES = 6
_CHUNK_CELLS = 2**22
_COPY_COUNT = 4  # of a parsed table, on its way to a validated raster
_BYTES_PER_COLUMN = 400  # its name, and its cells in the head
_SIZE_REMEDY = "Save it as .npy, or read a part of it."
_SPACES = " "
# Commas come late because they may be decimal marks, and spaces last because they may be padding.
_DELIMITERS = ("\t", ";", "|", ",", _SPACES)


def read_text(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table in a file. Its index counts data rows, and its `attrs` hold the decimal mark."""
    require_memory(_COPY_COUNT * path.stat().st_size / 2, "This table", _SIZE_REMEDY)  # "0," becomes a byte
    with open_text(path, options) as file:
        head = _read_head(file)
        delimiter = _detect_delimiter(head)
        _validate_head(head, delimiter, options)
        records = [
            (start, row) for start, row in _iterate_records(head, delimiter) if any(map(str.strip, row))
        ]
    if not records:
        raise InputError("The file holds no table: it is empty.")
    rows = [[cell.strip() for cell in row] for _, row in records]
    header_indices, first = find_header(rows, options)
    if first == len(rows):
        raise InputError(
            f"No row holds plain numbers; one is {head[records[-1][0]].rstrip()[:60]!r}. Give a raster or "
            "spike times, without units or thousands separators, and with every quote closed."
        )
    if title_count := first - len(header_indices):
        options.add_note(f"Skipped {title_count} title line{'s' * (title_count > 1)} above the table.")
    names = []
    if header_indices:
        header = merge_header_rows([rows[index] for index in header_indices], options)
        names = parse_column_names(header, rows[first:])
    width = max(len(names), *map(len, rows[first:]))
    known = names or [str(index) for index in range(min(width, HEAD_CELLS))]
    given = list_given_columns(
        known, ReadOptions(unit_column=options.unit_column, trial_column=options.trial_column)
    )
    is_transposed = options.time_axis == "columns" and not (given or options.layout == "spike-table")
    is_label = [
        infer_role(name) in ("unit", "trial") or name in given
        for name in known[: 1 if is_transposed else None]
    ]
    decimal = options.decimal or _detect_decimal_mark(
        rows[first:], is_label + [False] * HEAD_CELLS, delimiter
    )
    with open_text(path, options) as file:
        for _ in range(records[first][0]):
            file.readline()
        if is_transposed:
            table = _parse_long_rows(file, delimiter, decimal, names, options)
        else:
            table = _parse_chunks(file, delimiter, decimal, width, np.flatnonzero(is_label).tolist())
    names += [""] * (table.shape[1] - len(names))
    table = _drop_empty_margins(table, names, bool(header_indices))
    if (
        delimiter == _SPACES
        and (is_short := table.iloc[:, -1].isna()).any()
        and not (is_transposed and options.bin_width)
    ):
        raise InputError(
            f"Data row {is_short.idxmax() + 1} is short, and spaces do not show which cell is missing. "
            "Save the table with commas or tabs."
        )
    table.attrs = {"decimal": decimal}
    return table


def _read_head(file: BoundedText) -> list[str]:
    lines, length = [], 0
    for line in islice(iter(file.readline, ""), _HEAD_LINES):
        lines.append(line)
        length += len(line)
        if length > _HEAD_CHARACTERS and len(lines) >= _MIN_HEAD_LINES:
            break
    return lines


def _validate_head(head: list[str], delimiter: str, options: ReadOptions) -> None:
    """Refuse a file without line breaks, or with too many columns, before its lines are split."""
    lines = [line for line in head if line.strip()]
    if len(lines) == 1 and not options.time_axis and not options.layout:
        cells = lines[0][:_HEAD_CHARACTERS].split(None if delimiter == _SPACES else delimiter, MAX_NODES)
        is_number = [parse_cell(cell) is not None for cell in cells[:MAX_NODES] if cell.strip()]
        if len(is_number) > 3 and any(is_number):
            remedy = "Save it with a line for each row"
            if all(is_number[1:]):
                remedy += f", or give {format_option('time_axis', 'columns')} if it holds one node"
            raise InputError(f"The file has no line breaks. {remedy}.")
    longest = max(lines, key=len, default="")
    column_count = (
        len(longest.split())
        if delimiter == _SPACES
        else longest.rstrip(delimiter + "\n").count(delimiter) + 1
    )
    validate_width(column_count, options)
    require_memory(_BYTES_PER_COLUMN * column_count, f"A table of {column_count:,} columns", _SIZE_REMEDY)


def _iterate_records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line index and its cells. A quoted cell may span lines."""
    if delimiter == _SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    for row in reader:
        yield start, row
        start = reader.line_num


def _parse_chunks(
    file: BoundedText, delimiter: str, decimal: str, width: int, label_indices: list[int]
) -> pd.DataFrame:
    """Parse in chunks, so that a raster takes a byte for each cell and not eight."""
    chunks, size = [], 0
    with pd.read_csv(
        file,
        sep=r"\s+" if delimiter == _SPACES else delimiter,
        header=None,
        names=range(width),
        skipinitialspace=True,
        decimal=decimal,
        keep_default_na=False,
        na_values=[""],
        dtype=dict.fromkeys(label_indices, object) or None,  # as numbers, the units 1.1 and 1.10 would be one
        chunksize=1 + _CHUNK_CELLS // width,
        low_memory=False,
    ) as reader:
        for chunk in map(_compact_binary_columns, reader):
            chunks.append(chunk)
            size += len(chunk) * sum(getattr(dtype, "itemsize", 8) for dtype in chunk.dtypes)
            require_memory(_COPY_COUNT * size, "This table", _SIZE_REMEDY)  # it may have been compressed
    return pd.concat(chunks)


def _parse_long_rows(
    file: BoundedText, delimiter: str, decimal: str, names: list[str], options: ReadOptions
) -> pd.DataFrame:
    """Parse a row at a time, since pandas takes minutes over a million columns. Rows may differ in length.

    The first column that has a cell, and the columns in `drop`, stay text.
    """
    rows: list[np.ndarray] = []
    texts: list[dict[int, str]] = []
    dropped = [names.index(name) for name in options.drop if name in names]
    text_indices, size = None, 0
    for _, record in _iterate_records(iter(file.readline, ""), delimiter):
        if not any(cell.strip() for cell in record):
            continue
        if text_indices is None:
            first = next(index for index, cell in enumerate(record) if cell.strip())
            numbered = [] if names else [first + int(name) for name in options.drop if name.isdecimal()]
            text_indices = sorted({first, *dropped, *numbered})
        cells = np.array(record, object)
        texts.append({index: record[index] for index in text_indices if index < len(record)})
        cells[list(texts[-1])] = "0"
        codes, distinct = pd.factorize(cells)
        values = [parse_cell(cell, decimal) for cell in distinct]
        if None in values:
            index = int(np.argmax(codes == values.index(None)))
            name = names[index] if index < len(names) else index - text_indices[0]
            raise create_cell_error(record[index].strip(), len(rows), name)
        # A trailing delimiter must not turn a row of bytes into floats.
        length = len(codes) - int(np.argmax(~np.isnan(np.array(values))[codes[::-1]]))
        row = np.array(values)[codes[:length]]
        rows.append(row.astype(np.uint8) if np.isin(row, (0, 1)).all() else row)
        size += rows[-1].nbytes
        require_memory(_COPY_COUNT * size, "This table", _SIZE_REMEDY)
        if len(rows) > MAX_NODES:
            raise InputError(
                f"The table has more rows than the limit of {MAX_NODES:,} nodes. Give "
                f"{format_option('time_axis', 'rows')} if each row is a time step."
            )
    width = max(len(names), *map(len, rows))
    if all(len(row) == width for row in rows):
        grid = np.array(rows)
    else:
        require_memory(_COPY_COUNT * 8 * len(rows) * width, "This table", _SIZE_REMEDY)
        grid = np.full((len(rows), width), np.nan)
        for index, row in enumerate(rows):
            grid[index, : len(row)] = row
    table = pd.DataFrame(grid, copy=False)
    for index, column in pd.DataFrame(texts).items():
        table.isetitem(index, column.astype(object))
    return table


def _compact_binary_columns(chunk: pd.DataFrame) -> pd.DataFrame:
    numeric = chunk.select_dtypes(["number", "bool"])
    values = numeric.to_numpy(float)
    is_one = values == 1
    is_binary = (is_one | (values == 0)).all(axis=0)
    byte_columns = pd.DataFrame(is_one[:, is_binary].view(np.uint8), chunk.index, numeric.columns[is_binary])
    return pd.concat([chunk.drop(columns=byte_columns.columns), byte_columns], axis=1)[chunk.columns]


def _detect_delimiter(lines: list[str]) -> str:
    """The first delimiter that most lines have, in the second half of `lines`, since titles precede it."""
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in lines if line.strip() and not line.startswith("#")]
    second_half = unquoted[len(unquoted) // 2 :]
    for delimiter in _DELIMITERS:
        stripped = [line.strip(" ") if delimiter == _SPACES else line for line in second_half]
        if 2 * sum(delimiter in line for line in stripped) > len(stripped):
            return delimiter
    # Columns of spike times may end in many single-cell rows.
    return next((mark for mark in _DELIMITERS[:-1] if any(mark in line for line in unquoted)), ",")


def _detect_decimal_mark(data: Rows, is_label: list[bool], delimiter: str) -> str:
    cells = [cell for row in data for cell, skip in zip(row[:HEAD_CELLS], is_label, strict=False) if not skip]
    default_mark, other_mark = ",." if delimiter == ";" else ".,"
    marked_cells = [cell for cell in cells if other_mark in cell and parse_cell(cell, other_mark) is not None]
    if not marked_cells or any(
        default_mark in cell and parse_cell(cell, default_mark) is not None for cell in cells
    ):
        return default_mark if delimiter != ";" or any("," in cell for cell in cells) else "."
    if all(re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked_cells):
        raise InputError(
            f"In {marked_cells[0]}, the {other_mark!r} may mark decimals or thousands. Give "
            f"{format_option('decimal', other_mark)}, or save the numbers without thousands separators."
        )
    return other_mark


def _drop_empty_margins(table: pd.DataFrame, names: list[str], has_header: bool) -> pd.DataFrame:
    """Drop the empty rows and unnamed empty columns that spreadsheets export, and assign `names`."""
    is_blank = table.isna().to_numpy(copy=True)
    for index in table.select_dtypes(exclude=["number", "bool"]):
        whitespace_cells = [cell for cell in table[index].unique() if not str(cell).strip()]
        is_blank[:, index] |= table[index].isin(whitespace_cells)
    is_used = ~is_blank.all(axis=0)
    if has_header:
        is_used |= np.array(names) != ""
    else:  # an empty column between others is a node
        is_used = np.maximum.accumulate(is_used) & np.maximum.accumulate(is_used[::-1])[::-1]
    if not is_used.all():
        table = table.loc[:, is_used]
    table.columns = pd.Index(names)[is_used] if has_header else pd.RangeIndex(is_used.sum())
    is_empty_row = is_blank.all(axis=1)
    return table[~is_empty_row] if is_empty_row.any() else table
