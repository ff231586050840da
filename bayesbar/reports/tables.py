"""Tables for a page, a spreadsheet and a paper. Users' text stays text in all three."""

import itertools
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from bayesbar.io.storage import write_atomically
from bayesbar.reports.latex import format_tabulars
from bayesbar.studies.safe_csv import write_csv
from bayesbar.support.rounding import MISSING, format_significant

CURVE_HEADING = "theory's curve"
_KEY_HEADINGS = {"scenario", "N", "T", "method", "parameter", "against", "quantity", "along", "at", "sizes"}
_KEY_HEADINGS |= {"source", "target"}


@dataclass(frozen=True)
class PublishedTable:
    """What the `table` macro of a template shows."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def publish_table(
    numbers: pd.DataFrame,
    output_directory: Path,
    name: str,
    caption: str,
    shown: pd.DataFrame | None = None,
    math_labels: bool = False,
) -> PublishedTable:
    """Write `output_directory/tables/name.csv` and `.tex`, and return the table for a page.

    The CSV holds `numbers` unrounded. The page and the LaTeX table (for the booktabs package) hold
    `shown`, by default `numbers` to three significant digits. Indexes are left out.
    """
    shown = numbers if shown is None else shown
    write_csv(numbers, output_directory / "tables" / f"{name}.csv")
    with write_atomically(output_directory / "tables" / f"{name}.tex") as temporary_path:
        temporary_path.write_text(convert_to_latex(shown, math_labels), encoding="utf-8")
    return PublishedTable(name, caption, *_format_cells(shown))


def convert_to_latex(shown: pd.DataFrame, math_labels: bool = False) -> str:
    """The LaTeX of a table whose leading columns identify its rows."""
    if CURVE_HEADING in shown:  # too long for a column, so it joins its method in the heading of a group
        names = [name for name in ("scenario", "method", CURVE_HEADING) if name in shown]
        headings = shown[names].apply(lambda row: "; ".join(filter(None, row)), axis=1)
        shown = shown.drop(columns=names)
        shown.insert(0, "scenario", headings)
        shown = shown.iloc[np.argsort(pd.factorize(headings)[0], stable=True)]
    header, rows = _format_cells(shown)
    key_count = max(len(list(itertools.takewhile(_KEY_HEADINGS.__contains__, header))), 1)
    return format_tabulars(header, rows, key_count, math_labels)


def _format_cells(shown: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    rows = [[_format_cell(value) for value in row] for row in shown.itertuples(index=False)]
    return [str(column) for column in shown.columns], rows


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return format_significant(float(value))
    return MISSING if value is None or value is pd.NA else str(value)
