"""LaTeX for text, and `booktabs` tables that fit the text block of the `article` class."""

import itertools
import math
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.artist import Artist

type Row = Sequence[str]

_TEXT_WIDTH = 345  # points, at 10 pt
_FONT_SIZES = {r"\small": 9.25, r"\footnotesize": 8.5}  # points per em
_COLUMN_GAP = 8  # points
_ITALIC_RATIO = 1.08  # of the widths of italic and upright text
_MAX_LINES = 42  # of one tabular, which cannot break across pages
_MIN_TEXT_EMS = 7  # the narrowest that a column of text is wrapped to
_SPLIT_TEXT_EMS = 11  # the same in a table whose columns need several tabulars

_GREEK_NAMES = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK_NAMES += " varphi chi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Omega"
# Besides TeX's own specials, the symbols that reports use and that pdfLaTeX cannot take as they are.
_MATH = {
    **{"<": "<", ">": ">", "|": "|", "−": "-", "±": r"\pm", "×": r"\times", "≤": r"\le", "≥": r"\ge"},
    **{"∞": r"\infty", "√": r"\surd", "₊": "_+", "₋": "_-", "⌊": r"\lfloor", "⌋": r"\rfloor", "→": r"\to"},
    **{"²": "^2", "³": "^3", "½": r"\frac12", "≈": r"\approx"},
    **dict(
        zip("αβγδεζηθικλμνξπρστφχψωΓΔΘΛΠΣΦΩ", (f"\\{name}" for name in _GREEK_NAMES.split()), strict=True)
    ),
}
_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # or \\ would take them as its options
        **{character: f"${command}$" for character, command in _MATH.items()},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"},
        "\N{NBSP}": "~",
    }
)
_FORMULA = re.compile(r"((?<!\\)\$[^$]+\$)")
_NUMERIC_CELL = re.compile(r"(?:[-+−–∞±%().,\de ]|to)*")
_EXPONENT = re.compile(r"(?<=\d)e\+?(-?)0*(\d+)")
# Upper bounds on the widths of Computer Modern's characters, in ems. Any other has 0.8.
_WIDTHS = {
    **dict.fromkeys(" \N{NBSP}ijlf.,:;!'[]|", 0.34),
    **dict.fromkeys("()rstI-", 0.4),
    **dict.fromkeys("0123456789acegoz–$*/?", 0.5),
    **dict.fromkeys("bdhknpquvxy", 0.56),
    **dict.fromkeys("m%MW∞→…—", 1.05),
    "√": 0.85,
}


def escape_latex(text: str, math_labels: bool = False) -> str:
    """`text` as LaTeX. With `math_labels`, what stands between dollar signs is kept as it is."""
    parts = _FORMULA.split(text) if math_labels else [text]
    parts[::2] = [
        (part.replace(r"\$", "$") if math_labels else part).translate(_ESCAPES) for part in parts[::2]
    ]
    return "".join(parts)


def convert_figure_text(artists: Iterable[Artist]) -> None:
    """Rewrite labels, which are mathtext, for `text.usetex`."""
    from matplotlib.text import Text

    for text in {text for artist in artists for text in artist.findobj(Text)}:
        text.set_text(escape_latex(text.get_text(), math_labels=True))


def format_tabulars(header: Row, rows: Sequence[Row], key_count: int = 1, math_labels: bool = False) -> str:
    """A table as one `tabular`, or as several if it is too wide or too long for a page.

    The first `key_count` columns identify a row, and their repeated values are left blank. A first column
    named "scenario" becomes a heading above each group of rows. In a wide table, so do the columns
    that are constant within every group.
    """
    header, rows = _normalise_row(header), [_normalise_row(row) for row in rows]
    headings = [""] * len(rows)
    if header[0] == "scenario" and len(header) > 1:
        headings = [row[0] for row in rows]
        header, rows, key_count = header[1:], [row[1:] for row in rows], key_count - 1
    columns = [_Column(name, [row[index] for row in rows]) for index, name in enumerate(header)]
    if not _fits(columns, min(_FONT_SIZES.values()), math.inf) and len(rows) > len(set(headings)):
        constant = [
            column
            for column in columns[:-1]
            if len({*zip(headings, column.cells, strict=True)}) == len({*headings})
        ]
        headings = [
            "; ".join(
                filter(
                    None, [heading, *(f"{column.name}:\N{NBSP}{column.cells[index]}" for column in constant)]
                )
            )
            for index, heading in enumerate(headings)
        ]
        key_count -= sum(column in constant for column in columns[:key_count])
        columns = [column for column in columns if column not in constant]
    parts = _split_columns(columns, min(key_count, len(columns) - 1))
    size = next(
        (size for size, em in _FONT_SIZES.items() if all(_fits(part, em, math.inf) for part in parts)),
        r"\footnotesize",
    )
    tabulars = [
        tabular
        for part in parts
        for tabular in _format_part(
            part,
            headings,
            min(key_count, len(part) - 1),
            _FONT_SIZES[size],
            math_labels,
            part is not parts[0],
        )
    ]
    opening = rf"\begingroup{size}\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2:g}pt}}"
    return "\n".join([opening, "\n\\par\\medskip\n".join(tabulars), r"\par\endgroup", ""])


