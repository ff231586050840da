import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesbar.reports.canvas import Canvas
from bayesbar.reports.edges import find_largest_edges
from bayesbar.reports.figures import apply_figure_style, escape_label, publish_figure
from bayesbar.reports.tables import publish_table
from bayesbar.support.rounding import format_significant, format_with_ci, format_with_log_ci, format_with_se

NAMES = ["<b>", "=A1", "$x_1$", "50%", r"$\nosuch$", "_hidden", "[a]"]


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (format_with_se(0.14649, 0.01234), "0.146 ± 0.012"),
        (format_with_se(-0.00004, 0.0996), "0.00 ± 0.10"),
        (format_with_se(12345.6, 321.0), "12,350 ± 320"),
        (format_with_se(1.0, 0.0), "1"),
        (format_with_se(-8.3e-17, 1e-17), "0"),
        (format_with_se(0.3, 1e-17), "0.300"),
        (format_with_se(8.5e23, 2e23), "8.50e+23 ± 2.00e+23"),
        (format_with_ci(-8.3e-17, -2e-16, 1e-16), "0"),
        (format_with_se(math.nan, 0.1), "–"),
        (format_with_ci(-0.5012, -0.5871, -0.4123), "−0.50 (−0.59 to −0.41)"),
        (format_with_log_ci(19.4, 2.87, 131.0), "19 (2.9 to 130)"),
        (format_significant(1.2345e-7), "1.23e-07"),
        (format_significant(100_000.0), "100,000"),
    ],
)
def test_numbers_are_rounded_to_their_error(shown, expected):
    assert shown == expected


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e6, 1e6), st.floats(1e-2, 1e4))
def test_rounding_moves_a_value_by_a_small_part_of_its_error(value, error):
    shown = format_with_se(value, error).partition(" ±")[0].replace("−", "-").replace(",", "")
    assert abs(float(shown) - value) <= 0.051 * error


def test_names_stay_text_in_tables(tmp_path):
    publish_table(pd.DataFrame({"=name": NAMES, "value": -1.5}), tmp_path, "names", "Names.")
    written = pd.read_csv(tmp_path / "tables/names.csv")
    assert list(written["'=name"]) == ["'=A1" if name == "=A1" else name for name in NAMES]
    assert (written["value"] == -1.5).all()
    latex = (tmp_path / "tables/names.tex").read_text()
    for escaped in ["$<$b$>$", r"\$x\_1\$", r"50\%", r"\$\textbackslash{}nosuch\$", "{[}a{]}", "$-$1.50"]:
        assert escaped in latex


def test_names_stay_text_in_figures(tmp_path):
    with apply_figure_style():
        figure, axes = Canvas().create_panels()
        for name in NAMES:
            axes[0, 0].plot([0, 1], label=escape_label(name))
        legend = axes[0, 0].legend()
        published = publish_figure(figure, tmp_path, "names", "Names.")  # mathtext would refuse \nosuch
    assert len(legend.get_texts()) == len(NAMES)
    assert published.source.startswith("data:image/png;base64,iVBOR")
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["names.pdf", "names.png"]


def test_largest_edges_are_ordered_by_magnitude_and_then_by_index():
    weights = np.array([[0.0, 0.2, -0.5], [0.1, 0.0, -0.2], [0.3, 0.0, 0.0]])
    assert np.transpose(find_largest_edges(weights, 4)).tolist() == [[0, 2], [2, 0], [0, 1], [1, 2]]
