"""The public figures, and LaTeX tables in a real LaTeX run."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.stats import binomtest

import bayesbar as bb
from bayesbar.reports.figures import apply_figure_style
from bayesbar.reports.study import drawing
from bayesbar.reports.study.posterior_figures import RANK_GRID, compute_rank_envelope
from bayesbar.reports.study.ranking import rank_methods
from bayesbar.reports.study.tables import publish_study_tables
from bayesbar.reports.study.view import View
from bayesbar.reports.tables import publish_table
from bayesbar.studies.design.study_file import read_design

FIXTURES = Path(__file__).parents[1] / "fixtures"
LABEL, RUNS = r"$\hat p$", 24


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def stored():
    return bb.load(FIXTURES / "study-format-1")


@pytest.fixture(scope="module")
def results():
    """Each method's error is 1/K plus or minus 1/√T, and its intervals miss only at K = 4."""
    scenario = {"process": "mean_field", "n_nodes": 16, "n_observed": [4, 8, 16], "n_steps": [100, 400]}
    scenario |= {"lam": 0.5, "beta": 0.5, "p": 0.3, "r_plus": 0.5}
    methods = [{"name": "moments"}, {"name": "mine", "label": LABEL}]
    design = read_design(
        {"seed": 1, "replicates": RUNS, "scenario": [scenario], "method": methods}, {"mine": abs}
    )
    rows = [
        {"scenario": label, "n_nodes": 16, "n_steps": n_steps, "method": method, "replicate": run}
        | {"error": 1 / item.n_observed + (-1) ** run * n_steps**-0.5, "covered": float(item.n_observed > 4)}
        for label, item in design.scenarios.items()
        for n_steps in (100.0, 400.0)
        for method in design.methods
        for run in range(RUNS)
    ]
    constant = {
        "parameter": "p",
        "truth": 0.3,
        "estimate": 0.3,
        "intervals": 1,
        "failure": "",
        "seconds": 1.0,
    }
    constant |= dict.fromkeys(["sd", "prior_sd", "rank", "width", "r_hat"], np.nan)
    constant |= dict.fromkeys(["clipped", "unconverged", "checked", "inadequate"], False)
    return bb.Results(pd.DataFrame(rows).assign(**constant), design, {})


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_robustness_figure_has_the_metrics_and_wilson_intervals(results):
    figure = Figure()
    bias, coverage, misses, untouched = figure.subplots(1, 4)
    assert bb.plot_robustness(results, "p", [bias, coverage, misses]) is figure
    assert not (untouched.has_data() or figure.legends or figure.texts)
    np.testing.assert_allclose(bias.containers[0][0].get_xydata(), [[4, 1 / 4], [8, 1 / 8], [16, 1 / 16]])
    np.testing.assert_allclose(misses.containers[0][0].get_xydata()[:, 1], [1, 0, 0])
    expected = [binomtest(k, RUNS).proportion_ci(method="wilson") for k in (0, RUNS, RUNS)]
    np.testing.assert_allclose(
        np.array(coverage.containers[0][2][0].get_segments())[..., 1], expected, atol=1e-12
    )


def test_only_the_declaring_method_has_a_curve_along_k(results):
    ax = Figure().subplots()
    bb.plot_rates(results, ax=ax, along="n_observed")
    (curve,) = (line for line in ax.lines if line.get_label().startswith("heuristic: Liu"))
    k = np.array([4, 8, 16])
    ratios = curve.get_ydata() / (k**-0.5 + 16 / (np.sqrt(k) * 400) + 16 / (k * 20))
    np.testing.assert_allclose(ratios, ratios[0])
    bb.plot_rates(results, ax=(ax := Figure().subplots()), along="n_observed", where={"method": LABEL})
    assert get_legend_labels(ax) == [r"\$\hat p\$", "lower bound: unbiased, given the graph"]


def test_a_figure_follows_rcparams_and_typesets_maths_on_request(results):
    style = {
        "axes.prop_cycle": mpl.cycler(color="rg"),
        "font.size": 15,
        "lines.linewidth": 3,
        "figure.figsize": (9, 1),
    }
    with mpl.rc_context(style):
        figure = bb.plot_rates(results, where={"n_observed": 8}, math_labels=True)
    (ax,), line = figure.axes, figure.axes[0].containers[1][0]
    assert (line.get_color(), line.get_linewidth(), ax.xaxis.label.get_size()) == ("g", 3, 15)
    assert figure.get_figwidth() == 9 and LABEL in [text.get_text() for text in figure.legends[0].get_texts()]
    assert LABEL in bb.format_latex_table(results, math_labels=True)
    assert LABEL not in bb.format_latex_table(results)
    with mpl.rc_context({"font.size": 15}), apply_figure_style():
        assert (mpl.rcParams["font.size"], mpl.rcParams["pdf.fonttype"]) == (15, 42)


