"""The page of a fit, for both models."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesbar as bb

pytestmark = pytest.mark.filterwarnings("ignore::bayesbar.FitWarning")
NAMES = ["<b>", "=A1", "$x_1$", "50%", r"$\bad{$", "_é"]
SHORT = {"draws": 100, "chains": 2, "seed": 1, "progress": False}


def simulate_named_table(process, n_steps):
    names = NAMES + [f"n{index}" for index in range(len(NAMES), process.n_nodes)]
    return pd.DataFrame(bb.simulate(process, n_steps, seed=1).x.values, columns=names)


def render_page(fit, directory):
    """The page, made from the stored file alone, without its images' bytes."""
    bb.save(fit, directory / "fit.nc")
    page = bb.report(directory).read_text(encoding="utf-8")
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<b>" not in page
    return re.sub(r'src="[^"]*"', "", page)


def extract_verdict(page):
    return " ".join(re.search(r'</h1>\s*<div [^>]*id="verdict">(.*?)</div>', page, re.S)[1].split())


def list_figures(page):
    return set(re.findall(r'id="figure-(\w+)"', page))


def test_an_adequate_fit_gives_the_density_beside_the_moments(tmp_path):
    fit = bb.fit_mean_field(simulate_named_table(bb.MeanField(40, 0.25, 0.5, 0.5, 0.75), 4000), 0.75, **SHORT)
    page = render_page(fit, tmp_path)
    expected = np.quantile(fit.posterior["p"], [0.5, 0.05, 0.95])
    shown = re.search(
        r"pass all 9 checks.* p is (\S+) .*? 90% interval (\S+) to (\S+)\)", extract_verdict(page)
    )
    np.testing.assert_allclose(np.array(shown.groups(), float), expected, atol=0.005)
    row = pd.read_csv(tmp_path / "tables/estimates.csv").set_index("parameter").loc["p"]
    np.testing.assert_allclose(row[["median", "lower", "upper"]].astype(float), expected)
    assert row["paper_median"] == pytest.approx(float(fit.paper["p"].median()))
    assert re.search(
        r"assumptions \(no hidden nodes, equal baselines.*\), p would be 0\.", extract_verdict(page)
    )
    assert row["moments"] == pytest.approx(float(fit.frequentist["p"]))
    assert list_figures(page) == {"raster", "checks", "posterior", "network"}
    assert all(f">{html.escape(name)}</td>" in page for name in NAMES)
    assert "\n=A1" not in (tmp_path / "tables/nodes.csv").read_text(encoding="utf-8")


def test_a_fit_that_does_not_determine_the_density_says_so_first(tmp_path):
    x = np.random.default_rng(1).random((500, 20)) < 0.3
    page = render_page(bb.fit_mean_field(x, **SHORT), tmp_path)
    assert extract_verdict(page).startswith("<p><strong>The data do not determine the density p")
    assert not pd.read_csv(tmp_path / "tables/estimates.csv")["density_determined"].any()


def test_an_inadequate_fit_leads_with_its_failures_and_folds_the_estimates_away(tmp_path):
    table = simulate_named_table(bb.MeanField(40, 0.25, 0.5, 0.5, 0.75), 2000).assign(**{"<b>": 0})
    fit = bb.fit_mean_field(table, 0.75, **SHORT)
    fit.attrs |= {"source": "<b>.csv", "reading": "Read <b>."}
    page, check = render_page(fit, tmp_path), fit.checks.to_dataset().sel(check="extreme_rate")
    assert extract_verdict(page).startswith("<p><strong>These data do not follow the mean-field model")
    assert f"extreme_rate</code>: {float(check['score']):.1f} standard errors" in extract_verdict(page)
    assert "Silent: &lt;b&gt;" in extract_verdict(page)
    assert check["advice"].item() in page
    assert "density p is" not in page and "density of the graph" not in page
    assert page.index("<details>") < page.index('id="table-estimates"') < page.index("</details>")
    assert (pd.read_csv(tmp_path / "tables/estimates.csv")["model"] == "inadequate").all()


def test_an_unchecked_fit_of_three_nodes_from_statistics(tmp_path):
    counts = bb.statistics(bb.simulate(bb.MeanField(3, 0.25, 0.5, 0.5, 0.5), 50, seed=1))
    page = render_page(bb.fit_mean_field(counts, 0.5, checks=False, **SHORT), tmp_path)
    assert "was not checked" in extract_verdict(page)
    assert list_figures(page) == {"raster", "posterior", "network"}


@pytest.mark.parametrize("prior", ["erdos_renyi", "dense"])
def test_a_bar_fit_lists_edges_from_source_to_target(prior, tmp_path):
    weights = np.zeros((6, 6))
    weights[3, 0] = 0.6
    fit = bb.fit_bar(simulate_named_table(bb.BAR(weights, 0.2), 2000), prior=prior, **SHORT)
    page = render_page(fit, tmp_path)
    top = pd.read_csv(tmp_path / "tables/edges.csv").iloc[0]
    assert (top["source"], top["target"]) == ("<b>", "50%")
    np.testing.assert_allclose([top["lower"], top["upper"]], fit.network["weights_interval"][3, 0])
    assert top["indirect_ml"] == pytest.approx(float(fit.frequentist["weights"][3, 0]))
    assert list_figures(page) == {"raster", "checks", "posterior", "network", "weights"}
    assert ("density p is" in page) == (prior == "erdos_renyi")


def test_a_foreign_tree_is_refused(tmp_path):
    with pytest.raises(bb.InputError, match="not a bayesbar result"):
        bb.report(xr.DataTree(), tmp_path)