def _normalise_row(row: Row) -> list[str]:
    return [" ".join(cell.split()) for cell in row]


@cache
def _measure_text(text: str) -> float:
    """An upper bound on the width in ems."""
    return sum(_WIDTHS.get(character, 0.8) for character in text) + 1.2 * len(_EXPONENT.findall(text))


class _Column:
    """Numbers never wrap, and a heading wraps to the width of its cells."""

    def __init__(self, name: str, cells: list[str]) -> None:
        self.name, self.cells = name, cells
        self.is_numeric = all(map(_NUMERIC_CELL.fullmatch, cells))
        self.natural_width = max(map(_measure_text, [*name.split(" "), *cells]))

    def get_width(self, text_limit: float) -> float:
        return self.natural_width if self.is_numeric else min(self.natural_width, text_limit)


def _fits(columns: Sequence[_Column], em: float, text_limit: float) -> bool:
    width = em * sum(column.get_width(text_limit) for column in columns) + _COLUMN_GAP * (len(columns) - 1)
    return width <= _TEXT_WIDTH


def _split_columns(columns: list[_Column], key_count: int) -> list[list[_Column]]:
    """The fewest sets of columns that fit. Each repeats the key columns."""
    em, keys = min(_FONT_SIZES.values()), columns[:key_count]
    if _fits(columns, em, _MIN_TEXT_EMS):
        return [columns]
    parts = [[*keys, columns[key_count]]]
    for column in columns[key_count + 1 :]:
        if _fits([*parts[-1], column], em, _SPLIT_TEXT_EMS):
            parts[-1].append(column)
        else:
            parts.append([*keys, column])
    return parts


def _format_part(
    columns: list[_Column],
    headings: list[str],
    key_count: int,
    em: float,
    math_labels: bool,
    is_continuation: bool,
) -> Iterator[str]:
    text_limit = next((limit for limit in range(_TEXT_WIDTH // 8, 2, -1) if _fits(columns, em, limit)), 2)
    widths = [column.get_width(text_limit) for column in columns]
    total_width = sum(widths) + _COLUMN_GAP * (len(columns) - 1) / em

    def format_row(cells: Row, position: str = "t") -> str:
        boxes = (_format_box(*pair, position, math_labels) for pair in zip(cells, widths, strict=True))
        return " & ".join(boxes) + r" \\"

    def count_lines(cells: Row) -> int:
        return max(math.ceil(_measure_text(cell) / width) for cell, width in zip(cells, widths, strict=True))

    alignment = "".join("r" if column.is_numeric else "l" for column in columns)
    top = [rf"\noindent\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\toprule"]
    top += [format_row([column.name for column in columns], "b"), r"\midrule"]
    bottom = [r"\bottomrule", r"\end{tabular}"]
    lines: list[str] = []
    line_count, previous = 0.0, None
    for heading, *cells in zip(headings, *(column.cells for column in columns), strict=True):
        if is_continuation and set(cells[key_count:]) <= {"", "–"}:
            continue
        if line_count + count_lines(cells) > _MAX_LINES and lines:
            yield "\n".join([*top, *lines, *bottom])
            lines, line_count, previous = [], 0, None
        keys = [heading, *cells[:key_count]]
        shared = len(list(itertools.takewhile(bool, map(operator.eq, keys, previous or (), strict=False))))
        if heading and not shared:
            box = _format_box(heading, total_width / _ITALIC_RATIO, "t", math_labels)
            lines += [r"\addlinespace"] * bool(lines) + [
                rf"\multicolumn{{{len(columns)}}}{{@{{}}l@{{}}}}{{\itshape {box}}} \\"
            ]
            line_count += 0.5 + math.ceil(_measure_text(heading) / total_width)
        blank_count = max(shared - 1, 0)
        cells[:blank_count] = [""] * blank_count
        lines.append(format_row(cells))
        line_count, previous = line_count + max(count_lines(cells), 1), keys
    yield "\n".join([*top, *lines, *bottom])


def _format_box(text: str, width: float, position: str, math_labels: bool) -> str:
    """A cell, which wraps if it is wider than `width` ems."""
    if _NUMERIC_CELL.fullmatch(text):
        return _EXPONENT.sub(r"$\\times10^{\1\2}$", escape_latex(text))
    if _measure_text(text) <= width:
        return escape_latex(text, math_labels)
    if math_labels and "$" in text:
        content = escape_latex(text, math_labels)
    else:  # a word that is wider than the column may break anywhere
        content = " ".join(
            escape_latex(word)
            if _measure_text(word) <= width
            else r"\allowbreak{}".join(map(escape_latex, word))
            for word in text.split(" ")
        )
    return rf"\parbox[{position}]{{{width:.2f}em}}{{\raggedright\strut {content}\strut}}"