def test_labels_are_converted_for_usetex(results):
    ax = Figure().subplots()
    with mpl.rc_context({"text.usetex": True}):
        bb.plot_coverage(results, ax=ax, where={"n_observed": 8, "method": LABEL}, math_labels=True)
    assert ax.get_ylabel() == r"Coverage of 90\% intervals"
    assert LABEL in ax.get_title() and r"$\lambda$" in ax.get_title()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (bb.plot_rates, {"parameter": "q"}, "parameter"),
        (
            bb.plot_rates,
            {"where": {"n_observed": 5}},
            "No selected row has n_observed = 5. Choose among 4, 8",
        ),
        (bb.plot_rates, {"where": {"n_obsreved": 4}}, "n_observed"),
        (bb.plot_rates, {"along": "n_nodes"}, "two or more positive values of n_nodes"),
        (bb.plot_rates, {"ax": "left"}, "ax must be"),
        (bb.plot_robustness, {"ax": Figure().subplots()}, "has 3 panels, and ax has 1"),
        (bb.plot_calibration, {}, "drawn from the prior"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(results, function, options, message):
    with pytest.raises(bb.InputError, match=message):
        function(results, **options)


def test_invalid_maths_is_refused_by_name(stored):
    with pytest.raises(bb.InputError, match="nosuch"):
        bb.plot_cost(stored, math_labels=True)


@pytest.mark.parametrize(
    "name",
    ["sweeps", "parameters", "winners", "cost", "required_steps", "coverage", "contraction", "calibration"],
)
def test_every_study_figure_can_go_into_given_axes(stored, name):
    plot = getattr(bb, f"plot_{name}")
    axes = Figure().subplots(len(plot(stored).axes), squeeze=False)
    plot(stored, ax=axes)
    assert all(ax.has_data() for ax in axes.flat)


def test_a_fits_figures_go_into_given_axes():
    fit = bb.load(FIXTURES / "bar_fit_v1.nc")
    axes = Figure().subplots(5)
    bb.plot_posterior(fit, "p", axes[0])
    bb.plot_network(fit, "edge_probability", axes[1])
    bb.plot_weights(fit, axes[2])
    bb.plot_checks(fit, str(fit.checks["check"].values[0]), axes[3])
    bb.plot_raster(fit, axes[4])
    assert all(ax.has_data() for ax in axes)
    np.testing.assert_array_equal(axes[1].images[0].get_array(), fit.network["edge_probability"])


@pytest.mark.parametrize("width", [1.2, 2, 5])
def test_tick_labels_do_not_collide(width):
    ax, sizes = Figure(figsize=(width, 2)).subplots(), [1000, 2000, 3000, 5000, 10_000, 20_000]
    ax.plot(sizes, sizes)
    drawing.set_log_scale(ax, sizes)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels() if label.get_text()]
    assert len(boxes) >= 2 and all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize("count", [24, 200])
def test_the_envelope_holds_95_percent_of_whole_curves(count):
    ecdfs = (np.random.default_rng(1).random((2000, count, 1)) <= RANK_GRID).mean(axis=1)
    lower, upper = compute_rank_envelope(count)
    assert ((lower <= ecdfs) & (ecdfs <= upper)).all(axis=1).mean() == pytest.approx(0.95, abs=0.03)


def test_an_exact_method_ranks_first(results):
    rows = results.estimates
    exact = replace(
        results, estimates=rows.assign(error=rows["error"].where(rows["method"] == "moments", 0.0))
    )
    assert rank_methods(View(exact))[0].rows["method"].tolist() == [LABEL, "moments"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed; .ci/run installs it.")
def test_tables_compile_within_the_text_block_of_article(stored, results, tmp_path):
    view = View(stored)
    names = list(publish_study_tables(view, rank_methods(view), tmp_path))
    text = ["W" * 80, "a_b&c% λ → ½ " * 20, "[x]", "*"] * 30
    wide = pd.DataFrame({"scenario": sorted(text), "method": text, "note": text[::-1]})
    publish_table(
        wide.assign(**{f"value {k}": np.geomspace(1e-9, 1e12, 120) for k in range(12)}), tmp_path, "wide", ""
    )
    table = bb.format_latex_table(
        results, metrics=["rmse", "bias", "coverage", "silent_miss_rate"], math_labels=True
    )
    inputs = "\n".join(rf"\input{{tables/{name}}}" for name in [*names, "wide"])
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(
        rf"{preamble}{inputs}\begin{{table}}\centering{table}\end{{table}}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert not re.findall("Overfull.*|Float too large.*", run.stdout)
    assert not any(re.search(r"\de-\d", path.read_text("utf-8")) for path in tmp_path.glob("tables/*.tex"))
