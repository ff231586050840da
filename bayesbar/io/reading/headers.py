"""Classifying titles, header rows and data in the first rows of a text table."""

import re
from itertools import zip_longest

import numpy as np

from bayesbar.io.reading.cells import STATES, parse_cell
from bayesbar.io.reading.options import ReadOptions, format_option
from bayesbar.io.reading.roles import infer_role, normalize_text
from bayesbar.support.errors import InputError

HEAD_CELLS = 60  # of each row; enough to distinguish a header from data
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # but not a spreadsheet's #DIV/0!
_CELL_STATUSES = {"accepted", "rejected", "undecided"}  # the second header row of an Inscopix export

type Rows = list[list[str]]


def find_header(rows: Rows, options: ReadOptions) -> tuple[list[int], int]:
    """The indices of the header rows, and the index of the first row of data."""
    width = min(max(map(len, rows)), HEAD_CELLS)
    values = [[_parse_localized_cell(cell) for cell in [*row[:width], *[""] * width][:width]] for row in rows]
    is_text = np.array([[value is None for value in row] for row in values])
    grid = np.array(values, float)
    has_number = np.isfinite(grid)
    second_half = slice(len(rows) // 2, None)
    is_numeric_column = has_number[second_half].sum(axis=0) >= is_text[second_half].sum(axis=0)
    cell_counts = [sum(map(bool, row)) for row in rows]
    is_title = [
        bool(_COMMENT.match(row[0])) or (count == 1 < next_count and bool(row[0]))
        for row, count, next_count in zip(rows, cell_counts, [*cell_counts[1:], 0], strict=True)
    ]
    if options.time_axis == "columns":  # a row may then be a unit with one spike
        is_title = [title and not has_number[index, 0] for index, title in enumerate(is_title)]
    is_data = has_number.any(axis=1) & ~is_text[:, is_numeric_column].any(axis=1) & ~np.array(is_title)
    for index in range(int(is_data.argmax()))[::-1]:
        if (
            is_title[index]
            or (cell_counts[index] < cell_counts[index + 1] and options.time_axis != "columns")
            or not _is_malformed_row(rows[index], grid[index])
        ):
            break
        is_data[index] = not options.header
    first = int(is_data.argmax()) if is_data.any() else len(rows)
    if options.header is False or first == len(rows):
        return [], first
    for index, row in enumerate(rows[:-1]):
        if {"time", "unit"} <= set(map(infer_role, row[:HEAD_CELLS])):
            return [index], index + 1  # every earlier row, even "rate,30000", is a title
    if indices := _find_header_rows(rows, first):
        return indices, first
    if options.header or (len(rows[first]) > 2 and infer_role(rows[first][0])):
        return [first], first + 1
    if _is_numeric_header(rows[first], grid[first], grid[first + 1 :]):
        options.add_note("The first row of numbers was read as the header.")
        return [first], first + 1
    return [], first


def _find_header_rows(rows: Rows, first: int) -> list[int]:
    """The rows above the data that name its columns, as opposed to titles and comments."""

    def has_all_names(row: list[str]) -> bool:
        is_comment = bool(_COMMENT.match(row[0]))
        return not is_comment and all(row[index : index + 1] > [""] for index in data_columns[1:])

    data_columns = [index for index, cell in enumerate(rows[first]) if cell]
    last = first - 1
    # Below its header, pandas writes the name of the index on a row of its own.
    while last > 0 and len(data_columns) > 1 and not _is_header_row(rows[last], rows[first]):
        last -= 1
    if last < 0 or not _is_header_row(rows[last], rows[first]):
        return []
    is_index_row = last == first - 2 and len(rows[first - 1]) == len(rows[last])
    if last < first - 1 and not (
        has_all_names(rows[last]) and (is_index_row or rows[first - 1][0][0] == "#")
    ):
        return []
    indices = [last, first - 1] if is_index_row else [last]
    for index in reversed(range(last)):
        row = rows[index]
        # A line such as "Subject,A12" above two columns, or above a time column, is a title.
        is_title = (
            bool(row[0]) and not infer_role(row[0]) and (len(data_columns) < 3 or infer_role(rows[last][0]))
        )
        if is_title or len(data_columns) < 2 or not has_all_names(row):
            break
        indices.insert(0, index)
    return indices


def merge_header_rows(rows: Rows, options: ReadOptions) -> list[str]:
    """One name for each column: from the only row that distinguishes the nodes, or from all rows joined."""
    if len(rows) == 1:
        return rows[0]
    columns = list(zip_longest(*rows, fillvalue=""))
    # A column with a cell in only some rows is an index, such as pandas's "Date" below "Price" and "Ticker".
    levels = [row for row in zip(*columns, strict=True) if any(row[1:])] or [tuple(rows[-1])]
    is_label = [not all(cells) for cells in zip(*levels, strict=True)]
    is_label[0] |= len(levels) < len(rows) or infer_role(_choose_label_name(columns[0])) == "time"
    candidates = []
    for level in levels:
        names = [name for name, label in zip(level, is_label, strict=True) if not label]
        if len(set(names)) == len(names) and not set(names) <= _CELL_STATUSES:
            candidates.append(level)
    if len(candidates) > 1 and is_label.count(False) > 1:
        examples = " and ".join(repr(level[is_label.index(False)]) for level in candidates[:2])
        raise InputError(
            f"Several header rows could name the nodes, as with {examples}. Keep only one of them."
        )
    if candidates and len(levels) > 1:
        options.add_note(f"The names were taken from one of {len(levels)} header rows.")
    return [
        _choose_label_name(cells) if label else "/".join(level[index] for level in candidates[-1:] or levels)
        for index, (cells, label) in enumerate(zip(columns, is_label, strict=True))
    ]


def _choose_label_name(cells: tuple[str, ...]) -> str:
    """The cell that has a role, as in Inscopix's "Time(s)/Cell Status", or else the last one."""
    parts = [part for cell in cells for part in (cell, cell.partition("/")[0])]
    return next((part for part in parts if infer_role(part)), cells[-1] or cells[0])


def _is_malformed_row(cells: list[str], values: np.ndarray) -> bool:
    """Whether a row with text in it is data with an invalid cell: its numbers are implausible as names."""
    found = values[np.isfinite(values)]
    if not len(found) or any(map(infer_role, cells[:HEAD_CELLS])):
        return False
    return bool((found % 1).any() or found.max() <= 1 or len(set(found)) < len(found))


def _is_header_row(row: list[str], data: list[str]) -> bool:
    if row[0] == "#" or row[0].startswith("# "):  # NumPy's header, or a comment
        return len(row) - (row[0] == "#") == len(data)
    return sum(map(bool, row)) > 1 or sum(map(bool, data)) == 1 or not row[0]


def _is_numeric_header(cells: list[str], first: np.ndarray, rest: np.ndarray) -> bool:
    """Whether a first row of numbers, such as pandas's 0,1,2, is a header."""
    is_named = np.isfinite(first)
    if not len(rest) or len(set(first[is_named])) < is_named.sum():
        return False
    if not cells[0] and np.isfinite(rest[:, 0]).all():  # above an index
        return True
    is_binary = (np.isin(rest, STATES) | np.isnan(rest)).all(axis=0) & np.isfinite(rest).any(axis=0)
    if (is_binary & is_named & ~np.isin(first, STATES)).any():
        return True
    is_integral = all(cell.isdigit() for cell in cells if cell)
    if is_integral and (np.nan_to_num(rest) % 1 != 0).any(axis=0)[is_named].all():
        return True
    if is_integral and is_named.sum() > 2:  # above counts, or spike times in samples
        return bool(
            (np.diff(first[is_named]) == 1).all() or first[is_named].min() > np.nan_to_num(rest).max()
        )
    if is_integral and np.array_equal(first[is_named], (0, 1)):
        raise InputError(
            f"The first row, 0 and 1, could be names or data. Give {format_option('header', True)} or "
            f"{format_option('header', False)}."
        )
    return False


def parse_column_names(header: list[str], data: Rows) -> list[str]:
    names = [normalize_text(cell) for cell in header[header[0] == "#" :]]
    names[0] = names[0].removeprefix("# ")
    used_width = max(next((i + 1 for i in reversed(range(len(row))) if row[i]), 0) for row in data)
    if used_width <= len(names):
        return names
    # R writes no cell above its row names.
    if all(len(row) == len(names) + 1 for row in data) and len({row[0] for row in data}) == len(data) > 2:
        return ["", *names]
    raise InputError(
        f"The header has {len(names)} names, but some rows have {used_width} cells. Name every column, and "
        "use semicolons between cells that have decimal commas."
    )


def _parse_localized_cell(cell: str) -> float | None:
    """A cell's value under any decimal and thousands separators."""
    return parse_cell(re.sub(r"[.,](?=.*[.,])", "", cell).replace(",", "."))
